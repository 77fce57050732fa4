"""Documents as terminal text."""

from __future__ import annotations

import re
import textwrap
import unicodedata

from likely.display.document import Document, Facts, Grid

_WIDTH, _LONGEST_CELL = 100, 72
# Control codes, line breaks, marks that reverse the direction of text, and halves of characters.
_UNSAFE = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def visible(text: object) -> str:
    """The text with every character that could act on a terminal spelled out, as in `\\x1b`."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], str(text))


def shortened(text: str, most: int) -> str:
    """Cut in the middle: the names of levels differ at the end."""
    keep = (most - 3) // 2
    return text if len(text) <= most else f"{text[:keep]}...{text[-keep:]}"


def render(document: Document) -> str:
    blocks = [
        [visible(document.title), *_facts(document.facts)],
        *map(_table, document.tables),
        _scores(document.scores),
        _wrapped(document.conclusion),
        [line for doubt in document.doubts for line in _wrapped(doubt, "Caution: ", "  ")],
        [line for note in document.notes for line in _wrapped(note, "Note: ", "  ")],
    ]
    return "\n\n".join("\n".join(line.rstrip() for line in block) for block in blocks if block)


def _wrapped(text: str, first: str = "", later: str = "") -> list[str]:
    return textwrap.wrap(
        visible(text),
        _WIDTH,
        initial_indent=first,
        subsequent_indent=later,
        break_long_words=False,
        break_on_hyphens=False,
    )


def _facts(facts: Facts) -> list[str]:
    width = max((len(label) for label, _ in facts), default=0) + 4
    return [line for label, text in facts for line in _wrapped(text, f"  {label}".ljust(width), " " * width)]


def _scores(scores: Facts) -> list[str]:
    lines: list[str] = []
    for label, text in scores:
        entry = visible(f"{label} {text}")
        if lines and len(lines[-1]) + len(entry) + 3 <= _WIDTH:
            lines[-1] += f"   {entry}"
        else:
            lines.append(f"  {entry}")
    return lines


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    spacing = (char for char in text if unicodedata.category(char) not in ("Mn", "Me", "Cf"))
    return sum(1 + (unicodedata.east_asian_width(char) in "WF") for char in spacing)


def _table(table: Grid) -> list[str]:
    padded, filled = [], table.filled
    for column in filled:
        cells = [visible(cell) for cell in (column.header, *column.cells)]
        if column is not filled[-1]:
            cells = [shortened(cell, _LONGEST_CELL) for cell in cells]
        width = max(map(_width, cells))
        spaces = (" " * (width - _width(cell)) for cell in cells)
        padded.append([pad + cell if column.numeric else cell + pad for cell, pad in zip(cells, spaces)])
    lines = ["  " + "   ".join(row) for row in zip(*padded)]
    if table.gap:
        lines.insert(table.gap[0] + 1, f"  {table.gap[1]}")
    return [*_wrapped(table.caption), *lines] if lines else []
