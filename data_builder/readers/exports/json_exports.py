"""What the JSON exports share: messages in lists under known names, and telling the exports apart."""

import re
from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import islice
from typing import Any

from ...conversation import Ambiguous, MalformedRecord
from ...files import File
from ...options import Options
from ..columns import Columns, find_column, find_label
from ..entries import Entry
from ..gathering import gather
from ..json_stream import TOO_LARGE, JsonStream
from ..reading import Reading
from ..values import as_label

Message = dict[str, Any]

_TELEGRAM_LISTS = ("chats", "left_chats")  # in the export of a whole account
_KEYS_SEEN_FIRST = 30


def read_export(file: File, options: Options, entry_of: Callable[[int, Message], Entry]) -> Reading:
    return gather(file, _entries(file, options, entry_of), options, by="export")


def _entries(file: File, options: Options, entry_of: Callable[[int, Message], Entry]) -> Iterator[Entry]:
    columns = Columns.from_options(options)
    for part in (file, *file.parts):
        with closing(JsonStream(part, options.encoding)) as stream:
            lists = (None for _ in stream.documents() for _ in _message_lists(stream))
            for chat, _ in enumerate(lists):
                for _ in stream.items():
                    line, message = stream.line, stream.take()[0]
                    try:
                        message = columns.flattened(message)
                        label = message.get(find_label(columns, tuple(message)) or "")
                        label = as_label(label, allow_fractions=bool(options.labels))
                        entry = entry_of(line, message)
                        yield entry._replace(chat=f"{chat}{entry.chat}", label=label)
                    except Ambiguous as question:
                        raise ValueError(f"{part}, line {line}: {question}") from None
                    except (AttributeError, KeyError, TypeError, ValueError) as error:
                        cause = (
                            error if isinstance(error, MalformedRecord) else f"not a {file.format} message ({error!r})"
                        )
                        yield Entry(
                            line, chat=str(chat), fault=f"{cause}" + ("" if part is file else f", in {part.name}")
                        )


def _message_lists(stream: JsonStream) -> Iterator[None]:
    """Stops before each list of messages in the next value."""
    if stream.peek() == "[":
        yield
        return
    for key in stream.keys():  # noqa: SIM118
        if key == "messages" and stream.peek() == "[":
            yield
        elif key in _TELEGRAM_LISTS and stream.peek() == "{":
            yield from _message_lists(stream)
        elif key == "list" and stream.peek() == "[":
            for _ in stream.items():
                yield from _message_lists(stream)
        else:
            stream.skip()


def export_format(file: File, encoding: str) -> str | None:
    """Which messenger wrote this JSON file, by the fields of its first message."""
    keys = []
    with closing(JsonStream(file, encoding)) as stream:
        try:
            if stream.peek() == "{":
                for key in islice(stream.keys(), _KEYS_SEEN_FIRST):
                    if key in _TELEGRAM_LISTS and stream.peek() == "{":
                        return "telegram" if next(stream.keys(), None) in ("about", "list") else None
                    if key == "messages" or stream.look() is TOO_LARGE:
                        break
                    keys.append(key)
                    stream.skip()
            first = next((stream.look() for _ in stream.items()), None) if stream.peek() == "[" else None
        except ValueError:  # for the JSON reader to report, or to skip
            return None
    return _format_by_fields(first, keys) if isinstance(first, dict) else None


def _format_by_fields(message: Message, keys: list[str]) -> str | None:
    """`keys` are those that stand before the messages."""
    fields = set(message)
    if find_column(Columns().id, tuple(fields - {"id"})):  # a table of many conversations, with a messenger's fields
        return None
    if message.get("type") in ("message", "service") and "date" in fields and fields & {"from", "from_id", "actor"}:
        return "telegram"
    if {"sender_name", "timestamp_ms"} <= fields or {"senderName", "timestamp"} <= fields:
        return "messenger"
    author = message.get("author")
    if isinstance(author, dict) and {"timestamp", "content"} <= fields and ("isBot" in author or "guild" in keys):
        return "discord"
    is_slack_time = isinstance(message.get("ts"), str) and re.fullmatch(r"\d{10}\.\d+", message["ts"])
    return "slack" if is_slack_time and fields & {"type", "subtype", "user"} else None
