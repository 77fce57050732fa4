"""The data on the fitted family's probability paper."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from likely.diagnostics.observed import Observed
from likely.diagnostics.probability import ProbabilityPlot, probability_plot
from likely.display import wording
from likely.display.numbers import percent
from likely.display.plots.canvas import DATA, PALE, colour, dots, finish, literal, log_axis, matplotlib_module
from likely.estimation.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# The shares to mark, in the order in which they get room.
_TICKS = (
    0.5, 0.1, 0.9, 0.01, 0.99, *(10.0**-k for k in range(3, 9)), *(1 - 10.0**-k for k in range(3, 9)),
    0.05, 0.2, 0.02, 0.7, 0.3, 0.8, 0.95, 0.005, 0.002,
)  # fmt: skip
# Of the axis, between two marks.
_ROOM = 0.05


def probability(fit: Result, ax: Axes, *, by: str | None = None, level: float = 0.95) -> None:
    observed = Observed.of(fit, "probability plot")
    by = by or observed.grouping()
    found = probability_plot(fit, by, level)
    for i, (name, line) in enumerate(found.lines.items()):
        ink, own = colour(i), colour(i) if by else DATA
        ax.fill_betweenx(line.grid, line.low, line.high, color=ink, alpha=0.15, lw=0)
        ax.plot(line.quantiles, line.grid, color=ink, lw=1.8, label=literal(name) if by else "fitted")
        label = None if by else found.estimator
        ax.plot(line.values, line.shares, marker="o", color=own, mew=0, label=label, **dots(len(line.values)))
        if len(line.censored):
            ax.plot(
                line.censored, np.full(len(line.censored), 0.02), ">", color=own, mfc="none", markersize=5,
                transform=ax.get_xaxis_transform(), label=None if by else "censored",
            )  # fmt: skip
    _rule(ax, found)
    parts = [f"{observed.model.family.name} paper"]
    if any(np.isfinite(line.low).any() for line in found.lines.values()):
        parts.append(f"{percent(level)} pointwise limits")
    if by and any(len(line.censored) for line in found.lines.values()):
        parts.append("triangles: censored")
    finish(ax, wording.response_name(observed.model), "share up to this value", "; ".join(parts), True, by)


def _rule(ax: Axes, found: ProbabilityPlot) -> None:
    paper, (least, most) = found.paper, found.reach
    ax.set_yscale("function", functions=(paper.height, paper.share))
    bottom, top = paper.height(np.array(found.reach))
    marked: dict[float, float] = {}
    for share, height in zip(_TICKS, paper.height(np.array(_TICKS))):
        if least <= share <= most and all(abs(height - h) > _ROOM * (top - bottom) for h in marked.values()):
            marked[share] = height
    ax.set_yticks(
        sorted(marked), [f"{100 * share:.8f}".rstrip("0").rstrip(".") + "%" for share in sorted(marked)]
    )
    ax.set_ylim(least, most)
    # The limits of a far quantile, and the line of a group without events, can dwarf the data.
    shown = np.concatenate([np.r_[line.values, line.censored] for line in found.lines.values()])
    lines = np.concatenate([line.quantiles for line in found.lines.values()])
    scaled, back = (np.log, np.exp) if paper.logarithmic else (np.asarray, np.asarray)
    with np.errstate(all="ignore"):
        shown, lines = scaled(shown[shown > 0] if paper.logarithmic else shown), scaled(lines)
    shown = shown if len(shown) else lines
    room = 0.6 * (np.ptp(shown) or np.ptp(lines))
    left, right = np.clip([lines.min(), lines.max()], shown.min() - room, shown.max() + room)
    if paper.logarithmic:
        log_axis(ax)
    ax.set_xlim(*back([min(left, shown.min() - room / 15), max(right, shown.max() + room / 15)]))
    if paper.logarithmic:
        _mark_within_decades(ax)
    ax.grid(which="both", color=PALE, lw=0.4, alpha=0.7)
    ax.set_axisbelow(True)


def _mark_within_decades(ax: Axes) -> None:
    """Powers of ten alone are too few marks for a short axis."""
    ticker, decades = matplotlib_module("matplotlib.ticker"), np.ptp(np.log10(ax.get_xlim()))
    ax.xaxis.set_minor_formatter(ticker.NullFormatter())
    if decades < 1:
        ax.xaxis.set_major_locator(ticker.AutoLocator())
    elif decades < 3.5:
        ax.xaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if decades < 2.2 else (1, 3)))
