"""Label the candidate rows with a function that the caller gives, so that this package needs no model of its own."""

import sqlite3
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import datasets
from datasets.utils import tqdm

from .cleaning import Cleaner, digest
from .labels import Candidates
from .readers.values import as_label
from .scan import Scan, spooled_texts

Judgement = tuple[str, float] | str | None  # a label with its confidence, a label, or no label
Classify = Callable[[list[str]], Sequence[Judgement]]

MIN_CONFIDENCE = 0.5
_TEXTS_PER_CALL = 64


@dataclass(frozen=True)
class Labeller:
    """Names the emotion in turns that have no label.

    Args:
        classify: Takes a list of cleaned turns, and gives for each a label, a (label, confidence) pair or None.
        name: Stands in the dataset card.
        cache_key: Differs whenever `classify` would answer differently. With one, answers are kept in the cache of
            `datasets`, so that a build that is interrupted or repeated does not ask for them again.
    """

    classify: Classify
    name: str = "a function of the user's"
    cache_key: str | None = None


def label_rows(found: Scan, spool: Path, labeller: Labeller) -> Scan:
    """A reply gets a label of its own only where it is also some row's next utterance, which costs nothing more."""
    clean, threshold = Cleaner(found.options), found.options.min_confidence or 0
    numbers: dict[str | None, int] = {None: 0}
    with closing(_Answers(labeller)) as answers:
        with tqdm(total=len(found.keys), desc="Labelling", unit=" turns", disable=None) as progress:
            for batch in spooled_texts(spool):
                new = sorted(answers.missing(batch["next_utterance"].to_pylist()), key=len)  # for even batches
                progress.update(len(batch) - len(new))
                for start in range(0, len(new), _TEXTS_PER_CALL):
                    progress.update(answers.ask(new[start : start + _TEXTS_PER_CALL]))
        start = 0
        for batch in spooled_texts(spool):
            for key, column in (("reaction", "next_utterance"), ("response_emotion", "response")):
                labels = [answers.label(text, threshold) for text in batch[column].to_pylist()]
                found.keys[key][start : start + len(batch)] = [
                    numbers.setdefault(name, len(numbers)) for name in labels
                ]
            start += len(batch)
    candidates: list[Candidates] = [(clean.label(name),) if name else () for name in numbers]
    frequency: Counter[str] = Counter()
    for number, count in Counter(found.keys["reaction"].tolist()).items():
        frequency.update(dict.fromkeys(candidates[number], count))
    return found._replace(candidates=candidates, frequency=frequency)


class _Answers:
    """The labeller's answers by a hash of the turn, so the cache holds no text."""

    def __init__(self, labeller: Labeller) -> None:
        self.labeller, path = labeller, ""
        if labeller.cache_key is not None:
            folder = Path(datasets.config.HF_DATASETS_CACHE, "emoelicitor_labels")
            folder.mkdir(parents=True, exist_ok=True)
            path = str(folder / f"{digest(ascii(labeller.cache_key).encode()).hex()}.sqlite")
        try:
            self.database = sqlite3.connect(path, timeout=60)
            self.database.execute(
                "CREATE TABLE IF NOT EXISTS answers (turn PRIMARY KEY, label, confidence) WITHOUT ROWID"
            )
        except sqlite3.DatabaseError as error:
            raise OSError(f"the cache of labels, {path}, cannot be used ({error}): delete it") from None

    def close(self) -> None:
        self.database.close()

    def missing(self, texts: list[str]) -> list[str]:
        return [text for text in dict.fromkeys(texts) if self._stored(text) is None]

    def ask(self, texts: list[str]) -> int:
        judgements = list(self.labeller.classify(texts))
        if len(judgements) != len(texts):
            raise ValueError(f"the labeller gave {len(judgements)} answers for {len(texts)} turns")
        pairs = [judgement if isinstance(judgement, tuple) else (judgement, 1.0) for judgement in judgements]
        rows = [
            (digest(text.encode()), as_label(label), float(p)) for text, (label, p) in zip(texts, pairs, strict=True)
        ]
        with self.database:
            self.database.executemany("INSERT OR REPLACE INTO answers VALUES (?, ?, ?)", rows)
        return len(texts)

    def label(self, text: str, threshold: float) -> str | None:
        label, confidence = self._stored(text) or (None, None)
        return label if confidence is not None and confidence >= threshold else None

    def _stored(self, text: str) -> tuple[str | None, float | None] | None:
        query = "SELECT label, confidence FROM answers WHERE turn = ?"
        return self.database.execute(query, (digest(text.encode()),)).fetchone()
