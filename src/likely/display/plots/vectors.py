"""Two columns of a response of vectors."""

from __future__ import annotations

from typing import TYPE_CHECKING

from likely.diagnostics.vectors import ellipses_of
from likely.display.numbers import percent
from likely.display.plots.canvas import colour, finish
from likely.estimation.result import Result

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def ellipses(
    fit: Result, ax: Axes, *, x: str | None = None, y: str | None = None, level: float = 0.95
) -> None:
    found = ellipses_of(fit, x, y, level)
    several, size = len(found.outlines) > 1, 4 if len(found.points) < 500 else 2
    for j, outline in enumerate(found.outlines):
        ax.plot(
            *found.points[found.components == j].T, "o", color=colour(j), markersize=size, mew=0, alpha=0.55
        )
        ax.plot(*outline.T, color=colour(j), lw=1.6, label=f"component {j + 1}", zorder=3)
    title = f"where {percent(level)} {'of each component' if several else 'of rows'} should lie"
    finish(ax, *found.names, title + ", at the terms' average" * found.moved, legend=several)
