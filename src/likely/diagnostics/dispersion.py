"""Whether counts vary far more than a Poisson or binomial model allows."""

from __future__ import annotations

import numpy as np
from scipy import special

from likely.diagnostics.observed import Observed
from likely.errors import LikelyError
from likely.estimation.result import Result
from likely.families import Binomial, Family, Poisson
from likely.models.regression_model import RegressionModel

# The families whose mean sets their variance, each with one that frees it.
_FREER = {Poisson: "negative_binomial", Binomial: "beta_binomial"}
# Gross means both: errors too small by a fifth or more, and a ratio that a right model gives this seldom.
_GROSS, _CHANCE = 1.5, 1e-3
# Enough rows to see that, and few enough for every summary; fewer where each variance is a long sum.
_MOST_ROWS, _MOST_SUMMED = 5000, 500
# One rare event would pass for overdispersion, so a smaller variance than this counts as this.
_LEAST_VARIANCE = 0.05


def overdispersion_warnings(result: Result) -> tuple[str, ...]:
    """One or none. Robust errors allow for it, and single trials or censored rows cannot show it."""
    model, rows = result.model, result.rows
    if not isinstance(model, RegressionModel) or rows is None or not result.usable:
        return ()
    freer = _FREER.get(type(model.family.innermost))
    if freer is None or result.sandwich is not None or rows.censored:
        return ()
    if model.family.trials and np.all(rows.trials(model) == 1):
        return ()
    try:
        ratio, chance = _pearson(Observed.of(result, "dispersion"))
    except LikelyError:
        return ()
    if not (ratio > _GROSS and chance < _CHANCE):
        return ()
    return (
        f"The counts are overdispersed: they vary {ratio:,.1f} times as much as this model allows (Pearson's "
        f"statistic over its degrees of freedom), so its errors and intervals are too narrow. Try `{freer}`, "
        "or robust errors.",
    )


def _pearson(observed: Observed) -> tuple[float, float]:
    """Pearson's statistic over its degrees of freedom, and its p-value by a chi-square of the same spread."""
    summed = observed.model.varies_by_row and type(observed.model.family).variance is Family.variance
    positions = observed.sample(_MOST_SUMMED if summed else _MOST_ROWS)
    left = len(positions) * (1 - observed.result.k / observed.rows.total()[0])
    if left < 1:
        return 1.0, 1.0
    with np.errstate(all="ignore"):
        fitted = observed.fitted(positions if observed.model.varies_by_row else positions[:1])
        squares, variances = (observed.y[positions] - fitted.mean()) ** 2, fitted.var()
        ratio = np.sum(squares / np.maximum(variances, np.finfo(float).tiny), where=squares > 0) / left
    floored = np.maximum(variances, _LEAST_VARIANCE)
    # A squared Pearson residual has a variance of up to 2 + 1 / variance, and not the 2 of a normal one.
    scale = np.mean(1 + 0.5 / floored)
    return float(ratio), float(special.chdtrc(left / scale, np.sum(squares / floored) / scale))
