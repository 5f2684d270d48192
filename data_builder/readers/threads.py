"""Plain text: a turn a line, and blank lines between threads. The lines of a thread may all name their speakers."""

from collections.abc import Iterator
from functools import partial
from itertools import groupby

from ..conversation import Conversation, MalformedRecord
from ..files import File
from ..options import Options
from ..words import fold
from .entries import Entry, Thread, conversations_of
from .reading import Reading, Record
from .transcripts import parse_transcript, speaker_line


def read_threads(file: File, options: Options) -> Reading:
    return Reading(_threads(file, options), partial(_parse, options.repliers))


def _threads(file: File, options: Options) -> Iterator[Record]:
    for has_text, group in groupby(enumerate(file.lines(options.encoding), 1), lambda item: bool(item[1].strip())):
        if has_text:
            numbers, lines = zip(*group, strict=True)
            yield numbers[0], lines


def _parse(repliers: frozenset[str], lines: tuple[str, ...]) -> list[Conversation]:
    if any("\0" in line.strip("\0\n ") for line in lines):
        raise MalformedRecord("holds NUL characters, so it is not text or needs --encoding")
    said = parse_transcript(lines) if speaker_line(lines[0]) else []
    someone_speaks_again = len({name for name, _ in said}) < len(said)
    if len(said) == len(lines) > 1 or (someone_speaks_again and 2 * len(said) > len(lines)):
        entries = [Entry(0, name, text, (name,), (name,), fold(name)) for name, text in said]
        return conversations_of(repliers, Thread(entries))
    return [Conversation([line.strip() for line in lines])]
