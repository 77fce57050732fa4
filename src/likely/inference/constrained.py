"""Points of the profile likelihood: maxima with some quantities held at chosen values."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from likely.optimize import (
    FULL,
    Affine,
    Batch,
    Evaluation,
    Objective,
    Outcome,
    Request,
    Space,
    apply,
    maximise,
    pick,
)

# The inner searches need values, whose error is the cube of this, more than they need points.
_PRECISION, _PASSES = 1e-4, 50

# Given points and the target that each is for, a quantity and its derivatives.
Quantity = Callable[[np.ndarray, np.ndarray], Evaluation]


@dataclass
class ProfilePoints(Batch):
    """`at` and `slope` have one column for each held quantity. `outcome` is the search's."""

    at: np.ndarray
    value: np.ndarray
    slope: np.ndarray
    point: np.ndarray
    outcome: np.ndarray


@dataclass(frozen=True)
class Surface:
    """An objective with its tops. Each array has one entry for each target, or one that all share."""

    objective: Objective
    space: Space
    members: np.ndarray
    point: np.ndarray
    value: np.ndarray
    point_factor: np.ndarray
    several: bool = False  # whether other maxima may overtake the top's own as a quantity moves
    notable: float = 0.1  # the fall from which on that matters

    def of(self, name: str, targets: np.ndarray) -> np.ndarray:
        array = pick(getattr(self, name), targets)
        return np.broadcast_to(array, (len(targets), *array.shape[1:]))


