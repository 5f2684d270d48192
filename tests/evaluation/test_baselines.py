import pytest
import tiny
import torch
import train
from transformers import AutoModel, pipeline

from modeling_emoelicitor import EmoElicitorTokenizer
from modeling_emoelicitor.baselines import RecurrentModel
from modeling_emoelicitor.baselines.ecm import emotion_words


@pytest.fixture(params=["s2s", "ecm", "mojitalk"])
def kind(request):
    return request.param


@pytest.fixture
def untrained(kind):
    torch.manual_seed(0)
    tokenizer = EmoElicitorTokenizer.from_corpus(tiny.TEXTS, tiny.REACTIONS, vocab_size=200)
    model = RecurrentModel.from_corpus(kind, tokenizer, tiny.corpus()["train"], hidden_size=16, latent_size=4)
    return tiny.perturb(model).eval(), tokenizer


def test_trained_by_the_same_script_and_loaded_the_same_way(kind, corpus_folder, tmp_path):
    train.main(
        f"--data {corpus_folder} --output_dir {tmp_path} --baseline {kind} --hidden_size 32 --max_steps 120 "
        "--eval_steps 120 --kl_annealing_steps 10 --learning_rate 1e-2 --bf16 false --disable_tqdm true".split()
    )
    elicit = pipeline("emotion-elicitation", model=tmp_path)
    replies = [item["reply"] for item in elicit("I am so tired", reaction=tiny.REACTIONS)]
    if kind == "s2s":
        assert len(set(replies)) == 1 and replies[0] in tiny.REPLIES.values()
    else:
        assert replies == list(tiny.REPLIES.values())


@pytest.mark.parametrize("beams", [1, 3])
def test_a_cached_padded_batch_equals_its_rows_uncached(untrained, beams):
    model, tokenizer = untrained
    options = {"min_new_tokens": 5, "max_new_tokens": 5, "num_beams": beams}
    alone = [model.generate(**tiny.prompts(tokenizer, [c]), **options, use_cache=False)[:, -5:] for c in tiny.CONTEXTS]
    assert torch.equal(model.generate(**tiny.prompts(tokenizer), **options)[:, -5:], torch.cat(alone))


def test_the_prior_loss_is_that_of_generation_and_its_probabilities_sum_to_one(untrained):
    model, tokenizer = untrained
    model.config.control_token_ids = []
    batch = tiny.collate(model, tokenizer)
    expected = 0
    for column in (batch["labels"][0] >= 0).nonzero()[:, 0].tolist():
        logits = model(batch["input_ids"][:1, :column], token_type_ids=batch["token_type_ids"][:1, :column]).logits
        assert logits.exp().sum().item() == pytest.approx(1, abs=1e-5)
        expected -= logits[0, 0, batch["labels"][0, column]].item()
    assert model(**batch).prior_loss[0].item() == pytest.approx(expected, rel=1e-5)


def test_every_parameter_learns_under_bfloat16_and_is_saved(untrained, tmp_path):
    model, tokenizer = untrained
    with torch.autocast("cpu", torch.bfloat16):
        loss = model.train()(**tiny.collate(model, tokenizer)).loss
    loss.backward()
    assert all(parameter.grad.abs().sum() > 0 for parameter in model.parameters())
    model.save_pretrained(tmp_path)
    torch.testing.assert_close(AutoModel.from_pretrained(tmp_path).state_dict(), model.state_dict(), rtol=0, atol=0)


def test_emotion_words_are_those_that_depend_on_the_label():
    replies = [[1, 2, 7]] * 10 + [[1, 2, 3]] * 10 + [[1, 9]]
    assert emotion_words(replies, [0] * 10 + [1] * 10 + [0], 40).nonzero()[:, 0].tolist() == [3, 7]
