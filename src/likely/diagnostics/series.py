"""A series in order of time: within its fitted distributions, by its states, and its residuals' memory."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from likely.diagnostics.observed import Observed
from likely.diagnostics.residuals import residuals_of
from likely.errors import LikelyError
from likely.estimation.result import Result
from likely.families import Family
from likely.models.abilities import Forecasts, HiddenStates
from likely.models.series.timeline import Timeline
from likely.regression.rows import GAPS, TIME
from likely.tables.sources import as_table

_STRETCHES = 1000


@dataclass(frozen=True)
class Course:
    """The steps of a fit's series, laid end to end. Only the `last` so many are shown."""

    observed: Observed
    timeline: Timeline
    last: int

    @classmethod
    def of(cls, result: Result, purpose: str, last: int | None = None) -> Course:
        observed = Observed.of(result, purpose)
        if not observed.series:
            raise LikelyError(f"Only ARMA, GARCH and HiddenMarkov have a {purpose}.")
        timeline = Timeline.of(observed.rows)
        return cls(observed, timeline, min(last or timeline.steps, timeline.steps))

    def by_step(self, values: np.ndarray) -> np.ndarray:
        """From one value a row, with NaN in the gaps."""
        return self.timeline.in_steps(np.asarray(values, float)[None], fill=np.nan)[0, -self.last :]

    @cached_property
    def y(self) -> np.ndarray:
        return self.by_step(self.observed.y)

    @cached_property
    def fitted(self) -> Family:
        result = self.observed.result
        whole = result.distributions(None, "plot").distribution(result.theta)
        return whole.given(**{name: self.by_step(whole.params[name]) for name in whole.names})

    @cached_property
    def time(self) -> str | None:
        """The column that can serve as an axis."""
        times = self.observed.rows.columns.get(TIME)
        usable = times is not None and len(self.timeline.series) == 1 and np.isfinite(times).all()
        return self.observed.model.specification.time if usable and self.observed.result.table else None

    def places(self, ahead: int = 0) -> np.ndarray:
        """On the axis, of the steps that are shown and of so many more."""
        steps = np.arange(self.timeline.steps - self.last, self.timeline.steps + ahead)
        if self.time is None or (table := self.observed.result.table) is None:
            return steps + 1
        columns = self.observed.rows.columns
        # A row holds the time of the last gap that follows it.
        known = self.timeline.in_rows(np.arange(self.timeline.steps)[None])[0] + np.ravel(
            columns.get(GAPS, 0)
        )
        known, times = np.sort(known), np.sort(columns[TIME][0])
        pace = (times[-1] - times[0]) / (known[-1] - known[0])
        places = np.interp(steps, known, times) + pace * (steps - steps.clip(known[0], known[-1]))
        is_date = table.column(self.time).kind not in ("integer", "float", "duration")
        return places.astype("M8[us]") if is_date and pace > 1000 else places

    @property
    def breaks(self) -> np.ndarray:
        """The places between one series and the next."""
        firsts = self.timeline.runs.first[1:]
        return firsts[firsts > self.timeline.steps - self.last] + 0.5

    def forecast(self, steps: int | None, newdata: object) -> Family:
        result = self.observed.result
        if len(self.timeline.series) > 1:
            raise LikelyError("A forecast is drawn after a single series, and this fit has several.")
        table = None if newdata is None else as_table(newdata)
        return (
            result.require(Forecasts, "forecast")
            .forecast(result.estimate, steps, table)
            .distribution(result.theta)
        )

    def states(self) -> np.ndarray:
        result = self.observed.result
        return self.by_step(result.require(HiddenStates, "states").states(result.estimate, None))


class VolatilityPath(NamedTuple):
    """For the stretch from each of `places`: the extremes of the data, and of mean +- 2 volatilities."""

    places: np.ndarray
    least: np.ndarray
    most: np.ndarray
    low: np.ndarray
    high: np.ndarray


def volatility_path(course: Course) -> VolatilityPath:
    mean, reach, y = course.fitted.mean(), 2 * course.fitted.std(), course.y
    starts = np.arange(0, len(y), -(-len(y) // _STRETCHES))
    least, low = (np.fmin.reduceat(values, starts) for values in (np.minimum(y, mean), mean - reach))
    most, high = (np.fmax.reduceat(values, starts) for values in (np.maximum(y, mean), mean + reach))
    return VolatilityPath(course.places()[starts], least, most, low, high)


class Autocorrelations(NamedTuple):
    """At the lags from 1, of the residuals and of their squares. Chance keeps 95% within the `limit`."""

    plain: np.ndarray
    squared: np.ndarray
    limit: float


def autocorrelations(course: Course, lags: int | None = None) -> Autocorrelations:
    """Only pairs of one series count, and a gap adds nothing."""
    values = course.by_step(residuals_of(course.observed.result, np.random.default_rng(0)))
    seen, (_, first, stop) = np.isfinite(values), course.timeline.runs
    age = np.arange(len(values)) - np.repeat(first, stop - first)
    lags = min(lags or int(10 * np.log10(seen.sum())), int(age.max()))

    def of(values: np.ndarray) -> np.ndarray:
        centred = np.where(seen, values - values[seen].mean(), 0.0)
        products = [(centred * (age >= lag))[lag:] @ centred[:-lag] for lag in range(1, lags + 1)]
        return np.array(products) / (centred @ centred)

    return Autocorrelations(of(values), of(values**2), 1.96 / np.sqrt(seen.sum()))
