"""Adaptive importance sampling, and the check of its weights."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from likely.bayes.density import Density
from likely.bayes.proposal import Proposal

# Above this, the weights' tail is too heavy for averages to settle (Vehtari and others, 2024).
MAX_PARETO_K = 0.7
# Below this share of effective draws, MCMC is the cheaper way.
_LEAST_EFFICIENCY = 0.01
_ROUNDS, _MOST_COMPONENTS, _MOST_VALUES = 8, 16, 50_000_000


def pareto_k(values: np.ndarray) -> float:
    """The shape of a generalised Pareto fit to the largest values, by Zhang and Stephens' (2009) method."""
    count = int(min(0.2 * len(values), 3 * math.sqrt(len(values))))
    largest = np.sort(np.partition(values, -count - 1)[-count - 1 :])
    excess = (largest[1:] - largest[0]) / largest[-1]
    if not np.isfinite(excess).all() or not largest[0] > 0:
        return math.inf
    quartile = excess[int(count / 4 + 0.5) - 1]
    if quartile <= 0:  # many equal values: the tail has an end
        return -math.inf
    points = 30 + int(math.sqrt(count))
    rates = 1 / excess[-1] + (1 - np.sqrt(points / (np.arange(points) + 0.5))) / (3 * quartile)
    shapes = np.log1p(-rates[:, None] * excess).mean(axis=1)
    rate = special.softmax(count * (np.log(-rates / shapes) - shapes - 1)) @ rates
    return float((np.log1p(-rate * excess).sum() + 5) / (count + 10))


@dataclass(frozen=True)
class Weighted:
    """Draws `z` of a proposal, with the log of density over proposal at each."""

    z: np.ndarray
    log_ratios: np.ndarray

    @classmethod
    def drawn(cls, density: Density, proposal: Proposal, rng: np.random.Generator, count: int) -> Weighted:
        z = proposal.draw(rng, count)
        return cls(z, density.log(z) - proposal.log(z))

    def plus(self, other: Weighted) -> Weighted:
        return Weighted(np.r_[self.z, other.z], np.r_[self.log_ratios, other.log_ratios])

    def weights(self, power: float = 1.0) -> np.ndarray:
        return np.nan_to_num(special.softmax(power * self.log_ratios))

    def ess(self, power: float = 1.0) -> float:
        squares = np.sum(self.weights(power) ** 2)
        return float(1 / squares) if squares else 0.0

    @property
    def possible(self) -> int:
        return int(np.isfinite(self.log_ratios).sum())

    @property
    def efficiency(self) -> float:
        return self.ess() / len(self.z)

    @property
    def pareto_k(self) -> float:
        return pareto_k(self.weights())

    @property
    def log_integral(self) -> float:
        return float(special.logsumexp(self.log_ratios)) - math.log(len(self.z))


def adapted(density: Density, proposal: Proposal, rng: np.random.Generator) -> tuple[Proposal, Weighted]:
    """The best of a few proposals, each fitted to the weighted draws of the last, and its trial sample."""
    size = len(density.free)
    tried: list[tuple[float, Proposal, Weighted]] = []
    for attempt in range(_ROUNDS):
        trial = Weighted.drawn(density, proposal, rng, max(3000, 100 * size) if attempt else 1000)
        score = trial.efficiency / (1 + 4 * max(trial.pareto_k - 0.4, 0.0))
        tried.append((score, proposal, trial))
        hopeless = attempt > 2 and size > 20 and trial.efficiency < _LEAST_EFFICIENCY / 4
        if score > 0.6 - 0.05 * attempt or not trial.ess() or hopeless:
            break
        proposal = _improved(proposal, trial, split=attempt > 0)
    return max(tried, key=lambda entry: entry[0])[1:]


def _improved(proposal: Proposal, found: Weighted, split: bool) -> Proposal:
    size = found.z.shape[1]
    # Flattened weights move the proposal part of the way, where the true ones rest on a few draws.
    power = next((p for p in 0.8 ** np.arange(30) if found.ess(p) > 50 + 10 * size), 0.001)
    if split and 2 * len(proposal.shares) <= min(_MOST_COMPONENTS, found.ess() / (15 * size)):
        proposal = proposal.split()
    weights = found.weights(power)
    # A large sample is thinned by its weights, which keeps the fit quick.
    kept, counts = np.unique(systematic(weights, 8000, 0.5), return_counts=True)
    return proposal.refitted(found.z[kept], counts / counts.sum(), 15 if split else 4)


def systematic(weights: np.ndarray, count: int, offset: float) -> np.ndarray:
    """Positions, each repeated as nearly in proportion to its weight as whole numbers allow."""
    totals = np.cumsum(weights)
    return np.searchsorted(totals, (np.arange(count) + offset) * (totals[-1] / count), "right")


def sample(
    density: Density, proposal: Proposal, trial: Weighted, rng: np.random.Generator, wanted: int
) -> tuple[Weighted, bool]:
    """Fresh draws until `wanted` are effective, and whether they pass the checks. The trial sample is not
    reused, as it was chosen for looking good."""
    found = trial
    for attempt in range(3):
        needed = 1.05 * wanted / max(found.efficiency, 1e-300)
        if found.efficiency < _LEAST_EFFICIENCY or needed * len(density.free) > _MOST_VALUES:
            break
        if attempt:
            # The failed sample shows where the proposal was thin; a little more width covers the tail.
            proposal = _improved(proposal, found, split=True)
            proposal = replace(proposal, roots=1.15 * proposal.roots)
        found = Weighted.drawn(density, proposal, rng, math.ceil(needed))
        while found.efficiency >= _LEAST_EFFICIENCY and found.pareto_k <= MAX_PARETO_K:
            if found.ess() >= wanted:
                return found, True
            missing = (1.05 * wanted - found.ess()) / found.efficiency
            found = found.plus(Weighted.drawn(density, proposal, rng, math.ceil(missing)))
    return found, False
