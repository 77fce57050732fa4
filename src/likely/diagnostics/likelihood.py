"""What goes with a profile likelihood curve."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from likely.estimation.result import Result
from likely.estimation.source import Source
from likely.inference.methods import Method
from likely.inference.parameter_profiles import ParameterProfiles
from likely.inference.profile_grids import ProfileGrid, profile_grid
from likely.inference.references import Confidence

if TYPE_CHECKING:
    from likely.bayes.contrast import Curves
    from likely.bayes.record import PosteriorRecord

_DRAWING_WORK, _LARGE, _FINE = 3e4, 1e5, 161


def interval_ends(grid: ProfileGrid, level: float) -> np.ndarray:
    """The lower ends, then the upper ends, of each parameter's own profile interval."""
    result = grid.result
    positions = [result.parameters.position(name) for name in grid.names]
    return ParameterProfiles(result, positions, Method.PROFILE).intervals(Confidence(level)).T


def can_draw_profiles(result: Result) -> bool:
    """Whether a thousand constrained fits come at once. A robust fit distrusts its likelihood."""
    if not isinstance(result.source, Source) or result.sandwich is not None or result.model.why_no_likelihood:
        return False
    likelihood = result.source.solved[0].likelihood
    return not likelihood.differenced and likelihood.cost * len(result.free) <= _DRAWING_WORK


def is_large(result: Result) -> bool:
    """Then the log-likelihood is dear to evaluate, but so near a quadratic that a few points settle it."""
    source = result.require_source("profile likelihood")
    return result.status == "converged" and min(result.nobs, source.solved[0].likelihood.cost) >= _LARGE


def refined(logs: np.ndarray) -> np.ndarray:
    """Values on an even grid, at `_FINE` points a side. A spline cannot cross an infinite value."""
    from scipy.interpolate import make_interp_spline

    degree = 3 if np.isfinite(logs).all() else 1
    for axis, count in enumerate(logs.shape):
        spline = make_interp_spline(np.arange(count), np.fmax(logs, -1e300), degree, axis=axis)
        logs = spline(np.linspace(0, count - 1, _FINE))
    return logs


def grid_to_draw(result: Result, names: Sequence[str]) -> ProfileGrid:
    if not is_large(result):
        return profile_grid(result, names, None)
    grid = profile_grid(result, names, 9 if len(names) == 1 else 5)
    links = (result.parameters.named(name).link for name in grid.names)
    axes = (
        link.inverse(np.linspace(link.forward(at[0]), link.forward(at[-1]), _FINE))
        for link, at in zip(links, grid.values)
    )
    return replace(grid, values=tuple(axes), loglik=refined(grid.loglik))


def curves_to_draw(of: Result | PosteriorRecord, name: str) -> Curves:
    from likely.bayes.contrast import curves

    if not (isinstance(of, Result) and is_large(of)):
        return curves(of, name)
    coarse = curves(of, name, 11)
    grid, fine = np.linspace(coarse.grid[0], coarse.grid[-1], _FINE), {}
    for part in ("prior", "likelihood", "posterior"):
        if (heights := getattr(coarse, part)) is not None:
            with np.errstate(divide="ignore"):
                heights = np.exp(refined(np.log(heights)))
            fine[part] = heights / np.trapezoid(heights, grid)
    return replace(coarse, grid=grid, **fine)
