"""The settings of a training run, and their defaults for each kind of backbone."""

import argparse
import os
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal

import torch
from transformers import HfArgumentParser, TrainingArguments

from ..configuration_emoelicitor import check_backbone
from ..hardware import best_device, has_fast_bfloat16
from ..loading import open_config
from ..starter import path_of
from .config_file import options_in

PAPER_BACKBONE = "xlnet/xlnet-base-cased"
USAGE = "%(prog)s --data DIR --output_dir OUT [--backbone NAME] [--config FILE.yaml] [options]"
# The Trainer's options that cannot work here: the one value of each that can, and why.
FIXED_OPTIONS: dict[str, tuple[Any, str]] = {
    "label_smoothing_factor": (0, "the model computes its own loss, the negative ELBO"),
    "label_names": (None, "the collator names the labels"),
    "remove_unused_columns": (False, "the collator reads the corpus's own columns"),
    "prediction_loss_only": (False, "validation needs the parts of the loss, which take little memory"),
    "batch_eval_metrics": (False, "validation needs the parts of the loss, which take little memory"),
    "eval_do_concat_batches": (True, "validation needs the parts of the loss, which take little memory"),
    "do_predict": (False, "`emoelicitor evaluate` scores the test split"),
    "hub_strategy": ("end", "only the finished model is pushed, without the optimiser's state"),
    "hub_always_push": (False, "only the finished model is pushed"),
    "use_liger_kernel": (False, "Liger does not know this model"),
    "deepspeed": (None, "sharding is done with FSDP"),
}


def _check_positive(arguments: object, *names: str) -> None:
    for name in names:
        if (value := getattr(arguments, name)) is not None and not value > 0:
            raise ValueError(f"--{name} is {value}, but must be above 0.")


def option(default: Any, meaning: str) -> Any:
    return field(default=default, metadata={"help": meaning})


@dataclass
class DataArguments:
    data: str = field(metadata={"help": "A corpus from `emoelicitor build`: a folder, or its name on the Hub."})
    max_train_samples: int | None = option(None, "Train on at most this many rows.")
    max_eval_samples: int | None = option(None, "Validate on at most this many rows.")
    balance_labels: bool = option(False, "Fill those two limits with the labels in turn, not at random.")
    hold_out_for_judges: bool = option(False, "Leave out the conversations that the judges train on.")
    label_map: list[str] = field(
        default_factory=list, metadata={"help": "Renames or merges the corpus's labels: joy=happiness sad=sadness."}
    )

    def __post_init__(self) -> None:
        _check_positive(self, "max_train_samples", "max_eval_samples")
        if self.balance_labels and not (self.max_train_samples or self.max_eval_samples):
            raise ValueError("--balance_labels needs a limit to fill: --max_train_samples or --max_eval_samples.")


