"""Intervals and p-values that hold for several quantities together."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy import special

from likely.inference.hypotheses import REDUNDANT
from likely.inference.methods import Method
from likely.inference.references import Confidence, FRatio

ADJUSTMENTS = ("simultaneous", "holm")
# Directions over which the largest statistic is averaged, and the bins in which they are kept. Together they
# give a p-value to about 1e-4 for a few groups, and to 1% of itself for a hundred.
_DIRECTIONS, _BINS = 2**15, 512


class Together(Protocol):
    """All the quantities, unadjusted."""

    @property
    def count(self) -> int:
        """Of those that the data determine."""
        ...

    @property
    def largest(self) -> LargestOfMany: ...

    def typical_df(self, method: Method) -> float: ...

    def pvalues(self, method: Method) -> np.ndarray: ...


class LargestOfMany:
    """The largest of some correlated t statistics (Genz and Bretz 2009, in spherical coordinates).

    They are a radius, whose square is a multiple of F, times a direction. So only directions are sampled.
    """

    def __init__(self, spread: np.ndarray) -> None:
        from scipy.stats import qmc

        lengths = np.linalg.norm(spread, axis=1)
        units = spread[lengths > 0] / lengths[lengths > 0, None]
        axes, sizes, _ = (
            np.linalg.svd(units, full_matrices=False) if len(units) else (np.eye(1), np.ones(1), None)
        )
        loads = (axes * sizes)[:, sizes > REDUNDANT]
        self.count, self.rank = loads.shape
        directions = special.ndtri(qmc.Sobol(self.rank, rng=0).random(_DIRECTIONS))
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
        blocks = (some @ loads.T for some in np.array_split(directions, 1 + self.count // 64))
        ups, downs = np.hstack([(block.max(axis=1), -block.min(axis=1)) for block in blocks])
        self._reach = {
            2: np.sort(np.maximum(ups, downs)).reshape(_BINS, -1).mean(axis=1),
            1: np.sort(np.r_[ups, downs]).reshape(_BINS, -1).mean(axis=1).clip(1e-9),
        }

    def chance(self, alone: np.ndarray, df: float, sides: int) -> np.ndarray:
        """That some statistic is as far out as each has the chance `alone` of being."""
        squares = special.stdtrit(df, np.minimum(alone / sides, 0.5))[..., None] ** 2
        together = FRatio(self.rank, df).pvalue(squares / self._reach[sides] ** 2).mean(axis=-1)
        return np.clip(together, alone, np.minimum(self.count * alone, 1.0))

    def chance_alone(self, together: float, df: float, sides: int) -> float:
        low, high = together / self.count, together
        for _ in range(40):
            middle = (low * high) ** 0.5
            low, high = (
                (middle, high) if self.chance(np.array(middle), df, sides) < together else (low, middle)
            )
        return high


@dataclass(frozen=True, eq=False)
class Adjustment:
    """For the quantities at `positions` of a `family`: by default all. Holm's intervals are Bonferroni's."""

    kind: str
    family: Together
    positions: np.ndarray | None = None
    same_nulls: bool = True  # whether they are still tested against the family's own values

    @property
    def count(self) -> int:
        return self.family.count

    def confidence(self, together: Confidence, method: Method) -> Confidence:
        """That which each interval needs."""
        alpha = 1 - together.level
        if self.kind == "holm" or not self.count:
            return Confidence(1 - alpha / max(self.count, 1), together.side)
        sides = 2 if together.side == "both" else 1
        return Confidence(
            1 - self.family.largest.chance_alone(alpha, self.family.typical_df(method), sides), together.side
        )

    def pvalues(self, own: Callable[[], np.ndarray], method: Method) -> np.ndarray:
        if self.kind != "holm":
            return self.family.largest.chance(own(), self.family.typical_df(method), 2)
        if not self.same_nulls:
            return np.minimum(self.count * own(), 1.0)
        alone = self.family.pvalues(method)
        order, adjusted = np.argsort(alone), np.empty(len(alone))
        adjusted[order] = np.maximum.accumulate(
            alone[order] * (np.isfinite(alone).sum() - np.arange(len(alone)))
        )
        return np.minimum(adjusted, 1.0)[... if self.positions is None else self.positions]
