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
