"""The values of a checked expression on the rows in use."""

from __future__ import annotations

import ast
import copy
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from likely.data import expression as syntax
from likely.data.column import Column
from likely.data.dates import parse_dates
from likely.data.expression import Expression
from likely.data.selection import Selection, distinct, recode
from likely.data.table import Table
from likely.data.wording import counted, row_name
from likely.errors import LikelyError, listed, unknown


@dataclass(frozen=True)
class Learned:
    """All that depends on the rows that were fitted: levels and the states of transforms, by name."""

    levels: dict[str, tuple[Any, ...]] = field(default_factory=dict)
    states: dict[str, dict[str, Any]] = field(default_factory=dict)


class Basis(NamedTuple):
    """The columns of a polynomial or a spline. If they span the intercept, the first can be dropped."""

    columns: dict[Any, np.ndarray]
    spans_intercept: bool


class Evaluator(Selection):
    """Rows that either teach `learned`, when it is not given, or are coded by it."""

    def __init__(self, table: Table, kept: np.ndarray | None, learned: Learned | None = None) -> None:
        super().__init__(table, kept)
        self.learning = learned is None
        self.learned = learned or Learned()
        self.notes: list[str] = []

    def code(self, key: str, column: Column, *, unseen_allowed: bool = False) -> np.ndarray:
        """Positions in the levels known under `key`, which are learned here if they are not yet."""
        if column.kind == "float":
            self.numbers(column)
        codes, found = distinct(column)
        if self.learning:
            self.learned.levels.setdefault(key, found)
        levels = self.learned.levels[key]
        codes = recode(codes, found, levels)
        if not unseen_allowed and found != levels and (unseen := codes < 0).any():
            (level,) = distinct(column.take(np.flatnonzero(unseen)[:1]))[1]
            cause = "is not among its `levels`" if self.learning else "the fit has not seen"
            raise LikelyError(
                f"`{column.name}` has the unknown level `{level}` in {self.first(unseen)}, which {cause}. "
                f"The levels are {listed(levels, 20)}."
            )
        return codes

    def floats(self, expression: Expression, *, open_ended: bool = False) -> np.ndarray:
        """One finite float64 for each row; an `open_ended` one may be infinite, or missing as NaN."""
        return self.numbers(self.single(expression, open_ended=open_ended), open_ended=open_ended)

    def single(self, expression: Expression, *, open_ended: bool = False) -> Column:
        value = self.value(expression, open_ended=open_ended)
        if isinstance(value, Basis):
            raise LikelyError(f"`{expression.name}` gives several columns, where one is needed.")
        return value

    def value(self, expression: Expression, *, open_ended: bool = False) -> Column | Basis:
        if expression.tree is None:
            return self.column(expression.name)
        with np.errstate(all="ignore"):
            value = _Walk(self, open_ended).visit(expression.tree)
        if isinstance(value, Column):
            return value
        if isinstance(value, Basis):
            for values in value.columns.values():
                self._require_finite(expression, values, open_ended)
            return value
        if isinstance(value, str):
            raise LikelyError(f"{expression.name} is text, not a column. Put a column's name in backticks.")
        values = np.full(self.n_rows, value) if np.ndim(value) == 0 else value
        if values.dtype == bool:
            return Column(expression.name, "boolean", values)
        self._require_finite(expression, values, open_ended)
        return Column(expression.name, "float", values)

    def _require_finite(self, expression: Expression, values: np.ndarray, open_ended: bool) -> None:
        bad = np.isnan(values) if open_ended else ~np.isfinite(values)
        if not bad.any():
            return
        sources = [self.column(name) for name in expression.columns]
        for source in sources:
            if source.missing is not None:
                bad &= ~source.missing
        if bad.any():
            i = int(bad.argmax())
            inputs = [f"`{s.name}` is {distinct(s.take(np.array([i])))[1][0]}" for s in sources[:4]]
            raise LikelyError(
                f"`{expression.name}` is {'undefined (NaN)' if np.isnan(values[i]) else 'infinite'} in "
                f"{counted(int(bad.sum()), 'row')}, first in {row_name(self.kept, i)}"
                f"{', where ' if inputs else ''}{' and '.join(inputs)}. Values must be finite: change the "
                "expression, or leave those rows out."
            )


