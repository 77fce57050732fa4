"""Phrases that many messages share."""

from __future__ import annotations

import numpy as np


def row_name(kept: np.ndarray | None, i: int) -> str:
    """Rows count from 1, in the order of the user's table, whatever its index says."""
    return f"row {(int(i) if kept is None else int(kept[i])) + 1}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
