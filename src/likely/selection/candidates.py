"""A model on its rows, and refitting several such to the same simulated responses."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from likely.errors import LikelyError
from likely.estimation.batches import Draws, map_replicates
from likely.estimation.estimate import estimate
from likely.estimation.problem import pose
from likely.estimation.result import Result
from likely.estimation.solutions import Solutions, Status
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

    def fit_to(
        self, responses: dict[str, np.ndarray], cells: int = 0, near: np.ndarray | None = None
    ) -> Solutions:
        left_out = None if self.left_out is None else self.left_out[None]
        with np.errstate(all="ignore"):
            return estimate(pose(self.model, with_responses(self.rows, responses), left_out, cells), near)


@dataclass
class Maxima(Batch):
    """Each is (replicates, candidates). Where there is no maximum, `loglik` is NaN."""

    loglik: np.ndarray
    k: np.ndarray
    status: np.ndarray

    @property
    def ratio_statistics(self) -> np.ndarray:
        """Of the first candidate within the second, where both have a maximum."""
        statistics = 2 * (self.loglik[:, 1] - self.loglik[:, 0])
        return np.maximum(statistics[~np.isnan(statistics)], 0.0)


@dataclass(frozen=True)
class _Refit:
    sampler: Parametric
    candidates: Sequence[Contender]

    def __call__(self, draws: Draws) -> Maxima:
        responses = self.sampler.responses(draws.rng, draws.count)
        found = [candidate.fit_to(responses, draws.cells) for candidate in self.candidates]
        loglik, k, status = (
            np.column_stack([getattr(one, name) for one in found]) for name in ("loglik", "k", "status")
        )
        return Maxima(np.where(status < Status.unbounded, loglik, np.nan), k, status)


def refit_all(
    sampler: Parametric,
    candidates: Sequence[Contender],
    reps: int,
    rng: Seed,
    label: str,
    executor: Executor | None,
) -> Maxima:
    """The candidates' rows are those of the table that the sampler's own came from."""
    designs = [replace(candidate, rows=sampler.design(candidate.rows)) for candidate in candidates]
    size = max(len(candidate.theta) for candidate in candidates)
    return Maxima.join(
        map_replicates(_Refit(sampler, designs), reps, sampler.length, size, rng, label, executor)
    )
