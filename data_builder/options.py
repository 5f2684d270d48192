"""Everything that decides which rows a corpus holds."""

import codecs
import re
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import NamedTuple


class Recipe(NamedTuple):
    """The settings whose defaults depend on where the labels come from."""

    turn_words: tuple[int, int]
    context_words: tuple[int, int]
    remove_hashtags: bool
    max_repeats: int


PAPER_RECIPE = Recipe(turn_words=(6, 34), context_words=(6, 100), remove_hashtags=True, max_repeats=3)
COLUMN_RECIPE = Recipe(turn_words=(1, 1_000), context_words=(1, 10_000), remove_hashtags=False, max_repeats=0)

_MINIMUM = {"min_turns": 3, "context_turns": 1, "num_labels": 1, "max_repeats": 0, "max_malformed": 0, "seed": 0}


@dataclass(frozen=True, kw_only=True)
class Options:
    """The options of `emoelicitor build`, under the same names. `None` leaves the choice to the data.

    docs/corpus.md describes each.
    """

    format: str | None = None
    encoding: str = "utf-8"
    messages_column: str | None = None
    id_column: str | None = None
    speaker_column: str | None = None
    text_column: str | None = None
    label_column: str | None = None
    order_column: str | None = None
    ignore_turns: str | None = None
    max_malformed: int | None = None

    labels_from: str | None = None
    labels: Sequence[str] | None = None
    num_labels: int = 58

    min_turns: int = 3
    context_turns: int = 10
    turn_words: tuple[int, int] | None = None
    context_words: tuple[int, int] | None = None
    max_repeats: int | None = None
    remove_hashtags: bool | None = None
    keep_mentions: bool = False
    keep_links: bool = False
    keep_reply_emoji: bool = False

    validation_share: float | None = None
    test_share: float | None = None
    resplit: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        for name, minimum in _MINIMUM.items():
            if (value := getattr(self, name)) is not None and value < minimum:
                raise ValueError(f"{flag(name)} must be at least {minimum}, not {value}")
        for name in ("turn_words", "context_words"):
            if (limits := getattr(self, name)) is not None and not 1 <= limits[0] <= limits[1]:
                raise ValueError(f"{flag(name)} takes MIN and MAX with 1 <= MIN <= MAX, not {limits[0]} {limits[1]}")
        shares = (self.validation_share or 0, self.test_share or 0)
        if not (min(shares) >= 0 and sum(shares) < 1):
            raise ValueError("--validation-share and --test-share must be 0 or more, and add up to less than 1")
        if self.labels_from not in (None, "column", "emoji"):
            raise ValueError(f"--labels-from takes 'column' or 'emoji', not {self.labels_from!r}")
        if isinstance(self.labels, str):
            raise ValueError(f"labels takes a list of labels, not the string {self.labels!r}")
        try:
            codecs.lookup(self.encoding)
            re.compile(self.ignore_turns or "")
        except LookupError as error:
            raise ValueError(f"--encoding: {error}") from None
        except re.error as error:
            raise ValueError(f"--ignore-turns is not a regular expression: {error}") from None

    @property
    def recipe(self) -> Recipe:
        defaults = COLUMN_RECIPE if self.labels_from == "column" else PAPER_RECIPE
        return defaults._replace(**{name: v for name in Recipe._fields if (v := getattr(self, name)) is not None})

    def in_effect(self) -> dict[str, object]:
        """The options that have a value, with the recipe's defaults filled in."""
        filled = replace(self, **self.recipe._asdict())
        return {field.name: value for field in fields(self) if (value := getattr(filled, field.name)) is not None}


def flag(option: str) -> str:
    return "--" + option.replace("_", "-")
