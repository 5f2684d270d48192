"""A `datasets.Dataset`, with a conversation or a turn in each row."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from datasets import ClassLabel

from ..options import Options
from ..sources import InMemory
from .columns import Columns
from .reading import Reading, Record
from .shapes import is_turn, parse_record
from .turn_rows import read_turn_rows


def read_dataset(source: InMemory, options: Options) -> Reading:
    columns = Columns.from_options(options)
    if len(source.dataset) and is_turn(columns, next(_rows(source))[1]):
        return read_turn_rows(source, _rows(source), columns)
    return Reading(_rows(source), partial(parse_record, columns))


def _rows(source: InMemory) -> Iterator[Record]:
    features = source.dataset.features
    number = 0
    for table in source.dataset.with_format("arrow").iter(1_000):  # as Arrow, so that audio and images stay undecoded
        for row in table.to_pylist():
            number += 1
            yield number, _with_label_names(row, features)
        source.share_read = number / len(source.dataset)


def _with_label_names(value: Any, feature: Any) -> Any:
    if isinstance(feature, ClassLabel):
        return None if value is None or value < 0 else feature.names[value]
    if isinstance(feature, dict) and isinstance(value, dict):
        return {name: _with_label_names(item, feature[name]) for name, item in value.items()}
    if isinstance(value, list) and hasattr(feature, "feature"):
        return [_with_label_names(item, feature.feature) for item in value]
    return value
