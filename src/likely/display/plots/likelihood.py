"""Likelihood curves and contours."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from likely.diagnostics.likelihood import curves_to_draw, grid_to_draw, interval_ends
from likely.diagnostics.regions import mesh_of
from likely.display.numbers import measured, percent
from likely.display.plots.canvas import ACCENT, COLOURS, DATA, FITTED, chosen, finish, log_axis
from likely.display.plots.estimates import NAMED, forest
from likely.errors import LikelyError
from likely.estimation.result import Result
from likely.inference.profile_grids import ProfileGrid

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from likely.bayes.record import PosteriorRecord


def _spans_decades(values: np.ndarray) -> bool:
    return bool(values[0] > 0 and values[-1] > 50 * values[0] and np.median(values) < values[-1] / 5)


def curve(grid: ProfileGrid, ax: Axes, *, level: float = 0.95, log: bool = False) -> None:
    """The likelihood as a share of its maximum, or with `log` its logarithm."""
    (name,), (values,), fit = grid.names, grid.values, grid.result
    low, high = interval_ends(grid, level)[:, 0]
    heights, cutoff = (
        (grid.loglik, grid.cutoff(level)) if log else (grid.relative, np.exp(grid.cutoff(level) - grid.top))
    )
    ax.plot(values, heights, color=FITTED, lw=2)
    scale = (high - low) / 4 if np.isfinite(high - low) else min(abs(low), abs(high)) / 10
    label = f"{percent(level)} interval: {measured(low, 10 * scale, 2)} to {measured(high, 10 * scale, 2)}"
    ax.hlines(cutoff, max(low, values[0]), min(high, values[-1]), color=ACCENT, lw=2, label=label)
    if values[0] <= (estimate := fit.params[name]) <= values[-1]:
        ax.axvline(
            estimate,
            color=DATA,
            lw=0.8,
            linestyle=":",
            label=f"estimate: {measured(estimate, 10 * scale, 2)}",
        )
    if _spans_decades(values):
        log_axis(ax)
    if not log:
        ax.set_ylim(0, 1.22)
        ax.set_yticks(np.linspace(0, 1, 6))
    what = "likelihood" if fit.logpost is None else "posterior"
    finish(ax, name, f"profile log-{what}" if log else f"relative {what}", legend=True)


def contours(grid: ProfileGrid, ax: Axes, *, levels: Sequence[float] = (0.5, 0.8, 0.95, 0.99)) -> None:
    """Joint confidence regions."""
    names = {grid.cutoff(level): percent(level) for level in np.atleast_1d(levels).tolist()}
    cuts = sorted(names)
    first, second, loglik = mesh_of(grid)
    # A cliff at an end of the support is drawn as a steep slope, since a contour stops at infinite values.
    heights = np.fmax(loglik, cuts[0] - 3 * (grid.top - cuts[0]))
    inks = [(FITTED, 0.6 * (i + 1) / len(cuts) - 0.04) for i in range(len(cuts))]
    ax.contourf(first, second, heights, [*cuts, np.inf], colors=inks)
    ax.contour(first, second, heights, cuts, colors=FITTED, linewidths=0.6, linestyles="solid")
    for cut, ink in reversed(list(zip(cuts, inks))):
        ax.fill([], [], facecolor=ink, edgecolor=FITTED, lw=0.6, label=names[cut])
    estimate = [grid.result.params[name] for name in grid.names]
    if all(values[0] <= value <= values[-1] for value, values in zip(estimate, grid.values)):
        ax.plot(*estimate, "+", color=ACCENT, markersize=10, mew=2)
    for values, rescale in zip(grid.values, (ax.set_xscale, ax.set_yscale)):
        if _spans_decades(values):
            rescale("log")
    finish(ax, grid.names[0], grid.names[1], "joint confidence regions", legend=True)


def _interesting(fit: Result) -> list[str]:
    """The free parameters, slopes first."""
    return sorted(fit.params, key=lambda name: not fit.parameters.named(name).is_slope)


def profile(
    fit: Result, ax: Axes, *, name: str | None = None, level: float = 0.95, log: bool = False
) -> None:
    curve(grid_to_draw(fit, [name or chosen(None, _interesting(fit))]), ax, level=level, log=log)


def joint(
    fit: Result,
    ax: Axes,
    *,
    names: Sequence[str] | None = None,
    levels: Sequence[float] = (0.5, 0.8, 0.95, 0.99),
) -> None:
    pair = _interesting(fit)[:2] if names is None else np.atleast_1d(names).tolist()
    if len(pair) != 2:
        raise LikelyError('Contours are of two free parameters, as in names=["scale", "shape"].')
    contours(grid_to_draw(fit, pair), ax, levels=levels)


def prior(of: Result | PosteriorRecord, ax: Axes, *, name: str | None = None) -> None:
    fit = of if isinstance(of, Result) else of.result
    if of is fit and fit.logpost is None:
        raise LikelyError('This fit has no priors. Plot "profile" for its likelihood.')
    found = curves_to_draw(of, name or chosen(None, _interesting(fit)))
    if found.prior is not None:
        ax.plot(found.grid, found.prior, ":", color=DATA, lw=1.8, label="prior")
    profiled = "profile " * (len(fit.params) > 1)
    ax.plot(found.grid, found.likelihood, "--", color=COLOURS[2], lw=1.8, label=f"{profiled}likelihood")
    ax.plot(found.grid, found.posterior, color=FITTED, lw=2, label=f"{profiled * (of is fit)}posterior")
    ax.set_ylim(0, min(ax.get_ylim()[1] * 1.15, 3 * found.posterior.max()))
    finish(ax, found.name, "density", "each curve has area 1 over this range", legend=True)


def credible(post: PosteriorRecord, ax: Axes, *, level: float = 0.95) -> None:
    fit, ends = post.result, post.interval(level)
    slopes = [name for name in ends if fit.parameters.named(name).is_slope]
    names = (slopes or list(ends))[:NAMED]
    low, high = zip(*(ends[name] for name in names))
    forest(ax, names, [post.median[name] for name in names], low, high, zero=bool(slopes))
    finish(ax, "posterior median", "", f"{percent(level)} credible intervals")
