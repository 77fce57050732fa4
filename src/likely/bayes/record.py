"""The plain record of a posterior distribution."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from likely.bayes.export import to_arviz
from likely.estimation.result import Result
from likely.families import Family

if TYPE_CHECKING:
    from likely.bayes.conjugate import Conjugate

EXACT, IMPORTANCE, MCMC = "exact", "importance sampling", "MCMC"


@dataclass(frozen=True, eq=False, repr=False)
class PosteriorRecord:
    """`theta` is a sample, (size, theta), with `weights` that sum to 1. Its entries `chosen` are the equally
    weighted `draws`, as (chains, draws in each). Summaries use the whole sample, or the closed form `exact`.

    `ess` is the effective size of the whole sample, for the parameter that has the least. `pareto_k` is None
    unless importance sampling was tried, and `r_hat` unless MCMC was.
    """

    result: Result
    method: str
    theta: np.ndarray
    weights: np.ndarray
    chosen: np.ndarray
    ess: float
    log_evidence: float | None = None
    pareto_k: float | None = None
    r_hat: float | None = None
    notes: tuple[str, ...] = ()
    exact: Conjugate | None = None

    @cached_property
    def values(self) -> np.ndarray:
        """The free parameters in the whole sample, (size, parameters)."""
        with np.errstate(all="ignore"):
            return self.result.parameters.values(self.theta)[:, self.result.free]

    @cached_property
    def draws(self) -> Mapping[str, np.ndarray]:
        """Equally weighted draws of each parameter. Entries at the same position belong together."""
        draws = np.ascontiguousarray(self.values[self.chosen.ravel()].T)
        draws.flags.writeable = False
        return self.result.by_name(draws)

    @cached_property
    def mean(self) -> Mapping[str, float]:
        """Each parameter's posterior mean."""
        means = self.weights @ self.values if self.exact is None else self.exact.marginals.mean()
        return self.result.by_name(np.ravel(means).tolist(), self.result.fixed)

    @cached_property
    def sd(self) -> Mapping[str, float]:
        """Each parameter's posterior standard deviation."""
        if self.exact is None:
            spread = np.sqrt(self.weights @ (self.values - list(self.mean.values())) ** 2)
        else:
            spread = self.exact.marginals.std()
        return self.result.by_name(np.ravel(spread).tolist(), dict.fromkeys(self.result.fixed, 0.0))

    @cached_property
    def median(self) -> Mapping[str, float]:
        """Each parameter's posterior median."""
        return self.result.by_name(self._quantiles([0.5])[0].tolist(), self.result.fixed)

    def interval(self, level: float = 0.95) -> Mapping[str, tuple[float, float]]:
        """The credible interval of each parameter, with equal tails outside it."""
        tail = (1 - level) / 2
        return self.result.by_name(list(zip(*self._quantiles([tail, 1 - tail]).tolist())))

    def _quantiles(self, shares: list[float]) -> np.ndarray:
        if self.exact is not None:
            return self.exact.marginals.ppf(np.array(shares)[:, None])
        return np.quantile(self.values, shares, axis=0, weights=self.weights, method="inverted_cdf")

    def predict(self, newdata: object = None) -> Family:
        """The distribution of a new response in each row of `newdata`, or in each fitted row, with the
        uncertainty of the parameters in it."""
        # A posterior can be sound although its density has no finite top.
        distributions = replace(self.result, status="converged").distributions(newdata, "predictions")
        if self.exact is not None:
            return self.exact.predict(distributions)
        distinct, counts = np.unique(self.chosen, return_counts=True)
        return distributions.blended(self.theta[distinct], counts / counts.sum())

    def to_arviz(self) -> Any:
        """The `draws` as the posterior group of an ArviZ data set."""
        return to_arviz(self.draws, self.chosen.shape)
