"""From several starting points to the best regular maximum of each set."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from likely.estimation.problem import Problem
from likely.families.parts import FAR_ON_A_LINK
from likely.optimize import Curvature, Outcome, SearchEnd, Space, examine, maximise, pick
from likely.optimize.tolerances import FALL, MAX_PASSES, PRECISION, RISE
from likely.regression.starts import StartingPoint

# Values closer than this are the same maximum, and the earlier start keeps it.
_TIE = 1e-7
# A search that has not settled spoils the verdict only if it is this much above the best that has.
_CLEARLY_HIGHER = 1e-3
# Where a Hessian is this costly the last step may be longer: estimates keep 8 digits, and errors 4.
_LONG, _WIDE, _WIDE_PRECISION = 20_000, 60, 1e-4
# The share of the way to a limit from which a search is on its ridge: on a plain scale, and on a link's.
_NEAR_A_LIMIT = {False: 0.01, True: 0.75}
# So far out, values differ by this much from rounding alone.
_RIDGE_NOISE = 0.05
# How often a search goes on from a higher point that the diagnosis found.
_RESTARTS = 4


@dataclass
class Found:
    """Each set's best search and its shape, and which candidate it started from."""

    best: SearchEnd
    shape: Curvature
    origin: np.ndarray
    start: np.ndarray
    candidates: Sequence[StartingPoint]
    scale: np.ndarray  # from an ordinary start, as the curvature at a limit suits nowhere else
    spiked: np.ndarray  # whether any of its searches ran into a spike


