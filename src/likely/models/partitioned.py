"""The likelihood of a table in parts. Each pass sends a point out and gets three small arrays back."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from likely.kernels import map_blocks, numerics
from likely.models.protocols import Dispersion, Likelihood
from likely.models.regression_model import RegressionModel, RowLikelihood
from likely.optimize import FULL, Affine, Evaluation, Objective, Request, apply
from likely.regression.coordinates import Restrictions
from likely.regression.data_summary import DataSummary
from likely.regression.rows import Rows
from likely.regression.standardised import Standardised
from likely.regression.starts import StartingPoint
from likely.regression.whitening import conditioned_root, triangular
from likely.tables.parts import Parts
from likely.tables.table import Table


@dataclass(frozen=True)
class _Prepare:
    """A batch of the table as rows. `collinear` names the designs whose columns need orthogonalising."""

    model: RegressionModel
    collinear: frozenset[str]

    def __call__(self, table: Table | Rows | None) -> Rows | None:
        if not isinstance(table, Table):
            return table
        frame = self.model.design_spec.replay(table, response=True) if table.n_rows else None
        if frame is None or not frame.n_rows:
            return None
        rows = self.model.rows_of(frame)
        turned = {
            key: matrix.orthogonalised() for key, matrix in rows.matrices.items() if key in self.collinear
        }
        return replace(rows, matrices={**rows.matrices, **turned})


@dataclass(frozen=True)
class _Pass:
    """Each part has centred columns of its own, so it maps the shared coordinates to those itself."""

    prepare: _Prepare
    origin: np.ndarray
    basis: np.ndarray | None
    cells: int
    points: np.ndarray
    request: Request
    count: bool

    def __call__(self, batch: Table | Rows | None) -> tuple[Evaluation, DataSummary | None] | None:
        model = self.prepare.model
        with numerics():
            if (rows := self.prepare(batch)) is None:
                return None
            objective: Objective = model.row_objective(rows, self.cells)
            if self.basis is not None:
                mixing = np.eye(len(self.basis[0]))[None]
                for predictor in model.predictors:
                    if predictor.by_row:
                        mixing[:, predictor.entries, predictor.entries] = rows.matrices[
                            predictor.design or ""
                        ].mixing
                objective = Affine(objective, apply(mixing, self.origin), mixing @ self.basis)
            found = objective(self.points, np.zeros(len(self.points), int), self.request)
        return found, DataSummary.of(model, rows) if self.count else None


@dataclass(frozen=True)
class _Spans:
    prepare: _Prepare

    def __call__(self, batch: Table | Rows | None) -> dict[str, np.ndarray]:
        if (rows := self.prepare(batch)) is None:
            return {}
        conditioned = {key: conditioned_root(m, rows.weights, exact=True) for key, m in rows.matrices.items()}
        return {
            key: (root @ m.mixing)[0] * np.sqrt(rows.total()[0]) for key, (m, root) in conditioned.items()
        }


@dataclass(frozen=True)
class Partitions:
    """A table of `length` rows in `parts`, with a weighted `sample` of them."""

    parts: Parts
    sample: Rows
    length: int
    sets = 1


class PartitionedLikelihood(Likelihood):
    """It works in the coordinates of the sample's likelihood, which also gives its starts."""

    def __init__(self, model: RegressionModel, data: Partitions, restrictions: Restrictions) -> None:
        standardised, parts = _standardised(model, data, restrictions), data.parts
        self._sample = sample = RowLikelihood(model, standardised, data.length)
        self.coordinates, self.space, self.differenced = sample.coordinates, sample.space, sample.differenced
        self.sets, self.length, self.cost, self.passes = 1, data.length, float(data.length), 0
        self._summary: DataSummary | None = None
        matrices = sample.rows.matrices
        collinear = (key for key, matrix in matrices.items() if np.triu(matrix.mixing[0, 1:, 1:], 1).any())
        self._prepare = _Prepare(model, frozenset(collinear))
        width = len(sample.rows.columns) + sum(m.dense.shape[1] + len(m.factors) for m in matrices.values())
        self.parts = (
            parts.keep(self._prepare, map_blocks) if parts.has_room(8 * self.length * width) else parts
        )

    @property
    def kinked(self) -> bool:
        return self._sample.kinked

    def __call__(self, points: np.ndarray, members: np.ndarray, request: Request = FULL) -> Evaluation:
        origin, basis, first = self.coordinates.origin, self.coordinates.basis, self._summary is None
        one = _Pass(self._prepare, origin, basis, self.length, points, request, count=first)
        found = [part for part in self.parts.map(one, map_blocks) if part is not None]
        self.passes += 1
        if first:
            self._summary = functools.reduce(DataSummary.plus, (summary for _, summary in found if summary))
        return functools.reduce(Evaluation.plus, (evaluation for evaluation, _ in found))

    def summary(self) -> DataSummary:
        assert self._summary is not None, "it is made in the first pass"
        return self._summary

    def nobs(self) -> float:
        return self.summary().observations

    def starts(self, objective: Objective, warm: bool = False) -> Sequence[StartingPoint]:
        return self._sample.starts(objective, warm)

    def dispersion(self) -> Dispersion | None:
        summary = self.summary()
        found = None if summary.right or summary.left or summary.interval else self._sample.dispersion()
        return found and found._replace(observations=np.array([self.nobs()]))

    def subsamples(self) -> list[Likelihood]:
        return [*self._sample.subsamples(), self._sample]


def _standardised(model: RegressionModel, data: Partitions, restrictions: Restrictions) -> Standardised:
    on_the_sample = Standardised.of(model, data.sample, restrictions)
    if not on_the_sample.coordinates.aliased.any():
        return on_the_sample
    # Columns may differ in a few rows only. Triangular roots of the parts stack to that of the whole.
    found = [spans for spans in data.parts.map(_Spans(_Prepare(model, frozenset())), map_blocks) if spans]
    scale = np.sqrt(data.sample.total()[0])
    spans = {key: triangular(np.vstack([each[key] for each in found]) / scale)[None] for key in found[0]}
    return Standardised.of(model, data.sample, restrictions, spans)
