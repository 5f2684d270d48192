"""Walk through a JSON document of any size, holding one value at a time and knowing its line."""

import json
import re
from collections.abc import Iterator
from typing import Any

from ..files import File
from .reply_trees import TOO_DEEP

DECODER = json.JSONDecoder(strict=False)  # people type tabs into strings
MAX_VALUE_CHARACTERS = 50_000_000
TOO_LARGE = object()

_SMALL_CHARACTERS = 2_000_000
_LONGEST_TOKEN = 40  # a value that ends or fails this close to the end of the buffer may only be cut off
_NOT_SPACE = re.compile(r"[^\s\ufeff]")


class JsonStream:
    def __init__(self, file: File, encoding: str) -> None:
        self._file, self._chunks = file, file.chunks(encoding)
        self._buffer, self._position = "", 0
        self._line, self._counted = 1, 0
        self._looked: tuple[Any, int] | None = None

    def close(self) -> None:
        self._chunks.close()

    @property
    def line(self) -> int:
        """That of the next value."""
        self.peek()
        self._count_lines()
        return self._line

    def peek(self) -> str:
        """The next character that is not white space, or "" at the end."""
        while (found := _NOT_SPACE.search(self._buffer, self._position)) is None:
            self._position = len(self._buffer)
            if not self._read_more():
                return ""
        self._position = found.start()
        return found[0]

    def look(self, limit: int = _SMALL_CHARACTERS) -> Any:
        """The next value, without passing it, or TOO_LARGE."""
        self.peek()
        while self._looked is None:
            try:
                value, end = DECODER.raw_decode(self._buffer, self._position)
            except json.JSONDecodeError as error:
                offset = error.pos - self._position
                is_cut = error.pos >= len(self._buffer) - _LONGEST_TOKEN or error.msg.startswith("Unterminated")
                if is_cut and len(self._buffer) - self._position > limit:
                    return TOO_LARGE
                if not is_cut or not self._read_more():
                    self._position += offset
                    raise self.error(
                        f"not valid JSON ({error.msg.removesuffix(' at').removesuffix(' starting')})"
                    ) from None
            except RecursionError:
                raise self.error(TOO_DEEP) from None
            except ValueError as error:  # a number of thousands of digits
                raise self.error(f"not valid JSON ({error})") from None
            else:
                length = end - self._position
                if end < len(self._buffer) - _LONGEST_TOKEN or not self._read_more():
                    self._looked = value, length
        return self._looked[0]

    def take(self) -> tuple[Any, str]:
        """The next value, and its text."""
        self.look(MAX_VALUE_CHARACTERS)
        if self._looked is None:
            raise self.error(f"a record is longer than the limit of {MAX_VALUE_CHARACTERS:,} characters")
        (value, length), start = self._looked, self._position
        self._advance(length)
        return value, self._buffer[start : start + length]

    def skip(self) -> None:
        if self.look() is not TOO_LARGE or self.peek() not in "[{":
            self.take()
        else:
            for _ in self.items() if self.peek() == "[" else self.keys():
                self.skip()

    def documents(self) -> Iterator[None]:
        """Stops before each value at the top level. Like `items` and `keys`, it leaves that value to the caller."""
        while self.peek():
            yield
            self._passes(",")

    def items(self) -> Iterator[None]:
        return self._members("[", "]")

    def keys(self) -> Iterator[str]:
        for _ in self._members("{", "}"):
            key = self.take()[0] if self.peek() == '"' else None
            if key is None or not self._passes(":"):
                raise self.error("not valid JSON (Expecting a quoted name and ':')")
            yield key

    def error(self, cause: str) -> ValueError:
        self._count_lines()
        return ValueError(f"{self._file}, line {self._line}: {cause}")

    def _members(self, opening: str, closing: str) -> Iterator[None]:
        if not self._passes(opening):
            raise self.error(f"expected {opening!r}")
        is_first = True
        while not self._passes(closing):
            if not is_first and not self._passes(","):
                raise self.error(f"not valid JSON (Expecting ',' or {closing!r})")
            is_first = False
            yield

    def _passes(self, character: str) -> bool:
        if found := self.peek() == character:
            self._advance(1)
        return found

    def _advance(self, characters: int) -> None:
        self._position += characters
        self._looked = None

    def _count_lines(self) -> None:
        self._line += self._buffer.count("\n", self._counted, self._position)
        self._counted = self._position

    def _read_more(self) -> bool:
        """Doubles what is unread, so that decoding a long value again and again stays linear."""
        self._count_lines()
        pieces, added = [self._buffer[self._position :]], 0
        while added <= len(pieces[0]) and (chunk := next(self._chunks, None)) is not None:
            pieces.append(chunk)
            added += len(chunk)
        self._buffer, self._position, self._counted = "".join(pieces), 0, 0
        return added > 0
