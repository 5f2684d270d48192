"""JSON Lines, and JSON documents. Either may stand behind either suffix."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import partial
from itertools import chain, islice
from typing import Any

from ..conversation import Conversation, MalformedRecord
from ..options import Options
from ..sources import File
from .columns import Columns, as_key, find_column
from .reading import Reading, Record
from .shapes import TOO_DEEP, is_conversation, is_turn, parse_record
from .turn_rows import read_turn_rows

_DECODER = json.JSONDecoder(strict=False)  # people type tabs into strings
_BETWEEN_VALUES = re.compile(r"[\s,:]*")


def read_json(file: File, options: Options) -> Reading:
    columns = Columns.from_options(options)
    if _is_json_lines(file, options):
        records: Iterator[Record] = (item for item in enumerate(file.lines(options.encoding), 1) if item[1].strip())
    else:
        records = _document_records(file, "".join(file.lines(options.encoding)), columns)
    head = list(islice(records, 10))
    values = [value for _, value in _decoded(head)]
    if sum(is_turn(columns, value) for value in values) > sum(is_conversation(columns, value) for value in values):
        return read_turn_rows(file, _decoded(chain(head, records)), columns)
    return Reading(chain(head, records), partial(_parse, columns))


def _parse(columns: Columns, text: str) -> Conversation:
    return parse_record(columns, _decode(text))


def _decode(text: str) -> Any:
    try:
        return _DECODER.decode(text)
    except json.JSONDecodeError as error:
        raise MalformedRecord(f"not valid JSON ({error.msg.removesuffix(' at')} at column {error.pos + 1})") from None
    except ValueError as error:
        raise MalformedRecord(f"not valid JSON ({error})") from None
    except RecursionError:
        raise MalformedRecord(TOO_DEEP) from None


def _decoded(records: Iterable[Record]) -> Iterator[Record]:
    for line, text in records:
        try:
            yield line, _decode(text)
        except MalformedRecord as fault:
            yield line, fault


def _is_json_lines(file: File, options: Options) -> bool:
    """Whether the first lines are values of their own. One that is cut off or too deep does not decide it."""
    with closing(file.lines(options.encoding)) as lines:
        head = list(islice(filter(str.strip, lines), 20))
    if len(head) < 2 or head[0].strip() in ("[", "{"):
        return False
    whole = [not isinstance(value, MalformedRecord) for _, value in _decoded(enumerate(head))]
    unindented = all(line[0] in "{[" or is_whole for line, is_whole in zip(head, whole, strict=True))
    return whole[0] or 2 * sum(whole) > len(whole) or (unindented and not head[0].rstrip().endswith(","))


def _document_records(file: File, text: str, columns: Columns) -> Iterator[Record]:
    line, counted = 1, 0
    try:
        position = _skip(text, 0)
        while position < len(text):
            value, after = _DECODER.raw_decode(text, position)
            for start, end in _conversation_spans(text, value, position, after, columns):
                line += text.count("\n", counted, start)
                counted = start
                yield line, text[start:end]
            position = _skip(text, after)
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(" at")
        raise ValueError(f"{file}, line {error.lineno}: not valid JSON ({cause} at column {error.colno})") from None
    except RecursionError:
        raise ValueError(f"{file}, after line {line}: {TOO_DEEP}") from None


def _conversation_spans(text: str, value: Any, start: int, end: int, columns: Columns) -> Iterable[tuple[int, int]]:
    """Where the records are: the value itself, its members, or those of the one list that it wraps."""
    if isinstance(value, list):
        if not is_conversation(columns, value) or _has_conversation_ids(value, columns):
            return _member_spans(text, start)
    elif isinstance(value, dict) and not is_conversation(columns, value) and not is_turn(columns, value):
        members = list(_member_spans(text, start))[1::2]
        if len(members) != len(value):
            raise json.JSONDecodeError("This object repeats a key", text, start)
        lists = [(item, span) for item, span in zip(value.values(), members, strict=True) if isinstance(item, list)]
        if len(lists) == 1 and not any(is_conversation(columns, v) for v in value.values() if isinstance(v, dict)):
            return _conversation_spans(text, lists[0][0], *lists[0][1], columns)
        return members  # a conversation under each id, as in Topical-Chat
    return [(start, end)]


def _has_conversation_ids(turns: list[Any], columns: Columns) -> bool:
    """An id that two turns share names their conversation. Ids that all differ name the messages of a single one."""
    name = find_column(columns.id, tuple(turns[0])) if isinstance(turns[0], dict) else None
    ids = [as_key(turn.get(name)) for turn in turns if isinstance(turn, dict)]
    return name is not None and (name.casefold() != "id" or len(set(ids)) < len(ids))


def _member_spans(text: str, start: int) -> Iterator[tuple[int, int]]:
    """The items of the valid array at `start`, or the keys and values of the object there."""
    position = _skip(text, start + 1)
    while text[position] not in "]}":
        end = _DECODER.raw_decode(text, position)[1]
        yield position, end
        position = _skip(text, end)


def _skip(text: str, position: int) -> int:
    between = _BETWEEN_VALUES.match(text, position)
    return between.end() if between else position
