"""Opening a corpus, and choosing the rows that a run sees."""

import os
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from datasets import ClassLabel, Dataset, DatasetDict, load_dataset
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import RemoteEntryNotFoundError

from ..conversation import as_conversation
from ..sharing.terms import card_metadata, stated_license

NEWEST_FORMAT_VERSION = 2
COLUMNS = ("context", "response", "reaction")
# One training conversation in this many is kept for the judges, when systems are to be compared.
JUDGE_SHARE = 3
MAX_LABEL_SHARE = 0.4


def load_corpus(name_or_path: str | os.PathLike) -> DatasetDict:
    """Each split's `info.license` is the licence that the card states, and passes to a model that trains on it."""
    metadata = _checked_metadata(Path(name_or_path))
    corpus = load_dataset(os.fspath(name_or_path))
    features = corpus["train"].features if "train" in corpus else {}
    if not all(column in features for column in COLUMNS) or not isinstance(features["reaction"], ClassLabel):
        raise ValueError(
            f"{name_or_path} is not a corpus: it needs a train split with the columns {', '.join(COLUMNS)}, "
            "the last a ClassLabel. Make one with `emoelicitor build`."
        )
    for rows in corpus.values():
        rows.info.license = stated_license(metadata) or ""
    return corpus


def _checked_metadata(source: Path) -> dict[str, Any]:
    card = source / "README.md"
    if not source.exists():
        try:
            card = Path(hf_hub_download(source.as_posix(), card.name, repo_type="dataset"))
        except RemoteEntryNotFoundError:  # a dataset without a card
            return {}
        except (OSError, ValueError) as error:
            raise FileNotFoundError(f"{source} is neither a folder nor a dataset that the Hub gives you.") from error
    metadata = card_metadata(card)
    if (version := metadata.get("emoelicitor_format", 1)) > NEWEST_FORMAT_VERSION:
        raise ValueError(f"{source} has format version {version}, which is too new. Upgrade emoelicitor to open it.")
    return metadata


def conversation_of(row: Mapping[str, Any]) -> list[dict[str, str]]:
    """A row's context as messages, with its system prompt."""
    return as_conversation(row["context"], row.get("system"))


def reaction_names(rows: Dataset) -> list[str]:
    return rows.features["reaction"].names


def all_texts(rows: Dataset) -> Iterator[str]:
    """Each row's last turn and reply. Older turns are other rows' replies."""
    for batch in rows.iter(1000):
        for context, response in zip(batch["context"], batch["response"], strict=True):
            yield from (context[-1], response)


def split_for_judges(rows: Dataset, share: int = 0) -> tuple[Dataset, Dataset]:
    """The generators' rows and the judges'. A conversation always falls on the same side.

    Share 0 is the judges' own. The others are as large and do not overlap, which suits stand-ins for the judges.
    """
    shares = np.array([zlib.crc32(str(name).encode()) % JUDGE_SHARE for name in rows["conversation_id"][:]])
    for_judges = shares == share
    return rows.select(np.flatnonzero(~for_judges)), rows.select(np.flatnonzero(for_judges))


def sample_rows(rows: Dataset, limit: int | None, *, balanced: bool, seed: int, column: str = "reaction") -> Dataset:
    """At most `limit` rows, none twice. `balanced` takes labels in turn, so rare ones are kept whole."""
    if limit is None or limit >= len(rows):
        return rows
    order = np.random.default_rng(seed).permutation(len(rows))
    if balanced:
        labels = np.array(rows[column][:])[order]
        rank = np.zeros(len(rows), dtype=int)
        for label in np.unique(labels):
            rank[labels == label] = np.arange((labels == label).sum())
        order = order[rank.argsort(kind="stable")]
    return rows.select(np.sort(order[:limit]))


def thin_dominant_labels(rows: Dataset, column: str = "reaction") -> Dataset:
    """Drops rows of the commonest labels, at random, until none has more than 40% (or an equal share, of two)."""
    if not rows:
        return rows
    counts = np.unique(rows[column][:], return_counts=True)[1]
    caps = np.arange(1, counts.max() + 1)
    totals = (len(counts) - np.searchsorted(np.sort(counts), caps)).cumsum()  # the rows left under each cap
    limit = totals[caps <= max(MAX_LABEL_SHARE, 1 / len(counts)) * totals].max()
    return sample_rows(rows, int(limit), balanced=True, seed=0, column=column)
