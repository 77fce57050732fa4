"""The exact likelihood of a regression with ARMA errors, from the innovations of the Kalman filter."""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

import numpy as np

from likely.kernels import Kernel
from likely.kernels.runs import Passed, Picked
from likely.models.arma import kalman
from likely.models.arma.family import ARMA
from likely.models.arma.kalman import StateSpace
from likely.models.series.objective import Batch, SeriesObjective, entries_of
from likely.models.series.timeline import FIRST
from likely.optimize import Evaluation, Request, pick
from likely.regression.regression import Regression
from likely.regression.row_sum import Scores
from likely.regression.rows import Rows
from likely.symbolic import Expr, derivatives, symbol


class Errors(NamedTuple):
    """Of a batch, by step. `columns` is (members, columns, steps): how the errors move with each coefficient
    of the mean, then the errors themselves, which are NaN in a gap, then zeros."""

    batch: Batch
    lags: np.ndarray
    system: StateSpace
    columns: np.ndarray

    @property
    def values(self) -> np.ndarray:
        return self.columns[:, -2:-1]


@functools.lru_cache(maxsize=64)
def _kernels(mean: Expr, predictors: tuple[str, ...]) -> tuple[Kernel, Kernel, bool]:
    """For the errors; for their slopes too; and whether the mean is linear in its predictors."""
    error = symbol("y") - mean
    slopes, curvatures = derivatives(error, predictors)
    return Kernel([error], []), Kernel([*slopes, error], []), not curvatures


