"""A random intercept: the rows of a group share a normal effect in the main linear predictor."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from likely.errors import LikelyError
from likely.families import Family
from likely.families.parts import Parameter, positive
from likely.families.sample import Sample
from likely.formula.plan import Plan
from likely.models.abilities import EffectsByLevel, GroupEffects, IndependentGroups
from likely.models.mixed.distributions import GroupDistributions, GroupState
from likely.models.mixed.marginal import EFFECT, Marginal
from likely.models.protocols import Data, Estimate, State
from likely.models.regression_model import RegressionModel
from likely.regression.distributions import RowDistributions
from likely.regression.regression import LinearPredictor
from likely.regression.row_sum import centred_coefficients
from likely.regression.rows import Rows
from likely.regression.specification import MAIN
from likely.regression.symbols import Inputs, evaluated
from likely.symbolic import ZERO, Expr, symbol


class MixedModel(RegressionModel, GroupEffects, IndependentGroups):
    title = "A random intercept"
    varies_by_row = True

    @classmethod
    def accepts(cls, family: Family, plan: Plan) -> bool:
        return plan.random is not None

    @property
    def grouping(self) -> str:
        return self.design_spec.random or ""

    @property
    def ties(self) -> Mapping[str, str]:
        return {f"sd({self.grouping})": f"a random intercept by `{self.grouping}`"}

    @property
    def effect_sd(self) -> Expr:
        return self.own[f"sd({self.grouping})"]

    def own_parameters(self) -> Sequence[Parameter]:
        if len(self.family.main) != 1 or self.family.shares or not self.family.has_row_density:
            raise LikelyError(
                f"Random intercepts need a family with one linear predictor, not {self.family.name}."
            )
        return [positive(name) for name in self.ties]

    def own_start(self, predictor: LinearPredictor, sample: Sample) -> float | np.ndarray:
        main = next((predictor for predictor in self.predictors if predictor.name in self.family.main), None)
        if main is None or main.link.unitless:
            return 0.5
        return 0.5 * sample.map(lambda y: main.link.forward(y).clip(-1e150, 1e150)).sd

    def unseen_term(self, design: str) -> Expr:
        return symbol(EFFECT) if design == MAIN else ZERO

    def draw_unseen(
        self, groupings: Mapping[str, np.ndarray], known: Inputs, rng: np.random.Generator, count: int
    ) -> dict[str, np.ndarray]:
        groups = groupings[self.grouping][0]
        # A row of no stated group is a group of its own.
        codes = np.where(groups < 0, groups.max() + 1 + np.arange(len(groups)), groups)
        return {
            EFFECT: evaluated(self.effect_sd, known) * rng.standard_normal((count, codes.max() + 1))[:, codes]
        }

    def row_objective(self, rows: Rows, cells: int = 0, multiplier: float = 1.0) -> Marginal:
        return Marginal(self, self.effect_sd, rows, cells)

    def condition(self, data: Data, theta: np.ndarray) -> GroupState:
        assert isinstance(data, Rows)
        to_centred = centred_coefficients(self.predictors, data.matrices, np.eye(len(theta)))
        codes, _, modes, widths, slopes = self.row_objective(data).by_group(theta @ to_centred)
        count = len(self.design_spec.random_levels)
        state = GroupState(np.full(count, np.nan), np.full(count, np.nan), np.zeros((count, len(theta))))
        state.modes[codes], state.sd[codes], state.mode_slopes[codes] = modes, widths, slopes @ to_centred.T
        return state

    def state_from(self, saved: Mapping[str, np.ndarray]) -> State:
        return GroupState(saved["effects"], saved["spreads"], saved["pulls"]) if saved else State()

    def effects(self, state: State) -> EffectsByLevel:
        assert isinstance(state, GroupState)
        return EffectsByLevel(self.grouping, self.design_spec.random_levels, state.modes, state.sd)

    def distributions_of(self, estimate: Estimate, rows: Rows, new: bool) -> RowDistributions:
        assert isinstance(estimate.state, GroupState)
        return GroupDistributions.on(self, self.effect_sd, rows, estimate.theta, estimate.state)
