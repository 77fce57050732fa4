"""The verdict on each set's climb, in terms of the reported parameters."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from ..optimize import VALUE, Batch, Climb, Outcome, Shape, apply, examine, pick
from .problem import Problem
from .search import Found


class Status(IntEnum):
    converged = 0
    boundary = 1
    separated = 2
    unidentified = 3
    unbounded = 4
    failed = 5


STATUS_NAMES = np.array([status.name for status in Status])


class Trouble(IntEnum):
    """Why a reported parameter has no standard error."""

    NONE = 0
    FIXED = 1
    BOUND = 2  # on a bound, or at an end of the support
    ZEROED = 3  # on the kink of its prior
    RUNS_UP = 4
    RUNS_DOWN = 5
    LOOSE = 6  # moves along a level direction
    ALIASED = 7  # dropped, as earlier columns determine its own
    NO_MAXIMUM = 8


@dataclass
class Solutions(Batch):
    """One entry for each set. `point`, `unit` and `spread` are in the optimiser's coordinates.

    `theta` is always finite: where a top is infinitely far away it is a point too far out to tell from
    it, and `estimates` hold the limits. The covariance of theta is `root @ root.T`. Along the non-zero
    columns of `loose`, the usual theory says nothing.
    """

    point: np.ndarray
    unit: np.ndarray
    spread: np.ndarray
    theta: np.ndarray
    root: np.ndarray
    loose: np.ndarray
    estimates: np.ndarray
    se: np.ndarray
    trouble: np.ndarray
    value: np.ndarray
    loglik: np.ndarray
    k: np.ndarray
    status: np.ndarray
    passes: np.ndarray
    spiked: np.ndarray
    several: np.ndarray  # whether the model may have several maxima

    @property
    def usable(self) -> np.ndarray:
        return self.status < Status.unbounded


def undetermined(spread: np.ndarray, loose: np.ndarray) -> np.ndarray:
    """Whether quantities change along a level direction, given their changes along `root` and `loose`."""
    return np.linalg.norm(loose, axis=-1) > 1e-4 * np.linalg.norm(spread, axis=-1)


def conclude(problem: Problem, found: Found) -> Solutions:
    ended, parameters, coordinates = found.best, problem.parameters, problem.coordinates
    sets = np.arange(problem.sets)
    if problem.stored.differenced or problem.model is None or problem.model.family.limits:
        _doubt_far_peaks(problem, ended)
    shape = examine(ended, problem.stored.differenced)
    at_limit = _add_limits(problem, found, shape)
    theta = coordinates.theta(ended.point, sets)
    root, linked = coordinates.carry(shape.root, sets), parameters.linked(theta)
    spread = parameters.carry(theta, root)
    estimates = parameters.natural(linked)
    se = np.sqrt(np.vecdot(spread, spread)) * np.abs(parameters.slopes(linked))
    loglik = ended.value if problem.prior is None else problem.likelihood(ended.point, sets, VALUE).value
    k = parameters.size - coordinates.held.sum(axis=1) - shape.flat
    solutions = Solutions(
        point=ended.point,
        unit=found.unit,
        spread=shape.root,
        theta=theta,
        root=root,
        loose=shape.loose,
        estimates=estimates,
        se=se,
        trouble=np.zeros(se.shape, np.int8),
        value=ended.value,
        loglik=loglik,
        k=k,
        status=np.zeros(problem.sets, np.int8),
        passes=ended.passes,
        spiked=found.spiked,
        several=np.full(problem.sets, len(found.candidates) > 1),
    )
    held = coordinates.held
    stopped = coordinates.aliased.any() or (ended.pressed & ~held).any()
    if stopped or ended.outcome.any() or not shape.concave.all() or shape.loose.any():
        _diagnose(problem, found, shape, at_limit, solutions)
    elif held.any():
        fixed = np.broadcast_to(parameters.of_entries(held), se.shape)
        se[fixed], solutions.trouble[fixed] = np.nan, Trouble.FIXED
    return solutions


def _doubt_far_peaks(problem: Problem, ended: Climb) -> None:
    """Far along the way to a limit of a parameter's range, rounding noise can pass for a peak."""
    ranged = [p.index for p in problem.parameters.reported if p.link.unitless and p.index is not None]
    faded = np.abs(ended.hessian[:, ranged, ranged]) < 1e-6
    doubted = (faded & (np.abs(ended.drift[:, ranged]) > 1)).any(axis=1)
    ended.outcome[doubted & (ended.outcome == Outcome.PEAK)] = Outcome.LEVEL


def _add_limits(problem: Problem, found: Found, shape: Shape) -> np.ndarray:
    """A pinned limit is a level direction too: the way in which the others would follow it further out."""
    ended = found.best
    at_limit = np.zeros(ended.point.shape)
    for origin, candidate in enumerate(found.candidates):
        if candidate.limit is not None and (sets := (found.origin == origin) & ended.settled).any():
            j, root = candidate.pinned, shape.root[sets]
            at_limit[sets, j] = side = np.sign(ended.point[sets, j])
            follow = apply(root @ root.mT, ended.hessian[sets, :, j])
            follow[:, j] = 1.0
            stride = ended.unit[sets, j] if problem.space.unit[0, j] > 0 else np.abs(ended.point[sets, j])
            shape.loose[sets, :, j] += follow * (side * stride)[:, None]
    if (limited := at_limit.any(axis=1) | shape.heading.any(axis=1)).any():
        # What a limit grips far tighter than an ordinary start did has become an edge, with no error.
        errors = np.linalg.norm(shape.root, axis=2) * np.sqrt(problem.space.observations)[:, None]
        gripped = np.reshape(limited, (-1, 1)) & (errors > 0) & (errors < 1e-4 * found.unit)
        shape.loose += np.eye(len(gripped.T)) * (gripped * found.unit)[:, None, :]
    return at_limit


