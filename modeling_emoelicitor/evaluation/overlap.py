"""Whether a checkpoint trained on the rows that judge or test it, by the record in its provenance."""

from functools import cached_property

from datasets import DatasetDict

from ..configuration_emoelicitor import ElicitingConfig
from ..provenance import sources_of
from ..sharing.identity import SAMPLE_SIZE, corpus_checksum, row_keys
from ..training.corpus import split_for_judges


class Overlap:
    def __init__(self, corpus: DatasetDict, split: str) -> None:
        self._corpus, self._split = corpus, split

    @cached_property
    def _keys(self) -> tuple[set[str], set[str], set[str]]:
        """Of the rows that are tested on, that the judges train on, and all the others."""
        generators, judges = split_for_judges(self._corpus["train"])
        held_out = (row_keys(rows) for split, rows in self._corpus.items() if split != "train")
        return row_keys(self._corpus[self._split]), row_keys(judges), row_keys(generators).union(*held_out)

    @cached_property
    def _checksum(self) -> str:
        return corpus_checksum(self._corpus)

    def fault_of(self, config: ElicitingConfig) -> str | None:
        """Why the checkpoint's scores would be too good, as the rest of a sentence that starts with its name."""
        for run in (source["run"] for source in sources_of(config) if "run" in source):
            sample, (tested, judged, others) = set(run["sample"].split()), self._keys
            if sample & tested:
                return f"trained on rows of the {self._split} split"
            if sample & judged:
                return "trained on rows that the judges train on"
            # A sample can miss a few rows that a new build has moved to another split.
            if sample & others and len(sample) == SAMPLE_SIZE and run["corpus_checksum"] not in (None, self._checksum):
                return f"trained on another build of this corpus, which may have held rows of the {self._split} split"
        return None


def has_whole_record(config: ElicitingConfig) -> bool:
    sources = sources_of(config)
    return not any(source.get("unrecorded") or source.get("run", {}).get("sample") == "" for source in sources)
