import json

import pytest
import tiny
import torch
import train
from training.trainers import make_trainer
from transformers import AutoModel, AutoTokenizer

from modeling_emoelicitor import EmoElicitorPipeline, as_conversation
from modeling_emoelicitor.training import add_lora, kl_weight
from modeling_emoelicitor.training.arguments import parse_arguments
from modeling_emoelicitor.training.calibration import calibrate, fit_calibration
from modeling_emoelicitor.training.corpus import sample_rows, split_for_judges


def run(data, output, options):
    train.main(f"--data {data} --output_dir {output} --disable_tqdm true {options}".split())
    return AutoModel.from_pretrained(output), AutoTokenizer.from_pretrained(output)


@pytest.mark.parametrize("lora", [False, True])
def test_every_trainable_parameter_moves_and_the_saved_model_is_the_trained_one(backbone, lora, tmp_path):
    model, tokenizer = tiny.new_model(backbone, **tiny.STEERABLE)
    model = add_lora(model, 2) if lora else model
    before = {name: parameter.detach().clone() for name, parameter in model.named_parameters()}
    trainer = make_trainer(model, tokenizer, tmp_path, max_steps=3, kl_annealing_steps=2)
    trainer.train()
    moved = {name for name, parameter in model.named_parameters() if not torch.equal(parameter, before[name])}
    assert moved == {name for name, parameter in model.named_parameters() if parameter.requires_grad}
    if not lora:
        assert all(name.endswith(("mask_emb", "r_s_bias", "seg_embed")) for name in before.keys() - moved)

    trainer.save_model()
    inputs = tiny.prompts(tokenizer, tiny.CONTEXTS[:1])
    saved = AutoModel.from_pretrained(tmp_path)
    torch.testing.assert_close(saved(**inputs).logits, model.eval()(**inputs).logits, atol=1e-4, rtol=1e-4)
    assert torch.equal(saved.generate(**inputs, max_new_tokens=3), model.generate(**inputs, max_new_tokens=3))


@pytest.mark.parametrize(
    ("kind", "latents"), [("xlnet", "sequential"), ("xlnet", "single"), ("xlnet", "none"), ("gpt2", "sequential")]
)
def test_a_tiny_model_learns_that_the_label_decides_the_reply(backbone_folder, kind, latents, tmp_path):
    model, tokenizer = tiny.new_model(backbone_folder(kind), latents=latents)
    make_trainer(model, tokenizer, tmp_path, max_steps=200, kl_annealing_steps=10, lr_scheduler_type="linear").train()
    chats = [as_conversation(context) for context in tiny.CONTEXTS]
    for replies in EmoElicitorPipeline(model, tokenizer)(chats, reaction=tiny.REACTIONS):
        assert {reply["reaction"]: reply["reply"] for reply in replies} == tiny.REPLIES


@pytest.mark.parametrize(
    ("step", "annealing", "expected"),
    [(0, 10_000, 0), (2500, 10_000, 0.25), (10_001, 10_000, 1), (50, 0.5, 0.25), (0, 0, 1)],
)
def test_the_kl_schedule(step, annealing, expected):
    assert kl_weight(step, annealing, total_steps=400) == expected


def test_the_log_and_the_best_checkpoint(checkpoint):
    state = json.loads((checkpoint / "checkpoint-200" / "trainer_state.json").read_text())
    first = state["log_history"][0]
    assert first["kl_weight"] == 20 / 50
    assert first["negative_elbo"] == pytest.approx(first["reconstruction"] + first["kl"])
    assert 0 < first["active_units"] <= 4 and first["auxiliary"] > 0
    scores = {entry["step"]: entry["eval_negative_elbo"] for entry in state["log_history"] if "eval_loss" in entry}
    best = AutoModel.from_pretrained(checkpoint / f"checkpoint-{min(scores, key=scores.get)}")
    torch.testing.assert_close(AutoModel.from_pretrained(checkpoint).backbone.state_dict(), best.backbone.state_dict())


def test_validation_is_the_elbo_at_full_kl_weight(backbone_folder, tmp_path):
    model, tokenizer = tiny.new_model(backbone_folder("xlnet"))
    trainer = make_trainer(model, tokenizer, tmp_path)
    assert trainer.kl_weight == 0
    torch.manual_seed(trainer.args.seed)
    iter(torch.utils.data.DataLoader([0]))  # a loader draws one random number when it starts
    output = model(**tiny.collate(model, tokenizer, tiny.ROWS[:7]))
    expected = (output.reconstruction_loss + output.kl_loss).sum() / output.reply_lengths.sum()
    assert trainer.evaluate()["eval_negative_elbo"] == pytest.approx(expected.item(), rel=1e-5)


def test_xlnet_gets_the_papers_defaults_and_a_causal_backbone_its_own(backbone_folder):
    _, model, paper = parse_arguments(f"--data d --output_dir o --backbone {backbone_folder('xlnet')}".split())
    assert (paper.learning_rate, paper.per_device_train_batch_size, paper.kl_annealing_steps) == (1e-5, 15, 10_000)
    assert (paper.weight_decay, paper.lr_scheduler_type, model.label_dropout) == (0, "constant", None)
    options = f"--data d --output_dir o --backbone {backbone_folder('llama')} --learning_rate 3e-3 --bf16 false"
    _, model, causal = parse_arguments(options.split())
    assert (causal.learning_rate, causal.kl_annealing_steps, causal.bf16, model.label_dropout) == (
        3e-3,
        0.25,
        False,
        0.15,
    )


