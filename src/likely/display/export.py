"""Results for other programs: strict JSON values, and CSV that is safe to open in a spreadsheet."""

from __future__ import annotations

import csv
import io
import os
import re
from collections.abc import Mapping
from typing import Any, TextIO

import numpy as np

from likely.display.text import visible
from likely.errors import LikelyError
from likely.tables.writing import write_atomically

# A formula at the start of a cell, or where a spreadsheet set to semicolons would start one.
_FORMULA = re.compile(r"(?:^|(?<=;))(?=[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20])")
_NUMBER = re.compile(r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?")


def write_table(table: Any, target: str | os.PathLike[str] | TextIO) -> None:
    """Write a pandas frame, or a mapping of columns, as CSV to a path (atomically) or a text stream.

    Text that a spreadsheet would run as a formula gets an apostrophe in front, and control codes are spelled
    out. Numbers keep every digit, and missing values are empty. A frame's index is written if it has a name.
    """
    if not isinstance(table, Mapping):
        table = table.reset_index(allow_duplicates=True) if any(table.index.names) else table
    named = list(table.items())
    columns = [_cells(values) for _, values in named]
    if len(set(map(len, columns))) > 1:
        raise LikelyError("The columns of a table must all have the same length.")
    stream = io.StringIO() if isinstance(target, str | os.PathLike) else target
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(_cell(str(name)) for name, _ in named)
    writer.writerows(zip(*columns))
    if isinstance(target, str | os.PathLike) and isinstance(stream, io.StringIO):
        write_atomically(target, stream.getvalue())


def _cells(values: Any) -> list[object]:
    if hasattr(values, "isna") and not (isinstance(values.dtype, np.dtype) and values.dtype.kind in "biuf"):
        values = np.where(values.isna(), None, values.astype(object))
    array = np.asarray(values, None if hasattr(values, "dtype") else object)
    if array.dtype.kind in "biuf":
        return np.where(np.isnan(array), None, array).tolist()  # type: ignore[call-overload]
    if array.dtype.kind == "M":
        return np.where(np.isnat(array), "", np.datetime_as_string(array, "auto")).tolist()
    cells = array.tolist()
    texts = {text: _cell(text) for text in {cell for cell in cells if isinstance(cell, str)}}
    return [texts[cell] if isinstance(cell, str) else _cell(cell) for cell in cells]


def _cell(value: object) -> object:
    if value is None or isinstance(value, int | float | np.number):
        return value if value == value else None
    text = visible(value)
    return text if _NUMBER.fullmatch(text) else _FORMULA.sub("'", text)
