import io
import json
from pathlib import Path

import pytest
import torch
import train
from safetensors.torch import load_file, save_file

from emoelicitor_cli.errors import run_reporting_errors
from modeling_emoelicitor.loading import writing
from modeling_emoelicitor.training import EmoElicitorTrainer
from modeling_emoelicitor.training.checkpoints import last_whole_checkpoint


@pytest.fixture
def options(backbone_folder, corpus_folder):
    def make(output, more=""):
        return (
            f"--data {corpus_folder} --backbone {backbone_folder('llama')} --output_dir {output} --max_steps 12 "
            f"--eval_steps 4 --per_device_train_batch_size 2 --kl_annealing_steps 10 --learning_rate 1e-2 {more}"
        ).split()

    return make


class Killed(BaseException):
    """No handler of ours sees it."""


@pytest.mark.parametrize(
    ("method", "step", "more"),
    [("training_step", 5, "--train_sampling_strategy group_by_length"), ("_save_rng_state", 8, "--lora_rank 2")],
)
def test_a_killed_run_resumes_to_the_weights_of_an_unbroken_one(options, tmp_path, monkeypatch, method, step, more):
    train.main(options(tmp_path / "whole", more))
    original = getattr(EmoElicitorTrainer, method)

    def dying(trainer, *args):
        if trainer.state.global_step == step:
            raise Killed
        return original(trainer, *args)

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(EmoElicitorTrainer, method, dying)
        train.main(options(tmp_path / "cut", more))
    assert last_whole_checkpoint(tmp_path / "cut").name == "checkpoint-4"
    assert (tmp_path / "cut" / "checkpoint-8").exists() == (step == 8)
    with pytest.raises(FileExistsError, match="--resume"):
        train.main(options(tmp_path / "cut", more))
    train.main(options(tmp_path / "cut", f"{more} --resume"))
    resumed, unbroken = (load_file(tmp_path / name / "model.safetensors") for name in ("cut", "whole"))
    torch.testing.assert_close(resumed, unbroken, rtol=0, atol=0)


@pytest.mark.parametrize("step", [5, 7])
def test_divergence_stops_the_run_and_leaves_the_last_good_checkpoint(options, tmp_path, monkeypatch, capsys, step):
    original = EmoElicitorTrainer.training_step

    def poisoned(trainer, model, *args):
        loss = original(trainer, model, *args)
        if trainer.state.global_step == step:
            model.output_bias.grad[0] = torch.nan
        return loss

    monkeypatch.setattr(EmoElicitorTrainer, "training_step", poisoned)
    assert run_reporting_errors(lambda: train.main(options(tmp_path))) == 1
    assert f"not finite at step {step + 1}" in capsys.readouterr().err
    assert [path.name for path in tmp_path.iterdir()] == ["checkpoint-4"]
    assert all(weight.isfinite().all() for weight in load_file(tmp_path / "checkpoint-4/model.safetensors").values())


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
@pytest.mark.parametrize("file", ["optimizer.pt", "tokenizer.json"])
def test_a_full_disk_is_one_message_and_the_run_resumes(options, tmp_path, capsys, file):
    (tmp_path / "checkpoint-8").mkdir()
    (tmp_path / "checkpoint-8" / file).symlink_to("/dev/full")
    assert run_reporting_errors(lambda: train.main(options(tmp_path, "--resume"))) == 1
    assert "disk" in capsys.readouterr().err.rpartition("emoelicitor: error:")[2]
    assert last_whole_checkpoint(tmp_path).name == "checkpoint-4"


def test_an_error_that_is_no_failed_write_is_not_blamed_on_the_disk(tmp_path):
    with pytest.raises(TypeError, match="not JSON serializable"), writing(tmp_path):
        json.dumps({1})
    with pytest.raises(OSError, match="Could not write") as raised, writing(tmp_path):
        save_file({"a": torch.ones(1)}, tmp_path / "absent/model.safetensors")
    assert "disk" not in str(raised.value).replace(str(tmp_path), "")


def test_emoji_reach_a_pipe_with_a_windows_code_page(monkeypatch):
    pipe = io.TextIOWrapper(io.BytesIO(), encoding="cp1252", write_through=True)
    monkeypatch.setattr("sys.stdout", pipe)
    assert run_reporting_errors(lambda: print("😂", end="")) == 0
    assert pipe.buffer.getvalue() == "😂".encode()
