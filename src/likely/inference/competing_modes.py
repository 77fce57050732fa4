"""Profiles of models with several maxima, where following the best one may miss a rival that overtakes it."""

from __future__ import annotations

import numpy as np

from likely.estimation.problem import Problem
from likely.estimation.search import spurious
from likely.inference.constrained import Holder, Points
from likely.optimize import Outcome

# On more rows than this, an interval is too narrow for another maximum to overtake within it.
_MOST_ROWS = 20_000


class WithRivals:
    """A `Holder` for one set that also climbs from the family's own starts, wherever the profile has fallen.

    `indices`, (targets, quantities), are the entries of theta that are held, if that is what the targets are.
    """

    def __init__(self, holder: Holder, problem: Problem, indices: np.ndarray | None) -> None:
        self.holder, self.problem, self.indices = holder, problem, indices
        self.surface, self.centre, self.gradient = holder.surface, holder.centre, holder.gradient

    def hold(self, targets: np.ndarray, at: np.ndarray, starts: np.ndarray, slope: np.ndarray) -> Points:
        found = self._regular(self.holder.hold(targets, at, starts, slope)).take(np.arange(len(targets)))
        settled = found.outcome <= Outcome.LEVEL
        doubted = np.flatnonzero(~settled | ~(found.value > self.surface.value[0] - self.surface.notable))
        if not len(doubted):
            return found
        own, points = self._starts(targets[doubted], at[doubted])
        own = doubted[own]
        rivals = self._regular(self.holder.hold(targets[own], at[own], points, slope[own]))
        # A spring leaves each climb at a slightly different place: compare them where it aimed.
        value, so_far = (
            p.value + np.vecdot(np.nan_to_num(p.slope), a - p.at) for p, a in ((rivals, at[own]), (found, at))
        )
        so_far = np.select([settled, found.outcome == Outcome.STUCK], [so_far + 1e-7, so_far - 1e-3], -np.inf)
        so_far = np.nan_to_num(so_far, nan=-np.inf, neginf=-np.inf)
        better = np.flatnonzero((rivals.outcome <= Outcome.LEVEL) & (value > so_far[own]))
        better = better[np.argsort(value[better])]  # the best is written last
        found.put(own[better], rivals.take(better))
        return found

    def _regular(self, found: Points) -> Points:
        if self.problem.model.clear_of_spikes(self.problem.space) is not None:
            return found  # the profile is kept clear of them
        flank = spurious(self.problem, found.point, np.zeros(len(found.point), int))
        found.outcome = np.where(flank & (found.outcome != Outcome.INFEASIBLE), Outcome.SPIKE, found.outcome)
        return found

    def _starts(self, targets: np.ndarray, at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Starting points that suit the held values, and the position in `targets` of each."""
        held = np.zeros((len(targets), 0), int) if self.indices is None else self.indices[targets]
        owners, points = [], []
        for entries in np.unique(held, axis=0):
            mine = np.flatnonzero((held == entries).all(axis=1))
            for start in self.problem.likelihood.starts_given(entries.tolist(), at[mine]):
                owners.append(mine)
                points.append(start.points)
        return np.concatenate(owners), np.concatenate(points)


def with_rivals(holder: Holder, problem: Problem, indices: np.ndarray | None = None) -> Holder:
    likelihood = problem.likelihood
    if holder.surface.several and likelihood.has_starts_given and likelihood.length <= _MOST_ROWS:
        return WithRivals(holder, problem, indices)
    return holder
