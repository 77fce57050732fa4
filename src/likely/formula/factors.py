"""One operand of a term, such as `x`, `C(g)` or `bs(x, df=4)`, as named columns."""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable
from typing import NamedTuple

import numpy as np

from likely.errors import LikelyError, unknown
from likely.formula.evaluate import Evaluator
from likely.formula.expression import (
    Expression,
    FactorOptions,
    called,
    factor_options,
    refuse_repeated_options,
)
from likely.formula.frame import Indicators
from likely.formula.transforms import Basis
from likely.syntax.tokens import quote
from likely.tables import limits
from likely.tables.column import EXACT_FLOATS, Column
from likely.tables.levels import positions_of
from likely.tables.text import check_factor

Block = np.ndarray | Indicators
_TREATMENT = FactorOptions("treatment", {}, None)


class Coding(NamedTuple):
    """The blocks are made on request, once the whole design is known to be within the limits."""

    names: list[str]
    blocks: Callable[[], list[Block]]


class Factor(NamedTuple):
    """`coding(reduced)` leaves out one column if `reduced`, for a factor whose columns sum to 1."""

    spans_intercept: bool
    coding: Callable[[bool], Coding]


def make_factor(operand: Expression, rows: Evaluator) -> Factor:
    name, tree = operand.name, operand.tree
    if tree is not None and rows.learning:
        refuse_repeated_options(tree)
    if isinstance(tree, ast.Call) and called(tree) == "C":
        options = factor_options(tree)
        if rows.learning and options.levels is not None:
            rows.learned.levels[name] = options.levels
        return _categorical(name, _marked(operand, tree.args[0], rows), options, rows)
    value = rows.value(operand)
    if isinstance(value, Basis):
        return _basis(name, value)
    if value.levels is not None if rows.learning else name in rows.learned.levels:
        if rows.learning and value.kind == "text" and (note := check_factor(rows.table.column(value.name))):
            rows.notes.append(note)
        return _categorical(name, value, _TREATMENT, rows)
    values = rows.numbers(value)
    return Factor(False, lambda _: Coding([name], lambda: [values]))


def _marked(operand: Expression, inner: ast.expr, rows: Evaluator) -> Column:
    """The values inside `C(...)`. Whole numbers computed from integers are named as integers."""
    column = rows.single(Expression(ast.unparse(inner), inner, operand.columns))
    if column.kind == "float" and all(rows.column(name).kind != "float" for name in operand.columns):
        values = column.values
        if np.array_equal(values, np.rint(values)) and (np.abs(values) < EXACT_FLOATS).all():
            return column._replace(kind="integer", values=values.astype(np.int64))
    return column


def _basis(name: str, basis: Basis) -> Factor:
    def coding(reduced: bool) -> Coding:
        labels = list(basis.columns)[reduced:]
        return Coding([f"{name}[{label}]" for label in labels], lambda: [basis.columns[k] for k in labels])

    return Factor(basis.spans_intercept, coding)


def _categorical(name: str, column: Column, options: FactorOptions, rows: Evaluator) -> Factor:
    codes = rows.code(name, column)
    levels = rows.learned.levels[name]
    count = len(levels)
    if count > limits.DESIGN_COLUMNS:
        raise LikelyError(
            f"`{name}` has {count:,} levels; the limit for a factor is {limits.DESIGN_COLUMNS:,}. Is it an "
            f"ID column? Leave it out, or write `absorb({quote(column.name)})` or `(1 | "
            f"{quote(column.name)})`."
        )
    if count == 1 and rows.learning:
        rows.notes.append(f"`{name}` has the one level `{levels[0]}`, so it has no effect to estimate.")
    base = count - 1 if options.contrasts == "SAS" else 0
    if "base" in options.settings:
        wanted = options.settings["base"]
        (base,) = positions_of([str(wanted) if isinstance(wanted, list) else wanted], levels)
        if base < 0:
            raise unknown(f"`{column.name}` level", wanted, levels)

    def coding(reduced: bool) -> Coding:
        if not reduced:
            return Coding([f"{name}[{level}]" for level in levels], lambda: [Indicators(codes, count)])
        if options.contrasts not in ("treatment", "SAS") and count > 1:
            return _contrasts(name, codes, levels, options)
        position = np.arange(count) - (np.arange(count) > base)
        position[base] = -1
        names = [f"{name}[T.{level}]" for i, level in enumerate(levels) if i != base]
        return Coding(names, lambda: [Indicators(position.take(codes), count - 1)])

    return Factor(True, coding)


def _contrasts(name: str, codes: np.ndarray, levels: tuple[Hashable, ...], options: FactorOptions) -> Coding:
    from formulaic.transforms import ContrastsRegistry

    require_room(name, len(codes), len(levels), "Use the default treatment contrasts.")
    if options.contrasts == "poly" and len(levels) > limits.DEGREE + 1:
        raise LikelyError(
            f"`{name}` needs a polynomial of degree {len(levels) - 1}; the limit is {limits.DEGREE}."
        )
    try:
        contrasts = getattr(ContrastsRegistry, options.contrasts)(**options.settings)
        matrix = contrasts.get_coding_matrix(list(levels))
    except (TypeError, ValueError) as error:
        raise LikelyError(f"Cannot make the contrasts of `{name}`: {error}") from None
    pattern = contrasts.get_factor_format(list(levels), reduced_rank=True)
    return Coding(
        [pattern.format(name=name, field=label) for label in matrix.columns],
        lambda: [weights.take(codes) for weights in matrix.to_numpy(np.float64).T],
    )


def require_room(name: str, n_rows: int, n_columns: int, fix: str) -> None:
    if n_rows * n_columns > limits.SPREAD_CELLS:
        raise LikelyError(
            f"`{name}` would spread into {n_columns:,} full columns of {n_rows:,} rows; the limit is "
            f"{limits.SPREAD_CELLS:,} cells. {fix}"
        )
