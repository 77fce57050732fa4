"""Return levels: the value that is exceeded once in so many observations, or years."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from likely.diagnostics.estimates import quantity_ends, quietly
from likely.diagnostics.labels import labels_for
from likely.diagnostics.observed import MOST_CURVES, Observed, thinned
from likely.errors import LikelyError, listed
from likely.estimation.result import Result
from likely.inference.derived import Derived
from likely.inference.quantities import OfRows
from likely.inference.references import Confidence
from likely.regression.distributions import RowDistributions


@dataclass(frozen=True)
class ReturnLevels:
    """`levels` and their limits are (rows of covariates, periods), and `labels` tell those rows apart.

    `points` are the data's own periods and values, where all rows are alike, at hand and uncensored.
    """

    periods: np.ndarray
    levels: np.ndarray
    low: np.ndarray
    high: np.ndarray
    method: str
    labels: Mapping[str, np.ndarray]
    points: tuple[np.ndarray, np.ndarray] | None


def return_levels(
    result: Result, level: float, per_year: float = 1.0, newdata: object = None
) -> ReturnLevels:
    """The periods are in years, of `per_year` observations each."""
    model = result.require_model("return levels")
    if model.family.support.discrete or model.family.response != "number" or not model.family.has_row_density:
        raise LikelyError(
            "Return levels are drawn for a continuous response. For other fits use "
            "`fit.quantile(1 - 1 / period, newdata)`."
        )
    if newdata is None and model.varies_by_row and model.design_spec.needs:
        raise LikelyError(
            "The return levels depend on the row:", f"give `newdata` with {listed(model.design_spec.needs)}."
        )
    distributions = result.distributions(newdata, "return levels")
    count = distributions.rows.length if newdata is not None else 1
    if not 1 <= count <= MOST_CURVES:
        raise LikelyError(f"`newdata` has {count:,} rows, and a plot has room for 1 to {MOST_CURVES} curves.")
    periods = 1 + np.geomspace(0.01, max(1000 * min(per_year, 1e9), 2 * result.nobs), 36)
    curves = [_curve(result, distributions.at(np.array([row])), periods, level) for row in range(count)]
    levels, low, high = np.stack([curve for curve, _ in curves], axis=1)
    labels = {} if newdata is None else labels_for(distributions, newdata, None, None)
    points = (
        _points(result, per_year)
        if result.rows and not (result.rows.censored or model.varies_by_row)
        else None
    )
    return ReturnLevels(periods / per_year, levels, low, high, curves[0][1], labels, points)


def _curve(
    result: Result, distributions: RowDistributions, periods: np.ndarray, level: float
) -> tuple[np.ndarray, str]:
    quantity = Derived(result, OfRows(result, distributions, "ppf", 1 - 1 / periods), "quantile")
    (ends, method), _ = quietly(lambda: quantity_ends(quantity, Confidence(level), None))
    return np.array([quantity.value, *ends]), method


def _points(result: Result, per_year: float) -> tuple[np.ndarray, np.ndarray]:
    observed = Observed.of(result, "return levels")
    order = np.argsort(-observed.y)
    weights, kept = observed.weights[order], thinned(len(order), 600, 200)
    periods = (weights.sum() + 1) / (np.cumsum(weights) - (weights - 1) / 2)
    return periods[kept] / per_year, observed.y[order][kept]
