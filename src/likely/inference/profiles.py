"""Profile likelihood for the named parameters of a fit: intervals, values, curves and contours."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from likely.errors import LikelyError, listed, warn
from likely.estimation.modes import find_mode, with_finite_tops
from likely.estimation.problem import Problem
from likely.estimation.result import Result
from likely.estimation.solutions import ParameterStatus, Solutions, undetermined
from likely.families.links import Link
from likely.inference.competing_modes import with_competing_modes
from likely.inference.constrained import (
    Constraint,
    LinearConstraint,
    PenalisedConstraint,
    Surface,
    profile_at,
)
from likely.inference.profile_ends import ABOVE_THE_MAXIMUM, EXPONENT_LIMIT, profile_ends
from likely.kernels import numerics
from likely.models.regression_model import RowLikelihood
from likely.optimize import VALUE, Evaluation, Space, maximise, pick
from likely.regression.parameters import function_of_theta
from likely.regression.starts import StartingPoint

# On a link scale this far out, a parameter cannot be told from its limit.
_FAR = 60.0


def fall_for(level: float, df: int | np.ndarray = 1) -> np.ndarray:
    """How far the log-likelihood falls at the ends of an interval."""
    return special.gammaincinv(np.divide(df, 2), level)


def surface_of(problem: Problem, solutions: Solutions, sets: np.ndarray) -> Surface:
    space = _clear_of_spikes(problem, replace(problem.space.take(sets), scale=solutions.scale[sets]))
    objective, tops = with_finite_tops(problem, solutions)
    point, value, point_factor = solutions.point[sets], tops[sets], solutions.point_factor[sets]
    return Surface(
        objective, space, sets, point, value, point_factor, problem.sets == 1 and solutions.several[0]
    )


def _clear_of_spikes(problem: Problem, space: Space) -> Space:
    """Spikes do not count, so a profile stays where the family has none. Bounds or a prior take its place."""
    clear = (
        None
        if problem.prior or not isinstance(problem.likelihood, RowLikelihood)
        else problem.model.clear_of_spikes(space)
    )
    return space if clear is None else clear


def only_surface(result: Result, purpose: str, likelihood: bool = False) -> tuple[Problem, Surface]:
    """The fit's objective; with `likelihood`, that without the prior, and its own maximum."""
    problem, solutions = result.require_source(purpose).solved
    surface = surface_of(problem, solutions, np.zeros(1, int))
    if likelihood and problem.prior is not None:
        space = replace(surface.space, kink_at=None, kink_rate=None)
        with np.errstate(all="ignore"):
            top = maximise(problem.log_likelihood, surface.point, surface.members, space)
        surface = replace(
            surface, objective=problem.log_likelihood, space=space, point=top.point, value=top.value
        )
    return problem, surface


def in_coordinates(
    problem: Problem, surface: Surface, function: Callable[[np.ndarray, np.ndarray], Evaluation]
) -> Callable[[np.ndarray, np.ndarray], Evaluation]:
    """A function of theta and of targets, as one of u."""
    coordinates = problem.coordinates

    def lifted(points: np.ndarray, targets: np.ndarray) -> Evaluation:
        sets = surface.of("members", targets)
        found = function(coordinates.theta(points, sets), targets)
        return found if coordinates.basis is None else found.through(pick(coordinates.basis, sets))

    return lifted


def linear_constraint(problem: Problem, surface: Surface, indices: np.ndarray) -> Constraint:
    """Holds the entries `indices`, (targets, quantities), of theta."""
    return with_competing_modes(_linear(problem, surface, indices), problem, indices)


def _linear(problem: Problem, surface: Surface, indices: np.ndarray) -> LinearConstraint:
    coordinates, size = problem.coordinates, problem.parameters.size
    if coordinates.basis is None:
        return LinearConstraint(surface, np.eye(size)[indices], np.zeros(indices.shape))
    sets = surface.of("members", np.arange(len(indices)))[:, None]
    return LinearConstraint(
        surface, coordinates.basis[sets % len(coordinates.basis), indices], coordinates.origin[0, indices]
    )


