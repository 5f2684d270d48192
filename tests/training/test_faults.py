import signal
from pathlib import Path

import pytest
import torch
import train
from processes import ROOT, run
from safetensors.torch import load_file

from emoelicitor_cli.errors import run_reporting_errors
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


@pytest.mark.parametrize(("when", "more"), [("mid-epoch", ""), ("mid-save", "--lora_rank 2")])
def test_a_killed_run_resumes_to_the_weights_of_an_unbroken_one(options, tmp_path, when, more):
    train.main(options(tmp_path / "whole", more))
    script, env = Path(__file__).with_name("killed_run.py"), {"PYTHONPATH": str(ROOT / "examples")}
    assert (
        run("python", script, when, *options(tmp_path / "cut", more), env=env, check=False).returncode
        == -signal.SIGKILL
    )
    assert last_whole_checkpoint(tmp_path / "cut").name == "checkpoint-4"
    assert (tmp_path / "cut" / "checkpoint-8").exists() == (when == "mid-save")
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


def test_an_unreachable_backbone_is_one_message(hub, options, tmp_path):
    words = [*options(tmp_path / "out"), "--backbone", "nobody/nothing"]
    result = run("python", ROOT / "examples/train.py", *words, env=hub.environment(tmp_path), check=False)
    assert result.returncode == 1 and "nobody/nothing" in result.stderr and "Traceback" not in result.stderr
