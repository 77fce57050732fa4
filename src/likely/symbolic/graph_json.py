"""Expressions as plain JSON values, so that a traced function can be saved without its code."""

from __future__ import annotations

from typing import Any

from likely.errors import LikelyError
from likely.symbolic.expr import OPERATIONS, Expr, constant, symbol, walk


def to_json(expression: Expr) -> list[object]:
    """Nodes in order: a name, {"number": text}, or [operation, positions of its arguments...]."""
    order = walk([expression])
    position = {node: i for i, node in enumerate(order)}
    nodes: list[Any] = []
    for node in order:
        if node.op is None:
            nodes.append(node.name or {"number": repr(node.number)})
        elif node.op.name in OPERATIONS:
            nodes.append([node.op.name, *(position[arg] for arg in node.args)])
        else:
            raise LikelyError(
                "A saved fit holds no code, and this model has a function that could not be traced. "
                "Write it with NumPy and scipy.special functions alone, or pickle the fit."
            )
    return nodes


def from_json(nodes: list[Any]) -> Expr:
    built: list[Expr] = []
    for node in nodes:
        if isinstance(node, str):
            built.append(symbol(node))
        elif isinstance(node, dict):
            built.append(constant(node["number"]))
        else:
            built.append(OPERATIONS[node[0]](*(built[i] for i in node[1:])))
    return built[-1]
