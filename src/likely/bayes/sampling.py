"""From a fit to its posterior, by the cheapest way that passes its checks."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from likely.bayes import importance
from likely.bayes.chains import SETTLED, bridged, run_chains
from likely.bayes.conjugate import Conjugate, conjugate
from likely.bayes.density import Density, log_joint, log_prior_mass
from likely.bayes.importance import Weighted
from likely.bayes.proposal import Proposal, around_modes
from likely.bayes.propriety import check_fit, check_tails, flat_parameters
from likely.bayes.record import EXACT, IMPORTANCE, MCMC, PosteriorRecord
from likely.errors import LikelyError, listed, unknown, warn
from likely.estimation.problem import Problem
from likely.estimation.result import Result
from likely.estimation.solutions import Solutions
from likely.models.abilities import Exchangeable
from likely.types import Seed

METHODS = ("auto", "importance", "mcmc")
MAX_PARAMETERS = 300
# However few draws are asked for, the checks need this many.
_LEAST_EFFECTIVE = 1000


def posterior_of(result: Result, draws: int, rng: Seed, method: str) -> PosteriorRecord:
    result.require_likelihood("posterior")
    if method not in METHODS:
        raise unknown("posterior method", method, METHODS)
    # With priors a posterior can be sound although its density has no finite top.
    if not result.model.specification.priors:
        result.require_maximum("posterior")
    source = result.live_source("posterior")
    problem, solutions = source.solved
    if not len(result.free):
        raise LikelyError(
            "This model has no free parameters, so it has no posterior. Its evidence is `loglik`."
        )
    generator = np.random.default_rng(rng)
    with np.errstate(all="ignore"):
        if method == "auto" and (exact := conjugate(problem, solutions)):
            record = _in_closed_form(result, problem, exact, draws, generator)
        else:
            record = _by_draws(result, problem, solutions, draws, generator, method)
        notes = (*record.notes, *_remarks(record, problem))
        mass = log_prior_mass(problem)
    evidence = None if mass is None or record.log_evidence is None else record.log_evidence - mass
    return replace(record, log_evidence=evidence, notes=notes)


def _in_closed_form(
    result: Result, problem: Problem, exact: Conjugate, draws: int, rng: np.random.Generator
) -> PosteriorRecord:
    theta, log_density = exact.landmark()
    evidence = log_joint(problem, theta) - log_density
    even, order = np.full(draws, 1 / draws), np.arange(draws)[None]
    return PosteriorRecord(result, EXACT, exact.draw(rng, draws), even, order, draws, evidence, exact=exact)


def _by_draws(
    result: Result, problem: Problem, solutions: Solutions, draws: int, rng: np.random.Generator, method: str
) -> PosteriorRecord:
    check_fit(problem, solutions)
    if len(result.free) > MAX_PARAMETERS:
        raise LikelyError(
            f"A posterior is drawn for up to {MAX_PARAMETERS} parameters, not {len(result.free):,}."
        )
    wanted = max(draws, _LEAST_EFFECTIVE)
    density = Density(problem, solutions, 2 * wanted)
    proposal = around_modes(density, solutions)
    if not result.usable and (flat_parameters(problem) or problem.prior is None or problem.prior.jeffreys):
        result.require_maximum("posterior unless every parameter has a proper prior")
    check_tails(density, proposal)
    proposal, trial = importance.adapted(density, proposal, rng)
    if trial.possible < 100:
        raise LikelyError(
            "Almost no draw near the mode has any likelihood, so the posterior cannot be explored. "
            "State the limits of the parameters as `bounds`."
        )
    notes, shape = [], None
    if method != "mcmc":
        found, passed = importance.sample(density, proposal, trial, rng, wanted)
        if passed:
            return _from_weights(result, density, found, draws, rng)
        shape = found.pareto_k
        failure = f"Pareto k is {shape:.2f}, and {found.efficiency:.1%} of its draws are effective"
        if method == "importance":
            raise LikelyError(f"Importance sampling cannot be trusted here: {failure}. Leave `method` out.")
        notes.append(f"Importance sampling failed its check ({failure}), so the draws come from MCMC.")
    record = _from_chains(result, density, proposal, trial, draws, rng)
    return replace(record, pareto_k=shape, notes=(*notes, *record.notes))


def _from_weights(
    result: Result, density: Density, found: Weighted, draws: int, rng: np.random.Generator
) -> PosteriorRecord:
    weights = found.weights()
    weights, z = weights[weights > 0], found.z[weights > 0]
    chosen = rng.permutation(importance.systematic(weights, draws, rng.uniform(0.001, 0.999)))[None]
    return PosteriorRecord(
        result, IMPORTANCE, density.theta(z), weights, chosen, found.ess(), found.log_integral, found.pareto_k
    )


def _from_chains(
    result: Result,
    density: Density,
    proposal: Proposal,
    trial: Weighted,
    draws: int,
    rng: np.random.Generator,
) -> PosteriorRecord:
    wanted, notes = max(draws, _LEAST_EFFECTIVE), []
    chains, proposal = run_chains(density, proposal, trial, rng, wanted)
    state = f"R-hat is {chains.r_hat:.3f}, with {chains.ess:,.0f} effective draws"
    if chains.r_hat > 1.05 or chains.ess < 400:
        raise LikelyError(
            f"The posterior could not be drawn: MCMC did not settle ({state}). It may be improper, or have "
            "separate modes. Give every parameter a proper, tighter prior, or simplify the model."
        )
    if chains.r_hat > SETTLED or chains.ess < wanted:
        notes.append(f"MCMC mixed slowly and was stopped early: {state}. The results are rough.")
        warn(notes[-1])
    evidence = None
    if log_prior_mass(density.problem) is not None:
        evidence = bridged(density, proposal, chains, rng)
        if evidence is None:
            notes.append("The evidence could not be estimated reliably from these draws.")
    steps, walkers, size = chains.z.shape
    count = steps * walkers
    theta = density.theta(chains.z.swapaxes(0, 1).reshape(count, size))
    chosen = (np.arange(draws) * count // draws).reshape(math.gcd(draws, walkers), -1)
    even = np.full(count, 1 / count)
    return PosteriorRecord(
        result, MCMC, theta, even, chosen, chains.ess, evidence, None, chains.r_hat, tuple(notes)
    )


def _remarks(record: PosteriorRecord, problem: Problem) -> list[str]:
    result, model, notes = record.result, problem.model, []
    if record.exact is None:
        squares = (record.values - list(record.median.values())) ** 2
        outer = squares > np.quantile(squares, 0.99, axis=0, weights=record.weights, method="inverted_cdf")
        # The outer 1% hold a twelfth of a normal variance, and about a third of that of t with 3 degrees.
        shares = (record.weights @ (squares * outer)) / (record.weights @ squares)
        if heavy := [name for name, share in zip(result.params, shares) if not share < 0.4]:
            notes.append(
                f"The tails of {listed(heavy)} are so heavy that a mean and an sd may not exist, and "
                "those shown are unsteady. Use the median and the interval."
            )
    if isinstance(model, Exchangeable) and (model.labels is None or not model.labels.sorted):
        notes.append(
            "Components keep the labels that they have at the mode. If the priors let them swap, the "
            "evidence covers only the labellings that the draws reached."
        )
    if result.sandwich:
        notes.append("The posterior comes from the likelihood alone; the robust errors play no part in it.")
    return notes
