import tiny

from modeling_emoelicitor.training import EmoElicitorTrainer, EmoElicitorTrainingArguments


def make_trainer(model, tokenizer, folder, **options):
    quiet = {"eval_strategy": "no", "save_strategy": "no", "load_best_model_at_end": False, "disable_tqdm": True}
    arguments = EmoElicitorTrainingArguments(folder, **(quiet | {"use_cpu": True, "learning_rate": 1e-2} | options))
    corpus = tiny.corpus()
    splits = {"train_dataset": corpus["train"], "eval_dataset": corpus["validation"]}
    return EmoElicitorTrainer(model, arguments, processing_class=tokenizer, **splits)
