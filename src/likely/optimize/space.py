"""What the optimiser knows about its coordinates."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from likely.optimize.objective import pick
from likely.optimize.sum_bounds import SumBound
from likely.optimize.tolerances import FIRST_RADIUS, VALUE_NOISE, WELL_CONDITIONED


@dataclass(frozen=True)
class Space:
    """Each array has one entry per point of the batch, or a single one that all share.

    `scale` is a large but sensible step in each coordinate; NaN asks for the step over which an average
    observation's log-likelihood changes by about 1, up to `largest_scale`. A coordinate whose bounds are
    equal is held. `kink_rate` subtracts `rate * |u - kink_at|` from the objective, exactly, as the lasso
    does. With `inequalities`, a row's parameter can leave its range, and the objective offers a barrier
    there. With `far_rows`, a unit step moves a few rows by orders of magnitude more than the rest.
    `sums` are bounds on several coordinates together, at which the objective offers a barrier too.
    With a `smallest_scale`, a curvature that is weak shows by its size, so `least_pivot` may be lowered.
    Values may stray by `value_noise` from what the gradient implies.
    """

    observations: np.ndarray
    scale: np.ndarray
    lower: np.ndarray | None = None
    upper: np.ndarray | None = None
    kink_at: np.ndarray | None = None
    kink_rate: np.ndarray | None = None
    largest_scale: np.ndarray | float = np.inf
    smallest_scale: np.ndarray | float = 0.0
    inequalities: bool = False
    far_rows: bool = False
    first_radius: float = FIRST_RADIUS
    sums: tuple[SumBound, ...] = ()
    least_pivot: float = WELL_CONDITIONED
    value_noise: float = VALUE_NOISE

    def take(self, members: np.ndarray) -> Space:
        taken = {name: pick(v, members) if isinstance(v, np.ndarray) else v for name, v in vars(self).items()}
        return Space(**taken)  # type: ignore[arg-type]

    def around(self, written: np.ndarray) -> Space:
        """For a start that the user has `written`, NaN elsewhere. It may lie far out on a plateau, where the
        curvature says nothing of the units."""
        return replace(
            self, largest_scale=np.nan_to_num(100 * np.maximum(np.abs(written), 1.0), nan=np.inf)[None]
        )

    def box(self) -> tuple[np.ndarray, np.ndarray]:
        if self.lower is None or self.upper is None:
            return np.full(self.scale.shape, -np.inf), np.full(self.scale.shape, np.inf)
        return self.lower, self.upper

    def fixing(self, is_fixed: np.ndarray, values: np.ndarray | float) -> Space:
        lower, upper = self.box()
        return replace(self, lower=np.where(is_fixed, values, lower), upper=np.where(is_fixed, values, upper))

    def clip(self, points: np.ndarray) -> np.ndarray:
        if self.lower is None or self.upper is None:
            return points
        points = np.minimum(np.maximum(points, self.lower), self.upper)
        for bound in self.sums:
            points = bound.restored(points, self.lower, self.upper)
        return points

    def penalty(self, points: np.ndarray) -> np.ndarray | float:
        if self.kink_rate is None:
            return 0.0
        return (self.kink_rate * np.abs(points - self.kink_at)).sum(axis=1)

    def smooth_piece(self, points: np.ndarray, gradient: np.ndarray) -> tuple[np.ndarray, ...]:
        """The gradient and the bounds of the piece between kinks into which each point should move."""
        lower, upper = self.box()
        if self.kink_rate is None or self.kink_at is None:
            return gradient, lower, upper
        side = np.where(points == self.kink_at, np.copysign(1.0, gradient), np.sign(points - self.kink_at))
        side = side * (self.kink_rate > 0)
        return (
            gradient - self.kink_rate * side,
            np.where(side > 0, np.maximum(lower, self.kink_at), lower),
            np.where(side < 0, np.minimum(upper, self.kink_at), upper),
        )
