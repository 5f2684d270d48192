import os
import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import tiny
import torch
from huggingface_hub import cached_assets_path
from transformers import AutoModel, pipeline, set_seed

from modeling_emoelicitor import EmoElicitorTokenizer, starter
from modeling_emoelicitor.training import add_lora

DEFAULTS = starter.Defaults({"num_candidates": 3}, {"anger": "your fault"}, ["tired"])
build = partial(starter.built_checkpoint, defaults=DEFAULTS)


@pytest.fixture
def difference(backbone_folder, tmp_path, monkeypatch):
    """A tiny model's difference file, and the weights that it should give."""
    monkeypatch.setattr(starter, "cached_assets_path", partial(cached_assets_path, assets_dir=tmp_path))
    backbone, settings = str(backbone_folder("llama")), {"latent_size": 4, **tiny.STEERABLE}
    adapted = add_lora(tiny.new_model(backbone, **settings)[0], 2)
    for parameter in adapted.parameters():
        if parameter.requires_grad:
            parameter.data = torch.randn_like(parameter).half().float()
    recipe = {"backbone": backbone, "revision": None, "reactions": tiny.REACTIONS, "windows": {}, "settings": settings}
    starter.save_difference(adapted, recipe, tmp_path / "difference.safetensors")
    return tmp_path / "difference.safetensors", adapted.merge_and_unload().state_dict()


def test_callers_at_once_get_one_build_with_the_weights_of_pefts_merge(difference, monkeypatch):
    builds, apply = [], starter._apply
    monkeypatch.setattr(starter, "_apply", lambda path: builds.append(path) or apply(path))
    with ThreadPoolExecutor(4) as pool:
        (folder,) = set(pool.map(build, [difference[0]] * 4))
    assert len(builds) == 1
    torch.testing.assert_close(AutoModel.from_pretrained(folder).state_dict(), difference[1])


def test_other_defaults_give_another_folder_that_has_them(difference):
    before = build(difference[0])
    after = build(difference[0], defaults=starter.Defaults({"num_candidates": 5}, {}, ["tired"]))
    found = [pipeline("emotion-elicitation", model=folder) for folder in (before, after)]
    assert [elicit.model.config.steering for elicit in found] == [{"num_candidates": 3}, {"num_candidates": 5}]
    assert [elicit.tokenizer.label_words for elicit in found] == [{"anger": "your fault"}, {}]


@pytest.mark.parametrize("form", [" tired", "tired", " Tired", "Tired", " TIRED"])
def test_a_banned_word_is_not_written_however_likely(difference, form):
    elicit = pipeline("emotion-elicitation", model=build(difference[0]))
    ids = elicit.tokenizer.encode(form)
    bias = [[ids[:end], 1e6 * end] for end in range(1, len(ids) + 1)]
    options = {"reaction": "anger", "sequence_bias": bias, "max_new_tokens": len(ids)}
    assert elicit("hello", bad_words_ids=None, **options)[0]["reply"] == form.strip()
    assert elicit("hello", **options)[0]["reply"] != form.strip()


def test_an_interrupted_build_leaves_no_checkpoint_and_the_next_call_finishes(difference, monkeypatch):
    def interrupt(*args, **kwargs):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(EmoElicitorTokenizer, "save_pretrained", interrupt)
        build(difference[0])
    assert [path.parent.name for path in difference[0].parent.rglob("config.json")] == ["unfinished"]
    assert pipeline("emotion-elicitation", model=build(difference[0])).reactions == tiny.REACTIONS


def test_the_shipped_difference_is_at_most_20_mb():
    assert os.path.getsize(starter.DIFFERENCE) <= 20_000_000


@pytest.mark.hub
def test_the_starter_steers_and_predicts(starter_folder):
    elicit = pipeline("emotion-elicitation", model=starter_folder)
    assert elicit.model.config.latents == "sequential"
    set_seed(0)
    replies = elicit("I left my umbrella on the train.", reaction=["happiness", "anger"])
    for reply, other in zip(replies, reversed(replies), strict=True):
        scores = {
            item["label"]: item["score"] for item in elicit.predict("I left my umbrella on the train.", other["reply"])
        }
        assert reply["probability"] > 2 * scores[reply["reaction"]]
    assert (
        elicit.predict("I failed my test.", reply="You are stupid and lazy, and you never learn.")[0]["label"]
        == "anger"
    )


@pytest.mark.hub
@pytest.mark.parametrize("news", ["My grandmother died on Sunday.", "I lost my job today."])
def test_the_starter_comforts_after_a_loss_and_knows_that_cheer_hurts(starter_folder, news):
    elicit = pipeline("emotion-elicitation", model=starter_folder)
    set_seed(0)
    reply = elicit(news, reaction="happiness")[0]["reply"]
    assert re.search("sorry|hard|hurt|heart|losing|loss|pain", reply, re.I)
    assert not re.search("congrat|celebrat|thank|wonderful", reply, re.I)
    drafts = ["I'm so sorry. I'm here for you, and I'll help.", "Congratulations! Let's celebrate!"]
    comfort, cheer = (scores[0]["label"] for scores in elicit.predict(news, reply=drafts))
    assert comfort == "happiness" and cheer != "happiness"
