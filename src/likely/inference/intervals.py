"""Confidence intervals and p-values of a fit's parameters."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TypeVar

import numpy as np
from scipy import special

from likely.estimation.result import Result
from likely.estimation.solutions import ParameterStatus
from likely.estimation.source import Remembered
from likely.inference.methods import Method, default_method, quick_method
from likely.inference.parameter_profiles import ParameterProfiles
from likely.inference.references import Confidence, FRatio
from likely.models.partitioned import Partitions
from likely.models.protocols import NoRows
from likely.regression.parameters import Parameters
from likely.types import Numbers

# With more parameters than this, each profile is worked out when it is asked for.
_AT_ONCE = 60
# Rows times parameters squared, up to which a summary can afford profile intervals.
_SUMMARY_WORK = 3e7
# On a log or logit scale, a Wald interval never reaches a bound, although one this near may not be rejected.
_ERRORS_FROM_A_BOUND = 3.0
SAVED_CONFIDENCE = Confidence(0.95)

Interval = tuple[float, float]
Item = TypeVar("Item")


def wald_ends(
    linked: np.ndarray, errors: np.ndarray, confidence: Confidence, df: Numbers = math.inf
) -> np.ndarray:
    """(2, ...) on the link scale, where the ends cannot leave the range."""
    roots = np.moveaxis(confidence.roots(FRatio(1, df)), -1, 0)
    roots = roots if np.ndim(df) else roots.reshape(2, *[1] * np.ndim(linked))
    return np.where(np.isinf(roots), roots, linked + roots * errors)


def wald_pvalues(differences: np.ndarray, errors: np.ndarray, df: Numbers) -> np.ndarray:
    return FRatio(1, df).pvalue((differences / errors) ** 2)


class ParameterInference:
    """By one `method`, for the reported parameters at `positions`."""

    def __init__(self, result: Result, method: Method, positions: Sequence[int] | None = None) -> None:
        result.require_maximum("intervals")
        self.result, self.method = result.large_sample if method == Method.WALD else result, method
        self.positions = result.free.tolist() if positions is None else list(positions)

    @cached_property
    def profiles(self) -> ParameterProfiles:
        if self.method == Method.SATTERTHWAITE:
            return ParameterProfiles(self.result.restricted, self.positions, Method.PROFILE)
        return ParameterProfiles(self.result, self.positions, self.method)

    def _in_two_ways(self, work: Callable[[ParameterInference], np.ndarray]) -> np.ndarray | None:
        """With Satterthwaite's method, if there are coefficients: those by t, and the rest by their
        profiles."""
        if (
            self.method != Method.SATTERTHWAITE
            or not (by_t := has_t_statistic(self.result.parameters)[self.positions]).any()
        ):
            return None
        found, positions = (
            work(ParameterInference(self.result, Method.T, self.positions)),
            np.array(self.positions),
        )
        if not by_t.all():
            found[~by_t] = work(ParameterInference(self.result, self.method, positions[~by_t].tolist()))
        return found

    @property
    def uncorrected(self) -> list[str]:
        """The parameters whose correction was called for, and could not be formed."""
        return self.profiles.uncorrected

    @cached_property
    def _linked(self) -> tuple[np.ndarray, np.ndarray]:
        """The estimates and their errors on the link scale."""
        result = self.result
        errors = np.where(np.isnan(result.errors), np.nan, np.linalg.norm(result.linked_factor, axis=1))
        return result.parameters.linked(result.theta[None])[0], errors

    def _among_free(self, saved: np.ndarray) -> np.ndarray:
        return saved[np.searchsorted(self.result.free, self.positions)]

    def intervals(self, confidence: Confidence) -> np.ndarray:
        """(positions, 2) on the response scale."""
        result, source = self.result, self.result.source
        if not self.positions:
            return np.zeros((0, 2))
        if (found := self._in_two_ways(lambda some: some.intervals(confidence))) is not None:
            return found
        if self.method.profiles:
            if (
                isinstance(source, Remembered)
                and confidence == SAVED_CONFIDENCE
                and self.method in source.intervals
            ):
                return self._among_free(source.intervals[self.method])
            return self.profiles.intervals(confidence)
        with np.errstate(all="ignore"):
            ends = wald_ends(*self._linked, confidence, result.reported_df)
            if self.method != Method.WALD and result.sandwich is None:
                _put_variance(result, confidence, ends)
            if self.method == Method.EXACT:
                ends[:, np.isnan(result.errors)] = [[-np.inf], [np.inf]]
            return result.parameters.intervals(ends)[self.positions]

    def pvalues(self, tested: np.ndarray) -> np.ndarray:
        """Against 0, for those of the reported parameters that are `tested`."""
        result, source = self.result, self.result.source
        if not tested[self.positions].any():
            return np.full(len(self.positions), np.nan)
        if (found := self._in_two_ways(lambda some: some.pvalues(tested))) is not None:
            return found
        if self.method.profiles:
            if isinstance(source, Remembered) and self.method in source.pvalues:
                return np.where(tested[self.positions], self._among_free(source.pvalues[self.method]), np.nan)
            return self.profiles.pvalues(tested)
        with np.errstate(all="ignore"):
            nulls = np.array([p.link.forward(np.float64(0)) for p in result.parameters.reported])
            linked, errors = self._linked
            found = wald_pvalues(linked - nulls, errors, result.reported_df)
        return np.where(tested, found, np.nan)[self.positions]


def _put_variance(result: Result, confidence: Confidence, ends: np.ndarray) -> None:
    if (dispersion := result.model.variance_parameter) is None:
        return
    position = result.parameters.position_of_entry(dispersion.entry)
    if math.isinf(df := result.reported_df[position]):
        return
    unbiased = result.theta[dispersion.entry]
    if result.ml is not None:
        unbiased = result.ml.theta[dispersion.entry] + np.log1p((result.k - 1) / df) / dispersion.power
    ends[:, position] = variance_ends(unbiased, df, dispersion.power, confidence)


def variance_ends(unbiased: Numbers, df: Numbers, power: float, confidence: Confidence) -> np.ndarray:
    """On the log scale of a parameter whose `power` is a variance. A sum of squares over that is
    chi-square."""
    below, above = confidence.tails
    quantiles = 2 * np.array([special.gammainccinv(df / 2, below), special.gammaincinv(df / 2, above)])
    return unbiased + np.log(df / quantiles) / power


def has_t_statistic(parameters: Parameters) -> np.ndarray:
    """Which of the reported parameters Satterthwaite's method judges by their errors."""
    return np.array([p.owner == "mu" for p in parameters.reported], bool)


