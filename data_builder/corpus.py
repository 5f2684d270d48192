"""Build a corpus: scan the inputs, label and split the rows, and write them."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from . import splits
from .labels import Labeller, check_emoji_labels
from .options import Options
from .report import Report, some
from .rows import NO_EMOJI
from .scan import Scan, scan, spooled_texts
from .sources import Inputs, Source, find_sources
from .storage import SPLITS, corpus_features, staging, write_card, write_splits

_REASONS = {
    splits.DUPLICATE: "duplicate",
    splits.SEEN_IN_TRAIN: "held out, but its last turn and reply stand in train",
    splits.SEEN_IN_VALIDATION: "in test, but its last turn and reply stand in validation",
}


def build_corpus(inputs: Inputs, output: str | os.PathLike[str], *, num_proc: int = 1, **options: Any) -> Report:
    """Build a corpus that `datasets.load_dataset(output)` opens.

    Args:
        inputs: A file, folder, zip archive or `Dataset`; a list of them; or a mapping from split names to either.
        output: A new or empty folder, or an earlier corpus to replace.
        num_proc: The number of processes. The corpus does not depend on it.
        **options: The fields of [`Options`].
    """
    if num_proc < 1:
        raise ValueError(f"--num-proc must be at least 1, not {num_proc}")
    settings = Options(**options)
    sources, passed_over = find_sources(inputs)
    with staging(Path(output).expanduser()) as folder:
        spool = folder / "candidates.arrow"
        found = scan(sources, settings, spool, num_proc)
        settings = found.options
        if settings.labels_from == "emoji":
            check_emoji_labels(settings)

        labeller = Labeller(settings, found.frequency, found.fixed_labels)
        label_of_marks = np.array([labeller.choose(marks) for marks in found.marks], dtype=np.int64)
        reactions = label_of_marks[found.keys["reaction_marks"]]
        barren = _sources_without_rows(sources, found, reactions)

        plan = splits.plan_splits(sources, settings)
        fates = splits.assign_splits(found.keys, reactions, plan, settings)
        if not (fates == splits.TRAIN).any():
            raise ValueError(f"no row is left for training, since none came from {some(barren)}")

        # A reaction that no row shows cannot be learned, so it is a label only where the set was given.
        counts = np.bincount(reactions[fates >= 0], minlength=len(labeller.names))
        is_label = (counts > 0) | labeller.is_fixed
        labels = {name: int(counts[index]) for index, name in enumerate(labeller.names) if is_label[index]}
        schema = corpus_features(list(labels)).arrow_schema
        response_labels = label_of_marks[found.keys["response_marks"]]
        columns = pa.record_batch(
            {
                "reaction": (np.cumsum(is_label) - 1)[reactions],
                "response_emotion": pa.array(labeller.names).take(pa.array(response_labels, mask=response_labels < 0)),
            }
        )
        files = write_splits(folder, schema, _batches(spool, found.keys["conversation"], columns, fates, schema))
        spool.unlink()

        trained = {labeller.names[index] for index in np.unique(reactions[fates == splits.TRAIN])}
        notes = _origins(found, plan) + _listed(
            {
                "Frequent, but not among the labels (see --labels)": labeller.outsiders(),
                "Labels with no training row": [label for label in labels if label not in trained],
                "Splits left out, with no row to hold": [split for split in SPLITS if split not in files],
            }
        )
        names = {f"Read for {split}": plan.names(sources, index) for index, split in enumerate(SPLITS)}
        file_notes = _listed(names | {"Passed over": passed_over, "No row came from": barren})
        report = _report(sources, found, fates, labels, notes, file_notes)
        write_card(folder, files, report, settings)
    return report


def _batches(
    spool: Path, conversations: np.ndarray, labels: pa.RecordBatch, fates: np.ndarray, schema: pa.Schema
) -> Iterator[tuple[str, pa.RecordBatch]]:
    start = 0
    for texts in spooled_texts(spool):
        span = slice(start, start + len(texts))
        digits = conversations[span].tobytes().hex().encode()
        ids = pa.array(np.frombuffer(digits, "S16"), pa.string())
        batch = pa.record_batch([ids, *texts.columns[:3], *labels[span].columns, texts["system"]], schema=schema)
        for index, split in enumerate(SPLITS):
            if (chosen := fates[span] == index).any():
                yield split, batch.filter(chosen)
        start = span.stop


def _unlabelled_reason(options: Options) -> str:
    return NO_EMOJI if options.labels_from == "emoji" else "the next turn's label is not in the label set"


def _sources_without_rows(sources: Sequence[Source], found: Scan, reactions: np.ndarray) -> list[str]:
    """Their names. It is an error if that is all of them, or one that the user named."""
    labelled = np.bincount(found.keys["source"][reactions >= 0], minlength=len(sources))
    barren = np.flatnonzero(labelled == 0).tolist()
    for index in barren:
        if sources[index].named_by_user or len(barren) == len(sources):
            tally = found.tallies[index]
            unlabelled = int((found.keys["source"] == index).sum())
            dropped = tally.dropped + Counter({_unlabelled_reason(found.options): unlabelled})
            causes = [f"conversations read: {tally.conversations:,}"]
            causes += [f"with fewer than three turns: {tally.too_short:,}"] if tally.too_short else []
            causes += [f"{reason}: {count:,}" for reason, count in dropped.most_common()]
            causes += [f"line {line}: {cause}" for line, cause in tally.problems[:1]]
            hint = " Name a label column with --label-column, or emoji with --labels." if dropped[NO_EMOJI] else ""
            raise ValueError(f"{sources[index]} yields no row ({'; '.join(causes)}).{hint}")
    return [sources[index].name for index in barren]


def _origins(found: Scan, plan: splits.Plan) -> list[str]:
    notes = [f"Labels come from {'emoji' if found.options.labels_from == 'emoji' else 'a column'}."]
    if unnamed := sum(tally.without_speakers for tally in found.tallies):
        notes.append(f"No speaker was read in {unnamed:,} conversations, so two people are taken to alternate.")
    return [*notes, plan.note]


def _listed(lists: dict[str, list[str]]) -> list[str]:
    return [f"{heading}: {some(names)}" for heading, names in lists.items() if names]


def _report(
    sources: Sequence[Source],
    found: Scan,
    fates: np.ndarray,
    labels: dict[str, int],
    notes: list[str],
    files: list[str],
) -> Report:
    dropped: Counter[str] = sum((tally.dropped for tally in found.tallies), Counter())
    reasons = _REASONS | {splits.UNLABELLED: _unlabelled_reason(found.options)}
    dropped += Counter({reason: int((fates == fate).sum()) for fate, reason in reasons.items()})
    return Report(
        conversations=sum(tally.conversations for tally in found.tallies),
        too_short=sum(tally.too_short for tally in found.tallies),
        malformed=sum(tally.malformed for tally in found.tallies),
        problems=[
            f"{source.name}, line {line}: {cause}"
            for source, tally in zip(sources, found.tallies, strict=True)
            for line, cause in tally.problems
        ],
        rows={split: count for index, split in enumerate(SPLITS) if (count := int((fates == index).sum()))},
        dropped=dict(sorted(dropped.items(), key=lambda item: (-item[1], item[0]))),
        labels=labels,
        notes=notes,
        files=files,
    )
