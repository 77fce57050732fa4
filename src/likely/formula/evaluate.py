"""The values of a checked expression on the rows in use."""

from __future__ import annotations

import ast
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

import numpy as np

from likely.errors import LikelyError, listed, unknown
from likely.formula import expression as syntax
from likely.formula.expression import Expression
from likely.formula.transforms import Basis, Transform
from likely.syntax.tokens import brief
from likely.tables import limits
from likely.tables.column import EXACT_FLOATS, Column
from likely.tables.dates import parse_dates
from likely.tables.levels import WHOLE, positions_of, recode
from likely.tables.selection import Selection, distinct
from likely.tables.table import Table
from likely.tables.text import essence
from likely.tables.wording import counted, row_name


@dataclass(frozen=True)
class Learned:
    """All that depends on the rows that were fitted: levels and the states of transforms, by name."""

    levels: dict[str, tuple[object, ...]] = field(default_factory=dict)
    states: dict[str, dict[str, object]] = field(default_factory=dict)


class Evaluator(Selection):
    """Rows that either teach `learned`, when it is not given, or are coded by it.

    `frequencies` are those of the kept rows. A table that `is_part` of another may lack some of its levels.
    """

    def __init__(
        self,
        table: Table,
        kept: np.ndarray | None,
        learned: Learned | None = None,
        frequencies: np.ndarray | None = None,
        *,
        is_part: bool = False,
    ) -> None:
        super().__init__(table, kept)
        self.frequencies, self.is_part = frequencies, is_part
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
        if found == levels or not (unseen := codes < 0).any():
            return codes
        if not unseen_allowed:
            (level,) = distinct(column.take(np.flatnonzero(unseen)[:1]))[1]
            cause = "is not among its `levels`" if self.learning else "the fit has not seen"
            raise LikelyError(
                f"`{column.name}` has the unknown level `{level}` in {self.first(unseen)}, which {cause}. "
                f"The levels are {listed(levels, 20)}."
            )
        if column.levels is not None:
            _refuse_misspelled(column.name, distinct(column.take(np.flatnonzero(unseen)))[1], levels)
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
            return self._transform(node)
        if function == "days":
            return self._days(node)
        if function == "I":
            return self.visit(node.args[0])
        arguments = [self._number(argument) for argument in node.args]
        try:
            return syntax.FUNCTIONS[function][0](*arguments)
        except (TypeError, ValueError, OverflowError) as error:
            raise LikelyError(f"Cannot compute `{ast.unparse(node)}`: {error}") from None

    def _number(self, node: ast.expr) -> np.ndarray:
        return self._as_number(self.visit(node), node)

    def _as_number(self, value: object, node: ast.expr) -> np.ndarray:
        if isinstance(value, Column):
            return self.rows.numbers(value, open_ended=self.open_ended)
        if isinstance(value, str | Basis):
            what = "is text" if isinstance(value, str) else "gives several columns"
            raise LikelyError(f"`{ast.unparse(node)}` {what}, where one number for each row is needed.")
        return np.asarray(value, dtype=np.float64)

    def _operate(self, operator: ast.AST, *nodes: ast.expr) -> Any:
        operands = [self._number(node) for node in nodes]
        if type(operator) in syntax.TESTS:
            if self.rows.learning:
                for node, operand in zip(nodes, operands):
                    _require_truth_values(ast.unparse(node), operand)
            return _test(syntax.TESTS[type(operator)], operands)
        return syntax.OPERATORS[type(operator)](*operands)

    def _compare(self, operator: ast.cmpop, *nodes: ast.expr) -> Any:
        test = syntax.TESTS[type(operator)]
        values = [self.visit(node) for node in nodes]
        for column, other in zip(values, reversed(nodes)):
            if isinstance(column, Column) and (label := _label(column, other)) is not None:
                if isinstance(operator, ast.Eq | ast.NotEq):
                    return test(self._is_level(column, label), True)
                if column.levels is not None and isinstance(label, str):
                    raise LikelyError(f"`{column.name}` holds text, which compares only by == and !=.")
        return _test(test, [self._as_number(value, node) for value, node in zip(values, nodes)])

    def _is_level(self, column: Column, label: str | float) -> np.ndarray:
        codes, levels = distinct(column) if column.levels is None else (column.values, column.levels)
        (position,) = positions_of([label], levels)
        if position < 0 and self.rows.learning and not self.rows.is_part:
            raise unknown(f"`{column.name}` level", label, levels[: limits.DESIGN_COLUMNS])
        return codes == position

    def _days(self, call: ast.Call) -> np.ndarray:
        column = self.visit(call.args[0])
        if isinstance(column, Column) and column.kind == "text":
            column = parse_dates(column)
        if not isinstance(column, Column) or column.kind not in ("date", "duration"):
            raise LikelyError(
                f"`{ast.unparse(call)}` needs a column of dates or durations. Numbers that already count "
                "days, as a spreadsheet's serial dates do, need no `days(...)`."
            )
        spans = column.values
        if column.kind == "date":
            spans = self._on_one_clock(ast.unparse(call), column) - np.datetime64(0, "D")
        days = spans / np.timedelta64(1, "D")
        return days if column.missing is None else np.where(column.missing, np.nan, days)

    def _on_one_clock(self, key: str, column: Column) -> np.ndarray:
        """Times with a zone count as instants, so they cannot be set beside times that have none."""
        states, zoned = self.rows.learned.states, column.utc_offsets is not None
        if self.rows.learning:
            states[key] = {"zoned": zoned}
        if key not in states:
            # A saved fit that does not say was fitted to the time on each row's own clock.
            return column.values if column.utc_offsets is None else column.values + column.utc_offsets
        if states[key]["zoned"] != zoned and len(column.values):
            fitted, given = ("no", "one") if zoned else ("a", "none")
            example = "2024-01-31 12:00" if zoned else "2024-01-31 12:00+01:00"
            raise LikelyError(
                f"`{column.name}` had {fitted} time zone in the fitted rows and has {given} here, so the two "
                f"cannot be put on one clock. Give its times as in the fit, such as {example}."
            )
        return column.values

    def _transform(self, call: ast.Call) -> np.ndarray | Basis:
        rows, transform = self.rows, transform_of(call)
        key, name, options = transform
        x = rows.floats(Expression(ast.unparse(call.args[0]), call.args[0], _columns_in(call.args[0])))
        if rows.learning and key not in rows.learned.states:
            rows.learned.states[key], values = transform.learn(x, rows.frequencies)
            return values
        state = rows.learned.states[key]
        if name == "bs" and options.get("extrapolation", "raise") == "raise":
            outside = (x < state["lower_bound"]) | (x > state["upper_bound"])
            if outside.any():
                raise LikelyError(
                    f"`{key}` covers {state['lower_bound']:g} to {state['upper_bound']:g}, but "
                    f"{rows.first(outside)} has {x[outside.argmax()]:g}. To go further, fit with `cr(...)` "
                    "or with wider `lower_bound` and `upper_bound`."
                )
        return transform.apply(x, state)


