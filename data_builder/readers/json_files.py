"""JSON Lines, and JSON documents. Either may stand behind either suffix."""

import json
from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import partial
from itertools import chain, islice
from typing import Any

from ..conversation import Conversation, MalformedRecord
from ..files import File
from ..options import Options
from .columns import Columns, find_layout
from .json_stream import DECODER, TOO_LARGE, JsonStream
from .reading import Break, Reading, Record
from .reply_trees import TOO_DEEP
from .shapes import RecordParser, is_conversation, is_turn, messages_column
from .turn_rows import names_conversations, read_turn_rows

_METADATA = ("meta", "metadata", "info", "config", "tags", "participants")
_MAX_WRAPPERS = 20


def read_json(file: File, options: Options) -> Reading:
    columns = Columns.from_options(options)
    is_lines = _is_json_lines(file, options)
    if is_lines:
        records: Iterator[Record] = (item for item in enumerate(file.lines(options.encoding), 1) if item[1].strip())
    else:
        records = _document_records(file, options, columns)
    head = list(islice(records, 10))
    values = [value for _, value in _decoded(head)]
    records = chain(head, records)
    if sum(is_turn(columns, value) for value in values) > sum(is_conversation(columns, value) for value in values):
        return read_turn_rows(file, _decoded(records), options, is_one_list=not is_lines)
    if not is_lines:
        records = (record for record in records if record[1] is not Break.TABLE)
    return Reading(records, partial(_parse, RecordParser(file, options)))


def _parse(parser: RecordParser, text: str) -> list[Conversation]:
    return parser(_decode(text))


def _decode(text: str) -> Any:
    try:
        return DECODER.decode(text)
    except json.JSONDecodeError as error:
        raise MalformedRecord(f"not valid JSON ({error.msg.removesuffix(' at')} at column {error.pos + 1})") from None
    except ValueError as error:
        raise MalformedRecord(f"not valid JSON ({error})") from None
    except RecursionError:
        raise MalformedRecord(TOO_DEEP) from None


def _decoded(records: Iterable[Record]) -> Iterator[Record]:
    for line, text in records:
        try:
            yield line, text if text is Break.TABLE else _decode(text)
        except MalformedRecord as fault:
            yield line, fault


def _is_json_lines(file: File, options: Options) -> bool:
    """Whether the first lines are values of their own. One that is cut off or too deep does not decide it."""
    head = list(islice(filter(str.strip, file.head(options.encoding, chunks=32)), 20))
    if len(head) < 2 or head[0].strip() in ("[", "{"):
        return False
    whole = [not isinstance(value, MalformedRecord) for _, value in _decoded(enumerate(head))]
    unindented = all(line[0] in "{[" or is_whole for line, is_whole in zip(head, whole, strict=True))
    return whole[0] or 2 * sum(whole) > len(whole) or (unindented and not head[0].rstrip().endswith(","))


def _document_records(file: File, options: Options, columns: Columns) -> Iterator[Record]:
    with closing(JsonStream(file, options.encoding)) as stream:
        for _ in stream.documents():
            yield from _records(stream, columns, 0)


def _records(stream: JsonStream, columns: Columns, depth: int) -> Iterator[Record]:
    """The next value if it is a record, or else the records that it wraps."""
    value = stream.look()
    if stream.peek() not in "[{" or depth > _MAX_WRAPPERS or not _is_wrapper(value, columns, depth):
        yield stream.line, stream.take()[1]
    elif stream.peek() == "[":
        yield stream.line, Break.TABLE
        for _ in stream.items():
            yield stream.line, stream.take()[1]
    else:  # a list under some name, or a conversation under each id, as in Topical-Chat
        keys = set()
        for key in stream.keys():  # noqa: SIM118
            if key in keys:
                raise stream.error(f"the key {key[:40]!r} is repeated")
            keys.add(key)
            if stream.peek() in "[{" and key.casefold() not in _METADATA:
                yield from _records(stream, columns, depth + 1)
            else:
                stream.skip()


def _is_wrapper(value: Any, columns: Columns, depth: int) -> bool:
    if value is TOO_LARGE:
        return True
    if isinstance(value, list):
        return not is_conversation(columns, value) or _is_table(value, columns, whole_file=depth == 0)
    if is_conversation(columns, value):
        name = messages_column(columns, value)
        return name in value and _is_table(value[name], columns, whole_file=False, by_links=False)
    if is_turn(columns, value):
        return False
    members = [member for member in value.values() if isinstance(member, list | dict)]
    return bool(members) if depth == 0 else any(_is_list_of_conversations(member, columns) for member in members)


def _is_list_of_conversations(value: Any, columns: Columns) -> bool:
    return isinstance(value, list) and any(is_conversation(columns, item) for item in value[:1])


def _is_table(items: list[Any], columns: Columns, *, whole_file: bool, by_links: bool = True) -> bool:
    """Whether a list of turns may hold several conversations."""
    if not items or not all(isinstance(item, dict) for item in items):
        return False
    layout = find_layout(columns._replace(label=()), tuple(dict.fromkeys(chain.from_iterable(items))))
    has_several_ids = names_conversations(layout, items) and any(
        i.get(layout.id) != items[0].get(layout.id) for i in items
    )
    return has_several_ids or (whole_file and bool(layout.time)) or (by_links and bool(layout.reply_to))
