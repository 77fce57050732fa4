"""What all plots share: axes, colours, and labels that stay text."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from likely.display.options import check_options, options_of
from likely.display.text import shortened, visible
from likely.errors import LikelyError, unknown

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
FITTED, ACCENT = COLOURS[:2]
DATA, PALE = "#666666", "#c4c4c4"
FIGURE: dict[str, object] = {"figsize": (6.4, 4.2), "layout": "constrained"}


def matplotlib_module(name: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise LikelyError(
            'Plots and reports need matplotlib. Install it with `pip install "likely[plot]"` or '
            "`pip install matplotlib`."
        ) from error


def draw(
    plots: Mapping[str, Callable[..., None]], kind: str | None, ax: Axes | None, options: Mapping[str, Any]
) -> Axes:
    if not plots:
        raise LikelyError("This result has nothing to plot.")
    if kind is None:
        able = (name for name, plot in plots.items() if set(options) <= set(options_of(plot)))
        kind = next(able, next(iter(plots)))
    if kind not in plots:
        raise unknown("kind of plot", kind, plots)
    check_options(plots[kind], options, "plot")
    if ax is not None:
        plots[kind](ax, **options)
        return ax
    pyplot = matplotlib_module("matplotlib.pyplot")
    figure, own = pyplot.subplots(**FIGURE)
    try:
        plots[kind](own, **options)
    except BaseException:
        pyplot.close(figure)  # or a notebook would show empty axes under the message
        raise
    return own


def colour(position: int) -> str:
    return COLOURS[position % len(COLOURS)]


def dots(count: int) -> dict[str, Any]:
    return {"linestyle": "", "markersize": 4 if count < 300 else 2.5, "alpha": 0.75 if count < 300 else 0.45}


def literal(text: object, most: int = 70) -> str:
    """Matplotlib reads `$x$` as mathematics, and leaves a label that starts with `_` out of the legend."""
    shown = shortened(visible(text), most).replace("$", r"\$")
    return f"\u200b{shown}" if shown.startswith("_") else shown


def finish(
    ax: Axes, x: str, y: str, title: str = "", legend: bool = False, heading: str | None = None
) -> None:
    ax.set_xlabel(literal(x))
    ax.set_ylabel(literal(y, 48))
    ax.set_title(literal(title, 80), fontsize="medium")
    ax.spines[["top", "right"]].set_visible(False)
    if legend:
        ax.legend(
            edgecolor="none", fontsize="small", title=heading and literal(heading, 30), title_fontsize="small"
        )


def name_rows(ax: Axes, names: Sequence[object]) -> None:
    """Label y = 0, 1, ... from the top down."""
    ax.set_yticks(range(len(names)), [literal(name, 36) for name in names])
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0, labelsize="medium" if len(names) <= 16 else "x-small")


def name_columns(ax: Axes, names: Sequence[object]) -> None:
    labels = [literal(name, 24) for name in names]
    crowded = len(labels) * max(map(len, labels)) > 60
    ax.set_xticks(range(len(labels)), labels, rotation=45 * crowded, ha="right" if crowded else "center")


def log_axis(ax: Axes, ticks: Iterable[int] | None = None) -> None:
    """A logarithmic x with plain numbers."""
    ax.set_xscale("log")
    if ticks is not None:
        ax.set_xticks(sorted(set(ticks)))
        ax.set_xticks([], minor=True)
    ax.xaxis.set_major_formatter("{x:,.10g}")


def chosen(name: str | None, names: Sequence[str]) -> str:
    """The parameter that was asked for, or else the first."""
    if not names:
        raise LikelyError("There is no free parameter to plot.")
    if name is not None and name not in names:
        raise unknown("parameter", name, names)
    return names[0] if name is None else name
