"""The logarithm of a long sum or of an integral, as a primitive with exact derivatives.

If T = log sum exp(g), then T' is the weighted mean of g', and T'' is the weighted mean of g'' plus the
weighted covariance of g'. So T is as accurate in its derivatives as the summand g is.
"""

from __future__ import annotations

import functools
import math
import threading
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from likely.kernels import Kernel
from likely.symbolic import Expr, Operation, Untraceable, as_expr, derivatives, ops, symbol
from likely.symbolic.expr import Value
from likely.types import Numbers

Arrays = Sequence[np.ndarray]  # each a scalar, or one value per lane
NODE = symbol("@node")
_BLOCK = 1 << 16  # terms held in memory at once
_WORTH_COMPILING = 300_000


@dataclass(frozen=True)
class Grid:
    """Nodes as multiples of a step from an origin. A quadrature has weights, a plain sum has none."""

    offsets: np.ndarray
    log_weights: np.ndarray | None = None

    def suffices(self, shares: np.ndarray, total: np.ndarray) -> np.ndarray:
        """Whether the terms have died out and, for a quadrature, half the nodes give nearly the same."""
        if self.log_weights is None:
            return shares[:, -1] * len(self.offsets) < 1e-15
        noise = 1e-14 * np.abs(total)
        halved = np.abs(2 * shares[:, ::2].sum(axis=1) - 1)
        return ((shares[:, -1] < 1e-16) & (halved < 1e-7 + noise)) | (noise > 1e-2)


def _half_line(step: float, reach: float) -> Grid:
    """A double-exponential rule (after Ooura and Mori), densest where a light tail has its mass."""
    t = np.arange(-3.5, reach + step / 2, step)
    near, far = np.exp(-t), np.exp(t - 6)
    return Grid(np.exp(t - near + far), t - near + far + np.log(step * (1 + near + far)))


HALF_LINE = [_half_line(2.0**-k, reach) for k, reach in ((3, 4), (4, 6), (5, 10.5), (7, 10.5), (9, 10.5))]


@functools.cache
def whole_numbers() -> list[Grid]:
    return [Grid(np.arange(2.0**k)) for k in (4, 5, 6, 7, 8, 10, 12, 14, 17, 20)]


def take(arrays: Arrays, lanes: np.ndarray) -> list[np.ndarray]:
    return [array[lanes] if array.ndim else array for array in arrays]


class _Recent(threading.local):
    def __init__(self) -> None:
        self.results: list[tuple[Hashable, list[np.ndarray], np.ndarray]] = []


_recent = _Recent()


def remembered(key: Hashable, arrays: Arrays, compute: Callable[[], np.ndarray]) -> np.ndarray:
    """One of the last few results, if it can be: a graph asks for the entries of one table one by one."""
    for own, seen, result in _recent.results:
        if own == key and all(np.array_equal(a, b, equal_nan=True) for a, b in zip(seen, arrays)):
            return result
    result = compute()
    _recent.results = [(key, [array.copy() for array in arrays], result), *_recent.results[:3]]
    return result


