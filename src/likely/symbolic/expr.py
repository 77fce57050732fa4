"""Expressions as a shared graph, and what can be done to a graph: walk, substitute, differentiate.

Equal expressions are one object, so common subexpressions are never computed twice. Nothing is
reordered: a form chosen to avoid cancellation is evaluated as written.
"""

from __future__ import annotations

import zlib
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, overload
from weakref import WeakValueDictionary

import numpy as np

from likely.types import Numbers

# Every operation by name, and by the NumPy or SciPy function that it traces.
OPERATIONS: dict[str, Operation] = {}
TRACED: dict[Hashable, Callable[..., object]] = {}


class Untraceable(TypeError):
    """Code did something to an expression that only works on numbers."""


@dataclass(eq=False)
class Operation:
    """A primitive. Called on expressions it builds a node; called on numbers it evaluates.

    `partials(result, *arguments)` gives the derivative by each argument. `rewrite(*arguments)` may return
    a simpler or steadier equivalent. `expansion(*arguments)` restates it in simpler primitives, for a
    compiler that does not know it.
    """

    name: str
    evaluate: Callable[..., Any]
    partials: Callable[..., Sequence[Operand]] | None = None
    rewrite: Callable[..., Expr | None] | None = None
    expansion: Callable[..., Expr] | None = None
    commutative: bool = False
    key: int = field(init=False)

    def __post_init__(self) -> None:
        self.key = zlib.crc32(self.name.encode())

    @overload
    def __call__(self, *arguments: Numbers) -> np.ndarray: ...  # type: ignore[overload-overlap]
    @overload
    def __call__(self, *arguments: Operand) -> Expr: ...
    def __call__(self, *arguments: Operand) -> Expr | np.ndarray:
        if not any(type(argument) is Expr for argument in arguments):
            return self.evaluate(*arguments)
        nodes = tuple(map(as_expr, arguments))
        if all(node.number is not None for node in nodes):
            with np.errstate(all="ignore"):
                return constant(self.evaluate(*(np.float64(node.number) for node in nodes)))
        if self.rewrite is not None and (simpler := self.rewrite(*nodes)) is not None:
            return simpler
        if self.commutative and nodes[0].key > nodes[1].key:
            nodes = nodes[::-1]
        return _node(self, nodes)


def _binary(name: str, reflected: bool = False) -> Callable[[Expr, Operand], Expr]:
    if reflected:
        return lambda self, other: OPERATIONS[name](other, self)
    return lambda self, other: OPERATIONS[name](self, other)


class Expr:
    """A symbol (`name`), a constant (`number`), or an operation on `args`. Compare with `is`."""

    __slots__ = ("__weakref__", "args", "key", "name", "number", "op", "symbols")
    op: Operation | None
    args: tuple[Expr, ...]
    name: str | None
    number: float | None
    symbols: frozenset[str]
    key: int  # depends on structure alone, so that operand order is the same in every process

    __add__, __radd__ = _binary("add"), _binary("add", True)
    __sub__, __rsub__ = _binary("subtract"), _binary("subtract", True)
    __mul__, __rmul__ = _binary("multiply"), _binary("multiply", True)
    __truediv__, __rtruediv__ = _binary("divide"), _binary("divide", True)
    __pow__, __rpow__ = _binary("power"), _binary("power", True)
    __lt__, __gt__ = _binary("less"), _binary("less", True)
    __le__, __ge__ = _binary("less_equal"), _binary("less_equal", True)
    __and__, __rand__ = _binary("logical_and"), _binary("logical_and", True)
    __or__, __ror__ = _binary("logical_or"), _binary("logical_or", True)
    __eq__, __ne__ = _binary("equal"), _binary("not_equal")  # type: ignore[assignment]
    __hash__ = object.__hash__

    def __neg__(self) -> Expr:
        return OPERATIONS["negative"](self)

    def __pos__(self) -> Expr:
        return self

    def __abs__(self) -> Expr:
        return OPERATIONS["absolute"](self)

    def __invert__(self) -> Expr:
        return OPERATIONS["logical_not"](self)

    def __bool__(self) -> bool:
        raise Untraceable("it branches on a value with `if`; use `np.where`")

    def __array__(self, *_: object, **__: object) -> np.ndarray:
        raise Untraceable("it converts a value to an array")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Value, **options: object) -> Any:
        if method != "__call__" or options or ufunc not in TRACED:
            raise Untraceable(f"it calls `{ufunc.__name__}`")
        return TRACED[ufunc](*inputs)

    def __array_function__(self, function: Any, _: Any, args: Any, options: Any) -> object:
        if function not in TRACED:
            raise Untraceable(f"it calls `{function.__name__}`")
        return TRACED[function](*args, **options)

    def __reduce__(self) -> tuple[object, ...]:
        if self.op is None:
            return (constant, (self.number,)) if self.name is None else (symbol, (self.name,))
        known = OPERATIONS.get(self.op.name) is self.op
        return _restore, (self.op.name if known else self.op, self.args)

    def __repr__(self) -> str:
        if self.op is None:
            return self.name or repr(self.number)
        return f"{self.op.name}({', '.join(map(repr, self.args))})"

    def is_a(self, name: str) -> bool:
        """Whether the outermost operation is the one called `name`."""
        return self.op is not None and self.op.name == name


