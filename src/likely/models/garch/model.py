"""A series whose variance follows its own past."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from likely.errors import LikelyError, warn
from likely.families import Family
from likely.formula.chronology import require_oldest_first
from likely.formula.frame import Frame
from likely.formula.plan import Plan
from likely.models.abilities import Forecasts
from likely.models.garch.family import GARCH
from likely.models.garch.forecasts import (
    GarchState,
    SeriesDistributions,
    check_reach,
    last_values,
    responses_in,
)
from likely.models.garch.likelihood import GarchObjective
from likely.models.protocols import Data, Estimate, State
from likely.models.regression_model import RegressionModel
from likely.regression.checks import new_rows_of
from likely.regression.row_sum import RowObjective
from likely.regression.rows import Rows
from likely.tables.table import Table


class GarchModel(RegressionModel, Forecasts):
    family: GARCH
    title = "GARCH"
    varies_by_row = True

    @classmethod
    def accepts(cls, family: Family, plan: Plan) -> bool:
        return isinstance(family, GARCH)

    def check_table(self, table: Table, frame: Frame) -> None:
        require_oldest_first(table, frame, self.design_spec.uses)

    def rows_of(self, frame: Frame) -> Rows:
        """Missing values before the first value or after the last are harmless; one in between is not."""
        rows = super().rows_of(frame)
        if rows.censored or frame.weights is not None or self.specification.links:
            raise LikelyError(f"{self.name} takes a plain series: no censoring, weights or links.")
        if frame.kept is not None and (gaps := np.flatnonzero(np.diff(frame.kept) > 1)).size:
            row = int(frame.kept[gaps[0]]) + 2
            raise LikelyError(
                f"The series has a gap: row {row} has a missing value. Closing it up would join rows that "
                "were not neighbours.",
                "Fill it, drop the row yourself, or fit one unbroken stretch.",
                row=row,
            )
        return rows

    def row_objective(self, rows: Rows, cells: int = 0, multiplier: float = 1.0) -> RowObjective:
        return GarchObjective(self, rows, cells, multiplier)

    def subsample(self, rows: Rows, size: int) -> Rows:
        first = (rows.length - size) // 2
        return rows.at(slice(first, first + size))

    def condition(self, data: Data, theta: np.ndarray) -> GarchState:
        assert isinstance(data, Rows)
        return last_values(self, data, theta)

    def state_from(self, saved: Mapping[str, np.ndarray]) -> State:
        return GarchState(**saved) if saved else State()

    def notes(self, estimate: Estimate, cov_factor: np.ndarray) -> tuple[str, ...]:
        family, parameters = self.family, self.parameters
        values = self.fixed | dict(zip(parameters.names, parameters.values(estimate.theta[None])[0]))
        lags = [p.index or 0 for p in parameters.reported if p.name in (*family.alphas, *family.betas)]
        persistence, error = family.persistence(values), np.linalg.norm(cov_factor[lags].sum(axis=0))
        opening = f"The persistence, the sum of alpha and beta, is {persistence:.4f}"
        if abs(persistence - 1) < 2 * error:
            return (
                f"{opening}, within two errors of 1: the data do not say whether the variance is stationary.",
            )
        if persistence >= 1:
            return (f"{opening}: the variance is not stationary, and long forecasts grow without limit.",)
        volatility = np.sqrt(values["omega"] / (1 - persistence))
        return (f"{opening}: the variance is stationary, with a long-run volatility of {volatility:.4g}.",)

    def distributions_of(self, estimate: Estimate, rows: Rows, new: bool) -> SeriesDistributions:
        return SeriesDistributions(self, rows, (rows.length,), estimate, future=new)

    def check_new_rows(self, table: Table) -> None:
        check_reach(table.n_rows)
        if seen := responses_in(table, self):
            raise LikelyError(
                f"The new rows have values of `{seen}`, which would change the distributions of the rows "
                "after them, and they cannot be used.",
                "For the unseen future, leave them out or use `forecast`. For the fitted rows, "
                "give no `newdata`.",
                column=seen,
            )

    def forecast(self, estimate: Estimate, steps: int | None, newdata: Table | None) -> SeriesDistributions:
        """One step for each row of `newdata`. A single row holds for all `steps`."""
        if newdata is None and self.design_spec.needs:
            raise LikelyError(
                "The mean has terms, so a forecast needs `newdata`, with one row for each step."
            )
        check_reach(steps or 1)
        if newdata is None:
            return self.distributions_of(estimate, Rows(1, steps or 1, {}), new=True)
        rows = new_rows_of(self, newdata)
        if steps is not None and rows.length == 1:
            rows = rows.at(np.zeros(steps, int))
        elif steps not in (None, rows.length):
            raise LikelyError(
                f"`steps` is {steps:,}, but `newdata` has {rows.length:,} rows.",
                "Give one row for each step, or one row for them all.",
            )
        check_reach(rows.length)
        if seen := responses_in(newdata, self):
            warn(f"A forecast is of values not yet seen, so `{seen}` of the new rows is not used.")
        return self.distributions_of(estimate, rows, new=True)
