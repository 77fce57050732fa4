"""The one seam between models and the optimiser, and the ways of combining objectives."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np


class Evaluation(NamedTuple):
    """Shapes (batch,), (batch, k) and (batch, k, k). Derivatives that were not asked for are zero."""

    value: np.ndarray
    gradient: np.ndarray
    hessian: np.ndarray

    def plus(self, other: Evaluation) -> Evaluation:
        return Evaluation(*(mine + theirs for mine, theirs in zip(self, other)))

    def through(self, basis: np.ndarray) -> Evaluation:
        """The same in coordinates u, where the present ones move by `basis @ u`."""
        gradient = (self.gradient[:, None, :] @ basis)[:, 0]
        return Evaluation(self.value, gradient, basis.mT @ self.hessian @ basis)


class Request(NamedTuple):
    """How many derivatives are wanted, and how widely kinks are rounded off.

    Without smoothing, the Hessian of a kinked objective is minus its expected information.

    Where each row is an inequality, `barrier` is the weight of a logarithmic barrier at the rows' edges. With
    a `margin` the value is not the likelihood, but a heavy penalty on rows that are less than that inside.
    """

    order: int = 2
    smoothing: float = 0.0
    barrier: float = 0.0
    margin: float = 0.0


FULL, VALUE = Request(), Request(order=0)


class Objective(Protocol):
    """A batch of log-likelihoods: one for each member, such as a group or a bootstrap replicate."""

    @property
    def kinked(self) -> bool: ...

    def __call__(self, points: np.ndarray, members: np.ndarray, request: Request = FULL) -> Evaluation:
        """Evaluate member `members[i]` at `points[i]`. Outside its domain a value is -inf or NaN."""
        ...


def pick(array: np.ndarray, members: np.ndarray | slice) -> np.ndarray:
    """The entries of these members. An array with a single entry is shared by all, and broadcasts."""
    return array if len(array) == 1 else array[members]


def apply(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return (matrices @ vectors[..., None])[..., 0]


def quadratic_forms(matrices: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """x' A x for each column x."""
    return (columns * (matrices @ columns)).sum(axis=1)


@dataclass(frozen=True)
class Affine:
    """`inner` at `origin + basis @ u`. Member i stands for the inner member `owners[i]`, if given."""

    inner: Objective
    origin: np.ndarray
    basis: np.ndarray
    owners: np.ndarray | None = None

    @property
    def kinked(self) -> bool:
        return self.inner.kinked

    def __call__(self, points: np.ndarray, members: np.ndarray, request: Request = FULL) -> Evaluation:
        basis = pick(self.basis, members)
        owners = members if self.owners is None else self.owners[members]
        found = self.inner(pick(self.origin, members) + apply(basis, points), owners, request)
        if request.order == 1:
            return found._replace(gradient=apply(basis.mT, found.gradient))
        return found.through(basis) if request.order else found


@dataclass(frozen=True)
class Smooth:
    """`inner`, taken to have no kinks."""

    inner: Objective
    kinked = False

    def __call__(self, points: np.ndarray, members: np.ndarray, request: Request = FULL) -> Evaluation:
        return self.inner(points, members, request)


@dataclass(frozen=True)
class Sum:
    """A likelihood plus further terms, such as a prior."""

    first: Objective
    second: Objective

    @property
    def kinked(self) -> bool:
        return self.first.kinked or self.second.kinked

    def __call__(self, points: np.ndarray, members: np.ndarray, request: Request = FULL) -> Evaluation:
        return self.first(points, members, request).plus(self.second(points, members, request))
