"""Rows of one turn each, from a table, JSON or a dataset."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice

from ..conversation import Ambiguous, MalformedRecord
from ..options import Options
from ..words import fold
from .columns import Columns, Layout, find_column, find_layout
from .entries import Entry
from .fields import EntryReader, links_of
from .gathering import gather
from .reading import Break, Reading, Record
from .values import as_key

FAULT = "\0fault"  # in a row, why it cannot be trusted
_ROWS_SEEN_FIRST = 1_000


def read_turn_rows(place: object, rows: Iterable[Record], options: Options, *, is_one_list: bool = False) -> Reading:
    """`is_one_list` says that rows without a conversation id are a single chat."""
    columns = Columns.from_options(options)
    rows = ((line, columns.flattened(row) if isinstance(row, dict) else row) for line, row in rows)
    head = list(islice(rows, _ROWS_SEEN_FIRST))
    sample = [row for _, row in head if isinstance(row, dict)]
    if not sample:
        return gather(place, (), options, by="log")
    names = tuple(name for name in dict.fromkeys(chain.from_iterable(sample)) if name != FAULT)
    try:
        if _numbers_sessions_within_ids(columns, names, sample):
            columns = columns._replace(id=("id",))
        layout = find_layout(columns, names)
        by = _grouping(columns, layout, names, sample, options, is_one_list)
    except (Ambiguous, MalformedRecord) as error:
        raise ValueError(f"{place}: {error}") from None
    return gather(place, _entries(place, chain(head, rows), EntryReader(columns, options), by), options, by=by)


def names_conversations(layout: Layout, rows: list[dict[str, object]]) -> bool:
    """A column called "id" in which no value is repeated numbers the messages."""
    if layout.id is None:
        return False
    ids = [as_key(row.get(layout.id)) for row in rows]
    return layout.id.strip().casefold() != "id" or len(set(ids)) < len(ids)


def _numbers_sessions_within_ids(columns: Columns, names: tuple[str, ...], sample: list[dict[str, object]]) -> bool:
    layout = find_layout(columns, names)
    has_sessions = "id" not in columns.named_by_user and fold(layout.id or "").startswith("session")
    return has_sessions and names_conversations(layout._replace(id=find_column(("id",), names)), sample)


def _grouping(
    columns: Columns,
    layout: Layout,
    names: tuple[str, ...],
    sample: list[dict[str, object]],
    options: Options,
    is_one_list: bool,
) -> str:
    if absent := layout.absent(columns) + ([] if layout.text else ["text"]):
        raise MalformedRecord(columns.missing(absent[0], names))
    if layout.reply_to and not layout.message_id:
        raise MalformedRecord(columns.missing("message_id", names) + ", or pass --reply-to-column none")
    if options.max_silence and not (layout.time or "order" in columns.named_by_user):
        raise MalformedRecord("--max-silence needs a column of times: name it with --order-column")
    if layout.id and ("id" in columns.named_by_user or names_conversations(layout, sample)):
        return "id"
    if layout.reply_to:
        return "links"
    has_time = layout.time or "order" in columns.named_by_user
    if is_one_list or not columns.id or (has_time and (layout.speaker or layout.role) and not layout.possible_ids):
        return "log"
    if layout.id:
        return "id"
    raise MalformedRecord(columns.missing("id", names) + ", or pass --id-column none if the file is one chat")


def _entries(place: object, rows: Iterable[Record], reader: EntryReader, by: str) -> Iterator[Entry]:
    chat, table, page = "", 0, 0
    first_of_page: str | None = None
    after_header = False
    for line, row in rows:
        if isinstance(row, Break):
            table += row is Break.TABLE
            after_header = True
            continue
        try:
            if not isinstance(row, dict):
                raise row if isinstance(row, MalformedRecord) else MalformedRecord("a turn must be an object")
            fault = row.pop(FAULT, None)
            layout = reader.layout(row)
            key = as_key(row[layout.id]) if layout.id and by == "id" else ""
            if by == "id" and not key:
                raise MalformedRecord(fault or "a turn has no conversation id")
            chat, previous = f"{key}\0{table}", chat
            if after_header:
                has_order = layout.order or layout.time or layout.reply_to
                if by == "id" and chat == previous == first_of_page and not has_order:
                    raise Ambiguous(
                        f"the header and the id {key[:40]!r} are repeated: is it one conversation or two? "
                        "Delete the header, or change the id"
                    )
                page += chat != previous or bool(has_order)
            if after_header or first_of_page is None:
                first_of_page, after_header = chat, False
            if fault:
                raise MalformedRecord(fault)
            yield reader.read(line, row, layout, chat, page)
        except MalformedRecord as error:
            own_id, reply_to = links_of(row, reader.layout(row)) if isinstance(row, dict) else ("", "")
            yield Entry(line, chat=chat, page=page, id=own_id, reply_to=reply_to, fault=str(error))
        except Ambiguous as question:
            raise ValueError(f"{place}, line {line}: {question}") from None
