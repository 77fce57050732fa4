"""From a user's table and specification to a checked model and its rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ..data import Frame, Table, as_table, describe_row, prepare
from ..data.parts import Parts
from ..data.plan import make_plan
from ..data.preparation import request_for
from ..data.wording import counted
from ..errors import LikelyError, warn
from ..kernels import map_blocks
from ..symbolic import ops, walk
from .model import Model
from .rows import Rows
from .specification import MAIN, Specification

if TYPE_CHECKING:
    from ..data.survey import Survey


def assemble(
    data: Any,
    formula: str | None,
    specification: Specification,
    weights: Any = None,
    missing: str = "drop",
    groupings: Sequence[str] = (),
) -> tuple[Model, Frame]:
    table, family = as_table(data), specification.family
    columns = specification.columns_used(table.names)
    _check_logic(specification, columns, table)
    frame, record = prepare(
        table,
        formula,
        terms=specification.terms,
        main=MAIN,
        columns=columns,
        weights=weights,
        groupings=groupings,
        missing=missing,
        response=specification.response,
        needs_intercept=any(parameter.no_intercept for parameter in family.parameters),
    )
    assert frame.response is not None
    if not family.independent:
        from ..data.chronology import require_oldest_first

        require_oldest_first(table, frame, record.uses)
    family = family.for_response(frame.response.components or frame.response.levels or ())
    model = Model(specification.for_family(family), record, columns)
    for name, values in model.constants.items():
        if np.ndim(values) and values.shape != (table.n_rows,):
            raise LikelyError(f"`{name[6:]}` has {values.size} values, for {table.n_rows} rows.")
    return model, frame


def _check_logic(specification: Specification, columns: tuple[str, ...], table: Table) -> None:
    """In an expression, `(1 | g)` would be read as "1 or g", which is the constant 1."""
    for parameter, expression in specification.expressions(columns).items():
        joined = [node for node in walk([expression]) if node.op in (ops.logical_and, ops.logical_or)]
        for operand in (operand for node in joined for operand in node.args):
            is_flag = operand.name in columns and table.column(str(operand.name)).is_true_or_false()
            if operand.op in (None, ops.add) and not is_flag:
                raise LikelyError(
                    f"In the expression for `{parameter}`, `|` and `&` are logical, so each side must be "
                    "true or false by row, as in `(x > 0) | (z > 0)`. A random intercept cannot be "
                    "part of an expression: it is a term of its own in the formula, as in `y ~ x + (1 | g)`."
                )


def assemble_parts(
    parts: Parts,
    formula: str | None,
    specification: Specification,
    weights: Any = None,
    missing: str = "drop",
) -> tuple[Model, Parts, Frame, Survey]:
    """The same for a table in parts; also gives its used columns and a weighted sample of its rows."""
    from ..data.survey import survey

    family, header = specification.family, parts.header
    if not isinstance(weights, str | None) or any(
        isinstance(given, np.ndarray) for given in family.freed().params.values()
    ):
        raise LikelyError("On a table in parts, weights and parameters that vary by row must be its columns.")
    columns = specification.columns_used(header.names)
    request = request_for(
        header, formula, specification.terms, MAIN, columns, weights, (), missing, specification.response
    )
    plan = make_plan(request)
    if not family.independent or plan.random is not None:
        model = family.name if plan.random is None else f"A random intercept, `(1 | {plan.random})`,"
        raise LikelyError(
            f"{model} ties rows together, so it cannot be split over partitions. Use `.compute()` first."
        )
    parts = parts.select(plan.uses)
    found = survey(parts, request, map_blocks)
    sampled, frame = assemble(found.table, formula, specification, weights, missing)
    record = found.whole(sampled.record)
    frame = replace(record.replay(found.table, response=True), notes=frame.notes, n_missing=found.n_missing)
    stands_for = found.weights * (1.0 if frame.weights is None else frame.weights)
    if found.n_missing:
        warn(f"Dropped {found.n_missing:,} of {found.n_rows + found.n_missing:,} rows for missing values.")
    return Model(sampled.specification, record, columns), parts, replace(frame, weights=stands_for), found


def checked_rows(model: Model, frame: Frame) -> Rows:
    """The rows, once it is sure that the family can have produced them."""
    response, family = frame.response, model.family
    assert response is not None
    rows = Rows.of(model, frame)
    if rows.censored and family.response not in ("number", "binary"):
        raise LikelyError(f"{family.name} cannot have a censored response.")
    if not family.independent:
        _require_series(model, frame, rows)
    with np.errstate(all="ignore"):
        known = rows.known(model)
        check_parameters(model, known, frame)
        values = response.values[None]
        for impossible, needs in family.violations(values, known):
            refuse(impossible, frame, values, f"`{response.name}`", f"{family.name} needs {needs}")
        support = family.support
        reachable = support.discrete or support.atom
        if response.upper is not None:
            below = response.upper < support.lower if reachable else response.upper <= support.lower
            refuse(below, frame, response.upper, "The upper end", f"{family.name} needs {support.needs}")
        if response.lower is not None:
            above = response.lower > support.upper
            refuse(above, frame, response.lower, "The lower end", f"{family.name} needs {support.needs}")
    return rows


def _require_series(model: Model, frame: Frame, rows: Rows) -> None:
    """Missing values before the first value or after the last are harmless; one in between is not."""
    if rows.censored or frame.weights is not None or model.specification.links:
        raise LikelyError(f"{model.family.name} takes a plain series: no censoring, weights or links.")
    if frame.kept is not None and (gaps := np.flatnonzero(np.diff(frame.kept) > 1)).size:
        raise LikelyError(
            f"The series has a gap: row {frame.kept[gaps[0]] + 2} has a missing value. Closing it up would "
            "join rows that were not neighbours. Fill it, drop the row yourself, or fit one unbroken "
            "stretch."
        )


def check_parameters(model: Model, known: dict[str, Any], frame: Frame) -> None:
    """Parameters that come from columns must lie in their ranges."""
    for parameter in model.family.parameters:
        if np.ndim(values := known.get(parameter.name, 0.0)):
            kind = "whole numbers" if parameter.whole else "numbers"
            needs = (
                f"{model.family.name} needs {kind} between {parameter.lower:g} and {parameter.upper:g} there"
            )
            outside = ~parameter.admits(values) | (parameter.whole and np.floor(values) < values)
            refuse(outside, frame, values, f"`{parameter.name}`", needs)


def refuse(impossible: np.ndarray, frame: Frame, values: np.ndarray, subject: str, reason: str) -> None:
    if count := int(np.count_nonzero(impossible)):
        row = int(np.argmax(impossible))
        shown = values.reshape(impossible.size, -1)[row] if values.size >= impossible.size else values.ravel()
        raise LikelyError(
            f"{subject} has {counted(count, 'impossible value')}, first in "
            f"{describe_row(frame, row)} ({', '.join(f'{value:.12g}' for value in shown)}); {reason}."
        )
