"""Runs contenders one after another, each in a process of its own, and prints them side by side."""

import multiprocessing
import resource
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from typing import Any

import torch

from modeling_emoelicitor.engine_layers import Product


@dataclass
class Timing:
    rate: float
    warm_up: float  # seconds that the first call took, which the rate leaves out
    limit: float | None = None  # the rate that the machine's arithmetic and memory would allow


def isolated(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    """The result, and the peak memory in GB. The calling process must not have started torch's threads."""
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("fork")) as pool:
        return pool.submit(_with_peak_memory, function, *arguments).result()


def _with_peak_memory(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    return function(*arguments), peak_memory()


def peak_memory() -> float:
    return gigabytes(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)


def gigabytes(kilobytes: int) -> float:
    return kilobytes * 1024 / 1e9


def seconds(function: Callable[..., Any], *arguments: Any) -> float:
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def time_calls(call: Callable[[Any], Any], inputs: list[Any], units_each: int) -> Timing:
    """The first input warms up; the others, which the contender has not seen, are timed."""
    warm_up, *timed = (seconds(call, item) for item in inputs)
    return Timing(units_each * len(timed) / sum(timed), warm_up)


def _packed(weight: torch.Tensor, dtype: torch.dtype) -> Product:
    return Product([torch.nn.Parameter(weight.clone())], [], dtype)


def machine_limits() -> dict[Any, float]:
    """FLOP/s of a large product for each dtype, and bytes a second read from memory."""
    limits: dict[Any, float] = {}
    for dtype in (torch.float32, torch.bfloat16):
        layer, values = _packed(torch.randn(3072, 768), dtype), torch.randn(1024, 768, dtype=dtype)
        limits[dtype] = 2 * 1024 * 768 * 3072 / min(seconds(layer, values) for _ in range(10))
    layer = _packed(torch.ones(2**17, 1024), torch.float32)
    limits["memory"] = 2**29 / min(seconds(layer, torch.ones(1, 1024)) for _ in range(10))
    return limits


def compare(title: str, unit: str, contenders: Iterable[tuple[str, Callable[[], Timing]]]) -> None:
    """Ratios are to the fastest contender whose name does not start with "ours"."""
    results = {name: isolated(run) for name, run in contenders}
    peer = max(timing.rate for name, (timing, _) in results.items() if not name.startswith("ours"))
    print(f"\n| {title} | {unit} | Ratio | First call, s | Peak GB | Of the limit |\n|---|--:|--:|--:|--:|--:|")
    for name, (timing, memory) in results.items():
        share = f"{timing.rate / timing.limit:.0%}" if timing.limit else ""
        figures = f"{timing.rate:.4g} | {timing.rate / peer:.2f} | {timing.warm_up:.1f} | {memory:.1f} | {share}"
        print(f"| {name} | {figures} |", flush=True)
