"""Profile intervals for very many values of one quantity, such as the mean of every row.

A profile costs a pass over the table, so those of all its rows would cost its length squared. Instead each
end is predicted from the log-likelihood's third derivatives. A few unlike values are profiled, and what the
prediction missed for those is interpolated, until it is right for values that it has not seen.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from likely.inference.constrained import Surface
from likely.inference.quantity_profiles import QuantityProfiles
from likely.inference.references import ChiSquare, Confidence
from likely.kernels import map_blocks
from likely.optimize import Batch, apply

# Up to so many values are simply profiled, or as many as make this many passes over a row.
_FEW, _FEW_CELLS = 16, 20_000
# As a share of an interval's width, the largest error among the least familiar values that ends the search.
_TOLERANCE = 0.006
# Third derivatives come from Hessians this many standard errors apart, for up to so many parameters.
_STEP, _MOST_PARAMETERS = 0.05, 150
# A skew or a bend of this many standard errors sets two values as far apart as a right angle does.
_UNLIKE = 0.1
# The variance of what is missed locally, as a share of that of its trends.
_LOCAL = 0.05
# Values with features nearer than this are the same.
_SAME = 1e-9
_CHUNK_CELLS = 2_000_000


@dataclass
class _Predictions(Batch):
    """For each value: its `ends` and standard error on the link scale, and what its miss depends on."""

    ends: np.ndarray
    errors: np.ndarray
    features: np.ndarray


def ends_of_many(
    profiles: QuantityProfiles, confidence: Confidence, targets: np.ndarray, regular: np.ndarray
) -> np.ndarray:
    """(2, targets) on the link scale. Those that are not `regular` have no standard error."""
    if regular.sum() <= max(_FEW, _FEW_CELLS / max(profiles.problem.likelihood.cost, 1.0)):
        return profiles.ends(confidence, targets)
    ends = np.full((2, len(targets)), np.nan)
    ends[:, regular] = _interpolated(profiles, confidence, targets[regular]).T
    doubtful = np.isnan(ends).any(axis=0)
    ends[:, doubtful] = profiles.ends(confidence, targets[doubtful])
    return ends


def _third_derivatives(surface: Surface) -> np.ndarray | None:
    """Along the columns of the fit's own factor."""
    factor = surface.point_factor
    if (size := factor.shape[2]) > _MOST_PARAMETERS or surface.objective.kinked:
        return None
    points = surface.point + _STEP * np.c_[factor[0], np.zeros(size)].T
    hessians = surface.objective(points, np.zeros(len(points), int)).through(factor).hessian
    return np.nan_to_num((hessians[:-1] - hessians[-1]) / _STEP)


def _predictions(profiles: QuantityProfiles, roots: np.ndarray, targets: np.ndarray) -> _Predictions:
    maximum, third = profiles.result.large_sample, _third_derivatives(profiles.surface)
    theta, factor = maximum.theta, maximum.cov_factor

    def predicted(some: np.ndarray) -> _Predictions:
        functional = profiles.functional.take(some)
        changes = functional.changes(theta, factor)
        errors = np.linalg.norm(changes, axis=1)
        directions, skews = changes / errors[:, None], np.zeros(len(some))
        if third is not None:
            twice = (directions @ third.reshape(len(third), -1)).reshape(len(some), len(third), -1)
            skews = np.vecdot(apply(twice, directions), directions)
        steps = np.r_[roots[:, None] + skews * roots[:, None] ** 2 / 6, np.zeros((1, len(some)))]
        values = functional.each_at(theta + steps[:, :, None] * (directions @ factor.T))
        bends = ((values[:2] - values[2]) / errors - steps[:2]).mean(axis=0)
        return _Predictions(values[:2].T, errors, np.c_[directions, skews / _UNLIKE, bends / _UNLIKE])

    count = 1 + len(targets) * max(len(theta) ** 2, 32) // _CHUNK_CELLS
    return _Predictions.join(map_blocks(predicted, np.array_split(targets, count)))


