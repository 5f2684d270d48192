import pytest
import tiny
import torch
from transformers import AutoTokenizer, TextIteratorStreamer

from modeling_emoelicitor import frozen
from modeling_emoelicitor.decoding import PLAUSIBILITY_FLOOR, _sample, decode
from modeling_emoelicitor.layout import LABEL

LATENTS = ["sequential", "single", "none"]


def recomputed(model, inputs, steps, guidance=1.0):
    """Greedy tokens for one unpadded prompt, with no cache and no frozen copy."""
    ids, types = inputs["input_ids"], inputs["token_type_ids"]
    for step in range(steps):
        scores = model(ids, token_type_ids=types).logits[0, -1].log_softmax(0)
        if guidance != 1:
            free = model(ids[types != LABEL][None], token_type_ids=types[types != LABEL][None]).logits[0, -1]
            plausible = scores.exp() >= PLAUSIBILITY_FLOOR * scores.exp().max()
            scores = (guidance * scores - (guidance - 1) * free.log_softmax(0)).where(plausible, -torch.inf)
        if step == 0:
            scores[model.generation_config.eos_token_id] = -torch.inf
        ids, types = torch.cat([ids, scores.argmax().view(1, 1)], 1), torch.cat([types, types[:, -1:]], 1)
    return ids[0, -steps:].tolist()


@pytest.mark.parametrize("latents", LATENTS)
def test_a_cached_padded_batch_equals_its_rows_recomputed_alone(backbone, latents):
    model, tokenizer = tiny.random_model(backbone, latents=latents)
    expected = [recomputed(model, tiny.prompts(tokenizer, [context]), 6) for context in tiny.CONTEXTS]
    for options in ({}, {"use_cache": False}, {"custom_generate": decode}):
        output = model.generate(**tiny.prompts(tokenizer), max_new_tokens=6, **options)
        assert output[:, -6:].tolist() == expected, options


@pytest.mark.parametrize("latents", LATENTS)
@pytest.mark.parametrize("guidance", [1.0, 3.0])
@pytest.mark.parametrize("shared", ["nothing", "context", "prompt"])
def test_shared_contexts_guidance_and_leaving_rows_change_no_token(backbone, latents, guidance, shared):
    model, tokenizer = tiny.random_model(backbone, latents=latents)
    jobs = [(context, reaction) for context in tiny.CONTEXTS[:3] for reaction in [*tiny.REACTIONS, "anger"]]
    jobs = {"nothing": jobs, "context": jobs[4:8] * 3, "prompt": jobs[5:6] * 12}[shared]
    known = {(c[0], r): (c, r) for c, r in jobs}
    known = {key: recomputed(model, tiny.prompts(tokenizer, [c], r), 7, guidance) for key, (c, r) in known.items()}
    expected = [known[c[0], r] for c, r in jobs]
    inputs = tiny.prompts(tokenizer, *map(list, zip(*jobs, strict=True)))
    lengths = torch.tensor([3, 7, 1, 2, 7, 5, 2, 6, 7, 4, 1, 3])

    def stop(input_ids, scores):
        return input_ids.shape[1] - inputs["input_ids"].shape[1] >= lengths

    output = model.generate(**inputs, custom_generate=decode, label_guidance=guidance, stopping_criteria=[stop])
    pad = tokenizer.pad_token_id
    assert output[:, -7:].tolist() == [row[:n] + [pad] * (7 - n) for row, n in zip(expected, lengths, strict=True)]


@pytest.mark.parametrize("latents", LATENTS)
def test_beam_search_is_the_same_with_and_without_the_cache(backbone, latents):
    model, tokenizer = tiny.random_model(backbone, latents=latents)
    options = {**tiny.prompts(tokenizer), "max_new_tokens": 5, "num_beams": 3, "repetition_penalty": 1.2}
    assert torch.equal(model.generate(**options), model.generate(**options, use_cache=False))


@pytest.mark.parametrize("latents", LATENTS[:2])
def test_prior_samples_follow_their_seed(backbone, latents):
    model, tokenizer = tiny.random_model(backbone, latents=latents)
    model.latent_head.output.weight.data *= 30

    def generate(**options):
        return model.generate(**tiny.prompts(tokenizer), max_new_tokens=6, **options).tolist()

    seeded = generate(latent_seed=1)
    assert seeded == generate(latent_seed=1, use_cache=False) == generate(latent_seed=1, custom_generate=decode)
    assert generate() != seeded != generate(latent_seed=2)


def test_sampling_never_gives_control_or_input_only_tokens(backbone):
    model, tokenizer = tiny.random_model(backbone)
    torch.manual_seed(0)
    options = {"do_sample": True, "temperature": 50.0, "top_k": 0, "num_return_sequences": 20, "max_new_tokens": 20}
    output = model.generate(**tiny.prompts(tokenizer), **options, return_dict_in_generate=True, output_scores=True)
    tokens = set(output.sequences[:, -20:].flatten().tolist()) - {tokenizer.pad_token_id}
    assert len(tokens) > 50
    assert max(tokens) < tokenizer.output_vocab_size
    assert not tokens & set(model.config.control_token_ids)
    assert model.compute_transition_scores(output.sequences, output.scores)[:, 0].isfinite().all()


def test_the_sampler_follows_the_distribution():
    torch.manual_seed(0)
    probabilities = torch.tensor([0.0, 0.5, 0.0, 0.2, 0.3, 0.0])
    counts = _sample(probabilities.log().expand(20_000, -1)).bincount(minlength=6)
    torch.testing.assert_close(counts / 20_000, probabilities, atol=0, rtol=0.05)


def test_a_streamer_gets_the_reply(backbone):
    model, tokenizer = tiny.random_model(backbone)
    streamer = TextIteratorStreamer(tokenizer, skip_prompt=True)
    output = model.generate(**tiny.prompts(tokenizer, tiny.CONTEXTS[:1]), max_new_tokens=5, streamer=streamer)
    assert "".join(streamer) == tokenizer.decode(output[0, -5:])


def test_generation_follows_weights_that_change_behind_autograds_back(backbone):
    model, tokenizer = tiny.random_model(backbone)
    inputs = tiny.prompts(tokenizer, tiny.CONTEXTS[:1])
    before = model.generate(**inputs, max_new_tokens=5)[0, -5:].tolist()
    assert frozen.frozen_copy(model) is frozen.frozen_copy(model) is not model
    for parameter in model.parameters():
        parameter.data += torch.randn_like(parameter)
    assert model.generate(**inputs, max_new_tokens=5)[0, -5:].tolist() == recomputed(model, inputs, 5) != before


def test_xlnet_is_exact_beyond_the_kept_distances(backbone_folder, monkeypatch):
    monkeypatch.setattr(frozen, "KEPT_DISTANCE", 3)
    model, tokenizer = tiny.random_model(backbone_folder("xlnet"))
    inputs = tiny.prompts(tokenizer, tiny.CONTEXTS[2:3])
    assert model.generate(**inputs, max_new_tokens=5)[0, -5:].tolist() == recomputed(model, inputs, 5)


def test_a_stock_tokenizer_gets_an_error_with_the_reactions(backbone):
    model, _ = tiny.new_model(backbone)
    inputs = AutoTokenizer.from_pretrained(backbone)("hello", return_tensors="pt", return_token_type_ids=False)
    with pytest.raises(ValueError, match="happiness, anger, 😂"):
        model.generate(**inputs)
