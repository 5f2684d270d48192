"""A corpus on disk: Parquet files, and a dataset card that lists them.

The files are named by their content, and the card is moved into place last. So one atomic rename replaces an earlier
corpus, and no cache can mistake the new one for it.
"""

import hashlib
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import yaml
from datasets import ClassLabel, Features, List, Value
from huggingface_hub import metadata_load

FORMAT_VERSION = 2  # format 1 has no `system` column, and never an empty `next_utterance`
SPLITS = ("train", "validation", "test")
CARD = "README.md"
DATA_FILE_GLOBS = [f"data/{split}-{'[0-9a-f]' * 16}.parquet" for split in SPLITS]

VERSION_KEY = "emoelicitor_format"
RECORD_KEY = "emoelicitor_corpus"
_STAGING_PREFIX = ".emoelicitor-build-"
_ROW_GROUP_BYTES = 32 << 20


def corpus_features(labels: list[str]) -> Features:
    return Features(
        conversation_id=Value("string"),
        context=List(Value("string")),
        response=Value("string"),
        next_utterance=Value("string"),
        reaction=ClassLabel(names=labels),
        response_emotion=Value("string"),
        system=Value("string"),
    )


def is_corpus(folder: Path) -> bool:
    return VERSION_KEY in card_metadata(folder)


def data_files(folder: Path) -> dict[str, str]:
    """The Parquet file of each split, relative to the corpus."""
    metadata = card_metadata(folder)
    if VERSION_KEY not in metadata:
        raise ValueError(f"{folder} is not a corpus")
    if metadata[VERSION_KEY] not in range(1, FORMAT_VERSION + 1):
        raise ValueError(f"{folder} has corpus format {metadata[VERSION_KEY]!r}, from a later release of emoelicitor")
    return {entry["split"]: entry["path"] for entry in metadata["configs"][0]["data_files"]}


def card_metadata(folder: Path) -> dict[str, Any]:
    try:
        return metadata_load(folder / CARD) or {}
    except (OSError, ValueError, yaml.YAMLError):  # no card, or somebody else's README
        return {}


@contextmanager
def staging(output: Path) -> Iterator[Path]:
    """An empty folder to write a corpus in, which becomes `output` if the block succeeds."""
    _replaced_files(output)
    nearest = next(folder for folder in (output, *output.absolute().parents) if folder.exists())
    with tempfile.TemporaryDirectory(prefix=_STAGING_PREFIX, dir=nearest) as scratch:
        staged = Path(scratch, "corpus")
        (staged / "data").mkdir(parents=True)
        yield staged
        replaced = _replaced_files(output)
        if not output.exists():
            output.parent.mkdir(parents=True, exist_ok=True)
            staged.rename(output)
            return
        (output / "data").mkdir(exist_ok=True)
        written = list(data_files(staged).values())
        for name in (*written, CARD):
            (staged / name).replace(output / name)
        for path in replaced - {output / name for name in written}:
            path.unlink(missing_ok=True)


def _replaced_files(output: Path) -> set[Path]:
    """The data files of the corpus at `output`. Whatever else the user keeps there stays."""
    if is_corpus(output):
        listed = {output / name for name in data_files(output).values()}
        return listed & {path for pattern in DATA_FILE_GLOBS for path in output.glob(pattern)}
    if output.exists() and (output.is_file() or any(not p.name.startswith(_STAGING_PREFIX) for p in output.iterdir())):
        raise ValueError(f"{output} exists and is not a corpus, so it is left alone. Choose another --output")
    return set()


def write_splits(folder: Path, schema: pa.Schema, batches: Iterable[tuple[str, pa.RecordBatch]]) -> dict[str, str]:
    """Write each batch to its split, and return the files of the splits that got any."""
    writers: dict[str, pq.ParquetWriter] = {}
    waiting: dict[str, list[pa.RecordBatch]] = {}
    waiting_bytes = 0

    def flush() -> None:
        for split, group in waiting.items():
            if split not in writers:
                writer = pq.ParquetWriter(folder / split, schema, use_dictionary=["reaction", "response_emotion"])
                writers[split] = stack.enter_context(writer)
            writers[split].write_table(pa.Table.from_batches(group))
        waiting.clear()

    with ExitStack() as stack:
        for split, batch in batches:
            waiting.setdefault(split, []).append(batch)
            waiting_bytes += batch.nbytes
            if waiting_bytes > _ROW_GROUP_BYTES:
                flush()
                waiting_bytes = 0
        flush()
    files = {split: f"data/{split}-{file_digest(folder / split)[:16]}.parquet" for split in SPLITS if split in writers}
    for split, name in files.items():
        (folder / split).rename(folder / name)
    return files


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
