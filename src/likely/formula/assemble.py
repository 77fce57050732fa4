"""Carrying out a plan on a table: choosing the rows, then making the `Frame`."""

from __future__ import annotations

from dataclasses import replace
from functools import reduce

import numpy as np

from likely.errors import LikelyError, listed, warn
from likely.formula.design import build_design
from likely.formula.evaluate import Evaluator, Learned
from likely.formula.frame import Frame, Grouping
from likely.formula.plan import DesignRequest, Plan
from likely.formula.random_effects import random_columns
from likely.formula.response import open_at_both_ends, read_response
from likely.formula.weights import checked_weights, multipliers
from likely.tables.column import Column
from likely.tables.selection import distinct
from likely.tables.table import Table
from likely.tables.wording import counted, row_name


def observed_rows(
    table: Table, request: DesignRequest, plan: Plan, weights: Column | None, learned: Learned | None
) -> tuple[Frame, Learned]:
    """Rows with a response. Without `learned`, levels and transforms are learned from them."""
    kept, gaps, n_missing, frequencies = usable_rows(table, request, plan, weights, learned)
    given = kept_values(frequencies, kept)
    rows = Evaluator(table, kept, learned, multipliers(given, request.weighting))
    if rows.learning:
        if not rows.n_rows:
            raise _no_rows_error(table, gaps)
        for name in request.groupings:
            rows.learned.levels[f"~by {name}"] = _all_levels(
                table.column(name), None if frequencies is None else frequencies != 0
            )
    response = read_response(plan.outcome, request.response, rows)
    groupings = {name: _grouping(f"~by {name}", name, rows) for name in request.groupings}
    designs = {name: build_design(term_list, rows) for name, term_list in plan.term_lists.items()}
    random, slopes = random_columns(plan, rows)
    columns = {name: rows.numbers(rows.column(name)) for name in request.columns}
    if n_missing and rows.learning:
        warn(
            f"Dropped {n_missing:,} of {counted(table.n_rows, 'row')} for missing values in {listed(gaps)}, "
            f"first in {row_name(None, min(int(gap.argmax()) for gap in gaps.values()))}."
        )
    notes = tuple(dict.fromkeys(rows.notes))
    frame = Frame(
        rows.n_rows, response, designs, columns, rows.frequencies, random, groupings, kept, n_missing, notes
    )
    precision = given if request.weighting == "precision" else None
    return replace(frame, precision=precision, slopes=slopes), rows.learned


def usable_rows(
    table: Table, request: DesignRequest, plan: Plan, weights: Column | None, learned: Learned | None
) -> tuple[np.ndarray | None, dict[str, np.ndarray], int, np.ndarray | None]:
    """The rows to keep (None for all), the gaps by column, how many rows have one, and all rows' weights."""
    gaps = _gaps([*map(table.column, plan.complete), *([] if weights is None else [weights])])
    frequencies = None if weights is None else checked_weights(table, weights, request.weighting)
    counts = None if frequencies is None or frequencies.all() else frequencies != 0
    if plan.outcome.form == "interval":
        gaps |= _empty_intervals(table, plan, _usable(gaps, counts), learned)
    if counts is not None:
        gaps = {name: gap & counts for name, gap in gaps.items() if (gap & counts).any()}
    if gaps and request.missing == "raise":
        raise _missing_error(gaps, 'Fill them in, or drop those rows with missing="drop".')
    n_missing = int(reduce(np.logical_or, gaps.values()).sum()) if gaps else 0
    return _usable(gaps, counts), gaps, n_missing, frequencies


def kept_values(values: np.ndarray | None, kept: np.ndarray | None) -> np.ndarray | None:
    return values if values is None or kept is None else values[kept]


def new_rows(table: Table, request: DesignRequest, plan: Plan, learned: Learned) -> Frame:
    """Rows to predict for. None is dropped, since the results must line up with the table."""
    group = [name for name in plan.random_columns if name in table]
    if gaps := _gaps([table.column(name) for name in (*plan.needs, *group)]):
        raise _missing_error(gaps, "A prediction needs every value: fill them in, or leave those rows out.")
    rows = Evaluator(table, None, learned)
    random, slopes = random_columns(plan, rows)
    designs = {name: build_design(term_list, rows) for name, term_list in plan.term_lists.items()}
    columns = {name: rows.numbers(rows.column(name)) for name in request.columns}
    return Frame(
        table.n_rows,
        None,
        designs,
        columns,
        random=random,
        slopes=slopes,
        precision=_new_precision(table, request),
    )


def _new_precision(table: Table, request: DesignRequest) -> np.ndarray | None:
    """A new row has a weight of 1, unless it has the column of the weights."""
    if request.weighting != "precision":
        return None
    if request.weights is None or request.weights not in table:
        return np.ones(table.n_rows)
    precision = checked_weights(table, table.column(request.weights), "precision")
    if not (precision > 0).all():
        raise LikelyError(
            f"A new row needs a positive `{request.weights}`.", "Leave the column out for a weight of 1."
        )
    return precision


def _gaps(columns: list[Column]) -> dict[str, np.ndarray]:
    return {column.name: column.missing for column in columns if column.missing is not None}


def _usable(gaps: dict[str, np.ndarray], counts: np.ndarray | None) -> np.ndarray | None:
    masks = [~gap for gap in gaps.values()] + ([] if counts is None else [counts])
    return np.flatnonzero(reduce(np.logical_and, masks)) if masks else None


def _empty_intervals(
    table: Table, plan: Plan, kept: np.ndarray | None, learned: Learned | None
) -> dict[str, np.ndarray]:
    empty = np.zeros(table.n_rows, bool)
    empty[slice(None) if kept is None else kept] = open_at_both_ends(
        plan.outcome, Evaluator(table, kept, learned)
    )
    return {plan.outcome.name: empty} if empty.any() else {}


def _all_levels(column: Column, counts: np.ndarray | None) -> tuple[object, ...]:
    """Also the groups whose rows are all incomplete, so that they can be reported."""
    present = _usable(_gaps([column]), counts)
    return distinct(column if present is None else column.take(present))[1]


def _grouping(key: str, name: str, rows: Evaluator) -> Grouping:
    codes = rows.code(key, rows.column(name), unseen_allowed=True)
    return Grouping(name, codes, rows.learned.levels[key])


def _missing_error(gaps: dict[str, np.ndarray], fix: str) -> LikelyError:
    name, gap = next(iter(gaps.items()))
    count = counted(int(gap.sum()), "missing value")
    return LikelyError(f"`{name}` has {count}, first in {row_name(None, int(gap.argmax()))}. {fix}")


def _no_rows_error(table: Table, gaps: dict[str, np.ndarray]) -> LikelyError:
    if not table.n_rows:
        return LikelyError("The data is empty: there are no rows to fit.")
    if not gaps:
        return LikelyError("There are no rows to fit: every weight is 0.")
    culprits = [name for name, gap in gaps.items() if gap.all()] or gaps
    return LikelyError(f"There are no rows to fit: every row has a missing value in {listed(culprits)}.")
