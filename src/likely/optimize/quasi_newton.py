"""Steps that need no new Hessian, from a point where one is roughly known."""

from __future__ import annotations

import numpy as np

from likely.optimize.objective import Objective, Request
from likely.optimize.state import SearchEnd


def by_gradients(objective: Objective, near: SearchEnd, precision: float, max_passes: int) -> np.ndarray:
    """A point closer to the maximum of one member than `near`, the peak of a similar objective.

    The BFGS update (Nocedal and Wright 2006, 6.17), without a line search: it gives up at a step that loses.
    """
    members, point = np.zeros(1, int), near.point[0]
    inverse = np.linalg.inv(-near.hessian[0])
    (value,), (gradient,), _ = objective(point[None], members, Request(order=1))
    for _ in range(max_passes):
        step = inverse @ gradient
        if np.abs(step / near.scale[0]).max() < precision:
            return (point + step)[None]
        (reached,), (slope,), _ = objective((point + step)[None], members, Request(order=1))
        change = gradient - slope
        if not (reached > value and (bend := change @ step) > 0):
            break
        pulled = inverse @ change
        inverse += (1 + change @ pulled / bend) * np.outer(step, step) / bend
        inverse -= (np.outer(pulled, step) + np.outer(step, pulled)) / bend
        point, value, gradient = point + step, reached, slope
    return point[None]
