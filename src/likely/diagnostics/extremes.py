"""Return levels: the value that is exceeded once in so many observations."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from likely.diagnostics.estimates import quantity_ends, quietly
from likely.diagnostics.observed import Observed, thinned
from likely.errors import LikelyError
from likely.estimation.result import Result
from likely.inference.derived import Derived
from likely.inference.quantities import OfRows
from likely.inference.references import Confidence


@dataclass(frozen=True)
class ReturnLevels:
    """`points` are the data's own periods and values, where the fit has its rows and none is censored."""

    periods: np.ndarray
    levels: np.ndarray
    low: np.ndarray
    high: np.ndarray
    method: str
    points: tuple[np.ndarray, np.ndarray] | None


def return_levels(result: Result, level: float) -> ReturnLevels:
    model = result.require_model("return levels")
    if model.varies_by_row or model.family.support.discrete or model.family.response != "number":
        raise LikelyError(
            "Return levels are drawn for a continuous sample without terms. For other fits use "
            "`fit.quantile(1 - 1 / period, newdata)`."
        )
    points, rows = None, result.rows
    if rows and not rows.censored:
        observed = Observed.of(result, "return levels")
        order = np.argsort(-observed.y)
        weights, kept = observed.weights[order], thinned(len(order), 600, 200)
        points = (
            ((weights.sum() + 1) / (np.cumsum(weights) - (weights - 1) / 2))[kept],
            observed.y[order][kept],
        )
    periods = 1 + np.geomspace(0.01, max(1000, 2 * result.nobs), 36)
    functional = OfRows(result, result.distributions(None, "return levels"), "ppf", 1 - 1 / periods)
    quantity = Derived(result, functional, "quantile")
    ((low, high), method), _ = quietly(lambda: quantity_ends(quantity, Confidence(level), None))
    return ReturnLevels(periods, quantity.value, low, high, method, points)
