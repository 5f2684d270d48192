"""Build a corpus: scan the inputs, label and split the rows, and write them."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from . import splits
from .card import write_card
from .files import File
from .labelling import MIN_CONFIDENCE, Classify, Labeller, label_rows
from .labels import LabelSet, check_emoji_labels
from .options import WIDE_RECIPE, Options
from .readers import identify_sources
from .readers.formats import is_export
from .report import Report, some
from .rows import NO_EMOJI, NO_LABEL
from .scan import Scan, scan, spooled_texts
from .sources import Inputs, Source
from .storage import RECORD_KEY, SPLITS, card_metadata, corpus_features, staging, write_splits

_REASONS = {
    splits.DUPLICATE: "duplicate",
    splits.SEEN_IN_TRAIN: "held out, but its last turn and reply stand in train",
    splits.SEEN_IN_VALIDATION: "in test, but its last turn and reply stand in validation",
}
_ANONYMOUS = "{:,} reactions are not used, since the export does not say who put them (Discord's JSON does)."
_HOW_TO_LABEL = (
    "A model can label the turns, as with --labeller cross-encoder/nli-MiniLM2-L6-H768 --labels satisfied frustrated "
    "neutral. Or name a label column with --label-column, or emoji with --labels."
)


def build_corpus(
    inputs: Inputs,
    output: str | os.PathLike[str],
    *,
    labeller: Labeller | Classify | None = None,
    num_proc: int = 1,
    **options: Any,
) -> Report:
    """Build a corpus that `datasets.load_dataset(output)` opens.

    Args:
        inputs: A file, folder, zip archive or `Dataset`; a list of them; or a mapping from split names to either.
        output: A new or empty folder, or an earlier corpus to replace.
        labeller: Labels the turns, in place of a column or emoji. See [`Labeller`].
        num_proc: The number of processes. The corpus does not depend on it.
        **options: The fields of [`Options`].
    """
    if num_proc < 1:
        raise ValueError(f"--num-proc must be at least 1, not {num_proc}")
    labeller = Labeller(labeller) if callable(labeller) else labeller
    settings = settings_with(labeller, options)
    sources, passed_over = identify_sources(inputs, settings)
    if any(map(is_export, sources)):  # the paper's limits for tweets would drop most of a chat
        settings = settings.with_defaults(WIDE_RECIPE)
    licence, earlier_labeller = _inherited(sources)
    settings = replace(settings, license=settings.license or licence)
    with staging(Path(output).expanduser()) as folder:
        spool = folder / "candidates.arrow"
        found = scan(sources, settings, spool, num_proc)
        if labeller:
            found = label_rows(found, spool, labeller)
        settings = found.options
        labelled_by = labeller.name if labeller else earlier_labeller if settings.labels_from == "column" else None
        if settings.labels_from == "emoji":
            check_emoji_labels(settings)

        label_set = LabelSet(settings, found.frequency, found.reactions, found.fixed_labels)
        label_of = np.array([label_set.choose(candidates) for candidates in found.candidates], dtype=np.int32)
        reactions = label_of[found.keys["reaction"]]
        barren = _sources_without_rows(sources, found, reactions)

        plan = splits.plan_splits(sources, settings)
        fates = splits.assign_splits(found.keys, reactions, plan, settings)
        if not (fates == splits.TRAIN).any():
            raise ValueError(f"no row is left for training, since none came from {some(barren)}")

        # A reaction that no row shows cannot be learned, so it is a label only where the set was given.
        counts = np.bincount(reactions[fates >= 0], minlength=len(label_set.names))
        is_label = (counts > 0) | label_set.is_fixed
        labels = {name: int(counts[index]) for index, name in enumerate(label_set.names) if is_label[index]}
        schema = corpus_features(list(labels)).arrow_schema
        response_labels = label_of[found.keys["response_emotion"]]
        columns = pa.record_batch(
            {
                "reaction": (np.cumsum(is_label) - 1)[reactions],
                "response_emotion": pa.DictionaryArray.from_arrays(
                    response_labels, label_set.names, mask=response_labels < 0
                ),
            }
        )
        files = write_splits(folder, schema, _batches(spool, found.keys["conversation"], columns, fates, schema))
        spool.unlink()

        trained = {label_set.names[index] for index in np.unique(reactions[fates == splits.TRAIN])}
        notes = _origins(found, plan, labelled_by) + _listed(
            {
                "Frequent, but not among the labels (see --labels)": label_set.outsiders(),
                "Labels with no training row": [label for label in labels if label not in trained],
                "Splits left out, with no row to hold": [split for split in SPLITS if split not in files],
            }
        )
        names = {f"Read for {split}": plan.names(sources, index) for index, split in enumerate(SPLITS)}
        file_notes = _listed(names | {"Passed over": passed_over + found.passed_over, "No row came from": barren})
        if settings.labels_from == "emoji" and _is_mostly_unlabelled(found):
            file_notes.append(f"Few turns have emoji. {_HOW_TO_LABEL}")
        report = _report(sources, found, fates, labels, notes, file_notes)
        write_card(folder, files, report, settings, labelled_by)
    return report


def settings_with(labeller: object, options: dict[str, Any]) -> Options:
    if labeller is None:
        if options.get("labels_from") == "model" or options.get("min_confidence") is not None:
            raise ValueError("--min-confidence and labels from a model need a --labeller")
        return Options(**options)
    if options.get("labels_from") not in (None, "model"):
        raise ValueError("--labels-from and --labeller both say where labels come from: pass one of them")
    settings = replace(Options(**options), labels_from="model")
    return replace(settings, min_confidence=MIN_CONFIDENCE) if settings.min_confidence is None else settings


def _inherited(sources: Sequence[Source]) -> tuple[str | None, str | None]:
    """The licence and the labeller of the inputs that are earlier corpora, or DailyDialog."""
    folders = {source.found_in for source in sources if isinstance(source, File) and source.found_in}
    cards = [card for folder in sorted(folders) if RECORD_KEY in (card := card_metadata(folder))]
    licences = {card.get("license") for card in cards} - {None}
    licences |= {"cc-by-nc-sa-4.0" for source in sources if source.format == "dailydialog"}
    labellers = some(filter(None, (card[RECORD_KEY].get("labeller") for card in cards)))
    return "other" if len(licences) > 1 else next(iter(licences), None), labellers or None


def _is_mostly_unlabelled(found: Scan) -> bool:
    return sum(tally.dropped[NO_EMOJI] for tally in found.tallies) > 10 * len(found.keys)


def _batches(
    spool: Path, conversations: np.ndarray, labels: pa.RecordBatch, fates: np.ndarray, schema: pa.Schema
) -> Iterator[tuple[str, pa.RecordBatch]]:
    start = 0
    for texts in spooled_texts(spool):
        span = slice(start, start + len(texts))
        digits = conversations[span].tobytes().hex().encode()
        ids = pa.array(np.frombuffer(digits, "S16"), pa.string())
        reaction, own = labels[span].columns
        batch = pa.record_batch(
            [ids, *texts.columns[:3], reaction, own.cast(pa.string()), texts["system"]], schema=schema
        )
        for index, split in enumerate(SPLITS):
            if (chosen := fates[span] == index).any():
                yield split, batch.filter(chosen)
        start = span.stop


def _unlabelled_reason(options: Options) -> str:
    if options.labels_from == "model":
        return "the labeller is unsure of the next turn (see --min-confidence), or its label is not in the label set"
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
            hint = f" {_HOW_TO_LABEL}" if dropped[NO_EMOJI] or dropped[NO_LABEL] else ""
            hint += f" {_ANONYMOUS.format(tally.anonymous_reactions)}" if tally.anonymous_reactions else ""
            raise ValueError(f"{sources[index]} yields no row ({'; '.join(causes)}).{hint}")
    return [sources[index].name for index in barren]


def _origins(found: Scan, plan: splits.Plan, labeller: str | None) -> list[str]:
    notes = [f"Labels come from {'emoji' if found.options.labels_from == 'emoji' else 'a column'}."]
    if labeller:
        notes = [f"The corpus is model-labelled, by {labeller}. No person chose or checked its labels."]
    if found.options.keep_personal_data:
        notes.append("Personal data was not replaced.")
    if anonymous := sum(tally.anonymous_reactions for tally in found.tallies):
        notes.append(_ANONYMOUS.format(anonymous))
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
        replaced=dict(sorted(sum((tally.replaced for tally in found.tallies), Counter()).items())),
        notes=notes,
        files=files,
    )