class _Walk:
    """One walk of a tree. A value is a `Column`, a `Basis`, text, a float or an array."""

    def __init__(self, rows: Evaluator, open_ended: bool) -> None:
        self.rows = rows
        self.open_ended = open_ended

    def visit(self, node: ast.expr) -> Any:
        if (name := syntax.column_named(node)) is not None:
            return self.rows.column(name)
        match node:
            case ast.Name():
                return syntax.CONSTANTS[node.id]
            case ast.Constant(value=str(text)):
                return text
            case ast.Constant(value=int(number) | float(number)):
                return float(number)
            case ast.BinOp():
                return self._operate(node.op, node.left, node.right)
            case ast.UnaryOp():
                return self._operate(node.op, node.operand)
            case ast.Compare():
                pairs = zip(node.ops, [node.left, *node.comparators], node.comparators)
                return reduce(np.multiply, (self._compare(*pair) for pair in pairs))
        assert isinstance(node, ast.Call)
        function = syntax.called(node) or ""
        if function in syntax.TRANSFORMS:
            return self._transform(function, node)
        if function == "days":
            return self._days(node)
        if function == "I":
            return self.visit(node.args[0])
        arguments = [self._number(argument) for argument in node.args]
        try:
            return syntax.FUNCTIONS[function][0](*arguments)
        except (TypeError, ValueError, OverflowError) as error:
            raise LikelyError(f"Cannot compute `{ast.unparse(node)}`: {error}") from None

    def _number(self, node: ast.expr) -> Any:
        return self._as_number(self.visit(node), node)

    def _as_number(self, value: Any, node: ast.expr) -> Any:
        if isinstance(value, Column):
            return self.rows.numbers(value, open_ended=self.open_ended)
        if isinstance(value, str | Basis):
            what = "is text" if isinstance(value, str) else "gives several columns"
            raise LikelyError(f"`{ast.unparse(node)}` {what}, where one number for each row is needed.")
        return np.asarray(value, dtype=np.float64)

    def _operate(self, operator: ast.AST, *nodes: ast.expr) -> Any:
        operands = [self._number(node) for node in nodes]
        if type(operator) in syntax.TESTS:
            return _test(syntax.TESTS[type(operator)], operands)
        return syntax.OPERATORS[type(operator)](*operands)

    def _compare(self, operator: ast.cmpop, *nodes: ast.expr) -> Any:
        test = syntax.TESTS[type(operator)]
        values = [self.visit(node) for node in nodes]
        for column, text in (values, values[::-1]):
            if isinstance(column, Column) and column.levels is not None and isinstance(text, str):
                if not isinstance(operator, ast.Eq | ast.NotEq):
                    raise LikelyError(f"`{column.name}` holds text, which compares only by == and !=.")
                levels = [str(level) for level in column.levels]
                if text not in levels and self.rows.learning:
                    raise unknown(f"`{column.name}` level", text, levels)
                return test(column.values, levels.index(text) if text in levels else -1)
        return _test(test, [self._as_number(value, node) for value, node in zip(values, nodes)])

    def _days(self, call: ast.Call) -> np.ndarray:
        column = self.visit(call.args[0])
        if isinstance(column, Column) and column.kind == "text":
            column = parse_dates(column)
        if not isinstance(column, Column) or column.kind not in ("date", "duration"):
            raise LikelyError(f"`{ast.unparse(call)}` needs a column of dates or durations.")
        spans = column.values - np.datetime64(0, "D") if column.kind == "date" else column.values
        days = spans / np.timedelta64(1, "D")
        return days if column.missing is None else np.where(column.missing, np.nan, days)

    def _transform(self, name: str, call: ast.Call) -> np.ndarray | Basis:
        from formulaic.transforms import TRANSFORMS

        rows, key, options = self.rows, ast.unparse(call), syntax.transform_options(call)
        source = Expression(ast.unparse(call.args[0]), call.args[0], _columns_in(call.args[0]))
        x = rows.floats(source)
        if rows.learning and key not in rows.learned.states:
            _require_variation(key, name, x, options)
            state = rows.learned.states[key] = {}
        else:
            state = copy.deepcopy(rows.learned.states[key])
        if name == "bs" and options.get("extrapolation", "raise") == "raise" and state:
            outside = (x < state["lower_bound"]) | (x > state["upper_bound"])
            if outside.any():
                raise LikelyError(
                    f"`{key}` covers {state['lower_bound']:g} to {state['upper_bound']:g}, but "
                    f"{rows.first(outside)} has {x[outside.argmax()]:g}. To go further, fit with `cr(...)` "
                    "or with wider `lower_bound` and `upper_bound`."
                )
        try:
            result = TRANSFORMS[name](x, **options, _state=state)
        except (ArithmeticError, LookupError, TypeError, ValueError) as error:
            raise LikelyError(f"Cannot compute `{key}`: {error}") from None
        values = getattr(result, "__wrapped__", result)
        if isinstance(values, dict):
            columns = {label: np.zeros(len(x)) + column for label, column in values.items()}
            return Basis(columns, bool(options.get("include_intercept")))
        if values.ndim == 1:
            return values
        return Basis(dict(enumerate(np.ascontiguousarray(values.T), 0 if options.get("raw") else 1)), False)


def _columns_in(tree: ast.expr) -> tuple[str, ...]:
    return syntax.parse_expression(ast.unparse(tree)).columns


def _require_variation(key: str, name: str, x: np.ndarray, options: dict[str, Any]) -> None:
    if name == "poly" and not options.get("raw"):
        needed = (options.get("degree") or 1) + 1
        if len(np.unique(x[:1000])) < needed and len(np.unique(x)) < needed:
            raise LikelyError(f"`{key}` needs at least {needed} different values. Lower its degree.")
    elif name not in ("center", "poly") and x.min() == x.max():
        raise LikelyError(f"`{key}` needs values that vary, but every one is {x[0]:g}. Leave the term out.")


def _test(test: Callable[..., Any], operands: list[Any]) -> Any:
    """A comparison with NaN is NaN, not false: an undefined value must come to light."""
    undefined = reduce(np.logical_or, map(np.isnan, operands))
    return np.where(undefined, np.nan, test(*operands)) if undefined.any() else test(*operands)
