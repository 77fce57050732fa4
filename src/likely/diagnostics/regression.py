"""The fitted response along one column, with its confidence band and the data."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from likely.diagnostics.checks import binned
from likely.diagnostics.observed import MOST_LEVELS, Observed, is_factor, level_names, table_of, thinned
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

_GRID, _POINTS = 80, 1200
# Rows enough to tell a column's typical value, and whether it moves with another.
_SOME = 2000
# A column is a smooth function of another if, in that one's order, its steps have this share of its variance.
_SMOOTH = 0.02


@dataclass(frozen=True)
class Band:
    """The data are the points (`x`, `y`), or means of `counts` rows. A `censored` row is at its known end.

    `others` are the points of rows in other groups than the curve's. The curve is drawn at `grid`.
    """

    grid: np.ndarray
    centre: np.ndarray
    low: np.ndarray
    high: np.ndarray
    x: np.ndarray
    y: np.ndarray
    censored: np.ndarray | None = None
    counts: np.ndarray | None = None
    others: tuple[np.ndarray, np.ndarray] | None = None


@dataclass(frozen=True)
class FittedCurves:
    """`feature` is what the curves show. For a factor `x`, each band's grid counts its `levels`."""

    x: str
    by: str | None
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
        c for c in columns if c.kind not in ("date", "duration") and len(c.levels or ()) <= MOST_LEVELS
    ]
    drawable.sort(
        key=lambda c: (c.name not in terms and c.name not in model.columns, c.name in observed.groups)
    )
    return [column.name for column in drawable]


def shows_all(observed: Observed) -> bool:
    """Whether one plot has room for every column of the model, so that none is held at a typical value."""
    if not (names := explanatory(observed)):
        return False
    by = _second(observed, names[0])
    return not _Layout(observed, names[0], by).held


def _second(observed: Observed, x: str) -> str | None:
    if observed.model.family.response in ("category", "ordered"):
        return None  # each level of the response takes a curve
    return next((name for name in observed.factors() if name != x), None)


class _Layout:
    """What becomes of each of the model's other columns, along `x` and for each level of `by`.

    Those that are `moving` change with `x`, as the two ends of a bin do. Those `of_the_group` are constant
    within each level. The rest are `held`.
    """

    def __init__(self, observed: Observed, x: str, by: str | None) -> None:
        self.observed, self.x, self.strata = observed, x, observed.strata(by)
        samples = [observed.sample(_SOME, among) for among in self.strata.values()]
        self.columns = {name: observed.column(name) for name in observed.needs}
        self.moving, self.of_the_group, self.held = list[str](), list[str](), list[str]()
        along, trials = self.columns[x], _trials_column(observed)
        for name, column in self.columns.items():
            if name in (x, trials):
                continue
            if by and all(len(np.unique(column.values[some])) == 1 for some in samples):
                self.of_the_group.append(name)
            elif not is_factor(column) and all(_follows(column.take(s), along.take(s)) for s in samples):
                self.moving.append(name)
            else:
                self.held.append(name)
        groups = {*observed.groups, *observed.model.design_spec.plan.random_columns}
        self.grouped = [name for name in self.held if name in groups]

    @cached_property
    def typical(self) -> dict[str, Column]:
        """One value of each column. Those of the held groups are the commonest that occur together."""
        some = self.observed.sample(_SOME)
        found = {name: _typical(column.take(some)) for name, column in self.columns.items()}
        if self.grouped:
            codes = np.column_stack([self.columns[name].values[some] for name in self.grouped])
            _, firsts, counts = np.unique(codes, axis=0, return_index=True, return_counts=True)
            found |= {name: self.columns[name].take(some[firsts[[counts.argmax()]]]) for name in self.grouped}
        return found

    def in_the_held_groups(self, among: np.ndarray) -> np.ndarray:
        inside = np.ones(len(among), bool)
        for name in self.grouped:
            inside &= self.columns[name].values[among] == self.typical[name].values[0]
        return inside

    def rows_along(self, grid: Column, among: np.ndarray) -> Table:
        """New rows for one level's curve. Columns that move together are taken from the rows that it has."""
        fixed = self.typical | {name: self.columns[name].take(among[:1]) for name in self.of_the_group}
        if not self.moving:
            return _new_rows(fixed, [grid])
        firsts = among[np.unique(self.columns[self.x].values[among], return_index=True)[1]]
        rows = firsts[thinned(len(firsts), 3 * _GRID)]
        return _new_rows(fixed, [self.columns[name].take(rows) for name in (self.x, *self.moving)])


def _follows(column: Column, along: Column) -> bool:
    """Whether a column is a function of another: any of a factor, and else a monotone or a smooth one."""
    order = np.argsort(along.values, kind="stable")
    steps, apart = np.diff(column.values[order].astype(float)), np.diff(along.values[order]) != 0
    if steps[~apart].any() or not steps.any():
        return False
    if is_factor(along):
        return bool((~apart).any())
    return bool((steps >= 0).all() or (steps <= 0).all() or np.mean(steps**2) < _SMOOTH * column.values.var())


