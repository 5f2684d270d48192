"""Which files are published splits, by their names. "chat with Val.csv" and "dev-support.csv" are not."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from .files import File

SPLIT_WORDS = {"train": "train", "training": "train", "test": "test"} | dict.fromkeys(
    ("validation", "valid", "val", "dev"), "validation"
)
_ALSO_NAMES = ("val", "dev")
_FILLERS = ("data", "dataset", "set", "split", "part", "of")


class _Clue(NamedTuple):
    word: str
    before: tuple[str, ...]  # the other words of the name
    after: tuple[str, ...]

    @property
    def is_plain(self) -> bool:
        """The word opens or closes the name, and is not a person's name as well."""
        return self.word not in _ALSO_NAMES and not (self.before and self.after)


def name_splits(files: Sequence[File]) -> None:
    """A split's word counts if it is the whole name, or if the other inputs bear it out."""
    clues = [list(_clues(file)) for file in files]
    splits_by_pattern = defaultdict(set)
    for clue in chain.from_iterable(clues):
        splits_by_pattern[clue.before, clue.after].add(SPLIT_WORDS[clue.word])
    plain_splits = {SPLIT_WORDS[clue.word] for clue in chain.from_iterable(clues) if clue.is_plain}
    stems = {tuple(_words(file.stem)) for file in files}

    def counts(clue: _Clue) -> bool:
        if len(splits_by_pattern[clue.before, clue.after]) > 1:  # dev_sent_emo beside train_sent_emo
            return True
        rest = clue.before + clue.after
        if not clue.is_plain:
            return not rest and "train" in plain_splits
        return not rest or len(plain_splits) > 1 or rest in stems

    for file, found in zip(files, clues, strict=True):
        file.split = file.split or next((SPLIT_WORDS[clue.word] for clue in found if counts(clue)), "train")


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", name)


def _clues(file: File) -> Iterator[_Clue]:
    """From the file's own name, and then from its folders and archive, as far up as the one that the user named."""
    top = (file.found_in or file.folder).parent
    folders = [part.lower() for part in Path(str(file)).parent.relative_to(top).parts]
    for name in (file.stem, *reversed(folders)):
        words = _words(name.removesuffix(".zip"))
        is_file = name == file.stem or name.endswith(".zip")  # a folder such as test_data names no split
        words = [word for word in words if not (is_file and word in _FILLERS)]
        marked = [index for index, word in enumerate(words) if word in SPLIT_WORDS]
        if len(marked) == 1 and (is_file or len(words) == 1):
            yield _Clue(words[marked[0]], tuple(words[: marked[0]]), tuple(words[marked[0] + 1 :]))
