"""From rows, which keep the table's order, to the steps of their series, and back."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from likely.formula.frame import Frame
from likely.kernels.runs import Runs
from likely.optimize import pick
from likely.regression.rows import GAPS, ORDER, SERIES, Rows

FIRST = np.zeros(1, int)


@dataclass(frozen=True)
class Timeline:
    """The series of each set of rows, laid end to end. A gap is a step without a row.

    `runs` has one run for each series, with the set as its member, and `series` has its code. `row_at`,
    (sets, steps), and `step_of`, (sets, rows), are -1 for a gap and for padding, and None where each row is
    the step of its own position. All sets may share one timeline.
    """

    sets: int
    steps: int
    runs: Runs
    series: np.ndarray
    row_at: np.ndarray | None = None
    step_of: np.ndarray | None = None

    @classmethod
    def of(cls, rows: Rows) -> Timeline:
        """Rows of weight 0 are padding."""
        order, gaps, codes = rows.columns.get(ORDER), rows.columns.get(GAPS), rows.groupings.get(SERIES)
        given = [values for values in (order, gaps, codes, rows.weights) if values is not None]
        if not given:
            return cls(1, rows.length, Runs(FIRST, FIRST, np.array([rows.length])), FIRST)
        shape = (max(map(len, given)), rows.length)
        owner, row = np.nonzero(np.broadcast_to(True if rows.weights is None else rows.weights > 0, shape))

        def of_rows(values: np.ndarray | None) -> np.ndarray:
            return np.broadcast_to(0 if values is None else values, shape)[owner, row].astype(np.intp)

        in_order = np.lexsort((of_rows(order), of_rows(codes), owner))
        owner, row = owner[in_order], row[in_order]
        series, lengths = of_rows(codes), 1 + of_rows(gaps)
        step = lengths.cumsum() - lengths
        step -= step[np.searchsorted(owner, owner)]
        firsts = np.flatnonzero(np.r_[True, (series[1:] != series[:-1]) | (owner[1:] != owner[:-1])])
        runs = Runs(owner[firsts], step[firsts], (step + lengths)[np.r_[firsts[1:], len(row)] - 1])
        steps = int(runs.stop.max())
        if steps == rows.length and rows.weights is None and (step == row).all():
            return cls(shape[0], steps, runs, series[firsts])
        row_at, step_of = np.full((shape[0], steps), -1), np.full(shape, -1)
        row_at[owner, step], step_of[owner, row] = row, step
        return cls(shape[0], steps, runs, series[firsts], row_at, step_of)

    @classmethod
    def of_groups(cls, rows: Rows, frame: Frame) -> Timeline:
        """Of a whole table, in which the groups of `fit_groups` are separate series too."""
        codes = rows.groupings.get(SERIES)
        for groups in frame.groupings.values():
            codes = groups.codes[None] + len(groups.levels) * (0 if codes is None else codes)
        return cls.of(rows if codes is None else replace(rows, groupings={SERIES: codes}))

    @cached_property
    def has_gaps(self) -> bool:
        rows = self.sets * self.steps if self.row_at is None else np.count_nonzero(self.row_at >= 0)
        return bool((self.runs.stop - self.runs.first).sum() > rows)

    def runs_of(self, members: np.ndarray) -> Runs:
        """Those of a batch of sets. Their members count from 0 within the batch."""
        sets = members % self.sets
        starts = np.searchsorted(self.runs.member, np.arange(self.sets + 1))
        counts = np.diff(starts)[sets]
        owner = np.repeat(np.arange(len(sets)), counts)
        chosen = np.arange(len(owner)) + (starts[sets] - (counts.cumsum() - counts))[owner]
        return Runs(owner, self.runs.first[chosen], self.runs.stop[chosen])

    def in_steps(self, values: np.ndarray, members: np.ndarray = FIRST, fill: float = 0.0) -> np.ndarray:
        """From (members or 1, ..., rows) to (members or 1, ..., steps), with `fill` in the gaps."""
        return values if self.row_at is None else _taken(values, pick(self.row_at, members), fill)

    def in_rows(self, values: np.ndarray, members: np.ndarray = FIRST) -> np.ndarray:
        """From (members, ..., steps) to (members, ..., rows), with 0 in the padding."""
        return values if self.step_of is None else _taken(values, pick(self.step_of, members), 0.0)

    def inside(self, marked: np.ndarray) -> np.ndarray:
        """Those of the `marked` rows of a single set that are not the last of their series."""
        by_step = self.in_steps(marked[None], fill=False).copy()
        by_step[0, self.runs.stop - 1] = False
        return self.in_rows(by_step)[0]

    def stretches(self) -> Iterator[np.ndarray]:
        """The steps of the first set, as tables of (series, steps) alike in length, padded with -1."""
        _, first, stop = self.runs_of(FIRST)
        octaves = np.frexp(stop - first)[1]
        for octave in np.unique(octaves):
            alike = octaves == octave
            steps = first[alike, None] + np.arange((stop - first)[alike].max())
            yield np.where(steps < stop[alike, None], steps, -1)


def _taken(values: np.ndarray, positions: np.ndarray, fill: float) -> np.ndarray:
    """Along the last axis, by each member's own positions. Position -1 holds `fill`."""
    values = np.concatenate([values, np.full((*values.shape[:-1], 1), fill, values.dtype)], axis=-1)
    if len(positions) == 1:
        return values.take(positions[0], axis=-1)
    return np.take_along_axis(values, np.expand_dims(positions, tuple(range(1, values.ndim - 1))), axis=-1)
