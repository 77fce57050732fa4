"""Primitives around NumPy functions whose derivatives are not known: these come from differences."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from likely.symbolic.expr import Expr, Operation
from likely.types import Numbers

Steps = Sequence[Callable[..., Any] | None] | Mapping[int, Callable[..., Any]] | None

# Fourth-order central differences: {offset: coefficient}, and the step as a share of the argument's scale.
_STENCILS = {
    1: {-2: 1 / 12, -1: -2 / 3, 1: 2 / 3, 2: -1 / 12},
    2: {-2: -1 / 12, -1: 4 / 3, 0: -5 / 2, 1: 4 / 3, 2: -1 / 12},
    3: {-3: 1 / 8, -2: -1.0, -1: 13 / 8, 1: -13 / 8, 2: 1.0, 3: -1 / 8},
    4: {-3: -1 / 6, -2: 2.0, -1: -13 / 2, 0: 28 / 3, 1: -13 / 2, 2: 2.0, 3: -1 / 6},
}
_SHARE = {1: 1e-3, 2: 4e-3, 3: 1e-2, 4: 2e-2}


@dataclass(eq=False)
class Differenced:
    """A function, and its partial derivative of the given order in each argument."""

    function: Callable[..., Any]
    steps: Steps
    relative: bool
    orders: tuple[int, ...] = ()
    further: dict[tuple[int, ...], Operation] = field(default_factory=dict)

    def __call__(self, *arguments: Numbers) -> Numbers:
        moved = [i for i, order in enumerate(self.orders) if order]
        if not moved:
            return self.function(*arguments)
        share = _SHARE[sum(self.orders)]
        # Rounding each step to what the argument can really move by removes one source of error.
        steps = {i: (arguments[i] + share * self._scale(i, arguments)) - arguments[i] for i in moved}
        total = 0.0
        for stencil in itertools.product(*(_STENCILS[self.orders[i]].items() for i in moved)):
            point = list(arguments)
            for i, (offset, _) in zip(moved, stencil):
                point[i] = arguments[i] + offset * steps[i]
            total = total + math.prod(weight for _, weight in stencil) * self.function(*point)
        return total / math.prod(steps[i] ** self.orders[i] for i in moved)

    def _scale(self, index: int, arguments: Sequence[Numbers]) -> np.ndarray:
        steps = self.steps if isinstance(self.steps, Mapping) else dict(enumerate(self.steps or ()))
        stated = steps.get(index)
        return stated(*arguments) if stated else self._found_scale(index, arguments)

    def _found_scale(self, index: int, arguments: Sequence[Numbers]) -> np.ndarray:
        """How far the argument must move to change the function by about 1 (or by its own size)."""

        def typical(values: Numbers) -> np.ndarray:
            sizes = np.abs(np.atleast_1d(values))
            return np.where(np.isfinite(centre), sizes, 0.0).mean(axis=-1, keepdims=True)

        def change(step: np.ndarray) -> np.ndarray:
            moved = [*arguments[:index], arguments[index] + step, *arguments[index + 1 :]]
            return typical(self.function(*moved) - centre)

        centre = self.function(*arguments)
        target = 0.02 * (typical(centre) if self.relative else 1.0)
        step = 0.02 * typical(arguments[index])
        step = np.where(step > 0, step, 0.02)
        limit: Numbers = np.inf
        for _ in range(12):
            found = np.maximum(change(step), change(-step))
            limit = np.where(np.isfinite(found), limit, step / 8)
            factor = np.clip(np.nan_to_num(target / found, nan=0.0), 1 / 64, 64)
            proposed = np.minimum(step * np.where((factor > 1 / 3) & (factor < 3), 1.0, factor), limit)
            if np.array_equal(proposed, step):
                break
            step = proposed
        return (step / 0.02).reshape(np.shape(step) if np.ndim(centre) else ())

    def partials(self, name: str, _: Expr, *arguments: Expr) -> list[Expr]:
        orders = self.orders or (0,) * len(arguments)
        nodes = []
        for i in range(len(arguments)):
            raised = (*orders[:i], orders[i] + 1, *orders[i + 1 :])
            if raised not in self.further:
                # Sharing `further` makes the two orders of a mixed derivative one node.
                derivative = Differenced(self.function, self.steps, self.relative, raised, self.further)
                self.further[raised] = _operation(name, derivative)
            nodes.append(self.further[raised](*arguments))
        return nodes


@functools.cache
def stencil(size: int) -> np.ndarray:
    """Offsets, in steps, from whose values `from_stencil` gets a whole gradient and Hessian.

    The centre comes first, then four points along each axis, then four along each pair's diagonal.
    """
    axes = np.eye(size)
    lines = [*axes, *(axes[i] + axes[j] for i, j in itertools.combinations(range(size), 2))]
    return np.vstack([np.zeros(size), *(np.outer(list(_STENCILS[1]), line) for line in lines)])


def along_lines(values: np.ndarray) -> np.ndarray:
    """Slopes from (lines, 4, ...) values."""
    return np.tensordot(list(_STENCILS[1].values()), values, (0, 1))


def from_stencil(values: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The gradient (size, ...) and the Hessian (size, size, ...), per step, from values at `stencil`."""
    lines = (values[1:] - values[0]).reshape(-1, 4, *values.shape[1:])
    bends = np.tensordot([_STENCILS[2][offset] for offset in _STENCILS[1]], lines, (0, 1))
    hessian, (i, j) = np.empty((size, size, *values.shape[1:])), np.triu_indices(size, 1)
    hessian[range(size), range(size)] = bends[:size]
    hessian[i, j] = hessian[j, i] = (bends[size:] - bends[i] - bends[j]) / 2
    return along_lines(lines[:size]), hessian


def _operation(name: str, function: Differenced) -> Operation:
    suffix = "".join(map(str, function.orders))
    label = f"{name}'{suffix}" if suffix else name
    return Operation(label, function, functools.partial(function.partials, name))


def numeric_operation(
    name: str, function: Callable[..., object], steps: Steps = None, *, relative: bool = False
) -> Operation:
    """An opaque primitive around a function of arrays that broadcast together.

    `steps[i](*arguments)` is the distance over which argument i changes the function markedly. Where it
    is not stated it is found by trial: markedly then means by 1, or by its own size if `relative`.
    """
    return _operation(name, Differenced(function, steps, relative))
