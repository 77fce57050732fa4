"""The rows of a table for which a condition in the formula language holds."""

from __future__ import annotations

import re

import numpy as np

from likely.errors import LikelyError, listed, warn
from likely.formula.evaluate import Evaluator
from likely.formula.expression import Expression, parse_expression
from likely.syntax.tokens import brief
from likely.tables.table import Table
from likely.tables.wording import counted, row_name

_EXAMPLE = """Write a condition such as (age >= 18) & (sex == "F"), with | for or and ~ for not."""
_QUOTED = re.compile(r"""`[^`]*`|"[^"]*"|'[^']*'""")
_NOT_OURS = re.compile(r"\b(and|or|not|in|is)\b|(?<![=!<>])=(?!=)|&&|\|\|")


def rows_where(table: Table, text: str, missing: str = "drop") -> np.ndarray:
    """Their positions. A row that misses a column of the condition is dropped, or refused."""
    condition, known = _parsed(text), np.ones(table.n_rows, bool)
    for name in condition.columns:
        if (gaps := table.column(name).missing) is not None:
            known &= ~gaps
    if not known.all():
        cause = (
            f"`{brief(text)}` cannot be told for {counted(int((~known).sum()), 'row')} with a missing value "
            f"in {listed(condition.columns)}, first in {row_name(None, int(known.argmin()))}."
        )
        if missing == "raise":
            raise LikelyError(cause)
        warn(f"{cause} Such rows are left out.")
    positions = np.flatnonzero(known)
    holds = Evaluator(table, None if known.all() else positions).single(condition)
    if holds.levels is not None or not holds.is_true_or_false():
        raise LikelyError(f"`{brief(text)}` is not true or false in each row.", _EXAMPLE)
    if not holds.values.any():
        raise LikelyError(f"`{brief(text)}` holds in none of the {table.n_rows:,} rows.")
    return positions[holds.values.astype(bool)]


def _parsed(text: str) -> Expression:
    try:
        return parse_expression(text.strip())
    except LikelyError:
        if text.strip() and not _NOT_OURS.search(_QUOTED.sub("", text)):
            raise
        raise LikelyError(f"Cannot read the condition `{brief(text)}`.", _EXAMPLE) from None
