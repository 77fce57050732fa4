"""Which coefficients a maximum at infinity takes with it."""

from __future__ import annotations

import numpy as np

from likely.estimation.problem import Problem
from likely.estimation.search import Found
from likely.optimize import Affine, Space, apply, maximise
from likely.optimize.probes import Neighbourhood
from likely.optimize.tolerances import FALL

# Each coefficient takes a search of its own, so in larger models the way that was found decides its sign.
_MOST_PARAMETERS = 100
_PRECISION, _PASSES = 1e-4, 40


def sides_of_coefficients(problem: Problem, found: Found, pace: np.ndarray, asked: np.ndarray) -> np.ndarray:
    """For the `asked` coefficients, which move by `pace` along the heading: the sign of their limit.

    A coefficient runs to infinity only if the likelihood falls when it is turned back. One that the others
    can make up for is not determined, and gets NaN. If none is needed, no coefficient runs, and all get 0.
    """
    sets, positions = np.nonzero(asked)
    entries = np.array([p.index or 0 for p in problem.parameters.reported])[positions]
    around = Neighbourhood(problem.objective, np.arange(problem.sets), problem.space, found.best).take(sets)
    back = -2 * pace[sets, positions]
    alone = problem.coordinates.of_entries(sets, entries) * back[:, None] / around.ended.scale
    needed = ~(around.changes(alone[:, None, :])[:, 0] > -FALL - around.noise)
    separated = np.bincount(sets, needed, problem.sets) > 0

    plateau = found.shape.null_directions[sets]
    helped = np.flatnonzero(needed & (plateau.any(axis=1).sum(axis=1) > 1))
    if len(helped) and problem.parameters.size <= _MOST_PARAMETERS:
        slopes = problem.coordinates.carry(plateau[helped], sets[helped])[
            np.arange(len(helped)), entries[helped]
        ]
        # With several predictors there are several ways to infinity, which only a fresh start can find.
        afresh = len(problem.model.predictors) > 1
        retreat = found.shape.recession[sets[helped]] * afresh
        needed[helped] = _falls_on_the_plateau(
            around.take(helped), plateau[helped], slopes, back[helped] / (1 + afresh), retreat
        )

    sides = np.zeros(pace.shape)
    sides[sets, positions] = np.where(needed, -np.sign(back), np.where(separated[sets], np.nan, 0.0))
    return sides


def _falls_on_the_plateau(
    around: Neighbourhood, plateau: np.ndarray, slopes: np.ndarray, back: np.ndarray, retreat: np.ndarray
) -> np.ndarray:
    """Whether no point in the span of `plateau` is level, once a coefficient with these `slopes` moves
    `back`."""
    count, size = slopes.shape
    across = slopes / np.linalg.norm(slopes, axis=1, keepdims=True)
    start = (
        around.ended.point - retreat + apply(plateau, across) * (back / np.vecdot(slopes, across))[:, None]
    )
    others = plateau @ (np.eye(size) - across[:, :, None] * across[:, None, :])
    objective = Affine(around.objective, start, others, around.members)
    space = Space(around.space.observations, np.ones((1, size)))
    ended = maximise(objective, np.zeros((count, size)), np.arange(count), space, _PRECISION, _PASSES)
    value = ended.value - around.space.penalty(start)
    return ~(value > around.ended.value - FALL - around.noise)
