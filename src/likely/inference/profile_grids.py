"""The profile likelihood of one parameter, or of two, on a grid."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from likely.errors import LikelyError
from likely.estimation.result import Result
from likely.families.links import Link
from likely.inference.methods import Method
from likely.inference.parameter_profiles import ParameterProfiles
from likely.inference.profiles import fall_for, profile_values
from likely.inference.references import Confidence


@dataclass(frozen=True, eq=False, repr=False)
class ProfileGrid:
    """The profile over one parameter or two. `loglik` has one axis for each, along `values`."""

    result: Result
    names: tuple[str, ...]
    values: tuple[np.ndarray, ...]
    loglik: np.ndarray
    top: float

    @property
    def relative(self) -> np.ndarray:
        """The likelihood as a share of its maximum."""
        return np.exp(np.minimum(self.loglik - self.top, 0.0))

    def support(self, ratio: float = 8.0) -> tuple[float, float]:
        """The values of the first parameter whose likelihood is within a factor `ratio` of the maximum."""
        if not ratio > 1:
            raise LikelyError(
                f"`ratio` is how many times less likely the ends are, so above 1; it is {ratio!r}."
            )
        position = self.result.parameters.position(self.names[0])
        profiles = ParameterProfiles(self.result, [position], Method.PROFILE)
        return tuple(profiles.within(math.log(ratio))[0].tolist())

    def cutoff(self, level: float = 0.95) -> float:
        """The log-likelihood that bounds the confidence interval, or for two parameters the joint region."""
        edges = sum(self.result.parameters.named(name).edge for name in self.names)
        return self.top - float(fall_for(level, len(self.names) + edges))


def profile_grid(result: Result, names: Sequence[str], points: int | None) -> ProfileGrid:
    """A grid that spans the 99.9% intervals, evenly on the link scale."""
    if not 1 <= len(names) <= 2:
        raise LikelyError("A profile is of one parameter, or of two for contours.")
    points = points or (81 if len(names) == 1 else 31)
    if not 3 <= points <= 1_000_000 ** (1 / len(names)):
        raise LikelyError("A profile's grid has from 3 points a side to 1,000,000 in all.")
    parameters = result.parameters
    positions = [parameters.position(name) for name in names]
    profiles = ParameterProfiles(result, positions, Method.PROFILE)
    wide = profiles.intervals(Confidence(0.999))
    narrow = profiles.within(0.5) if not np.isfinite(wide).all() else wide
    with np.errstate(all="ignore"):
        centres = parameters.linked(result.theta[None])[0]
        axes = [
            _axis(parameters.reported[i].link, centres[i], far, near, points, np.isfinite(result.errors[i]))
            for i, far, near in zip(positions, wide, narrow)
        ]
    grid = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
    loglik, top = profile_values(result, names, grid.reshape(-1, len(names)), likelihood=False)
    return ProfileGrid(
        result,
        tuple(parameters.names[i] for i in positions),
        tuple(axes),
        loglik.reshape(grid.shape[:-1]),
        top,
    )


def _axis(
    link: Link, centre: float, wide: np.ndarray, narrow: np.ndarray, points: int, is_peak: bool
) -> np.ndarray:
    forward, inverse = link.forward, link.inverse
    ends, near = np.sort(forward(wide)), np.sort(forward(narrow))
    # An open end is drawn as far beyond the nearest known point as the other side takes to fall.
    known = [value for value in (*ends, *near, *[centre] * int(is_peak)) if np.isfinite(value)] or [centre]
    reach = max(2 * (max(known) - min(known)), 3.0 if len(known) < 2 or link.unitless else 0.0)
    low, high = np.where(np.isfinite(ends), ends, [min(known) - reach, max(known) + reach])
    return np.sort(inverse(np.linspace(low, high, points)))
