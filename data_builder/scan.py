"""The one pass over the inputs.

The text of the candidate rows goes to a file. Only a few numbers a row stay in memory, and they are all that labelling
and splitting need.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from .conversation import FoundLabel
from .labels import Candidates
from .options import NO_COLUMN, Options
from .readers import batches
from .readers.reading import Parse, Record
from .rows import RowCutter
from .sources import Source
from .tally import Tally, check_repliers, parse_records
from .workers import ordered_map

_RECORDS_PER_JOB = 2_000
_BYTES_WORTH_WORKERS = 1_000_000

_TEXTS = pa.schema(
    {"context": pa.list_(pa.string()), "response": pa.string(), "next_utterance": pa.string(), "system": pa.string()}
)
_HASHES = ("conversation", "pair", "whole")
LABEL_KEYS = ("reaction", "response_emotion")
_KEYS = np.dtype([(name, "<u8") for name in _HASHES] + [(name, "<i4") for name in ("source", *LABEL_KEYS)])


class Scan(NamedTuple):
    options: Options  # with `labels_from` decided
    keys: np.ndarray  # a _KEYS for each row in the spool; its labels are indices into `candidates`
    candidates: list[Candidates]
    frequency: Counter[str]
    reactions: set[str]  # the emoji that were put on replies
    tallies: list[Tally]
    fixed_labels: tuple[str, ...] | None
    passed_over: list[str]


class _Job(NamedTuple):
    source: int
    place: str
    records: list[Record]
    parse: Parse
    options: Options


class _Result(NamedTuple):
    source: int
    texts: pa.RecordBatch
    keys: np.ndarray
    candidates: list[Candidates]
    frequency: Counter[str]
    reactions: set[str]
    tally: Tally


def scan(sources: Sequence[Source], options: Options, spool: Path, num_proc: int) -> Scan:
    if options.labels_from is None and options.label_column in (None, NO_COLUMN):
        # Labels may be sparse, so no look at the head of a file can tell that there are none.
        try:
            return _scan(sources, options, spool, num_proc)._replace(options=replace(options, labels_from="emoji"))
        except FoundLabel:
            pass
    return _scan(sources, replace(options, labels_from=options.labels_from or "column"), spool, num_proc)


def spooled_texts(spool: Path) -> Iterator[pa.RecordBatch]:
    with pa.OSFile(str(spool)) as file:
        yield from pa.ipc.open_stream(file)


def _scan(sources: Sequence[Source], options: Options, spool: Path, num_proc: int) -> Scan:
    tallies = [Tally() for _ in sources]
    keys = bytearray()
    candidates: dict[Candidates, int] = {}
    frequency: Counter[str] = Counter()
    reactions: set[str] = set()
    fixed_labels: set[tuple[str, ...] | None] = set()
    passed_over: dict[int, Sequence[str]] = {}

    def jobs() -> Iterator[_Job]:
        for index, reading, records in batches(sources, options, progress=True, max_records=_RECORDS_PER_JOB):
            fixed_labels.add(reading.labels)
            passed_over[index] = reading.passed_over
            if records:
                yield _Job(index, str(sources[index]), records, reading.parse, options)

    is_large = sum(source.size for source in sources) > _BYTES_WORTH_WORKERS
    results = ordered_map(_cut, jobs(), num_proc if is_large else 1)
    with closing(results), pa.ipc.new_stream(str(spool), _TEXTS) as writer:
        for result in results:
            tally = tallies[result.source]
            tally.add(result.tally)
            tally.check_early(sources[result.source], options)
            writer.write_batch(result.texts)
            frequency.update(result.frequency)
            reactions |= result.reactions
            renumbered = np.array(
                [candidates.setdefault(item, len(candidates)) for item in result.candidates], np.int32
            )
            batch = result.keys.copy()
            for name in LABEL_KEYS:
                batch[name] = renumbered[batch[name]]
            keys += batch.tobytes()
    for source, tally in zip(sources, tallies, strict=True):
        tally.check_malformed(source, options)
    check_repliers(tallies, options)
    shared_labels = fixed_labels.pop() if len(fixed_labels) == 1 and options.labels_from == "column" else None
    parts = list(chain.from_iterable(passed_over.values()))
    return Scan(
        options, np.frombuffer(keys, _KEYS), list(candidates), frequency, reactions, tallies, shared_labels, parts
    )


def _cut(job: _Job) -> _Result:
    cutter, tally = RowCutter(job.options), Tally()
    for _, conversation in parse_records(job.place, job.records, job.parse, job.options, tally):
        cutter.add(conversation)
    tally.too_short, tally.anonymous_reactions = cutter.too_short, cutter.anonymous_reactions
    tally.dropped, tally.replaced = cutter.dropped, cutter.clean.replaced

    rows = cutter.rows
    keys = np.empty(len(rows), _KEYS)
    keys["source"] = job.source
    hashes = np.frombuffer(b"".join([row.hashes for row in rows]), "<u8").reshape(-1, len(_HASHES))
    for name, column in zip(_HASHES, hashes.T, strict=True):
        keys[name] = column
    candidates: dict[Candidates, int] = {}
    keys["reaction"] = [candidates.setdefault(row.reaction, len(candidates)) for row in rows]
    keys["response_emotion"] = [candidates.setdefault(row.response_emotion, len(candidates)) for row in rows]
    texts = pa.record_batch([[row[index] for row in rows] for index in range(len(_TEXTS))], schema=_TEXTS)
    frequency = Counter(chain.from_iterable(cutter.seen))
    return _Result(job.source, texts, keys, list(candidates), frequency, cutter.reactions_seen, tally)
