"""The verdict on each set's search, in terms of the reported parameters."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import ArrayLike

from likely.estimation.problem import Problem
from likely.estimation.search import Found
from likely.estimation.separation import sides_of_coefficients
from likely.families.parts import Limit
from likely.optimize import VALUE, Batch, Outcome, apply, pick
from likely.optimize.batch import first_that_holds
from likely.optimize.diagnosis import nonzero_first
from likely.optimize.tolerances import LEAST_SLACK, RISE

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


class ParameterStatus(IntEnum):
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
    """One entry for each set. `point`, `scale` and `point_factor` are in the optimiser's coordinates.

    `theta` is always finite: where a top is infinitely far away it is a point too far out to tell from
    it, and `estimates` hold the limits. The covariance of theta is `cov_factor @ cov_factor.T`. Along the
    non-zero columns of `null_directions`, the usual theory says nothing.
    """

    point: np.ndarray
    scale: np.ndarray
    point_factor: np.ndarray
    theta: np.ndarray
    cov_factor: np.ndarray
    null_directions: np.ndarray
    estimates: np.ndarray
    se: np.ndarray
    parameter_status: np.ndarray
    value: np.ndarray
    loglik: np.ndarray
    k: np.ndarray
    status: np.ndarray
    spiked: np.ndarray
    several: np.ndarray  # whether the model may have several maxima
    residual_df: np.ndarray  # infinite, unless the errors come from a sum of squares
    ml_theta: np.ndarray  # with `ml_cov_factor`, as they were before any allowance for that
    ml_cov_factor: np.ndarray
    restricted_loglik: np.ndarray  # NaN, unless variances of groups are by REML
    variance_slopes: np.ndarray  # as in `Sensitivity`; empty, unless the errors have Satterthwaite's df

    @property
    def usable(self) -> np.ndarray:
        return self.status < Status.unbounded

    def is_above(self, other: Solutions) -> np.ndarray:
        """Whether each is a maximum, where the other is a lower one or none."""
        return self.usable & ~(other.usable & (other.value > self.value - RISE))


def undetermined(point_factor: np.ndarray, null_directions: np.ndarray) -> np.ndarray:
    """Whether quantities change along a level direction, given their changes along `cov_factor` and
    `null_directions`."""
    return np.linalg.norm(null_directions, axis=-1) > _LEAK * np.linalg.norm(point_factor, axis=-1)


def conclude(problem: Problem, found: Found) -> Solutions:
    ended, shape, parameters, coordinates = found.best, found.shape, problem.parameters, problem.coordinates
    sets = np.arange(problem.sets)
    theta = coordinates.theta(ended.point, sets)
    cov_factor, linked = coordinates.carry(shape.cov_factor, sets), parameters.linked(theta)
    point_factor = parameters.carry(theta, cov_factor)
    se = np.sqrt(np.vecdot(point_factor, point_factor)) * np.abs(parameters.slopes(linked))
    solutions = Solutions(
        point=ended.point,
        scale=found.scale,
        point_factor=shape.cov_factor,
        theta=theta,
        cov_factor=cov_factor,
        null_directions=shape.null_directions,
        estimates=parameters.response_scale(linked),
        se=se,
        parameter_status=np.zeros(se.shape, np.int8),
        value=ended.value,
        loglik=ended.value
        if problem.prior is None
        else problem.log_likelihood(ended.point, sets, VALUE).value,
        k=parameters.size - coordinates.is_fixed.sum(axis=1) - shape.flat,
        status=np.zeros(problem.sets, np.int8),
        spiked=found.spiked,
        several=np.full(problem.sets, len(found.candidates) > 1),
        residual_df=np.full(problem.sets, np.inf),
        ml_theta=theta,
        ml_cov_factor=cov_factor,
        restricted_loglik=np.full(problem.sets, np.nan),
        variance_slopes=np.zeros((problem.sets, 0, 0, 0)),
    )
    stopped = coordinates.aliased.any() or (ended.active & ~coordinates.is_fixed).any()
    if (
        stopped
        or ended.outcome.any()
        or not shape.concave.all()
        or shape.null_directions.any()
        or ended.on_edge.any()
    ):
        _Irregular(problem, found, solutions).describe()
    elif coordinates.is_fixed.any():
        fixed = np.broadcast_to(parameters.of_entries(coordinates.is_fixed), se.shape)
        se[fixed], solutions.parameter_status[fixed] = np.nan, ParameterStatus.FIXED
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
        null_directions, off_edges = (
            self._null_directions(),
            self.coordinates.carry(self.shape.off_edges, self.sets),
        )
        point_factor = parameters.carry(self.theta, solutions.cov_factor)
        level, on_edge = (
            undetermined(point_factor, parameters.carry(self.theta, way))
            for way in (null_directions, off_edges)
        )
        held = np.zeros_like(on_edge)
        if self.problem.model.has_joint_bounds:
            # As on any bound, only what cannot move along it loses its error.
            held = ~undetermined(parameters.carry(self.theta, off_edges), point_factor)
            on_edge, off_edges = np.zeros_like(on_edge), 0 * off_edges
        runs = self._sides_of_infinity()
        parameter_status = self._parameter_status(
            level, on_edge, runs, held & ~level & self.ended.on_edge[:, None]
        )
        status = self._status(parameter_status, runs != 0)
        lost = status >= Status.unbounded
        parameter_status[lost] = np.where(
            self._reported(self.coordinates.is_fixed), parameter_status, ParameterStatus.NO_MAXIMUM
        )[lost]

        limits = parameters.response_scale(np.where(runs != 0, runs * np.inf, parameters.linked(self.theta)))
        for end in np.transpose([(p.lower, p.upper) for p in parameters.reported]):
            limits = np.where(held & (np.abs(limits - end) < LEAST_SLACK), end, limits)
        solutions.estimates = np.where(parameter_status == ParameterStatus.ALIASED, np.nan, limits)
        solutions.se = np.where(parameter_status == ParameterStatus.NONE, solutions.se, np.nan)
        solutions.parameter_status, solutions.status = (
            parameter_status.astype(np.int8),
            status.astype(np.int8),
        )
        solutions.loglik = np.select([status == Status.unbounded, lost], [np.inf, np.nan], solutions.loglik)
        solutions.null_directions = nonzero_first(
            np.concatenate([null_directions, off_edges, self._ends_of_the_support()], axis=2)
        )

    def _reported(self, entries: np.ndarray) -> np.ndarray:
        return self.parameters.of_entries(np.broadcast_to(entries, self.theta.shape))

    def _changes(self, directions: np.ndarray) -> np.ndarray:
        """Of the reported parameters on their link scales, along directions of u."""
        return self.parameters.carry(self.theta, self.coordinates.carry(directions, self.sets))

    def _null_directions(self) -> np.ndarray:
        """The directions of theta in which the objective is level."""
        level = self.shape.null_directions + self._out_to_limits() + self._become_edges()
        parts = [self.coordinates.carry(level, self.sets)]
        if self.coordinates.null is not None:
            parts.append(self.coordinates.null * self._scales_of_predictors()[:, None, :])
        return np.concatenate(parts, axis=2)

    def _scales_of_predictors(self) -> np.ndarray:
        """For each entry of theta, a unit step in the predictor that it belongs to."""
        units = np.where(self.coordinates.is_fixed, 0.0, self.ended.scale)
        for predictor in self.problem.model.predictors:
            units[:, predictor.entries] = units[:, predictor.entries].max(axis=1, keepdims=True)
        return np.where(units > 0, units, 1.0)

    def _out_to_limits(self) -> np.ndarray:
        """A pinned limit is a level direction too: the way in which the others would follow it further
        out."""
        ended, directions = self.ended, np.zeros(self.shape.null_directions.shape)
        for origin, candidate in enumerate(self.found.candidates):
            if candidate.limit is not None and (sets := (self.found.origin == origin) & ended.settled).any():
                j, cov_factor = candidate.pinned, self.shape.cov_factor[sets]
                self.at_limit[sets, j] = side = np.sign(ended.point[sets, j])
                self._go_along(candidate.limit, sets)
                follow = apply(cov_factor @ cov_factor.mT, ended.hessian[sets, :, j])
                follow[:, j] = 1.0
                linked = self.problem.space.scale[0, j] > 0
                stride = ended.scale[sets, j] if linked else np.abs(ended.point[sets, j])
                directions[sets, :, j] = follow * (side * stride)[:, None]
        return directions

    def _go_along(self, limit: Limit, sets: np.ndarray) -> None:
        for name, end in limit.along:
            if name in self.parameters.positions and (other := self.parameters.named(name)).column is None:
                self.at_limit[sets, other.index] = np.sign(other.link.forward(end))

    def _become_edges(self) -> np.ndarray:
        """What a limit holds far tighter than an ordinary start did has become an end of the support."""
        limited = ((self.at_limit != 0) | (self.shape.recession != 0)).any(axis=1, keepdims=True)
        errors = (
            np.linalg.norm(self.shape.cov_factor, axis=2) * np.sqrt(self.problem.space.observations)[:, None]
        )
        tight = limited & (errors > 0) & (errors < _TIGHT * self.found.scale)
        if not any(limit.sharp for limit in self.problem.model.limits):
            tight &= ~(self.problem.space.scale > 0)
        return np.eye(self.parameters.size) * (tight * self.found.scale)[:, None, :]

    def _ends_of_the_support(self) -> np.ndarray:
        edges = np.zeros(self.parameters.size, bool)
        edges[[p.index or 0 for p in self.parameters.reported if p.edge]] = True
        return np.eye(self.parameters.size) * (self.ended.active * edges * self.ended.scale)[:, None, :]

    def _sides_of_infinity(self) -> np.ndarray:
        """1 or -1 for each parameter that runs to an end of its link scale, and 0 for those that do not.

        NaN marks a coefficient of a separated fit that might as well take any value.
        """
        pinned = self._reported(self.at_limit > 0) * 1.0 - self._reported(self.at_limit < 0)
        if not self.shape.recession.any():
            return pinned
        level = undetermined(self._changes(self.shape.cov_factor), self._changes(self.shape.null_directions))
        pace = self._changes(self.shape.recession[:, :, None])[:, :, 0] * level
        units = self._changes(np.eye(self.parameters.size) * self.ended.scale[:, None, :])
        # A location or an angle that merely wanders while a scale collapses goes nowhere.
        angles = np.isin(self.parameters.names, self.problem.model.angles)
        runs = np.sign(pace) * (np.abs(pace) >= np.linalg.norm(units, axis=2)) * ~angles
        coefficients = level & self.is_coefficient & self.shape.recession.any(axis=1, keepdims=True)
        if coefficients.any():
            runs = np.where(
                coefficients, sides_of_coefficients(self.problem, self.found, pace, coefficients), runs
            )
        return np.where(pinned != 0, pinned, runs)

    def _parameter_status(
        self, level: np.ndarray, on_edge: np.ndarray, runs: np.ndarray, held: np.ndarray
    ) -> np.ndarray:
        ended, space = self.ended, self.problem.space
        is_fixed = self._reported(self.coordinates.is_fixed)
        active = self._reported(ended.active & (self.at_limit == 0))
        on_kink = (ended.point == space.kink_at) & (space.kink_rate is not None and space.kink_rate > 0)
        rising = runs * np.where(self.parameters.slopes(0 * runs) < 0, -1, 1)
        kinds = {
            ParameterStatus.ALIASED: self._reported(self.coordinates.aliased),
            ParameterStatus.FIXED: is_fixed,
            ParameterStatus.ZEROED: active & self._reported(on_kink),
            ParameterStatus.BOUND: active | held,
            ParameterStatus.RUNS_UP: rising > 0,
            ParameterStatus.RUNS_DOWN: rising < 0,
            ParameterStatus.LOOSE: level,
            ParameterStatus.ON_EDGE: on_edge,
        }
        return np.select(list(kinds.values()), list(kinds))

    def _status(self, parameter_status: np.ndarray, runs: np.ndarray) -> np.ndarray:
        ended, shape = self.ended, self.shape
        verified = ended.settled & shape.concave
        gravest_first: list[tuple[ArrayLike, Status]] = [
            (self._is_unbounded(verified), Status.unbounded),
            (~verified, Status.failed),
            ((runs & self.is_coefficient).any(axis=1), Status.separated),
            ((parameter_status == ParameterStatus.ALIASED).any(axis=1), Status.unidentified),
            (runs.any(axis=1) | shape.recession.any(axis=1), Status.boundary),
            (shape.flat > 0, Status.unidentified),
            ((parameter_status == ParameterStatus.BOUND).any(axis=1) | ended.on_edge, Status.boundary),
        ]
        return first_that_holds(gravest_first, Status.converged)

    def _is_unbounded(self, verified: np.ndarray) -> np.ndarray:
        problem, ended = self.problem, self.ended
        if problem.model.is_bounded and problem.prior is None:
            return np.zeros(problem.sets, bool)
        far = np.where(pick(problem.space.scale, self.sets) > 0, _FAR_ON_A_LINK_SCALE, _FAR)
        overflowed = (np.abs(ended.point - self.found.start) > far * ended.scale).any(axis=1)
        return (ended.outcome == Outcome.SPIKE) | ~verified & overflowed
