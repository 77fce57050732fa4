"""Which family suits a response best."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..data import Frame, as_table
from ..data.parts import as_parts
from ..errors import FitWarning, LikelyError
from ..families import Family, Normal, as_family
from ..inference.fitting import fit_data, fit_frame
from ..inference.result import Result
from ..model import MAIN, Model, Specification, assemble
from ..model.assembly import assemble_parts
from .comparison import Compared, checked_criterion, compare
from .goodness import Goodness, goodness_of_fit

COUNTS = ("poisson", "negativebinomial", "geometric")
WITH_ZEROS = ("zeroinflated(poisson)", "zeroinflated(negativebinomial)")
REAL = ("normal", "studentt", "logistic", "laplace", "cauchy", "skewnormal", "gumbel", "gev")
POSITIVE = ("exponential", "gamma", "weibull", "lognormal", "loglogistic", "inversegaussian", "gpd", "beta")
WITH_ENDS = ("pareto", "uniform")
# The winner's goodness of fit is tested on at most this many rows, with this many simulations.
CHECK_ROWS, CHECK_REPS = 5000, 199


def _suited(frame: Frame) -> tuple[tuple[str, ...], dict[str, str], tuple[str, ...]]:
    """The families to try, the others with reasons, and notes. Each family checks its own support."""
    response = frame.response
    assert response is not None
    ends = [end for end in (response.lower, response.upper) if end is not None]
    seen = np.concatenate([response.values, *ends])
    seen = seen[np.isfinite(seen)]
    # Censored values are times or classes of a measurement, however they were rounded.
    if not ends and seen.min() >= 0 and not (seen[:100] % 1).any() and not (seen % 1).any():
        extra = ("bernoulli",) if seen.max() <= 1 else WITH_ZEROS if seen.min() == 0 else ()
        reason = "The values are counts, and a density cannot be compared with probabilities."
        note = "The values are whole numbers, so they are taken as counts. For measurements, give `families`."
        return COUNTS + extra, dict.fromkeys(REAL + POSITIVE + WITH_ENDS, reason), (note,)
    others = dict.fromkeys(COUNTS, "The values are not counts.")
    if ends or frame.designs:
        reason = "An end of the support is only tried on a sample with no terms or censoring."
        return REAL + POSITIVE, dict.fromkeys(WITH_ENDS, reason) | others, ()
    return REAL + POSITIVE + WITH_ENDS, others, ()


class _Fitter:
    """Fits families to one table, which it prepares once for all those that read it alike."""

    def __init__(
        self, kind: type[Result], data: Any, formula: str | None, weights: Any, missing: str
    ) -> None:
        self._kind, self._formula, self._options = kind, formula, (weights, missing)
        self._parts = as_parts(data)
        self._table: Any = data if self._parts is not None else as_table(data)
        self._prepared: dict[str, tuple[Model, Frame]] = {}
        self._warned = False

    def prepare(self, family: Family) -> tuple[Model, Frame]:
        """For a table in parts, the frame is a sample that holds its extremes."""
        specification = Specification.checked(family)
        numbers = all(type(given) is float for given in family.params.values())
        plain = numbers and family.response in ("number", "binary")
        if plain and family.response in self._prepared:
            first, frame = self._prepared[family.response]
            return Model(specification, first.record), frame
        with warnings.catch_warnings(action="ignore" if self._warned else None, category=FitWarning):
            if self._parts is not None:
                model, _, frame, _ = assemble_parts(self._parts, self._formula, specification, *self._options)
            else:
                model, frame = assemble(self._table, self._formula, specification, *self._options)
        self._warned |= frame.n_missing > 0
        if plain:
            self._prepared[family.response] = model, frame
        return model, frame

    def fit(self, model: Model, frame: Frame) -> Result:
        if self._parts is None:
            return fit_frame(self._kind, model, frame, self._table)
        with warnings.catch_warnings(action="ignore", category=FitWarning):
            return fit_data(self._kind, self._table, self._formula, model.specification, *self._options)


@dataclass(frozen=True)
class _Check:
    winner: Result
    present: Callable[[Goodness], Goodness]

    def __call__(self) -> Goodness | None:
        try:
            return self.present(goodness_of_fit(self.winner, CHECK_REPS, 0, CHECK_ROWS, None))
        except LikelyError:
            return None


def rank(
    kind: type[Result],
    present: Callable[[Goodness], Goodness],
    data: Any,
    formula: str | None,
    families: Mapping[Any, Family] | None,
    criterion: str,
    weights: Any,
    missing: str,
) -> Compared:
    """`kind` is the class of the fits, and `present` gives the test of the winner its own."""
    criterion, fitter = checked_criterion(criterion), _Fitter(kind, data, formula, weights, missing)
    unsuited: dict[Any, str] = {}
    notes: tuple[str, ...] = ()
    if families is None:
        names, unsuited, notes = _suited(fitter.prepare(Normal())[1])
        families = {name: as_family(name) for name in names}
    fits, refused = {}, {}
    for name, family in families.items():
        # A fault in the table or the formula is raised here, and is no reason to leave one family out.
        model, frame = fitter.prepare(family)
        try:
            fits[name] = fitter.fit(model, frame)
        except LikelyError as error:
            refused[name] = str(error)
    compared = compare(fits, criterion, left_out=refused | unsuited)
    if MAIN in frame.designs and len(fits) > 1:
        notes += ("The terms drive each family's first parameter, through its own link.",)
    return replace(
        compared, kind="rank", notes=compared.notes + notes, check=_Check(fits[compared.best], present)
    )
