"""Which format each file has, and which files of an export hold its chats."""

import re
from collections.abc import Callable
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from ..conversation import FoundLabel, MalformedRecord
from ..files import File
from ..options import NO_COLUMN, Options, flag
from ..sources import EXPORT_AS_JSON, Inputs, Source, find_sources
from ..split_names import name_splits
from ..words import fold, word_set
from .arrow import read_parquet
from .columns import Columns
from .csv_files import header_candidates, read_csv
from .dailydialog import END_OF_TURN, read_dailydialog
from .exports.discord import CSV_COLUMNS, read_discord
from .exports.json_exports import export_format
from .exports.messenger import read_messenger
from .exports.slack import read_slack
from .exports.telegram import read_telegram
from .exports.whatsapp import is_whatsapp, read_whatsapp
from .json_files import read_json
from .reading import Reading
from .spreadsheets import read_workbook
from .tables import NoHeader, find_header
from .threads import read_threads


class Format(NamedTuple):
    read: Callable[[File, Options], Reading]
    fields: frozenset[str] | None = None  # where they are fixed, the folded names of those that it reads
    is_export: bool = False
    in_parts: str = ""  # the names of the files in one folder that make one chat


FORMATS = {
    **dict.fromkeys(("json", "jsonl", "ndjson"), Format(read_json)),
    **dict.fromkeys(("csv", "tsv"), Format(read_csv)),
    **dict.fromkeys(("excel", "xlsx", "xlsm", "xls", "ods"), Format(read_workbook)),
    "parquet": Format(read_parquet),
    "text": Format(read_threads, frozenset()),
    "dailydialog": Format(read_dailydialog, word_set("emotion")),
    "whatsapp": Format(read_whatsapp, frozenset(), True),
    "telegram": Format(
        read_telegram, word_set("messages from fromid text date dateunixtime id replytomessageid"), True
    ),
    **dict.fromkeys(
        ("messenger", "instagram"),
        Format(
            read_messenger, word_set("messages sendername content text timestamp timestampms"), True, r"message_\d+"
        ),
    ),
    "discord": Format(
        read_discord, word_set("messages author authorid author.id author.name content timestamp date"), True
    ),
    "slack": Format(read_slack, word_set("messages user text ts threadts"), True, r"\d{4}-\d\d-\d\d"),
}
_BESIDE_UTTERANCES = ("speakers.json", "users.json", "conversations.json", "corpus.json", "index.json")  # ConvoKit
_RECORDS_TRIED = 5


def identify_sources(inputs: Inputs, options: Options) -> tuple[list[Source], list[str]]:
    """The sources with their formats and splits, and the names of the files that are passed over."""
    sources, passed_over = find_sources(inputs)
    files = [source for source in sources if isinstance(source, File)]
    unreadable = {}
    for file in files:
        try:
            file.format = _format_of(file, options)
        except ValueError as error:
            unreadable[file] = error
    exports = {file.found_in for file in files if file.format and is_export(file) and file.found_in}
    convokit = {file.folder for file in files if file.name.startswith("utterances.json")}
    others = {
        file
        for file in files
        if (file.found_in in exports and (file in unreadable or _is_beside_the_chats(file, options)))
        or (file.folder in convokit and file.name in _BESIDE_UTTERANCES and not file.named_by_user)
    }
    if errors := [error for file, error in unreadable.items() if file not in others]:
        raise errors[0]
    directories = {file.folder: file for file in files if file.name == "users.json"}
    chats: dict[object, File] = {}
    for file in files:
        if file not in others:
            is_part = re.fullmatch(FORMATS[file.format].in_parts, file.stem)
            first = chats.setdefault((file.format, file.folder, file.split) if is_part else file, file)
            first.parts += [file] if first is not file else []
            file.directory = directories.get(file.folder.parent)
            file.split = file.split or ("train" if is_export(file) else "")  # a channel may well be called test
    name_splits([file for file in chats.values() if not is_export(file)])
    kept = set(chats.values())
    sources = [source for source in sources if not isinstance(source, File) or source in kept]
    _check_options(sources, options)
    return sources, passed_over + [file.name for file in files if file in others]


def is_export(source: Source) -> bool:
    return source.format in FORMATS and FORMATS[source.format].is_export


def _format_of(file: File, options: Options) -> str:
    name = options.format or file.suffix.removeprefix(".")
    if name in ("", "txt"):
        name = _format_of_text(file.head(options.encoding), options)
    if name not in FORMATS:
        hint = EXPORT_AS_JSON if name in ("html", "discord-txt") else f"Pass --format with one of {', '.join(FORMATS)}"
        raise ValueError(f"{file}: {name!r} is not a known format. {hint}")
    if not options.format and name == "json":
        return export_format(file, options.encoding) or name
    if not options.format and name == "csv":
        headers = header_candidates(file.head(options.encoding))
        return "discord" if any(CSV_COLUMNS.issubset(map(fold, header.names)) for header in headers) else name
    return name


def _format_of_text(head: list[str], options: Options) -> str:
    opening = "".join(head[:50]).lstrip()
    if re.match(r'[\[\s]*\{\s*"', opening):
        return "json"
    if re.match(r"={20,}Guild: ", opening):
        return "discord-txt"
    if is_whatsapp(head):
        return "whatsapp"
    if END_OF_TURN in opening:
        return "dailydialog"
    return "csv" if find_header(header_candidates(head), Columns.from_options(options)) else "text"


def _is_beside_the_chats(file: File, options: Options) -> bool:
    """Exports come with lists of users, settings and attachments. A chat has people who take turns."""
    if file.format not in ("json", "text", "csv", "tsv") and FORMATS[file.format].read is not read_workbook:
        return False
    try:
        reading = FORMATS[file.format].read(file, options)
        if file.format not in ("json", "text"):
            return False
        for _, record in islice(reading.records, _RECORDS_TRIED):
            with suppress(MalformedRecord):
                conversations = [] if isinstance(record, MalformedRecord) else reading.parse(record)
                if any(len(set(conversation.speakers or ())) > 1 for conversation in conversations):
                    return False
    except FoundLabel:
        return False
    except ValueError as error:
        return file.format in ("json", "text") or isinstance(error, NoHeader)
    return True


def _check_options(sources: list[Source], options: Options) -> None:
    """An option that no input can follow is refused."""
    fields = [FORMATS[source.format].fields if source.format in FORMATS else None for source in sources]
    if None in fields:
        return
    kind = f"{sources[0]} is read as {sources[0].format}"
    for name, value in vars(options).items():
        takes_labels = name == "label_column" and any(is_export(s) and s.format != "whatsapp" for s in sources)
        is_followed = not value or takes_labels or (value == NO_COLUMN and name != "order_column")
        if name.endswith("_column") and not is_followed and not any(fold(value) in (own or ()) for own in fields):
            raise ValueError(f"{kind}, which has no use for {flag(name)} {value}. Leave it out, or pass --format")
        if name in ("max_silence", "date_order") and value and not any(map(is_export, sources)):
            raise ValueError(f"{kind}, which has no times for {flag(name)}")
