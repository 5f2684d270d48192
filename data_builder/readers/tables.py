"""CSV and TSV with a turn a row."""

import csv
from collections.abc import Iterator, Sequence
from itertools import chain, islice, zip_longest
from typing import Any, NamedTuple

from ..options import Options
from ..sources import File
from .columns import Columns, find_column
from .reading import Reading, Record
from .turn_rows import read_turn_rows

HEADER_LINES = 50
_SEPARATORS = ",\t;|"


class Header(NamedTuple):
    line: int
    separator: str
    names: tuple[str, ...]


def read_table(file: File, options: Options) -> Reading:
    lines = list(file.lines(options.encoding))
    columns = Columns.from_options(options)
    header = find_header(lines, options)
    if header is None:
        widest = max(_candidates(lines), key=lambda candidate: len(candidate.names), default=Header(1, ",", ()))
        role = "id" if find_column(columns.text, widest.names) else "text"
        raise ValueError(f"{file}, line {widest.line}: {columns.missing(role, widest.names)}")
    for role in ("id", "text", "speaker", "label"):
        name = find_column(getattr(columns, role), header.names)
        if name is not None and header.names.count(name) > 1:
            raise ValueError(f"{file}, line {header.line}: two columns are named {name!r}")
        if name is None and role in columns.named_by_user:
            raise ValueError(f"{file}, line {header.line}: {columns.missing(role, header.names)}")
    return read_turn_rows(file, _rows(file, lines, header), columns)


def find_header(lines: Sequence[str], options: Options) -> Header | None:
    """The first line that names an id and a text column, which also shows the separator."""
    columns = Columns.from_options(options)
    for header in _candidates(lines):
        if find_column(columns.id, header.names) and find_column(columns.text, header.names):
            return header
    return None


def _candidates(lines: Sequence[str]) -> Iterator[Header]:
    for number, line in enumerate(lines[:HEADER_LINES], 1):
        for separator in _SEPARATORS:
            cells = next(csv.reader([line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True))
            yield Header(number, separator, tuple(cells))


def _rows(file: File, lines: list[str], header: Header) -> Iterator[Record]:
    # Spreadsheets quote the cells of a TSV; most other programs do not, and then a quotation mark is just text.
    quoted = header.separator != "\t" or _is_well_quoted(lines, header)
    rows = _cells(file, lines, header, quoted)
    head = list(islice(rows, 100))
    # Empty cells after the last column are padding if every row has them. If not, a bare separator split a text.
    width = max(len(header.names), min((len(cells) for _, cells in head), default=0))
    for line, cells in chain(head, rows):
        row: dict[str | None, Any] = dict(zip_longest(header.names, cells[: len(header.names)]))
        row[None] = len(cells) > width or any(map(str.strip, cells[len(header.names) :]))
        yield line, row


def _cells(file: File, lines: list[str], header: Header, quoted: bool) -> Iterator[tuple[int, list[str]]]:
    reader = _reader(lines, header, quoted)
    line = header.line + 1
    try:
        for cells in reader:
            if any(map(str.strip, cells)) and tuple(cells) != header.names:
                yield line, cells
            line = header.line + reader.line_num + 1
    except csv.Error as error:  # where this row ends is not known, so nothing after it can be trusted
        raise ValueError(f"{file}, line {line}: a cell is wrongly quoted or too long ({error})") from None


def _reader(lines: list[str], header: Header, quoted: bool) -> Any:
    return csv.reader(
        islice(lines, header.line, None),
        delimiter=header.separator,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )


def _is_well_quoted(lines: list[str], header: Header) -> bool:
    try:
        return not any("\t" in cell and "\n" in cell for cells in _reader(lines, header, True) for cell in cells)
    except csv.Error:
        return False
