"""What every kind of series shares: `time` and `series`, its checks, and the rows that follow it."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from typing import ClassVar, Self

import numpy as np

from likely.errors import LikelyError, listed, warn
from likely.families import Family
from likely.formula.frame import Frame
from likely.formula.timing import timed
from likely.models.abilities import Forecasts, IndependentGroups
from likely.models.protocols import Data, Estimate, State
from likely.models.regression_model import RegressionModel
from likely.models.series.distributions import FreshSeries, SeriesDistributions, SeriesState
from likely.models.series.later_rows import check_reach, later_rows, responses_in, with_responses
from likely.models.series.timeline import Timeline
from likely.regression.distributions import RowDistributions
from likely.regression.rows import COUNTED, GAPS, SERIES, TIME, Rows
from likely.tables.table import Table
from likely.tables.wording import counted

# A row with no columns.
_ONE_STEP = Table((), 1, lambda _: None)


class SeriesModel(RegressionModel, Forecasts, IndependentGroups):
    """A kind supplies its `row_objective`, and the class of its `conditionals`."""

    varies_by_row = True
    conditionals: ClassVar[type[SeriesDistributions]]
    stretches: ClassVar[int] = 1  # of which a subsample is made

    @property
    @abstractmethod
    def longest_lag(self) -> int:
        """How many steps apart two rows must be for every parameter to show."""

    @property
    def series_labels(self) -> tuple[Hashable, ...]:
        return self.design_spec.learned.levels.get(SERIES, ())

    # Its rows.

    def in_time(self, table: Table, frame: Frame) -> tuple[Self, Frame]:
        if frame.weights is not None:
            raise LikelyError(f"{self.name} takes a plain series, with no weights: each row is one step.")
        stated, design_spec = self.specification, self.design_spec
        frame, labels = timed(table, frame, stated.time, stated.series, design_spec.uses)
        if stated.series is None:
            return self, frame
        learned = replace(design_spec.learned, levels={**design_spec.learned.levels, SERIES: labels})
        return type(self)(stated, replace(design_spec, learned=learned), self.columns), frame

    def rows_of(self, frame: Frame) -> Rows:
        rows = self.usable_rows(super().rows_of(frame), frame)
        if free := len(set(self.parameters.names) - set(self.specification.fixed)):
            self._require_enough(rows, min(free, self.parameters.size))
        return rows

    def usable_rows(self, rows: Rows, frame: Frame) -> Rows:
        """The rows, once it is sure that this kind can take them."""
        return rows

    def _require_enough(self, rows: Rows, free: int) -> None:
        runs, count = Timeline.of(rows).runs, int(rows.total(rows.columns.get(COUNTED, 1.0))[0])
        longest, name = int((runs.stop - runs.first).max()), self.design_spec.plan.outcome.name
        remedy = "Give a longer series, or choose a smaller model."
        if count <= free:
            raise LikelyError(
                f"The series is too short for {self.name}: it has {counted(count, 'usable row')}, for "
                f"{counted(free, 'parameter')}.",
                remedy,
            )
        if longest <= self.longest_lag:
            raise LikelyError(
                f"Each series is too short for {self.name}, which looks {counted(self.longest_lag, 'step')} "
                f"back: the longest has {counted(longest, 'row')}.",
                remedy,
            )
        if not rows.censored and not np.ptp(y := rows.columns["y"]):
            raise LikelyError(
                f"`{name}` is constant: every value is {y[0, 0]:.12g}. Such a series shows nothing of how a "
                "value follows from those before it.",
                column=name,
            )

    def groupings_of(self, rows: Rows) -> dict[str, np.ndarray]:
        if self.specification.series is None:
            raise LikelyError(
                "The rows of one series do not split into independent parts.",
                "Compare such models with `lk.compare`, or score later rows with `filter`.",
            )
        return {self.specification.series: rows.groupings[SERIES][0]}

    def subsample(self, rows: Rows, size: int) -> Rows | None:
        """Unbroken stretches from all along the series, each as a series of its own."""
        timeline, width = Timeline.of(rows), size // self.stretches
        if timeline.sets > 1 or rows.weights is not None:
            return None
        in_order = np.arange(rows.length) if timeline.step_of is None else np.argsort(timeline.step_of[0])
        middles = (np.arange(self.stretches) + 0.5) * rows.length / self.stretches
        some = rows.at(in_order[(middles.astype(int)[:, None] - width // 2 + np.arange(width)).ravel()])
        stretch = np.arange(some.length)[None] // width
        return replace(some, groupings={SERIES: some.groupings.get(SERIES, 0) * self.stretches + stretch})

    # What it has learned besides theta.

    def condition(self, data: Data, theta: np.ndarray) -> SeriesState:
        assert isinstance(data, Rows)
        fitted = self.distributions_of(Estimate(theta, State(), data), data, new=False)
        after, timeline = fitted.filtered(theta, data, None).after, fitted.timeline
        count = max(len(self.series_labels), 1)
        state = SeriesState(
            np.full((count, after.shape[1]), np.nan), np.full(count, np.nan), np.full(1, np.nan)
        )
        state.last[timeline.series] = after
        if TIME in data.columns:
            times = timeline.in_steps(data.columns[TIME], fill=np.nan)[0]
            state.times[timeline.series] = np.fmax.reduceat(times, timeline.runs.first)
            steps = np.delete(np.diff(times), timeline.runs.first[1:] - 1)
            state.longest_step[:] = np.fmax.reduce(steps, initial=np.nan)
        return state

    def state_from(self, saved: Mapping[str, np.ndarray]) -> State:
        return SeriesState(**saved) if saved else State()

    def notes(self, estimate: Estimate, cov_factor: np.ndarray) -> tuple[str, ...]:
        if estimate.rows is None or not (gaps := int(np.sum(estimate.rows.columns.get(GAPS, 0)))):
            return ()
        return (f"The series runs on through {counted(gaps, 'row')} with a missing value, as gaps.",)

    def values_at(self, theta: np.ndarray) -> dict[str, float]:
        """All parameters by reported name, free or fixed."""
        return self.fixed | dict(zip(self.parameters.names, self.parameters.values(theta[None])[0]))

    def held_and_free(self, names: Sequence[str]) -> tuple[float, tuple[int, ...]]:
        """Of some plain parameters: the sum of those that are fixed, and the others' entries of theta."""
        free = tuple(predictor.entries.start for predictor in self.predictors if predictor.name in names)
        return float(sum(self.constants.get(name, 0.0) for name in names)), free

    def sum_of(
        self, factors: Mapping[str, float], theta: np.ndarray, cov_factor: np.ndarray
    ) -> tuple[float, float]:
        """A weighted sum of parameters that have no link, and its standard error."""
        slopes = np.zeros(len(theta))
        for name in factors.keys() - self.fixed.keys():
            slopes[self.parameters.named(name).index] = factors[name]
        held = sum(factor * self.fixed.get(name, 0.0) for name, factor in factors.items())
        return float(held + slopes @ theta), float(np.linalg.norm(slopes @ cov_factor))

    # Its predictions.

    def distributions_of(self, estimate: Estimate, rows: Rows, new: bool) -> SeriesDistributions:
        return self.conditionals(self, rows, (rows.length,), estimate, new)

    def generator_of(self, rows: Rows) -> RowDistributions:
        return FreshSeries(self, rows, (rows.length,))

    def distributions(
        self, estimate: Estimate, newdata: Table | None, response: bool = False
    ) -> RowDistributions:
        """New rows are the next steps. With `response` they are seen, and without it they must have none."""
        if newdata is None:
            return super().distributions(estimate, None, response)
        if response:
            return self.distributions_of(estimate, self.seen_rows(estimate, newdata), new=True)
        if seen := responses_in(newdata, self):
            raise LikelyError(
                f"The new rows have values of `{seen}`, which would change the distributions of the rows "
                "after them, and they cannot be used here.",
                "For the unseen future, leave them out or use `forecast`. To take them in, use `filter`.",
                column=seen,
            )
        return self.forecast(estimate, None, newdata)

    def seen_rows(self, estimate: Estimate, table: Table) -> Rows:
        return with_responses(later_rows(self, self.series_labels, estimate.state, table), self, table)

    def filter(self, estimate: Estimate, newdata: Table) -> Family:
        return self.distributions(estimate, newdata, response=True).distribution(estimate.theta)

    def forecast(self, estimate: Estimate, steps: int | None, newdata: Table | None) -> SeriesDistributions:
        """One step for each row of `newdata`. A single row holds for all `steps`."""
        if newdata is None and (needs := self.design_spec.needs):
            raise LikelyError(
                f"The model uses {listed(needs)}, so a forecast needs `newdata`, with one row for each step."
            )
        check_reach(steps or 1)
        rows = later_rows(self, self.series_labels, estimate.state, _ONE_STEP if newdata is None else newdata)
        if steps is not None and rows.length == 1:
            rows = rows.at(np.zeros(steps, int))
        elif steps not in (None, rows.length):
            raise LikelyError(
                f"`steps` is {steps:,}, but `newdata` has {rows.length:,} rows.",
                "Give one row for each step, or one row for them all.",
            )
        check_reach(int(np.bincount(rows.groupings[SERIES][0]).max()) if rows.groupings else rows.length)
        if newdata is not None and (seen := responses_in(newdata, self)):
            warn(
                f"A forecast is of values not yet seen, so `{seen}` of the new rows is not used. "
                "See `filter`."
            )
        unseen = rows.with_columns(1, y=np.full((1, rows.length), np.nan))
        return self.distributions_of(estimate, unseen, new=True)
