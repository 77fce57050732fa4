"""Which family suits a response best."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..data import Frame, Table
from ..errors import FitWarning, LikelyError
from ..families import Family, Normal, as_family
from ..inference.fitting import fit_frame
from ..inference.result import Result
from ..model import MAIN, Model, Specification, assemble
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
    """The families to try, the others with reasons, and notes. A family refuses values outside its support."""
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


class _Reader:
    """Prepares the table once for all the families that read it alike."""

    def __init__(self, table: Table, formula: str | None, weights: Any, missing: str) -> None:
        self.table, self._formula, self._options = table, formula, (weights, missing)
        self._prepared: dict[str, tuple[Model, Frame]] = {}
        self._warned = False

    def __call__(self, family: Family) -> tuple[Model, Frame]:
        specification = Specification.checked(family)
        plain = family.response in ("number", "binary") and all(
            type(v) is float for v in family.params.values()
        )
        if plain and family.response in self._prepared:
            first, frame = self._prepared[family.response]
            return Model(specification, first.record), frame
        with warnings.catch_warnings():
            if self._warned:
                warnings.simplefilter("ignore", FitWarning)
            prepared = assemble(self.table, self._formula, specification, *self._options)
        self._warned |= prepared[1].n_missing > 0
        if plain:
            self._prepared[family.response] = prepared
        return prepared


@dataclass(frozen=True)
class _Check:
    winner: Result

    def __call__(self) -> Goodness | None:
        try:
            return goodness_of_fit(self.winner, CHECK_REPS, 0, CHECK_ROWS, None)
        except LikelyError:
            return None


def rank(
    kind: type[Result],
    table: Table,
    formula: str | None,
    families: Mapping[Any, Family] | None,
    criterion: str,
    weights: Any,
    missing: str,
) -> Compared:
    """`kind` is the class of the fits."""
    criterion, read = checked_criterion(criterion), _Reader(table, formula, weights, missing)
    unsuited: dict[Any, str] = {}
    notes: tuple[str, ...] = ()
    if families is None:
        names, unsuited, notes = _suited(read(Normal())[1])
        families = {name: as_family(name) for name in names}
    fits, refused = {}, {}
    for name, family in families.items():
        # A fault in the table or the formula is raised here, and is no reason to leave one family out.
        model, frame = read(family)
        try:
            fits[name] = fit_frame(kind, model, frame, table)
        except LikelyError as error:
            refused[name] = str(error)
    compared = compare(fits, criterion, left_out=refused | unsuited)
    if MAIN in frame.designs and len(fits) > 1:
        notes += ("The terms drive each family's first parameter, through its own link.",)
    return replace(compared, kind="rank", notes=compared.notes + notes, check=_Check(fits[compared.best]))
