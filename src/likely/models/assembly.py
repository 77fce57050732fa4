"""From a user's table and specification to a checked model and its rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from likely.errors import LikelyError, warn
from likely.formula.frame import Frame
from likely.formula.plan import DesignRequest, make_plan
from likely.formula.preparation import prepare, request_for
from likely.kernels import map_blocks
from likely.models.independent_rows import IndependentRows
from likely.models.partitioned import Partitions
from likely.models.registry import kind_of, model_for
from likely.models.regression_model import RegressionModel
from likely.regression.specification import MAIN, Specification
from likely.symbolic import ops, walk
from likely.tables.parts import Parts, as_parts
from likely.tables.sources import as_table
from likely.tables.table import Table


def assemble(
    data: object,
    formula: str | None,
    specification: Specification,
    weights: object = None,
    missing: str = "drop",
    groupings: Sequence[str] = (),
) -> tuple[RegressionModel, Frame]:
    table, family = as_table(data), specification.family
    columns = specification.columns_used(table.names)
    _check_logic(specification, columns, table)
    check_weighting(specification, weights)
    frame, design_spec = prepare(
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
        weighting=specification.weighting,
        reserved=tuple(specification.timing.values()),
    )
    assert frame.response is not None
    family = family.for_response(frame.response.components or frame.response.levels or ())
    model, frame = model_for(specification.for_family(family), design_spec, columns).in_time(table, frame)
    for name, values in model.constants.items():
        if isinstance(values, np.ndarray) and values.ndim and values.shape != (table.n_rows,):
            raise LikelyError(f"`{name}` has {values.size} values, for {table.n_rows} rows.")
    return model, frame


def check_weighting(specification: Specification, weights: object) -> None:
    family = specification.family
    if specification.weighting is not None and weights is None:
        raise LikelyError("`weighting` says what the `weights` are, and there are none.")
    if specification.weighting == "precision" and family.precision is None:
        raise LikelyError(
            f"{family.name} has no dispersion of its own for precision weights to divide. Those are for "
            "Normal, LogNormal, StudentT, Gamma, InverseGaussian, Tweedie and the quasi families.",
            'Give weighting="frequency" or weighting="sampling". For counts, an offset or trials may say '
            "what you mean.",
        )
    if specification.weighting == "sampling" and specification.priors:
        raise LikelyError("Sampling weights give no likelihood for a prior to be combined with.")


def _check_logic(specification: Specification, columns: tuple[str, ...], table: Table) -> None:
    """In an expression, `(1 | g)` would be read as "1 or g", which is the constant 1."""
    for parameter, expression in specification.expressions(columns).items():
        joined = [node for node in walk([expression]) if node.op in (ops.logical_and, ops.logical_or)]
        for operand in (operand for node in joined for operand in node.args):
            is_flag = operand.name in columns and table.column(str(operand.name)).is_true_or_false()
            if operand.op in (None, ops.add) and not is_flag:
                raise LikelyError(
                    f"In the expression for `{parameter}`, `|` and `&` are logical, so each side must be "
                    "true or false by row, as in `(x > 0) | (z > 0)`. A random effect cannot be "
                    "part of an expression: it is a term of its own, in the formula as in `y ~ x + (1 | "
                    "g)`, or "
                    'for a name as in terms={"a": "~ 1 + (1 | g)"}.'
                )


def parts_for(
    data: object, formula: str | None, specification: Specification, weights: object
) -> Parts | None:
    """The table's parts, if it is in parts and must or can stay so."""
    if (parts := as_parts(data)) is None:
        return None
    kind = kind_of(specification.family, make_plan(_request(parts, formula, specification, weights, "drop")))
    if issubclass(kind, IndependentRows) and kind.splits and specification.weighting != "sampling":
        return parts
    if parts.frame is None:
        return None  # a file, which can be read whole
    independent = issubclass(kind, IndependentRows)
    cause = "The errors of this fit need all its rows" if independent else f"{kind.title} ties rows together"
    raise LikelyError(f"{cause}, so it cannot be split over partitions.", "Use `.compute()` first.")


def _request(
    parts: Parts, formula: str | None, specification: Specification, weights: object, missing: str
) -> DesignRequest:
    header, terms = parts.header, specification.terms
    columns = specification.columns_used(header.names)
    return request_for(
        header,
        formula,
        terms,
        MAIN,
        columns,
        weights,
        (),
        missing,
        specification.response,
        specification.weighting,
    )


def assemble_parts(
    parts: Parts,
    formula: str | None,
    specification: Specification,
    weights: object = None,
    missing: str = "drop",
) -> tuple[RegressionModel, Partitions, Frame]:
    """As `assemble`. The frame is a weighted sample of the rows."""
    from likely.formula.schema import schema_pass

    if not isinstance(weights, str | None) or any(
        isinstance(given, np.ndarray) for given in specification.family.freed().params.values()
    ):
        raise LikelyError("On a table in parts, weights and parameters that vary by row must be its columns.")
    request = _request(parts, formula, specification, weights, missing)
    parts = parts.select(make_plan(request).uses)
    found = schema_pass(parts, request, map_blocks)
    sampled, frame = assemble(found.table, formula, specification, weights, missing)
    model = model_for(sampled.specification, found.whole(sampled.design_spec), request.columns)
    sample = model.design_spec.replay(found.table, response=True)
    stands_for = found.weights * (1.0 if sample.weights is None else sample.weights)
    sample = replace(sample, weights=stands_for, notes=frame.notes, n_missing=found.n_missing, is_sample=True)
    if found.n_missing:
        warn(f"Dropped {found.n_missing:,} of {found.n_rows + found.n_missing:,} rows for missing values.")
    return model, Partitions(parts, model.rows_of(sample), found.n_rows), sample