class ArmaObjective(SeriesObjective):
    """Its derivatives are taken by the free lags, then the coefficients of the mean, then log `sigma`."""

    def __init__(self, model: Regression, rows: Rows, cells: int = 0, multiplier: float = 1.0) -> None:
        super().__init__(model, rows, cells, multiplier)
        assert isinstance(model.family, ARMA)
        self.family = family = model.family
        self.form, self.mean = (family.p, family.q, self.timeline.has_gaps), model.response_scale["mu"]
        self.of_mean = [predictor for predictor in model.predictors if predictor.symbol in self.mean.symbols]
        *self.kernels, self.linear = _kernels(self.mean, tuple(p.symbol for p in self.of_mean))
        self.compiled &= not self.linear
        self.names, free = family.ar + family.ma, {p.name: p.entries.start for p in model.predictors}
        lags = [name for name in self.names if name in free]
        # A unit step in each free lag, and then no step at all.
        self.moves = np.array([[float(name == moved) for name in self.names] for moved in (*lags, "")])
        entries = [*(free[name] for name in lags), *entries_of(self.of_mean), free.get("sigma", -1)]
        self.to_entries = (np.array(entries)[:, None] == np.arange(model.parameters.size)).astype(float)

    def errors(self, batch: Batch, slopes: bool = False) -> Errors:
        found = batch.run(self.kernels[slopes])[0]
        parts = [batch.by_coefficient(self.of_mean, found[:, :-1])] if slopes else []
        columns = np.concatenate([*parts, found[:, -1:], np.zeros((len(batch), 1, batch.length))], axis=1)
        columns, lags = self.timeline.in_steps(columns, batch.members), batch.plain(self.names)
        if self.timeline.has_gaps:
            # An undefined mean must not pass for a gap.
            seen = self.timeline.in_steps(np.ones((1, batch.length), bool), batch.members, False)
            columns[:, -2] = np.where(seen, np.nan_to_num(columns[:, -2], nan=np.inf), np.nan)
        return Errors(batch, lags, StateSpace.of(*np.split(lags, [self.family.p], axis=1)), columns)

    def evaluate(self, batch: Batch, request: Request) -> Evaluation:
        errors, sigma = self.errors(batch, request.order > 0), batch.plain(["sigma"])[:, 0]
        count, precision = pick(self.rows.total(), batch.members), sigma**-2
        squares, determinant = self._with_derivatives(errors) if request.order else self._sums(errors)
        weighed = precision * squares.value
        value = -0.5 * (count * np.log(2 * math.pi * sigma**2) + determinant.value + weighed)
        if not request.order:
            return batch.zero._replace(value=value)
        gradient = -0.5 * (determinant.gradient + precision[:, None] * squares.gradient)
        hessian = -0.5 * (determinant.hessian + precision[:, None, None] * squares.hessian)
        gradient[:, -1] = weighed - count
        hessian[:, -1] = hessian[:, :, -1] = precision[:, None] * squares.gradient
        hessian[:, -1, -1] = -2 * weighed
        found = Evaluation(value, gradient, hessian).through(self.to_entries)
        if self.linear or request.order < 2:
            return found
        pull = self.timeline.in_rows(self._solved(errors), batch.members) * precision[:, None]
        curved = batch.with_inputs({"pull": pull}).total(symbol("pull") * self.mean, 2)
        return found._replace(hessian=found.hessian + curved.hessian)

    def _blank(self, value: np.ndarray) -> Evaluation:
        size = len(self.to_entries)
        return Evaluation(value, np.zeros((len(value), size)), np.zeros((len(value), size, size)))

    def _sums(self, errors: Errors) -> tuple[Evaluation, Evaluation]:
        """The errors' quadratic form, and the log determinant of their covariance, if `sigma` is 1."""
        runs, start = self.timeline.runs_of(errors.batch.members), errors.system.fresh()[..., None]
        sums = kalman.deviance_filter(*self.form)(runs, start, errors.lags[..., None], [errors.values]).sums
        return self._blank(sums[:, 0, 0]), self._blank(sums[:, 1, 0])

    def _with_derivatives(self, errors: Errors) -> tuple[Evaluation, Evaluation]:
        """Each pair of a lag with a lag or a column takes a lane. Pairs of columns are products of their
        innovations, as the filter is linear in them."""
        lags, columns = len(self.moves) - 1, errors.columns.shape[1] - 2
        if lags:
            a, b = np.triu_indices(lags, m=lags + columns)
            sums = self._differentiated(errors, a, b).sums.reshape(len(errors.batch), 4, 2, len(a))
            squares, determinant = (self._blank(sums[:, 0, term, 0]) for term in (0, 1))
            for term, total in enumerate((squares, determinant)):
                total.gradient[:, b] = sums[:, 2, term]
                total.hessian[:, a, b] = total.hessian[:, b, a] = sums[:, 3, term]
        else:
            squares, determinant = self._sums(errors)
        if columns:
            innovations, variances = self._innovations(errors, np.arange(columns + 1))
            products = 2 * (innovations / variances) @ innovations.mT
            squares.gradient[:, lags:-1] = products[:, -1, :-1]
            squares.hessian[:, lags:-1, lags:-1] = products[:, :-1, :-1]
        return squares, determinant

    def _differentiated(self, errors: Errors, a: np.ndarray, b: np.ndarray, by_step: bool = False) -> Passed:
        """In the directions `a`, of lags, and `b`, of lags and then columns."""
        lags, p = len(self.moves) - 1, self.family.p
        b_lag, b_column = np.minimum(b, lags), np.where(b < lags, errors.columns.shape[1] - 1, b - lags)
        moved, still = (StateSpace.of(*np.split(m, [p], axis=1)) for m in (self.moves, self.moves[-1:]))
        moves = StateSpace(moved.transition - still.transition, moved.loading - still.loading)
        parts = np.broadcast_arrays(errors.lags[..., None], self.moves[a].T, self.moves[b_lag].T)
        return kalman.differentiating_filter(*self.form, by_step)(
            self.timeline.runs_of(errors.batch.members),
            errors.system.fresh_with_derivatives(moves, a, b_lag),
            np.concatenate(parts, axis=1),
            [errors.values],
            [Picked(errors.columns, b_column)],
        )

    def _innovations(
        self, errors: Errors, chosen: np.ndarray, covariances: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Of these columns, and their variance, with any `covariances`. Both are (members, ..., steps), and
        0 and infinity in a gap."""
        members, start = errors.batch.members, errors.system.fresh()[..., None]
        kept = kalman.predicting_filter(*self.form, covariances)(
            self.timeline.runs_of(members),
            np.broadcast_to(start, (*start.shape[:2], len(chosen))),
            errors.lags[..., None],
            [errors.values],
            [Picked(errors.columns, chosen)],
        ).kept
        innovations, variances = errors.columns[:, chosen] - kept[:, 0].mT, kept[:, 1:, :, 0]
        if self.timeline.row_at is not None:
            seen = pick(self.timeline.row_at, members)[:, None] >= 0
            innovations, variances[:, :1] = (
                np.where(seen, innovations, 0.0),
                np.where(seen, variances[:, :1], np.inf),
            )
        return innovations, variances

    def _solved(self, errors: Errors) -> np.ndarray:
        """The inverse covariance of the errors, times the errors: (members, steps)."""
        innovations, covariances = self._innovations(errors, np.array([errors.columns.shape[1] - 2]), True)
        variance, (p, q, _) = covariances[:, :1], self.form
        return kalman.smoother(p, q)(
            self.timeline.runs_of(errors.batch.members),
            np.zeros((*covariances.shape[:2], 1)),
            errors.lags[:, :p, None],
            [innovations / variance, np.nan_to_num(covariances / variance)],
        ).kept[:, 0, :, 0]

    def scores(self, point: np.ndarray, directions: np.ndarray, rows: Rows) -> Scores:
        """Those of each row, given the rows before it."""
        errors = self.errors(self.batch(point[None], FIRST), slopes=True)
        b, precision = np.arange(len(self.to_entries)), errors.batch.plain(["sigma"]).item() ** -2
        b[-1] += 1  # the column of zeros, in the place of `sigma`
        kept = self._differentiated(errors, np.full(len(b), -1), b, by_step=True).kept
        squares, of_squares, of_determinant = self.timeline.in_rows(kept.mT)[0]
        scores = -0.5 * (precision * of_squares + of_determinant)
        scores[-1] = precision * squares[0] - 1
        return Scores(scores.T @ self.to_entries @ directions, 1.0)
