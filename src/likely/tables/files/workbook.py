"""Excel and OpenDocument workbooks."""

from __future__ import annotations

import io
from collections.abc import Iterable
from typing import Any
from xml.etree.ElementTree import ParseError

from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    MergedCellsNotSupported,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from likely.errors import LikelyError, listed, unknown
from likely.tables.column import EXACT_FLOATS, Column
from likely.tables.files import layout
from likely.tables.files.cells import Spelling, interpret, is_number, proven_marks, tidy
from likely.tables.files.opendocument import Range, merged_downwards
from likely.tables.series import as_column
from likely.tables.table import Table

# Rows x columns, from the corner to the furthest cell. Each becomes a Python object.
MOST_CELLS = 50_000_000


def read(
    content: bytes, label: str, sheet: str | int | None, header: int | None, spelling: Spelling
) -> Table:
    try:
        chosen = _choose(CalamineWorkbook.from_filelike(io.BytesIO(content)), sheet, label)
        rows = _rows(chosen, _merged(chosen, content), label)
    except (CalamineError, ParseError) as error:
        raise LikelyError(
            f"{label} cannot be read as a workbook ({error}). Save it again as .xlsx or CSV."
        ) from None
    if header is not None and header > len(rows):
        raise LikelyError(f"{label} has {len(rows):,} rows, so `header` cannot be {header}.")
    head = [list(map(spelling.bare, row)) for row in rows[: layout.HEAD]]
    top = layout.find_header(head, label) if header is None else header - 1 if header else None
    width = max(map(len, rows), default=0)
    names = layout.column_names(None if top is None else rows[top], width)
    body = [row for row in rows[0 if top is None else top + 1 :] if any(cell != "" for cell in row)]
    while sum(map(bool, names)) > 1 and body and layout.is_note(body[-1]):
        body.pop()
    marks = proven_marks(spelling.bare(cell) for row in body[: layout.HEAD] for cell in row)
    spelling = spelling._replace(likely_decimal=marks.pop() if len(marks) == 1 else None)

    def column(j: int, n_rows: int) -> Column:
        return as_column(names[j], interpret(names[j], [row[j] for row in body[:n_rows]], spelling))

    return layout.make_table(names, len(body), column, body[-1] if body else [], spelling, label)


def _choose(book: Any, sheet: str | int | None, label: str) -> Any:
    names = book.sheet_names
    if sheet is not None:
        numbered = {str(i + 1): name for i, name in enumerate(names)}
        name = str(sheet) if sheet in names else numbered.get(str(sheet))
        if name is None:
            raise unknown("sheet", sheet, names)
        return _sheet(book, name)
    shown = [
        _sheet(book, about.name)
        for about in book.sheets_metadata
        if about.visible == SheetVisibleEnum.Visible and about.typ == SheetTypeEnum.WorkSheet
    ]
    sheets = [candidate for candidate in shown if candidate.height]
    if len(sheets) > 1:
        # A cover or a sheet of notes has no rows of numbers.
        sheets = [candidate for candidate in sheets if _has_numbers(candidate)] or sheets
    if not sheets:
        raise LikelyError(f"{label} is empty: it has no rows.")
    if len(sheets) > 1:
        choices = listed(candidate.name for candidate in sheets)
        raise LikelyError(f"{label} has data in the sheets {choices}. Choose one with the option `sheet`.")
    return sheets[0]


def _sheet(book: Any, name: str) -> Any:
    try:
        return book.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:  # OpenDocument
        return book.get_sheet_by_name(name, load_merged_cells=False)


def _merged(sheet: Any, content: bytes) -> Iterable[Range]:
    try:
        return sheet.merged_cell_ranges or ()
    except MergedCellsNotSupported:
        return merged_downwards(content, sheet.name)


def _has_numbers(sheet: Any) -> bool:
    return sum(any(map(is_number, row)) for row in sheet.to_python(nrows=layout.HEAD)) > 1


def _rows(sheet: Any, merged: Iterable[Range], label: str) -> list[list[object]]:
    bottom, right = sheet.end or (0, 0)
    if (bottom + 1) * (right + 1) > MOST_CELLS:
        raise LikelyError(
            f"{label} reaches to row {bottom + 1:,} and column {right + 1:,}; the limit is {MOST_CELLS:,} "
            "cells. Clear any stray cell far from the table, or save it as CSV."
        )
    rows = [list(map(_plain, row)) for row in sheet.to_python(skip_empty_area=False)]
    # A label merged down over several rows belongs to each of them.
    for (top, left), (bottom, _) in merged:
        for row in rows[top + 1 : bottom + 1]:
            if left < len(row) and any(cell != "" for cell in row):
                row[left] = rows[top][left]
    return rows


def _plain(cell: object) -> object:
    """A workbook stores every number as a float, but shows 2.0 as 2."""
    if type(cell) is float:
        return int(cell) if cell.is_integer() and abs(cell) < EXACT_FLOATS else cell
    return tidy(cell)
