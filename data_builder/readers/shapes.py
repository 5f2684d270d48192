"""The shapes that one conversation takes as JSON or as a row of a dataset."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from ..conversation import Conversation, MalformedRecord
from ..options import Options
from ..sources import Source
from . import chatgpt, examples, reply_trees
from .columns import Columns, find_column, find_label
from .dailydialog import detokenize
from .entries import Entry, Thread, conversations_of
from .fields import EntryReader
from .ordering import Timeline, threads_of
from .reading import Reading, Record
from .turn_rows import read_turn_rows
from .values import as_key, as_text


class RecordParser:
    def __init__(self, source: Source, options: Options) -> None:
        self.options, self.repliers = options, options.repliers
        self.columns = Columns.from_options(options)
        self.salt = f"{source.name} {source.size}"

    def __call__(self, record: Any) -> list[Conversation]:
        if isinstance(record, list):
            return self._messages(record, {})
        if not isinstance(record, dict):
            raise MalformedRecord(f"a conversation is an object or a list, not a {type(record).__name__}")
        if reply_trees.is_tree(record):
            return [self._fixed_shape(reply_trees.parse_tree(record))]
        if "golden_response" in record:
            return [self._fixed_shape(examples.parse_processed(record))]
        if chatgpt.is_export(record):
            return conversations_of(self.repliers, chatgpt.parse(record))
        record = self.columns.flattened(record)
        name = messages_column(self.columns, record)
        if name is None:
            if examples.is_row(tuple(record)):
                return [examples.parse_row(self.columns, record, self.salt, self.options)]
            raise MalformedRecord(self.columns.missing("messages", record))
        if record[name] and isinstance(record[name][0], str) and all(isinstance(m, str | None) for m in record[name]):
            return self._messages(self._zipped(record, name), record)
        return self._messages(record[name], record)

    def _fixed_shape(self, conversation: Conversation) -> Conversation:
        if self.columns.named_by_user and (named := self.columns.named_by_user & {"order", "reply_to", "label"}):
            raise MalformedRecord(f"the paper's formats have no {min(named).replace('_', '-')} column")
        return conversation

    def _zipped(self, record: dict[str, Any], name: str) -> list[dict[str, Any]]:
        """The messages of parallel lists, such as {"dialog": [...], "emotion": [...]}."""
        texts = record[name]
        if name == "dialog" and "act" in record:  # DailyDialog, as it stands on the Hub
            texts = [detokenize(as_text(text)) for text in texts]
        lists = {key: value for key, value in record.items() if isinstance(value, list) and key != name}
        if "label" in self.columns.named_by_user and self.columns.label and not find_label(self.columns, tuple(lists)):
            raise MalformedRecord(self.columns.missing("label", lists))
        for role in ("speaker", "label"):
            if (key := find_column(getattr(self.columns, role), tuple(lists))) and len(lists[key]) != len(texts):
                raise MalformedRecord(f"{len(texts)} turns but {len(lists[key])} {role}s")
        lists = {key: value for key, value in lists.items() if len(value) == len(texts)} | {self.columns.text[0]: texts}
        return [dict(zip(lists, values, strict=True)) for values in zip(*lists.values(), strict=True)]

    def _messages(self, messages: list[Any], record: dict[str, Any]) -> list[Conversation]:
        reader = EntryReader(self.columns, self.options)
        entries = [self._entry(reader, index, message, record) for index, message in enumerate(messages)]
        if any(entry.time or entry.reply_to or entry.chat or entry.sequence is not None for entry in entries):
            threads = list(self._ordered(entries))
        elif self.options.max_silence and entries:
            raise MalformedRecord("--max-silence needs a field of times: name it with --order-column")
        else:
            threads = [Thread(entries)]
        conversations = [conversation for thread in threads for conversation in conversations_of(self.repliers, thread)]
        system = record.get(find_column(("system", "system_prompt", "system_message"), tuple(record)) or "")
        if system and isinstance(system, str | list):
            return [item._replace(system=item.system or as_text(system)) for item in conversations]
        return conversations

    def _entry(self, reader: EntryReader, index: int, message: Any, record: dict[str, Any]) -> Entry:
        if isinstance(message, str):
            message = {self.columns.text[0]: message}
        if not isinstance(message, dict):
            raise MalformedRecord(f"a message is an object or a string, not a {type(message).__name__}")
        if "type" in message and "role" not in message and is_machine_item(message):
            return Entry(index, role="tool")
        message = self.columns.flattened(message)
        layout = reader.layout(message)
        if self.columns.named_by_user:
            for role in layout.absent(self.columns):
                if role in ("speaker", "order") or (role == "id" and not find_column(self.columns.id, tuple(record))):
                    raise MalformedRecord(self.columns.missing(role, message))
        chat = as_key(message[layout.id]) if layout.id and "id" in self.columns.named_by_user else ""
        return reader.read(index, message, layout, chat)

    def _ordered(self, entries: list[Entry]) -> Iterator[Thread]:
        timeline = Timeline()
        chats: dict[str, list[Entry]] = {}
        for entry in map(timeline.add, entries):
            chats.setdefault(entry.chat, []).append(entry)
        people = frozenset(name for entry in entries for name in entry.people)
        for chat in chats.values():
            for thread in threads_of(timeline.sorted(chat), timeline, self.options, has_id=True):
                yield thread._replace(people=people)


def read_objects(source: Source, rows: Iterable[Record], options: Options) -> Reading:
    """Rows that hold a conversation each, or a turn each."""
    rows = iter(rows)
    head = list(islice(rows, 1))
    if head and is_turn(Columns.from_options(options), head[0][1]):
        return read_turn_rows(source, chain(head, rows), options)
    return Reading(chain(head, rows), RecordParser(source, options))


def is_machine_item(message: dict[str, Any]) -> bool:
    """As OpenAI's Responses API lists them among the messages."""
    return message["type"] in ("function_call", "function_call_output", "reasoning", "tool_call", "tool_result")


def is_turn(columns: Columns, record: object) -> bool:
    if not isinstance(record, dict):
        return False
    record = columns.flattened(record)
    if (name := find_column(columns.text, tuple(record))) is None:
        return False
    if isinstance(record[name], list):  # the typed parts of one message, or the messages of a conversation
        return "role" in record
    return not is_conversation(columns, record)


def is_conversation(columns: Columns, record: object) -> bool:
    if isinstance(record, list):
        return any(isinstance(item, str) or is_turn(columns, item) for item in record[:2])
    if not isinstance(record, dict):
        return False
    if reply_trees.is_tree(record) or "golden_response" in record or chatgpt.is_export(record):
        return True
    record = columns.flattened(record)
    if (name := messages_column(columns, record)) is None:
        return examples.is_row(tuple(record)) and find_column(columns.text, tuple(record)) is None
    return not record[name] or is_conversation(columns, record[name])


def messages_column(columns: Columns, record: dict[str, Any]) -> str | None:
    return find_column(columns.messages, tuple(name for name, value in record.items() if isinstance(value, list)))
