"""What goes with a profile likelihood curve."""

from __future__ import annotations

import numpy as np

from ..profiles import ProfileGrid, fall_for, profile_intervals
from ..result import Result, checked_level

_DRAWING_WORK = 3e4


def interval_ends(grid: ProfileGrid, level: float) -> np.ndarray:
    """The lower ends, then the upper ends, of each parameter's own profile interval."""
    level, result = checked_level(level), grid.result
    positions = [result.parameters.position(name) for name in grid.names]
    return profile_intervals(result, positions, lambda df: float(fall_for(level, df))).T


def can_draw_profiles(result: Result) -> bool:
    """Whether a thousand constrained fits come at once. A robust fit distrusts its likelihood."""
    if result.source is None or result.sandwich is not None:
        return False
    stored = result.source.solved[0].stored
    return not stored.differenced and stored.cost * len(result.free) <= _DRAWING_WORK
