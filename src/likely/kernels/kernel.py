"""One interface over both ways of evaluating expressions."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..symbolic import Expr, Value, as_expr
from .interpreted import Program, numpy_program
from .machine import building, can_compile

if TYPE_CHECKING:
    from .compiled import FusedLoop

# A fit makes many passes over its cells and `evaluate` makes one, so it needs more to repay the compiler.
COMPILE_FIT_FROM = 50_000
COMPILE_ONE_PASS_FROM = 500_000
BLOCK_CELLS = 32_768


def worth_compiling(cells: int) -> bool:
    """Whether a fit of this many rows times members repays the wait for the compiler."""
    return cells >= COMPILE_FIT_FROM


@functools.lru_cache(maxsize=256)
def _fused_loop(kept: tuple[Expr, ...], summed: tuple[Expr, ...], varying: frozenset[str]) -> FusedLoop:
    from .compiled import FusedLoop

    return FusedLoop(kept, summed, varying)


class Kernel:
    """Expressions to evaluate on a block of (members, rows): `kept` row by row, `summed` over rows.

    Inputs are float64: NumPy scalars, or 2-D arrays of shape (members or 1, rows or 1).
    """

    def __init__(self, kept: Sequence[Expr], summed: Sequence[Expr]) -> None:
        self.kept, self.summed = tuple(kept), tuple(summed)
        self._names = sorted(frozenset().union(*(node.symbols for node in self.kept + self.summed)))
        self._loops: dict[tuple[str, ...], FusedLoop] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Kernel, (self.kept, self.summed)

    @functools.cached_property
    def _program(self) -> Program:
        return numpy_program(self.summed + self.kept)

    def __call__(
        self, inputs: Mapping[str, Any], shape: tuple[int, int], compiled: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Arrays of shape (kept, members, rows) and (summed, members). The caller silences warnings."""
        values, varying = {}, []
        for name in self._names:
            value = values[name] = inputs[name]
            if value.ndim:
                if value.size == 1:
                    values[name] = value[0, 0]  # Arithmetic on scalars is ten times quicker.
                elif value.shape[1] != 1:
                    varying.append(name)
        if not (compiled and varying and shape[0] and shape[1] and can_compile()):
            return self._on_numpy(values, shape)
        if (loop := self._loops.get(pattern := tuple(varying))) is None:
            with building:
                loop = self._loops[pattern] = _fused_loop(self.kept, self.summed, frozenset(varying))
        kept, sums, redo = loop(values, *shape)
        if redo:
            some = {name: v[redo] if v.ndim and len(v) > 1 else v for name, v in values.items()}
            kept[:, redo], sums[:, redo] = self._on_numpy(some, (len(redo), shape[1]))
        return kept, sums

    def _on_numpy(self, values: Mapping[str, Any], shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        outputs = self._program(values)
        block = np.empty((len(outputs), *shape))
        for position, output in enumerate(outputs):
            block[position] = output
        return block[len(self.summed) :], np.add.reduce(block[: len(self.summed)], 2)


@functools.lru_cache(maxsize=512)
def _kernel_of(expression: Expr) -> Kernel:
    return Kernel([expression], [])


def evaluate(expression: Value, inputs: Mapping[str, Any]) -> np.ndarray:
    """One expression on inputs of any shapes that broadcast together."""
    arrays = {name: np.asarray(value, np.float64) for name, value in inputs.items()}
    shape = np.broadcast_shapes(*(array.shape for array in arrays.values()))
    with np.errstate(all="ignore"):
        return np.array(np.broadcast_to(_kernel_of(as_expr(expression))._program(arrays)[0], shape))
