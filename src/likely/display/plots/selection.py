"""Tests and comparisons of models."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from likely.diagnostics.distributions import bars_of
from likely.diagnostics.observed import thinned
from likely.display.numbers import decimals, p_clause, percent, pvalue
from likely.display.plots.canvas import ACCENT, DATA, FITTED, PALE, finish, literal, log_axis, name_rows
from likely.display.plots.data import over_bars
from likely.display.plots.estimates import NAMED, forest
from likely.display.plots.sampling import spread_of, with_errors
from likely.errors import LikelyError, unknown
from likely.estimation.result import Result
from likely.selection.averaging import Averaged
from likely.selection.comparison import CRITERIA, Compared
from likely.selection.goodness import Goodness
from likely.selection.rates import Picks, Rejections
from likely.selection.ratio import Tested

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BARS = 15


def _bars(ax: Axes, names: Sequence[object], values: Any, labels: Sequence[str], inks: Any = FITTED) -> None:
    ax.bar_label(ax.barh(range(len(names)), values, 0.7, color=inks), labels, padding=3, fontsize="small")
    name_rows(ax, names)
    ax.set_xlim(0, 1.15 * max(values) or 1)


def _share_bars(ax: Axes, names: Sequence[object], shares: Any, most: int) -> str:
    """Returns a title that says what was left out."""
    _bars(ax, names[:most], shares[:most], [decimals(share) for share in shares[:most]])
    return f"the first {most} of {len(names):,}" * (len(names) > most)


def weights(table: Compared, ax: Axes) -> None:
    finish(ax, f"{table.label} weight", "", _share_bars(ax, table.names, table.columns["weight"], _BARS))


def importance(table: Compared, ax: Axes) -> None:
    if not table.importance:
        raise LikelyError("These models have no terms, so there is no importance to plot.")
    title = _share_bars(ax, list(table.importance), list(table.importance.values()), NAMED)
    finish(ax, "total weight of the models with the term", "", title)


def densities(table: Compared, ax: Axes, *, bins: int | None = None) -> None:
    """The best three over the data."""
    fits = {name: table.fits[name] for name in table.names[:3]}
    if not all(isinstance(fit, Result) for fit in fits.values()):
        raise LikelyError("Fits by group have no one density to plot.")
    labels = [f"{name} (weight {decimals(weight)})" for name, weight in zip(fits, table.columns["weight"])]
    over_bars(ax, fits[table.best], {label: bars_of(fit, bins) for label, fit in zip(labels, fits.values())})


def averaged(average: Averaged, ax: Axes, *, level: float = 0.95) -> None:
    # A name that is short for a long one is a coefficient's.
    named = zip(average.names, average.long_names)
    slopes = [name for name, long in named if "." in long and not long.endswith(".Intercept")]
    names, ends = (slopes or list(average.names))[:NAMED], average.confint(level)
    low, high = zip(*(ends[name] for name in names))
    forest(ax, names, [average.params[name] for name in names], low, high, zero=bool(slopes))
    finish(ax, "averaged estimate", "", f"{percent(level)} intervals")


def statistic(test: Tested, ax: Axes) -> None:
    if test.draws is None:
        values = {"observed": test.statistic, f"critical at {percent(test.alpha)}": test.critical}
        values = {name: value for name, value in values.items() if not np.isnan(value)}
        _bars(ax, list(values), list(values.values()), list(map(decimals, values.values())), [FITTED, PALE])
        return finish(ax, "likelihood ratio statistic", "", p_clause(test.pvalue))
    spread_of(ax, test.draws, FITTED, literal(f"simulated from {test.names[0]}"))
    ax.axvline(test.critical, color=DATA, linestyle=":", label=f"critical at {percent(test.alpha)}")
    ax.axvline(test.statistic, color=ACCENT, label="observed")
    finish(ax, "likelihood ratio statistic", "density", p_clause(test.pvalue), legend=True)


def pvalues(names: Sequence[object], values: Any, alpha: float, ax: Axes) -> None:
    values = np.array(values)[:NAMED]
    ax.axvline(alpha, color=DATA, lw=0.8, linestyle=":")
    ax.plot(shown := np.maximum(values, 1e-4), range(len(values)), "o", color=FITTED)
    for row, (value, at) in enumerate(zip(values, shown)):
        ax.annotate(
            pvalue(value), (at, row), (6, 0), textcoords="offset points", va="center", fontsize="small"
        )
    log_axis(ax)
    ax.set_xlim(7e-5, 3)
    name_rows(ax, names[:NAMED])
    finish(ax, "p-value", "", f"dotted: {percent(alpha)}" + f"; the first {NAMED}" * (len(names) > NAMED))


def probabilities(found: Goodness, ax: Axes) -> None:
    kept = thinned(len(found.positions), 1000)
    ax.plot([0, 1], [0, 1], color=FITTED, lw=1)
    ax.plot(found.positions[kept], found.probabilities[kept], ".-", color=DATA, lw=0.8, markersize=3)
    title = f"Anderson-Darling {p_clause(found.pvalue['anderson_darling'])}"
    finish(ax, "share of the data below", "fitted chance of a value below", title)


def power(found: Rejections, ax: Axes) -> None:
    ax.axhline(found.alpha, color=DATA, lw=0.8, linestyle=":")
    for i, key in enumerate(("power", "size")):
        with_errors(ax, found.sizes, found.columns[key], found.columns[f"{key}_se"], i, key)
    ax.set_ylim(0, 1.02)
    finish(ax, "sample size", "share rejected", "bars: two Monte Carlo errors", legend=True)


def rates(found: Picks, ax: Axes, *, criterion: str | None = None) -> None:
    criterion = found.criteria[0] if criterion is None else str(criterion).lower()
    if criterion not in found.criteria:
        raise unknown("criterion, in this simulation,", criterion, found.criteria)
    shares, errors = (table[found.criteria.index(criterion)] for table in (found.table, found.errors))
    label = f"share picked by {CRITERIA[criterion]}"
    if len(found.sizes) == 1:
        return finish(ax, label, "", _share_bars(ax, found.names, shares[0], NAMED))
    for i, model in enumerate(np.argsort(-shares.max(axis=0), kind="stable")[:12]):
        with_errors(ax, found.sizes, shares[:, model], errors[:, model], i, str(found.names[model]))
    ax.set_ylim(0, 1.02)
    finish(ax, "sample size", label, "bars: two Monte Carlo errors", legend=True)
