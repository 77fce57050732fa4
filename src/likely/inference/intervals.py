"""Confidence intervals for a fit's parameters."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from likely.errors import LikelyError, listed, unknown
from likely.estimation.result import Result
from likely.estimation.source import Remembered
from likely.inference.profiles import fall_for, profile_intervals
from likely.inference.references import ChiSquare
from likely.models.partitioned import Partitions
from likely.models.protocols import NoRows

METHODS = ("profile", "wald", "bootstrap")
# With more parameters than this, each profile interval is worked out when it is asked for.
_AT_ONCE = 60
# Rows times parameters squared, up to which a summary can afford profile intervals.
_SUMMARY_WORK = 3e7
# On a log or logit scale, a Wald interval never reaches a bound, although one this near may not be rejected.
_ERRORS_FROM_A_BOUND = 3.0

Interval = tuple[float, float]


def checked_method(result: Result, method: str | None, options: Mapping[str, object]) -> str:
    """Profile intervals by default, but robust errors mean that the likelihood's shape is not trusted."""
    if options and method != "bootstrap":
        raise LikelyError(f'{listed(options)} can only be given with method="bootstrap".')
    if method is None:
        return "profile" if result.sandwich is None else "wald"
    if method not in METHODS:
        raise unknown("interval method", method, METHODS)
    if method == "profile" and result.sandwich is not None:
        raise LikelyError(
            'Profile intervals assume that the model is right, so a robust fit uses method="wald".'
        )
    return method


def wald_ends(linked: np.ndarray, errors: np.ndarray, level: float) -> np.ndarray:
    """(2, ...) on the link scale, where the ends cannot leave the range."""
    return linked + np.multiply.outer([-1.0, 1.0], math.sqrt(ChiSquare(1).critical(1 - level)) * errors)


def wald_intervals(result: Result, level: float) -> np.ndarray:
    parameters = result.parameters
    with np.errstate(all="ignore"):
        errors = np.where(np.isnan(result.errors), np.nan, np.linalg.norm(result.linked_factor, axis=1))
        ends = wald_ends(parameters.linked(result.theta[None])[0], errors, level)
        return parameters.intervals(ends)[result.free]


class _OnDemand(Mapping[str, Interval]):
    def __init__(self, result: Result, level: float) -> None:
        self._result, self._level = result, level
        self._found: dict[str, Interval] = {}

    def __getitem__(self, name: str) -> Interval:
        self._result.params[name]  # a KeyError with a suggestion
        if name not in self._found:
            position = self._result.parameters.position(name)
            self._found[name] = tuple(_profile(self._result, [position], self._level)[0].tolist())
        return self._found[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._result.params)

    def __len__(self) -> int:
        return len(self._result.params)

    def __repr__(self) -> str:
        return f"<{len(self)} profile intervals, each worked out when it is asked for>"


def _profile(result: Result, positions: Sequence[int], level: float) -> np.ndarray:
    return profile_intervals(result, positions, lambda df: float(fall_for(level, df)))


def confint(result: Result, level: float, method: str) -> Mapping[str, Interval]:
    """Profile or Wald intervals by name."""
    result.require_maximum("intervals")
    if method == "wald" or not len(result.free):
        ends = wald_intervals(result, level)
    elif (
        level == 0.95
        and isinstance(saved := result.source, Remembered)
        and saved.interval_method == "profile"
    ):
        ends = saved.intervals
    elif len(result.free) > _AT_ONCE:
        result.require_source("profile intervals")
        return _OnDemand(result, level)
    else:
        ends = _profile(result, result.free.tolist(), level)
    return result.by_name(list(map(tuple, ends.tolist())))


def summary_method(result: Result) -> str:
    """Profile intervals where they come at once. Size decides, never a clock, so a summary repeats."""
    source = result.source
    if isinstance(source, Remembered):
        return source.interval_method
    if result.sandwich is not None or len(result.free) > _AT_ONCE:
        return "wald"
    if isinstance(source.data, Partitions | NoRows):
        return "wald"  # each pass over a table in parts waits on a scheduler or a disk
    problem, solutions = source.solved
    # Competing modes and limits make each end many times the work. Near a bound it is work that must be done.
    hard = (solutions.several[0] and source.rows is not None) or result.status != "converged"
    work = problem.likelihood.cost * len(result.free) ** 2 * (100 if hard and not near_a_bound(result) else 1)
    return "profile" if work <= _SUMMARY_WORK else "wald"


def near_a_bound(result: Result) -> list[str]:
    """The parameters whose Wald intervals leave out an end of their range that the data may allow."""
    return [
        p.name
        for p, estimate, error in zip(result.parameters.reported, result.estimates, result.errors)
        if p.link.unitless
        and result.model.may_be_on_bound(p.name)
        and min(estimate - p.lower, p.upper - estimate) < _ERRORS_FROM_A_BOUND * error
    ]
