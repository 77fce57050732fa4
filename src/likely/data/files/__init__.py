"""CSV, TSV, Excel and Parquet files as tables."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import BinaryIO

from likely.data.files.cells import Spelling
from likely.data.table import Table
from likely.errors import LikelyError, unknown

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
    encoding: str = "utf-8",
    verbatim: bool = False,
) -> Table:
    """Read a CSV, TSV, Excel or Parquet file, a folder of Parquet files, or a binary stream.

    An option left out is worked out from the file, which is refused if it can be read in two ways.

    sep: the character between cells; "tab" for a tab, " " for any run of spaces.
    decimal: "." or ",". The other one may then group thousands.
    sheet: a workbook's sheet, by name or by number from 1.
    header: the line that holds the column names, from 1; 0 if there is none.
    na: the words that mark a missing value, in place of NA, N/A, NaN and NULL. An empty cell always does.
    encoding: of a text file, such as "cp1252" or "utf-16".
    verbatim: keep text cells as text, so that an identifier such as 007 is not made a number.
    """
    import pyarrow as pa

    from likely.data.files import delimited, parquet, workbook

    if decimal not in (None, ".", ","):
        raise unknown("decimal mark", decimal, ".,")
    if header is not None and (not isinstance(header, int) or header < 0):
        raise LikelyError(f"`header` is the line of the column names, from 1, or 0 for none; not {header!r}.")
    words = None if na is None else frozenset(map(str, na if isinstance(na, Iterable) else [na]))
    spelling = Spelling(decimal, frozenset([na]) if isinstance(na, str) else words, verbatim=verbatim)
    path = os.path.expanduser(source) if isinstance(source, str | os.PathLike) else None
    label = "The input" if path is None else f"`{path}`"
    try:
        if path is not None and os.path.isdir(path):
            return parquet.read_folder(path, label)
        if path is not None and path.lower().endswith(".parquet"):
            return parquet.read_file(pa.OSFile(path), label)
        content = _content(source if path is None else path)
    except FileNotFoundError:
        raise LikelyError(
            f"There is no file {label}. Check the path, which starts from `{os.getcwd()}`."
        ) from None
    except (OSError, pa.ArrowException) as error:
        raise LikelyError(f"{label} cannot be read: {error}") from None
    if content.startswith(_PARQUET) and content.endswith(_PARQUET):
        return parquet.read_file(pa.BufferReader(content), label)
    if content.startswith(_WORKBOOKS):
        return workbook.read(content, label, sheet, header, spelling)
    if sheet is not None:
        raise LikelyError(f"{label} is not a workbook, so it has no sheets. Leave out `sheet`.")
    return delimited.read(content, label, sep, header, encoding, spelling)


def _content(source: str | os.PathLike[str] | BinaryIO) -> bytes:
    import pyarrow as pa

    if not isinstance(source, str | os.PathLike):
        content = source.read()
        if not isinstance(content, bytes):
            raise LikelyError('A stream must be binary: open the file with "rb", or give its path.')
        return content
    if os.fspath(source).endswith((".gz", ".bz2", ".zst")):
        with pa.input_stream(source) as stream:
            return stream.read()
    with open(source, "rb") as file:
        return file.read()
