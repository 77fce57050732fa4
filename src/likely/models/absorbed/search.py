"""The search for one data set's absorbed effects, given its other parameters."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from likely.families.sample import Sample
from likely.kernels import map_blocks
from likely.models.absorbed.factors import EXACT, Factors, NormalEquations
from likely.optimize import Evaluation
from likely.optimize.tolerances import SUM_ROUNDING, VALUE_NOISE
from likely.regression.centred_design import Matrix
from likely.regression.density import RowKernel, row_kernel, row_log_likelihood
from likely.regression.regression import Regression
from likely.regression.row_sum import chain, predictor_inputs
from likely.regression.rows import Rows
from likely.regression.specification import MAIN
from likely.regression.symbols import Inputs, offset_input
from likely.types import Numbers

EFFECT = "absorbed effect"
# On a unitless link this far out, a row's chance is 0 or 1. On any other, it is so many times the response.
FAR, _FAR_IN_SPREADS = 100.0, 1e8
_CERTAIN = 1e-9
# For each row, a gain so small that the errors are right to six digits without it.
_SETTLED = 1e-13
# Far from the maximum, effects are left this share of the last change in value short of theirs.
_ROUGH, _FAR_OFF = 1e-3, 50.0
_MOST_PASSES, _MOST_HALVINGS = 200, 30
_BLOCK = 65_536


Outputs = dict[tuple[int, ...], np.ndarray]


class Mode(NamedTuple):
    """The best `effects` at a `point`, and the log-likelihood that they give.

    `pulls`, (size, levels), are their slopes in the point, and `variances` theirs if each factor were alone.
    """

    point: np.ndarray
    effects: np.ndarray
    pulls: np.ndarray
    variances: np.ndarray
    found: Evaluation


class _Step(NamedTuple):
    """Newton's, from some `effects` that gave these `outputs`."""

    effects: np.ndarray
    outputs: Outputs
    normal: NormalEquations
    move: np.ndarray
    gain: float

    @property
    def value(self) -> float:
        return float(self.outputs[()][0]) + self.gain


