"""Looking at the objective around a point, along the directions in which its curvature says little."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from likely.optimize import tolerances as tol
from likely.optimize.batch import Batch
from likely.optimize.objective import FULL, VALUE, Objective, apply
from likely.optimize.solver import maximise
from likely.optimize.space import Space
from likely.optimize.state import SearchEnd

# Multiples of the way that a search has come. A maximum that it overshot lies behind it, so the rungs back
# are close together. Those ahead stop before a user's own formula is likely to lose all its digits.
_BEHIND = np.array([1 / 8, 2 / 8, 3 / 8, 4 / 8, 5 / 8, 6 / 8, 7 / 8, 1, 1.5, 2, 4])
_AHEAD = np.array([1 / 16, 1 / 8, 1 / 4, 1 / 2, 1, 2])
_RIDGE_STEPS, _RIDGE_PASSES = 16, 30
# In standard errors. Further out, the objective need not be quadratic.
_LONGEST_FIRST_PROBE = 0.1


@dataclass
class Sighting(Batch):
    """What lies along each of a batch of rays.

    `closes_at` is the multiple of the ray at which the objective has first fallen, and infinite if it never
    does. `point` is where it is `higher` than at the start, or else the furthest point seen.
    """

    closes_at: np.ndarray
    higher: np.ndarray
    point: np.ndarray


@dataclass(frozen=True)
class Neighbourhood:
    """An objective around the points where searches `ended`. Directions are in units."""

    objective: Objective
    members: np.ndarray
    space: Space
    ended: SearchEnd

    def take(self, which: np.ndarray) -> Neighbourhood:
        return Neighbourhood(
            self.objective, self.members[which], self.space.take(which), self.ended.take(which)
        )

    @property
    def noise(self) -> np.ndarray:
        return tol.SUM_ROUNDING * (np.abs(self.ended.value) + self.space.observations)

    def moved(self, moves: np.ndarray) -> np.ndarray:
        return self.space.clip(self.ended.point + moves * self.ended.scale)

    def changes(self, moves: np.ndarray) -> np.ndarray:
        """The change in value for each of several moves: (members, moves, size) to (members, moves)."""
        count, rungs, size = moves.shape
        owners = np.repeat(np.arange(count), rungs)
        space = self.space.take(owners)
        points = space.clip(self.ended.point[owners] + moves.reshape(-1, size) * self.ended.scale[owners])
        values = self.objective(points, self.members[owners], VALUE).value - space.penalty(points)
        return values.reshape(count, rungs) - self.ended.value[:, None]

    def slopes(self, move: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """The slopes along the columns of `directions`, one move away."""
        point = self.moved(move)
        gradient = self.space.smooth_piece(point, self.objective(point, self.members, FULL).gradient)[0]
        return apply(directions.mT, gradient * self.ended.scale)


def curvature_holds(
    around: Neighbourhood, directions: np.ndarray, curvature: np.ndarray, steps: np.ndarray, asked: np.ndarray
) -> np.ndarray:
    """Whether the slope along each `asked` direction changes sign across the point, as its curvature says.

    That proves a maximum nearby, however weak (Kantorovich's theorem). On the way to infinity it fails, as
    the curvature changes as fast as the slope. `steps` are the Newton steps that remain.
    """
    ended, holds = around.ended, np.zeros(asked.shape, bool)
    size_of_point = 1 + np.abs(ended.point / ended.scale).max(axis=1, keepdims=True)
    shortest = np.maximum(
        30 * np.abs(steps), np.fmin(1e-6 * size_of_point, _LONGEST_FIRST_PROBE / np.sqrt(curvature))
    )
    # Short probes drown in rounding and long ones leave a curved ridge, so several are tried.
    for factor in (1.0, 1e2, 1e4):
        open_ = asked & ~holds
        if not len(which := np.flatnonzero(open_.any(axis=1))):
            break
        part, lengths = around.take(which), (factor * shortest * open_)[which]
        move, expected = apply(directions[which], lengths), lengths * curvature[which]
        behind, ahead = (part.slopes(side * move, directions[which]) for side in (-1, 1))
        error = np.maximum(np.abs(behind - expected), np.abs(ahead + expected))
        holds[which] |= error < expected / 4
    return holds


def along_ray(
    around: Neighbourhood, ray: np.ndarray, ahead: bool, level_behind: np.ndarray | bool = False
) -> Sighting:
    """Look along a straight line: on in the direction of `ray`, or back.

    `level_behind` marks the rays along which a level stretch has led up to the point.
    """
    rungs, every = _AHEAD if ahead else -_BEHIND, np.arange(len(ray))
    changes = around.changes(rungs[:, None] * ray[:, None, :])
    noise = around.noise[:, None]
    rose, fell = changes > tol.RISE + noise, changes < -tol.FALL - noise
    notable, noisy = rose | fell | np.isnan(changes), np.zeros(changes.shape, bool)
    unchecked = every
    while len(unchecked := unchecked[notable[unchecked].any(axis=1)]):
        at = unchecked, notable[unchecked].argmax(axis=1)
        noisy[at] = _is_noise(around.take(unchecked), rungs[at[1], None] * ray[unchecked], changes[at])
        # A little noise is passed over. Beyond more, nothing can be seen ahead; behind lies ordinary ground.
        slight = noisy[at] & (np.abs(changes[at]) < tol.FALL)
        notable[at] = ~slight
        unchecked = unchecked[slight]

    first = np.where(notable.any(axis=1), notable.argmax(axis=1), len(rungs) - 1)
    # Where the arithmetic gives out beyond a level stretch, nothing says that the objective falls.
    given_out = noisy[every, first] & ahead | np.isnan(changes[every, first]) & ((first > 0) | level_behind)
    seen = notable[every, first] & ~given_out
    higher = seen & rose[every, first]
    closes_at = np.where(seen & ~higher, np.abs(rungs[first]), np.inf)
    return Sighting(closes_at, higher, around.moved(rungs[first, None] * ray))


def _is_noise(around: Neighbourhood, move: np.ndarray, change: np.ndarray) -> np.ndarray:
    """Whether points a hair's breadth from a probe, which round differently, disagree with it."""
    twins = around.changes(np.array([1 - 1e-6, 1 + 1e-6])[:, None] * move[:, None, :])
    return (np.abs(twins - change[:, None]) > 0.01 * np.abs(change[:, None])).any(axis=1)


def along_ridge(around: Neighbourhood, ray: np.ndarray, first: np.ndarray) -> Sighting:
    """Follow a ridge that may curve, from the multiple `first` of `ray` out to twice it.

    Each step holds the coordinate that the ray moves most, and maximises over the others.
    """
    count, scale = len(ray), around.ended.scale
    pivot = np.arange(ray.shape[1]) == np.abs(ray).argmax(axis=1)[:, None]
    seen = Sighting(np.full(count, np.inf), np.zeros(count, bool), around.ended.point.copy())
    reached, stride, tangent = np.zeros(count), first.copy(), ray * scale
    going = np.arange(count)
    for _ in range(_RIDGE_STEPS):
        part = around.take(going)
        start = part.space.clip(seen.point[going] + stride[going, None] * tangent[going])
        space = part.space.fixing(pivot[going], start)
        found = maximise(part.objective, start, part.members, space, tol.PRECISION, _RIDGE_PASSES)
        change = found.value - part.ended.value
        rose, fell = change > tol.RISE + part.noise, ~(change > -tol.FALL - part.noise)
        # A search that has not settled may yet be far below the ridge.
        lost = fell & ~found.settled

        on = going[~fell]
        tangent[on] = (found.point[~fell] - seen.point[on]) / stride[on, None]
        seen.point[on] = found.point[~fell]
        reached[going[~lost]] += stride[going[~lost]]
        stride[going] = np.where(lost, stride[going] / 4, np.minimum(4 * stride[going], 1.0))
        seen.higher[going] = rose
        seen.closes_at[going[fell & ~lost]] = reached[going[fell & ~lost]]
        going = going[~rose & (lost | ~fell) & (reached[going] < _AHEAD[-1])]
        if not len(going):
            break
    # A ridge that could not be followed even a short way ends there.
    short = going[reached[going] < _AHEAD[1]]
    seen.closes_at[short] = reached[short] + stride[short]
    return seen
