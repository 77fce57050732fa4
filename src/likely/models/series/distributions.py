"""The distributions of a series: of each row given those before it, and of the rows to come."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from likely.errors import LikelyError
from likely.families import Family
from likely.families.blend import Blend
from likely.families.parts import Known
from likely.models.protocols import Estimate, State
from likely.models.series import risk
from likely.models.series.timeline import Timeline
from likely.regression.distributions import RowDistributions, side_by_side
from likely.regression.rows import Rows
from likely.types import Numbers

# Paths for a loss over several steps, and the most values of them that are held at once, and drawn in all.
_RISK_PATHS, _HELD, _DRAWN = 200_000, 2_000_000, 100_000_000


@dataclass(frozen=True)
class SeriesState(State):
    """For each series, by its code: what its `last` row left to the next, and that row's time.

    Either is NaN if it is not known, as for a series that the fit has not seen. `longest_step` is one number.
    """

    last: np.ndarray
    times: np.ndarray
    longest_step: np.ndarray


def of_series(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """The entries of a `SeriesState` for these series."""
    padded = np.concatenate([values, np.full((1, *values.shape[1:]), np.nan)])
    return padded[np.minimum(codes, len(values))]


class Filtered(NamedTuple):
    """Each row's distribution given those before it, and the state `after` each series: (series, width)."""

    family: Family
    params: Known
    after: np.ndarray


@dataclass(frozen=True)
class SeriesDistributions(RowDistributions, ABC):
    """Of the fitted rows, or of `new` ones that follow them. A response of NaN is one that is not seen."""

    estimate: Estimate
    new: bool
    by_row = False
    conditional = True

    @abstractmethod
    def filtered(self, theta: np.ndarray, rows: Rows, before: np.ndarray | None) -> Filtered:
        """Of any rows, whose series start from the states `before`, or afresh."""

    def paths(self, theta: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        """Draws of the new rows of one series, (count, rows), where their `total` has no closed form."""
        raise NotImplementedError

    def total(self, theta: np.ndarray) -> Family | None:
        """The distribution of the sum of the new rows of one series, if it has a closed form."""
        return self.distribution(theta) if self.rows.length == 1 else None

    @cached_property
    def timeline(self) -> Timeline:
        return Timeline.of(self.rows)

    def params_of(self, theta: np.ndarray, rows: Rows) -> dict[str, np.ndarray]:
        """The family's parameters: numbers, or one for each of these rows."""
        plain = RowDistributions(self.model, rows, (rows.length,))
        found = plain.checked_nodes(theta[None])[1]
        return {
            name: values.ravel()[0] if values.size == 1 else values.ravel() for name, values in found.items()
        }

    def before(self, theta: np.ndarray) -> np.ndarray | None:
        """The state from which each of its series starts."""
        if not self.new:
            return None
        state, fitted = self.estimate.state, self.estimate.rows
        assert isinstance(state, SeriesState)
        last = state.last
        if fitted is not None and not np.array_equal(theta, self.estimate.theta):
            last = last.copy()
            last[Timeline.of(fitted).series] = self.filtered(theta, fitted, None).after
        return of_series(last, self.timeline.series)

    def require_slopes(self, feature: str) -> None:
        if self.estimate.rows is None:
            raise LikelyError(
                "A loaded fit holds no rows, so it gives no errors of forecasts.",
                "Fit the model to the data again.",
            )

    def nodes(self, theta: np.ndarray) -> tuple[Family, dict[str, np.ndarray], np.ndarray]:
        with np.errstate(all="ignore"):
            found = [self.filtered(one, self.rows, self.before(one)) for one in theta]
        params = {name: np.array([np.ravel(one.params[name]) for one in found]) for name in found[0].params}
        return found[0].family, {name: values[..., None] for name, values in params.items()}, np.ones(1)

    def blended(self, theta: np.ndarray, weights: np.ndarray) -> Family:
        """Each row needs all before it, so all are held at once, for an even selection of a large batch."""
        if len(theta) > (most := max(50, min(1000, 5_000_000 // self.rows.length))):
            theta = theta[np.searchsorted(np.cumsum(weights), (np.arange(most) + 0.5) / most)]
            weights = np.full(most, 1 / most)
        family, params, inner = self.nodes(theta)
        components = family.given(**side_by_side(params, len(theta), len(inner)))
        return Blend([(components, np.outer(weights, inner).ravel())])

    def _outcomes(self, level: float, rng: np.random.Generator) -> Family | np.ndarray:
        """The sum over all the steps: its distribution, or draws of it."""
        theta, length = self.estimate.theta, self.rows.length
        if level < 0.5:
            raise LikelyError(
                f"`level` is the chance of a smaller loss: for the worst {level:g}, give {1 - level:g}."
            )
        if len(self.timeline.series) > 1:
            raise LikelyError("A loss is summed over the steps of one series, and `newdata` has several.")
        if (total := self.total(theta)) is not None:
            return total
        batch = min(_RISK_PATHS, _HELD // length)
        batches = range(min(_RISK_PATHS, _DRAWN // length) // batch)
        return np.concatenate([self.paths(theta, batch, rng).sum(axis=1) for _ in batches])

    def value_at_risk(self, level: float, rng: np.random.Generator) -> float:
        return -risk.quantile(self._outcomes(level, rng), 1 - level)

    def expected_shortfall(self, level: float, rng: np.random.Generator) -> float:
        return -risk.mean_below(self._outcomes(level, rng), 1 - level)


class FreshSeries(RowDistributions):
    """It draws each series anew, gaps and all. A family of series draws along the last axis."""

    def draw_given(self, params: Known, rng: np.random.Generator, count: int) -> Numbers:
        timeline, drawn = Timeline.of(self.rows), np.empty((count, self.rows.length))
        row_at = np.arange(timeline.steps) if timeline.row_at is None else timeline.row_at[0]
        for steps in timeline.stretches():
            rows = np.where(steps < 0, -1, row_at[steps])
            own = {
                name: np.ravel(v)[rows] if np.size(v) > 1 else np.ravel(v)[0] for name, v in params.items()
            }
            values = np.asarray(self.model.family.draw(rng, (count, *rows.shape), **own))
            drawn[:, rows[rows >= 0]] = values[:, rows >= 0]
        return drawn
