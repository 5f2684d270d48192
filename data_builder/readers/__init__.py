"""Readers, and the choice among them.

Reading has two halves, so that several processes can share one file: a reader cuts the file into records, which is
sequential, and names the function that parses one record into conversations.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import accumulate

from datasets.utils import tqdm

from ..options import Options
from ..sources import InMemory, Source
from .arrow import read_dataset
from .entries import Thread
from .formats import FORMATS, identify_sources
from .reading import Reading, Record

__all__ = ["FORMATS", "batches", "identify_sources"]

_CHARACTERS_PER_BATCH = 1_500_000
_CHARACTERS_PER_MESSAGE = 200  # with the objects around its text


def batches(
    sources: Sequence[Source], options: Options, *, progress: bool, max_records: int
) -> Iterator[tuple[int, Reading, list[Record]]]:
    """The index of each source with its reading and a few of its records, at least once for each."""
    sizes = [source.size for source in sources]
    disable = None if progress else True
    with tqdm(total=sum(sizes), desc="Reading", unit="B", unit_scale=True, delay=1, disable=disable) as bar:

        def advance(start: int, size: int, share: float) -> None:
            bar.update(max(0, start + int(share * size) - bar.n))

        for index, (source, start) in enumerate(zip(sources, accumulate(sizes, initial=0), strict=False)):
            source.on_progress = partial(advance, start, sizes[index])
            if isinstance(source, InMemory):
                reading = read_dataset(source, options)
            else:
                reading = FORMATS[source.format].read(source, options)
            batch: list[Record] = []
            characters = 0
            for record in reading.records:
                batch.append(record)
                if type(content := record[1]) is str:
                    characters += len(content)
                elif isinstance(content, Thread):
                    characters += sum([len(entry.text or "") + _CHARACTERS_PER_MESSAGE for entry in content.entries])
                if len(batch) == max_records or characters > _CHARACTERS_PER_BATCH:
                    yield index, reading, batch
                    batch, characters = [], 0
            yield index, reading, batch
            source.on_progress(1)
