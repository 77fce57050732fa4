"""Expression text such as "a / (1 + a * h * prey)". It is parsed, never run."""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from likely.errors import LikelyError, unknown
from likely.symbolic import ops
from likely.symbolic.expr import TRACED, Expr, as_expr, constant, symbol
from likely.symbolic.numeric import numeric_operation
from likely.syntax.tokens import Language, brief, tokenize
from likely.syntax.trees import python_tree

_LANGUAGE = Language("expression", longest=10_000, deepest=200)

_OPERATORS: dict[type, Callable[..., object]] = {
    ast.Add: ops.add,
    ast.Sub: ops.subtract,
    ast.Mult: ops.multiply,
    ast.Div: ops.divide,
    ast.Pow: ops.power,
    ast.USub: ops.negative,
    ast.UAdd: lambda x: x,
    ast.BitAnd: ops.logical_and,
    ast.BitOr: ops.logical_or,
    ast.Lt: ops.less,
    ast.LtE: ops.less_equal,
    ast.Gt: lambda a, b: ops.less(b, a),
    ast.GtE: lambda a, b: ops.less_equal(b, a),
    ast.Eq: ops.equal,
    ast.NotEq: ops.not_equal,
}


@functools.lru_cache(maxsize=256)
def parse_expression(text: str, names: tuple[str, ...] = ()) -> Expr:
    """The expression, with a symbol for each name. A name with spaces or signs is backticked, or in
    `names`."""
    phrase = tokenize(text, _LANGUAGE, names)
    if any(token.is_sign("^") for token in phrase.walk()):
        raise LikelyError(f"`^` is not a power in `{text}`:", "write `**`.")
    try:
        return _converted(python_tree(phrase, _LANGUAGE.deepest))
    except RecursionError:
        raise LikelyError(
            f"An expression may nest {_LANGUAGE.deepest} operations deep; simplify this one."
        ) from None
    except (SyntaxError, OverflowError) as problem:
        hint = "Terms start with `~`, as in '~ x'." if "~" in text else ""
        raise LikelyError(f"Cannot read the expression `{brief(text)}`: {problem.args[0]}.", hint) from None


def _converted(node: ast.expr) -> Expr:
    match node:
        case ast.Name(name):
            return symbol(name)
        case ast.Constant(int() | float() as number):
            return constant(number)
        case ast.BinOp(left, sign, right) | ast.Compare(left, [sign], [right]) if type(sign) in _OPERATORS:
            function, operands = _OPERATORS[type(sign)], [left, right]
        case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
            function, operands = _OPERATORS[type(sign)], [operand]
        case ast.Call(ast.Name(name), operands, []):
            function = _function(name.removeprefix("np.").removeprefix("special."), len(operands))
        case _:
            raise LikelyError(
                f"`{ast.unparse(node)}` cannot be part of an expression:",
                "use numbers, names, arithmetic, comparisons and NumPy or scipy.special functions.",
            )
    return as_expr(function(*map(_converted, operands)))


@functools.cache
def _functions() -> dict[str, Any]:
    names = {name: f for module in (special, np) for name, f in vars(module).items() if type(f) is np.ufunc}
    return {name: f for name, f in names.items() if f.nout == 1} | {"where": np.where, "clip": np.clip}


@functools.cache
def _function(name: str, count: int) -> Callable[..., Any]:
    if name not in _functions():
        raise unknown("function", name, (name for name, f in _functions().items() if f in TRACED))
    function = _functions()[name]
    if count != (wanted := getattr(function, "nin", 3)):
        raise LikelyError(f"`{name}` takes {wanted} argument{'s' * (wanted > 1)}, not {count}.")
    return TRACED.get(function) or numeric_operation(f"opaque {name}", function, relative=True)
