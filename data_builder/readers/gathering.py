"""Gather a file's messages into conversations, wherever in it they stand.

They pass through a temporary SQLite database, which sorts on disk, so memory does not grow with the file.
"""

import marshal
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import Any

from ..conversation import Ambiguous, FoundLabel, MalformedRecord
from ..options import Options
from .entries import Entry, Thread, conversations_of
from .ordering import Timeline, threads_of
from .reading import Reading, Record

MAX_PEOPLE = 1_000  # in a file with more, a conversation knows only its own speakers' names

_TABLES = """
    PRAGMA journal_mode = OFF;
    CREATE TABLE entries (chat, sequence, time_0, time_1, id, reply_to, text_hash, entry);
    CREATE TABLE threads (row INTEGER PRIMARY KEY, first_row);
"""
_BY_CHAT = """
    INSERT INTO threads SELECT rowid, min(rowid) OVER (PARTITION BY chat) FROM entries ORDER BY rowid;
"""
_REUSED_ID = "SELECT entry, max(rowid) FROM entries WHERE id NOT NULL GROUP BY id HAVING count(DISTINCT text_hash) > 1"
_BY_LINKS = """
    DELETE FROM entries WHERE id NOT NULL AND rowid NOT IN (SELECT min(rowid) FROM entries GROUP BY id);
    CREATE INDEX replies ON entries (reply_to, id);
    WITH RECURSIVE thread (row, id, first_row) AS (
        SELECT rowid, id, rowid FROM entries
        WHERE reply_to IS NULL OR reply_to = id OR reply_to NOT IN (SELECT id FROM entries WHERE id NOT NULL)
        UNION ALL
        SELECT entries.rowid, entries.id, first_row FROM thread JOIN entries ON reply_to = thread.id
        WHERE entries.rowid != row
    )
    INSERT INTO threads SELECT row, first_row FROM thread;
"""
_SORTED = """
    SELECT first_row, entry FROM entries LEFT JOIN threads ON row = entries.rowid
    ORDER BY first_row, sequence, time_{way}, entries.rowid * {direction}
"""


def gather(place: object, entries: Iterable[Entry], options: Options, *, by: str) -> Reading:
    """`by` is what makes a conversation: an "id", reply "links", or silences in a "log" or an "export"."""
    return Reading(_records(place, entries, options, by), partial(conversations_of, options.repliers))


def _records(place: object, entries: Iterable[Entry], options: Options, by: str) -> Iterator[Record]:
    timeline = Timeline()
    people: set[str] = set()

    def rows() -> Iterator[tuple[object, ...]]:
        for entry in map(timeline.add, entries):
            if entry.label and options.labels_from is None:
                raise FoundLabel  # now, and not after the whole file has been sorted
            if len(people) <= MAX_PEOPLE:
                people.update(entry.people if by == "export" else filter(_looks_like_a_name, entry.people))
            links = (_key(entry.id), _key(entry.reply_to), hash(entry.text)) if by == "links" else (None, None, None)
            fields: tuple[Any, ...] = tuple(entry)
            yield _key(entry.chat), entry.sequence, *(entry.time or (None, None)), *links, marshal.dumps(fields)

    try:
        with closing(sqlite3.connect("", check_same_thread=False)) as database:
            database.executescript(_TABLES)
            database.executemany("INSERT INTO entries VALUES (?, ?, ?, ?, ?, ?, ?, ?)", rows())
            if by == "links" and (reused := database.execute(_REUSED_ID).fetchone()):
                entry = _entry(reused[0])
                raise ValueError(f"{place}, line {entry.line}: an earlier message has the id {entry.id[:40]!r} too")
            database.executescript(_BY_LINKS if by == "links" else _BY_CHAT)
            known = frozenset(people if len(people) <= MAX_PEOPLE else ())
            found = database.execute(_SORTED.format(way=timeline.way, direction=timeline.direction))
            for _, group in groupby(found, itemgetter(0)):
                for thread in _threads(place, (_entry(row[1]) for row in group), timeline, options, by):
                    yield _record(thread._replace(people=known))
    except sqlite3.OperationalError as error:
        raise OSError(f"{place} cannot be sorted in the temporary folder ({error}): set TMPDIR to another") from None


def _threads(place: object, chat: Iterator[Entry], timeline: Timeline, options: Options, by: str) -> Iterator[Thread]:
    try:
        if by == "links":
            yield Thread(list(chat), is_tree=True)
        else:
            yield from threads_of(chat, timeline, options, has_id=by == "id", is_export=by == "export")
    except Ambiguous as question:
        raise ValueError(f"{place}: {question}") from None


def _record(thread: Thread) -> Record:
    for entry in thread.entries:
        if entry.fault:
            return entry.line, MalformedRecord(entry.fault)
    return min(entry.line for entry in thread.entries), thread


def _looks_like_a_name(name: str) -> bool:
    """Handles are often made of everyday words, so they count only in the conversations where they speak."""
    return not name.islower() and name.replace(" ", "").isalpha()


def _key(text: str) -> bytes | None:
    return text.encode(errors="surrogatepass") or None


def _entry(stored: bytes) -> Entry:
    return Entry._make(marshal.loads(stored))
