"""Intervals and p-values of a fit's parameters, from their profiles."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from likely.estimation.problem import Problem
from likely.estimation.result import Result
from likely.estimation.solutions import ParameterStatus, undetermined
from likely.inference.competing_modes import with_competing_modes
from likely.inference.constrained import Constraint, PenalisedConstraint, Surface
from likely.inference.methods import Method
from likely.inference.profile_ends import EXPONENT_LIMIT
from likely.inference.profiles import (
    _linear,
    constraint_for,
    fall_for,
    only_surface,
    warn_if_adrift,
    warn_if_higher,
)
from likely.inference.references import Confidence
from likely.inference.signed_roots import SignedRoots, Theory
from likely.kernels import numerics
from likely.optimize import Space

# Competing modes are sought wherever a profile has made this share of the fall that ends an interval.
_NOTABLE = 0.9


class ParameterProfiles:
    """Of the reported parameters at `positions`. Those that aliased columns leave wholly open have none."""

    def __init__(self, result: Result, positions: Sequence[int], method: Method) -> None:
        self.result, self.positions = result, list(positions)
        self.problem, self._surface = only_surface(result, "profile intervals")
        self._theory = Theory(*result.require_source("profile intervals").solved, method)
        self._found: dict[tuple[int, ...], SignedRoots] = {}

    def _signed_roots(self, group: list[int], fall: float) -> SignedRoots:
        if tuple(group) not in self._found:
            result, statuses = self.result, self.result.parameter_status[group]
            # With several predictors there are several ways to infinity, and the fit has taken only one.
            forks = result.status == "separated" and statuses[0] != ParameterStatus.NONE
            several = self._surface.several or (forks and len(result.model.predictors) > 1)
            surface = replace(self._surface, several=several, notable=_NOTABLE * fall)
            edges = np.array([result.parameters.reported[i].edge for i in group])
            self._found[tuple(group)] = self._theory.signed_roots(
                _end_finder(self.problem, surface, group),
                edges & (statuses == ParameterStatus.BOUND),
                of_variance=bool(_is_variance(result)[group[0]]),
            )
        return self._found[tuple(group)]

    @property
    def uncorrected(self) -> list[str]:
        """Among those profiled so far, the names of those whose correction was called for and not formed."""
        return [
            self.result.parameters.names[position]
            for group, found in self._found.items()
            for i, position in enumerate(group)
            if self._theory.method == Method.CORRECTED
            and not (found.correction and found.correction.formed[i])
        ]

    def intervals(self, confidence: Confidence) -> np.ndarray:
        """(positions, 2) on the response scale."""
        fall = float(fall_for(max(1 - 2 * max(confidence.tails), 0.0)))
        return self._intervals(lambda roots: roots.at_ends(confidence), fall)

    def within(self, fall: float) -> np.ndarray:
        """Where the log-likelihood has fallen by so much."""
        root = math.sqrt(2 * fall)
        return self._intervals(lambda roots: np.tile([-root, root], (len(roots.end_of_support), 1)), fall)

    def _intervals(self, goals: Callable[[SignedRoots], np.ndarray], fall: float) -> np.ndarray:
        parameters = self.result.parameters
        ends = np.tile([-np.inf, np.inf], (len(parameters.reported), 1))
        with numerics(self.problem.likelihood.length, parameters.size):
            for group in _batches(self.result, self.positions):
                roots = self._signed_roots(group, fall)
                ends[group] = self._linked_ends(group, roots, goals(roots))
            return parameters.intervals(ends.T)[self.positions]

    def _linked_ends(self, group: list[int], roots: SignedRoots, goals: np.ndarray) -> np.ndarray:
        result, space = self.result, self._surface.space
        reported = [result.parameters.reported[i] for i in group]
        limits = np.array([_limits(self.problem, space, i) for i in group])
        reach = np.where([p.link.unitless for p in reported], EXPONENT_LIMIT, np.inf)[:, None]
        # The end to which an estimate has run is that end.
        linked = np.array(
            [p.link.forward(estimate) for p, estimate in zip(reported, result.estimates[group])]
        )
        runs = np.isin(result.parameter_status[group], (ParameterStatus.RUNS_UP, ParameterStatus.RUNS_DOWN))
        found = roots.ends(
            goals, np.clip(limits, -reach, reach), runs[:, None] & (linked[:, None] * [-1, 1] > 0)
        )
        warn_if_higher(self.problem, found.higher)
        warn_if_adrift([p.name for p, adrift in zip(reported, found.adrift) if adrift.any()])
        return np.where(np.abs(found.values) >= reach, np.copysign(np.inf, found.values), found.values)

    def pvalues(self, tested: np.ndarray) -> np.ndarray:
        """Against 0, for those of the reported parameters that are `tested`."""
        parameters = self.result.parameters
        found = np.full(len(parameters.reported), np.nan)
        with numerics(self.problem.likelihood.length, parameters.size):
            for group in _batches(self.result, self.positions):
                if tested[group].any():
                    roots = self._signed_roots(group, float(fall_for(0.95)))
                    nulls = np.array([parameters.reported[i].link.forward(np.float64(0)) for i in group])
                    found[group] = roots.pvalues(np.where(tested[group], nulls, np.nan))
        return found[self.positions]


def _is_variance(result: Result) -> np.ndarray:
    """Which of the reported parameters is the variance of a least squares fit."""
    dispersion = None if result.ml is None else result.model.variance_parameter
    return np.array(
        [dispersion is not None and p.index == dispersion.entry for p in result.parameters.reported]
    )


def _end_finder(problem: Problem, surface: Surface, positions: Sequence[int]) -> Constraint:
    """One target for each of these parameters, which are all entries of theta if there are several."""
    if (reported := [problem.parameters.reported[i] for i in positions])[0].index is None:
        return constraint_for(problem, surface, positions[0])
    indices = np.array([[p.index] for p in reported])
    exact = _linear(problem, surface, indices)
    # The rows' ranges may rule a value out, and a penalty then stops at the last that they allow.
    constraint = (
        PenalisedConstraint(surface, [exact.values], len(indices))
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


def _batches(result: Result, positions: Sequence[int]) -> Iterator[list[int]]:
    """The parameters to profile together. Those that aliased columns leave wholly open are in none."""
    parameters, size = result.parameters, max(1, 1_000_000 // max(1, result.parameters.size**2))
    theta, irregular = result.theta[None], result.parameter_status != ParameterStatus.NONE
    aliased = (
        undetermined(result.linked_factor, parameters.carry(theta, result.aliasing[None])[0]) & irregular
    )
    sought = [i for i in positions if not aliased[i]]
    yield from ([i] for i in sought if parameters.reported[i].index is None)
    apart = irregular & (result.status == "separated") | _is_variance(result)
    for side in (False, True):
        alike = [i for i in sought if parameters.reported[i].index is not None and apart[i] == side]
        yield from (alike[first : first + size] for first in range(0, len(alike), size))