def _interpolated(profiles: QuantityProfiles, confidence: Confidence, targets: np.ndarray) -> np.ndarray:
    """(targets, 2). NaN where the values that are most alike give no guide."""
    roots = confidence.roots(ChiSquare(1))
    bounded = np.isfinite(roots)
    guess = _predictions(profiles, np.where(bounded, roots, -roots[::-1]), targets)
    sound = np.isfinite(guess.features).all(axis=1) & np.isfinite(guess.ends).all(axis=1)
    if not sound.any():
        return np.full(guess.ends.shape, np.nan)
    if not sound.all():
        guess, targets = guess.take(sound), targets[sound]
    ends, tolerance = (
        np.where(bounded, guess.ends, roots),
        _TOLERANCE * 2 * max(np.abs(roots[bounded]).max(), 1.0),
    )

    def missed(some: np.ndarray) -> np.ndarray:
        """In standard errors."""
        found = profiles.ends(confidence, targets[some]).T
        return ((found - guess.ends[some]) / guess.errors[some, None])[:, bounded]

    # In a large table the predictions need no mending, not even where they are most strained.
    corrects, strained = profiles.theory.corrects[0], np.unique(np.abs(guess.features[:, -2:]).argmax(axis=0))
    if corrects or not (np.abs(missed(strained)) < tolerance / 4).all():
        # A correction has a trend along each parameter, which takes as many values to see.
        first = _FEW // 2 + len(profiles.result.theta) * bool(corrects)
        ends[:, bounded] += guess.errors[:, None] * _misses(guess.features, missed, first, tolerance)
    if sound.all():
        return ends
    every = np.full((len(sound), 2), np.nan)
    every[sound] = ends
    return every


def _misses(
    features: np.ndarray, missed: Callable[[np.ndarray], np.ndarray], count: int, tolerance: float
) -> np.ndarray:
    """Of all values, from those of ever more unlike ones, until the latest bring no surprise."""
    spread = _Spread(features)
    misses = missed(spread.furthest(count))
    while len(new := spread.furthest(max(_FEW // 2, len(misses) // 2))):
        expected, misses = spread.interpolate(misses, features[new]), np.r_[misses, missed(new)]
        if not (np.abs(misses[-len(new) :] - expected) > tolerance).any():
            break
    known = np.isfinite(misses[spread.nearest]).all(axis=1, keepdims=True)
    return np.where(known, spread.interpolate(misses, features), np.nan)


class _Spread:
    """Points, of which each next one `chosen` is as far as can be from those before."""

    def __init__(self, points: np.ndarray) -> None:
        self.points, self.chosen = points, list[int]()
        self._squares = np.vecdot(points, points)
        self._distances = np.full(len(points), np.inf)
        self.nearest = np.zeros(len(points), int)  # among the chosen

    def _squared_distances(self, point: np.ndarray) -> np.ndarray:
        return self._squares - 2 * (self.points @ point) + point @ point

    def furthest(self, count: int) -> np.ndarray:
        first = len(self.chosen)
        for _ in range(count):
            gaps = self._distances if self.chosen else self._squared_distances(self.points.mean(axis=0))
            if gaps[position := int(gaps.argmax())] < _SAME * (1 + self._squares[position]) and self.chosen:
                break
            distances = self._squared_distances(self.points[position])
            self.nearest[distances < self._distances] = len(self.chosen)
            np.minimum(self._distances, distances, out=self._distances)
            self.chosen.append(position)
        return np.array(self.chosen[first:], int)

    def interpolate(self, values: np.ndarray, at: np.ndarray) -> np.ndarray:
        """By kriging, from the finite `values` at the first of the chosen points."""
        finite = np.isfinite(values).all(axis=1)
        known = self.points[self.chosen[: len(values)]][finite]
        weights = np.linalg.solve(_covariance(known, known) + _SAME * np.eye(len(known)), values[finite])
        chunks = np.array_split(at, 1 + len(at) * len(known) // _CHUNK_CELLS)
        return np.concatenate(map_blocks(lambda some: _covariance(some, known) @ weights, chunks))


def _covariance(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    products = first @ second.T
    distances = np.vecdot(first, first)[:, None] + np.vecdot(second, second) - 2 * products
    return 1 + products + _LOCAL * np.exp(-distances / 2)
