"""Random effects: the rows of a group share normal effects in their linear predictors."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping

import numpy as np

from likely.errors import LikelyError, joined, listed, unknown
from likely.families import Family
from likely.formula.frame import Frame
from likely.formula.plan import Plan
from likely.formula.random_effects import INTERCEPT, group_count, group_labels
from likely.models.abilities import EffectsByLevel, GroupEffects, IndependentGroups
from likely.models.mixed.base import WithEffects
from likely.models.mixed.checks import check_rows
from likely.models.mixed.covariance import ATANH
from likely.models.mixed.distributions import GroupDistributions
from likely.models.mixed.likelihood import MixedLikelihood
from likely.models.mixed.objective import MixedObjective
from likely.models.mixed.state import GroupState, effects_given, known_at, known_from
from likely.models.protocols import Data, Estimate, Likelihood, State
from likely.regression.coordinates import Restrictions
from likely.regression.distributions import RowDistributions
from likely.regression.row_sum import RowObjective
from likely.regression.rows import Rows
from likely.syntax.tokens import brief

# An eigenvalue of a matrix of correlations that is the rounding of 0.
_SINGULAR = 1e-10
# On the atanh scale, a correlation that is within 1e-4 of 1.
_PERFECT = 5.0


class MixedModel(WithEffects, GroupEffects, IndependentGroups):
    title = "A random effect"

    @classmethod
    def accepts(cls, family: Family, plan: Plan) -> bool:
        return bool(plan.random)

    @functools.cached_property
    def ties(self) -> Mapping[str, str]:
        found = {}
        for term in self.structure.terms:
            where = f"by `{term.grouping}`" + f" in `{self.owner(term.design)}`" * bool(term.prefix)
            for name, (i, j) in zip(term.names, term.pairs):
                slope = "intercept" if term.columns[i] == INTERCEPT else f"slope of `{term.columns[i]}`"
                found[name] = f"a random {slope} {where}" if i == j else f"the correlation `{name}`"
        return found

    @property
    def reachable_ranges(self) -> Mapping[str, tuple[float, float]]:
        """The likelihood's own search has tried the zeros, unless something restricts it."""
        stated = self.specification
        if not (stated.priors or self.own.keys() & {*stated.fixed, *stated.bounds}):
            return stated.bounds
        deviations = (name for term in self.structure.terms for name in term.names[: term.size])
        return {**dict.fromkeys(deviations, (0.0, math.inf)), **stated.bounds}

    @property
    def has_t_statistics(self) -> bool:
        return self.is_linear_normal and (self.family.name == "Normal" or bool(self.specification.reml))

    def limits_reached(self, theta: np.ndarray) -> np.ndarray:
        found = np.zeros(theta.shape)
        own = [p.entries.start for p in self.predictors if p.name in self.own and p.link is ATANH]
        found[:, own] = np.sign(theta[:, own]) * (np.abs(theta[:, own]) > _PERFECT)
        return found

    def singularity(self, values: Mapping[str, float]) -> str:
        sentences = []
        for term in self.structure.terms:
            own = [{**self.fixed, **values}[name] for name in term.names]
            correlations = np.eye(term.size)
            for (i, j), value in zip(term.pairs[term.size :], own[term.size :]):
                correlations[i, j] = correlations[j, i] = np.nan_to_num(value)
            if zeros := [
                name for name, sd in zip(term.names[: term.size], own) if sd == 0 and name in values
            ]:
                sentences.append(f"{listed(zeros)} {'is' if len(zeros) == 1 else 'are'} 0")
            elif np.linalg.eigvalsh(correlations)[0] < _SINGULAR:
                sentences.append(f"the effects of `{brief(term.written)}` are perfectly correlated")
        if not sentences:
            return ""
        return (
            f"The fit is singular: {joined(sentences)}. The likelihood is at its maximum there, and the "
            "other estimates hold. The intervals show how much variance the data allow; to do without it, "
            "fit fewer effects or use `||`."
        )

    def rows_of(self, frame: Frame) -> Rows:
        rows = super().rows_of(frame)
        check_rows(self, rows)
        return rows

    def row_objective(self, rows: Rows, cells: int = 0, multiplier: float = 1.0) -> RowObjective:
        return MixedObjective.centred(self, rows, cells)

    def bind(self, data: Data, restrictions: Restrictions, cells: int = 0) -> Likelihood:
        assert isinstance(data, Rows)
        return MixedLikelihood(self, data, restrictions, cells)

    def condition(self, data: Data, theta: np.ndarray) -> GroupState:
        assert isinstance(data, Rows)
        return GroupState(functools.partial(known_at, self, data, theta))

    def unseen_given(
        self, rows: Rows, theta: np.ndarray, rng: np.random.Generator | None = None
    ) -> dict[str, np.ndarray]:
        return effects_given(self, rows, theta, rng)

    def state_from(self, saved: Mapping[str, np.ndarray]) -> State:
        if not saved:
            return State()
        known = known_from(self, saved)
        return GroupState(lambda: known)

    @property
    def group_counts(self) -> Mapping[str, int]:
        spec = self.design_spec
        return {name: group_count(spec.plan, spec.learned, name) for name in self.structure.groupings}

    @property
    def effect_names(self) -> list[str]:
        return [effect.name for effects in self.structure.effects for effect in effects]

    def effects(self, state: State, term: str | None = None) -> EffectsByLevel:
        assert isinstance(state, GroupState)
        names, spec = self.effect_names, self.design_spec
        if term is None and len(names) > 1:
            raise LikelyError(
                f"The model has the effects {listed(names)}.", f"Name one, as in effects({names[0]!r})."
            )
        spelled = ["".join(name.split()) for name in names]
        if (wanted := spelled[0] if term is None else "".join(term.split())) not in spelled:
            raise unknown("random effect", term, names)
        places = [(g, i) for g, effects in enumerate(self.structure.effects) for i in range(len(effects))]
        g, i = places[position := spelled.index(wanted)]
        grouping, own = self.structure.groupings[g], state.known.groupings[g]
        levels = group_labels(spec.plan, spec.learned, grouping)
        return EffectsByLevel(
            names[position],
            self.structure.effects[g][i].sd_name,
            grouping,
            levels,
            own.modes[i],
            np.sqrt(own.covariances[i, i]),
        )

    def distributions_of(self, estimate: Estimate, rows: Rows, new: bool) -> RowDistributions:
        assert isinstance(estimate.state, GroupState)
        return GroupDistributions.on(self, rows, estimate.theta, estimate.state, estimate.effects)
