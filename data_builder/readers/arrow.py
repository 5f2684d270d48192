"""Parquet files and `datasets.Dataset`, with a conversation or a turn in each row. A row's number is its line."""

from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from datasets import ClassLabel, Features

from ..files import File
from ..options import Options
from ..sources import InMemory, Source
from .reading import Reading, Record
from .shapes import read_objects

_BATCH_ROWS = 1_000


def read_dataset(source: InMemory, options: Options) -> Reading:
    tables = source.dataset.with_format("arrow").iter(_BATCH_ROWS)  # as Arrow, so that audio and images stay undecoded
    return read_objects(source, _rows(source, tables, source.dataset.features, len(source.dataset)), options)


def read_parquet(file: File, options: Options) -> Reading:
    return read_objects(file, _parquet_rows(file), options)


def _parquet_rows(file: File) -> Iterator[Record]:
    try:
        with file.open() as content, pq.ParquetFile(content, buffer_size=1 << 20, pre_buffer=False) as parquet:
            schema = parquet.schema_arrow
            features = Features.from_arrow_schema(schema) if b"huggingface" in (schema.metadata or {}) else None
            yield from _rows(file, parquet.iter_batches(_BATCH_ROWS), features, parquet.metadata.num_rows)
    except pa.ArrowException as error:
        raise ValueError(f"{file} cannot be read: {error}") from None


def _rows(source: Source, batches: Iterable[pa.RecordBatch], features: Features | None, total: int) -> Iterator[Record]:
    number = 0
    for batch in batches:
        for row in batch.to_pylist():
            number += 1
            yield number, _with_label_names(row, features)
        source.on_progress(number / total)


def _with_label_names(value: Any, feature: Any) -> Any:
    if isinstance(feature, ClassLabel):
        return None if value is None or not 0 <= value < len(feature.names) else feature.names[value]
    if isinstance(feature, dict) and isinstance(value, dict):
        return {name: _with_label_names(item, feature[name]) for name, item in value.items()}
    if isinstance(value, list) and hasattr(feature, "feature"):
        return [_with_label_names(item, feature.feature) for item in value]
    return value
