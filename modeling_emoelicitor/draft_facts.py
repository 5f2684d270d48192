"""Whether a rewording says what a draft says.

The check compares words, so it is quick and needs no model. Where it is in doubt it refuses: that costs one candidate
of many, while a changed fact would be sent to someone.
"""

import re
import unicodedata
from collections.abc import Iterable
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from .draft_words import (
    ALSO_PLAIN_WORDS,
    BOUNDS,
    BRUSH_OFFS,
    COURTESIES,
    DOUBTS,
    FUNCTION_WORDS,
    NEGATIONS,
    NUMBERS,
    OPENERS,
    PLEASANTRIES,
    SHORT_FORMS,
    TIMES,
    UNITS,
    YES,
)

MIN_KEPT_SHARE = 0.6  # of the draft's content words
MAX_NEW_WORDS, NEW_WORDS_SHARE = 2, 0.2  # more in a longer draft, and none around bare figures
STEM_LETTERS = 5

_CONTRACTIONS = {
    r"\bcan'?t\b|\bcannot\b": "can not",
    r"\bwon'?t\b": "will not",
    r"\b(do|does|did|is|are|was|were|has|have|had|could|would|should|must|need|ai)n'?t\b": r"\1 not",
    r"\b(it|that|there|here|he|she|what|who)'s\b": r"\1 is",
    r"'(?:s|re|ve|ll|d|m)\b": "",
    r"(?<=\d) ?([ap])\.?m\b": r" \1.m",
    r"(?<=\d)(?:st|nd|rd|th|[:.]00)\b|(?<=\d),(?=\d{3}\b)": "",
    r"([$€£]) ?(\d+(?:[.,]\d+)?)": r"\2 \1",
}
# An address, a signed or compound number or code, a word, or a sign.
_TOKEN = re.compile(
    r"(?<![\w+-])[\w+-]+(?:(?:[.@]|:?/+)[\w?=&#%~+-]+)+|(?<![\w-])-\d+|\w*\d\w*(?:[:,]\d+)*|\w+|[^\w\s]|\n"
)
_SENTENCE_ENDS = frozenset(".!?:\n")
_CLAUSE_ENDS = _SENTENCE_ENDS | {*",;–—", "but", "so", "and", "because", "until", "as", "if", "unless"}
_GRAMMAR = FUNCTION_WORDS | NEGATIONS
_COMMON = _GRAMMAR | COURTESIES | YES | DOUBTS | BOUNDS.keys()


class Word(NamedTuple):
    stem: str
    kind: str  # "number", "time", "unit", "name", "content", or "common" for one that carries no fact


def plain(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).replace("’", "'")
    for pattern, replacement in _CONTRACTIONS.items():
        text = re.sub(pattern, replacement, text, flags=re.IGNORECASE)
    return text


def stem_of(word: str) -> str:
    without_ending = re.sub(r"(?<=\w{3})(?:ing|ed|ly|ies|es|e|y|(?<!s)s)$", "", word)
    return re.sub(r"(?<=\w{2})(\w)\1$", r"\1", without_ending)[:STEM_LETTERS]


def _classify(token: str, opens_sentence: bool) -> tuple[str, str]:
    """The form in which to compare a token, and its kind."""
    word = token.casefold()
    if word not in ALSO_PLAIN_WORDS or (token[0].isupper() and not (opens_sentence and word == "may")):
        word = SHORT_FORMS.get(word, word)
        for kind, known in (("time", TIMES), ("unit", UNITS)):
            if (singular := word.removesuffix("s")) in known:
                return singular, kind
    if word in NUMBERS or any(map(str.isdigit, word)):
        return str(NUMBERS.get(word, word)), "number"
    if word in _GRAMMAR and (opens_sentence or not token.istitle() or word == "i"):
        return word, "common"
    may_be_name = not (opens_sentence and (word in _COMMON or word in OPENERS or word.endswith(("ing", "ly"))))
    if (token != token.lower() and may_be_name) or (len(word) > 1 and not word.isalpha()):
        return word, "name"
    return (word, "common") if word in _COMMON or not word.isalpha() else (stem_of(word), "content")


