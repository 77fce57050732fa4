"""The responses that each row might have had instead, by which a likelihood is differentiated in the data.

With weights W, the sum of W[a, k] * l(response k) is the derivative of a row's log-likelihood l as its
response follows the predictor a. A continuous response follows by keeping its quantile (Fraser and Reid
1995). Counts and censored rows cannot, so there the expectation of l follows (Skovgaard 1996; Reid and Fraser
2010).
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from likely.inference.censoring import Censoring, UnknownScheme, columns_between
from likely.optimize import pick
from likely.regression.density import row_kernel, row_log_likelihood
from likely.regression.regression import Regression
from likely.regression.rows import CENSORED, STATED, Rows
from likely.regression.symbols import Inputs
from likely.symbolic import Expr, symbol
from likely.types import Numbers

# In standard errors of a predictor: short enough to be a derivative, and long enough to outweigh rounding.
_STEP = 0.02
# The normal scores of the outermost quantiles. An event with less chance than that adds no information.
_REACH = 3.8
# With less chance than this above a value, the distribution function has too few digits left to follow it.
_FAR_UP = 1e-6
# A few quantiles reach only about as far as the nodes of Gauss and Hermite do.
_REACH_BY_ROOT = 1.27


class Neighbours(NamedTuple):
    """Response `columns`, each (sets or 1, neighbours, rows), and `weights`, (sets, predictors, neighbours,
    rows)."""

    columns: Mapping[str, np.ndarray]
    weights: np.ndarray


def with_slopes(
    model: Regression,
    expression: Expr,
    inputs: Inputs,
    columns: Mapping[str, np.ndarray],
    compiled: bool = False,
) -> np.ndarray:
    """A row's expression and its slope in each predictor, (members, 1 + predictors, neighbours, rows)."""
    count, length = next(iter(columns.values())).shape[1:]
    flat = {name: values.reshape(len(values), -1) for name, values in columns.items()}
    for name in expression.symbols - columns.keys():
        values = np.asarray(inputs[name])
        flat[name] = np.tile(values, count) if values.ndim and values.shape[1] > 1 else values
    members = max(values.shape[0] for values in (*inputs.values(), *columns.values()) if values.ndim)
    kernel = row_kernel(expression, tuple(p.symbol for p in model.predictors), None, 1, False).kernel
    found = kernel(flat, (members, count * length), compiled)[0]
    return found.reshape(-1, members, count, length).swapaxes(0, 1)


