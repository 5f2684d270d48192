"""The token layout: the one definition that training, scoring and generation share.

    context | label | opening | reply, end | next utterance, label

The label names the wanted reaction. The opening hands the turn to the replier, and its last token is the reply start.
A prompt stops there. A training example is the whole line; the model cuts its branches out of it. The label comes
after the context so that, on a causal backbone, every label can share one reading of the context.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

import torch

from .conversation import Conversation, Message

# Rows of the type-embedding table. After the label, the first token of the replier's type is the reply start.
REPLIER, REACTOR, LABEL = 0, 1, 2

IGNORED = -100


@dataclass
class Tokens:
    input_ids: list[int] = field(default_factory=list)
    token_type_ids: list[int] = field(default_factory=list)

    def add(self, ids: list[int], token_type: int) -> "Tokens":
        self.input_ids += ids
        self.token_type_ids += [token_type] * len(ids)
        return self

    def __add__(self, other: "Tokens") -> "Tokens":
        return Tokens(self.input_ids + other.input_ids, self.token_type_ids + other.token_type_ids)

    def __len__(self) -> int:
        return len(self.input_ids)


@dataclass
class Context(Tokens):
    dropped_turns: int = 0  # the oldest, which did not fit the window


class Framing(Protocol):
    """How one kind of backbone spells each part of the layout. Nothing that a user types becomes a control token."""

    @property
    def opening(self) -> Tokens: ...

    def context(self, conversation: Conversation) -> Tokens: ...

    def turn_length(self, message: Message) -> int:
        """How many tokens the message adds to a context."""

    def label_ids(self, words: str) -> list[int]: ...

    def text_ids(self, text: str) -> list[int]:
        """A reply or a next utterance."""


def prompt(framing: Framing, context: Tokens, label: list[int]) -> Tokens:
    """With an empty label, this is the label-free prompt that guidance and the reaction head read."""
    return context + Tokens().add(label, LABEL) + framing.opening


def example(
    prompt_tokens: Tokens, reply: list[int], next_utterance: Sequence[int] = (), label: Sequence[int] = ()
) -> dict[str, list[int]]:
    """A whole line, with `labels` on the reply."""
    tokens = prompt_tokens + Tokens().add(reply, REPLIER).add([*next_utterance], REACTOR).add([*label], LABEL)
    labels = [IGNORED] * len(prompt_tokens) + reply
    return {**vars(tokens), "labels": labels + [IGNORED] * (len(tokens) - len(labels))}


def pad_examples(examples: Sequence[dict[str, list[int]]], pad_token_id: int) -> dict[str, torch.Tensor]:
    """One batch for the model, padded on the right."""
    width = max(len(row["input_ids"]) for row in examples)
    examples = [{**row, "attention_mask": [1] * len(row["input_ids"])} for row in examples]
    fillers = {"input_ids": pad_token_id, "token_type_ids": REPLIER, "attention_mask": 0, "labels": IGNORED}
    return {
        name: torch.tensor([row[name] + [filler] * (width - len(row[name])) for row in examples])
        for name, filler in fillers.items()
    }
