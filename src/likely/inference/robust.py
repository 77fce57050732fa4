"""Standard errors that hold when the model's distribution, or the independence of rows, does not."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from likely.errors import LikelyError, unknown, warn
from likely.estimation.degrees import Constant, Degrees, Slopes
from likely.estimation.groups import Grouped
from likely.estimation.result import Result, Sandwich
from likely.estimation.solutions import undetermined
from likely.inference.leverage import WHOLE, Units, is_affordable, leverages
from likely.kernels import numerics
from likely.models.protocols import Model
from likely.models.regression_model import RegressionModel
from likely.optimize.objective import quadratic_forms
from likely.types import Labels, Numbers

Fitted = TypeVar("Fitted", bound=Result)

# Scores are in units of the model's own errors, so a variance this small is what rounding leaves of zero.
_NO_SPREAD = 1e-12
# For rows and for clusters, the power of 1 less the leverage by which each kind divides a unit's score.
_ROW_KINDS, _CLUSTER_KINDS = (
    {"HC0": 0.0, "HC1": 0.0, "HC2": 0.5, "HC3": 1.0},
    {"CR0": 0.0, "CR1": 0.0, "CR2": 0.5},
)
# With fewer clusters than this, errors that are not corrected for leverage tend to be too small.
_FEW_CLUSTERS = 20
_ALONE = (
    "An estimate that rests on one row or one cluster has no robust error: the fit leaves no residual there "
    "from which to judge it."
)


class _Scores:
    """Of each independent unit, along the columns of `cov_factor`, the model's own factor at its maximum."""

    def __init__(self, result: Result) -> None:
        self.source = result.require_source("robust errors")
        self.model, (problem, solutions) = result.model, self.source.solved
        if problem.prior is not None:
            raise LikelyError("Robust errors are for maximum likelihood: fit without priors.")
        self._at, self.cov_factor = (
            (solutions.point[0], solutions.point_factor[0]),
            solutions.ml_cov_factor[0],
        )
        if result.restricted_loglik is not None:
            # The scores are taken where the estimates are, and weighed as those were.
            self.cov_factor, first = solutions.cov_factor[0], np.zeros(1, int)
            points = problem.coordinates.locate(
                result.theta + np.c_[0 * result.theta, self.cov_factor].T, first
            )
            self._at = points[0], (points[1:] - points[0]).T
        self._likelihood, self.k = problem.likelihood, result.k
        self.values, weights, self._of_rows = problem.likelihood.scores(*self._at)
        sampled = isinstance(self.model, RegressionModel) and self.model.specification.weighting == "sampling"
        self.units = Units(np.broadcast_to(weights, len(self.values)), not sampled)

    def clusters(self, cluster: Labels) -> np.ndarray:
        """That of each unit. Where scores belong to groups of rows, each must lie within one cluster."""
        codes = self.source.clusters(cluster, len(self.values))
        if self._of_rows is not None:
            rows, codes = codes, np.zeros(len(self.values), codes.dtype)
            codes[self._of_rows] = rows
            if (codes[self._of_rows] != rows).any():
                raise LikelyError("Each group of the random effects must lie within one cluster.")
        if codes.max() < 1:
            raise LikelyError("Clustered errors need at least two clusters.")
        return codes

    @cached_property
    def information_roots(self) -> np.ndarray | None:
        return self._likelihood.information_roots(*self._at)

    def middle(self, kind: str, clusters: np.ndarray | None) -> tuple[np.ndarray, Degrees]:
        """The variance of the total score, and its degrees of freedom."""
        weights, counts, values = self.units.weights, self.units.counts, self.values
        power = (_ROW_KINDS | _CLUSTER_KINDS)[kind]
        if power and np.any(absorbed := self._likelihood.absorbed_leverage(self._at[0], clusters)):
            values = values * np.where(np.less(absorbed, WHOLE), 1 - absorbed, np.inf)[:, None] ** -power
        if clusters is None:
            scores, count = values * (1.0 if self.units.are_counted else weights[:, None]), counts.sum()
            variances = sum(p.parameter is not None and not p.design for p in self.model.predictors[1:])
            left = count - (self.k - variances if self._of_rows is None else 1)
        else:
            scores = np.column_stack([np.bincount(clusters, weights * column) for column in values.T])
            counts, count, left = np.ones(len(scores)), len(scores), len(scores) - 1
        degrees: Degrees = Constant(float(left) if left > 0 else math.nan)
        if power:
            assert self.information_roots is not None
            found = leverages(self.information_roots, self.units, self.cov_factor, clusters)
            scores, degrees = found.adjusted(scores, power), found if power == 0.5 else degrees
        return (scores.T * counts) @ scores * (count / left if kind.endswith("1") else 1.0), degrees

    def unjudged(self, clusters: np.ndarray | None) -> np.ndarray:
        within = _moving_only_coefficients(self.model, self.cov_factor)
        scores = self.values @ within * np.sqrt(self.units.weights)[:, None]
        return self.cov_factor @ within @ _resting_on_one(scores, clusters)


def _ways(cluster: Labels | Sequence[Labels] | None, result: Result) -> list[Labels]:
    """One set of labels for each way of clustering. A list of one or two is of such sets, unless it is
    labels."""
    if cluster is None:
        return []
    if not isinstance(cluster, list | tuple) or len(cluster) == result.source.row_counts.get("used"):
        return [cluster]
    names = () if result.table is None else result.table.names
    if not all(way in names if isinstance(way, str) else hasattr(way, "__len__") for way in cluster):
        return (
            list(cluster) if len(cluster) <= 2 and all(isinstance(way, str) for way in cluster) else [cluster]
        )
    if len(cluster) not in (1, 2):
        raise LikelyError(f"Errors can be clustered in one way or two, and `cluster` lists {len(cluster)}.")
    return list(cluster)


