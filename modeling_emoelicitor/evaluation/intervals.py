"""95% bootstrap intervals over contexts."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import bootstrap

RESAMPLES = 1000
VALUES_AT_ONCE = 10**6


def with_interval(name: str, rows: ArrayLike, statistic: Callable[[np.ndarray], float] | None = None) -> dict[str, Any]:
    """The mean of `rows`, one for each context, or a `statistic` of that mean; and its interval, given two rows."""
    values = np.asarray(rows, dtype=float).T

    def of_sample(sample: np.ndarray, axis: int = -1) -> np.ndarray:
        return sample.mean(axis) if statistic is None else np.apply_along_axis(statistic, 0, sample.mean(axis))

    figures = {name: of_sample(values).tolist()}
    if values.shape[-1] > 1:
        result = bootstrap(
            (values,),
            of_sample,
            n_resamples=RESAMPLES,
            batch=max(1, VALUES_AT_ONCE // values.size),
            axis=-1,
            method="percentile",
            rng=0,  # the same resamples for every system
        )
        figures[f"{name}_interval"] = np.stack(result.confidence_interval, -1).tolist()
    return figures


def with_values(name: str, rows: ArrayLike) -> dict[str, Any]:
    """`with_interval`, and each context's own value, for `paired_difference`."""
    return with_interval(name, rows) | {f"{name}_by_context": np.asarray(rows, dtype=float).tolist()}


def paired_difference(first: ArrayLike, second: ArrayLike) -> dict[str, Any]:
    """The mean of `first` - `second`, which are (training seeds, contexts). Its interval resamples both."""
    differences, random = np.subtract(first, second), np.random.default_rng(0)
    seeds, contexts = differences.shape
    means = [
        differences[random.integers(seeds, size=(seeds, 1)), random.integers(contexts, size=(1, contexts))].mean()
        for _ in range(RESAMPLES)
    ]
    return {
        "difference": differences.mean().item(),
        "difference_interval": np.percentile(means, [2.5, 97.5]).tolist(),
        "by_seed": differences.mean(1).tolist(),
    }
