"""What kind of maximum a search ended on, judged from the objective around the final point alone.

The curvature proves most maxima. Along its weak directions the objective is probed: a maximum at infinity is
a direction in which it never falls, and a ridge of maxima is one in which it falls neither way.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from likely.optimize import tolerances as tol
from likely.optimize.active_edges import ActiveEdges
from likely.optimize.batch import Batch
from likely.optimize.objective import Objective, apply, quadratic_forms
from likely.optimize.probes import Neighbourhood, along_ray, along_ridge, curvature_holds
from likely.optimize.space import Space
from likely.optimize.state import Outcome, SearchEnd
from likely.optimize.steps import without

# Each ridge takes dozens of searches to follow. Only the weakest are.
_MOST_RIDGES = 6
# About how many units the way to a maximum at infinity is, on a log or logit scale.
_UNITS_OF_A_WAY = 30.0
# The share of that way, behind a point, that makes a level stretch.
_LONG_STRETCH = 0.5


@dataclass
class Curvature(Batch):
    """The curvature at each point, split into the directions that the data determine and the rest.

    The covariance is `cov_factor @ cov_factor.T`. The non-zero columns of `null_directions` are the level
    directions, and those of `off_edges` take rows off their edges. `recession` is a stretch of the way to a
    maximum at infinity, and zero if it is finite. `flat` counts the level directions that lead nowhere. Not
    `concave` means that it is no maximum. Where the objective is `higher` nearby, `restart` is the point to
    go on from.
    """

    cov_factor: np.ndarray
    null_directions: np.ndarray
    off_edges: np.ndarray
    recession: np.ndarray
    flat: np.ndarray
    concave: np.ndarray
    higher: np.ndarray
    restart: np.ndarray

    @classmethod
    def blank(cls, count: int, size: int) -> Curvature:
        return cls(
            cov_factor=np.zeros((count, size, size)),
            null_directions=np.zeros((count, size, size)),
            off_edges=np.zeros((count, size, size)),
            recession=np.zeros((count, size)),
            flat=np.zeros(count, int),
            concave=np.ones(count, bool),
            higher=np.zeros(count, bool),
            restart=np.zeros((count, size)),
        )


@dataclass
class Spectrum(Batch):
    """The principal directions of the information, weakest first, as columns one unit long."""

    directions: np.ndarray
    curvature: np.ndarray
    slope: np.ndarray
    resolved: np.ndarray  # whether the curvature stands clear of its own noise
    weak: np.ndarray
    concave: np.ndarray

    @classmethod
    def of(cls, ended: SearchEnd, space: Space, differenced: bool = False) -> Spectrum:
        rows = space.observations[:, None]
        information = np.nan_to_num(without(ended.information / rows[:, :, None], ended.active))
        # Stiff coordinates are scaled down, so that they cannot hide the rest; weak ones must stay weak.
        scale = 1 / np.sqrt(np.maximum(np.abs(information.diagonal(0, 1, 2)), 1.0))
        eigenvalues, axes = np.linalg.eigh(information * scale[:, :, None] * scale[:, None, :])
        directions = scale[:, :, None] * axes * ~ended.active[:, :, None]
        lengths = np.linalg.norm(directions, axis=1)
        free = np.linalg.norm(axes * ~ended.active[:, :, None], axis=1) > tol.WELL_CONDITIONED
        directions = np.where(free[:, None, :], directions / lengths[:, None, :], 0.0)
        # Rayleigh's quotient keeps the digits of a small curvature, which its eigenvalue has lost.
        curvature = quadratic_forms(information, directions)
        size = quadratic_forms(np.abs(information), np.abs(directions))
        resolved = curvature > size * (tol.SINGULAR_IF_DIFFERENCED if differenced else tol.SINGULAR)
        gradient = space.smooth_piece(ended.point, ended.gradient)[0]
        slope = apply(directions.mT, np.where(ended.active, 0.0, gradient * ended.scale))
        # Where a curve fits to ten digits, the rounding of the point is a fair share of a standard error.
        grain = tol.EPSILON * np.abs(ended.point / ended.scale) * ~ended.active
        rounding = np.vecdot(grain**2, np.abs(information.diagonal(0, 1, 2)))[:, None] * rows
        slope[
            resolved & (slope**2 < np.minimum(16 * rounding, tol.UNRESOLVED_ROUNDING) * curvature * rows)
        ] = 0.0
        weak = free & (~resolved | (curvature < tol.WEAK_CURVATURE))
        return cls(directions, curvature * rows, slope, resolved, weak, eigenvalues[:, 0] > tol.SADDLE)

    @property
    def steps(self) -> np.ndarray:
        """The Newton step that remains along each direction."""
        return np.where(self.resolved, self.slope / self.curvature, np.inf)

    def projected(self, vectors: np.ndarray, onto: np.ndarray) -> np.ndarray:
        """The part of each vector that lies in the span of some of the directions."""
        chosen = self.directions * onto[:, None, :]
        products = chosen.mT @ chosen + np.eye(onto.shape[1]) * (~onto + tol.SINGULAR)[:, None, :]
        return apply(chosen, np.linalg.solve(products, apply(chosen.mT, vectors)[:, :, None])[:, :, 0])


def covariance_factors(ended: SearchEnd, space: Space) -> tuple[np.ndarray, np.ndarray]:
    """A factor of each covariance, and whether the curvature alone proves the point to be a maximum."""
    information, peak = ended.information, ended.outcome == Outcome.PEAK
    if ended.active.any():
        information = without(information, ended.active)
    cov_factor = np.zeros(information.shape)
    try:
        cov_factor[peak] = np.linalg.inv(np.linalg.cholesky(information[peak])).mT
    except np.linalg.LinAlgError:
        return cov_factor, np.zeros(len(peak), bool)
    cov_factor *= ~ended.active[:, :, None]
    variance = np.vecdot(cov_factor, cov_factor).max(axis=1, initial=0.0) * space.observations
    return cov_factor * ended.scale[:, :, None], peak & (variance < 1 / tol.WEAK_CURVATURE)


def examine(
    objective: Objective,
    ended: SearchEnd,
    members: np.ndarray,
    space: Space,
    origin: np.ndarray,
    differenced: bool = False,
) -> Curvature:
    """`origin` is an ordinary point, such as a cold start. It only suggests where to look."""
    around = Neighbourhood(objective, members, space, ended)
    if not len(on_edge := np.flatnonzero(ended.settled & ended.on_edge)):
        return _inside(around, origin, differenced)
    edges = ActiveEdges.of(around.take(on_edge))
    along = ended.take(np.arange(len(members)))
    along.put(on_edge, edges.along)
    shape = _inside(replace(around, ended=along), origin, differenced)
    shape.cov_factor[on_edge], shape.off_edges[on_edge] = edges.split(shape.cov_factor[on_edge])
    return shape


def _inside(around: Neighbourhood, origin: np.ndarray, differenced: bool) -> Curvature:
    shape = Curvature.blank(*origin.shape)
    shape.cov_factor, proved = covariance_factors(around.ended, around.space)
    if len(doubtful := np.flatnonzero(around.ended.settled & ~proved)):
        shape.put(doubtful, _probed(around.take(doubtful), origin[doubtful], differenced))
    return shape


def _probed(around: Neighbourhood, origin: np.ndarray, differenced: bool) -> Curvature:
    # A coordinate that has run far has outgrown the unit that suited its start.
    ended = replace(
        around.ended,
        scale=np.maximum(around.ended.scale, np.abs(around.ended.point - origin) / _UNITS_OF_A_WAY),
    )
    around = replace(around, ended=ended)
    spectrum, shape = Spectrum.of(ended, around.space, differenced), Curvature.blank(*ended.point.shape)
    travelled = np.where(ended.active, 0.0, (ended.point - origin) / ended.scale)
    level = _without_real_curvature(around, spectrum, travelled)
    if len(which := np.flatnonzero(level.any(axis=1))):
        recession = spectrum.take(which).projected(travelled[which], level[which])
        shape.put(which, _straight_ahead(around.take(which), recession))
    if len(which := np.flatnonzero(level.any(axis=1) & ~shape.recession.any(axis=1) & ~shape.higher)):
        found, level[which] = _on_ridges(
            around.take(which), spectrum.take(which), level[which], travelled[which]
        )
        shape.put(which, found)

    errors = np.where(level | ~(spectrum.curvature > 0), 0.0, spectrum.curvature**-0.5)
    directions = spectrum.directions * ended.scale[:, :, None]
    shape.cov_factor, shape.null_directions = directions * errors[:, None, :], directions * level[:, None, :]
    shape.flat = level.sum(axis=1) * ~shape.recession.any(axis=1)
    # A power of a parameter rises in a straight line on its log scale, until the arithmetic gives out.
    rising = (level & (np.abs(spectrum.slope) > tol.STEADY_SLOPE)).any(axis=1)
    shape.concave = spectrum.concave & (~rising | around.objective.kinked)
    return shape


def _without_real_curvature(around: Neighbourhood, spectrum: Spectrum, travelled: np.ndarray) -> np.ndarray:
    """The directions in which the curvature proves no maximum."""
    steps, doubtful = np.abs(spectrum.steps), spectrum.weak
    if not around.objective.kinked:
        doubtful = doubtful | spectrum.resolved & (steps > tol.UNFINISHED_STEP)
    # A step that is a fair share of the whole way needs no probe to show that the search has not converged.
    short = steps < 1e-3 * (1e-3 + np.linalg.norm(spectrum.projected(travelled, doubtful), axis=1))[:, None]
    holds = curvature_holds(around, spectrum.directions, spectrum.curvature, steps, doubtful & short)
    failed = doubtful & ~holds
    # On a plateau of several dimensions, some directions have a maximum that is as good as level.
    plateau = np.max(spectrum.curvature, axis=1, keepdims=True, where=failed & spectrum.weak, initial=0.0)
    return failed | spectrum.weak & (spectrum.curvature < 1e3 * plateau)


def _straight_ahead(around: Neighbourhood, recession: np.ndarray) -> Curvature:
    """The usual way to infinity: straight on, as with separation."""
    shape = Curvature.blank(*recession.shape)
    behind = along_ray(around, recession, False)
    ahead = along_ray(around, recession, True, level_behind=behind.closes_at > _LONG_STRETCH)
    shape.higher = ahead.higher | behind.higher
    shape.restart = np.where(ahead.higher[:, None], ahead.point, behind.point)
    recedes = np.isinf(ahead.closes_at) & np.isfinite(behind.closes_at) & ~shape.higher
    shape.recession = recession * around.ended.scale * recedes[:, None]
    return shape


def _on_ridges(
    around: Neighbourhood, spectrum: Spectrum, level: np.ndarray, travelled: np.ndarray
) -> tuple[Curvature, np.ndarray]:
    """Follow each level direction both ways. Also gives those that stay level."""
    shape = Curvature.blank(*level.shape)
    owner, column = np.nonzero(level & (level.cumsum(axis=1) <= _MOST_RIDGES))
    direction, curvature = spectrum.directions[owner, :, column], spectrum.curvature[owner, column]
    length = np.maximum(np.abs(np.vecdot(direction, travelled[owner])), 1.0)
    expected = np.where(spectrum.resolved[owner, column], np.sqrt(2 * tol.FALL / curvature) / length, np.inf)
    each, ray, first = around.take(owner), direction * length[:, None], np.minimum(2 * expected, 1 / 16)
    sides = [along_ridge(each, side * ray, first) for side in (1, -1)]

    # A curved ridge has a regular maximum if little of a step remains, and it falls where its curvature says.
    curved = np.abs(spectrum.steps[owner, column]) < 0.01 * expected * length
    for this, other in (sides, sides[::-1]):
        shape.higher[owner[this.higher]], shape.restart[owner[this.higher]] = True, this.point[this.higher]
        recedes = np.isinf(this.closes_at) & np.isfinite(other.closes_at) & ~this.higher
        np.add.at(shape.recession, owner[recedes], (this.point - each.ended.point)[recedes])
        curved &= (this.closes_at > expected / 10) & (this.closes_at < 10 * expected) & (expected < 1)
    curved &= ~shape.recession[owner].any(axis=1)
    level = level.copy()
    level[owner[curved], column[curved]] = False
    return shape, level


def nonzero_first(directions: np.ndarray) -> np.ndarray:
    """Square matrices with all the non-zero columns of wider ones, of which there cannot be more."""
    order = np.argsort(~directions.any(axis=1), axis=1, kind="stable")[:, : directions.shape[1]]
    return np.take_along_axis(directions, order[:, None, :], axis=2)
