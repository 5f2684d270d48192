import json
from itertools import count

import datasets
import pyarrow.parquet as pq
import pytest

from data_builder import build_corpus
from data_builder.storage import data_files


@pytest.fixture(autouse=True)
def private_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / ".cache")
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)


@pytest.fixture
def write(tmp_path):
    """Write text or bytes as they are, and a list as JSON Lines."""

    def write(name, content):
        if isinstance(content, list):
            content = "".join(json.dumps(record) + "\n" for record in content)
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def chats():
    """`number` different three-turn conversations, labelled on the last turn."""

    def chats(number, topic="cats"):
        return [
            {
                "messages": [
                    {"role": "user", "content": f"news {index} of {topic}"},
                    {"role": "assistant", "content": f"reply {index}"},
                    {"role": "user", "content": "oh", "label": ["joy", "anger"][index % 2]},
                ]
            }
            for index in range(number)
        ]

    return chats


class Built:
    def __init__(self, folder, report):
        self.report = report
        self.rows = []
        for split, name in data_files(folder).items():
            table = pq.read_table(folder / name)
            self.labels = datasets.Features.from_arrow_schema(table.schema)["reaction"].names
            self.rows += [row | {"split": split, "reaction": self.labels[row["reaction"]]} for row in table.to_pylist()]
        self.card = (folder / "README.md").read_text(encoding="utf-8")

    def values(self, *columns):
        return sorted(tuple(row[column] for column in columns) for row in self.rows)

    @property
    def examples(self):
        return self.values("context", "response", "next_utterance", "reaction")


@pytest.fixture
def build(tmp_path):
    numbers = count()

    def build(inputs, **options):
        folder = tmp_path / f"corpus-{next(numbers)}"
        return Built(folder, build_corpus(inputs, folder, **options))

    return build
