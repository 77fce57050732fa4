"""A series whose variance follows its own past."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from likely.errors import LikelyError
from likely.families import Family
from likely.families.parts import Known, Start
from likely.families.sample import Sample
from likely.formula.frame import Frame
from likely.formula.plan import Plan
from likely.models.garch.family import GARCH
from likely.models.garch.forecasts import GarchDistributions
from likely.models.garch.layout import Layout
from likely.models.garch.likelihood import GarchObjective
from likely.models.protocols import Estimate, State
from likely.models.series import lags
from likely.models.series.distributions import SeriesState
from likely.models.series.model import SeriesModel
from likely.models.series.timeline import Timeline
from likely.optimize.sum_bounds import SumBound
from likely.optimize.tolerances import LEAST_SLACK
from likely.regression.row_sum import RowObjective
from likely.regression.rows import COUNTED, GAPS, Rows
from likely.regression.starts import StartRule
from likely.tables.table import Table
from likely.tables.wording import counted, row_name


class GarchModel(SeriesModel):
    family: GARCH
    title, remembers, conditionals = "GARCH", "variance", GarchDistributions

    @classmethod
    def accepts(cls, family: Family, plan: Plan) -> bool:
        return isinstance(family, GARCH)

    @property
    def longest_lag(self) -> int:
        return self.family.orders.ar + max(self.family.p, self.family.q)

    @cached_property
    def sum_bounds(self) -> Sequence[SumBound]:
        """A negative error cannot lower the variance."""
        sums = map(self.held_and_free, zip(self.family.alphas, self.family.gammas))
        return [SumBound(free, 1.0, held) for held, free in sums if free]

    def joint_bound_reached(self, values: Mapping[str, float]) -> str:
        values = self.fixed | dict(values)
        for alpha, gamma in zip(self.family.alphas, self.family.gammas):
            if values[alpha] + values[gamma] < LEAST_SLACK:
                return (
                    f"`{alpha}` + `{gamma}` lies on its bound, 0: negative errors add nothing to the "
                    "variance. The errors take that as fixed, so use profile intervals."
                )
        return ""

    # Its rows.

    def usable_rows(self, rows: Rows, frame: Frame) -> Rows:
        """Missing values before the first value or after the last are harmless; one in between is not."""
        if rows.censored or self.specification.links:
            raise LikelyError(f"{self.name} takes a plain series: no censoring, weights or links.")
        self.family.require_positive(self.fixed)
        plain = rows.without(GAPS)
        timeline = Timeline.of_groups(plain, frame)
        if GAPS in rows.columns and (gaps := timeline.inside(rows.columns[GAPS][0] > 0)).any():
            last = int(gaps.argmax() if frame.kept is None else frame.kept[gaps.argmax()])
            if frame.groupings or self.specification.timing:
                raise _gap(f"the step after {row_name(None, last)}", last + 1)
            raise _gap(row_name(None, last + 1), last + 2)
        if not self.family.ar:
            return plain
        is_counted = np.zeros((1, rows.length))
        is_counted[0, Layout.of(timeline, 0, len(self.family.ar)).rows[0]] = 1.0
        return plain.with_columns(1, **{COUNTED: is_counted})

    def seen_rows(self, estimate: Estimate, table: Table) -> Rows:
        rows = super().seen_rows(estimate, table)
        if (gaps := Timeline.of(rows).inside(np.isnan(rows.columns["y"][0]))).any():
            raise _gap(f"{row_name(None, int(gaps.argmax()))} of the new rows", int(gaps.argmax()) + 1)
        return rows

    def row_objective(self, rows: Rows, cells: int = 0, multiplier: float = 1.0) -> RowObjective:
        return GarchObjective(self, rows, cells, multiplier)

    def start_rule(self, rows: Rows, warm: bool = False) -> StartRule:
        def after_autoregression(sample: Sample, known: Known) -> list[Start]:
            timeline, sets = Timeline.of(rows), np.arange(rows.sets)
            steps = timeline.in_steps((sample.values - sample.mean) / sample.sd, sets)
            ar, errors = lags.regressed(steps, lags.lagged(steps, len(self.family.ar)))
            left = Sample(sample.mean + sample.sd * timeline.in_rows(errors, sets), sample.weights)
            own = dict(zip(self.family.ar, ar.T[..., None]))
            return [Start({**start.values, **own}) for start in self.family.starts(left, known)]

        return after_autoregression if self.family.ar else self.family.starts

    # What it has learned besides theta.

    def state_from(self, saved: Mapping[str, np.ndarray]) -> State:
        """Format 1 has the squared errors and the variances of one series, the latest last."""
        if "squares" not in saved:
            return super().state_from(saved)
        last = np.r_[saved["squares"][::-1], saved["variances"][::-1]]
        return SeriesState(last[None], np.full(1, np.nan), np.full(1, np.nan))

    def notes(self, estimate: Estimate, cov_factor: np.ndarray) -> tuple[str, ...]:
        values = self.values_at(estimate.theta)
        return self._persistence(values, estimate.theta, cov_factor), *self._of_autoregression(values)

    def _persistence(self, values: Mapping[str, float], theta: np.ndarray, cov_factor: np.ndarray) -> str:
        persistence, error = self.sum_of(self.family.persistence_factors(values), theta, cov_factor)
        parts = "alpha and beta"
        if self.family.gammas:
            parts = f"alpha, beta and {self.family.negative_share(values):.2g} times gamma"
        opening = f"The persistence, the sum of {parts}, is {persistence:.4f}"
        if abs(persistence - 1) < 2 * error:
            return (
                f"{opening}, within two errors of 1: the data do not say whether the variance is stationary."
            )
        if persistence >= 1:
            return f"{opening}: the variance is not stationary, and long forecasts grow without limit."
        volatility = np.sqrt(values["omega"] / (1 - persistence))
        return f"{opening}: the variance is stationary, with a long-run volatility of {volatility:.4g}."

    def _of_autoregression(self, values: Mapping[str, float]) -> list[str]:
        if not (ar := [values[name] for name in self.family.ar]):
            return []
        notes = [
            f"The likelihood is given the first {counted(len(ar), 'row')} of the series. To compare it with "
            "a smaller `ar`, fix the extra coefficients at 0."
        ]
        if lags.radius(-np.array([ar]))[0] >= 1:
            notes.append("The autoregression is not stationary, so `mu` is no mean. Fit the series' changes.")
        return notes


def _gap(place: str, row: int) -> LikelyError:
    return LikelyError(
        f"The series has a gap: {place} has a missing value. Closing it up would join rows that were not "
        "neighbours.",
        "Fill it, drop the row yourself, or fit one unbroken stretch.",
        row=row,
    )
