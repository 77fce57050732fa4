"""Censoring simulated responses as the real ones were censored."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..errors import LikelyError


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
    """The scheme behind one set's response columns: one-sided, two-sided, or rounding into common bins."""

    def __init__(self, columns: Mapping[str, np.ndarray]) -> None:
        y = columns["y"][0]
        above, below, lower, upper = (
            columns.get(name, np.nan * y[None])[0] for name in ("above", "below", "from", "to")
        )
        self.edges = self.right = self.left = None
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
                    "new data cannot be censored like them. Resample the rows instead: "
                    'fit.bootstrap(method="rows").'
                )
            return
        seen = np.fmax(np.fmax(y, above), below)
        if "above" in columns and not np.isnan(above).all():
            self.right = _OneSided.of(above, np.nan_to_num(seen, nan=-np.inf))
        if "below" in columns:
            self.left = _OneSided.of(-below, np.nan_to_num(-seen, nan=-np.inf))

    def apply(self, y: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
        nowhere = np.full(y.shape, np.nan)
        if self.edges is not None:
            edges = np.r_[np.nan, self.edges, np.nan]
            position = np.searchsorted(self.edges, y)
            lower, upper = edges[position], edges[position + 1]
            inner = ~np.isnan(lower + upper)
            outer = {
                "above": np.where(np.isnan(upper), lower, np.nan),
                "below": np.where(np.isnan(lower), upper, np.nan),
            }
            return {
                "y": nowhere,
                "from": np.where(inner, lower, np.nan),
                "to": np.where(inner, upper, np.nan),
            } | outer
        columns, hidden = {}, np.zeros(y.shape, bool)
        if self.right is not None:
            stop = self.right.draw(rng, y.shape)
            columns["above"], hidden = np.where(y > stop, stop, np.nan), y > stop
        if self.left is not None:
            floor = -self.left.draw(rng, y.shape)
            columns["below"], hidden = np.where((y <= floor) & ~hidden, floor, np.nan), hidden | (y <= floor)
        return columns | {"y": np.where(hidden, np.nan, y)}
