"""GARCH step by step: through values that were seen, through draws of the noise, or in expectation."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from likely.kernels.recursion import Recursion, Step
from likely.kernels.runs import Picked, Runs
from likely.symbolic import ZERO, Expr, ops

# The share of the squared error before the first row that counts as negative.
NEGATIVE_BEFORE = 0.5


class Orders(NamedTuple):
    """A state has the last `ar` deviations from `mu`, `p` squared errors, as many of the squares of negative
    errors if it is `asymmetric`, and `q` variances. Each list has the latest first."""

    ar: int
    p: int
    q: int
    asymmetric: bool

    @property
    def sizes(self) -> tuple[int, int, int, int]:
        return self.ar, self.p, self.p * self.asymmetric, self.q

    def fresh(self, deviations: np.ndarray, level: np.ndarray) -> np.ndarray:
        """The states, (series, width), in which series start at a `level` of their variance."""
        return np.c_[deviations, np.outer(level, np.repeat([1.0, NEGATIVE_BEFORE, 1.0], self.sizes[1:]))]


def _parts(values: Sequence[Expr], sizes: Sequence[int]) -> list[Sequence[Expr]]:
    ends = np.cumsum(sizes).tolist()
    return [values[end - size : end] for size, end in zip(sizes, ends)]


@functools.lru_cache(maxsize=64)
def _recursion(orders: Orders, drawn: bool) -> Recursion:
    def step(state: list[Expr], constants: list[Expr], _: list[Expr], value: Expr) -> Step:
        ar, (omega, *weights, negative_share) = constants[: orders.ar], constants[orders.ar :]
        mean = sum((a * b for a, b in zip(ar, state)), ZERO)
        variance = sum((a * b for a, b in zip(weights, state[orders.ar :])), omega)
        error = ops.sqrt(variance) * value if drawn else value - mean
        seen = [mean + error, error * error, ops.where(error < 0, error * error, 0.0), variance]
        expected = [mean, variance, negative_share * variance, variance]
        latest = (ops.where(value == value, *either) for either in zip(seen, expected))
        following = [
            each for new, old in zip(latest, _parts(state, orders.sizes)) for each in [new, *old][:-1]
        ]
        return Step(following, kept=[mean, variance])

    return Recursion(step, sum(orders.sizes), sum(orders.sizes) + 2, [0], picked=1)


def stepped(
    orders: Orders, constants: np.ndarray, runs: Runs, start: np.ndarray, values: np.ndarray, drawn: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each step's mean about `mu` and its variance, both (paths, steps), and the first path's last states.

    `values`, (paths, steps), are the noise if they are `drawn`, and else deviations from `mu`, of which NaN
    stands for its expectation. `constants` are `ar`, `omega`, the weight of each other entry of the state,
    and the share of the variance that negative errors have.
    """
    passed = _recursion(orders, drawn)(
        runs,
        np.broadcast_to(start[..., None], (*start.shape, len(values))),
        constants[None, :, None],
        [values[None, :0]],
        [Picked(values[None], np.arange(len(values)))],
        start_by_run=True,
        ends=not drawn,
    )
    mean, variance = passed.kept[0].mT
    return mean, variance, passed.last[..., 0]
