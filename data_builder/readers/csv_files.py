"""CSV and TSV."""

import csv
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import islice

from ..files import File
from ..options import Options
from .columns import Columns, find_column
from .reading import Reading, Record
from .tables import HEADER_LINES, BrokenRow, Header, check_header, find_header, named_rows, no_header, read_table

_SEPARATORS = ",\t;|"


def read_csv(file: File, options: Options) -> Reading:
    header, rows = csv_rows(file, options)
    return read_table(file, header, rows, options)


def csv_rows(file: File, options: Options) -> tuple[Header, Iterator[Record]]:
    columns = Columns.from_options(options)
    head = file.head(options.encoding)
    header = find_header(header_candidates(head), columns)
    if header is None:
        raise no_header(file, header_candidates(head), columns)
    check_header(file, header, columns)
    id_name = find_column(columns.id, header.names)
    lines = islice(file.lines(options.encoding), header.line, None)
    return header, named_rows(header, _cells(lines, header, header.names.index(id_name) if id_name else None))


def header_candidates(lines: Sequence[str]) -> Iterator[Header]:
    for number, line in enumerate(lines[:HEADER_LINES], 1):
        for separator in _SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
            yield Header(number, tuple(cells), separator)


def _cells(lines: Iterator[str], header: Header, id_index: int | None) -> Iterator[tuple[int, list[str]]]:
    """Spreadsheets quote cells; many programs do not, and then a quotation mark is just text.

    So a row that fails as quoted CSV is read again as one plain line, and the lines that it took in get their turn.
    """
    separator, width = header.separator, len(header.names)
    returned: deque[str] = deque()
    taken: list[str] = []

    def next_line() -> str:
        taken.append(returned.popleft() if returned else next(lines, ""))
        return taken[-1]

    def took_in_a_row() -> bool:
        first, second = (line.split(separator) for line in taken[:2])
        same_id = (
            id_index is not None
            and len(first) > id_index
            and first[id_index : id_index + 1] == second[id_index : id_index + 1]
        )
        return len(first) == len(second) == width and (same_id or separator == "\t")

    number = header.line + 1
    while True:
        try:
            for cells in csv.reader(iter(next_line, ""), delimiter=separator, skipinitialspace=True, strict=True):
                if len(taken) > 1 and took_in_a_row():
                    break
                yield number, cells
                number += len(taken)
                taken.clear()
            else:
                return
        except csv.Error:
            pass
        cells = taken[0].rstrip("\n").split(separator)
        if cells[0].startswith('"') and cells[0].endswith('"'):  # every cell is quoted, but not the marks inside
            cells = [cell[1:-1] if len(cell) > 1 and cell[0] == cell[-1] == '"' else cell for cell in cells]
        is_whole = len(cells) == width or (len(cells) < width and taken[0].count('"') % 2 == 0)
        yield number, cells if is_whole else BrokenRow(cells)
        number += 1
        returned.extendleft(reversed(taken[1:]))
        taken.clear()
