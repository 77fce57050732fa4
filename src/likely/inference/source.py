"""What a live fit keeps so that it can look at its likelihood again."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..data import Frame, Table, grouping
from ..errors import LikelyError
from ..model import Model, Parameters, Problem, Rows, Solutions, estimate, pose
from ..model.census import Census, digest
from ..model.rows import response_columns


class Fingerprint(NamedTuple):
    """`measure` is "density" or "mass". `left_out` digests which rows were dropped, if any were."""

    response: str
    rows: int
    values: str
    weights: str
    left_out: str
    measure: str


@dataclass(eq=False)
class Source:
    """The rows of one set. `solved` is made when first needed, for a fit that came out of a batch.

    `kept` are the rows' positions in `table`, or None for all. `table` is the caller's, and only read for
    a column that the fit did not use.
    """

    parameters: Parameters
    model: Model | None
    rows: Rows | None
    priors: Any = None
    response: str = ""
    kept: np.ndarray | None = None
    table: Table | None = None
    _solved: tuple[Problem, Solutions] | None = None

    @classmethod
    def of(
        cls,
        model: Model,
        rows: Rows | None,
        frame: Frame,
        table: Table | None,
        solved: tuple[Problem, Solutions] | None = None,
    ) -> Source:
        name = "" if frame.response is None else frame.response.name
        return cls(model.parameters, model, rows, model.specification.priors, name, frame.kept, table, solved)

    def __getstate__(self) -> dict[str, Any]:
        """A model is solved again when needed: that repeats exactly, and its kernels need not pickle."""
        solved = self._solved if self.model is None else None
        return vars(self) | {"table": None, "_solved": solved, "census": self.census}

    @property
    def solved(self) -> tuple[Problem, Solutions]:
        if self._solved is None:
            assert self.model is not None
            problem = pose(self.model, self.require_rows("further look at its likelihood"))
            self._solved = problem, estimate(problem)
        return self._solved

    def require_rows(self, purpose: str) -> Rows:
        if self.rows is None:
            raise LikelyError(f"This fit holds no table of rows in memory, so it gives no {purpose}.")
        return self.rows

    @cached_property
    def census(self) -> Census | None:
        if self.model is not None and self.rows is not None:
            return Census.of(self.model, self.rows)
        return None if self._solved is None else getattr(self._solved[0].stored, "census", None)

    @cached_property
    def fingerprint(self) -> Fingerprint | None:
        if (census := self.census) is None or self.model is None:
            return None
        support = self.model.family.support
        return Fingerprint(
            self.response,
            census.used,
            f"{census.values:016x}",
            f"{census.weights:016x}" if census.weights else "",
            "" if self.kept is None else f"{digest(self.kept + 1.0):016x}",
            "mass" if support.discrete else "mixed" if support.atom and census.zeros else "density",
        )

    def clusters(self, cluster: Any) -> np.ndarray:
        """Each fitted row's cluster, coded from 0, from a column's name or from one label a row."""
        rows = self.require_rows("clusters")
        frame = Frame(rows.length, None, kept=self.kept)
        if not isinstance(cluster, str) and len(cluster) == rows.length:
            return grouping({"cluster": cluster}, "cluster", Frame(rows.length, None)).codes
        if self.table is None:
            raise LikelyError(
                "This fit no longer has its table: give `cluster` as one label for each fitted row."
            )
        if isinstance(cluster, str):
            self._require_unchanged(self.table, rows)
        return grouping(self.table, cluster, frame).codes

    def _require_unchanged(self, table: Table, rows: Rows) -> None:
        assert self.model is not None
        frame = self.model.record.replay(table, response=True)
        assert frame.response is not None
        present = np.arange(frame.n_rows) if frame.kept is None else frame.kept
        mine = np.isin(present, self.kept) if self.kept is not None else slice(None)
        name, now = next(iter(response_columns(frame.response, self.model.family.support).items()))
        if not np.array_equal(now[mine], rows.columns[name][0], equal_nan=True):
            raise LikelyError(
                "The table has changed since the fit, so its rows no longer line up. Fit it again."
            )
