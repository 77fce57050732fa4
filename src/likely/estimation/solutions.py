"""The verdict on each set's climb, in terms of the reported parameters."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import ArrayLike

from likely.estimation.problem import Problem
from likely.estimation.search import Found
from likely.estimation.separation import sides_of_coefficients
from likely.optimize import VALUE, Batch, Outcome, apply, pick
from likely.optimize.batch import first_that_holds
from likely.optimize.diagnosis import nonzero_first
from likely.optimize.tolerances import RISE

# A level direction is known to so many digits that it moves a determined quantity by less than this share of
# its error.
_LEAK = 1e-4
# An error this many times smaller than at an ordinary start is that of an end of the support.
_TIGHT = 1e-4
# A search that is still rising after so many units stops only where the arithmetic overflows.
_FAR_ON_A_LINK_SCALE, _FAR = 100.0, 1e12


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
    ON_EDGE = 9  # determined, but by a row on the edge of its range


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
    spiked: np.ndarray
    several: np.ndarray  # whether the model may have several maxima

    @property
    def usable(self) -> np.ndarray:
        return self.status < Status.unbounded

    def is_above(self, other: Solutions) -> np.ndarray:
        """Whether each is a maximum, where the other is a lower one or none."""
        return self.usable & ~(other.usable & (other.value > self.value - RISE))


def undetermined(spread: np.ndarray, loose: np.ndarray) -> np.ndarray:
    """Whether quantities change along a level direction, given their changes along `root` and `loose`."""
    return np.linalg.norm(loose, axis=-1) > _LEAK * np.linalg.norm(spread, axis=-1)


def conclude(problem: Problem, found: Found) -> Solutions:
    ended, shape, parameters, coordinates = found.best, found.shape, problem.parameters, problem.coordinates
    sets = np.arange(problem.sets)
    theta = coordinates.theta(ended.point, sets)
    root, linked = coordinates.carry(shape.root, sets), parameters.linked(theta)
    spread = parameters.carry(theta, root)
    se = np.sqrt(np.vecdot(spread, spread)) * np.abs(parameters.slopes(linked))
    solutions = Solutions(
        point=ended.point,
        unit=found.unit,
        spread=shape.root,
        theta=theta,
        root=root,
        loose=shape.loose,
        estimates=parameters.natural(linked),
        se=se,
        trouble=np.zeros(se.shape, np.int8),
        value=ended.value,
        loglik=ended.value
        if problem.prior is None
        else problem.log_likelihood(ended.point, sets, VALUE).value,
        k=parameters.size - coordinates.held.sum(axis=1) - shape.flat,
        status=np.zeros(problem.sets, np.int8),
        spiked=found.spiked,
        several=np.full(problem.sets, len(found.candidates) > 1),
    )
    stopped = coordinates.aliased.any() or (ended.pressed & ~coordinates.held).any()
    if stopped or ended.outcome.any() or not shape.concave.all() or shape.loose.any() or ended.on_edge.any():
        _Irregular(problem, found, solutions).describe()
    elif coordinates.held.any():
        fixed = np.broadcast_to(parameters.of_entries(coordinates.held), se.shape)
        se[fixed], solutions.trouble[fixed] = np.nan, Trouble.FIXED
    return solutions


class _Irregular:
    """Finds which parameters a maximum that is not a plain peak leaves without errors, and its status."""

    def __init__(self, problem: Problem, found: Found, solutions: Solutions) -> None:
        self.problem, self.found, self.solutions = problem, found, solutions
        self.ended, self.shape = found.best, found.shape
        self.parameters, self.coordinates = problem.parameters, problem.coordinates
        self.sets, self.theta = np.arange(problem.sets), solutions.theta
        self.at_limit = np.zeros(self.theta.shape)  # the side of the limit at which each entry is pinned
        self.is_coefficient = np.array([p.column is not None for p in self.parameters.reported], bool)

    def describe(self) -> None:
        solutions, parameters = self.solutions, self.parameters
        loose, off_edges = self._null_directions(), self.coordinates.carry(self.shape.off_edges, self.sets)
        spread = parameters.carry(self.theta, solutions.root)
        level, on_edge = (
            undetermined(spread, parameters.carry(self.theta, way)) for way in (loose, off_edges)
        )
        runs = self._sides_of_infinity()
        trouble = self._trouble(level, on_edge, runs)
        status = self._status(trouble, runs != 0)
        lost = status >= Status.unbounded
        trouble[lost] = np.where(self._reported(self.coordinates.held), trouble, Trouble.NO_MAXIMUM)[lost]

        limits = parameters.natural(np.where(runs != 0, runs * np.inf, parameters.linked(self.theta)))
        solutions.estimates = np.where(trouble == Trouble.ALIASED, np.nan, limits)
        solutions.se = np.where(trouble == Trouble.NONE, solutions.se, np.nan)
        solutions.trouble, solutions.status = trouble.astype(np.int8), status.astype(np.int8)
        solutions.loglik = np.select([status == Status.unbounded, lost], [np.inf, np.nan], solutions.loglik)
        solutions.loose = nonzero_first(
            np.concatenate([loose, off_edges, self._ends_of_the_support()], axis=2)
        )

    def _reported(self, entries: np.ndarray) -> np.ndarray:
        return self.parameters.of_entries(np.broadcast_to(entries, self.theta.shape))

    def _changes(self, directions: np.ndarray) -> np.ndarray:
        """Of the reported parameters on their link scales, along directions of u."""
        return self.parameters.carry(self.theta, self.coordinates.carry(directions, self.sets))

    def _null_directions(self) -> np.ndarray:
        """The directions of theta in which the objective is level."""
        level = self.shape.loose + self._out_to_limits() + self._become_edges()
        parts = [self.coordinates.carry(level, self.sets)]
        if self.coordinates.null is not None:
            parts.append(self.coordinates.null * self._units_of_predictors()[:, None, :])
        return np.concatenate(parts, axis=2)

    def _units_of_predictors(self) -> np.ndarray:
        """For each entry of theta, a unit step in the predictor that it belongs to."""
        units = np.where(self.coordinates.held, 0.0, self.ended.unit)
        for slot in self.problem.model.slots:
            units[:, slot.entries] = units[:, slot.entries].max(axis=1, keepdims=True)
        return np.where(units > 0, units, 1.0)

    def _out_to_limits(self) -> np.ndarray:
        """A pinned limit is a level direction too: the way in which the others would follow it further
        out."""
        ended, directions = self.ended, np.zeros(self.shape.loose.shape)
        for origin, candidate in enumerate(self.found.candidates):
            if candidate.limit is not None and (sets := (self.found.origin == origin) & ended.settled).any():
                j, root = candidate.pinned, self.shape.root[sets]
                self.at_limit[sets, j] = side = np.sign(ended.point[sets, j])
                follow = apply(root @ root.mT, ended.hessian[sets, :, j])
                follow[:, j] = 1.0
                linked = self.problem.space.unit[0, j] > 0
                stride = ended.unit[sets, j] if linked else np.abs(ended.point[sets, j])
                directions[sets, :, j] = follow * (side * stride)[:, None]
        return directions

    def _become_edges(self) -> np.ndarray:
        """What a limit holds far tighter than an ordinary start did has become an end of the support."""
        limited = ((self.at_limit != 0) | (self.shape.heading != 0)).any(axis=1, keepdims=True)
        errors = np.linalg.norm(self.shape.root, axis=2) * np.sqrt(self.problem.space.observations)[:, None]
        tight = limited & (errors > 0) & (errors < _TIGHT * self.found.unit)
        tight &= ~(self.problem.space.unit > 0)
        return np.eye(self.parameters.size) * (tight * self.found.unit)[:, None, :]

    def _ends_of_the_support(self) -> np.ndarray:
        edges = np.zeros(self.parameters.size, bool)
        edges[[p.index or 0 for p in self.parameters.reported if p.edge]] = True
        return np.eye(self.parameters.size) * (self.ended.pressed * edges * self.ended.unit)[:, None, :]

    def _sides_of_infinity(self) -> np.ndarray:
        """1 or -1 for each parameter that runs to an end of its link scale, and 0 for those that do not.

        NaN marks a coefficient of a separated fit that might as well take any value.
        """
        pinned = self._reported(self.at_limit > 0) * 1.0 - self._reported(self.at_limit < 0)
        if not self.shape.heading.any():
            return pinned
        level = undetermined(self._changes(self.shape.root), self._changes(self.shape.loose))
        pace = self._changes(self.shape.heading[:, :, None])[:, :, 0] * level
        units = self._changes(np.eye(self.parameters.size) * self.ended.unit[:, None, :])
        # A location or an angle that merely wanders while a scale collapses goes nowhere.
        angles = np.isin(self.parameters.names, self.problem.model.angles)
        runs = np.sign(pace) * (np.abs(pace) >= np.linalg.norm(units, axis=2)) * ~angles
        coefficients = level & self.is_coefficient & self.shape.heading.any(axis=1, keepdims=True)
        if coefficients.any():
            runs = np.where(
                coefficients, sides_of_coefficients(self.problem, self.found, pace, coefficients), runs
            )
        return np.where(pinned != 0, pinned, runs)

    def _trouble(self, level: np.ndarray, on_edge: np.ndarray, runs: np.ndarray) -> np.ndarray:
        ended, space = self.ended, self.problem.space
        held = self._reported(self.coordinates.held)
        pressed = self._reported(ended.pressed & (self.at_limit == 0))
        on_kink = (ended.point == space.kink_at) & (space.kink_rate is not None and space.kink_rate > 0)
        rising = runs * np.where(self.parameters.slopes(0 * runs) < 0, -1, 1)
        kinds = {
            Trouble.ALIASED: self._reported(self.coordinates.aliased),
            Trouble.FIXED: held,
            Trouble.ZEROED: pressed & self._reported(on_kink),
            Trouble.BOUND: pressed,
            Trouble.RUNS_UP: rising > 0,
            Trouble.RUNS_DOWN: rising < 0,
            Trouble.LOOSE: level,
            Trouble.ON_EDGE: on_edge,
        }
        return np.select(list(kinds.values()), list(kinds))

    def _status(self, trouble: np.ndarray, runs: np.ndarray) -> np.ndarray:
        ended, shape = self.ended, self.shape
        verified = ended.settled & shape.concave
        gravest_first: list[tuple[ArrayLike, Status]] = [
            (self._is_unbounded(verified), Status.unbounded),
            (~verified, Status.failed),
            ((runs & self.is_coefficient).any(axis=1), Status.separated),
            ((trouble == Trouble.ALIASED).any(axis=1), Status.unidentified),
            (runs.any(axis=1) | shape.heading.any(axis=1), Status.boundary),
            (shape.flat > 0, Status.unidentified),
            ((trouble == Trouble.BOUND).any(axis=1) | ended.on_edge, Status.boundary),
        ]
        return first_that_holds(gravest_first, Status.converged)

    def _is_unbounded(self, verified: np.ndarray) -> np.ndarray:
        problem, ended = self.problem, self.ended
        if problem.model.is_bounded and problem.prior is None:
            return np.zeros(problem.sets, bool)
        far = np.where(pick(problem.space.unit, self.sets) > 0, _FAR_ON_A_LINK_SCALE, _FAR)
        overflowed = (np.abs(ended.point - self.found.start) > far * ended.unit).any(axis=1)
        return (ended.outcome == Outcome.SPIKE) | ~verified & overflowed
