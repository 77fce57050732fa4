"""A subsample of independent rows that keeps rare levels and extreme responses."""

from __future__ import annotations

import numpy as np

from likely.families import Family
from likely.regression.rare_levels import RareRows
from likely.regression.regression import Regression
from likely.regression.rows import Rows
from likely.tables.spacing import evenly_spaced

_GOLDEN = 0.6180339887498949
# This many of the furthest responses on each side are certain to be drawn. Then the chance falls with the
# rank.
_EXTREMES = 8


def subsample_of(model: Regression, rows: Rows, size: int) -> Rows:
    """About `size` rows. Those that had a better chance of being drawn weigh less."""
    ordinary = evenly_spaced(rows.length, size)
    rare = RareRows.joined(filter(None, [rows.rare, _extremes(model, rows, ordinary)]))
    if rare is None:
        return rows.at(ordinary)
    usual_chance = size / rows.length
    ordinary = ordinary[~np.isin(ordinary, rare.positions, kind="table")]
    chance = np.maximum(rare.chance, usual_chance)
    drawn = (rare.positions * _GOLDEN) % 1 < chance
    some = rows.at(np.r_[ordinary, rare.positions[drawn]])
    weights = np.r_[np.ones(len(ordinary)), usual_chance / chance[drawn]][None]
    return some.with_columns(some.sets, weight=weights if some.weights is None else weights * some.weights)


def by_rank(rows: Rows, size: int) -> Rows:
    """For a plain sample: the mean of each of `size` runs of its sorted values, weighted as a subsample is.

    Its likelihood has next to none of a random subsample's noise. The runs shorten towards both ends, where a
    few values may be a component of their own.
    """
    y, weights = rows.columns["y"][0], rows.weights
    order = None if weights is None else np.argsort(y)
    y, each = (np.sort(y), 1.0) if weights is None else (y[order], weights[0, order])
    firsts = np.unique((rows.length * np.sin(np.pi / 2 * np.arange(size) / size) ** 2).astype(np.intp))
    totals = np.diff(firsts, append=len(y)) if weights is None else np.add.reduceat(each, firsts)
    means = np.add.reduceat(y * each, firsts) / totals
    return Rows(1, len(firsts), {"y": means[None], "weight": totals[None] * (size / rows.length)})


def _extremes(model: Regression, rows: Rows, drawn: np.ndarray) -> RareRows | None:
    """Responses beyond all that were drawn. They hold a support that moves, and may be a component."""
    y = rows.columns.get("y")
    if y is None or len(y) > 1 or type(model.family).ends is Family.ends:
        return None
    seen = y[0, drawn]
    beyond = np.flatnonzero((y[0] < np.fmin.reduce(seen)) | (y[0] > np.fmax.reduce(seen)))
    order = beyond[np.argsort(y[0, beyond])]
    rank = np.minimum(np.arange(len(order)), np.arange(len(order))[::-1])
    return RareRows(order, np.minimum(_EXTREMES / (1 + rank), 1.0))
