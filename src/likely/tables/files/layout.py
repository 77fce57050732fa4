"""Where the table lies in a sheet or a text file: its header, its columns, its last row."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from likely.errors import LikelyError, warn
from likely.tables.column import Column
from likely.tables.files.cells import MISSING, Spelling, interpret, is_number
from likely.tables.levels import NUMBER
from likely.tables.series import as_column
from likely.tables.table import Table

Row = Sequence[Any]
# How many rows are looked at to find the layout.
HEAD = 200
_SUMMARY = re.compile(r"((grand|sub) ?)?(totals?|sum|summe|gesamt|totaal|totale|mean|average)\b.{0,20}", re.I)


def filled(row: Row) -> set[int]:
    return {j for j, cell in enumerate(row) if cell != ""}


def _is_word(cell: object) -> bool:
    return isinstance(cell, str) and cell != "" and cell not in MISSING and not is_number(cell)


def find_header(rows: Sequence[Row], label: str) -> int | None:
    """The position of the column names, below any title; None for a bare list of numbers."""
    present = [i for i, row in enumerate(rows) if filled(row)]
    if not present:
        raise LikelyError(f"{label} is empty: it has no rows.")
    body = [rows[i] for i in present[len(present) // 2 :]]
    used = {j for j in set().union(*map(filled, body)) if 2 * sum(j in filled(r) for r in body) >= len(body)}
    numeric = {j for row in body for j in used & filled(row) if is_number(row[j])}

    def covers(i: int) -> bool:
        """A title leaves most columns empty. A header may leave a few, such as that of row labels."""
        named = used & filled(rows[i])
        return 2 * len(named) > len(used) or (len(used) == 2 and named == {max(used)})

    candidates = [i for i in present if covers(i)] or present
    first = candidates[0]
    if all(is_number(cell) or cell in MISSING for cell in rows[first] if cell != ""):
        if len(used) == 1 and first == present[0]:
            return None
        raise LikelyError(
            f"{label} has numbers in line {first + 1}, where column names should be. If they are names, set "
            f"the option `header` to {first + 1}; if the file has none, to 0, which names them x1, x2, ..."
        )
    # A wordy title can cover columns too. The names then follow a gap, or fill more columns than it does.
    for i in candidates[1:]:
        words = {j for j in filled(rows[i]) if _is_word(rows[i][j])}
        if not numeric or any(is_number(rows[i][j]) for j in numeric & filled(rows[i])):
            break
        apart = not all(map(filled, rows[first:i])) or str(rows[first][0]).startswith("# ")
        if numeric <= words and (apart or len(used & words) > len(used & filled(rows[first]))):
            first = i
    return first


def column_names(header: Row | None, width: int) -> list[str]:
    """An empty name stays empty, for `make_table` to settle."""
    if header is None:
        return ["y"] if width == 1 else [f"x{j + 1}" for j in range(width)]
    return [" ".join(str(cell).split()) for cell in header[:width]] + [""] * (width - len(header))


def is_note(row: Row) -> bool:
    """Whether a row below a table of several columns is a remark: a phrase, alone in its row."""
    cells = [cell for cell in row if cell != ""]
    if len(cells) != 1 or not _is_word(cells[0]):
        return False
    # "New York" followed by empty cells is a row of data.
    return cells[0].count(" ") >= (1 if len(row) == 1 or ":" in cells[0] or cells[0][0] in "*#" else 3)


def make_table(
    names: list[str],
    n_rows: int,
    read: Callable[[int, int], Column],
    last: Row,
    spelling: Spelling,
    label: str,
) -> Table:
    """The table without its unnamed empty columns and without a last row that sums up the others."""
    columns = [j for j, name in enumerate(names) if name or not _is_empty(read(j, n_rows))]
    unnamed = frozenset(f"column{j + 1}" for j in columns if not names[j])
    names = [name or f"column{j + 1}" for j, name in enumerate(names)]
    last = list(map(spelling.bare, last))
    title = next((cell for cell in last if _is_word(cell)), "")
    summed = n_rows > 2 and _SUMMARY.fullmatch(title) is not None
    if summed and any(_sums_up(read(j, n_rows)) for j in columns if j < len(last) and is_number(last[j])):
        warn(f"{label} ends with the row `{title}`, which sums up the others and was left out.")
        n_rows -= 1

    def fetch(i: int) -> Column:
        return marked_missing(read(columns[i], n_rows)._replace(name=names[columns[i]]), spelling.na)

    return Table([names[j] for j in columns], n_rows, fetch, any_case=True, row_labels=unnamed)


def interpreted(column: Column, spelling: Spelling) -> Column:
    """A column of text as what its cells mean."""
    if column.levels is None:
        return column
    meanings = interpret(column.name, [*column.levels, None], spelling)
    if tuple(meanings[:-1]) == column.levels:
        return column
    codes = column.values.copy()
    if column.missing is not None:
        codes[column.missing] = -1
    return as_column(column.name, meanings).take(codes)


def without_stray_words(column: Column, decimal: str | None) -> Column:
    """Some rows of a column, as numbers if only the other rows made it text."""
    if column.kind != "text" or column.levels is None or all(map(is_number, column.levels)):
        return column
    used = np.unique(column.values if column.missing is None else column.values[~column.missing])
    levels = tuple(column.levels[code] for code in used)
    if not levels or not all(map(is_number, levels)):
        return column
    codes = np.minimum(np.searchsorted(used, column.values), len(used) - 1)
    return interpreted(column._replace(values=codes, levels=levels), Spelling(decimal, None))


def marked_missing(column: Column, na: frozenset[str] | None) -> Column:
    """The column with the user's words and codes as missing values."""
    if not na:
        return column
    if column.levels is not None:
        is_code = np.array([str(level) in na for level in column.levels], dtype=bool)
        coded, filler = is_code[column.values], float(is_code.argmin())
    elif column.kind in ("integer", "float"):
        codes = [float(word) for word in na if NUMBER.fullmatch(word)]
        coded, filler = np.isin(column.values, codes), np.nan if column.kind == "float" else 0
    else:
        return column
    if not coded.any():
        return column
    values = np.where(coded, column.values.dtype.type(filler), column.values)
    return column._replace(values=values, missing=coded if column.missing is None else coded | column.missing)


def _is_empty(column: Column) -> bool:
    return not len(column.values) or (column.missing is not None and bool(column.missing.all()))


def _sums_up(column: Column) -> bool:
    if column.kind not in ("integer", "float"):
        return False
    values = column.values if column.missing is None else column.values[~column.missing]
    if len(values) < 3 or column.infinite:
        return False
    return bool(np.isclose(values[-1], [values[:-1].sum(), values[:-1].mean()], rtol=5e-3).any())