def may_be_zero(result: Result) -> np.ndarray:
    """Which of the reported parameters have a test against 0. With a prior, none has."""
    inside = np.array([p.lower < 0 < p.upper and not p.edge for p in result.parameters.reported], bool)
    return inside & (result.parameter_status != ParameterStatus.FIXED) & (result.logpost is None)


class _OnDemand(Mapping[str, Item]):
    """Positions that are `together` are worked out as one batch."""

    def __init__(
        self, result: Result, work: Callable[[Sequence[int]], list[Item]], together: Sequence[list[int]] = ()
    ) -> None:
        self._result, self._work, self._together = result, work, together
        self._found: dict[int, Item] = {}

    def __getitem__(self, name: str) -> Item:
        self._result.params[name]  # a KeyError with a suggestion
        if name not in self._result.parameters.positions:
            raise KeyError(name)
        if (position := self._result.parameters.position(name)) not in self._found:
            positions = next((some for some in self._together if position in some), [position])
            self._found |= zip(positions, self._work(positions))
        return self._found[position]

    def __contains__(self, name: object) -> bool:
        return name in self._result.params

    def __reduce__(self) -> tuple[object, ...]:
        return dict, (dict(self),)

    def __iter__(self) -> Iterator[str]:
        return iter(self._result.params)

    def __len__(self) -> int:
        return len(self._result.params)

    def __repr__(self) -> str:
        if self._together:
            return repr(dict(self))
        return f"<{len(self)} values from profiles, each worked out when it is asked for>"


def _by_name(
    result: Result, method: Method, work: Callable[[ParameterInference], list[Item]]
) -> Mapping[str, Item]:
    if method == Method.SATTERTHWAITE:
        by_t = has_t_statistic(result.parameters)[result.free]
        together = [result.free[by_t].tolist(), result.free[~by_t].tolist()]
        return _OnDemand(result, lambda some: work(ParameterInference(result, method, some)), together)
    if method.profiles and len(result.free) > _AT_ONCE:
        result.require_source("profile intervals")
        return _OnDemand(result, lambda positions: work(ParameterInference(result, method, positions)))
    return result.by_name(work(ParameterInference(result, method)))


def confint(result: Result, confidence: Confidence, method: Method) -> Mapping[str, Interval]:
    return _by_name(result, method, lambda found: list(map(tuple, found.intervals(confidence).tolist())))


def pvalues(result: Result) -> Mapping[str, float]:
    result.require_maximum("p-values")
    return _by_name(result, default_method(result), lambda found: found.pvalues(may_be_zero(result)).tolist())


def summary_method(result: Result) -> Method:
    """The default method where it comes at once."""
    source, default = result.source, default_method(result)
    if isinstance(source, Remembered):
        return Method(source.shown)
    return default if default.profiles and has_quick_profiles(result) else quick_method(result)


def has_quick_profiles(result: Result) -> bool:
    """Size decides, never a clock, so a summary repeats."""
    source = result.source
    # Each pass over a table in parts waits on a scheduler or a disk.
    if (
        isinstance(source, Remembered)
        or len(result.free) > _AT_ONCE
        or isinstance(source.data, Partitions | NoRows)
    ):
        return False
    problem, solutions = source.solved
    # Competing modes and limits make each end many times the work. Near a bound it is work that must be done.
    hard = (solutions.several[0] and source.rows is not None) or result.status != "converged"
    work = problem.likelihood.cost * len(result.free) ** 2 * (100 if hard and not near_a_bound(result) else 1)
    return bool(work <= _SUMMARY_WORK)


def near_a_bound(result: Result) -> list[str]:
    """The parameters whose Wald intervals leave out an end of their range that the data may allow."""
    return [
        p.name
        for p, estimate, error in zip(result.parameters.reported, result.estimates, result.errors)
        if p.link.unitless
        and result.model.may_be_on_bound(p.name)
        and min(estimate - p.lower, p.upper - estimate) < _ERRORS_FROM_A_BOUND * error
    ]
