"""95% bootstrap intervals over contexts."""

from collections.abc import Callable
from typing import Any

import numpy as np

RESAMPLES = 1000


def with_interval(name: str, rows: Any, statistic: Callable[[np.ndarray], float] = float) -> dict[str, Any]:
    """`statistic` of the mean of `rows`, of which there is one for each context, and its interval."""
    values = np.asarray(rows, dtype=float)
    generator = np.random.default_rng(0)  # the same resamples for every system
    resampled = [statistic(generator.choice(values, len(values)).mean(0)) for _ in range(RESAMPLES)]
    return {name: statistic(values.mean(0)), f"{name}_interval": np.quantile(resampled, [0.025, 0.975]).tolist()}
