"""Quantities that are made of others: side by side, or by arithmetic."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from likely.estimation.result import Result
from likely.families.links import LINKS, Link
from likely.inference.quantities import Functional, OfParameters
from likely.optimize import Evaluation
from likely.regression.parameters import IDENTITY
from likely.regression.symbols import evaluated
from likely.symbolic import Expr, as_expr, derivatives, ops, symbol
from likely.types import Numbers

_ONTO_LINK: dict[str, Callable[[Expr], Expr]] = {
    "identity": lambda x: x,
    "log": ops.log,
    "logit": lambda x: ops.log(x) - ops.log1p(-x),
}


class Stacked(Functional):
    """The targets of some `parts` that have one link, end to end."""

    def __init__(self, parts: Sequence[Functional]) -> None:
        self.parts, self.link = parts, parts[0].link
        self._sizes = [math.prod(part.shape) for part in parts]
        self._firsts = np.cumsum([0, *self._sizes])
        self.shape = (int(self._firsts[-1]),)
        self.smooth, self.profiled = all(p.smooth for p in parts), all(p.profiled for p in parts)

    @property
    def own_error(self) -> Numbers:
        return np.concatenate(
            [np.broadcast_to(p.own_error, size) for p, size in zip(self.parts, self._sizes)]
        )

    def values(self, theta: np.ndarray) -> np.ndarray:
        found = (part.values(theta) for part in self.parts)
        return np.hstack([np.broadcast_to(v, (len(theta), size)) for v, size in zip(found, self._sizes)])

    def changes(self, theta: np.ndarray, directions: np.ndarray) -> np.ndarray:
        return np.vstack([part.changes(theta, directions) for part in self.parts])

    def level_change(self, theta: np.ndarray) -> Numbers:
        changes = (part.level_change(theta) for part in self.parts)
        return np.concatenate([np.broadcast_to(change, size) for change, size in zip(changes, self._sizes)])

    def __call__(self, theta: np.ndarray, targets: np.ndarray) -> Evaluation:
        owners = np.searchsorted(self._firsts, targets, "right") - 1
        return by_owner(
            owners, theta, lambda i, mine: self.parts[i](theta[mine], targets[mine] - self._firsts[i])
        )

    def only(self, target: int) -> Functional:
        owner = int(np.searchsorted(self._firsts, target, "right")) - 1
        return self.parts[owner].only(target - int(self._firsts[owner]))


def by_owner(
    owners: np.ndarray, theta: np.ndarray, evaluate: Callable[[int, np.ndarray], Evaluation]
) -> Evaluation:
    """For a batch in which each point has an owner. `evaluate` takes one, and the positions of its points."""
    found = Evaluation(np.zeros(len(theta)), np.zeros(theta.shape), np.zeros((*theta.shape, theta.shape[1])))
    for owner in np.unique(owners).tolist():
        mine = np.flatnonzero(owners == owner)
        for whole, part in zip(found, evaluate(owner, mine)):
            whole[mine] = part
    return found


class Combined(Functional):
    """A `function` of the values of some `operands` of one shape, target by target."""

    own_error = 0.0

    def __init__(
        self, function: Callable[..., object], operands: Sequence[Functional], link: Link = IDENTITY
    ) -> None:
        self.operands, self.link, self.shape = operands, link, operands[0].shape
        self.smooth, self.profiled = all(o.smooth for o in operands), all(o.profiled for o in operands)
        self._names = [f"operand {i}" for i in range(len(operands))]
        self._plain = as_expr(function(*map(symbol, self._names)))
        unlinked = (operand.link.inverse(symbol(name)) for operand, name in zip(operands, self._names))
        self._linked = _ONTO_LINK[link.name](as_expr(function(*unlinked)))
        self._slopes, self._bends = derivatives(self._linked, self._names)

    def _at(self, expression: Expr, operands: Sequence[np.ndarray]) -> np.ndarray:
        shape = np.broadcast_shapes(*(values.shape for values in operands))
        return np.broadcast_to(evaluated(expression, dict(zip(self._names, operands))), shape)

    def values(self, theta: np.ndarray) -> np.ndarray:
        return self._at(self._plain, [operand.values(theta) for operand in self.operands])

    def _chained(self, theta: np.ndarray, changes: Iterable[np.ndarray]) -> np.ndarray:
        linked = [operand.link.forward(operand.values(theta[None])[0]) for operand in self.operands]
        parts = (self._at(slope, linked)[:, None] * own for slope, own in zip(self._slopes, changes))
        return functools.reduce(np.add, parts)

    def changes(self, theta: np.ndarray, directions: np.ndarray) -> np.ndarray:
        return self._chained(theta, (operand.changes(theta, directions) for operand in self.operands))

    def level_change(self, theta: np.ndarray) -> Numbers:
        if self.profiled:
            return 0.0
        return self._chained(theta, (np.reshape(o.level_change(theta), (-1, 1)) for o in self.operands))[:, 0]

    def __call__(self, theta: np.ndarray, targets: np.ndarray) -> Evaluation:
        linked, gradients, hessians = zip(*(operand(theta, targets) for operand in self.operands))
        slopes = np.column_stack([self._at(slope, linked) for slope in self._slopes])
        bends = np.zeros((len(theta), len(linked), len(linked)))
        for (a, b), bend in self._bends.items():
            bends[:, a, b] = bends[:, b, a] = self._at(bend, linked)
        found = Evaluation(self._at(self._linked, linked), slopes, bends).through(np.stack(gradients, axis=1))
        return found._replace(hessian=found.hessian + np.einsum("ta,atij->tij", slopes, np.array(hessians)))


class Exponentials(Combined):
    """Of the reported parameters at `positions`, whose own intervals and p-values carry over."""

    def __init__(self, result: Result, positions: np.ndarray) -> None:
        parts = [OfParameters(result.parameters.reported[i].response_scale) for i in positions.ravel()]
        super().__init__(ops.exp, [Stacked(parts)], LINKS["log"])
        self._result, self.positions, self.shape = result, positions.ravel(), positions.shape

    def take(self, targets: np.ndarray) -> Functional:
        return Exponentials(self._result, self.positions[targets])

    def only(self, target: int) -> Functional:
        return self.take(np.array(target))
