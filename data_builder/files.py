"""A file on disk or in a zip archive, perhaps compressed, and its text."""

import bz2
import gzip
import io
import lzma
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import IO, Any

_DECOMPRESSORS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_READ_ERRORS = (OSError, EOFError, KeyError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
_CHUNK_CHARACTERS = 1 << 16


@dataclass(eq=False)
class File:
    path: Path
    archive: zipfile.ZipFile | None = None  # shared, since opening one reads the list of all its members
    member: str = ""
    found_in: Path | None = None  # the folder or archive that the user named; None if they named this file
    split: str = ""
    format: str = ""
    parts: list["File"] = field(default_factory=list)  # the further files of a chat that is exported in several
    directory: "File | None" = None  # the export's list of its users
    on_progress: Callable[[float], object] = float  # is told the share that has been read
    _is_utf8: bool | None = None

    def __str__(self) -> str:
        return f"{self.path}/{self.member}" if self.member else str(self.path)

    @property
    def name(self) -> str:
        return PurePosixPath(self.member).name if self.member else self.path.name

    @property
    def folder(self) -> Path:
        return Path(str(self)).parent

    @property
    def suffix(self) -> str:
        """The suffix under any compression: ".csv" for "Chats.CSV.gz"."""
        return self._uncompressed_name.suffix

    @property
    def stem(self) -> str:
        return self._uncompressed_name.stem

    @property
    def _uncompressed_name(self) -> PurePosixPath:
        name = PurePosixPath(self.name.lower())
        return name.with_suffix("") if name.suffix in _DECOMPRESSORS else name

    @property
    def named_by_user(self) -> bool:
        return self.found_in is None

    @property
    def size(self) -> int:
        return self.archive.getinfo(self.member).file_size if self.archive else self.path.stat().st_size

    def sibling(self, name: str) -> "File":
        if self.member:
            return File(self.path, self.archive, str(PurePosixPath(self.member).with_name(name)))
        return File(self.path.with_name(name))

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        with self._open() as (content, _):
            yield content

    def lines(self, encoding: str) -> Generator[str, None, None]:
        with self._text(encoding) as (text, note_progress):
            for number, line in enumerate(text, 1):
                if not number % 1024:
                    note_progress()
                yield line.removeprefix("\ufeff")  # on any line, since files get concatenated

    def chunks(self, encoding: str) -> Generator[str, None, None]:
        """The text in pieces of bounded size, for files that may be one long line."""
        with self._text(encoding) as (text, note_progress):
            yield text.read(_CHUNK_CHARACTERS).removeprefix("\ufeff")
            while chunk := text.read(_CHUNK_CHARACTERS):
                note_progress()
                yield chunk

    def head(self, encoding: str, chunks: int = 1) -> list[str]:
        """The first lines, of which the last may be cut off."""
        with closing(self.chunks(encoding)) as text:
            return "".join(chunk for _, chunk in zip(range(chunks), text, strict=False)).split("\n")

    @contextmanager
    def _open(self) -> Iterator[tuple[IO[bytes], Callable[[], object]]]:
        decompress = _DECOMPRESSORS.get(Path(self.name).suffix.lower())
        try:
            size = max(self.size, 1)
            with self.archive.open(self.member) if self.archive else self.path.open("rb") as raw:
                yield decompress(raw) if decompress else raw, lambda: self.on_progress(raw.tell() / size)
        except _READ_ERRORS as error:
            raise ValueError(f"{self} cannot be read: {error}") from None

    @contextmanager
    def _text(self, encoding: str) -> Iterator[tuple[IO[str], Callable[[], object]]]:
        """`encoding` is for the files that are not UTF-8, so that one build can read both kinds."""
        if encoding != "utf-8" and self._is_utf8 is None:
            # UTF-16 and ISO 2022 can pass for UTF-8, but then hold NUL or escape sequences.
            self._is_utf8 = self._first_line_with(("\0", "\x1b$"), "utf-8") is None
        encoding = "utf-8" if self._is_utf8 else encoding
        try:
            with self._open() as (content, note_progress), io.TextIOWrapper(content, encoding) as text:
                yield text, note_progress
        except UnicodeError:
            raise ValueError(
                f"{self}, line {self._first_line_with((), encoding) or 1}: not {encoding} text. Name its encoding, as "
                "in --encoding cp1252 or --encoding utf-16"
            ) from None

    def _first_line_with(self, signs: tuple[str, ...], encoding: str) -> int | None:
        """The first line that holds one of `signs` or is not in `encoding`."""
        line = 1
        with self.open() as content, io.TextIOWrapper(content, encoding) as text:
            try:
                while piece := text.readline(_CHUNK_CHARACTERS):
                    if any(sign in piece for sign in signs):
                        return line
                    line += piece.endswith("\n")
            except UnicodeError as error:
                return line + (
                    error.object.count(b"\n", 0, error.start) if isinstance(error, UnicodeDecodeError) else 0
                )
        return None
