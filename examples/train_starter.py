"""Train the starter checkpoint, and write its difference from the backbone. Run it again to resume.

    python examples/train_starter.py --data DAILYDIALOG_CORPUS --output runs/starter

Without --data it trains on the bundled sample alone, and the weights are free of DailyDialog's terms. Their
reaction head is then uncalibrated.
"""

import argparse
import random
from itertools import chain, cycle, islice
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from torch import Tensor
from torch.nn import functional as F
from transformers import set_seed

from data_builder import build_corpus
from modeling_emoelicitor import EmoElicitorModel, EmoElicitorTokenizer, as_conversation
from modeling_emoelicitor.hardware import best_device, fastest_dtype, has_fast_bfloat16
from modeling_emoelicitor.ranking import read_replies
from modeling_emoelicitor.starter import save_difference
from modeling_emoelicitor.training import EmoElicitorTrainer, EmoElicitorTrainingArguments, add_lora, load_corpus
from modeling_emoelicitor.training.arguments import CAUSAL_MODEL, CAUSAL_TRAINING
from modeling_emoelicitor.training.calibration import fold_calibration
from modeling_emoelicitor.training.checkpoints import starting_checkpoint
from modeling_emoelicitor.training.corpus import reaction_names, sample_rows, split_for_judges, thin_dominant_labels
from modeling_emoelicitor.training.models import merged_copy

RECIPE: dict[str, Any] = {
    "backbone": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "revision": "12fd25f77366fa6b3b4b768ec3050bf629380bac",
    "reactions": ["neutral", "anger", "disgust", "fear", "happiness", "sadness", "surprise"],
    "windows": {"max_context_tokens": 96, "max_reply_tokens": 40},
    "settings": {**CAUSAL_MODEL, "latent_size": 32},  # 64 would make the difference larger than 20 MB
}
TRAINING_CONTEXT_TOKENS = 64
LORA_RANK = 16
SAMPLE = Path(__file__).with_name("sample_conversations.jsonl")
SAMPLE_PASSES, SAMPLE_ROWS_A_STEP, REAL_ROWS_A_STEP = 2, 14, 8
LATENT_STEPS = 80
HEAD_REAL_ROWS, HEAD_SAMPLE_ROWS, HEAD_SAMPLE_WEIGHT, HEAD_PASSES = 6500, 1400, 0.3, 6


def named(rows: Dataset) -> list[dict[str, Any]]:
    names = reaction_names(rows)
    return [row | {"reaction": names[row["reaction"]]} for row in rows.to_list()]


def batches(sample: Dataset, real: Dataset | None) -> list[list[dict[str, Any]]]:
    """The sample's replies to one context stay together: they show the label's effect, and share one reading of it."""
    by_context: dict[tuple[str, ...], list[dict[str, Any]]] = {}
    for row in named(sample):
        by_context.setdefault(tuple(row["context"]), []).append(row)
    groups, shuffler = list(by_context.values()), random.Random(0)
    written = [row for _ in range(SAMPLE_PASSES) for group in shuffler.sample(groups, len(groups)) for row in group]
    steps = len(written) // SAMPLE_ROWS_A_STEP
    others = (
        [] if real is None else named(sample_rows(real, steps * REAL_ROWS_A_STEP, balanced=True, seed=0).shuffle(0))
    )
    sources = ((iter(written), SAMPLE_ROWS_A_STEP), (cycle(others), REAL_ROWS_A_STEP))
    return [[row for rows, count in sources for row in islice(rows, count)] for _ in range(steps)]


def new_model(**settings: Any) -> Any:
    backbone, reactions, revision = (RECIPE[key] for key in ("backbone", "reactions", "revision"))
    model = EmoElicitorModel.from_backbone(backbone, reactions, revision=revision, **RECIPE["settings"], **settings)
    return add_lora(model, LORA_RANK)


