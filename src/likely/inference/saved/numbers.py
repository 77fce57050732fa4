"""Numbers in strict JSON, which has no NaN and no infinity."""

from __future__ import annotations

from typing import Any

import numpy as np


def spelled(values: Any) -> Any:
    """A number or an array as floats in lists, with null for NaN, and "inf" and "-inf"."""
    numbers = np.asarray(values, np.float64)
    if np.isfinite(numbers).all():
        return numbers.tolist()
    words = numbers.astype(object)
    words[np.isnan(numbers)], words[numbers == np.inf], words[numbers == -np.inf] = None, "inf", "-inf"
    return words.tolist()


def array(saved: Any) -> np.ndarray:
    return np.array(saved, np.float64)


def number(saved: Any) -> float:
    return np.nan if saved is None else float(saved)
