"""Survival curves that assume no family, beside the fitted ones."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from likely.diagnostics.observed import Observed, thinned
from likely.errors import LikelyError
from likely.estimation.result import Result
from likely.families import Family

_ENTRY = "truncated_below"
_STEPS, _TURNBULL_ENDS, _MOST_MARKS = 600, 150, 300


@dataclass(frozen=True)
class SurvivalCurve:
    """The data's curve joins the points (`times`, `shares`); `marks` are those of right-censored rows."""

    times: np.ndarray
    shares: np.ndarray
    marks: tuple[np.ndarray, np.ndarray]
    grid: np.ndarray
    fitted: np.ndarray


def kaplan_meier(
    time: np.ndarray, event: np.ndarray, weights: np.ndarray, entry: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The times of events, and the share that survives each. A row is at risk from its `entry`, included."""
    times, codes = np.unique(time, return_inverse=True)
    leaving, events = np.bincount(codes, weights), np.bincount(codes, weights * event)
    if entry is not None:
        leaving -= np.bincount(np.searchsorted(times, entry), weights, len(times) + 1)[1:]
    at_risk, some = np.cumsum(leaving[::-1])[::-1], events > 0
    return times[some], np.cumprod(np.maximum(1 - events[some] / at_risk[some], 0.0))


def turnbull(
    lower: np.ndarray, upper: np.ndarray, weights: np.ndarray, entry: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Turnbull's (1976) estimate from lower < Y <= upper, with equal ends exact, by self-consistency.

    It gives the starts and ends of the stretches that hold mass, and the share that survives each. Many
    distinct ends are first rounded outwards to a grid of their quantiles.
    """
    ends = np.unique(np.r_[lower, upper])
    ends = np.unique(np.r_[-np.inf, ends[thinned(len(ends), _TURNBULL_ENDS, 2)], np.inf])
    # Cell 2i is the point ends[i], and cell 2i + 1 the gap after it.
    cells, right = 2 * len(ends), np.searchsorted(ends, upper)
    last = np.where((lower == upper) & (ends[right] > upper), 2 * right - 1, 2 * right)
    first = np.where(lower == upper, last, 2 * np.searchsorted(ends, lower, side="right") - 1)
    totals = np.bincount(first * cells + last, weights)
    first, last = np.divmod(np.flatnonzero(totals), cells)
    totals = totals[totals > 0]
    entering: np.ndarray = np.zeros(1)
    if entry is not None:
        before = np.searchsorted(ends, entry, side="right") - 1
        entering = np.bincount(2 * before + (ends[before] < entry), weights)
    starts, stops = np.unique(first), np.union1d(last, np.flatnonzero(entering[1:]))
    # Only a stretch from a row's start to the next stop, with no start between, can hold mass.
    stops = stops[np.searchsorted(stops, starts)]
    inner = np.r_[starts[1:] > stops[:-1], True]
    starts, stops = starts[inner], stops[inner]
    mass = _self_consistent(
        np.searchsorted(starts, first),
        np.searchsorted(stops, last, side="right"),
        totals,
        np.bincount(np.searchsorted(starts, np.arange(len(entering))), entering, len(starts) + 1)[:-1],
    )
    return ends[starts // 2], ends[(stops + 1) // 2], np.maximum(1 - np.cumsum(mass), 0.0)


def _self_consistent(
    first: np.ndarray, past: np.ndarray, totals: np.ndarray, entering: np.ndarray
) -> np.ndarray:
    """Rows cover the stretches from `first` to before `past`. A late entrant stands for others too."""
    size = len(entering)
    mass = np.full(size, 1 / size)
    for _ in range(3000):
        below = np.r_[0.0, np.cumsum(mass)]
        each = totals / np.maximum(below[past] - below[first], 1e-300)
        seen = np.cumsum(np.bincount(first, each, size + 1) - np.bincount(past, each, size + 1))[:-1]
        unseen = entering / np.maximum(1 - below[:-1], 1e-12)
        expected = mass * np.maximum(seen + unseen.sum() - np.cumsum(unseen), 0.0)
        mass, before = expected / expected.sum(), mass
        if np.abs(mass - before).sum() < 1e-6:
            break
    return mass


@dataclass(frozen=True)
class Empirical:
    """The share that survives falls to each of `shares` somewhere from `begins` to `ends`.

    It is known from `start` to `stop`. With delayed entry, it is of those who reached the earliest `entry`.
    `censored` are the values at which rows were censored on the right.
    """

    begins: np.ndarray
    ends: np.ndarray
    shares: np.ndarray
    start: float
    stop: float
    censored: np.ndarray
    entry: float | None

    def given_entry(self, fitted: Family) -> Family:
        return fitted if self.entry is None else fitted.given(**{_ENTRY: self.entry})


def estimator_of(observed: Observed) -> str:
    lower, upper = observed.ends
    if not ((lower == upper) | (upper == np.inf)).all():
        return "Turnbull"
    return "Kaplan-Meier" if observed.rows.censored else "data"


def _finite(lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    return np.r_[lower[np.isfinite(lower)], upper[np.isfinite(upper)]]


def empirical(observed: Observed, among: np.ndarray) -> Empirical:
    """All groups start together, as one whose rows are censored at one time has no range of its own."""
    (lower, upper), weights = (end[among] for end in observed.ends), observed.weights[among]
    if not len(known := _finite(*observed.ends)):
        raise LikelyError("No row has a finite end, so there is no curve to draw.")
    least, width, origin = known.min(), np.ptp(known), observed.model.family.support.lower
    start = origin if least - origin < (width or np.inf) else least - (width or 1.0) / 20
    entry: Any = observed.rows.known(observed.model).get(_ENTRY)
    if np.ndim(entry) and "truncated_above" not in observed.model.response_scale:
        entry = np.ravel(entry)[among]
        start = max(start, entry.min())
    else:
        entry = None
    stop = _finite(lower, upper).max(initial=start)
    if estimator_of(observed) == "Turnbull":
        begins, ends, shares = turnbull(lower, upper, weights, entry)
        stop = stop if np.isfinite(ends[-1]) else max(begins[-1], start)
        begins, ends, shares = (values[np.isfinite(ends)] for values in (begins, ends, shares))
    else:
        # A count known to exceed t was at risk at t, and so was a time.
        begins, shares = kaplan_meier(np.fmax(lower, start), lower == upper, weights, entry)
        ends = begins
    censored = np.sort(lower[(upper == np.inf) & np.isfinite(lower)])
    return Empirical(begins, ends, shares, start, stop, censored, None if entry is None else entry.min())


def survival_curves(result: Result, by: str | None) -> tuple[str, dict[str, SurvivalCurve]]:
    """The estimator's name, and a curve for each level of `by`."""
    observed = Observed.of(result, "survival plot")
    if observed.model.family.response in ("category", "ordered"):
        raise LikelyError('Levels have no survival curve. Plot "density" for their shares.')
    with np.errstate(all="ignore"):
        curves = {name: _curve(observed, among) for name, among in observed.strata(by).items()}
    return estimator_of(observed), curves


def _curve(observed: Observed, among: np.ndarray) -> SurvivalCurve:
    found = empirical(observed, among)
    fitted, start, shares = found.given_entry(observed.typical(among)), found.start, found.shares
    marked = estimator_of(observed) != "Turnbull" and len(found.censored) <= _MOST_MARKS
    censored = found.censored[: None if marked else 0]
    marks = censored, np.r_[1.0, shares][np.searchsorted(found.ends, censored, side="right")]
    kept = thinned(len(shares), _STEPS, _STEPS // 6)
    levels = np.repeat(np.r_[1.0, shares[kept]], 2)
    steps = np.column_stack([np.fmax(found.begins, start), found.ends])[kept]
    times = np.r_[start, steps.ravel(), found.stop]
    last = _finite(*(end[among] for end in observed.ends)).max(initial=start)
    # Half of the grid follows the data, so that a long tail leaves the bulk well drawn.
    grid = np.unique(np.r_[np.linspace(start, last, 120), times[thinned(len(times), 120)]])
    grid = np.unique(np.floor(grid)) if observed.model.family.support.discrete else grid
    return SurvivalCurve(times, levels, marks, grid, fitted.sf(grid[:, None]).mean(axis=1))
