"""Standard errors that hold when the model's distribution, or the independence of rows, does not."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from likely.errors import LikelyError, warn
from likely.estimation.result import Result
from likely.estimation.solutions import undetermined
from likely.estimation.source import Source
from likely.models.protocols import Model
from likely.models.regression_model import RowLikelihood
from likely.types import Labels

Fitted = TypeVar("Fitted", bound=Result)

# Scores are in units of the model's own errors, so a variance this small is what rounding leaves of zero.
_NO_SPREAD = 1e-12
# A leverage that is 1 but for rounding.
_WHOLE = 1 - 1e-8
_ALONE = (
    "An estimate that rests on one row or one cluster has no robust error: the fit leaves no residual there "
    "from which to judge it."
)


class _Scores(NamedTuple):
    """Of each independent unit, along the columns of the model's own `cov_factor`. `clusters` are the
    units'."""

    values: np.ndarray
    weights: np.ndarray | float
    clusters: np.ndarray | None
    cov_factor: np.ndarray

    @classmethod
    def of(cls, source: Source, cluster: Labels | None) -> _Scores:
        source.require_rows("robust errors")
        problem, solutions = source.solved
        assert isinstance(problem.likelihood, RowLikelihood)
        with np.errstate(all="ignore"):
            scores, weights, units = problem.likelihood.scores(solutions.point[0], solutions.point_factor[0])
        codes = None if cluster is None else _clusters_of_units(source.clusters(cluster), units)
        return cls(scores, weights, codes, solutions.cov_factor[0])

    def unjudged(self, model: Model) -> np.ndarray:
        within = _moving_only_coefficients(model, self.cov_factor)
        scores = self.values @ within * np.sqrt(self.weights)[..., None]
        return self.cov_factor @ within @ _resting_on_one(scores, self.clusters)


def robust(result: Fitted, cluster: Labels | None = None) -> Fitted:
    """The sandwich of Huber and White. With G clusters, its middle is multiplied by G / (G - 1)."""
    model, source = result.require_model("robust errors"), result.require_source("robust errors")
    problem, solutions = source.solved
    if problem.prior is not None:
        raise LikelyError("Robust errors are for maximum likelihood: fit without priors.")
    if not len(result.theta):
        return result
    scores = _Scores.of(source, cluster)
    if scores.clusters is None:
        middle, kind = (scores.values.T * scores.weights) @ scores.values, "the distribution's form"
    else:
        if (count := int(scores.clusters.max()) + 1) < 2:
            raise LikelyError("Clustered errors need at least two clusters.")
        if count < 20:
            warn(f"With only {count} clusters, clustered errors tend to be too small.")
        sums = [np.bincount(scores.clusters, scores.weights * column) for column in scores.values.T]
        totals = np.reshape(sums, (-1, count))
        middle = totals @ totals.T * (count / (count - 1))
        kind = f"dependence within {count:,} clusters" + (
            f" of `{cluster}`" if isinstance(cluster, str) else ""
        )
    values, axes = np.linalg.eigh(middle)
    widened = replace(
        result,
        cov_factor=scores.cov_factor @ (axes * np.sqrt(np.maximum(values, 0.0))),
        null_directions=solutions.null_directions[0],
        errors=solutions.se[0],
        notes=tuple(note for note in result.notes if note != _ALONE),
        sandwich=kind,
    )
    if (values < _NO_SPREAD).any():
        widened = _without_errors_along(widened, scores.unjudged(model))
    errors = np.array(widened.errors)
    errors[result.free] = np.sqrt(widened.cov.diagonal())
    return replace(widened, errors=errors)


def unjudged(result: Result, cluster: Labels | None) -> np.ndarray:
    """Directions of theta, (size, m), that rest on one row or one cluster. No residual shows their error."""
    model, source = result.require_model("robust errors"), result.require_source("robust errors")
    return _Scores.of(source, cluster).unjudged(model)


def moved_by(result: Result, directions: np.ndarray) -> np.ndarray:
    """Which reported parameters change along these directions of theta."""
    return undetermined(
        result.linked_factor, result.parameters.carry(result.theta[None], directions[None])[0]
    )


def _without_errors_along(result: Fitted, directions: np.ndarray) -> Fitted:
    if not (lost := moved_by(result, directions)).any():
        return result
    null_directions = np.linalg.qr(
        np.c_[result.null_directions, directions].T
    ).R.T  # the same span, in as many columns
    errors = np.where(lost, np.nan, result.errors)
    return replace(result, errors=errors, null_directions=null_directions, notes=(*result.notes, _ALONE))


def _moving_only_coefficients(model: Model, cov_factor: np.ndarray) -> np.ndarray:
    """Orthonormal combinations of the columns of `cov_factor` that leave a family's plain parameters alone.

    Their scores can be tied to a coefficient's by chance, as `sigma`'s is where the response has two values.
    """
    plain = cov_factor[
        [
            predictor.entries.start
            for predictor in model.predictors
            if predictor.parameter and not predictor.design
        ]
    ]
    plain = plain[plain.any(axis=1)]
    return np.linalg.qr(plain.T, mode="complete")[0][:, len(plain) :]


def _resting_on_one(scores: np.ndarray, codes: np.ndarray | None) -> np.ndarray:
    """The directions in which one row or one cluster has leverage 1, and so a total score of zero."""
    values, axes = np.linalg.eigh(scores.T @ scores)
    silent = values < _NO_SPREAD
    found = [axes[:, silent]]
    if codes is not None:
        whitening = axes[:, ~silent] / np.sqrt(values[~silent])
        whitened = scores @ whitening
        leverages = np.bincount(codes, np.vecdot(whitened, whitened))
        for code in np.flatnonzero(leverages > _WHOLE):
            _, shares, directions = np.linalg.svd(whitened[codes == code], full_matrices=False)
            own = whitening @ directions[shares**2 > _WHOLE].T
            found.append(own / np.linalg.norm(own, axis=0))
    return np.hstack(found)


def _clusters_of_units(codes: np.ndarray, units: np.ndarray | None) -> np.ndarray:
    """Where scores belong to groups of rows, as with random intercepts, each must lie within one cluster."""
    if units is None:
        return codes
    of_unit = np.zeros(units.max() + 1, codes.dtype)
    of_unit[units] = codes
    if (of_unit[units] != codes).any():
        raise LikelyError("Each group of the random intercept must lie within one cluster.")
    return of_unit
