"""A fit's table of estimates."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import numpy as np
from scipy import special

from likely.diagnostics.dispersion import overdispersion_warnings
from likely.errors import FitWarning, LikelyError, warn
from likely.estimation.result import Result
from likely.estimation.source import Remembered
from likely.inference import intervals
from likely.inference.quantities import Derived

Found = TypeVar("Found")

# Up to this many values of a quantity get profile intervals in a summary.
_FEW = 40


@dataclass(frozen=True)
class Estimates:
    """One entry for each free parameter. `warnings` are reasons to doubt the intervals."""

    names: list[str]
    values: np.ndarray
    errors: np.ndarray
    low: np.ndarray
    high: np.ndarray
    z: np.ndarray
    p: np.ndarray
    level: float
    method: str
    hurried: bool  # Wald intervals stand in for profile ones, which would take long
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


def estimates_of(result: Result, level: float = 0.95, method: str | None = None) -> Estimates:
    """Without a `method`, profile intervals where they come at once, and else Wald's."""
    names = list(result.params)
    values, errors = result.estimates[result.free], result.errors[result.free]
    ends, chosen, doubts = np.full((len(names), 2), np.nan), "wald", list[str]()
    if method is not None:
        chosen = intervals.checked_method(result, method, {})
    if result.usable and names:
        (ends, chosen), doubts = quietly(lambda: _parameter_ends(result, level, method))
    doubts += (
        result.source.interval_warnings
        if isinstance(result.source, Remembered)
        else overdispersion_warnings(result)
    )
    # Zero is a hypothesis only for a coefficient, and with a prior the ratio is no test.
    tested = [
        result.parameters.reported[i].column is not None and result.logpost is None for i in result.free
    ]
    with np.errstate(all="ignore"):
        z = np.where(tested, values / errors, np.nan)
    hurried = method is None and chosen == "wald" and result.sandwich is None and np.isfinite(ends).any()
    p = 2 * special.ndtr(-np.abs(z))
    return Estimates(
        names, values, errors, ends[:, 0], ends[:, 1], z, p, level, chosen, bool(hurried), tuple(doubts)
    )


def _parameter_ends(result: Result, level: float, method: str | None) -> tuple[np.ndarray, str]:
    def ends(way: str) -> np.ndarray:
        return np.array(list(intervals.confint(result, level, way).values()))

    if method is not None:
        return ends(method), method
    return _profile_or_wald(ends, (not result.is_loaded or level == 0.95) and _is_quick(result))


def _is_quick(result: Result) -> bool:
    return intervals.summary_method(result) == "profile"


def _profile_or_wald(ends: Callable[[str], Found], profile: bool) -> tuple[Found, str]:
    if profile:
        try:
            return ends("profile"), "profile"
        except Exception as error:  # a profile runs the user's own functions, and a summary must outlive them
            warn(f"The profile intervals could not be found ({type(error).__name__}: {error}).")
    return ends("wald"), "wald"


def quantity_ends(quantity: Derived, level: float, method: str | None) -> tuple[np.ndarray, np.ndarray, str]:
    """Flat arrays of the intervals' ends, and their method: by default the profile for a few values."""
    result, count = quantity.result, np.size(quantity.value)
    if method == "bootstrap":
        raise LikelyError('For bootstrap intervals, use `confint(method="bootstrap")`.')
    if method is not None:
        low, high = quantity.interval(level, intervals.checked_method(result, method, {}))
    elif quantity.functional.smooth:
        profile = (
            0 < count <= _FEW and quantity.functional.profiled and not result.is_loaded and _is_quick(result)
        )
        (low, high), method = _profile_or_wald(lambda way: quantity.interval(level, way), profile)
    else:
        low, high, method = np.full(count, np.nan), np.full(count, np.nan), "wald"
    return np.ravel(low), np.ravel(high), method


def quietly(work: Callable[[], Found]) -> tuple[Found, list[str]]:
    """The outcome of `work`, with the text of its warnings about the fit in place of the warnings."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        found = work()
    return found, list(dict.fromkeys(str(w.message) for w in caught or () if w.category is FitWarning))


def ranked_with_limits(values: np.ndarray, errors: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The positions of the finite values from the least up, and the ends of their 95% Wald intervals."""
    order = np.argsort(values)
    order = order[np.isfinite(values[order])]
    low, high = intervals.wald_ends(values[order], errors[order], 0.95)
    return order, low, high
