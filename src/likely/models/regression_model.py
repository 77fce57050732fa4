"""What all kinds of model share that describe the rows of a table by a family."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar, Self

import numpy as np

from likely.errors import LikelyError, listed
from likely.families import Family
from likely.families.parts import Limit
from likely.formula.frame import Frame
from likely.formula.plan import Plan
from likely.models.abilities import Ability
from likely.models.protocols import Data, Dispersion, Estimate, Likelihood, Model
from likely.optimize import FULL, Affine, Evaluation, Objective, Request
from likely.optimize.inequalities import Confined, Inequality
from likely.optimize.objective import Smooth
from likely.optimize.sum_bounds import SumBound
from likely.regression.checks import new_rows_of, observed_rows_of
from likely.regression.coordinates import Restrictions
from likely.regression.data_summary import DataSummary
from likely.regression.distributions import RowDistributions
from likely.regression.information import information_roots
from likely.regression.least_squares import refined_starts
from likely.regression.rare_levels import SMALLEST_SUBSAMPLE
from likely.regression.regression import Regression
from likely.regression.row_sum import RowObjective, RowSum, Scores
from likely.regression.rows import Rows
from likely.regression.saved import regression_to
from likely.regression.specification import Specification
from likely.regression.standardised import Standardised
from likely.regression.starts import StartingPoint, StartRule, candidates, candidates_at
from likely.strict_json import JsonObject
from likely.tables.table import Table


class RegressionModel(Regression, Model, Ability):
    """It can predict and simulate. A kind says which models it `accepts`, and supplies their
    `row_objective`."""

    specification: Specification
    title: ClassVar[str] = "A regression"  # of the kind, for messages

    refusal = (
        "A function given to `maximize` has no distribution for each row, so it gives no {purpose}. Use "
        "`derive` for functions of its parameters, or write it as an `@lk.family`."
    )
    why_unbounded = (
        "The density can pile up on some of the values without limit, as it does with ties, an exact fit, "
        "too few rows, or an end of the support that meets a value. Fix or bound the parameter that "
        "collapses, give rounded values as `interval(lo, hi)`, or choose a simpler family."
    )

    @classmethod
    @abstractmethod
    def accepts(cls, family: Family, plan: Plan) -> bool: ...

    @abstractmethod
    def row_objective(self, rows: Rows, cells: int = 0, multiplier: float = 1.0) -> RowObjective:
        """`multiplier` scales it, so that a subsample can stand for all rows."""

    @property
    def name(self) -> str:
        return self.family.name

    @property
    def description(self) -> str:
        formula = self.design_spec.formula or ""
        return repr(self.family).removesuffix("()") + (f": {formula}" if "~" in formula else "")

    def without_priors(self) -> Self:
        return type(self)(replace(self.specification, priors=None), self.design_spec, self.columns)

    # Its rows.

    def in_time(self, table: Table, frame: Frame) -> tuple[Self, Frame]:
        """The model and its frame, once the rows have their places in time, if their order matters."""
        if timing := self.specification.timing:
            raise LikelyError(
                f"The order of the rows does not matter to {self.name}, so it takes no {listed(timing)}.",
                "Those are for ARMA, GARCH and HiddenMarkov.",
            )
        return self, frame

    def rows_of(self, frame: Frame) -> Rows:
        """The rows to fit, once it is sure that the model can have produced them."""
        return observed_rows_of(self, frame)

    def subsample(self, rows: Rows, size: int) -> Rows | None:
        """About `size` rows that can stand for all, if any can."""
        return None

    def bind(self, data: Data, restrictions: Restrictions, cells: int = 0) -> Likelihood:
        assert isinstance(data, Rows)
        return RowLikelihood(self, self.standardised(data, restrictions), cells)

    def standardised(self, rows: Rows, restrictions: Restrictions) -> Standardised:
        return Standardised.of(self, rows, restrictions)

    def start_rule(self, rows: Rows, warm: bool = False) -> StartRule:
        """The family's own, unless it needs more of the rows than their responses."""
        return self.family.starts

    def starts_beyond(self, standardised: Standardised, points: np.ndarray) -> Sequence[StartingPoint]:
        return ()

    def is_resolved_by(self, length: int, theta: np.ndarray) -> np.ndarray | bool:
        """Whether a subsample of so many rows would show all that each of a batch of theta has."""
        return True

    def dispersion(self, rows: Rows) -> Dispersion | None:
        return None

    @property
    def why_no_likelihood(self) -> str:
        sampled = self.specification.weighting == "sampling"
        return "sampling weights make it a sum over a population, and no likelihood of the sample" * sampled

    def has_closed_form(self, rows: Rows) -> bool:
        return False

    # Its predictions.

    def distributions_of(self, estimate: Estimate, rows: Rows, new: bool) -> RowDistributions:
        """Those of some of the fitted rows, or of `new` ones."""
        return RowDistributions(self, rows, (rows.length,))

    def generator_of(self, rows: Rows) -> RowDistributions:
        """What draws new responses for these rows."""
        return RowDistributions(self, rows, (rows.length,))

    def distributions(
        self, estimate: Estimate, newdata: Table | None, response: bool = False
    ) -> RowDistributions:
        """For each row of `newdata`, or each fitted row. With `response`, the rows have one."""
        if newdata is not None:
            return self.distributions_of(estimate, new_rows_of(self, newdata, response), new=True)
        if not self.varies_by_row and not response:
            return RowDistributions(self, Rows(1, 1, {}), ())
        if estimate.rows is None:
            needs = self.design_spec.uses if response else self.design_spec.needs
            remedy = f"give `newdata` with {listed(needs)}." if needs else "give `newdata`."
            raise LikelyError("This fit holds no rows:", remedy)
        return self.distributions_of(estimate, estimate.rows, new=False)

    # Its maxima.

    @property
    def inequalities(self) -> Sequence[Inequality]:
        """What plain parameters must keep to together, beyond their own ranges."""
        return ()

    @property
    def sum_bounds(self) -> Sequence[SumBound]:
        """The same, for those that the solver can keep to exactly."""
        return ()

    @property
    def jointly_constrained(self) -> bool:
        return bool(self.family.rising) or self.has_joint_bounds

    @property
    def has_joint_bounds(self) -> bool:
        return bool(self.inequalities or self.sum_bounds)

    def may_be_on_bound(self, name: str) -> bool:
        return name in self.ties or any(p.name == name and p.closed for p in self.family.parameters)

    @property
    def limits(self) -> Sequence[Limit]:
        return self.family.limits

    @property
    def is_bounded(self) -> bool:
        return self.family.support.discrete

    def on_spike(self, theta: np.ndarray, observations: np.ndarray) -> np.ndarray:
        if self.family.spurious is None:
            return np.zeros(len(theta), bool)
        plain = (predictor for predictor in self.predictors if not predictor.by_row)
        values = {
            predictor.name: predictor.link.inverse(theta[:, predictor.entries.start]) for predictor in plain
        }
        return self.family.spurious(values, observations)

    def saved(self) -> JsonObject:
        return {"model": regression_to(self), "function": None}


