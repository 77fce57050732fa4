"""Whether a family can have produced the rows."""

from __future__ import annotations

import numpy as np

from likely.errors import LikelyError, listed
from likely.families.parts import Known
from likely.formula.frame import Frame
from likely.formula.frames import describe_row
from likely.regression.regression import Regression
from likely.regression.rows import Rows
from likely.tables.table import Table
from likely.tables.wording import counted


def observed_rows_of(model: Regression, frame: Frame) -> Rows:
    response, family = frame.response, model.family
    assert response is not None
    rows = Rows.of(model, frame)
    if rows.censored and family.response not in ("number", "binary"):
        raise LikelyError(f"{family.name} cannot have a censored response.")
    with np.errstate(all="ignore"):
        known = rows.known(model)
        _check_parameters(model, known, frame)
        values, support, name = response.values[None], family.support, response.name
        for impossible, needs in family.violations(values, known):
            _refuse(impossible, frame, values, name, f"`{name}`", f"{family.name} needs {needs}")
        reason, reachable = f"{family.name} needs {support.needs}", support.discrete or support.atom
        if response.upper is not None:
            below = response.upper < support.lower if reachable else response.upper <= support.lower
            _refuse(below, frame, response.upper, name, "The upper end", reason)
        if response.lower is not None:
            _refuse(response.lower > support.upper, frame, response.lower, name, "The lower end", reason)
    return rows


def new_rows_of(model: Regression, table: Table, response: bool = False) -> Rows:
    """Rows to predict for; with `response`, they have one."""
    require_columns(model, table, response)
    frame = model.design_spec.replay(table, response=response)
    if frame.kept is not None:
        raise LikelyError("Some new rows have missing values or no weight.", "Leave them out first.")
    rows = Rows.of(model, frame)
    _check_parameters(model, rows.known(model), frame)
    return rows


def require_columns(model: Regression, table: Table, response: bool) -> None:
    needs = model.design_spec.uses if response else model.design_spec.needs
    if (lacking := [name for name in needs if name not in table]) and not table.is_sample:
        raise LikelyError(
            f"The new rows lack {listed(lacking)}, which the model uses. They have {listed(table.names)}."
        )
    trials = model.family.trials
    if (
        trials in model.fixed
        and trials in table
        and trials not in needs
        and (table[trials] != model.fixed[trials]).any()
    ):
        raise LikelyError(
            f"The new rows have their own `{trials}`, but the model fixes it at {model.fixed[trials]:g}. To "
            f'predict for other numbers of trials, fit it as a column: {trials}="{trials}". Otherwise leave '
            "that column out."
        )


def _check_parameters(model: Regression, known: Known, frame: Frame) -> None:
    """Parameters that come from columns must lie in their ranges."""
    for parameter in model.family.parameters:
        if (values := np.asarray(known.get(parameter.name, 0.0))).ndim:
            kind = "whole numbers" if parameter.whole else "numbers"
            needs = (
                f"{model.family.name} needs {kind} between {parameter.lower:g} and {parameter.upper:g} there"
            )
            outside = ~parameter.admits(values) | (parameter.whole and np.floor(values) < values)
            _refuse(outside, frame, values, parameter.name, f"`{parameter.name}`", needs)


def _refuse(
    impossible: np.ndarray, frame: Frame, values: np.ndarray, column: str, subject: str, reason: str
) -> None:
    if not (count := int(np.count_nonzero(impossible))):
        return
    row = int(np.argmax(impossible))
    shown = values.reshape(impossible.size, -1)[row] if values.size >= impossible.size else values.ravel()
    numbers = ", ".join(f"{value:.12g}" for value in shown)
    if frame.is_sample:
        raise LikelyError(f"{subject} has an impossible value ({numbers}); {reason}.", column=column)
    raise LikelyError(
        f"{subject} has {counted(count, 'impossible value')}, first in {describe_row(frame, row)} "
        f"({numbers}); {reason}.",
        column=column,
        row=1 + (row if frame.kept is None else int(frame.kept[row])),
    )
