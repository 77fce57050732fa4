"""Which family suits a response best."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from likely.errors import FitWarning, LikelyError
from likely.estimation.fitting import fit_data, fit_frame
from likely.estimation.result import Result
from likely.families import Family, Normal, as_family
from likely.formula.frame import Frame
from likely.models.assembly import assemble, assemble_parts
from likely.models.registry import model_for
from likely.models.regression_model import RegressionModel
from likely.regression.specification import MAIN, Specification
from likely.selection.comparability import require_likelihood
from likely.selection.comparison import Compared, checked_criterion, compare
from likely.selection.goodness import Goodness, goodness_of_fit
from likely.selection.rounded import are_counts, as_rounded, rounding_is_unseen
from likely.tables.parts import as_parts
from likely.tables.sources import as_table

COUNTS = ("poisson", "negativebinomial", "negativebinomial1", "compoisson", "geometric")
WITH_ZEROS = ("zeroinflated(poisson)", "zeroinflated(negativebinomial)")
REAL = ("normal", "studentt", "logistic", "laplace", "cauchy", "skewnormal", "skewt", "gumbel", "gev")
POSITIVE = (
    "exponential", "gamma", "weibull", "lognormal", "loglogistic", "inversegaussian", "gompertz",
    "generalizedgamma", "burr", "gpd", "beta",
)  # fmt: skip
WITH_ENDS = ("pareto", "uniform")
# The winner's goodness of fit is tested on at most this many rows, with this many simulations.
CHECK_ROWS, CHECK_REPS = 5000, 199
# No one measures so coarsely that more than this share of the values round to 0.
_MOST_ZEROS = 0.2
# In shorter samples the maximum of a skewed t is mostly in a limit.
_FEWEST_FOR_FOUR = 100
_ROUNDED = (
    "The values are whole numbers, so they may be counts or rounded measurements. A continuous family's "
    "likelihood is its chance of a value within 1/2 of each."
)


def _suited(frame: Frame) -> tuple[list[str], dict[str, str]]:
    """The families to try, and the others with reasons. Each family checks its own support."""
    names, others = _of_the_kind(frame)
    pointless = {name: reason for name, reason in _pointless(frame).items() if name in names}
    return [name for name in names if name not in pointless], others | pointless


def _of_the_kind(frame: Frame) -> tuple[tuple[str, ...], dict[str, str]]:
    response = frame.response
    assert response is not None
    continuous: tuple[str, ...] = REAL + POSITIVE + WITH_ENDS
    others: dict[str, str] = {}
    if response.lower is not None or response.upper is not None or frame.designs:
        reason = "An end of the support is only tried on a sample with no terms or censoring."
        continuous, others = REAL + POSITIVE, dict.fromkeys(WITH_ENDS, reason)
    if not are_counts(frame):
        return continuous, others | dict.fromkeys(COUNTS, "The values are not counts.")
    values = response.values
    counts = COUNTS + (("bernoulli",) if values.max() <= 1 else WITH_ZEROS if values.min() == 0 else ())
    if np.ptp(values) <= 1 or np.average(values == 0, weights=frame.weights) > _MOST_ZEROS:
        reason = (
            "Many zeros, or only two values, mark counts. To try it on rounded values, give it in `families` "
            "beside a count family."
        )
        return counts, dict.fromkeys(REAL + POSITIVE + WITH_ENDS, reason)
    return counts + continuous, others


def _pointless(frame: Frame) -> dict[str, str]:
    """Families that could give these values, but would only repeat another or cost much for nothing."""
    assert frame.response is not None
    found = {}
    if are_counts(frame):
        found["skewt"] = "It is slow to fit to rounded values. To try it, give it in `families`."
        if frame.response.values.max() <= 1:
            found["compoisson"] = "For 0 and 1 it is at best the same model as bernoulli."
    elif (frame.n_rows if frame.weights is None else frame.weights.sum()) < _FEWEST_FOR_FOUR:
        found["skewt"] = f"Its four parameters are only tried on {_FEWEST_FOR_FOUR} values or more."
    if not frame.designs:
        found["negativebinomial1"] = "Without terms it is the same model as negativebinomial."
    return found


class _Fitter:
    """Fits families to one table, which it prepares once for all those that read it alike."""

    def __init__(
        self,
        kind: type[Result],
        data: object,
        formula: str | None,
        weights: object,
        weighting: str | None,
        missing: str,
    ) -> None:
        self._kind, self._formula, self._options = kind, formula, (weights, missing)
        self._weighting, self._parts = weighting, as_parts(data)
        self._table: Any = data if self._parts is not None else as_table(data)
        self._prepared: dict[str, tuple[RegressionModel, Frame]] = {}
        self._warned = False

    def prepare(self, family: Family) -> tuple[RegressionModel, Frame]:
        """For a table in parts, the frame is a sample that holds its extremes."""
        specification = Specification.checked(family, weighting=self._weighting)
        numbers = all(type(given) is float for given in family.params.values())
        plain = numbers and family.has_row_density and family.response in ("number", "binary")
        if plain and family.response in self._prepared:
            first, frame = self._prepared[family.response]
            return model_for(specification, first.design_spec), frame
        with warnings.catch_warnings(action="ignore" if self._warned else None, category=FitWarning):
            if self._parts is not None:
                model, _, frame = assemble_parts(self._parts, self._formula, specification, *self._options)
            else:
                model, frame = assemble(self._table, self._formula, specification, *self._options)
        self._warned |= frame.n_missing > 0
        if plain:
            self._prepared[family.response] = model, frame
        return model, frame

    def fit(self, model: RegressionModel, frame: Frame) -> Result:
        if self._parts is None:
            return fit_frame(self._kind, model, frame, self._table)
        with warnings.catch_warnings(action="ignore", category=FitWarning):
            return fit_data(self._kind, self._table, self._formula, model.specification, *self._options)

    def fit_rounded(self, model: RegressionModel, frame: Frame) -> Result:
        plain, refusal = None, None
        try:
            plain = self.fit(model, frame)
        except LikelyError as error:  # a positive family can still give a value that rounds to 0
            refusal = error
        if plain is not None and rounding_is_unseen(plain, frame):
            return plain
        formula, specification, tally, weights = as_rounded(model, frame, self._parts is None)
        data, options = (self._table, self._options) if tally is None else (tally, (weights, "raise"))
        try:
            with warnings.catch_warnings(action="ignore", category=FitWarning):
                fit = fit_data(self._kind, data, formula, specification, *options)
        except LikelyError as error:
            raise refusal or error from None
        # A top that is flat across one cell, as Laplace's between two values, saves no parameter.
        return replace(fit, k=fit.k if plain is None else max(fit.k, plain.k), n_missing=frame.n_missing)


@dataclass(frozen=True)
class _Check:
    winner: Result
    present: Callable[[Goodness], Goodness]

    def __call__(self) -> Goodness | None:
        try:
            return self.present(goodness_of_fit(self.winner, CHECK_REPS, 0, CHECK_ROWS, None, quick=True))
        except LikelyError:
            return None


def rank(
    kind: type[Result],
    present: Callable[[Goodness], Goodness],
    data: object,
    formula: str | None,
    families: Mapping[str, Family] | None,
    criterion: str,
    weights: object,
    weighting: str | None,
    missing: str,
) -> Compared:
    """`kind` is the class of the fits, and `present` gives the test of the winner its own."""
    criterion, fitter = (
        checked_criterion(criterion),
        _Fitter(kind, data, formula, weights, weighting, missing),
    )
    unsuited: dict[str, str] = {}
    notes: tuple[str, ...] = ()
    if families is None:
        names, unsuited = _suited(fitter.prepare(Normal())[1])
        families = {name: as_family(name) for name in names}
        if weighting == "precision":
            unfit = [name for name, family in families.items() if family.precision is None]
            unsuited |= dict.fromkeys(unfit, "It takes no precision weights.")
            families = {name: family for name, family in families.items() if name not in unfit}
    fits, refused, frames, rounded = {}, {}, {}, False
    with_counts = any(family.support.discrete for family in families.values())
    for name, family in families.items():
        # A fault in the table or the formula is raised here, and is no reason to leave one family out.
        model, frame = fitter.prepare(family)
        require_likelihood(model, name)
        rounds = (
            with_counts and not family.support.discrete and family.response == "number" and are_counts(frame)
        )
        try:
            fits[name] = (fitter.fit_rounded if rounds else fitter.fit)(model, frame)
        except LikelyError as error:
            refused[name] = str(error)
        else:
            frames[name], rounded = frame, rounded or rounds
    if rounded:
        _require_same_rows(frames)
        notes += (_ROUNDED,)
    compared = compare(fits, criterion, left_out=refused | unsuited, comparable=rounded)
    if MAIN in frame.designs and len(fits) > 1:
        notes += ("The terms drive each family's first parameter, through its own link.",)
    return replace(
        compared, kind="rank", notes=compared.notes + notes, check=_Check(fits[compared.best], present)
    )


def _require_same_rows(frames: Mapping[str, Frame]) -> None:
    (first, one), *others = frames.items()
    for name, frame in others:
        if frame.n_missing != one.n_missing or np.any(frame.kept != one.kept):
            raise LikelyError(
                f"`{first}` and `{name}` leave out different rows. Drop those with a missing value in any "
                "family's columns first."
            )
