"""One interface over both ways of evaluating expressions."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..symbolic import Expr, Value, as_expr
from .interpreted import numpy_program

COMPILE_FROM_CELLS = 50_000


def worth_compiling(cells: int) -> bool:
    """Whether a fit of this many rows times members repays the wait for the compiler."""
    return cells >= COMPILE_FROM_CELLS


class Kernel:
    """Expressions to evaluate on a block of (members, rows): `kept` row by row, `summed` over rows.

    Inputs are float64: NumPy scalars, or 2-D arrays of shape (members or 1, rows or 1).
    """

    def __init__(self, kept: Sequence[Expr], summed: Sequence[Expr]) -> None:
        self.kept, self.summed = tuple(kept), tuple(summed)
        self._program = numpy_program(self.summed + self.kept)

    def __call__(
        self, inputs: Mapping[str, Any], shape: tuple[int, int], compiled: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Arrays of shape (kept, members, rows) and (summed, members). The caller silences warnings."""
        block = np.empty((len(self.summed) + len(self.kept), *shape))
        for target, output in zip(block, self._program(inputs)):
            target[...] = output
        return block[len(self.summed) :], np.add.reduce(block[: len(self.summed)], axis=2)


@functools.lru_cache(maxsize=512)
def _kernel_of(expression: Expr) -> Kernel:
    return Kernel([expression], [])


def evaluate(expression: Value, inputs: Mapping[str, Any]) -> np.ndarray:
    """One expression on inputs of any shapes that broadcast together."""
    arrays = {name: np.asarray(value, np.float64) for name, value in inputs.items()}
    shape = np.broadcast_shapes(*(array.shape for array in arrays.values()))
    with np.errstate(all="ignore"):
        return np.array(np.broadcast_to(_kernel_of(as_expr(expression))._program(arrays)[0], shape))
