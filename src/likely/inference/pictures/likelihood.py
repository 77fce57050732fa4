"""What goes with a profile likelihood curve."""

from __future__ import annotations

import numpy as np

from ..profiles import ProfileGrid, fall_for, profile_intervals
from ..result import checked_level


def interval_ends(grid: ProfileGrid, level: float) -> np.ndarray:
    """The lower ends, then the upper ends, of each parameter's own profile interval."""
    level, result = checked_level(level), grid.result
    positions = [result.parameters.position(name) for name in grid.names]
    return profile_intervals(result, positions, lambda df: float(fall_for(level, df))).T
