"""The full-size models and the real conversations that the speed benchmarks run on."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from transformers import PreTrainedModel, XLNetLMHeadModel

from modeling_emoelicitor import EmoElicitorConfig, EmoElicitorModel, EmoElicitorTokenizer
from modeling_emoelicitor.batching import batched
from modeling_emoelicitor.reactions import common_emoji
from modeling_emoelicitor.training import load_corpus
from modeling_emoelicitor.training.corpus import all_texts, reaction_names
from modeling_emoelicitor.vocabulary import train_xlnet_vocabulary

PAPER_LABELS = 58


@dataclass
class Workload:
    folder: Path
    rows: list[dict[str, Any]]
    limits: dict[Any, float]

    def batches(self, size: int, count: int) -> list[list[dict[str, Any]]]:
        return list(batched(self.rows[: size * count], size))


def sample_rows(data: str, seed: int) -> list[dict[str, Any]]:
    rows = load_corpus(data)["train"].shuffle(seed)
    return [row | {"reaction": reaction_names(rows)[row["reaction"]]} for row in rows.take(400).to_list()]


def validation_rows(data: str) -> list[dict[str, Any]]:
    """In the corpus's order, so a conversation's replies follow each other as in a log."""
    return load_corpus(data)["validation"].to_list()


def prepare_xlnet(data: str, folder: Path) -> None:
    """XLNet-base has random weights, and a vocabulary learned from the corpus and filled up to its 32,000."""
    rows = load_corpus(data)["train"]
    labels = reaction_names(rows)
    reactions = [*labels, *[emoji for emoji in common_emoji() if emoji >= "😀"][: PAPER_LABELS - len(labels)]]
    config = EmoElicitorConfig().text_config
    vocabulary = train_xlnet_vocabulary(all_texts(rows), labels, config.vocab_size)
    vocabulary.add_tokens([f"<unused{index}>" for index in range(config.vocab_size - len(vocabulary))])
    vocabulary.save_pretrained(folder / "stock-xlnet")
    torch.manual_seed(0)
    XLNetLMHeadModel(config).save_pretrained(folder / "stock-xlnet")
    backbone = folder / "stock-xlnet"
    EmoElicitorModel.from_backbone(backbone, reactions, latent_recipe="paper").save_pretrained(folder / "xlnet")
    EmoElicitorTokenizer.from_backbone(backbone, reactions).save_pretrained(folder / "xlnet")


def weight_counts(model: PreTrainedModel) -> tuple[int, int]:
    """The weights that every token is multiplied by, and those that only a predicted token is."""
    layers = [
        p for name, p in model.base_model.named_parameters() if ".layer" in f".{name}" and not name.endswith(".r")
    ]
    config = model.config
    return sum(p.numel() for p in layers), config.output_vocab_size * (
        config.text_config.hidden_size + config.latent_size
    )
