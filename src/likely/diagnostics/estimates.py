"""A fit's table of estimates."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from likely.diagnostics.dispersion import overdispersion_warnings
from likely.errors import FitWarning, LikelyError, listed, warn
from likely.estimation.groups import Grouped
from likely.estimation.result import Result
from likely.estimation.source import Remembered
from likely.inference.derived import Derived
from likely.inference.intervals import (
    SAVED_CONFIDENCE,
    ParameterInference,
    has_quick_profiles,
    may_be_zero,
    summary_method,
    wald_ends,
)
from likely.inference.methods import (
    TOO_LARGE,
    Method,
    checked_method,
    default_method,
    quick_method,
    why_uncorrected,
)
from likely.inference.references import Confidence
from likely.inference.robust import with_default_errors

Found = TypeVar("Found")

# Up to this many values of a quantity get profile intervals in a summary.
_FEW = 40


@dataclass(frozen=True)
class Estimates:
    """One entry for each free parameter. The intervals and `p` come from the one `method`.

    `notes` say why that is not the best one, if it is not. `warnings` are reasons to doubt the intervals.
    """

    names: list[str]
    values: np.ndarray
    errors: np.ndarray
    df: np.ndarray
    low: np.ndarray
    high: np.ndarray
    z: np.ndarray
    p: np.ndarray
    confidence: Confidence
    method: Method
    notes: tuple[str, ...]
    warnings: tuple[str, ...]

    @cached_property
    def scales(self) -> np.ndarray:
        return precision(self.values, self.errors, self.low, self.high)

    @cached_property
    def distances(self) -> np.ndarray:
        """How far each estimate is from zero, in units of its precision."""
        with np.errstate(all="ignore"):
            return np.nan_to_num(np.abs(self.values / self.scales))


def precision(values: np.ndarray, errors: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The standard error, or else a stand-in from the interval: it decides which digits are shown."""
    with np.errstate(all="ignore"):
        reach = np.abs([low - values, high - values])
        reach = np.where(np.isfinite(reach), reach, 0.0).max(axis=0) / 2
    return np.where(np.isfinite(errors), errors, reach)


def estimates_of(
    result: Result,
    confidence: Confidence = SAVED_CONFIDENCE,
    method: str | None = None,
    tested: np.ndarray | None = None,
) -> Estimates:
    """Without a `method`, the fit's default where that comes at once. `tested` are by default
    coefficients."""
    chosen, free = checked_method(result, method), result.free
    if tested is None:
        tested = may_be_zero(result) & np.array(
            [p.column is not None for p in result.parameters.reported], bool
        )
    found, doubts = (
        _Inferred(np.full((len(free), 2), np.nan), np.full(len(free), np.nan), chosen, ()),
        list[str](),
    )
    if result.usable and len(free):
        work = functools.partial(_inferred, result, confidence, tested)
        best = _summary_method(result, confidence)
        found, doubts = quietly(lambda: work(chosen) if method else _or_quickly(work, best, result))
    source, notes = result.source, found.notes
    if method is None and result.usable and len(free):
        notes += _why_not_the_best(result, found.method)
    doubts += source.interval_warnings if isinstance(source, Remembered) else overdispersion_warnings(result)
    shown = result.large_sample if method == "wald" else result
    values, errors = shown.estimates[free], shown.errors[free]
    with np.errstate(all="ignore"):
        z = np.where(tested[free], values / errors, np.nan)
    low, high = found.ends.T
    return Estimates(
        list(result.params), values, errors, shown.reported_df[free], low, high, z, found.pvalues, confidence,
        found.method, notes, tuple(doubts),
    )  # fmt: skip


class _Inferred(NamedTuple):
    ends: np.ndarray
    pvalues: np.ndarray
    method: Method
    notes: tuple[str, ...]


