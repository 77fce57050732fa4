"""The results of tests on one fit."""

from __future__ import annotations

from likely.api.presented import Presented
from likely.estimation.result import Result
from likely.selection import goodness, terms
from likely.selection.ratio import Calibration
from likely.types import Executor, Seed


class TermTests(Presented, terms.Dropped):
    """`statistic`, `df` and `pvalue` by term."""


class GoodnessOfFit(Presented, goodness.Goodness):
    """`statistic` and `pvalue` by "anderson_darling", "kolmogorov_smirnov" and "chi_square"."""


def drop1(fit: Result, method: str | None, reps: int, rng: Seed, executor: Executor | None) -> TermTests:
    return TermTests.like(terms.drop_each(fit, Calibration(method, reps=reps, rng=rng, executor=executor)))


def gof(fit: Result, reps: int, rng: Seed, max_rows: int | None, executor: Executor | None) -> GoodnessOfFit:
    return GoodnessOfFit.like(goodness.goodness_of_fit(fit, reps, rng, max_rows, executor))
