"""One pass over a table in parts, to learn what `prepare` would learn from the whole.

It gathers a small table: rows from all over, and a witness for each level and each extreme. Levels are
learned from that as usual. The states of transforms are then replaced by those of all rows.
"""

from __future__ import annotations

import ast
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from likely.errors import LikelyError
from likely.formula import expression as syntax
from likely.formula.assemble import kept_values, usable_rows
from likely.formula.design_spec import DesignSpec
from likely.formula.evaluate import Evaluator, Learned, transform_of
from likely.formula.expression import Expression
from likely.formula.plan import DesignRequest, Plan, make_plan
from likely.formula.response import read_response
from likely.formula.transforms import BY_MOMENTS, TransformState
from likely.formula.weights import multipliers
from likely.tables import limits
from likely.tables.column import Column, join
from likely.tables.parts import Mapper, Parts
from likely.tables.selection import distinct
from likely.tables.spacing import evenly_spaced
from likely.tables.table import Table

_SAMPLE_CELLS = 4_000_000
# Splines and polynomials are learned from one whole column, which must fit on one machine.
MAX_GATHERED = 20_000_000


class _Values(NamedTuple):
    """What a transform learns from in one part. Two values can stand for all where only moments matter."""

    x: np.ndarray
    frequencies: np.ndarray | None

    def summarised(self) -> _Values:
        mean = np.average(self.x, weights=self.frequencies)
        deviation = np.sqrt(np.average((self.x - mean) ** 2, weights=self.frequencies))
        total = len(self.x) if self.frequencies is None else self.frequencies.sum()
        return _Values(np.array([mean - deviation, mean + deviation]), np.full(2, total / 2))


@dataclass(frozen=True)
class SchemaPass:
    """`table` holds the gathered rows, each of which stands for `weights` rows of the whole."""

    table: Table
    weights: np.ndarray
    n_rows: int
    n_missing: int
    arguments: dict[str, list[_Values]]  # by transform, for each part

    def whole(self, design_spec: DesignSpec) -> DesignSpec:
        """A record learned from `table`, with its transforms as all rows would have taught them."""
        calls = _transforms(make_plan(design_spec.request))
        states = {key: self._state(call, self.arguments[key]) for key, call in calls.items()}
        return replace(
            design_spec, learned=Learned(design_spec.learned.levels, design_spec.learned.states | states)
        )

    def _state(self, call: ast.Call, parts: list[_Values]) -> TransformState:
        x = np.concatenate([part.x for part in parts])
        frequencies = [part.frequencies for part in parts if part.frequencies is not None]
        counts = np.concatenate(frequencies) if frequencies else None
        with np.errstate(all="ignore"):
            return transform_of(call).learn(x, counts, self.n_rows)[0]


@dataclass(frozen=True)
class _Glance:
    columns: list[Column]
    weights: np.ndarray
    n_rows: int
    n_missing: int
    arguments: dict[str, _Values]


