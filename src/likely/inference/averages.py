"""The expected response, averaged over rows, as a function of theta."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from likely.estimation.result import Result
from likely.inference.composites import by_owner
from likely.inference.quantities import Functional
from likely.kernels import map_blocks
from likely.optimize import Evaluation
from likely.regression.centred_design import Matrix
from likely.regression.distributions import RowDistributions
from likely.regression.mean_columns import mean_inputs
from likely.regression.parameters import IDENTITY
from likely.regression.regression import LinearPredictor
from likely.regression.row_sum import centred_coefficients, chain, predictor_inputs
from likely.symbolic.numeric import along_lines, from_stencil, stencil
from likely.tables.spacing import evenly_spaced
from likely.types import Numbers

# Derivatives come from steps of this size on a unitless scale. On any other they are this share of a
# standard error, or of a predictor that is known far better than that.
_UNITLESS_STEP, _ERROR_STEP, _SIZE_STEP = 5e-3, 0.03, 1e-6
_BLOCK_CELLS = 40_000
# On more rows than this, an average bends so little beside the likelihood that a search can do without that.
_MOST_BENT = 20_000
# The settings of rows are kept, and not made again, while they hold up to so many numbers together.
_KEPT_CELLS = 10_000_000


@dataclass(frozen=True, eq=False)
class Setting:
    """Some rows, with `weights`. The effects of their groups stay at their estimates.

    What is averaged is the mean, or the chance of one `level` of a category. `shifts` move some predictors.
    """

    result: Result
    distributions: RowDistributions
    weights: np.ndarray
    level: int | None = None
    shifts: Mapping[str, float] = field(default_factory=dict)

    @property
    def _predictors(self) -> Sequence[LinearPredictor]:
        return self.distributions.model.predictors

    @functools.cached_property
    def moving(self) -> list[int]:
        """The positions of the predictors that the mean depends on."""
        model, inputs = self.distributions.model, mean_inputs(self.distributions.model)
        if self.distributions.averages:
            inputs |= {name for tie in model.own.values() for name in tie.symbols}
        return [i for i, predictor in enumerate(self._predictors) if predictor.symbol in inputs]

    @functools.cached_property
    def steps(self) -> np.ndarray:
        """For each of those."""
        result, rows = self.result, self.distributions.rows
        some = RowDistributions(self.distributions.model, rows.at(evenly_spaced(rows.length, 50)), ())
        found, steps = some.predictors(np.r_[result.theta[None], result.cov_factor.T]), []
        for predictor in (self._predictors[i] for i in self.moving):
            sizes = np.sqrt((np.atleast_2d(found[predictor.symbol]) ** 2).mean(axis=1))
            own = max(_ERROR_STEP * float(np.linalg.norm(sizes[1:])), _SIZE_STEP * sizes[0]) or _SIZE_STEP
            steps.append(_UNITLESS_STEP if predictor.link.unitless else own)
        return np.array(steps)

    @functools.cached_property
    def _constants(self) -> dict[str, Numbers]:
        """What each predictor has besides its terms."""
        distributions, theta = self.distributions, self.result.theta[None]
        if not distributions.conditional:
            return dict(self.shifts)
        own, plain = distributions.predictors(theta), RowDistributions.predictors(distributions, theta)
        return dict(self.shifts) | {
            name: own[name] - plain[name] + self.shifts.get(name, 0.0) for name in plain
        }

    @property
    def level_change(self) -> float:
        """Its change if the effects' common level, which theta may not hold, rises by one standard error."""
        distributions, theta = self.distributions, self.result.theta[None]
        known = distributions.inputs() | distributions.predictors(theta)
        known |= {name: known[name] + shift for name, shift in self.shifts.items()}
        change, shares = 0.0, np.abs(self.weights) / np.abs(self.weights).sum()
        for name, step in distributions.shared_errors(shares).items():
            above, below = (
                distributions.given(known | {name: known[name] + side * step}).mean() for side in (1, -1)
            )
            slopes = np.ravel(above - below) / (2 * step) * self.weights
            change += np.copysign(distributions.shared_errors(slopes)[name], slopes.sum()) if step else 0.0
        return change

    def pooled(self) -> Setting:
        """One row, whose predictors and offsets are the averages of these rows'."""
        rows, weights = self.distributions.rows, self.weights[None]
        matrices = {
            key: Matrix(m.project(weights)[:, :, None], np.arange(m.size), (), m.mixing, m.intercept)
            for key, m in rows.matrices.items()
        }
        columns = {name: values @ weights.T for name, values in rows.columns.items()}
        first = self.distributions.at(np.zeros(1, int))
        first = replace(first, rows=replace(first.rows, columns=columns, matrices=matrices))
        return replace(self, distributions=first, weights=np.ones(1))

    def __call__(self, theta: np.ndarray, order: int) -> Evaluation:
        rows, size = self.distributions.rows, theta.shape[1]
        order = min(order, 1) if rows.length > _MOST_BENT else order
        to_centred = centred_coefficients(self._predictors, rows.matrices, np.eye(size)).T
        step = max(64, _BLOCK_CELLS // len(theta))
        work = functools.partial(self._block, theta @ to_centred.T, order, self.distributions.inputs())
        blocks = map_blocks(work, [slice(first, first + step) for first in range(0, rows.length, step)])
        value, gradient, hessian = functools.reduce(Evaluation.plus, blocks)
        if order < 2:
            return Evaluation(value, gradient @ to_centred, np.broadcast_to(0.0, (len(theta), size, size)))
        return Evaluation(value, gradient, hessian + np.zeros((size, size))).through(to_centred[None])

    def _block(
        self, centred: np.ndarray, order: int, inputs: Mapping[str, np.ndarray], rows: slice
    ) -> Evaluation:
        def cut(values: Numbers) -> Numbers:
            return (
                values[:, rows]
                if isinstance(values, np.ndarray) and values.ndim and values.shape[1] > 1
                else values
            )

        matrices = {key: m.block(slice(None), rows) for key, m in self.distributions.rows.matrices.items()}
        known = {name: cut(values) for name, values in inputs.items()}
        known |= predictor_inputs(self._predictors, matrices, centred)
        known |= {name: known[name] + cut(more) for name, more in self._constants.items()}
        weights, count = self.weights[rows], len(self.moving)
        symbols = [self._predictors[i].symbol for i in self.moving]
        offsets = stencil(count)[: (1, 1 + 4 * count, None)[order]] if count else np.zeros((1, 0))
        values = np.empty((len(offsets), len(centred), len(weights)))
        for i, moves in enumerate(offsets * self.steps):
            fitted = self.distributions.given(
                known | {s: known[s] + move for s, move in zip(symbols, moves) if move}
            )
            values[i] = fitted.mean() if self.level is None else fitted.probabilities[..., self.level]  # type: ignore[attr-defined]
        outputs: dict[tuple[int, ...], np.ndarray] = {(): values[0] @ weights}
        if order and count:
            slopes = along_lines(values[1 : 1 + 4 * count].reshape(count, 4, *values.shape[1:]))
            outputs |= {
                (a,): slope * (weights / step) for a, slope, step in zip(self.moving, slopes, self.steps)
            }
        if order == 2 and count:
            bends = (
                from_stencil(values, count)[1] * weights / np.outer(self.steps, self.steps)[..., None, None]
            )
            outputs |= {
                (self.moving[a], self.moving[b]): bends[a, b] for b in range(count) for a in range(b + 1)
            }
        return chain(self._predictors, matrices, outputs, centred.shape[1])


# A sum of settings. Each is made only when it is needed, as together they may not fit in memory.
Sum = Sequence[Callable[[], Setting]]


class Averages(Functional):
    """Each target is a sum of settings, whose weights may be negative."""

    link, smooth, own_error = IDENTITY, True, 0.0

    def __init__(self, result: Result, targets: Sequence[Sum]) -> None:
        self._theta, self._targets, self.shape = result.theta, targets, (len(targets),)
        self._kept: dict[Callable[[], Setting], Setting] = {}
        self._room, self._last = _KEPT_CELLS, (np.zeros(0), np.zeros(0))
        with np.errstate(all="ignore"):
            self._at_estimate = self._all(result.theta[None], 1)
            first = self._setting(targets[0][0])
            self.profiled = not first.distributions.shared_errors(first.weights)

    @functools.cached_property
    def _level_changes(self) -> np.ndarray:
        return np.array(
            [sum(self._setting(make).level_change for make in target) for target in self._targets]
        )

    def level_change(self, theta: np.ndarray) -> Numbers:
        return 0.0 if self.profiled else self._level_changes

    def _setting(self, make: Callable[[], Setting]) -> Setting:
        if (setting := self._kept.get(make)) is None:
            setting = make()
            self._room -= setting.distributions.rows.length * (len(self._theta) + 2)
            if self._room > 0:
                self._kept[make] = setting
        return setting

    def _one(self, target: int, theta: np.ndarray, order: int) -> Evaluation:
        first, *others = (self._setting(make)(theta, order) for make in self._targets[target])
        for other in others:
            first = Evaluation(
                first.value + other.value,
                first.gradient + other.gradient,
                first.hessian + other.hessian if order == 2 else first.hessian,
            )
        return first

    def _all(self, theta: np.ndarray, order: int) -> tuple[np.ndarray, np.ndarray]:
        """The values, (batch, targets), and the first point's gradients."""
        found = [self._one(target, theta, order) for target in range(len(self._targets))]
        return np.column_stack([one.value for one in found]), np.array([one.gradient[0] for one in found])

    def values(self, theta: np.ndarray) -> np.ndarray:
        if np.array_equal(theta, self._theta[None]):
            return self._at_estimate[0]
        # Quantities that share these ask for the same points in turn.
        if not np.array_equal(theta, (last := self._last)[0]):
            last = self._last = theta.copy(), self._all(theta, 0)[0]
        return last[1]

    def changes(self, theta: np.ndarray, directions: np.ndarray) -> np.ndarray:
        known = self._at_estimate if np.array_equal(theta, self._theta) else self._all(theta[None], 1)
        return known[1] @ directions

    def __call__(self, theta: np.ndarray, targets: np.ndarray) -> Evaluation:
        return by_owner(targets, theta, lambda target, mine: self._one(target, theta[mine], 2))
