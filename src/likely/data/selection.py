"""The rows of a table that are in use, read as numbers or as levels."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from likely.data.column import Column
from likely.data.dates import DATE
from likely.data.table import Table
from likely.errors import LikelyError

NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*")
_WHOLE = re.compile(r"\s*[-+]?\d+\s*")
# Also with a currency or percent sign, a decimal comma or grouped thousands.
_DRESSED_NUMBER = re.compile(
    r"\s*[-+\u2212(]?[$€£¥]? ?[-+]?[.,]?\d[\d.,'\u2019\s]*([eE][-+]?\d+)?\s*[%$€£)*]?\s*"
)


def row_name(kept: np.ndarray | None, i: int) -> str:
    """Rows count from 1, in the order of the user's table, whatever its index says."""
    return f"row {(int(i) if kept is None else int(kept[i])) + 1}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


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
            raise date_error(column)
        if column.levels is None:
            values = values.astype(np.float64)
        elif any(isinstance(level, str) for level in column.levels) and len(values):
            raise self._text_error(column)
        else:
            return self.numbers(_level_values(column), open_ended=open_ended)
        if column.missing is not None:
            values[column.missing] = np.nan
        return values

    def _text_error(self, column: Column, fix: str = "") -> LikelyError:
        levels = [str(level) for level in column.levels or ()]
        present = np.ones(len(column.values), bool) if column.missing is None else ~column.missing
        # Blame a plain word before a number that only has an unusual spelling.
        for pattern in (_DRESSED_NUMBER, NUMBER):
            stray = np.array([not pattern.fullmatch(level) for level in levels])[column.values] & present
            if stray.any():
                value = levels[column.values[stray.argmax()]]
                return LikelyError(
                    f"`{column.name}` has the text {value[:60]!r} in {self.first(stray)}, where a number is "
                    f"needed. Correct it, or leave it empty to mark it as missing.{fix}"
                )
        return LikelyError(
            f"`{column.name}` holds its numbers as text, such as {levels[column.values[present.argmax()]]!r} "
            f"in {self.first(present)}. Convert the column to numbers.{fix}"
        )

    def check_factor(self, column: Column, quoted: str) -> str | None:
        """Refuse text that is unlikely to be meant as a factor. Returns a note where there is doubt."""
        counts = np.bincount(column.values, minlength=len(column.levels or ()))
        levels = [level for level, count in zip(column.levels or (), counts.tolist()) if count]
        counts = counts[counts > 0]
        fix = f" If its values are categories, write `C({quoted})`."
        numeric = np.array([bool(_DRESSED_NUMBER.fullmatch(level)) for level in levels])
        if 2 * sum(bool(DATE.fullmatch(level)) for level in levels) > len(levels):
            raise LikelyError(
                f"`{column.name}` holds dates, such as {levels[0]!r}. For a trend, write "
                f"`days({quoted})`.{fix}"
            )
        if len(levels) >= 30 and len(levels) > 0.9 * self.n_rows and not numeric.any():
            raise LikelyError(
                f"`{column.name}` has {len(levels):,} different values in {self.n_rows:,} rows, as an ID "
                f"column has, and each would get a coefficient. Leave it out.{fix}"
            )
        if all(_WHOLE.fullmatch(level) for level in levels):
            return f"`{column.name}` holds whole numbers as text, so it is a factor of {len(levels)} levels."
        if (
            2 * numeric.sum() > len(levels)
            or 2 * counts[numeric].sum() >= self.n_rows
            or (numeric.any() and all(level.lstrip()[:1] in "<>≤≥" for level in np.array(levels)[~numeric]))
        ):
            raise self._text_error(column, fix)
        spellings: dict[str, str] = {}
        for level in levels:
            word = level.strip().casefold()
            other = spellings.setdefault(word, level)
            # In short codes, such as the genotypes Aa and aa, letter case has a meaning.
            if other != level and (len(word) > 2 or word == "no" or other.strip() == level.strip()):
                raise LikelyError(
                    f"`{column.name}` has both {other!r} and {level!r}, which differ only in letter case or "
                    f"spaces. Spell them alike or, if they are different levels, write `C({quoted})`."
                )
        return None


def _level_values(column: Column) -> Column:
    values = np.array([*(column.levels or ()), np.nan] if len(column.values) else [], dtype=np.float64)
    values = values[column.values if column.missing is None else np.where(column.missing, -1, column.values)]
    return Column(column.name, "float", values, column.missing, None, True)


def date_error(column: Column) -> LikelyError:
    meaning = "days since 1970" if column.kind == "date" else "their length in days"
    return LikelyError(
        f"`{column.name}` holds {column.kind}s, which have no unit of their own. Write "
        f"`days({column.name})` for {meaning}, or `C({column.name})` for a factor."
    )


def distinct(column: Column) -> tuple[np.ndarray, tuple[Any, ...]]:
    """Codes and the levels that occur, in order, for a column with nothing missing."""
    values = column.values
    if not len(values):
        return np.empty(0, np.intp), ()
    if column.levels is not None:
        codes, used = _compact(values)
        return codes, tuple(column.levels[i] for i in used.tolist())
    if column.kind in ("integer", "float"):
        low, high = values.min().item(), values.max().item()
        # Counting is many times faster than sorting.
        if high - low < 4 * len(values) and max(-low, high) < 2**53:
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


def recode(codes: np.ndarray, found: tuple[Any, ...], levels: tuple[Any, ...]) -> np.ndarray:
    """Positions in `found` as positions in `levels`, with -1 for a level that is not there."""
    if found == levels:
        return codes
    # A file gives the number 2 where a longer one, with a word in that column, gave the text "2".
    position = {str(level): i for i, level in enumerate(levels)} | {
        level: i for i, level in enumerate(levels)
    }
    lookup = [position.get(level, position.get(str(level), -1)) for level in found]
    return np.array(lookup, dtype=np.intp).take(codes)
