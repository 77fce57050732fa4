"""Terms as design columns, with formulaic's names, order and choice of columns to drop.

Formulaic itself would build a dense matrix, so only its rules are followed here.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from functools import reduce

import numpy as np

from likely.errors import LikelyError
from likely.formula.evaluate import Evaluator
from likely.formula.expression import Expression, called
from likely.formula.factors import Block, Coding, Factor, make_factor, require_room
from likely.formula.frame import Design, Indicators, Term
from likely.formula.terms import TermList
from likely.formula.transforms import Basis
from likely.tables import limits

# Factors by name, each with whether it is reduced: coded without the column that the intercept spans.
Scoped = tuple[tuple[str, bool], ...]


def build_design(term_list: TermList, rows: Evaluator) -> Design:
    operands = {operand.name: operand for term in term_list.terms for operand in term}
    factors = {name: make_factor(operand, rows) for name, operand in operands.items()}
    if rows.learning:
        for message, numbers in term_list.misreadings:
            if all(_is_measurement(operand, rows) for operand in numbers):
                raise LikelyError(message)
    names = ["Intercept"] if term_list.intercept else []
    spanned: set[frozenset[tuple[str, bool]]] = {frozenset()} if term_list.intercept else set()
    products: list[tuple[str, list[Coding]]] = []
    terms = []
    for term in term_list.terms:
        members = [operand.name for operand in term]
        label, start = ":".join(members), len(names)
        for scoped in _new_parts(members, factors, spanned):
            codings = [factors[name].coding(reduced) for name, reduced in scoped]
            width = len(names) + math.prod(len(coding.names) for coding in codings)
            if width > limits.DESIGN_COLUMNS:
                raise LikelyError(
                    f"With `{label}` the model has {width:,} columns; the limit is "
                    f"{limits.DESIGN_COLUMNS:,}. Is an ID column used as a factor? Leave it out, or "
                    "give it a random intercept, `(1 | g)`."
                )
            # The first factor varies fastest.
            backwards = itertools.product(*(coding.names for coding in reversed(codings)))
            names.extend(":".join(reversed(parts)) for parts in backwards)
            products.append((label, codings))
        terms.append(Term(label, frozenset(members), range(start, len(names))))
    if len(set(names)) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise LikelyError(f"Two columns of the model would be named `{repeated}`. Rename the table's column.")
    blocks = [block for label, codings in products for block in _product(label, codings, rows)]
    offset = reduce(np.add, map(rows.floats, term_list.offsets)) if term_list.offsets else None
    return Design(tuple(names), term_list.intercept, tuple(blocks), tuple(terms), offset)


def _is_measurement(operand: Expression, rows: Evaluator) -> bool:
    """Not so a factor or a column of 0 and 1, which is its own square and can have terms nested in it."""
    if called(operand.tree) == "C":
        return False
    value = rows.value(operand)
    if isinstance(value, Basis):
        return True
    return value.levels is None and not value.is_true_or_false()


def _new_parts(
    members: list[str], factors: dict[str, Factor], spanned: set[frozenset[tuple[str, bool]]]
) -> list[Scoped]:
    """The fewest products that span what a term adds to the terms before it."""
    choices = [
        ((name, True), None) if factors[name].spans_intercept else ((name, False),) for name in members
    ]
    parts = [tuple(filter(None, choice)) for choice in itertools.product(*choices)]
    parts = [part for part in parts if frozenset(part) not in spanned]
    spanned.update(map(frozenset, parts))
    return parts if len(parts) == 1 else _merge(parts)


def _merge(parts: list[Scoped]) -> list[Scoped]:
    """Apply `rest + rest:reduced = rest:full` until it no longer can be."""
    merged: list[Scoped] = []
    for part in sorted(parts, key=len):
        for other in merged:
            if len(other) == len(part) - 1 and len(extra := set(part) - set(other)) == 1:
                ((name, reduced),) = extra
                if reduced:
                    full = tuple((name, False) if member[0] == name else member for member in part)
                    merged = _merge([*(kept for kept in merged if kept is not other), full])
                    break
        else:
            merged.append(part)
    return merged


def _product(label: str, codings: list[Coding], rows: Evaluator) -> list[Block]:
    if not all(coding.names for coding in codings):
        return []
    blocks = codings[0].blocks()
    if len(codings) == 1:
        return blocks
    for coding in codings[1:]:
        later = coding.blocks()
        if len(blocks) > 1 and isinstance(later[0], Indicators):
            # The columns of one level must be neighbours, which an `Indicators` block cannot express.
            fix = "Write the factors first in the term."
            require_room(label, rows.n_rows, len(blocks) * later[0].count, fix)
            later = list(columns_of(later[0]))
        with np.errstate(over="ignore", invalid="ignore"):
            blocks = [_multiply(first, second) for second in later for first in blocks]
    for block in blocks:
        values = block.values if isinstance(block, Indicators) else block
        if values is not None and not (finite := np.isfinite(values)).all():
            raise LikelyError(
                f"`{label}` is too large to be finite in {rows.first(~finite)}. Rescale its columns."
            )
    return blocks


def _multiply(first: Block, second: Block) -> Block:
    if not isinstance(first, Indicators):
        return _multiply(second, first) if isinstance(second, Indicators) else first * second
    if not isinstance(second, Indicators):
        return Indicators(first.codes, first.count, second if first.values is None else first.values * second)
    codes = first.codes + first.count * second.codes
    codes[(first.codes < 0) | (second.codes < 0)] = -1
    return Indicators(codes, first.count * second.count, first.values)


def columns_of(block: Block) -> Iterator[np.ndarray]:
    """A block's columns, one by one."""
    if not isinstance(block, Indicators):
        yield block
        return
    for code in range(block.count):
        yield np.where(block.codes == code, 1.0 if block.values is None else block.values, 0.0)
