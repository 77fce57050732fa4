"""Expressions, primitives with their derivative rules, tracing, and parsing of expression text."""

from likely.symbolic import ops, special
from likely.symbolic.expr import (
    ONE,
    ZERO,
    Expr,
    Operand,
    Operation,
    Untraceable,
    Value,
    as_expr,
    constant,
    derivatives,
    differentiate,
    substitute,
    symbol,
    transform,
    walk,
)

__all__ = [
    "ONE",
    "ZERO",
    "Expr",
    "Operand",
    "Operation",
    "Untraceable",
    "Value",
    "as_expr",
    "constant",
    "derivatives",
    "differentiate",
    "ops",
    "special",
    "substitute",
    "symbol",
    "transform",
    "walk",
]
