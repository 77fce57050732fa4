"""What importance sampling draws from: a mixture of t distributions, fitted to the posterior."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from likely.bayes.density import Density
from likely.estimation.modes import at_prior_medians
from likely.estimation.solutions import Solutions
from likely.optimize import examine, maximise

# Each component has a wide, heavy-tailed halo, which keeps weights bounded where its core falls short.
_HALO_SHARE, _HALO_DF, _HALO_WIDTH = 0.08, 1.0, 1.3


@dataclass(frozen=True)
class Proposal:
    """Components with `shares`, `centres` and the square `roots` of their scale matrices."""

    shares: np.ndarray
    centres: np.ndarray
    roots: np.ndarray

    @property
    def _df(self) -> float:
        return 6.0 + 3 * self.centres.shape[1]

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        halo, which = rng.random(count) < _HALO_SHARE, rng.choice(len(self.shares), count, p=self.shares)
        df = np.where(halo, _HALO_DF, self._df)
        z = rng.standard_normal((count, self.centres.shape[1]))
        z *= (np.where(halo, _HALO_WIDTH, 1.0) * np.sqrt(df / rng.chisquare(df)))[:, None]
        for component, (centre, root) in enumerate(zip(self.centres, self.roots)):
            z[which == component] = centre + z[which == component] @ root.T
        return z

    def distances(self, z: np.ndarray) -> np.ndarray:
        """Squared, from each centre in its own metric: (components, points)."""
        standard = (z - self.centres[:, None]) @ np.linalg.inv(self.roots).mT
        return np.vecdot(standard, standard)

    def _parts(self, distances: np.ndarray) -> np.ndarray:
        """The log of share times density, for cores and for halos: (2, components, points)."""
        size = self.centres.shape[1]
        level = (np.log(self.shares) - np.linalg.slogdet(self.roots).logabsdet)[:, None]
        kinds = ((1 - _HALO_SHARE, self._df, 1.0), (_HALO_SHARE, _HALO_DF, _HALO_WIDTH))
        return np.array(
            [
                level
                + math.log(share)
                + (
                    math.lgamma((df + size) / 2)
                    - math.lgamma(df / 2)
                    - size / 2 * math.log(df * math.pi * width**2)
                )
                - (df + size) / 2 * np.log1p(distances / (df * width**2))
                for share, df, width in kinds
            ]
        )

    def log(self, z: np.ndarray) -> np.ndarray:
        blocks = np.split(z, range(8192, len(z), 8192))
        return np.concatenate(
            [special.logsumexp(self._parts(self.distances(x)), axis=(0, 1)) for x in blocks]
        )

    def refitted(self, z: np.ndarray, weights: np.ndarray, steps: int) -> Proposal:
        """By the EM algorithm on a weighted sample (Cappé and others, 2008)."""
        fitted, size, effective = self, z.shape[1], 1 / np.sum(weights**2)
        for _ in range(steps):
            distances = fitted.distances(z)
            belonging = special.softmax(fitted._parts(distances), axis=(0, 1)) * weights
            pull = belonging[0] * (self._df + size) / (self._df + distances)
            pull += belonging[1] * (_HALO_DF + size) / (_HALO_DF * _HALO_WIDTH**2 + distances)
            shares = belonging.sum(axis=(0, 2))
            kept = shares > 1e-4
            pull, shares, old = pull[kept], shares[kept], fitted.roots[kept]
            centres = pull @ z / pull.sum(axis=1, keepdims=True)
            # In each component's own metric, where few points leave it much as it was.
            standard = (z - centres[:, None]) @ np.linalg.inv(old).mT
            trust = (effective * shares / (effective * shares + 2 * size))[:, None, None]
            scatter = (standard * pull[:, :, None]).mT @ standard / shares[:, None, None]
            roots = old @ np.linalg.cholesky(trust * scatter + (1 - trust) * np.eye(size))
            fitted = Proposal(shares / shares.sum(), centres, roots)
        return fitted

    def split(self) -> Proposal:
        """Each component as itself, narrowed, and a wider twin. Refitting then draws the two apart."""
        roots = np.concatenate([0.75 * self.roots, 1.5 * self.roots])
        return Proposal(np.r_[0.6 * self.shares, 0.4 * self.shares], np.tile(self.centres, (2, 1)), roots)


def covariance_factor(hessian: np.ndarray, typical_step: np.ndarray) -> np.ndarray:
    """A square root of the covariance that curvatures imply, with every direction taken as downward."""
    diagonal = np.abs(np.nan_to_num(hessian, posinf=0.0, neginf=0.0).diagonal(0, -2, -1))
    scale = np.where(diagonal > 0, diagonal, typical_step**-2) ** -0.5
    scaled = np.nan_to_num(-hessian * scale[..., None] * scale[..., None, :], posinf=0.0, neginf=0.0)
    curvature, axes = np.linalg.eigh(scaled)
    return (
        scale[..., None]
        * axes
        * np.where(np.abs(curvature) > 1e-14, np.abs(curvature), 1.0)[..., None, :] ** -0.5
    )


def around_modes(density: Density, solutions: Solutions) -> Proposal:
    """A component at each mode of the density that carries weight. Without one, a rough guess."""
    problem = density.problem
    starts = [solutions.point] if solutions.usable[0] else []
    starts += [s.points for s in problem.likelihood.starts(problem.objective, warm=True) if s.limit is None]
    if problem.prior is not None and problem.prior.distributions:
        starts.append(at_prior_medians(problem, starts[-1]))
    z = density.locate(np.concatenate(starts))
    members = np.zeros(len(z), int)
    ended = maximise(density, z, members, density.space, 1e-3, 100)
    found = ended.settled & np.isfinite(density.log(ended.point))
    found &= ~examine(density, ended, members, density.space, z).recession.any(axis=1)
    if not found.any():
        best = np.argmax(density.log(z))
        return Proposal(
            np.ones(1), z[[best]], np.diag(ended.scale[best] / np.sqrt(density.space.observations))[None]
        )
    scale = ended.scale[found]
    centres, roots = ended.point[found], covariance_factor(ended.hessian[found], scale)
    mass = ended.value[found] + np.linalg.slogdet(roots).logabsdet
    distances = Proposal(mass, centres, roots).distances(centres)
    kept: list[int] = []
    for mode in np.argsort(-ended.value[found]):
        if mass[mode] > mass.max() - 15 and all(distances[other, mode] > 0.25 for other in kept):
            kept.append(mode)
    shares = np.maximum(special.softmax(mass[kept]), 0.03)
    return Proposal(shares / shares.sum(), centres[kept], roots[kept])
