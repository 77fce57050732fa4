"""The log-likelihood at its maximum over the absorbed effects, with exact derivatives."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from likely.kernels import worth_compiling
from likely.models.absorbed.factors import MANY_ROWS
from likely.models.absorbed.search import EFFECT, OneSet, dense_columns
from likely.models.protocols import Caution, Likelihood
from likely.models.regression_model import RegressionModel, RowLikelihood
from likely.optimize import FULL, Evaluation, Request
from likely.regression.centred_design import Matrix
from likely.regression.information import information_roots
from likely.regression.regression import Regression
from likely.regression.row_sum import RowSum, Scores
from likely.regression.rows import Rows
from likely.regression.specification import MAIN
from likely.regression.standardised import Standardised
from likely.tables.within_groups import one_for_each_group
from likely.tables.wording import counted
from likely.types import Numbers

# What an evaluation costs, in rows of a simple family.
_PASSES_OF_A_ROW, _OVERHEAD = 20, 20_000
# With fewer rows than this to an effect, estimates that effects can bias are biased by more than about 5%.
_FEW_ROWS = 20
_UNBIASED_BY_EFFECTS = ("Poisson", "QuasiPoisson")


def given_effects(
    model: Regression, rows: Rows, point: np.ndarray, effects: np.ndarray, pulls: np.ndarray
) -> Rows:
    """Rows whose `effects`, by row, follow the main coefficients from `point` on by their `pulls`."""
    main = next((p for p in model.predictors if p.design == MAIN), None)
    if main is None:
        return rows.with_columns(1, **{EFFECT: effects[None]})
    matrix, pulls = rows.matrices[MAIN], pulls[main.entries]
    moved = Matrix((dense_columns(matrix) + pulls)[None], np.arange(matrix.size), (), matrix.mixing, False)
    rows = rows.with_columns(1, **{EFFECT: (effects - point[main.entries] @ pulls)[None]})
    return replace(rows, matrices={**rows.matrices, MAIN: moved})


class Profiled:
    """A `RowObjective`. Each set remembers its last effects, from which the next are foreseen."""

    kinked = False

    def __init__(self, model: Regression, rows: Rows, cells: int = 0) -> None:
        self.model, self.rows, self.differenced = model, rows, bool(model.obstacles)
        self.cost, self._compiled = (
            _PASSES_OF_A_ROW * rows.length + _OVERHEAD,
            worth_compiling(max(cells, rows.length)),
        )
        self._sets: dict[int, OneSet] = {}

    def one(self, member: int, point: np.ndarray) -> OneSet:
        member *= self.rows.sets > 1
        if member not in self._sets:
            rows = self.rows.take(np.array([member])) if self.rows.sets > 1 else self.rows
            self._sets[member] = OneSet(self.model, rows, self._compiled, point)
        return self._sets[member]

    def __call__(self, points: np.ndarray, members: np.ndarray, request: Request = FULL) -> Evaluation:
        found = [
            self.one(member, point).mode(point, request.order).found
            for point, member in zip(points, members.tolist())
        ]
        return Evaluation(*map(np.concatenate, zip(*found)))

    def conditioned(self, point: np.ndarray) -> Rows:
        one = self.one(0, point)
        mode = one.mode(point)
        return given_effects(
            self.model,
            self.rows,
            point,
            one.factors.by_row(mode.effects + one.infinite),
            one.factors.by_row(mode.pulls),
        )

    def scores(self, point: np.ndarray, directions: np.ndarray, rows: Rows) -> Scores:
        given = self.conditioned(point)
        found = RowSum(self.model, given).scores(point, directions, given)
        return found._replace(values=np.nan_to_num(found.values))


class AbsorbedLikelihood(RowLikelihood):
    centred: Profiled

    def __init__(self, model: RegressionModel, standardised: Standardised, cells: int = 0) -> None:
        super().__init__(model, standardised, cells)
        self.has_costly_hessian = self.length > MANY_ROWS

    def _centred(self, point: np.ndarray, member: int = 0) -> np.ndarray:
        return self.standardised.centred_point(point[None], np.array([member]))[0]

    @property
    def absorbed(self) -> np.ndarray:  # type: ignore[override]
        origin = np.zeros(self.model.parameters.size)
        return np.array([self.centred.one(member, origin).rank for member in range(self.sets)])

    def for_many_passes(self, passes: int) -> Likelihood:
        return AbsorbedLikelihood(self.model, self.standardised, passes * self.length)

    def information_roots(self, point: np.ndarray, directions: np.ndarray) -> np.ndarray | None:
        centred = self._centred(point)
        given = self.centred.conditioned(centred)
        return information_roots(
            self.model, given, centred[None], self.standardised.centred_directions(directions)
        )

    def absorbed_leverage(self, point: np.ndarray, clusters: np.ndarray | None) -> Numbers:
        one, kept = self.centred.one(0, centred := self._centred(point)), np.ones(self.length)
        # A row of frequency 2 is two rows, each with half its leverage.
        repeated = self.rows.weights is not None and self.model.specification.weighting != "sampling"
        for codes, own in zip(one.factors.codes, one.leverages(centred)):
            if clusters is None or one_for_each_group(codes, clusters) is None:
                kept *= 1 - (own / self.rows.columns["weight"][0] if repeated and clusters is None else own)
        return 1 - kept

    def cautions(self, point: np.ndarray, factor: np.ndarray) -> Sequence[Caution]:
        one, model, notes = self.centred.one(0, self._centred(point)), self.model, []
        for name, place in zip(self.rows.groupings, one.factors.places):
            if count := int(np.count_nonzero(one.infinite[place])):
                notes.append(
                    f"{counted(count, 'level')} of `{name}` can be fitted exactly, as when all their rows "
                    "are 0. Their effects are infinite, and their rows tell nothing of the rest."
                )
        if not one.factors.has_known_rank:
            notes.append(
                "With three or more large factors, `k` may count a few effects that are not identified."
            )
        unbiased = self.dispersion() is not None or model.name in _UNBIASED_BY_EFFECTS
        if not unbiased and (each := self.nobs() / one.rank) < _FEW_ROWS:
            notes.append(
                f"With {each:.1f} observations to an absorbed effect, the other estimates of a {model.name} "
                "model are biased, however many levels there are. A random intercept avoids that."
            )
        return [Caution(note, False) for note in notes]
