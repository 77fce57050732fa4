"""A model on its rows, and refitting several such to the same simulated responses."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from likely.errors import LikelyError
from likely.estimation.batches import Draws, map_replicates
from likely.estimation.estimate import estimate
from likely.estimation.problem import Problem, pose
from likely.estimation.result import Result
from likely.estimation.solutions import Solutions, Status
from likely.inference.references import Reference
from likely.models.regression_model import RegressionModel
from likely.optimize import Batch
from likely.regression.rows import Rows
from likely.resampling.samplers import Parametric, with_responses
from likely.types import Executor, Seed


@dataclass(frozen=True)
class Contender:
    """`theta` is its estimate, or any typical value. The coefficients that are `left_out` are zero."""

    model: RegressionModel
    rows: Rows
    theta: np.ndarray
    left_out: np.ndarray | None = None

    @classmethod
    def of(cls, result: Result, purpose: str) -> Contender:
        model = result.require_model(purpose)
        return cls(model, result.require_rows(purpose), result.theta)

    def sampler(self, n: int | None = None) -> Parametric:
        try:
            return Parametric(self.model, self.rows, self.theta, n)
        except LikelyError as error:
            # Its remedy is to resample rows, which simulates no model.
            raise LikelyError(f"The model cannot be simulated. {error.cause}") from None

    def posed(self, responses: dict[str, np.ndarray] | None = None, cells: int = 0) -> Problem:
        rows = self.rows if responses is None else with_responses(self.rows, responses)
        left_out = None if self.left_out is None else self.left_out[None]
        with np.errstate(all="ignore"):
            return pose(self.model, rows, left_out, cells)

    def fit_to(
        self, responses: dict[str, np.ndarray], cells: int = 0, near: np.ndarray | None = None
    ) -> Solutions:
        return estimate(self.posed(responses, cells), near)


# Given the fits of a simple model, and a complex model and its fits, the reference for some of the sets.
Judge = Callable[[Solutions, Problem, Solutions, np.ndarray], Reference]


@dataclass
class Maxima(Batch):
    """Each is (replicates, candidates). Where there is no maximum, `loglik` is NaN.

    If a judge tested the first candidate within the second, each replicate has a `pvalue`, or NaN, and a
    `reference` in words.
    """

    loglik: np.ndarray
    k: np.ndarray
    status: np.ndarray
    pvalue: np.ndarray
    reference: np.ndarray

    @property
    def ratio_statistics(self) -> np.ndarray:
        """Of the first candidate within the second, where both have a maximum."""
        statistics = 2 * (self.loglik[:, 1] - self.loglik[:, 0])
        return np.maximum(statistics[~np.isnan(statistics)], 0.0)


@dataclass(frozen=True)
class _Refit:
    sampler: Parametric
    candidates: Sequence[Contender]
    judge: Judge | None

    def __call__(self, draws: Draws) -> Maxima:
        responses = self.sampler.responses(draws.rng, draws.count)
        problems = [candidate.posed(responses, draws.cells) for candidate in self.candidates]
        found = list(map(estimate, problems))
        loglik, k, status = (
            np.column_stack([getattr(one, name) for one in found]) for name in ("loglik", "k", "status")
        )
        loglik = np.where(status < Status.unbounded, loglik, np.nan)
        pvalue, words = np.full(draws.count, np.nan), np.full(draws.count, "", object)
        if self.judge is not None and len(sets := np.flatnonzero(~np.isnan(loglik).any(axis=1))):
            reference = self.judge(found[0], problems[1], found[1], sets)
            pvalue[sets] = reference.pvalue(np.maximum(2 * (loglik[sets, 1] - loglik[sets, 0]), 0.0))
            words[sets] = reference.words
        return Maxima(loglik, k, status, pvalue, words)


def refit_all(
    sampler: Parametric,
    candidates: Sequence[Contender],
    reps: int,
    rng: Seed,
    label: str,
    executor: Executor | None,
    judge: Judge | None = None,
) -> Maxima:
    """The candidates' rows are those of the table that the sampler's own came from."""
    designs = [replace(candidate, rows=sampler.design(candidate.rows)) for candidate in candidates]
    size = max(len(candidate.theta) for candidate in candidates)
    return Maxima.join(
        map_replicates(_Refit(sampler, designs, judge), reps, sampler.length, size, rng, label, executor)
    )
