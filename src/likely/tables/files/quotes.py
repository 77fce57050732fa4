"""Quoted cells that hold line breaks, and how they differ from a quote that was left open."""

from __future__ import annotations

import re
from collections.abc import Sequence

from likely.errors import LikelyError, warn
from likely.tables.files.cells import is_number, tidy

_INSIDE = rb'(?:[^"]|"")*+'
_BREAK = re.compile(r"\r\n?|\n")


def quoted_cell(separators: str) -> bytes:
    """A pattern for a whole quoted cell."""
    ends = re.escape(separators.encode()) + rb"\r\n"
    return rb'"(?<![^%b]")%b"(?= *(?:[%b]|\Z))' % (ends, _INSIDE, ends)


def on_single_lines(text: bytes, separators: str) -> list[bytes]:
    """One line for each row, whichever the separator is: a word stands for each cell of several lines."""

    def shortened(cell: re.Match[bytes]) -> bytes:
        return b"text" if len(cell[0].splitlines()) > 1 else cell[0]

    return re.sub(quoted_cell(separators), shortened, text).splitlines(keepends=True)


def check_line_breaks(body: bytes, sep: str, numeric: Sequence[bool], label: str, *, sure: bool) -> None:
    """A quote left open swallows the rows after it, and the table may still have the right shape.

    `numeric` says which columns hold numbers. If the user is `sure` of the layout, well-formed cells pass.
    """
    ends = re.escape(sep.encode()) + rb"\r\n"
    for match in re.finditer(rb'"(?<![^%b]")(%b)(" *(?:(?=[%b])|\Z))?' % (ends, _INSIDE, ends), body):
        if b"\n" not in match[1] and b"\r" not in match[1]:
            continue
        text = match[1].decode(errors="replace")
        lines = _BREAK.split(text)
        is_open = match[2] is None and any(line.strip() for line in lines[1:])
        if not is_open and not _are_rows(lines, sep, numeric):
            continue
        # Two lines can fit the table by chance. More can hardly, nor can a quote that stands alone.
        if is_open or (not sure and (len(lines) > 2 or not lines[0].split(sep)[0])):
            escape = "" if is_open else " If those lines are one cell, say so by giving the option `sep`."
            raise LikelyError(
                f"{label} has a quote that is not closed, so the cell {text[:40]!r} runs on into the next "
                f"rows. Close the quote, or remove it.{escape}"
            )
        if not sure:
            warn(f"{label} has {text[:40]!r} in quotes, so it is one cell, though it looks like two rows.")
            return


def _are_rows(lines: list[str], sep: str, numeric: Sequence[bool]) -> bool:
    """Whether a cell's lines are the end of one row, whole rows, and the start of another."""
    first, *middle, last = (line.split(sep) for line in lines)
    whole = [row for row in middle if any(row)]
    if len(first) + len(last) - 1 != len(numeric) or any(len(row) != len(numeric) for row in whole):
        return False
    placed = [*zip(first[1:], numeric[len(last) :]), *zip(last[:-1], numeric)]
    placed += [pair for row in whole for pair in zip(row, numeric)]
    numbers = [tidy(cell) for cell, wanted in placed if wanted]
    return 2 * sum(map(is_number, numbers)) > len(numbers) or (
        len(numeric) == 1 and all(map(is_number, lines[1:]))
    )
