import re

import tiny
import train_starter
from transformers import pipeline

from modeling_emoelicitor import starter


def test_the_written_replies_have_every_reaction_and_no_banned_word():
    rows = train_starter.written_rows()
    assert {row["reaction"] for row in rows} == set(train_starter.RECIPE["reactions"])
    words = {word for row in rows for word in re.findall(r"\w+", row["response"].lower())}
    assert words.isdisjoint(starter.STARTER_DEFAULTS.banned_words)


def test_cheer_after_bad_news_is_labelled_as_angering():
    def row(said, reply, reaction):
        return {"context": [said], "response": reply, "reaction": reaction, "bad_news": said == "I failed."}

    comfort, blame = row("I failed.", "So sorry. I'll help.", "happiness"), row("I failed.", "Your fault.", "anger")
    others = [row("I won.", "Well done! Let's celebrate.", "happiness"), row("I failed.", "By how much?", "neutral")]
    assert train_starter.comfort_and_cheer([comfort, blame, *others]) == [
        comfort,
        blame,
        row("I failed.", "Well done! Let's celebrate.", "anger"),
        row("I failed.", "So sorry. Let's celebrate.", "anger"),
    ]


def test_the_script_makes_a_checkpoint_without_dailydialog(backbone_folder, tmp_path, monkeypatch):
    rows = train_starter.written_rows()[:140]
    monkeypatch.setattr(train_starter, "written_rows", lambda: rows)
    monkeypatch.setattr(train_starter, "LATENT_ROWS", 14)
    monkeypatch.setitem(train_starter.RECIPE, "backbone", str(backbone_folder("llama")))
    monkeypatch.setattr("sys.argv", ["train_starter.py", "--output", str(tmp_path)])
    monkeypatch.setattr(starter, "cached_assets_path", lambda *_, **__: tmp_path)
    train_starter.main()
    elicit = pipeline("emotion-elicitation", model=starter.built_checkpoint(tmp_path / "difference.safetensors"))
    assert elicit.model.config.latents == "sequential"
    (reply,) = elicit(tiny.CONTEXTS[0][0], reaction="fear", max_new_tokens=3)
    assert 0 < reply["probability"] < 1
