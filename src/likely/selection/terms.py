"""A test of each term of a fit: `drop1` and `anova`."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from likely.errors import LikelyError, listed, warn
from likely.estimation.result import ByName, Result
from likely.estimation.solutions import STATUS_NAMES
from likely.inference.methods import TOO_LARGE, Method, default_method, why_uncorrected
from likely.inference.references import (
    ChiSquare,
    Corrected,
    FRatio,
    Reference,
    Simulated,
    SumsOfSquares,
    verdict,
)
from likely.regression.coordinates import Restrictions
from likely.regression.specification import MAIN
from likely.selection.comparability import describe, require_comparable
from likely.selection.nesting import Nesting
from likely.selection.ratio import Calibration
from likely.selection.reductions import Dropping, Reduced, Reductions
from likely.selection.small_samples import UNCORRECTED, residual_df


@dataclass(frozen=True, eq=False, repr=False)
class Dropped:
    """`columns` has an array by term for "df", "statistic", "pvalue" and "status".

    `kind` names the statistic. An F test adds "f" and "residual_df". With `refitted`, "loglik" and "status"
    are of the model without the term, and "delta_aic" is the rise in AIC. Terms of other parameters than the
    first are named as their coefficients are: `sigma.x`.
    """

    description: str
    terms: tuple[str, ...]
    columns: Mapping[str, np.ndarray]
    method: str
    kind: str
    reference: str
    margins: bool  # whether terms that others contain are tested too
    refitted: bool
    notes: tuple[str, ...] = ()

    def _by_term(self, column: str) -> Mapping[str, Any]:
        return ByName(dict(zip(self.terms, self.columns[column].tolist())))

    @property
    def statistic(self) -> Mapping[str, float]:
        """The statistic of each term: the likelihood ratio, Wald's, or F."""
        return self._by_term("statistic")

    @property
    def df(self) -> Mapping[str, int]:
        """The number of coefficients that each term's test is of."""
        return self._by_term("df")

    @property
    def pvalue(self) -> Mapping[str, float]:
        """The p-value of each term."""
        return self._by_term("pvalue")


@dataclass(frozen=True)
class _Term:
    """It is tested within the model that lacks those terms that contain it."""

    name: str
    reductions: Reductions
    position: int
    containing: Dropping
    nesting: Nesting

    @property
    def with_containing(self) -> Dropping:
        return self.containing | {self.position}

    @property
    def models(self) -> tuple[Reduced, Reduced]:
        return self.reductions.without(self.with_containing), self.reductions.without(self.containing)


class _Line(NamedTuple):
    """`statistic` is on the scale of chi-square, and `reference` is None if there is no test."""

    df: int
    statistic: float
    reference: Reference | None
    status: str = "converged"
    notes: tuple[str, ...] = ()

    @property
    def pvalue(self) -> float:
        untested = self.reference is None or math.isnan(self.statistic)
        return math.nan if untested else verdict(self.reference, self.statistic)[0]  # type: ignore[arg-type]


def _terms_of(result: Result, design: str, with_margins: bool, skipped: list[str]) -> Iterator[_Term]:
    reductions, model = Reductions(result, design), result.require_model("term tests")
    stated = Restrictions.of(model.parameters, model.specification.fixed, model.specification.bounds)
    lower, upper = stated.lower[0], stated.upper[0]
    barred = stated.is_fixed[0] | (lower > 0) | (upper < 0)
    for position, name in enumerate(reductions.terms.names):
        name, containing = (
            ("" if design == MAIN else f"{design}.") + name,
            reductions.terms.containing(position),
        )
        if containing and not with_margins:
            continue
        if barred[reductions.mask(containing | {position})].any():
            skipped.append(name)
            continue
        at_bound = reductions.mask(frozenset({position})) & ((lower == 0) | (upper == 0))
        edges = tuple(p.name for p in model.parameters.reported if p.index is not None and at_bound[p.index])
        yield _Term(name, reductions, position, containing, Nesting(edges))


