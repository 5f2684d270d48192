"""Find the files behind the inputs."""

import os
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, TypeAlias

from datasets import Dataset

from .files import File
from .split_names import SPLIT_WORDS
from .storage import SPLITS, data_files, is_corpus

Input: TypeAlias = str | os.PathLike[str] | Dataset
Inputs: TypeAlias = Input | Sequence[Input] | Mapping[str, Input | Sequence[Input]]

_DATA_SUFFIXES = (".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".txt", ".parquet", ".xlsx", ".xlsm", ".xls", ".ods")
_NOT_CONVERSATIONS = re.compile(r"readme|licen[cs]e|dialogues_(act|emotion|topic)|~\$", re.IGNORECASE)
EXPORT_AS_JSON = "Telegram, Messenger, Instagram and Discord chats must be exported as JSON, not as HTML or text"


@dataclass
class InMemory:
    dataset: Dataset
    split: str = "train"
    named_by_user: bool = True
    on_progress: Callable[[float], object] = float
    format: str = "dataset"

    def __str__(self) -> str:
        return self.name

    @property
    def name(self) -> str:
        return f"the {self.split} dataset"

    @property
    def size(self) -> int:
        return self.dataset.data.nbytes


Source = File | InMemory


def find_sources(inputs: Inputs) -> tuple[list[Source], list[str]]:
    """The sources to read, and the names of the files in folders and archives that hold no conversations."""
    groups: Iterable[tuple[str | None, Any]] = inputs.items() if isinstance(inputs, Mapping) else [(None, inputs)]
    sources: dict[object, Source] = {}
    passed_over: list[str] = []
    for key, group in groups:
        split = "" if key is None else _split_of_key(str(key))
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


def _split_of_key(key: str) -> str:
    splits = {SPLIT_WORDS[word] for word in re.findall("[a-z]+", key.lower()) if word in SPLIT_WORDS}
    if len(splits) != 1:
        raise ValueError(f"{key!r} does not name a split: use {', '.join(SPLITS)}")
    return splits.pop()


def _files(path: Path, passed_over: list[str]) -> list[File]:
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist")
    if not path.is_dir() and not path.is_file():
        raise ValueError(f"{path} is a pipe or a device, and inputs are read more than once: save it to a file")
    if path.is_file() and path.suffix.lower() != ".zip":
        return [File(path)]
    if is_corpus(path):
        return [File(path / name, found_in=path, split=split) for split, name in data_files(path).items()]
    files = []
    for file in _walk(path) if path.is_dir() else _members(path):
        if any(part.startswith((".", "__MACOSX")) for part in PurePosixPath(file.member).parts):
            continue
        file.found_in = path
        if file.suffix in _DATA_SUFFIXES and not _NOT_CONVERSATIONS.match(file.name):
            files.append(file)
        elif not file.name.startswith("dialogues_emotion"):  # read along with its dialogues
            passed_over.append(file.name)
    if not files:
        hint = f". {EXPORT_AS_JSON}" if any(name.endswith(".html") for name in passed_over) else ""
        raise ValueError(f"{path} holds no file of conversations ({', '.join(_DATA_SUFFIXES)}){hint}")
    return files


def _walk(folder: Path) -> Iterator[File]:
    if is_corpus(folder):  # the output of an earlier build, kept among its inputs
        return
    for path in sorted(folder.iterdir()):
        if path.name.startswith((".", "__MACOSX")):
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
