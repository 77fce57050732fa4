"""Fits ranked by an information criterion (Burnham and Anderson 2002, chapter 2)."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from likely.errors import LikelyError, NoMaximum, listed, unknown
from likely.estimation.result import ByName, Result, information_criterion
from likely.models.regression_model import RegressionModel
from likely.selection.comparability import (
    Fitted,
    common_nobs,
    is_usable,
    require_comparable,
    status_of,
    why_unusable,
)

if TYPE_CHECKING:
    from likely.selection.goodness import Goodness
    from likely.selection.submodels import Submodels

CRITERIA = {"aicc": "AICc", "aic": "AIC", "bic": "BIC", "qaicc": "QAICc"}


@dataclass(frozen=True, eq=False, repr=False)
class Compared:
    """`names` and the arrays in `columns` run from the best model to the worst.

    The columns are "loglik", "k", "status", "score" (the criterion), "delta", "weight", "cumulative" and
    "evidence_ratio". `left_out` gives the reason for each model that is not among them. `kind` is "compare",
    "rank" or "subsets".
    """

    kind: str
    criterion: str
    nobs: float
    c_hat: float | None
    names: tuple[str, ...]
    columns: Mapping[str, np.ndarray]
    fits: Mapping[str, Any]
    left_out: Mapping[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    submodels: Submodels | None = None  # in the order of `names`
    check: Callable[[], Goodness | None] | None = None

    def _by_name(self, column: str) -> Mapping[str, float]:
        return ByName(dict(zip(self.names, self.columns[column].tolist())))

    @property
    def label(self) -> str:
        """The criterion as it is written: "AICc"."""
        return CRITERIA[self.criterion]

    @property
    def best(self) -> str:
        """The name of the model with the lowest criterion."""
        return self.names[0]

    @cached_property
    def scores(self) -> Mapping[str, float]:
        """The criterion's value."""
        return self._by_name("score")

    @cached_property
    def delta(self) -> Mapping[str, float]:
        """Each model's criterion, less the best one's."""
        return self._by_name("delta")

    @cached_property
    def weights(self) -> Mapping[str, float]:
        """Akaike weights: proportional to exp(-delta / 2), with a sum of 1."""
        return self._by_name("weight")

    @cached_property
    def evidence_ratio(self) -> Mapping[str, float]:
        """The best model's weight over each model's."""
        return self._by_name("evidence_ratio")

    def confidence_set(self, level: float = 0.95) -> tuple[str, ...]:
        """The fewest models whose weights add up to `level`."""
        return self.names[: np.searchsorted(self.columns["cumulative"], level) + 1]

    @cached_property
    def importance(self) -> Mapping[str, float]:
        """The total weight of the models that have each term, largest first."""
        weights, totals = self.columns["weight"], {}
        if self.submodels is not None:
            totals = {
                t: weights[has].sum() for t, has in zip(self.submodels.terms, self.submodels.included.T)
            }
        else:
            for name, weight in zip(self.names, weights):
                for term in _terms_of(self.fits[name]):
                    totals[term] = totals.get(term, 0.0) + weight
        return ByName(
            {term: min(float(totals[term]), 1.0) for term in sorted(totals, key=lambda t: -totals[t])}
        )

    @cached_property
    def gof(self) -> Goodness | None:
        """Whether a ranking's winner fits, worked out when first read; None if that cannot be tested."""
        return None if self.check is None else self.check()


def _terms_of(fit: Fitted) -> list[str]:
    layouts = fit.model.design_spec.layouts if isinstance(fit.model, RegressionModel) else {}
    return [
        ("" if design == "~" else f"{design}.") + ":".join(sorted(term.factors))
        for design, (_, terms) in layouts.items()
        for term in terms
    ]


def checked_criterion(criterion: str, c_hat: float | None = None) -> str:
    name = str(criterion).lower()
    if name not in CRITERIA:
        raise unknown("criterion", criterion, CRITERIA)
    if c_hat is not None and name != "qaicc":
        raise LikelyError('`c_hat` goes with criterion="qaicc".')
    return name


def scores_of(
    criterion: str, loglik: np.ndarray, k: np.ndarray, nobs: float, c_hat: float | None = None
) -> np.ndarray:
    """Under QAICc, a `c_hat` above 1 counts as one more parameter."""
    if criterion != "aic" and math.isnan(nobs):
        raise LikelyError(
            f'{CRITERIA[criterion]} needs the number of observations. Give `nobs`, or use criterion="aic".'
        )
    if c_hat is not None:
        criterion, loglik, k = "aicc", loglik / c_hat, k + (c_hat > 1)
    return information_criterion(criterion, loglik, k, nobs)


