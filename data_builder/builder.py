"""The corpus as a `datasets` builder, for use without an output folder."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import datasets
import emoji
import phonenumbers
import pyarrow.parquet as pq
from datasets.fingerprint import Hasher
from filelock import FileLock

from .corpus import build_corpus, settings_with
from .files import File
from .sources import Inputs, find_sources
from .storage import data_files, file_digest, is_corpus


class CorpusBuilder(datasets.GeneratorBasedBuilder):
    """`download_and_prepare()` then `as_dataset()`, or `as_streaming_dataset()`, give the rows of `build_corpus`.

    Labels, duplicates and splits depend on the whole corpus, so streaming too reads the inputs once before the first
    row. The arguments are those of [`build_corpus`], with `cache_dir` in place of `output`.
    """

    def __init__(self, inputs: Inputs, *, cache_dir: str | None = None, num_proc: int = 1, **options: Any) -> None:
        self.inputs, self.num_proc, self.options = inputs, num_proc, options
        self.fingerprint = _fingerprint(inputs, options)
        super().__init__(cache_dir=cache_dir, dataset_name="emoelicitor", config_id=f"default-{self.fingerprint}")
        self.corpus_dir = os.path.join(os.path.dirname(self.cache_dir), "corpus")

    def _info(self) -> datasets.DatasetInfo:
        return datasets.DatasetInfo(description="Conversations labelled with the reaction that each reply got.")

    def _split_generators(self, dl_manager: object) -> list[datasets.SplitGenerator]:
        folder = Path(self.corpus_dir)
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"):
            if not is_corpus(folder):
                if _fingerprint(self.inputs, self.options) != self.fingerprint:
                    raise ValueError("the inputs have changed since this builder was made: make a new one")
                build_corpus(self.inputs, folder, num_proc=self.num_proc, **self.options)
        paths = {split: str(folder / name) for split, name in data_files(folder).items()}
        self.info.features = datasets.Features.from_arrow_schema(pq.read_schema(paths["train"]))
        return [datasets.SplitGenerator(split, gen_kwargs={"path": path}) for split, path in paths.items()]

    def _generate_examples(self, path: str) -> Iterator[tuple[int, dict[str, Any]]]:  # type: ignore[override]
        with pq.ParquetFile(path) as file:
            yield from enumerate(row for batch in file.iter_batches(1_000) for row in batch.to_pylist())


def _fingerprint(inputs: Inputs, options: dict[str, Any]) -> str:
    """Of the content, since a modification time can survive a change; and of this package, which shapes the rows."""
    sources, _ = find_sources(inputs)
    paths = {source.path for source in sources if isinstance(source, File)}
    paths |= {
        label_file for folder in {path.parent for path in paths} for label_file in folder.glob("dialogues_emotion*")
    }
    contents = [file_digest(path) for path in (*sorted(paths), *sorted(Path(__file__).parent.rglob("*.py")))]
    names = [(s.split, str(s) if isinstance(s, File) else s.dataset._fingerprint) for s in sources]
    labeller = options.get("labeller")
    settings = settings_with(labeller, {name: value for name, value in options.items() if name != "labeller"})
    labeller_key = Hasher.hash(getattr(labeller, "cache_key", None) or labeller)
    return Hasher.hash(repr((contents, names, settings, labeller_key, emoji.__version__, phonenumbers.__version__)))
