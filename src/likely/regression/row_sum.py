"""The log-likelihood of independent rows: a kernel for each row, and the chain rule to coefficients."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from likely.kernels import map_blocks, worth_compiling
from likely.optimize import FULL, Evaluation, Objective, Request, apply, pick
from likely.regression.centred_design import Matrix
from likely.regression.density import RowKernel, kinks, row_kernel, row_log_likelihood, smoothed
from likely.regression.edges import Edges
from likely.regression.regression import LinearPredictor, Regression
from likely.regression.rows import Rows
from likely.symbolic import Expr
from likely.types import Numbers

# Blocks are short enough to stay in cache, and long enough that threads do not queue for the interpreter.
_BLOCK_CELLS, _BLOCK_DESIGN_CELLS, _NUMPY_BLOCK_CELLS = 65_536, 720_000, 16_384


def centred_coefficients(
    predictors: Sequence[LinearPredictor], matrices: Mapping[str, Matrix], theta: np.ndarray
) -> np.ndarray:
    """A batch of theta as coefficients of the centred columns: of one set, or of each its own."""
    centred = np.array(theta)
    for predictor in predictors:
        if predictor.by_row:
            centred[:, predictor.entries] = apply(
                matrices[predictor.design or ""].mixing, theta[:, predictor.entries]
            )
    return centred


def predictor_inputs(
    predictors: Sequence[LinearPredictor],
    matrices: Mapping[str, Matrix],
    points: np.ndarray,
    compiled: bool = False,
) -> dict[str, np.ndarray]:
    """What the rows see of a batch of centred coefficients."""
    inputs = {}
    for predictor in predictors:
        if predictor.by_row and predictor.design:
            inputs[predictor.symbol] = matrices[predictor.design].times(
                points[:, predictor.entries], compiled
            )
        else:
            inputs[predictor.symbol] = (
                points[0, predictor.entries.start] if len(points) == 1 else points[:, predictor.entries]
            )
    return inputs


def of_members(
    inputs: Mapping[str, np.ndarray],
    matrices: Mapping[str, Matrix],
    sets: np.ndarray | slice,
    rows: slice = slice(None),
) -> tuple[dict[str, np.ndarray], dict[str, Matrix]]:
    """The inputs and designs of some rows of some sets."""
    own = {
        name: pick(values if values.shape[1] == 1 else values[:, rows], sets) if values.ndim else values
        for name, values in inputs.items()
    }
    return own, {key: matrix.block(sets, rows) for key, matrix in matrices.items()}


def summed_over_rows(
    predictors: Sequence[LinearPredictor], matrices: Mapping[str, Matrix], values: np.ndarray, compiled: bool
) -> np.ndarray:
    """X'v for the design of one predictor, and X'VZ for those of two."""
    designs = [matrices[predictor.design or ""] for predictor in predictors if predictor.by_row]
    if len(designs) == 2:
        return designs[0].gram(values, designs[1], compiled)
    return designs[0].project(values, compiled) if designs else values.reshape(len(values), -1).sum(axis=1)


def chain(
    predictors: Sequence[LinearPredictor],
    matrices: Mapping[str, Matrix],
    outputs: Mapping[tuple[int, ...], np.ndarray],
    size: int,
    compiled: bool = False,
) -> Evaluation:
    """From derivatives by predictor to derivatives by coefficient: X'g and X'WX.

    An output has shape (members, rows), or (members,) if it is summed already.
    """
    count = len(outputs[()])
    second = any(len(label) == 2 for label in outputs)
    gradient, hessian = np.zeros((count, size)), np.zeros((count, size, size) if second else (count, 1, 1))
    for label, output in outputs.items():
        if not label:
            continue
        entry = summed_over_rows([predictors[a] for a in label], matrices, output, compiled)
        first, last = predictors[label[0]].entries, predictors[label[-1]].entries
        if len(label) == 1:
            gradient[:, first] = entry.reshape(count, -1)
        else:
            hessian[:, first, last] = entry = entry.reshape(count, first.stop - first.start, -1)
            if first != last:
                hessian[:, last, first] = entry.mT
    return Evaluation(outputs[()], gradient, hessian)


def rows_along(predictor: LinearPredictor, rows: Rows, directions: np.ndarray) -> np.ndarray:
    """How a single set's predictor moves along (size, m) directions of the centred coefficients: (rows or 1,
    m)."""
    along = directions[predictor.entries]
    return rows.matrices[predictor.design or ""].rows_times(along) if predictor.by_row else along


class Scores(NamedTuple):
    """The slopes and weight of each independent unit: a row, unless `units` codes each row's."""

    values: np.ndarray
    weights: Numbers
    units: np.ndarray | None = None


