import os
import shutil
from pathlib import Path

import pytest
from datasets import Dataset, load_dataset
from huggingface_hub import metadata_load

from data_builder import CorpusBuilder, build_corpus, corpus

FORMAT_1 = Path(__file__).with_name("format_1")


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def test_load_dataset_opens_a_corpus_and_sees_it_rebuilt(write, chats, tmp_path):
    output = tmp_path / "new" / "corpus"
    build_corpus(write("a.jsonl", chats(20)), output)
    first = load_dataset(str(output))
    assert first.num_rows == {"train": 16, "validation": 2, "test": 2}
    assert first["train"].features["reaction"].names == ["anger", "joy"]

    notes = write("new/corpus/data/notes.txt", "mine")
    build_corpus(write("a.jsonl", chats(20, topic="dogs")), output)
    assert load_dataset(str(output))["train"][0]["context"][0].endswith("dogs")
    assert notes.read_text() == "mine"
    assert len(list(output.rglob("*.parquet"))) == 3


def test_a_corpus_of_format_1_opens_and_can_be_replaced(write, chats, tmp_path):
    """format_1 was saved by release 0.1.0. Never rebuild it."""
    folder = shutil.copytree(FORMAT_1, tmp_path / "corpus")
    train = load_dataset(str(folder))["train"]
    row = train[0]
    assert len(row.pop("conversation_id")) == 16
    assert train.features["reaction"].int2str(row.pop("reaction")) == "happiness"
    assert row == {
        "context": ["I lost my keys."],
        "response": "They are in the door.",
        "next_utterance": "Found them!",
        "response_emotion": "neutral",
    }
    assert build_corpus(write("a.jsonl", chats(1)), folder).rows == {"train": 1}


def test_a_corpus_of_format_2_opens():
    """Never rebuild format_2."""
    train = load_dataset(str(FORMAT_1.with_name("format_2")))["train"]
    assert train.features["reaction"].names == ["happiness"]
    assert train.remove_columns("conversation_id").to_list() == [
        {
            "context": ["I lost my keys."],
            "response": "They are in the door.",
            "next_utterance": "",
            "reaction": 0,
            "response_emotion": "neutral",
            "system": "Be brief.",
        }
    ]


def test_the_card_records_identity_labels_options_and_terms_but_no_names(write, chats, tmp_path):
    def metadata(path, **options):
        build_corpus(path, tmp_path / "jane-doe", **options)
        assert "jane" not in (tmp_path / "jane-doe/README.md").read_text().lower()
        return metadata_load(tmp_path / "jane-doe/README.md")

    path = write("jane.jsonl", chats(9))
    first = metadata(path, license="cc-by-4.0", ignore_turns="Jane")
    record = first["emoelicitor_corpus"]
    assert (first["license"], first["emoelicitor_format"]) == ("cc-by-4.0", 2)
    assert (record["labels"], record["labels_from"], record["options"]["seed"]) == (["joy", "anger"], "column", 0)
    assert metadata(path)["emoelicitor_corpus"]["id"] == record["id"]
    assert metadata(path, seed=1)["emoelicitor_corpus"]["id"] != record["id"]
    assert metadata(path, labels=["anger", "joy"])["emoelicitor_corpus"]["id"] != record["id"]


def test_a_corpus_of_a_later_format_is_left_alone(write, chats, tmp_path):
    card = shutil.copytree(FORMAT_1, tmp_path / "corpus") / "README.md"
    card.write_bytes(card.read_bytes().replace(b"emoelicitor_format: 1", b"emoelicitor_format: 3"))
    with pytest.raises(ValueError, match="format 3, from a later release"):
        build_corpus(write("a.jsonl", chats(1)), card.parent)


@pytest.mark.parametrize("name", ["mine/README.md", "mine/data/train.parquet", "mine"])
def test_what_is_not_a_corpus_is_never_overwritten(write, chats, tmp_path, name):
    path = write("a.jsonl", chats(3))
    write(name, "---\nlicense: [\n---\n")
    before = snapshot(tmp_path)
    with pytest.raises(ValueError, match="exists and is not a corpus"):
        build_corpus(path, tmp_path / "mine")
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("output", ["corpus", "other/corpus"])
@pytest.mark.parametrize("stage", ["scan", "write_splits", "write_card"])
def test_an_interrupted_build_changes_nothing(write, chats, tmp_path, monkeypatch, stage, output):
    build_corpus(write("a.jsonl", chats(5)), tmp_path / "corpus")
    path = write("b.jsonl", chats(9))
    before = snapshot(tmp_path)
    run_stage = getattr(corpus, stage)

    def interrupted(*arguments):
        run_stage(*arguments)
        raise KeyboardInterrupt

    monkeypatch.setattr(corpus, stage, interrupted)
    with pytest.raises(KeyboardInterrupt):
        build_corpus(path, tmp_path / output)
    assert snapshot(tmp_path) == before


def test_the_card_gives_the_account_and_labels_stay_text(write, build):
    built = build(write("a.jsonl", [["a", "b", {"text": "c", "label": "```\n<b>joy\x1b[2J"}]]))
    assert "\n    Conversations read: 1\n" in built.card
    assert f"\n              1  {'█' * 30} ``` <b>joy[2J\n" in built.card


def test_the_builder_gives_the_same_rows_prepared_or_streaming(write, chats, tmp_path):
    path = write("a.jsonl", chats(20))
    build_corpus(path, tmp_path / "corpus")
    saved = load_dataset(str(tmp_path / "corpus"))
    streamed = CorpusBuilder(path).as_streaming_dataset()
    CorpusBuilder(path).download_and_prepare()
    prepared = CorpusBuilder(path).as_dataset()
    for split in ("train", "validation", "test"):
        assert list(streamed[split]) == list(prepared[split]) == list(saved[split])
        assert streamed[split].features == prepared[split].features == saved[split].features


def test_the_builders_cache_follows_content_and_options(write, chats):
    def first_turn(inputs, **options):
        builder = CorpusBuilder(inputs, **options)
        builder.download_and_prepare()
        return builder.as_dataset("train")[0]["context"][0]

    path = write("a.jsonl", chats(1, topic="#cats"))
    assert first_turn(path) == "news 0 of #cats"
    assert first_turn(path, remove_hashtags=True) == "news 0 of"
    saved = path.stat()
    os.utime(write("a.jsonl", chats(1, topic="#dogs")), ns=(saved.st_atime_ns, saved.st_mtime_ns))
    assert first_turn(path) == "news 0 of #dogs"
    for topic in ("cats", "dogs"):
        assert first_turn(Dataset.from_list(chats(1, topic))) == f"news 0 of {topic}"