def _by_wald(term: _Term, result: Result) -> _Line:
    own, others = (term.reductions.hypothesis(terms) for terms in (term.with_containing, term.containing))
    if own is None or others is None:
        return _Line(0, math.nan, None, notes=("it has no Wald test in this fit.",))
    if not (df := len(own.forms) - len(others.forms)):
        return _Line(0, 0.0, None)
    found = own.beyond(others, result.cov_factor).wald(result)
    notes = ("the fit's errors cannot judge all its coefficients.",) * math.isnan(found.pvalue)
    return _Line(df, found.statistic, found.reference, notes=notes)


def _ratio(term: _Term) -> _Line:
    """Twice the gain in log-likelihood, with no reference yet."""
    simple, complex = term.models
    status = STATUS_NAMES[(simple if complex.usable else complex).found.status[0]]
    if not (simple.usable and complex.usable):
        return _Line(complex.k - simple.k, math.nan, None, status)
    if simple.loglik > complex.loglik + 1e-3:
        warn(
            f"The model is higher without `{term.name}`, so the fit is not at its best maximum. Give `start`."
        )
    return _Line(complex.k - simple.k, max(2 * (complex.loglik - simple.loglik), 0.0), None, status)


def _by_deviance(term: _Term, result: Result) -> _Line:
    """The rise in a sum of squares or a deviance, over the whole model's estimate of the variance."""
    line, dispersion = _ratio(term), result.model.variance_parameter
    if line.df < 1 or math.isnan(line.statistic):
        return line
    assert dispersion is not None
    whole = term.reductions.without(frozenset()).found
    left, entry = float(whole.residual_df[0]), dispersion.entry
    count = left + result.k - 1
    # Each model's own estimate of the variance is its sum over the count.
    logs = [
        dispersion.power * (one.found.ml_theta[0, entry] - whole.ml_theta[0, entry]) for one in term.models
    ]
    rise = count * math.exp(logs[1]) * math.expm1(line.statistic / count)
    unbiased = (
        count / left if result.ml else math.exp(dispersion.power * (result.theta - whole.ml_theta[0])[entry])
    )
    return line._replace(statistic=rise / unbiased, reference=FRatio(line.df, left))


def _by_ratio(term: _Term, result: Result, calibration: Calibration) -> _Line:
    line = _ratio(term)
    if line.df < 1 or math.isnan(line.statistic):
        return line
    method, notes = calibration.method_for(term.nesting)
    reference: Reference = term.nesting.chi_square(line.df)
    if method == "bootstrap":
        reference, lost = calibration.simulated(*(one.candidate for one in term.models))
        notes += lost
    elif method == "calibrated" and term.nesting.is_regular and not _why_uncorrected(result):
        reference = term.reductions.corrected_reference(term.with_containing, term.containing)
        if isinstance(reference, ChiSquare):
            notes += (UNCORRECTED.format("the correction could not be formed"),)
    return line._replace(reference=reference, notes=notes)


def _route(result: Result, method: str | None) -> str:
    """By "wald", by "deviance" or by "ratio"."""
    if method == "exact":
        raise LikelyError('Terms have no "exact" method. The default is exact wherever theory allows.')
    if method in ("chi2", "bootstrap"):
        result.require_likelihood("likelihood ratio tests")
        return "ratio"
    if method == "wald" or result.sandwich is not None:
        return "wald"
    if result.model.why_no_likelihood or (residual_df(result) and not result.model.has_t_statistics):
        return "deviance"
    default = default_method(result)
    return "ratio" if default.profiles and default != Method.SATTERTHWAITE else "wald"


def _why_uncorrected(result: Result) -> str:
    return (
        "" if default_method(result) in (Method.FEW_GROUPS, Method.SATTERTHWAITE) else why_uncorrected(result)
    )


