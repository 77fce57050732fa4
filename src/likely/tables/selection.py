"""The rows of a table that are in use, read as numbers or as levels."""

from __future__ import annotations

import numpy as np

from likely.errors import LikelyError
from likely.syntax.tokens import quote
from likely.tables.column import EXACT_FLOATS, Column
from likely.tables.table import Table
from likely.tables.text import text_error
from likely.tables.wording import counted, row_name


class Selection:
    """The rows `kept` of a table; all of them when that is None."""

    def __init__(self, table: Table, kept: np.ndarray | None = None) -> None:
        self.table = table
        self.kept = kept
        self.n_rows = table.n_rows if kept is None else len(kept)
        self._columns: dict[str, Column] = {}

    def column(self, name: str) -> Column:
        if self.kept is None:
            return self.table.column(name)
        if name not in self._columns:
            self._columns[name] = self.table.column(name).take(self.kept)
        return self._columns[name]

    def first(self, mask: np.ndarray) -> str:
        return row_name(self.kept, int(mask.argmax()))

    def numbers(self, column: Column, *, open_ended: bool = False) -> np.ndarray:
        """Float64 values, NaN where missing. Only an `open_ended` column may hold infinities."""
        name, values = column.name, column.values
        if column.kind == "float":
            if column.infinite and not open_ended and (infinite := np.isinf(values)).any():
                raise LikelyError(
                    f"`{name}` has {counted(int(infinite.sum()), 'infinite value')}, first in "
                    f"{self.first(infinite)}. Values must be finite: correct it, or leave the row out."
                )
            return values
        if column.kind in ("date", "duration"):
            raise _date_error(column)
        if column.levels is None:
            values = values.astype(np.float64)
        elif any(isinstance(level, str) for level in column.levels) and len(values):
            raise text_error(self.table.column(name))
        else:
            return self.numbers(_level_values(column), open_ended=open_ended)
        if column.missing is not None:
            values[column.missing] = np.nan
        return values


def _level_values(column: Column) -> Column:
    values = np.array([*(column.levels or ()), np.nan] if len(column.values) else [], dtype=np.float64)
    values = values[column.values if column.missing is None else np.where(column.missing, -1, column.values)]
    return Column(column.name, "float", values, column.missing, None, True)


def _date_error(column: Column) -> LikelyError:
    meaning = "days since 1970" if column.kind == "date" else "their length in days"
    return LikelyError(
        f"`{column.name}` holds {column.kind}s, which have no unit of their own. Write "
        f"`days({quote(column.name)})` for {meaning}, or `C({quote(column.name)})` for a factor."
    )


def distinct(column: Column) -> tuple[np.ndarray, tuple[object, ...]]:
    """Codes and the levels that occur, in order, for a column with nothing missing."""
    values = column.values
    if not len(values):
        return np.empty(0, np.intp), ()
    if column.levels is not None:
        codes, used = _compact(values)
        return codes, tuple(column.levels[i] for i in used.tolist())
    if column.exact is not None:
        found, codes = np.unique(column.exact, return_inverse=True)
        return codes, tuple(found.tolist())
    if column.utc_offsets is not None:
        _, firsts, codes = np.unique(values, return_index=True, return_inverse=True)
        times = column.take(firsts).zoned_times()
        return codes, tuple(
            time.isoformat(timespec="auto" if time.second or time.microsecond else "minutes")
            for time in times
        )
    if column.kind in ("integer", "float"):
        low, high = values.min().item(), values.max().item()
        # Counting is many times faster than sorting.
        if high - low < 4 * len(values) and max(-low, high) < EXACT_FLOATS:
            whole = values.astype(np.intp, copy=False)
            if column.kind == "integer" or np.array_equal(whole, values):
                codes, used = _compact(whole - int(low))
                return codes, tuple((used + int(low)).astype(values.dtype).tolist())
    found, codes = np.unique(values, return_inverse=True)
    if column.kind == "date":
        return codes, tuple(np.datetime_as_string(found, unit="auto").tolist())
    return codes, tuple(
        map(str, found.astype("m8[us]").tolist()) if column.kind == "duration" else found.tolist()
    )


def _compact(codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    occurs = np.bincount(codes) > 0
    return codes if occurs.all() else (occurs.cumsum() - 1).take(codes), np.flatnonzero(occurs)
