"""Plain text: a turn a line, and blank lines between threads."""

from collections.abc import Iterator
from itertools import groupby

from ..conversation import Conversation, MalformedRecord
from ..options import Options
from ..sources import File
from .reading import Reading, Record


def read_threads(file: File, options: Options) -> Reading:
    return Reading(_threads(file, options), _parse)


def _threads(file: File, options: Options) -> Iterator[Record]:
    for has_text, group in groupby(enumerate(file.lines(options.encoding), 1), lambda item: bool(item[1].strip())):
        if has_text:
            numbers, lines = zip(*group, strict=True)
            yield numbers[0], lines


def _parse(lines: tuple[str, ...]) -> Conversation:
    if any("\0" in line.strip("\0\n ") for line in lines):
        raise MalformedRecord("holds NUL characters, so it is not text or needs --encoding")
    return Conversation([line.strip() for line in lines])
