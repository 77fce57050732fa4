"""CSV and its kin. The first lines tell the layout; Arrow then reads the whole."""

from __future__ import annotations

import codecs
import csv
import functools
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from likely.errors import LikelyError
from likely.tables.column import EXACT_FLOATS, Column
from likely.tables.files import layout, quotes
from likely.tables.files.cells import Spelling, is_number, proven_marks, tidy
from likely.tables.series import as_column
from likely.tables.table import Table
from likely.tables.wording import counted

_HEAD_BYTES = 1 << 20
_BLOCK_BYTES = 1 << 22
_SEPARATORS = "\t;|,"
# Stands for the separator of a file that has one column.
_NO_SEPARATOR = "\x1f"


def read(
    content: bytes, label: str, sep: str | None, header: int | None, encoding: str, spelling: Spelling
) -> Table:
    try:
        if codecs.lookup(encoding).name != "utf-8" or not content.isascii():
            content = content.decode(encoding).removeprefix("\ufeff").encode()
    except UnicodeError as error:
        line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise LikelyError(
            f"{label} is not {encoding} text (line {line}). Save it as UTF-8, or give the option `encoding`: "
            '"cp1252" for older Windows files, "utf-16" for Unicode text from Excel.'
        ) from None
    except (LookupError, ValueError):
        raise LikelyError(
            f'There is no text encoding `{encoding}`. Try "utf-8", "cp1252" or "utf-16".'
        ) from None
    lines, stated = _head(content, header), sep is not None
    if any(b"\0" in line for line in lines):
        raise LikelyError(
            f"{label} holds NUL bytes, so it is damaged or is not a CSV, Excel or Parquet file. If it is "
            'text, try the option `encoding` as "utf-16".'
        )
    sep = _separator(lines[max((header or 0) - 1, 0) :], label, spelling) if sep is None else _checked(sep)
    if sep == " ":
        content = _replace_unquoted(rb"(?m:^[ \t]+|[ \t]+(?=\r?$))", b"", content, " \t")
        content = _replace_unquoted(rb"[ \t]+", b" ", content, " \t")
        lines = _head(content, header)

    records = list(_records(lines, sep, label))
    rows = [list(map(spelling.bare, row)) for row, _ in records]
    top = layout.find_header(rows, label) if header is None else None
    if header:
        top = next((i for i, (_, line) in enumerate(records) if line >= header), None)
        if top is None:
            raise LikelyError(f"{label} has {len(lines):,} lines, so `header` cannot be {header}.")
    skipped = 0 if top is None else records[top][1]
    body = [row for row in rows[0 if top is None else top + 1 :] if layout.filled(row)]
    width = _width(None if top is None else rows[top], body)
    names = layout.column_names(None if top is None else records[top][0], width)
    start = sum(map(len, lines[:skipped]))
    end, last = _last_row(content, start, sep, width)

    spelling = _with_evidence(spelling, body, sep)
    cells = _cells(content, start, end, skipped, sep, width, spelling, label)
    if content.find(b'"', start, end) >= 0 and _has_line_breaks(cells):
        numeric = [_mostly_numbers([row[j] for row in body if j < len(row)]) for j in range(width)]
        quotes.check_line_breaks(content[start:end], sep, numeric, label, sure=stated)

    @functools.cache
    def as_written() -> Any:
        return _cells(content, start, end, skipped, sep, width, spelling._replace(verbatim=True), label)

    def column(j: int, n_rows: int) -> Column:
        found = as_column(names[j], cells.column(j).slice(0, n_rows))
        if found.kind == "float" and (np.abs(found.values) >= EXACT_FLOATS).any():
            # Arrow reads whole numbers past 64 bits as floats, in which long identifiers merge.
            written = as_written().column(j).slice(0, n_rows)
            found = as_column(names[j], written) if _all_whole(written) else found
        return layout.interpreted(found, spelling)

    return layout.make_table(names, cells.num_rows, column, last, spelling, label)


def _head(content: bytes, header: int | None) -> list[bytes]:
    """The lines of the first rows, ending where a row does."""
    lines = content[:_HEAD_BYTES].splitlines(keepends=True)[: -1 if len(content) > _HEAD_BYTES else None]
    wanted = (header or 0) + layout.HEAD
    text = b"".join(lines)
    cut = sum(map(len, lines[:wanted]))
    for cell in re.finditer(quotes.quoted_cell(_SEPARATORS + " "), text):
        if cell.start() >= cut:
            break
        if breaks := len(cell[0].splitlines()) - 1:
            cut += sum(map(len, lines[wanted : wanted + breaks]))
            wanted += breaks
    return lines[:wanted]


