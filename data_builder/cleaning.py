"""Clean one turn's text.

A search with a regular expression costs far more than `in`, so most patterns stand behind a cheap test.
"""

import hashlib
import html
import html.entities
import re
import string
import unicodedata

from .options import Options

LINK_PLACEHOLDER = "[link]"
EMAIL_PLACEHOLDER = "[email]"

_ENTITY = re.compile(r"&(?:#[0-9]{1,7}|#[xX][0-9a-fA-F]{1,6}|([a-zA-Z0-9]+));")
# Colour codes, controls that are not white space, lone surrogates, byte-order marks and zero-width spaces.
_UNPRINTABLE = re.compile("\x1b\\[[0-9;]*m|[\0-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\ud800-\udfff\ufeff\u200b]")
_PATH = r"[\w\-.~:/?#\[\]@!$&'()*+,;=%|]*[\w/=#]"
_LINK = rf"(?i:https?://|ftp://|\bwww\.){_PATH}|(?<![\w.@-])(?:[\w-]++\.)+[a-z]{{2,}}/{_PATH}"
_EMAIL = r"(?<![\w.+%-])[\w.+%-]++@[\w-]+(?:\.[\w-]+)+"
_ADDRESS = re.compile(f"({_LINK})|({_EMAIL})")
_INNER_AT = re.compile(r"@(?<=[\w.+%-]@)")
_MENTION = re.compile(r"@(?<![A-Za-z0-9]@)\w+(?:@\w+|[.-][a-z0-9]\w*)*")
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
        self.keep_links = options.keep_links
        self.keep_mentions = options.keep_mentions
        self.remove_hashtags = recipe.remove_hashtags
        self.max_repeats = recipe.max_repeats
        too_many = r"\1" * recipe.max_repeats + "+"
        self.repeated_character = re.compile(rf"(\D){too_many}")
        self.repeated_emoji = re.compile(f"([^\0-\x7f][\ufe0f\U0001f3fb-\U0001f3ff]){too_many}")

    def __call__(self, text: str) -> str:
        if not text.isprintable():
            text = printable(text)
        if "/" in text or "ww." in text or "WW." in text or ("@" in text and _INNER_AT.search(text)):
            pieces = _ADDRESS.split(text)  # prose, link, e-mail, prose, ...
            pieces[::3] = map(self._clean_prose, pieces[::3])
            if not self.keep_links:
                pieces[1::3] = [link and LINK_PLACEHOLDER for link in pieces[1::3]]
                pieces[2::3] = [email and EMAIL_PLACEHOLDER for email in pieces[2::3]]
            text = "".join(filter(None, pieces))
        else:
            text = self._clean_prose(text)
        text = text.strip()
        return " ".join(text.split()) if "  " in text else text

    def _clean_prose(self, text: str) -> str:
        if "@" in text and not self.keep_mentions:
            text = _MENTION.sub("", _MARKUP_MENTION.sub("", text) if "<@" in text else text)
        if "#" in text and self.remove_hashtags:
            text = _HASHTAG.sub("", text)
        if self.max_repeats:
            text = self.repeated_character.sub(self._shorten, text)
            if not text.isascii():
                text = self.repeated_emoji.sub(self._shorten, text)
        return text

    def _shorten(self, match: re.Match[str]) -> str:
        return match[1] * self.max_repeats