def _diagnose(
    problem: Problem, found: Found, shape: Shape, at_limit: np.ndarray, solutions: Solutions
) -> None:
    ended, parameters, coordinates = found.best, problem.parameters, problem.coordinates
    sets, theta, reported = np.arange(problem.sets), solutions.theta, parameters.reported
    direct = np.array([p.index is not None for p in reported], bool)
    index = np.array([p.index or 0 for p in reported], int)

    def changes(directions: np.ndarray) -> np.ndarray:
        return parameters.carry(theta, coordinates.carry(directions, sets))

    def of_reported(mask: np.ndarray) -> np.ndarray:
        return parameters.of_entries(np.broadcast_to(mask, theta.shape))

    loose = coordinates.carry(shape.loose, sets)
    if coordinates.null is not None:
        loose = np.concatenate([loose, np.broadcast_to(coordinates.null, loose.shape)], axis=2)
    level = undetermined(parameters.carry(theta, solutions.root), parameters.carry(theta, loose))
    # A parameter runs off if the way to the top moves it by a fair share of what a unit step can.
    pace = changes(shape.heading[:, :, None])[:, :, 0]
    reach = np.linalg.norm(changes(np.eye(parameters.size) * ended.unit[:, None, :]), axis=2)
    distance = np.abs(shape.heading / ended.unit).max(axis=1, initial=0.0)[:, None]
    pace = np.where(level & (np.abs(pace) > 1e-3 * reach * distance), pace, 0.0) + at_limit[:, index] * direct
    # A location or an angle that merely wanders while a scale collapses goes nowhere.
    wanders = np.array([p.column is None and not p.link.unitless for p in reported], bool)
    pace[wanders & ((np.abs(pace) < reach) | _angles(problem)) & (at_limit[:, index] == 0)] = 0.0
    rising = pace * np.where(parameters.slopes(0 * pace) < 0, -1, 1)

    held, aliased = of_reported(coordinates.held), of_reported(coordinates.aliased)
    pressed = of_reported(ended.pressed & (at_limit == 0)) & ~held
    space = problem.space
    zeroed = pressed & (
        space.kink_rate is not None and of_reported((space.kink_rate > 0) & (ended.point == space.kink_at))
    )
    bound = pressed & ~zeroed
    trouble = np.select(
        [aliased, held, zeroed, bound, rising > 0, rising < 0, level],
        [
            Trouble.ALIASED,
            Trouble.FIXED,
            Trouble.ZEROED,
            Trouble.BOUND,
            Trouble.RUNS_UP,
            Trouble.RUNS_DOWN,
            Trouble.LOOSE,
        ],
    )
    coefficient = np.array([p.column is not None for p in reported], bool)
    status = np.select(
        [
            _is_unbounded(problem, found),
            ~(ended.settled & shape.concave),
            ((pace != 0) & coefficient).any(axis=1),
            aliased.any(axis=1),
            (pace != 0).any(axis=1) | shape.heading.any(axis=1),
            shape.flat > 0,
            bound.any(axis=1),
        ],
        [
            Status.unbounded,
            Status.failed,
            Status.separated,
            Status.unidentified,
            Status.boundary,
            Status.unidentified,
            Status.boundary,
        ],
    )
    lost = status >= Status.unbounded
    trouble[lost] = np.where(held, trouble, Trouble.NO_MAXIMUM)[lost]

    limits = parameters.natural(np.where(pace != 0, np.copysign(np.inf, pace), parameters.linked(theta)))
    solutions.estimates = np.where(aliased, np.nan, limits)
    solutions.se = np.where(trouble == Trouble.NONE, solutions.se, np.nan)
    solutions.trouble, solutions.status = trouble.astype(np.int8), status.astype(np.int8)
    solutions.loglik = np.select([status == Status.unbounded, lost], [np.inf, np.nan], solutions.loglik)
    # No normal theory covers what depends on an end of the support, either.
    edges = np.zeros(parameters.size, bool)
    edges[index[[p.edge for p in reported]]] = True
    if edges.any():
        loose = np.concatenate(
            [loose, np.eye(parameters.size) * (ended.pressed * edges * ended.unit)[:, None, :]], axis=2
        )
    solutions.loose = _compact(loose, parameters.size)


def _angles(problem: Problem) -> np.ndarray:
    return np.isin(problem.parameters.names, () if problem.model is None else problem.model.angles)


def _compact(directions: np.ndarray, size: int) -> np.ndarray:
    """At most `size` columns can be non-zero: keep those."""
    order = np.argsort(~directions.any(axis=1), axis=1, kind="stable")[:, :size]
    return np.take_along_axis(directions, order[:, None, :], axis=2)


def _is_unbounded(problem: Problem, found: Found) -> np.ndarray:
    ended = found.best
    if problem.model is not None and problem.model.family.support.discrete and problem.prior is None:
        return np.zeros(problem.sets, bool)  # probabilities cannot exceed 1
    # A climb that is still rising after so long a way stops only where the arithmetic overflows.
    far = np.where(pick(problem.space.unit, np.arange(problem.sets)) > 0, 100.0, 1e12)
    overflowed = (np.abs(ended.point - found.start) > far * ended.unit).any(axis=1)
    return (ended.outcome == Outcome.SPIKE) | (ended.outcome == Outcome.STUCK) & overflowed
