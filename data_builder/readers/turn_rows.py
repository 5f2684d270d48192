"""Gather rows of one turn each into conversations, wherever in the file they stand."""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from ..conversation import Conversation, MalformedRecord
from .columns import Columns, as_key, find_column
from .reading import Reading, Record
from .shapes import conversation_of

_ROLES = ("id", "text", "speaker", "label", "order")


def read_turn_rows(place: object, rows: Iterable[Record], columns: Columns) -> Reading:
    """`rows` hold dicts. One with a true value under None had too many cells, as in `csv.DictReader`."""
    return Reading(_gather(place, rows, columns), _parse)


def _gather(place: object, rows: Iterable[Record], columns: Columns) -> Iterator[Record]:
    conversations: dict[str, tuple[int, list[tuple[Any, ...]]]] = {}
    spoiled: dict[str, Record] = {}  # without one of its turns, a conversation would pair the wrong ones
    layouts: dict[tuple[str, ...], list[str | None]] = {}
    key = ""
    for line, row in rows:
        if not isinstance(row, dict):
            fault = row if isinstance(row, MalformedRecord) else MalformedRecord("a turn must be an object")
            spoiled.setdefault(key, (line, fault))
            continue
        surplus = row.pop(None, None)
        names = tuple(row)
        if names not in layouts:
            layouts[names] = [find_column(getattr(columns, role), names) for role in _ROLES]
            if len(layouts) == 1:
                _check_columns(f"{place}, line {line}", columns, names)
        identity, *turn = map(row.get, layouts[names])
        if not as_key(identity):
            spoiled.setdefault(key, (line, MalformedRecord("a turn has no conversation id")))
            continue
        key = as_key(identity)
        if surplus:
            spoiled.setdefault(key, (line, MalformedRecord("more cells than columns: is a text not quoted?")))
        elif turn[0] is None and layouts[names][1] is None:
            spoiled.setdefault(key, (line, MalformedRecord(columns.missing("text", names))))
        conversations.setdefault(key, (line, []))[1].append(tuple(turn))
    yield from (conversations | spoiled).values()


def _check_columns(place: str, columns: Columns, names: tuple[str, ...]) -> None:
    for role in _ROLES:
        required = role in ("id", "text") or (role in columns.named_by_user and role != "label")
        if required and find_column(getattr(columns, role), names) is None:
            raise ValueError(f"{place}: {columns.missing(role, names)}")


def _parse(turns: list[tuple[Any, ...]]) -> Conversation:
    if any(as_key(turn[-1]) for turn in turns):
        turns = sorted(turns, key=lambda turn: _position(turn[-1]))
    texts, speakers, labels, _ = zip(*turns, strict=True)
    return conversation_of(texts, speakers, labels)


def _position(value: object) -> float:
    with suppress(ValueError):
        if math.isfinite(position := float(as_key(value))):
            return position
    raise MalformedRecord("a turn's place in the order is not a number: see --order-column")
