"""The null distribution of a likelihood ratio, as nearly as it is known for a sample of this size."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from likely.estimation.degrees import Constant
from likely.estimation.problem import Problem
from likely.estimation.result import Result
from likely.estimation.solutions import Solutions
from likely.inference.hypotheses import LinearHypothesis
from likely.inference.methods import TOO_LARGE, Method, has_groups, why_uncorrected
from likely.inference.references import ChiSquare, Reference, SumsOfSquares
from likely.inference.signed_roots import Theory
from likely.selection.candidates import Contender
from likely.selection.comparability import Fitted
from likely.selection.nesting import Nesting, nesting_of

UNCORRECTED = "P-values are not corrected for small samples, as {}."


def residual_df(result: Result) -> float | None:
    """That of a least squares fit."""
    return result.degrees.df if result.ml is not None and isinstance(result.degrees, Constant) else None


def reference_of_fits(
    simple: Fitted, complex: Fitted, nesting: Nesting, df: int
) -> tuple[Reference, tuple[str, ...]]:
    """And a note, if the sample is small and nothing better than chi-square is known."""
    plain = nesting.chi_square(df)
    if not nesting.is_regular or df < 1:
        return plain, ()
    if not isinstance(simple, Result) or not isinstance(complex, Result):
        return plain, (UNCORRECTED.format("fits by group have no correction"),)
    if residual_df(simple) and (left := residual_df(complex)):
        return SumsOfSquares(df, left, left + complex.k - 1), ()
    by_groups = complex.rows is not None and has_groups(complex.require_source("tests").solved[0])
    cause = "" if by_groups else why_uncorrected(complex)
    if not cause and (simple.rows is None or not nesting.checked):
        cause = "the simple model's place in the other is not known"
    if not cause:
        probes = nesting_of(Contender.of(simple, "tests"), Contender.of(complex, "tests"), True).probes
        theory = Theory(*complex.require_source("tests").solved, Method.CORRECTED)
        if not isinstance(reference := corrected(theory, probes, df, np.zeros(1, int)), ChiSquare):
            return reference, ()
        cause = "the correction could not be formed"
    return plain, (UNCORRECTED.format(cause),) * (cause != TOO_LARGE)


def corrected(theory: Theory, probes: np.ndarray | None, df: int, sets: np.ndarray) -> Reference:
    regular = sets if theory.counts_groups else sets[theory.corrects[sets]]
    if probes is None or not len(regular):
        return ChiSquare(df)
    hypothesis = LinearHypothesis.through(probes, theory.solutions, regular[0], df)
    return ChiSquare(df) if hypothesis is None else hypothesis.reference(theory, sets)


@dataclass(frozen=True)
class BatchReference:
    """As `reference_of_fits`, for the sets in which both of two models have a maximum."""

    nesting: Nesting

    def __call__(
        self, simple: Solutions, problem: Problem, complex: Solutions, sets: np.ndarray
    ) -> Reference:
        df, theory = int(complex.k.max() - simple.k.max()), Theory(problem, complex, Method.CORRECTED)
        if not self.nesting.is_regular or df < 1:
            return self.nesting.chi_square(df)
        if np.isfinite(simple.residual_df[sets] + complex.residual_df[sets]).all():
            return theory.sums_of_squares(sets, df)
        return corrected(theory, self.nesting.probes, df, sets)