def train(model: Any, tokenizer: Any, steps: list[list[dict[str, Any]]], folder: Path, learning_rate: float) -> None:
    arguments = EmoElicitorTrainingArguments(
        str(folder),
        **CAUSAL_TRAINING,
        learning_rate=learning_rate,
        num_train_epochs=1,
        per_device_train_batch_size=len(steps[0]),
        train_sampling_strategy="sequential",
        eval_strategy="no",
        save_strategy="steps",
        save_steps=80,
        load_best_model_at_end=False,
        use_cpu=best_device().type == "cpu",
        bf16=has_fast_bfloat16(best_device()),
    )
    trainer = EmoElicitorTrainer(model, arguments, processing_class=tokenizer, train_dataset=list(chain(*steps)))
    trainer.train(resume_from_checkpoint=starting_checkpoint(str(folder), resume=True, named=None))


def head_inputs(model: Any, tokenizer: Any, rows: list[dict[str, Any]]) -> tuple[Tensor, Tensor]:
    """What the reaction head is given for each row, and the row's label."""
    frozen, inputs = model.for_inference(fastest_dtype(model.device)), []
    contexts = [tokenizer.encode_context(as_conversation(row["context"])) for row in rows]
    with frozen.reaction_head.norm.register_forward_pre_hook(lambda _, given: inputs.append(given[0].cpu())):
        read_replies(frozen, tokenizer, contexts, [row["response"] for row in rows])
    return torch.cat(inputs).float(), torch.tensor([tokenizer.reactions.index(row["reaction"]) for row in rows])


def refit_head(head: Any, real: Any, written: Any, validation: Any) -> None:
    """Trained along with the rest, the head is too sure of whatever sounds like the sample. This one is not."""
    set_seed(0)
    for layer in head.children():
        layer.reset_parameters()
    inputs, labels = map(torch.cat, zip(real, written, strict=True))
    weights = torch.where(torch.arange(len(labels)) < len(real[1]), 1.0, HEAD_SAMPLE_WEIGHT)
    steps = [rows for _ in range(HEAD_PASSES) for rows in torch.randperm(len(labels)).split(64)]
    optimizer = torch.optim.AdamW(head.parameters(), 2e-4, weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, len(steps))
    for rows in steps:
        logits = head.classify(F.dropout(head.norm(inputs[rows]), 0.2))
        (F.cross_entropy(logits, labels[rows], reduction="none") * weights[rows]).mean().backward()
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
    fold_calibration(head.classifier, head.classify(head.norm(validation[0])), validation[1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", help="DailyDialog, built with `emoelicitor build`")
    parser.add_argument("--output", type=Path, required=True)
    options = parser.parse_args()

    build_corpus([SAMPLE], output=options.output / "sample", validation_share=0.01, test_share=0.01)
    sample = load_corpus(options.output / "sample")
    real = load_corpus(options.data) if options.data else None
    steps = batches(sample["train"], real and split_for_judges(real["train"])[0])
    windows = RECIPE["windows"] | {"max_context_tokens": TRAINING_CONTEXT_TOKENS}
    tokenizer = EmoElicitorTokenizer.from_backbone(
        RECIPE["backbone"], RECIPE["reactions"], revision=RECIPE["revision"], **windows
    )

    # Without the posterior a step is a third faster, so the latents are added afterwards, on a frozen backbone.
    set_seed(0)
    first = new_model(latents="none")
    train(first, tokenizer, steps, options.output / "adapters", learning_rate=1e-3)
    model = new_model()
    model.load_state_dict(first.state_dict(), strict=False)
    learned = [p for name, p in model.named_parameters() if p.requires_grad and "latent_head" not in name]
    for parameter in learned:
        parameter.requires_grad_(False)
    train(model, tokenizer, steps[:LATENT_STEPS], options.output / "latents", learning_rate=2e-3)
    for parameter in learned:
        parameter.requires_grad_(True)

    if real:
        parts = {
            "real": named(sample_rows(split_for_judges(real["train"])[0], HEAD_REAL_ROWS, balanced=True, seed=1)),
            "written": named(sample["train"])[:HEAD_SAMPLE_ROWS],
            "validation": named(thin_dominant_labels(real["validation"])),
        }
        cached = options.output / "head_inputs.pt"
        if not cached.exists():
            merged = merged_copy(model).eval()
            torch.save({name: head_inputs(merged, tokenizer, rows) for name, rows in parts.items()}, cached)
        refit_head(model.reaction_head.modules_to_save["default"].cpu(), **torch.load(cached))
    save_difference(model, RECIPE, options.output / "difference.safetensors")


if __name__ == "__main__":
    main()
