"""XLNet-base against the stock model, in generation and training, and the time that the command takes to start.

python benchmarks/speed.py --data CORPUS [--jobs NAME ...]
"""

import argparse
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path

import torch
from generation import our_pipeline, stock_generate
from harness import Timing, compare, isolated, machine_limits, time_calls
from training import our_trainer, stock_passes
from workloads import Workload, prepare_xlnet, sample_rows

from emoelicitor_cli.loading import quieten

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16}


def generation(work: Workload) -> None:
    runs = {"stock `generate`": stock_generate, "ours": our_pipeline}
    for size, calls in ((1, 3), (16, 1)):
        cases = product(runs.items(), DTYPES.items())
        contenders = [(f"{who}, {name}", partial(run, work, size, calls, dtype)) for (who, run), (name, dtype) in cases]
        compare(f"Generation, batch {size}", "Tokens/s", contenders)


def training(name: str, work: Workload) -> None:
    runs = {"two stock passes": stock_passes, "ours": our_trainer}
    compare(f"Training, {name}", "Examples/s", [(who, partial(run, work, DTYPES[name])) for who, run in runs.items()])


def command_rate(*command: str) -> Timing:
    return time_calls(lambda words: subprocess.run(words, capture_output=True), [command] * 4, 1)


def start_up(work: Workload) -> None:
    program = str(Path(sys.executable).with_name("emoelicitor"))
    commands = {
        "`import torch`": (sys.executable, "-c", "import torch"),
        "ours, `--help`": (program, "--help"),
        "ours, a wrong argument": (program, "reply", "--wrong"),
    }
    compare("Start-up", "Runs/s", [(name, partial(command_rate, *words)) for name, words in commands.items()])


JOBS: dict[str, Callable[[Workload], None]] = {
    "generation": generation,
    **{f"training-{name}": partial(training, name) for name in DTYPES},
    "start-up": start_up,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, help="a corpus, for real lengths")
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--seed", type=int, default=0, help="chooses the conversations")
    parser.add_argument("--models", type=Path, help="keep the prepared models (1 GB) here, for the next run")
    options = parser.parse_args()
    quieten()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.models or Path(scratch)
        if not (folder / "xlnet").exists():
            isolated(prepare_xlnet, options.data, folder)
        work = Workload(folder, isolated(sample_rows, options.data, options.seed)[0], isolated(machine_limits)[0])
        print("Limits, in GFLOP/s and GB/s:", {str(name): round(value / 1e9) for name, value in work.limits.items()})
        for name in options.jobs:
            JOBS[name](work)


if __name__ == "__main__":
    main()
