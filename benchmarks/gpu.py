"""How long an epoch of the paper's size takes on XLNet-base, with random weights, on the best device at hand.

    python benchmarks/gpu.py --data CORPUS

It trains for some steps on the corpus's rows, and scales their time to the paper's number of examples.
"""

import argparse
import sys
import tempfile
from itertools import cycle, islice
from pathlib import Path

import torch
from training import QUIET, step_times
from workloads import prepare_xlnet, sample_rows

from emoelicitor_cli.loading import quieten
from modeling_emoelicitor.hardware import best_device, has_fast_bfloat16
from modeling_emoelicitor.loading import open_checkpoint
from modeling_emoelicitor.training import EmoElicitorTrainingArguments

PAPER_EXAMPLES = 137_421


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--data", required=True, help="a corpus")
    parser.add_argument("--batch-size", type=int, default=128)
    parser.add_argument("--steps", type=int, default=100, help="a tenth as many warm up before them")
    parser.add_argument("--workers", type=int, default=4, help="processes that encode the rows")
    parser.add_argument("--allow-cpu", action="store_true")
    options, device = parser.parse_args(), best_device()
    if device.type == "cpu" and not options.allow_cpu:
        print("Skipped: there is no GPU.", file=sys.stderr)
        return
    quieten()
    size, warm_up = options.batch_size, max(1, options.steps // 10)
    rows = list(islice(cycle(sample_rows(options.data, 0)), size * (warm_up + options.steps)))
    with tempfile.TemporaryDirectory() as folder:
        prepare_xlnet(options.data, Path(folder))
        arguments = EmoElicitorTrainingArguments(
            str(Path(folder, "run")),
            use_cpu=device.type == "cpu",
            bf16=has_fast_bfloat16(device),
            per_device_train_batch_size=size,
            dataloader_num_workers=options.workers,
            max_steps=warm_up + options.steps,
            **QUIET,
        )
        times = step_times(*open_checkpoint(Path(folder, "xlnet")), arguments, rows)[warm_up:]
    rate = size * len(times) / sum(times)
    name = torch.cuda.get_device_name() if device.type == "cuda" else device.type
    print(f"{name}, batches of {size}: {rate:,.1f} examples a second, or {PAPER_EXAMPLES / rate:,.0f} s an epoch.")


if __name__ == "__main__":
    main()
