"""Hypotheses on several quantities at once, and the distributions of their statistics."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import linalg

from likely.estimation.degrees import Slopes
from likely.estimation.result import Result
from likely.estimation.solutions import Solutions, undetermined
from likely.inference.censoring import UnknownScheme
from likely.inference.constrained import Constraint, profile_at
from likely.inference.profiles import holding, surface_of
from likely.inference.references import ChiSquare, Corrected, FRatio, Reference
from likely.inference.second_order import skovgaard_shifts
from likely.inference.signed_roots import Theory

# Points lie in a plane if their spread out of it is less than this share of their least spread within it.
_FLAT = 1e-4
# Among quantities of equal errors, a combination with less than this share of that error repeats others.
REDUNDANT = 1e-8
# Quantiles of each row, for expectations that are not only a small correction.
_QUANTILES = 25
# Below this statistic, the correction of its root is lost in rounding, and the p-value is near 1 anyway.
_LEAST_STATISTIC = 0.01


@dataclass(frozen=True)
class LinearHypothesis:
    """`forms @ theta == values`, with one row for each degree of freedom."""

    forms: np.ndarray
    values: np.ndarray

    @classmethod
    def of_zeros(cls, result: Result, entries: np.ndarray) -> LinearHypothesis:
        """That the marked entries of theta are 0, as far as the data can tell with aliased columns."""
        forms = np.eye(len(entries))[entries]
        if (aliased := forms @ result.aliasing).any():
            forms = linalg.null_space(aliased.T, REDUNDANT).T @ forms
        return cls(forms, np.zeros(len(forms)))

    @classmethod
    def through(
        cls, points: np.ndarray, solutions: Solutions, member: int, df: int
    ) -> LinearHypothesis | None:
        """The plane of these values of theta, if they lie in one that has `df` dimensions less than a fit."""
        factor, null = solutions.ml_cov_factor[member], solutions.null_directions[member]
        factor, null = factor[:, factor.any(axis=0)], null[:, null.any(axis=0)]
        axes = np.c_[factor, null]
        scale = np.linalg.norm(axes, axis=1)
        scale = np.where(scale > 0, scale, 1.0)
        standardising = np.linalg.pinv(axes / scale[:, None], 1e-14)[: factor.shape[1]] / scale
        if (left := factor.shape[1] - df) < 0 or not np.isfinite(points).all():
            return None
        _, spreads, directions = np.linalg.svd((points[1:] - points[0]) @ standardising.T)
        if left and not spreads[left:].max(initial=0.0) < _FLAT * spreads[left - 1]:
            return None
        forms = directions[left:] @ standardising
        return cls(forms, forms @ points[0])

    def beyond(self, other: LinearHypothesis, cov_factor: np.ndarray) -> LinearHypothesis:
        """The part of it that is uncorrelated with another, which it includes."""
        if not len(other.forms):
            return self
        mine, theirs = (_unit_rows(hypothesis.forms @ cov_factor) for hypothesis in (self, other))
        lengths = np.linalg.norm(self.forms @ cov_factor, axis=1)
        mixing = np.linalg.svd(theirs @ mine.T)[2][len(theirs) :] / np.where(lengths > 0, lengths, 1.0)
        return LinearHypothesis(mixing @ self.forms, mixing @ self.values)

    def wald(self, result: Result) -> Wald:
        return wald(result, self.forms @ result.theta - self.values, lambda along: self.forms @ along)

    def reference(self, theory: Theory, sets: np.ndarray) -> Reference:
        """That of its likelihood ratio statistic in each of these sets."""
        problem = theory.problem
        surface = surface_of(problem, theory.solutions, sets)
        constraint = holding(problem, surface, np.tile(self.forms, (len(sets), 1, 1)))
        return ratio_reference(theory, constraint, np.tile(self.values, (len(sets), 1)))


def _unit_rows(matrix: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(matrix, axis=1, keepdims=True)
    return matrix / np.where(lengths > 0, lengths, 1.0)


def decorrelating(spread: np.ndarray) -> np.ndarray:
    """Combinations of the rows of a covariance's factor that have errors of 1, and repeat no others."""
    lengths = np.linalg.norm(spread, axis=1)
    axes, sizes, _ = np.linalg.svd(_unit_rows(spread), full_matrices=False)
    kept = sizes > REDUNDANT
    return (axes[:, kept] / sizes[kept]).T / np.where(lengths > 0, lengths, 1.0)


class Wald(NamedTuple):
    """The `statistic` is on the scale of chi-square. It is NaN if the fit's errors cannot judge all parts."""

    statistic: float
    reference: FRatio

    @property
    def pvalue(self) -> float:
        return math.nan if math.isnan(self.statistic) else float(self.reference.pvalue(self.statistic))


def wald(result: Result, differences: np.ndarray, slopes: Slopes) -> Wald:
    """Of some quantities that differ from their hypothetical values, on the fit's own covariance."""
    spread, df = slopes(result.cov_factor), len(differences)
    unsettled = slopes(result.null_directions[:, result.null_directions.any(axis=0)])
    if not np.isfinite(spread).all() or undetermined(spread, unsettled).any():
        return Wald(math.nan, FRatio(df, math.inf))
    if len(mixing := decorrelating(spread)) < df:
        return Wald(math.nan, FRatio(df, math.inf))
    with np.errstate(all="ignore"):
        multiple, residual_df = result.degrees.jointly(lambda along: mixing @ slopes(along))
    return Wald(float(np.sum((mixing @ differences) ** 2)), FRatio(df, residual_df, multiple))


def ratio_reference(theory: Theory, constraint: Constraint, at: np.ndarray) -> Reference:
    """For the hypothesis that each target's quantities are `at`: chi-square, corrected wherever it can be."""
    targets, df = np.arange(len(at)), at.shape[1]
    sets = constraint.surface.of("members", targets)
    if theory.counts_groups:
        return theory.of_groups(constraint)
    if not theory.corrects[sets].any():
        return ChiSquare(df)
    with np.errstate(all="ignore"):
        if df == 1:
            roots = theory.signed_roots(constraint)
            formed = roots.correction is not None and roots.correction.formed.any()
            return roots.reference_towards(at[:, 0]) if formed else ChiSquare(1)
        found, null = profile_at(constraint, targets, at), theory.solutions.point.copy()
        null[sets] = found.point
        try:
            at_fit, at_null = (
                theory.in_expectation(point, _QUANTILES) for point in (theory.solutions.point, null)
            )
        except UnknownScheme:
            return ChiSquare(df)
        shifts = skovgaard_shifts(constraint, found, at_fit, at_null)
        shifts[2 * (constraint.surface.of("value", targets) - found.value) < _LEAST_STATISTIC] = 0.0
    formed = theory.corrects[sets] & np.isfinite(shifts)
    return Corrected(df, np.where(formed, shifts, 0.0), 1.0) if formed.any() else ChiSquare(df)
