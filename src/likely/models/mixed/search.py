"""The search for a maximum, in the entries of lower triangular factors of whitened effects.

There a singular covariance is an ordinary point, which Newton's method reaches in a few steps and can pass
through. In standard deviations and correlations it is a limit, and one on the wrong side is a trap.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from likely.models.mixed.structure import Structure
from likely.optimize import FULL, Evaluation, Objective, Request, SearchEnd, Space, apply, maximise
from likely.optimize.diagnosis import covariance_factors
from likely.optimize.tolerances import RISE

_PASSES, _COARSE, _FINE = 60, 1e-3, 1e-5
# A zero more standard errors away than this is too unlikely to hold a competing mode.
_WITHIN_ERRORS = 6.0
# A search with a zero is given up once it is lower than the best by this, even if it gains thrice its
# promise.
_HOPELESS = 1.0
# In units. A search that starts nearer to zero would leave it slowly, as there is no slope there.
_CLEAR_OF_ZERO = 0.05
# A standard deviation that would shrink to less than this share is on its way to 0, where true curvatures
# lead.
_LEAST_RATIO = 0.03


@dataclass(frozen=True)
class Of:
    """A function as an `Objective`."""

    function: Callable[[np.ndarray, np.ndarray, int], Evaluation]
    kinked = False

    def __call__(self, points: np.ndarray, members: np.ndarray, request: Request = FULL) -> Evaluation:
        return self.function(points, members, request.order)


def lower_factors(structure: Structure, values: np.ndarray) -> list[np.ndarray]:
    """Each term's, (batch, size, size), from (batch, entries)."""
    factors = []
    for term, span in structure.spans():
        factors.append(factor := np.zeros((len(values), term.size, term.size)))
        factor.mT[:, *zip(*term.pairs)] = values[:, span]
    return factors


class Search:
    """Points end in the structure's entries. `groups` counts those of each term, for each member."""

    def __init__(self, structure: Structure, members: np.ndarray, space: Space, groups: np.ndarray) -> None:
        self.structure, self.members, self.space, self.groups = structure, members, space, groups
        self.first = space.scale.shape[1] - len(structure.entries)
        self.diagonal = self.first + np.flatnonzero([row == column for _, row, column in structure.entries])

    def take(self, which: np.ndarray) -> Search:
        return Search(self.structure, self.members[which], self.space.take(which), self.groups[which])

    def _steered(self, objective: Objective) -> Objective:
        """With the curvatures on the diagonal that take Newton's step to the top of a balanced design's
        likelihood, -groups (log t + s / t) / 2, where t is the variance plus a constant.

        They tend to the true ones. Those would overshoot from above, and creep from below.
        """
        sizes = [term.size for term in self.structure.terms]
        counts = np.zeros((self.members.max() + 1, len(self.diagonal)))
        counts[self.members] = np.repeat(self.groups, sizes, axis=1)

        def steered(points: np.ndarray, members: np.ndarray, order: int) -> Evaluation:
            found, own, groups = objective(points, members, Request(order)), self.diagonal, counts[members]
            sd, slope, bend = points[:, own], found.gradient[:, own], found.hessian[:, own, own]
            by_variance, twice = slope / (2 * sd), (bend - slope / sd) / (4 * sd * sd)
            precision = (np.sqrt(4 * by_variance**2 - 2 * groups * twice) - 2 * by_variance) / groups
            ratio = np.sqrt(1 + 2 * by_variance / (groups * (precision * sd) ** 2))
            wanted = -groups * (precision * sd) ** 2 * (1 + ratio)
            found.hessian[:, own, own] = np.where((precision > 0) & (ratio > _LEAST_RATIO), wanted, bend)
            return found

        return Of(steered)

    def rescaled(self, points: np.ndarray) -> Search:
        """With units no smaller than the effects' own standard deviations."""
        scale = self.space.scale + np.zeros(points.shape)
        for term, span in self.structure.spans():
            own = slice(self.first + span.start, self.first + span.stop)
            scale[:, own] = np.fmax(scale[:, own], np.abs(points[:, own][:, [j for _, j in term.pairs]]))
        return Search(self.structure, self.members, replace(self.space, scale=scale), self.groups)

    def clear_of_zero(self, points: np.ndarray) -> np.ndarray:
        least = (
            _CLEAR_OF_ZERO * self.space.scale[:, self.diagonal] / np.sqrt(self.groups.max(axis=1))[:, None]
        )
        points, own = points.copy(), points[:, self.diagonal]
        points[:, self.diagonal] = np.copysign(np.maximum(np.abs(own), least), own)
        return points

    def maximum(
        self, objective: Objective, points: np.ndarray, precision: float, passes: int = _PASSES
    ) -> SearchEnd:
        return maximise(self._steered(objective), points, self.members, self.space, precision, passes)

    def with_zeros_tried(
        self, objective: Objective, ended: SearchEnd, rough: Objective
    ) -> tuple[np.ndarray, bool]:
        """The points, or higher ones that a search from a nearby singular covariance finds. Also says whether
        any such covariance is about as high."""
        factor, proved = covariance_factors(ended, self.space)
        errors, own = np.linalg.norm(factor, axis=2)[:, self.diagonal], np.abs(ended.point[:, self.diagonal])
        owner, which = np.nonzero(proved[:, None] & (own < _WITHIN_ERRORS * errors) & (own > 1e-3 * errors))
        competes = not (proved[:, None] & (own > 1e-3 * errors)).all()
        if not len(owner):
            return ended.point, competes
        is_zero = np.arange(ended.point.shape[1]) == self.diagonal[which, None]
        # The others follow as they would if the likelihood were quadratic.
        following = apply(factor[owner], factor[owner, self.diagonal[which]])
        moved = ended.point[owner] - following * (ended.point[owner][is_zero] / following[is_zero])[:, None]
        starts, members = np.where(is_zero, 0.0, moved), self.members[owner]
        space, tops = self.space.take(owner).fixing(is_zero, 0.0), ended.value[owner]
        if rough is not objective:
            tops = rough(ended.point, self.members, Request(order=0)).value[owner]
        going = np.flatnonzero(_may_reach(rough, starts, members, space, tops))
        if not len(going):
            return ended.point, competes
        on_zero = maximise(objective, starts[going], members[going], space.take(going), _COARSE, _PASSES // 2)
        points, values = ended.point.copy(), ended.value.copy()
        if len(higher := np.flatnonzero(on_zero.value > values[owner[going]] + RISE)):
            owner = owner[going[higher]]
            search = self.take(owner)
            found = search.maximum(objective, search.clear_of_zero(on_zero.point[higher]), _FINE)
            for i, point, value in zip(owner, found.point, found.value):
                if value > values[i]:
                    points[i], values[i] = point, value
        return points, True


def _may_reach(
    objective: Objective, starts: np.ndarray, members: np.ndarray, space: Space, tops: np.ndarray
) -> np.ndarray:
    """Whether a search from each start might get as high as its top, judged by its first Newton step."""
    value, gradient, hessian = objective(starts, members, FULL)
    lower, upper = space.box()
    free = np.broadcast_to(lower < upper, starts.shape)
    information = np.where(free[:, :, None] & free[:, None, :], -hessian, np.eye(starts.shape[1]))
    values, axes = np.linalg.eigh(np.nan_to_num(information))
    promise = 0.5 * ((axes.mT @ (gradient * free)[:, :, None])[:, :, 0] ** 2 / np.abs(values)).sum(axis=1)
    return np.isfinite(value) & ~(value + 3 * promise < tops - _HOPELESS)