def constraint_for(problem: Problem, surface: Surface, position: int, count: int = 1) -> Constraint:
    """`count` targets that all hold the reported parameter at `position`."""
    parameter = problem.parameters.reported[position]
    if parameter.index is not None:
        return linear_constraint(problem, surface, np.full((count, 1), parameter.index))
    function = function_of_theta(parameter.on_link_scale)
    return PenalisedConstraint(
        surface, in_coordinates(problem, surface, lambda theta, _: function(theta)), count
    )


def _end_finder(problem: Problem, surface: Surface, positions: Sequence[int]) -> Constraint:
    """One target for each of these parameters, which are all entries of theta if there are several."""
    if (reported := [problem.parameters.reported[i] for i in positions])[0].index is None:
        return constraint_for(problem, surface, positions[0])
    indices = np.array([[p.index] for p in reported])
    exact = _linear(problem, surface, indices)
    # The rows' ranges may rule a value out, and a penalty then stops at the last that they allow.
    constraint = (
        PenalisedConstraint(surface, exact.values, len(indices))
        if problem.space.inequalities or problem.space.sums
        else exact
    )
    return with_competing_modes(constraint, problem, indices)


def _limits(problem: Problem, space: Space, position: int) -> np.ndarray:
    """How far a parameter can go on its link scale."""
    index, basis = problem.parameters.reported[position].index, problem.coordinates.basis
    if index is None or index in problem.coordinates.rising:
        return np.array([-np.inf, np.inf])
    ends = np.array([end[0, index] for end in space.box()])
    return ends if basis is None or np.isinf(ends).all() else basis[0, index, index] * ends


def profile_intervals(result: Result, positions: Sequence[int], fall: Callable[[int], float]) -> np.ndarray:
    """(positions, 2) on the response scale. `fall(df)` is how far the log-likelihood falls at the ends."""
    problem, surface = only_surface(result, "profile intervals")
    surface, parameters = replace(surface, notable=0.9 * fall(1)), result.parameters
    ends = np.tile([-np.inf, np.inf], (len(parameters.reported), 1))
    with numerics(problem.likelihood.length, parameters.size):
        for group in _batches(result, positions):
            # With several predictors there are several ways to infinity, and the fit has taken only one.
            forks = result.status == "separated" and result.parameter_status[group[0]] != ParameterStatus.NONE
            forks = forks and len(problem.model.predictors) > 1
            ends[group] = _linked_ends(
                result, problem, replace(surface, several=surface.several or forks), group, fall
            )
        return parameters.intervals(ends.T)[list(positions)]


