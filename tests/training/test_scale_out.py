import socket
from pathlib import Path

import pytest
import torch
from processes import ROOT, run
from safetensors.torch import load_file
from training.one_update import one_update


def test_accumulation_gives_the_update_of_one_batch(backbone, tmp_path):
    together, apart = one_update(backbone, tmp_path, 2)[1], one_update(backbone, tmp_path, 1, accumulation=2)[1]
    torch.testing.assert_close(apart["weights"], together["weights"], atol=1e-5, rtol=0)


@pytest.mark.parametrize(("config", "kind"), [("multi_gpu", "xlnet"), ("fsdp", "llama")])
def test_two_processes_give_the_calibrated_update_and_the_seven_predictions_of_one(
    backbone_folder, corpus_folder, tmp_path, config, kind
):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    launch = ["--config_file", ROOT / f"examples/accelerate_configs/{config}.yaml", "--num_processes", 2]
    launch += ["--mixed_precision", "no", "--main_process_ip", "127.0.0.1", "--main_process_port", port]
    env = {"GLOO_SOCKET_IFNAME": "lo", "ACCELERATE_USE_CPU": "true", "PYTHONPATH": f"{ROOT}:{ROOT / 'tests'}"}
    script = Path(__file__).with_name("two_processes.py")
    run("accelerate", "launch", *launch, script, backbone_folder(kind), corpus_folder, tmp_path, env=env)

    two, (trainer, one) = torch.load(tmp_path / "result.pt"), one_update(backbone_folder(kind), tmp_path / "one", 2)
    assert (two.pop("processes"), len(two["predictions"])) == (2, 7)
    assert two.pop("held") / trainer.model.num_parameters() == pytest.approx(0.5 if config == "fsdp" else 1, abs=0.01)
    torch.testing.assert_close(two, one, atol=1e-4, rtol=1e-4)
    if config == "fsdp":
        whole, resumed = (load_file(tmp_path / name / "model.safetensors") for name in ("whole", "resumed"))
        torch.testing.assert_close(resumed, whole, atol=0, rtol=0)
