"""Intervals and p-values of derived quantities, from their profiles."""

from __future__ import annotations

import math

import numpy as np

from likely.estimation.result import Result
from likely.inference.competing_modes import with_competing_modes
from likely.inference.constrained import PenalisedConstraint
from likely.inference.methods import Method
from likely.inference.profile_ends import EXPONENT_LIMIT
from likely.inference.profiles import in_coordinates, only_surface, warn_if_adrift, warn_if_higher
from likely.inference.quantities import Functional, OfRows
from likely.inference.references import Confidence
from likely.inference.signed_roots import SignedRoots, Theory
from likely.regression.parameters import IDENTITY

# So many targets, times the parameters squared, are profiled as one batch.
_BATCH_CELLS = 1_000_000


class QuantityProfiles:
    """Of the targets of a `functional`. `name` is for warnings."""

    def __init__(self, result: Result, functional: Functional, method: Method, name: str) -> None:
        if method == Method.SATTERTHWAITE:
            result, method = result.restricted, Method.PROFILE
        self.result, self.functional, self.name = result, functional, name
        self.problem, self.surface = only_surface(result, "profile intervals")
        self.theory = Theory(*result.require_source("profile intervals").solved, method)
        self.may_be_on_edge = isinstance(functional, OfRows) and functional.may_be_on_edge

    def _batches(self, targets: np.ndarray) -> list[np.ndarray]:
        return np.array_split(targets, 1 + len(targets) * len(self.result.theta) ** 2 // _BATCH_CELLS)

    def _signed_roots(self, functional: Functional) -> SignedRoots:
        problem, surface = self.problem, self.surface
        lifted = in_coordinates(problem, surface, functional)
        constraint = PenalisedConstraint(surface, [lifted], math.prod(functional.shape))
        regular = np.linalg.norm(constraint.gradient[:, 0] @ surface.point_factor[0], axis=1) > 0
        edges = any(parameter.edge for parameter in self.result.parameters.reported)
        return self.theory.signed_roots(with_competing_modes(constraint, problem), edges & ~regular)

    def ends(self, confidence: Confidence, targets: np.ndarray) -> np.ndarray:
        """(2, targets) on the link scale."""
        if not len(targets):
            return np.zeros((2, 0))
        return np.hstack(
            [self._ends(confidence, self.functional.take(some)) for some in self._batches(targets)]
        )

    def _ends(self, confidence: Confidence, linked: Functional) -> np.ndarray:
        functional, reach = linked, np.inf if linked.link is IDENTITY else EXPONENT_LIMIT
        limits = np.tile([-reach, reach], (math.prod(linked.shape), 1))
        if self.may_be_on_edge and isinstance(linked, OfRows):
            (functional, limits), reach = linked.unlinked(), np.inf
        roots = self._signed_roots(functional)
        finite = np.isfinite(roots.constraint.centre) & np.isfinite(roots.constraint.gradient).all(axis=2)
        found = roots.ends(roots.at_ends(confidence), limits, ~finite & [True, True])
        warn_if_higher(self.problem, found.higher)
        warn_if_adrift([self.name] * bool(found.adrift.any()))
        ends = np.where(np.abs(found.values) >= reach, np.copysign(np.inf, found.values), found.values)
        return np.where(finite, ends if functional is linked else linked.link.forward(ends), np.nan).T

    def pvalues(self, null: float) -> np.ndarray:
        at, found = self.functional.link.forward(np.float64(null)), []
        for some in self._batches(np.arange(math.prod(self.functional.shape))):
            roots = self._signed_roots(self.functional.take(some))
            found.append(roots.pvalues(np.where(np.isfinite(roots.constraint.centre[:, 0]), at, np.nan)))
        return np.concatenate(found)
