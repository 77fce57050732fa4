"""Warm starts from subsamples. They may save time, and may change nothing else."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..families import Family
from ..optimize import Climb, Outcome
from ..optimize.diagnosis import Spectrum
from .problem import Problem, likelihood_of
from .rare_levels import SMALLEST_SUBSAMPLE, RareRows
from .rows import Rows
from .search import Search
from .solutions import Solutions, Status
from .starts import Candidate

# A warm start needs no more than this.
_PRECISION, _PASSES = 1e-3, 60
# On a subsample, maxima further than this below the best cannot overtake it on all rows.
_OUT_OF_REACH = 30.0
# Maxima of a subsample that are nearer than this in value are the same.
_SAME_VALUE = 1e-3
# A subsample has seen a peak if it has the curvature in every direction right to within this factor. Where it
# has not, it is too short to resolve the model, and what it merged or dropped may have mattered.
_SAME_CURVATURE = 4.0
_GOLDEN = 0.6180339887498949


def subsamples(problem: Problem) -> list[Problem]:
    """The problem on growing subsamples, for as long as that is much cheaper than all rows."""
    model, rows = problem.model, problem.rows
    if problem.pilot is not None:
        return [*subsamples(problem.pilot), problem.pilot]
    if model is None or rows is None or model.random is not None or problem.stored.rows.length < rows.length:
        return []
    length, least = rows.length, max(SMALLEST_SUBSAMPLE, 60 * problem.parameters.size)
    sizes = [least] * (length > 5 * least) + [length // 16] * (length > 100 * least)
    found = []
    for size in sizes:
        some = _drawn(problem, rows, size)
        found.append(
            problem.with_likelihood(likelihood_of(model, some, rows.sets * length, length / size), some)
        )
    return found


def _drawn(problem: Problem, rows: Rows, size: int) -> Rows:
    """About `size` rows. Those that had a better chance of being drawn weigh less."""
    ordinary = problem.stored.subsample(size)
    if not problem.stored.independent_rows:
        return rows.at(ordinary)
    rare = RareRows.joined(filter(None, [rows.rare, _extremes(problem, rows, ordinary)]))
    if rare is None:
        return rows.at(ordinary)
    usual_chance = size / rows.length
    ordinary = ordinary[~np.isin(ordinary, rare.positions, kind="table")]
    chance = np.maximum(rare.chance, usual_chance)
    drawn = (rare.positions * _GOLDEN) % 1 < chance
    some = rows.at(np.r_[ordinary, rare.positions[drawn]])
    weights = np.r_[np.ones(len(ordinary)), usual_chance / chance[drawn]][None]
    return some.with_columns(some.sets, weight=weights if some.weights is None else weights * some.weights)


def _extremes(problem: Problem, rows: Rows, drawn: np.ndarray) -> RareRows | None:
    """Responses beyond all that were drawn. They hold a support that moves, and may be a component."""
    assert problem.model is not None
    y = rows.columns.get("y")
    if y is None or len(y) > 1 or type(problem.model.family).ends is Family.ends:
        return None
    seen = y[0, drawn]
    beyond = np.flatnonzero((y[0] < np.fmin.reduce(seen)) | (y[0] > np.fmax.reduce(seen)))
    order = beyond[np.argsort(y[0, beyond])]
    # The furthest are certain to be drawn, and the chance falls with the rank.
    rank = np.minimum(np.arange(len(order)), np.arange(len(order))[::-1])
    return RareRows(order, np.minimum(8 / (1 + rank), 1.0))


def warm_starts(
    problem: Problem, candidates: Sequence[Candidate], samples: Sequence[Problem]
) -> list[Candidate]:
    """Climb on each subsample in turn. Gives the distinct maxima that are within reach of the best."""
    warm = list(candidates)
    for sample in samples:
        search = Search(sample, warm)
        ended = search.climb(_PRECISION, _PASSES)
        points = _determined_part(search, ended).reshape(len(warm), problem.sets, -1)
        kept = _contenders(search, ended, sample.length / problem.length) if len(warm) > 1 else [True]
        warm = [
            replace(candidate, points=moved, origin=candidate.cold)
            for candidate, moved, keep in zip(warm, points, kept)
            if keep
        ]
    return warm


def _determined_part(search: Search, ended: Climb) -> np.ndarray:
    """Where each climb ended, but back at its start in all that the subsample does not determine."""
    points = np.where(ended.settled[:, None], ended.point, search.points)
    if len(level := np.flatnonzero(ended.outcome == Outcome.LEVEL)):
        part = ended.take(level)
        spectrum = Spectrum.of(part, search.space.take(level))
        travelled = (part.point - search.points[level]) / part.unit
        points[level] -= spectrum.projected(travelled, spectrum.weak) * part.unit
    return points


def _contenders(search: Search, ended: Climb, share_of_rows: float) -> np.ndarray:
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
    ended = Search(sample, [Candidate(solutions.point)]).climb(_PRECISION, _PASSES)
    factor = solutions.spread
    ratios = np.linalg.eigvalsh(np.nan_to_num(factor.mT @ -ended.hessian @ factor))
    # Coordinates that are held have no variance, and so a ratio of 0.
    free = np.arange(ratios.shape[1])[::-1] < factor.any(axis=2).sum(axis=1, keepdims=True)
    alike = (ratios > 1 / _SAME_CURVATURE) & (ratios < _SAME_CURVATURE)
    return clear & (ended.outcome == Outcome.PEAK) & (alike | ~free).all(axis=1)
