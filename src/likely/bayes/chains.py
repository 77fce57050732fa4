"""MCMC by emcee, for posteriors that importance sampling cannot cover, and the check that it has settled."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from likely.bayes.density import Density
from likely.bayes.importance import Weighted
from likely.bayes.proposal import Proposal
from likely.optimize import Request

SETTLED = 1.01  # the R-hat to reach
_WALKERS = 40
_WARM_UP = (10, 10, 15, 20, 30, 30)
_MOST_PASSES = 40_000  # over the rows, for all walkers at once
_MOST_VALUES = 40_000_000


@dataclass(frozen=True)
class Chains:
    """`z` is (steps, walkers, size). `ess` and `r_hat` are the worst over parameters."""

    z: np.ndarray
    log_density: np.ndarray
    ess: float
    r_hat: float


class _Hamiltonian:
    """Leapfrog proposals for emcee's Metropolis move, in the metric `root`.

    Each walker takes steps of its own random length, so that some suit wherever it is.
    """

    def __init__(self, density: Density, root: np.ndarray) -> None:
        self.density, self.root, self.step, self.passes = density, root, 0.7 * len(root) ** -0.25, 0

    def __call__(self, z: np.ndarray, random: Any) -> tuple[np.ndarray, np.ndarray]:
        members = np.zeros(len(z), int)

        def force(at: np.ndarray) -> np.ndarray:
            gradient = self.density(at, members, Request(order=1)).gradient
            return np.nan_to_num(gradient @ self.root, posinf=0.0, neginf=0.0)

        step = self.step * np.exp(random.uniform(-1.0, 0.4, (len(z), 1)))
        count = min(32, math.ceil(2.0 / self.step))
        first = random.standard_normal(z.shape)
        at, momentum = z, first + 0.5 * step * force(z)
        for leap in range(count):
            at = at + step * momentum @ self.root.T
            momentum = momentum + (step if leap < count - 1 else 0.5 * step) * force(at)
        self.passes += count + 1
        gain = 0.5 * (np.vecdot(first, first) - np.vecdot(momentum, momentum))
        lost = ~np.isfinite(gain + at.sum(axis=1))
        return np.where(lost[:, None], z, at), np.where(lost, -np.inf, gain)

    def tune(self, chain: np.ndarray, accepted: float) -> None:
        """Shape the metric like the spread within each walker, which leaves out that between modes."""
        size = len(self.root)
        moves = (chain - chain.mean(axis=0)).reshape(-1, size) @ np.linalg.inv(self.root).T
        lengths = np.linalg.norm(moves, axis=1, keepdims=True)
        # Trips into a heavy tail must not set the scale.
        moves *= np.minimum(1.0, 1.5 * np.median(lengths) / (lengths + 1e-300))
        root = np.linalg.cholesky((moves.T @ moves + 10 * size * np.eye(size)) / (len(moves) + 10 * size))
        growth = float(np.exp(np.log(root.diagonal()).mean()))
        self.root = self.root @ root / min(growth, 1.0)
        self.step = min(1.2, self.step * math.exp(2 * (accepted - 0.68)) / max(growth, 1.0))


class _Ensemble:
    """emcee's walkers and their moves: a local one, fresh draws of the proposal, and changes of scale."""

    def __init__(
        self, density: Density, proposal: Proposal, trial: Weighted, rng: np.random.Generator
    ) -> None:
        import emcee

        self.density, self.proposal, self.rng, self.steps = density, proposal, rng, 0
        self.size, self.smooth = len(density.free), not density.problem.likelihood.differenced
        self.walkers = _WALKERS * (1 if self.smooth else math.ceil((2 * self.size + 2) / _WALKERS))
        main = proposal.shares.argmax()
        self.centre, self.leapfrog = proposal.centres[main], _Hamiltonian(density, proposal.roots[main])
        # Gradients that come from differences cost more than they save; the ensemble's own move needs none.
        self.local = emcee.moves.MHMove(self.leapfrog) if self.smooth else emcee.moves.DEMove()
        self.jumps = [(emcee.moves.MHMove(move), 0.3) for move in (self._afresh, self._rescaled)]
        # The Gumbel trick: the best by noisy weight are a weighted sample without repeats.
        starts = trial.z[np.argsort(-(trial.log_ratios + rng.gumbel(size=len(trial.z))))[: self.walkers]]
        self.state = emcee.State(starts, random_state=np.random.RandomState(rng.integers(2**32)).get_state())

    def _afresh(self, z: np.ndarray, _: Any) -> tuple[np.ndarray, np.ndarray]:
        new = self.proposal.draw(self.rng, len(z))
        return new, self.proposal.log(z) - self.proposal.log(new)

    def _rescaled(self, z: np.ndarray, _: object) -> tuple[np.ndarray, np.ndarray]:
        """Scaling the distance from the centre crosses a heavy tail in a few moves."""
        logs = self.rng.standard_normal(len(z)) * 1.5 * (2 * self.size) ** self.rng.uniform(-0.5, 0, len(z))
        return self.centre + (z - self.centre) * np.exp(logs)[:, None], self.size * logs

    @property
    def passes(self) -> int:
        return self.leapfrog.passes + self.steps * (1 if self.smooth else 4)

    def advance(self, steps: int, moves: object = None) -> Any:
        from emcee import EnsembleSampler

        moves = moves or [(self.local, 0.4), *self.jumps]
        sampler = EnsembleSampler(self.walkers, self.size, self.density.log, moves=moves, vectorize=True)
        self.state = sampler.run_mcmc(self.state, steps, skip_initial_state_check=True)
        self.steps += steps
        return sampler

    def warm_up(self) -> None:
        for steps in _WARM_UP:
            sampler = self.advance(steps if self.smooth else 5 * steps, self.local)
            seen = sampler.get_chain(flat=True)
            self.proposal = self.proposal.refitted(seen, np.full(len(seen), 1 / len(seen)), 4)
            self.leapfrog.tune(sampler.get_chain(), float(sampler.acceptance_fraction.mean()))
            self.advance(steps, self.jumps)
            # A walker that started far below the others may never get out: give it another's place.
            state = self.state
            low, high = np.quantile(state.log_prob, [0.25, 0.75])
            stray = state.log_prob < low - 4 * (high - low)
            source = self.rng.choice(np.flatnonzero(~stray), stray.sum())
            state.coords[stray], state.log_prob[stray] = state.coords[source], state.log_prob[source]