class OneSet:
    """A single data set. Levels whose rows can all be made certain have `infinite` effects, and no part in
    the search. Each is a large number, and those that were found first are the largest."""

    def __init__(self, model: Regression, rows: Rows, compiled: bool, point: np.ndarray) -> None:
        self.model, self.rows, self.compiled = model, rows, compiled
        self.factors = Factors([codes[0] for codes in rows.groupings.values()])
        self.link = model.linked[model.family.main[0]][0]
        self._main = next((p for p in model.predictors if p.design == MAIN), None)
        self._others = [p for p in model.predictors if p is not self._main]
        self._expression, self._inputs = row_log_likelihood(model, rows.columns), rows.inputs(model)
        present = np.ones(rows.length, bool) if rows.weights is None else rows.weights[0] > 0
        self.rank, self.infinite = self.factors.rank(present), np.zeros(self.factors.size)
        if (searched := self._set_aside(point, present)) is not present:
            self._inputs["weight"] = searched[None] * self._inputs.get("weight", 1.0)
        # Every search starts from the highest so far. After the fit that never changes, so results repeat.
        self._highest: Mode | None = None

    def _kernel(self, order: int, by_row: bool = False) -> RowKernel:
        symbols = (EFFECT, *(p.symbol for p in self._others))
        kept = None if by_row else (True, *(p.by_row for p in self._others))
        return row_kernel(self._expression, symbols, kept, order, "weight" in self._inputs and not by_row)

    def _terms(self, point: np.ndarray) -> tuple[Inputs, Numbers]:
        """The kernel's inputs, and the main predictor. That goes in with the effects, which move as it
        does."""
        inputs = self._inputs | predictor_inputs(
            self.model.predictors, self.rows.matrices, point[None], self.compiled
        )
        if self._main is None:
            return inputs, 0.0
        return inputs | {self._main.symbol: np.float64(0.0)}, inputs[self._main.symbol][0]

    def _outputs(self, kernel: RowKernel, inputs: Inputs, main: Numbers, effects: np.ndarray) -> Outputs:
        kept = np.empty((len(kernel.kept), 1, self.rows.length))

        def block(rows: slice) -> np.ndarray:
            own = {
                name: v[:, rows] if isinstance(v, np.ndarray) and v.size > 1 else v
                for name, v in inputs.items()
            }
            effect = sum(
                effects[place].take(codes[rows])
                for place, codes in zip(self.factors.places, self.factors.codes)
            )
            own[EFFECT] = np.atleast_2d(effect + (main[rows] if isinstance(main, np.ndarray) else main))
            kept[:, :, rows], summed = kernel.kernel(own, own[EFFECT].shape, self.compiled)
            return summed

        summed = sum(
            map_blocks(block, [slice(first, first + _BLOCK) for first in range(0, self.rows.length, _BLOCK)])
        )
        return dict(zip(kernel.kept, kept)) | dict(zip(kernel.summed, np.atleast_2d(summed)))

    def _set_aside(self, point: np.ndarray, present: np.ndarray) -> np.ndarray:
        """The rows that are left for the search."""
        support = self.model.family.support
        if not (support.discrete or support.atom or self.rows.censored):
            return present
        far = FAR if self.link.unitless else _FAR_IN_SPREADS * (np.abs(self.rows.typical_values()).max() + 1)
        inputs, factors, sides = self._terms(point)[0], self.factors, np.array([[-1.0], [1.0]])
        each = [
            self._outputs(self._kernel(0, True), inputs, side * far, np.zeros(factors.size))[()][0]
            for side in (-1, 1)
        ]
        certain, reach = np.abs(each) < _CERTAIN, 1.0
        while True:
            *doubtful, counts = factors.totals(np.r_[~certain & present, present[None]] * 1.0)
            found = (sides * ((np.array(doubtful) == 0) & (counts > 0))).sum(axis=0)
            if not found.any():
                return present
            # Were two of a row's levels to go opposite ways, the first found must win.
            self.infinite, reach = self.infinite + found * far * (1 + reach), reach / 2
            present = present & (factors.by_row(np.abs(found)) == 0)

    def _start(self, point: np.ndarray, main: Numbers) -> np.ndarray:
        """Every row is put at the response's typical value."""
        family, factors, rows = self.model.family, self.factors, self.rows
        typical = family.starts(Sample.of(rows.typical_values(), rows.weights), rows.known(self.model))[0]
        level = float(
            np.nan_to_num(self.link.forward(np.ravel(typical.values[family.main[0]])[0]), posinf=0, neginf=0)
        )
        rest = main + rows.columns.get(offset_input(MAIN), np.zeros((1, rows.length)))[0]
        first, effects = factors.codes[factors.largest], np.zeros(factors.size)
        effects[factors.places[factors.largest]] = level - np.bincount(first, rest) / np.maximum(
            np.bincount(first), 1
        )
        return effects

    def mode(self, point: np.ndarray, order: int = 1) -> Mode:
        """With `order` 2, for a search of the point, it may be rough where that search has far to go."""
        (inputs, main), settled = self._terms(point), _SETTLED * self.rows.length
        evaluate = functools.partial(self._outputs, self._kernel(2), inputs, main)
        effects, outputs = self._first(point, main, evaluate)
        if not np.isfinite(value := outputs[()][0]):
            return _no_mode(point, self.factors.size, np.inf if value > 0 else -np.inf)
        step, rough = self._step(effects, outputs), order == 2 and len(point) > 0
        for _ in range(_MOST_PASSES):
            if step.gain < settled:
                break
            if rough and step.gain < _ROUGH * self._progress(step):
                found, rough = self._after(point, step, order, _ROUGH**2), False
                if _gain_to_come(found.found) > max(_FAR_OFF, step.gain / _ROUGH):
                    return found
            if (moved := self._climb(evaluate, step)) is None:
                step = step._replace(move=0 * step.move, gain=0.0)
                break
            step = self._step(*moved)
        return self._after(point, step, order, EXACT**1.5)

    def _progress(self, step: _Step) -> float:
        return self.rows.length if self._highest is None else abs(step.value - self._highest.found.value[0])

    def _first(
        self, point: np.ndarray, main: Numbers, evaluate: Callable[[np.ndarray], Outputs]
    ) -> tuple[np.ndarray, Outputs]:
        tried = []
        if (known := self._highest) is not None:
            effects = known.effects + (point - known.point) @ known.pulls
            tried.append((effects, evaluate(effects)))
        # Far from the known point, its effects may be a worse start than none.
        if known is None or not tried[0][1][()][0] > known.found.value[0] - 10 * self.rows.length:
            effects = self._start(point, main)
            tried.append((effects, evaluate(effects)))
        return max(tried, key=lambda pair: np.nan_to_num(pair[1][()][0], nan=-np.inf))

    def _step(self, effects: np.ndarray, outputs: Outputs) -> _Step:
        weights = -outputs[0, 0][0]
        slopes, diagonal = self.factors.totals(np.array([outputs[0,][0], weights]))
        if ((diagonal <= 0) & (slopes != 0)).any():
            # Where the likelihood is not concave in an effect, any positive weights still lead uphill.
            normal = NormalEquations(self.factors, np.abs(weights))
        else:
            normal = NormalEquations(self.factors, weights, diagonal)
        negligible = max(_ROUGH**2 * slopes**2 @ normal.inverse, _SETTLED * self.rows.length / 100)
        (move,) = normal.solve(slopes[None], np.array(negligible))
        return _Step(effects, outputs, normal, move, float(slopes @ move) / 2)

    def _trials(self, move: np.ndarray) -> Iterator[np.ndarray]:
        """Newton's step overshoots on an exponential scale, so its logarithm is tried first."""
        if self.link.name == "log":
            yield np.log1p(np.maximum(move, -0.95))
        else:
            yield np.sign(move) * np.log1p(np.abs(move)) if self.link.unitless else move
        move = np.clip(move, -FAR, FAR) if self.link.unitless else move
        yield from (move / 2**halvings for halvings in range(1, _MOST_HALVINGS))

    def _climb(
        self, evaluate: Callable[[np.ndarray], Outputs], step: _Step
    ) -> tuple[np.ndarray, Outputs] | None:
        value = step.outputs[()][0]
        for move in self._trials(step.move):
            outputs = evaluate(step.effects + move)
            if outputs[()][0] > value - SUM_ROUNDING * abs(value):
                return step.effects + move, outputs
        return None

    def _after(self, point: np.ndarray, step: _Step, order: int, tolerance: float) -> Mode:
        """The last step is taken on paper."""
        size, outputs = len(point), step.outputs
        if not order:
            return _no_mode(point, 0, step.value)
        predictors = [self._main, *self._others]
        own = {label: output for label, output in outputs.items() if self._main is not None or 0 not in label}
        plain = chain(predictors, self.rows.matrices, own, size, self.compiled)  # type: ignore[arg-type]
        crossed, hessian = np.zeros((size, self.factors.size)), plain.hessian + np.zeros((size, size))
        for position, predictor in enumerate(predictors):
            if predictor is not None:
                columns = (
                    dense_columns(self.rows.matrices[predictor.design or ""]) if predictor.by_row else 1.0
                )
                crossed[predictor.entries] = self.factors.totals(outputs[0, position] * columns)
        pulls = step.normal.solve(crossed, tolerance * np.abs(hessian[0].diagonal()))
        more = crossed @ pulls.T
        found = Evaluation(
            np.array([step.value]), plain.gradient + crossed @ step.move, hessian + (more + more.T) / 2
        )
        mode = Mode(point.copy(), step.effects + step.move, pulls, step.normal.inverse, found)
        if self._highest is None or step.value > self._highest.found.value[0] + VALUE_NOISE:
            self._highest = mode
        return mode

    def leverages(self, point: np.ndarray) -> list[np.ndarray]:
        """Each row's through each factor, as if that were the only one."""
        mode, factors = self.mode(point), self.factors
        weights = np.abs(self._outputs(self._kernel(2), *self._terms(point), mode.effects)[0, 0][0])
        return [
            weights * mode.variances[place].take(codes) for place, codes in zip(factors.places, factors.codes)
        ]


def _no_mode(point: np.ndarray, levels: int, value: float) -> Mode:
    size, unknown = len(point), np.full(levels, np.nan)
    found = Evaluation(np.array([value]), np.zeros((1, size)), np.zeros((1, size, size)))
    return Mode(point, unknown, np.zeros((size, levels)), unknown, found)


def _gain_to_come(found: Evaluation) -> float:
    gradient, curvature = found.gradient[0], np.abs(found.hessian[0].diagonal())
    return float(np.max(gradient**2 / np.where(curvature > 0, 2 * curvature, np.inf)))


def dense_columns(matrix: Matrix) -> np.ndarray:
    """Of a single set: (columns, rows)."""
    return matrix.times(np.eye(matrix.size)) if matrix.factors else matrix.dense[0]
