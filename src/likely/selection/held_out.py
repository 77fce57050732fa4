"""One model refitted without each fold, and its log-likelihood on what was held out."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from likely.estimation.batches import chunk_size, map_chunks
from likely.estimation.estimate import estimate, estimate_from
from likely.estimation.problem import Problem, pose
from likely.estimation.result import Result
from likely.estimation.solutions import ParameterStatus, Solutions
from likely.estimation.undetermined import long_probe
from likely.models.independent_rows import IndependentRows
from likely.models.regression_model import RegressionModel
from likely.optimize import VALUE, Request
from likely.regression.row_sum import RowSum, centred_coefficients
from likely.regression.rows import Rows
from likely.selection.folds import Folds
from likely.types import Executor

PURPOSE = "cross-validation"
# Along aliased columns, a log-likelihood that the other folds determine changes by less than this share.
_UNMOVED = 1e-6
# A search for an infinite estimate stops where the rows against it have log-likelihoods below `_HOPELESS`.
# They still fall by more than `_FALLING` for each unit that it goes on, as a step of `_STEP` shows.
_HOPELESS, _FALLING, _STEP = -12.0, 0.01, 1e-4


class HeldOut(NamedTuple):
    """Each unit's log-likelihood, NaN where the other folds do not determine it; each fold's status."""

    loglik: np.ndarray
    status: np.ndarray


def held_out(fit: Result, folds: Folds, executor: Executor | None) -> HeldOut:
    model, rows = fit.require_model(PURPOSE), fit.require_rows(PURPOSE)
    whole = fit.require_source(PURPOSE).solved[1]
    cov_factor = whole.cov_factor[0] if fit.status == "converged" else None
    count = math.ceil(folds.count / chunk_size(rows.length, len(fit.theta)))
    # Equal chunks, and an even number of them, keep all threads busy to the end.
    chunks = np.array_split(np.arange(folds.count), min(count + count % 2, folds.count) if count > 1 else 1)
    parts = [folds.part(chunk[0], chunk[-1] + 1) for chunk in chunks]
    refit = _Refit(model, rows, whole.ml_theta[0], cov_factor, folds.count * rows.length)
    done = map_chunks(refit, parts, list(map(len, chunks)), PURPOSE, executor)
    loglik, status = map(np.concatenate, zip(*done))
    return HeldOut(
        loglik if folds.group is None else np.bincount(folds.group, folds.counted * loglik), status
    )


@dataclass(frozen=True)
class _Refit:
    """`theta` is the estimate from all rows. If it has a `cov_factor`, the folds can start from it."""

    model: RegressionModel
    rows: Rows
    theta: np.ndarray
    cov_factor: np.ndarray | None
    cells: int

    def __call__(self, folds: Folds) -> HeldOut:
        """By entry of the folds."""
        with np.errstate(all="ignore"):
            problem = pose(self.model, self._training_rows(folds), cells=self.cells)
            held = (_HeldRows if self._has_row_kernel else _HeldGroups)(self.model, self.rows, folds)
            if self.cov_factor is None:
                found = estimate(problem)
            else:
                found = estimate_from(problem, self.theta - held.pull(self.theta, self.cov_factor))
            return HeldOut(_judged(held.loglik, problem, found, folds), found.status)

    @property
    def _has_row_kernel(self) -> bool:
        model = self.model
        return (
            isinstance(model, IndependentRows) and type(model.row_objective(self.rows.at(slice(1)))) is RowSum
        )

    def _training_rows(self, folds: Folds) -> Rows:
        weights = folds.training_weights(self.rows.weights, self.rows.length)
        if isinstance(self.model, IndependentRows):
            return self.rows.with_columns(folds.count, weight=weights)
        sets, rows = np.nonzero(weights)
        return self.rows.gather(*_padded(sets, rows, folds.count))


class _Held(ABC):
    """What some folds hold out."""

    def __init__(self, model: RegressionModel, rows: Rows, folds: Folds) -> None:
        self.model, self.rows, self.folds = model, rows, folds

    def centred(self, theta: np.ndarray) -> np.ndarray:
        return centred_coefficients(self.model.predictors, self.rows.matrices, theta)

    @abstractmethod
    def loglik(self, theta: np.ndarray) -> np.ndarray:
        """Of each entry, at its own fold's theta."""

    def pull(self, theta: np.ndarray, cov_factor: np.ndarray) -> np.ndarray:
        """About how far each fold's rows have moved the estimate."""
        return np.zeros((self.folds.count, len(theta)))


