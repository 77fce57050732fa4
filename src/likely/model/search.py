"""From several starting points to the best regular maximum of each set."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ..optimize import Climb, Outcome, climb, look_beyond, runs_away
from ..optimize.newton import PRECISION
from .problem import Problem, likelihood_of
from .starts import Candidate

# Values closer than this are the same maximum, and the earlier start keeps it.
_TIE = 1e-7
# On a subsample, maxima further than this below the best cannot overtake it on all rows.
_OUT_OF_REACH = 30.0
# Where a Hessian is this costly the last step may be longer: estimates keep 8 digits, and errors 4.
_LONG, _WIDE, _WIDE_PRECISION = 20_000, 60, 1e-4


@dataclass
class Found:
    """Each set's best climb, and which candidate it started from."""

    best: Climb
    origin: np.ndarray
    start: np.ndarray
    candidates: Sequence[Candidate]
    unit: np.ndarray  # from an ordinary start, as the curvature at a limit suits nowhere else
    spiked: np.ndarray  # whether any of its climbs ran into a spike


def pilots(problem: Problem) -> list[Problem]:
    """The problem on growing subsamples, for as long as that is much cheaper than all rows."""
    model, rows = problem.model, problem.rows
    if problem.pilot is not None:
        return [*pilots(problem.pilot), problem.pilot]
    if model is None or rows is None or model.random is not None or problem.stored.rows.length < rows.length:
        return []
    length, least = rows.length, max(2048, 60 * problem.parameters.size)
    sizes = [least] * (length > 5 * least) + [length // 16] * (length > 100 * least)
    subsamples = [rows.at(problem.stored.subsample(size)) for size in sizes]
    cells = rows.sets * length
    return [
        problem.with_likelihood(likelihood_of(model, some, cells, length / some.length), some)
        for some in subsamples
    ]


class Search:
    """All candidates of all sets, as one flat batch: candidate i of set s is at i * sets + s."""

    def __init__(self, problem: Problem, candidates: Sequence[Candidate]) -> None:
        self.problem, self.candidates = problem, candidates
        self.members = np.arange(len(candidates) * problem.sets) % problem.sets
        self.points = np.concatenate([candidate.points for candidate in candidates])
        self.space = problem.space if len(candidates) == 1 else problem.space.take(self.members)
        self.pinned = np.repeat([candidate.limit is not None for candidate in candidates], problem.sets)
        if self.pinned.any():
            entries = np.repeat([candidate.pinned for candidate in candidates], problem.sets)
            held = self.pinned[:, None] & (np.arange(self.points.shape[1]) == entries[:, None])
            # A limit that the user's bounds exclude is only another start.
            held &= self.space.clip(self.points) == self.points
            self.pinned, self.space = held.any(axis=1), self.space.holding(held, self.points)
        self.alive = np.arange(len(self.members))

    def _climb(self, problem: Problem, points: np.ndarray, precision: float, **options: int) -> Climb:
        alive, whole = self.alive, len(self.alive) == len(self.members)
        space = self.space if whole else self.space.take(alive)
        return climb(problem.objective, points[alive], self.members[alive], space, precision, **options)

    def _by_set(self, values: np.ndarray, blank: float) -> np.ndarray:
        table = np.full(len(self.members), blank, values.dtype)
        table[self.alive] = values
        return table.reshape(len(self.candidates), -1)

    def rehearse(self, pilot: Problem, points: np.ndarray) -> np.ndarray:
        """Climb on a subsample. Keep the distinct maxima that are within reach of the best, as new starts."""
        ended = self._climb(pilot, points, 1e-3, max_passes=60)
        finite = ended.settled & ~runs_away(ended)
        points = points.copy()
        points[self.alive[finite]] = ended.point[finite]
        if len(self.candidates) > 1:
            shrink = pilot.length / self.problem.length
            value = self._by_set(
                np.where(ended.outcome == Outcome.SPIKE, -np.inf, ended.value * shrink), -np.inf
            )
            value = np.nan_to_num(value, nan=-np.inf)
            settled = self._by_set(ended.settled, False) & ~self.pinned.reshape(value.shape)
            best = np.where(settled, value, -np.inf).max(axis=0)
            keep = self._by_set(np.ones(len(self.alive), bool), False) & (
                (value >= best - _OUT_OF_REACH) | (best == -np.inf)
            )
            for later in range(1, len(value)):
                keep[later] &= ~(
                    keep[:later] & settled[:later] & (np.abs(value[:later] - value[later]) < 1e-3)
                ).any(axis=0)
            self.alive = np.flatnonzero(keep)
        return points

    def run(self, rehearsals: Sequence[Problem] = ()) -> Found:
        problem, points = self.problem, self.points
        for pilot in rehearsals:
            points = self.rehearse(pilot, points)
        wide = problem.length > _LONG and problem.parameters.size > _WIDE
        ended = self._climb(problem, points, _WIDE_PRECISION if wide else PRECISION)
        self._mark_spikes(ended)
        if (ended.outcome != Outcome.PEAK).any():
            self._persist(ended)
        if len(self.candidates) == 1:
            found = Found(
                ended,
                np.zeros(problem.sets, int),
                self.points,
                self.candidates,
                ended.unit,
                ended.outcome == Outcome.SPIKE,
            )
        else:
            found = self._choose(ended)
        self._make_canonical(found.best)
        return found

    def _mark_spikes(self, ended: Climb) -> None:
        flank = spurious(self.problem, ended.point, self.members[self.alive])
        ended.outcome[flank & (ended.outcome != Outcome.INFEASIBLE)] = Outcome.SPIKE

    def _make_canonical(self, best: Climb) -> None:
        """Move to the twin of each maximum that is reported, such as the same angle within one turn."""
        problem, sets = self.problem, np.arange(self.problem.sets)
        theta = problem.coordinates.theta(best.point, sets)
        twin = theta if problem.model is None else problem.model.canonical(theta)
        if twin is not theta and len(moved := np.flatnonzero((twin != theta).any(axis=1) & best.settled)):
            start = problem.coordinates.locate(twin[moved], moved)
            again = climb(problem.objective, start, moved, problem.space.take(moved))
            same = (again.outcome == Outcome.PEAK) & (again.value > best.value[moved] - _TIE)
            best.put(moved[same], again.take(same))

    def _persist(self, ended: Climb) -> None:
        objective, members, space = (
            self.problem.objective,
            self.members[self.alive],
            self.space.take(self.alive),
        )
        # Units taken from the curvature at a poor start may not suit where the climb has got to.
        settled = self._by_set(np.where(ended.settled, ended.value, -np.inf), -np.inf).max(axis=0)[members]
        stuck = np.flatnonzero((ended.outcome == Outcome.STUCK) & (ended.value > settled + _TIE))
        if len(stuck):
            ended.put(
                stuck, climb(objective, ended.point[stuck], members[stuck], space.take(stuck), max_passes=150)
            )
            self._mark_spikes(ended)
        look_beyond(objective, ended, members, space)

    def _strayed(self, ended: Climb, value: np.ndarray) -> np.ndarray:
        """Free climbs that crawled nearly to a limit and stopped below it, in rounding noise."""
        strayed = np.zeros(value.shape, bool)
        for i, candidate in enumerate(self.candidates):
            if candidate.limit is not None and not self.problem.space.unit[0, candidate.pinned] > 0:
                home, far = (c.points[:, candidate.pinned] for c in (self.candidates[0], candidate))
                share = (self._by_set(ended.point[:, candidate.pinned], np.nan) - home) / (far - home)
                strayed |= (share > 0.01) & (value < value[i] + 0.05) & self.pinned.reshape(value.shape)[i]
        return strayed & ~self.pinned.reshape(value.shape)

    def _choose(self, ended: Climb) -> Found:
        shape = (len(self.candidates), self.problem.sets)
        value = self._by_set(np.nan_to_num(ended.value, nan=-np.inf, neginf=-np.inf), -np.inf)
        outcome, pinned = self._by_set(ended.outcome, Outcome.INFEASIBLE), self.pinned.reshape(shape)
        spike = outcome == Outcome.SPIKE
        # If every free climb ends in a spike, the way from a limit leads up to it, and the limit is no
        # maximum.
        hopeless = (spike & ~pinned).any(axis=0) & ~((outcome <= Outcome.STUCK) & ~spike & ~pinned).any(
            axis=0
        )
        regular = (outcome <= Outcome.LEVEL) & ~(pinned & hopeless)
        strayed = self._strayed(ended, np.where(regular | ~pinned, value, -np.inf))
        regular &= ~strayed
        top = np.where(regular, value, -np.inf).max(axis=0)
        beaten = (
            (outcome == Outcome.STUCK)
            & (value > top + 1e-3)
            & ~strayed
            & ~((top == -np.inf) & spike.any(axis=0))
        )
        tied = regular & (value >= top - _TIE)
        rank = np.select(
            [beaten, tied & ~pinned, tied, spike & ~pinned, outcome == Outcome.STUCK], [5, 4, 3, 2, 1], 0
        )
        origin = np.where(self._by_set(np.ones(len(self.alive), bool), False), rank, -1).argmax(axis=0)
        flat = origin * shape[1] + np.arange(shape[1])
        best = ended.take(np.searchsorted(self.alive, flat))
        best.outcome = outcome.ravel()[flat]
        candidates = [
            c if self.pinned[i * shape[1]] else replace(c, limit=None) for i, c in enumerate(self.candidates)
        ]
        ordinary = np.minimum(np.searchsorted(self.alive, np.arange(shape[1])), len(self.alive) - 1)
        unit = np.where(self.pinned[flat, None], ended.unit[ordinary], best.unit)
        return Found(best, origin, self.points[flat], candidates, unit, spike.any(axis=0))


def spurious(problem: Problem, points: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Points on the flank of a spike. Bounds or priors are the user's own guard against those."""
    model = problem.model
    if (
        model is None
        or model.family.spurious is None
        or problem.prior is not None
        or model.specification.bounds
    ):
        return np.zeros(len(points), bool)
    theta = problem.coordinates.theta(points, members)
    values = {
        slot.name: slot.link.inverse(theta[:, slot.entries.start]) for slot in model.slots if not slot.by_row
    }
    return model.family.spurious(values, np.broadcast_to(problem.space.observations, problem.sets)[members])
