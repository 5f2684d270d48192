"""Chats as people type or paste them: "Sam: hey", perhaps with a time before or after the name."""

import re
from collections.abc import Iterable

_TIME = r"(?=[^\])]*\d[:.]\d\d)[^\])\n]{4,40}"
_SPEAKER_LINE = re.compile(
    rf"\s*(?P<stamp>[\[(]{_TIME}[\])] ?|\d[\d./-]{{4,10}},? \d\d?[:.]\d\d[^-–\n]{{0,12}} [-–] |\d\d?:\d\d(?::\d\d)? )?"
    rf"\**(?P<name>[^\W_][\w.'’ -]{{0,39}}?|\+\d[\d ()-]{{6,20}})\**(?: ?[\[(]{_TIME}[\])])?"
    r" ?(?::(?!//|[-()/DPp](?:\s|$)|(?<=\d:)\d)|：)\**\s*(?P<text>.*)"
)
_HEADING = re.compile(
    r"also|answer|btw|edit|e\.?g\.?|example|fyi|link|nb|note|option|p?p\.?s\.?|question|re|reason|reminder|step|"
    r"subject|summary|tip|tldr|total|update|warning",
    re.IGNORECASE,
)
_PARTICLES = frozenset({"al", "bin", "da", "de", "del", "der", "di", "la", "le", "van", "von"})


def speaker_line(line: str) -> tuple[str, str] | None:
    """The speaker and the text, if the line opens with a name and not with a phrase such as "One more thing:"."""
    match = _SPEAKER_LINE.match(line.replace("\u200e", ""))
    if match is None:
        return None
    words = match["name"].split()
    is_name = (
        len(words) <= 4
        and not match["name"].isdigit()
        and not _HEADING.fullmatch(words[0])
        and not any(word.islower() and word not in _PARTICLES for word in words[1:])
    )
    return (" ".join(words), match["text"]) if is_name or match["stamp"] else None


def parse_transcript(lines: Iterable[str]) -> list[tuple[str, str]]:
    """The speaker and text of each message. What stands before the first name has the speaker ""."""
    spellings: dict[str, str] = {}
    messages: list[tuple[str, list[str]]] = [("", [])]
    for line in lines:
        if said := speaker_line(line):
            messages.append((spellings.setdefault(said[0].casefold(), said[0]), [said[1]]))
        else:
            messages[-1][1].append(line.rstrip())
    return [(speaker, text) for speaker, parts in messages if (text := "\n".join(parts).strip())]
