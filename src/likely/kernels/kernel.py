"""One interface over both ways of evaluating expressions."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

import numpy as np

from likely.kernels.interpreted import Program, numpy_program
from likely.kernels.machine import building, can_compile
from likely.kernels.threads import map_blocks, stop_if_abandoned
from likely.symbolic import Expr, Value, as_expr, walk
from likely.types import Numbers

if TYPE_CHECKING:
    from likely.kernels.compiled import FusedLoop

# The compiler takes about 10 ms a kernel. A fit repays that over many passes, `evaluate` in one or never.
COMPILE_FIT_FROM_CELLS = 100_000
COMPILE_ONE_PASS_FROM_STEPS = 40_000_000
# Temporaries of this size stay in cache.
BLOCK_CELLS = 32_768


def worth_compiling(cells: int) -> bool:
    """Whether a fit of this many rows times members repays the wait for the compiler."""
    return cells >= COMPILE_FIT_FROM_CELLS


def _steps(expression: Expr, varying: set[str]) -> int:
    """Roughly what one row costs on NumPy, in additions. Primitives that NumPy lacks are the slow ones."""
    operations = (node.op for node in walk([expression]) if node.op and node.symbols & varying)
    return sum(1 if hasattr(np, operation.name) else 20 for operation in operations)


# Each holds about a megabyte, and only this cache keeps it alive.
@functools.lru_cache(maxsize=128)
def _fused_loop(
    kept: tuple[Expr, ...], summed: tuple[Expr, ...], varying: frozenset[str]
) -> FusedLoop | None:
    from likely.kernels.compiled import FusedLoop

    return FusedLoop(kept, summed, varying) if can_compile() else None


class Kernel:
    """Expressions to evaluate on a block of (members, rows): `kept` row by row, `summed` over rows.

    Inputs are float64: NumPy scalars, or 2-D arrays of shape (members or 1, rows or 1).
    """

    def __init__(self, kept: Sequence[Expr], summed: Sequence[Expr]) -> None:
        self.kept, self.summed = tuple(kept), tuple(summed)
        self._names = sorted(frozenset().union(*(node.symbols for node in self.kept + self.summed)))
        self._loops: WeakValueDictionary[tuple[str, ...], FusedLoop] = WeakValueDictionary()

    def __reduce__(self) -> tuple[object, ...]:
        return Kernel, (self.kept, self.summed)

    @functools.cached_property
    def _program(self) -> Program:
        return numpy_program(self.summed + self.kept)

    def __call__(
        self, inputs: Mapping[str, Any], shape: tuple[int, int], compiled: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Arrays of shape (kept, members, rows) and (summed, members). The caller silences warnings."""
        stop_if_abandoned()
        values, varying = {}, []
        for name in self._names:
            value = values[name] = inputs[name]
            if value.ndim:
                if value.size == 1:
                    values[name] = value[0, 0]  # Arithmetic on scalars is ten times quicker.
                elif value.shape[1] != 1:
                    varying.append(name)
        loop = self._loop(tuple(varying)) if compiled and varying and shape[0] and shape[1] else None
        if loop is None:
            return self._on_numpy(values, shape)
        kept, sums, redo = loop(values, *shape)
        if redo:
            some = {name: v[redo] if v.ndim and len(v) > 1 else v for name, v in values.items()}
            kept[:, redo], sums[:, redo] = self._on_numpy(some, (len(redo), shape[1]))
        return kept, sums

    def _loop(self, varying: tuple[str, ...]) -> FusedLoop | None:
        """None where no machine code can run."""
        if (loop := self._loops.get(varying)) is None:
            with building:
                if (loop := _fused_loop(self.kept, self.summed, frozenset(varying))) is not None:
                    self._loops[varying] = loop
        return loop

    def _on_numpy(
        self, values: Mapping[str, Numbers], shape: tuple[int, int]
    ) -> tuple[np.ndarray, np.ndarray]:
        outputs = self._program(values)
        block = np.empty((len(outputs), *shape))
        for position, output in enumerate(outputs):
            block[position] = output
        return block[len(self.summed) :], np.add.reduce(block[: len(self.summed)], 2)


@functools.lru_cache(maxsize=512)
def _kernel_of(expression: Expr) -> Kernel:
    return Kernel([expression], [])


def _as_table(array: np.ndarray, shape: tuple[int, ...], split: int) -> np.ndarray:
    """Two axes, those before and from `split` on, each of length 1 if the array is constant along it."""
    own = (1,) * (len(shape) - array.ndim) + array.shape
    lead, rest = (
        shape[part] if math.prod(own[part]) > 1 else own[part] for part in (np.s_[:split], np.s_[split:])
    )
    return np.broadcast_to(array, lead + rest).reshape(math.prod(lead), math.prod(rest))


def evaluate(expression: Value, inputs: Mapping[str, Numbers]) -> np.ndarray:
    """One expression on inputs of any shapes that broadcast together."""
    kernel = _kernel_of(as_expr(expression))
    arrays = {name: np.asarray(value, np.float64) for name, value in inputs.items()}
    shape = np.broadcast_shapes(*(array.shape for array in arrays.values()))
    result = np.empty(shape)
    if result.size <= BLOCK_CELLS:
        with np.errstate(all="ignore"):
            result[...] = kernel._program({name: array[()] for name, array in arrays.items()})[0]
        return result

    # Rows are the fewest last axes that fill a few vectors.
    split = max(axis for axis in range(len(shape)) if math.prod(shape[axis:]) >= 32)
    tables = {name: _as_table(arrays[name], shape, split) for name in kernel._names}
    whole = result.reshape(-1, math.prod(shape[split:]))
    width = min(whole.shape[1], BLOCK_CELLS)
    height = BLOCK_CELLS // width
    varying = {name for name, table in tables.items() if table.shape[1] > 1}
    compiled = result.size * _steps(kernel.kept[0], varying) >= COMPILE_ONE_PASS_FROM_STEPS

    def fill(corner: tuple[int, int]) -> None:
        members, rows = slice(corner[0], corner[0] + height), slice(corner[1], corner[1] + width)
        block = {
            name: table[members if len(table) > 1 else ..., rows if name in varying else slice(None)]
            for name, table in tables.items()
        }
        target = whole[members, rows]
        target[...] = kernel(block, target.shape, compiled)[0][0]

    map_blocks(fill, itertools.product(range(0, len(whole), height), range(0, whole.shape[1], width)))
    return result