@dataclass
class ModelArguments:
    backbone: str = option(
        PAPER_BACKBONE, "A pretrained XLNet or causal language model, a checkpoint to fine-tune, or `starter`."
    )
    backbone_revision: str | None = option(None, "The backbone's revision on the Hub.")
    from_scratch: bool = option(False, "Train an XLNet with random weights and a vocabulary from the corpus.")
    baseline: Literal["s2s", "ecm", "mojitalk"] | None = option(None, "Train this recurrent baseline from scratch.")
    vocab_size: int = option(32000, "From scratch: the most pieces in the vocabulary.")
    hidden_size: int = option(768, "From scratch: the model's width.")
    num_layers: int = option(12, "From scratch: the number of layers.")
    lora_rank: int = option(0, "Train LoRA adapters of this rank and the new layers; 0 trains every weight.")
    max_context_tokens: int | None = option(None, "The context window; 1,024 by default, and 192 for XLNet.")
    max_reply_tokens: int | None = option(None, "The longest reply and next utterance. 64 by default.")
    latents: Literal["sequential", "single", "none"] | None = option(None, "The paper's variant.")
    latent_size: int | None = option(None, "dz. 64 by default.")
    latent_recipe: Literal["budget", "paper"] | None = option(None, "How the latents train. `budget` by default.")
    kl_budget: float | None = option(None, "The nats that latents may hold for each reply token. 1 by default.")
    auxiliary_weight: float | None = option(None, "The weight of the auxiliary loss. 1 by default.")
    use_next_utterance: bool | None = option(None, "Whether the posterior reads the next utterance.")
    label_dropout: float | None = option(None, "The share of examples that lose their label; guidance needs some.")
    reaction_loss_weight: float | None = option(None, "The weight of the reaction head's loss; 0 for no head.")

    def __post_init__(self) -> None:
        _check_positive(self, "vocab_size", "hidden_size", "num_layers", "max_context_tokens", "max_reply_tokens")
        if self.lora_rank < 0:
            raise ValueError("--lora_rank cannot be negative.")
        if self.is_pretrained:
            start, unused = "a pretrained --backbone", ["vocab_size", "hidden_size", "num_layers"]
        elif self.baseline:
            start, unused = "--baseline", ["backbone", "backbone_revision", "num_layers"]
        else:
            start, unused = "--from_scratch", ["backbone", "backbone_revision"]
        for name in unused:
            if getattr(self, name) != getattr(ModelArguments, name):
                raise ValueError(f"--{name} has no effect with {start}.")

    @property
    def is_pretrained(self) -> bool:
        return not (self.from_scratch or self.baseline)


@dataclass
class EmoElicitorTrainingArguments(TrainingArguments):
    """`TrainingArguments` with KL annealing. The defaults are the paper's (section 4.2), where it states them."""

    kl_annealing_steps: float = option(10_000, "Steps for the KL weight to rise to 1; below 1, a share of the run.")
    latent_learning_rate: float | None = option(None, "The latent layers' rate; at most 0.1 / hidden size by default.")
    num_threads: int | None = option(None, "Threads of each process on a CPU; an equal share of the cores by default.")
    resume: bool = option(False, "Go on from the last whole checkpoint in output_dir.")
    learning_rate: float = option(1e-5, "Adam's learning rate.")
    lr_scheduler_type: str = option("constant", "How the learning rate changes.")
    per_device_train_batch_size: int = option(15, "Examples in a step, on each device.")
    per_device_eval_batch_size: int = option(15, "Examples in a validation step, on each device.")
    eval_strategy: str = option("epoch", "When to validate: no, steps or epoch.")
    save_strategy: str = option("epoch", "When to save a checkpoint: no, steps or epoch.")
    save_total_limit: int | None = option(2, "How many checkpoints to keep. The best and the last always stay.")
    load_best_model_at_end: bool = option(True, "End with the checkpoint that validated best.")
    metric_for_best_model: str | None = option("negative_elbo", "What `best` means.")
    greater_is_better: bool | None = option(None, "Whether higher is better. Only active_units and latent_gain are.")
    logging_steps: float = option(20, "Steps between lines of the log.")
    remove_unused_columns: bool = option(False, "The collator reads the corpus's own columns.")
    ddp_find_unused_parameters: bool | None = option(False, "Every trainable parameter gets a gradient.")
    hub_private_repo: bool | None = option(True, "Whether a repository that is created is private.")
    hub_strategy: str = option("end", "The model is pushed once, when it is finished.")
    disable_tqdm: bool | None = option(False, "Hide the progress bar.")

    def __post_init__(self) -> None:
        for name, (value, reason) in FIXED_OPTIONS.items():
            if getattr(self, name) != value:
                raise ValueError(f"--{name} cannot be changed from {value}: {reason}.")
        if self.max_steps == 0:
            raise ValueError("--max_steps must be at least 1. Leave it out to train by --num_train_epochs.")
        sizes = ("per_device_train_batch_size", "per_device_eval_batch_size", "gradient_accumulation_steps")
        _check_positive(self, "num_train_epochs", "num_threads", "latent_learning_rate", *sizes)
        if self.kl_annealing_steps < 0:
            raise ValueError("--kl_annealing_steps cannot be negative.")
        if self.fp16 and self.use_cpu:
            raise ValueError("--fp16 needs a GPU. On a CPU, use --bf16.")
        if self.greater_is_better is None:
            self.greater_is_better = str(self.metric_for_best_model).endswith(("active_units", "latent_gain"))
        super().__post_init__()


