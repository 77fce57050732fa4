"""CSV and its kin. The first lines tell the layout; Arrow then reads the whole."""

from __future__ import annotations

import codecs
import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.csv

from likely.data.column import Column, as_column
from likely.data.files import layout
from likely.data.files.cells import Spelling, interpret, is_number, proven_marks, tidy
from likely.data.table import Table
from likely.data.wording import counted
from likely.errors import LikelyError

_HEAD_BYTES = 1 << 20
_BLOCK_BYTES = 1 << 22
# Stands for the separator of a file that has one column.
_NO_SEPARATOR = "\x1f"


def read(
    content: bytes, label: str, sep: str | None, header: int | None, encoding: str, spelling: Spelling
) -> Table:
    try:
        if codecs.lookup(encoding).name != "utf-8" or not content.isascii():
            content = content.decode(encoding).removeprefix("\ufeff").encode()
    except LookupError:
        raise LikelyError(
            f'There is no text encoding `{encoding}`. Try "utf-8", "cp1252" or "utf-16".'
        ) from None
    except UnicodeError as error:
        line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise LikelyError(
            f"{label} is not {encoding} text (line {line}). Save it as UTF-8, or give the option `encoding`: "
            '"cp1252" for older Windows files, "utf-16" for Unicode text from Excel.'
        ) from None
    lines = content[:_HEAD_BYTES].splitlines(keepends=True)[: -1 if len(content) > _HEAD_BYTES else None]
    lines = lines[: (header or 0) + layout.HEAD]
    if any(b"\0" in line for line in lines):
        raise LikelyError(
            f"{label} holds NUL bytes, so it is damaged or is not a CSV, Excel or Parquet file. If it is "
            'text, try the option `encoding` as "utf-16".'
        )
    sep = _separator(lines[max((header or 0) - 1, 0) :], label, spelling) if sep is None else _checked(sep)
    if sep == " ":
        single_spaced = re.sub(rb"[ \t]+", b" ", re.sub(rb"(?m)^[ \t]+|[ \t]+(?=\r?$)", b"", content))
        content, lines = single_spaced, single_spaced[:_HEAD_BYTES].splitlines(keepends=True)[: len(lines)]

    records = list(_records(lines, sep, label))
    rows = [row for row, _ in records]
    top = layout.find_header(rows, label) if header is None else None
    if header:
        top = next((i for i, (_, line) in enumerate(records) if line >= header), None)
        if top is None:
            raise LikelyError(f"{label} has {len(lines):,} lines, so `header` cannot be {header}.")
    skipped = 0 if top is None else records[top][1]
    body = [row for row in rows[0 if top is None else top + 1 :] if layout.filled(row)]
    width = _width(None if top is None else rows[top], body)
    names = layout.column_names(None if top is None else rows[top], width)
    start = sum(map(len, lines[:skipped]))
    end, last = _last_row(content, start, sep, width)

    spelling = _with_evidence(spelling, body, sep)
    cells = _cells(content, start, end, skipped, sep, width, spelling, label)

    def column(j: int, n_rows: int) -> Column:
        found = as_column(names[j], cells.column(j).slice(0, n_rows))
        if found.levels is None:
            return found
        meanings = interpret(names[j], [*found.levels, None], spelling)
        if tuple(meanings[:-1]) == found.levels:
            return found
        values = as_column(names[j], meanings)
        codes = found.values.copy()
        if found.missing is not None:
            codes[found.missing] = -1
        return values.take(codes)

    return layout.make_table(names, cells.num_rows, column, last, spelling, label)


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
    if not isinstance(sep, str) or len(sep) != 1 or not sep.isascii() or sep in '"\r\n\0':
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
    lines = [line for line in lines if line.strip()]
    # For each: the lines that it cuts to the commonest width, and the numbers that it finds in the last ones.
    fits = {}
    for sep in "\t;|,":
        if any(sep.encode() in line for line in lines):
            rows = [row for row, _ in _records(lines, sep, label)]
            widths = Counter(len(row) for row in rows if len(row) > 1)
            if 2 * widths.total() > len(rows) or (widths.total() > 1 and len(rows[-1]) > 1):
                fits[sep] = max(widths.values()), sum(is_number(cell) for row in rows[-20:] for cell in row)
    for sep, (even, numbers) in fits.items():
        if not any(more_even > even and more >= numbers for more_even, more in fits.values()):
            return _NO_SEPARATOR if sep == "," and _commas_are_in_numbers(lines, label, spelling) else sep
    rows = [row for row, _ in _records(map(bytes.strip, lines), " ", label)]
    spaced = len(set(map(len, rows))) == 1 and len(rows[0]) > 1 and any(map(is_number, rows[-1]))
    return " " if spaced else _NO_SEPARATOR


def _commas_are_in_numbers(lines: list[bytes], label: str, spelling: Spelling) -> bool:
    """Whether lines such as `1,5` are one column of numbers, and not two."""
    texts = [line.decode().strip() for line in lines]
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

    def parse(buffer: Any) -> Any:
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
        blank = rb'[\r\n](?:[ \t%b]|"")+(?=[\r\n])' % re.escape(sep.encode())
        rest, removed = re.subn(blank, b"", b"\n" + content[start:end])
        if not rest.strip():
            return pa.Table.from_arrays([pa.nulls(0)] * width, names)
        if cells is None or removed:
            try:
                cells = parse(rest)
            except pa.ArrowInvalid as error:
                raise _ragged(content[start:end], skipped, sep, width, label, error) from None
    if quoted:
        _refuse_open_quote(cells, sep, width, label)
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


def _refuse_open_quote(cells: Any, sep: str, width: int, label: str) -> None:
    """A quote left open swallows the rows after it, and the table may still have the right shape."""
    import pyarrow.compute as pc

    mark = f"\\x{ord(sep):02x}"
    whole_row = rf"\n([^\n{mark}]*{mark}){{{min(width - 1, 1000)}}}[^\n{mark}]*(\n|$)"
    for column in cells.columns:
        if column.type == pa.string() and pc.any(pc.match_substring(column, "\n")).as_py():
            for text in pc.filter(column, pc.match_substring_regex(column, whole_row)).to_pylist():
                if any(is_number(cell.strip()) for cell in text.split("\n", 2)[1].split(sep)):
                    raise LikelyError(
                        f"{label} has a quote that is not closed, so the cell {text[:40]!r} runs on into "
                        "the next rows. Close the quote, or remove it."
                    )