class LogSum:
    """A primitive built from sums over nodes of exp(term(node, *parameters)).

    It is differentiable by the first `free` of its `count` parameters; the rest are data.
    """

    def __init__(self, name: str, term: Callable[..., object], count: int, free: int | None = None) -> None:
        self.name, self.term = name, term
        self.names = [f"@{i}" for i in range(count)]
        self.free = count if free is None else free
        pairs = [(i, j) for j in range(self.free) for i in range(j + 1)]
        self.entries: list[tuple[int, ...]] = [(), *((i,) for i in range(self.free)), *pairs]
        self._operations = {
            by: Operation(
                "_".join([name, *map(str, by)]),
                functools.partial(self.entry, by),
                functools.partial(self.partials, by),
            )
            for by in self.entries
        }

    def __call__(self, *arguments: Expr) -> Expr:
        return self._operations[()](*arguments)

    def compute(self, arguments: Arrays, lanes: int, slopes: bool) -> np.ndarray:
        """The value in a row, followed if `slopes` by the other `entries`. No argument is NaN."""
        raise NotImplementedError

    def partials(self, by: tuple[int, ...], _: Expr, *arguments: Expr) -> list[Value]:
        if len(by) == 2:
            raise Untraceable(f"`{self.name}` has only two derivatives")
        slopes = [self._operations[tuple(sorted((*by, i)))](*arguments) for i in range(self.free)]
        return slopes + [0] * (len(arguments) - self.free)

    def entry(self, by: tuple[int, ...], *arguments: Numbers) -> np.ndarray:
        arrays = [np.asarray(argument, np.float64) for argument in arguments]
        if not by:
            return self._on_valid_lanes(arrays, False)[0]
        return remembered(self, arrays, lambda: self._on_valid_lanes(arrays, True))[self.entries.index(by)]

    def _on_valid_lanes(self, arrays: Arrays, slopes: bool) -> np.ndarray:
        valid = ~functools.reduce(np.logical_or, map(np.isnan, arrays))
        result = np.full((len(self.entries) if slopes else 1, valid.size), np.nan)
        if lanes := int(np.count_nonzero(valid)):
            flat = [a.flat[0] if a.size == 1 else np.broadcast_to(a, valid.shape)[valid] for a in arrays]
            with np.errstate(all="ignore"):
                result[:, valid.ravel()] = self.compute(flat, lanes, slopes)
        return result.reshape(len(result), *valid.shape)

    @functools.cached_property
    def summand(self) -> Expr:
        return as_expr(self.term(NODE, *map(symbol, self.names)))

    @functools.cached_property
    def _value_kernel(self) -> Kernel:
        return Kernel([self.summand], [])

    @functools.cached_property
    def _slope_kernels(self) -> tuple[Kernel, Kernel]:
        """The summand's gradient, and its moments about a centre: raw moments cancel far out in a tail."""
        gradient, hessian = derivatives(self.summand, self.names[: self.free])
        centred = [slope - symbol(f"@centre{i}") for i, slope in enumerate(gradient)]
        second = [hessian.get((i, j), 0) + centred[i] * centred[j] for i, j in self.entries[1 + self.free :]]
        share = symbol("@share")
        moments = [ops.where(share > 1e-30, share * moment, 0.0) for moment in centred + second]
        return Kernel(gradient, []), Kernel([], moments)

    def inputs(self, nodes: np.ndarray, parameters: Arrays) -> dict[str, Numbers]:
        """What a kernel of the summand needs, for nodes of shape (lanes, nodes)."""
        columns = (value[:, None] if value.ndim else value for value in parameters)
        return {"@node": nodes, **dict(zip(self.names, columns))}

    def logs(self, nodes: np.ndarray, parameters: Arrays, compiled: bool = False) -> np.ndarray:
        logs = self._value_kernel(self.inputs(nodes, parameters), nodes.shape, compiled)[0][0]
        return np.where(logs < math.inf, logs, -math.inf)  # overflow at the far nodes is not mass

    def total(
        self, origin: np.ndarray, step: np.ndarray, grids: Sequence[Grid], parameters: Arrays, slopes: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each lane's `entries` on the first grid that suffices for it, and whether any did."""
        result = np.zeros((len(self.entries) if slopes else 1, len(origin)))
        settled = np.zeros(len(origin), bool)
        for grid in grids:
            pending = np.flatnonzero(~settled)
            if not pending.size:
                break
            compiled = pending.size * grid.offsets.size > _WORTH_COMPILING
            width = max(_BLOCK // grid.offsets.size, 1)
            for lanes in np.split(pending, range(width, pending.size, width)):
                nodes = origin[lanes, None] + step[lanes, None] * grid.offsets
                logs = self.logs(nodes, take(parameters, lanes), compiled)
                if grid.log_weights is not None:
                    logs += grid.log_weights
                top = logs.max(axis=1)
                empty = top == -math.inf
                shares = np.exp(logs - np.where(empty, 0.0, top)[:, None])
                mass = shares.sum(axis=1)
                shares /= mass[:, None]
                result[0, lanes] = top + np.log(mass * np.abs(step[lanes]))
                settled[lanes] = empty | grid.suffices(shares, top)
                done = ~empty & (settled[lanes] | (grid is grids[-1]))
                if slopes and done.any():
                    chosen = take(parameters, lanes[done])
                    result[1:, lanes[done]] = self._slopes(nodes[done], shares[done], chosen, compiled)
        return result, settled

    def _slopes(
        self, nodes: np.ndarray, shares: np.ndarray, parameters: Arrays, compiled: bool
    ) -> np.ndarray:
        at_centre, about_centre = self._slope_kernels
        heaviest = np.take_along_axis(nodes, shares.argmax(axis=1)[:, None], axis=1)
        centres = at_centre(self.inputs(heaviest, parameters), heaviest.shape)[0]
        inputs = self.inputs(nodes, parameters) | {f"@centre{i}": c for i, c in enumerate(centres)}
        moments = about_centre(inputs | {"@share": shares}, nodes.shape, compiled)[1]
        for row, (i, j) in enumerate(self.entries[1 + self.free :], self.free):
            moments[row] -= moments[i] * moments[j]
        moments[: self.free] += centres[:, :, 0]
        return moments

    def odds_of(self, tail: np.ndarray, upper: np.ndarray) -> np.ndarray:
        """The `entries` of log(cdf / sf) from those of one log tail, the `upper` one or else the lower."""
        log_tail = np.minimum(tail[0], 0.0)
        rest = -np.expm1(log_tail)
        odds = tail / rest
        odds[0] = log_tail - np.log(rest)
        for row, (i, j) in enumerate(self.entries[1 + self.free : len(tail)], 1 + self.free):
            odds[row] += odds[1 + i] * odds[1 + j] * np.exp(log_tail)
        return np.where(upper, -odds, odds)
