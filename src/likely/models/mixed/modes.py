"""The most likely effects given the rows, by Newton's method. Each unit takes its own steps."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from likely.models.mixed.cholesky import Cholesky, between, scaled, standardised
from likely.models.mixed.integrand import Integrand
from likely.models.mixed.layout import Vectors
from likely.models.mixed.small import inverse_root, plus_identity, times, transposed

# Squared lengths of the last Newton step, in standard deviations given the rows. Laplace's determinant
# changes in proportion to the step, where the nodes of a quadrature only have to be near.
EXACTLY, ROUGHLY = 1e-17, 1e-3
# A step this short is taken on trust, as rounding can hide its gain.
_TRUSTED = 1e-6
_MOST_STEPS = 100
_FIRST_REACH = 3.0  # in standard deviations of the effects
# Where rows are impossible with no effects, as beyond an end of the support, all effects are tried at these.
_SHIFTS = (0.0, 1.0, -1.0, 2.5, -2.5, 6.0, -6.0)


class Anchor(NamedTuple):
    """What the rows tell of each group's effects b, as the log-likelihood `slopes' b - b' information b / 2`.

    It holds for any covariance, and so gives a start at other parameters.
    """

    information: list[np.ndarray]
    slopes: Vectors

    def start(self, factors: list[np.ndarray]) -> Vectors:
        roots = [inverse_root(plus_identity(between(f, a, f))) for f, a in zip(factors, self.information)]
        found = [times(transposed(r), times(r, v)) for r, v in zip(roots, standardised(factors, self.slopes))]
        return [np.where(np.isfinite(own), own, 0.0) for own in found]


class Point:
    """The joint log density of rows and `standard` effects, less the constant of the effects' own."""

    def __init__(self, integrand: Integrand, standard: Vectors) -> None:
        self.integrand, self.standard, self.layout = integrand, standard, integrand.layout
        density, layout = integrand.density, integrand.layout
        self.effects = integrand.effects(standard)
        # The curvature of a rounded kink says nothing of the width, but the squared slopes do.
        self.terms = integrand.terms(density.kernel(density.effects, 2, density.kinked), self.effects)
        of_rows = layout.units[0].totals(layout.tiers[0].groups.totals(self.terms[()]))
        self.value = of_rows - 0.5 * layout.dot(standard, standard)

    @cached_property
    def slopes(self) -> Vectors:
        """Of the rows, in the effects themselves."""
        return self.layout.from_rows([self.terms[(k,)] for k in range(len(self.effects))])

    @cached_property
    def score(self) -> Vectors:
        return [a - b for a, b in zip(standardised(self.integrand.factors, self.slopes), self.standard)]

    def factor(self, unsound: np.ndarray | None = None) -> Cholesky:
        """In the units that are `unsound`, every row's curvature is taken as downward."""
        layout, bends = self.layout, {pair: -term for pair, term in self.terms.items() if len(pair) == 2}
        if unsound is not None:
            rows = layout.tiers[0].groups.spread(layout.units[0].spread(unsound))
            bends = {(a, b): np.where(rows, np.abs(w) * (a == b), w) for (a, b), w in bends.items()}
        return Cholesky(layout, layout.cross_products(bends, len(self.value)), self.integrand.factors)

    def moved(self, step: Vectors, share: np.ndarray) -> Point:
        moves = (units.spread(share) * own for units, own in zip(self.layout.units, step))
        return Point(self.integrand, [own + move for own, move in zip(self.standard, moves)])


@dataclass(frozen=True)
class Mode:
    """`step` is what remains from the `point`. A unit is not `found` if that is no peak."""

    point: Point
    factor: Cholesky
    step: Vectors
    found: np.ndarray

    @property
    def centre(self) -> Vectors:
        return [own + move for own, move in zip(self.point.standard, self.step)]

    def anchor(self) -> Anchor:
        effects = scaled(self.factor.factors, self.point.standard)
        information = [self.factor.products[s, s] for s in range(len(effects))]
        return Anchor(
            information, [times(a, b) + g for a, b, g in zip(information, effects, self.point.slopes)]
        )


def find_mode(integrand: Integrand, anchor: Anchor | None, tolerance: float) -> Mode:
    layout = integrand.layout
    start = layout.zeros(len(integrand.points)) if anchor is None else anchor.start(integrand.factors)
    now = _feasible(Point(integrand, start))
    sizes = sum(np.bincount(units.codes) * tier.size for units, tier in zip(layout.units, layout.tiers))
    reach, last = np.full(now.value.shape, _FIRST_REACH), np.inf
    for remaining in reversed(range(_MOST_STEPS)):
        factor = now.factor()
        if (unsound := np.isnan(factor.log_determinant) & np.isfinite(now.value)).any():
            factor = now.factor(unsound)
        step = [np.where(np.isfinite(own), own, 0.0) for own in factor.solve(now.score)]
        promise = np.where(np.isfinite(now.value), layout.dot(step, now.score), 0.0)
        # Steps that have stopped shrinking are rounding.
        done = ~(promise > tolerance) | (promise < _TRUSTED) & (promise > last / 4) | (reach < 1e-10)
        if done.all() or not remaining:
            break
        length = np.sqrt(layout.dot(step, step) / sizes)
        now, reach = _advanced(now, step, np.where(reach < 1e-10, 0.0, length), reach, promise < _TRUSTED)
        last = np.where(done, 0.0, promise)
    return Mode(now, factor, step, (promise < max(tolerance, _TRUSTED)) & ~unsound)


def _advanced(
    now: Point, step: Vectors, length: np.ndarray, reach: np.ndarray, trusted: np.ndarray
) -> tuple[Point, np.ndarray]:
    """Each unit goes as far along its step as it may and as gains. Also gives how far it may go next."""
    while True:
        share = np.where(length > 0, np.minimum(reach / length, 1.0), 0.0)
        trial, taken = now.moved(step, share), share * length
        worse = ~((trial.value >= now.value) | trusted & np.isfinite(trial.value)) & (taken > 0)
        if not worse.any():
            return trial, np.maximum(reach, 3 * taken)
        reach = np.where(worse, np.where(taken > 1e-10, taken / 4, 0.0), reach)


def _feasible(now: Point) -> Point:
    for shift in _SHIFTS:
        if not (impossible := ~np.isfinite(now.value)).any():
            break
        now = now.moved([shift - own for own in now.standard], 1.0 * impossible)
    return now
