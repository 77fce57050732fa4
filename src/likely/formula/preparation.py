"""The door: a table and a formula come in, checked arrays go out."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import lru_cache
from types import MappingProxyType

from likely.errors import LikelyError, listed
from likely.formula.assemble import observed_rows
from likely.formula.design_spec import DesignSpec
from likely.formula.evaluate import Learned
from likely.formula.frame import Frame, Response
from likely.formula.plan import DesignRequest, make_plan
from likely.formula.sides import parse_formula
from likely.formula.terms import has_dot
from likely.tables.sources import as_table
from likely.tables.table import Table


def prepare(
    data: object,
    formula: str | None,
    *,
    terms: Mapping[str, str] = MappingProxyType({}),
    main: str,
    columns: Sequence[str] = (),
    weights: object = None,
    groupings: Sequence[str] = (),
    missing: str = "drop",
    response: str = "number",
    needs_intercept: bool = False,
    weighting: str | None = None,
    reserved: Sequence[str] = (),
) -> tuple[Frame, DesignSpec]:
    """The usable rows of `data` as arrays, and the record that treats new rows alike.

    The right side of `formula` becomes `designs[main]`, and each of `terms` a design under its own key.
    `columns` are read as numbers and `groupings` as levels. `weights` is a column's name or an array.
    `response` is "number", "binary", "category", "declared" (which keeps unused levels), "ordered" or
    "vector". A `.` leaves out the columns that are `reserved`.
    """
    table = as_table(data)
    if not isinstance(missing, str):
        raise LikelyError(f'`missing` must be "drop" or "raise", not {missing!r}.')
    sample = _sample_columns(table, formula, response)
    if sample and response == "number" and weights is None and not (terms or columns or groupings):
        # The commonest call, a clean sample of floats, has nothing to choose or to learn.
        column = table.column(sample[0])
        if column.kind == "float" and column.missing is None and not column.infinite and table.n_rows:
            frame = Frame(table.n_rows, Response(column.name, column.values))
            return frame, _sample_spec(formula, sample, main, missing)

    request = request_for(
        table, formula, terms, main, columns, weights, groupings, missing, response, weighting
    )
    request = request._replace(available=tuple(name for name in request.available if name not in reserved))
    plan, named_weights = make_plan(request), request.weights
    if needs_intercept and main in plan.term_lists and not plan.term_lists[main].intercept:
        raise LikelyError(
            "This family's cut points take the place of the intercept, so the formula must keep it. Remove "
            "the `- 1` or `0 +`."
        )
    if weights is not None:
        weights = table.beside("weights", weights) if named_weights is None else table.column(named_weights)
    frame, learned = observed_rows(table, request, plan, weights, None)
    layouts = {key: (design.names, design.terms) for key, design in frame.designs.items()}
    return frame, DesignSpec(request, learned, layouts)


def request_for(
    table: Table,
    formula: str | None,
    terms: Mapping[str, str],
    main: str,
    columns: Sequence[str],
    weights: object,
    groupings: Sequence[str],
    missing: str,
    response: str,
    weighting: str | None,
) -> DesignRequest:
    """The arguments of `prepare`, checked against the table's names alone."""
    sample = _sample_columns(table, formula, response)
    named_weights = weights if isinstance(weights, str) else None
    dotted = any(map(has_dot, [formula or "", *terms.values()]))
    request = DesignRequest(
        formula,
        sample,
        main,
        tuple(terms.items()),
        tuple(columns),
        named_weights,
        tuple(groupings),
        missing,
        response,
        table.variables if dotted else (),
        weighting,
    )
    plan = make_plan(request)
    for name in (*plan.uses, *(name for term_list in plan.term_lists.values() for name in term_list.removed)):
        # A `.` tells the used columns from the others by name, so there the letter case must be exact.
        table.require(name, exact=dotted)
    return request


def _sample_columns(table: Table, formula: str | None, response: str) -> tuple[str, ...]:
    """The columns of the response, if there is no formula or it is just a column's name."""
    if formula is not None:
        if isinstance(formula, str) and formula in table:
            return (formula,)
        parse_formula(formula)
        return ()
    if len(table.names) == 1:
        return table.names
    if (variables := table.variables) and (len(variables) == 1 or response == "vector"):
        return variables
    if not table.names:
        raise LikelyError("The data is empty: it has no columns and no rows.")
    if table.is_sample:
        raise LikelyError(
            f"The sample has {len(table.names)} values in each row, but this family describes one. Give one "
            "column, or a table and a formula."
        )
    raise LikelyError(
        f"The table has the columns {listed(table.names)}. Say which is the response with a formula, such "
        'as "y" or "y ~ x".'
    )


@lru_cache(maxsize=64)
def _sample_spec(formula: str | None, sample: tuple[str, ...], main: str, missing: str) -> DesignSpec:
    request = DesignRequest(formula, sample, main, (), (), None, (), missing, "number", (), None)
    make_plan(request)
    return DesignSpec(request, Learned(), {})
