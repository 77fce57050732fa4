"""Means, contrasts, slopes and ratios, with their intervals."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from likely.display import wording
from likely.display.plots.canvas import DATA, colour, finish, literal, name_columns
from likely.display.plots.estimates import NAMED, forest
from likely.inference.derived import Derived

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MARKERS = "osD^vP"


def by_key(ax: Axes, quantity: Derived, ends: np.ndarray, title: str) -> None:
    """`ends` are values, lower ends and upper ends. Means stand upright, and comparisons lie in a list."""
    labels, name = quantity.labels, quantity.name[:1].lower() + quantity.name[1:]
    first, *others = labels
    series = [", ".join(map(wording.cell_text, row)) for row in zip(*(labels[other] for other in others))]
    upright = quantity.null is None and "quantity" not in labels and len(set(series)) <= len(_MARKERS)
    if upright and (wording.are_numbers(labels[first]) or len(set(labels[first])) <= NAMED // 2):
        _upright(ax, labels[first], series or [""] * ends.shape[1], ends)
        finish(ax, first, name, title, legend=bool(others), heading=", ".join(others))
        return
    shown = [values for key, values in labels.items() if key != "kind"]
    names = [", ".join(map(wording.cell_text, row)) for row in zip(*shown)][:NAMED]
    values, low, high = ends[:, :NAMED]
    if quantity.null == 1 and quantity.functional.link.name == "log":
        with np.errstate(divide="ignore"):
            forest(ax, names, np.log(values), np.log(low), np.log(high), zero=True)
        _label_as_ratios(ax)
    else:
        forest(ax, names, values, low, high, zero=quantity.null == 0)
        if quantity.null:
            ax.axvline(quantity.null, color=DATA, lw=0.8, linestyle=":")
    count = ends.shape[1]
    finish(ax, name, "", title + f"; the first {NAMED} of {count:,}" * (count > NAMED))


def _label_as_ratios(ax: Axes) -> None:
    """The axis holds logarithms, so that a half is as far from 1 as a double is."""
    from matplotlib.ticker import LogLocator, MaxNLocator

    low, high = np.exp(np.clip(ax.get_xlim(), -700, 700))
    locator = (
        MaxNLocator(7)
        if high < 6 * low
        else LogLocator(subs=(1, 2, 5) if high < 500 * low else (1,), numticks=9)
    )
    ticks = np.asarray(locator.tick_values(low, high))
    ticks = ticks[(ticks >= low) & (ticks <= high)]
    ax.set_xticks(np.log(ticks), [f"{tick:.6g}" for tick in ticks])


def _upright(ax: Axes, across: np.ndarray, series: list[str], ends: np.ndarray) -> None:
    levels, kinds = list(dict.fromkeys(across)), list(dict.fromkeys(series))
    along_numbers = wording.are_numbers(across) and len(levels) > 6
    places = (
        across.astype(float) if along_numbers else np.array([levels.index(level) for level in across], float)
    )
    for i, kind in enumerate(kinds):
        mine = np.flatnonzero(np.equal(series, kind))
        mine = mine[np.argsort(places[mine])]
        values, low, high = np.where(np.isfinite(ends[:, mine]), ends[:, mine], np.nan)
        color, label = colour(i), literal(kind)
        if along_numbers:
            ax.fill_between(places[mine], low, high, color=color, alpha=0.18, lw=0)
            ax.plot(places[mine], values, color=color, lw=2, label=label)
            continue
        at = places[mine] + (i - (len(kinds) - 1) / 2) * min(0.12, 0.6 / len(kinds))
        ax.vlines(at, low, high, color=color, lw=1.8)
        ax.plot(
            at, values, _MARKERS[i], color=color, linestyle=":" if len(kinds) > 1 else "", lw=1, label=label
        )
    if not along_numbers:
        name_columns(ax, list(map(wording.cell_text, levels)))
        ax.set_xlim(-0.6, len(levels) - 0.4)
