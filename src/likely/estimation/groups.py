"""One fit for each group of a table. Groups of similar size are padded to one length, as a batch."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from likely.errors import LikelyError, listed
from likely.estimation.batches import chunk_size, map_chunks
from likely.estimation.estimate import estimate
from likely.estimation.problem import pose
from likely.estimation.result import Result
from likely.estimation.solutions import STATUS_NAMES, ParameterStatus, Solutions, Status
from likely.estimation.source import Fingerprint, Source
from likely.estimation.tally import status_counts, warn_of
from likely.estimation.undetermined import blank_undetermined
from likely.formula.frame import Frame, Grouping
from likely.models.abilities import require
from likely.models.protocols import NoRows
from likely.models.regression_model import RegressionModel
from likely.regression.rows import Rows
from likely.tables.table import Table
from likely.types import Executor

MAX_GROUPS = 2_000_000
# Groups in one batch differ in size by at most this factor.
_PADDING = 1.6


@dataclass(frozen=True)
class _Layout:
    """Group g has the rows `order[firsts[g] : firsts[g] + sizes[g]]`."""

    order: np.ndarray
    firsts: np.ndarray
    sizes: np.ndarray

    def rows_of(self, rows: Rows, groups: np.ndarray) -> Rows:
        sizes = self.sizes[groups, None]
        steps = np.arange(sizes.max())
        # Padding repeats the group's last row, with weight 0.
        return rows.gather(
            self.order[self.firsts[groups, None] + np.minimum(steps, sizes - 1)], steps < sizes
        )


@dataclass(frozen=True)
class _FitBatch:
    model: RegressionModel
    rows: Rows
    layout: _Layout

    def __call__(self, groups: np.ndarray) -> Solutions:
        problem = pose(self.model, self.layout.rows_of(self.rows, groups), cells=self.rows.length)
        solutions = estimate(problem)
        blank_undetermined(problem, solutions)
        return solutions


@dataclass(frozen=True, eq=False, repr=False)
class Grouped:
    """`solutions`, `nobs` and `labels` have one entry for each group, empty ones included."""

    by: tuple[str, ...]
    labels: tuple[Hashable, ...]
    solutions: Solutions
    nobs: np.ndarray
    source: Source
    layout: _Layout
    notes: tuple[str, ...]
    n_missing: int

    @property
    def model(self) -> RegressionModel:
        return require(self.source.model, RegressionModel)

    @property
    def fingerprint(self) -> Fingerprint | None:
        return self.source.fingerprint

    @cached_property
    def positions(self) -> dict[Hashable, int]:
        return {label: position for position, label in enumerate(self.labels)}

    @property
    def statuses(self) -> np.ndarray:
        """The status of each group's fit."""
        return STATUS_NAMES[self.solutions.status]

    @property
    def counts(self) -> dict[str, int]:
        """How many groups ended with each status."""
        return status_counts(self.solutions.status)

    @property
    def loglik(self) -> float:
        """The sum over groups: NaN or infinite if one has no maximum."""
        return float(self.solutions.loglik[self.layout.sizes > 0].sum())

    @property
    def k(self) -> int:
        """The identified parameters of all groups together."""
        return int(self.solutions.k.sum())

    def result_at(self, position: int) -> Result:
        source, layout = self.source, self.layout
        mine = layout.order[layout.firsts[position] :][: layout.sizes[position]]
        data = layout.rows_of(source.require_rows("groups"), np.array([position])) if len(mine) else NoRows()
        own = replace(source, data=data, kept=mine if source.kept is None else source.kept[mine])
        result = Result.of(self.solutions, position, own, self.nobs[position], self.notes)
        return result if len(mine) else replace(result, message="The group has no usable rows.")


def fit_each(
    model: RegressionModel,
    rows: Rows,
    frame: Frame,
    table: Table,
    by: Sequence[str],
    executor: Executor | None,
) -> Grouped:
    codes, labels = _combined([frame.groupings[name] for name in by])
    if len(labels) > MAX_GROUPS:
        raise LikelyError(f"{listed(by)} makes {len(labels):,} groups; the limit is {MAX_GROUPS:,}.")
    if len(labels) * model.parameters.size**2 > 50_000_000:
        raise LikelyError(
            f"{len(labels):,} groups of {model.parameters.size} parameters are too many to hold."
        )
    sizes = np.bincount(codes, minlength=len(labels))
    # NumPy sorts 16-bit keys by radix, several times faster.
    order = np.argsort(codes.astype(np.uint16) if len(labels) <= 2**16 else codes, kind="stable")
    layout = _Layout(order, np.cumsum(sizes) - sizes, sizes)
    batches = _batches(sizes, model)
    parts = map_chunks(_FitBatch(model, rows, layout), batches, list(map(len, batches)), "groups", executor)
    solutions = _in_order(Solutions.join(parts), np.concatenate(batches), len(labels))
    each = rows.observations(model) * (1.0 if rows.weights is None else rows.weights)
    nobs = np.bincount(codes, np.broadcast_to(each, (1, rows.length))[0], len(labels))
    if model.specification.weighting == "sampling":
        nobs[:] = sizes
    if model.why_no_likelihood:
        solutions.loglik = np.full(len(labels), np.nan)
    source = Source.of(model, rows, frame, table)
    grouped = Grouped(tuple(by), labels, solutions, nobs, source, layout, frame.notes, frame.n_missing)
    troubled = listed((labels[i] for i in np.flatnonzero(solutions.status)), 5)
    warn_of(grouped.counts, "groups", f"See the `message` of {troubled}.")
    return grouped


def _combined(groupings: Sequence[Grouping]) -> tuple[np.ndarray, tuple[object, ...]]:
    if len(groupings) == 1:
        return groupings[0].codes, groupings[0].levels
    present, codes = np.unique(np.column_stack([g.codes for g in groupings]), axis=0, return_inverse=True)
    return codes.ravel(), tuple(
        tuple(g.levels[code] for g, code in zip(groupings, row)) for row in present.tolist()
    )


def _batches(sizes: np.ndarray, model: RegressionModel) -> list[np.ndarray]:
    by_size = np.argsort(sizes, kind="stable")[np.count_nonzero(sizes == 0) :]
    ordered, batches, first = sizes[by_size], [], 0
    while first < len(by_size):
        longest = ordered[first] * _PADDING
        last = min(
            np.searchsorted(ordered, longest, side="right"),
            first + chunk_size(int(longest), model.parameters.size),
        )
        batches.append(by_size[first:last])
        first = int(last)
    return batches


def _in_order(fitted: Solutions, groups: np.ndarray, count: int) -> Solutions:
    positions = np.full(count, -1)
    positions[groups] = np.arange(len(groups))
    solutions, empty = fitted.take(positions), positions < 0
    for array in (solutions.estimates, solutions.se, solutions.loglik, solutions.value):
        array[empty] = np.nan
    solutions.status[empty], solutions.k[empty] = Status.failed, 0
    solutions.parameter_status[empty] = np.where(
        solutions.parameter_status[empty] == ParameterStatus.FIXED,
        ParameterStatus.FIXED,
        ParameterStatus.NO_MAXIMUM,
    )
    return solutions