def _replace_unquoted(pattern: bytes, replacement: bytes, text: bytes, separators: str) -> bytes:
    if b'"' not in text:
        return re.sub(pattern, replacement, text)
    either = b"(%b)|%b" % (quotes.quoted_cell(separators), pattern)
    return re.sub(either, lambda match: match[1] or replacement, text)


def _mostly_numbers(cells: list[str]) -> bool:
    return 2 * sum(map(is_number, cells)) > len(layout.filled(cells))


def _has_line_breaks(cells: Any) -> bool:
    import pyarrow.compute as pc

    texts = (column for column in cells.columns if column.type == pa.string())
    return any(pc.any(pc.match_substring(column, end)).as_py() for column in texts for end in "\n\r")


def _all_whole(column: object) -> bool:
    import pyarrow.compute as pc

    return bool(pc.all(pc.match_substring_regex(column, r"^\s*[-+]?\d+\s*$")).as_py())


def _with_evidence(spelling: Spelling, body: list[list[str]], sep: str) -> Spelling:
    """Add what the first rows say about the decimal mark."""
    if marks := proven_marks(itertools.chain.from_iterable(body)):
        # In a comma-separated file, a cell such as "1,2" may be a list: too weak to speak for other columns.
        sure = marks == {"."} or (marks == {","} and sep != ",")
        return spelling._replace(likely_decimal=marks.pop() if sure else None)
    usual = "," if sep == ";" else "."
    for cells in itertools.zip_longest(*body, fillvalue=""):
        # 875 beside 1.200 is how grouped thousands look.
        if sep != "," and len({usual in cell for cell in cells if is_number(cell)}) == 2:
            return spelling
    return spelling._replace(usual_decimal=usual)


def _checked(sep: str) -> str:
    sep = {"tab": "\t", "\\t": "\t", "space": " "}.get(sep, sep)
    if len(sep) != 1 or not sep.isascii() or sep in '"\r\n\0':
        raise LikelyError(f'`sep` must be one character, such as "," or ";", or "tab"; not {sep!r}.')
    return sep


def _records(lines: Any, sep: str, label: str) -> Iterator[tuple[list[str], int]]:
    """Each row with the number of its last line."""
    reader = csv.reader(map(bytes.decode, lines), delimiter=sep, skipinitialspace=True)
    try:
        for row in reader:
            yield list(map(tidy, row)), reader.line_num
    except csv.Error as error:
        raise LikelyError(
            f"{label} cannot be read at line {reader.line_num}: {error}. Is a quote left open?"
        ) from None


def _separator(lines: list[bytes], label: str, spelling: Spelling) -> str:
    """The separator that most lines have. Commas come late, since they also occur in numbers."""
    lines = [line for line in quotes.on_single_lines(b"".join(lines), _SEPARATORS + " ") if line.strip()]
    # For each: the lines that it cuts to the commonest width, and the numbers that it finds in the last ones.
    fits = {}
    for sep in _SEPARATORS:
        if any(sep.encode() in line for line in lines):
            rows = [row for row, _ in _records(lines, sep, label)]
            widths = Counter(len(row) for row in rows if len(row) > 1)
            if 2 * widths.total() > len(rows) or (widths.total() > 1 and len(rows[-1]) > 1):
                fits[sep] = (
                    max(widths.values()),
                    sum(is_number(spelling.bare(c)) for row in rows[-20:] for c in row),
                )
    for sep, (even, numbers) in fits.items():
        if not any(more_even > even and more >= numbers for more_even, more in fits.values()):
            return _NO_SEPARATOR if sep == "," and _commas_are_in_numbers(lines, label, spelling) else sep
    rows = [row for row, _ in _records(map(bytes.strip, lines), " ", label)]
    spaced = len(set(map(len, rows))) == 1 and len(rows[0]) > 1 and any(map(is_number, rows[-1]))
    return " " if spaced else _NO_SEPARATOR


def _commas_are_in_numbers(lines: list[bytes], label: str, spelling: Spelling) -> bool:
    """Whether lines such as `1,5` are one column of numbers, and not two."""
    texts = [spelling.bare(line.decode().strip()) for line in lines]
    first = next((i for i, text in enumerate(texts) if is_number(text)), len(texts))
    if 2 * sum(map(is_number, texts[first:])) <= len(texts) - max(first, 1) or first == len(texts):
        return False
    name = texts[first - 1] if first else None
    if spelling.decimal == "," or (name is not None and len(next(csv.reader([name]))) == 1):
        return True
    if name is None or (", " in name and not any("." in text for text in texts[first:])):
        raise LikelyError(
            f"{label} has lines such as {texts[first]!r}, which may be two columns or one number. Give the "
            'option `sep` as "," for two columns, or `decimal` as "," for one.'
        )
    return False