Value = Expr | float
# What an operation takes. With any expression among its operands it gives an expression.
Operand = Expr | Numbers
_NODES: WeakValueDictionary[object, Expr] = WeakValueDictionary()


def _intern(identity: object, key: int, symbols: frozenset[str], **parts: Any) -> Expr:
    node = Expr()
    node.op, node.args = parts.get("op"), parts.get("args", ())
    node.name, node.number = parts.get("name"), parts.get("number")
    node.symbols, node.key = symbols, key
    return _NODES.setdefault(identity, node)


def _node(op: Operation, args: tuple[Expr, ...]) -> Expr:
    identity = (op, *map(id, args))
    if (node := _NODES.get(identity)) is not None:
        return node
    symbols = args[0].symbols.union(*(arg.symbols for arg in args[1:]))
    return _intern(identity, hash((op.key, *(arg.key for arg in args))), symbols, op=op, args=args)


def _restore(op: str | Operation, args: tuple[Expr, ...]) -> Expr:
    return _node(OPERATIONS[op] if isinstance(op, str) else op, args)


def symbol(name: str) -> Expr:
    if (node := _NODES.get(name)) is not None:
        return node
    return _intern(name, zlib.crc32(name.encode()), frozenset([name]), name=name)


def constant(number: Any) -> Expr:
    number = float(number) + 0.0
    identity = (number.hex(),)
    if (node := _NODES.get(identity)) is not None:
        return node
    return _intern(identity, zlib.crc32(identity[0].encode()), frozenset(), number=number)


def as_expr(value: Any) -> Expr:
    if type(value) is Expr:
        return value
    if np.ndim(value) != 0:
        raise Untraceable("it uses an array that is not one of its arguments")
    return constant(value)


ZERO, ONE = constant(0), constant(1)


def walk(roots: Iterable[Expr], enter: Callable[[Expr], bool] = lambda _: True) -> list[Expr]:
    """Each node once, arguments before their users. Nodes that fail `enter` are listed but not opened."""
    order: list[Expr] = []
    seen: set[Expr] = set()
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        node, opened = stack.pop()
        if opened:
            order.append(node)
        elif node not in seen:
            seen.add(node)
            stack.append((node, True))
            if enter(node):
                stack.extend((arg, False) for arg in reversed(node.args))
    return order


def transform(roots: Sequence[Expr], rule: Callable[[Expr, tuple[Expr, ...]], Value | None]) -> list[Expr]:
    """Rebuild from the leaves up. `rule(node, new_arguments)` gives a replacement, or None to keep it."""
    rebuilt: dict[Expr, Expr] = {}
    for node in walk(roots):
        args = tuple(rebuilt[arg] for arg in node.args)
        replacement = rule(node, args)
        if replacement is not None:
            rebuilt[node] = as_expr(replacement)
        elif node.op is None or all(new is old for new, old in zip(args, node.args)):
            rebuilt[node] = node
        else:
            rebuilt[node] = node.op(*args)
    return [rebuilt[root] for root in roots]


def substitute(root: Expr, values: Mapping[str, Value]) -> Expr:
    return transform([root], lambda node, _: values.get(node.name) if node.name else None)[0]


def differentiate(roots: Sequence[Expr], name: str) -> list[Expr]:
    """The derivative of each root by the symbol `name`, in forward mode."""
    slopes: dict[Expr, Expr] = {}
    for node in walk(roots, lambda node: name in node.symbols):
        if name not in node.symbols:
            slopes[node] = ZERO
        elif node.op is None:
            slopes[node] = ONE
        elif node.op.name == "where":
            # Select, never multiply by a mask: the branch not taken may be NaN.
            slopes[node] = node.op(node.args[0], slopes[node.args[1]], slopes[node.args[2]])
        else:
            total = ZERO
            if node.op.partials is not None and any(slopes[arg] is not ZERO for arg in node.args):
                for partial, arg in zip(node.op.partials(node, *node.args), node.args, strict=True):
                    total = total + partial * slopes[arg]
            slopes[node] = total
    return [slopes[root] for root in roots]


def derivatives(root: Expr, names: Sequence[str]) -> tuple[list[Expr], dict[tuple[int, int], Expr]]:
    """The gradient, and the Hessian's non-zero entries (i, j) with i <= j."""
    gradient = [differentiate([root], name)[0] for name in names]
    hessian = {
        (i, j): entry
        for j, name in enumerate(names)
        for i, entry in enumerate(differentiate(gradient[: j + 1], name))
        if entry is not ZERO
    }
    return gradient, hessian
