"""What a simulation draws from, and what it fits to the draws."""

from __future__ import annotations

import warnings
from collections.abc import Hashable
from dataclasses import dataclass, field, replace

import numpy as np

from likely.errors import FitWarning, LikelyError, listed
from likely.estimation.estimate import estimate
from likely.estimation.problem import pose
from likely.estimation.result import Result
from likely.estimation.source import Source
from likely.estimation.undetermined import blank_undetermined
from likely.families import Family
from likely.formula.design_spec import DesignSpec
from likely.formula.preparation import prepare
from likely.models.abilities import labels_of
from likely.models.assembly import assemble, check_weighting
from likely.models.registry import model_for
from likely.models.regression_model import RegressionModel
from likely.regression.rows import Rows
from likely.regression.specification import MAIN, Specification
from likely.resampling.samplers import Parametric, with_responses

# The rows from which a wrong model's limiting values are found.
_LIMIT_ROWS = 1_000_000


@dataclass(frozen=True)
class Truth:
    """A model at known values of theta. `result` is the fit that it came from, if any."""

    model: RegressionModel
    rows: Rows
    theta: np.ndarray
    result: Result | None = None

    @classmethod
    def of(cls, truth: Family | Result) -> Truth:
        if isinstance(truth, Result):
            model = truth.require_model("simulations")
            rows = (
                Rows(1, 1, {})
                if truth.is_loaded and not model.varies_by_row
                else truth.require_rows("simulations")
            )
            if isinstance(truth.source, Source):
                truth = replace(truth, source=replace(truth.source, _solved=None))
            return cls(model, rows, truth.theta, truth)
        if not isinstance(truth, Family):
            raise LikelyError(
                "The truth is a distribution, such as lk.Weibull(scale=2, shape=1.5), or a fit."
            )
        unknown = [p.name for p in truth.parameters if not isinstance(truth.params.get(p.name), float)]
        if unknown or not (truth.parameters or truth.response == "number"):
            raise LikelyError(
                "The truth needs one number for "
                f"{listed(unknown).replace('log odds of ', '') or 'each parameter'} of {truth.name}."
            )
        return cls(model_for(Specification(truth), _sample_spec()), Rows(1, 1, {}), np.zeros(0))

    @property
    def description(self) -> str:
        if self.result is None:
            return repr(self.model.family)
        return f"the fit of {self.model.family!r} to {self.model.design_spec.formula or 'a sample'}"

    @property
    def values(self) -> dict[str, float]:
        """The true parameters by long name."""
        if self.result is None:
            return dict(self.model.fixed)
        reported = self.model.parameters.reported
        return dict(self.result.fixed) | {
            p.long_name: float(v) for p, v in zip(reported, self.result.estimates)
        }

    def scenario(self, specification: Specification | None = None, formula: str | None = None) -> Scenario:
        """Fitting `specification`, by default the truth's own model, to draws from this truth."""
        own = self.model.specification
        if specification is None:
            specification = own if self.result else Specification(own.family.freed())
        if self.rows.given_weights is not None:
            specification = replace(specification, weighting=own.weighting)
            check_weighting(specification, self.rows.given_weights)
        true_family, family = own.family, specification.family
        if (true_family.response == "vector") != (family.response == "vector"):
            raise LikelyError(f"Only one of {true_family.name} and {family.name} is a family of vectors.")
        if true_family.support.discrete != family.support.discrete and not true_family.support.discrete:
            raise LikelyError(f"{family.name} needs whole numbers, which {true_family.name} does not give.")
        if (
            family.support.lower > true_family.support.lower
            or family.support.upper < true_family.support.upper
        ):
            raise LikelyError(
                f"{true_family.name} gives values that {family.name} cannot fit: it needs "
                f"{family.support.needs}."
            )
        if formula is None and (specification.family is own.family or not self._needs_table(specification)):
            labels = getattr(true_family, "levels", None) or true_family.columns
            family = family if family is own.family else family.for_response(labels)
            columns = self.model.columns if family is own.family else ()
            return Scenario(
                self, model_for(specification.for_family(family), self.model.design_spec, columns), self.rows
            )
        return self._from_table(specification, formula)

    def _needs_table(self, specification: Specification) -> bool:
        plain = self.model.specification
        return bool(specification.terms or specification.expressions() or plain.terms or plain.expressions())

    def _from_table(self, specification: Specification, formula: str | None) -> Scenario:
        source = None if self.result is None else self.result.source
        if not isinstance(source, Source) or source.table is None:
            raise LikelyError(
                "A model with terms or columns needs a design: give a fit, made from a table, as the truth."
            )
        request = self.model.design_spec.request
        frequencies: str | np.ndarray | None = request.weights
        if frequencies is None and self.rows.given_weights is not None:
            # Transforms such as `scale` must learn what the truth's did.
            frequencies = np.zeros(source.table.n_rows)
            frequencies[slice(None) if source.kept is None else source.kept] = self.rows.given_weights[0]
        with warnings.catch_warnings(action="ignore", category=FitWarning):
            model, frame = assemble(source.table, formula or request.formula, specification, frequencies)
        mine, theirs = (
            np.arange(source.table.n_rows) if kept is None else kept for kept in (frame.kept, source.kept)
        )
        if not np.array_equal(mine, theirs):
            raise LikelyError(
                "The fitted model and the truth use different rows, because of missing values. Drop those "
                "first."
            )
        rows = Rows.of(model, frame)
        weights = self.rows.weights
        return Scenario(self, model, rows if weights is None else rows.with_columns(1, weight=weights))


