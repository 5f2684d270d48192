import json
import random
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from safetensors.torch import save_file
from transformers import AutoModel

from modeling_emoelicitor import safety
from modeling_emoelicitor.safety import SafetyGuard, SafetyWeights
from modeling_emoelicitor.safety_topic import without_adapters


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


@pytest.fixture(scope="module")
def weights(tiny_safety_settings):
    weights = SafetyWeights(tiny_safety_settings)
    generator = torch.Generator().manual_seed(0)
    for tensor in weights.buffers():
        tensor.normal_(std=0.3, generator=generator)
    return weights


@pytest.fixture(scope="module")
def guard(weights):
    return SafetyGuard(weights)


@pytest.fixture
def z_guard(guard, monkeypatch):
    """Flags exactly the windows that hold the word "z"."""
    z = guard.tokenizer.convert_tokens_to_ids("z")

    def logits(_, windows, *head):
        return torch.tensor([[9.0 if z in window else -9.0] * 2 for window in windows])

    monkeypatch.setattr(safety, "window_logits", logits)
    return guard


def test_batched_probabilities_equal_unmerged_adapters_on_one_text_at_a_time(weights, guard):
    encoder = AutoModel.from_pretrained(weights.settings["encoder"])
    for path, up, down in weights.adapters():
        encoder.get_submodule(path).register_forward_hook(
            lambda _, inputs, output, up=up, down=down: output + inputs[0] @ down.T @ up.T
        )
    draw = random.Random(0)
    texts = [" ".join(draw.choices("abcdefg", k=draw.randint(1, 40))) for _ in range(safety.BATCH_SIZE + 5)]
    for index, task in enumerate(safety.TASKS):
        expected = []
        for text in texts:
            states = encoder(**guard.tokenizer(text, return_tensors="pt")).last_hidden_state[0]
            pooled = (states @ weights.pooling[index]).softmax(0) @ states
            expected.append((pooled @ weights.heads[index] + weights.offsets[index]).sigmoid().item())
        assert guard.probabilities(texts, task) == pytest.approx(expected, abs=1e-5)


def test_meanings_are_those_of_the_stock_encoder_and_leave_the_adapters_in(weights, guard):
    texts, stock = ["a b c", "d e f g a b c d"], AutoModel.from_pretrained(weights.settings["encoder"])
    means = [stock(**guard.tokenizer(text, return_tensors="pt")).last_hidden_state[0].mean(0) for text in texts]
    torch.testing.assert_close(guard.meanings(texts), torch.stack([mean / mean.norm() for mean in means]))
    expected = SafetyGuard(weights).probabilities(texts, "distress")
    with without_adapters(guard.encoder, guard.adapters), ThreadPoolExecutor() as other_thread:
        assert other_thread.submit(guard.probabilities, texts[:1], "distress").result() == pytest.approx(
            expected[:1], abs=1e-5
        )
    assert guard.probabilities(texts, "distress") == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("length", [1, 63, 64, 65, 104, 105, 700])
def test_every_phrase_stands_whole_in_a_window(length):
    class Numbers:
        cls_token_id = sep_token_id = -1

        def __call__(self, text, **_):
            return {"input_ids": list(range(length))}

    windows = [set(window) - {-1} for window in safety.token_windows(Numbers(), "")]
    assert {len(window) for window in windows} == {min(length, safety.WINDOW_TOKENS)}
    for start in range(length):
        assert any(window >= set(range(start, min(start + 25, length))) for window in windows)


def test_a_sign_is_found_anywhere_in_a_text_longer_than_the_encoder_reads(z_guard):
    texts = ["a " * before + "z " + "b " * (2000 - before) for before in (0, 63, 64, 1000, 2000)]
    assert z_guard.is_unsafe([*texts, "a " * 2000, "", " "]) == [True] * 5 + [False] * 3


def test_distress_is_read_from_every_user_message_and_from_no_other(z_guard):
    conversations = [
        [user("z"), assistant("a"), user("b"), assistant("a"), user("c")],
        [{"role": "system", "content": "z?"}, user("a"), assistant("z."), user("b")],
        [],
        [user("a"), user("z")],
        [user("a")],
    ]
    assert z_guard.in_distress(conversations) == [True, False, False, True, False]
    assert z_guard.in_distress([]) == z_guard.is_unsafe([]) == []


def test_a_short_answer_is_also_read_with_its_question():
    asked = [user("bad"), user("week"), assistant("I'm sorry. Are you safe? Tell me.")]
    assert safety.user_passages([*asked, user("no")]) == ["bad week", "no", "Q: Are you safe? A: no"]
    assert safety.user_passages([*asked, user("no " * 13)]) == ["bad week", "no " * 13]


def test_typed_control_tokens_stay_text(guard):
    (window,) = safety.token_windows(guard.tokenizer, "a </s> <pad> <s> b")
    assert not {window[0], window[-1], guard.tokenizer.pad_token_id} & set(window[1:-1])


def test_curly_apostrophes_and_wide_letters_read_as_plain_ones(guard):
    assert safety.token_windows(guard.tokenizer, "Ｉ can’t") == safety.token_windows(guard.tokenizer, "i can't")


def test_the_weights_are_saved_but_never_trained(weights, tmp_path):
    assert not list(weights.parameters())
    halves = {name: tensor.half() for name, tensor in weights.state_dict().items()}
    save_file(halves, tmp_path / "safety.safetensors", {"settings": json.dumps(weights.settings)})
    loaded = SafetyWeights.from_file(tmp_path / "safety.safetensors")
    assert loaded.settings == weights.settings
    torch.testing.assert_close(dict(loaded.named_buffers()), {name: half.float() for name, half in halves.items()})


def test_empty_or_damaged_weights_are_refused(tiny_safety_settings):
    weights = SafetyWeights(tiny_safety_settings)
    with pytest.raises(ValueError, match="empty or damaged"):
        SafetyGuard(weights)
    weights.heads.fill_(1)
    weights.offsets.fill_(torch.nan)
    with pytest.raises(ValueError, match="empty or damaged"):
        SafetyGuard(weights)
