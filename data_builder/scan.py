"""The one pass over the inputs.

The text of the candidate rows goes to a file. Only a few numbers a row stay in memory, and they are all that labelling
and splitting need.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from datasets.utils import tqdm

from .conversation import Conversation, MalformedRecord
from .labels import Marks
from .options import Options
from .readers import read
from .readers.reading import Record
from .rows import RowCutter
from .sources import Source
from .workers import ordered_map

_RECORDS_PER_JOB = 2_000
_BYTES_WORTH_WORKERS = 1_000_000
_PROBLEMS_SHOWN = 10

_TEXTS = pa.schema(
    {"context": pa.list_(pa.string()), "response": pa.string(), "next_utterance": pa.string(), "system": pa.string()}
)
_HASHES = ("conversation", "pair", "whole")
_KEYS = np.dtype(
    [(name, "<u8") for name in _HASHES] + [(name, "<i4") for name in ("source", "reaction_marks", "response_marks")]
)


@dataclass
class Tally:
    """What became of the records of one source."""

    conversations: int = 0
    too_short: int = 0
    without_speakers: int = 0
    malformed: int = 0
    problems: list[tuple[int, str]] = field(default_factory=list)  # line and cause of the first few malformed
    dropped: Counter[str] = field(default_factory=Counter)

    def add(self, other: "Tally") -> None:
        self.conversations += other.conversations
        self.too_short += other.too_short
        self.without_speakers += other.without_speakers
        self.malformed += other.malformed
        self.problems = (self.problems + other.problems)[:_PROBLEMS_SHOWN]
        self.dropped += other.dropped


class Scan(NamedTuple):
    options: Options  # with `labels_from` decided
    keys: np.ndarray  # a _KEYS for each row in the spool; its marks are indices into `marks`
    marks: list[Marks]
    frequency: Counter[str]
    tallies: list[Tally]
    fixed_labels: tuple[str, ...] | None


class _Job(NamedTuple):
    source: int
    records: list[Record]
    parse: Callable[[Any], Conversation]
    options: Options


class _Result(NamedTuple):
    source: int
    texts: pa.RecordBatch
    keys: np.ndarray
    marks: list[Marks]
    frequency: Counter[str]
    tally: Tally


class _FoundLabel(Exception):
    pass


def scan(sources: Sequence[Source], options: Options, spool: Path, num_proc: int) -> Scan:
    if options.labels_from is None and not options.label_column:
        # Labels may be sparse, so no look at the head of a file can tell that there are none.
        try:
            return _scan(sources, options, spool, num_proc)._replace(options=replace(options, labels_from="emoji"))
        except _FoundLabel:
            pass
    return _scan(sources, replace(options, labels_from=options.labels_from or "column"), spool, num_proc)


def spooled_texts(spool: Path) -> Iterator[pa.RecordBatch]:
    with pa.OSFile(str(spool)) as file:
        yield from pa.ipc.open_stream(file)


def _scan(sources: Sequence[Source], options: Options, spool: Path, num_proc: int) -> Scan:
    sizes = [source.size for source in sources]
    tallies = [Tally() for _ in sources]
    keys = [np.empty(0, _KEYS)]
    marks: dict[Marks, int] = {}
    frequency: Counter[str] = Counter()
    fixed_labels: set[tuple[str, ...] | None] = set()

    def jobs() -> Iterator[_Job]:
        with tqdm(total=sum(sizes), desc="Reading", unit="B", unit_scale=True, delay=1, disable=None) as progress:
            done = 0
            for index, source in enumerate(sources):
                reading = read(source, options)
                fixed_labels.add(reading.labels)
                records = iter(reading.records)
                while batch := list(islice(records, _RECORDS_PER_JOB)):
                    yield _Job(index, batch, reading.parse, options)
                    progress.update(max(0, done + int(source.share_read * sizes[index]) - progress.n))
                done += sizes[index]
            progress.update(done - progress.n)

    results = ordered_map(_cut, jobs(), num_proc if sum(sizes) > _BYTES_WORTH_WORKERS else 1)
    with closing(results), pa.ipc.new_stream(str(spool), _TEXTS) as writer:
        for result in results:
            tally = tallies[result.source]
            tally.add(result.tally)
            if tally.malformed >= _RECORDS_PER_JOB and not tally.conversations:  # no need to read on
                _check_malformed(sources[result.source], tally, options)
            writer.write_batch(result.texts)
            frequency += result.frequency
            renumbered = np.array([marks.setdefault(item, len(marks)) for item in result.marks], dtype=np.int32)
            keys.append(result.keys.copy())
            for name in ("reaction_marks", "response_marks"):
                keys[-1][name] = renumbered[result.keys[name]]
    for source, tally in zip(sources, tallies, strict=True):
        _check_malformed(source, tally, options)
    shared_labels = fixed_labels.pop() if len(fixed_labels) == 1 and options.labels_from == "column" else None
    return Scan(options, np.concatenate(keys), list(marks), frequency, tallies, shared_labels)


def _cut(job: _Job) -> _Result:
    cutter = RowCutter(job.options)
    tally = Tally()
    undecided = job.options.labels_from is None
    for line, record in job.records:
        try:
            if isinstance(record, MalformedRecord):
                raise record
            conversation = job.parse(record)
            if undecided and conversation.labels and any(conversation.labels):
                raise _FoundLabel
            cutter.add(conversation)
            tally.without_speakers += conversation.speakers is None
        except MalformedRecord as fault:
            tally.problems.append((line, str(fault)))
    tally.malformed = len(tally.problems)
    tally.conversations = len(job.records) - tally.malformed
    tally.too_short, tally.dropped = cutter.too_short, cutter.dropped

    rows = cutter.rows
    keys = np.empty(len(rows), _KEYS)
    keys["source"] = job.source
    hashes = np.frombuffer(b"".join([row.hashes for row in rows]), "<u8").reshape(-1, len(_HASHES))
    for name, column in zip(_HASHES, hashes.T, strict=True):
        keys[name] = column
    marks: dict[Marks, int] = {}
    keys["reaction_marks"] = [marks.setdefault(row.reaction_marks, len(marks)) for row in rows]
    keys["response_marks"] = [marks.setdefault(row.response_marks, len(marks)) for row in rows]
    columns = [[row.context for row in rows], [row.response for row in rows], [row.next_utterance for row in rows]]
    columns.append([row.system for row in rows])
    frequency = Counter(chain.from_iterable(cutter.marks_seen))
    return _Result(job.source, pa.record_batch(columns, schema=_TEXTS), keys, list(marks), frequency, tally)


def _check_malformed(source: Source, tally: Tally, options: Options) -> None:
    records = tally.conversations + tally.malformed
    allowed = options.max_malformed
    if allowed is None:
        allowed = min(records // 2, max(10, records // 20))
    if tally.malformed > allowed:
        line, cause = tally.problems[0]
        raise ValueError(
            f"{source}, line {line}: {cause}. Malformed: {tally.malformed:,} of {records:,} records read, "
            f"and --max-malformed allows {allowed:,}"
        )
