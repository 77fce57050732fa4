"""A higher maximum on a bound, which a search from inside need not find."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from likely.estimation.modes import find_mode
from likely.estimation.problem import Problem
from likely.estimation.solutions import Solutions
from likely.optimize import maximise
from likely.optimize.tolerances import RISE
from likely.regression.parameters import Reported
from likely.regression.starts import StartingPoint

# A bound more standard errors away than this is too unlikely to hold a competing mode.
_WITHIN_ERRORS = 6.0
# On a log or logit scale, this far from the estimate is as good as the end of the range.
_AS_GOOD_AS_THE_END = 25.0
_PRECISION, _PASSES = 1e-4, 30


def with_ends_tried(problem: Problem, solutions: Solutions) -> Solutions:
    """Maximise on each bound that is near, and where that is higher, search again from there."""
    for position, end in _ends(problem):
        near = np.abs(solutions.estimates[:, position] - end) < _WITHIN_ERRORS * solutions.se[:, position]
        if not len(sets := np.flatnonzero(near)):
            continue
        parameter = problem.parameters.reported[position]
        starts, is_fixed = _on_the_bound(problem, solutions, sets, parameter, end)
        space = problem.space.take(sets).fixing(is_fixed, starts)
        ended = maximise(problem.objective, starts, sets, space, _PRECISION, _PASSES)
        if (higher := ended.value > solutions.value[sets] + RISE).any():
            points = solutions.point.copy()
            points[sets[higher]] = ended.point[higher]
            found = find_mode(problem, [StartingPoint(points, origin=solutions.point)])
            found.several[:] = True
            better = found.is_above(solutions)
            solutions.put(better, found.take(better))
    return solutions


def _ends(problem: Problem) -> Iterator[tuple[int, float]]:
    parameters = problem.parameters
    for name, ends in problem.model.reachable_ranges.items():
        if name in parameters.positions:
            yield from ((parameters.position(name), end) for end in ends if np.isfinite(end))


def _on_the_bound(
    problem: Problem, solutions: Solutions, sets: np.ndarray, parameter: Reported, end: float
) -> tuple[np.ndarray, np.ndarray]:
    """Each maximum with the parameter moved to `end`, and the coordinate that holds it there."""
    index, theta = parameter.index, solutions.theta[sets]
    linked = parameter.link.forward(np.clip(end, parameter.lower, parameter.upper))
    distance = linked - theta[:, index] if np.isfinite(linked) else np.sign(linked) * _AS_GOOD_AS_THE_END
    move = np.eye(theta.shape[1])[index] * np.reshape(distance, (-1, 1))
    starts = problem.space.take(sets).clip(problem.coordinates.locate(theta + move, sets))
    return starts, np.arange(theta.shape[1]) == index
