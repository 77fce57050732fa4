"""Records of arrays with one entry for each member of a batch."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Self

import numpy as np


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
