"""The likelihood ratio test."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from likely.errors import LikelyError, NoMaximum, listed, unknown, warn
from likely.estimation.estimate import estimate
from likely.estimation.groups import Grouped
from likely.estimation.result import Result
from likely.estimation.source import Source
from likely.inference.references import TIE, ChiSquare, Reference, Simulated, verdict
from likely.models.abilities import SelfNesting
from likely.models.regression_model import RegressionModel
from likely.selection.candidates import Contender, refit_all
from likely.selection.comparability import Fitted, describe, is_usable, require_comparable, why_unusable
from likely.selection.nesting import MadeUpRows, Nesting, NotNested, nesting_of
from likely.selection.small_samples import reference_of_fits
from likely.types import Executor, Seed

METHODS = ("calibrated", "chi2", "bootstrap", "exact")


@dataclass(frozen=True, eq=False, repr=False)
class Tested:
    """`names`, `logliks` and `ks` are of the simple model, then the complex one.

    `reference` says in words what the statistic was held against, and `critical` is its value at which the
    test rejects at `alpha` (NaN for the exact test). A bootstrap has the simulated statistics in `draws`, and
    the Monte Carlo error of its p-value in `mc_error`.
    """

    names: tuple[str, str]
    logliks: tuple[float, float]
    ks: tuple[int, int]
    statistic: float
    df: int
    pvalue: float
    method: str
    reference: str
    alpha: float
    critical: float
    draws: np.ndarray | None = None
    mc_error: float | None = None
    notes: tuple[str, ...] = ()

    @property
    def rejected(self) -> bool:
        """Whether the simple model is rejected at `alpha`."""
        return self.pvalue <= self.alpha


@dataclass(frozen=True)
class Calibration:
    """How a p-value is to be found. By default from theory where that holds, else the bootstrap."""

    method: str | None = None
    alpha: float = 0.05
    reps: int = 999
    rng: Seed = 0
    executor: Executor | None = None

    def __post_init__(self) -> None:
        if self.method not in (None, *METHODS):
            raise unknown("test method", self.method, METHODS)

    def method_for(self, nesting: Nesting) -> tuple[str, tuple[str, ...]]:
        """The method, and notes on the kind of null."""
        if cause := nesting.obstacle:
            advice = " This p-value is only a rough guide." if self.method == "chi2" else ""
            method = "bootstrap" if self.method in (None, "calibrated") else self.method
            return method, (f"No chi-square distribution holds, as {cause}.{advice}",)
        notes = [f"The simple model holds {listed(nesting.edges)} at an edge of its range."] * bool(
            nesting.edges
        )
        notes += [f"An end of the support counts as 2 df: {listed(nesting.ends)}."] * bool(nesting.ends)
        return self.method or "calibrated", tuple(notes)

    def simulated(self, simple: Contender, complex: Contender) -> tuple[Simulated, tuple[str, ...]]:
        sampler = simple.sampler()
        draws = refit_all(
            sampler, [simple, complex], self.reps, self.rng, "test", self.executor
        ).ratio_statistics
        if not len(draws):
            raise LikelyError("No simulated data set gave both models a maximum, so there is no p-value.")
        lost = self.reps - len(draws)
        return Simulated(draws), (f"{lost:,} simulations without a maximum are left out.",) * bool(lost)


def lrt(
    simple: Fitted,
    complex: Fitted,
    calibration: Calibration,
    nested: bool | str = False,
    names: tuple[str, str] | None = None,
) -> Tested:
    labels = names or ("simple", "complex")
    notes = require_comparable(dict(zip(labels, (simple, complex))))
    for label, fit in zip(labels, (simple, complex)):
        if not is_usable(fit):
            raise NoMaximum(f"`{label}` has no maximum to test. It is {why_unusable(fit)}")
    nesting = _checked_nesting(simple, complex, nested, labels)
    top, k = complex.loglik, complex.k
    if simple.loglik > top + TIE:
        top = _searched_again(simple, complex, nesting, labels)
    statistic, df = max(2 * (top - simple.loglik), 0.0), max(k - simple.k, 0)
    method, more = calibration.method_for(nesting)
    if any(getattr(fit, "sandwich", None) for fit in (simple, complex)):
        more += ("The test assumes that the model is right, and takes no account of robust errors.",)
    test = Tested(
        names or (describe(simple), describe(complex)), (simple.loglik, top), (simple.k, k), statistic, df,
        math.nan, method, "the exact binomial distribution", calibration.alpha, math.nan, notes=notes + more,
    )  # fmt: skip
    if method == "exact":
        return replace(test, pvalue=_exact_binomial(simple, complex, nesting))
    reference: Reference = nesting.chi_square(df)
    if method == "calibrated":
        reference, more = reference_of_fits(simple, complex, nesting, df)
        plain = isinstance(reference, ChiSquare)
        test = replace(test, method="chi2" if plain else method, notes=test.notes + more)
    if method == "bootstrap":
        simulated, lost = calibration.simulated(*(_for_bootstrap(fit, nesting) for fit in (simple, complex)))
        reference = simulated
        share = float(reference.pvalue(statistic))
        error = math.sqrt(share * (1 - share) / len(simulated.draws))
        test = replace(test, draws=simulated.draws, mc_error=error, notes=test.notes + lost)
    pvalue, critical = verdict(reference, statistic, calibration.alpha)
    return replace(test, pvalue=pvalue, critical=critical, reference=reference.words)


def _for_bootstrap(fit: Fitted, nesting: Nesting) -> Contender:
    if isinstance(fit, Result) and fit.rows is not None:
        return Contender.of(fit, "bootstrap test")
    cause = f"No chi-square distribution holds, as {nesting.obstacle}. " if nesting.obstacle else ""
    raise LikelyError(
        f"{cause}The bootstrap needs two single fits that hold their rows and their families: not loaded "
        "fits, fits by group, or functions given to `maximize`. Fit them with `lk.fit`, or use "
        'method="chi2".'
    )


def _checked_nesting(simple: Fitted, complex: Fitted, nested: bool | str, labels: tuple[str, str]) -> Nesting:
    if nested not in (False, True, "edge"):
        raise LikelyError(f'`nested` is True, or "edge" if one parameter is held at an edge; not {nested!r}.')
    first, second = labels
    swapped = f"The simple model comes first, but `{second}` has fewer parameters than `{first}`. Swap them."
    try:
        nesting = _nesting(simple, complex)
    except NotNested as cause:
        if simple.k > complex.k and (nested or _is_nested(complex, simple)):
            raise LikelyError(f"The models are nested in the other order. {swapped}") from None
        if not nested and any(
            isinstance(fit, Result) and isinstance(fit.model, SelfNesting) for fit in (simple, complex)
        ):
            raise LikelyError(
                f"{str(cause).capitalize()}. If you know that `{first}` is a special case of `{second}`, say "
                "nested=True."
            ) from None
        if not nested:
            raise LikelyError(
                f"`{first}` is not nested in `{second}`: {cause}. `lk.compare` ranks models that are not "
                "nested. If you know that it is a special case, say nested=True."
            ) from None
        nesting = Nesting(checked=False)
    if nested == "edge" and not nesting.edges:
        nesting = replace(nesting, edges=("one parameter",))
    # A parameter whose information happens to vanish, as the skew of symmetric data, was still free.
    if complex.k <= simple.k and not nesting.irregular and not _is_flat_by_chance(complex):
        raise LikelyError(
            f"`{second}` has no more identified parameters than `{first}` ({complex.k} and {simple.k}), so "
            "one is not a smaller model nested in the other, and there is nothing to test."
        )
    return nesting


def _is_flat_by_chance(fit: Fitted) -> bool:
    return isinstance(fit, Result) and fit.status == "unidentified" and not fit.aliasing.size


def _is_nested(simple: Fitted, complex: Fitted) -> bool:
    try:
        _nesting(simple, complex)
    except NotNested:
        return False
    return True


def _nesting(simple: Fitted, complex: Fitted) -> Nesting:
    if isinstance(simple, Grouped) and not (
        isinstance(complex, Grouped) and set(simple.by) <= set(complex.by)
    ):
        raise NotNested(f"it is fitted by {listed(simple.by)}, and the other is not")
    pair = [
        fit if isinstance(fit, Result) else replace(fit.result_at(int(fit.nobs.argmax())), source=fit.source)
        for fit in (simple, complex)
    ]
    small, large = (fit.model for fit in pair)
    if not isinstance(small, RegressionModel) or not isinstance(large, RegressionModel):
        return _nesting_of_functions(*pair)
    rows = [fit.rows for fit in pair if fit.rows is not None]
    rows = rows if len(rows) == 2 else list(map(MadeUpRows(small, large).of, (small, large)))
    nesting = nesting_of(Contender(small, rows[0], pair[0].theta), Contender(large, rows[1], pair[1].theta))
    if isinstance(complex, Grouped) and (nesting.edges or any(p.edge for p in large.parameters.reported)):
        return Nesting(irregular="each group has a parameter at an edge, or an end of the support")
    return nesting


def _nesting_of_functions(simple: Result, complex: Result) -> Nesting:
    """The same function, with more of its parameters fixed, is the one case that can be seen."""
    small, large = simple.source, complex.source
    if isinstance(simple.model, SelfNesting) and isinstance(small, Source) and isinstance(large, Source):
        same = simple.model.is_the_same(small.data, large.model, large.data)
        if same and dict(complex.fixed).items() <= dict(simple.fixed).items():
            return Nesting(point=_by_name(simple, complex))
    raise NotNested("the nesting of a function given to `maximize` cannot be checked")


def _searched_again(simple: Fitted, complex: Fitted, nesting: Nesting, labels: tuple[str, str]) -> float:
    """The complex fit stopped below a model that it contains: its log-likelihood when started from there."""
    top, checked = complex.loglik, nesting.checked
    if isinstance(simple, Result) and isinstance(complex, Result) and isinstance(complex.source, Source):
        problem, point = complex.source.solved[0], nesting.point
        with np.errstate(all="ignore"):
            again = estimate(problem, _by_name(simple, complex) if point is None else point)
        top = max(top, float(again.loglik[0])) if again.usable[0] else top
    if not checked and top < simple.loglik - 1e-3:
        raise LikelyError(
            f"`{labels[0]}` has the higher log-likelihood ({simple.loglik:.6g} against {top:.6g}), so it is "
            f"not nested in `{labels[1]}`, or that fit is not at its maximum. Start it from the simple "
            "estimates."
        )
    top = max(top, simple.loglik)
    if top > complex.loglik + 1e-3:
        warn(
            f"`{labels[1]}` had stopped at a log-likelihood of {complex.loglik:.6g}. From the estimates of "
            f"`{labels[0]}` it reaches {top:.6g}, which the test uses. Fit it again with those as `start`."
        )
    return top


def _by_name(simple: Result, complex: Result) -> np.ndarray:
    """The complex estimate, with the simple one's values wherever the names match."""
    theta, values = complex.theta.copy(), {**simple.fixed, **simple.params}
    for parameter in complex.parameters.reported:
        if parameter.index is not None and parameter.name in values and parameter.name not in complex.fixed:
            linked = parameter.link.forward(np.float64(values[parameter.name]))
            theta[parameter.index] = linked if np.isfinite(linked) else theta[parameter.index]
    return theta


