"""The rows that a subsample must not be left to meet by chance."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from likely.formula.frame import Design, Indicators
from likely.tables.spacing import evenly_spaced

SMALLEST_SUBSAMPLE = 2048
# A subsample has about this many rows of each level, or all that there are.
_ROWS_OF_A_LEVEL = 32


class RareRows(NamedTuple):
    """Distinct `positions`, and the least `chance` that each should have of being in a subsample."""

    positions: np.ndarray
    chance: np.ndarray

    @classmethod
    def joined(cls, parts: Iterable[RareRows]) -> RareRows | None:
        if not (found := [part for part in parts if len(part.positions)]):
            return None
        positions, chance = map(np.concatenate, zip(*found))
        largest = np.zeros(positions.max() + 1)
        np.maximum.at(largest, positions, chance)
        return cls(distinct := np.flatnonzero(largest), largest[distinct])


def rare_rows(designs: Iterable[Design], length: int) -> RareRows | None:
    """The rows of rare levels, the baseline included, and those in which a nearly constant column differs."""
    if length <= SMALLEST_SUBSAMPLE:
        return None
    found, some = [], evenly_spaced(length, 256)
    for block in (block for design in designs for block in design.blocks):
        if isinstance(block, Indicators):
            found.append(_of_levels(block.codes + 1))
        elif np.count_nonzero(block[some] != (usual := np.median(block[some]))) < len(some) / 16:
            found.append(_of_levels((block != usual).view(np.int8)))
    return RareRows.joined(found)


def _of_levels(codes: np.ndarray) -> RareRows:
    counts = np.bincount(codes)
    chance = np.minimum(_ROWS_OF_A_LEVEL / np.maximum(counts, 1), 1.0)
    rare = (counts > 0) & (chance > SMALLEST_SUBSAMPLE / len(codes))
    positions = np.flatnonzero(rare[codes]) if rare.any() else np.zeros(0, int)
    return RareRows(positions, chance[codes[positions]])
