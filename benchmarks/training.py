"""Training contenders: the same loss and batches, with a fused Adam. The first step is left out of the rate."""

import time
from pathlib import Path
from typing import Any

import torch
from harness import Timing, time_calls
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence
from transformers import AutoModel, TrainerCallback
from transformers.trainer_callback import PrinterCallback
from workloads import Workload, weight_counts

from modeling_emoelicitor.branches import Sections
from modeling_emoelicitor.loading import open_checkpoint
from modeling_emoelicitor.training import (
    EmoElicitorCollator,
    EmoElicitorTrainer,
    EmoElicitorTrainingArguments,
    add_lora,
)
from modeling_emoelicitor.training.cpu import prepare_cpu_for_training

BATCH_SIZE, STEPS = 15, 4


class Clock(TrainerCallback):
    def __init__(self) -> None:
        self.times: list[float] = []

    def on_step_end(self, *args: Any, **kwargs: Any) -> None:
        self.times.append(time.perf_counter())

    on_train_begin = on_step_end


def sections_of(batch: dict[str, torch.Tensor]) -> Sections:
    return Sections(batch["token_type_ids"], batch["attention_mask"].bool(), batch["labels"])


def open_for_training(folder: Path, lora_rank: int) -> tuple[Any, Any]:
    """As the `train` command does: only frozen weights keep their own precision."""
    prepare_cpu_for_training()
    return open_checkpoint(folder, dtype="auto" if lora_rank else torch.float32)


def our_trainer(work: Workload, name: str, dtype: torch.dtype, lora_rank: int = 0) -> Timing:
    model, tokenizer = open_for_training(work.folder / name, lora_rank)
    layers, output = weight_counts(model)
    arguments = EmoElicitorTrainingArguments(
        str(work.folder / "run"),
        use_cpu=True,
        bf16=dtype == torch.bfloat16,
        max_steps=STEPS,
        train_sampling_strategy="sequential",
        eval_strategy="no",
        save_strategy="no",
        load_best_model_at_end=False,
        disable_tqdm=True,
    )
    clock, trained = Clock(), add_lora(model, lora_rank) if lora_rank else model
    trainer = EmoElicitorTrainer(
        trained, arguments, processing_class=tokenizer, train_dataset=work.rows, callbacks=[clock]
    )
    trainer.remove_callback(PrinterCallback)
    trainer.train()

    examples = BATCH_SIZE * (STEPS - 1)
    sections = sections_of(trainer.data_collator(work.rows[BATCH_SIZE : BATCH_SIZE * STEPS]))
    tokens = sections.prior().selected.sum() + sections.posterior().selected.sum()
    tokens -= 0 if model.config.bidirectional_context else sections.context.sum()
    flops = (4 if lora_rank else 6) * float(layers * tokens + output * sections.reply.sum())
    start, first, *_, last = clock.times
    return Timing(examples / (last - first), first - start, examples * work.limits[dtype] / flops)


def stock_passes(work: Workload, name: str, dtype: torch.dtype, lora_rank: int = 0) -> Timing:
    """Two padded passes through the stock backbone. The heads are ours, applied only where the reply is."""
    model, tokenizer = open_for_training(work.folder / name, lora_rank)
    xlnet = name == "xlnet"
    if xlnet:  # a causal backbone is the stock model already
        model.backbone = AutoModel.from_pretrained(work.folder / "stock-xlnet")
        table = model.backbone.resize_token_embeddings(len(tokenizer), mean_resizing=False).weight
        model.word_logits = lambda states: F.linear(states, table[: len(model.output_bias)], model.output_bias)
    model.backbone.train()
    if lora_rank:
        add_lora(model, lora_rank)
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.Adam(parameters, 1e-5, fused=True)
    collator, head = EmoElicitorCollator(tokenizer, model.config), model.latent_head

    def states(batch: Any, selected: torch.Tensor, both_ways: torch.Tensor, wanted: torch.Tensor) -> torch.Tensor:
        ids, types, present, both_ways, wanted = (
            pad_sequence(values[selected].split(selected.sum(1).tolist()), batch_first=True)
            for values in (batch["input_ids"], batch["token_type_ids"], selected, both_ways, wanted)
        )
        causal = torch.ones(ids.shape[1], ids.shape[1], dtype=torch.bool).tril()
        visible = (causal | (both_ways[:, None] & both_ways[:, :, None])) & present[:, None]
        if xlnet:
            options = {"perm_mask": (~visible).float()}
        else:  # without a mask, the causal pass takes the fastest kernel
            options = {"attention_mask": visible[:, None] if both_ways.any() else None, "use_cache": False}  # type: ignore
        return model.backbone.base_model(inputs_embeds=model.embed(ids, types), **options).last_hidden_state[wanted]

    def step(rows: list[Any]) -> None:
        batch = collator(rows)
        part = sections_of(batch)
        targets, everything = batch["input_ids"][part.reply], part.posterior().selected
        with torch.autocast("cpu", torch.bfloat16, dtype == torch.bfloat16):
            decoder = states(batch, part.prior().selected, (part.context | part.label) & xlnet, part.predicting)
            encoder = states(batch, everything, everything & (~part.context | xlnet), part.reply)
            posterior, prior = head.posterior_of(encoder), head.prior_of(decoder, decoder)
            latents = posterior.sample(torch.randn_like(posterior.mean))
            loss = (
                F.cross_entropy(model.word_logits(decoder) + head(decoder, latents), targets)
                + F.cross_entropy(head.auxiliary_logits(latents, model.output_bias), targets)
                + posterior.kl_to(prior).sum(-1).mean()
            )
        loss.backward()
        torch.nn.utils.clip_grad_norm_(parameters, 1.0)
        optimizer.step()
        optimizer.zero_grad()

    return time_calls(step, work.batches(BATCH_SIZE, STEPS), BATCH_SIZE)
