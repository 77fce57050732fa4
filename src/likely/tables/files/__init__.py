"""CSV, TSV, Excel, OpenDocument and Parquet files as tables."""

from __future__ import annotations

import io
import numbers
import os
import re
import reprlib
from collections.abc import Iterable, Mapping
from typing import BinaryIO

from likely.arguments import PATH
from likely.errors import LikelyError
from likely.tables.column import Column
from likely.tables.files.cells import Spelling, tidy
from likely.tables.files.layout import interpreted, marked_missing
from likely.tables.table import Table

_PARQUET = b"PAR1"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_table(
    source: str | os.PathLike[str] | BinaryIO,
    *,
    sep: str | None = None,
    decimal: str | None = None,
    sheet: str | int | None = None,
    header: int | None = None,
    na: str | Iterable[str] | None = None,
    strip: str | Iterable[str] | None = None,
    encoding: str = "utf-8",
    verbatim: bool = False,
) -> Table:
    """Read a CSV, TSV, Excel, OpenDocument or Parquet file, a folder of Parquet files, or a binary stream.

    An option left out is worked out from the file, which is refused if it can be read in two ways.

    sep: the character between cells; "tab" for a tab, " " for any run of spaces.
    decimal: "." or ",". The other one may then group thousands.
    sheet: a workbook's sheet, by name or by number from 1.
    header: the line that holds the column names, from 1; 0 if there is none.
    na: the words that mark a missing value, in place of NA, N/A, NaN and NULL. An empty cell always does.
    strip: currency signs or units to take off numbers, such as "$" or ["kg", "%"]. Nothing is converted.
    encoding: of a text file, such as "cp1252" or "utf-16".
    verbatim: keep text cells as text, so that an identifier such as 007 is not made a number.
    """
    import pyarrow as pa

    from likely.tables.files import delimited, parquet, workbook

    _check_options(sep, decimal, sheet, header, encoding, verbatim)
    spelling = Spelling(decimal, _missing_words(na), verbatim=verbatim, signs=_signs(strip))
    path = None if callable(getattr(source, "read", None)) else PATH.checked("path", source)
    label = "The input" if path is None else f"`{path}`"
    try:
        if path is not None and (os.path.isdir(path) or path.lower().endswith(".parquet")):
            return _with_options(parquet.read_path(path, label), label, sheet, spelling)
        content = _content(source if path is None else path)
    except FileNotFoundError:
        raise LikelyError(
            f"There is no file {label}. Check the path, which starts from `{os.getcwd()}`."
        ) from None
    except (OSError, pa.ArrowException) as error:
        raise LikelyError(f"{label} cannot be read: {error}") from None
    if content.startswith(_PARQUET) and content.endswith(_PARQUET):
        return _with_options(parquet.read_bytes(content, label), label, sheet, spelling)
    if content.startswith(_WORKBOOKS):
        return workbook.read(content, label, sheet, header, spelling)
    _refuse_sheet(sheet, label)
    return delimited.read(content, label, sep, header, encoding, spelling)


def _check_options(
    sep: object, decimal: object, sheet: object, header: object, encoding: object, verbatim: object
) -> None:
    is_line = isinstance(header, numbers.Integral) and not isinstance(header, bool) and int(header) >= 0
    is_sheet = isinstance(sheet, str | numbers.Integral) and not isinstance(sheet, bool)
    is_mark = isinstance(decimal, str) and decimal in (".", ",")
    for name, value, is_fine, meaning in (
        ("sep", sep, isinstance(sep, str | None), 'one character, such as "," or ";", or "tab"'),
        ("decimal", decimal, decimal is None or is_mark, 'the decimal mark, "." or ","'),
        ("sheet", sheet, sheet is None or is_sheet, "a sheet's name, or its number from 1"),
        ("header", header, header is None or is_line, "the line of the column names, from 1, or 0 for none"),
        ("encoding", encoding, isinstance(encoding, str), 'a name, such as "utf-8", "cp1252" or "utf-16"'),
        ("verbatim", verbatim, isinstance(verbatim, bool), "True or False"),
    ):
        if not is_fine:
            raise LikelyError(f"`{name}` is {meaning}; not {reprlib.repr(value)}.")


def _missing_words(na: object) -> frozenset[str] | None:
    if na is None:
        return None
    is_one = isinstance(na, str | bytes | Mapping) or getattr(na, "ndim", 1) == 0
    words = list(na) if isinstance(na, Iterable) and not is_one else [na]
    if not all(isinstance(word, str | numbers.Real) and not isinstance(word, bool) for word in words):
        raise LikelyError(
            f'`na` lists the words or codes that mark a missing value in any column, as in ["n.d.", -999]; '
            f"not {reprlib.repr(na)}."
        )
    return frozenset(map(str, words))


def _signs(strip: str | Iterable[str] | None) -> tuple[str, ...]:
    signs = tuple(map(tidy, [strip] if isinstance(strip, str) else strip or ()))
    for sign in signs:
        # Any other could be a part of the number itself.
        if not re.search(r"[^\d\s.,'+\-\u2212]", sign) or sign[0] in "0123456789.,+-":
            raise LikelyError(f'`strip` lists currency signs or units, as in ["$", "kg"]; not {sign!r}.')
    return signs


def _refuse_sheet(sheet: str | int | None, label: str) -> None:
    if sheet is not None:
        raise LikelyError(f"{label} is not a workbook, so it has no sheets. Leave out `sheet`.")


def _with_options(table: Table, label: str, sheet: str | int | None, spelling: Spelling) -> Table:
    """Parquet has its own types and layout, but may hold missing values' codes and units as any file does."""
    _refuse_sheet(sheet, label)
    if not spelling.na and not spelling.signs:
        return table

    def fetch(i: int) -> Column:
        column = table.column(table.names[i])
        if any(spelling.bare(tidy(level)) != tidy(level) for level in column.levels or ()):
            column = interpreted(column, spelling._replace(usual_decimal="."))
        return marked_missing(column, spelling.na)

    return Table(
        table.names,
        table.n_rows,
        fetch,
        row_labels=table.row_labels,
        numeric_names=table.numeric_names,
    )


def _content(source: str | os.PathLike[str] | BinaryIO) -> bytes:
    import pyarrow as pa

    if not isinstance(source, str | os.PathLike):
        if getattr(source, "closed", False):
            raise LikelyError("The stream is closed. Read it inside its `with` block, or give its path.")
        content = None if isinstance(source, io.TextIOBase) else source.read()
        if not isinstance(content, bytes):
            raise LikelyError('A stream must be binary: open the file with "rb", or give its path.')
        return content
    if os.fspath(source).endswith((".gz", ".bz2", ".zst")):
        with pa.input_stream(source) as stream:
            return stream.read()
    with open(source, "rb") as file:
        return file.read()