@dataclass(frozen=True)
class _Look:
    """Takes `quota` rows of each part, or else the `share` of them."""

    request: DesignRequest
    quota: int
    share: float

    def __call__(self, table: Table) -> _Glance:
        plan = make_plan(self.request)
        weights = None if self.request.weights is None else table.column(self.request.weights)
        kept, _, n_missing, frequencies = usable_rows(table, self.request, plan, weights, None)
        rows = Evaluator(table, kept, is_part=True)
        if not rows.n_rows:
            return _Glance([], np.zeros(0), 0, n_missing, {})
        arguments = {key: rows.floats(_argument(call)) for key, call in _transforms(plan).items()}
        sampled = evenly_spaced(rows.n_rows, self.quota or math.ceil(self.share * rows.n_rows))
        chosen = np.union1d(sampled, np.fromiter(self._witnesses(plan, rows, arguments), np.intp))
        drawn = np.isin(chosen, sampled)
        stands_for = np.where(drawn, (rows.n_rows - (~drawn).sum()) / len(sampled), 1.0)
        lessons = {}
        for key, call in _transforms(plan).items():
            values = _Values(
                arguments[key], multipliers(kept_values(frequencies, kept), self.request.weighting)
            )
            lessons[key] = values.summarised() if syntax.called(call) in BY_MOMENTS else values
        columns = [rows.column(name).take(chosen) for name in plan.uses]
        return _Glance(columns, stands_for, rows.n_rows, n_missing, lessons)

    def _witnesses(self, plan: Plan, rows: Evaluator, arguments: dict[str, np.ndarray]) -> Iterator[int]:
        numbers, factors = list(arguments.values()), []
        if self.request.response in ("number", "vector") or plan.outcome.form != "value":
            if not any(_calls(part) for part in plan.outcome.parts):
                response = read_response(plan.outcome, self.request.response, rows)
                numbers += [
                    v
                    for v in (response.values, response.lower, response.upper)
                    if v is not None and v.ndim == 1
                ]
        else:
            factors.append(rows.single(plan.outcome.parts[0]))
        for operand in _operands(plan):
            if isinstance(operand.tree, ast.Call) and syntax.called(operand.tree) == "C":
                factors.append(rows.single(_argument(operand.tree)))
            elif not _calls(operand):
                column = rows.single(operand)
                factors += [column] if column.levels is not None or column.kind == "boolean" else []
        factors += [column for column in map(rows.column, plan.uses) if column.levels is not None]
        for values in numbers:
            if not np.isnan(values).all():
                yield from (int(np.nanargmin(values)), int(np.nanargmax(values)))
        for column in factors:
            codes, levels = distinct(column)
            last = np.zeros(len(levels), np.intp)
            last[codes] = np.arange(len(codes))
            # One past the limit is enough for the refusal.
            yield from last[: limits.DESIGN_COLUMNS + 1].tolist()


def _operands(plan: Plan) -> list[Expression]:
    return [operand for term_list in plan.term_lists.values() for term in term_list.terms for operand in term]


def _argument(call: ast.Call) -> Expression:
    argument = syntax.parse_expression(ast.unparse(call.args[0]))
    if _calls(argument):
        raise LikelyError(
            f"On a table in parts, `{ast.unparse(call)}` cannot hold a transform that learns from the rows."
        )
    return argument


def _calls(expression: Expression) -> list[ast.Call]:
    nodes = [] if expression.tree is None else ast.walk(expression.tree)
    return [node for node in nodes if isinstance(node, ast.Call) and syntax.called(node) in syntax.TRANSFORMS]


def _transforms(plan: Plan) -> dict[str, ast.Call]:
    """The transforms that learn from the rows."""
    offsets = [offset for term_list in plan.term_lists.values() for offset in term_list.offsets]
    calls = [
        call
        for expression in (*plan.outcome.parts, *_operands(plan), *offsets)
        for call in _calls(expression)
    ]
    return {ast.unparse(call): call for call in calls}


def schema_pass(parts: Parts, request: DesignRequest, here: Mapper) -> SchemaPass:
    plan = make_plan(request)
    wanted = _SAMPLE_CELLS // max(len(plan.uses), 10)
    gathered = [key for key, call in _transforms(plan).items() if syntax.called(call) not in BY_MOMENTS]
    if gathered and (count := parts.n_rows or len(parts.frame)) > MAX_GATHERED:
        raise LikelyError(
            f"`{gathered[0]}` learns from a whole column, of at most {MAX_GATHERED:,} rows; this one has "
            f"{count:,}. Write the basis out, as in `x + I(x**2) + maximum(x - 3, 0)`, or compute its "
            "columns first."
        )
    quota = 0 if parts.n_rows else max(20, wanted // len(parts.pieces))
    glances = parts.map(_Look(request, quota, wanted / max(parts.n_rows or 1, 1)), here)
    n_missing, seen = (
        sum(glance.n_missing for glance in glances),
        [glance for glance in glances if glance.n_rows],
    )
    if not seen:
        raise LikelyError(
            "There are no rows to fit" + (": every row has a missing value." if n_missing else ".")
        )
    columns = dict(zip(plan.uses, map(join, zip(*(glance.columns for glance in seen)))))
    weights = np.concatenate([glance.weights for glance in seen])
    table = Table(parts.names, len(weights), lambda i: columns[parts.names[i]], row_labels=parts.row_labels)
    arguments = {key: [glance.arguments[key] for glance in seen] for key in seen[0].arguments}
    return SchemaPass(table, weights, sum(glance.n_rows for glance in seen), n_missing, arguments)
