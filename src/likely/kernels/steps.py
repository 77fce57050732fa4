"""The steps that take one vector of rows from inputs to outputs, with costly unused branches skipped."""

from __future__ import annotations

import collections
import functools
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from likely.kernels import elementary, special
from likely.kernels.code import Code, Mask, Vector, intrinsic, where
from likely.symbolic import Expr, as_expr

INSTRUCTIONS: dict[str, Callable[..., object]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
    "absolute": abs,
    "sign": elementary.sign,
    "less": operator.lt,
    "less_equal": operator.le,
    "equal": operator.eq,
    "not_equal": operator.ne,
    **{name: functools.partial(intrinsic, name) for name in ("sqrt", "floor", "ceil")},
}
FUNCTIONS: dict[str, Callable[..., Vector]] = {
    **{name: getattr(elementary, name) for name in ("exp", "expm1", "log", "log1p", "power")},
    **{name: getattr(elementary, name) for name in ("sin", "cos", "arctan", "arcsin", "arcsinh")},
    **{name: getattr(special, name) for name in ("gammaln", "digamma", "trigamma")},
    **{name: getattr(special, name) for name in ("erfcx", "ndtr", "log_ndtr")},
}
LOGIC: dict[str, Callable[..., Mask]] = {
    "logical_and": operator.and_,
    "logical_or": operator.or_,
    "logical_not": operator.invert,
}
NATIVE = {*INSTRUCTIONS, *FUNCTIONS, *LOGIC, "where"}
# Rare arguments that a vector function does not cover. A member that needs one is redone on NumPy.
UNCOVERED: dict[str, Callable[[Vector], Mask]] = {
    **dict.fromkeys(("sin", "cos"), elementary.too_many_turns),
    **dict.fromkeys(("gammaln", "digamma", "trigamma"), special.is_negative),
}
# In instructions, roughly. A branch cheaper than a mispredicted jump is not worth skipping.
FUNCTION_COST, WORTH_SKIPPING = 30, 50

# One side of a `where`: its condition's `id`, since `==` on expressions builds a test, and the truth value.
Side = tuple[int, bool]


def _name(node: Expr) -> str:
    return node.op.name if node.op else ""


def _vector(value: Vector | Mask) -> Vector:
    return where(value, 1, 0) if isinstance(value, Mask) else value


def _mask(value: Vector | Mask) -> Mask:
    return value if isinstance(value, Mask) else value != 0


def _cost(nodes: Iterable[Expr]) -> int:
    return sum(FUNCTION_COST if _name(node) in FUNCTIONS else 1 for node in nodes)


def _sources(outputs: Sequence[Expr], varying: frozenset[str]) -> dict[Expr, tuple[Expr, ...]]:
    """What each node is computed from, with sources listed before their users."""
    opened: dict[Expr, tuple[Expr, ...]] = {}
    closed: dict[Expr, tuple[Expr, ...]] = {}
    stack = list(outputs)[::-1]
    while stack:
        node = stack[-1]
        if node in opened:
            closed[stack.pop()] = opened[node]
            continue
        if node.op is None or varying.isdisjoint(node.symbols):
            opened[node] = ()
        elif node.op.name in NATIVE:
            opened[node] = node.args
        else:
            opened[node] = (as_expr(node.op.expansion(*node.args)),) if node.op.expansion else ()
        stack += opened[node][::-1]
    return closed


class Schedule:
    """Outputs in native steps. What is the same in all rows, or has no vector form, is `fed` in."""

    def __init__(self, outputs: Sequence[Expr], varying: frozenset[str]) -> None:
        self.outputs = outputs
        self.sources = _sources(outputs, varying)
        self.steps = [node for node, sources in self.sources.items() if sources]
        self.fed = [node for node, sources in self.sources.items() if not sources and node.number is None]
        self.has_uncovered = any(_name(node) in UNCOVERED for node in self.steps)
        self.conditions = {id(node.args[0]): node.args[0] for node in self.steps if node.is_a("where")}
        # The sides that a lane must be on for a node's value to matter there.
        self.sides: dict[Expr, frozenset[Side]] = dict.fromkeys(outputs, frozenset())
        self.costs: collections.Counter[Side] = collections.Counter()
        for node in reversed(self.steps):
            self.costs.update(dict.fromkeys(self.sides[node], _cost([node])))
            for position, source in enumerate(self.sources[node]):
                sides = self.sides[node]
                if position and node.is_a("where"):
                    sides |= {(id(node.args[0]), position == 1)}
                self.sides[source] = sides & self.sides.get(source, sides)

    def write(self, code: Code, fed: Mapping[Expr, Vector]) -> list[Vector]:
        """The outputs, followed, if `has_uncovered`, by 1 in the lanes where they are not to be trusted."""
        writer = _Writer(self, code, fed)
        writer.write(self.steps, frozenset())
        results = [writer.values[node] for node in self.outputs] + [writer.uncovered] * self.has_uncovered
        return [_vector(result) for result in results]


