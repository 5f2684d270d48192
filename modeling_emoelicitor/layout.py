"""The token layout: the one definition that training, scoring and generation share.

    context | label | reply start | reply, end | next utterance, label

A prompt stops after the reply start. A training example is the whole line; the model cuts its branches out of it.
The label comes after the context so that, on a causal backbone, every label can share one reading of the context.
"""

from dataclasses import dataclass, field

# Rows of the type-embedding table.
REPLIER, REACTOR, LABEL = 0, 1, 2
ROLE_TYPES = {"assistant": REPLIER, "user": REACTOR}

IGNORED = -100


@dataclass(frozen=True)
class Markers:
    """The token ids that frame the text. They differ by backbone and are saved with the tokenizer."""

    begin: list[int]
    user: list[int]
    assistant: list[int]
    turn_end: list[int]
    before_label: list[int]
    reply_start: int
    reply_end: int
    text_prefix: str = ""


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


def turn(markers: Markers, role: str, text: list[int]) -> Tokens:
    opening = markers.user if role == "user" else markers.assistant
    return Tokens().add(opening + text + markers.turn_end, ROLE_TYPES[role])


def prompt(markers: Markers, turns: Tokens, label: list[int]) -> Tokens:
    """With an empty label, this is the label-free prompt that guidance and the reaction head read."""
    tokens = Tokens().add(markers.begin, REACTOR) + turns
    # The reply start is the first token of the replier's type here, which is how the model finds it.
    return tokens.add(markers.before_label, REACTOR).add(label, LABEL).add([markers.reply_start], REPLIER)