def ranked(
    criterion: str, loglik: np.ndarray, k: np.ndarray, status: np.ndarray, nobs: float, c_hat: float | None
) -> tuple[np.ndarray, dict[str, np.ndarray], tuple[str, ...]]:
    """The order from best to worst, the columns in that order, and notes."""
    scores, label = scores_of(criterion, loglik, k, nobs, c_hat), CRITERIA[criterion]
    if not np.isfinite(scores).any():
        raise LikelyError(
            f"{label} is infinite for every model, as {nobs:g} observations are no more than k + 1. Fit "
            'smaller models, or use criterion="aic", which has no correction for small samples.'
        )
    order = np.lexsort((k, scores))
    delta = scores[order] - scores[order[0]]
    with np.errstate(over="ignore", under="ignore"):
        relative, ratio = np.exp(-delta / 2), np.exp(delta / 2)
    weight = relative / relative.sum()
    columns = {"loglik": loglik[order], "k": k[order], "status": status[order], "score": scores[order]}
    columns |= {"delta": delta, "weight": weight, "cumulative": weight.cumsum(), "evidence_ratio": ratio}
    for column in columns.values():
        column.flags.writeable = False
    notes = []
    if count := np.count_nonzero(np.isinf(scores)):
        notes.append(
            f"{label} is infinite, and the weight 0, for {count:,} with too many parameters for the data."
        )
    if count := np.count_nonzero(status == "separated"):
        notes.append(f"Some coefficients are infinite in {count:,} of the models (separated).")
    return order, columns, tuple(notes)


def overdispersion(stated: float | None, general: Callable[[], Fitted]) -> tuple[float, tuple[str, ...]]:
    """c-hat, with notes: Pearson's statistic over its degrees of freedom unless stated, and at least 1."""
    c_hat = _pearson_ratio(general()) if stated is None else float(stated)
    origin = "as given" if stated is not None else "from the Pearson residuals of the largest model"
    return max(c_hat, 1.0), (f"c-hat is {c_hat:.4g}, {origin}{'; 1 is used' if c_hat < 1 else ''}.",)


def _pearson_ratio(fit: Fitted) -> float:
    def refusal(cause: str) -> LikelyError:
        return LikelyError(f"c-hat cannot be estimated, as {cause}. Give `c_hat`, or use another criterion.")

    if not isinstance(fit, Result) or not isinstance(fit.model, RegressionModel) or fit.rows is None:
        raise refusal("the largest model holds no rows")
    fit.require_maximum("c-hat")
    rows, family = fit.rows, fit.model.family
    if (
        not family.support.discrete
        or family.response != "number"
        or (np.all(rows.trials(fit.model) == 1) and family.trials)
    ):
        raise refusal("only counts can show overdispersion")
    if rows.censored or fit.model.ties:
        raise refusal("censored rows and random effects have no Pearson residuals")
    if (left := rows.total()[0] - fit.k) <= 0:
        raise refusal("the largest model leaves no degrees of freedom")
    fitted = fit.distributions(None, "c-hat").distribution(fit.theta)
    squares, variance = (rows.columns["y"] - fitted.mean()) ** 2, fitted.var()
    return float(rows.total(squares / np.maximum(variance, 1e-300))[0] / left)


def compare(
    fits: Mapping[str, Fitted],
    criterion: str,
    nobs: float | None = None,
    c_hat: float | None = None,
    left_out: Mapping[str, str] | None = None,
    comparable: bool = False,
) -> Compared:
    """`comparable` vouches that the fits are likelihoods of the same data."""
    criterion, notes = checked_criterion(criterion, c_hat), () if comparable else require_comparable(fits)
    usable = {name: fit for name, fit in fits.items() if is_usable(fit)}
    reasons = {name: why_unusable(fit) for name, fit in fits.items() if name not in usable} | dict(
        left_out or {}
    )
    if not usable:
        causes = "".join(f" `{name}`: {reason}" for name, reason in list(reasons.items())[:3])
        raise (NoMaximum if fits else LikelyError)(f"There is no fit with a maximum to compare.{causes}")
    members: Sequence[Fitted] = list(usable.values())
    nobs = common_nobs(members, nobs)
    if criterion == "qaicc":
        c_hat, origin = overdispersion(c_hat, lambda: max(members, key=lambda fit: (fit.k, fit.loglik)))
        notes += origin
    if robust := [name for name, fit in usable.items() if getattr(fit, "sandwich", None)]:
        notes += (f"The criterion takes no account of the robust errors of {listed(robust)}.",)
    loglik, k, status = map(np.array, zip(*((fit.loglik, fit.k, status_of(fit)) for fit in members)))
    order, columns, more = ranked(criterion, loglik, k, status, nobs, c_hat)
    given = list(usable)
    names = tuple(given[i] for i in order)
    by_rank = ByName({name: fits[name] for name in names}, fits)
    return Compared("compare", criterion, nobs, c_hat, names, columns, by_rank, reasons, notes + more)
