"""One update on a short and a long reply, with the noise fixed."""

import tiny
import torch
from transformers import AutoModel

from modeling_emoelicitor.training import EmoElicitorTrainer, EmoElicitorTrainingArguments

ROWS = [tiny.ROWS[0] | {"response": "the cat " * 3}, tiny.ROWS[6] | {"response": "so well " * 17}]


def one_update(backbone, folder, batch_size, accumulation=1):
    model, tokenizer = tiny.new_model(backbone, reaction_loss_weight=2.0)

    def collate(rows):
        batch = tiny.collate(model, tokenizer, rows)
        return batch | {"latent_noise": torch.full((*batch["input_ids"].shape, 4), 0.5)}

    arguments = EmoElicitorTrainingArguments(
        folder,
        use_cpu=True,
        max_steps=1,
        # Adam and clipping would hide a gradient of the wrong size.
        optim="sgd",
        max_grad_norm=0,
        learning_rate=0.1,
        kl_annealing_steps=0,
        per_device_train_batch_size=batch_size,
        per_device_eval_batch_size=2,
        gradient_accumulation_steps=accumulation,
        eval_strategy="no",
        save_strategy="no",
        load_best_model_at_end=False,
    )
    splits = {"train_dataset": ROWS, "eval_dataset": tiny.ROWS[:7]}
    trainer = EmoElicitorTrainer(model, arguments, processing_class=tokenizer, data_collator=collate, **splits)
    trainer.train()
    predictions = torch.from_numpy(trainer.predict(tiny.ROWS[:7]).predictions)
    trainer.calibrate()
    trainer.save_model()
    trainer.accelerator.wait_for_everyone()
    return trainer, {"weights": AutoModel.from_pretrained(folder).state_dict(), "predictions": predictions}
