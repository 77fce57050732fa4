"""Telling a column of labels from text that was meant as numbers, dates or identifiers."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter

import numpy as np

from likely.errors import LikelyError
from likely.syntax.tokens import quote
from likely.tables.column import Column
from likely.tables.dates import DATE
from likely.tables.levels import NUMBER, WHOLE
from likely.tables.wording import row_name

# Also with a currency or percent sign, a decimal comma or grouped thousands.
_DRESSED_NUMBER = re.compile(
    r"\s*[-+\u2212(]?[$€£¥]? ?[-+]?[.,]?\d[\d.,'\u2019\s]{0,40}([eE][-+]?\d+)?[%$€£)*]?\s*"
)
_MEASUREMENT = re.compile(r"\s*[-+]?\d[\d.,]{0,20} ?(\D{1,8})")
_WITH_A_SIGN = re.compile(
    r"[-+\u2212(]?(?:([A-Z]{0,3}[$€£¥]|[A-Z]{3}) ?-?[\d.,]+|[\d.,]+ ?([^\d\s.,()\"]{1,8}))\)?"
)
# Doses such as "5 mg" make a fair factor. Past this many values they are measurements.
_MOST_DOSES = 12


def _present(column: Column) -> np.ndarray:
    return np.ones(len(column.values), bool) if column.missing is None else ~column.missing


def text_error(column: Column, fix: str = "") -> LikelyError:
    """The error for text where numbers are needed. `column` has all the table's rows."""
    levels, present = [str(level) for level in column.levels or ()], _present(column)
    signs = Counter(match[1] or match[2] for match in map(_WITH_A_SIGN.fullmatch, levels) if match)
    for sign, count in signs.most_common(1):
        if 2 * count > len(levels):
            fix = f' To read a file without this sign, give strip="{sign}".{fix}'
    # Blame a plain word before a number that only has an unusual spelling.
    for pattern in (_DRESSED_NUMBER, NUMBER):
        stray = np.array([not pattern.fullmatch(level) for level in levels])[column.values] & present
        if stray.any():
            i = int(stray.argmax())
            return LikelyError(
                f"`{column.name}` has the text {levels[column.values[i]][:60]!r} in {row_name(None, i)}, "
                f"where a number is needed. Correct it, or leave it empty to mark it as missing.{fix}"
            )
    i = int(present.argmax())
    return LikelyError(
        f"`{column.name}` holds its numbers as text, such as {levels[column.values[i]]!r} in "
        f"{row_name(None, i)}. Convert the column to numbers.{fix}"
    )


def check_factor(column: Column) -> str | None:
    """Refuse text that is unlikely to be meant as a factor; return a note where there is some doubt.

    `column` has all the table's rows: a stray word makes it text even from a row that is dropped.
    """
    name, quoted = column.name, quote(column.name)
    codes = column.values if column.missing is None else column.values[~column.missing]
    counts = np.bincount(codes, minlength=len(column.levels or ()))
    levels = [level for level, count in zip(column.levels or (), counts.tolist()) if count]
    counts = counts[counts > 0]
    fix = f" If its values are categories, write `C({quoted})`."
    if 2 * sum(bool(DATE.fullmatch(level)) for level in levels) > len(levels):
        raise LikelyError(
            f"`{name}` holds dates, such as {levels[0]!r}. For a trend, write `days({quoted})`.{fix}"
        )
    if all(WHOLE.fullmatch(level) for level in levels):
        return f"`{name}` holds whole numbers as text, so it is a factor of {len(levels):,} levels."
    if _looks_numeric(levels, counts):
        raise text_error(column, fix)
    if len(levels) >= 30 and len(levels) > 0.9 * len(codes):
        raise LikelyError(
            f"`{name}` has {len(levels):,} different values in {len(codes):,} rows, as an ID column has, and "
            f"each would get a coefficient. Leave it out.{fix}"
        )
    spellings: dict[str, str] = {}
    for level in levels:
        other = spellings.setdefault(essence(level), level)
        if other != level:
            raise LikelyError(
                f"`{name}` has both {other!r} and {level!r}, which look like one level spelled in two ways. "
                f"Spell them alike or, if they are different levels, write `C({quoted})`."
            )
    return None


def _looks_numeric(levels: list[str], counts: np.ndarray) -> bool:
    numeric = np.array([bool(_DRESSED_NUMBER.fullmatch(level)) for level in levels])
    if 2 * numeric.sum() > len(levels) or 2 * counts[numeric].sum() >= counts.sum():
        return True
    # Values below a detection limit may well outnumber the measured ones.
    if numeric.any() and any(level.lstrip().startswith(tuple("<>≤≥")) for level in levels):
        return True
    units = [match[1] for match in map(_MEASUREMENT.fullmatch, levels) if match]
    return len(units) > max(_MOST_DOSES, len(levels) / 2) and len(set(units)) <= 2


def essence(level: str) -> str:
    """What is left of a label without the slips of typing it."""
    word = " ".join(unicodedata.normalize("NFKC", level).split()).rstrip(".") or level
    # In short codes, such as the genotypes Aa and aa, letter case has a meaning.
    return word.casefold() if len(word) > 2 or word.casefold() == "no" else word
