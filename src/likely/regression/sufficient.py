"""A long sample as a few weighted rows with the same likelihood. Its sums are then taken only once."""

from __future__ import annotations

import numpy as np

from likely.families import Family
from likely.kernels import map_blocks
from likely.regression.rows import Rows
from likely.tables.spacing import evenly_spaced

# A shorter sample gains nothing. A block's temporaries stay in the cache.
_LONG, _BLOCK = 5000, 65_536


def condensed(family: Family, rows: Rows) -> Rows:
    """The rows as they are, unless the family has sufficient statistics that fewer rows share."""
    if family.support.discrete:
        return rows.tallied()
    is_plain = not (rows.matrices or rows.groupings or rows.columns.keys() - {"y", "weight"})
    # A subclass may have another density, so it does not inherit the statistics.
    if rows.sets > 1 or rows.length < _LONG or not is_plain or "statistics" not in vars(type(family)):
        return rows
    y, weights = rows.columns["y"][0], rows.weights
    centre = float(np.median(y[evenly_spaced(len(y), 101)]))

    def sums(first: int) -> list[float]:
        block = slice(first, first + _BLOCK)
        with np.errstate(all="ignore"):
            statistics = family.statistics(y[block], centre)
            return [(each if weights is None else each * weights[0, block]).sum() for each in statistics]

    total = rows.total()[0]
    with np.errstate(all="ignore"):
        means = np.sum(map_blocks(sums, range(0, len(y), _BLOCK)), axis=0) / total
        values = family.stand_ins(centre, *means)
    if values is None or not np.isfinite(values).all():
        return rows
    return Rows(1, len(values), {"y": values[None], "weight": np.full((1, len(values)), total / len(values))})