class Search:
    """All candidates of all sets, as one flat batch: candidate i of set s is at i * sets + s."""

    def __init__(self, problem: Problem, candidates: Sequence[StartingPoint]) -> None:
        self.problem, self.candidates = problem, candidates
        self.objective, self.sets = problem.objective, np.arange(problem.sets)
        self.members = np.arange(len(candidates) * problem.sets) % problem.sets
        self.points = np.concatenate([candidate.points for candidate in candidates])
        self.cold = np.concatenate([candidate.cold for candidate in candidates])
        self.space = problem.space if len(candidates) == 1 else problem.space.take(self.members)
        self.pinned = np.zeros(len(self.members), bool)
        if any(candidate.limit is not None for candidate in candidates):
            entries = [-1 if candidate.limit is None else candidate.pinned for candidate in candidates]
            is_fixed = np.arange(self.points.shape[1]) == np.repeat(entries, problem.sets)[:, None]
            # A limit that the user's bounds exclude is only another start.
            is_fixed &= self.space.clip(self.points) == self.points
            self.pinned, self.space = is_fixed.any(axis=1), self.space.fixing(is_fixed, self.points)

    def by_set(self, values: np.ndarray) -> np.ndarray:
        return values.reshape(len(self.candidates), -1)

    def maximise(self, precision: float, max_passes: int = MAX_PASSES) -> SearchEnd:
        ended = maximise(self.objective, self.points, self.members, self.space, precision, max_passes)
        return self._with_spikes_marked(ended, self.members)

    def run(self) -> Found:
        problem = self.problem
        wide = problem.likelihood.length > _LONG and problem.parameters.size > _WIDE
        costly = problem.likelihood.has_costly_hessian or (wide and problem.likelihood.evenly_informed)
        ended = self.maximise(_WIDE_PRECISION if costly else PRECISION)
        chosen, shape = self._choose_and_verify(ended)
        origin, spiked = chosen // problem.sets, self.by_set(ended.outcome == Outcome.SPIKE).max(axis=0)
        if len(self.candidates) == 1:
            return Found(ended, shape, origin, self.cold, self._as_pinned(), ended.scale, spiked)
        best = ended.take(chosen)
        scale = np.where(self.pinned[chosen, None], ended.scale[self.sets], best.scale)
        return Found(best, shape, origin, self.cold[chosen], self._as_pinned(), scale, spiked)

    def _as_pinned(self) -> list[StartingPoint]:
        pinned = self.by_set(self.pinned)[:, 0]
        return [
            c if is_fixed or c.limit is None else replace(c, limit=None)
            for c, is_fixed in zip(self.candidates, pinned)
        ]

    def _with_spikes_marked(self, ended: SearchEnd, members: np.ndarray) -> SearchEnd:
        flank = spurious(self.problem, ended.point, members)
        ended.outcome[flank & (ended.outcome != Outcome.INFEASIBLE)] = Outcome.SPIKE
        return ended

    def _search_again(self, which: np.ndarray, points: np.ndarray, space: Space | None = None) -> SearchEnd:
        members = self.members[which]
        ended = maximise(self.objective, points, members, space or self.space.take(which))
        return self._with_spikes_marked(ended, members)

    def _choose_and_verify(self, ended: SearchEnd) -> tuple[np.ndarray, Curvature]:
        """Examine each set's best search, and while that shows something higher, go on and choose again."""
        chosen = self._choose(ended)
        shape = self._examine(ended, chosen)
        pending = self.sets
        for turn in range(_RESTARTS):
            if not (shape.higher.any() or shape.recession.any()):
                break
            which, seen = chosen[pending], shape.take(pending)
            moved = self._go_higher(ended, which, seen) | self._go_to_bounds(ended, which, seen)
            if turn == 0:
                moved |= self._cross_plateaus_again(ended, which, seen, ~moved)
            if not len(pending := pending[moved]):
                break
            chosen[pending] = self._choose(ended)[pending]
            shape.put(pending, self._examine(ended, chosen[pending]))
        else:
            shape.concave[pending] &= ~shape.higher[pending]
        return chosen, shape

    def _examine(self, ended: SearchEnd, which: np.ndarray) -> Curvature:
        self._make_canonical(ended, which)
        differenced = self.problem.likelihood.differenced
        if len(which) == len(self.members):
            shape = examine(self.objective, ended, self.members, self.space, self.cold, differenced)
        else:
            part, space = ended.take(which), self.space.take(which)
            shape = examine(self.objective, part, self.members[which], space, self.cold[which], differenced)
        if shape.flat.any():
            self._find_known_limits(shape, ended.take(which), self.members[which])
        return shape

    def _find_known_limits(self, shape: Curvature, ended: SearchEnd, members: np.ndarray) -> None:
        """The way to a limit may gain too little for any probe to see, and so look flat."""
        sides = self.problem.model.limits_reached(self.problem.coordinates.theta(ended.point, members))
        level = np.linalg.norm(shape.null_directions, axis=2) > 0.5 * ended.scale
        way = np.where(level & (shape.flat > 0)[:, None], sides * FAR_ON_A_LINK * ended.scale, 0.0)
        shape.recession, shape.flat = shape.recession + way, shape.flat * ~way.any(axis=1)

    def _go_higher(self, ended: SearchEnd, which: np.ndarray, shape: Curvature) -> np.ndarray:
        if shape.higher.any():
            again = which[shape.higher]
            ended.put(again, self._search_again(again, shape.restart[shape.higher]))
        return shape.higher

    def _go_to_bounds(self, ended: SearchEnd, which: np.ndarray, shape: Curvature) -> np.ndarray:
        """A way to infinity that meets a bound ends there."""
        lower, upper = self.space.take(which).box()
        point, pace = ended.point[which], np.abs(shape.recession / ended.scale[which])
        bound = np.where(shape.recession > 0, upper, lower)
        moves = pace > 1e-4 * pace.max(axis=1, keepdims=True)
        room = np.where(moves, (bound - point) / shape.recession, np.inf)
        reach = room.min(axis=1, keepdims=True)
        meets = np.isfinite(reach[:, 0]) & ~shape.higher
        if meets.any():
            is_fixed, at = np.zeros(self.points.shape, bool), self.points.copy()
            is_fixed[which], at[which] = (room == reach) & meets[:, None], bound
            self.space = self.space.fixing(is_fixed, at)
            again = which[meets]
            ended.put(again, self._search_again(again, (point + reach * shape.recession)[meets]))
        return meets

    def _cross_plateaus_again(
        self, ended: SearchEnd, which: np.ndarray, shape: Curvature, asked: np.ndarray
    ) -> np.ndarray:
        """Where several things run to infinity, one of them may have overshot a maximum, and the others hide
        that from a probe. Come the same way again, in steps that are short for a single row."""
        model, improved = self.problem.model, np.zeros(len(which), bool)
        several = asked & shape.recession.any(axis=1) & (shape.null_directions.any(axis=1).sum(axis=1) > 1)
        if not several.any() or len(model.predictors) == 1:
            return improved
        again = which[several]
        space = replace(self.space.take(again), first_radius=float(self.space.observations.max()) ** -0.5)
        found = self._search_again(again, ended.point[again] - shape.recession[several], space)
        improved[several] = higher = found.settled & (found.value > ended.value[again] + RISE)
        ended.put(again[higher], found.take(higher))
        return improved

    def _make_canonical(self, ended: SearchEnd, which: np.ndarray) -> None:
        """Move to the twin of each maximum that is reported, such as the same angle within one turn."""
        problem, sets = self.problem, self.members[which]
        theta = problem.coordinates.theta(ended.point[which], sets)
        twin = problem.model.canonical(theta)
        if twin is theta or not len(
            moved := np.flatnonzero((twin != theta).any(axis=1) & ended.settled[which])
        ):
            return
        again, sets = which[moved], sets[moved]
        found = self._search_again(again, problem.coordinates.locate(twin[moved], sets))
        same = found.settled & (found.value > ended.value[again] - FALL)
        ended.put(again[same], found.take(same))
        cold = problem.model.canonical(problem.coordinates.theta(self.cold[again], sets))
        self.cold[again[same]] = problem.coordinates.locate(cold, sets)[same]

    def _choose(self, ended: SearchEnd) -> np.ndarray:
        """The position in the batch of each set's best search."""
        if len(self.candidates) == 1:
            return self.sets.copy()
        value = self.by_set(np.nan_to_num(ended.value, nan=-np.inf, neginf=-np.inf))
        outcome, pinned = self.by_set(ended.outcome), self.by_set(self.pinned)
        spike, stuck = outcome == Outcome.SPIKE, outcome == Outcome.STUCK
        # If every free search ends in a spike, the way from a limit leads up to it: the limit is no maximum.
        only_spikes = (spike & ~pinned).any(axis=0) & ~((self.by_set(ended.settled) | stuck) & ~pinned).any(
            axis=0
        )
        regular = self.by_set(ended.settled) & ~(pinned & only_spikes)
        near_a_limit = self._as_good_as_a_limit(ended, np.where(regular | ~pinned, value, -np.inf))
        regular &= ~near_a_limit
        top = np.where(regular, value, -np.inf).max(axis=0)
        above_all = stuck & (value > top + _CLEARLY_HIGHER) & ~near_a_limit
        above_all &= (top > -np.inf) | ~spike.any(axis=0)
        best = regular & (value >= top - _TIE)
        # Of equal maxima, a limit is better known than a search that has merely come near it.
        peak = (outcome == Outcome.PEAK) & ~pinned
        best_first = [above_all, best & peak, best & pinned, best, spike & ~pinned, stuck]
        preference = np.select(best_first, range(len(best_first), 0, -1), 0)
        return preference.argmax(axis=0) * self.problem.sets + self.sets

    def _as_good_as_a_limit(self, ended: SearchEnd, value: np.ndarray) -> np.ndarray:
        """Free searches that followed a ridge nearly to a limit, or past it, and stopped in rounding
        noise."""
        pinned, near = self.by_set(self.pinned), np.zeros(value.shape, bool)
        for i, candidate in enumerate(self.candidates):
            if candidate.limit is not None:
                home, far = (c.cold[:, candidate.pinned] for c in (self.candidates[0], candidate))
                share = (self.by_set(ended.point[:, candidate.pinned]) - home) / (far - home)
                linked = self.problem.space.scale[0, candidate.pinned] > 0
                near |= (share > _NEAR_A_LIMIT[bool(linked)]) & (value < value[i] + _RIDGE_NOISE) & pinned[i]
        return near & ~pinned


def spurious(problem: Problem, points: np.ndarray, members: np.ndarray) -> np.ndarray:
    """Points on the flank of a spike. Bounds or priors are the user's own guard against those."""
    if problem.prior is not None or problem.model.specification.bounds:
        return np.zeros(len(points), bool)
    observations = pick(problem.space.observations, members) + np.zeros(len(points))
    return problem.model.on_spike(problem.coordinates.theta(points, members), observations)
