"""Excel and OpenDocument workbooks. Every visible sheet with a header is read, and a row's number is its line."""

from collections.abc import Iterator
from itertools import chain, islice

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from ..files import File
from ..options import Options
from .columns import Columns
from .reading import Break, Reading, Record
from .tables import HEADER_LINES, Header, check_header, find_header, named_rows, no_header, read_table


def read_workbook(file: File, options: Options) -> Reading:
    columns = Columns.from_options(options)
    try:
        with file.open() as content:
            workbook = CalamineWorkbook.from_filelike(content)
        worksheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        shown = [
            workbook.get_sheet_by_name(s.name, load_merged_cells=False)
            for s in worksheets
            if s.visible == SheetVisibleEnum.Visible
        ]
    except CalamineError as error:
        raise ValueError(f"{file} cannot be read: {error}") from None
    tables = {sheet.name: (sheet, header) for sheet in shown if (header := find_header(_candidates(sheet), columns))}
    if not tables:
        raise no_header(file, chain.from_iterable(map(_candidates, shown)), columns)

    def rows() -> Iterator[Record]:
        for sheet, header in tables.values():
            check_header(f"{file}, sheet {sheet.name!r}", header, columns)
            yield header.line, Break.TABLE
            yield from named_rows(header, islice(_cells(sheet), header.line, None))

    others = [f"{file.name}, sheet {sheet.name}" for sheet in worksheets if sheet.name not in tables]
    return read_table(file, next(iter(tables.values()))[1], rows(), options)._replace(passed_over=others)


def _candidates(sheet: CalamineSheet) -> Iterator[Header]:
    for number, cells in islice(_cells(sheet), HEADER_LINES):
        yield Header(number, tuple(map(str, cells)))


def _cells(sheet: CalamineSheet) -> Iterator[tuple[int, list[object]]]:
    for number, cells in enumerate(sheet.iter_rows() if sheet.height else (), 1):
        yield number, [int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in cells]
