"""Text for a terminal."""

import io
import sys
import unicodedata


def printable(text: str) -> str:
    """Spells out control characters other than the newline, so that text cannot drive the terminal."""
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cs") and c != "\n" else c for c in text)


def write_utf8() -> None:
    """On Windows a pipe or file would get the locale's code page, which has no emoji."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
