"""How the values of cells and fields are read."""

import re
import unicodedata
from datetime import date, time, timedelta
from functools import lru_cache
from typing import Any

from ..cleaning import printable
from ..conversation import Ambiguous, MalformedRecord
from ..emojis import emoji_name

_MISSING = frozenset({"", "-", "na", "n/a", "#n/a", "nan", "nat", "null", "\\n"})
_FRACTION = re.compile(r"[-+]?\d*[.,]\d*[1-9]\d*(?:e[-+]?\d+)?|[-+]?\de-\d+", re.IGNORECASE)
_MACHINE_PART = re.compile("tool|function|thinking|thought|reasoning", re.IGNORECASE)


def as_text(value: object) -> str:
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    if isinstance(value, int | float | date | time | timedelta):
        return str(value)
    if isinstance(value, list):  # the parts of a multimodal message
        parts: list[Any] = [
            part.get("text") or "" if isinstance(part, dict) else part for part in value if not is_machine_part(part)
        ]
        if all(isinstance(part, str) for part in parts):
            return " ".join(filter(None, parts))
    raise MalformedRecord(f"a text is a {type(value).__name__}, not a string")


def is_machine_part(part: object) -> bool:
    """A tool call, its result or a model's reasoning, as OpenAI, Anthropic and Gemini log them."""
    if not isinstance(part, dict):
        return False
    return bool(_MACHINE_PART.search(str(part.get("type") or [name for name, value in part.items() if value])))


def as_key(value: object) -> str:
    """An id, equal however it was saved: 7, "7 " or 7.0."""
    return "" if value is None else str(value).strip().removesuffix(".0")


def is_missing(key: str) -> bool:
    return key.casefold() in _MISSING


def as_name(value: object) -> str:
    """A speaker or a label, equal however it was typed."""
    return _name(as_key(value))


def as_label(value: object, *, allow_fractions: bool = False) -> str | None:
    if value is None:
        return None
    if isinstance(value, list | dict):
        raise MalformedRecord(
            f"a label is a {type(value).__name__}, not a single value: name a field in it, as in --label-column "
            "meta.emotion, or pass --label-column none"
        )
    return _label(as_key(value), allow_fractions)


@lru_cache(maxsize=1024)
def _label(text: str, allow_fractions: bool) -> str | None:
    label = _name(text)
    if label[-1:].isdigit() and not allow_fractions and _FRACTION.fullmatch(label):
        raise Ambiguous(
            f"the label {label[:20]} is a score, not a class. Name another column with --label-column, pass "
            "--label-column none, or list the values that are classes with --labels"
        )
    return None if is_missing(label) else label


@lru_cache(maxsize=1024)
def _name(text: str) -> str:
    text = printable(text)
    return emoji_name(text) or unicodedata.normalize("NFKC", text).rstrip(".") or text
