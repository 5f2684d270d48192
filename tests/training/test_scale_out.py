import socket
from pathlib import Path

import pytest
import torch
from accelerate.commands.config.config_args import load_config_from_file
from processes import ROOT, run
from training.one_update import one_update


def test_accumulation_gives_the_update_of_one_batch(backbone, tmp_path):
    together, apart = one_update(backbone, tmp_path, 2)[1], one_update(backbone, tmp_path, 1, accumulation=2)[1]
    torch.testing.assert_close(apart["weights"], together["weights"], atol=1e-5, rtol=0)


def test_two_processes_give_the_update_and_the_seven_predictions_of_one(backbone_folder, tmp_path):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    launch = ["--config_file", ROOT / "examples/accelerate_configs/multi_gpu.yaml", "--num_processes", 2]
    launch += ["--mixed_precision", "no", "--main_process_ip", "127.0.0.1", "--main_process_port", port]
    env = {"GLOO_SOCKET_IFNAME": "lo", "ACCELERATE_USE_CPU": "true", "PYTHONPATH": str(ROOT / "tests")}
    run(
        "accelerate",
        "launch",
        *launch,
        Path(__file__).with_name("one_update.py"),
        backbone_folder("xlnet"),
        tmp_path,
        env=env,
    )
    two = torch.load(tmp_path / "result.pt")
    assert (two.pop("processes"), len(two["predictions"])) == (2, 7)
    torch.testing.assert_close(two, one_update(backbone_folder("xlnet"), tmp_path, 2)[1], atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("name", ["multi_gpu", "fsdp"])
def test_the_shipped_configs_parse(name):
    assert (
        load_config_from_file(str(ROOT / f"examples/accelerate_configs/{name}.yaml")).distributed_type == name.upper()
    )
