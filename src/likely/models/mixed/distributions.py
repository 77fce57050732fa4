"""The distributions of rows in known groups and in new ones."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from likely.families import Family
from likely.families.blend import Blend
from likely.formula.random_effects import INTERCEPT
from likely.models.abilities import effects_in_words
from likely.models.mixed.base import WithEffects
from likely.models.mixed.state import GroupState, Known
from likely.models.mixed.structure import effect_input
from likely.regression.distributions import RowDistributions
from likely.regression.rows import Rows
from likely.regression.symbols import slope_input

# Nodes along each axis, for effects in one predictor, in two, and so on.
_NODES = (101, 41, 15, 9, 5)
# Thousands of draws of theta already smooth the average, so each needs few.
_NODES_FOR_DRAWS = (11, 5, 3)


@functools.cache
def _grid(axes: int, coarse: bool) -> tuple[np.ndarray, np.ndarray]:
    """Nodes, (axes, count), and their weights, for independent standard normal variables."""
    counts = _NODES_FOR_DRAWS if coarse else _NODES
    count = counts[min(axes, len(counts)) - 1]
    nodes, weights = np.polynomial.hermite_e.hermegauss(count)
    if count > 15 or axes == 1:
        # An even grid converges as fast as Gauss-Hermite, and on steep tails too.
        nodes = np.linspace(-1, 1, count) * (6.0 if coarse else 7.5)
        weights = np.exp(-nodes * nodes / 2)
    picks = np.array(list(itertools.product(range(count), repeat=axes)), int).T
    weights = weights[picks].prod(axis=0)
    return nodes[picks], weights / weights.sum()


def _unseen_input(grouping: str) -> str:
    return f"unseen:{grouping}"


@dataclass(frozen=True)
class GroupDistributions(RowDistributions):
    """Rows take their groups' estimated effects, and average over those that are `unseen`, (groupings, rows).

    In each predictor with effects, the estimate is `base` plus theta times `pulls`, (predictors, size, rows).
    What is uncertain of it has the covariance `roots` times its transpose, (predictors, predictors, rows).
    """

    model: WithEffects
    choice: str = field(kw_only=True)
    averaged: tuple[int, ...] = field(kw_only=True)  # the predictors with unseen effects, in any row
    any_known: bool = field(kw_only=True)
    unseen: np.ndarray = field(kw_only=True)
    base: np.ndarray = field(kw_only=True)
    pulls: np.ndarray = field(kw_only=True)
    roots: np.ndarray = field(kw_only=True)

    @classmethod
    def on(
        cls, model: WithEffects, rows: Rows, theta: np.ndarray, state: GroupState, choice: str
    ) -> GroupDistributions:
        structure, count = model.structure, len(model.structure.designs)
        codes = [rows.groupings[name][0] for name in structure.groupings]
        is_known = np.array([(own >= 0) & (choice == "known") for own in codes])
        base, roots = np.zeros((count, rows.length)), np.zeros((count, count, rows.length))
        pulls = np.broadcast_to(0.0, (count, len(theta), rows.length))
        if is_known.any():
            codes = [np.maximum(own, 0) for own in codes]
            is_known &= [~np.isnan(own.modes[0, at]) for own, at in zip(state.known.groupings, codes)]
            base, pulls, roots = _estimated(model, rows, state.known, codes, is_known)
        unseen = ~is_known & (choice != "zero")
        averaged = {
            e.predictor for own, effects in zip(unseen, structure.effects) if own.any() for e in effects
        }
        return cls(
            model,
            rows,
            (rows.length,),
            choice=choice,
            averaged=tuple(sorted(averaged)),
            any_known=bool(is_known.any()),
            unseen=unseen,
            base=base - theta @ pulls,
            pulls=pulls,
            roots=roots,
        )

    @property
    def conditional(self) -> bool:
        return self.any_known

    @property
    def averages(self) -> bool:
        return bool(self.averaged)

    @property
    def remark(self) -> str:
        return effects_in_words(self.choice, self.any_known, self.averages)

    @property
    def _names(self) -> list[str]:
        return [effect_input(design) for design in self.model.structure.designs]

    @property
    def input_errors(self) -> Mapping[str, np.ndarray]:
        return dict(zip(self._names, self.roots)) if self.any_known else {}

    def at(self, rows: np.ndarray) -> GroupDistributions:
        own = {name: getattr(self, name)[..., rows] for name in ("unseen", "base", "pulls", "roots")}
        return replace(self, rows=self.rows.at(rows), shape=rows.shape, **own)

    def predictors(self, theta: np.ndarray) -> dict[str, np.ndarray]:
        predictors, designs = super().predictors(theta), self.model.structure.designs
        for predictor in self.model.predictors:
            if predictor.design in designs and self.any_known:
                pulled = theta @ self.pulls[designs.index(predictor.design)]
                predictors[predictor.symbol] = predictors[predictor.symbol] + pulled
        return predictors

    def inputs(self) -> dict[str, np.ndarray]:
        groupings, found = self.model.structure.groupings, super().inputs()
        found |= {_unseen_input(name): 1.0 * own[None] for name, own in zip(groupings, self.unseen)}
        return found | {name: own[None] for name, own in zip(self._names, self.base)}

    def _over_effects(
        self, known: Mapping[str, np.ndarray], uncertain: bool
    ) -> tuple[dict[str, np.ndarray], np.ndarray]:
        """With `uncertain`, also over what remains unknown of the estimated effects."""
        structure, names = self.model.structure, self._names
        axes = tuple(range(len(names))) if uncertain and self.any_known else self.averaged
        nodes, weights = _grid(len(axes), uncertain) if axes else (np.zeros((0, 1)), np.ones(1))
        variances: list[Any] = [0.0] * len(names)
        for term in structure.terms if self.averaged else ():
            k, squares = (
                structure.designs.index(term.design),
                sum(x * x for x in self.model.loadings(term, known)),
            )
            variances[k] = variances[k] + known[_unseen_input(term.grouping)] * squares
        moves = {k: np.atleast_2d(np.sqrt(variances[k]))[..., None] * z for k, z in zip(axes, nodes)}
        if uncertain and self.any_known:
            covariance = np.einsum("ikn,jkn->nij", self.roots, self.roots)
            unseen = np.stack(np.broadcast_arrays(*variances, self.base[:1]), axis=-1)[..., :-1]
            spread = _roots(covariance + unseen[..., None] * np.eye(len(names))) @ nodes
            moves = dict(enumerate(np.moveaxis(spread, -2, 0)))
        known = {name: np.atleast_2d(values)[..., None] for name, values in known.items()}
        return self.response_scale(known | {names[k]: known[names[k]] + moves[k] for k in moves}), weights

    def nodes(self, theta: np.ndarray) -> tuple[Family, dict[str, np.ndarray], np.ndarray]:
        # Where theta is averaged over, as in a posterior, so is what remains unknown of each effect.
        response_scale, weights = self._over_effects(self.inputs() | self.predictors(theta), len(theta) > 1)
        shaped = {
            name: np.reshape(values, values.shape or (1, 1, 1)) for name, values in response_scale.items()
        }
        return self.model.family, shaped, weights

    def given(self, known: Mapping[str, Any]) -> Family:
        if not self.averaged:
            return super().given(known)
        response_scale, weights = self._over_effects(known, uncertain=False)
        return Blend([(self.model.family.given(**response_scale), weights)])


def _roots(covariances: np.ndarray) -> np.ndarray:
    """Of (..., size, size), which rounding or an average may have left a little short of a covariance."""
    if covariances.shape[-1] == 1:
        return np.sqrt(np.maximum(covariances, 0.0))
    values, axes = np.linalg.eigh(np.nan_to_num(covariances))
    return axes * np.sqrt(np.maximum(values, 0.0))[..., None, :]


def _estimated(
    model: WithEffects, rows: Rows, known: Known, codes: list[np.ndarray], is_known: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The known effects of each row, by predictor, with their slopes in theta and a root of their
    covariance."""
    structure, count = model.structure, len(model.structure.designs)
    loadings = []
    for effects, own in zip(structure.effects, is_known):
        loadings.append(loading := np.zeros((count, len(effects), rows.length)))
        for i, (_, column, k) in enumerate(effects):
            loading[k, i] = own * (1.0 if column == INTERCEPT else rows.columns[slope_input(column)][0])
    base, pulls = np.zeros((count, rows.length)), np.zeros((count, model.parameters.size, rows.length))
    covariance = np.zeros((rows.length, count, count))
    blocks = {(g, g): own.covariances for g, own in enumerate(known.groupings)} | dict(known.shared)
    for (g, h), block in blocks.items():
        by_row = np.nan_to_num(block if block.shape[2] == 1 else block[:, :, codes[g]])
        part = np.einsum("ain,ijn,bjn->nab", loadings[g], by_row, loadings[h])
        covariance += part if g == h else part + part.mT
    for loading, own, at in zip(loadings, known.groupings, codes):
        base += np.einsum("ain,in->an", loading, np.nan_to_num(own.modes[:, at]))
        pulls += np.einsum("ain,inp->apn", loading, own.slopes[:, at])
    # Only a predictor that has coefficients can follow theta.
    designs = {predictor.design for predictor in model.predictors}
    pulls[[design not in designs for design in structure.designs]] = 0.0
    return base, pulls, np.moveaxis(_roots(covariance), 0, 2)
