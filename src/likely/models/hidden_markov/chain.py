"""A Markov chain by itself: where it settles, and paths of it. Its transitions are (members, from, to)."""

from __future__ import annotations

import functools
from dataclasses import dataclass

import numpy as np

from likely.kernels.recursion import Recursion, Step
from likely.kernels.runs import Runs
from likely.symbolic import ZERO, Expr, ops

# Below this determinant, on the scale of its largest move, a chain falls into parts that never meet.
_DISCONNECTED = 1e-200


def moves(count: int) -> list[tuple[int, int]]:
    """Each pair of different states, row by row."""
    return [(i, j) for i in range(count) for j in range(count) if i != j]


@dataclass(frozen=True)
class Chain:
    """`stationary` is NaN where there is no single such distribution. If the transitions change by D, it
    changes by `stationary @ D @ fundamental` (Schweitzer 1968)."""

    transitions: np.ndarray
    stationary: np.ndarray
    fundamental: np.ndarray

    @classmethod
    def of(cls, chances: np.ndarray, count: int) -> Chain:
        """From the chances of the `moves`, (members, moves)."""
        identity, flows = np.eye(count), np.zeros((len(chances), count, count))
        flows[:, identity == 0] = chances
        flows -= identity * flows.sum(axis=2, keepdims=True)
        # On the scale of the moves themselves, rare ones keep their digits.
        scale = chances.max(axis=1)[:, None, None]
        system = np.nan_to_num(1 - flows / scale)
        connected = (np.abs(np.linalg.det(system)) > _DISCONNECTED)[:, None, None]
        inverse = np.where(connected, np.linalg.inv(np.where(connected, system, identity)), np.nan)
        return cls(np.maximum(identity + flows, 0.0), np.maximum(inverse.sum(axis=1), 0.0), inverse / scale)

    def stationary_slopes(self) -> np.ndarray:
        """By the chance of each move, which comes out of that of staying: (members, moves, states)."""
        origin, target = np.transpose(moves(self.stationary.shape[1]))
        return self.stationary[:, origin, None] * (self.fundamental[:, target] - self.fundamental[:, origin])

    def stationary_curvature(self, weights: np.ndarray) -> np.ndarray:
        """That of `weights @ stationary`: (members, moves, moves)."""
        origin, target = np.transpose(moves(self.stationary.shape[1]))
        reached = np.vecdot(self.fundamental, weights[:, None])
        half = self.stationary_slopes()[:, :, origin] * (reached[:, target] - reached[:, origin])[:, None]
        return half + half.mT

    def paths(self, first: np.ndarray, rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
        """States of the first member, from 0, as (paths, steps). `first` has the first step's chances."""
        edges = np.vstack([self.transitions[0], first]).cumsum(axis=1)[:, :-1]
        firsts = np.arange(shape[0]) * shape[1]
        runs, start = Runs(0 * firsts, firsts, firsts + shape[1]), np.full((1, 1, 1), float(len(first)))
        drawn = _walk(len(first))(
            runs, start, edges.reshape(1, -1, 1), [rng.random((1, 1, shape[0] * shape[1]))]
        )
        return drawn.kept.reshape(shape).astype(np.intp)


@functools.cache
def _walk(count: int) -> Recursion:
    """Its constants are the cumulative chances from each state, and from one more, in which it starts."""

    def step(state: list[Expr], edges: list[Expr], chance: list[Expr]) -> Step:
        following = ZERO
        for origin in range(count + 1):
            passed = (
                ops.where(chance[0] >= edge, 1.0, 0.0) for edge in edges[origin * (count - 1) :][: count - 1]
            )
            following = ops.where(state[0] == origin, sum(passed, ZERO), following)
        return Step([following], kept=[following])

    return Recursion(step, 1, (count + 1) * (count - 1), [1])
