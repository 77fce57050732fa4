"""A quantity that follows from a fit, with its error, intervals and p-value."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from likely.errors import LikelyError
from likely.estimation.result import Result
from likely.estimation.solutions import undetermined
from likely.inference.composites import Exponentials, Stacked
from likely.inference.intervals import (
    ParameterInference,
    has_t_statistic,
    may_be_zero,
    wald_ends,
    wald_pvalues,
)
from likely.inference.many_profiles import ends_of_many
from likely.inference.methods import Method, checked_method, default_method, quick_method, why_uncorrected
from likely.inference.multiplicity import Adjustment, LargestOfMany
from likely.inference.quantities import Functional, OfParameters
from likely.inference.quantity_profiles import QuantityProfiles
from likely.inference.references import Confidence
from likely.kernels import map_blocks, numerics
from likely.types import Numbers

# So many values of a quantity are worked out at a time, which bounds the memory.
_CHUNK = 65_536
# Second differences below this share of a quantity's change are the rounding of a straight line.
_STRAIGHT = 1e-7


@dataclass(frozen=True, eq=False, repr=False)
class Derived:
    """A quantity at the estimates. `value` and `se` are numbers, or arrays for several rows.

    `null` is the value that means no difference, if it is a comparison.
    """

    result: Result
    functional: Functional
    name: str
    labels: Mapping[str, np.ndarray] = field(default_factory=dict)  # what tells its values apart
    keys: tuple[Hashable, ...] = ()
    null: float | None = None
    notes: tuple[str, ...] = ()
    adjustment: Adjustment | None = None

    def shaped(self, values: np.ndarray) -> Numbers:
        return values.reshape(self.functional.shape).copy() if self.functional.shape else float(values.item())

    @cached_property
    def _undetermined(self) -> np.ndarray:
        """Whether each value would change if another of some aliased columns had been left out."""
        result = self.result
        if not (aliasing := result.aliasing).size:
            return np.zeros(math.prod(self.functional.shape), bool)
        with np.errstate(all="ignore"):
            if not self.functional.smooth:
                here, moved = (self.functional.values(result.theta + step * aliasing.T) for step in (0, 10))
                return (here != moved).any(axis=0)
            changes = self.functional.changes(result.theta, np.c_[result.cov_factor, aliasing])
        return undetermined(*np.split(changes, [len(result.theta)], axis=1))

    @cached_property
    def _values(self) -> np.ndarray:
        with np.errstate(all="ignore"):
            if (positions := self._exponentials) is not None:
                return np.where(self._undetermined, np.nan, np.exp(self.result.estimates[positions]))
            return np.where(self._undetermined, np.nan, self.functional.values(self.result.theta[None])[0])

    def _in_chunks(self, work: Callable[[Functional], np.ndarray]) -> np.ndarray:
        if (count := math.prod(self.functional.shape)) <= _CHUNK:
            return work(self.functional)
        chunks = np.array_split(np.arange(count), -(-count // _CHUNK))
        return np.concatenate(map_blocks(lambda targets: work(self.functional.take(targets)), chunks))

    def _errors_of(self, functional: Functional) -> np.ndarray:
        result = self.result
        level = result.null_directions[:, result.null_directions.any(axis=0)]
        changes = functional.changes(result.theta, np.c_[result.cov_factor, level])
        spread, unsettled = np.split(changes, [len(result.theta)], axis=1)
        besides = np.hypot(functional.own_error, functional.level_change(result.theta))
        errors = np.hypot(np.linalg.norm(spread, axis=1), besides)
        return np.where(undetermined(spread, unsettled), np.nan, errors)

    @cached_property
    def _link_errors(self) -> np.ndarray:
        if not self.functional.smooth or not len(self.result.theta):
            return np.full(len(self._values), np.nan if len(self.result.theta) else 0.0)
        with np.errstate(all="ignore"):
            return self._in_chunks(self._errors_of)

    @property
    def value(self) -> Any:
        """The estimate: one number, or one for each row or key."""
        return self.shaped(self._values)

    @cached_property
    def _certain(self) -> np.ndarray:
        """A value that is certain, such as the chance of surviving time 0, sits at the end of its link."""
        return np.isinf(self._linked) & np.isfinite(self._values) & (self.result.status == "converged")

    @property
    def se(self) -> Any:
        """By the delta method; NaN where that does not apply."""
        with np.errstate(all="ignore"):
            errors = self._link_errors * self.functional.link.slope(self._linked)
        return self.shaped(np.where(self._certain, 0.0, errors))

    @cached_property
    def _linked(self) -> np.ndarray:
        with np.errstate(all="ignore"):
            return self.functional.link.forward(self._values)

    @cached_property
    def _df(self) -> Numbers:
        return self.result.degrees.of(functools.partial(self.functional.changes, self.result.theta))

    @cached_property
    def _parameter(self) -> int | None:
        """The position of the reported parameter that this is, if it is one."""
        expression = getattr(self.functional, "expression", None)
        reported = enumerate(self.result.parameters.reported)
        return next((i for i, parameter in reported if parameter.response_scale is expression), None)

    @property
    def _exponentials(self) -> np.ndarray | None:
        """The positions of the reported parameters whose exponentials these are, if they are."""
        return self.functional.positions if isinstance(self.functional, Exponentials) else None

    @property
    def is_of_parameters(self) -> bool:
        """Whether its intervals are those of reported parameters, which a saved fit remembers."""
        return self.adjustment is None and (
            self._parameter in self.result.free or self._exponentials is not None
        )

    def _along(self, direction: np.ndarray, steps: Sequence[float]) -> np.ndarray:
        """The changes on the link scale, (steps, targets), at these multiples of a direction of theta."""
        with np.errstate(all="ignore"):
            values = self.functional.values(self.result.theta + np.outer(steps, direction))
            return np.nan_to_num(self.functional.link.forward(values) - self._linked)

    @property
    def _is_linear(self) -> bool:
        """On its link scale, and then along a direction that has some of every other."""
        factor = self.result.cov_factor
        back, ahead = self._along(factor @ np.sqrt(np.arange(2, len(factor) + 2)), [-1, 2])
        rounding = _STRAIGHT * np.nan_to_num(self._link_errors) + 1e-14 * np.abs(self._linked)
        return not (np.abs(2 * back + ahead) > rounding).any()

    @property
    def _depends_on_variance(self) -> bool:
        dispersion = self.result.model.variance_parameter
        assert dispersion is not None
        return bool(self._along(np.eye(len(self.result.theta))[dispersion.entry], [0.1]).any())

    @cached_property
    def default_method(self) -> Method:
        result, default = self.result, default_method(self.result)
        if not (self.functional.profiled and self.functional.smooth):
            return self.quick_method
        if default == Method.SATTERTHWAITE:
            return self._method_with_groups
        if (
            default not in (Method.EXACT, Method.PROFILE_T)
            or self._parameter is not None
            or self._exponentials is not None
        ):
            return default
        if self._depends_on_variance:
            best = Method.PROFILE if why_uncorrected(result) else Method.CORRECTED
        else:
            best = Method.EXACT if default == Method.EXACT and self._is_linear else Method.PROFILE_T
        return Method.T if best.profiles and result.is_loaded else best

    @property
    def _method_with_groups(self) -> Method:
        """In a linear normal model."""
        if self._exponentials is not None:
            return Method.SATTERTHWAITE
        if self._parameter is not None:
            return (
                Method.T if has_t_statistic(self.result.parameters)[self._parameter] else Method.SATTERTHWAITE
            )
        if (
            self._is_linear and not self._follows(~has_t_statistic(self.result.parameters))
        ) or self.result.is_loaded:
            return Method.T
        return (
            Method.FEW_GROUPS
            if self._follows(has_t_statistic(self.result.parameters))
            else Method.SATTERTHWAITE
        )

    def _follows(self, marked: np.ndarray) -> bool:
        """Whether it moves with these of the reported parameters."""
        result = self.result
        entries = [
            p.index for p, own in zip(result.parameters.reported, marked) if own and p.index is not None
        ]
        direction = np.zeros(len(result.theta))
        direction[entries] = np.linalg.norm(result.cov_factor[entries], axis=1) * np.sqrt(np.add(entries, 2))
        # A variance that has run to 0 has no error to step by, and moves nothing there.
        return bool(
            (np.abs(self._along(direction, [0.1])) > _STRAIGHT * np.nan_to_num(self._link_errors)).any()
        )

    @property
    def quick_method(self) -> Method:
        """The best that needs no profile, for a quantity that is not known to be linear."""
        quick = quick_method(self.result)
        return Method.T if quick == Method.EXACT else quick

    def checked_method(self, method: str | None, options: Mapping[str, object] | None = None) -> Method:
        chosen = checked_method(self.result, method, options)
        return self.default_method if method in (None, "calibrated") else chosen

    def ends(self, confidence: Confidence, method: Method) -> np.ndarray:
        """(2, targets) on the response scale."""
        if self.adjustment is not None:
            return replace(self, adjustment=None).ends(self.adjustment.confidence(confidence, method), method)
        result = self.result
        if not self.functional.smooth:
            raise LikelyError(
                'A quantile of counts moves in steps, so its interval needs method="bootstrap".'
            )
        if method.profiles and not self.functional.profiled:
            raise LikelyError(
                'This quantity depends on the data as well as on the parameters: use method="wald".'
            )
        if self._parameter is not None and self._parameter in result.free and method != Method.WALD:
            return ParameterInference(result, method, [self._parameter]).intervals(confidence).T
        if (positions := self._exponentials) is not None:
            with np.errstate(over="ignore"):
                return np.exp(ParameterInference(result, method, positions.tolist()).intervals(confidence).T)
        if method == Method.WALD and (result.ml is not None or np.isfinite(result.reported_df).any()):
            return replace(self, result=result.large_sample).ends(confidence, method)
        with np.errstate(all="ignore"):
            if method.profiles and result.k:
                ends = self._profile(confidence, method)
            else:
                ends = wald_ends(self._linked, self._link_errors, confidence, self._df)
            ends = np.where(self._certain, self._linked, ends)
            return self.functional.link.inverse(np.where(self._undetermined, [[-np.inf], [np.inf]], ends))

    def _profile(self, confidence: Confidence, method: Method) -> np.ndarray:
        profiles = QuantityProfiles(self.result, self.functional, method, self.name)
        sought = np.flatnonzero(np.isfinite(self._linked) | profiles.may_be_on_edge)
        sought = sought[~self._undetermined[sought]]
        ends = np.full((2, len(self._values)), np.nan)
        with numerics(profiles.problem.likelihood.length, len(self.result.theta)):
            ends[:, sought] = ends_of_many(
                profiles, confidence, sought, np.isfinite(self._link_errors[sought])
            )
        return ends

    def pvalues(self, method: Method) -> np.ndarray:
        """Of each value against `null`, or 0, by the same theory as its interval."""
        result, null = self.result, self.null or 0.0
        if self.adjustment is not None:
            return self.adjustment.pvalues(lambda: replace(self, adjustment=None).pvalues(method), method)
        positions = self._exponentials if null == 1 else None
        positions = np.array([self._parameter]) if self._parameter in result.free and not null else positions
        if positions is not None:
            return ParameterInference(result, method, positions.tolist()).pvalues(may_be_zero(result))
        if method == Method.WALD and (result.ml is not None or np.isfinite(result.reported_df).any()):
            return replace(self, result=result.large_sample).pvalues(method)
        with np.errstate(all="ignore"):
            at = self.functional.link.forward(np.float64(null))
            if not np.isfinite(at) or not self.functional.smooth or result.logpost is not None:
                return np.full(len(self._values), np.nan)
            if not method.profiles:
                return wald_pvalues(self._linked - at, self._link_errors, self._df)
            found = QuantityProfiles(result, self.functional, method, self.name).pvalues(null)
        return np.where(self._undetermined, np.nan, found)

    # What an adjustment needs to know of them together.

    @property
    def count(self) -> int:
        return int((~self._undetermined).sum())

    @cached_property
    def largest(self) -> LargestOfMany:
        with np.errstate(all="ignore"):
            spread = np.nan_to_num(self.functional.changes(self.result.theta, self.result.cov_factor))
        # Those that have no error, as on the way to infinity, count as independent of the others.
        regular = np.isfinite(self._link_errors)
        apart = np.eye(len(spread))[:, ~regular] if not regular.all() else np.zeros((len(spread), 0))
        return LargestOfMany(np.c_[spread * regular[:, None], apart][~self._undetermined])

    def typical_df(self, method: Method) -> float:
        if method not in (Method.EXACT, Method.T, Method.PROFILE_T):
            return math.inf
        df = np.broadcast_to(self._df, len(self._values))[np.isfinite(self._link_errors)]
        return float(np.quantile(df, 0.5, method="lower")) if len(df) else math.inf


Formula = str | Callable[..., object]


def derived(result: Result, formula: Formula | Sequence[Formula] | Mapping[Hashable, Formula]) -> Derived:
    result.require_maximum("derived quantities")
    if isinstance(formula, str) or callable(formula):
        return Derived(
            result, OfParameters.parsed(result, formula), formula if isinstance(formula, str) else "derived"
        )
    if not isinstance(formula, Mapping):
        formula = {one if isinstance(one, str) else f"derived {i + 1}": one for i, one in enumerate(formula)}
    functional = Stacked([OfParameters.parsed(result, one) for one in formula.values()])
    labels = {"quantity": np.fromiter(formula, object, len(formula))}
    return Derived(result, functional, "Derived quantities", labels, tuple(formula))
