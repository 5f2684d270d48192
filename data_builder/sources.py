"""Find the files behind the inputs, and open them."""

import bz2
import gzip
import io
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, TypeAlias

from datasets import Dataset

from .storage import SPLITS, is_corpus

Input: TypeAlias = str | os.PathLike[str] | Dataset
Inputs: TypeAlias = Input | Sequence[Input] | Mapping[str, Input | Sequence[Input]]

_DECOMPRESSORS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_DATA_SUFFIXES = (".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".txt")
_NOT_CONVERSATIONS = re.compile(r"readme|licen[cs]e|dialogues_(act|emotion|topic)", re.IGNORECASE)
_SPLIT_WORDS = {"training": "train", "valid": "validation", "val": "validation", "dev": "validation"} | {
    split: split for split in SPLITS
}


@dataclass
class File:
    """A file on disk, or a member of a zip archive."""

    path: Path
    archive: zipfile.ZipFile | None = None  # shared, since opening one reads the list of all its members
    member: str = ""
    split: str = "train"
    named_by_user: bool = False
    share_read: float = 0.0

    def __str__(self) -> str:
        return f"{self.path}/{self.member}" if self.member else str(self.path)

    @property
    def name(self) -> str:
        return PurePosixPath(self.member).name if self.member else self.path.name

    @property
    def size(self) -> int:
        return self.archive.getinfo(self.member).file_size if self.archive else self.path.stat().st_size

    def sibling(self, name: str) -> "File":
        if self.member:
            return File(self.path, self.archive, str(PurePosixPath(self.member).with_name(name)))
        return File(self.path.with_name(name))

    def lines(self, encoding: str) -> Generator[str, None, None]:
        decompress = _DECOMPRESSORS.get(Path(self.name).suffix.lower())
        number = 0
        try:
            size = max(self.size, 1)
            with (
                self.archive.open(self.member) if self.archive else self.path.open("rb") as raw,
                io.TextIOWrapper(decompress(raw) if decompress else raw, encoding) as text,
            ):
                for number, line in enumerate(text, 1):
                    if not number % 1024:
                        self.share_read = raw.tell() / size
                    yield line.removeprefix("\ufeff")  # on any line, since files get concatenated
        except UnicodeError as error:
            if isinstance(error, UnicodeDecodeError):
                number += error.object.count(b"\n", 0, error.start)
            raise ValueError(
                f"{self}, line {number + 1}: not {encoding} text. Name its encoding, as in --encoding cp1252 or "
                "--encoding utf-16"
            ) from None
        except (OSError, EOFError, KeyError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
            raise ValueError(f"{self} cannot be read: {error}") from None


@dataclass
class InMemory:
    dataset: Dataset
    split: str = "train"
    named_by_user: bool = True
    share_read: float = 0.0

    def __str__(self) -> str:
        return self.name

    @property
    def name(self) -> str:
        return f"the {self.split} dataset"

    @property
    def size(self) -> int:
        return self.dataset.data.nbytes


Source = File | InMemory


def data_suffix(name: str) -> str:
    """The suffix under any compression: ".csv" for "Chats.CSV.gz"."""
    path = PurePosixPath(name.lower())
    return (path.with_suffix("") if path.suffix in _DECOMPRESSORS else path).suffix


def find_sources(inputs: Inputs) -> tuple[list[Source], list[str]]:
    """The sources to read, and the names of the files in folders and archives that hold no conversations."""
    groups: Iterable[tuple[str | None, Any]] = inputs.items() if isinstance(inputs, Mapping) else [(None, inputs)]
    sources: dict[object, Source] = {}
    passed_over: list[str] = []
    for key, group in groups:
        split = None if key is None else _split_named(str(key))
        if key is not None and split is None:
            raise ValueError(f"{key!r} does not name a split: use {', '.join(SPLITS)}")
        for item in [group] if isinstance(group, str | os.PathLike | Dataset) else group:
            if isinstance(item, Dataset):
                sources[len(sources)] = InMemory(item, split or "train")
                continue
            for file in _files(Path(item).expanduser(), passed_over):
                file.split = split or file.split
                sources.setdefault((file.path.resolve(), file.member, split), file)
    # DailyDialog ships all its dialogues in one file, beside the splits that hold them again.
    if any(source.name == "dialogues_train.txt" for source in sources.values()):
        for identity, source in list(sources.items()):
            if source.name == "dialogues_text.txt":
                passed_over.append(sources.pop(identity).name)
    if not sources:
        raise ValueError("no input was given")
    return list(sources.values()), passed_over


def _files(path: Path, passed_over: list[str]) -> list[File]:
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist")
    if not path.is_dir() and not path.is_file():
        raise ValueError(f"{path} is a pipe or a device, and inputs are read more than once: save it to a file")
    if path.is_file() and path.suffix.lower() != ".zip":
        unnamed = path.parent.name if path.parent.name in SPLITS else "train"
        return [File(path, split=_split_named(path.name) or unnamed, named_by_user=True)]
    files = []
    for file in _walk(path) if path.is_dir() else _members(path):
        place = (path.name, *file.path.relative_to(path).parts, *PurePosixPath(file.member).parts)
        if any(part.startswith((".", "__MACOSX")) for part in place[1:]):
            continue
        if data_suffix(file.name) in _DATA_SUFFIXES and not _NOT_CONVERSATIONS.match(file.name):
            by_folder = (_SPLIT_WORDS.get(part.lower()) for part in reversed(place))
            file.split = next(
                filter(None, (_split_named(file.name), *by_folder, _split_named(file.path.name))), "train"
            )
            files.append(file)
        elif not file.name.startswith("dialogues_emotion"):  # read along with its dialogues
            passed_over.append(file.name)
    if not files:
        raise ValueError(f"{path} holds no file of conversations ({', '.join(_DATA_SUFFIXES)})")
    return files


def _walk(folder: Path) -> Iterator[File]:
    if is_corpus(folder):
        return
    for path in sorted(folder.iterdir()):
        if path.name.startswith("."):
            continue
        if path.is_dir():
            yield from _walk(path)
        elif path.suffix.lower() == ".zip":
            yield from _members(path)
        else:
            yield File(path)


def _members(path: Path) -> list[File]:
    try:
        archive = zipfile.ZipFile(path)
        return [File(path, archive, name) for name in sorted(archive.namelist()) if not name.endswith("/")]
    except zipfile.BadZipFile as error:
        raise ValueError(f"{path} cannot be read: {error}") from None


def _split_named(name: str) -> str | None:
    splits = {_SPLIT_WORDS[word] for word in re.findall("[a-z]+", name.lower()) if word in _SPLIT_WORDS}
    return splits.pop() if len(splits) == 1 else None
