"""Checkpoints and corpora of released formats open whole. The fixtures are never rebuilt."""

import json
import shutil
from pathlib import Path

import pytest
import tiny
import torch
from processes import ROOT
from safetensors.torch import load_file
from transformers import AutoModel, AutoTokenizer, pipeline

from modeling_emoelicitor import as_conversation
from modeling_emoelicitor.training import load_corpus

CHECKPOINTS = Path(__file__).with_name("format_1")
CORPUS = ROOT / "tests/data/format_1"


@pytest.mark.parametrize("name", ["xlnet", "llama", "ecm"])
def test_a_checkpoint_of_format_1_gives_the_tokens_that_it_gave_then(name):
    model, report = AutoModel.from_pretrained(CHECKPOINTS / name, output_loading_info=True)
    tokenizer = AutoTokenizer.from_pretrained(CHECKPOINTS / name)
    assert not any(report.values())
    model.check_tokenizer(tokenizer)
    output = model.generate(**tiny.prompts(tokenizer, [["who", "the cat 🫠"]], ":joy:"), max_new_tokens=6)
    assert output[0].tolist() == json.loads((CHECKPOINTS / "tokens.json").read_text())[name]


@pytest.mark.parametrize("name", ["llama", "llama_tied", "llama_padded", "gpt2"])
def test_a_causal_checkpoint_of_format_1_replies_as_it_did_then_and_is_saved_in_format_2(name, tmp_path):
    expected = json.loads((CHECKPOINTS / "replies.json").read_text(encoding="utf-8"))[name]
    chat = as_conversation(["who", "the cat"])
    sampling = {"num_candidates": 1, "temperature": 0.8, "top_k": 20, "latent_seed": 3, "max_new_tokens": 8}
    for source, target in ((CHECKPOINTS / name, tmp_path / "first"), (tmp_path / "first", tmp_path / "second")):
        assert not any(AutoModel.from_pretrained(source, output_loading_info=True)[1].values())
        elicit = pipeline("emotion-elicitation", model=source, dtype=torch.float32)
        torch.manual_seed(0)
        assert elicit(chat, reaction="anger", **sampling)[0]["reply"] == expected["sampled"]
        assert elicit.predict(chat, "you did so well") == [pytest.approx(p, abs=1e-5) for p in expected["predicted"]]
        elicit.save_pretrained(target)
        assert json.loads((target / "config.json").read_text())["format_version"] == 2
        assert not [key for key in load_file(target / "model.safetensors") if key.startswith("backbone.layers")]


def test_a_checkpoint_of_format_2_is_prompted_and_replies_as_it_was_then():
    folder = CHECKPOINTS.with_name("format_2")
    expected = json.loads((folder / "replies.json").read_text(encoding="utf-8"))
    assert not any(AutoModel.from_pretrained(folder / "chat", output_loading_info=True)[1].values())
    elicit, turns = pipeline("emotion-elicitation", model=folder / "chat", dtype=torch.float32), ["who", "the cat"]
    assert tiny.prompts(elicit.tokenizer, [turns])["input_ids"][0].tolist() == expected["prompt"]
    chat = as_conversation(turns)
    assert elicit(chat, reaction="anger", do_sample=False, max_new_tokens=8)[0]["reply"] == expected["greedy"]
    assert elicit.predict(chat, "you did so well") == [pytest.approx(p, abs=1e-5) for p in expected["predicted"]]


def test_a_corpus_of_format_1_opens_and_a_newer_one_is_refused(tmp_path):
    assert len(load_corpus(CORPUS)["train"]) > 0
    card = shutil.copytree(CORPUS, tmp_path / "corpus") / "README.md"
    card.write_text(card.read_text().replace("emoelicitor_format: 1", "emoelicitor_format: 99"))
    with pytest.raises(ValueError, match=r"format version 99.*Upgrade"):
        load_corpus(card.parent)
