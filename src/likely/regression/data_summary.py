"""Counts and digests of a set of rows. Those of consecutive parts add up to those of the whole."""

from __future__ import annotations

import zlib
from typing import NamedTuple

import numpy as np

from likely.regression.regression import Regression
from likely.regression.rows import COUNTED, STATED, Rows

_BASE, _MIXER, _MODULUS = 0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 2**64


def digest(values: np.ndarray, salt: int = 0) -> int:
    """A polynomial in the values' scrambled bits, so it depends on their order. NaN adds nothing."""
    values = np.ravel(values) + 0.0  # makes one value of 0.0 and -0.0
    bits = values.view(np.uint64) + np.uint64(salt)
    for _ in range(2):
        bits ^= bits >> np.uint64(31)
        bits *= np.uint64(_MIXER)
    bits[np.isnan(values)] = 0
    return int(bits @ np.full(len(bits), _BASE, np.uint64).cumprod())


class DataSummary(NamedTuple):
    """`right`, `left` and `interval` count censored rows. `values` and `weights` are digests."""

    used: int
    right: int
    left: int
    interval: int
    zeros: int
    observations: float
    values: int
    weights: int

    @classmethod
    def of(cls, model: Regression, rows: Rows) -> DataSummary:
        if COUNTED in rows.columns:
            rows = rows.at(np.flatnonzero(rows.columns[COUNTED][0]))
        columns = rows.columns
        response = [name for name in columns if name in ("y", *STATED) or name.startswith("y[")]
        ends = (columns.get(name, np.nan) for name in ("above", "below", "from"))
        right, left, interval = (int(np.count_nonzero(~np.isnan(end))) for end in ends)
        return cls(
            rows.length,
            right,
            left,
            interval,
            int(np.count_nonzero(columns.get("y", 1.0) == 0)),
            float(rows.total(rows.observations(model))[0]),
            sum(digest(columns[name], zlib.crc32(name.encode())) for name in response) % _MODULUS,
            0 if rows.weights is None else digest(rows.weights - 1),
        )

    def plus(self, later: DataSummary) -> DataSummary:
        shift = pow(_BASE, self.used, _MODULUS)
        digests = ((mine + shift * theirs) % _MODULUS for mine, theirs in zip(self[-2:], later[-2:]))
        return DataSummary(*(mine + theirs for mine, theirs in zip(self[:-2], later[:-2])), *digests)  # type: ignore[arg-type]
