"""Expressions as one fused loop over members and rows."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ..symbolic import Expr, as_expr
from . import elementary, special
from .code import LANES, Code, Integer, Mask, Pointer, Vector, intrinsic, lane_sums, where
from .interpreted import numpy_program
from .machine import Function, address, with_contiguous_rows

# Rows are summed in chunks, and NumPy adds the chunks pairwise: rounding does not grow with the rows.
CHUNK = 64 * LANES

OF_VECTORS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
    "absolute": abs,
    "less": operator.lt,
    "less_equal": operator.le,
    "equal": operator.eq,
    "not_equal": operator.ne,
    **{name: functools.partial(intrinsic, name) for name in ("sqrt", "floor", "ceil")},
    **{name: getattr(elementary, name) for name in ("sign", "exp", "expm1", "log", "log1p", "power")},
    **{name: getattr(elementary, name) for name in ("sin", "cos", "arctan", "arcsin", "arcsinh")},
    **{name: getattr(special, name) for name in ("gammaln", "digamma", "trigamma")},
    **{name: getattr(special, name) for name in ("erfcx", "ndtr", "log_ndtr")},
}
OF_MASKS: dict[str, Callable[..., Any]] = {
    "logical_and": operator.and_,
    "logical_or": operator.or_,
    "logical_not": operator.invert,
}
NATIVE = {*OF_VECTORS, *OF_MASKS, "where"}
# Rare arguments that a vector function does not cover. A member that meets one is redone on NumPy.
UNCOVERED: dict[str, Callable[[Vector], Mask]] = {
    **dict.fromkeys(("sin", "cos"), elementary.too_many_turns),
    **dict.fromkeys(("gammaln", "digamma", "trigamma"), special.is_negative),
}


def _plan(outputs: Sequence[Expr], varying: frozenset[str]) -> dict[Expr, tuple[Expr, ...]]:
    """Each node that the loop needs, after its sources. A node without any is fed to the loop."""
    sources: dict[Expr, tuple[Expr, ...]] = {}
    plan: dict[Expr, tuple[Expr, ...]] = {}
    stack = list(outputs)[::-1]
    while stack:
        node = stack[-1]
        if node in sources:
            plan[stack.pop()] = sources[node]
            continue
        if node.op is None or varying.isdisjoint(node.symbols):
            sources[node] = ()
        elif node.op.name in NATIVE:
            sources[node] = node.args
        else:
            sources[node] = (as_expr(node.op.expansion(*node.args)),) if node.op.expansion else ()
        stack += sources[node][::-1]
    return plan


def _vector(value: Vector | Mask) -> Vector:
    return where(value, 1, 0) if isinstance(value, Mask) else value


def _mask(value: Vector | Mask) -> Mask:
    return value if isinstance(value, Mask) else value != 0


def _compute(code: Code, plan: Mapping[Expr, tuple[Expr, ...]], values: dict[Expr, Any]) -> list[Mask]:
    """Write the plan's steps, adding to `values`. Returns the lanes whose results are not to be trusted."""
    uncovered = []
    for node, sources in plan.items():
        arguments = [values[source] for source in sources]
        if node.number is not None:
            values[node] = code.constant(node.number)
        if node.op is None or not sources:
            continue
        name = node.op.name
        if name == "where":
            values[node] = where(_mask(arguments[0]), *map(_vector, arguments[1:]))
        elif name in OF_MASKS:
            values[node] = OF_MASKS[name](*map(_mask, arguments))
        elif name in OF_VECTORS:
            values[node] = OF_VECTORS[name](*map(_vector, arguments))
        else:
            values[node] = arguments[0]
        if name in UNCOVERED:
            uncovered.append(UNCOVERED[name](_vector(arguments[0])))
    return uncovered


