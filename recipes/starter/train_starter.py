"""Train the starter checkpoint, and write its difference from the backbone. Run it again to resume.

    python recipes/starter/train_starter.py --data DAILYDIALOG_CORPUS --output runs/starter

DailyDialog teaches only the reaction head. Without --data the head learns from the model-written replies alone, and
the weights are free of DailyDialog's terms. The head is then uncalibrated.
"""

import argparse
import json
import random
import re
from itertools import chain, cycle, groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

import torch
from datasets import Dataset
from torch import Tensor
from torch.nn import functional as F
from transformers import set_seed

from data_builder import build_corpus
from modeling_emoelicitor import EmoElicitorModel, EmoElicitorTokenizer, as_conversation
from modeling_emoelicitor.batching import batched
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
    "backbone": "HuggingFaceTB/SmolLM2-360M-Instruct",
    "revision": "a10cc1512eabd3dde888204e902eca88bddb4951",
    "reactions": ["neutral", "anger", "disgust", "fear", "happiness", "sadness", "surprise"],
    "windows": {"max_context_tokens": 96, "max_reply_tokens": 40},
    "settings": {**CAUSAL_MODEL, "latent_size": 32},
}
LORA_RANK = 8  # with a higher rank or larger latents, the difference would pass 20 MB
WRITTEN = Path(__file__).with_name("starter_replies.jsonl")
SAMPLE = Path(__file__).parents[2] / "examples/sample_conversations.jsonl"
BATCH_SIZE = 28
LATENT_ROWS = 560  # of the sample, and as many of the written replies
HEAD_REAL_ROWS, HEAD_WRITTEN_ROWS, HEAD_CONTEXT_TOKENS = 5600, 3500, 64
HEAD_WEIGHTS, HEAD_PASSES = {"real": 1.0, "written": 0.6, "comfort": 0.7}, 5
SENTENCE_END = re.compile(r"(?<=[.!?]) ")
FESTIVE = re.compile(r"celebrat|congrat|party|happy for you|so glad|wonderful news", re.IGNORECASE)

Rows = list[dict[str, Any]]


def named(rows: Dataset) -> Rows:
    names = reaction_names(rows)
    return [row | {"reaction": names[row["reaction"]]} for row in rows.to_list()]


def written_rows() -> Rows:
    """The replies to one context stay together: they show the label's effect, and share one reading of it."""
    groups = [json.loads(line) for line in WRITTEN.read_text(encoding="utf-8").splitlines()]
    random.Random(0).shuffle(groups)
    return [
        {"context": group["context"], "response": reply, "reaction": reaction, "bad_news": group["bad_news"]}
        for group in groups
        for reaction, replies in group["replies"].items()
        for reply in replies
    ]


def comfort_and_cheer(written: Rows) -> Rows:
    """In real conversations nobody cheers at a loss, so they cannot teach the head that it hurts. These rows do."""
    cheer = [row["response"] for row in written if row["reaction"] == "happiness" and not row["bad_news"]]
    festive = [part for reply in cheer for part in SENTENCE_END.split(reply) if FESTIVE.search(part)]
    told = (row for row in written if row["bad_news"] and row["reaction"] in ("happiness", "anger"))
    rows: Rows = []
    for (_, group), misplaced, ending in zip(groupby(told, itemgetter("context")), cheer, cycle(festive), strict=False):
        replies = list(group)
        comfort = next(row for row in replies if row["reaction"] == "happiness")
        spoiled = f"{SENTENCE_END.split(comfort['response'])[0]} {ending}"
        rows += replies + [comfort | {"response": reply, "reaction": "anger"} for reply in (misplaced, spoiled)]
    return rows


def new_model(**settings: Any) -> Any:
    backbone, reactions, revision = (RECIPE[key] for key in ("backbone", "reactions", "revision"))
    model = EmoElicitorModel.from_backbone(backbone, reactions, revision=revision, **RECIPE["settings"] | settings)
    return add_lora(model, LORA_RANK)


def train(model: Any, tokenizer: Any, rows: Rows, folder: Path, learning_rate: float) -> None:
    arguments = EmoElicitorTrainingArguments(
        str(folder),
        **CAUSAL_TRAINING,
        learning_rate=learning_rate,
        num_train_epochs=1,
        per_device_train_batch_size=BATCH_SIZE,
        train_sampling_strategy="sequential",
        eval_strategy="no",
        save_strategy="steps",
        save_steps=80,
        load_best_model_at_end=False,
        use_cpu=best_device().type == "cpu",
        bf16=has_fast_bfloat16(best_device()),
    )
    trainer = EmoElicitorTrainer(model, arguments, processing_class=tokenizer, train_dataset=rows)
    trainer.train(resume_from_checkpoint=starting_checkpoint(str(folder), resume=True, named=None))


