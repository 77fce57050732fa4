"""Estimates with their intervals."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from likely.diagnostics.estimates import ends_by_group, estimates_of
from likely.diagnostics.observed import thinned
from likely.display import wording
from likely.display.numbers import percent
from likely.display.plots.canvas import DATA, FITTED, chosen, colour, finish, literal, name_rows
from likely.errors import LikelyError
from likely.estimation.groups import Grouped
from likely.estimation.result import Result
from likely.inference.intervals import wald_ends
from likely.inference.references import Confidence
from likely.models.abilities import LevelEffects

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# More rows than this cannot each be named on an axis.
NAMED = 30


def forest(
    ax: Axes, names: Sequence[object], values: object, low: object, high: object, zero: bool = False
) -> None:
    """A dot and a line for each name. An infinite end or estimate is an arrowhead at the edge."""
    values, low, high = np.array([values, low, high], float)
    finite = [*(v for v in (*values, *low, *high) if np.isfinite(v)), *[0.0] * zero] or [0.0]
    margin = (max(finite) - min(finite)) / 10 or abs(finite[0]) / 10 or 1.0
    left, right, rows = min(finite) - margin, max(finite) + margin, np.arange(len(names))
    if zero:
        ax.axvline(0, color=DATA, lw=0.8, linestyle=":")
    ax.hlines(rows, np.clip(low, left, right), np.clip(high, left, right), color=FITTED, lw=1.8)
    ax.plot(values, rows, "o", color=FITTED, markersize=6 if len(rows) <= 16 else 4)
    for edge, open_, marker in (
        (left, np.fmin(low, values) == -np.inf, "<"),
        (right, np.fmax(high, values) == np.inf, ">"),
    ):
        ax.plot(np.full(open_.sum(), edge), rows[open_], marker, color=FITTED, clip_on=False, in_layout=False)
    ax.set_xlim(left, right)
    name_rows(ax, names)


def forests(ax: Axes, names: Sequence[object], ends: Mapping[str, np.ndarray], title: str) -> None:
    """Several fits' estimates and the ends of their intervals, each (3, names), one under the other."""
    rows = np.arange(min(len(names), NAMED))
    ax.axvline(0, color=DATA, lw=0.8, linestyle=":")
    every = np.array(list(ends.values()))[:, :, rows]
    finite = np.r_[every[np.isfinite(every)], 0.0]
    margin = np.ptp(finite) / 10 or 1.0
    left, right = finite.min() - margin, finite.max() + margin
    for i, (label, (values, low, high)) in enumerate(zip(ends, every)):
        heights = rows + 0.6 * (i - (len(ends) - 1) / 2) / len(ends)
        ax.hlines(heights, np.clip(low, left, right), np.clip(high, left, right), color=colour(i), lw=1.6)
        ax.plot(values, heights, "o", color=colour(i), markersize=5, label=literal(label, 36))
    ax.set_xlim(left, right)
    name_rows(ax, names[:NAMED])
    finish(ax, "estimate", "", title + f"; the first {NAMED} of {len(names):,}" * (len(names) > NAMED))
    ax.legend(edgecolor="none", fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))


def coefficients(
    fit: Result,
    ax: Axes,
    *,
    names: Sequence[str] | None = None,
    level: float = 0.95,
    method: str | None = None,
) -> None:
    """The slopes, if there are any: an intercept or a scale is in other units."""
    fit.require_maximum("plot")
    found = estimates_of(fit, Confidence(level), method)
    chosen(None, found.names)
    slopes = [i for i, name in enumerate(found.names) if fit.parameters.named(name).is_slope]
    if names is not None:
        rows = [found.names.index(chosen(name, found.names)) for name in np.atleast_1d(names).tolist()]
    else:
        rows = slopes or list(range(len(found.names)))
    title = f"{percent(level)} {wording.INTERVALS[found.method]} intervals"
    if names is None and len(rows) > NAMED:
        title += f"; the {NAMED} of {len(rows):,} that are furthest from 0 in standard errors"
        rows = sorted(sorted(rows, key=lambda i: -found.distances[i])[:NAMED])
    zero = bool(set(rows) & set(slopes))
    forest(ax, [found.names[i] for i in rows], found.values[rows], found.low[rows], found.high[rows], zero)
    finish(ax, "coefficient, on the link scale" if set(rows) <= set(slopes) else "estimate", "", title)


def caterpillar(ax: Axes, labels: Sequence[object], ends: np.ndarray, title: str, what: str, of: str) -> None:
    """`ends` are values, lower ends and upper ends."""
    order = np.argsort(ends[0])
    order = order[np.isfinite(ends[0, order])]
    values, low, high = ends[:, order]
    if not len(order):
        raise LikelyError(f"No group has an estimate of {what} to draw.")
    if len(order) <= NAMED:
        forest(ax, [labels[i] for i in order], values, low, high)
        return finish(ax, what, of, title)
    ranks = thinned(len(order), 400, 20)
    ax.vlines(ranks + 1, low[ranks], high[ranks], color=FITTED, alpha=0.35, lw=1)
    ax.plot(ranks + 1, values[ranks], "o", color=FITTED, markersize=2.5)
    finish(
        ax,
        f"{of}, by rank",
        what,
        title + f"; {len(ranks)} of {len(order):,} shown" * (len(ranks) < len(order)),
    )


def by_group(groups: Grouped, names: list[str], ax: Axes, *, name: str | None = None) -> None:
    name = chosen(name, names)
    ends, method = ends_by_group(groups, name, NAMED)
    title = wording.interval_header(Confidence(0.95), method, plural=True)
    caterpillar(ax, groups.labels, ends, title, name, ", ".join(groups.by))


def effects(fit: Result, ax: Axes, *, term: str | None = None) -> None:
    model = fit.require(LevelEffects, "plot of effects")
    found = model.effects(fit.state, term or model.effect_names[0])
    ends = np.array([found.values, *wald_ends(found.values, found.sd, Confidence(0.95))])
    what = "effect" if found.name == found.grouping else f"effect {found.name}"
    caterpillar(
        ax, list(map(wording.group_text, found.levels)), ends, "95% Wald intervals", what, found.grouping
    )


def values_along(ax: Axes, name: str, labels: Mapping[str, np.ndarray], ends: np.ndarray, title: str) -> None:
    """`ends` are values, lower ends and upper ends. They make a curve if one number tells them apart."""
    varying = {key: at for key, at in labels.items() if (at != at[0]).any()}
    (key, at), count = next(iter(varying.items()), ("", np.zeros(0))), ends.shape[1]
    if len(varying) == 1 and key != "row" and at.dtype.kind in "iuf" and count > 5:
        order = np.argsort(at)[thinned(count, 1000)]
        ax.fill_between(at[order], ends[1, order], ends[2, order], color=FITTED, alpha=0.18, lw=0)
        ax.plot(at[order], ends[0, order], color=FITTED, lw=2)
        return finish(ax, key, name, title)
    shown = range(min(count, NAMED))
    names = [", ".join(f"{key} = {wording.cell_text(at[i])}" for key, at in labels.items()) for i in shown]
    forest(ax, names, *ends[:, :NAMED])
    finish(ax, name, "", title + f"; the first {NAMED} of {count:,}" * (count > NAMED))