class Constraint(Protocol):
    """A batch of targets, each of which is one or more quantities on their link scales."""

    surface: Surface
    centre: np.ndarray  # (targets, quantities): the values at the top
    gradient: np.ndarray  # (targets, quantities, size): their slopes there

    def maximise_at(
        self, targets: np.ndarray, at: np.ndarray, starts: np.ndarray, slope: np.ndarray
    ) -> ProfilePoints:
        """Maximise with the quantities at or near `at`, where the profile has about this `slope`."""
        ...

    def derivatives(self, found: ProfilePoints, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The quantities' gradients at these points, and the sum of their Hessians times the profile's
        slopes."""
        ...


class LinearConstraint:
    """Quantities `offset + gradient @ u`, held exactly: each takes the place of one coordinate."""

    def __init__(self, surface: Surface, gradient: np.ndarray, offset: np.ndarray) -> None:
        count, quantities, size = gradient.shape
        every = np.arange(count)
        self.surface, self.gradient, self.offset = surface, gradient, offset
        self.centre = offset + apply(gradient, surface.of("point", every))
        lower, upper = surface.space.box()
        # Bounds and kinks belong to coordinates, so replace one that has them only if no other will do.
        tied = (lower > -np.inf) | (upper < np.inf)
        tied = tied if surface.space.kink_rate is None else tied | (surface.space.kink_rate > 0)
        preference = surface.space.scale * np.where(tied, 1e-100, 1.0) * (lower < upper)
        reduced, self._mix = gradient.copy(), np.tile(np.eye(quantities), (count, 1, 1))
        self._pivots = np.zeros((count, quantities), int)
        for i in range(quantities):
            self._pivots[:, i] = pivot = np.abs(reduced[:, i] * preference).argmax(axis=1)
            column = reduced[every, :, pivot]
            factor = (column - np.eye(quantities)[i]) / column[:, [i]]
            reduced -= factor[:, :, None] * reduced[:, [i]]
            self._mix -= factor[:, :, None] * self._mix[:, [i]]
        self._is_fixed = np.zeros((count, size), bool)
        self._is_fixed[every[:, None], self._pivots] = True
        self._reduced = reduced

    def derivatives(self, found: ProfilePoints, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.gradient[targets], np.zeros((1, *found.point.shape[1:] * 2))

    def values(self, points: np.ndarray, targets: np.ndarray) -> Evaluation:
        """The first quantity of each target."""
        gradient = self.gradient[targets, 0]
        flat = np.zeros((*points.shape, points.shape[1]))
        return Evaluation(self.offset[targets, 0] + np.vecdot(gradient, points), gradient, flat)

    def maximise_at(
        self, targets: np.ndarray, at: np.ndarray, starts: np.ndarray, slope: np.ndarray
    ) -> ProfilePoints:
        surface, is_fixed, mix = self.surface, self._is_fixed[targets], self._mix[targets]
        local = np.arange(len(targets))
        pivots = (local[:, None], self._pivots[targets])
        starts = starts.copy()
        starts[pivots] = apply(mix, at - self.offset[targets])
        basis = np.tile(np.eye(is_fixed.shape[1]), (len(targets), 1, 1))
        basis[pivots] -= self._reduced[targets] * ~is_fixed[:, None, :]
        objective = Affine(
            surface.objective, np.zeros((1, is_fixed.shape[1])), basis, surface.of("members", targets)
        )
        space = surface.space.take(targets)
        allowed = (
            (space.clip(starts) == starts) | ~is_fixed | np.isclose(space.clip(starts), starts, 1e-12, 0)
        )
        starts = np.where(is_fixed & allowed, space.clip(starts), starts)
        ended = maximise(objective, starts, local, space.fixing(is_fixed, starts), _PRECISION, _PASSES)
        gradient = space.smooth_piece(ended.point, ended.gradient)[0]
        outcome = np.where(allowed.all(axis=1), ended.outcome, Outcome.INFEASIBLE)
        return ProfilePoints(
            at, ended.value, apply(mix.mT, gradient[pivots]), apply(basis, ended.point), outcome
        )


@dataclass(frozen=True)
class _Penalised:
    """An objective less a quadratic penalty that pulls each quantity towards its column of `aim`."""

    surface: Surface
    functions: Sequence[Quantity]
    targets: np.ndarray
    aim: np.ndarray
    stiffness: np.ndarray

    @property
    def kinked(self) -> bool:
        return self.surface.objective.kinked

    def __call__(self, points: np.ndarray, members: np.ndarray, request: Request = FULL) -> Evaluation:
        targets, stiffness = self.targets[members], self.stiffness[members]
        total = self.surface.objective(points, self.surface.of("members", targets), request)
        for function, aim in zip(self.functions, self.aim[members].T):
            value, gradient, hessian = function(points, targets)
            force = stiffness * (value - aim)
            curvature = (
                stiffness[:, None, None] * gradient[:, :, None] * gradient[:, None, :]
                + force[:, None, None] * hessian
            )
            total = total.plus(
                Evaluation(-0.5 * force**2 / stiffness, -force[:, None] * gradient, -curvature)
            )
        return total


class PenalisedConstraint:
    """Any smooth quantities, pulled towards values by a quadratic penalty. Several must be on one scale.

    Wherever the penalty lets them rest is exactly a point of the profile, and its force is the slope there.
    """

    def __init__(self, surface: Surface, functions: Sequence[Quantity], count: int) -> None:
        self.surface, self.functions = surface, functions
        every = np.arange(count)
        self.centre, self.gradient, _ = self._at(surface.of("point", every), every)

    def _at(self, points: np.ndarray, targets: np.ndarray) -> list[np.ndarray]:
        return [np.stack(part, axis=1) for part in zip(*(f(points, targets) for f in self.functions))]

    def derivatives(self, found: ProfilePoints, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        _, gradient, hessian = self._at(found.point, targets)
        return gradient, (found.slope[:, :, None, None] * hessian).sum(axis=1)

    def maximise_at(
        self, targets: np.ndarray, at: np.ndarray, starts: np.ndarray, slope: np.ndarray
    ) -> ProfilePoints:
        distance = np.abs(at - self.centre[targets]).max(axis=1) + 1e-150
        stiffness = 100 * np.maximum(4 / distance, np.abs(slope).max(axis=1)) / distance
        aim = at - slope / stiffness[:, None]
        objective = _Penalised(self.surface, self.functions, targets, aim, stiffness)
        space = self.surface.space.take(targets)
        ended = maximise(objective, starts, np.arange(len(targets)), space, _PRECISION / 10, _PASSES)
        reached = self._at(ended.point, targets)[0]
        force = stiffness[:, None] * (reached - aim)
        value = ended.value + 0.5 * np.vecdot(force, force) / stiffness
        return ProfilePoints(reached, value, force, ended.point, ended.outcome)


def tops(constraint: Constraint, targets: np.ndarray) -> ProfilePoints:
    surface, centre = constraint.surface, constraint.centre[targets]
    value, point = surface.of("value", targets).copy(), surface.of("point", targets).copy()
    return ProfilePoints(centre, value, np.zeros_like(centre), point, np.zeros(len(targets), int))


def tangents(constraint: Constraint, targets: np.ndarray) -> np.ndarray:
    """How the maximum moves, at the top, with each held quantity: (targets, size, quantities)."""
    point_factor, gradient = constraint.surface.of("point_factor", targets), constraint.gradient[targets]
    # A little room in every coordinate, for quantities that are on a bound or a plateau.
    room = (1e-6 * pick(constraint.surface.space.scale, targets)) ** 2 / pick(
        constraint.surface.space.observations, targets
    )[:, None]
    along = point_factor @ (gradient @ point_factor).mT + room[:, :, None] * gradient.mT
    return along @ np.linalg.pinv(np.nan_to_num(gradient @ along), rcond=1e-300, hermitian=True)


def step_towards(
    constraint: Constraint, targets: np.ndarray, last: ProfilePoints, at: np.ndarray, tangent: np.ndarray
) -> ProfilePoints:
    """Go from known points to `at`; where no start there is feasible, as far that way as one is."""
    found = replace(last.take(np.arange(len(targets))), outcome=np.full(len(targets), Outcome.INFEASIBLE))
    trying, step = np.arange(len(targets)), at - last.at
    # Where the rows are inequalities the solver finds its own way in, so there is none if it fails.
    for attempt in range(
        2 if constraint.surface.space.inequalities and not constraint.surface.several else 40
    ):
        # The tangent may leave the support where standing still would not.
        move = step[trying] * 0.5 ** (attempt // 2)
        starts = last.point[trying] + (attempt % 2 == 0) * apply(tangent[trying], move)
        goal = at[trying] if attempt < 2 else last.at[trying] + move
        reached = constraint.maximise_at(targets[trying], goal, starts, last.slope[trying])
        feasible = reached.outcome != Outcome.INFEASIBLE
        found.put(trying[feasible], reached.take(feasible))
        if not len(trying := trying[~feasible]):
            break
    return found


def profile_at(constraint: Constraint, targets: np.ndarray, at: np.ndarray) -> ProfilePoints:
    """The profile at exactly these values: -inf where they are impossible, NaN if it was not found."""
    now, tangent = tops(constraint, targets), tangents(constraint, targets)
    tolerance = 1e-7 * np.abs(at - now.at).max(axis=1, keepdims=True) + 1e-15 * np.abs(at)
    going = np.arange(len(targets))
    for _ in range(40):
        found = step_towards(constraint, targets[going], now.take(going), at[going], tangent[going])
        now.put(going, found)
        short = (np.abs(found.at - at[going]) > tolerance[going]).any(axis=1)
        if not len(going := going[short & (found.outcome <= Outcome.LEVEL)]):
            break
    arrived = (np.abs(now.at - at) <= tolerance).all(axis=1) & (now.outcome != Outcome.INFEASIBLE)
    value = now.value + np.vecdot(now.slope, at - now.at)
    now.value = np.select([now.outcome == Outcome.SPIKE, ~arrived], [np.nan, -np.inf], value)
    return now
