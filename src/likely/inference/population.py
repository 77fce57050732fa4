"""The rows over which means and slopes are averaged, with some of their columns set."""

from __future__ import annotations

import itertools
import math
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeGuard

import numpy as np

from likely.errors import LikelyError, listed, unknown
from likely.estimation.result import Result
from likely.estimation.source import Source
from likely.families import Categorical, Family, Ordinal
from likely.inference.averages import Setting
from likely.models.abilities import Forecasts, GroupEffects, LevelEffects, effects_in_words
from likely.regression.distributions import RowDistributions
from likely.regression.mean_columns import factor_key, mean_columns, with_idle_columns
from likely.regression.symbols import PRECISION, column_input
from likely.symbolic import symbol
from likely.tables.column import Column
from likely.tables.selection import distinct
from likely.tables.series import as_column
from likely.tables.sources import as_table
from likely.tables.table import Table

MOST_SETTINGS, _MOST_CELLS = 10_000, 2_000_000
# A number with up to so many values is taken at each.
_FEW_VALUES = 12
OF_SUCCESSES = "These count successes. With the trials set to 1 in `at`, they are of chances."
Values = Mapping[str, object]


class Population:
    """The fitted rows, or those of `newdata`. Their table is read only if some column is not set."""

    def __init__(self, result: Result, newdata: Table | None, purpose: str, effects: str = "known") -> None:
        self.effects = effects
        self.result, self.model, self.purpose = result, result.require_model(purpose), purpose
        if self.model.family.response == "vector":
            raise LikelyError(
                f"A vector response has no {purpose}.", "Fit each of its columns, or use `derive`."
            )
        if isinstance(self.model, Forecasts):
            raise LikelyError(f"A series has no {purpose} by row.", "Use `forecast`, or `derive`.")
        self._newdata, self.columns = newdata, mean_columns(self.model)

    @property
    def levels_of_response(self) -> Sequence[int | None]:
        family = self.model.family
        return range(len(family.levels)) if has_chances(family) else [None]

    def remarks(self, over: str = "rows") -> tuple[str, ...]:
        """On what stands for any random effects."""
        if not isinstance(self.model, GroupEffects):
            return ()
        columns = self.model.design_spec.plan.random_columns
        has_groups = over == "rows" and self.has_table and any(name in self.table for name in columns)
        return (f"Values are {effects_in_words(self.effects, has_groups, self._newdata is not None)}.",)

    def named(self, column: str) -> str:
        """A column that the model uses, under the model's own spelling."""
        needs = self.model.design_spec.needs
        alike = [name for name in needs if name.casefold() == column.casefold()]
        if column not in needs and len(alike) != 1:
            raise unknown("column of the model's terms", column, needs)
        return column if column in needs else alike[0]

    @cached_property
    def has_table(self) -> bool:
        return self._newdata is not None or (self.result.table is not None and self.result.rows is not None)

    @cached_property
    def table(self) -> Table:
        if self._newdata is not None:
            return self._newdata
        source = self.result.source
        if not self.has_table or not isinstance(source, Source) or source.table is None:
            raise LikelyError(
                f"This fit no longer has its table, which its {self.purpose} are averaged over.",
                f"Give the rows as `newdata`, or set each of {listed(self.columns)} in `at`.",
            )
        table = source.table if source.kept is None else source.table.take(source.kept)
        self._require_as_fitted(table)
        return table

    def _require_as_fitted(self, table: Table) -> None:
        fitted, again = (self.result.distributions(rows, self.purpose).rows for rows in (None, table))
        probe = np.sqrt(np.arange(2.0, len(self.result.theta) + 2))[None]
        seen = [
            RowDistributions(self.model, rows, ()).predictors(probe) | rows.inputs(self.model)
            for rows in (again, fitted)
        ]
        same = table.n_rows == self.result.require_rows(self.purpose).length and all(
            np.allclose(values, seen[1][name], 1e-9, 1e-9 * np.abs(values).max())
            for name, values in seen[0].items()
            if name != PRECISION
        )
        if not same:
            raise LikelyError(
                "The table has changed since the fit.", "Fit it again, or give the rows as `newdata`."
            )

    @cached_property
    def weights(self) -> np.ndarray:
        rows = self.result.rows
        if self._newdata is not None or rows is None:
            return np.ones(self.table.n_rows)
        return np.ones(rows.length) if rows.weights is None else rows.weights[0]

    def levels(self, column: str) -> tuple[Hashable, ...] | None:
        """If it is a factor, or true and false."""
        if (key := factor_key(self.model, column)) is not None:
            return self.model.design_spec.learned.levels[key]
        return (False, True) if self.has_table and self._raw(column).kind == "boolean" else None

    def _raw(self, column: str) -> Column:
        """Unchecked, and perhaps with rows that the fit left out."""
        table = self._newdata if self._newdata is not None else self.result.table
        return (self.table if table is None else table).column(column)

    def setting(self, values: Values, level: int | None, rows: np.ndarray | None = None) -> Setting:
        """`values` are one for all rows, or one for each. `rows` are a part of the population."""
        alone = all(name in values and not _is_several(values[name]) for name in self._varying)
        if alone and not (isinstance(self.model, LevelEffects) and self.has_table):
            return self._on(as_table({"": [0]}).with_values(values), np.ones(1), level)
        if not values and self._newdata is None and self.result.rows is not None:
            distributions, weights = (
                self.result.distributions(None, self.purpose, effects=self.effects),
                self.weights,
            )
            if rows is not None:
                distributions, weights = distributions.at(rows), weights[rows]
            return Setting(self.result, distributions, weights / weights.sum(), level)
        table = self.table.with_values(values)
        return (
            self._on(table, self.weights, level)
            if rows is None
            else self._on(table.take(rows), self.weights[rows], level)
        )

    @cached_property
    def _varying(self) -> list[str]:
        """The columns on which the mean depends, and that of any trials."""
        trials = self.model.response_scale.get(self.model.family.trials or "")
        counted = [name for name in self.model.columns if trials is symbol(column_input(name))]
        return self.columns + [name for name in counted if self.has_table and name in self.table]

    def _on(self, table: Table, weights: np.ndarray, level: int | None) -> Setting:
        distributions = self.result.distributions(
            with_idle_columns(self.model, table), self.purpose, effects=self.effects
        )
        if self.model.guarded:
            with np.errstate(all="ignore"):
                distributions.checked_nodes(self.result.theta[None])
        return Setting(self.result, distributions, weights / weights.sum(), level)

    def grid(self, values: Values, level: int | None) -> Setting:
        """The other factors weighted equally and the other numbers at their means, on the link scale."""
        if isinstance(self.model, LevelEffects) and not isinstance(self.model, GroupEffects):
            raise LikelyError("A grid has no place for absorbed effects.", 'Use over="rows".')
        free = [name for name in self._varying if name not in values]
        factors = {name: levels for name in free if (levels := self.levels(name)) is not None}
        if (cells := math.prod(map(len, factors.values()))) > _MOST_CELLS:
            raise LikelyError(
                f"The grid of {listed(factors)} has {cells:,} cells; the limit is {_MOST_CELLS:,}.",
                'Set some of them in `at`, or use over="rows".',
            )
        codes = np.indices([len(levels) for levels in factors.values()]).reshape(len(factors), cells)
        columns = [
            as_column(name, list(levels)).take(own) for (name, levels), own in zip(factors.items(), codes)
        ]
        means = {name: self._typical(name) for name in free if name not in factors}
        table = Table(factors, cells, columns.__getitem__).with_values(means | dict(values))
        return self._on(table, np.ones(cells), level).pooled()

    def _typical(self, name: str) -> object:
        """The mean. Trials must be whole, and a time is that of the row nearest to it."""
        column = self.table.column(name)
        if column.levels is not None:
            raise LikelyError(
                f"`{name}` is text, and no factor of the model, so a grid needs its value in `at`."
            )
        numbers = column.values.astype(np.int64 if column.kind in ("date", "duration") else np.float64)
        mean = float(np.average(numbers, weights=self.weights))
        if column.kind in ("date", "duration"):
            return self.table[name][np.abs(numbers - mean).argmin()]
        return mean if name in self.columns else round(mean)

    def combinations(self, at: Values, by: Sequence[str] = ()) -> tuple[list[str], list[dict[str, object]]]:
        """The columns that tell settings apart, and every setting: of each level of `by`, and of each
        value."""
        lists = {self.named(name): _as_list(name, given) for name, given in at.items()}
        by = [self.named(name) for name in by]
        if len(set(by)) < len(by):
            raise LikelyError(f"A column is named twice among {listed(by)}.")
        keyed = [*by, *(name for name, values in lists.items() if len(values) > 1 and name not in by)]
        lists = {name: lists.get(name) or self._distinct(name) for name in keyed} | lists
        if (count := math.prod(map(len, lists.values()))) > MOST_SETTINGS:
            raise LikelyError(f"{listed(keyed)} make {count:,} combinations; the limit is {MOST_SETTINGS:,}.")
        return keyed, [dict(zip(lists, values)) for values in itertools.product(*lists.values())]

    def _distinct(self, name: str) -> list[object]:
        if (levels := self.levels(name)) is not None:
            return list(levels)
        if len(values := distinct(self.table.column(name))[1]) > _FEW_VALUES:
            raise LikelyError(
                f"`{name}` is a number with {len(values):,} values, so it has no levels to compare.",
                f"Choose some, as in at={{{name!r}: [1, 2, 3]}}, or use `slopes`.",
            )
        return list(values)


def has_chances(family: Family) -> TypeGuard[Categorical | Ordinal]:
    """Categories, and ordered levels that are no numbers, have a chance for each in place of a mean."""
    return isinstance(family, Categorical) or (isinstance(family, Ordinal) and not family.is_numbered)


def _is_several(given: object) -> bool:
    return isinstance(given, list | tuple | range | set | Mapping) or getattr(given, "ndim", 0) > 0


def _as_list(name: str, given: Any) -> list[object]:
    values = list(given) if _is_several(given) else [given]
    if not values or isinstance(given, set | Mapping) or any(map(_is_several, values)):
        raise LikelyError(f"`at` needs one value for `{name}`, or a list of them.")
    return [value.item() if isinstance(value, np.number | np.bool_ | np.str_) else value for value in values]
