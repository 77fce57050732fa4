"""`absorb(firm)`: one fixed effect for each level, in the main linear predictor."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from likely.errors import LikelyError, listed, unknown
from likely.families.base import Family
from likely.families.parts import Parameter
from likely.families.quasi import Quasi
from likely.formula.frame import Frame
from likely.formula.plan import Plan
from likely.formula.random_effects import group_count, group_labels
from likely.models.abilities import EffectsByLevel, LevelEffects
from likely.models.absorbed.factors import Factors, regressed
from likely.models.absorbed.likelihood import AbsorbedLikelihood, Profiled, given_effects
from likely.models.absorbed.search import EFFECT, dense_columns
from likely.models.absorbed.state import (
    AbsorbedState,
    Estimated,
    WithKnownEffects,
    WithRefittedEffects,
    with_errors,
)
from likely.models.dispersion import WithDispersion
from likely.models.protocols import Data, Estimate, Likelihood, State
from likely.regression.centred_design import Matrix
from likely.regression.coordinates import Restrictions
from likely.regression.density import kinks, row_log_likelihood
from likely.regression.distributions import RowDistributions
from likely.regression.regression import LinearPredictor
from likely.regression.row_sum import centred_coefficients
from likely.regression.rows import Rows
from likely.regression.specification import MAIN
from likely.symbolic import ZERO, Expr, symbol

_RAW = "raw column"
# What is left of a column that the effects undo, as a share of its size.
_UNDONE = 1e-9


class AbsorbedModel(WithDispersion, LevelEffects):
    """The fitted rows hold the design's columns less all that the effects span, which changes no coefficient.

    So a column that they span is seen to be aliased, and one of calendar years loses no digits.
    """

    title = "An absorbed factor"
    varies_by_row = True

    @classmethod
    def accepts(cls, family: Family, plan: Plan) -> bool:
        return plan.absorbs

    def own_parameters(self) -> Sequence[Parameter]:
        plan, family = self.design_spec.plan, self.family
        if any(term_list.absorbed for design, term_list in plan.term_lists.items() if design != MAIN):
            raise LikelyError("`absorb` is a term of the formula itself, and of no other parameter.")
        if plan.random:
            raise LikelyError(
                "A model has absorbed effects or random ones, and not both.",
                "Make the smaller factor a plain term.",
            )
        scalar = family.response in ("number", "binary") and (
            family.has_row_density or isinstance(family, Quasi)
        )
        if not scalar or len(family.main) != 1 or family.shares or any(p.edge for p in family.parameters):
            raise LikelyError(
                "`absorb` needs a family of one number, with one main parameter and a fixed support, not "
                f"{family.name}."
            )
        if any(parameter.name in family.main for parameter in self.guarded) or kinks(
            row_log_likelihood(self, ["y"])
        ):
            raise LikelyError(
                "`absorb` needs a smooth likelihood, and a link that keeps the parameter in its range."
            )
        return ()

    def drops_intercept(self, design: str, parameter: Parameter | None) -> bool:
        return design == MAIN

    def unseen_term(self, design: str) -> Expr:
        return symbol(EFFECT) if design == MAIN else ZERO

    @property
    def _main(self) -> list[LinearPredictor]:
        """The predictor of the formula's other terms, if it has any."""
        return [predictor for predictor in self.predictors if predictor.design == MAIN]

    # Its rows.

    def rows_of(self, frame: Frame) -> Rows:
        rows = super().rows_of(frame)
        if (matrix := rows.matrices.get(MAIN)) is None:
            return rows
        raw = dense_columns(matrix)
        matrix = Matrix(self.within(rows, raw)[None], np.arange(matrix.size), (), matrix.mixing, False)
        rows = rows.with_columns(1, **{f"{_RAW} {j}": column[None] for j, column in enumerate(raw)})
        return replace(rows, matrices={**rows.matrices, MAIN: matrix})

    def _raw(self, rows: Rows) -> Rows:
        if (matrix := rows.matrices.get(MAIN)) is None:
            return rows
        raw = np.stack([rows.columns[f"{_RAW} {j}"] for j in range(matrix.size)], axis=1)
        matrix = Matrix(raw, np.arange(matrix.size), (), np.eye(matrix.size)[None], False)
        columns = {name: values for name, values in rows.columns.items() if not name.startswith(_RAW)}
        return replace(rows, columns=columns, matrices={**rows.matrices, MAIN: matrix})

    def within(self, rows: Rows, values: np.ndarray) -> np.ndarray:
        if not rows.groupings:  # made-up rows have no levels
            return values
        return regressed(_factors_of(rows), np.broadcast_to(values, (len(values), rows.length)))[1]

    def arbitrary_unseen(self, rows: Rows, rng: np.random.Generator) -> dict[str, np.ndarray]:
        if not rows.groupings:
            return {EFFECT: np.zeros((1, rows.length))}
        factors = _factors_of(rows)
        return {EFFECT: factors.by_row(rng.random((1, factors.size)))}

    def row_objective(self, rows: Rows, cells: int = 0, multiplier: float = 1.0) -> Profiled:
        return Profiled(self, rows, cells)

    def bind(self, data: Data, restrictions: Restrictions, cells: int = 0) -> Likelihood:
        assert isinstance(data, Rows)
        return AbsorbedLikelihood(self, self.standardised(data, restrictions), cells)

    # Its effects.

    def unseen_given(
        self, rows: Rows, theta: np.ndarray, rng: np.random.Generator | None = None
    ) -> dict[str, np.ndarray]:
        profiled, found = Profiled(self, rows), []
        with np.errstate(all="ignore"):
            for member, point in enumerate(centred_coefficients(self.predictors, rows.matrices, theta)):
                one = profiled.one(member, point)
                mode = one.mode(point)
                effects = mode.effects + one.infinite
                if rng is not None:
                    effects = effects + rng.normal(0.0, np.sqrt(mode.variances))
                found.append(one.factors.by_row(effects))
        return {EFFECT: np.array(found)}

    def condition(self, data: Data, theta: np.ndarray) -> AbsorbedState:
        assert isinstance(data, Rows)
        return AbsorbedState(functools.partial(self._estimated, data, theta))

    def _estimated(self, rows: Rows, theta: np.ndarray) -> Estimated:
        to_centred = centred_coefficients(self.predictors, rows.matrices, np.eye(len(theta)))
        one = Profiled(self, rows).one(0, theta @ to_centred)
        mode, own = one.mode(theta @ to_centred), one.factors
        taken_out = self._taken_out(rows, own)
        effects, pulls = mode.effects + one.infinite - theta @ taken_out, to_centred @ mode.pulls - taken_out
        sd = np.sqrt(np.where(mode.variances > 0, mode.variances, np.nan) * self._widening(rows, one.rank))
        sd = np.where(one.infinite == 0, sd, np.copysign(np.inf, one.infinite))
        present = np.ones(rows.length, bool) if rows.weights is None else rows.weights[0] > 0
        seen = own.totals(present[None] * 1.0)[0] > 0
        components = own.components(present, range(len(own.codes))) * bool(own.others)
        # One group of `fit_groups` has only some of the table's levels.
        firsts = (place.start for place in self._levels.places)
        positions = np.concatenate([first + np.arange(count) for first, count in zip(firsts, own.counts)])
        found = np.full((3 + len(theta), self._levels.size), np.nan)
        found[:, positions[seen]] = np.vstack([effects, sd, components, pulls])[:, seen]
        spanned = np.zeros(len(theta))
        for main in self._main:
            spanned[main.entries] = ~(rows.matrices[MAIN].mixing[0].T @ rows.matrices[MAIN].dense[0]).any(
                axis=1
            )
        return Estimated(found[0], found[1], found[3:], found[2], spanned)

    def _taken_out(self, rows: Rows, factors: Factors) -> np.ndarray:
        """For each entry of theta, the effects that the fitted rows lack of its column: (size, levels)."""
        found = np.zeros((self.parameters.size, factors.size))
        for main in self._main:
            matrix, raw = rows.matrices[MAIN], self._raw(rows).matrices[MAIN]
            found[main.entries] = regressed(factors, raw.dense[0] - matrix.mixing[0].T @ matrix.dense[0])[0]
        return found

    def _widening(self, rows: Rows, rank: int) -> float:
        """Of a variance by maximum likelihood, to an unbiased one."""
        if (dispersion := self.dispersion(rows)) is None or dispersion.pearson or self.specification.reml:
            return 1.0
        count = float(rows.total()[0])
        return count / max(count - rank - self.parameters.size + 1, 1.0)

    def state_from(self, saved: Mapping[str, np.ndarray]) -> State:
        if not saved:
            return State()
        arrays = dict(saved) | {"pulls": saved["pulls"].reshape(-1, len(saved["effects"]))}
        return AbsorbedState(functools.partial(Estimated, **arrays))

    @property
    def group_counts(self) -> Mapping[str, int]:
        plan, learned = self.design_spec.plan, self.design_spec.learned
        return {name: group_count(plan, learned, name) for name in plan.random_groupings}

    @property
    def effect_names(self) -> Sequence[str]:
        return list(self.design_spec.plan.random_groupings)

    @property
    def _levels(self) -> Factors:
        return Factors([np.zeros(0)] * len(self.effect_names), list(self.group_counts.values()))

    def effects(self, state: State, term: str | None = None) -> EffectsByLevel:
        assert isinstance(state, AbsorbedState)
        names = self.effect_names
        if term is None and len(names) > 1:
            raise LikelyError(f"The model absorbs {listed(names)}: name one, as in effects({names[0]!r}).")
        if (term := term or names[0]) not in names:
            raise unknown("absorbed factor", term, names)
        place, found = self._levels.places[names.index(term)], state.estimated
        values, sd = found.effects[place], found.sd[place]
        values = np.where(np.isfinite(sd), values, sd)
        labels = group_labels(self.design_spec.plan, self.design_spec.learned, term)
        return EffectsByLevel(term, "", term, labels, values, np.where(np.isinf(sd), np.nan, sd))

    # Its predictions.

    def distributions_of(self, estimate: Estimate, rows: Rows, new: bool) -> RowDistributions:
        assert isinstance(estimate.state, AbsorbedState)
        if estimate.effects != "known":
            raise LikelyError(
                f'Absorbed effects have no distribution, so there is no effects="{estimate.effects}".'
            )
        found, rows = estimate.state.estimated, rows if new else self._raw(rows)
        factors = Factors([codes[0] for codes in rows.groupings.values()], list(self.group_counts.values()))
        self._require_known(factors, found)
        errors = {
            name: found.sd[place][codes]
            for name, place, codes in zip(rows.groupings, factors.places, factors.codes)
        }
        rows = given_effects(
            self, rows, estimate.theta, factors.by_row(found.effects), factors.by_row(found.pulls)
        )
        return WithKnownEffects(self, with_errors(_exactly_undone(rows, found), errors), (rows.length,))

    def _require_known(self, factors: Factors, found: Estimated) -> None:
        for name, place, codes in zip(self.effect_names, factors.places, factors.codes):
            if (unseen := (codes < 0) | np.isnan(found.effects[place][np.maximum(codes, 0)])).any():
                raise LikelyError(
                    f"Row {unseen.argmax() + 1:,} has no fitted level of `{name}`.",
                    "Give each row its fitted levels. For new levels, fit a random intercept.",
                )
        components = [found.components[place][codes] for place, codes in zip(factors.places, factors.codes)]
        if (apart := np.ptp(components, axis=0) > 0).any():
            raise LikelyError(
                f"No fitted rows link the levels of row {apart.argmax() + 1:,}, so the data do not "
                "determine its effect."
            )

    def generator_of(self, rows: Rows) -> RowDistributions:
        kind = RowDistributions if EFFECT in rows.columns else WithRefittedEffects
        return kind(self, rows, (rows.length,))


def _exactly_undone(rows: Rows, found: Estimated) -> Rows:
    """Where the effects undo a column they must do so exactly, or its coefficient would seem to matter."""
    if (matrix := rows.matrices.get(MAIN)) is None:
        return rows
    sizes = np.nanmax(np.abs(found.pulls[: matrix.size]), axis=1, keepdims=True)
    dense = np.where(
        np.abs(matrix.dense) < _UNDONE * sizes * found.spanned[: matrix.size, None], 0.0, matrix.dense
    )
    return replace(rows, matrices={**rows.matrices, MAIN: replace(matrix, dense=dense)})


def _factors_of(rows: Rows) -> Factors:
    return Factors([codes[0] for codes in rows.groupings.values()])
