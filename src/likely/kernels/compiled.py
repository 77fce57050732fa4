"""Expressions as one fused loop over members and rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from likely.kernels.code import LANES, Code, Integer, Mask, Pointer, Vector, lane_sums, where
from likely.kernels.interpreted import numpy_program
from likely.kernels.machine import Function, array_argument, with_contiguous_rows
from likely.kernels.steps import Schedule
from likely.symbolic import Expr
from likely.types import Numbers

# Rows are summed in chunks, and NumPy adds the chunks pairwise: rounding does not grow with the rows.
CHUNK = 64 * LANES


def _one_vector(
    plan: Schedule,
    fixed: dict[Expr, Vector],
    places: dict[Expr, Pointer],
    targets: list[Pointer],
    remaining: Integer,
) -> list[Vector]:
    """Read the next rows from `places`, write the kept results to `targets`, and return the terms to sum."""
    code, whole = remaining.code, remaining >= LANES
    # Lanes past the end repeat a real row, so they take no path that the rows do not.
    read = code.branch(
        whole,
        lambda: [place.read(Vector) for place in places.values()],
        lambda: [place.read_some(remaining.lanes(), place.read_one()) for place in places.values()],
    )
    results = plan.write(code, fixed | dict(zip(places, read)))

    def finish(inside: Mask | None) -> list[Vector]:
        for target, result in zip(targets, results):
            target.write(result, inside)
        return [term if inside is None else where(inside, term, 0) for term in results[len(targets) :]]

    return code.branch(whole, lambda: finish(None), lambda: finish(remaining.lanes()))


class FusedLoop:
    """A kernel's machine code, for one choice of the inputs that are `varying` by row.

    NumPy first works out whatever is the same in all rows, and any primitive that has no vector form.
    """

    def __init__(self, kept: Sequence[Expr], summed: Sequence[Expr], varying: frozenset[str]) -> None:
        plan = Schedule([*kept, *summed], varying)
        by_member = [node for node in plan.fed if varying.isdisjoint(node.symbols)]
        by_row = [node for node in plan.fed if not varying.isdisjoint(node.symbols)]
        self._kept, self._sums = len(kept), len(summed) + plan.has_uncovered
        self._fixed, self._checked = len(by_member), plan.has_uncovered
        self._feed = numpy_program(by_member + by_row)
        self._function = Function(self._write(plan, by_member, by_row))

    def _write(self, plan: Schedule, by_member: list[Expr], by_row: list[Expr]) -> str:
        code = Code()
        members, rows, chunks = (code.argument(Integer) for _ in range(3))
        kept, sums, table = (array_argument(code) for _ in range(3))
        arrays = {node: (array_argument(code), code.argument(Integer)) for node in by_row}
        with code.loop(0, members) as outer:
            member = outer.index
            fixed = {node: (table + (members * k + member)).read_one() for k, node in enumerate(by_member)}
            starts = {node: first + stride * member for node, (first, stride) in arrays.items()}
            outputs = [kept + (members * k + member) * rows for k in range(self._kept)]
            with code.loop(0, chunks) as chunk:
                first_row = chunk.index * CHUNK
                with code.loop(first_row, (first_row + CHUNK).at_most(rows), LANES, self._sums) as row:
                    places = {node: start + row.index for node, start in starts.items()}
                    targets = [output + row.index for output in outputs]
                    terms = _one_vector(plan, fixed, places, targets, rows - row.index)
                    row.sums = [total + term for total, term in zip(row.sums, terms)]
                place = sums + (member * chunks + chunk.index) * self._sums
                for k in range(0, self._sums, LANES):
                    group = row.sums[k : k + LANES]
                    (place + k).write(lane_sums(group), rows.like(len(group)).lanes())
        return code.text()

    def __call__(
        self, inputs: Mapping[str, Numbers], members: int, rows: int
    ) -> tuple[np.ndarray, np.ndarray, Sequence[int]]:
        """The kept and the summed results, and the members whose results must be redone."""
        fed = self._feed(inputs)
        if members == 1:
            table = np.array(fed[: self._fixed], np.float64)
        else:
            table = np.empty((self._fixed, members, 1))
            for k in range(self._fixed):
                table[k] = fed[k]
        chunks = -(-rows // CHUNK)
        kept, parts = np.empty((self._kept, members, rows)), np.empty((members, chunks, self._sums))
        words = [members, rows, chunks, id(kept), id(parts), id(table)]
        arrays = [with_contiguous_rows(array) for array in fed[self._fixed :]]
        for array in arrays:
            if array.shape == (1, rows):
                words += id(array), 0
            elif array.shape == (members, rows):
                words += id(array), array.strides[0] // 8
            else:
                raise ValueError(f"an input of shape {array.shape} in a block of shape {(members, rows)}")
        self._function(words)
        sums = parts[:, 0].T if chunks == 1 else np.add.reduce(parts.transpose(2, 0, 1).copy(), 2)
        return (kept, sums[:-1], sums[-1].nonzero()[0].tolist()) if self._checked else (kept, sums, ())
