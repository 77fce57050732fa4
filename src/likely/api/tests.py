"""The results of tests on one fit."""

from __future__ import annotations

from likely.api.presented import Presented
from likely.estimation.result import Result
from likely.inference.joint_tests import JointlyTested
from likely.selection import goodness, terms
from likely.selection.ratio import Calibration
from likely.types import Executor, Seed


class TermTests(Presented, terms.Dropped):
    """`statistic`, `df` and `pvalue` by term."""


class JointTest(Presented, JointlyTested):
    """A test of equations among the parameters: `statistic`, `df` and `pvalue`."""


class GoodnessOfFit(Presented, goodness.Goodness):
    """`statistic` and `pvalue` by "anderson_darling", "kolmogorov_smirnov" and "chi_square"."""


def of_terms(
    fit: Result, method: str | None, reps: int, rng: Seed, executor: Executor | None, anova: bool = False
) -> TermTests:
    calibration = Calibration(None if method == "wald" else method, reps=reps, rng=rng, executor=executor)
    return TermTests.like(terms.test_terms(fit, method, calibration, anova))


def gof(fit: Result, reps: int, rng: Seed, max_rows: int | None, executor: Executor | None) -> GoodnessOfFit:
    return GoodnessOfFit.like(goodness.goodness_of_fit(fit, reps, rng, max_rows, executor))
