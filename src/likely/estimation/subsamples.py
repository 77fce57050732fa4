"""Warm starts from subsamples. They may save time, and may change nothing else."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from likely.estimation.problem import Problem
from likely.estimation.search import Search
from likely.estimation.solutions import Solutions, Status
from likely.optimize import Outcome, SearchEnd
from likely.optimize.diagnosis import Spectrum
from likely.optimize.quasi_newton import by_gradients
from likely.regression.starts import StartingPoint

# A warm start needs no more than this.
_PRECISION, _PASSES = 1e-3, 60
# With more parameters than this, gradients alone bring a start so close that one Hessian can confirm it.
_WIDE, _CLOSE, _GRADIENT_PASSES = 100, 3e-5, 8
# On a subsample, maxima further than this below the best cannot overtake it on all rows.
_OUT_OF_REACH = 30.0
# Maxima of a subsample that are nearer than this in value are the same.
_SAME_VALUE = 1e-3
# A subsample has seen a peak if it has the curvature in every direction right to within this factor. Where it
# has not, it is too short to resolve the model, and what it merged or dropped may have mattered.
_SAME_CURVATURE = 4.0


def warm_starts(
    problem: Problem, candidates: Sequence[StartingPoint], samples: Sequence[Problem]
) -> list[StartingPoint]:
    """Maximise on each subsample in turn. Gives the distinct maxima that are within reach of the best."""
    warm, ended = list(candidates), None
    for sample in samples:
        search = Search(sample, warm)
        ended = search.maximise(_PRECISION, _PASSES)
        points = _determined_part(search, ended).reshape(len(warm), problem.sets, -1)
        kept = (
            _contenders(search, ended, sample.likelihood.length / problem.likelihood.length)
            if len(warm) > 1
            else [True]
        )
        warm = [
            replace(candidate, points=moved, origin=candidate.cold)
            for candidate, moved, keep in zip(warm, points, kept)
            if keep
        ]
    if (
        ended is not None
        and len(ended.outcome) == 1
        and ended.outcome[0] == Outcome.PEAK
        and _is_wide(problem)
    ):
        return [replace(warm[0], points=by_gradients(problem.objective, ended, _CLOSE, _GRADIENT_PASSES))]
    return warm


def _is_wide(problem: Problem) -> bool:
    """Whether a Hessian costs several gradients, and steps need no care for bounds, kinks or rare levels."""
    space, likelihood = problem.space, problem.likelihood
    is_plain = (
        space.lower is None
        and space.kink_rate is None
        and not (space.inequalities or problem.objective.kinked)
    )
    return problem.parameters.size > _WIDE and is_plain and likelihood.evenly_informed


def _determined_part(search: Search, ended: SearchEnd) -> np.ndarray:
    """Where each search ended, but back at its start in all that the subsample does not determine."""
    points = np.where(ended.settled[:, None], ended.point, search.points)
    if len(level := np.flatnonzero(ended.outcome == Outcome.LEVEL)):
        part = ended.take(level)
        spectrum = Spectrum.of(part, search.space.take(level))
        travelled = (part.point - search.points[level]) / part.scale
        points[level] -= spectrum.projected(travelled, spectrum.weak) * part.scale
    return points


def _contenders(search: Search, ended: SearchEnd, share_of_rows: float) -> np.ndarray:
    """Which candidates may yet lead to some set's maximum."""
    regular = (ended.outcome != Outcome.SPIKE) & ~np.isnan(ended.value)
    value = search.by_set(np.where(regular, ended.value * share_of_rows, -np.inf))
    settled = search.by_set(ended.settled)
    best = np.where(settled & ~search.by_set(search.pinned), value, -np.inf).max(axis=0)
    keep = value >= best - _OUT_OF_REACH
    peak = search.by_set((ended.outcome == Outcome.PEAK) & ~search.pinned)
    for later in range(1, len(value)):
        same = np.abs(value[:later] - value[later]) < _SAME_VALUE
        keep[later] &= ~(keep[:later] & peak[:later] & same).any(axis=0)
    return keep.any(axis=1)


def shows_the_same_peak(sample: Problem, solutions: Solutions) -> np.ndarray:
    """Whether each maximum is a clear peak that the subsample has too, with about the same curvature."""
    clear = solutions.status == Status.converged
    if not clear.any():
        return clear
    ended = Search(sample, [StartingPoint(solutions.point)]).maximise(_PRECISION, _PASSES)
    factor = solutions.point_factor
    ratios = np.linalg.eigvalsh(np.nan_to_num(factor.mT @ -ended.hessian @ factor))
    # Coordinates that are held have no variance, and so a ratio of 0.
    free = np.arange(ratios.shape[1])[::-1] < factor.any(axis=2).sum(axis=1, keepdims=True)
    alike = (ratios > 1 / _SAME_CURVATURE) & (ratios < _SAME_CURVATURE)
    return clear & (ended.outcome == Outcome.PEAK) & (alike | ~free).all(axis=1)
