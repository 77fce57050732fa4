"""A fit's likelihood with some of its named parameters held at chosen values."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from likely.errors import LikelyError, listed, warn
from likely.estimation.modes import find_mode, with_finite_tops
from likely.estimation.problem import Problem
from likely.estimation.result import Result
from likely.estimation.solutions import ParameterStatus, Solutions
from likely.inference.competing_modes import with_competing_modes
from likely.inference.constrained import (
    Constraint,
    LinearConstraint,
    PenalisedConstraint,
    Surface,
    profile_at,
)
from likely.inference.profile_ends import ABOVE_THE_MAXIMUM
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
    result.require_likelihood(purpose)
    if result.is_loaded and result.usable and purpose == "profile intervals":
        raise LikelyError(
            f"A loaded fit holds no rows, so it gives no {purpose} but the summary's.",
            'Give method="wald", or fit the model to the data again.',
        )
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
    return holding(problem, surface, (indices[:, :, None] == np.arange(problem.parameters.size)) * 1.0)


def holding(problem: Problem, surface: Surface, forms: np.ndarray) -> LinearConstraint:
    """Holds linear forms of theta, (targets, quantities, size)."""
    coordinates = problem.coordinates
    if coordinates.basis is None:
        return LinearConstraint(surface, forms, np.zeros(forms.shape[:2]))
    basis = pick(coordinates.basis, surface.of("members", np.arange(len(forms))))
    return LinearConstraint(surface, forms @ basis, forms @ coordinates.origin[0])


def constraint_for(problem: Problem, surface: Surface, position: int, count: int = 1) -> Constraint:
    """`count` targets that all hold the reported parameter at `position`."""
    parameter = problem.parameters.reported[position]
    if parameter.index is not None:
        return linear_constraint(problem, surface, np.full((count, 1), parameter.index))
    function = function_of_theta(parameter.on_link_scale)
    return PenalisedConstraint(
        surface, [in_coordinates(problem, surface, lambda theta, _: function(theta))], count
    )


def warn_if_adrift(names: Sequence[str]) -> None:
    if names:
        warn(
            f"The profile of {listed(names)} breaks off before it has fallen far enough, as where the "
            "likelihood has a spike, so the interval is only a guide. Bounds or a prior on what collapses "
            "would settle it."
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
