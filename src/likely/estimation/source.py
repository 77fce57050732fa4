"""Where a fit came from: a live source, on which it can look again, or what a saved file remembers of
that."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from likely.errors import LikelyError
from likely.estimation.estimate import estimate, restricted_maximum
from likely.estimation.problem import Problem, pose
from likely.estimation.solutions import Solutions
from likely.formula.frame import Frame
from likely.formula.frames import grouping
from likely.models.partitioned import Partitions
from likely.models.protocols import Data, Model, NoRows
from likely.models.regression_model import RegressionModel, RowLikelihood
from likely.regression.data_summary import DataSummary, digest
from likely.regression.rows import Rows, response_columns
from likely.tables.table import Table
from likely.types import Labels


class Maximum(NamedTuple):
    theta: np.ndarray
    cov_factor: np.ndarray


class Fingerprint(NamedTuple):
    """`measure` is "density" or "mass". `left_out` digests which rows were dropped, if any were."""

    response: str
    rows: int
    values: str
    weights: str
    left_out: str
    measure: str


@dataclass(frozen=True)
class Remembered:
    """What was worked out from the rows before a fit was saved.

    `intervals`, at 95%, and `pvalues` are those from profiles, by method. `shown` is the method of its
    summary.
    """

    fingerprint: Fingerprint | None
    row_counts: Mapping[str, int]
    default_method: str
    shown: str
    intervals: Mapping[str, np.ndarray]
    pvalues: Mapping[str, np.ndarray]
    interval_notes: tuple[str, ...]
    interval_warnings: tuple[str, ...]
    predictive: Maximum | None  # the moments of theta from which prediction intervals come


@dataclass(eq=False)
class Source:
    """A model and one set of data. `solved` is made when first needed.

    `kept` are the rows' positions in `table`, or None for all. `table` is the caller's, and only read for
    a column that the fit did not use.
    """

    model: Model
    data: Data
    response: str = ""
    kept: np.ndarray | None = None
    table: Table | None = None
    _solved: tuple[Problem, Solutions] | None = None

    @classmethod
    def of(cls, model: Model, data: Data, frame: Frame, table: Table | None) -> Source:
        return cls(model, data, "" if frame.response is None else frame.response.name, frame.kept, table)

    def __getstate__(self) -> dict[str, object]:
        """A model is solved again when needed: that repeats exactly, and its kernels need not pickle."""
        data = NoRows() if isinstance(self.data, Partitions) else self.data
        kept = {name: value for name, value in vars(self).items() if name != "restricted"}
        return kept | {"table": None, "_solved": None, "data": data, "data_summary": self.data_summary}

    @property
    def rows(self) -> Rows | None:
        """The rows, if they are in memory."""
        return self.data if isinstance(self.data, Rows) else None

    def require_rows(self, purpose: str) -> Rows:
        if self.rows is None:
            raise LikelyError(f"This fit holds no table of rows in memory, so it gives no {purpose}.")
        return self.rows

    @property
    def solved(self) -> tuple[Problem, Solutions]:
        if self._solved is None:
            if isinstance(self.data, NoRows):
                self.require_rows("further look at its likelihood")
            problem = pose(self.model, self.data)
            self._solved = problem, estimate(problem)
            if isinstance(problem.likelihood, RowLikelihood):
                self.data = problem.likelihood.rows  # the same rows, perhaps on other centred columns
        return self._solved

    def solve(self) -> tuple[Problem, Solutions]:
        return self.solved

    @cached_property
    def restricted(self) -> Source:
        """The same, but solved for REML's likelihood if that gave the estimates."""
        return replace(self, _solved=restricted_maximum(*self.solved))

    @cached_property
    def data_summary(self) -> DataSummary | None:
        if isinstance(self.model, RegressionModel) and self.rows is not None:
            return DataSummary.of(self.model, self.rows)
        return None if self._solved is None else self._solved[0].likelihood.summary()

    @property
    def row_counts(self) -> Mapping[str, int]:
        """The rows "used", and any censored on the "right", the "left" or to an "interval". Empty if
        unknown."""
        counts = {} if self.data_summary is None else self.data_summary._asdict()
        return {kind: int(counts[kind]) for kind in ("used", "right", "left", "interval") if counts.get(kind)}

    @cached_property
    def fingerprint(self) -> Fingerprint | None:
        if (data_summary := self.data_summary) is None or not isinstance(self.model, RegressionModel):
            return None
        support = self.model.family.support
        return Fingerprint(
            self.response,
            data_summary.used,
            f"{data_summary.values:016x}",
            f"{data_summary.weights:016x}" if data_summary.weights else "",
            "" if self.kept is None else f"{digest(self.kept + 1.0):016x}",
            "mass" if support.discrete else "mixed" if support.atom and data_summary.zeros else "density",
        )

    def clusters(self, cluster: Labels, terms: int = 0, argument: str = "cluster") -> np.ndarray:
        """Each fitted row's cluster, coded from 0, from a column's name or from one label a row.

        A function that has no rows has so many `terms`.
        """
        if terms and self.rows is None:
            if isinstance(cluster, str) or len(cluster) != terms:
                raise LikelyError(f"Give `cluster` as one label for each of the function's {terms:,} terms.")
            return grouping({"cluster": cluster}, "cluster", Frame(terms, None)).codes
        rows = self.require_rows("clusters")
        frame = Frame(rows.length, None, kept=self.kept)
        if not isinstance(cluster, str) and len(cluster) == rows.length:
            return grouping({argument: cluster}, argument, Frame(rows.length, None)).codes
        if self.table is None:
            raise LikelyError(
                f"This fit no longer has its table: give `{argument}` as one label for each fitted row."
            )
        if isinstance(cluster, str):
            self._require_unchanged(self.table, rows)
        return grouping(self.table, cluster, frame).codes

    def _require_unchanged(self, table: Table, rows: Rows) -> None:
        assert isinstance(self.model, RegressionModel)
        frame = self.model.design_spec.replay(table, response=True)
        assert frame.response is not None
        present = np.arange(frame.n_rows) if frame.kept is None else frame.kept
        mine = np.isin(present, self.kept) if self.kept is not None else slice(None)
        name, now = next(iter(response_columns(frame.response, self.model.family.support).items()))
        if not np.array_equal(now[mine], rows.columns[name][0], equal_nan=True):
            raise LikelyError(
                "The table has changed since the fit, so its rows no longer line up. Fit it again."
            )
