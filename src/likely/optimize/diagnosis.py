"""What kind of top a climb ended on, and how uncertain its position is."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .newton import Batch, Climb, Outcome, climb
from .objective import VALUE, Objective, apply
from .space import Space
from .steps import SINGULAR, without

# Along a way to infinity the curvature falls with the remaining gain, to far below this.
_VANISHED, _NOTABLE_DRIFT = 1e-6, 0.05
# Curvatures that come from differences are no surer than this.
_DIFFERENCED = 3e-7


@dataclass
class Shape(Batch):
    """The curvature at each top, split into the directions that the data determine and the rest.

    The covariance is `root @ root.T`. Each non-zero column of `loose` is a direction, one unit long, in
    which the objective is level. `heading` is the way to a top at infinity, and zero if it is finite.
    `flat` counts the level directions that lead nowhere. Not `concave` means that it is no maximum.
    """

    root: np.ndarray
    loose: np.ndarray
    heading: np.ndarray
    flat: np.ndarray
    concave: np.ndarray


def runs_away(ended: Climb) -> np.ndarray:
    """Whether a member went on taking long steps for next to no gain: the mark of a top at infinity.

    The size of the estimates plays no part. A finite maximum, however far out, ends in short steps.
    """
    far = np.abs(ended.drift) > np.maximum(ended.unit, 0.02 * np.abs(ended.point))
    # Where the gain dies faster than exponentially the steps are short, but the curvature dies with it.
    faded = np.abs(ended.hessian.diagonal(0, 1, 2)) * ended.unit**2 < _VANISHED
    far |= faded & (np.abs(ended.drift) > _NOTABLE_DRIFT * ended.unit)
    return (ended.outcome == Outcome.LEVEL) & far.any(axis=1)


def examine(ended: Climb, differenced: bool = False) -> Shape:
    count, size = ended.point.shape
    unit, held = ended.unit, ended.pressed
    information = ended.hessian * (-unit[:, :, None] * unit[:, None, :])
    if held.any():
        information = without(information, held)
    shape = Shape(
        np.zeros((count, size, size)),
        np.zeros((count, size, size)),
        np.zeros((count, size)),
        np.zeros(count, int),
        np.ones(count, bool),
    )
    clear = ended.outcome == Outcome.PEAK
    doubtful = ended.outcome == Outcome.LEVEL
    try:
        shape.root[clear] = np.linalg.inv(np.linalg.cholesky(information[clear])).mT
    except np.linalg.LinAlgError:
        doubtful = ended.settled
    if doubtful.any():
        shape.put(doubtful, _split(ended.take(doubtful), information[doubtful], differenced))
    shape.root *= np.where(held, 0.0, unit)[:, :, None]
    return shape


def _split(ended: Climb, information: np.ndarray, differenced: bool) -> Shape:
    # Stiff coordinates are scaled down, so that they cannot hide the rest; weak ones must stay weak.
    scale = 1 / np.sqrt(np.maximum(np.abs(information.diagonal(0, 1, 2)), 1.0))
    curvature, axes = np.linalg.eigh(np.nan_to_num(information * scale[:, :, None] * scale[:, None, :]))
    away = runs_away(ended)
    level = curvature < np.where(away, _VANISHED, _DIFFERENCED if differenced else 10 * SINGULAR)[:, None]
    root = scale[:, :, None] * axes * np.where(level, 0.0, np.abs(curvature) ** -0.5)[:, None, :]
    directions = scale[:, :, None] * axes
    loose = directions * (level / np.linalg.norm(directions, axis=1))[:, None, :]
    drift = apply(axes.mT, ended.drift / ended.unit / scale)
    heading = apply(directions, drift * level) * away[:, None]
    away &= np.abs(heading).max(axis=1) > _NOTABLE_DRIFT
    return Shape(
        root,
        loose * ended.unit[:, :, None],
        heading * ended.unit * away[:, None],
        level.sum(axis=1) * ~away,
        curvature[:, 0] > -1e-4,
    )


def look_beyond(objective: Objective, ended: Climb, members: np.ndarray, space: Space) -> None:
    """Check each apparent top at infinity by looking far along its way, and climb on if that is higher.

    One extreme row can dominate the curvature, and so hide all that the other rows have yet to gain.
    """
    suspects = np.flatnonzero(runs_away(ended))
    if not len(suspects):
        return
    part, space = ended.take(suspects), space.take(suspects)
    heading = examine(part).heading
    best, best_value = part.point, part.value + 1e-6
    for distance in (1e2, 1e4, 1e6, 1e8):
        probe = space.clip(part.point + distance * heading)
        value = objective(probe, members[suspects], VALUE).value - space.penalty(probe)
        higher = (value > best_value) & (value < np.inf)
        best, best_value = np.where(higher[:, None], probe, best), np.where(higher, value, best_value)
    again = np.flatnonzero(best_value > part.value + 1e-6)
    if len(again):
        further = climb(objective, best[again], members[suspects[again]], space.take(again))
        ended.put(suspects[again[further.settled]], further.take(further.settled))
