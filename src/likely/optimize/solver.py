"""The one solver: Newton's method, led by continuation past kinks and along the edges of rows' ranges."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from likely.optimize import tolerances as tol
from likely.optimize.newton import newton
from likely.optimize.objective import FULL, VALUE, Evaluation, Objective, Request
from likely.optimize.space import Space
from likely.optimize.state import Outcome, SearchEnd

_SMOOTHINGS = 10.0 ** -np.arange(0, 11)


def maximise(
    objective: Objective,
    starts: np.ndarray,
    members: np.ndarray,
    space: Space,
    precision: float = tol.PRECISION,
    max_passes: int = tol.MAX_PASSES,
) -> SearchEnd:
    """Maximise each member from its start. The caller silences floating-point warnings."""
    if objective.kinked:
        # Newton's method cannot cross a kink: round it off, and follow the maximum as the rounding shrinks.
        path = [Request(smoothing=smoothing) for smoothing in _SMOOTHINGS]
        found = _follow(objective, starts, members, space, path, precision, max_passes)
        found.hessian = objective(found.point, members, FULL).hessian
    else:
        passes = min(max_passes, tol.PASSES_BEFORE_A_BARRIER) if space.inequalities else max_passes
        found = newton(objective, starts, members, space, FULL, precision, passes)
    for bound in space.sums:
        found.on_edge |= found.settled & (bound.slack(found.point) < tol.LEAST_SLACK)
    if space.inequalities:
        unnoticed = _on_edge(objective, found, members) & ~found.on_edge
        blocked = np.flatnonzero((found.outcome >= Outcome.STUCK) | unnoticed)
        if len(blocked):
            inside = replace(space.take(blocked), inequalities=False)
            along_edges = _interior_point(
                objective, found.point[blocked], members[blocked], inside, precision, max_passes
            )
            reached = along_edges.outcome != Outcome.INFEASIBLE
            found.put(blocked[reached], along_edges.take(reached))
    return found


def _follow(
    objective: Objective,
    points: np.ndarray,
    members: np.ndarray,
    space: Space,
    path: Sequence[Request],
    precision: float,
    max_passes: int,
) -> SearchEnd:
    """Follow the maximum along a path on which the smoothing or the barrier shrinks tenfold at each step."""
    ended = newton(objective, points, members, space, path[0], _precision_at(path[0], space), max_passes)
    space, previous = replace(space, scale=ended.scale.copy()), None
    for request in path[1:]:
        # A kink's maximum may exist only once the rounding is small, but a barrier's is there or not.
        going = np.flatnonzero(ended.settled | (not request.barrier))
        if not len(going):
            break
        last, own = ended.point[going], space.take(going)
        # The path is nearly straight, so the next point can be foreseen.
        starts = last if previous is None else own.clip(last + (last - previous[going]) / 10)
        if request.barrier and previous is not None:
            feasible = _is_inside(objective, starts, members[going])
            starts = np.where(feasible[:, None], starts, last)
        stop = min(_precision_at(request, space), precision if request is path[-1] else np.inf)
        previous = ended.point.copy()
        ended.put(going, newton(objective, starts, members[going], own, request, stop, max_passes))
    ended.value = objective(ended.point, members, VALUE).value - space.penalty(ended.point)
    return ended


def _is_inside(objective: Objective, points: np.ndarray, members: np.ndarray) -> np.ndarray:
    """By the barrier: beyond an edge that is only steep, the objective itself is still finite."""
    return objective(points, members, VALUE._replace(barrier=tol.BARRIER_WEIGHTS[-1])).value > -np.inf


def _precision_at(request: Request, space: Space) -> float:
    """A Newton step that gains less than the barrier's weight cannot cross an edge."""
    if request.barrier:
        return math.sqrt(0.01 * request.barrier / space.observations.max())
    return 0.1 * request.smoothing


def _interior_point(
    objective: Objective,
    starts: np.ndarray,
    members: np.ndarray,
    space: Space,
    precision: float,
    max_passes: int,
) -> SearchEnd:
    """Maximise with a logarithmic barrier that shrinks to nothing (Fiacco and McCormick 1968)."""
    smoothing = float(objective.kinked)
    path = [Request(smoothing=smoothing * weight, barrier=weight) for weight in tol.BARRIER_WEIGHTS]
    inside = _strictly_feasible(objective, starts, members, space)
    found = _follow(objective, inside, members, space, path, precision, max_passes)
    found.on_edge = _on_edge(objective, found, members)
    # The barrier may merely have led the way to an ordinary maximum.
    if len(inner := np.flatnonzero(found.settled & ~found.on_edge)):
        plain = maximise(
            objective, found.point[inner], members[inner], space.take(inner), precision, max_passes
        )
        found.put(inner, plain)
    return found


def _strictly_feasible(
    objective: Objective, starts: np.ndarray, members: np.ndarray, space: Space
) -> np.ndarray:
    """Points near the starts at which every row is some way inside its range, where there are such."""
    points, outside = starts.copy(), np.arange(len(starts))
    for margin in tol.MARGINS:
        request, own = Request(margin=margin), members[outside]
        moved = newton(objective, points[outside], own, space.take(outside), request, margin / 100, 30).point
        points[outside] = moved
        outside = outside[~_is_inside(objective, moved, own)]
        if not len(outside):
            break
    return points


def _on_edge(objective: Objective, found: SearchEnd, members: np.ndarray) -> np.ndarray:
    """Whether some row is so near its edge that even the lightest barrier bends the objective."""
    barred, plain = with_and_without_barrier(objective, found.point, members)
    of_barrier = np.abs((plain.hessian - barred.hessian).diagonal(0, 1, 2)) * found.scale**2
    of_all = np.abs(barred.hessian.diagonal(0, 1, 2)) * found.scale**2
    negligible = (of_barrier <= tol.EDGE_SHARE**3 * of_all) | (of_barrier < tol.EDGE_CURVATURE)
    return found.settled & ~((negligible | found.active).all(axis=1) & (barred.value > -np.inf))


def with_and_without_barrier(
    objective: Objective, points: np.ndarray, members: np.ndarray
) -> tuple[Evaluation, Evaluation]:
    weight = tol.BARRIER_WEIGHTS[-1]
    plain = Request(smoothing=weight * objective.kinked)
    return objective(points, members, plain._replace(barrier=weight)), objective(points, members, plain)
