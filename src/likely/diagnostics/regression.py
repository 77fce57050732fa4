"""The fitted response along one column, with its confidence band and the data."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import special

from likely.diagnostics.checks import binned
from likely.diagnostics.observed import Observed, is_factor, level_names, table_of
from likely.errors import LikelyError
from likely.estimation.result import Result
from likely.inference.derived import Derived
from likely.inference.intervals import wald_ends
from likely.inference.quantities import OfRows
from likely.inference.references import Confidence
from likely.regression.distributions import RowDistributions
from likely.regression.symbols import column_input
from likely.tables.column import Column
from likely.tables.table import Table

_GRID, _POINTS, _MOST_LEVELS = 80, 1200, 40


@dataclass(frozen=True)
class Band:
    """The data are the points (`x`, `y`), or means of `counts` rows. A `censored` row is at its known end."""

    centre: np.ndarray
    low: np.ndarray
    high: np.ndarray
    x: np.ndarray
    y: np.ndarray
    censored: np.ndarray | None = None
    counts: np.ndarray | None = None


@dataclass(frozen=True)
class FittedCurves:
    """`feature` is what the curves show. For a factor `x`, `grid` counts its `levels`."""

    x: str
    by: str | None
    grid: np.ndarray
    levels: list[str]
    feature: str
    held: dict[str, str]
    bands: dict[str, Band] = field(default_factory=dict)


def _trials_column(observed: Observed) -> str | None:
    model = observed.model
    read = None if model.family.trials is None else model.response_scale[model.family.trials].name
    return next((name for name in model.columns if column_input(name) == read), None)


def explanatory(observed: Observed) -> list[str]:
    """The columns to draw along: measurements before factors, and last those that only give an offset."""
    model = observed.model
    bounds = {
        response_scale.name
        for name, response_scale in model.response_scale.items()
        if name.startswith("truncated_")
    }
    terms = " ".join(
        term.name for design in model.design_spec.layouts for term in model.design_spec.terms(design)
    )
    columns = [
        observed.column(name)
        for name in (model.design_spec.needs if observed.has_columns else ())
        if name != _trials_column(observed) and column_input(name) not in bounds
    ]
    drawable = [
        c for c in columns if c.kind not in ("date", "duration") and len(c.levels or ()) <= _MOST_LEVELS
    ]
    drawable.sort(key=lambda c: (c.name not in terms and c.name not in model.columns, is_factor(c)))
    return [column.name for column in drawable]


def shows_all(observed: Observed) -> bool:
    """Whether one plot has room for every column of the model, so that none is held at a typical value."""
    if not (names := explanatory(observed)):
        return False
    shown = {names[0], _second(observed, names[0]), _trials_column(observed)}
    return shown.issuperset(observed.model.design_spec.needs)


def _second(observed: Observed, x: str) -> str | None:
    if observed.model.family.response in ("category", "ordered"):
        return None  # each level of the response takes a curve
    return next((name for name in observed.factors() if name != x), None)


def regression_of(result: Result, x: str | None, by: str | None, level: float) -> FittedCurves:
    """Other columns are held at their median, or their commonest level. The band is Wald's."""
    observed = Observed.of(result, "regression plot")
    if not (names := explanatory(observed)):
        raise LikelyError("A regression plot needs a model with columns, in a fit that still has its table.")
    x = x or names[0]
    along = observed.column(x)
    if x not in names or x == by:
        raise LikelyError(f"`{x}` cannot be the horizontal axis: choose another `x`.")
    by = by or _second(observed, x)
    some = observed.sample(2000)
    typical = {name: _typical(observed.column(name).take(some)) for name in observed.model.design_spec.needs}
    grid, levels = _grid(result, along, typical)
    held = {
        name: level_names(column, column.values)[0]
        for name, column in typical.items()
        if name not in (x, by, _trials_column(observed))
    }
    bands: dict[str, Band] = {}
    features = set()
    places = np.searchsorted(grid.values, along.values) if levels else along.values
    for name, among in observed.strata(by).items():
        fixed = typical | ({by: observed.column(by).take(among[:1])} if by else {})
        distributions = result.distributions(_new_rows(fixed, grid), "regression plot")
        with np.errstate(all="ignore"):
            feature, found = _bands(observed, distributions, level, places, among)
        bands |= {" ".join(filter(None, (name, key))): band for key, band in found.items()}
        features.add(feature)
    axis = np.arange(len(levels)) if levels else grid.values
    return FittedCurves(x, by, axis, levels, " or ".join(sorted(features)), held, bands)


