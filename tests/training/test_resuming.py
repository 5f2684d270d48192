"""A run goes on only from its own checkpoints, and writes over nobody else's model."""

import json
import shutil

import pytest
import tiny
import torch
import train
from safetensors.torch import load_file
from training.trainers import make_trainer
from transformers import AutoModelForCausalLM

from modeling_emoelicitor.training import add_lora


@pytest.fixture(scope="module")
def run(backbone_folder, corpus_folder):
    def run(output, more=""):
        train.main(
            f"--data {corpus_folder} --backbone {backbone_folder('llama')} --output_dir {output} --max_steps 4 "
            f"--eval_steps 2 --lora_rank 2 --bf16 false --disable_tqdm true {more}".split()
        )

    return run


@pytest.fixture(scope="module")
def finished(run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("finished")
    run(folder)
    return folder


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_refused(run, folder, more, cause, error=ValueError):
    before = contents(folder)
    with pytest.raises(error, match=cause):
        run(folder, more)
    assert contents(folder) == before


@pytest.mark.parametrize(
    ("more", "cause"),
    [
        ("--learning_rate 0.5", r"differs in: --learning_rate \(was 0.001, now 0.5\)\."),
        ("--lora_rank 0", r"--lora_rank \(was 2, now 0\)"),
        ("--latents single --max_reply_tokens 9", r"--latents \(was .*--max_reply_tokens \(was"),
        ("--hold_out_for_judges", "the training rows.*--hold_out_for_judges"),
    ],
)
def test_other_options_are_named(run, finished, more, cause):
    assert_refused(run, finished, f"--resume {more}", cause)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (tiny.ROWS[::-1], r"labels \(was happiness, anger, 😂, now 😂, anger, happiness\)"),
        ([*tiny.ROWS[:-1], tiny.ROWS[-1] | {"response": "who"}], r"differs in: the training rows; the corpus\."),
    ],
)
def test_a_rebuilt_corpus_is_named(run, finished, tmp_path, rows, cause):
    assert_refused(run, finished, f"--resume --data {tiny.save_corpus(tmp_path, rows)}", cause)


def test_another_backbone_of_the_same_shape_is_named(run, finished, backbone_folder, tmp_path):
    other = shutil.copytree(backbone_folder("llama"), tmp_path / "other")
    tiny.perturb(AutoModelForCausalLM.from_pretrained(other)).save_pretrained(other)
    assert_refused(run, finished, f"--resume --backbone {other}", r"differs in: the backbone's weights\.")


def test_another_runs_checkpoint_is_resumed_only_into_an_empty_folder(run, finished, tmp_path):
    option = f"--resume_from_checkpoint {finished}/checkpoint-2"
    run(tmp_path, option)
    torch.testing.assert_close(*(load_file(f / "model.safetensors") for f in (tmp_path, finished)), rtol=0, atol=0)
    assert_refused(run, tmp_path, option, "is not its own", FileExistsError)
    assert_refused(run, tmp_path, f"--resume_from_checkpoint {finished}", "not a whole checkpoint", FileNotFoundError)


def test_a_run_moves_to_another_place_and_keeps_its_own_best_checkpoint(run, corpus_folder, tmp_path):
    first, moved = tmp_path / "first", tmp_path / "moved"
    run(first, "--greater_is_better true")
    weights, config = (first / "model.safetensors").read_bytes(), (first / "config.json").read_text()
    first.rename(moved)
    run(first, "--learning_rate 0.1")
    data = shutil.copytree(corpus_folder, tmp_path / "data")
    run(moved, f"--greater_is_better true --resume --data {data} --logging_steps 1 --num_threads 1")
    assert (moved / "model.safetensors").read_bytes() == weights
    assert (moved / "config.json").read_text() == config
    assert json.loads(config)["provenance"]["sources"][-1]["run"]["steps"] == 2


def test_the_trainer_checks_in_python_too(backbone_folder, tmp_path):
    def trainer(**options):
        model, tokenizer = tiny.new_model(backbone_folder("xlnet"))
        return make_trainer(add_lora(model, 2), tokenizer, tmp_path, max_steps=1, save_strategy="epoch", **options)

    trainer(hub_token="hf_secret").train()
    assert b"hf_secret" not in (tmp_path / "checkpoint-1/run.json").read_bytes()
    with pytest.raises(ValueError, match="--weight_decay"):
        trainer(weight_decay=0.1).train(resume_from_checkpoint=True)
    assert trainer().train(resume_from_checkpoint=True).global_step == 1
    (tmp_path / "checkpoint-1/run.json").unlink()
    with pytest.raises(ValueError, match="no record of its run"):
        trainer().train(resume_from_checkpoint=True)


def test_a_run_that_ended_in_mid_epoch_trains_no_further(run, tmp_path):
    options = "--resume --per_device_train_batch_size 2 --lr_scheduler_type constant"
    run(tmp_path, options)
    folders, weights = sorted(tmp_path.glob("checkpoint-*")), (tmp_path / "model.safetensors").read_bytes()
    run(tmp_path, options)
    assert sorted(tmp_path.glob("checkpoint-*")) == folders
    assert (tmp_path / "model.safetensors").read_bytes() == weights
