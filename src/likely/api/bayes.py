"""The posterior distribution of a fit."""

from __future__ import annotations

from likely.api.arguments import SOME_ROWS, checked
from likely.api.presented import Presented
from likely.bayes.record import PosteriorRecord
from likely.bayes.sampling import posterior_of
from likely.estimation.result import Result
from likely.types import Seed


class Posterior(Presented, PosteriorRecord):
    """A posterior distribution, with `interval`, `predict` and `to_arviz`.

    Attributes
    ----------
    mean, sd, median, draws
        By name. The draws are equally weighted.
    method, ess, pareto_k, r_hat
        "exact", "importance sampling" or "MCMC"; the effective sample size; and the checks that were made.
    log_evidence
        The log marginal likelihood. None unless every parameter has a proper prior.
    """

    interval = checked(PosteriorRecord.interval)
    predict = checked(newdata=SOME_ROWS)(PosteriorRecord.predict)


def posterior(fit: Result, draws: int, rng: Seed, method: str) -> Posterior:
    return Posterior.like(posterior_of(fit, draws, rng, method))
