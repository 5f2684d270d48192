"""The forms in which the pipeline takes conversations and replies: one, a list, a column or a stream."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from torch.utils.data import Dataset

from .conversation import Conversation, as_conversation, check_conversation, check_text


def is_one_conversation(inputs: object) -> bool:
    if hasattr(inputs, "columns") or hasattr(inputs, "column_names"):
        raise ValueError("This is a whole table. Pass the column that holds the conversations.")
    if isinstance(inputs, (list, tuple)):
        return not inputs or isinstance(inputs[0], Mapping)
    return isinstance(inputs, (str, bytes, Mapping)) or not isinstance(inputs, (Iterable, Dataset))


def as_messages(item: Any) -> Conversation:
    """From a text, a message, a list of messages, or a list of alternating turns as a corpus has them."""
    item = item.tolist() if hasattr(item, "tolist") else item  # pandas holds a list as an array
    if isinstance(item, (str, Mapping)):
        item = [item]
    if isinstance(item, (list, tuple)) and all(isinstance(turn, str) for turn in item):
        item = as_conversation(item)
    check_conversation(item)
    return item


def as_replies(replies: object) -> list[str]:
    texts: list[Any] = [replies] if isinstance(replies, str) or not isinstance(replies, Iterable) else list(replies)
    if not texts:
        raise ValueError("There is no reply to score.")
    for number, text in enumerate(texts, start=1):
        check_text(text, f"Reply {number}" if len(texts) > 1 else "The reply")
    return texts


@contextmanager
def naming_conversation(number: int | None) -> Iterator[None]:
    """Says which of several conversations an error is about."""
    try:
        yield
    except ValueError as error:
        if number is None:
            raise
        raise ValueError(f"Conversation {number}: {error}") from None
