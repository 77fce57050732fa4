"""Arithmetic that the algebra of terms would read as something else."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from likely.formula.algebra import POWERS, Node
from likely.formula.expression import Expression
from likely.syntax.tokens import brief


class Misreading(NamedTuple):
    """It counts if all its `operands` are numbers.

    It is refused when rows are fitted, and not when it is parsed: a saved fit keeps the terms that it had.
    """

    message: str
    operands: tuple[Expression, ...] = ()


def misreadings_in(node: Node) -> Iterator[Misreading]:
    """The steps that drop what arithmetic would keep."""
    for argument in node.arguments:
        yield from misreadings_in(argument)
    if node.operator in ("", "+"):
        return
    first, last = node.arguments[0], node.arguments[-1]
    left, right = _operands(first), _operands(last)
    numbers = tuple((left | right).values())
    has_one = any(leaf.written == "1" for leaf in node.leaves())

    def instead(cause: str, meant: str, operands: tuple[Expression, ...] = ()) -> Misreading:
        return Misreading(
            f"In a formula, {cause}. For the {meant}, write `I({brief(node.as_arithmetic())})`.", operands
        )

    if node.operator == "-" and (first is last or not first.terms.keys() & last.terms.keys()):
        yield instead("a minus removes terms, but those after it are not among those before", "difference")
    elif node.operator in POWERS and last.written != "1" and node.terms.keys() == first.terms.keys():
        yield instead("a power crosses terms with each other, which adds none here", "power", numbers)
    elif node.operator == "/" and right:
        # Nesting in a factor is what the sign is for; nesting in 1 or in a measurement is a slip.
        yield instead("`a/b` means `a + a:b`", "quotient", () if has_one else numbers)
    if node.operator in (":", "*", "/", "%in%"):
        for operand in (left[name] for name in left if name in right):
            yield Misreading(
                f"In a formula, `{operand.name}` crossed with itself is no square, and adds nothing. For the "
                f"square, write `I({operand.written}**2)`; otherwise name it on one side of the product "
                "only.",
                (operand,),
            )


def nothing_to_remove(removed: str, text: str) -> Misreading:
    return Misreading(
        f"In `{brief(text)}`, the minus removes the term `{brief(removed)}`, which is not among those before "
        "it. Leave it out or, for a difference, write `I(a - b)`."
    )


def _operands(node: Node) -> dict[str, Expression]:
    return {leaf.operand.name: leaf.operand for leaf in node.leaves() if leaf.operand is not None}
