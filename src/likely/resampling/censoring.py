"""Censoring simulated responses as the real ones were censored."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from likely.errors import LikelyError
from likely.families.parts import Support
from likely.inference.rounding import Rounding


@dataclass(frozen=True)
class _OneSided:
    """Censoring on the right, by the conditional bootstrap (Davison and Hinkley 1997, section 3.5).

    A censored row keeps its own censoring time. Any other row's was later than its value, and is drawn from
    the Kaplan-Meier estimate of the censoring times, given that.
    """

    own: np.ndarray
    times: np.ndarray
    hazard: np.ndarray  # cumulative, at `times`
    so_far: np.ndarray  # the cumulative hazard that each row is known to have passed

    @classmethod
    def of(cls, own: np.ndarray, seen: np.ndarray) -> _OneSided:
        times, counts = np.unique(own[~np.isnan(own)], return_counts=True)
        # A value that ties with a censoring time counts as coming first.
        later = len(seen) - np.searchsorted(np.sort(seen), times, side="right")
        with np.errstate(divide="ignore"):
            hazard = np.cumsum(np.log1p(counts / later))
        return cls(own, times, hazard, np.r_[0.0, hazard][np.searchsorted(times, seen)])

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        drawn = np.r_[self.times, np.inf][
            np.searchsorted(self.hazard, self.so_far + rng.standard_exponential(shape))
        ]
        return np.where(np.isnan(self.own), drawn, self.own)


class Censoring:
    """The scheme behind one set's response columns: rounding, common bins, one inspection of each row, or
    censoring on one side or both."""

    def __init__(self, columns: Mapping[str, np.ndarray], support: Support) -> None:
        y = columns["y"][0]
        above, below, lower, upper = (
            columns.get(name, np.nan * y[None])[0] for name in ("above", "below", "from", "to")
        )
        self.edges = self.inspections = self.right = self.left = None
        self.rounding, self.lowest = None if support.discrete else Rounding.of(columns), support.lower
        if self.rounding is not None:
            return
        if "to" in columns:
            ends = np.r_[above, below, lower, upper]
            self.edges, binned = np.unique(ends[~np.isnan(ends)]), ~np.isnan(upper)
            single = (
                np.searchsorted(self.edges, upper[binned]) - np.searchsorted(self.edges, lower[binned]) == 1
            )
            if not (
                single.all()
                and np.isnan(y).all()
                and not (above < self.edges[-1]).any()
                and not (below > self.edges[0]).any()
            ):
                raise LikelyError(
                    "These intervals overlap, and do not say when each row would have been inspected, so "
                    "new data cannot be censored like them.",
                    'Resample the rows instead: fit.bootstrap(method="rows").',
                )
            return
        seen = np.fmax(np.fmax(y, above), below)
        if np.isnan(y).all():  # all that is known of any row is which side of its inspection it fell
            self.inspections = seen
            return
        if "above" in columns and not np.isnan(above).all():
            self.right = _OneSided.of(above, np.nan_to_num(seen, nan=-np.inf))
        if "below" in columns:
            self.left = _OneSided.of(-below, np.nan_to_num(-seen, nan=-np.inf))

    def apply(self, y: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
        if self.rounding is not None:
            lower, upper = self.rounding.cells_of(y)
            return _between(np.where(lower < self.lowest, np.nan, lower), upper)
        if (at := self.inspections) is not None:
            return _between(np.where(y > at, at, np.nan), np.where(y > at, np.nan, at))
        if self.edges is not None:
            edges = np.r_[np.nan, self.edges, np.nan]
            position = np.searchsorted(self.edges, y)
            return _between(edges[position], edges[position + 1])
        columns, hidden = {}, np.zeros(y.shape, bool)
        if self.right is not None:
            stop = self.right.draw(rng, y.shape)
            columns["above"], hidden = np.where(y > stop, stop, np.nan), y > stop
        if self.left is not None:
            floor = -self.left.draw(rng, y.shape)
            columns["below"], hidden = np.where((y <= floor) & ~hidden, floor, np.nan), hidden | (y <= floor)
        return columns | {"y": np.where(hidden, np.nan, y)}


def _between(lower: np.ndarray, upper: np.ndarray) -> dict[str, np.ndarray]:
    """The columns of rows that say lower < Y <= upper, where NaN is an open end."""
    no_lower, no_upper = np.isnan(lower), np.isnan(upper)
    inner = ~(no_lower | no_upper)
    kinds = {
        "above": (no_upper, lower),
        "below": (no_lower, upper),
        "from": (inner, lower),
        "to": (inner, upper),
    }
    columns = {name: np.where(rows, end, np.nan) for name, (rows, end) in kinds.items() if rows.any()}
    return {"y": np.full(lower.shape, np.nan), **columns}
