"""The distributions of rows in known groups and in new ones."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from likely.families import Family
from likely.families.blend import Blend
from likely.models.mixed.marginal import EFFECT
from likely.models.protocols import State
from likely.regression.distributions import RowDistributions
from likely.regression.regression import Regression
from likely.regression.rows import Rows
from likely.regression.symbols import evaluated
from likely.symbolic import Expr

# An even grid over a standard normal effect. It converges as fast as Gauss-Hermite, and on steep tails too.
_EFFECTS = np.linspace(-7.5, 7.5, 101)


@dataclass(frozen=True)
class GroupState(State):
    """By group: the most likely effect, its standard deviation, and its slopes in theta."""

    modes: np.ndarray
    sd: np.ndarray
    mode_slopes: np.ndarray

    def saved(self) -> dict[str, np.ndarray]:
        return {"effects": self.modes, "spreads": self.sd, "pulls": self.mode_slopes}


@dataclass(frozen=True)
class GroupDistributions(RowDistributions):
    """A known group's rows take its estimated effect; a new group's average over all effects.

    That estimate moves with theta, by `pulls` (size, rows), and is itself uncertain, by `spreads`.
    """

    effect_sd: Expr = field(kw_only=True)
    any_unseen: bool = field(kw_only=True)
    unseen: np.ndarray = field(kw_only=True)
    base: np.ndarray = field(kw_only=True)
    pulls: np.ndarray = field(kw_only=True)
    spreads: np.ndarray = field(kw_only=True)

    @classmethod
    def on(
        cls, model: Regression, effect_sd: Expr, rows: Rows, theta: np.ndarray, state: GroupState
    ) -> GroupDistributions:
        ((codes,),) = rows.groupings.values()
        unseen = (codes < 0) | np.isnan(state.modes[codes])
        has_coefficients = any(predictor.name in model.family.main for predictor in model.predictors)
        pulls = (state.mode_slopes[codes] * ~unseen[:, None]).T * has_coefficients
        return cls(
            model,
            rows,
            (rows.length,),
            effect_sd=effect_sd,
            any_unseen=bool(unseen.any()),
            unseen=unseen,
            base=np.where(unseen, 0.0, state.modes[codes]) - theta @ pulls,
            pulls=pulls,
            spreads=np.where(unseen, 0.0, state.sd[codes]),
        )

    @property
    def conditional(self) -> bool:
        return not self.unseen.all()

    @property
    def predictor_errors(self) -> np.ndarray:
        return self.spreads

    @property
    def averages(self) -> bool:
        return self.any_unseen

    def at(self, rows: np.ndarray) -> GroupDistributions:
        own = {name: getattr(self, name)[..., rows] for name in ("unseen", "base", "pulls", "spreads")}
        return replace(self, rows=self.rows.at(rows), shape=rows.shape, **own)

    def predictors(self, theta: np.ndarray) -> dict[str, np.ndarray]:
        predictors = super().predictors(theta)
        for predictor in self.model.predictors:
            if predictor.name in self.model.family.main:
                predictors[predictor.symbol] = predictors[predictor.symbol] + theta @ self.pulls
        return predictors

    def inputs(self) -> dict[str, np.ndarray]:
        return super().inputs() | {
            EFFECT: self.base[None],
            "unseen": self.unseen[None] * 1.0,
            "spread": self.spreads[None],
        }

    def _over_effects(
        self, known: Mapping[str, np.ndarray], uncertain: bool
    ) -> tuple[dict[str, np.ndarray], np.ndarray]:
        # Thousands of draws of theta already smooth the average, so each needs few nodes.
        z = _EFFECTS[10:-10:8] if uncertain else _EFFECTS if self.any_unseen else np.zeros(1)
        width = known["unseen"] * evaluated(self.effect_sd, known) + uncertain * known["spread"]
        known = {name: np.atleast_2d(values)[..., None] for name, values in known.items()}
        known[EFFECT] = known[EFFECT] + width[..., None] * z
        weights = np.exp(-z * z / 2)
        return self.response_scale(known), weights / math.fsum(weights)

    def nodes(self, theta: np.ndarray) -> tuple[Family, dict[str, np.ndarray], np.ndarray]:
        # Where theta is averaged over, as in a posterior, so is what remains unknown of each effect.
        response_scale, weights = self._over_effects(
            self.inputs() | self.predictors(theta), uncertain=len(theta) > 1
        )
        return (
            self.model.family,
            {name: np.reshape(v, v.shape or (1, 1, 1)) for name, v in response_scale.items()},
            weights,
        )

    def given(self, known: Mapping[str, Any]) -> Family:
        if not self.any_unseen:
            return super().given(known)
        response_scale, weights = self._over_effects(known, uncertain=False)
        return Blend([(self.model.family.given(**response_scale), weights)])
