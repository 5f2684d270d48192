"""The shapes that one conversation takes as JSON or as a row of a dataset."""

from collections.abc import Sequence
from typing import Any

from ..conversation import Conversation, MalformedRecord
from .columns import Columns, as_label, as_name, as_text, find_column

# Each reply nests two levels, and Python's JSON parser stops near 1,000.
MAX_DEPTH = 400
TOO_DEEP = f"nested deeper than the limit of {MAX_DEPTH} replies"

_MACHINE_ROLES = frozenset({"system", "developer", "tool", "function"})


def parse_record(columns: Columns, record: Any) -> Conversation:
    if isinstance(record, list):
        return _messages(columns, record)
    if not isinstance(record, dict):
        raise MalformedRecord(f"a conversation is an object or a list, not a {type(record).__name__}")
    if _is_tree(record):
        return _reply_tree(record)
    if "golden_response" in record:
        return _processed(record)
    name = _messages_column(columns, record)
    if name is None:
        raise MalformedRecord(columns.missing("messages", record))
    if record[name] and isinstance(record[name][0], str):
        return _parallel_lists(columns, record, record[name])
    return _messages(columns, record[name])


def is_turn(columns: Columns, record: object) -> bool:
    if not isinstance(record, dict) or (name := find_column(columns.text, tuple(record))) is None:
        return False
    if isinstance(record[name], list):  # the typed parts of one message, or the messages of a conversation
        return "role" in record
    return not is_conversation(columns, record)


def is_conversation(columns: Columns, record: object) -> bool:
    if isinstance(record, list):
        return any(isinstance(item, str) or is_turn(columns, item) for item in record[:2])
    if not isinstance(record, dict):
        return False
    if _is_tree(record) or "golden_response" in record:
        return True
    name = _messages_column(columns, record)
    return name is not None and (not record[name] or is_conversation(columns, record[name]))


def conversation_of(texts: Sequence[Any], speakers: Sequence[Any], labels: Sequence[Any]) -> Conversation:
    """A thread from raw values, of which speakers and labels may all be None."""
    names = [as_name(speaker).casefold() for speaker in speakers]
    if any(names) and not all(names):
        raise MalformedRecord(f"turn {names.index('') + 1} has no speaker")
    silent = _MACHINE_ROLES if "assistant" in names else {"system"}  # elsewhere a developer is a person
    spoken = [index for index, name in enumerate(names) if name not in silent]
    return Conversation(
        [as_text(texts[index]) for index in spoken],
        [names[index] for index in spoken] if any(names) else None,
        [as_label(labels[index]) for index in spoken],
        system=as_text(texts[0]) if names and names[0] in silent else None,
    )


def _is_tree(record: dict[str, Any]) -> bool:
    return isinstance(record.get("data"), dict) and ("children" in record or "text" in record["data"])


def _messages_column(columns: Columns, record: dict[str, Any]) -> str | None:
    return find_column(columns.messages, tuple(name for name, value in record.items() if isinstance(value, list)))


def _messages(columns: Columns, messages: list[Any]) -> Conversation:
    texts, speakers, labels = [], [], []
    for message in messages:
        if isinstance(message, str):
            message = {columns.text[0]: message}
        if not isinstance(message, dict):
            raise MalformedRecord(f"a message is an object or a string, not a {type(message).__name__}")
        names = tuple(message)
        text, speaker = find_column(columns.text, names), find_column(columns.speaker, names)
        if text is None and "tool_calls" not in message:
            raise MalformedRecord(columns.missing("text", names))
        if speaker is None and "speaker" in columns.named_by_user:
            raise MalformedRecord(columns.missing("speaker", names))
        texts.append(message.get(text))
        speakers.append(message.get(speaker))
        labels.append(message.get(find_column(columns.label, names)))
    return conversation_of(texts, speakers, labels)


def _parallel_lists(columns: Columns, record: dict[str, Any], texts: list[Any]) -> Conversation:
    lists = tuple(name for name, value in record.items() if isinstance(value, list))

    def values(role: str) -> list[Any]:
        name = find_column(getattr(columns, role), lists)
        if name is None:
            if role in columns.named_by_user:
                raise MalformedRecord(columns.missing(role, lists))
            return [None] * len(texts)
        if len(record[name]) != len(texts):
            raise MalformedRecord(f"{len(texts)} turns but {len(record[name])} {role}s")
        return list(record[name])

    return conversation_of(texts, values("speaker"), values("label"))


def _reply_tree(root: dict[str, Any]) -> Conversation:
    """The paper's raw data, as its authors describe it: `data` holds `text` and `user`, `children` the replies."""
    texts: list[str] = []
    speakers, parents = [], []
    pending = [(root, -1, 0)]
    try:
        for index, (node, parent, depth) in enumerate(pending):  # grows as it is walked, level by level
            tweet = node["data"]
            text, user = tweet["text"], tweet["user"]
            texts.append(text if type(text) is str else as_text(text))
            speakers.append(object() if user is None else user)  # nobody is known to be a deleted user
            parents.append(parent)
            for child in node.get("children") or ():
                pending.append((child, index, depth + 1))
    except (KeyError, TypeError):
        raise MalformedRecord("a tweet needs 'data' with 'text' and 'user', and a list as 'children'") from None
    if pending[-1][2] > MAX_DEPTH:
        raise MalformedRecord(TOO_DEEP)
    return Conversation(texts, speakers, None, parents)


def _processed(record: dict[str, Any]) -> Conversation:
    """The authors' processed files, where each record is one example already."""
    if "dialog" not in record or "last" not in record:
        raise MalformedRecord("'golden_response' needs 'dialog' and 'last' beside it")
    context = record["dialog"] if isinstance(record["dialog"], list) else [record["dialog"]]
    texts = [as_text(text) for text in (*context, record["golden_response"], record["last"])]
    return Conversation(texts, example_of="")
