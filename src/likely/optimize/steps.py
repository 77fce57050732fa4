"""Which way to step from a batch of points. Everything here is in standardised units."""

from __future__ import annotations

import numpy as np

from likely.optimize.objective import apply
from likely.optimize.tolerances import SINGULAR, WELL_CONDITIONED


def newton_step(
    gradient: np.ndarray, information: np.ndarray, radius: np.ndarray, least_pivot: float = WELL_CONDITIONED
) -> tuple[np.ndarray, np.ndarray]:
    """An uphill step of at most `radius` in any coordinate, and whether it is a plain, sound Newton step."""
    try:
        pivots = np.linalg.cholesky(information).diagonal(0, 1, 2)
        step = np.linalg.solve(information, gradient[:, :, None])[:, :, 0]
    except np.linalg.LinAlgError:
        step, smallest = _careful_step(gradient, information, radius)
        return step, smallest > least_pivot
    sound = pivots * pivots > least_pivot * information.diagonal(0, 1, 2)
    plain = (sound & (np.abs(step) <= radius[:, None])).all(axis=1)
    if not plain.all():
        hard = ~plain
        step[hard], _ = _careful_step(gradient[hard], information[hard], radius[hard])
    return step, plain


def _careful_step(
    gradient: np.ndarray, information: np.ndarray, radius: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Also gives the smallest scaled eigenvalue, or 0 where the step had to be cut."""
    step, smallest = _uphill(gradient, information)
    long = ~(np.abs(step).max(axis=1) <= radius)
    if long.any():
        # Damping in proportion to the gradient reins in flat coordinates and leaves the others alone.
        damping = np.abs(gradient[long]) / radius[long, None]
        damped, _ = _uphill(gradient[long], information[long], damping)
        step[long] = damped * np.minimum(1.0, radius[long] / np.abs(damped).max(axis=1))[:, None]
    return step, np.where(long, 0.0, smallest)


def _uphill(
    gradient: np.ndarray, information: np.ndarray, damping: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The Newton step with every curvature taken as downward, and the smallest scaled eigenvalue."""
    diagonal = np.abs(information.diagonal(0, 1, 2)) + (0.0 if damping is None else damping)
    # A vanishing diagonal entry must not blow up the off-diagonal entries beside it.
    diagonal = np.maximum(diagonal, 1e-30 * np.abs(information).max(axis=2) + 1e-150)
    scale = 1 / np.sqrt(diagonal)
    curvature, axes = np.linalg.eigh(_finite(information * scale[:, :, None] * scale[:, None, :]))
    smallest, saddle = curvature[:, 0], curvature < -1e-6
    if damping is not None:
        downward = (axes * np.abs(curvature)[:, None, :]) @ axes.mT
        curvature, axes = np.linalg.eigh(
            _finite(downward + np.eye(len(scale.T)) * (damping / diagonal)[:, None, :])
        )
    slope = apply(axes.mT, gradient * scale)
    along = slope / np.maximum(np.abs(curvature), SINGULAR)
    along[(np.abs(curvature) < SINGULAR) & (np.abs(slope) < 1e-8)] = 0.0
    if damping is None:
        # The gradient vanishes at a saddle, so leave it along the upward curve.
        along = np.where(saddle, np.copysign(np.maximum(np.abs(along), 1e-3), slope), along)
    return apply(axes, along) * scale, smallest


def _finite(matrices: np.ndarray) -> np.ndarray:
    """A search that has overflowed must not stop the rest of its batch."""
    return np.where(np.isfinite(matrices), matrices, 0.0)


def without(information: np.ndarray, is_fixed: np.ndarray) -> np.ndarray:
    """The information with the rows and columns of held coordinates replaced by the identity's."""
    return np.where(is_fixed[:, :, None] | is_fixed[:, None, :], np.eye(is_fixed.shape[1]), information)


def bounded_step(
    gradient: np.ndarray,
    information: np.ndarray,
    radius: np.ndarray,
    least: np.ndarray,
    most: np.ndarray,
    least_pivot: float = WELL_CONDITIONED,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The same between `least` and `most`, by an active set. Also gives the coordinates that are pressed
    against a bound where they stand."""
    active = ((least >= 0) & (gradient <= 0)) | ((most <= 0) & (gradient >= 0))
    is_fixed = active.copy()
    step, plain = np.zeros_like(gradient), np.ones(len(gradient), bool)
    moving = np.arange(len(gradient))
    while len(moving):
        so_far, curvature, stays = step[moving], information[moving], is_fixed[moving]
        slope = np.where(stays, 0.0, gradient[moving] - apply(curvature, so_far))
        more, sound = newton_step(slope, without(curvature, stays), radius[moving], least_pivot)
        more[stays] = 0.0
        wall = np.where(more > 0, most[moving], least[moving])
        room = np.where(more != 0, (wall - so_far) / more, np.inf)
        share = np.minimum(room.min(axis=1, keepdims=True), 1.0)
        hit = room <= share
        step[moving] = np.where(hit, wall, so_far + share * more)
        is_fixed[moving] |= hit
        plain[moving] &= sound
        # Only a trusted quadratic model is followed further along the wall.
        moving = moving[hit.any(axis=1) & (sound | (share[:, 0] <= 0))]
    return step, plain, active
