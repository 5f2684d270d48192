"""Give each row its split, so that nothing held out also stands in an earlier split.

Every choice follows hashes of the text, so neither the order of the input nor the number of processes matters.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .options import Options
from .sources import Source
from .storage import SPLITS

TRAIN, VALIDATION, TEST = range(3)
UNLABELLED, DUPLICATE, SEEN_IN_TRAIN, SEEN_IN_VALIDATION = range(-4, 0)

_PAPER_SIZES = (137_421, 4_661, 4_739)
_SMALL_CORPUS_HELD_OUT = 50  # conversations: the paper's 3% of a small corpus would measure nothing


class Plan(NamedTuple):
    split_of_source: list[int]
    to_carve: list[int]
    note: str

    def names(self, sources: Sequence[Source], split: int) -> list[str]:
        return [source.name for source, at in zip(sources, self.split_of_source, strict=True) if at == split]


def plan_splits(sources: Sequence[Source], options: Options) -> Plan:
    """Keep three published splits. Of two, the first is trained on, and the lone held-out one is the test split."""
    published = [split for split in SPLITS if any(source.split == split for source in sources)]
    if options.resplit or len(published) == 1:
        return Plan([TRAIN] * len(sources), [TEST, VALIDATION], "The held-out splits are carved out by conversation.")
    if len(published) == 3:
        return Plan([SPLITS.index(source.split) for source in sources], [], "The three published splits are kept.")
    note = (
        f"A lone published held-out split is the test split: the published {published[1]} data is test, and "
        f"validation is carved out of the published {published[0]} data by conversation."
    )
    return Plan([TEST if source.split == published[1] else TRAIN for source in sources], [VALIDATION], note)


def assign_splits(keys: np.ndarray, reactions: np.ndarray, plan: Plan, options: Options) -> np.ndarray:
    """For each row its split, or the negative code of why it is dropped."""
    fates = np.array(plan.split_of_source, dtype=np.int8)[keys["source"]]
    fates[reactions < 0] = UNLABELLED
    fates[_repeats(keys, reactions, fates)] = DUPLICATE
    _carve(keys, reactions, fates, plan.to_carve, options)
    for earlier, fate in ((TRAIN, SEEN_IN_TRAIN), (VALIDATION, SEEN_IN_VALIDATION)):
        later = np.flatnonzero(fates > earlier)
        for name in ("pair", "conversation"):
            fates[later[_is_among(keys[name][later], keys[name][fates == earlier])]] = fate
    return fates


def _is_among(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    others = np.sort(others)
    return np.searchsorted(others, values, "right") > np.searchsorted(others, values, "left")


def _is_repeated(values: np.ndarray) -> np.ndarray:
    ordered = np.sort(values)
    return _is_among(values, ordered[1:][ordered[1:] == ordered[:-1]])


def _repeats(keys: np.ndarray, reactions: np.ndarray, fates: np.ndarray) -> np.ndarray:
    """The rows that repeat another of their split. The copy in the conversation with the lowest hash stays."""
    rows = np.flatnonzero((fates >= 0) & _is_repeated(keys["whole"]))
    identity = np.stack([keys["whole"][rows].view(np.int64), reactions[rows], fates[rows]])
    order = np.lexsort((keys["conversation"][rows], *identity))
    return rows[order][1:][(np.diff(identity[:, order]) == 0).all(axis=0)]


def _carve(keys: np.ndarray, reactions: np.ndarray, fates: np.ndarray, splits: list[int], options: Options) -> None:
    rows = np.flatnonzero(fates == TRAIN)
    if not splits or not len(rows):
        return
    # The conversations, numbered in a random order that depends only on their hashes and the seed.
    multiplier = np.random.SeedSequence(options.seed).generate_state(1, np.uint64) | np.uint64(1)
    conversations, conversation_of = np.unique(keys["conversation"][rows] * multiplier, return_inverse=True)
    total = len(conversations)

    # Holding out a conversation whose exchanges all stand elsewhere too would only lose its rows.
    pairs = keys["pair"][rows]
    repeated = np.flatnonzero(_is_repeated(pairs))
    uses = np.unique(np.stack([pairs[repeated], conversation_of[repeated].astype(np.uint64)]), axis=1)[0]
    has_own_exchange = np.zeros(total, dtype=bool)
    has_own_exchange[conversation_of[~_is_among(pairs, uses[_is_repeated(uses)])]] = True
    # One conversation of each label is held out last of all, so that a small corpus trains on every label.
    last_of_label = np.full(reactions.max() + 1, -1)
    np.maximum.at(last_of_label, reactions[rows], conversation_of)
    candidates = np.flatnonzero(has_own_exchange)
    candidates = candidates[np.argsort(np.isin(candidates, last_of_label), kind="stable")][: total - 1]

    split_of = np.full(total, TRAIN, dtype=np.int8)
    wanted = [(split, size) for split in splits if (size := _held_out_size(split, total, options))]
    for position, (split, size) in enumerate(wanted, 1):
        size = min(size, max(0, len(candidates) - (len(wanted) - position)))  # leave one for the split to come
        split_of[candidates[:size]] = split
        candidates = candidates[size:]
    fates[rows] = split_of[conversation_of]


def _held_out_size(split: int, conversations: int, options: Options) -> int:
    share = options.validation_share if split == VALIDATION else options.test_share
    if share is not None:
        return max(1, round(share * conversations)) if share else 0
    as_in_paper = round(conversations * _PAPER_SIZES[split] / sum(_PAPER_SIZES))
    return max(1, as_in_paper, min(conversations // 10, _SMALL_CORPUS_HELD_OUT))
