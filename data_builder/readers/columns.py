"""Which column or field holds what, and how its values are read."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, NamedTuple

from ..cleaning import printable
from ..conversation import MalformedRecord
from ..emojis import emoji_name
from ..options import Options


class Columns(NamedTuple):
    """The names to look for, best first."""

    messages: tuple[str, ...] = (
        *("messages", "conversation", "conversations", "turns"),
        *("dialog", "dialogue", "utterances", "content"),
    )
    id: tuple[str, ...] = (
        *("conversation_id", "conv_id", "dialogue_id", "dialog_id", "thread_id", "chat_id"),
        *("conversation", "dialogue", "thread", "id"),
    )
    speaker: tuple[str, ...] = (
        *("speaker", "speaker_id", "author", "sender", "from", "user", "user_id", "username"),
        *("role", "agent", "name", "speakers"),
    )
    text: tuple[str, ...] = ("content", "text", "message", "utterance", "value")
    label: tuple[str, ...] = ("label", "emotion", "sentiment", "reaction", "labels", "emotions")
    order: tuple[str, ...] = ("turn", "turn_id", "turn_index", "utterance_id", "utterance_idx")
    named_by_user: frozenset[str] = frozenset()

    @classmethod
    def from_options(cls, options: Options) -> "Columns":
        named: dict[str, Any] = {
            role: (name,) for role in cls._fields if (name := getattr(options, f"{role}_column", None))
        }
        columns = cls(**named, named_by_user=frozenset(named))
        if options.labels_from == "emoji":
            return columns._replace(label=(), named_by_user=columns.named_by_user - {"label"})
        return columns

    def missing(self, role: str, present: Iterable[object]) -> str:
        found = printable(", ".join(map(str, present)))[:200]
        wanted = " or ".join(map(repr, getattr(self, role)[:3]))
        return f"no {role} column such as {wanted} among [{found}]: name it with --{role}-column"


_NO_LABEL = frozenset({"", "-", "na", "n/a", "#n/a", "nan", "null", "\\n"})


@lru_cache(maxsize=1024)
def find_column(wanted: tuple[str, ...], present: tuple[str, ...]) -> str | None:
    """The best of `wanted` as `present` spells it, whatever its case, spaces and underscores."""
    spellings = {_fold(name): name for name in reversed(present)}
    return next(
        (name if name in present else spellings[_fold(name)] for name in wanted if _fold(name) in spellings), None
    )


def _fold(name: str) -> str:
    return re.sub(r"[\s_-]", "", printable(name).casefold())


def as_text(value: object) -> str:
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    if isinstance(value, int | float):
        return str(value)
    if isinstance(value, list):  # the parts of a multimodal message
        parts: list[Any] = [part.get("text") or "" if isinstance(part, dict) else part for part in value]
        if all(isinstance(part, str) for part in parts):
            return " ".join(parts)
    raise MalformedRecord(f"a text is a {type(value).__name__}, not a string")


def as_key(value: object) -> str:
    """An id, equal however it was saved: 7, "7 " or 7.0."""
    return "" if value is None else str(value).strip().removesuffix(".0")


def as_name(value: object) -> str:
    """A speaker or a label, equal however it was typed."""
    return _name(as_key(value))


def as_label(value: object) -> str | None:
    if isinstance(value, list | dict):
        raise MalformedRecord(f"a label is a {type(value).__name__}, not a single value")
    label = as_name(value)
    return None if label.casefold() in _NO_LABEL else label


@lru_cache(maxsize=1024)
def _name(text: str) -> str:
    text = printable(text)
    return emoji_name(text) or unicodedata.normalize("NFKC", text).rstrip(".") or text
