"""Corpus rows to a batch for the model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from ..tokenization_emoelicitor import as_conversation


@dataclass
class EmoElicitorCollator:
    """Encodes and pads rows with `context`, `response`, `reaction` and, where known, `next_utterance`.

    Args:
        tokenizer: The model's tokenizer.
        config: The model's configuration.
        label_names: The corpus's ClassLabel names, when its rows give the reaction as a number.
    """

    tokenizer: Any
    config: Any
    label_names: Sequence[str] | None = None

    def __call__(self, rows: Sequence[Mapping[str, Any]]) -> dict[str, torch.Tensor]:
        reactions = [self._reaction(row["reaction"]) for row in rows]
        examples = [self._encode(row, reaction) for row, reaction in zip(rows, reactions, strict=True)]
        reaction_ids = torch.tensor([self.tokenizer.reactions.index(reaction) for reaction in reactions])
        return {**self.tokenizer.pad_examples(examples), "reaction_ids": reaction_ids}

    def _reaction(self, value: int | str) -> str:
        numbered = isinstance(value, int) and self.label_names is not None and value >= 0
        return self.tokenizer.resolve_reaction(self.label_names[value] if numbered else value)  # type: ignore

    def _encode(self, row: Mapping[str, Any], reaction: str) -> dict[str, list[int]]:
        turns = [row["context"]] if isinstance(row["context"], str) else row["context"]
        following = row.get("next_utterance") if self.config.use_next_utterance else None
        context = self.tokenizer.encode_context(as_conversation(turns))
        return self.tokenizer.encode_example(context, row["response"], reaction, following or "")
