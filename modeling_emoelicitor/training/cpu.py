"""Training on a CPU."""

import os

import psutil
import torch

from ..hardware import keep_freed_memory

KEPT_BYTES = 2**31 - 1


def set_threads(threads: int | None = None) -> None:
    # `accelerate launch` leaves each process one thread, however many cores there are.
    if threads is None and "ACCELERATE_MIXED_PRECISION" in os.environ and os.environ.get("OMP_NUM_THREADS") == "1":
        cores = psutil.cpu_count(logical=False) or 1
        if hasattr(os, "sched_getaffinity"):
            cores = min(cores, len(os.sched_getaffinity(0)))
        threads = max(1, cores // int(os.environ.get("LOCAL_WORLD_SIZE", 1)))
    if threads:
        torch.set_num_threads(threads)


def prepare_cpu_for_training(threads: int | None = None) -> None:
    """For a program to call, and not a library: it changes the whole process's allocator."""
    set_threads(threads)
    keep_freed_memory(KEPT_BYTES)
