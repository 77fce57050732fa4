"""The likelihood of a hidden Markov model. The states' densities and their slopes come from the families.

Its gradient is the expected score of the states and moves, were they seen, and its Hessian is their expected
curvature plus the covariance of that score (Louis 1982).
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from likely.kernels import Kernel
from likely.kernels.runs import Passed, Picked, Runs
from likely.models.hidden_markov import passes
from likely.models.hidden_markov.chain import Chain, moves
from likely.models.hidden_markov.family import HiddenMarkov
from likely.models.series.objective import Batch, SeriesObjective, entries_of
from likely.models.series.timeline import FIRST
from likely.optimize import Evaluation, Request
from likely.regression.density import censored_log_likelihood, kinks, smoothed
from likely.regression.regression import Regression
from likely.regression.row_sum import Scores
from likely.regression.rows import CENSORED, Rows
from likely.symbolic import ZERO, Expr, differentiate, ops, symbol


def state_log_likelihoods(model: Regression, rows: Rows, curvature: bool = False) -> tuple[Expr, ...]:
    """Of one row in each state. With `curvature`, a kink gives way to expected information."""
    family, y, found = model.family, symbol("y"), []
    assert isinstance(family, HiddenMarkov)
    for exact, (state, own) in zip(
        family.component_densities(y, model.response_scale), family.split(model.response_scale)
    ):
        if curvature and (expected := state.curvature_density(y, **own)) is not None:
            exact = expected
        censored = censored_log_likelihood(state, own, rows.columns)
        found.append(exact if censored is None else ops.where(y == y, exact, censored))
    return tuple(found)


@functools.lru_cache(maxsize=64)
def _density_kernel(logs: tuple[Expr, ...], allowed: Expr, padded: bool) -> Kernel:
    """Each state's density over the greatest, and the sum of the logarithms of those greatest."""
    top = functools.reduce(ops.maximum, logs)
    total = ops.where(symbol("weight") > 0, top + allowed, 0.0) if padded else top + allowed
    return Kernel([ops.exp(each - top) for each in logs], [total])


@functools.lru_cache(maxsize=64)
def _score_kernel(logs: tuple[Expr, ...], symbols: tuple[tuple[int, str], ...]) -> Kernel:
    """A state that a row cannot be in has no slope."""
    possible = [symbol(f"density:{j}") > 0 for j in range(len(logs))]
    return Kernel(
        [ops.where(possible[j], differentiate([logs[j]], by)[0], 0.0) for j, by in symbols] or [ZERO], []
    )


@functools.lru_cache(maxsize=64)
def _expected(logs: tuple[Expr, ...]) -> Expr:
    chances = [symbol(f"chance:{j}") for j in range(len(logs))]
    return sum((ops.where(chance > 0, chance * each, 0.0) for chance, each in zip(chances, logs)), ZERO)


class Forward(NamedTuple):
    """A forward pass. `by_row` and `by_step` are the states' densities, (members, states, ...)."""

    batch: Batch
    chain: Chain
    runs: Runs
    by_row: np.ndarray
    by_step: np.ndarray
    passed: Passed
    value: np.ndarray

    @property
    def filtered(self) -> np.ndarray:
        """The chances of the states given the steps before, and then the inverse of the step's density."""
        return self.passed.kept[..., 0]

    @property
    def transitions(self) -> np.ndarray:
        return self.chain.transitions.reshape(len(self.batch), -1, 1)

    def backward(self) -> Passed:
        count = self.by_step.shape[1]
        start = np.ones((len(self.batch), count, 1))
        return passes.backward(count)(
            self.runs, start, self.transitions, [self.by_step, self.filtered], ends=True
        )

    def chances(self, backward: Passed) -> np.ndarray:
        """Of the states, given all steps."""
        count = self.by_step.shape[1]
        return self.filtered[:, :count] * backward.kept[:, :count, :, 0]