# The paper's settings suit XLNet and a corpus of its size. These suit a causal backbone and a shorter run.
CAUSAL_TRAINING: dict[str, Any] = {"lr_scheduler_type": "linear", "warmup_steps": 0.05, "kl_annealing_steps": 0.25}
CAUSAL_MODEL = {"label_dropout": 0.15, "reaction_loss_weight": 4.0}
CAUSAL_LEARNING_RATE, LORA_LEARNING_RATE = 1e-4, 1e-3
# Layers times width. From here on, as for SmolLM2-360M, a default batch's activations take many gigabytes.
LARGE_BACKBONE = 25_000


def parse_arguments(
    argv: Sequence[str] | None = None,
) -> tuple[DataArguments, ModelArguments, EmoElicitorTrainingArguments]:
    """Reads the command line and its `--config`. What they leave open is chosen for the backbone and the hardware."""
    groups: list[Any] = [DataArguments, ModelArguments, EmoElicitorTrainingArguments]
    config_option = argparse.ArgumentParser(add_help=False)
    config_option.add_argument("--config", type=Path, metavar="FILE.yaml", help="Options; typed ones override them.")
    parser = HfArgumentParser(groups, prog="emoelicitor train", usage=USAGE, parents=[config_option])
    file, argv = config_option.parse_known_args(sys.argv[1:] if argv is None else argv)
    if file.config:
        argv = options_in(file.config, [item.name for group in groups for item in fields(group)]) + argv
    given = parser.parse_args(argv)
    if not given.output_dir:
        parser.error("the following arguments are required: --output_dir")
    device = torch.device("cpu") if given.use_cpu else best_device()
    launched_precision = os.environ.get("ACCELERATE_MIXED_PRECISION", "no")
    defaults: dict[str, Any] = {
        "use_cpu": device.type == "cpu",
        "bf16": not given.fp16 and launched_precision in ("no", "bf16") and has_fast_bfloat16(device),
        "load_best_model_at_end": "no" not in (given.eval_strategy, given.save_strategy),
    }
    if given.eval_steps or given.save_steps != TrainingArguments.save_steps:
        every = given.eval_steps or given.save_steps
        defaults.update(eval_strategy="steps", save_strategy="steps", eval_steps=every, save_steps=every)
    if not (given.from_scratch or given.baseline):
        config = open_config(path_of(given.backbone), given.backbone_revision)
        is_new = config.model_type != "emoelicitor"
        check_backbone(config if is_new else config.text_config)
        if config.get_text_config().model_type != "xlnet":
            defaults.update(CAUSAL_TRAINING, learning_rate=CAUSAL_LEARNING_RATE, **(CAUSAL_MODEL if is_new else {}))
        text = config.get_text_config()
        is_large = text.num_hidden_layers * text.hidden_size >= LARGE_BACKBONE
        if is_large and given.gradient_checkpointing is None:
            defaults["activation_checkpointing"] = True
        sizes_are_given = any(re.match(r"--(per.device.train|gradient.acc)", word) for word in argv)
        if is_large and device.type == "cpu" and not sizes_are_given:  # the same update, in a third of the memory
            defaults.update(per_device_train_batch_size=5, gradient_accumulation_steps=3, per_device_eval_batch_size=5)
    if given.lora_rank:
        defaults["learning_rate"] = LORA_LEARNING_RATE
    parser.set_defaults(**defaults)
    chosen = vars(parser.parse_args(argv))
    return parser.parse_dict(chosen, allow_extra_keys=True)  # type: ignore[return-value]
