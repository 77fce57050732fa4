"""Whether fits are likelihoods of the same data, so that their values may be set side by side."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

from likely.errors import LikelyError
from likely.estimation.groups import Grouped
from likely.estimation.result import Result
from likely.estimation.source import Fingerprint
from likely.models.protocols import Model

Fitted = Result | Grouped
_MEASURES = {
    "density": "a density",
    "mass": "a mass (probabilities)",
    "mixed": "a density with a mass at zero",
}


def named_fits(fits: object) -> dict[str, Any]:
    """A mapping as it is, and a list of fits by their families and formulas."""
    if isinstance(fits, Mapping) and not isinstance(fits, Grouped):
        return dict(fits)
    if not isinstance(fits, Sequence) or isinstance(fits, str):
        raise LikelyError('Give the fits by name, as in {"simple": fit0, "full": fit1}, or as a list.')
    return dict(zip(distinct([describe(fit) for fit in fits]), fits))


def distinct(names: Sequence[str]) -> list[str]:
    return [name if names.count(name) == 1 else f"{name} #{i + 1}" for i, name in enumerate(names)]


def describe(fit: Any) -> str:
    """The family and the formula."""
    if isinstance(fit, Grouped):
        return f"{describe(fit.result_at(0))} by {', '.join(fit.by)}"
    return fit.model.description if isinstance(fit, Result) else "a function"


def is_usable(fit: Fitted) -> bool:
    return fit.usable if isinstance(fit, Result) else math.isfinite(fit.loglik)


def status_of(fit: Fitted) -> str:
    """For groups, the worst among those that have rows."""
    if isinstance(fit, Result):
        return fit.status
    return str(fit.statuses[(fit.solutions.status * (fit.nobs > 0) + (fit.nobs > 0)).argmax()])


def why_unusable(fit: Fitted) -> str:
    return f"{status_of(fit)}: {fit.message if isinstance(fit, Result) else 'a group has no maximum.'}"


def observations(fit: Fitted) -> float:
    return fit.nobs if isinstance(fit, Result) else float(fit.nobs.sum())


def common_nobs(fits: Sequence[Fitted], stated: float | None) -> float:
    """The smallest among the fits, unless stated; NaN if none knows its own."""
    if stated is None:
        stated = min((n for n in map(observations, fits) if not math.isnan(n)), default=math.nan)
    return int(stated) if float(stated).is_integer() else float(stated)


def require_likelihood(model: Model, name: str) -> None:
    if cause := model.why_no_likelihood:
        raise LikelyError(
            f"`{name}` has no likelihood to compare: {cause}.", "Use its `drop1`, `anova` or `test`."
        )


def require_comparable(fits: Mapping[str, Any]) -> tuple[str, ...]:
    """Refuse maxima that cannot be set side by side. Gives notes on what could not be checked."""
    for name, fit in fits.items():
        if isinstance(fit, Result | Grouped) and fit.model.specification.priors:
            raise LikelyError(
                f"`{name}` has priors, so its likelihood is not at its maximum and `k` overstates its "
                "freedom. Fit it without priors, use `lk.cross_validate`, or compare the `log_evidence` of "
                "the posteriors."
            )
    return require_same_data(fits)


def require_same_data(fits: Mapping[str, Any]) -> tuple[str, ...]:
    """Refuse likelihoods of different data. Gives notes on what could not be checked."""
    for name, fit in fits.items():
        if not isinstance(fit, Result | Grouped):
            raise LikelyError(f"`{name}` is a {type(fit).__name__}, not a fit. Make one with `lk.fit`.")
        require_likelihood(fit.model, name)
    prints = {
        name: fit.fingerprint if isinstance(fit, Result) else fit.source.fingerprint
        for name, fit in fits.items()
    }
    known = [(name, found) for name, found in prints.items() if found is not None]
    for other in known[1:]:
        _require_same(*known[0], *other)
    if len(known) == len(fits):
        return ()
    sizes = {observations(fit): name for name, fit in fits.items() if not math.isnan(observations(fit))}
    if len(sizes) > 1 and not known:
        (one, first), (two, second) = list(sizes.items())[:2]
        raise LikelyError(
            f"`{first}` has {one:,g} observations and `{second}` has {two:,g}. Likelihoods of different data "
            "cannot be compared."
        )
    return ("Not every fit shows its data: each must be of the same observations, with every constant.",)


def _require_same(first: object, one: Fingerprint, second: object, two: Fingerprint) -> None:
    same_rows = "Fit both to the same rows: drop those with a missing value in any model's columns first."
    if one.rows != two.rows:
        raise LikelyError(
            f"`{first}` was fitted to {one.rows:,} rows and `{second}` to {two.rows:,}. Likelihoods of "
            f"different data cannot be compared. {same_rows}"
        )
    if one.left_out and two.left_out and one.left_out != two.left_out:
        raise LikelyError(f"`{first}` and `{second}` left out different rows. {same_rows}")
    if one.measure != two.measure:
        raise LikelyError(
            f"The likelihood of `{first}` is {_MEASURES[one.measure]} and that of `{second}` is "
            f"{_MEASURES[two.measure]}. A density changes with the units, so the two cannot be compared. "
            "Compare families for counts with each other, and continuous ones with each other."
        )
    if one.values != two.values:
        if one.response != two.response:
            raise LikelyError(
                f"The response of `{first}` is `{one.response}` and that of `{second}` is `{two.response}`. "
                "Likelihoods of different data cannot be compared, and a transform changes a density by its "
                "Jacobian. Keep one response: for `log(y)`, fit `y` with the log-normal family."
            )
        raise LikelyError(
            f"`{first}` and `{second}` were fitted to different data: the response differs in its values, "
            "its censoring or the order of its rows. Fit both to the same table."
        )
    if one.weights != two.weights:
        raise LikelyError(
            f"`{first}` and `{second}` have different weights, so they are likelihoods of different data."
        )
