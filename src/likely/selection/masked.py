"""Many sub-models of one model, each a mask on its coefficients, fitted as batches."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from likely.estimation.batches import chunk_size, map_chunks
from likely.estimation.estimate import estimate
from likely.estimation.problem import pose
from likely.estimation.solutions import Solutions
from likely.models.regression_model import RegressionModel, RowLikelihood
from likely.regression.rows import Rows
from likely.types import Executor

Kept = TypeVar("Kept")


@dataclass(frozen=True)
class Parent:
    """A model on its rows. `theta` and `cov_factor` are its fit, if that is regular, for warm starts."""

    model: RegressionModel
    rows: Rows
    theta: np.ndarray | None = None
    cov_factor: np.ndarray | None = None

    @classmethod
    def fitted(cls, model: RegressionModel, rows: Rows) -> Parent:
        with np.errstate(all="ignore"):
            problem = pose(model, rows)
            found = estimate(problem)
        return cls(
            model,
            problem.likelihood.rows if isinstance(problem.likelihood, RowLikelihood) else rows,
            *(() if found.status[0] else (found.theta[0], found.cov_factor[0])),
        )

    def _near(self, left_out: np.ndarray) -> np.ndarray | None:
        """Each sub-model's maximum if the log-likelihood were quadratic."""
        if self.theta is None or self.cov_factor is None:
            return None
        errors = np.linalg.norm(self.cov_factor, axis=1)
        scaled = self.cov_factor / np.where(errors > 0, errors, 1.0)[:, None]
        correlation, z = scaled @ scaled.T, self.theta / np.where(errors > 0, errors, 1.0)
        among = correlation * (left_out[:, :, None] & left_out[:, None, :])
        among += np.eye(len(z)) * (~left_out + 1e-10)[:, None, :]
        return self.theta - errors * (
            np.linalg.solve(among, (z * left_out)[:, :, None])[:, :, 0] @ correlation
        )

    def solve(self, left_out: np.ndarray, cells: int = 0) -> Solutions:
        with np.errstate(all="ignore"):
            problem = pose(self.model, replace(self.rows, sets=len(left_out)), left_out, cells)
            return estimate(problem, self._near(left_out))

    def solve_all(
        self,
        left_out: np.ndarray,
        keep: Callable[[Solutions], Kept],
        label: str,
        executor: Executor | None = None,
    ) -> list[Kept]:
        """What `keep` takes from each chunk of the sub-models."""
        count = math.ceil(len(left_out) / chunk_size(self.rows.length, self.model.parameters.size))
        # Equal chunks, and an even number of them, keep all threads busy to the end.
        chunks = np.array_split(left_out, min(count + count % 2, len(left_out)) if count > 1 else 1)
        work = _Chunk(self, keep, len(left_out) * self.rows.length)
        return map_chunks(work, chunks, list(map(len, chunks)), label, executor)


@dataclass(frozen=True)
class _Chunk:
    parent: Parent
    keep: Callable[[Solutions], object]
    cells: int

    def __call__(self, left_out: np.ndarray) -> Any:
        return self.keep(self.parent.solve(left_out, self.cells))