@dataclass(frozen=True)
class RowsAt:
    """A model's rows at one value of theta for each set. `inputs` has its predictors too."""

    model: Regression
    rows: Rows
    inputs: Inputs

    @property
    def _params(self) -> dict[str, np.ndarray]:
        """The family's parameters, to broadcast against (sets, neighbours, rows)."""
        known = self.rows.known(self.model, self.inputs)
        return {name: np.atleast_2d(values)[:, None] for name, values in known.items()}

    def neighbours(self, errors: np.ndarray, count: int) -> Neighbours | None:
        """`errors`, (sets, predictors), are the predictors' typical standard errors."""
        support = self.model.family.support
        continuous = not (support.discrete or support.atom or self.model.angles)
        if continuous and not self.rows.censored:
            return self._keeping_quantiles(errors)
        try:
            return self.in_expectation(count)
        except UnknownScheme:
            return self._keeping_quantiles(errors) if continuous else None

    def _keeping_quantiles(self, errors: np.ndarray) -> Neighbours:
        steps = _STEP * np.where(errors > 0, errors, 1.0)[:, :, None]
        columns = {}
        for name in ("y", *CENSORED):
            if name in self.rows.columns:
                values = self.rows.columns[name][:, None]
                moves = steps * self._velocities(values)
                columns[name] = values + np.concatenate([moves, -moves], axis=1)
        signs = np.eye(errors.shape[1])
        return Neighbours(columns, (np.c_[signs, -signs] / (2 * steps))[..., None])

    def _velocities(self, values: np.ndarray) -> np.ndarray:
        """-(dF / d predictor) / f: (sets, predictors, rows)."""
        family, y, params = self.model.family, symbol("y"), self.model.response_scale
        density = self._evaluated("log_density", values)

        def from_tail(method: str, sign: float) -> tuple[np.ndarray, np.ndarray]:
            tail = with_slopes(self.model, family.anywhere(method, y, params), self.inputs, {"y": values})[
                :, :, 0
            ]
            velocities = sign * np.exp(tail[:, :1] - density) * tail[:, 1:]
            return tail[:, :1], np.where(np.isfinite(tail[:, :1]), velocities, 0.0)

        below, velocities = from_tail("log_cdf", -1.0)
        far_up = below > -_FAR_UP
        return np.where(far_up, from_tail("log_sf", 1.0)[1], velocities) if far_up.any() else velocities

    def in_expectation(self, count: int) -> Neighbours:
        """The covariance of a row's log-likelihood with its score, on about `count` quantiles."""
        family, shape = self.model.family, (self.rows.sets, 1, self.rows.length)
        if family.linear_in_y and not self.rows.censored:
            # Only the variance matters, so any two values serve that have it.
            columns = {"y": np.arange(2.0)[None, :, None] + np.zeros(shape[2])}
            masses: Numbers = 2 * family.variance(**self._params) + np.zeros((1, 2, 1))
        elif family.response in ("category", "ordered"):
            columns = {"y": np.arange(family.support.upper + 1)[None, :, None] + np.zeros(shape[2])}
            masses = np.exp(self._evaluated("log_density", columns["y"]))
        else:
            columns, masses = self._cells(count)
        found = with_slopes(self.model, row_log_likelihood(self.model, columns), self.inputs, columns)
        masses = np.where(np.isfinite(found[:, 0]), masses, 0.0)[:, None]
        scores = np.where(masses > 0, found[:, 1:], 0.0)
        mean = (masses * scores).sum(axis=2, keepdims=True) / masses.sum(axis=2, keepdims=True)
        return Neighbours(columns, np.where(masses > 0, masses * (scores - mean), 0.0))

    def _evaluated(self, method: str, y: Numbers) -> np.ndarray:
        return self.model.family.at(method, y, self._params)

    def _cells(self, count: int) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """Quantiles, as they would have been recorded, and the chance that each stands for."""
        schemes = self._schemes()
        shape = (max(len(schemes), 1), 1, self.rows.length)
        floor, stop = np.full(shape, -np.inf), np.full(shape, np.inf)
        for i, scheme in enumerate(schemes):
            floor[i], stop[i] = scheme.typical_window
        least, most = (
            (np.exp(self._evaluated("log_cdf", end)) for end in (floor, stop)) if schemes else (0.0, 1.0)
        )
        reach = min(_REACH, _REACH_BY_ROOT * math.sqrt(count))
        shares = least + (most - least) * special.ndtr(np.linspace(-reach, reach, count))[:, None]
        y = self.model.family.tail_quantile(shares, False, **self._params)
        lower = np.array(np.broadcast_arrays(y, floor)[0]).clip(floor, stop)
        upper = lower.copy()
        for i, scheme in enumerate(schemes):
            if (cells := scheme.cells_of(lower[i])) is not None:
                lower[i], upper[i] = cells
        floor, stop = (np.broadcast_to(end, lower[:, :1].shape) for end in (floor, stop))
        borders = [floor, np.fmax(upper[:, :-1], (upper[:, :-1] + lower[:, 1:]) / 2), stop]
        lowers, uppers, nowhere = [lower], [upper], np.full(floor.shape, math.inf)
        if (floor > -np.inf).any():
            borders, lowers, uppers = [-nowhere, *borders], [-nowhere, *lowers], [floor, *uppers]
        if (stop < np.inf).any():
            borders, lowers, uppers = [*borders, nowhere], [*lowers, stop], [*uppers, nowhere]
        masses = np.diff(np.exp(self._evaluated("log_cdf", np.concatenate(borders, axis=1))), axis=1)
        return columns_between(np.concatenate(lowers, axis=1), np.concatenate(uppers, axis=1)), masses

    def _schemes(self) -> list[Censoring]:
        if not self.rows.censored:
            return []
        names = self.rows.columns.keys() & {"y", "weight", *CENSORED, *STATED}
        return [
            Censoring(
                {name: pick(self.rows.columns[name], slice(i, i + 1)) for name in names},
                self.model.family.support,
            )
            for i in range(self.rows.sets)
        ]
