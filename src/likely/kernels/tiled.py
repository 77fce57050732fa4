"""Weighted Gram products of designs with few columns, where BLAS spends its time on copying.

The result is cut into square tiles. A tile's entries stay in registers while the rows stream past.
"""

from __future__ import annotations

import functools

import numpy as np

from likely.kernels.code import LANES, Code, Integer, Pointer, Vector, fma, lane_sums, where
from likely.kernels.machine import (
    Function,
    array_argument,
    building,
    can_compile,
    has_wide_registers,
    with_contiguous_rows,
)

# Rows at a time: few enough that one tile's weighted columns stay in the nearest cache.
CHUNK = 512


def _write(side: int, size: int) -> str:
    code = Code()
    members, rows, tiles_down, tiles_across, symmetric = (code.argument(Integer) for _ in range(5))
    result, panel = array_argument(code), code.argument(Pointer)
    weights, weight_stride = array_argument(code), code.argument(Integer)
    X, Z = ((array_argument(code), *(code.argument(Integer) for _ in range(3))) for _ in range(2))

    def columns(design: tuple, member: Integer, tile: Integer) -> list[Pointer]:
        """A tile at the edge repeats the last column."""
        first, member_stride, stride, last = design
        return [
            first + (member * member_stride + (tile * side + k).at_most(last) * stride) for k in range(side)
        ]

    with code.loop(0, members) as member, code.loop(0, rows, CHUNK) as chunk:
        start, stop = chunk.index, (chunk.index + CHUNK).at_most(rows)
        w = weights + member.index * weight_stride
        with code.loop(0, tiles_down) as down:
            left = columns(X, member.index, down.index)
            with code.loop(start, stop, LANES) as row:
                # The last vector steps back to end on the last row, and zeroes the rows that it repeats.
                at = row.index.at_most(rows - LANES)
                repeated, weight = (row.index - at).lanes(), (w + at).read(Vector)
                for k, column in enumerate(left):
                    weighted = where(repeated, 0, (column + at).read(Vector) * weight)
                    (panel + (row.index - start) * side + k * LANES).write(weighted)
            needed = tiles_across - symmetric * (tiles_across - down.index - 1)
            with code.loop(0, needed) as across:
                right = columns(Z, member.index, across.index)
                with code.loop(start, stop, LANES, side * side) as row:
                    at, place = row.index.at_most(rows - LANES), panel + (row.index - start) * side
                    zs = [(column + at).read(Vector) for column in right]
                    for i in range(side):
                        x = (place + i * LANES).read(Vector)
                        for j, z in enumerate(zs):
                            row.sums[i * side + j] = fma(x, z, row.sums[i * side + j])
                tile = (
                    result + ((member.index * tiles_down + down.index) * tiles_across + across.index) * size
                )
                for k in range(0, size, LANES):
                    (tile + k).write((tile + k).read(Vector) + lane_sums(row.sums[k : k + LANES]))
    return code.text()


@functools.cache
def _kernel() -> tuple[Function, int, int]:
    """The machine code, the side of its tiles, and the room that it takes to store one."""
    side = 4 if has_wide_registers() else 2
    size = -(-side * side // LANES) * LANES
    return Function(_write(side, size)), side, size


@functools.cache
def has_tiles() -> bool:
    """Whether the machine code can run here. It is made at once, while that is so."""
    with building:
        return can_compile() and bool(_kernel())


@functools.lru_cache(maxsize=32)
def _places(down: int, across: int, symmetric: bool, side: int, size: int) -> np.ndarray:
    """Where each entry of the result is among the tiles."""
    i, j = np.indices((down, across))
    if symmetric:
        i, j = np.maximum(i, j), np.minimum(i, j)
    return (i // side * -(-across // side) + j // side) * size + i % side * side + j % side


def tiled_gram(X: np.ndarray, w: np.ndarray, Z: np.ndarray, members: int) -> np.ndarray:
    """X diag(w) Z', for at least `LANES` rows."""
    with building:
        function, side, size = _kernel()
    symmetric, (_, down, rows), across = Z is X, X.shape, Z.shape[1]
    if any(len(array) not in (1, members) or array.shape[-1] != rows for array in (X, w, Z)):
        raise ValueError(f"the shapes {X.shape}, {w.shape} and {Z.shape} do not match")
    X, w, Z = map(with_contiguous_rows, (X, w, Z))
    tiles = -(-down // side), -(-across // side)
    result, panel = np.zeros((members, tiles[0] * tiles[1] * size)), np.empty(CHUNK * side + 8)
    aligned_panel = (panel.ctypes.data + 63) & -64
    words = [members, rows, *tiles, symmetric, id(result), aligned_panel]
    for array in (w, X, Z):
        words += id(array), array.strides[0] // 8 if len(array) > 1 else 0
        if array.ndim == 3:
            words += array.strides[1] // 8, array.shape[1] - 1
    function(words)
    return result.take(_places(down, across, symmetric, side, size), axis=1)