def _checked_kind(kind: str | None, scores: _Scores, ways: list[np.ndarray]) -> str:
    kinds = _CLUSTER_KINDS if ways else _ROW_KINDS
    if kind is None:
        affordable = len(ways) < 2 and all(is_affordable(way, len(scores.cov_factor)) for way in ways)
        corrected = affordable and scores.information_roots is not None
        return ("CR2" if corrected else "CR1") if ways else ("HC2" if corrected else "HC0")
    if (kind := kind.upper()) not in kinds:
        raise unknown(f"kind of robust errors {'with' if ways else 'without'} clusters", kind, kinds)
    if kinds[kind] and scores.information_roots is None:
        raise LikelyError(
            f"{kind} corrects for leverage, which is defined for independent rows with one response each.",
            f"Leave `kind` out, or give {'CR1' if ways else 'HC0'}.",
        )
    if kinds[kind] and not all(is_affordable(way, len(scores.cov_factor)) for way in _with_crossing(ways)):
        raise LikelyError("There are too many clusters or parameters for CR2.", "Give CR1.")
    return kind


def _with_crossing(ways: list[np.ndarray]) -> list[np.ndarray]:
    if len(ways) < 2:
        return ways
    return [*ways, np.unique(ways[0] * (int(ways[1].max()) + 1) + ways[1], return_inverse=True)[1]]


@dataclass(frozen=True)
class _Fewest(Degrees):
    first: Degrees
    second: Degrees

    def of(self, slopes: Slopes) -> Numbers:
        return np.minimum(self.first.of(slopes), self.second.of(slopes))


def _two_way(scores: _Scores, kind: str, ways: list[np.ndarray]) -> tuple[np.ndarray, Degrees]:
    """By inclusion and exclusion (Cameron, Gelbach and Miller 2011)."""
    (first, one), (second, two), (both, _) = (scores.middle(kind, way) for way in _with_crossing(ways))
    values, axes = np.linalg.eigh(first + second - both)
    # A variance that comes out below zero is replaced by that which counts only the smallest clusters.
    values = np.where(values > 0, values, quadratic_forms(both[None], axes[None])[0])
    return (axes * values) @ axes.T, _Fewest(one, two)


def _described(kind: str, labels: list[Labels], ways: list[np.ndarray]) -> Sandwich:
    names = tuple(way if isinstance(way, str) else "" for way in labels)
    parts = [f"{way.max() + 1:,} clusters" + f" of `{name}`" * bool(name) for way, name in zip(ways, names)]
    return Sandwich(
        kind, "dependence within " + " and ".join(parts) if ways else "the distribution's form", names
    )


def robust(
    result: Fitted, cluster: Labels | Sequence[Labels] | None = None, kind: str | None = None
) -> Fitted:
    """The sandwich of Huber and White."""
    result.require_maximum("robust errors")
    if not len(result.theta):
        return result
    with numerics(result.source.row_counts.get("used", 0), len(result.theta)):
        scores, labels = _Scores(result), _ways(cluster, result)
        ways = [scores.clusters(way) for way in labels]
        kind, clusters = _checked_kind(kind, scores, ways), ways[0] if ways else None
        middle, degrees = _two_way(scores, kind, ways) if len(ways) == 2 else scores.middle(kind, clusters)
        if ways and kind != "CR2" and (count := min(way.max() + 1 for way in ways)) < _FEW_CLUSTERS:
            warn(f"With only {count} clusters, {kind} errors tend to be too small.")
        values, axes = np.linalg.eigh(middle)
        solutions = scores.source.solved[1]
        widened = replace(
            result,
            null_directions=solutions.null_directions[0],
            errors=solutions.se[0],
            notes=tuple(note for note in result.notes if note != _ALONE),
            robustness=_described(kind, labels, ways),
            degrees=degrees,
            ml=None,
        ).with_factor(scores.cov_factor @ (axes * np.sqrt(np.maximum(values, 0.0))))
        if (values < _NO_SPREAD).any() or len(ways) == 2:
            unjudged = [scores.unjudged(way) for way in ways] or [scores.unjudged(None)]
            widened = _without_errors_along(widened, np.hstack(unjudged))
    return widened


def with_default_errors(result: Fitted) -> Fitted:
    """Sampling weights call for the sandwich."""
    sampled = isinstance(result.model, RegressionModel) and result.model.specification.weighting == "sampling"
    return robust(result) if sampled and result.usable else result


def unjudged(result: Result, cluster: Labels | None) -> np.ndarray:
    """Directions of theta, (size, m), that rest on one row or one cluster. No residual shows their error."""
    with np.errstate(all="ignore"):
        scores = _Scores(result)
    return scores.unjudged(None if cluster is None else scores.clusters(cluster))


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
        for code in np.flatnonzero(leverages > WHOLE):
            _, shares, directions = np.linalg.svd(whitened[codes == code], full_matrices=False)
            own = whitening @ directions[shares**2 > WHOLE].T
            found.append(own / np.linalg.norm(own, axis=0))
    return np.hstack(found)


def with_errors_by_group(groups: Grouped) -> Grouped:
    """As `with_default_errors`, for the table of all groups' estimates."""
    if groups.model.specification.weighting != "sampling":
        return groups
    errors = groups.solutions.se.copy()
    for position in np.flatnonzero(groups.solutions.usable).tolist():
        errors[position] = robust(groups.result_at(position)).errors
    return replace(groups, solutions=replace(groups.solutions, se=errors))