def regression_of(result: Result, x: str | None, by: str | None, level: float) -> FittedCurves:
    """Other columns are held at their median, or their commonest level. The band is Wald's."""
    observed = Observed.of(result, "regression plot")
    if not (names := explanatory(observed)):
        raise LikelyError("A regression plot needs a model with columns, in a fit that still has its table.")
    x = x or next((name for name in names if name != by), names[0])
    along = observed.column(x)
    if x not in names or x == by:
        raise LikelyError(f"`{x}` cannot be the horizontal axis: choose another `x`.")
    by = by or _second(observed, x)
    layout = _Layout(observed, x, by)
    grid, levels = _grid(result, along, layout)
    held = {name: level_names(layout.typical[name], layout.typical[name].values)[0] for name in layout.held}
    bands: dict[str, Band] = {}
    features = set()

    def placed(values: np.ndarray) -> np.ndarray:
        return np.searchsorted(grid.values, values) if levels else values

    places = placed(along.values)
    for name, among in layout.strata.items():
        rows, inside = layout.rows_along(grid, among), layout.in_the_held_groups(among)
        distributions = result.distributions(rows, "regression plot")
        with np.errstate(all="ignore"):
            feature, curves = _curves(observed, distributions, level)
            points = _points(observed, places, among[inside], among[~inside])
        for (key, curve), own in zip(curves.items(), points):
            bands[" ".join(filter(None, (name, key)))] = Band(placed(rows.column(x).values), *curve, **own)
        features.add(feature)
    return FittedCurves(x, by, levels, " or ".join(sorted(features)), held, bands)


def _typical(column: Column) -> Column:
    values, counts = np.unique(column.values, return_counts=True)
    middle = counts.argmax() if is_factor(column) else np.searchsorted(np.cumsum(counts), counts.sum() / 2)
    return column._replace(values=values[[middle]])


def _new_rows(typical: dict[str, Column], varying: list[Column]) -> Table:
    first = np.zeros(len(varying[0].values), int)
    columns = {name: column.take(first) for name, column in typical.items()}
    return table_of(list((columns | {column.name: column for column in varying}).values()))


def _grid(result: Result, along: Column, layout: _Layout) -> tuple[Column, list[str]]:
    if not is_factor(along):
        even = Column(along.name, "float", np.linspace(along.values.min(), along.values.max(), _GRID))
        if layout.moving and along.name not in layout.observed.groups:
            return even, []
        try:
            result.distributions(_new_rows(layout.typical, [even]), "regression plot")
            return even, []
        except LikelyError:  # the model takes these numbers as levels, and knows nothing between them
            pass
    values, firsts = np.unique(along.values, return_index=True)
    if len(values) > MOST_LEVELS:
        raise LikelyError(f"`{along.name}` has {len(values):,} levels; a plot has room for {MOST_LEVELS}.")
    return along.take(firsts), level_names(along, values)


def _curves(
    observed: Observed, distributions: RowDistributions, level: float
) -> tuple[str, dict[str, tuple[np.ndarray, np.ndarray, np.ndarray]]]:
    """What the curves show, and each with its limits: one, or one for each level of the response."""
    result, model, confidence = observed.result, observed.model, Confidence(level)
    if model.family.response in ("category", "ordered"):
        fitted: Any = distributions.distribution(result.theta)
        chances = zip(fitted.levels, fitted.probabilities.T)
        return "chance", {str(name): (p, p * np.nan, p * np.nan) for name, p in chances}
    feature, quantity = "mean", Derived(result, OfRows(result, distributions, "mean"), "mean")
    if not np.isfinite(quantity.value).all() or (observed.censored and not model.family.support.discrete):
        feature = "median"
        quantity = Derived(result, OfRows(result, distributions, "ppf", np.array(0.5)), feature)
    centre, (low, high) = quantity.value, quantity.ends(confidence, quantity.quick_method)
    if model.family.trials:
        # On the log odds, so that the band stays between 0 and 1.
        centre, error = np.array([quantity.value, quantity.se]) / np.ravel(distributions.rows.trials(model))
        low, high = special.expit(
            wald_ends(special.logit(centre), error / (centre * (1 - centre)), confidence)
        )
        feature = "share"
    return "chance" if model.family.response == "binary" else feature, {"": (centre, low, high)}


def _points(
    observed: Observed, places: np.ndarray, among: np.ndarray, others: np.ndarray
) -> list[dict[str, Any]]:
    """For each curve, the data of the rows `among`."""
    family = observed.model.family
    if family.response in ("category", "ordered", "binary"):
        codes = [1] if family.response == "binary" else range(len(getattr(family, "levels", ())))
        if not len(among):
            return [{"x": np.zeros(0), "y": np.zeros(0)} for _ in codes]
        many = observed.sample(100_000, among)
        slices = int(np.clip(np.sqrt(len(many)) / 2, 3, 15))
        return [
            dict(zip(("x", "y", "counts"), binned(places[many], observed.y[many] == j, slices)))
            for j in codes
        ]
    lower, upper = observed.ends
    y = np.where(np.isfinite(lower), lower, upper) / np.ravel(observed.rows.trials(observed.model))
    few, rest = (
        observed.sample(_POINTS * len(rows) // len(places) + 1, rows) if len(rows) else rows
        for rows in (among, others)
    )
    return [
        {
            "x": places[few],
            "y": y[few],
            "censored": np.isnan(observed.y[few]),
            "others": (places[rest], y[rest]),
        }
    ]
