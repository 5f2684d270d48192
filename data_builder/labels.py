"""Choose the label set, and one label for each turn."""

import re
from collections import Counter
from collections.abc import Sequence

import emoji

from .cleaning import Cleaner
from .emojis import MOJITALK, emoji_name, find_emoji, strip_emoji
from .options import Options
from .readers.values import as_name

MAX_LABELS = 5_000

Candidates = tuple[str, ...]  # the emoji of a turn, repeats included, or its label from a column


def given_labels(options: Options) -> list[str]:
    """The user's labels, with emoji in their one form, however they were typed: "🙂☹", "🙂,☹" or ":enraged_face:"."""
    labels: list[str] = []
    for typed in options.labels or ():
        characters = emoji.emojize(emoji.emojize(typed), language="alias")  # Unicode's names before nicknames
        if find_emoji(characters) and not re.search(r"[^\s,]", strip_emoji(characters)):
            labels += find_emoji(characters)
        else:
            labels.append(Cleaner(options).label(as_name(typed)))
    return list({label.casefold(): label for label in labels}.values())


def candidate_emoji(options: Options) -> list[str]:
    return given_labels(options) or list(find_emoji(MOJITALK))


def check_emoji_labels(options: Options) -> None:
    if words := [label for label in given_labels(options) if emoji_name(label) is None]:
        raise ValueError(
            f"--labels: {words[0]!r} is not an emoji, and no label column was read. Name one with --label-column, "
            "or have a model apply these labels with --labeller cross-encoder/nli-MiniLM2-L6-H768"
        )


class LabelSet:
    """Knows how often each emoji or label stands in the corpus, and so which of a turn's candidates is its label."""

    def __init__(
        self, options: Options, frequency: Counter[str], reactions: set[str], fixed: Sequence[str] | None
    ) -> None:
        self.frequency = frequency
        self._commonest_first = commonest_first = sorted(frequency, key=lambda name: (-frequency[name], name))
        self.names = given_labels(options) or list(fixed or ())
        self.is_fixed = bool(self.names)
        if not self.is_fixed and options.labels_from == "emoji":
            allowed = reactions.union(candidate_emoji(options))
            self.names = [name for name in commonest_first if name in allowed][: options.num_labels]
        elif not self.is_fixed:  # "Happy" and "happy" are one label, spelled the commoner way
            self.names = list({name.casefold(): name for name in reversed(commonest_first)}.values())[::-1]
            if len(self.names) > MAX_LABELS:
                raise ValueError(
                    f"the label column holds {len(self.names):,} different values, and the limit is {MAX_LABELS:,}. "
                    "Name the right one with --label-column, or pass --labels-from emoji"
                )
        self._index = {name.casefold(): index for index, name in enumerate(self.names)}

    def choose(self, candidates: Candidates) -> int:
        """The index of the most frequent candidate, ties going to the rarest in the corpus; -1 if none is a label."""
        counts = Counter(name for name in candidates if name.casefold() in self._index)
        if not counts:
            return -1
        return self._index[min(counts, key=lambda name: (-counts[name], self.frequency[name], name)).casefold()]

    def outsiders(self) -> list[str]:
        """Those among the five commonest that are not labels."""
        return [name for name in self._commonest_first[:5] if name.casefold() not in self._index]
