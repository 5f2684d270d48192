"""The names of a conversation's people, where its text mentions them."""

import re
import unicodedata
from collections import Counter
from functools import lru_cache
from itertools import pairwise

from ..words import NOT_NAMES, WORD_NAMES

PLACEHOLDER = "[name]"

_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"  # where a name does not end with a space
_LETTER = rf"(?:[^\W_{_UNSPACED}]|[\u0900-\u0963\u0970-\u0dff])"
_WORD = re.compile(rf"{_LETTER}+")
_HANDLE = re.compile(rf"(?<![@\w]){_LETTER}+(?:[._-]+{_LETTER}+)+")
_UNSPACED_NAME = re.compile(rf"[{_UNSPACED}]{{2,}}")
_ACCENT = re.compile("[\u0300-\u036f]")
_DIGITS = re.compile(r"\d+")
_SENTENCE_END = re.compile(r"(?:^|[.!?…:]|[^\0-\u2500])[\s\"“(]*$")
_GOES_ON_AS_A_WORD = re.compile(
    r" (?:i|you|u|we|he|she|it|they|the|a|an|that|this|there|so|my|your|me|us|not|to|do|be|all|of|luck|morning|night|"
    r"birthday|idea)\b",
    re.IGNORECASE,
)
_SEVERAL = re.compile(r"\[name\](?:[ '’-]\[name\])+")
_ASCII_WORD = re.compile("[a-z0-9]{2,}")
_FEW_WORDS = 24


class _Names:
    """A given name or a handle counts in any letter case. Other parts, and names that are words, need a capital."""

    def __init__(self, people: frozenset[str]) -> None:
        self._any_case: set[str] = set()
        self._capitalised: set[str] = set()
        self._pairs: set[tuple[str, str]] = set()
        self._handles: set[str] = set()
        self._unspaced: list[str] = []
        for name in people:
            self._add(name.partition("@")[0] or name[1:])
        self._all = self._any_case | self._capitalised
        self._unspaced.sort(key=lambda name: (-len(name), name))

    def _add(self, name: str) -> None:
        if not name.isascii():
            for part in _UNSPACED_NAME.findall(name):
                self._unspaced += [part, part[1:]] if len(part) == 3 and not "\u3040" <= part[0] <= "\u30ff" else [part]
        folded = _folded(name)
        words = _WORD.findall(folded)
        parts = [word for word in words if len(stem := _DIGITS.sub("", word)) > 1 and stem not in NOT_NAMES]
        if not parts:
            return
        self._capitalised.update(parts)
        if len(words) > 1 and " " not in name and ("_" in name or not name.istitle()):
            self._handles.add(folded)
        elif parts[0] not in WORD_NAMES and len(parts[0]) > 2:
            self._any_case.add(parts[0])
        self._pairs.update(pairwise(parts))

    def replace(self, text: str, counts: Counter[str], in_label: bool) -> str:
        original = text
        for name in self._unspaced if not text.isascii() else ():
            text = text.replace(name, PLACEHOLDER)
        if not self._all.isdisjoint(_WORD.findall(_folded(text))):
            if self._handles:
                text = _HANDLE.sub(lambda match: PLACEHOLDER if _folded(match[0]) in self._handles else match[0], text)
            text = self._replace_words(text, in_label)
        if text != original:
            text = _SEVERAL.sub(PLACEHOLDER, text)
            counts["name"] += max(0, text.count(PLACEHOLDER) - original.count(PLACEHOLDER))
        return text

    def _replace_words(self, text: str, in_label: bool) -> str:
        words = list(_WORD.finditer(text))
        folded = ["", *(_folded(word[0]) for word in words), ""]
        pieces, done = [], 0
        for index, word in enumerate(words):
            before, name, after = folded[index : index + 3]
            if name not in self._all or text[word.start() - 1 : word.start()] in ("@", "["):
                continue
            is_full_name = (before, name) in self._pairs or (name, after) in self._pairs
            if is_full_name or name in self._any_case or not _is_plain_word(word, name, in_label):
                pieces += [text[done : word.start()], PLACEHOLDER]
                done = word.end()
        return "".join([*pieces, text[done:]])


def replace_names(text: str, people: frozenset[str], counts: Counter[str], *, in_label: bool = False) -> str:
    """Most turns name nobody, and a search for a few words shows that before the names are taken apart."""
    if words := _few_words(people):
        folded = _folded(text)
        for word in words:
            if word in folded:
                break
        else:
            return text
    return _names(people).replace(text, counts, in_label)


@lru_cache(maxsize=64)
def _few_words(people: frozenset[str]) -> list[str]:
    names = " ".join(people).lower()
    words = _ASCII_WORD.findall(names) if names.isascii() else []
    return words if len(words) <= _FEW_WORDS else []


_names = lru_cache(maxsize=64)(_Names)


def _is_plain_word(word: re.Match[str], name: str, in_label: bool) -> bool:
    """Such as "will", or the first word of "Will you come?"."""
    if word[0].islower():
        return True
    text, start = word.string, word.start()
    opens_sentence = _SENTENCE_END.search(text, max(0, start - 4), start)
    return name in WORD_NAMES and bool(in_label or (opens_sentence and _GOES_ON_AS_A_WORD.match(text, word.end())))


def _folded(text: str) -> str:
    """Without case or accents."""
    folded = text.casefold()
    return folded if unicodedata.is_normalized("NFD", folded) else _ACCENT.sub("", unicodedata.normalize("NFD", folded))