class _HeldRows(_Held):
    """Where a kernel gives the value of each row."""

    def __init__(self, model: RegressionModel, rows: Rows, folds: Folds) -> None:
        super().__init__(model, rows, folds)
        positions, self._real = _padded(folds.fold, folds.row, folds.count)
        weights = np.zeros(positions.shape)
        weights[self._real] = folds.held
        held = rows.gather(positions, centre=False).with_columns(folds.count, weight=weights)
        self._objective = RowSum(model, held)

    def loglik(self, theta: np.ndarray) -> np.ndarray:
        return self._objective.row_values(self.centred(theta))[self._real]

    def pull(self, theta: np.ndarray, cov_factor: np.ndarray) -> np.ndarray:
        """One Newton step, with the information of all rows scaled down to the other folds'."""
        count = self.folds.count
        points = np.repeat(self.centred(theta[None]), count, axis=0)
        slopes = self._objective(points, np.arange(count), Request(1)).gradient @ self.centred(cov_factor.T).T
        kept = 1 - self._objective.rows.total() / self.rows.total()
        return np.nan_to_num(slopes @ cov_factor.T / kept[:, None])


class _HeldGroups(_Held):
    """Each group is a data set of its own, and those of one length make a batch."""

    def loglik(self, theta: np.ndarray) -> np.ndarray:
        folds = self.folds
        if isinstance(self.model, IndependentRows):
            once = self.rows.with_columns(1, weight=np.ones((1, self.rows.length)))
            return self._by_group(theta, np.arange(len(folds.row)), once)
        assert folds.group is not None
        groups = np.unique(folds.group, return_inverse=True)[1]
        # A group's log-likelihood is spread over its rows, to be summed again.
        return (self._by_group(theta, groups, self.rows) / np.bincount(groups, folds.counted))[groups]

    def _by_group(self, theta: np.ndarray, groups: np.ndarray, rows: Rows) -> np.ndarray:
        order, sizes, folds = np.argsort(groups, kind="stable"), np.bincount(groups), self.folds
        firsts, values, points = sizes.cumsum() - sizes, np.empty(len(sizes)), self.centred(theta)
        for size in np.unique(sizes):
            alike, step = np.flatnonzero(sizes == size), chunk_size(size, theta.shape[1])
            for some in np.split(alike, range(step, len(alike), step)):
                entries = order[firsts[some, None] + np.arange(size)]
                objective = self.model.row_objective(rows.gather(folds.row[entries], centre=False))
                values[some] = objective(points[folds.fold[entries[:, 0]]], np.arange(len(some)), VALUE).value
        return values


def _padded(sets: np.ndarray, rows: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each set's rows, from entries in the order of the sets, and which of them are not padding."""
    sizes = np.bincount(sets, minlength=count)
    real = np.arange(sizes.max()) < sizes[:, None]
    positions = np.repeat(rows[sizes.cumsum() - sizes, None], real.shape[1], axis=1)
    positions[real] = rows
    return positions, real


def _judged(
    score: Callable[[np.ndarray], np.ndarray], problem: Problem, found: Solutions, folds: Folds
) -> np.ndarray:
    """Each entry's log-likelihood, where it does not merely show at what point a search stopped."""
    # Where a row's parameter leaves its range, the model gives the row no chance.
    loglik = np.nan_to_num(score(found.ml_theta), nan=-np.inf, posinf=np.inf, neginf=-np.inf)
    judged = loglik.copy()
    runs = np.isin(found.parameter_status, (ParameterStatus.RUNS_UP, ParameterStatus.RUNS_DOWN)).sum(axis=1)
    if runs.any() and (suspect := (runs[folds.fold] > 0) & (loglik < _HOPELESS)).any():
        for direction in np.moveaxis(found.null_directions, 2, 0):
            if direction.any():
                falls = np.abs(score(found.ml_theta + _STEP * direction) - loglik) > _FALLING * _STEP
                judged[suspect & falls] = -np.inf
    if problem.coordinates.null is not None:
        null = np.broadcast_to(problem.coordinates.null, found.cov_factor.shape)
        step = long_probe(null, np.linalg.norm(found.cov_factor, axis=2).max(axis=0))
        for side in (-1, 1):
            probed = np.nan_to_num(score(found.ml_theta + side * step), nan=-np.inf, neginf=-np.inf)
            judged[~np.isclose(probed, loglik, _UNMOVED, _UNMOVED)] = np.nan
    return judged
