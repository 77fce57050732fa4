"""Quantile residuals (Dunn and Smyth 1996): standard normal for every family, if the model is right."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from scipy import special

from likely.diagnostics.vectors import residuals_in_turn
from likely.estimation.result import Result
from likely.families import Family
from likely.families.parts import Support
from likely.kernels import numerics
from likely.regression.distributions import RowDistributions


def residuals_of(result: Result, rng: np.random.Generator) -> np.ndarray:
    rows = result.require_rows("residuals")
    model, theta = result.require_model("residuals"), result.theta[None]
    with numerics(rows.length, len(result.theta)):
        unseen = model.unseen_given(rows, theta, rng)
    if unseen:
        # At their estimates the effects would have absorbed part of each residual. At a draw given the rows,
        # they are as good as the true ones (Waagepetersen 2006).
        fitted = RowDistributions(model, rows, (rows.length,))
        response_scale = fitted.response_scale(fitted.inputs() | fitted.predictors(theta) | unseen)
        distribution = model.family.given(
            **{name: np.ravel(values) + np.zeros(rows.length) for name, values in response_scale.items()}
        )
    else:
        fitted = model.distributions(result.estimate, None, "y" not in rows.columns)
        distribution = fitted.distribution(result.theta)
    if "y" not in rows.columns:
        return residuals_in_turn(distribution, rows.typical_values()[0])
    columns = {name: values[0] for name, values in rows.columns.items()}
    return quantile_residuals(distribution.coded(), fitted.model.family.support, columns, rng)


def stretches(support: Support, columns: Mapping[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Each row says lower < Y <= upper. Where all are exact measurements, the two are one array."""
    y = columns["y"]
    lower = y - 1 if support.discrete else np.where(y == support.lower, -np.inf, y) if support.atom else y
    upper = y
    if np.isnan(y).any():
        nowhere = np.full(y.shape, np.nan)
        lower = np.fmax(
            np.fmax(columns.get("above", nowhere), columns.get("from", nowhere)), np.fmax(lower, -np.inf)
        )
        upper = np.fmin(
            np.fmin(columns.get("below", nowhere), columns.get("to", nowhere)), np.fmin(upper, np.inf)
        )
    return lower, upper


def quantile_residuals(
    distribution: Family, support: Support, columns: Mapping[str, np.ndarray], rng: np.random.Generator
) -> np.ndarray:
    """A count, or a censored value, stands for a stretch of probability: a point of it is drawn at random."""
    lower, upper = stretches(support, columns)
    with np.errstate(all="ignore"):
        below, above = distribution.logcdf(upper), distribution.logsf(lower)
        if lower is not upper:
            share = rng.random(np.shape(below))
            below = np.logaddexp(np.log(share) + below, np.log1p(-share) + distribution.logcdf(lower))
            above = np.logaddexp(np.log1p(-share) + above, np.log(share) + distribution.logsf(upper))
        # From the nearer tail, so that a value 60 standard deviations out is not infinite.
        return np.where(below < above, 1.0, -1.0) * special.ndtri_exp(np.minimum(below, above))
