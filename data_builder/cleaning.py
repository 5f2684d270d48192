"""Clean one turn's text.

A search with a regular expression costs far more than `in`, so most patterns stand behind a cheap test.
"""

import hashlib
import html
import html.entities
import re
import string
import unicodedata
from collections import Counter
from collections.abc import Callable
from functools import partial

from .options import Options
from .personal import replace_names, replace_numbers, split_addresses

_ENTITY = re.compile(r"&(?:#[0-9]{1,7}|#[xX][0-9a-fA-F]{1,6}|([a-zA-Z0-9]+));")
# Colour codes, controls that are not white space, lone surrogates, byte-order marks and zero-width spaces.
_UNPRINTABLE = re.compile("\x1b\\[[0-9;]*m|[\0-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\ud800-\udfff\ufeff\u200b]")
_TIME_OR_PRICE = r"\d{1,4}(?i:[ap]m?|h\d*|k|ish|c|x|ea|uhr|st|nd|rd|th)?\b|(?:noon|midnight|home|work)\b"
_MENTION = re.compile(rf"@(?<![A-Za-z0-9]@)(?!{_TIME_OR_PRICE})\w+(?:@\w+|[.-][a-z0-9]\w*)*")
_MARKUP_MENTION = re.compile(r"<@[!&]?\w+(?:\|[^<>]*)?>")  # as Slack and Discord export them
_HASHTAG = re.compile(r"#(?<!\w#)\d*[^\W\d]\w*(?:#\w+)*")
_ASCII_NOISE = (string.punctuation + string.whitespace).encode()
_OTHER_NOISE = re.compile(r"[^\0-\x7f](?<!\w)")


def unescape(text: str) -> str:
    """Resolve HTML entities and compose accents. `html.unescape` alone would turn "rock&notes" into "rock¬es"."""
    return unicodedata.normalize("NFC", _ENTITY.sub(_entity, text) if "&" in text else text)


def _entity(match: re.Match[str]) -> str:
    return html.entities.html5.get(f"{match[1]};", match[0]) if match[1] else html.unescape(match[0])


def printable(text: str) -> str:
    """`text` on one line, with nothing that a terminal would obey or UTF-8 could not hold."""
    return " ".join((text if text.isprintable() else _UNPRINTABLE.sub("", text)).split())


def comparable(text: str) -> bytes:
    """`text` without case, spaces, punctuation or emoji, unless that is all there is."""
    folded = text.casefold()
    letters = folded if folded.isascii() else _OTHER_NOISE.sub("", folded)
    return letters.encode().translate(None, _ASCII_NOISE) or folded.encode()


def digest(content: bytes) -> bytes:
    return hashlib.blake2b(content, digest_size=8).digest()


class Cleaner:
    def __init__(self, options: Options) -> None:
        recipe = options.recipe
        self.keep_personal_data = options.keep_personal_data
        self.keep_links = options.keep_links or options.keep_personal_data
        self.keep_mentions = options.keep_mentions or options.keep_personal_data
        self.remove_hashtags = recipe.remove_hashtags
        self.max_repeats = recipe.max_repeats
        too_many = r"\1" * recipe.max_repeats + "+"
        self.repeated_character = re.compile(rf"(\D){too_many}")
        self.repeated_emoji = re.compile(f"([^\0-\x7f][\ufe0f\U0001f3fb-\U0001f3ff]){too_many}")
        self.replaced: Counter[str] = Counter()  # personal data, by kind
        self._plain_labels: set[tuple[str, frozenset[str]]] = set()

    def __call__(self, text: str, people: frozenset[str] = frozenset()) -> str:
        return self._clean(text, people, self._turn_prose)

    def system(self, text: str, people: frozenset[str]) -> str:
        """A system message keeps its lines and its Markdown."""
        return "\n".join(self._clean(line, people, self._personal_prose) for line in text.splitlines()).strip()

    def label(self, label: str, people: frozenset[str] = frozenset()) -> str:
        if (label, people) in self._plain_labels:
            return label
        cleaned = self._clean(label, people, partial(self._personal_prose, in_label=True)) or "[name]"
        if cleaned == label:
            self._plain_labels.add((label, people))
        return cleaned

    def _clean(self, text: str, people: frozenset[str], clean_prose: Callable[[str, frozenset[str]], str]) -> str:
        if not text.isprintable():
            text = printable(text)
        if pieces := split_addresses(text):
            pieces[::3] = [clean_prose(prose, people) for prose in pieces[::3]]
            for start, kind in () if self.keep_links else ((1, "link"), (2, "email")):
                self.replaced[kind] += sum(map(bool, pieces[start::3]))
                pieces[start::3] = [address and f"[{kind}]" for address in pieces[start::3]]
            text = "".join(filter(None, pieces))
        else:
            text = clean_prose(text, people)
        text = text.strip()
        return " ".join(text.split()) if "  " in text else text

    def _personal_prose(self, text: str, people: frozenset[str], in_label: bool = False) -> str:
        if "@" in text and not self.keep_mentions:
            for pattern in (_MARKUP_MENTION, _MENTION) if "<@" in text else (_MENTION,):
                text, mentions = pattern.subn("", text)
                self.replaced["mention"] += mentions
        if self.keep_personal_data:
            return text
        text = replace_numbers(text, self.replaced)
        return replace_names(text, people, self.replaced, in_label=in_label) if people else text

    def _turn_prose(self, text: str, people: frozenset[str]) -> str:
        text = self._personal_prose(text, people)
        if "#" in text and self.remove_hashtags:
            text = _HASHTAG.sub("", text)
        if self.max_repeats:
            text = self.repeated_character.sub(self._shorten, text)
            if not text.isascii():
                text = self.repeated_emoji.sub(self._shorten, text)
        return text

    def _shorten(self, match: re.Match[str]) -> str:
        return match[1] * self.max_repeats
