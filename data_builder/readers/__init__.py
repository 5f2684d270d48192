"""Readers, and the choice among them.

Reading has two halves, so that several processes can share one file: a reader cuts the file into records, which is
cheap and sequential, and names the function that parses one record into a `Conversation`.
"""

import re
from collections.abc import Callable
from contextlib import closing
from itertools import islice

from ..options import Options
from ..sources import File, InMemory, Source, data_suffix
from .dailydialog import END_OF_TURN, read_dailydialog
from .in_memory import read_dataset
from .json_files import read_json
from .reading import Reading
from .tables import HEADER_LINES, find_header, read_table
from .threads import read_threads

READERS: dict[str, Callable[[File, Options], Reading]] = {
    "json": read_json,
    "jsonl": read_json,
    "ndjson": read_json,
    "csv": read_table,
    "tsv": read_table,
    "text": read_threads,
    "dailydialog": read_dailydialog,
}


def read(source: Source, options: Options) -> Reading:
    if isinstance(source, InMemory):
        return read_dataset(source, options)
    name = options.format or _format_of(source, options)
    if name not in READERS:
        raise ValueError(f"{source}: {name!r} is not a known format. Pass --format with one of {', '.join(READERS)}")
    return READERS[name](source, options)


def _format_of(file: File, options: Options) -> str:
    suffix = data_suffix(file.name)
    if suffix not in ("", ".txt"):
        return suffix.removeprefix(".")
    with closing(file.lines(options.encoding)) as lines:
        head = list(islice(lines, HEADER_LINES))
    opening = "".join(head).lstrip()
    if re.match(r'[\[\s]*\{\s*"', opening):
        return "json"
    if END_OF_TURN in opening:
        return "dailydialog"
    return "csv" if find_header(head, options) else "text"
