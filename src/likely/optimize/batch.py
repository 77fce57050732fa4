"""Records of arrays with one entry for each member of a batch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
from numpy.typing import ArrayLike


@dataclass
class Batch:
    """Arrays that all have one entry per member."""

    def take(self, which: np.ndarray) -> Self:
        return type(self)(*(array[which] for array in vars(self).values()))

    def put(self, which: np.ndarray, other: Self) -> None:
        for name, array in vars(self).items():
            array[which] = getattr(other, name)

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        return cls(*(np.concatenate([getattr(part, f.name) for part in parts]) for f in fields(cls)))


def first_that_holds(cases: Sequence[tuple[ArrayLike, np.ndarray | float]], otherwise: float) -> np.ndarray:
    """For each member, the value of the first case whose condition it meets."""
    return np.select(
        [np.asarray(condition) for condition, _ in cases], [value for _, value in cases], otherwise
    )
