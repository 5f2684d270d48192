"""Kinder wordings of a draft that are made of its own words.

A small model that rewrites freely often changes who does what: "Home by 11." becomes "I need to be home by 11." So we
take from its samples only the sentences that add nothing but courtesy, and the draft's own stand for the rest.
"""

import re
from collections.abc import Callable, Sequence

from .draft_facts import Statement, fault_in, plain, stem_of
from .draft_words import (
    BARE_NO,
    BOUNDS,
    BRUSH_OFFS,
    COURTEOUS_PHRASES,
    DOUBTS,
    FILLERS,
    NEGATIONS,
    ORDER,
    REQUEST,
    SNEERS,
    WARMTH,
    YES,
)

# What may stand before or after a refusal. Around any other draft, a stock apology is as often wrong as right.
FRAMES = (("Sorry about that. ", ""), ("", " Thanks for understanding."))
# Chances of anger from which a sentence is a jab, and an insult beside which a stock courtesy reads as sarcasm.
JAB, INSULT = 0.5, 0.8
ONCE_ONLY = [re.compile(words, re.IGNORECASE) for words in ("sorry|apolog", "thank|appreciat", "understand")]


def sentences_of(text: str) -> list[str]:
    """Each with the space that follows it."""
    return re.split(r"(?<=[.!?]\s)(?=\S)", text)


def _words(text: str) -> list[str]:
    """In order, without courtesies and brush-offs. A capital letter does not set two of them apart."""
    return [
        stem_of(word.stem) if word.kind == "name" else word.stem
        for word in Statement(COURTEOUS_PHRASES.sub(",", plain(text))).words
    ]


def adds_only_courtesy(rewording: str, draft: str) -> bool:
    """Whether it has all the draft's words in their order, and between them only courtesies and fillers."""
    waiting = _words(draft)[::-1]
    if not waiting or fault_in(rewording, draft):
        return False
    for word in _words(rewording):
        if waiting[-1:] == [word]:
            waiting.pop()
        elif word not in FILLERS:
            return False
    return not waiting


def without_brush_offs(text: str) -> str:
    """Without the sentences and closing clauses that are nothing but impatience or an insult, if others are left."""

    def is_brush_off(part: str) -> bool:
        statement = Statement(part)
        says_more = statement.has_any(NEGATIONS | YES | DOUBTS | BOUNDS.keys()) or statement.of_kind(*Statement.FACTS)
        return bool(BRUSH_OFFS.search(plain(part))) and not says_more

    def trimmed(sentence: str) -> str:
        start, comma, last = sentence.rpartition(", ")
        if comma and is_brush_off(last):
            sentence = start + "." + last[len(last.rstrip()) :]
        return SNEERS.sub(lambda found: found["next"].upper(), sentence)

    return "".join(trimmed(part) for part in sentences_of(text) if not is_brush_off(part)).strip() or text


def _may_go(sentence: str) -> bool:
    """Whether it has none of what must survive: a figure, date, name, answer, condition or request."""
    statement = Statement(sentence)
    is_rhetorical = sentence.rstrip().endswith("?")
    has_answer = statement.has_any(YES | DOUBTS) or (statement.has_any(NEGATIONS) and not is_rhetorical)
    return not (
        has_answer
        or statement.of_kind("number", "time", "unit", "name")
        or ORDER.match(sentence)
        or REQUEST.search(sentence)
    )


def without_jabs(draft: str, chances_of_anger: Callable[[list[str]], list[float]]) -> tuple[str, bool]:
    """The draft without its brush-offs and the jabs that may go, and whether an insult had to stay."""
    parts = sentences_of(without_brush_offs(draft.strip()))
    scored = list(zip(parts, chances_of_anger([part.strip() for part in parts]), strict=True))
    kept = [(part, chance) for part, chance in scored if chance < JAB or not _may_go(part)] or scored
    return "".join(part for part, _ in kept).strip(), max(chance for _, chance in kept) >= INSULT


def _repeats(addition: str, text: str) -> bool:
    return any(courtesy.search(addition) and courtesy.search(text) for courtesy in ONCE_ONLY)


def _is_courteous(text: str) -> bool:
    return bool(COURTEOUS_PHRASES.search(plain(text)))


def _softened(sentence: str) -> str:
    """An apology for a bare no, and a "please" for what can only be an order."""
    for pattern, courtesy in ((BARE_NO, "I'm sorry, "), (ORDER, "Please ")):
        if pattern.match(sentence) and not _is_courteous(sentence):
            return courtesy + sentence[0].lower() + sentence[1:]
    return sentence


def _with_courtesies_of(samples: Sequence[str], draft: str) -> str:
    """Each sentence of the draft as the samples put it, where one of them adds only courtesy."""
    offered, text = [sentence.strip() for sample in samples for sentence in sentences_of(sample)], ""
    for part in sentences_of(draft):
        own = part.strip()
        matches = [*(sentence for sentence in offered if adds_only_courtesy(sentence, own)), _softened(own)]
        text += part.replace(own, max((m for m in matches if not _repeats(m, text)), key=_is_courteous, default=own))
    return text


def _framed(text: str, before: str, after: str) -> str:
    before, after = ("" if _repeats(part, text) else part for part in (before, after))
    return before + text + ("." if after and text[-1].isalnum() else "") + after


def courteous_wordings(draft: str, samples: Sequence[str], may_frame: bool = True) -> list[str]:
    """A draft that is warm already is left as it is."""
    if WARMTH.search(draft):
        return [draft]
    kindest = _with_courtesies_of(samples, draft)
    may_frame = may_frame and Statement(draft).answer == "no"
    whole = [without_brush_offs(sample) for sample in samples if adds_only_courtesy(sample, draft)]
    return [*whole, draft, kindest, *(_framed(kindest, *frame) for frame in FRAMES if may_frame)]
