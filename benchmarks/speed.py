"""Ours and each peer, in turn, at full model size.

pip install ctranslate2 && python benchmarks/speed.py --data CORPUS [--jobs NAME ...]
"""

import argparse
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import torch
from generation import Job, ctranslate, our_generate, our_pipeline, starter_reply, stock_generate, stock_reply
from harness import Timing, compare, isolated, machine_limits, time_calls
from training import our_trainer, stock_passes
from transformers.utils import logging
from workloads import PAPER_LABELS, Workload, prepare_models, sample_rows

DTYPES = {"float32": torch.float32, "bfloat16": torch.bfloat16}


def xlnet_generation(work: Workload) -> None:
    for job in (Job("xlnet", calls=4), Job("xlnet", calls=1, conversations=16)):
        contenders = [(f"stock `generate`, {n}", partial(stock_generate, work, job, d)) for n, d in DTYPES.items()]
        contenders += [("ours, `generate`, float32", partial(our_generate, work, job))]
        contenders += [(f"ours, pipeline, {name}", partial(our_pipeline, work, job, name)) for name in DTYPES]
        compare(f"XLNet-base generation, batch {job.conversations}", "Tokens/s", contenders)


def smollm_generation(work: Workload) -> None:
    jobs = {
        "one greedy reply": Job("smollm", calls=8),
        "16 guided candidates": Job("smollm", calls=3, guided_candidates=16),
        "58 reactions": Job("smollm", calls=2, reactions=PAPER_LABELS),
    }
    for title, job in jobs.items():
        contenders = [("stock `generate`, bfloat16", partial(stock_generate, work, job, torch.bfloat16))]
        contenders += [(f"CTranslate2, {kind}", partial(ctranslate, work, job, kind)) for kind in ("float32", "int8")]
        contenders += [("ours", partial(our_pipeline, work, job, "auto"))]
        contenders += [("ours, with scoring", partial(our_pipeline, work, job, "auto", "steerable"))]
        compare(f"SmolLM2-135M, {title}", "Tokens/s", contenders)


def default_reply(work: Workload) -> None:
    runs = {"stock greedy `generate`": stock_reply, "ours, the starter's default": starter_reply}
    compare(
        "One reply", "Replies/s", [(name, partial(run, work, Job("smollm", calls=7))) for name, run in runs.items()]
    )


def training(work: Workload, model: str, variants: dict[str, Any]) -> None:
    for title, variant in variants.items():
        runs = {"two stock passes": stock_passes, "ours": our_trainer}
        compare(title, "Examples/s", [(name, partial(run, work, model, *variant)) for name, run in runs.items()])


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


JOBS: dict[str, Any] = {
    "xlnet-generation": xlnet_generation,
    "smollm-generation": smollm_generation,
    "xlnet-training": partial(
        training, model="xlnet", variants={f"XLNet-base training, {n}": [d] for n, d in DTYPES.items()}
    ),
    "smollm-training": partial(
        training,
        model="smollm",
        variants={"SmolLM2-135M training, bfloat16": [torch.bfloat16], "The same with LoRA": [torch.bfloat16, 16]},
    ),
    "default-reply": default_reply,
    "start-up": start_up,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", required=True, help="a corpus, for real lengths")
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--seed", type=int, default=0, help="chooses the conversations")
    parser.add_argument("--models", type=Path, help="keep the prepared models (3 GB) here, for the next run")
    options = parser.parse_args()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.models or Path(scratch)
        if not (folder / "ctranslate2").exists():
            isolated(prepare_models, options.data, folder)
        work = Workload(folder, isolated(sample_rows, options.data, options.seed)[0], isolated(machine_limits)[0])
        print("Limits, in GFLOP/s and GB/s:", {str(name): round(value / 1e9) for name, value in work.limits.items()})
        for name in options.jobs:
            JOBS[name](work)


if __name__ == "__main__":
    main()
