"""Nothing is cut silently: text is read whole, or the result says what was left out, or the call is refused."""

from pathlib import Path

import pandas
import pytest
import tiny
import torch
from datasets import Dataset
from transformers import pipeline

from modeling_emoelicitor import EmoElicitorPipeline, as_conversation
from modeling_emoelicitor.training import EmoElicitorCollator
from modeling_emoelicitor.writing import Written

FORMAT_1 = Path(__file__).parents[1] / "sharing/format_1/llama"


@pytest.fixture(scope="module", params=[*tiny.BACKBONES, "format 1"])
def elicit(request, backbone_folder):
    if request.param == "format 1":
        return pipeline("emotion-elicitation", model=FORMAT_1, dtype=torch.float32)
    model, tokenizer = tiny.random_model(backbone_folder(request.param), **tiny.STEERABLE)
    tokenizer.init_kwargs["max_context_tokens"] = 192
    return EmoElicitorPipeline(model, tokenizer)


def test_the_end_of_a_long_reply_and_the_start_of_a_long_message_count(elicit):
    filler = " we lost the game" * 70
    assert elicit.predict("who", f"{filler} so well") != elicit.predict("who", f"{filler} your fault")
    assert elicit.predict(f"so well {filler}", "who") != elicit.predict(f"your fault {filler}", "who")
    systems = (as_conversation([filler], f"{text} {filler}") for text in ("so well", "your fault"))
    first, second = (elicit.predict(chat, "who") for chat in systems)
    assert first != second and "notice" not in first[0]


def test_text_past_the_backbones_length_is_refused(elicit):
    with pytest.raises(ValueError, match=r"Conversation 2: .* reply \d,00\d, but the backbone holds only"):
        elicit.predict(["who", "who"], ["the", " the" * 3000])


def test_dropped_turns_and_unfinished_replies_show_in_the_notice(elicit):
    chat = as_conversation(["we lost the game"] * 99)
    assert elicit.predict(chat, "who")[0]["notice"] == "older_turns_dropped"
    assert elicit.rank(chat, ["who"], "anger")[0]["notice"] == "older_turns_dropped"
    assert elicit(chat, reaction="anger", max_new_tokens=1)[0]["notice"] == "unfinished, older_turns_dropped"


def test_an_unfinished_reply_is_not_offered_beside_a_finished_one(elicit, monkeypatch):
    monkeypatch.setattr(elicit, "_write", lambda *_: [Written("that is", False), Written("who"), Written("so", False)])
    assert [result["reply"] for result in elicit("who", reaction="anger", num_replies=3, num_candidates=3)] == ["who"]


def test_older_turns_make_room_for_the_reply_on_a_short_backbone(backbone_folder):
    model, tokenizer = tiny.random_model(backbone_folder("gpt2"), **tiny.STEERABLE)
    assert tokenizer.max_context_tokens == model.config.max_positions == 1024
    turns = ["we lost the game"] * 299
    elicit = EmoElicitorPipeline(model, tokenizer)
    assert "older_turns_dropped" in elicit(as_conversation(turns), reaction="anger", num_candidates=1)[0]["notice"]
    rows = [tiny.ROWS[0] | {"context": context, "response": "who " * 99} for context in (turns, [" ".join(turns)])]
    assert model(**tiny.collate(model, tokenizer, rows)).loss.isfinite()


def test_predict_takes_columns(elicit):
    rows = [{"chat": as_conversation(row["context"]), **row} for row in tiny.ROWS[:3]]
    expected = elicit.predict([row["chat"] for row in rows], [row["response"] for row in rows])
    dataset = Dataset.from_list(rows)
    for table in (dataset, dataset.to_pandas(), pandas.DataFrame(rows, index=[7, 5, 3])):
        assert elicit.predict(table["chat"], table["response"]) == expected
        assert elicit.predict(table["context"], table["response"]) == expected
        with pytest.raises(ValueError, match="whole table"):
            elicit.predict(table, table["response"])
    with pytest.raises(ValueError, match="Reply 2 is empty or not text"):
        elicit.predict("who", pandas.Series(["the cat", None]))


def test_training_counts_the_rows_that_it_cuts(elicit):
    long = "we lost the game " * 70
    changes = [
        {},
        {"system": long},
        {"context": [long, "who"]},
        {"context": [long], "response": long},
        {"next_utterance": long},
    ]
    collator = EmoElicitorCollator(elicit.tokenizer, elicit.model.config)
    counts = collator.count_cut([tiny.ROWS[0] | change for change in changes])
    assert counts == {"rows": 3, "older_turns": 1, "last_message": 1, "reply": 1, "next_utterance": 1}
    assert long.strip() in elicit.tokenizer.decode(collator([tiny.ROWS[0] | changes[1]])["input_ids"][0])
