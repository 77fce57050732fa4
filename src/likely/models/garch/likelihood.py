"""The GARCH likelihood. The recursion is a banded linear system, L h = f, and so are its derivatives."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from likely.kernels import worth_compiling
from likely.models.garch.family import GARCH
from likely.optimize import FULL, Evaluation, Request, pick
from likely.regression.density import row_kernel
from likely.regression.regression import Regression
from likely.regression.row_sum import Scores
from likely.regression.rows import Rows
from likely.regression.symbols import fixed_input, offset_input, predictor_input
from likely.symbolic import ZERO, symbol
from likely.types import Numbers


class Recursion(NamedTuple):
    """One series at one point. `design` is (coefficients of the mean, rows)."""

    params: dict[str, float]
    design: np.ndarray
    errors: np.ndarray
    variances: np.ndarray
    start: float  # e^2 and h before the first row
    bands: np.ndarray


def _lagged(values: np.ndarray, lag: int, before: Numbers) -> np.ndarray:
    shifted = np.empty_like(values)
    shifted[..., :lag], shifted[..., lag:] = before, values[..., : max(values.shape[-1] - lag, 0)]
    return shifted


def _filtered(bands: np.ndarray, forcing: np.ndarray, backwards: bool = False) -> np.ndarray:
    """Solve L x = forcing for each row of `forcing`, or the transposed system."""
    from scipy.linalg import lapack  # slow to import, and nothing else needs it

    if not forcing.size:  # SciPy's wrapper would write past the end of an empty array
        return forcing
    return lapack.dtbtrs(bands, forcing.T, "L", "T" if backwards else "N", "U", overwrite_b=True)[0].T


class GarchObjective:
    """An `Objective` in the coefficients of the centred columns. Each set of `rows` is one series."""

    kinked = differenced = False

    def __init__(self, model: Regression, rows: Rows, cells: int = 0, multiplier: float = 1.0) -> None:
        assert isinstance(model.family, GARCH)
        self.model, self.family, self.rows, self.multiplier = model, model.family, rows, multiplier
        self.cost = 10.0 * rows.length + 10_000
        self.compiled = worth_compiling(4 * max(cells, rows.sets * rows.length))
        self._predictors = {predictor.name: predictor for predictor in model.predictors}
        noise, params = self.family.conditional(ZERO, symbol("h"), model.response_scale.get("nu"))
        self._density = noise.log_density(symbol("e"), **params)
        self._by = ("e", "h", *([predictor_input("nu")] if "nu" in self._predictors else []))

    def state(self, point: np.ndarray, member: int = 0) -> Recursion:
        one, family = slice(member, member + 1), self.family
        columns = {name: pick(values, one)[0] for name, values in self.rows.columns.items()}
        params = dict(self.model.fixed)
        params |= {
            name: predictor.link.inverse(point[predictor.entries.start])
            for name, predictor in self._predictors.items()
        }
        # With no intercept and no columns, as in "y ~ 0", the mean is its offset.
        offset = sum(columns.get(offset_input(design), 0.0) for design in self.model.design_spec.layouts)
        errors, mean = columns["y"] - params.get("mu", offset), self._predictors.get("mu")
        design = np.ones((int(mean is not None), len(errors)))
        if mean is not None and mean.design is not None:
            if mean.by_row:
                design = (
                    self.rows.matrices[mean.design].block(one, slice(None)).times(np.eye(mean.entries.stop))
                )
            errors = columns["y"] - point[mean.entries] @ design - offset
        if "weight" in columns:  # the padding of a batch of groups
            errors, design = errors[columns["weight"] > 0], design[:, columns["weight"] > 0]
        squares = errors * errors
        start = float(squares.mean())
        bands = np.empty((1 + family.q, len(errors)), order="F")
        bands[1:] = [[-params[name]] for name in family.betas] or 0.0
        forcing = self._forcing(params, squares[None], start) + params["omega"]
        return Recursion(params, design, errors, _filtered(bands, forcing)[0], start, bands)

    def _forcing(self, params: dict[str, float], squares: np.ndarray, start: Numbers) -> np.ndarray:
        """What squared errors and the start before the first row add to each variance, linearly."""
        forcing = np.zeros_like(squares)
        for lag, name in enumerate(self.family.alphas, 1):
            forcing += params[name] * _lagged(squares, lag, start)
        for lag, name in enumerate(self.family.betas, 1):
            forcing[:, :lag] += params[name] * start
        return forcing

    def _row_terms(
        self, state: Recursion, point: np.ndarray, order: int
    ) -> dict[tuple[int, ...], np.ndarray]:
        kernel = row_kernel(self._density, self._by, None, order, False)
        inputs = {
            "e": state.errors[None],
            "h": state.variances[None],
            fixed_input("nu"): np.float64(state.params.get("nu", 0)),
        }
        if "nu" in self._predictors:
            inputs[predictor_input("nu")] = point[self._predictors["nu"].entries.start]
        return dict(zip(kernel.kept, kernel.kernel(inputs, (1, len(state.errors)), self.compiled)[0][:, 0]))

    def _variance_slopes(self, state: Recursion, size: int) -> np.ndarray:
        """The derivatives of h by each entry of the point: (size, rows)."""
        forcing, means = np.zeros((size, len(state.errors))), len(state.design)
        moves = -2 * state.errors * state.design
        forcing[:means] = self._forcing(state.params, moves, moves.mean(axis=1, keepdims=True))
        if "omega" in self._predictors:
            forcing[self._predictors["omega"].entries] = 1.0
        for names, past in ((self.family.alphas, state.errors**2), (self.family.betas, state.variances)):
            for lag, index in self._free_lags(names):
                forcing[index] = _lagged(past, lag, state.start)
        return _filtered(state.bands, forcing)

    def _free_lags(self, names: tuple[str, ...]) -> list[tuple[int, int]]:
        return [
            (lag, self._predictors[name].entries.start)
            for lag, name in enumerate(names, 1)
            if name in self._predictors
        ]

    def _one(self, point: np.ndarray, member: int, order: int) -> tuple[float, np.ndarray, np.ndarray]:
        size, state = len(point), self.state(point, member)
        terms = self._row_terms(state, point, order)
        value, gradient, hessian = terms[()].sum(), np.zeros(size), np.zeros((size, size))
        if not order or not np.isfinite(value):
            return value, gradient, hessian
        # Each of the row's three arguments moves with some entries of the point, by these Jacobians.
        means = slice(len(state.design))
        jacobians = [(means, -state.design), (slice(None), self._variance_slopes(state, size))]
        jacobians += (
            [(self._predictors["nu"].entries, np.ones((1, len(state.errors))))]
            if "nu" in self._predictors
            else []
        )
        for label, term in terms.items():
            if len(label) == 1:
                gradient[jacobians[label[0]][0]] += jacobians[label[0]][1] @ term
            elif label:
                (first, left), (second, right) = (jacobians[a] for a in label)
                block = np.vecdot((left * term)[:, None], right) if len(left) < 8 else (left * term) @ right.T
                hessian[first, second] += block
                if label[0] != label[1]:
                    hessian[second, first] += block.T
        if order == 2:
            hessian += self._recursion_curvature(state, terms[(1,)], jacobians[1][1])
        return value, gradient, hessian

    def _recursion_curvature(self, state: Recursion, slope: np.ndarray, slopes: np.ndarray) -> np.ndarray:
        """The sum of slope * d2h. One backward pass of `slope` stands for a forward pass of each entry."""
        size, length = slopes.shape
        back, means = _filtered(state.bands, slope[None].copy(), backwards=True)[0], len(state.design)
        moves = -2 * state.errors * state.design
        start_moves = np.r_[moves.mean(axis=1), np.zeros(size - means)]
        half, on_squares = np.zeros((size, size)), np.zeros(length)
        for lag, name in enumerate(self.family.alphas, 1):
            reach = np.r_[back[lag:], np.zeros(min(lag, length))] + back[:lag].sum() / length
            on_squares += state.params[name] * reach
            if name in self._predictors:
                half[self._predictors[name].entries, :means] = moves @ reach
        for lag, name in enumerate(self.family.betas, 1):
            on_squares += state.params[name] * back[:lag].sum() / length
            if name in self._predictors:
                half[self._predictors[name].entries] = (
                    slopes[:, : max(length - lag, 0)] @ back[lag:] + back[:lag].sum() * start_moves
                )
        curvature = half + half.T
        curvature[:means, :means] += 2 * (state.design * on_squares) @ state.design.T
        return curvature

    def __call__(self, points: np.ndarray, members: np.ndarray, request: Request = FULL) -> Evaluation:
        found = [self._one(point, member, request.order) for point, member in zip(points, members)]
        return Evaluation(*(self.multiplier * np.array(part) for part in zip(*found)))

    def scores(self, point: np.ndarray, directions: np.ndarray, rows: Rows) -> Scores:
        """These give the errors of Bollerslev and Wooldridge (1992)."""
        state = self.state(point)
        terms = self._row_terms(state, point, 1)
        scores = self._variance_slopes(state, len(point)) * terms[(1,)]
        scores[: len(state.design)] -= state.design * terms[(0,)]
        if "nu" in self._predictors:
            scores[self._predictors["nu"].entries] += terms[(2,)]
        return Scores(scores.T @ directions, 1.0)
