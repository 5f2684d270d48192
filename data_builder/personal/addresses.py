"""Links and e-mail addresses."""

import re

_PATH = r"[\w\-.~:/?#\[\]@!$&'()*+,;=%|]*[\w/=#]"
_HOST_CHARACTER = "[A-Za-z0-9À-ɏ_-]"
_HOST_START = r"(?<![A-Za-z0-9À-ɏ_.@-])|(?<=\.\.)"
_SUBDOMAINS = rf"(?:{_HOST_START})(?:{_HOST_CHARACTER}++\.){{1,8}}"
_TAIL = rf"(?::\d{{2,5}}\b)?(?:[/?#]{_PATH})?"
# Without a path, only endings that are seldom the next sentence's first word, as in "thanks.it works".
_COMMON_ENDING = (
    r"(?:(?:co|com|org|net|gov|ac|edu)\.[a-z]{2}|com|COM|org|net|edu|gov|io|info|biz|dev|app|xyz|uk|de|fr|nl|ru|ch|eu"
    r"|ca|au|br|jp|cn|ly|gg|tv)(?![A-Za-z0-9À-ɏ'’]|-\w|[\w.+-]{0,64}@)"
)
_LINK = "|".join(
    [
        rf"(?i:https?|(?<![a-z0-9+])(?![a-z]{{0,15}}https?:)[a-z][a-z0-9+]{{1,15}})://(?:[^\s/]{{1,200}}@)?{_PATH}",
        rf"(?i:\bwww\.){_PATH}",
        rf"(?<![^\s(<\"'])(?!(?i:e?-?mail\w*|contact|to|from|cc|address):)[\w.-]++:[^\s/@]{{1,200}}@[\w.-]*\w{_TAIL}",
        rf"{_SUBDOMAINS}{_COMMON_ENDING}{_TAIL}",
        rf"{_SUBDOMAINS}[a-z]{{2,}}(?=/\S|\?[\w-]+=|:\d{{2,5}}/)(?::\d+)?[/?]{_PATH}",
        rf"(?<![\w.])\d{{1,3}}(?:\.\d{{1,3}}){{3}}(?=:\d\d|/[A-Za-z]){_TAIL}",
    ]
)
_EMAIL = r"(?<![\w.+%-])[\w.+%-]++@[\w-]+(?:\.[\w-]+)*\.[^\W\d_]{2,}"
_ADDRESS = re.compile(f"({_LINK})|({_EMAIL})")
_WORD_WITH_ADDRESS = re.compile(r"[.:](?:(?<=\w\.)\w|//|(?<=\w:)\S{1,200}@)")


def split_addresses(text: str) -> list[str] | None:
    """Prose, link or None, e-mail address or None, prose and so on; or None if there is no address.

    The full pattern is slow, so it sees only the words that a quick one picks.
    """
    if "." not in text and ":" not in text:
        return None
    pieces, done, position = [], 0, 0
    while hint := _WORD_WITH_ADDRESS.search(text, position):
        end = text.find(" ", hint.start())
        position = len(text) if end < 0 else end
        for found in _ADDRESS.finditer(text, text.rfind(" ", 0, hint.start()) + 1, position):
            pieces += [text[done : found.start()], found[1], found[2]]
            done = found.end()
    return [*pieces, text[done:]] if pieces else None
