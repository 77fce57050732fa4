"""A fit's own rows as plots read them: whole where that is cheap, and else as an even sample."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from likely.diagnostics.residuals import stretches
from likely.errors import LikelyError, unknown
from likely.estimation.result import Result
from likely.families.base import Family
from likely.families.parts import REAL
from likely.formula.plan import make_plan
from likely.inference.rounding import Rounding, middles
from likely.models.abilities import Forecasts
from likely.models.regression_model import RegressionModel
from likely.regression.distributions import RowDistributions
from likely.regression.rows import Rows
from likely.tables.column import Column
from likely.tables.spacing import evenly_spaced
from likely.tables.table import Table

# A fitted curve of a regression is the average of this many rows' curves.
_AVERAGED = 600
# Up to this many levels get a curve each.
MOST_CURVES = 6
# And this many a place on an axis.
MOST_LEVELS = 40


@dataclass(frozen=True)
class Observed:
    result: Result
    model: RegressionModel
    rows: Rows

    @classmethod
    def of(cls, result: Result, purpose: str) -> Observed:
        model = result.require_model(purpose)
        rows = result.require_rows(purpose)
        if "y" not in rows.columns:
            raise LikelyError(f"A response of several columns gives no {purpose}.")
        return cls(result, model, rows)

    @property
    def series(self) -> bool:
        return isinstance(self.model, Forecasts)

    @cached_property
    def rounded(self) -> bool:
        return not self.model.family.support.discrete and Rounding.of(self.rows.columns) is not None

    @property
    def censored(self) -> bool:
        """Rounded rows are drawn at the values that they were rounded to."""
        return self.rows.censored and not self.rounded

    @cached_property
    def y(self) -> np.ndarray:
        return (middles(self.rows.columns) if self.rounded else self.rows.columns["y"])[0]

    @cached_property
    def weights(self) -> np.ndarray:
        return np.ones(self.rows.length) if self.rows.weights is None else self.rows.weights[0]

    @cached_property
    def ends(self) -> tuple[np.ndarray, np.ndarray]:
        """Each row says lower < Y <= upper, or where the two are equal that Y is that value."""
        return stretches(REAL, {name: values[0] for name, values in self.rows.columns.items()})

    @property
    def count(self) -> int:
        """How many rows there would be if each were repeated by its weight."""
        total = round(float(self.weights.sum()))
        return max(total, self.rows.length) if (self.weights % 1).any() else total

    def sample(self, most: int, among: np.ndarray | None = None) -> np.ndarray:
        """Positions of up to `most` rows from all over the table, each as often as its weight says."""
        among = np.arange(self.rows.length) if among is None else among
        if self.rows.weights is None:
            return among[evenly_spaced(len(among), most)]
        reach = np.cumsum(self.weights[among])
        count = max(round(reach[-1]), len(among))
        marks = (evenly_spaced(count, most) + 0.5) * (reach[-1] / count)
        return among[np.minimum(np.searchsorted(reach, marks), len(among) - 1)]

    def distributions(self, positions: np.ndarray) -> RowDistributions:
        return self.model.distributions_of(self.result.estimate, self.rows.at(positions), new=False)

    def fitted(self, positions: np.ndarray) -> Family:
        """The distributions of these rows, with any levels as their positions."""
        return self.distributions(positions).distribution(self.result.theta).coded()

    def typical(self, among: np.ndarray | None = None) -> Family:
        """The distributions of rows that, averaged, stand for all those `among`."""
        if self.series:
            raise LikelyError('Each row of a series has its own distribution. Plot "volatility" or "qq".')
        return self.fitted(self.sample(_AVERAGED if self.model.varies_by_row else 1, among))

    @property
    def needs(self) -> tuple[str, ...]:
        """The columns of a row to predict for: absorbed effects are known only at their own levels."""
        plan = self.model.design_spec.plan
        return tuple(dict.fromkeys((*plan.needs, *plan.random_columns))) if plan.absorbs else plan.needs

    @cached_property
    def _table(self) -> Table:
        """The caller's table, checked against the fit's own copy: it may have been edited since."""
        source = self.result.require_source("plot")
        if (table := source.table) is None:
            raise LikelyError(
                "This fit no longer has its table, so its columns cannot be drawn. Fit it again."
            )
        some, names, theta = evenly_spaced(self.rows.length, 500), self.needs, self.result.theta[None]
        at = some if source.kept is None else source.kept[some]
        try:
            now = self.result.distributions(table_of([table.column(name).take(at) for name in names]), "plot")
        except IndexError:
            now = None
        then = RowDistributions.predictors(self.distributions(some), theta)
        if now is None or not all(
            np.allclose(v, then[k], 1e-6, 1e-6 * np.ptp(v))
            for k, v in RowDistributions.predictors(now, theta).items()
        ):
            raise LikelyError(
                "The table has changed since the fit, so its rows no longer line up. Fit it again."
            )
        return table

    def column(self, name: str) -> Column:
        """One of the columns that the model reads, in the fitted rows."""
        if name not in self.needs:
            raise unknown("column, in this model,", name, self.needs)
        column, kept = self._table.column(name), self.result.require_source("plot").kept
        return column if kept is None else column.take(kept)

    @property
    def has_columns(self) -> bool:
        """Whether new rows can be made up: not so where a parameter was given as an array."""
        arrays = any(map(np.ndim, self.model.constants.values()))
        return bool(self.model.design_spec.needs) and not (arrays or self.series or self.result.table is None)

    @cached_property
    def groups(self) -> dict[str, int]:
        """The columns that put rows into groups, each with its number of levels.

        They are factors, and numbers that the terms take as levels or that have only two values.
        """
        spec, found = self.model.design_spec, {}
        term_lists = make_plan(spec.request).term_lists.values()
        operands = [operand for terms in term_lists for term in terms.terms for operand in term]
        for column in map(self.column, spec.needs if self.has_columns else ()):
            own = [operand.name for operand in operands if column.name in operand.columns]
            as_levels = bool(own) and all(name in spec.learned.levels for name in own)
            count = len(column.levels or ()) or _count_of_few(column.values, MOST_LEVELS + 1)
            if is_factor(column) or (own and count == 2) or (as_levels and count <= MOST_LEVELS):
                found[column.name] = count
        return found

    def factors(self) -> list[str]:
        """The groups with few enough levels for a curve each."""
        return [name for name, count in self.groups.items() if count <= MOST_CURVES]

    def grouping(self) -> str | None:
        """What to draw a distribution by: a factor, or the model's only column if it has few values."""
        needs = self.model.design_spec.needs if self.has_columns and self.model.design_spec.layouts else ()
        if len(needs) == 1 and _count_of_few(self.column(needs[0]).values, MOST_CURVES + 1) <= MOST_CURVES:
            return needs[0]
        return next(iter(self.factors()), None)

    def any_column(self, name: str) -> Column:
        """Of the table, in the fitted rows."""
        source = self.result.require_source("plot")
        if name in self.model.design_spec.needs or source.table is None:
            return self.column(name)
        source.clusters(name, argument="by")  # refuses a table that has changed, and missing values
        column = source.table.column(name)
        return column if source.kept is None else column.take(source.kept)

    def strata(self, by: str | None) -> dict[str, np.ndarray]:
        """The positions of the rows of each level of `by`."""
        if by is None:
            return {"": np.arange(self.rows.length)}
        column = self.any_column(by)
        if len(values := np.unique(column.values)) > MOST_CURVES:
            raise LikelyError(
                f"`{by}` has {len(values):,} values, and a plot has room for {MOST_CURVES} curves."
            )
        return {
            name: np.flatnonzero(column.values == v) for name, v in zip(level_names(column, values), values)
        }


def _count_of_few(values: np.ndarray, most: int) -> int:
    """How many are distinct, up to `most`. A sample settles it for a measurement."""
    if len(np.unique(values[evenly_spaced(len(values), 1000)])) >= most:
        return most
    return min(len(np.unique(values)), most)


def is_factor(column: Column) -> bool:
    return column.levels is not None or column.kind == "boolean"


def level_names(column: Column, values: np.ndarray) -> list[str]:
    if column.levels is not None:
        return [str(column.levels[code]) for code in values]
    return [f"{value:.6g}" if column.kind == "float" else str(value) for value in values]


def table_of(columns: list[Column]) -> Table:
    return Table([column.name for column in columns], len(columns[0].values), columns.__getitem__)


def thinned(count: int, most: int, tails: int = 0) -> np.ndarray:
    """Even steps through `count` ordered things, with all of the first and last `tails`."""
    if count <= most:
        return np.arange(count)
    steps = np.linspace(0, count - 1, most - 2 * tails).astype(np.intp)
    return np.unique(np.r_[:tails, steps, count - tails : count])
