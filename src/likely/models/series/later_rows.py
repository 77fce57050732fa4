"""New rows that follow a fitted series."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from likely.errors import LikelyError, warn
from likely.formula.frame import Frame
from likely.formula.timing import SKIPS, Levels, timed
from likely.models.protocols import State
from likely.models.series.distributions import SeriesState, of_series
from likely.regression.checks import new_rows_of, observed_rows_of, require_columns
from likely.regression.regression import Regression
from likely.regression.rows import CENSORED, Rows
from likely.tables.table import Table
from likely.tables.wording import row_name

MAX_STEPS = 5000


def check_reach(steps: int) -> None:
    if not 1 <= steps <= MAX_STEPS:
        raise LikelyError(f"A forecast reaches from 1 to {MAX_STEPS:,} steps, and this one has {steps:,}.")


def later_rows(model: Regression, labels: Levels, state: State, table: Table) -> Rows:
    """Without their responses. They need the `series` column if there are several, and may have `time`."""
    assert isinstance(state, SeriesState)
    time, series = model.specification.time, model.specification.series
    if series not in table and len(labels) > 1:
        raise LikelyError(
            f"The fit is of {len(labels):,} series, so `newdata` needs `{series}`, to say which each follows."
        )
    check_reach(min(table.n_rows, 1))
    time, series = (name if name is not None and name in table else None for name in (time, series))
    rows = new_rows_of(model, table)
    frame, _ = timed(table, Frame(table.n_rows, None), time, series, model.design_spec.uses, labels)
    for note in frame.notes:
        warn(note)
    if time is not None:
        _require_later(time, frame, state)
    return rows.timed(frame.timing)


def _require_later(time: str, frame: Frame, state: SeriesState) -> None:
    if frame.timing.times is None:
        return
    codes = np.zeros(frame.n_rows, int) if frame.timing.series is None else frame.timing.series
    since = frame.timing.times - of_series(state.times, codes)
    if (early := since <= 0).any():
        raise LikelyError(
            f"By `{time}`, {row_name(None, int(early.argmax()))} of the new rows does not come after the "
            "table that was fitted, which includes any rows with a missing response.",
            "Give only later rows. For the fitted ones, use `predict()`.",
            column=time,
            row=int(early.argmax()) + 1,
        )
    soonest = np.full(codes.max() + 1, np.nan)
    np.fmin.at(soonest, codes, since)
    if (soonest > SKIPS * state.longest_step).any():
        warn(
            f"By `{time}`, the new rows start well after the fitted ones end, but they count as the very "
            "next steps. Add the rows between, with no response."
        )


def with_responses(rows: Rows, model: Regression, table: Table) -> Rows:
    """The table's later `rows`, with NaN where a response is missing."""
    require_columns(model, table, response=True)
    frame = model.design_spec.replay(table, response=True)
    columns = {"y": np.full((1, rows.length), np.nan)}
    if frame.n_rows:
        for name, values in observed_rows_of(model, frame).columns.items():
            if name in ("y", *CENSORED):
                columns[name] = np.full((1, rows.length), np.nan)
                columns[name][:, slice(None) if frame.kept is None else frame.kept] = values
    return replace(rows, columns={**rows.columns, **columns})


def responses_in(table: Table, model: Regression) -> str | None:
    """The column with responses that bear on later rows of `table`, if it has one."""
    needs = model.design_spec.needs
    if table.is_sample:  # a bare list stands for the one column that is needed, or else for the response
        names = [name for name in table.names if name not in needs and len(needs) != 1]
    else:
        names = [name for name in model.design_spec.plan.outcome.columns if name in table]
    for name in names:
        missing = table.column(name).missing
        if name not in needs and table.n_rows > 1 and (missing is None or not missing[:-1].all()):
            return name
    return None
