"""Texts read as a tree, after segments kept from earlier calls, have the states that each has alone."""

import copy
import random

import pytest
import tiny
import torch

from modeling_emoelicitor import EmoElicitorPipeline, as_conversation, engine_reading
from modeling_emoelicitor.engine_llama import FastLlama
from modeling_emoelicitor.engine_reading import read_texts
from modeling_emoelicitor.hardware import has_onednn

pytestmark = pytest.mark.skipif(not has_onednn(torch.device("cpu"), torch.float32), reason="no oneDNN here")
SYSTEM = "the team from the next town over " * 40


@pytest.fixture
def elicit(backbone_folder, monkeypatch):
    monkeypatch.setattr(engine_reading, "FULL_WIDTH", 32)
    return EmoElicitorPipeline(*tiny.random_model(backbone_folder("llama"), latents="none", **tiny.STEERABLE))


@pytest.fixture
def computed(monkeypatch):
    """The number of tokens in each pass through the backbone."""
    counts, forward = [], FastLlama.forward

    def counting(self, inputs_embeds, **inputs):
        counts.append(inputs_embeds.shape[:2].numel())
        return forward(self, inputs_embeds, **inputs)

    monkeypatch.setattr(FastLlama, "__call__", counting)
    return counts


def test_each_text_has_the_stock_states_keys_and_values(elicit, monkeypatch):
    monkeypatch.setattr(engine_reading, "MIN_PASS", 3)
    monkeypatch.setattr(engine_reading, "MAX_PASS", 7)
    stock, generator = copy.deepcopy(elicit.model), random.Random(0)
    alphabet = [(elicit.tokenizer.eos_token_id, 1), (50, 1), (50, 0)]  # so few that texts share and hold each other
    for _ in range(40):
        start = alphabet * generator.randrange(4)
        texts = [start + generator.choices(alphabet, k=generator.randint(1, 9)) for _ in range(generator.randint(1, 6))]
        contexts = [generator.choice([len(start), generator.randrange(len(text))]) for text in texts]
        with elicit.engine.running() as fast:
            reads = sorted(read_texts(fast, texts, contexts), key=lambda read: read.number)
            for read, text, context in zip(reads, texts, contexts, strict=True):
                embeddings = stock.embed(*torch.tensor([text]).unbind(-1))
                alone = stock.backbone.model(inputs_embeds=embeddings, use_cache=True)
                ours = read.states[read.slots[context:]], read.keys_values[-1][:, :, read.slots]
                layer = alone.cache.layers[-1]
                expected = alone.last_hidden_state[0, context:], torch.cat([layer.keys, layer.values])
                torch.testing.assert_close(ours, expected, atol=1e-4, rtol=1e-4)


def test_a_system_message_and_earlier_turns_are_read_once(elicit, computed):
    options = {"reaction": "anger", "max_new_tokens": 1, "num_candidates": 1, "guidance_scale": 1}
    turns = ["where is my lunch " * 20, "the cat ate it " * 20, "who"]
    system, long_turns = (len(elicit.tokenizer.framing.text_ids(text)) for text in (SYSTEM, turns[0] + turns[1]))
    totals = []
    for chat in (["who"], turns, [*turns, "the cat", "oh"]):
        computed.clear()
        elicit(as_conversation(chat, SYSTEM), **options)
        totals.append(sum(computed))
    assert system < totals[0] < system + 100 and long_turns < totals[1] < long_turns + 100 and totals[2] < 100


def test_candidates_are_computed_once_while_they_agree(elicit, computed):
    elicit("who", reaction="anger", num_candidates=8, guidance_scale=1, top_k=1, min_new_tokens=4, max_new_tokens=4)
    assert computed.count(1) == 3 and 8 not in computed


@pytest.mark.parametrize("int8", [False, True])
def test_what_was_kept_changes_no_bit_of_a_result(elicit, int8):
    def results(pipeline, turns):
        torch.manual_seed(0)
        return pipeline(as_conversation(turns, SYSTEM), reaction="anger", num_replies=3, max_new_tokens=6)

    fresh, used = (EmoElicitorPipeline(copy.deepcopy(elicit.model), elicit.tokenizer, "auto", int8) for _ in range(2))
    turns = ["we lost the game " * 30, "who did you play", "the cat"]
    results(used, turns[:1])
    assert results(used, turns) == results(fresh, turns) == results(fresh, turns)


def test_no_change_to_the_model_is_hidden_by_what_was_kept(elicit):
    def forecast(pipeline):
        return {item["label"]: item["score"] for item in pipeline.predict(chat, "the cat")}

    chat, model = as_conversation(["who"], "where is my lunch"), elicit.model
    edits = [lambda p=parameter: p.data.mul_(0.8) for parameter in model.parameters()]
    edits.append(lambda: setattr(model.backbone.model.layers[0].mlp, "up_proj", torch.nn.Linear(32, 64, bias=False)))
    edits.append(lambda: model.backbone.model.rotary_emb.inv_freq.mul_(2))
    for edit in edits:
        forecast(elicit)
        edit()
        ours = forecast(elicit)
        assert ours == pytest.approx(forecast(EmoElicitorPipeline(copy.deepcopy(model), elicit.tokenizer)), abs=1e-6)


def test_what_is_kept_is_bounded_and_the_beginning_goes_last(elicit, computed, monkeypatch):
    token_bytes = 2 * 2 * 16 * 4
    monkeypatch.setattr(engine_reading, "KEPT_BYTES", 200 * token_bytes)
    for turn in ("who", "the cat"):
        computed.clear()
        elicit.predict(as_conversation([turn], SYSTEM), "oh")
    (kept,) = elicit.engine.backbone.prefixes.segments.values()
    assert kept[0].shape[2] == engine_reading.MAX_PASS and engine_reading.MAX_PASS not in computed