def _width(header: list[str] | None, body: list[list[str]]) -> int:
    """The number of cells in a row. Rows may differ from the header only by empty cells at the end."""
    usual = Counter(map(len, body)).most_common(1)[0][0] if body else len(header or [""])
    if header is None:
        return usual
    named = max(layout.filled(header), default=0) + 1
    spills = any(layout.filled(row[len(header) :]) for row in body)
    return len(header) if usual < named or spills else usual


def _last_row(content: bytes, start: int, sep: str, width: int) -> tuple[int, list[str]]:
    """Where the table ends, before empty lines and remarks, and its last row."""
    end = len(content)
    for line in reversed(content[max(start, end - _HEAD_BYTES // 16) :].splitlines(keepends=True)):
        text = line.decode(errors="replace").strip("\r\n\x1a")
        row = list(map(tidy, next(csv.reader([text], delimiter=sep, skipinitialspace=True), [])))
        if width == 1 and text.strip() == '""':
            return end, row
        if layout.filled(row) and (width == 1 or line.count(b'"') % 2 or not layout.is_note(row)):
            return end, row
        end -= len(line)
    return end, []


def _cells(
    content: bytes, start: int, end: int, skipped: int, sep: str, width: int, spelling: Spelling, label: str
) -> Any:
    """An Arrow table. Columns of plainly written numbers are typed; the rest are text, for `interpret`."""
    names = [str(j) for j in range(width)]
    point = spelling.decimal or spelling.likely_decimal or spelling.usual_decimal
    quoted = content.find(b'"', start, end) >= 0

    def parse(buffer: object) -> Any:
        return pyarrow.csv.read_csv(
            pa.BufferReader(buffer),
            pyarrow.csv.ReadOptions(column_names=names, block_size=_BLOCK_BYTES),
            pyarrow.csv.ParseOptions(delimiter=sep, newlines_in_values=quoted),
            pyarrow.csv.ConvertOptions(
                column_types=None if point and not spelling.verbatim else dict.fromkeys(names, pa.string()),
                null_values=[*spelling.missing, " "],
                strings_can_be_null=True,
                true_values=[],
                false_values=[],
                decimal_point=point or ".",
                check_utf8=False,
            ),
        )

    try:
        cells = parse(pa.py_buffer(content)[start:end])
    except pa.ArrowInvalid:
        cells = None
    if cells is None or cells.column(0).null_count:
        # Rows of empty cells are spacing, not missing data. Only now is it worth searching for them.
        # In a single column, though, `""` is how writers tell a missing value from a blank line.
        empty = rb"[ \t]" if width == 1 else rb'[ \t%b]|""' % re.escape(sep.encode())
        blank, rest = rb"[\r\n](?:%b)+(?=[\r\n])" % empty, b"\n" + content[start:end]
        if removed := re.search(blank, rest):
            rest = _replace_unquoted(blank, b"", rest, sep)
        if cells is None and quoted and sep != " ":
            # Arrow takes a quote as one only at the very start of its cell.
            padding = rb'(?<![^%b\r\n]) +(?=")' % re.escape(sep.encode())
            rest = _replace_unquoted(padding, b"", rest, sep)
        if not rest.strip():
            return pa.Table.from_arrays([pa.nulls(0)] * width, names)
        if cells is None or removed:
            try:
                cells = parse(rest)
            except pa.ArrowInvalid as error:
                quotes.check_line_breaks(content[start:end], sep, [False] * width, label, sure=True)
                raise _ragged(content[start:end], skipped, sep, width, label, error) from None
    return cells


def _ragged(body: bytes, skipped: int, sep: str, width: int, label: str, error: Exception) -> LikelyError:
    for row, line in _records(body.splitlines(keepends=True), sep, label):
        if len(row) != width and layout.filled(row):
            return LikelyError(
                f"{label} has {counted(len(row), 'cell')} in line {skipped + line}, but its table has "
                f"{width} columns. Put quotes around a cell that holds the separator, or give the option "
                "`sep` or `header`."
            )
    return LikelyError(f"{label} cannot be read as a table: {error}")
