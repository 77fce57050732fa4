"""Whether the rows of a series are in the order of their dates."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from likely.errors import LikelyError
from likely.formula.frame import Frame
from likely.tables.column import Column
from likely.tables.dates import date_readings
from likely.tables.series import as_column
from likely.tables.table import Table
from likely.tables.wording import row_name

# Spellings that tell an order, though not a day.
_COARSE = ("%Y %m", "%m %Y", "%b %Y", "%B %Y", "%b %y", "%m %d %y", "%d %m %y", "%d %b %y")
_PERIOD = re.compile(r"\d{4}([- ]?Q[1-4]|-\d\d-\d\d/\d{4}-\d\d-\d\d)")
# Numbers count as dates only under such a name.
_TIME_NAME = re.compile(r"(.*[ _.])?(date|datetime|timestamp)|time|year|quarter|month|week|day|period", re.I)
# Stacked series, or files read in the wrong order, step against their direction in less than this share.
_FEW = 0.1
_HOUR, _YEAR = np.timedelta64(1, "h"), np.timedelta64(360, "D")


class _Order(NamedTuple):
    """`step_back` is the position in the table of the first row that is earlier than the row before it."""

    step_back: int | None
    newest_first: bool


def require_oldest_first(table: Table, frame: Frame, used: tuple[str, ...]) -> None:
    """Refuse a series that runs against its dates. Each of the frame's groups is a series of its own.

    The numbers that the model has `used` are measurements, whatever their names.
    """
    columns = list(_candidates(table, used))
    if not columns:
        return
    rows = np.arange(table.n_rows) if frame.kept is None else frame.kept
    series = np.zeros(len(rows), np.intp)
    if frame.groupings:
        labels = np.column_stack([groups.codes for groups in frame.groupings.values()])
        series = np.unique(labels, axis=0, return_inverse=True)[1].ravel()
        by_series = np.argsort(series, kind="stable")
        rows, series = rows[by_series], series[by_series]

    dated, counted = {}, {}
    for column in columns:
        orders = [order for dates in as_dates(column) if (order := _order(dates, rows, series))]
        if orders:
            # Text that has two readings gets the benefit of the doubt.
            dated[column.name] = min(orders, key=lambda o: (o.step_back is not None, not o.newest_first))
        elif column.kind in ("integer", "float") and (order := _order(column, rows, series)):
            counted[column.name] = order
    for name, order in (dated or counted).items():
        if order.newest_first:
            raise _out_of_order(name, "newest first")
    # Other dates, such as those of payments, need not be in order beside one that is.
    if dated and all(order.step_back is not None for order in dated.values()):
        name, order = next(iter(dated.items()))
        raise _out_of_order(name, f"out of order, first in {row_name(None, order.step_back or 0)}")


def _out_of_order(name: str, how: str) -> LikelyError:
    subject = f"`{name}`" if name else "its index"
    remedy = f"or give time={name!r}" if name else "as with `sort_index()` in pandas"
    return LikelyError(
        f"By {subject}, the table's rows are {how}, but a series is fitted from its first row to its last. "
        f"Sort the table oldest first, {remedy}. If it holds several series, name their column in `series`. "
        "If those are not the times of the rows, leave them out of the table."
    )


def _candidates(table: Table, used: tuple[str, ...]) -> Iterator[Column]:
    """The columns that may hold dates. Those of a pandas index have no name."""
    index = table.labels
    for level in range(0 if index is None else index.nlevels):
        labels = index.get_level_values(level)
        if labels.dtype.kind in "MOm" or _TIME_NAME.fullmatch(str(labels.name)):
            with contextlib.suppress(LikelyError):
                yield as_column("", labels)
    numbers = table.numeric_names()
    for name in table.names:
        counts_time = name not in used and _TIME_NAME.fullmatch(name) is not None
        if counts_time or name not in numbers:
            with contextlib.suppress(LikelyError):  # a column that no model could use
                column = table.column(name)
                if counts_time or column.kind not in ("integer", "float"):
                    yield column


def as_dates(column: Column) -> list[Column]:
    """Each way to read a column as dates or periods."""
    if column.kind == "date":
        return [column]
    if not column.levels or not all(isinstance(level, str) for level in column.levels):
        return []
    if not any(character.isdigit() for character in column.levels[0]):
        return []
    if _PERIOD.fullmatch(column.levels[0]):
        # A quarter's number sorts as a month's does, and a week as its first day.
        starts = (re.sub(r"[- ]?Q", "-", level).partition("/")[0] for level in column.levels)
        column = column._replace(levels=tuple(starts))
    with contextlib.suppress(LikelyError):
        return date_readings(column, _COARSE)
    return []


def _order(column: Column, rows: np.ndarray, series: np.ndarray) -> _Order | None:
    """None if the column does not tell the times of the rows."""
    if column.missing is not None:
        known = ~column.missing[rows]
        rows, series = rows[known], series[known]
    times, within = column.values[rows], series[1:] == series[:-1]
    back, on = within & (times[1:] < times[:-1]), within & (times[1:] > times[:-1])
    if not back.any():
        return _Order(None, False) if on.any() else None
    if len(np.unique(times)) < len(times) / 2 and min(on.sum(), back.sum()) > _FEW * (on | back).sum():
        return None  # a few dates that come and go are labels, as those of batches are
    if column.kind == "date" and column.utc_offsets is None and on.sum() > back.sum():
        # Clocks go back by an hour, once a year.
        changes = times[1:][back]
        years = np.ptp(times) // _YEAR + 1
        if (times[:-1][back] - changes < _HOUR).all() and len(changes) <= years * (series[-1] + 1):
            return _Order(None, False)
    return _Order(int(rows[1:][back.argmax()]), not on.any())
