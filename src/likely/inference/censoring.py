"""Censoring other responses as the real ones were censored."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from likely.errors import LikelyError
from likely.families.parts import Support
from likely.inference.rounding import Rounding
from likely.types import Numbers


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
    def of(cls, own: np.ndarray, seen: np.ndarray, weights: np.ndarray) -> _OneSided:
        censored = ~np.isnan(own) & (weights > 0)
        times, codes = np.unique(own[censored], return_inverse=True)
        # A value that ties with a censoring time counts as coming first.
        order = np.argsort(seen)
        beyond = np.r_[np.cumsum(weights[order][::-1])[::-1], 0.0]
        later = beyond[np.searchsorted(seen[order], times, side="right")]
        with np.errstate(divide="ignore"):
            hazard = np.cumsum(np.log1p(np.bincount(codes, weights[censored]) / later))
        return cls(own, times, hazard, np.r_[0.0, hazard][np.searchsorted(times, seen)])

    def after(self, further_hazard: Numbers) -> np.ndarray:
        found = np.r_[self.times, np.inf][np.searchsorted(self.hazard, self.so_far + further_hazard)]
        return np.where(np.isnan(self.own), found, self.own)

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
        return self.after(rng.standard_exponential(shape))


class UnknownScheme(LikelyError):
    """The rows do not show how other responses would have been censored."""


class Censoring:
    """The scheme behind one set's response columns: rounding, common bins, one inspection of each row, or
    censoring on one side or both."""

    def __init__(self, columns: Mapping[str, np.ndarray], support: Support) -> None:
        y = columns["y"][0]
        weights = columns["weight"][0] if "weight" in columns else np.ones(len(y))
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
                raise UnknownScheme(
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
            self.right = _OneSided.of(above, np.nan_to_num(seen, nan=-np.inf), weights)
        if "below" in columns:
            self.left = _OneSided.of(-below, np.nan_to_num(-seen, nan=-np.inf), weights)

    @property
    def typical_window(self) -> tuple[Numbers, Numbers]:
        """Between these ends each row's value would be seen, if censored at its median time."""
        floor = -np.inf if self.left is None else -self.left.after(math.log(2))
        return floor, np.inf if self.right is None else self.right.after(math.log(2))

    def cells_of(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """Where no value is seen as it is: the ends, perhaps infinite, between which each would be put."""
        if self.rounding is not None:
            lower, upper = self.rounding.cells_of(y)
            return np.where(lower < self.lowest, -np.inf, lower), upper
        if (at := self.inspections) is not None:
            return np.where(y > at, at, -np.inf), np.where(y > at, np.inf, at)
        if self.edges is not None:
            edges, position = np.r_[-np.inf, self.edges, np.inf], np.searchsorted(self.edges, y)
            return edges[position], edges[position + 1]
        return None

    def apply(self, y: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
        if (cells := self.cells_of(y)) is not None:
            return columns_between(*cells)
        columns, hidden = {}, np.zeros(y.shape, bool)
        if self.right is not None:
            stop = self.right.draw(rng, y.shape)
            columns["above"], hidden = np.where(y > stop, stop, np.nan), y > stop
        if self.left is not None:
            floor = -self.left.draw(rng, y.shape)
            columns["below"], hidden = np.where((y <= floor) & ~hidden, floor, np.nan), hidden | (y <= floor)
        return columns | {"y": np.where(hidden, np.nan, y)}


def columns_between(lower: np.ndarray, upper: np.ndarray) -> dict[str, np.ndarray]:
    """The columns of rows that say lower < Y <= upper, or where the two are equal, that Y is that."""
    no_lower, no_upper, exact = lower == -np.inf, upper == np.inf, lower == upper
    no_lower, no_upper, inner = no_lower & ~exact, no_upper & ~exact, ~(no_lower | no_upper | exact)
    kinds = {
        "above": (no_upper, lower),
        "below": (no_lower, upper),
        "from": (inner, lower),
        "to": (inner, upper),
    }
    columns = {name: np.where(rows, end, np.nan) for name, (rows, end) in kinds.items() if rows.any()}
    return {"y": np.where(exact, lower, np.nan), **columns}
