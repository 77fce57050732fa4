"""How estimates vary from sample to sample."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from likely.diagnostics.distributions import histogram
from likely.diagnostics.observed import thinned
from likely.display import wording
from likely.display.numbers import percent
from likely.display.plots.canvas import (
    ACCENT,
    COLOURS,
    DATA,
    FITTED,
    chosen,
    colour,
    finish,
    literal,
    log_axis,
)
from likely.resampling.bootstrap import Resampled
from likely.resampling.study import Studied

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def unseen_text(share: float) -> str:
    return f"{share:.1%} are infinite or beyond the axis" if share >= 0.0005 else ""


def spread_of(ax: Axes, values: np.ndarray, ink: str, label: str | None, bins: int | None = None) -> float:
    """Draw a histogram, and return the share of the values that it leaves out."""
    edges, heights = histogram(values, bins)
    ax.stairs(heights, edges, fill=True, facecolor=(ink, 0.25), edgecolor=ink, lw=1.2, label=label)
    return float(1 - heights @ np.diff(edges))


def replicates(
    boot: Resampled,
    ends: Callable[[float, str], tuple[np.ndarray, list[str]]],
    ax: Axes,
    *,
    name: str | None = None,
    level: float = 0.95,
    method: str = "bca",
) -> None:
    names = list(boot.result.params)
    name = chosen(name, names)
    unseen = spread_of(ax, boot.draws[name], FITTED, "replicates")
    ax.axvline(boot.result.params[name], color=DATA, label="estimate")
    label = f"{percent(level)} {wording.INTERVALS.get(method)} interval"
    for i, end in enumerate(end for end in ends(level, method)[0][:, names.index(name)] if np.isfinite(end)):
        ax.axvline(end, color=ACCENT, linestyle="--", label=None if i else label)
    finish(ax, name, "density", unseen_text(unseen), legend=True)


def distributions(study: Studied, ax: Axes, *, name: str | None = None) -> None:
    name = chosen(name, study.names)
    position, sizes = study.names.index(name), thinned(len(study.sizes), 4)
    unseen = [
        spread_of(ax, study.draws[i][:, position], colour(j), f"n = {study.sizes[i]:,}")
        for j, i in enumerate(sizes)
    ]
    ax.axvline(study.targets[name], color=DATA, label="limit" if study.limiting else "truth")
    title = unseen_text(max(unseen))
    finish(
        ax, f"estimate of {name}", "density", "up to " * bool(title and len(sizes) > 1) + title, legend=True
    )


def with_errors(
    ax: Axes, sizes: Any, values: np.ndarray, errors: np.ndarray, position: int, label: str
) -> None:
    """A simulated measure against n, with two Monte Carlo errors each way."""
    order = np.argsort(sizes)
    style: dict[str, Any] = {
        "color": colour(position),
        "markersize": 4,
        "capsize": 3,
        "label": literal(label, 40),
    }
    linestyle = ("-", "--", ":")[position // len(COLOURS) % 3]
    ax.errorbar(
        np.array(sizes)[order], values[order], 2 * errors[order], marker="o", linestyle=linestyle, **style
    )
    log_axis(ax, sizes if len(sizes) <= 10 else None)


def against_n(study: Studied, measure: str, ax: Axes, *, name: str | None = None) -> None:
    """Without a `name`, the first few parameters together."""
    names = study.names[: len(COLOURS)] if name is None else [chosen(name, study.names)]
    if measure in ("bias", "coverage"):
        ax.axhline(study.level if measure == "coverage" else 0, color=DATA, lw=0.8, linestyle=":")
    for i, each in enumerate(names):
        values, errors = (study.table[key][:, study.names.index(each)] for key in (measure, f"{measure}_se"))
        with_errors(ax, study.sizes, values, errors, i, each)
    finish(ax, "sample size", measure, "bars: two Monte Carlo errors", legend=True)
