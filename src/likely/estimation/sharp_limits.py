"""The search where a family has limits at which its support gets an end.

Such a limit is always a local maximum, and a search there is slow. So it waits until an ordinary search has
left it within reach.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from likely.estimation.problem import Problem
from likely.estimation.search import Search
from likely.estimation.solutions import Solutions, conclude
from likely.regression.starts import StartingPoint

# A sharp limit can be higher than a peak only if its parameter's variance there, on the link scale and times
# the number of parameters, is more than this. Each parameter can put one more row on the limit's edge.
_VAGUE = 0.15
# Enough to get near the ridge of the likelihood.
_PRECISION, _PASSES = 0.1, 20
# On its link scale, where a limit is scouted: the likelihood is much as in the limit, but still smooth.
_NEAR = 2.3
# The most that the rest of the way can gain: outright, for each parameter, and for each observation.
_GAIN, _GAIN_BY_PARAMETER, _GAIN_BY_OBSERVATION = 1.0, 0.3, 0.02


def searched(problem: Problem, starts: Sequence[StartingPoint]) -> Solutions:
    sharp = [start for start in starts if start.limit is not None and start.limit.sharp]
    ordinary = [start for start in starts if start.limit is None or not start.limit.sharp]
    if not sharp or not ordinary:
        return conclude(problem, Search(problem, starts).run())
    solutions = conclude(problem, Search(problem, _on_the_ridge(problem, ordinary, sharp[0])).run())
    if not (vague := _is_vague(problem, solutions, sharp[0])).any():
        return solutions
    within_reach = vague & _comes_close(problem, solutions, sharp)
    if (doubtful := within_reach.any(axis=0)).any():
        so_far = StartingPoint(solutions.point, origin=ordinary[0].cold)
        limits = [start for start in ordinary if start.limit is not None]
        limits += itertools.compress(sharp, within_reach.any(axis=1))
        again = conclude(problem, Search(problem, [so_far, *limits]).run())
        again.spiked |= solutions.spiked
        solutions.put(doubtful, again.take(doubtful))
    return solutions


def _on_the_ridge(
    problem: Problem, starts: Sequence[StartingPoint], sharp: StartingPoint
) -> list[StartingPoint]:
    """First with the limit's parameter held: a step from a poor start can leap a peak and never return."""
    held = [replace(start, limit=sharp.limit, pinned=sharp.pinned) for start in starts]
    points = Search(problem, held).maximise(_PRECISION, _PASSES).point.reshape(len(starts), problem.sets, -1)
    return [replace(start, points=moved, origin=start.cold) for start, moved in zip(starts, points)]


def _is_vague(problem: Problem, solutions: Solutions, sharp: StartingPoint) -> np.ndarray:
    assert sharp.limit is not None
    lacks_an_error = np.isnan(solutions.se[:, problem.parameters.position(sharp.limit.parameter)])
    factor = solutions.point_factor[:, sharp.pinned]
    return lacks_an_error | (np.vecdot(factor, factor) * problem.parameters.size > _VAGUE)


def _comes_close(problem: Problem, solutions: Solutions, sharp: Sequence[StartingPoint]) -> np.ndarray:
    """(limits, sets): whether the maximum part of the way to a limit is nearly as high as the best."""
    search = Search(problem, [_scout(problem, start) for start in sharp])
    ended = search.maximise(_PRECISION, _PASSES)
    gain = _GAIN + _GAIN_BY_PARAMETER * problem.parameters.size
    gain += _GAIN_BY_OBSERVATION * problem.space.observations
    lower = search.by_set(ended.settled) & (search.by_set(ended.value) + gain < solutions.value)
    return ~(lower & solutions.usable)


def _scout(problem: Problem, sharp: StartingPoint) -> StartingPoint:
    """The start at a limit, drawn back to `_NEAR` together with what goes along with it."""
    assert sharp.limit is not None
    points, parameters = sharp.points.copy(), problem.parameters
    way = np.abs(points[:, sharp.pinned]) - _NEAR
    for name, end in ((sharp.limit.parameter, sharp.limit.value), *sharp.limit.along):
        if name in parameters.positions:
            parameter = parameters.named(name)
            points[:, parameter.index] -= np.sign(parameter.link.forward(end)) * way
    return replace(sharp, points=points)
