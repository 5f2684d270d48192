"""Checksums by which a checkpoint, a judge or a sheet knows its rows, without holding any of their text."""

import hashlib
import heapq
import json
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from datasets import Dataset, DatasetDict

Row = Mapping[str, Any]

CONTENT = ("conversation_id", "system", "context", "response", "next_utterance", "reaction", "response_emotion")
SAMPLE_SIZE = 128


def checksum(values: Iterable[Any]) -> str:
    digest = hashlib.sha256()
    for value in values:
        digest.update(json.dumps(value, sort_keys=True, default=str).encode())
    return digest.hexdigest()[:16]


def each_row(rows: Dataset | Iterable[Row]) -> Iterator[Row]:
    if not isinstance(rows, Dataset):
        yield from rows
        return
    for batch in rows.with_format("arrow").iter(1000):  # many times as fast as a Dataset's own iterator
        yield from batch.to_pylist()


def rows_checksum(rows: Dataset | Iterable[Row]) -> str:
    """Depends on their content and order. A numbered reaction's name is not part of it."""
    return checksum([row.get(column) for column in CONTENT] for row in each_row(rows))


def corpus_checksum(corpus: DatasetDict) -> str:
    """Changes with any row, its split, and the labels' names or order."""
    return checksum(
        (split, rows.features["reaction"].names, rows_checksum(rows)) for split, rows in sorted(corpus.items())
    )


def row_keys(rows: Dataset | Iterable[Row]) -> set[str]:
    """A key stays the same when a corpus is rebuilt. It cannot be guessed without the whole conversation."""
    return {checksum([row.get("conversation_id"), row.get("response")]) for row in each_row(rows)}


def sample_of(rows: Dataset | Iterable[Row]) -> list[str]:
    """The lowest keys, which are a random sample, and all of them where the rows are few."""
    return heapq.nsmallest(SAMPLE_SIZE, row_keys(row for row in each_row(rows) if row.get("conversation_id")))


def differences(recorded: Mapping[str, Any], present: Mapping[str, Any]) -> str:
    """Names what differs between two records, or is empty. An item that only one of them has cannot be compared."""
    present = json.loads(json.dumps(present, default=str))
    return "; ".join(
        name if is_checksum(recorded[name]) else f"{name} (was {_brief(recorded[name])}, now {_brief(value)})"
        for name, value in present.items()
        if name in recorded and recorded[name] != value
    )


def is_checksum(value: object) -> bool:
    return isinstance(value, str) and re.fullmatch("[0-9a-f]{16}", value) is not None


def _brief(value: object) -> str:
    return textwrap.shorten(", ".join(map(str, value)) if isinstance(value, list) else str(value), 200)
