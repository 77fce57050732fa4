"""What the two ways of working out the likelihood have in common."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from likely.models.mixed.structure import Entry
from likely.optimize import FULL, Evaluation, Request


class Call(NamedTuple):
    """Points end in the values of these `entries`.

    Only while `searching` may an engine remember anything, so that later answers depend on the point alone.
    `roughly` allows Laplace's method, and `restricted` asks for REML's likelihood.
    """

    entries: Sequence[Entry]
    order: int = 2
    searching: bool = False
    roughly: bool = False
    restricted: bool = False


class Engine(Protocol):
    """A log-likelihood in the family's `first` coordinates, and then the entries of factors of the
    covariances of whitened effects. Its values may stray by `noise` from what its gradient implies."""

    first: int
    groups: np.ndarray  # how many each grouping has: (sets or 1, groupings)
    cost: float
    differenced: bool
    noise: float = 0.0
    relative: bool = False  # whether the factors are in units of exp of the family's last coordinate

    def __call__(self, points: np.ndarray, members: np.ndarray, call: Call) -> Evaluation: ...

    def information(self, points: np.ndarray, members: np.ndarray, call: Call, of: np.ndarray) -> np.ndarray:
        """Minus the Hessian, among these coordinates."""
        return -self(points, members, call).hessian[:, of[:, None], of]


@dataclass(frozen=True)
class Called:
    """An engine as an `Objective`."""

    engine: Engine
    call: Call
    kinked = False

    def __call__(self, points: np.ndarray, members: np.ndarray, request: Request = FULL) -> Evaluation:
        return self.engine(points, members, self.call._replace(order=request.order))
