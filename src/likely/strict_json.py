"""Strict JSON, which has no NaN and no infinity: NaN is null, and the infinities are "inf" and "-inf"."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

# Parsed JSON has no static shape, so each reader checks what it takes.
JsonObject = dict[str, Any]


def json_values(value: object) -> Any:
    """Numbers, arrays, lists and mappings as JSON values. Keys, and objects that JSON lacks, become text."""
    if isinstance(value, np.ndarray | np.generic):
        plain = value.dtype.kind in "biu" or (value.dtype.kind == "f" and np.isfinite(value).all())
        return value.tolist() if plain else json_values(value.tolist())
    if isinstance(value, float):
        return value if math.isfinite(value) else None if math.isnan(value) else str(value)
    if isinstance(value, Mapping):
        return {str(key): json_values(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_values(item) for item in value]
    return value if value is None or isinstance(value, int | str) else str(value)


def spelled(values: ArrayLike) -> object:
    """A number or an array, as floats."""
    return json_values(np.asarray(values, np.float64))


def read_array(saved: object) -> np.ndarray:
    return np.array(saved, np.float64)


def read_number(saved: float | str | None) -> float:
    return np.nan if saved is None else float(saved)