class MarkovObjective(SeriesObjective):
    """Its derivatives are taken by each state's coefficients in turn, then by the chances of all moves."""

    def __init__(self, model: Regression, rows: Rows, cells: int = 0, multiplier: float = 1.0) -> None:
        super().__init__(model, rows, cells, multiplier)
        assert isinstance(model.family, HiddenMarkov)
        self.family, self.count = model.family, len(model.family.components)
        self.cost = float(self.count * rows.length + 1000)
        self.logs = state_log_likelihoods(model, rows)
        self.kinked = any(map(kinks, self.logs))
        if self.kinked:
            self.inputs["spread"] = np.nanstd(rows.typical_values(), axis=1, keepdims=True) + 1e-300
        self.own = [
            (j, p) for j, each in enumerate(self.logs) for p in model.predictors if p.symbol in each.symbols
        ]
        self.owners = tuple(j for j, predictor in self.own for _ in entries_of([predictor]))
        free = {predictor.name: predictor.entries.start for predictor in model.predictors}
        entries = [*entries_of([p for _, p in self.own]), *(free.get(name, -1) for name in self.family.moves)]
        self.to_entries = (np.array(entries)[:, None] == np.arange(model.parameters.size)).astype(float)

    def forward(
        self, batch: Batch, logs: Sequence[Expr], keep: bool = True, before: np.ndarray | None = None
    ) -> Forward:
        """The series of a single set may start from the chances `before`. NaN stands for stationary ones."""
        kernel = _density_kernel(tuple(logs), self.model.guard(ZERO), self.rows.weights is not None)
        by_row, level = batch.run(kernel)
        if before is not None:
            by_row[:, :, self.unseen] = 1.0
        chain, runs = (
            Chain.of(batch.plain(self.family.moves), self.count),
            self.timeline.runs_of(batch.members),
        )
        start = chain.stationary if before is None else np.where(np.isnan(before), chain.stationary, before)
        by_step, transitions = self.timeline.in_steps(by_row, batch.members, 1.0), chain.transitions
        passed = passes.forward(self.count, keep)(
            runs,
            start[..., None],
            transitions.reshape(len(batch), -1, 1),
            [by_step],
            start_by_run=before is not None,
            ends=keep,
        )
        value = level[:, 0] + passed.sums[:, 0, 0]
        return Forward(
            batch, chain, runs, by_row, by_step, passed, np.where(np.isnan(value), -math.inf, value)
        )

    @property
    def unseen(self) -> np.ndarray:
        """The rows of a single set that have no response, as new ones may."""
        responses = [values[0] for name, values in self.rows.columns.items() if name in ("y", *CENSORED)]
        return np.logical_and.reduce(np.isnan(responses))

    def evaluate(self, batch: Batch, request: Request) -> Evaluation:
        logs = curved = self.logs
        if self.kinked and request.smoothing:
            logs = curved = tuple(smoothed(self.model, each) for each in logs)
            batch = batch.with_inputs({"smoothing": np.float64(request.smoothing)})
        elif self.kinked:
            curved = state_log_likelihoods(self.model, self.rows, curvature=True)
        forward = self.forward(batch, logs, keep=request.order > 0)
        if not request.order:
            return batch.zero._replace(value=forward.value)

        backward, size = forward.backward(), len(self.owners)
        tangent = self._tangent(forward, backward, logs)
        # The series are independent, so each has a score of its own, and the covariance is within each.
        by_series, firsts = (
            tangent.last.sum(axis=1),
            np.searchsorted(forward.runs.member, np.arange(len(batch))),
        )
        covariance = tangent.sums + tangent.sums.mT - [own.T @ own for own in np.split(by_series, firsts[1:])]
        covariance[:, size:, size:] += forward.chain.stationary_curvature(
            np.add.reduceat(backward.last[..., 0], firsts)
        )
        found = Evaluation(forward.value, np.add.reduceat(by_series, firsts), covariance).through(
            self.to_entries
        )
        if request.order == 1 or not size:
            return found
        chances = self.timeline.in_rows(forward.chances(backward), batch.members)
        expected = batch.with_inputs(_by_state("chance", chances)).total(_expected(curved), 2)
        return found._replace(hessian=found.hessian + expected.hessian)

    def _tangent(
        self, forward: Forward, backward: Passed, logs: tuple[Expr, ...], by_step: bool = False
    ) -> Passed:
        batch, count, size = forward.batch, self.count, len(self.owners)
        kernel = _score_kernel(logs, tuple((j, predictor.symbol) for j, predictor in self.own))
        slopes = batch.with_inputs(_by_state("density", forward.by_row)).run(kernel)[0]
        scores = self.timeline.in_steps(batch.by_coefficient([p for _, p in self.own], slopes), batch.members)
        start = np.zeros((len(batch), count, len(self.to_entries)))
        start[:, :, size:] = forward.chain.stationary_slopes().mT
        constants = np.empty((len(batch), (count + 3) * count, len(self.to_entries)))
        constants[:, : count * count], constants[:, count * count :] = forward.transitions, self._directions
        return passes.tangent(count, self.owners, by_step)(
            forward.runs,
            start,
            constants,
            [forward.by_step, forward.filtered, backward.kept[..., 0], scores[:, :size]],
            [Picked(scores, np.arange(len(self.to_entries)) % scores.shape[1])],
            ends=True,
        )

    @functools.cached_property
    def _directions(self) -> np.ndarray:
        """The constants that tell the lanes of `passes.tangent` apart."""
        identity, size = np.eye(self.count), len(self.owners)
        origin, target = np.transpose(moves(self.count))
        marks = np.zeros((3, self.count, len(self.to_entries)))
        marks[0, :, :size], marks[1, :, size:] = identity[:, list(self.owners)], identity[:, origin]
        marks[2, :, size:] = identity[:, target] - identity[:, origin]
        return marks.reshape(3 * self.count, -1)

    def scores(self, point: np.ndarray, directions: np.ndarray, rows: Rows) -> Scores:
        """Those of each row, given the rows before it."""
        forward = self.forward(self.batch(point[None], FIRST), self.logs)
        so_far = self._tangent(forward, forward.backward(), self.logs, by_step=True).kept[0, 0]
        scores = np.diff(so_far, axis=0, prepend=0.0)
        scores[forward.runs.first] = so_far[forward.runs.first]
        return Scores(self.timeline.in_rows(scores.T[None])[0].T @ self.to_entries @ directions, 1.0)


def _by_state(name: str, values: np.ndarray) -> dict[str, np.ndarray]:
    return {f"{name}:{j}": own for j, own in enumerate(values.swapaxes(0, 1))}
