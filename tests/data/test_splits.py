import random
import re
from collections import Counter

import pytest

from data_builder import scan


def labelled(*texts, label="joy"):
    return [{"text": text, "label": label} for text in texts]


@pytest.mark.parametrize(
    ("conversations", "sizes"),
    [(1, [1]), (2, [1, 1]), (3, [1, 1, 1]), (100, [80, 10, 10]), (10_000, [9_360, 317, 323])],
)
def test_split_sizes_are_the_papers_or_enough_for_a_small_corpus(write, build, chats, conversations, sizes):
    rows = build(write("a.jsonl", chats(conversations))).report.rows
    assert rows == dict(zip(["train", "validation", "test"], sizes, strict=False))


def test_shares_and_seed_are_options(write, build, chats):
    path = write("a.jsonl", chats(100))
    assert build(path, validation_share=0.25, test_share=0).report.rows == {"train": 75, "validation": 25}
    assert build(path, seed=1).values("response", "split") != build(path).values("response", "split")


def test_a_small_corpus_trains_on_every_label(write, build):
    threads = [labelled(f"a{i}", "b", "c", label=f"label {min(i, 8)}") for i in range(11)]
    built = build(write("a.jsonl", threads))
    assert len({row["reaction"] for row in built.rows if row["split"] == "train"}) == 9


@pytest.mark.parametrize(
    ("names", "splits"),
    [
        (["train.jsonl", "dev.jsonl", "test.jsonl"], [{"train"}, {"validation"}, {"test"}]),
        (["x_train.jsonl", "x_valid.jsonl"], [{"train", "validation"}, {"test"}]),
        (["train/a.jsonl", "test/a.jsonl"], [{"train", "validation"}, {"test"}]),
        (["valid_rare.jsonl", "test_freq.jsonl"], [{"train", "validation"}, {"test"}]),
        (["a.jsonl", "a_test.jsonl"], [{"train", "validation"}, {"test"}]),
        (["train_sent.jsonl", "dev_sent.jsonl"], [{"train", "validation"}, {"test"}]),
        (["train-00000-of-00001.jsonl", "val_data.jsonl"], [{"train", "validation"}, {"test"}]),
        (["chat with Val.jsonl", "chat with Sam.jsonl"], [{"train", "validation", "test"}] * 2),
        (["dev-support.jsonl", "train.jsonl"], [{"train", "validation", "test"}] * 2),
        (["Val.jsonl", "dev/a.jsonl", "blood test.jsonl"], [{"train", "validation", "test"}] * 3),
        (["test.jsonl"], [{"train", "validation", "test"}]),
        (["latest.jsonl", "devices.jsonl"], [{"train", "validation", "test"}] * 2),
    ],
)
def test_published_splits_are_kept(write, build, chats, tmp_path, names, splits):
    paths = [write(f"test_data/{name}", chats(100, topic=name)) for name in names]
    for inputs in (paths, tmp_path / "test_data"):
        rows = build(inputs).rows
        assert [{row["split"] for row in rows if row["context"][0].endswith(name)} for name in names] == splits
    assert build(paths, resplit=True).report.rows["train"] == 80 * len(names)


def test_duplicates_and_leaks_are_dropped_and_counted(write, build):
    files = {
        "train": [labelled("How are you?", "Fine.", "Good"), labelled("how are you", "FINE", "good!")],
        "validation": [labelled("Hi", "HOW are you", "fine!", "Oh"), labelled("a", "b", "c")],
        "test": [labelled("A.", "B.", "other"), labelled("x", "y", "z")],
    }
    built = build({split: write(f"{index}.jsonl", files[split]) for index, split in enumerate(files)})
    assert built.report.rows == {"train": 1, "validation": 2, "test": 1}
    assert built.report.dropped == {
        "duplicate": 1,
        "held out, but its last turn and reply stand in train": 1,
        "in test, but its last turn and reply stand in validation": 1,
    }


@pytest.mark.parametrize("seed", range(3))
def test_nothing_leaks_or_goes_uncounted_in_any_order_or_process_count(write, build, monkeypatch, seed):
    generator = random.Random(seed)
    phrases = [form.format(index) for index in range(25) for form in ("say {}", "Say {}!")]
    threads = [
        labelled(*generator.choices(phrases, k=generator.randint(3, 5)), label=generator.choice("ab"))
        for _ in range(300)
    ]
    threads += threads[:20]
    built = build(write("a.jsonl", threads))

    assert len(built.rows) + sum(built.report.dropped.values()) == sum(len(thread) - 2 for thread in threads)
    assert Counter(row["split"] for row in built.rows) == built.report.rows
    assert len(built.report.rows) == 3
    homes = {}
    for row in built.rows:
        exchange = tuple(re.findall(r"\d+", f"{row['context'][-1]} {row['response']}"))
        for key in (exchange, row["conversation_id"]):
            assert homes.setdefault(key, row["split"]) == row["split"]
    wholes = [(*re.findall(r"\d+", str(example[:3])), example[3]) for example in built.examples]
    assert len(set(wholes)) == len(wholes)

    generator.shuffle(threads)
    monkeypatch.setattr(scan, "_BYTES_WORTH_WORKERS", 0)
    monkeypatch.setattr(scan, "_RECORDS_PER_JOB", 7)
    again = build([write("b.jsonl", threads[:100]), write("c.jsonl", threads[100:])], num_proc=2)
    assert again.values(*built.rows[0]) == built.values(*built.rows[0])
    assert again.labels == built.labels