class FusedLoop:
    """A kernel's machine code, for one choice of the inputs that are `varying` by row.

    NumPy first works out whatever is the same in all rows, and any primitive that has no vector form.
    """

    def __init__(self, kept: Sequence[Expr], summed: Sequence[Expr], varying: frozenset[str]) -> None:
        self._kept, self._summed = kept, summed
        plan = _plan([*summed, *kept], varying)
        fed = [node for node, sources in plan.items() if not sources and node.number is None]
        self._by_member = [node for node in fed if varying.isdisjoint(node.symbols)]
        self._by_row = [node for node in fed if not varying.isdisjoint(node.symbols)]
        self._feed = numpy_program(self._by_member + self._by_row)
        self._checks = any(
            sources and node.op and node.op.name in UNCOVERED for node, sources in plan.items()
        )
        self._function = Function(self._write(plan))

    def _write(self, plan: Mapping[Expr, tuple[Expr, ...]]) -> str:
        code = Code()
        members, rows, chunks = (code.argument(Integer) for _ in range(3))
        kept, sums, table = (code.argument(Pointer) for _ in range(3))
        arrays = [(code.argument(Pointer), code.argument(Integer)) for _ in self._by_row]
        count = len(self._summed) + self._checks

        def one_vector(member: Integer, row: Integer, values: dict[Expr, Any]) -> list[Vector]:
            whole, inside = rows - row >= LANES, (rows - row).lanes()
            places = [first + row for first in starts]
            # Lanes past the end repeat a real row, so they take no path that the rows do not.
            loaded = code.branch(
                whole,
                lambda: [place.read(Vector) for place in places],
                lambda: [place.read_some(inside, place.read_one()) for place in places],
            )
            values.update(zip(self._by_row, loaded))
            uncovered = _compute(code, plan, values)
            results = [_vector(values[node]) for node in self._kept]
            terms = [_vector(values[node]) for node in self._summed]
            if uncovered:
                terms.append(_vector(functools.reduce(operator.or_, uncovered)))

            def finish(mask: Mask | None) -> list[Vector]:
                for target, result in zip(targets, results):
                    (target + row).write(result, mask)
                return terms if mask is None else [where(mask, term, 0) for term in terms]

            return code.branch(whole, lambda: finish(None), lambda: finish(inside))

        with code.loop(0, members) as outer:
            member = outer.index
            values = {
                node: (table + (members * k + member)).read_one() for k, node in enumerate(self._by_member)
            }
            starts = [first + stride * member for first, stride in arrays]
            targets = [kept + (members * k + member) * rows for k in range(len(self._kept))]
            with code.loop(0, chunks) as chunk:
                start = chunk.index * CHUNK
                with code.loop(start, (start + CHUNK).at_most(rows), LANES, count) as inner:
                    terms = one_vector(member, inner.index, values)
                    inner.sums = [total + term for total, term in zip(inner.sums, terms)]
                place = sums + (member * chunks + chunk.index) * count
                for k in range(0, count, LANES):
                    group = inner.sums[k : k + LANES]
                    (place + k).write(lane_sums(group), members.like(len(group)).lanes())
        return code.text()

    def __call__(
        self, inputs: Mapping[str, Any], members: int, rows: int
    ) -> tuple[np.ndarray, np.ndarray, Sequence[int]]:
        """The kept and the summed results, and the members whose results must be redone."""
        fed = self._feed(inputs)
        fixed = len(self._by_member)
        table = np.empty((fixed, members, 1))
        for k in range(fixed):
            table[k] = fed[k]
        chunks = -(-rows // CHUNK)
        kept = np.empty((len(self._kept), members, rows))
        parts = np.empty((members, chunks, len(self._summed) + self._checks))
        words = [members, rows, chunks, address(kept), address(parts), address(table)]
        arrays = [with_contiguous_rows(array) for array in fed[fixed:]]
        for array in arrays:
            if array.shape == (1, rows):
                words += address(array), 0
            elif array.shape == (members, rows):
                words += address(array), array.strides[0] // 8
            else:
                raise ValueError(f"an input of shape {array.shape} in a block of shape {(members, rows)}")
        self._function(*words)
        sums = parts[:, 0].T if chunks == 1 else np.add.reduce(parts.transpose(2, 0, 1).copy(), axis=2)
        return (kept, sums[:-1], sums[-1].nonzero()[0].tolist()) if self._checks else (kept, sums, ())
