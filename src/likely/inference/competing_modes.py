"""Profiles of models with several maxima, where following the best one may miss a competing mode that
overtakes it."""

from __future__ import annotations

import numpy as np

from likely.estimation.problem import Problem
from likely.estimation.search import spurious
from likely.inference.constrained import Constraint, ProfilePoints
from likely.optimize import Outcome

# On more rows than this, an interval is too narrow for another maximum to overtake within it.
_MOST_ROWS = 20_000


class WithCompetingModes:
    """A `Constraint` for one set that also searches from the family's own starts, wherever the profile has
    fallen.

    `indices`, (targets, quantities), are the entries of theta that are held, if that is what the targets are.
    """

    def __init__(self, constraint: Constraint, problem: Problem, indices: np.ndarray | None) -> None:
        self.constraint, self.problem, self.indices = constraint, problem, indices
        self.surface, self.centre, self.gradient = constraint.surface, constraint.centre, constraint.gradient

    def maximise_at(
        self, targets: np.ndarray, at: np.ndarray, starts: np.ndarray, slope: np.ndarray
    ) -> ProfilePoints:
        found = self._regular(self.constraint.maximise_at(targets, at, starts, slope)).take(
            np.arange(len(targets))
        )
        settled = found.outcome <= Outcome.LEVEL
        doubted = np.flatnonzero(~settled | ~(found.value > self.surface.value[0] - self.surface.notable))
        if not len(doubted):
            return found
        own, points = self._starts(targets[doubted], at[doubted])
        own = doubted[own]
        competing = self._regular(self.constraint.maximise_at(targets[own], at[own], points, slope[own]))
        # A penalty leaves each search at a slightly different place: compare them where it aimed.
        value, so_far = (
            p.value + np.vecdot(np.nan_to_num(p.slope), a - p.at)
            for p, a in ((competing, at[own]), (found, at))
        )
        so_far = np.select([settled, found.outcome == Outcome.STUCK], [so_far + 1e-7, so_far - 1e-3], -np.inf)
        so_far = np.nan_to_num(so_far, nan=-np.inf, neginf=-np.inf)
        better = np.flatnonzero((competing.outcome <= Outcome.LEVEL) & (value > so_far[own]))
        better = better[np.argsort(value[better])]  # the best is written last
        found.put(own[better], competing.take(better))
        return found

    def derivatives(self, found: ProfilePoints, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.constraint.derivatives(found, targets)

    def _regular(self, found: ProfilePoints) -> ProfilePoints:
        if self.problem.model.clear_of_spikes(self.problem.space) is not None:
            return found  # the profile is kept clear of them
        flank = spurious(self.problem, found.point, np.zeros(len(found.point), int))
        found.outcome = np.where(flank & (found.outcome != Outcome.INFEASIBLE), Outcome.SPIKE, found.outcome)
        return found

    def _starts(self, targets: np.ndarray, at: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Starting points that suit the held values, and the position in `targets` of each."""
        indices = np.zeros((len(targets), 0), int) if self.indices is None else self.indices[targets]
        owners, points = [], []
        for entries in np.unique(indices, axis=0):
            mine = np.flatnonzero((indices == entries).all(axis=1))
            for start in self.problem.likelihood.starts_given(entries.tolist(), at[mine]):
                owners.append(mine)
                points.append(start.points)
        return np.concatenate(owners), np.concatenate(points)


def with_competing_modes(
    constraint: Constraint, problem: Problem, indices: np.ndarray | None = None
) -> Constraint:
    likelihood = problem.likelihood
    if constraint.surface.several and likelihood.has_starts_given and likelihood.length <= _MOST_ROWS:
        return WithCompetingModes(constraint, problem, indices)
    return constraint
