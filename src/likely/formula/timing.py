"""Each row's place in time, from the columns `time` and `series`, and the gaps that missing values leave."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from likely.errors import LikelyError, listed
from likely.formula.chronology import as_dates, require_oldest_first
from likely.formula.evaluate import Evaluator, Learned
from likely.formula.frame import Frame, Grouping, Timing
from likely.tables.column import Column
from likely.tables.selection import Selection, distinct
from likely.tables.table import Table
from likely.tables.wording import counted, row_name

Levels = tuple[Hashable, ...]

# A step this many times the usual one has skipped a row. Months and quarters differ by less.
SKIPS = 1.5
# Markets close for weekends and holidays, for up to this many days.
_LONGEST_CLOSURE = 5
_MICROSECONDS_A_DAY = 86_400e6


def timed(
    table: Table,
    frame: Frame,
    time: str | None,
    series: str | None,
    used: tuple[str, ...],
    known: Levels = (),
) -> tuple[Frame, Levels]:
    """The frame with its `timing`, and the labels of its series, which begin with any that are `known`.

    Each of the frame's groups is a series of its own. The model has `used` some columns as measurements.
    """
    if time is None and series is None and frame.kept is None:
        require_oldest_first(table, frame, used)
        return frame, known
    usable = np.zeros(table.n_rows, bool)
    usable[slice(None) if frame.kept is None else frame.kept] = True
    placed = _placed_rows(
        table, usable, [name for name in (time, series, *frame.groupings) if name is not None]
    )
    rows, usable = Selection(table, placed), usable[placed]
    strands = _strands(rows, [name for name in (series, *frame.groupings) if name is not None])
    codes, levels = (None, ()) if series is None else _series_codes(table, placed[usable], series, known)
    if time is None:
        apart = {"": Grouping("", strands[usable], ())}
        require_oldest_first(table, replace(frame, groupings=apart), used)
        order, times, notes = np.argsort(strands, kind="stable"), None, frame.notes
    else:
        keys, times = _times(rows, rows.column(time))
        order = np.lexsort((keys, strands))
        _refuse_repeats(time, keys, strands, order, placed, series)
        notes = frame.notes + _skips(rows.column(time), times[order], strands[order], placed[order])
    ranks = np.empty(len(order), np.intp)
    ranks[order] = np.arange(len(order))
    ranks = ranks[usable]
    gaps = _gaps(usable[order], strands[order])[ranks]
    timing = Timing(
        codes,
        None if time is None or (np.diff(ranks) > 0).all() else ranks,
        None if times is None else times[order][ranks + gaps],
        gaps if gaps.any() else None,
    )
    return replace(frame, timing=timing, notes=notes), levels


def _placed_rows(table: Table, usable: np.ndarray, names: list[str]) -> np.ndarray:
    """The positions of the rows that have a place in time. Every usable row must."""
    placed = np.ones(table.n_rows, bool)
    for column in map(table.column, names):
        if column.missing is not None:
            if (lost := column.missing & usable).any():
                raise LikelyError(
                    f"`{column.name}` has {counted(int(lost.sum()), 'missing value')}, first in "
                    f"{row_name(None, int(lost.argmax()))}, so that row has no place in its series.",
                    "Fill it in, or leave the row out.",
                    column=column.name,
                    row=int(lost.argmax()) + 1,
                )
            placed &= ~column.missing
    return np.flatnonzero(placed)


def _strands(rows: Selection, names: list[str]) -> np.ndarray:
    """A code for each combination of these columns."""
    strands = np.zeros(rows.n_rows, np.intp)
    for name in names:
        codes, levels = distinct(rows.column(name))
        strands = strands * len(levels) + codes
    return strands


def _series_codes(table: Table, kept: np.ndarray, name: str, known: Levels) -> tuple[np.ndarray, Levels]:
    rows = Evaluator(table, kept, Learned({name: known}) if known else None)
    codes = rows.code(name, rows.column(name), unseen_allowed=True).copy()
    new = np.flatnonzero(codes < 0)
    more, labels = distinct(rows.column(name).take(new))
    codes[new] = len(known) + more
    return codes, rows.learned.levels[name] + labels


def _times(rows: Selection, column: Column) -> tuple[np.ndarray, np.ndarray]:
    """Keys that sort the rows, and the times as numbers: NaN where only their order is known."""
    unknown = np.full(len(column.values), np.nan)
    if column.kind == "ordered":
        return column.values, unknown
    if column.levels is not None and any(isinstance(level, str) for level in column.levels):
        readings = as_dates(column)
        if len({np.unique(each.values, return_inverse=True)[1].tobytes() for each in readings}) != 1:
            cause = "may have the day or the month first" if readings else "tells no order"
            raise LikelyError(
                f"`{column.name}` holds text such as {listed(column.levels[:1])}, which {cause}.",
                "A `time` is a number, a date such as 2024-01-31, or an ordered categorical.",
                column=column.name,
            )
        return _times(rows, readings[0]) if len(readings) == 1 else (readings[0].values, unknown)
    if column.kind in ("date", "duration"):
        microseconds = column.values.astype("M8[us]" if column.kind == "date" else "m8[us]")
        return column.values, microseconds.astype(np.int64).astype(float)
    numbers = rows.numbers(column)
    return (column.values if column.kind == "integer" else numbers), numbers


def _refuse_repeats(
    name: str,
    keys: np.ndarray,
    strands: np.ndarray,
    order: np.ndarray,
    placed: np.ndarray,
    series: str | None,
) -> None:
    earlier, later = order[:-1], order[1:]
    if (same := (keys[earlier] == keys[later]) & (strands[earlier] == strands[later])).any():
        first, second = (int(placed[rows[same.argmax()]]) + 1 for rows in (earlier, later))
        raise LikelyError(
            f"`{name}` has a repeated time: rows {first:,} and {second:,} have the same"
            f"{'' if series is None else f' within one `{series}`'}, so they have no order.",
            "Keep one row for each time."
            + " For several series, name their column in `series`." * (not series),
            column=name,
            row=second,
        )


def _skips(column: Column, times: np.ndarray, strands: np.ndarray, positions: np.ndarray) -> tuple[str, ...]:
    """A note, if the times, which are in order, leap over rows that the table does not have."""
    within = np.flatnonzero(strands[1:] == strands[:-1])
    if not len(steps := np.diff(times)[within]):
        return ()
    usual = float(np.quantile(steps, 0.5, method="lower"))
    daily = usual == _MICROSECONDS_A_DAY and np.is_busday(times.astype("M8[us]").astype("M8[D]")).all()
    if not (leaps := steps > usual * (_LONGEST_CLOSURE if daily else SKIPS)).any():
        return ()
    return (
        f"`{column.name}` moves by more than its usual step in {counted(int(leaps.sum()), 'place')}, "
        f"first after {row_name(positions, within[leaps.argmax()])}, but the rows count as equal steps. For "
        "a gap, add a row with that time and no response.",
    )


def _gaps(usable: np.ndarray, strands: np.ndarray) -> np.ndarray:
    """For rows in order, how many that are not usable come next in the same series."""
    marks = np.flatnonzero(usable | np.r_[True, strands[1:] != strands[:-1]])
    gaps = np.zeros(len(usable), np.intp)
    gaps[marks] = np.diff(marks, append=len(usable)) - 1
    return gaps
