"""The joint profile of two parameters on a mesh that follows its ridge.

Where two estimates are strongly correlated, their region slips between the points of an even grid. So each
value of the first parameter gets its own stretch of the second.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from likely.diagnostics.likelihood import is_large, refined
from likely.inference.profile_grids import ProfileGrid
from likely.inference.profiles import profile_values

# A stretch reaches this far below its own top. The 99.9% region ends 6.9 below the highest.
_FALL = 8.0
# An even grid will do where every stretch spans this share of it.
_WIDE_ENOUGH = 0.3
# A stretch is narrowed with so many points, up to so many times. Each time it can shrink fivefold.
_PROBES, _ZOOMS = 11, 12
_POINTS, _POINTS_IF_LARGE = 25, 5


class Mesh(NamedTuple):
    """Each is (values of the first parameter, points of each stretch)."""

    first: np.ndarray
    second: np.ndarray
    loglik: np.ndarray


def mesh_of(grid: ProfileGrid) -> Mesh:
    link = grid.result.parameters.named(grid.names[1]).link
    with np.errstate(all="ignore"):
        first, second = np.meshgrid(*grid.values, indexing="ij")
        if is_large(grid.result):
            return _sheared(grid) or Mesh(first, second, grid.loglik)
        points, loglik = link.forward(second), grid.loglik
        for zoom in range(_ZOOMS):
            low, high = _stretches(points, loglik)
            if (np.abs(high - low) >= _WIDE_ENOUGH * np.ptp(points, axis=1)).all():
                if not zoom:
                    return Mesh(first, second, loglik)
                break
            points = np.linspace(low, high, _PROBES, axis=1)
            loglik = _evaluated(grid, grid.values[0], link.inverse(points)).loglik
        return _evaluated(grid, grid.values[0], link.inverse(np.linspace(low, high, _POINTS, axis=1)))


def _evaluated(grid: ProfileGrid, first: np.ndarray, second: np.ndarray) -> Mesh:
    first = np.broadcast_to(first[:, None], second.shape)
    values = np.column_stack([first.ravel(), second.ravel()])
    loglik = profile_values(grid.result, grid.names, values, likelihood=False)[0]
    return Mesh(first, second, loglik.reshape(second.shape))


def _stretches(points: np.ndarray, loglik: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ends of the part of each row that is within `_FALL` of its top."""
    loglik, rows = np.nan_to_num(loglik, nan=-np.inf, neginf=-np.inf), np.arange(len(points))
    # The root of the fall is about straight, so that neighbouring stretches get ends in line.
    root = np.nan_to_num(np.sqrt((loglik.max(axis=1, keepdims=True) - loglik) / _FALL), posinf=np.inf)
    ends = []
    for at, depth in ((points, root), (points[:, ::-1], root[:, ::-1])):
        inner = (depth <= 1).argmax(axis=1)
        outer = np.maximum(inner - 1, 0)
        share = (1 - depth[rows, inner]) / (depth[rows, outer] - depth[rows, inner])
        # A top that one point alone shows may lie anywhere between its neighbours.
        resolved = ((depth <= 1).sum(axis=1) > 2) & (share > 0) & (share < 1)
        ends.append(at[rows, inner] + np.where(resolved, share, 1.0) * (at[rows, outer] - at[rows, inner]))
    return ends[0], ends[1]


def _sheared(grid: ProfileGrid) -> Mesh | None:
    """In a large sample the covariance tells where the ridge is, and a spline fills in between few points."""
    result, parameters = grid.result, grid.result.parameters
    positions = [parameters.position(name) for name in grid.names]
    links = [parameters.reported[i].link for i in positions]
    centre, factor = parameters.linked(result.theta[None])[0, positions], result.linked_factor[positions]
    slope = factor[0] @ factor[1] / (factor[0] @ factor[0])
    reach = np.sqrt(2 * _FALL) * np.linalg.norm(factor[1] - slope * factor[0])
    if 2 * reach >= _WIDE_ENOUGH * np.ptp(links[1].forward(grid.values[1])):
        return None
    least, most = links[0].forward(grid.values[0][[0, -1]])
    along = np.linspace(least, most, _POINTS_IF_LARGE)
    across = centre[1] + slope * (along - centre[0])[:, None] + np.linspace(-reach, reach, _POINTS_IF_LARGE)
    loglik = _evaluated(grid, links[0].inverse(along), links[1].inverse(across)).loglik
    first = refined(np.broadcast_to(along[:, None], across.shape))
    return Mesh(links[0].inverse(first), links[1].inverse(refined(across)), refined(loglik))