def _typical(column: Column) -> Column:
    values, counts = np.unique(column.values, return_counts=True)
    middle = counts.argmax() if is_factor(column) else np.searchsorted(np.cumsum(counts), counts.sum() / 2)
    return column._replace(values=values[[middle]])


def _new_rows(typical: dict[str, Column], grid: Column) -> Table:
    first = np.zeros(len(grid.values), int)
    return table_of([grid if name == grid.name else column.take(first) for name, column in typical.items()])


def _grid(result: Result, along: Column, typical: dict[str, Column]) -> tuple[Column, list[str]]:
    if not is_factor(along):
        even = Column(along.name, "float", np.linspace(along.values.min(), along.values.max(), _GRID))
        try:
            result.distributions(_new_rows(typical, even), "regression plot")
            return even, []
        except LikelyError:  # the model takes these numbers as levels, and knows nothing between them
            pass
    values, firsts = np.unique(along.values, return_index=True)
    if len(values) > _MOST_LEVELS:
        raise LikelyError(f"`{along.name}` has {len(values):,} levels; a plot has room for {_MOST_LEVELS}.")
    return along.take(firsts), level_names(along, values)


def _bands(
    observed: Observed, distributions: RowDistributions, level: float, places: np.ndarray, among: np.ndarray
) -> tuple[str, dict[str, Band]]:
    result, model, many = observed.result, observed.model, observed.sample(100_000, among)
    slices = int(np.clip(np.sqrt(len(many)) / 2, 3, 15))
    if model.family.response in ("category", "ordered"):
        fitted: Any = distributions.distribution(result.theta)
        chances = fitted.probabilities.T
        means = (binned(places[many], observed.y[many] == j, slices) for j in range(len(chances)))
        return "chance", {
            str(name): Band(p, p * np.nan, p * np.nan, x, y, counts=counts)
            for name, p, (x, y, counts) in zip(fitted.levels, chances, means)
        }
    feature, quantity = "mean", Derived(result, OfRows(result, distributions, "mean"), "mean")
    if not np.isfinite(quantity.value).all() or (observed.censored and not model.family.support.discrete):
        feature, quantity = (
            "median",
            Derived(result, OfRows(result, distributions, "ppf", np.array(0.5)), "median"),
        )
    curves = np.array([quantity.value, *quantity.ends(Confidence(level), quantity.quick_method)])
    if model.family.trials:
        # On the log odds, so that the band stays between 0 and 1.
        share, error = np.array([quantity.value, quantity.se]) / np.ravel(distributions.rows.trials(model))
        curves = np.array(
            [
                share,
                *special.expit(
                    wald_ends(special.logit(share), error / (share * (1 - share)), Confidence(level))
                ),
            ]
        )
    if model.family.response == "binary":
        x, y, counts = binned(places[many], observed.y[many], slices)
        return "chance", {"": Band(curves[0], curves[1], curves[2], x, y, counts=counts)}
    few, (lower, upper) = observed.sample(_POINTS * len(among) // len(places) + 1, among), observed.ends
    y = np.where(np.isfinite(lower), lower, upper) / np.ravel(observed.rows.trials(model))
    band = Band(curves[0], curves[1], curves[2], places[few], y[few], censored=np.isnan(observed.y[few]))
    return "share" if model.family.trials else feature, {"": band}