class RowLikelihood(Likelihood):
    """That of rows in memory. `centred` is the same in the coefficients of the centred columns."""

    def __init__(
        self, model: RegressionModel, standardised: Standardised, cells: int = 0, multiplier: float = 1.0
    ) -> None:
        self.model, self.standardised, self.rows = model, standardised, standardised.rows
        self.centred = centred = model.row_objective(self.rows, cells, multiplier)
        inequalities = [*model.inequalities, *map(Inequality.of_sum, model.sum_bounds)]
        confined = Confined(centred, inequalities) if inequalities else centred
        self._objective = (
            confined if standardised.to_centred is None else Affine(confined, *standardised.to_centred)
        )
        self.coordinates, self.space = standardised.coordinates, standardised.space
        rows_have_edges = model.guarded or model.family.innermost.end_holds_maxima
        if model.inequalities or (rows_have_edges and isinstance(centred, RowSum)):
            self.space = replace(self.space, inequalities=True)
        if model.sum_bounds:
            lower, upper = self.space.box()
            self.space = replace(self.space, lower=lower, upper=upper, sums=tuple(model.sum_bounds))
        self.sets, self.length = self.rows.sets, self.rows.length
        # A mixture's competing modes are the same maximum under other labels.
        self.has_starts_given = not (model.family.starts_as_written or model.nonlinear)
        self.cost, self.differenced, self.evenly_informed = (
            centred.cost,
            centred.differenced,
            self.rows.rare is None,
        )

    @property
    def kinked(self) -> bool:
        return self.centred.kinked

    def __call__(self, points: np.ndarray, members: np.ndarray, request: Request = FULL) -> Evaluation:
        return self._objective(points, members, request)

    def nobs(self) -> float:
        return float(self.rows.total(self.rows.observations(self.model))[0])

    def summary(self) -> DataSummary:
        return DataSummary.of(self.model, self.rows)

    def starts(self, objective: Objective, warm: bool = False) -> list[StartingPoint]:
        is_condensed = isinstance(self.centred, RowSum) and self.centred.rows.length < self.length
        rows = self.centred.rows if is_condensed else self.rows
        rule = self.model.start_rule(rows, warm)
        found = candidates(replace(self.standardised, rows=rows), rule)
        if self.model.nonlinear and not warm:
            found += [
                c
                for start in refined_starts(self.standardised)
                for c in candidates(self.standardised, rule, start)
            ]
        return found

    def exact(self) -> Objective | None:
        # A kink needs no rounding when no step has to cross it.
        return Smooth(self) if self.model.has_closed_form(self.rows) else None

    def starts_given(self, entries: Sequence[int], values: np.ndarray) -> Sequence[StartingPoint]:
        return candidates_at(self.standardised, self.model.start_rule(self.rows, warm=True), entries, values)

    def starts_beyond(self, points: np.ndarray) -> Sequence[StartingPoint]:
        return self.model.starts_beyond(self.standardised, points)

    def subsamples(self) -> list[Likelihood]:
        # Condensed rows are shorter than the table already.
        length, least = self.centred.rows.length, max(SMALLEST_SUBSAMPLE, 60 * self.model.parameters.size)
        sizes = [least] * (length > 5 * least) + [length // 16] * (length > 100 * least)
        drawn = ((size, self.model.subsample(self.rows, size)) for size in sizes)
        return [
            RowLikelihood(
                self.model, replace(self.standardised, rows=rows), self.sets * length, self.length / size
            )
            for size, rows in drawn
            if rows is not None
        ]

    def dispersion(self) -> Dispersion | None:
        return self.model.dispersion(self.rows)

    def resolves(self, points: np.ndarray) -> np.ndarray | bool:
        return self.model.is_resolved_by(self.length, self.coordinates.theta(points, np.arange(len(points))))

    def for_many_passes(self, passes: int) -> Likelihood:
        return RowLikelihood(self.model, self.standardised, passes * self.length)

    def scores(self, point: np.ndarray, directions: np.ndarray) -> Scores:
        centred_point = self.standardised.centred_point(point[None], np.zeros(1, int))[0]
        return self.centred.scores(centred_point, self.standardised.centred_directions(directions), self.rows)

    def information_roots(self, point: np.ndarray, directions: np.ndarray) -> np.ndarray | None:
        if not isinstance(self.centred, RowSum) or self.kinked or self.model.family.response == "vector":
            return None
        centred_point = self.standardised.centred_point(point[None], np.zeros(1, int))
        centred = self.standardised.centred_directions(directions)
        return information_roots(self.model, self.rows, centred_point, centred)
