"""The distribution of the signed root of the profile likelihood ratio: the one source of ends and
p-values."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from likely.estimation.problem import Problem
from likely.estimation.satterthwaite import Sensitivity
from likely.estimation.solutions import Solutions
from likely.inference.constrained import Constraint, profile_at
from likely.inference.methods import Method, has_groups, is_large, is_regular, why_never_corrected
from likely.inference.profile_ends import Ends, profile_ends
from likely.inference.references import ChiSquare, Confidence, Corrected, Reference, SumsOfSquares
from likely.inference.second_order import Correction, correction_of
from likely.inference.tangent_model import TangentModel
from likely.models.regression_model import RowLikelihood

# The correction is small, so this many quantiles of a row give it to well within its own error.
_QUANTILES = 9
# With more rows than this it is so small that fewer do.
_MANY_ROWS, _FEWER_QUANTILES = 150, 5


@dataclass(frozen=True)
class SignedRoots:
    """Of each target of a constraint. An `end_of_support` is found at the rate 1 / n, and counts as 2 df."""

    constraint: Constraint
    reference: Reference
    end_of_support: np.ndarray
    correction: Correction | None = None

    def at_ends(self, confidence: Confidence) -> np.ndarray:
        """The signed roots at the two ends of each target's interval."""
        roots = confidence.roots(self.reference) + np.zeros((len(self.end_of_support), 1))
        if self.correction is not None:
            roots = (roots - self.correction.shift[:, None]) / self.correction.stretch[:, None]
        # Such a profile falls on one side alone, so that side has the whole chance of error.
        one_sided = np.sqrt(ChiSquare(2).critical(1 - confidence.level)) * np.array([-1.0, 1.0])
        return np.where(self.end_of_support[:, None] & np.isfinite(roots), one_sided, roots)

    def ends(self, roots: np.ndarray, limits: np.ndarray, reached: np.ndarray) -> Ends:
        foreseen = None if self.correction is None else self.correction.foresee(self.constraint, roots)
        return profile_ends(self.constraint, roots, limits, reached, foreseen)

    def reference_towards(self, at: np.ndarray) -> Reference:
        """That of the likelihood ratio statistic of each target, for a value on the side of `at`."""
        if self.correction is None:
            return self.reference
        side = np.where(at < self.constraint.centre[:, 0], -1.0, 1.0)
        return Corrected(1, side * self.correction.shift, self.correction.stretch)

    def pvalues(self, at: np.ndarray) -> np.ndarray:
        """Two-sided, for one value of each target on its link scale. NaN asks for none."""
        targets, statistic = np.flatnonzero(~np.isnan(at)), np.full(len(at), np.nan)
        there = profile_at(self.constraint, targets, at[targets, None])
        statistic[targets] = 2 * np.maximum(self.constraint.surface.of("value", targets) - there.value, 0.0)
        regular = self.reference_towards(at).pvalue(statistic)
        found = np.where(self.end_of_support, ChiSquare(2).pvalue(statistic), regular)
        return np.where(np.isnan(statistic), np.nan, found)


@dataclass(frozen=True)
class Theory:
    """What a `method` makes of the profiles of a batch of fits."""

    problem: Problem
    solutions: Solutions
    method: Method

    @cached_property
    def corrects(self) -> np.ndarray:
        """For each set, whether the correction is called for."""
        if self.method == Method.PROFILE or why_never_corrected(self.problem):
            return np.zeros(self.problem.sets, bool)
        return is_regular(self.solutions) & ~is_large(self.problem, self.solutions)

    @cached_property
    def _tangent_model(self) -> TangentModel | None:
        likelihood, solutions = self.problem.likelihood, self.solutions
        assert isinstance(likelihood, RowLikelihood)
        count = _QUANTILES if likelihood.length <= _MANY_ROWS else _FEWER_QUANTILES
        return TangentModel.at_fit(likelihood.standardised, solutions.point, solutions.point_factor, count)

    def in_expectation(self, points: np.ndarray, quantiles: int) -> TangentModel:
        likelihood = self.problem.likelihood
        assert isinstance(likelihood, RowLikelihood)
        return TangentModel.in_expectation(
            likelihood.standardised, points, self.solutions.point_factor, quantiles
        )

    def sums_of_squares(self, sets: np.ndarray, df: int) -> SumsOfSquares:
        residual_df = self.solutions.residual_df[sets]
        return SumsOfSquares(df, residual_df, residual_df + self.solutions.k[sets] - 1)

    @property
    def counts_groups(self) -> bool:
        return self.method != Method.PROFILE and has_groups(self.problem)

    @cached_property
    def _sensitivity(self) -> Sensitivity:
        with np.errstate(all="ignore"):
            return Sensitivity.of(self.problem, self.solutions)

    def of_groups(self, constraint: Constraint) -> SumsOfSquares:
        """The reference for holding all of each target's quantities."""
        sets = constraint.surface.of("members", np.arange(len(constraint.centre)))
        found = self._sensitivity.of_ratio(sets, constraint.gradient, self.solutions.point_factor[sets])
        return SumsOfSquares(constraint.gradient.shape[1], *found)

    def signed_roots(
        self, constraint: Constraint, end_of_support: np.ndarray | bool = False, of_variance: bool = False
    ) -> SignedRoots:
        """With `of_variance`, the targets depend on the variance of a least squares fit."""
        targets = np.arange(len(constraint.centre))
        sets, ends = constraint.surface.of("members", targets), np.broadcast_to(end_of_support, targets.shape)
        if self.counts_groups:
            return SignedRoots(constraint, self.of_groups(constraint), ends)
        if self.method in (Method.EXACT, Method.PROFILE_T) and not of_variance:
            return SignedRoots(constraint, self.sums_of_squares(sets, 1), ends)
        if not self.corrects[sets].any() or self._tangent_model is None:
            return SignedRoots(constraint, ChiSquare(1), ends)
        correction = correction_of(constraint, self._tangent_model, self.corrects[sets])
        return SignedRoots(constraint, ChiSquare(1), ends, correction)
