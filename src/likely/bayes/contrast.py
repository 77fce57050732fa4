"""What the priors changed: the fit without them, and the curves of prior, likelihood and posterior."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from likely.bayes.record import PosteriorRecord
from likely.errors import LikelyError
from likely.estimation.result import Result
from likely.families import Beta, Dirichlet, Family
from likely.inference.profile_grids import profile_grid
from likely.inference.profiles import profile_values

Fitted = TypeVar("Fitted", bound=Result)


def without_priors(result: Fitted) -> Fitted:
    """The maximum likelihood fit of the same model. It may be irregular, and nothing warns of that."""
    source = result.live_source("fit without its priors")
    if not source.model.specification.priors:
        return result
    plain = replace(source, model=source.model.without_priors(), _solved=None)
    with np.errstate(all="ignore"):
        return type(result).of(plain.solved[1], 0, plain, result.nobs, result.notes, result.n_missing)


@dataclass(frozen=True)
class Curves:
    """Each has area 1 on the `grid`. `prior` is None where the parameter has no distribution of its own."""

    name: str
    grid: np.ndarray
    prior: np.ndarray | None
    likelihood: np.ndarray
    posterior: np.ndarray


def curves(of: Result | PosteriorRecord, name: str, points: int = 201) -> Curves:
    """Other parameters are profiled out of the likelihood. They are integrated out of a posterior, and
    profiled out of a fit with priors."""
    result = of.result if isinstance(of, PosteriorRecord) else of
    name = result.parameters.named(name).name
    if name not in result.params:
        raise LikelyError(f"`{name}` is fixed, so it has no curves.")
    plain, parameter = without_priors(result), result.parameters.named(name)
    if isinstance(of, PosteriorRecord):
        low, high = of.interval(0.99)[name]
    else:
        low, high = profile_grid(result, [name], 3).values[0][[0, -1]]
    # Wide enough to show where the likelihood or the prior alone would put it, unless far out of sight.
    width, centre, error = high - low, plain.params[name], plain.se[name]
    stated = _prior_of(result, name)
    marks = [low, high, centre - 3 * error, centre + 3 * error, *(stated.interval(0.8) if stated else ())]
    low, high = np.clip([np.nanmin(marks), np.nanmax(marks)], low - 3 * width, high + 3 * width)
    low, high = max(low - width / 5, parameter.lower), min(high + width / 5, parameter.upper)
    grid = low + (high - low) * (np.arange(points) + 0.5) / points

    def scaled(logs: np.ndarray) -> np.ndarray:
        heights = np.nan_to_num(
            np.exp(logs - np.max(logs, where=np.isfinite(logs), initial=-np.inf)), posinf=1.0
        )
        return heights / np.trapezoid(heights, grid)

    with np.errstate(all="ignore"):
        prior = None if stated is None else stated.logpdf(grid)
        likelihood = profile_values(plain if plain.usable else result, [name], grid[:, None])[0]
        if isinstance(of, PosteriorRecord):
            posterior = _log_marginal(of, list(result.params).index(name), grid)
        else:
            posterior = profile_values(result, [name], grid[:, None], likelihood=False)[0]
        return Curves(
            name, grid, None if prior is None else scaled(prior), scaled(likelihood), scaled(posterior)
        )


def _prior_of(result: Result, name: str) -> Family | None:
    prior = result.live_source("curves").solved[0].prior
    if prior is None or (distribution := prior.distributions.get(name)) is None:
        return None
    if isinstance(distribution, Dirichlet):
        shares = [other for other, one in prior.distributions.items() if one is distribution]
        own = distribution.concentration[shares.index(name)]
        distribution = Beta(a=own, b=distribution.concentration.sum() - own)
    return distribution


def _log_marginal(record: PosteriorRecord, position: int, grid: np.ndarray) -> np.ndarray:
    if record.exact is not None:
        return record.exact.marginals.logpdf(grid[:, None])[:, position]
    # A kernel estimate on a fine histogram, renormalised where the kernel passes an end of the draws.
    values, weights = record.values[:, position], record.weights
    low, high = np.quantile(values, [0.25, 0.75], weights=weights, method="inverted_cdf")
    step = grid[1] - grid[0]
    counts = np.histogram(values, np.r_[grid - step / 2, grid[-1] + step / 2], weights=weights)[0]
    kernel = np.exp(
        -0.5 * ((grid[:, None] - grid) / max(0.8 * (high - low) * record.ess**-0.2, step / 2)) ** 2
    )
    inside = (grid > values.min() - step) & (grid < values.max() + step)
    return np.where(inside, np.log(kernel @ counts / (kernel @ inside)), -np.inf)
