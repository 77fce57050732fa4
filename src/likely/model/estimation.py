"""Maximising a posed model: one path for a single fit and for a batch of thousands."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from ..optimize import FULL, VALUE, Evaluation, Objective, Request
from .components import split_and_merge
from .least_squares import refined_starts
from .modes import find_mode
from .problem import Problem
from .range_ends import with_ends_tried
from .solutions import Solutions, Status
from .starts import Candidate, candidates
from .subsamples import shows_the_same_peak, subsamples, warm_starts

# Each can find one missing component of a mixture.
_REARRANGEMENTS = 4


def estimate(problem: Problem, near: np.ndarray | None = None) -> Solutions:
    """`near` is a theta close to every set's maximum, such as the fit that replicates come from."""
    assert problem.model is not None
    with np.errstate(all="ignore"):
        if near is None and _has_closed_form(problem):
            # One pass verifies the start, and a kink needs no rounding when no step has to cross it.
            return find_mode(replace(problem, likelihood=_Unrounded(problem.likelihood)), candidates(problem))
        return with_ends_tried(problem, _from_subsamples(problem, near))


def _starts(problem: Problem, near: np.ndarray | None) -> list[Candidate]:
    assert problem.model is not None
    starts = candidates(problem)
    if near is not None:
        return _with_warm_start(problem, starts, near)
    if problem.model.nonlinear:
        starts += [found for start in refined_starts(problem) for found in candidates(problem, start)]
    return starts


def _from_subsamples(problem: Problem, near: np.ndarray | None) -> Solutions:
    """Start from the maxima of subsamples. Unless that ends on a clear peak, begin again on more rows."""
    samples, solutions = subsamples(problem), None
    doubtful = np.ones(problem.sets, bool)
    while doubtful.any():
        starts = _starts(samples[0] if samples else problem.pilot or problem, near)
        found = find_mode(problem, warm_starts(problem, starts, samples))
        _try_other_components(problem, samples, found)
        found.several[:] = len(starts) > 1
        if solutions is None:
            solutions = found
        else:
            redone = doubtful & (found.usable | ~solutions.usable)
            solutions.put(redone, found.take(redone))
        if not samples:
            break
        doubtful &= ~_stands(problem, samples[0], found)
        # A larger subsample may resolve a peak, but only all rows can vouch for anything else.
        samples = samples[1:] if (found.status[doubtful] == Status.converged).all() else []
    assert solutions is not None
    return solutions


def _try_other_components(problem: Problem, samples: list[Problem], solutions: Solutions) -> None:
    for _ in range(_REARRANGEMENTS):
        if not (starts := split_and_merge(samples[0] if samples else problem, solutions.point)):
            return
        # Beside the maximum so far, a subsample shows which of them are worth a climb on all rows.
        found = find_mode(problem, warm_starts(problem, [Candidate(solutions.point), *starts], samples))
        if not (better := found.is_above(solutions) & solutions.usable).any():
            return
        solutions.put(better, found.take(better))


def _stands(problem: Problem, sample: Problem, found: Solutions) -> np.ndarray:
    """Whether a search from the subsample's maxima is as good as one on all rows."""
    assert problem.model is not None
    if found.several[0]:
        return shows_the_same_peak(sample, found)
    # With one predictor and one start there is no other way to go, so any verdict stands.
    return found.usable if len(problem.model.slots) == 1 else found.status == Status.converged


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
    cold = starts[0].cold
    if len(starts) > 1:
        return [Candidate(warm, origin=cold), *starts]
    warm_value, cold_value = (problem.objective(points, sets, VALUE).value for points in (warm, cold))
    return [Candidate(np.where((warm_value > cold_value)[:, None], warm, cold), origin=cold)]
