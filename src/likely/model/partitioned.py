"""The likelihood of a table in parts. Each pass sends a point out and gets three small arrays back."""

from __future__ import annotations

import functools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..data import Table
from ..data.parts import Parts
from ..kernels import map_blocks, numerics
from ..optimize import FULL, Affine, Evaluation, Request, apply
from .assembly import checked_rows
from .census import Census
from .model import Model
from .problem import Problem, likelihood_of, pose
from .rows import Rows
from .whitening import conditioned_root, triangular


@dataclass(frozen=True)
class _Prepare:
    """A batch of the table as rows. `collinear` names the designs whose columns need orthogonalising."""

    model: Model
    collinear: frozenset[str]

    def __call__(self, table: Table | Rows | None) -> Rows | None:
        if not isinstance(table, Table):
            return table
        frame = self.model.record.replay(table, response=True) if table.n_rows else None
        if frame is None or not frame.n_rows:
            return None
        rows = checked_rows(self.model, frame)
        turned = {
            key: matrix.orthogonalised() for key, matrix in rows.matrices.items() if key in self.collinear
        }
        return replace(rows, matrices={**rows.matrices, **turned})


@dataclass(frozen=True)
class _Pass:
    """Each part has stored columns of its own, so it maps the shared coordinates to those itself."""

    prepare: _Prepare
    origin: np.ndarray
    basis: np.ndarray | None
    cells: int
    points: np.ndarray
    request: Request
    count: bool

    def __call__(self, batch: Any) -> tuple[Evaluation, Census | None] | None:
        model = self.prepare.model
        with numerics():
            if (rows := self.prepare(batch)) is None:
                return None
            objective = likelihood_of(model, rows, self.cells)
            if self.basis is not None:
                mixing = np.eye(len(self.basis[0]))[None]
                for slot in model.slots:
                    if slot.by_row:
                        mixing[:, slot.entries, slot.entries] = rows.matrices[slot.design or ""].mixing
                objective = Affine(objective, apply(mixing, self.origin), mixing @ self.basis)
            found = objective(self.points, np.zeros(len(self.points), int), self.request)
        return found, Census.of(model, rows) if self.count else None


class Partitioned:
    """An `Objective` in the coordinates of `pilot`, the same problem on a weighted sample of the rows."""

    independent_rows = True

    def __init__(self, parts: Parts, pilot: Problem, length: int) -> None:
        assert pilot.model is not None and pilot.rows is not None
        self.pilot, self.length, self.passes = pilot, length, 0
        self.kinked, self.differenced = pilot.stored.kinked, pilot.stored.differenced
        self.cost = float(length)
        self.census: Census | None = None
        matrices = pilot.rows.matrices
        collinear = frozenset(
            key for key, matrix in matrices.items() if np.triu(matrix.mixing[0, 1:, 1:], 1).any()
        )
        self._prepare = _Prepare(pilot.model, collinear)
        width = len(pilot.rows.columns) + sum(m.dense.shape[1] + len(m.factors) for m in matrices.values())
        self.parts = parts.keep(self._prepare, map_blocks) if parts.has_room(8 * length * width) else parts

    def __call__(self, points: np.ndarray, members: np.ndarray, request: Request = FULL) -> Evaluation:
        coordinates = self.pilot.coordinates
        one = _Pass(
            self._prepare,
            coordinates.origin,
            coordinates.basis,
            self.length,
            points,
            request,
            self.census is None,
        )
        found = [part for part in self.parts.map(one, map_blocks) if part is not None]
        self.passes += 1
        self.census = self.census or functools.reduce(Census.plus, (census for _, census in found if census))
        return functools.reduce(Evaluation.plus, (evaluation for evaluation, _ in found))


@dataclass(frozen=True)
class _Spans:
    prepare: _Prepare

    def __call__(self, batch: Any) -> dict[str, np.ndarray]:
        if (rows := self.prepare(batch)) is None:
            return {}
        conditioned = {key: conditioned_root(m, rows.weights, exact=True) for key, m in rows.matrices.items()}
        return {
            key: (root @ m.mixing)[0] * np.sqrt(rows.total()[0]) for key, (m, root) in conditioned.items()
        }


def pose_parts(model: Model, parts: Parts, sample: Rows, length: int) -> Problem:
    pilot = pose(model, sample, cells=length)
    if pilot.coordinates.aliased.any():
        # Columns may differ in a few rows only. Triangular roots of the parts stack to that of the whole.
        found = [spans for spans in parts.map(_Spans(_Prepare(model, frozenset())), map_blocks) if spans]
        scale = np.sqrt(sample.total()[0])
        spans = {key: triangular(np.vstack([each[key] for each in found]) / scale)[None] for key in found[0]}
        pilot = pose(model, sample, cells=length, spans=spans)
    whole = Partitioned(parts, pilot, length)
    return replace(pilot, likelihood=whole, stored=whole, rows=None, to_stored=None, pilot=pilot)
