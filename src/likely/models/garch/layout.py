"""The steps that a GARCH likelihood is of: those of each series after the rows that it is given."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from likely.models.series.timeline import Timeline
from likely.optimize import pick

Positions = np.ndarray | slice


@dataclass(frozen=True)
class Layout:
    """`rows[lag]` are the rows so many steps before each. Series i has `lengths[i]` from `firsts[i]`."""

    rows: list[Positions]
    firsts: np.ndarray
    lengths: np.ndarray

    @classmethod
    def of(cls, timeline: Timeline, member: int, given: int) -> Layout:
        members = np.array([member])
        _, first, stop = timeline.runs_of(members)
        first, stop = first[stop - first > given] + given, stop[stop - first > given]
        lengths = stop - first
        firsts = lengths.cumsum() - lengths
        if timeline.row_at is None and len(first) == 1:
            return cls([slice(first[0] - lag, stop[0] - lag) for lag in range(given + 1)], firsts, lengths)
        steps = np.arange(lengths.sum()) + np.repeat(first - firsts, lengths)
        row_at = np.arange(timeline.steps) if timeline.row_at is None else pick(timeline.row_at, members)[0]
        return cls([row_at[steps - lag] for lag in range(given + 1)], firsts, lengths)

    def early(self, lag: int) -> tuple[np.ndarray, np.ndarray]:
        """The steps whose `lag` reaches back before their series, and those series."""
        series, age = np.nonzero(np.arange(lag) < self.lengths[:, None])
        return self.firsts[series] + age, series

    def means(self, values: np.ndarray) -> np.ndarray:
        """Of each series, along the last axis."""
        return np.add.reduceat(values, self.firsts, axis=-1) / self.lengths

    def lagged(self, values: np.ndarray, lag: int, before: np.ndarray) -> np.ndarray:
        """Along the last axis, with each series' own value `before` its first step."""
        shifted, (steps, series) = np.empty_like(values), self.early(lag)
        shifted[..., lag:] = values[..., : max(values.shape[-1] - lag, 0)]
        shifted[..., steps] = before[..., series]
        return shifted

    def led(self, values: np.ndarray, lag: int) -> tuple[np.ndarray, np.ndarray]:
        """The transpose of `lagged`: what falls on each step, and on each series' value before its first."""
        (steps, series), shifted = self.early(lag), np.r_[values, np.zeros(lag)]
        shifted[steps] = 0.0
        return shifted[lag:], np.bincount(series, values[steps])
