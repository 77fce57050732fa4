"""The records of Newton's method: where each member is, its next step, and where it ended."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from likely.optimize.batch import Batch


class Outcome(IntEnum):
    PEAK = 0  # Newton's method converged at a well-conditioned maximum
    LEVEL = 1  # nothing more to gain, but the maximum may be flat or infinitely far away
    SPIKE = 2  # the objective rose until floating point could no longer resolve its peak
    STUCK = 3  # no step gained although the gradient promised it, or the passes ran out
    INFEASIBLE = 4  # the start was outside the domain


@dataclass
class SearchEnd(Batch):
    """Where each member ended. If a row is `on_edge` of its range, the derivatives include the barrier."""

    point: np.ndarray
    value: np.ndarray
    gradient: np.ndarray
    hessian: np.ndarray
    scale: np.ndarray
    outcome: np.ndarray
    active: np.ndarray
    on_edge: np.ndarray

    @property
    def settled(self) -> np.ndarray:
        return self.outcome <= Outcome.LEVEL

    @property
    def information(self) -> np.ndarray:
        """Minus the Hessian, in units."""
        return self.hessian * (-self.scale[:, :, None] * self.scale[:, None, :])


@dataclass
class Iterate(Batch):
    """The members that have not stopped yet."""

    position: np.ndarray  # in the batch
    member: np.ndarray
    point: np.ndarray
    value: np.ndarray
    gradient: np.ndarray
    hessian: np.ndarray
    scale: np.ndarray
    radius: np.ndarray  # of the trust region
    share: np.ndarray  # of the proposed step that the line search tries next
    idle: np.ndarray  # passes in a row with a negligible gain
    blocked: np.ndarray  # steps that have left the domain
    last_gain: np.ndarray
    last_rounding: np.ndarray
    first_value: np.ndarray


@dataclass
class Step(Batch):
    target: np.ndarray
    length: np.ndarray  # in units
    slope: np.ndarray  # of the objective along the whole step
    gain: np.ndarray  # that the quadratic model promises
    plain: np.ndarray  # a whole Newton step, from well-conditioned information
    active: np.ndarray
    departing: np.ndarray  # from a bound, by a step as long as its distance from that bound
    rounding: np.ndarray  # what the objective loses when the point moves by one rounding error
