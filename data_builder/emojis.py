"""Find, name and remove emoji.

The tables come from the `emoji` library. Its own tokenizer takes a Python step for each character, so text is first cut
into non-ASCII runs, and the few distinct runs are looked at once each.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

import emoji

# The labels of MojiTalk (Zhou and Wang, 2018), from which the paper takes its 58.
MOJITALK = (
    "😁😂😄😅😉😊😋😎😍😘☺😐😑😏😣😪😫😴😌😜😒😓😔😕😖😞😤😢😭😩😬😳"
    "😡😠😷😈💀🙈🙊🙅💁💪✌✋👌👍👊👏🙌🙏👀❤💔💕💖💙💜💟✨♥🎶🎧🔫💯"
)

_JOINER = "\u200d"
_KEYCAP = "\u20e3"
_STYLE = "\ufe0e\ufe0f\U0001f3fb-\U0001f3ff"  # presentation selectors and skin tones
_VARIATION = re.compile(f"[{_STYLE}]|{_JOINER}[♀♂]")

# The last entry wins, so each emoji is named by its shortest fully-qualified form: no tone, no gender.
_NAMES = {
    bare: form
    for form in sorted(emoji.EMOJI_DATA, key=lambda form: len(form.replace("\ufe0f", "")), reverse=True)
    if emoji.EMOJI_DATA[form]["status"] == emoji.STATUS["fully_qualified"] and (bare := _VARIATION.sub("", form))
}
_PICTURES = "".join(sorted({form[0] for form in emoji.EMOJI_DATA if not form[0].isascii()}))
_ELEMENT = (
    f"(?:[\U0001f1e6-\U0001f1ff]{{1,2}}|[#*0-9]\ufe0f*{_KEYCAP}|[{_PICTURES}{_STYLE}])"
    f"[{_STYLE}{_KEYCAP}\U000e0020-\U000e007f]*"
)
_SEQUENCE = re.compile(f"{_JOINER}?{_ELEMENT}(?:{_JOINER}+{_ELEMENT})*{_JOINER}*")
_SIGNS = frozenset(_PICTURES + "\ufe0e\ufe0f" + _KEYCAP)
_RUN = re.compile("[^\0-\x7f][^\0-\x7f]*")  # spelled out, `re` skips ahead to the first character; with + it does not
_CLOSING_PUNCTUATION = re.compile(r"[.,!?)]")
_CLOSE_UP = "\0"  # never in cleaned text
_RUN_WITH_KEYCAP = re.compile("[#*0-9]?[^\0-\x7f]+")


def emoji_name(text: str) -> str | None:
    """The label for an emoji in any of its forms, or None if `text` is not exactly one emoji."""
    return _NAMES.get(_VARIATION.sub("", text))


def find_emoji(text: str) -> tuple[str, ...]:
    """The name of each emoji in `text`, repeats included."""
    if text.isascii():
        return ()
    runs = _runs(text).findall(text)
    if len(runs) == 1:
        return _emoji_in_run(runs[0])
    return tuple([name for run in runs for name in _emoji_in_run(run)])


def strip_emoji(text: str) -> str:
    if text.isascii():
        return text
    stripped = " ".join(_runs(text).sub(_run_without_emoji, text).split())
    return stripped.replace(f" {_CLOSE_UP}", "").replace(_CLOSE_UP, "") if _CLOSE_UP in stripped else stripped


def _runs(text: str) -> re.Pattern[str]:
    return _RUN_WITH_KEYCAP if _KEYCAP in text else _RUN


@lru_cache(maxsize=1 << 16)
def _emoji_in_run(run: str) -> tuple[str, ...]:
    if _SIGNS.isdisjoint(run):
        return ()
    return tuple(name for sequence in _SEQUENCE.findall(run) for name in _names(sequence.strip(_JOINER)))


def _names(sequence: str) -> Iterator[str]:
    if name := emoji_name(sequence):
        yield name
    else:  # joined, but no emoji of its own: the reader saw the parts
        yield from filter(None, map(emoji_name, sequence.split(_JOINER)))


def _run_without_emoji(match: re.Match[str]) -> str:
    """An emoji between two words stood for a space, but one before punctuation leaves no gap."""
    stripped = _blank_emoji(match[0])
    if stripped.endswith(" ") and _CLOSING_PUNCTUATION.match(match.string, match.end()):
        return stripped + _CLOSE_UP
    return stripped


@lru_cache(maxsize=1 << 16)
def _blank_emoji(run: str) -> str:
    return _SEQUENCE.sub(" ", run)
