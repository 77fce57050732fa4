"""What the likelihoods of series share: their rows in time, and the chain rule from rows to coefficients."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from likely.kernels import Kernel, map_blocks, worth_compiling
from likely.models.series.timeline import FIRST, Timeline
from likely.optimize import FULL, Evaluation, Request
from likely.regression.centred_design import Matrix
from likely.regression.density import row_kernel
from likely.regression.regression import LinearPredictor, Regression
from likely.regression.row_sum import centred_coefficients, chain, of_members, predictor_inputs
from likely.regression.rows import Rows
from likely.regression.symbols import Inputs
from likely.symbolic import Expr

# Members times steps times parameters, in one block of work: few enough to stay in cache.
_BLOCK_CELLS = 400_000


@dataclass(frozen=True)
class Batch:
    """The rows of some `members`, each at its own point."""

    model: Regression
    points: np.ndarray
    members: np.ndarray
    inputs: Inputs
    matrices: Mapping[str, Matrix]
    length: int
    compiled: bool

    def __len__(self) -> int:
        return len(self.points)

    def plain(self, names: Sequence[str]) -> np.ndarray:
        """Parameters that are one number, free or fixed: (members, names)."""
        free = {predictor.name: predictor for predictor in self.model.predictors}
        values = np.empty((len(self), len(names)))
        for i, name in enumerate(names):
            own = free.get(name)
            values[:, i] = (
                own.link.inverse(self.points[:, own.entries.start]) if own else self.model.fixed[name]
            )
        return values

    def with_inputs(self, more: Inputs) -> Batch:
        return replace(self, inputs={**self.inputs, **more})

    def run(self, kernel: Kernel) -> tuple[np.ndarray, np.ndarray]:
        """Its outputs: (members, kept, rows) and (members, summed)."""
        kept, summed = kernel(self.inputs, (len(self), self.length), self.compiled)
        return kept.swapaxes(0, 1), summed.T

    def total(self, expression: Expr, order: int) -> Evaluation:
        """The sum of an expression over the rows, with its derivatives by the coefficients."""
        predictors = [
            predictor for predictor in self.model.predictors if predictor.symbol in expression.symbols
        ]
        symbols, by_row = tuple(p.symbol for p in predictors), tuple(p.by_row for p in predictors)
        kernel = row_kernel(expression, symbols, by_row, order, False)
        kept, summed = self.run(kernel.kernel)
        outputs = dict(zip(kernel.kept, kept.swapaxes(0, 1))) | dict(zip(kernel.summed, summed.T))
        found = chain(predictors, self.matrices, outputs, self.points.shape[1], self.compiled)
        return (
            found
            if found.hessian.shape[1] == self.points.shape[1]
            else found._replace(hessian=self.zero.hessian)
        )

    def by_coefficient(self, predictors: Sequence[LinearPredictor], slopes: np.ndarray) -> np.ndarray:
        """From slopes by these predictors to slopes by each of their entries, along the second axis."""
        if not any(predictor.by_row for predictor in predictors):
            return slopes
        parts = []
        for predictor, slope in zip(predictors, slopes.swapaxes(0, 1)):
            columns = self.matrices[predictor.design or ""].spread_out() if predictor.by_row else 1.0
            parts.append(slope[:, None] * columns)
        return np.concatenate(parts, axis=1)

    @property
    def zero(self) -> Evaluation:
        count, size = self.points.shape
        return Evaluation(np.zeros(count), np.zeros((count, size)), np.zeros((count, size, size)))


def entries_of(predictors: Sequence[LinearPredictor]) -> np.ndarray:
    return np.array([i for p in predictors for i in range(p.entries.start, p.entries.stop)], int)


class SeriesObjective(ABC):
    """A `RowObjective`. Each set of `rows` is one or more series."""

    kinked = False

    def __init__(self, model: Regression, rows: Rows, cells: int = 0, multiplier: float = 1.0) -> None:
        self.model, self.rows, self.multiplier = model, rows, multiplier
        self.timeline, self.differenced = Timeline.of(rows), bool(model.obstacles)
        self.cost = 10.0 * rows.length + 10_000
        # There are several kernels to a pass, and many starts.
        self.compiled = worth_compiling(4 * max(cells, rows.sets * rows.length))
        self.inputs = rows.inputs(model)

    @abstractmethod
    def evaluate(self, batch: Batch, request: Request) -> Evaluation: ...

    def batch(self, points: np.ndarray, members: np.ndarray) -> Batch:
        inputs, matrices = of_members(self.inputs, self.rows.matrices, members)
        inputs |= predictor_inputs(self.model.predictors, matrices, points)
        return Batch(self.model, points, members, inputs, matrices, self.rows.length, self.compiled)

    def at(self, theta: np.ndarray) -> Batch:
        """A single set at one theta."""
        return self.batch(centred_coefficients(self.model.predictors, self.rows.matrices, theta[None]), FIRST)

    def __call__(self, points: np.ndarray, members: np.ndarray, request: Request = FULL) -> Evaluation:
        width = max(1, points.shape[1] if request.order else 2)
        size = max(1, _BLOCK_CELLS // ((self.timeline.steps + width**2) * width))

        def block(first: int) -> Evaluation:
            return self.evaluate(
                self.batch(points[first : first + size], members[first : first + size]), request
            )

        blocks = map_blocks(block, range(0, len(points), size))
        return Evaluation(*(self.multiplier * np.concatenate(parts) for parts in zip(*blocks)))