def _batches(result: Result, positions: Sequence[int]) -> Iterator[list[int]]:
    """The parameters to profile together. Those that aliased columns leave wholly open are in none."""
    parameters, size = result.parameters, max(1, 1_000_000 // max(1, result.parameters.size**2))
    theta, irregular = result.theta[None], result.parameter_status != ParameterStatus.NONE
    aliased = (
        undetermined(result.linked_factor, parameters.carry(theta, result.aliasing[None])[0]) & irregular
    )
    sought = [i for i in positions if not aliased[i]]
    yield from ([i] for i in sought if parameters.reported[i].index is None)
    apart = irregular & (result.status == "separated")
    for side in (False, True):
        alike = [i for i in sought if parameters.reported[i].index is not None and apart[i] == side]
        yield from (alike[first : first + size] for first in range(0, len(alike), size))


def _linked_ends(
    result: Result, problem: Problem, surface: Surface, group: list[int], fall: Callable[[int], float]
) -> np.ndarray:
    reported, parameter_status = (
        [result.parameters.reported[i] for i in group],
        result.parameter_status[group],
    )
    limits = np.array([_limits(problem, surface.space, i) for i in group])
    reach = np.where([p.link.unitless for p in reported], EXPONENT_LIMIT, np.inf)[:, None]
    # The end to which an estimate has run is that end.
    linked = np.array([p.link.forward(estimate) for p, estimate in zip(reported, result.estimates[group])])
    reached = np.isin(parameter_status, (ParameterStatus.RUNS_UP, ParameterStatus.RUNS_DOWN))[:, None] & (
        linked[:, None] * [-1, 1] > 0
    )
    falls = np.array(
        [
            fall(2 if p.edge and kind == ParameterStatus.BOUND else 1)
            for p, kind in zip(reported, parameter_status)
        ]
    )
    found = profile_ends(
        _end_finder(problem, surface, group), falls, np.clip(limits, -reach, reach), ~reached
    )
    warn_if_higher(problem, found.higher)
    warn_if_adrift([p.name for p, adrift in zip(reported, found.adrift) if adrift.any()])
    return np.where(np.abs(found.values) >= reach, limits, found.values)


def warn_if_adrift(names: Sequence[str]) -> None:
    if names:
        warn(
            f"The profile of {listed(names)} breaks off before it has fallen far enough, as where the "
            "likelihood has "
            "a spike, so the interval is only a guide. Bounds or a prior on what collapses would settle it."
        )


def warn_if_higher(problem: Problem, point: np.ndarray | None) -> None:
    """A point above the top may only be on the way to a spike, so search from it to see."""
    if point is None:
        return
    with np.errstate(all="ignore"):
        found = find_mode(problem, [StartingPoint(point[None])])
    if (
        found.usable[0]
        and found.value[0] > problem.objective(point[None], np.zeros(1, int), VALUE).value[0] - 1e-6
    ):
        estimates = zip(problem.parameters.reported, problem.parameters.values(found.theta)[0])
        start = {p.name: float(f"{value:.6g}") for p, value in estimates if p.index is not None}
        warn(
            "The profile found a higher maximum than the fit, so neither can be trusted. Fit again with "
            f"start={start}."
        )


def profile_values(
    result: Result, names: Sequence[str], values: np.ndarray, likelihood: bool = True
) -> tuple[np.ndarray, float]:
    """The profile at each row of `values`, which has one column for each name, and the value at its top."""
    problem, surface = only_surface(result, "profile likelihood", likelihood)
    # Contours are drawn along the maximum's own ridge: a search for competing modes at each point would take
    # seconds.
    surface = replace(surface, several=surface.several and (len(names) == 1 or len(values) == 1))
    parameters = result.parameters
    reported = [parameters.named(name) for name in names]
    for parameter in reported:
        if result.parameter_status[parameters.position(parameter.name)] in (
            ParameterStatus.FIXED,
            ParameterStatus.ALIASED,
        ):
            raise LikelyError(f"`{parameter.name}` is not estimated in this fit, so it has no profile.")
    with numerics(problem.likelihood.length, parameters.size):
        at = np.column_stack(
            [p.to_link(column, "the profile", closed=True) for p, column in zip(reported, values.T)]
        )
        limit = np.isinf(at)
        at = np.where(limit, np.copysign(_FAR, at), at)
        constraint = _constraint_of(problem, surface, names, len(at))
        found = profile_at(constraint, np.arange(len(at)), at)
        rise = found.value - surface.value[0]
        if (rise > ABOVE_THE_MAXIMUM).any() and (problem.prior is None or not likelihood):
            warn_if_higher(problem, found.point[np.nanargmax(rise)])
    # Still falling so far out, it falls without end.
    return np.where((limit & (np.abs(found.slope) > 1e-3)).any(axis=1), -np.inf, found.value), float(
        surface.value[0]
    )


def _constraint_of(problem: Problem, surface: Surface, names: Sequence[str], count: int) -> Constraint:
    if len(names) == 1:
        return constraint_for(problem, surface, problem.parameters.position(names[0]), count)
    indices = [problem.parameters.direct(name, "a joint profile").index or 0 for name in names]
    if len(set(indices)) < len(indices):
        raise LikelyError("These parameters determine each other: give one of them.")
    return linear_constraint(problem, surface, np.tile(indices, (count, 1)))


def loglik_at(result: Result, values: Mapping[str, float]) -> tuple[float, float]:
    """The log-likelihood with these parameters set and the rest profiled out, and its maximum."""
    if values:
        found, top = profile_values(result, list(values), np.array([list(values.values())], float))
        return float(found[0]), top
    problem, surface = only_surface(result, "likelihood", True)
    with np.errstate(all="ignore"):
        top = float(problem.log_likelihood(surface.point, surface.members, VALUE).value[0])
    return top, top


@dataclass(frozen=True, eq=False, repr=False)
class ProfileGrid:
    """The profile over one parameter or two. `loglik` has one axis for each, along `values`."""

    result: Result
    names: tuple[str, ...]
    values: tuple[np.ndarray, ...]
    loglik: np.ndarray
    top: float

    @property
    def relative(self) -> np.ndarray:
        """The likelihood as a share of its maximum."""
        return np.exp(np.minimum(self.loglik - self.top, 0.0))

    def support(self, ratio: float = 8.0) -> tuple[float, float]:
        """The values of the first parameter whose likelihood is within a factor `ratio` of the maximum."""
        if not ratio > 1:
            raise LikelyError(
                f"`ratio` is how many times less likely the ends are, so above 1; it is {ratio!r}."
            )
        position = self.result.parameters.position(self.names[0])
        return tuple(profile_intervals(self.result, [position], lambda _: math.log(ratio))[0].tolist())

    def cutoff(self, level: float = 0.95) -> float:
        """The log-likelihood that bounds the confidence interval, or for two parameters the joint region."""
        edges = sum(self.result.parameters.named(name).edge for name in self.names)
        return self.top - float(fall_for(level, len(self.names) + edges))


def profile_grid(result: Result, names: Sequence[str], points: int | None) -> ProfileGrid:
    """A grid that spans the 99.9% intervals, evenly on the link scale."""
    if not 1 <= len(names) <= 2:
        raise LikelyError("A profile is of one parameter, or of two for contours.")
    points = points or (81 if len(names) == 1 else 31)
    if not 3 <= points <= 1_000_000 ** (1 / len(names)):
        raise LikelyError("A profile's grid has from 3 points a side to 1,000,000 in all.")
    parameters = result.parameters
    positions = [parameters.position(name) for name in names]
    wide = profile_intervals(result, positions, lambda df: float(fall_for(0.999, df)))
    narrow = profile_intervals(result, positions, lambda _: 0.5) if not np.isfinite(wide).all() else wide
    with np.errstate(all="ignore"):
        centres = parameters.linked(result.theta[None])[0]
        axes = [
            _axis(parameters.reported[i].link, centres[i], far, near, points)
            for i, far, near in zip(positions, wide, narrow)
        ]
    grid = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
    loglik, top = profile_values(result, names, grid.reshape(-1, len(names)), likelihood=False)
    return ProfileGrid(
        result,
        tuple(parameters.names[i] for i in positions),
        tuple(axes),
        loglik.reshape(grid.shape[:-1]),
        top,
    )


def _axis(link: Link, centre: float, wide: np.ndarray, narrow: np.ndarray, points: int) -> np.ndarray:
    forward, inverse = link.forward, link.inverse
    ends, near = np.sort(forward(wide)), np.sort(forward(narrow))
    # An open end is drawn as far beyond the nearest known point as the other side takes to fall.
    known = [value for value in (*ends, *near) if np.isfinite(value)] or [centre]
    reach = max(2 * (max(known) - min(known)), 3.0 if len(known) < 2 or link.unitless else 0.0)
    low, high = np.where(np.isfinite(ends), ends, [min(known) - reach, max(known) + reach])
    return np.sort(inverse(np.linspace(low, high, points)))