def transform_of(call: ast.Call) -> Transform:
    return Transform(ast.unparse(call), syntax.called(call) or "", syntax.transform_options(call))


def _columns_in(tree: ast.expr) -> tuple[str, ...]:
    return syntax.parse_expression(ast.unparse(tree)).columns


def _label(column: Column, node: ast.expr) -> str | float | None:
    """The constant beside a column, if the two compare as labels and not as floats."""
    match node:
        case ast.Constant(value=str(text)) if column.kind not in ("date", "duration"):
            return text
        case ast.Constant(value=int(number) | float(number)):
            is_text = any(isinstance(level, str) for level in column.levels or ())
            # Text with a stray word among numbers is refused, and only codes such as "003" compare so.
            is_code = is_text and all(WHOLE.fullmatch(str(level)) for level in column.levels or ())
            has_digits = column.kind == "integer" or column.exact is not None
            return number if is_code or (has_digits and number >= EXACT_FLOATS) else None
    return None


def _require_truth_values(name: str, values: np.ndarray) -> None:
    """Refuse an operand of | or & that is not true or false by row, as both sides of `(1 | g)` are not."""
    if np.ndim(values) == 0 or ((values != 0) & (values != 1) & ~np.isnan(values)).any():
        raise LikelyError(
            f"Inside an expression, `|`, `&` and `~` are logical, but `{brief(name)}` is not true or false "
            "by row. Compare it, as in `(x > 0) | (z > 0)`. A random effect is a term of its own in the "
            "formula, as in `y ~ x + (1 | g)`."
        )


def _refuse_misspelled(name: str, new: tuple[object, ...], levels: tuple[Hashable, ...]) -> None:
    """A new group is allowed, so a slip in a known group's label would pass for one."""
    known = {essence(level): level for level in levels if isinstance(level, str)}
    if len(known) < len(levels):
        return  # the fitted labels themselves differ only so
    for label in new:
        if isinstance(label, str) and (level := known.get(essence(label))) is not None:
            raise LikelyError(
                f"`{name}` has {label!r}, which looks like the fitted group {level!r}. Spell it alike or, "
                "for a new group, give another label."
            )


def _test(test: Callable[..., Any], operands: list[np.ndarray]) -> np.ndarray:
    """A comparison with NaN is NaN, not false: an undefined value must come to light."""
    undefined = reduce(np.logical_or, map(np.isnan, operands))
    return np.where(undefined, np.nan, test(*operands)) if undefined.any() else test(*operands)
