"""What the weights of rows are."""

from __future__ import annotations

import numpy as np

from likely.errors import LikelyError
from likely.tables.column import Column
from likely.tables.selection import Selection
from likely.tables.table import Table
from likely.tables.wording import counted

WEIGHTINGS = ("frequency", "precision", "sampling")
CHOICES = (
    'weighting="frequency" if weight 2 equals a repeated row, weighting="precision" if a row is a mean of '
    'that many or its variance is divided by it, or weighting="sampling" if it stands for that many of a '
    "population"
)


def checked_weights(table: Table, weights: Column, weighting: str | None) -> np.ndarray:
    """Whole numbers may go without a `weighting`, as frequencies."""
    rows = Selection(table)
    values = rows.numbers(weights)
    if (negative := values < 0).any():
        raise LikelyError(
            f"`{weights.name}` has {counted(int(negative.sum()), 'negative value')}, first in "
            f"{rows.first(negative)}; weights of any kind (frequency, precision or sampling) are from "
            "zero up.",
            column=weights.name,
        )
    if weighting is None and (fractional := values % 1 > 0).any():
        raise LikelyError(
            f"`{weights.name}` has values that are not whole, first in {rows.first(fractional)}, so it is "
            "not clear what they are.",
            f"Give {CHOICES}.",
            column=weights.name,
        )
    return values


def multipliers(weights: np.ndarray | None, weighting: str | None) -> np.ndarray | None:
    """How much each of the usable rows counts for in the log-likelihood. A sample counts for its own size."""
    if weights is None or weighting == "precision":
        return None
    return weights / weights.mean() if weighting == "sampling" and len(weights) else weights
