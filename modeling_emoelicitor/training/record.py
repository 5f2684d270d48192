"""What a run is made from: in full for its own checkpoints to resume by, and in part for the model's provenance."""

from collections.abc import Iterable, Mapping, Sized
from dataclasses import fields
from enum import Enum
from typing import TYPE_CHECKING, Any, TypeAlias

from datasets import ClassLabel, Dataset, IterableDataset
from torch import nn
from transformers import TrainingArguments

from ..provenance import Source
from ..sharing.identity import Row, checksum, rows_checksum, sample_of

if TYPE_CHECKING:
    from .trainer_records import RecordingTrainer

Rows: TypeAlias = Dataset | IterableDataset | Iterable[Row]

# Options that start like this do not change what is learned, or follow the machine that the run happens to be on.
FREE_OPTIONS = (
    *("output_dir", "resume", "ignore_data_skip", "restore_callback", "save_total_limit", "save_on_each_node"),
    *("push_to_hub", "hub_", "log", "disable_tqdm", "report_to", "run_name", "project", "trackio_", "debug", "do_"),
    *("include_", "skip_memory", "enable_jit", "eval_accumulation", "torch_", "activation_check", "gradient_check"),
    *("use_cpu", "num_threads", "bf16", "fp16", "tf32", "local_rank", "ddp_", "dataloader_num", "dataloader_p"),
    *("dataloader_multi", "fsdp", "accelerator_config", "parallelism_config", "use_cache"),
)
SHARED_OPTIONS = (
    *("learning_rate", "lr_scheduler_type", "warmup_steps", "num_train_epochs", "max_steps", "optim", "weight_decay"),
    *("kl_annealing_steps", "seed", "lora_rank", "max_train_samples", "balance_labels", "hold_out_for_judges"),
    *("label_map", "latent_learning_rate"),
)
MODEL_SETTINGS = (
    *("kind", "latents", "latent_size", "auxiliary_weight", "use_next_utterance", "label_dropout"),
    *("reaction_loss_weight", "latent_recipe", "kl_budget"),
)
CORPUS = "the corpus"


def label_names(rows: Rows | None) -> list[str] | None:
    """The names of numbered reactions."""
    reaction = (getattr(rows, "features", None) or {}).get("reaction")
    return reaction.names if isinstance(reaction, ClassLabel) else None


def backbone_checksum(model: nn.Module) -> str:
    """The first values of each weight are enough to tell two pretrained models apart."""
    weights = (p for name, p in model.named_parameters() if "backbone." in name and "lora_" not in name)
    return checksum(weight.detach().flatten()[:8].bfloat16().tolist() for weight in weights if not weight.is_meta)


def run_record(trainer: "RecordingTrainer", given: Mapping[str, Any]) -> dict[str, Any]:
    """Keyed as a message would name each item. `given` is what the Trainer cannot see for itself."""
    model, tokenizer = trainer.model, trainer.processing_class
    record = {f"--{name}": getattr(model.config, name, None) for name in MODEL_SETTINGS}
    record |= {f"--{name}": getattr(tokenizer, name) for name in ("max_context_tokens", "max_reply_tokens")}
    record |= {
        "the corpus's labels": label_names(trainer.train_dataset),
        "the model's reactions": model.config.reactions,
        "the training rows": _checksum_of(trainer.train_dataset),
        "the validation rows": _checksum_of(trainer.eval_dataset),
        "the vocabulary": checksum([tokenizer.get_vocab(), tokenizer.label_words]),
        "the number of processes": trainer.args.world_size,
        "the trained weights' shapes": checksum(p.shape for p in model.parameters() if p.requires_grad),
    }
    if adapters := getattr(model, "active_peft_config", None):  # their checkpoints hold no backbone
        record |= {"--lora_rank": getattr(adapters, "r", None), "the backbone's weights": backbone_checksum(model)}
    return record | _options(trainer.args) | dict(given)


def _options(arguments: TrainingArguments) -> dict[str, Any]:
    values = {item.name: getattr(arguments, item.name) for item in fields(arguments) if item.init}
    return {
        f"--{name}": value.value if isinstance(value, Enum) else value
        for name, value in values.items()
        if not name.startswith(FREE_OPTIONS)
    }


def _checksum_of(rows: Rows | Mapping[str, Rows] | None) -> str | None:
    if isinstance(rows, Mapping):
        return checksum((name, _checksum_of(part)) for name, part in rows.items())
    return rows_checksum(rows) if isinstance(rows, Sized) else None  # a stream cannot be read twice


def corpus_source(rows: Rows, record: Mapping[str, Any] | None = None) -> Source:
    """The run as a source of the weights. The Trainer adds how far it got."""
    record = record or {}
    run = {
        "corpus_checksum": record.get(CORPUS),
        "labels": label_names(rows),
        "rows": len(rows) if isinstance(rows, Sized) else None,
        "sample": " ".join(sample_of(rows)) if isinstance(rows, Sized) else "",
        "options": {name: record[f"--{name}"] for name in SHARED_OPTIONS if f"--{name}" in record},
    }
    return {"corpus": None, "license": getattr(getattr(rows, "info", None), "license", None) or None, "run": run}
