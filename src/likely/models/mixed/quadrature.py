"""Adaptive quadrature over one grouping, or over nested ones from the finest up.

Nodes are centred and scaled by the normal approximation at the mode; a tier's, given the nodes of those
above. Derivatives are moments over the nodes (Louis 1982): the gradient is the mean of the complete score,
and the Hessian is the mean complete Hessian plus the variance of that score.

Arrays are (..., nodes of the top tier, ..., nodes of the finest, members, groups or rows).
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from likely.models.mixed.integrand import Terms
from likely.models.mixed.layout import Vectors, sloped
from likely.models.mixed.modes import Mode
from likely.models.mixed.rules import rule
from likely.models.mixed.small import log_determinant, times, transposed
from likely.optimize import Evaluation
from likely.regression.row_sum import chain

# Louis's formulas take the difference of terms that are as many times too large as a group's rows are more
# informative than the prior. From the first ratio on, errors count for more. Past the second, rounding rules.
_INFORMATIVE, _MOST_INFORMATIVE = 10.0, 1e5


def _axis(tier: int) -> int:
    return -3 - tier


class Quadrature:
    """With so many nodes along each axis of each tier. Only `order` 2 gives a Hessian."""

    def __init__(self, mode: Mode, counts: Sequence[int], order: int) -> None:
        self.mode, self.order, self.integrand = mode, order, mode.point.integrand
        self.layout, self.density = self.integrand.layout, self.integrand.density
        self.rules = [rule(count, tier.size) for count, tier in zip(counts, self.layout.tiers)]
        self.nodes = [self._placed(own.nodes, s) for s, own in enumerate(self.rules)]
        self.standard = self._standard_effects()
        shape = tuple(len(own.log_weights) for own in reversed(self.rules))
        kernel = self.density.kernel(self.density.symbols, max(order, 1))
        terms = self.integrand.at_nodes(kernel, self.integrand.effects(self.standard), shape)
        self.chances: list[np.ndarray] = []  # of each tier's nodes, given those above
        self.values = self._integrate(terms[()])
        self.terms = self._without_dead_nodes(terms)

    def _placed(self, values: np.ndarray, tier: int) -> np.ndarray:
        """With their last axis as this tier's."""
        return values.reshape(*values.shape[:-1], *[1] * (len(self.rules) - 1 - tier), -1, *[1] * (tier + 2))

    def _up(self, tier: int, values: np.ndarray) -> np.ndarray:
        """Totals within the next tier's groups."""
        return (
            values if tier + 1 == len(self.rules) else self.layout.cells[tier, tier + 1].second.totals(values)
        )

    def _down(self, tier: int, above: int, values: np.ndarray) -> np.ndarray:
        return values if tier == above else self.layout.cells[tier, above].second.spread(values)

    def _standard_effects(self) -> Vectors:
        factor, offsets = self.mode.factor, dict[int, np.ndarray]()
        for s in reversed(range(len(self.rules))):
            own = times(transposed(factor.roots[s]), self.nodes[s])
            for t, above in offsets.items():
                own = own - times(factor.regressions[s, t], self._down(s, t, above))
            offsets[s] = own
        spare = tuple(range(1, 1 + len(self.rules)))
        return [np.expand_dims(centre, spare) + offsets[s] for s, centre in enumerate(self.mode.centre)]

    def _integrate(self, of_rows: np.ndarray) -> np.ndarray:
        """Each unit's log-likelihood: (members, units)."""
        below = self.layout.tiers[0].groups.totals(of_rows)
        for s, (own, standard) in enumerate(zip(self.rules, self.standard)):
            joint = below - 0.5 * (standard * standard).sum(axis=0) + self._placed(own.log_weights, s)
            # At a node far out in the tails, a ratio of probabilities can underflow to nonsense.
            joint = np.where(joint < np.inf, joint, -np.inf)
            top = np.maximum(joint.max(axis=_axis(s), keepdims=True), -1e300)
            chances = np.exp(joint - top)
            mass = chances.sum(axis=_axis(s), keepdims=True)
            self.chances.append(chances / np.maximum(mass, 1.0))
            below = self._up(s, top + np.log(mass) + log_determinant(self.mode.factor.roots[s]))
        return np.where(below < np.inf, below, -np.inf).reshape(below.shape[-2:])

    @cached_property
    def joint_chances(self) -> list[np.ndarray]:
        """Of each tier's nodes together with those above."""
        found = list(self.chances)
        for s in reversed(range(len(found) - 1)):
            found[s] = found[s] * self._down(s, s + 1, found[s + 1])
        return found

    def _without_dead_nodes(self, terms: Terms) -> Terms:
        """A node of no weight may have infinite slopes."""
        if (alive := self.joint_chances[0] > 1e-200).all():
            return terms
        by_row = self.layout.tiers[0].groups.spread(alive)
        return {label: np.where(by_row, term, 0.0) for label, term in terms.items() if label}

    def _mean(self, tier: int, values: np.ndarray) -> np.ndarray:
        return (self.chances[tier] * values).sum(axis=_axis(tier), keepdims=True)

    @cached_property
    def _slopes(self) -> Vectors:
        """Of each finest group's rows, in the effects of each tier."""
        finest, positions = self.layout.tiers[0].groups, self.density.positions
        return [
            np.array(
                [
                    finest.totals(sloped(self.terms[(positions[k],)], z))
                    for z, k in zip(t.slopes, t.predictors)
                ]
            )
            for t in self.layout.tiers
        ]

    def errors(self) -> np.ndarray:
        """For each tier and member, the error of an average group.

        Were the integral exact, it would not change as the nodes are shifted or stretched (Stein's identity).
        """
        found = []
        for s, (slopes, root) in enumerate(zip(self._slopes, self.mode.factor.roots)):
            for below in range(s):
                slopes = self._up(below, self._mean(below, slopes))
            score = times(root, times(transposed(self.integrand.factors[s]), slopes) - self.standard[s])
            error = np.abs(self._mean(s, score)) + np.abs(self._mean(s, score * self.nodes[s]) + 1)
            if s + 1 < len(self.rules):
                error = error * self._down(s, s + 1, self.joint_chances[s + 1])
            information = root.diagonal().min(axis=-1) ** -2
            error = error.reshape(-1, *error.shape[-2:]).sum(axis=0)
            found.append(
                (error * (information.clip(_INFORMATIVE, _MOST_INFORMATIVE) / _INFORMATIVE)).mean(axis=1)
            )
        return np.where(np.isfinite(self.values).all(axis=1), found, 0.0)

    def _complete_scores(self) -> np.ndarray:
        """Of each finest group at each node: (size, ...)."""
        integrand, density, finest = self.integrand, self.density, self.layout.tiers[0].groups
        scores = np.empty((integrand.points.shape[1], *self.joint_chances[0].shape))
        for a, predictor in enumerate(density.predictors):
            if predictor.by_row:
                scores[predictor.entries] = finest.products(
                    integrand.matrices[predictor.design or ""], self.terms[(a,)]
                )
            else:
                scores[predictor.entries.start] = finest.totals(self.terms[(a,)])
        for position, (grouping, row, column) in enumerate(integrand.entries, density.size):
            s = self.layout.tier_of[grouping]
            scores[position] = self._slopes[s][row] * self._down(0, s, self.standard[s][column])
        return scores

    def evaluation(self) -> Evaluation:
        count, size = self.integrand.points.shape
        value, hessian = self.values.sum(axis=1), np.zeros((count, size, size))
        if not self.order:
            return Evaluation(value, np.zeros((count, size)), hessian)
        scores = self._complete_scores()
        for s, chances in enumerate(self.joint_chances):
            mean = self._mean(s, scores)
            if self.order == 2:
                flat = np.moveaxis((scores - mean) * np.sqrt(chances), -2, 0).reshape(count, size, -1)
                hessian += flat @ flat.mT
            scores = self._up(s, mean)
        if self.order == 2:
            hessian += self._complete_hessian()
        return Evaluation(value, scores.sum(axis=-1).reshape(size, count).T, hessian)

    def _expected(self, a: int, b: int, *moments: tuple[int, int]) -> np.ndarray | None:
        """By row, the mean of a curvature times these (tier, position) standardised effects."""
        if (pair := (min(a, b), max(a, b))) not in self.terms:
            return None
        if (key := (pair, *sorted(moments))) not in self._known:
            weights = self.joint_chances[0]
            for s, position in moments:
                weights = weights * self._down(0, s, self.standard[s][position])
            both = (self.layout.tiers[0].groups.spread(weights), self.terms[pair])
            self._known[key] = np.einsum("kmn,kmn->mn", *(own.reshape(-1, *own.shape[-2:]) for own in both))
        return self._known[key]

    def _complete_hessian(self) -> np.ndarray:
        """An entry of a factor is the coefficient of a slope times a standardised effect."""
        self._known: dict[object, np.ndarray] = {}
        integrand, density, layout = self.integrand, self.density, self.layout
        size, blank = integrand.points.shape[1], {(): self.values[:, 0]}

        def chained(by_label: dict[tuple[int, ...], np.ndarray | None]) -> Evaluation:
            outputs = {label: values for label, values in by_label.items() if values is not None}
            return chain(density.predictors, integrand.matrices, blank | outputs, size, density.compiled)

        predictors = range(len(density.predictors))
        pairs = itertools.combinations_with_replacement(predictors, 2)
        hessian = chained({pair: self._expected(*pair) for pair in pairs}).hessian + np.zeros((size, size))
        columns = []
        for grouping, row, column in integrand.entries:
            tier = layout.tiers[s := layout.tier_of[grouping]]
            columns.append((density.positions[tier.predictors[row]], tier.slopes[row], (s, column)))
        for i, (own, slope, moment) in enumerate(columns, density.size):
            means = ((a, self._expected(a, own, moment)) for a in predictors)
            mixed = chained({(a,): sloped(mean, slope) for a, mean in means if mean is not None}).gradient
            for j, (other, other_slope, other_moment) in enumerate(
                columns[: i + 1 - density.size], density.size
            ):
                if (mean := self._expected(own, other, moment, other_moment)) is not None:
                    mixed[:, j] = sloped(sloped(mean, slope), other_slope).sum(axis=1)
            hessian[:, i, : i + 1] = hessian[:, : i + 1, i] = mixed[:, : i + 1]
        return hessian
