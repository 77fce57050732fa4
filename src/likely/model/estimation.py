"""Maximising a posed model: one path for a single fit and for a batch of thousands."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..optimize import FULL, VALUE, Evaluation, Objective, Request
from .barrier import slide_along_cliffs
from .least_squares import refined_starts
from .modes import find_mode
from .problem import Problem
from .search import pilots
from .solutions import Solutions
from .starts import Candidate, candidates


def estimate(problem: Problem, near: np.ndarray | None = None) -> Solutions:
    """`near` is a theta close to every set's maximum, such as the fit that replicates come from."""
    assert problem.model is not None
    with np.errstate(all="ignore"):
        if near is None and _has_closed_form(problem):
            # One pass verifies the start, and a kink needs no rounding when no step has to cross it.
            return find_mode(replace(problem, likelihood=_Unrounded(problem.likelihood)), candidates(problem))
        rehearsals = pilots(problem)
        starts = candidates(rehearsals[0] if rehearsals else problem)
        if near is not None:
            starts = _with_warm_start(problem, starts, near)
        elif problem.model.nonlinear:
            small = rehearsals[0] if rehearsals else problem
            starts += [found for start in refined_starts(small) for found in candidates(small, start)]
        solutions = find_mode(problem, starts, rehearsals)
        if rehearsals and not solutions.usable.all():
            # What suits a subsample may put one of the other rows outside the support.
            again = find_mode(problem, candidates(problem.pilot or problem))
            solutions.put(lost := ~solutions.usable, again.take(lost))
        slide_along_cliffs(problem, starts, solutions)
        return solutions


def _has_closed_form(problem: Problem) -> bool:
    model, rows = problem.model, problem.rows
    if model is None or rows is None or not model.family.closed_form or rows.censored:
        return False
    stated = model.specification
    return not (
        model.varies_by_row
        or model.family.params
        or stated.start
        or stated.fixed
        or stated.bounds
        or stated.priors
    )


@dataclass(frozen=True)
class _Unrounded:
    inner: Objective
    kinked = False

    def __call__(self, points: np.ndarray, members: np.ndarray, request: Request = FULL) -> Evaluation:
        return self.inner(points, members, request)


def _with_warm_start(problem: Problem, starts: list[Candidate], near: np.ndarray) -> list[Candidate]:
    sets = np.arange(problem.sets)
    warm = problem.space.clip(problem.coordinates.locate(np.broadcast_to(near, starts[0].points.shape), sets))
    if len(starts) > 1:
        return [Candidate(warm), *starts]
    warm_value, cold_value = (
        problem.objective(points, sets, VALUE).value for points in (warm, starts[0].points)
    )
    return [Candidate(np.where((warm_value > cold_value)[:, None], warm, starts[0].points))]
