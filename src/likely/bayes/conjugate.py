"""Posteriors in closed form. Flat and Jeffreys' priors are limits of the conjugate ones, and count too."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from likely import families
from likely.estimation.problem import Problem
from likely.estimation.solutions import Solutions, Status
from likely.families import (
    Bernoulli,
    Beta,
    Binomial,
    Categorical,
    Dirichlet,
    Family,
    Gamma,
    Normal,
    Poisson,
    Uniform,
)
from likely.models.independent_rows import IndependentRows
from likely.models.regression_model import RowLikelihood
from likely.regression.distributions import RowDistributions
from likely.regression.symbols import predictor_input


class Conjugate(Protocol):
    @property
    def marginals(self) -> Family:
        """One distribution for each free parameter."""
        ...

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Draws of theta."""
        ...

    def landmark(self) -> tuple[np.ndarray, float]:
        """A central theta, and the posterior's log density of the reported parameters there."""
        ...

    def predict(self, distributions: RowDistributions) -> Family: ...


@dataclass(frozen=True)
class _Shares:
    """Dirichlet(`alpha`) for the chances of levels; of failure and success if only the `last` is reported."""

    alpha: np.ndarray
    last: bool

    @property
    def marginals(self) -> Family:
        alpha = self.alpha[-1:] if self.last else self.alpha
        return Beta(a=alpha, b=self.alpha[:1] if self.last else self.alpha.sum() - alpha)

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        logs = np.log(Dirichlet(alpha=self.alpha.tolist()).rvs(count, rng=rng))
        return logs[:, 1:] - logs[:, :1]

    def landmark(self) -> tuple[np.ndarray, float]:
        density = Dirichlet(alpha=self.alpha.tolist()).logpdf(self.alpha / self.alpha.sum())
        return np.log(self.alpha[1:] / self.alpha[0]), float(density)

    def predict(self, distributions: RowDistributions) -> Family:
        at_mean = distributions.distribution(self.landmark()[0])
        if type(at_mean) is not Binomial:
            return at_mean
        return families.BetaBinomial(**at_mean.params, precision=self.alpha.sum())


@dataclass(frozen=True)
class _Rate:
    """A gamma distribution for a Poisson mean."""

    marginals: Gamma

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return np.log(np.maximum(self.marginals.rvs((count, 1), rng=rng), 1e-300))

    def landmark(self) -> tuple[np.ndarray, float]:
        mean = self.marginals.params["mean"]
        return np.log([mean]), float(self.marginals.logpdf(mean))

    def predict(self, distributions: RowDistributions) -> Family:
        mean = distributions.distribution(self.landmark()[0]).params["mean"]
        return families.NegativeBinomial(mean=mean, size=self.marginals.params["shape"])


@dataclass(frozen=True)
class _Means:
    """A normal distribution, with covariance `cov_factor @ cov_factor.T`, for a normal mean or its
    coefficients."""

    theta: np.ndarray
    cov_factor: np.ndarray
    free: np.ndarray

    @property
    def marginals(self) -> Family:
        return Normal(mu=self.theta[self.free], sigma=np.linalg.norm(self.cov_factor[self.free], axis=1))

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return self.theta + rng.standard_normal((count, len(self.theta))) @ self.cov_factor.T

    def landmark(self) -> tuple[np.ndarray, float]:
        volume = np.linalg.slogdet(self.cov_factor[self.free][:, self.free]).logabsdet
        return self.theta, -float(volume) - 0.5 * int(self.free.sum()) * math.log(2 * math.pi)

    def predict(self, distributions: RowDistributions) -> Family:
        at_mean = distributions.distribution(self.theta)
        (changes,) = distributions.predictors(self.cov_factor.T).values()
        unsure = np.linalg.norm(np.atleast_2d(changes), axis=0).reshape(-1 if distributions.shape else ())
        return at_mean.given(sigma=np.hypot(at_mean.params["sigma"], unsure))


def conjugate(problem: Problem, solutions: Solutions) -> Conjugate | None:
    model, likelihood, prior = problem.model, problem.likelihood, problem.prior
    if not isinstance(model, IndependentRows) or not isinstance(likelihood, RowLikelihood):
        return None
    if (rows := likelihood.rows).censored or model.specification.bounds:
        return None
    family, predictor = model.family, model.predictors[0]
    stated = [] if prior is None else list(prior.distributions.values())
    if type(family) is Normal:
        plain = len(model.predictors) == 1 and predictor.name == "mu" and predictor.link.name == "identity"
        if plain and not model.nonlinear and all(type(one) is Normal for one in stated):
            regular = (
                solutions.status[0] == Status.converged
                and predictor_input("mu") not in model.response_scale["sigma"].symbols
            )
            free = ~problem.coordinates.is_fixed[0]
            return _Means(solutions.theta[0], solutions.cov_factor[0], free) if regular else None
    if any(predictor.design is not None or predictor.parameter is None for predictor in model.predictors):
        return None
    # What a flat prior adds to each count is 1, and what Jeffreys' adds is a half.
    added, given = 0.5 if prior is not None and prior.jeffreys else 1.0, stated[0] if stated else None
    if type(family) in (Bernoulli, Binomial):
        y = rows.columns["y"]
        counts = np.r_[rows.total(rows.trials(model) - y), rows.total(y)]
        if type(given) is Beta:
            return _Shares(counts + given._shapes(given.params)[::-1], True)
        if given is None or (
            type(given) is Uniform and given.params["lower"] <= 0 and given.params["upper"] >= 1
        ):
            return _Shares(counts + added, True)
    if type(family) is Categorical and (given is None or type(given) is Dirichlet):
        weights = None if rows.weights is None else rows.weights[0]
        counts = np.bincount(rows.columns["y"][0].astype(int), weights, len(family.levels))
        return _Shares(counts + (given.concentration if isinstance(given, Dirichlet) else added), False)
    if type(family) is Poisson and (given is None or type(given) in (Gamma, families.Exponential)):
        shape: object = added if given is None else given.params.get("shape", 1.0)
        rate = rows.total()[0] + (0.0 if given is None else shape / given.params["mean"])
        shape += rows.total(rows.columns["y"])[0]
        return _Rate(Gamma(mean=shape / rate, shape=shape))
    return None
