"""Expressions as straight-line NumPy code. It starts at once, so small jobs run here."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from likely.symbolic import Expr, walk

Program = Callable[[Mapping[str, Any]], tuple[Any, ...]]

# Operators are several times quicker than ufunc calls on NumPy scalars.
_OPERATORS = {
    "add": "{} + {}",
    "subtract": "{} - {}",
    "multiply": "{} * {}",
    "divide": "{} / {}",
    "negative": "-{}",
}


def numpy_program(outputs: Sequence[Expr]) -> Program:
    """A function from float64 inputs by name to the outputs, each as large as broadcasting makes it."""
    order = walk(outputs)
    last_user = {arg: node for node in order for arg in node.args}
    kept = set(outputs)
    scope: dict[str, Any] = {}
    variable: dict[Expr, str] = {}
    spare: list[str] = []
    lines = []
    for position, node in enumerate(order):
        handle = f"k{position}"
        if node.number is not None:
            scope[handle], variable[node] = np.float64(node.number), handle
            continue
        if node.op is None:
            scope[handle], code = node.name, f"inputs[{handle}]"
        else:
            scope[handle] = node.op.evaluate
            call = f"{handle}({', '.join(['{}'] * len(node.args))})"
            code = _OPERATORS.get(node.op.name, call).format(*(variable[arg] for arg in node.args))
        # Reusing a name frees its array, which keeps the working set in cache.
        done = (arg for arg in dict.fromkeys(node.args) if last_user[arg] is node and arg not in kept)
        spare += [variable[arg] for arg in done if arg.number is None]
        variable[node] = spare.pop() if spare else f"v{position}"
        lines.append(f"    {variable[node]} = {code}")
    result = "".join(f"{variable[output]}, " for output in outputs)
    exec("\n".join(["def program(inputs):", *lines, f"    return ({result})"]), scope)
    return scope["program"]