def _sample_spec() -> DesignSpec:
    return prepare(np.zeros(1), None, main=MAIN)[1]


@dataclass(frozen=True)
class Scenario:
    """A truth, and the `model` that is fitted to draws from it, with that model's own `rows`."""

    truth: Truth
    model: RegressionModel
    rows: Rows
    _samplers: dict[Hashable, tuple[Parametric, Rows]] = field(default_factory=dict)

    @property
    def description(self) -> str:
        return self.truth.description

    def sampler(self, n: int | None) -> tuple[Parametric, Rows]:
        """What draws the responses, and the fitted model's design, for `n` rows."""
        truth = self.truth
        if n is None and not truth.rows.columns:
            raise LikelyError("Give the sample size, `n`.")
        if n not in self._samplers:
            sampler = Parametric(truth.model, truth.rows, truth.theta, n)
            self._samplers[n] = sampler, sampler.design(self.rows)
        return self._samplers[n]

    def targets(self) -> tuple[np.ndarray, bool]:
        """What each parameter aims at, and whether that is only its limit under a wrong model."""
        model, true_model, true = self.model, self.truth.model, self.truth.values
        reported = model.parameters.reported
        links = [
            {predictor.name: predictor.link.name for predictor in m.predictors if predictor.design}
            for m in (model, true_model)
        ]
        fixed = model.fixed
        stated = {p.long_name for p in reported} | fixed.keys()
        contains_truth = (
            model.family.name == true_model.family.name
            and links[0] == links[1]
            and all(name in stated or value == 0 for name, value in true.items())
            and all(p.long_name in true or p.is_slope for p in reported)
            and all(np.isclose(true.get(name, 0.0), value) for name, value in fixed.items())
            and model.specification.expressions(model.columns).keys()
            == true_model.specification.expressions(true_model.columns).keys()
        )
        if not contains_truth:
            return self._limits(), True
        targets = np.array([true.get(p.long_name, 0.0) for p in reported])
        if (labels := labels_of(model)) and labels.sorted:
            targets = labels.reported(targets[None], labels.by_location(labels.theta_of(targets)[None]))[0]
        return targets, False

    def _limits(self) -> np.ndarray:
        length = (
            self.truth.rows.length if self.truth.rows.weights is None else int(self.truth.rows.total()[0])
        )
        wanted = min(_LIMIT_ROWS, 20_000_000 // self.model.parameters.size)
        sampler, design = self.sampler(max(1, wanted // length) * length)
        self._samplers.pop(design.length)
        model = self.model.without_priors()
        problem = pose(model, with_responses(design, sampler.responses(np.random.default_rng(0), 1)))
        solutions = estimate(problem)
        if not solutions.usable[0]:
            raise LikelyError(
                f"{model.family.name} has no maximum on data from this truth, so its estimates aim at "
                "nothing."
            )
        blank_undetermined(problem, solutions)
        return solutions.estimates[0]
