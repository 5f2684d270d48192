"""Telegram Desktop's result.json, of one chat or of a whole account (core.telegram.org/import-export)."""

from itertools import count

from ...emojis import emoji_name
from ...files import File
from ...options import Options
from ..entries import Entry
from ..reading import Reading
from ..times import as_moment
from ..values import as_key, as_name
from .json_exports import Message, read_export


def read_telegram(file: File, options: Options) -> Reading:
    numbers = count()  # the export is in order, and its local times go back with the clocks
    topic_of: dict[str, str] = {}

    def entry_of(line: int, message: Message) -> Entry:
        """In a forum, a topic is a chat of its own, whose messages are saved as replies to its opening notice."""
        entry = _entry(line, message)._replace(sequence=next(numbers))
        topic = entry.id if message.get("action") == "topic_created" else topic_of.get(entry.reply_to)
        if topic is None:
            topic_of.pop(entry.id, None)  # the next chat uses the same ids
            return entry
        topic_of[entry.id] = topic
        return entry._replace(chat=f" {topic}", reply_to="" if entry.reply_to == topic else entry.reply_to)

    return read_export(file, options, entry_of)


def _entry(line: int, message: Message) -> Entry:
    name = as_name(message.get("from") or message.get("actor"))
    parts = message.get("text") or ""
    text = parts if isinstance(parts, str) else "".join(p if isinstance(p, str) else p["text"] for p in parts)
    is_own_words = message["type"] != "service" and "forwarded_from" not in message
    mentioned = [part["text"] for part in parts if isinstance(part, dict) and part.get("type") == "mention_name"]
    reactions = [
        (_speaker(who) or None, picture)
        for reaction in message.get("reactions") or ()
        if (picture := emoji_name(reaction.get("emoji") or ""))
        for who in reaction.get("recent") or [{}]
    ]
    reply_to = as_key(message.get("reply_to_message_id"))
    return Entry(
        line,
        _speaker(message) or "deleted account",
        text if is_own_words and text.strip() else None,
        (name, as_key(message.get("from_id"))),
        (name, *mentioned, *map(as_name, message.get("members") or ())),
        reactions=reactions,
        time=as_moment(message.get("date_unixtime") or message["date"]),
        id=as_key(message.get("id")),
        reply_to="in another chat" if "reply_to_peer_id" in message else reply_to,
    )


def _speaker(message: Message) -> str:
    return as_key(message.get("from_id") or message.get("from"))