def _inferred(result: Result, confidence: Confidence, tested: np.ndarray, method: Method) -> _Inferred:
    inference, notes = ParameterInference(result, method), tuple[str, ...]()
    ends, pvalues = inference.intervals(confidence), inference.pvalues(tested)
    if isinstance(result.source, Remembered):
        notes = result.source.interval_notes * (method == result.source.shown)
    elif method == Method.CORRECTED and (plain := inference.uncorrected):
        notes = (
            f"The correction for small samples could not be formed for {listed(plain)}, which "
            f"{'has' if len(plain) == 1 else 'have'} the plain profile.",
        )
    elif method == Method.PROFILE and (cause := why_uncorrected(result)) not in ("", TOO_LARGE):
        notes = (f"The profile is not corrected for small samples, as {cause}.",)
    return _Inferred(ends, pvalues, method, notes)


def _why_not_the_best(result: Result, method: Method) -> tuple[str, ...]:
    if method == default_method(result):
        return ()
    name = "Wald" if method == Method.WALD else "t"
    some = " for the variances" * (default_method(result) == Method.SATTERTHWAITE)
    return (f"These are {name} intervals. `confint()` gives profile intervals{some}, which take longer.",)


def _summary_method(result: Result, confidence: Confidence) -> Method:
    remembers = not result.is_loaded or confidence == SAVED_CONFIDENCE
    return summary_method(result) if remembers else quick_method(result)


def _or_quickly(work: Callable[[Method], Found], method: Method, result: Result) -> Found:
    if not method.profiles:
        return work(method)
    try:
        return work(method)
    except Exception as error:  # a profile runs the user's own functions, and a summary must outlive them
        warn(f"The profile intervals could not be found ({type(error).__name__}: {error}).")
        return work(quick_method(result))


def quantity_ends(quantity: Derived, confidence: Confidence, method: str | None) -> tuple[np.ndarray, Method]:
    """The intervals' ends, (2, values), and their method: by default a profile only for a few values."""
    result, count = quantity.result, np.size(quantity.value)
    if method == "bootstrap":
        raise LikelyError('For bootstrap intervals, use `confint(method="bootstrap")`.')
    chosen = quantity.checked_method(method)
    if method is not None:
        return quantity.ends(confidence, chosen), chosen
    if not quantity.functional.smooth:
        return np.full((2, count), np.nan), chosen
    if result.is_loaded and quantity.is_of_parameters:
        chosen = _summary_method(result, confidence)
    elif chosen.profiles and not (0 < count <= _FEW and not result.is_loaded and has_quick_profiles(result)):
        chosen = quantity.quick_method
    return _or_quickly(lambda way: (quantity.ends(confidence, way), way), chosen, result)


def quietly(work: Callable[[], Found]) -> tuple[Found, list[str]]:
    """The outcome of `work`, with the text of its warnings about the fit in place of the warnings."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        found = work()
    return found, list(dict.fromkeys(str(w.message) for w in caught or () if w.category is FitWarning))


def ends_by_group(groups: Grouped, name: str, few: int) -> tuple[np.ndarray, str]:
    """A parameter's estimates and the ends of their 95% intervals: each group's default, if they are
    `few`."""
    solutions, position = groups.solutions, groups.model.parameters.position(name)
    values = np.where(solutions.usable, solutions.estimates[:, position], np.nan)
    errors, df = solutions.se[:, position], solutions.residual_df
    link = groups.model.parameters.reported[position].link
    with np.errstate(all="ignore"):
        linked = link.forward(values)
        ends = link.inverse(wald_ends(linked, errors / link.slope(linked), SAVED_CONFIDENCE, df))
    if len(groups.labels) > few:
        return np.array([values, *ends]), "t" if np.isfinite(df).any() else "wald"
    for group in np.flatnonzero(np.isfinite(values)).tolist():
        result = with_default_errors(groups.result_at(group))
        inference = ParameterInference(result, summary_method(result), [position])
        ends[:, group] = quietly(functools.partial(inference.intervals, SAVED_CONFIDENCE))[0][0]
    return np.array([values, *ends]), "calibrated"