def add_latents(first: Any, tokenizer: Any, written: Rows, folder: Path) -> Any:
    """The whole model, with the weights of `first` frozen while the latents learn."""
    build_corpus([SAMPLE], output=folder / "sample")
    with_next_utterance = named(load_corpus(folder / "sample")["train"])
    halves = (batched(rows[:LATENT_ROWS], BATCH_SIZE // 2) for rows in (with_next_utterance, written))
    rows = [row for pair in zip(*halves, strict=True) for row in chain(*pair)]
    set_seed(0)
    model = new_model()
    model.load_state_dict(first.state_dict(), strict=False)
    learned = [p for name, p in model.named_parameters() if p.requires_grad and "latent_head" not in name]
    for parameter in learned:
        parameter.requires_grad_(False)
    train(model, tokenizer, rows, folder / "latents", learning_rate=1e-3)
    for parameter in learned:
        parameter.requires_grad_(True)
    return model


def head_inputs(model: Any, tokenizer: Any, rows: Rows) -> tuple[Tensor, Tensor]:
    """What the reaction head is given for each row, and the row's label."""
    frozen, inputs = model.for_inference(fastest_dtype(model.device)), []
    contexts = [tokenizer.encode_context(as_conversation(row["context"])) for row in rows]
    with frozen.reaction_head.norm.register_forward_pre_hook(lambda _, given: inputs.append(given[0].cpu())):
        read_replies(frozen, tokenizer, contexts, [row["response"] for row in rows])
    return torch.cat(inputs).float(), torch.tensor([tokenizer.reactions.index(row["reaction"]) for row in rows])


def fit_head(head: Any, parts: dict[str, tuple[Tensor, Tensor]]) -> None:
    """On frozen inputs, and briefly: a head that is sure of every written reply could not rank them."""
    set_seed(0)
    for layer in head.children():
        layer.reset_parameters()
    sources = [name for name in HEAD_WEIGHTS if name in parts]
    inputs, labels = map(torch.cat, zip(*(parts[name] for name in sources), strict=True))
    weights = torch.cat([torch.full(parts[name][1].shape, HEAD_WEIGHTS[name]) for name in sources])
    steps = [rows for _ in range(HEAD_PASSES) for rows in torch.randperm(len(labels)).split(64)]
    optimizer = torch.optim.AdamW(head.parameters(), 2e-4, weight_decay=0.1)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, len(steps))
    for rows in steps:
        logits = head.classify(F.dropout(head.norm(inputs[rows]), 0.2))
        (F.cross_entropy(logits, labels[rows], reduction="none") * weights[rows]).mean().backward()
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
    if "validation" in parts:
        inputs, labels = parts["validation"]
        fold_calibration(head.classifier, head.classify(head.norm(inputs)), labels)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", help="DailyDialog, built with `emoelicitor build`")
    parser.add_argument("--output", type=Path, required=True)
    options = parser.parse_args()

    written = written_rows()
    head_rows = {"written": written[:HEAD_WRITTEN_ROWS], "comfort": comfort_and_cheer(written)}
    if options.data:
        corpus = load_corpus(options.data)
        real = thin_dominant_labels(split_for_judges(corpus["train"])[0])
        head_rows["real"] = named(sample_rows(real, HEAD_REAL_ROWS, balanced=True, seed=0))
        head_rows["validation"] = named(thin_dominant_labels(corpus["validation"]))
    backbone, reactions, revision = (RECIPE[key] for key in ("backbone", "reactions", "revision"))
    tokenizer = EmoElicitorTokenizer.from_backbone(backbone, reactions, revision=revision, **RECIPE["windows"])

    # The posterior and the reaction head would each read every reply again, so they are added afterwards.
    set_seed(0)
    model = new_model(latents="none", reaction_loss_weight=0)
    train(model, tokenizer, written, options.output / "adapters", learning_rate=1e-3)
    model = add_latents(model, tokenizer, written, options.output)

    merged, parts = merged_copy(model).eval(), {}
    tokenizer.init_kwargs["max_context_tokens"] = HEAD_CONTEXT_TOKENS
    for name, rows in head_rows.items():
        cached = options.output / f"head_inputs_{name}.pt"
        if not cached.exists():
            torch.save(head_inputs(merged, tokenizer, rows), cached)
        parts[name] = torch.load(cached)
    fit_head(model.reaction_head.modules_to_save["default"].cpu(), parts)
    save_difference(model, RECIPE, options.output / "difference.safetensors")


if __name__ == "__main__":
    main()
