"""Normal vectors, and mixtures of them, beside their data."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import special

from likely.errors import LikelyError, unknown
from likely.estimation.result import Result
from likely.families import Family, MultivariateNormal
from likely.families.mixture import VectorMixture
from likely.models.regression_model import RegressionModel
from likely.tables.spacing import evenly_spaced

_DOTS, _ANGLES = 3000, np.linspace(0, 2 * np.pi, 121)


def has_normal_vectors(result: Result) -> bool:
    model = result.model
    return isinstance(model, RegressionModel) and isinstance(model.family, MultivariateNormal | VectorMixture)


def _weighted(distribution: Family) -> list[tuple[np.ndarray, MultivariateNormal]]:
    if isinstance(distribution, VectorMixture):
        return distribution.weighted()
    if not isinstance(distribution, MultivariateNormal):
        raise LikelyError(f"Only normal vectors have quantile residuals, and {distribution.name} has none.")
    return [(np.ones(1), distribution)]


def residuals_in_turn(distribution: Family, y: np.ndarray) -> np.ndarray:
    """Each column's quantile residual, given the columns before it (Rosenblatt 1952): (rows, columns)."""
    weights, families = zip(*_weighted(distribution))
    z, logs = map(np.array, zip(*(family.in_turn(y) for family in families)))
    with np.errstate(divide="ignore"):
        chances = special.log_softmax(np.log(weights)[..., None] + logs.cumsum(axis=2) - logs, axis=0)
    below, above = (special.logsumexp(chances + special.log_ndtr(side * z), axis=0) for side in (1, -1))
    return np.where(below < above, 1.0, -1.0) * special.ndtri_exp(np.minimum(below, above))


def some_rows(result: Result, most: int, purpose: str) -> tuple[np.ndarray, Family]:
    """The responses and distributions of an even sample of the rows."""
    model, rows = result.require_model(purpose), result.require_rows(purpose)
    some = rows.at(evenly_spaced(rows.length, most))
    return some.typical_values()[0], model.distributions_of(result.estimate, some, False).distribution(
        result.theta
    )


class Ellipses(NamedTuple):
    """Of two columns: `points` are (rows, 2), and `outlines` (components, angles, 2). `components` has each
    point's likeliest. Where the means have terms, the points are `moved` to the average row."""

    names: tuple[str, str]
    points: np.ndarray
    components: np.ndarray
    outlines: np.ndarray
    moved: bool


def ellipses_of(result: Result, x: str | None, y: str | None, level: float) -> Ellipses:
    if not has_normal_vectors(result):
        raise LikelyError("Only MultivariateNormal, and a Mixture of those, has ellipses.")
    values, fitted = some_rows(result, _DOTS, "plot")
    names, families = list(map(str, fitted.columns)), [family for _, family in _weighted(fitted)]
    for name in {x, y} - {None, *names}:
        raise unknown("column of the response", str(name), names)
    others = (name for name in names if name not in (x, y))
    pair = [names.index(name or next(others)) for name in (x, y)]
    if pair[0] == pair[1]:
        raise LikelyError("`x` and `y` must be two different columns.")
    joint = fitted.log_joint(values) if isinstance(fitted, VectorMixture) else np.zeros((1, len(values)))
    likeliest, means = (
        joint.argmax(axis=0),
        np.array([np.take(family.mean(), pair, axis=1) for family in families]),
    )
    shifts = (means - means.mean(axis=1, keepdims=True))[likeliest, np.arange(len(values))]
    roots = np.linalg.cholesky(
        [np.asarray(family.params["cov"])[0][np.ix_(pair, pair)] for family in families]
    )
    circle = np.sqrt(-2 * np.log1p(-level)) * np.c_[np.cos(_ANGLES), np.sin(_ANGLES)]
    outlines = means.mean(axis=1, keepdims=True) + circle @ roots.mT
    moved = bool(np.ptp(means, axis=1).any())
    return Ellipses((names[pair[0]], names[pair[1]]), values[:, pair] - shifts, likeliest, outlines, moved)
