"""Everything that decides which rows a corpus holds."""

import codecs
import re
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import NamedTuple


class Recipe(NamedTuple):
    """The settings whose defaults depend on the kind of input."""

    turn_words: tuple[int, int]
    context_words: tuple[int, int]
    remove_hashtags: bool
    max_repeats: int


PAPER_RECIPE = Recipe(turn_words=(6, 34), context_words=(6, 100), remove_hashtags=True, max_repeats=3)
WIDE_RECIPE = Recipe(turn_words=(1, 1_000), context_words=(1, 10_000), remove_hashtags=False, max_repeats=0)

NO_COLUMN = "none"

_MINIMUM = {"min_turns": 3, "context_turns": 1, "num_labels": 1, "max_repeats": 0, "max_malformed": 0, "seed": 0}
_CHOICES = {"labels_from": ("column", "emoji", "model"), "date_order": ("dmy", "mdy", "ymd")}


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
    role_column: str | None = None
    text_column: str | None = None
    label_column: str | None = None
    order_column: str | None = None
    message_id_column: str | None = None
    reply_to_column: str | None = None
    date_order: str | None = None
    max_silence: float | None = None
    replier: str | Sequence[str] | None = None
    ignore_turns: str | None = None
    max_malformed: int | None = None

    labels_from: str | None = None
    labels: Sequence[str] | None = None
    num_labels: int = 58
    min_confidence: float | None = None

    min_turns: int = 3
    context_turns: int = 10
    turn_words: tuple[int, int] | None = None
    context_words: tuple[int, int] | None = None
    max_repeats: int | None = None
    remove_hashtags: bool | None = None
    keep_personal_data: bool = False
    keep_mentions: bool = False
    keep_links: bool = False
    keep_reply_emoji: bool = False

    validation_share: float | None = None
    test_share: float | None = None
    resplit: bool = False
    seed: int = 0

    license: str | None = None

    def __post_init__(self) -> None:
        for name, minimum in _MINIMUM.items():
            if (value := getattr(self, name)) is not None and value < minimum:
                raise ValueError(f"{flag(name)} must be at least {minimum}, not {value}")
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in (None, *choices):
                raise ValueError(f"{flag(name)} takes {' or '.join(map(repr, choices))}, not {value!r}")
        for name in ("turn_words", "context_words"):
            if (limits := getattr(self, name)) is not None and not 1 <= limits[0] <= limits[1]:
                raise ValueError(f"{flag(name)} takes MIN and MAX with 1 <= MIN <= MAX, not {limits[0]} {limits[1]}")
        shares = (self.validation_share or 0, self.test_share or 0)
        if not (min(shares) >= 0 and sum(shares) < 1):
            raise ValueError("--validation-share and --test-share must be 0 or more, and add up to less than 1")
        if self.max_silence is not None and not self.max_silence > 0:
            raise ValueError(f"--max-silence takes hours above 0, not {self.max_silence}")
        if self.min_confidence is not None and not 0 <= self.min_confidence <= 1:
            raise ValueError(f"--min-confidence takes a number from 0 to 1, not {self.min_confidence}")
        if self.label_column not in (None, NO_COLUMN) and self.labels_from in ("emoji", "model"):
            other = "--labeller" if self.labels_from == "model" else "--labels-from emoji"
            raise ValueError(f"--label-column and {other} both say where labels come from: pass one of them")
        if self.license is not None and not re.fullmatch(r"[a-z0-9][a-z0-9.+-]*", self.license):
            raise ValueError(f"--license takes the Hub's id of a licence, such as cc-by-4.0, not {self.license!r}")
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
    def repliers(self) -> frozenset[str]:
        names = [self.replier] if isinstance(self.replier, str) else self.replier or ()
        return frozenset(" ".join(name.casefold().split()) for name in names)

    @property
    def recipe(self) -> Recipe:
        return self._over(WIDE_RECIPE if self.labels_from in ("column", "model") else PAPER_RECIPE)

    def with_defaults(self, recipe: Recipe) -> "Options":
        return replace(self, **self._over(recipe)._asdict())

    def in_effect(self) -> dict[str, object]:
        """The options that have a value, with the recipe's defaults filled in."""
        filled = self.with_defaults(self.recipe)
        return {field.name: value for field in fields(self) if (value := getattr(filled, field.name)) is not None}

    def _over(self, defaults: Recipe) -> Recipe:
        return defaults._replace(**{name: v for name in Recipe._fields if (v := getattr(self, name)) is not None})


def flag(option: str) -> str:
    return "--" + option.replace("_", "-")