def test_terms(result: Result, method: str | None, calibration: Calibration, anova: bool) -> Dropped:
    """With `anova`, margins are tested too. `calibration` is for likelihood ratios."""
    model, skipped = result.require_model("term tests"), list[str]()
    if model.specification.priors:
        require_comparable({describe(result): result})
    route = _route(result, method)
    terms = [
        term for design in model.design_spec.layouts for term in _terms_of(result, design, anova, skipped)
    ]
    if not terms:
        raise LikelyError("The model has no term to drop. To test a parameter, use `test`, or `lk.lrt`.")
    refitted = not anova and not model.why_no_likelihood
    if refitted or route != "wald":
        for reductions in dict.fromkeys(term.reductions for term in terms):
            own = [term for term in terms if term.reductions is reductions]
            reductions.fit_together(one for term in own for one in (term.with_containing, term.containing))
    calibration = replace(calibration, rng=np.random.default_rng(calibration.rng))
    lines = [
        _line(term, result.large_sample if method == "wald" else result, route, calibration) for term in terms
    ]
    columns, kind = _columns(result, terms, lines, route, method, refitted)
    notes = [f"`{term.name}`: {note}" for term, line in zip(terms, lines) for note in line.notes]
    notes += [
        f"`{term.name}` adds nothing that the other terms do not span, so it has no test."
        for term, line in zip(terms, lines)
        if line.df < 1 and not math.isnan(line.statistic)
    ]
    notes += [f"Not tested, as a coefficient is fixed or bounded away from 0: {listed(skipped)}."] * bool(
        skipped
    )
    notes += _doubts(result, route, method)
    references = {type(line.reference) for line in lines if not _is_chi_square(line.reference)}
    words = next((_REFERENCES[one] for one in _REFERENCES if one in references), "chi-square")
    method = method if method not in (None, "calibrated") else "calibrated" if references else "chi2"
    names = tuple(term.name for term in terms)
    return Dropped(describe(result), names, columns, method, kind, words, anova, refitted, tuple(notes))


_REFERENCES: dict[type, str] = {
    FRatio: "F",
    Corrected: "chi-square, corrected to second order",
    SumsOfSquares: "F, with the degrees of freedom that the groups leave",
    Simulated: "bootstrap",
}


def _is_chi_square(reference: Reference | None) -> bool:
    known = isinstance(reference, FRatio) and np.isinf(reference.residual_df)
    return bool(known) or reference is None or isinstance(reference, ChiSquare)


def _line(term: _Term, result: Result, route: str, calibration: Calibration) -> _Line:
    with np.errstate(all="ignore"):
        if route == "wald":
            return _by_wald(term, result)
        if route == "deviance" and term.nesting.is_regular:
            return _by_deviance(term, result)
        if result.model.why_no_likelihood:
            return _by_wald(term, result)
        return _by_ratio(term, result, calibration)


def _columns(
    result: Result, terms: list[_Term], lines: list[_Line], route: str, method: str | None, refitted: bool
) -> tuple[dict[str, np.ndarray], str]:
    """And the name of the statistic. Where a likelihood is trusted, that of `drop1` is always its ratio."""
    df, statistic = np.array([line.df for line in lines]), np.array([line.statistic for line in lines])
    status, kind = [line.status for line in lines], "Wald" if route == "wald" else "likelihood ratio"
    ratios = [line.reference if isinstance(line.reference, FRatio) else FRatio(1, math.nan) for line in lines]
    left, columns = np.array([float(ratio.residual_df) for ratio in ratios]), {"df": df}
    if np.isfinite(left).any():
        statistic, kind = statistic / [ratio.multiple * ratio.df for ratio in ratios], "F"
        columns |= {"f": statistic, "residual_df": left}
    if not refitted:
        return columns | {"statistic": statistic, **_verdicts(lines, status)}, kind
    refits = list(map(_ratio, terms)) if route == "wald" else lines
    columns["loglik"] = np.array([term.models[0].loglik for term in terms])
    gain = np.where(
        [term.models[0].usable for term in terms], 2 * (result.loglik - columns["loglik"]).clip(0), np.nan
    )
    if method != "wald" and (route != "wald" or result.sandwich is None):
        statistic, kind = gain, "likelihood ratio"
    verdicts = _verdicts(lines, [line.status for line in refits])
    columns |= {"statistic": statistic, "pvalue": verdicts["pvalue"], "delta_aic": gain - 2 * df}
    return columns | verdicts, kind


def _verdicts(lines: list[_Line], statuses: list[str]) -> dict[str, np.ndarray]:
    return {"pvalue": np.array([line.pvalue for line in lines]), "status": np.array(statuses)}


def _doubts(result: Result, route: str, method: str | None) -> list[str]:
    if route != "ratio":
        return []
    if result.sandwich is not None:
        return ["The tests assume that the model is right, and take no account of robust errors."]
    if method in (None, "calibrated") and (cause := _why_uncorrected(result)) not in ("", TOO_LARGE):
        return [UNCORRECTED.format(cause)]
    return []