def _exact_binomial(simple: Fitted, complex: Fitted, nesting: Nesting) -> float:
    """The chance of a count no more probable than the one seen; one-sided if a bound is at the null."""
    from scipy.stats import binomtest

    if (
        not isinstance(simple, Result)
        or not isinstance(complex, Result)
        or not _is_one_share(simple, complex)
    ):
        raise LikelyError(
            "The exact test is of one binomial probability: `p` fixed in the simple model and free in the "
            'complex one, with no terms or censoring. Use method="bootstrap" for a small sample of any other '
            "model."
        )
    null, free = (Contender.of(fit, "exact test") for fit in (simple, complex))
    successes, trials = free.rows.total(free.rows.columns["y"])[0], complex.nobs
    if free.rows.censored or successes % 1 or trials % 1:
        raise LikelyError("The exact test needs whole numbers of successes and trials, with no censoring.")
    p, (low, _) = simple.fixed["p"], next(iter(free.model.specification.bounds.values()), (0.0, 1.0))
    side = "two-sided" if not nesting.edges or p in (0, 1) else "greater" if math.isclose(p, low) else "less"
    return float(binomtest(int(successes), int(trials), null.model.fixed["p"], side).pvalue)


def _is_one_share(simple: Result, complex: Result) -> bool:
    families = {fit.model.name for fit in (simple, complex)}
    return (
        families <= {"Binomial", "Bernoulli"}
        and "p" in simple.fixed
        and complex.k == 1
        and (list(complex.params) in (["p"], ["Intercept"]))
    )
