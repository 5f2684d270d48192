"""Rows of cells under a header, from CSV or a spreadsheet."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, zip_longest
from typing import Any, NamedTuple

from ..conversation import MalformedRecord
from ..files import File
from ..options import Options
from ..words import fold
from . import examples
from .columns import Columns, find_column
from .reading import Break, Reading, Record
from .shapes import RecordParser
from .turn_rows import FAULT, read_turn_rows

HEADER_LINES = 50


class Header(NamedTuple):
    line: int
    names: tuple[str, ...]
    separator: str = ""


class NoHeader(ValueError):
    """A table that holds no conversations, or names its columns in its own way."""


class BrokenRow(list[str]):
    """The cells of a line whose quotation marks do not pair up."""


def find_header(candidates: Iterable[Header], columns: Columns) -> Header | None:
    """The first line that names a text column and says whose text it is, or that has a corpus's columns."""
    for header in candidates:
        names = header.names + tuple(path for path in columns.nested if path.partition(".")[0] in header.names)
        is_placed = not columns.id or find_column(columns.id + columns.speaker + columns.role + columns.reply_to, names)
        if (find_column(columns.text, names) and is_placed) or examples.is_row(names):
            return header
    return None


def no_header(place: object, candidates: Iterable[Header], columns: Columns) -> NoHeader:
    widest = max(candidates, key=lambda header: sum(map(bool, header.names)), default=Header(1, ()))
    role = "id" if find_column(columns.text, widest.names) else "text"
    return NoHeader(f"{place}, line {widest.line}: {columns.missing(role, widest.names)}")


def check_header(place: object, header: Header, columns: Columns) -> None:
    for role in ("id", "text", "speaker", "label", "order"):
        name = find_column(getattr(columns, role), header.names)
        if name is not None and header.names.count(name) > 1:
            raise ValueError(f"{place}, line {header.line}: two columns are named {name!r}")
    if "label" in columns.named_by_user and columns.label:
        name = columns.label[0]
        if not find_column((name, name.partition(".")[0]), header.names):
            raise ValueError(f"{place}, line {header.line}: {columns.missing('label', header.names)}")


def named_rows(header: Header, rows: Iterable[tuple[int, Sequence[Any]]]) -> Iterator[Record]:
    names: tuple[Any, ...] = header.names
    spellings = {fold(name): name for name in names}
    rows = (row for row in rows if any(map(_is_filled, row[1])))
    head = list(islice(rows, 100))
    # Empty cells after the last column are padding if every row has them. If not, a bare separator split a text.
    width = max(len(names), min((len(cells) for _, cells in head), default=0))
    for line, cells in chain(head, rows):
        if isinstance(cells[0], str) and fold(cells[0]) in spellings:  # another export may order its columns otherwise
            again = tuple(spellings.get(fold(str(cell))) for cell in cells[: len(names)])
            if sorted(again, key=str) == sorted(names):
                names = again
                yield line, Break.HEADER
                continue
        row = dict(zip_longest(names, cells[: len(names)]))
        if isinstance(cells, BrokenRow):
            row[FAULT] = "a cell is wrongly quoted"
        elif len(cells) > width or any(map(_is_filled, cells[len(names) :])):
            row[FAULT] = "more cells than columns: is a text not quoted?"
        yield line, row


def read_table(file: File, header: Header, rows: Iterable[Record], options: Options) -> Reading:
    if find_column(Columns.from_options(options).text, header.names) or not examples.is_row(header.names):
        return read_turn_rows(file, rows, options)
    records = (
        (line, MalformedRecord(row[FAULT]) if FAULT in row else row) for line, row in rows if isinstance(row, dict)
    )
    return Reading(records, RecordParser(file, options))


def _is_filled(cell: object) -> bool:
    return bool(cell.strip()) if isinstance(cell, str) else cell is not None
