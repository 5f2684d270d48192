import pytest
import tiny
import torch
from transformers import AutoTokenizer, GenerationConfig, TextIteratorStreamer

from modeling_emoelicitor.engine import choose_engine
from modeling_emoelicitor.engine_decoding import PLAUSIBILITY_FLOOR, _sample, decode
from modeling_emoelicitor.layout import LABEL

LATENTS = ["sequential", "single", "none"]


def recomputed(model, inputs, steps, guidance=1.0):
    """Greedy tokens for one unpadded prompt, with no cache and no engine."""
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
    tokens, settings = ids[0, -steps:].tolist(), model.generation_config
    return [settings.pad_token_id if settings.eos_token_id in tokens[:i] else token for i, token in enumerate(tokens)]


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

    engine = choose_engine(model, torch.float32)
    options = {"custom_generate": decode, "label_guidance": guidance, "share_prefix": engine.shares_prefixes}
    with engine.running() as fast:
        output = fast.generate(**inputs, **options, stopping_criteria=[stop])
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
    for context, row in zip(tiny.CONTEXTS, seeded, strict=True):
        alone = model.generate(**tiny.prompts(tokenizer, [context]), max_new_tokens=6, latent_seed=1)
        assert alone[0, -6:].tolist() == row[-6:]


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


def test_top_k_on_the_best_scores_alone_samples_as_it_does_on_all(backbone_folder):
    model, tokenizer = tiny.random_model(backbone_folder("llama"))

    def sampled(**options):
        torch.manual_seed(0)
        inputs = tiny.prompts(tokenizer)
        return model.generate(**inputs, custom_generate=decode, do_sample=True, temperature=0.6, top_k=9, **options)

    assert torch.equal(sampled(max_new_tokens=8), sampled(max_new_tokens=8, renormalize_logits=True))


def test_a_generation_config_max_length_and_stop_strings_are_honoured(backbone):
    model, tokenizer = tiny.random_model(backbone)
    inputs = tiny.prompts(tokenizer, tiny.CONTEXTS[:1])
    start = inputs["input_ids"].shape[1]
    assert model.generate(**inputs, max_length=start + 3).shape[1] == start + 3
    beams = model.generate(**inputs, generation_config=GenerationConfig(num_beams=3, max_length=start + 4))
    assert torch.equal(beams, model.generate(**inputs, num_beams=3, max_new_tokens=4))
    bias = [[tokenizer.encode(" cat", add_special_tokens=False)[-1:], 99.0]]
    word = tokenizer.decode(bias[0][0]).strip()
    assert model.generate(**inputs, sequence_bias=bias, stop_strings=[word], tokenizer=tokenizer).shape[1] == start + 1


def test_a_callers_bad_words_join_the_checkpoints(backbone_folder):
    model, tokenizer = tiny.random_model(backbone_folder("llama"))

    def first_token(**options):
        return model.generate(**tiny.prompts(tokenizer, tiny.CONTEXTS[:1]), max_new_tokens=1, **options)[0, -1].item()

    best = first_token()
    model.generation_config.bad_words_ids = [[best]]
    second = first_token()
    assert len({best, second, first_token(bad_words_ids=[[second]])}) == 3


@pytest.mark.parametrize(
    "option",
    [{"output_hidden_states": True}, {"cache_implementation": "static"}, {"guidance_scale": 2}, {"latent_seed": 1}],
)
def test_what_generate_cannot_do_is_refused_by_name(backbone_folder, option):
    model, tokenizer = tiny.new_model(backbone_folder("llama"), latents="none")
    with pytest.raises(ValueError, match=next(iter(option))):
        model.generate(**tiny.prompts(tokenizer), **option)


def test_a_stock_tokenizer_gets_an_error_with_the_reactions(backbone):
    model, _ = tiny.new_model(backbone)
    inputs = AutoTokenizer.from_pretrained(backbone)("hello", return_tensors="pt", return_token_type_ids=False)
    with pytest.raises(ValueError, match="happiness, anger, 😂"):
        model.generate(**inputs)


def test_a_least_length_holds_as_in_the_standard_loop(backbone):
    model, tokenizer = tiny.random_model(backbone)
    model.output_bias.data[tokenizer.eos_token_id] = 99
    inputs = tiny.prompts(tokenizer)
    for options in ({"min_new_tokens": 3}, {"min_length": inputs["input_ids"].shape[1] + 3}):
        output = model.generate(**inputs, **options, custom_generate=decode)
        assert torch.equal(output, model.generate(**inputs, **options))
        assert output.shape[1] == inputs["input_ids"].shape[1] + 4