class RowObjective(Objective, Protocol):
    """A log-likelihood in the coefficients of the centred columns. Its members are the sets of `rows`."""

    rows: Rows

    @property
    def differenced(self) -> bool:
        """Whether its derivatives come from differences."""
        ...

    @property
    def cost(self) -> float:
        """About how long one evaluation takes, in rows of a simple family."""
        ...

    def scores(self, point: np.ndarray, directions: np.ndarray, rows: Rows) -> Scores:
        """The slopes of each independent unit of `rows` along the (size, m) directions."""
        ...


class RowSum:
    """An `Objective` in the coefficients of the centred columns; its members are the sets of `rows`.

    `multiplier` scales it, so that a subsample can stand for all rows. `cells` is the size of the whole
    job that this is part of, which alone decides whether compiling pays.
    """

    def __init__(self, model: Regression, rows: Rows, cells: int = 0, multiplier: float = 1.0) -> None:
        self.model, self.rows, self.multiplier = model, rows, multiplier
        self.compiled = worth_compiling(max(cells, rows.sets * rows.length))
        self.expression = row_log_likelihood(model, rows.columns)
        self.kinked = bool(kinks(self.expression))
        self._inputs = rows.inputs(model)
        self._symbols = tuple(predictor.symbol for predictor in model.predictors)
        self._by_row = tuple(predictor.by_row for predictor in model.predictors)
        self._kernels: dict[tuple[int, bool, bool, bool], RowKernel] = {}
        if self.kinked:
            self._inputs["spread"] = rows.typical_values().std(axis=1, keepdims=True) + 1e-300

    @property
    def differenced(self) -> bool:
        return bool(self.model.obstacles)

    @property
    def cost(self) -> float:
        return self.rows.length * (100 if self.differenced else 1)

    def smoothed(self) -> Expr:
        return smoothed(self.model, self.expression)

    def _kernel(self, request: Request) -> RowKernel:
        smooth = self.kinked and request.smoothing > 0
        key = (request.order, smooth, request.barrier > 0, request.margin > 0)
        if key not in self._kernels:
            expression, stand_in = self.expression, False
            if smooth:
                expression = self.smoothed()
            elif self.kinked and request.order == 2 and not request.margin:
                expression = row_log_likelihood(self.model, self.rows.columns, curvature=True)
                stand_in = expression is self.expression
            if request.barrier or request.margin:
                edges = Edges(self.model, self.rows)
                self._inputs = self._inputs | edges.inputs
                expression = edges.penalty() if request.margin else expression + edges.barrier()
            weighted = self.rows.weights is not None
            self._kernels[key] = row_kernel(
                expression, self._symbols, self._by_row, request.order, weighted, stand_in
            )
        return self._kernels[key]

    def _block_shape(self, count: int) -> tuple[int, int]:
        """Members and rows to a block. It depends on the job alone, so sums repeat on any machine."""
        rows, cells = self.rows, _BLOCK_CELLS if self.compiled else _NUMPY_BLOCK_CELLS
        matrices = rows.matrices.values()
        if any(matrix.factors for matrix in matrices):
            # Each block makes a whole Hessian, which is large here.
            return 1, max(cells, self.model.parameters.size**2 // 8)
        width = sum(matrix.size for matrix in matrices)
        length = min(rows.length, cells, max(4096, _BLOCK_DESIGN_CELLS // (width + 1) // 256 * 256))
        if any(len(matrix.dense) > 1 for matrix in matrices):
            cells = min(cells, _BLOCK_DESIGN_CELLS // width)
        return max(1, min(count, cells // length, 1_000_000 // (1 + width * width))), length

    def __call__(self, points: np.ndarray, members: np.ndarray, request: Request = FULL) -> Evaluation:
        kernel, count, length = self._kernel(request), len(points), self.rows.length
        if count * length <= 1024:
            return self._scaled(self._block(kernel, points, members, slice(None), request))
        batch, step = self._block_shape(count)
        stride = step * max(1, length // step // 64)  # bounds the number of Hessians held at once
        firsts, parts = range(0, count, batch), range(0, length, stride)

        def task(corner: tuple[int, int]) -> Evaluation:
            some = slice(corner[0], corner[0] + batch)
            blocks = (
                self._block(kernel, points[some], members[some], slice(first, first + step), request)
                for first in range(corner[1], min(corner[1] + stride, length), step)
            )
            return functools.reduce(Evaluation.plus, blocks)

        done = map_blocks(task, [(first, part) for first in firsts for part in parts])
        sums = [
            functools.reduce(Evaluation.plus, done[i : i + len(parts)])
            for i in range(0, len(done), len(parts))
        ]
        return self._scaled(sums[0] if len(sums) == 1 else Evaluation(*map(np.concatenate, zip(*sums))))

    def _scaled(self, found: Evaluation) -> Evaluation:
        size = found.gradient.shape[1]
        if found.hessian.shape[1] != size:
            found = found._replace(hessian=np.broadcast_to(0.0, (len(found.value), size, size)))
        return found if self.multiplier == 1 else Evaluation(*(self.multiplier * part for part in found))

    def _view(
        self, points: np.ndarray, members: np.ndarray, rows: slice
    ) -> tuple[dict[str, object], dict[str, Matrix]]:
        # A run of consecutive members is a view, where a list of them would be a copy.
        sets: np.ndarray | slice = members
        if self.rows.sets > 1 and (np.diff(members) == 1).all():
            sets = slice(members[0], members[-1] + 1)
        inputs, matrices = of_members(self._inputs, self.rows.matrices, sets, rows)
        predictors = predictor_inputs(self.model.predictors, matrices, points, self.compiled)
        return {**inputs, **predictors}, matrices

    def _block(
        self, kernel: RowKernel, points: np.ndarray, members: np.ndarray, rows: slice, request: Request
    ) -> Evaluation:
        inputs, matrices = self._view(points, members, rows)
        inputs["smoothing"], inputs["barrier"], inputs["margin"] = map(np.float64, request[1:])
        kept, summed = kernel.kernel(inputs, (len(points), len(range(self.rows.length)[rows])), self.compiled)
        outputs = dict(zip(kernel.kept, kept)) | dict(zip(kernel.summed, summed))
        return chain(self.model.predictors, matrices, outputs, points.shape[1], self.compiled)

    def by_row(self, point: np.ndarray, order: int = 0) -> np.ndarray:
        """Unweighted log-likelihoods of a single set's rows, then their slopes by predictor: (1 + predictors,
        rows)."""
        kernel = row_kernel(self.expression, self._symbols, None, order, False)
        inputs, _ = self._view(point[None], np.zeros(1, int), slice(None))
        return kernel.kernel(inputs, (1, self.rows.length), self.compiled)[0][:, 0]

    def row_values(self, points: np.ndarray) -> np.ndarray:
        """Unweighted log-likelihoods, (sets, rows), at one point for each set."""
        kernel = row_kernel(self.expression, self._symbols, None, 0, False)
        inputs, _ = self._view(points, np.arange(len(points)), slice(None))
        return kernel.kernel(inputs, (len(points), self.rows.length), self.compiled)[0][0]

    def scores(self, point: np.ndarray, directions: np.ndarray, rows: Rows) -> Scores:
        scores = np.zeros((rows.length, directions.shape[1]))
        for predictor, slope in zip(self.model.predictors, type(self)(self.model, rows).by_row(point, 1)[1:]):
            scores += slope[:, None] * rows_along(predictor, rows, directions)
        return Scores(scores, 1.0 if rows.weights is None else rows.weights[0])
