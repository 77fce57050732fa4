"""A fit drawn over its data."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from likely.diagnostics.checks import Residuals, residuals_for
from likely.diagnostics.distributions import Bars, bars_of
from likely.diagnostics.extremes import return_levels
from likely.diagnostics.observed import Observed
from likely.diagnostics.regression import Band, FittedCurves, regression_of
from likely.diagnostics.survival import survival_curves
from likely.display import wording
from likely.display.numbers import exact, number, percent
from likely.display.plots.canvas import (
    ACCENT,
    DATA,
    FITTED,
    PALE,
    colour,
    dots,
    finish,
    literal,
    log_axis,
    name_columns,
)
from likely.estimation.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def _response(fit: Result) -> str:
    return wording.response_name(fit.require_model("plot of the data"))


def density(fit: Result, ax: Axes, *, bins: int | None = None) -> None:
    bars, model = bars_of(fit, bins), fit.require_model("plot")
    over_bars(ax, fit, {f"fitted {model.family.name}{', averaged over rows' * model.varies_by_row}": bars})


def over_bars(ax: Axes, fit: Result, curves: Mapping[str, Bars]) -> None:
    """The data of the first, under the curves of all."""
    bars = next(iter(curves.values()))
    widths = np.diff(bars.edges)
    ax.bar(
        bars.edges[1:] - widths / 2,
        bars.heights,
        widths * (0.8 if bars.discrete else 0.96),
        color=PALE,
        label="data",
    )
    for i, (label, own) in enumerate(curves.items()):
        style = "o" if own.levels else "o-" if own.discrete else "-"
        width = 0.8 if own.discrete else 1.3 if i else 2
        ax.plot(
            own.grid,
            own.curve,
            style,
            color=colour(i),
            markersize=4,
            lw=width,
            label=literal(label),
            zorder=5 - i,
        )
    for j, part in enumerate(bars.parts if len(curves) == 1 else (), 1):
        ax.plot(bars.grid, part, "--", color=colour(j), lw=1.2, label=f"component {j}", zorder=6)
    if bars.levels:
        name_columns(ax, bars.levels)
    elif bars.discrete:
        ax.locator_params("x", integer=True)
    # A density with a pole would flatten the bars.
    ax.set_ylim(0, min(ax.get_ylim()[1] * 1.08, 2 * bars.heights.max() or np.inf))
    asides = [f"{number(100 * bars.beyond, 2)}% of the data lie beyond the axis"] * bool(bars.beyond > 1e-9)
    if bars.atom:
        asides.append(f"at {exact(bars.atom[0])}: {bars.atom[1]:.1%} of the data, {bars.atom[2]:.1%} fitted")
    finish(ax, _response(fit), "probability" if bars.discrete else "density", "; ".join(asides), legend=True)


def survival(fit: Result, ax: Axes, *, by: str | None = None) -> None:
    observed = Observed.of(fit, "survival plot")
    by = by or observed.grouping()
    method, curves = survival_curves(fit, by)
    style = "steps-post" if observed.model.family.support.discrete else "default"
    for i, (name, curve) in enumerate(curves.items()):
        ink = colour(i) if by else DATA
        ax.plot(curve.times, curve.shares, color=ink, lw=1, label=None if by else method)
        ax.plot(*curve.marks, "|", color=ink, markersize=7)
        label = literal(name if by else f"fitted {observed.model.family.name}")
        ax.plot(curve.grid, curve.fitted, color=colour(i), lw=2.2, alpha=0.85, drawstyle=style, label=label)
    ax.set_ylim(-0.02, 1.02)
    title = f"thick: fitted {observed.model.family.name}; thin: {method}" if by else ""
    finish(ax, _response(fit), "share above this value", title, legend=True, heading=by)


def _sample_title(found: Residuals) -> str:
    count = len(found.values)
    return f"an even sample of {count:,} of the {found.total:,} rows" if count < found.total else ""


def qq(fit: Result, ax: Axes) -> None:
    found = residuals_for(fit)
    expected, ordered, limits = found.quantile_plot()
    ax.fill_between(expected, *limits, color=FITTED, alpha=0.15, lw=0, label="95% pointwise limits")
    ax.plot(expected[[0, -1]], expected[[0, -1]], color=FITTED, lw=1)
    ax.plot(expected, ordered, marker="o", color=DATA, mew=0, **dots(len(ordered)))
    finish(ax, "normal quantile", "quantile residual", _sample_title(found), legend=True)


def residuals(fit: Result, ax: Axes, *, x: str | None = None) -> None:
    found = residuals_for(fit, x)
    beside, values = found.scatter()
    for height, style in ((0, "-"), (-1.96, ":"), (1.96, ":")):
        ax.axhline(height, color=FITTED, lw=1, linestyle=style)
    ax.plot(beside, values, marker="o", color=DATA, mew=0, **dots(len(values)))
    if len((trend := found.trend())[0]) > 1:
        ax.plot(*trend, color=ACCENT, lw=1.8, label="local mean")
    if found.levels:
        name_columns(ax, found.levels)
    finish(ax, found.against, "quantile residual", _sample_title(found), legend=len(trend[0]) > 1)


def regression(
    fit: Result, ax: Axes, *, x: str | None = None, by: str | None = None, level: float = 0.95
) -> None:
    found = regression_of(fit, x, by, level)
    for i, (name, band) in enumerate(found.bands.items()):
        _band(ax, found, band, i, literal(name) or None)
    if found.levels:
        name_columns(ax, found.levels)
        ax.set_xlim(-0.6, len(found.levels) - 0.4)
    banded = any(np.isfinite(band.low).any() for band in found.bands.values())
    title = f"fitted {found.feature}" + f" with {percent(level)} Wald limits" * banded
    if found.held:
        title += f", at {wording.some([f'{name} = {value}' for name, value in found.held.items()], most=2)}"
    y = f"{found.feature} of {_response(fit)}" if found.feature in ("chance", "share") else _response(fit)
    finish(ax, found.x, y, title, legend=bool(ax.get_legend_handles_labels()[1]), heading=found.by)


def _band(ax: Axes, found: FittedCurves, band: Band, position: int, label: str | None) -> None:
    ink, x, count = colour(position), band.x, len(found.bands)
    if found.levels:
        shift = (position - (count - 1) / 2) * 0.7 / count
        ax.vlines(band.grid + shift, band.low, band.high, color=ink, lw=2, zorder=3)
        ax.plot(band.grid + shift, band.centre, "D", color=ink, markersize=6, label=label, zorder=3)
        # Side by side with the estimate, and scattered so that equal values show.
        x = x + shift + (0.12 + 0.2 * (np.arange(len(x)) * 0.618 % 1)) / count
    else:
        ax.fill_between(band.grid, band.low, band.high, color=ink, alpha=0.18, lw=0)
        ax.plot(band.grid, band.centre, color=ink, lw=2, label=label, zorder=3)
    ink = ink if count > 1 else DATA
    if band.others is not None and len(band.others[0]):
        label = None if position else "rows of other groups"
        ax.plot(
            *band.others, marker="o", color=PALE, mew=0, zorder=1, label=label, **dots(len(band.others[0]))
        )
    if band.counts is not None:
        ax.scatter(x, band.y, 8 + 32 * band.counts / band.counts.max(), color=ink, alpha=0.75, lw=0)
    elif band.censored is not None:
        style = dots(len(x) * count)
        ax.plot(x[~band.censored], band.y[~band.censored], marker="o", color=ink, mew=0, **style)
        ax.plot(x[band.censored], band.y[band.censored], marker="^", color=ink, mfc="none", **style)


def returns(
    fit: Result, ax: Axes, *, level: float = 0.95, per_year: float | None = None, newdata: object = None
) -> None:
    found = return_levels(fit, level, per_year or 1.0, newdata)
    for i, (levels, low, high) in enumerate(zip(found.levels, found.low, found.high)):
        at = ", ".join(f"{name} = {wording.cell_text(values[i])}" for name, values in found.labels.items())
        ax.fill_between(found.periods, low, high, color=colour(i), alpha=0.18, lw=0)
        ax.plot(found.periods, levels, color=colour(i), lw=2, label=literal(at or "fitted return level"))
    if found.points:
        ax.plot(*found.points, marker="o", color=DATA, mew=0, label="data", **dots(len(found.points[0])))
    log_axis(ax)
    # A heavy tail's upper limit can dwarf the curve itself.
    bottom, top = ax.get_ylim()
    seen = max(found.levels.max(), found.points[1][0] if found.points else -np.inf)
    ax.set_ylim(bottom, min(top, seen + 1.5 * (seen - bottom)))
    unit = "years" if per_year else "observations (years, for annual maxima)"
    title = f"with {percent(level)} {wording.INTERVALS[found.method]} limits"
    finish(ax, f"return period, in {unit}", _response(fit), title, legend=True)
