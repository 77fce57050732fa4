"""The coordinates u in which the optimiser works, and what restricts theta."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from likely.errors import LikelyError
from likely.optimize import Space, apply, pick
from likely.regression.parameters import IDENTITY, Parameters, Reported


@dataclass(frozen=True)
class Coordinates:
    """theta = origin + basis @ u, for each set or for all alike. No `basis` means that u is theta.

    An entry of theta that `is_fixed` stays at its origin: it was given, left out, or `aliased`. The non-zero
    columns of `null` are the changes of theta that aliasing leaves open.
    """

    origin: np.ndarray
    is_fixed: np.ndarray
    aliased: np.ndarray
    basis: np.ndarray | None = None
    null: np.ndarray | None = None
    rising: Sequence[int] = ()  # the coordinates that are an entry's rise from the one before

    def theta(self, points: np.ndarray, sets: np.ndarray) -> np.ndarray:
        return (
            points if self.basis is None else pick(self.origin, sets) + apply(pick(self.basis, sets), points)
        )

    def carry(self, directions: np.ndarray, sets: np.ndarray) -> np.ndarray:
        """Directions of u, (batch, size, m), as directions of theta."""
        return directions if self.basis is None else pick(self.basis, sets) @ directions

    def locate(self, theta: np.ndarray, sets: np.ndarray) -> np.ndarray:
        """The point u whose free entries of theta are these."""
        if self.basis is None:
            return theta
        gap = np.where(pick(self.is_fixed, sets), 0.0, theta - pick(self.origin, sets))
        return apply(pick(self._inverse, sets), gap)

    def of_entries(self, sets: np.ndarray, entries: np.ndarray) -> np.ndarray:
        """For each of `sets`, the direction of u that raises one entry of theta by 1, and no other."""
        if self.basis is None:
            return np.eye(self.is_fixed.shape[1])[entries]
        return self._inverse[sets % len(self._inverse), :, entries]

    @cached_property
    def _inverse(self) -> np.ndarray:
        return np.linalg.inv(self.basis + np.eye(self.is_fixed.shape[1]) * self.is_fixed[:, None, :])


@dataclass(frozen=True)
class Restrictions:
    """Each array is (sets or 1, size). An entry of theta that `is_fixed` stays at its `origin`.

    A prior identifies the entries that it has `covered`, and a Laplace prior gives them a kink.
    """

    origin: np.ndarray
    is_fixed: np.ndarray
    lower: np.ndarray
    upper: np.ndarray
    covered: np.ndarray | None = None
    kink_at: np.ndarray | None = None
    kink_rate: np.ndarray | None = None

    @classmethod
    def of(
        cls,
        parameters: Parameters,
        fixed: Mapping[str, float],
        bounds: Mapping[str, tuple[float, float]],
        supports: Sequence[tuple[Reported, float, float]] = (),
    ) -> Restrictions:
        """From what the user has said, the parameters' own ranges, and the `supports` of their priors."""
        shape = (1, parameters.size)
        origin, is_fixed = np.zeros(shape), np.zeros(shape, bool)
        lower, upper = np.full(shape, -np.inf), np.full(shape, np.inf)
        for name, value in fixed.items():
            if name in parameters.positions:
                parameter = parameters.direct(name, "fixed")
                origin[0, parameter.index], is_fixed[0, parameter.index] = (
                    parameter.to_link(value, "fixed"),
                    True,
                )
        ranges = [(parameters.direct(name, "bounds"), *ends) for name, ends in bounds.items()]
        plain = (p for p in parameters.reported if p.link is IDENTITY and p.index is not None)
        ranges += [(p, p.lower, p.upper) for p in plain if p.column is None]
        for parameter, low, high in [*ranges, *supports]:
            low, high = max(low, parameter.lower), min(high, parameter.upper)
            if low < high:
                low, high = sorted(parameter.link.forward(np.array([low, high])))
            index = parameter.index
            lower[0, index], upper[0, index] = max(lower[0, index], low), min(upper[0, index], high)
            if not lower[0, index] < upper[0, index]:
                raise LikelyError(
                    f"No value of `{parameter.name}` is left: its bounds, its prior and its own range "
                    f"({parameter.lower:g} to {parameter.upper:g}) do not overlap."
                )
        return cls(origin, is_fixed, lower, upper)

    @property
    def apart(self) -> np.ndarray:
        """The entries that must stay multiples of one coordinate, as they have a bound or a kink."""
        bounded = (np.isfinite(self.lower) | np.isfinite(self.upper)).max(axis=0)
        return bounded if self.kink_rate is None else bounded | (self.kink_rate[0] > 0)

    def plain_coordinates(self) -> Coordinates:
        return Coordinates(self.origin, self.is_fixed, np.zeros_like(self.is_fixed))

    def space(self, coordinates: Coordinates, observations: np.ndarray, typical_step: np.ndarray) -> Space:
        """The same bounds and kinks, of u."""
        is_fixed, basis = coordinates.is_fixed, coordinates.basis
        scale = 1.0 if basis is None else np.where(is_fixed, 1.0, basis.diagonal(0, 1, 2))
        space = Space(observations, typical_step)
        if (self.lower > -np.inf).any() or (self.upper < np.inf).any():
            # An open side stays open, whichever way its coordinate points.
            lower, upper = (np.where(np.isinf(end), end, end / scale) for end in (self.lower, self.upper))
            space = Space(observations, typical_step, lower, upper)
        if self.kink_at is not None and self.kink_rate is not None:
            space = replace(space, kink_at=self.kink_at / scale, kink_rate=self.kink_rate * scale * ~is_fixed)
        return (
            space.fixing(is_fixed, coordinates.origin if basis is None else 0.0) if is_fixed.any() else space
        )
