"""What the cells of one column mean: numbers as people spell them, missing values, true and false."""

from __future__ import annotations

import functools
import re
import unicodedata
from collections.abc import Iterable
from typing import Any, NamedTuple

from likely.errors import LikelyError
from likely.tables.levels import MOST_DIGITS

MISSING = frozenset(["NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null"])
# Among text these could be levels, so they are missing only among numbers. Compared in lower case.
_MISSING_NUMBER = frozenset(["na", "n/a", "n.a.", "#n/a", "nan", "null", "none", ".", "\\n"])
_BOOLEANS = {"true": True, "false": False}
_LONGEST_DRESSED = 200  # characters
_SPACES = " '\u2019\u00a0\u202f\u2009"


def _number_pattern(point: str, comma: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:[{comma}{_SPACES}]\d{{3}})+|[1-9]\d?(?:[{comma}]\d\d)+[{comma}]\d{{3}}"
    digits = rf"(?:{grouped}|\d+)(?:[{point}]\d*)?|[{point}]\d+"
    return re.compile(rf"[-+\u2212]?(?:(?:{digits})(?:e[-+\u2212]?\d+)?|inf|infinity)", re.I | re.A)


_NUMBERS = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_PLAIN = {
    point: str.maketrans({point: ".", other: None, "\u2212": "-"} | dict.fromkeys(_SPACES))
    for point, other in (".,", ",.")
}


class Spelling(NamedTuple):
    """The user's `decimal` and `na`, and the decimal mark that the rest of the file points to."""

    decimal: str | None
    na: frozenset[str] | None
    likely_decimal: str | None = None
    # The mark that may be taken as decimal when nothing speaks against it.
    usual_decimal: str | None = None
    verbatim: bool = False
    signs: tuple[str, ...] = ()  # of currencies and units, to strip from numbers

    def bare(self, cell: Any) -> Any:
        """A number without its sign, and any other cell as it is."""
        return _undressed(cell, self.signs)[0]

    @property
    def missing(self) -> frozenset[str]:
        return (MISSING if self.na is None else self.na) | {""}


def tidy(cell: object) -> Any:
    """Text without padding, and with one spelling of each accent."""
    if not isinstance(cell, str):
        return cell
    text = cell.strip().strip("\ufeff\u200b")
    if len(text) > 1 and text[0] == text[-1] == '"' and text.count('"') == 2:
        text = text[1:-1].strip()  # a space before the quote hid it from the reader
    return unicodedata.normalize("NFC", text)


def is_number(cell: Any) -> bool:
    if isinstance(cell, str):
        return any(pattern.fullmatch(cell) for pattern in _NUMBERS.values())
    return isinstance(cell, int | float) and not isinstance(cell, bool)


@functools.lru_cache(maxsize=16)
def _dressed_pattern(signs: tuple[str, ...]) -> re.Pattern[str]:
    sign = "|".join(map(re.escape, sorted(signs, key=len, reverse=True)))
    return re.compile(rf"([-+\u2212]?)\s*+({sign})\s*+(.+)|(.*?\S)\s*+({sign})")


def _undressed(cell: Any, signs: tuple[str, ...]) -> tuple[Any, str | None]:
    """The number in "-$5", "$-5", "($5)" or "5 kg", and the sign that it had."""
    if not signs or not isinstance(cell, str) or len(cell) > _LONGEST_DRESSED:
        return cell, None
    is_debit = cell.startswith("(") and cell.endswith(")")
    if match := _dressed_pattern(signs).fullmatch(cell[1:-1] if is_debit else cell):
        number = "-" * is_debit + (match[4] or match[1] + match[3])
        if is_number(number):
            return number, match[2] or match[5]
    return cell, None


def _stripped(name: str, cells: list[Any], signs: tuple[str, ...]) -> list[Any]:
    undressed = [_undressed(cell, signs) for cell in cells]
    found = {sign: cell for cell, (_, sign) in zip(cells, undressed) if sign}
    if len(found) > 1:
        first, second, *_ = found.values()
        raise LikelyError(
            f"`{name}` has both {first!r} and {second!r}, which are in different units. Convert them to one."
        )
    return [number for number, _ in undressed]


def proven_marks(cells: Iterable[object]) -> set[str]:
    """The decimal marks of those cells that can be read in only one way, as 1,5 can and 1,500 cannot."""
    marks: set[str] = set()
    for cell in cells:
        if isinstance(cell, str) and len(fits := [m for m in ".," if _NUMBERS[m].fullmatch(cell)]) == 1:
            marks.update(mark for mark in fits if mark in cell)
    return marks


def interpret(name: str, cells: list[object], spelling: Spelling) -> list[object]:
    """Numbers or booleans if every cell is one, else the cells as they are; None where missing.

    A column of numbers with a stray word stays text, and is refused if a model uses it as numbers.
    """
    missing = spelling.missing
    cells = [None if cell in missing else cell for cell in map(tidy, cells)]
    if spelling.verbatim:
        return cells
    cells = _stripped(name, cells, spelling.signs) if spelling.signs else cells
    texts = {cell for cell in cells if isinstance(cell, str)}
    if texts and all(text.lower() in _BOOLEANS for text in texts):
        return [_BOOLEANS[cell.lower()] if cell in texts else cell for cell in cells]
    absent = set() if spelling.na is not None else {t for t in texts if t.lower() in _MISSING_NUMBER}
    if len(absent) == len(texts) and not any(map(is_number, cells)):
        return cells
    texts -= absent
    marks = [mark for mark in spelling.decimal or ".," if all(map(_NUMBERS[mark].fullmatch, texts))]
    if not marks:
        return cells
    plain = _PLAIN[marks[0] if len(marks) == 1 else _settle(name, texts, spelling)]
    values = {text: _number(text.translate(plain)) for text in texts} | dict.fromkeys(absent)
    return [values[cell] if isinstance(cell, str) else cell for cell in cells]


def _number(text: str) -> int | float:
    return int(text) if len(text) <= MOST_DIGITS and text.lstrip("+-").isdigit() else float(text)


def _settle(name: str, texts: set[str], spelling: Spelling) -> str:
    """The decimal mark of a column that reads as numbers with either."""
    doubtful = min((text for text in texts if "." in text or "," in text), default=None)
    if doubtful is None:
        return "."
    if spelling.likely_decimal:
        return spelling.likely_decimal
    marks = {mark for mark in ".," if any(mark in text for text in texts)}
    if marks == {spelling.usual_decimal}:
        return marks.pop()
    point, comma = (_number(doubtful.translate(_PLAIN[mark])) for mark in ".,")
    raise LikelyError(
        f"`{name}` has {doubtful!r}, which is {point} with a decimal point and {comma} with a decimal "
        'comma. Say which with the option `decimal`, "." or ",".'
    )