class _Writer:
    def __init__(self, plan: Schedule, code: Code, fed: Mapping[Expr, Vector]) -> None:
        self.plan, self.code = plan, code
        self.values: dict[Expr, Any] = dict(fed)
        self.values |= {node: code.constant(node.number) for node in plan.sources if node.number is not None}
        self.uncovered = Mask(code, "zeroinitializer")

    def write(self, nodes: Sequence[Expr], entered: frozenset[Side]) -> None:
        plan = self.plan
        for position, node in enumerate(nodes):
            if node in self.values:
                continue
            side = max(self._decided(plan.sides[node] - entered), key=plan.costs.__getitem__, default=None)
            if side is None or plan.costs[side] < WORTH_SKIPPING:
                self._step(node)
                continue
            before, branch = self._gather([n for n in nodes[position:] if n not in self.values], side)
            self.write(before, entered)
            self._branch(branch, side, entered | {side})

    def _decided(self, sides: Iterable[Side]) -> list[Side]:
        return [side for side in sides if self.plan.conditions[side[0]] in self.values]

    def _lanes(self, side: Side) -> Mask:
        mask = _mask(self.values[self.plan.conditions[side[0]]])
        return mask if side[1] else ~mask

    def _step(self, node: Expr) -> None:
        name, arguments = _name(node), [self.values[source] for source in self.plan.sources[node]]
        if name == "where":
            self.values[node] = where(_mask(arguments[0]), *map(_vector, arguments[1:]))
        elif name in LOGIC:
            self.values[node] = LOGIC[name](*map(_mask, arguments))
        elif name in NATIVE:
            self.values[node] = (INSTRUCTIONS.get(name) or FUNCTIONS[name])(*map(_vector, arguments))
        else:
            self.values[node] = arguments[0]
        if name in UNCOVERED:
            needed = map(self._lanes, self._decided(self.plan.sides[node]))
            self.uncovered |= functools.reduce(operator.and_, needed, UNCOVERED[name](_vector(arguments[0])))

    def _gather(self, pending: list[Expr], side: Side) -> tuple[list[Expr], list[Expr]]:
        """The steps that must come first, and then the steps on one side that can be taken together."""
        sources = self.plan.sources
        together: set[Expr] = set()
        later: set[Expr] = set()
        for node in pending:
            on_side = side in self.plan.sides[node]
            if not later.isdisjoint(sources[node]) or not (on_side or together.isdisjoint(sources[node])):
                later.add(node)
            elif on_side:
                together.add(node)
        needed = set(together)
        for node in reversed(pending):
            if node in needed:
                needed.update(sources[node])
        needed -= together
        return [node for node in pending if node in needed], [node for node in pending if node in together]

    def _branch(self, nodes: list[Expr], side: Side, entered: frozenset[Side]) -> None:
        inside, uncovered = set(nodes), self.uncovered
        used = {
            source for node in self.plan.steps if node not in inside for source in self.plan.sources[node]
        }
        results = [node for node in nodes if node in used]

        def taken() -> list[Any]:
            self.write(nodes, entered)
            return [self.uncovered, *(self.values[node] for node in results)]

        def skipped() -> list[Any]:
            return [uncovered, *(type(self.values[node])(self.code, "zeroinitializer") for node in results)]

        self.uncovered, *values = self.code.branch(self._lanes(side).any(), taken, skipped)
        self.values.update(zip(results, values))
