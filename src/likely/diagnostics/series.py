"""A series within its conditional volatility."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from likely.diagnostics.observed import Observed
from likely.errors import LikelyError
from likely.estimation.result import Result

_STRETCHES = 1000


@dataclass(frozen=True)
class VolatilityPath:
    """For the stretch from each of `rows`: the extremes of the data, and of mean +- 2 volatilities."""

    rows: np.ndarray
    least: np.ndarray
    most: np.ndarray
    low: np.ndarray
    high: np.ndarray


def volatility_path(result: Result) -> VolatilityPath:
    observed = Observed.of(result, "volatility plot")
    if not observed.series:
        raise LikelyError("Only a GARCH fit has a volatility to plot.")
    fitted = result.distributions(None, "volatility plot").distribution(result.theta)
    mean, reach, y = fitted.mean(), 2 * fitted.std(), observed.y
    starts = np.arange(0, len(y), -(-len(y) // _STRETCHES))
    least, low = (np.minimum.reduceat(values, starts) for values in (np.minimum(y, mean), mean - reach))
    most, high = (np.maximum.reduceat(values, starts) for values in (np.maximum(y, mean), mean + reach))
    return VolatilityPath(starts + 1, least, most, low, high)