class Statement:
    """A text as clauses of words, without the phrases that only set its tone."""

    FACTS = ("number", "time", "unit", "name", "content")

    def __init__(self, text: str) -> None:
        text = BRUSH_OFFS.sub(",", PLEASANTRIES.sub(",", plain(text)))
        self.clauses: list[list[Word]] = [[]]
        opens_sentence = True
        for token, following in pairwise([*_TOKEN.findall(text), "."]):
            stem, kind = _classify(token, opens_sentence)
            if token.casefold() == "one" and not self._counts(following):
                stem, kind = "one", "common"
            if token.casefold() in _CLAUSE_ENDS:
                self.clauses.append([])
            if stem[0].isalnum() or kind == "number":
                self.clauses[-1].append(Word(stem, kind))
            opens_sentence = token in _SENTENCE_ENDS or (opens_sentence and not token[0].isalnum())
        self.words = [word for clause in self.clauses for word in clause]

    def _counts(self, following: str) -> bool:
        """Whether "one" is a number here, as in "one week" and "at one", and not in "the blue one"."""
        before = self.clauses[-1][-1].stem if self.clauses[-1] else ""
        return before in ("at", "by", "only", "just") or (following.isalpha() and following not in FUNCTION_WORDS)

    def of_kind(self, *kinds: str) -> list[str]:
        return [word.stem for word in self.words if word.kind in kinds]

    @cached_property
    def stems(self) -> set[str]:
        """A name at the start of a sentence may be a plain word elsewhere, so each word stands in both forms."""
        return {form for word in self.words for form in (word.stem, stem_of(word.stem))}

    def has_any(self, words: Iterable[str]) -> bool:
        return any(word.stem in words for word in self.words if word.kind == "common")

    @cached_property
    def answer(self) -> str | None:
        """The yes or no with which the text opens, if any. Thanks and apologies may come first."""
        for clause in self.clauses:
            stems = {word.stem for word in clause}
            if stems & NEGATIONS:
                return "no"
            if stems & YES and len(clause) <= 2:
                return "yes"
            if any(word.kind != "common" for word in clause) and not stems & {"sorry", "thank", "thanks", "apologize"}:
                break
        return None

    def pairs(self) -> Iterable[tuple[Word, Word]]:
        """Neighbouring words, across articles."""
        return (pair for clause in self.clauses for pair in pairwise(w for w in clause if w.stem not in ("the", "a")))

    def bounds(self) -> set[tuple[str, str]]:
        return {
            (BOUNDS[before.stem], word.stem)
            for before, word in self.pairs()
            if before.stem in BOUNDS and word.kind in ("number", "time", "unit")
        }

    def senses(self) -> set[tuple[str, bool]]:
        """Each word that carries a fact, and whether its clause is negated."""
        senses = set()
        for clause in self.clauses:
            negated = any(word.stem in NEGATIONS for word in clause)
            senses |= {(word.stem, negated) for word in clause if word.kind != "common"}
        return senses

    def owned_by(self, *owners: str) -> set[str]:
        return {word.stem for before, word in self.pairs() if before.stem in owners and word.kind != "common"}


def fault_in(rewording: str, draft: str, answered: str = "") -> str | None:
    """What a rewording loses, changes or adds, if anything. It may repeat what the `answered` message says."""
    new, old, context = Statement(rewording), Statement(draft), Statement(answered)
    return _in_details(new, old, context) or _in_answer(new, old) or _in_content(new, old, context)


def _in_details(new: Statement, old: Statement, context: Statement) -> str | None:
    for kind in ("number", "time", "unit", "name"):
        kept = new.of_kind(kind)
        for stem in old.of_kind(kind):
            if stem not in kept and not (kind == "name" and stem_of(stem) in new.of_kind("content")):
                return f"loses the {kind} {stem}"
        known = old.stems | context.stems
        for stem in new.of_kind(kind):
            if stem not in known and not (kind == "name" and stem_of(stem) in known):
                return f"adds the {kind} {stem}"
    for kind in ("number", "time"):
        remaining = iter(new.of_kind(kind))
        if not all(stem in remaining for stem in dict.fromkeys(old.of_kind(kind))):
            return f"puts the {kind}s in another order"
    for number, counted in old.pairs():
        is_amount = number.kind == "number" and counted.kind in ("unit", "content")
        if is_amount and not any({number.stem, counted.stem} <= {w.stem for w in clause} for clause in new.clauses):
            return f"changes what {number.stem} counts"
    old_bounds, bounded = old.bounds(), old.stems
    if changed := old_bounds - new.bounds() or {b for b in new.bounds() - old_bounds if b[1] in bounded}:
        return f"changes the bound on {min(changed)[1]}"
    return None


def _in_answer(new: Statement, old: Statement) -> str | None:
    if new.has_any(NEGATIONS) != old.has_any(NEGATIONS):
        return "loses or adds a negation"
    if (new.answer == "no") != (old.answer == "no") or (old.answer == "yes") > (new.answer == "yes"):
        return "changes the yes or no"
    if new.answer == "yes" and old.answer is None:
        return "adds a yes"
    if old.has_any(DOUBTS) and not new.has_any(DOUBTS):
        return "loses a doubt or a condition"
    senses = new.senses()
    for stem, negated in old.senses() - senses:
        if (stem, not negated) in senses:
            return f"turns {stem} into its opposite"
    return None


def _in_content(new: Statement, old: Statement, context: Statement) -> str | None:
    for clause in old.clauses:
        said = {stem_of(word.stem) for word in clause if word.kind != "common"}
        if said and 2 * len(said & new.stems) < len(said):
            return f"loses the part about {min(said - new.stems)}"
    content = set(old.of_kind("content"))
    everything = {stem_of(word.stem) for word in old.words if word.kind != "common"}
    if len(everything & new.stems) < MIN_KEPT_SHARE * len(everything):
        return "keeps too few of the draft's words"
    added = set(new.of_kind("content")) - old.stems - context.stems
    if len(added) > min(MAX_NEW_WORDS, len(content)) + NEW_WORDS_SHARE * len(content):
        return f"adds {', '.join(sorted(added))}"
    mine, theirs = old.owned_by("my", "our"), old.owned_by("your") | context.owned_by("my")
    if swapped := new.owned_by("my", "our") & (theirs - mine) or new.owned_by("your") & (mine - theirs):
        return f"changes whose {min(swapped)} it is"
    return None