def run_chains(
    density: Density, proposal: Proposal, trial: Weighted, rng: np.random.Generator, wanted: int
) -> tuple[Chains, Proposal]:
    """Run until `wanted` draws are effective and the walkers agree, or the budget is spent. Also gives the
    proposal as refitted to the walkers."""
    ensemble, budget = _Ensemble(density, proposal, trial, rng), _MOST_PASSES * max(1, wanted / 4000)
    z, logs = np.empty((0, ensemble.walkers, ensemble.size)), np.empty((0, ensemble.walkers))
    restarts = 3
    while True:
        if not len(z):
            ensemble.warm_up()
        sampler = ensemble.advance(max(400, len(z) // 3))
        z, logs = np.r_[z, sampler.get_chain()], np.r_[logs, sampler.get_log_prob()]
        chains = Chains(z, logs, *diagnose(np.dstack([z, logs])))
        spent = ensemble.passes > budget or z.size > _MOST_VALUES
        if (chains.ess >= wanted and chains.r_hat <= SETTLED) or spent:
            return chains, ensemble.proposal
        if chains.r_hat > 1.25:
            if not (restarts := restarts - 1):
                return chains, ensemble.proposal
            # The walkers were still on their way, so the tuning suits where they no longer are.
            z, logs = z[:0], logs[:0]


def diagnose(chains: np.ndarray) -> tuple[float, float]:
    """The least effective size and the greatest split R-hat, of (steps, walkers, quantities). Both look at
    the normal scores of the values, and of their distances from the median (Vehtari and others, 2021)."""
    from emcee.autocorr import integrated_time

    steps, walkers, _ = chains.shape
    ess, r_hat, half = float(steps * walkers), 1.0, steps // 2
    for values in np.moveaxis(chains, 2, 0):
        for view in (values, np.abs(values - np.median(values))):
            ranks = np.searchsorted(np.sort(view, axis=None), view)
            scores = special.ndtri((ranks + 0.5) / view.size)
            halves = np.c_[scores[:half], scores[-half:]]
            within, between = halves.var(axis=0, ddof=1).mean(), halves.mean(axis=0).var(ddof=1)
            r_hat = max(r_hat, math.sqrt((half - 1) / half + between / within) if within else math.inf)
            # Walkers that differ more than their autocorrelation explains count for as little as they agree.
            time = np.nan_to_num(integrated_time(scores, tol=0)[0], nan=steps)
            ess = min(ess, view.size / max(time, 0.7 * half * between / scores.var(), 1.0))
    return float(ess), float(r_hat)


def bridged(density: Density, proposal: Proposal, chains: Chains, rng: np.random.Generator) -> float | None:
    """The log integral of the density, by Meng and Wong's (1996) bridge between the chains and the proposal.
    None if the two overlap too little for an error below about 0.1."""
    stride = max(1, chains.log_density.size // 20_000)
    z = chains.z[::stride].reshape(-1, chains.z.shape[2])
    of_chains = chains.log_density[::stride].ravel() - proposal.log(z)
    of_proposal = Weighted.drawn(density, proposal, rng, len(z)).log_ratios
    estimate = float(np.median(of_chains))
    for _ in range(200):
        up, down = special.expit(of_proposal - estimate).mean(), special.expit(estimate - of_chains).mean()
        estimate += float(np.log(up / down))
    return estimate if up * min(chains.ess, len(z)) > 100 else None
