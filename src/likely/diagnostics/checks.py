"""Quantile residuals, arranged to show where a model misfits."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from likely.diagnostics.observed import Observed, is_factor, level_names, thinned
from likely.diagnostics.residuals import quantile_residuals, residuals_of
from likely.diagnostics.vectors import has_normal_vectors, residuals_in_turn, some_rows
from likely.estimation.result import Result
from likely.models.series.timeline import Timeline

_SAMPLE, _POINTS = 20_000, 1200


@dataclass(frozen=True)
class Residuals:
    """Of `total` rows, or of an even sample of them, each beside the value of `against`."""

    values: np.ndarray
    beside: np.ndarray
    against: str
    total: int
    levels: Sequence[str] = ()  # where `beside` counts those of a factor

    def quantile_plot(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Normal quantiles, the ordered residuals, and (2, points) pointwise 95% limits for a right model."""
        count = len(self.values)
        ranks = thinned(count, _POINTS, _POINTS // 4) + 1
        limits = special.ndtri(special.betaincinv(ranks, count + 1 - ranks, [[0.025], [0.975]]))
        return special.ndtri((ranks - 0.375) / (count + 0.25)), np.sort(self.values)[ranks - 1], limits

    def scatter(self) -> tuple[np.ndarray, np.ndarray]:
        """A number of points that can be told apart. The most extreme are always among them."""
        kept = np.argsort(self.values)[thinned(len(self.values), _POINTS, 10)]
        return self.beside[kept], self.values[kept]

    def trend(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean residual in slices of equally many rows."""
        return binned(self.beside, self.values, min(int(np.sqrt(len(self.values)) / 2), 20))[:2]

    @property
    def gap(self) -> float:
        """The greatest distance between the residuals' distribution function and the normal one."""
        count = len(self.values)
        ahead = np.arange(1, count + 1) / count - special.ndtr(np.sort(self.values))
        return float(max(ahead.max(), 1 / count - ahead.min()))

    @property
    def sd(self) -> float:
        return float(np.sqrt(np.mean(np.clip(self.values, -40, 40) ** 2)))


def contradicting(result: Result) -> Residuals | None:
    """The residuals, if their `gap` or `sd` is beyond chance at about 1% even for known parameters."""
    observed, found = Observed.of(result, "residuals"), residuals_for(result)
    # Repeats of one measurement share a residual, while those of a count each draw their own.
    count = (
        len(found.values)
        if observed.model.family.support.discrete
        else min(len(found.values), len(observed.y))
    )
    count = min(count, 8000)  # more would flag departures too slight to matter
    excess = (found.sd - 1) * np.sqrt(2 * count)
    if observed.model.ties or 20 * result.k > count:
        # Many fitted effects pull the residuals in, so only too wide a spread tells.
        return found if excess > 2.58 else None
    return found if found.gap * np.sqrt(count) > 1.63 or abs(excess) > 2.81 else None


def binned(x: np.ndarray, y: np.ndarray, slices: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The means of x and y, and the count, in slices of x of about equal counts. Ties stay together."""
    cuts = np.unique(x)
    if len(cuts) > slices:
        cuts = np.unique(np.quantile(x, np.arange(max(slices, 1)) / max(slices, 1), method="lower"))
    codes = np.searchsorted(cuts, x, side="right") - 1
    counts = np.bincount(codes)
    return np.bincount(codes, x) / counts, np.bincount(codes, y) / counts, counts


def _by_column(result: Result) -> Residuals:
    y, fitted = some_rows(result, _SAMPLE // 4, "residuals")
    values, names = residuals_in_turn(fitted, y), list(map(str, fitted.columns))
    total = result.require_rows("residuals").length * len(names)
    return Residuals(
        values.ravel(), np.indices(y.shape)[1].ravel(), "column, given those before", total, names
    )


def residuals_for(result: Result, x: str | None = None) -> Residuals:
    """Against the column `x`, or the first fitted parameter that differs between rows, or else the row."""
    if has_normal_vectors(result) and x is None:
        return _by_column(result)
    observed, rng = Observed.of(result, "residuals"), np.random.default_rng(0)
    varying, levels = {}, []
    if observed.series:
        positions, values = np.arange(observed.rows.length), residuals_of(result, rng)
        timeline = Timeline.of(observed.rows)
        varying = {"step": timeline.in_rows(1.0 + np.arange(timeline.steps)[None])[0]}
    else:
        positions = observed.sample(_SAMPLE)
        fitted = observed.fitted(positions)
        columns = {name: values[0, positions] for name, values in observed.rows.columns.items()}
        values = quantile_residuals(fitted, observed.model.family.support, columns, rng)
        estimated = (p.name for p in fitted.parameters if not p.required)
        varying = {f"fitted {name}": fitted.params[name] for name in estimated if np.ptp(fitted.params[name])}
    if x is not None:
        column = observed.column(x).take(positions)
        varying = {x: column.values.astype(float)}
        if is_factor(column):
            distinct, varying[x] = np.unique(column.values, return_inverse=True)
            levels = level_names(column, distinct)
    against, beside = next(iter(varying.items()), ("row", positions + 1.0))
    known = ~np.isnan(values)
    # A value on the very end of a fitted support has an infinite residual: it is given its rank's usual one.
    edge = -special.ndtri(0.625 / (len(values) + 0.25))
    values = np.nan_to_num(values, posinf=edge, neginf=-edge)
    return Residuals(values[known], beside[known], against, observed.count, levels)
