"""The latents carry information after annealing, on rows that training has not seen."""

import json
import random

import pytest
import tiny
import torch
import train
from training.trainers import make_trainer
from transformers import AutoModel

from modeling_emoelicitor import EmoElicitorPipeline
from modeling_emoelicitor.training import add_lora
from modeling_emoelicitor.training.statistics import count_active_units, example_statistics, summarize

WORDS = sorted({word for context in tiny.CONTEXTS for turn in context for word in turn.split()})


def unpredictable_rows(count, seed):
    """The context says nothing of the reply, so only a latent can."""
    generator = random.Random(seed)
    return [tiny.ROWS[0] | {"response": " ".join(generator.choices(WORDS, k=5))} for _ in range(count)]


def trained(backbone, folder, **settings):
    model, tokenizer = tiny.new_model(backbone, latent_size=64, **settings)
    options = {"max_steps": 100, "kl_annealing_steps": 0.25, "learning_rate": 1e-3, "per_device_train_batch_size": 8}
    trainer = make_trainer(model, tokenizer, folder, **options)
    trainer.train_dataset = unpredictable_rows(800, seed=0)
    trainer.train()
    return EmoElicitorPipeline(model, tokenizer), trainer.evaluate(unpredictable_rows(60, seed=1))


@pytest.mark.parametrize("kind", ["xlnet", "llama"])
def test_the_latents_do_not_collapse(backbone_folder, kind, tmp_path):
    elicit, figures = trained(backbone_folder(kind), tmp_path)
    # Units can be active on noise alone, so the decoder must also gain by them.
    assert figures["eval_active_units"] >= 8 and figures["eval_latent_gain"] > 0.3
    assert figures["eval_kl"] == pytest.approx(1, abs=0.2)
    without = trained(backbone_folder(kind), tmp_path, latents="none")[1]
    assert figures["eval_prior_perplexity"] < 1.1 * without["eval_prior_perplexity"]
    replies = [elicit("I am so tired", reaction="happiness", latent_seed=seed, max_new_tokens=6) for seed in range(4)]
    assert len({result[0]["reply"] for result in replies}) == 4


@pytest.mark.parametrize("latents", ["sequential", "single"])
def test_new_latents_leave_the_stock_logits_alone(backbone, latents):
    (model, tokenizer), (plain, _) = (tiny.new_model(backbone, latents=kind) for kind in (latents, "none"))
    assert torch.equal(model(**tiny.prompts(tokenizer)).logits, plain(**tiny.prompts(tokenizer)).logits)


def test_new_latents_hold_their_budget_at_every_token(backbone):
    model, tokenizer = tiny.new_model(backbone, kl_budget=0.6)
    batch = tiny.collate(model, tokenizer)
    torch.testing.assert_close(add_lora(model, 2)(**batch).token_kl, 0.6 * (batch["labels"] >= 0))


def test_a_unit_that_serves_one_token_of_a_long_reply_is_active(backbone_folder):
    model, tokenizer = tiny.new_model(backbone_folder("llama"))
    codes = model.latent_head.auxiliary.weight.data.zero_()
    codes[tokenizer.eos_token_id, 2] = 0.8  # 0.32 nats at the end token, and none elsewhere
    output = model(**tiny.collate(model, tokenizer, [tiny.ROWS[0] | {"response": " ".join(["you"] * 50)}]))
    assert output.unit_kl.max() < 0.01
    assert summarize(example_statistics(output))["active_units"] == 1


@pytest.mark.parametrize(("replies", "active"), [(4, 0), (6, 1)])
def test_a_peak_must_recur_to_count(replies, active):
    peaks = (torch.arange(100) < replies).float()[:, None]
    assert count_active_units(peaks / 20, peaks) == active


@pytest.mark.parametrize(
    ("recipe", "given", "rate"), [("budget", None, 0.1 / 32), ("paper", None, 1e-2), ("budget", 2e-2, 2e-2)]
)
def test_the_latent_layers_have_their_own_rate(backbone_folder, tmp_path, recipe, given, rate):
    model, tokenizer = tiny.random_model(backbone_folder("llama"), latent_recipe=recipe)
    adapted = add_lora(model, 2)
    before = {name: p.detach().clone() for name, p in adapted.named_parameters()}
    make_trainer(adapted, tokenizer, tmp_path, max_steps=1, latent_learning_rate=given).train()
    for part, expected in (("latent_head", rate), ("lora_B", 1e-2)):  # Adam's first step is the rate itself
        steps = [(p - before[name]).abs().max().item() for name, p in adapted.named_parameters() if part in name]
        assert max(steps) == pytest.approx(expected, rel=1e-3)


def run(data, output, options):
    train.main(f"--data {data} --output_dir {output} --max_steps 1 --bf16 false --disable_tqdm true {options}".split())
    return json.loads((output / "config.json").read_text())


@pytest.mark.parametrize(
    ("first", "second"),
    [("--latents none", "--latents sequential"), ("--latent_recipe paper", "--latent_recipe budget")],
)
def test_fine_tuning_starts_latents_that_the_checkpoint_lacks(backbone_folder, corpus_folder, tmp_path, first, second):
    run(corpus_folder, tmp_path / "first", f"--backbone {backbone_folder('llama')} {first}")
    config = run(corpus_folder, tmp_path / "second", f"--backbone {tmp_path}/first {second} --kl_budget 3")
    assert config["provenance"]["sources"][-1]["run"]["validation"]["kl"] == pytest.approx(3, abs=0.1)


def test_what_was_saved_without_a_recipe_has_the_papers(backbone_folder, corpus_folder, tmp_path):
    backbone = f"--backbone {backbone_folder('llama')}"
    run(corpus_folder, tmp_path, f"{backbone} --latent_recipe paper")
    for path in (tmp_path / "config.json", tmp_path / "checkpoint-1/run.json"):
        saved = json.loads(path.read_text())
        path.write_text(json.dumps({k: v for k, v in saved.items() if not k.endswith(("latent_recipe", "kl_budget"))}))
    assert AutoModel.from_pretrained(tmp_path).config.latent_recipe == "paper"
    with pytest.raises(ValueError, match=r"--latent_recipe \(was paper, now budget\)"):
        run(corpus_folder, tmp_path, f"{backbone} --resume")
    run(corpus_folder, tmp_path, f"{backbone} --resume --latent_recipe paper")


@pytest.mark.parametrize("options", ["0", "nan", "2 --latent_recipe paper", "2 --latents none"])
def test_a_budget_that_cannot_apply_is_refused(backbone_folder, corpus_folder, tmp_path, options):
    with pytest.raises(ValueError, match="kl_budget"):
        run(corpus_folder, tmp_path, f"--backbone {backbone_folder('llama')} --kl_budget {options}")


def test_from_scratch_starts_with_the_words_frequencies(corpus_folder, tmp_path):
    config = run(corpus_folder, tmp_path, "--from_scratch --vocab_size 150 --hidden_size 32 --num_layers 1")
    shares = AutoModel.from_pretrained(tmp_path).output_bias.softmax(0)
    end = json.loads((tmp_path / "generation_config.json").read_text())["eos_token_id"]
    assert (
        shares[end] > 4 / config["output_vocab_size"] and shares[config["control_token_ids"]].max() < shares[end] / 100
    )
