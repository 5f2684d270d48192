"""DiscordChatExporter's JSON and CSV."""

import re
from collections.abc import Iterable, Iterator

from ...emojis import emoji_name
from ...files import File
from ...options import Options
from ...words import fold
from ..columns import Columns, find_label
from ..csv_files import csv_rows
from ..entries import Entry
from ..gathering import gather
from ..reading import Reading, Record
from ..times import as_moment
from ..turn_rows import FAULT
from ..values import as_key, as_label, as_name
from .json_exports import Message, read_export

CSV_COLUMNS = frozenset({"author", "date", "content", "attachments", "reactions"})

_SAID_TYPES = ("default", "reply", "0", "19")
_CUSTOM_EMOJI = re.compile(r"<a?(:\w+:)\d+>")
_CHANNEL = re.compile(r"<#\d+>")
# The CSV has no column for a message's type, but the exporter words every notice in English.
_NOTICE = re.compile(
    r"(?:Pinned a message|Joined the server|Left the group|Started a thread|Started a call that lasted .+ minutes"
    r"|(?:Added|Removed) (?:a recipient|.+ (?:to|from) the group)|Changed the channel (?:name|icon))\."
    r"|Changed the channel name: .+"
)
_COUNTED_REACTION = re.compile(r"([^\s,]+) \((\d+)\)")


def read_discord(file: File, options: Options) -> Reading:
    if file.head(options.encoding)[0].lstrip().startswith("{") or file.suffix == ".json":
        return read_export(file, options, _entry)
    return gather(file, _csv_entries(csv_rows(file, options)[1], options), options, by="export")


def _entry(line: int, message: Message) -> Entry:
    author, mentions = message["author"], message.get("mentions") or ()
    text = message["content"] or ""
    for mention in mentions:  # a nickname may hold spaces, where a mention would seem to end
        text = text.replace(f"@{mention.get('nickname') or mention['name']}", f"@{mention['name']}")
    reactions = [
        (as_key(user.get("id")) or None, picture)
        for reaction in message.get("reactions") or ()
        if (picture := emoji_name(reaction["emoji"]["name"] or ""))
        for user in reaction.get("users") or [{}]
    ]
    return Entry(
        line,
        as_key(author["id"]),
        _text(text) if as_name(message.get("type", "default")).casefold() in _SAID_TYPES else None,
        (*_names(author), as_key(author["id"])),
        tuple(name for user in (author, *mentions) for name in _names(user)),
        "tool" if author.get("isBot") else "",
        reactions=reactions,
        time=as_moment(message["timestamp"]),
        id=as_key(message.get("id")),
        reply_to=as_key((message.get("reference") or {}).get("messageId")),
    )


def _names(user: Message) -> list[str]:
    return [as_name(user[field]) for field in ("nickname", "name") if user.get(field)]


def _text(content: str) -> str | None:
    return _CHANNEL.sub("#channel", _CUSTOM_EMOJI.sub(r"\1", content)).strip() or None


def _csv_entries(rows: Iterable[Record], options: Options) -> Iterator[Entry]:
    columns = Columns.from_options(options)
    for line, row in rows:
        if isinstance(row, dict):
            cells = {fold(name): cell or "" for name, cell in row.items()}
            name = as_name(re.sub(r"#\d{4}$", "", cells["author"]))
            counted = _COUNTED_REACTION.findall(cells["reactions"])
            yield Entry(
                line,
                cells.get("authorid") or name,
                None if _NOTICE.fullmatch(cells["content"]) else _text(cells["content"]),
                (name, cells["author"]),
                (name,),
                label=as_label(row.get(find_label(columns, tuple(row))), allow_fractions=bool(options.labels)),
                reactions=[(None, picture) for typed, _ in counted if (picture := emoji_name(typed))],
                sequence=line,
                time=as_moment(cells["date"], options.date_order),
                fault=row.get(FAULT, ""),
            )
