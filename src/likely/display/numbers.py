"""Numbers as text. NaN is an empty cell."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable


def _exponent(value: float) -> int:
    return math.floor(math.log10(abs(value)))


def _to_place(value: float, place: int) -> str:
    """Rounded to a multiple of 10 ** place."""
    size = max(_exponent(value), place) if value else place + 2
    if size >= -5 and place >= -17 and (size < 7 or place <= 0):
        return f"{value:z.{max(-place, 0)}f}"
    return f"{value:.{size - place}e}" if value else "0"


def number(value: float, digits: int = 4) -> str:
    """To a number of significant digits, but never with fewer than its whole part has, up to millions."""
    if not math.isfinite(value):
        return "" if math.isnan(value) else str(float(value))
    return _to_place(value, _exponent(float(f"{value:.{digits - 1}e}")) - digits + 1) if value else "0"


def exact(value: float) -> str:
    """A number that the user chose, or a count."""
    if math.isnan(value):
        return ""
    return f"{int(value):,}" if float(value).is_integer() and abs(value) < 1e15 else f"{value:.10g}"


def measured(value: float, error: float, least: int = 0) -> str:
    """To the third digit of `error`, and to at least `least` significant digits."""
    if not (math.isfinite(value) and 0 < error < math.inf):
        return f"{value:z.6g}" if math.isfinite(value) else number(value)
    place = _exponent(float(f"{error:.2e}")) - 2
    if value:
        place = max(min(place, _exponent(value) - least + 1) if least else place, _exponent(value) - 15)
    return _to_place(value, place)


def decimals(value: float, places: int = 2) -> str:
    """For log-likelihoods and criteria, of which only differences matter."""
    return f"{value:z.{places}f}" if abs(value) < 1e13 else number(value, 6)


def pvalue(value: float) -> str:
    if 0 <= value < 1e-4:
        return "<0.0001"
    return decimals(value, 4)


def p_clause(value: float) -> str:
    return "p < 0.0001" if value < 1e-4 else f"p = {number(value, 2)}"


def percent(share: float) -> str:
    """A level, such as 95% or 99.9%."""
    return f"{100 * share:.10g}%"


def aligned(cells: Iterable[str]) -> list[str]:
    """Padded to one width, with the decimal points in line."""
    parts = [(cell[: (end := _whole_part(cell))], cell[end:]) for cell in cells]
    left, right = (max((len(part[side]) for part in parts), default=0) for side in (0, 1))
    return [whole.rjust(left) + rest.ljust(right) for whole, rest in parts]


def _whole_part(cell: str) -> int:
    found = re.search(r"\.|(?<=\d)e", cell)
    return found.start() if found else len(cell)


def degrees_of_freedom(value: float) -> str:
    return exact(round(value, 1 if value < 1000 else 0)) if math.isfinite(value) else ""
