"""Checkpoints and corpora of released formats open whole. The fixtures are never rebuilt."""

import json
import shutil
from pathlib import Path

import pytest
import tiny
from processes import ROOT
from transformers import AutoModel, AutoTokenizer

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


def test_a_corpus_of_format_1_opens_and_a_newer_one_is_refused(tmp_path):
    assert len(load_corpus(CORPUS)["train"]) > 0
    card = shutil.copytree(CORPUS, tmp_path / "corpus") / "README.md"
    card.write_text(card.read_text().replace("emoelicitor_format: 1", "emoelicitor_format: 99"))
    with pytest.raises(ValueError, match=r"format version 99.*Upgrade"):
        load_corpus(card.parent)
