"""Choosing rows that can stand for a whole table."""

import numpy as np


def evenly_spaced(total: int, wanted: int) -> np.ndarray:
    """Positions from all over a table that may be sorted or periodic: one from each of `wanted` stretches."""
    if wanted >= total:
        return np.arange(total)
    steps = np.arange(wanted)
    return ((steps + (steps * 0.6180339887498949) % 1) * (total / wanted)).astype(np.intp)