def test_from_scratch_learns_a_vocabulary(corpus_folder, tmp_path):
    options = "--from_scratch --vocab_size 150 --hidden_size 32 --num_layers 1 --max_steps 2 --bf16"
    model, tokenizer = run(corpus_folder, tmp_path, options)
    assert tokenizer.output_vocab_size <= 150 and model.config.text_config.d_model == 32
    assert tokenizer.decode(tokenizer.encode("that is your own fault")) == "that is your own fault"


def test_fine_tuning_onto_new_labels(checkpoint, tmp_path):
    renamed = {"happiness": "pride", "anger": "anger", "😂": "🙂"}
    data = tiny.save_corpus(tmp_path, [row | {"reaction": renamed[row["reaction"]]} for row in tiny.ROWS])
    options = f"--backbone {checkpoint} --max_steps 100 --eval_steps 100 --learning_rate 1e-2 --bf16 false"
    elicit = EmoElicitorPipeline(*run(data, tmp_path / "out", options))
    assert elicit.reactions == ["pride", "anger", "🙂"]
    assert [reply["reply"] for reply in elicit("I am so tired", reaction=elicit.reactions)] == list(
        tiny.REPLIES.values()
    )


def test_balanced_sampling_keeps_rare_labels_whole():
    rows = tiny.corpus(tiny.ROWS[:4] * 10 + tiny.ROWS[4:6] + tiny.ROWS[8:] * 5)["train"]
    assert sorted(sample_rows(rows, 12, balanced=True, seed=0)["reaction"]) == [0] * 5 + [1] * 2 + [2] * 5


def test_judges_and_generators_share_no_conversation():
    generators, judges = (
        set(part["conversation_id"]) for part in split_for_judges(tiny.corpus(tiny.ROWS * 2)["train"])
    )
    assert generators and judges and not generators & judges and len(generators | judges) == 12


def test_the_judges_and_their_stand_ins_divide_the_conversations():
    rows = tiny.corpus()["train"]
    shares = [split_for_judges(rows, share)[1]["conversation_id"][:] for share in range(3)]
    assert shares[0] == split_for_judges(rows)[1]["conversation_id"][:]
    assert all(shares) and sorted(name for share in shares for name in share) == sorted(rows["conversation_id"])


def test_nothing_piles_up_for_a_log_that_is_off(backbone_folder, tmp_path):
    trainer = make_trainer(*tiny.new_model(backbone_folder("llama")), tmp_path, max_steps=2, logging_strategy="no")
    trainer.train()
    assert not trainer._since_last_log


def test_calibration_recovers_a_known_distortion():
    torch.manual_seed(0)
    logits = 2 * torch.randn(20_000, 3, dtype=torch.float64)
    labels = torch.distributions.Categorical(logits=0.5 * logits + torch.tensor([1.0, 0.0, -1.0])).sample()
    scale, shift = fit_calibration(logits, labels)
    assert [scale.item(), *shift.tolist()] == pytest.approx([0.5, 1, 0, -1], abs=0.05)


def test_calibration_brings_the_mean_prediction_to_the_rows_shares(backbone_folder):
    model, tokenizer = tiny.random_model(backbone_folder("gpt2"), **tiny.STEERABLE)
    rows = [tiny.ROWS[0] | {"reaction": label} for label in [0] * 140 + [1] * 40 + [2] * 20]
    calibrate(model, tokenizer, rows, tiny.REACTIONS)
    predicted = EmoElicitorPipeline(model, tokenizer).predict(rows[0]["context"][0], rows[0]["response"])
    assert {item["label"]: item["score"] for item in predicted} == pytest.approx(
        dict(zip(tiny.REACTIONS, [0.7, 0.2, 0.1], strict=True)), abs=0.02
    )


def test_training_says_how_many_rows_it_cuts(backbone_folder, tmp_path, caplog):
    trainer = make_trainer(*tiny.new_model(backbone_folder("xlnet")), tmp_path, max_steps=1)
    long = "the cat ate it " * 60
    trainer.train_dataset = [tiny.ROWS[0] | change for change in ({}, {"response": long}, {"context": [long, "who"]})]
    trainer.train()
    assert "2 of 3 training rows are cut: 1 lose older turns (--max_context_tokens); 1 lose the end" in caplog.text


def test_calibration_reads_the_system_prompt(backbone_folder):
    model, tokenizer = tiny.random_model(backbone_folder("llama"), **tiny.STEERABLE)
    system = "who did you play " * 5
    calibrate(
        model, tokenizer, [tiny.ROWS[0] | {"system": system, "reaction": r} for r in [0, 0, 1, 2] * 75], tiny.REACTIONS
    )
    predicted = EmoElicitorPipeline(model, tokenizer).predict(
        as_conversation(tiny.CONTEXTS[0], system), tiny.ROWS[0]["response"]
    )
    assert [item["score"] for item in predicted] == pytest.approx([0.5, 0.25, 0.25], abs=0.01)


@pytest.mark.parametrize("lora", [False, True])
def test_a_bfloat16_backbone_learns_in_float32_or_stays_frozen_as_it_is(backbone_folder, tmp_path, lora):
    model, tokenizer = tiny.new_model(backbone_folder("llama"), dtype=torch.bfloat16)
    trainer = make_trainer(add_lora(model, 2) if lora else model, tokenizer, tmp_path, max_steps=1)
    trainer.train()
    assert {weight.dtype for weight in trainer.model.parameters() if weight.requires_grad} == {torch.float32}
    trainer.merge_adapters()
    trainer.save_model()
    assert AutoModel.from_pretrained(tmp_path).dtype == (torch.bfloat16 if lora else torch.float32)
