"""Text for a terminal."""

import unicodedata


def printable(text: str) -> str:
    """Spells out control characters other than the newline, so that text cannot drive the terminal."""
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in ("Cc", "Cs") and c != "\n" else c for c in text)
