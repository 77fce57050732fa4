"""A series drawn in order of time."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from likely.diagnostics.series import Course, autocorrelations, volatility_path
from likely.display import wording
from likely.display.numbers import percent
from likely.display.plots.canvas import ACCENT, DATA, FITTED, PALE, colour, finish
from likely.estimation.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# More steps than this cannot be told apart, and more dividers than this hide the series.
_SHOWN, _MOST_BREAKS = 600, 40


def _finish(ax: Axes, course: Course, title: str, legend: bool = False) -> None:
    for place in course.breaks if len(course.breaks) <= _MOST_BREAKS else ():
        ax.axvline(place, color=DATA, lw=0.5, linestyle=":")
    x = course.time or "step" + ", one series after another" * (len(course.timeline.series) > 1)
    if course.last < course.timeline.steps:
        x += f" (the last {course.last:,} of {course.timeline.steps:,} steps)"
    if course.places().dtype.kind == "M":
        from matplotlib.dates import ConciseDateFormatter

        ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))
    if legend:  # room for it above the series
        bottom, top = ax.get_ylim()
        ax.set_ylim(bottom, top + 0.12 * (top - bottom))
        ax.legend(edgecolor="none", fontsize="small", ncols=4, loc="upper left")
    finish(ax, x, wording.response_name(course.observed.model), title)


def volatility(fit: Result, ax: Axes) -> None:
    path = volatility_path(course := Course.of(fit, "volatility plot"))
    ax.vlines(path.places, path.least, path.most, color=PALE, lw=0.8)
    ax.plot(path.places, path.high, color=FITTED, lw=1)
    ax.plot(path.places, path.low, color=FITTED, lw=1)
    _finish(ax, course, "the data, and their mean \u00b1 2 conditional standard deviations")


def series(
    fit: Result,
    ax: Axes,
    *,
    steps: int | None = None,
    newdata: object = None,
    level: float = 0.95,
    last: int = _SHOWN,
) -> None:
    course = Course.of(fit, "plot of the series", last)
    parts = [(course.places(), course.fitted, FITTED, "given the past")]
    if steps is not None or newdata is not None:
        ahead = course.forecast(steps, newdata)
        parts.append((course.places(len(ahead.mean()))[course.last :], ahead, ACCENT, "forecast"))
    ax.plot(course.places(), course.y, "o", color=DATA, markersize=2.5, mew=0, label="data", zorder=3)
    for places, distribution, ink, label in parts:
        if len(places) == 1:
            ax.vlines(places, *distribution.interval(level), color=ink)
        ax.fill_between(places, *distribution.interval(level), color=ink, alpha=0.18, lw=0)
        ax.plot(places, distribution.mean(), color=ink, lw=1.2, label=label)
    _finish(ax, course, f"each step's mean and {percent(level)} prediction interval", legend=True)


def states(fit: Result, ax: Axes, *, last: int = _SHOWN) -> None:
    course = Course.of(fit, "plot of the states", last)
    path, places = course.states(), course.places()
    ax.plot(places, course.y, color=PALE, lw=0.6)
    for state in np.unique(path[~np.isnan(path)]).astype(int):
        own, ink = path == state, colour(state - 1)
        ax.plot(places[own], course.y[own], "o", color=ink, markersize=3.5, mew=0, label=f"state {state}")
    _finish(ax, course, "the likeliest path of states", legend=True)


def autocorrelation(fit: Result, ax: Axes, *, lags: int | None = None) -> None:
    found = autocorrelations(Course.of(fit, "plot of autocorrelations"), lags)
    at = np.arange(1, len(found.plain) + 1)
    ax.axhspan(-found.limit, found.limit, color=PALE, alpha=0.4, lw=0, label="95% pointwise limits")
    ax.bar(at - 0.17, found.plain, 0.34, color=FITTED, label="residuals")
    ax.bar(at + 0.17, found.squared, 0.34, color=ACCENT, label="their squares")
    ax.axhline(0, color=DATA, lw=0.6)
    ax.locator_params("x", integer=True)
    reach = 1.5 * max(found.limit, np.abs([found.plain, found.squared]).max(initial=0.0))
    ax.set_ylim(-reach, reach)
    finish(ax, "lag", "autocorrelation", legend=True)
