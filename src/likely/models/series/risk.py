"""The lower tail of an outcome, from its distribution or from draws of it."""

from __future__ import annotations

import numpy as np

from likely.families import Family

# Counts below the one with this much probability under it add nothing to a mean.
_NEGLIGIBLE_TAIL = 1e-18


def quantile(outcome: Family | np.ndarray, share: float) -> float:
    if isinstance(outcome, Family):
        return float(outcome.ppf(share).item())
    return float(np.quantile(outcome, share))


def mean_below(outcome: Family | np.ndarray, share: float) -> float:
    """The mean of the lowest `share` of outcomes: the quantile, less the mean shortfall from it over `share`.

    That form also holds where the quantile has a probability of its own (Acerbi and Tasche 2002).
    """
    top = quantile(outcome, share)
    if not isinstance(outcome, Family):
        return top - float(np.maximum(top - outcome, 0.0).mean()) / share
    if outcome.support.discrete:
        return top - float(outcome.cdf(np.arange(quantile(outcome, _NEGLIGIBLE_TAIL), top)).sum()) / share
    if not outcome.mean().item() > -np.inf:
        return -np.inf
    from scipy.integrate import tanhsinh

    def shortfall(below: np.ndarray) -> np.ndarray:
        return top - outcome.ppf(share * below).reshape(np.shape(below))

    return top - float(tanhsinh(shortfall, 0.0, 1.0).integral)
