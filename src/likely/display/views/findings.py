"""A fit's conclusion in plain words."""

from __future__ import annotations

import re

import numpy as np

from likely.diagnostics.checks import contradicting
from likely.diagnostics.distributions import central_range
from likely.diagnostics.estimates import Estimates
from likely.display import wording
from likely.display.numbers import exact, measured, number, percent
from likely.errors import LikelyError, listed
from likely.estimation.result import Result
from likely.models.regression_model import RegressionModel
from likely.regression.parameters import Reported

_TOLD = 5


def conclusion(fit: Result, found: Estimates) -> list[str]:
    if not fit.usable:
        return [f"This fit gives no estimates: its status is {fit.status}. {fit.message}"]
    if not found.names:
        return [f"Nothing was estimated: the stated model has a log-likelihood of {fit.loglik:.2f}."]
    parameters = [fit.parameters.named(name) for name in found.names]
    slopes = [i for i, parameter in enumerate(parameters) if parameter.is_slope]
    clear = [i for i in slopes if found.low[i] > 0 or found.high[i] < 0]
    told = sorted(sorted(clear, key=lambda i: -found.distances[i])[:_TOLD])
    sentences = [_effect(fit, parameters[i], found, i) for i in told]
    if told and len(slopes) > 1:
        sentences.append("That is with the other terms held fixed.")
    if len(clear) > _TOLD:
        sentences.append(f"The intervals of {len(clear) - _TOLD:,} more coefficients exclude zero.")
    if unclear := [found.names[i] for i in sorted(set(slopes) - set(clear))]:
        sentences.append(f"For {listed(unclear, _TOLD)}, the data do not rule out an effect of zero.")
    others = [i for i, p in enumerate(parameters) if not slopes or p.column is None]
    values = [f"`{found.names[i]}` is estimated at {_with_interval(found, i)}." for i in others[:_TOLD]]
    values += [f"The table has {len(others) - _TOLD:,} more parameters."] * (len(others) > _TOLD)
    return list(filter(None, map(" ".join, (_spread(fit), sentences, values))))


def _spread(fit: Result) -> list[str]:
    """What the fitted distribution of a sample says of the values themselves."""
    if (found := central_range(fit)) is None or not isinstance(fit.model, RegressionModel):
        return []
    whole, name = fit.model.family.support.discrete, wording.response_name(fit.model)
    low, median, high = (exact(v) if whole else measured(v, np.ptp(found), 2) for v in found)
    return [
        f"By the fitted {fit.model.family.name} distribution, a typical `{name}` (the "
        f"median) is {median}, and {'at least ' * whole}95% of values lie from {low} to {high}."
    ]


def _with_interval(found: Estimates, i: int, as_factor: bool = False) -> str:
    numbers, scale = np.array([found.values[i], found.low[i], found.high[i]]), 10 * found.scales[i]
    if as_factor:
        with np.errstate(all="ignore"):
            numbers = np.exp(numbers)
            scale = min(scale, 10.0) * numbers[0]
    value, low, high = (measured(each, scale, 2) for each in numbers)
    if not value:
        return "no particular value"
    return f"{value} ({percent(found.confidence.level)} interval {low} to {high})" if low and high else value


def _effect(fit: Result, parameter: Reported, found: Estimates, i: int) -> str:
    model = fit.require_model("effects")
    predictor = next(
        s for s in model.predictors if s.entries.start <= (parameter.index or 0) < s.entries.stop
    )
    change, link = _plain_change(model, predictor.design or "", parameter.column or ""), predictor.link.name
    response, name = model.family.response, wording.response_name(model)
    owner = f"the `{parameter.owner}` of `{name}`"
    if change and np.isfinite(found.values[i]):
        if response == "ordered":
            return f"{change} multiplies the odds of a higher level by {_with_interval(found, i, True)}."
        if predictor.name.startswith("log odds of "):
            odds = f"the odds of `{parameter.owner}` against the first"
            return f"{change} multiplies {odds} by {_with_interval(found, i, True)}."
        if link == "logit":
            chance = f"`{name if response == 'binary' else parameter.owner}`"
            return f"{change} multiplies the odds of {chance} by {_with_interval(found, i, True)}."
        if link == "log":
            return f"{change} multiplies {owner} by {_with_interval(found, i, True)}."
        scale = f" on the {link} scale" * (link != "identity")
        return f"{change} changes {owner}{scale} by {_with_interval(found, i)}."
    if np.isinf(found.values[i]):
        side, end = ("below", found.high[i]) if found.values[i] < 0 else ("above", found.low[i])
        known = f": the data put it {side} {number(end, 3)}" * bool(np.isfinite(end))
        return f"The coefficient of `{parameter.name}` has no finite estimate{known}."
    return f"The coefficient of `{parameter.name}` is {_with_interval(found, i)}."


def _plain_change(model: RegressionModel, design: str, column: str) -> str:
    """What a coefficient is the effect of, if it can be read alone: not so in interactions or polynomials."""
    terms, position = model.design_spec.terms(design), model.design_spec.names(design).index(column)
    name = next((term.name for term in terms if position in term.columns), "")
    elsewhere = " ".join(term.name for term in terms if term.name != name)
    if name not in model.design_spec.needs or re.search(rf"(?<!\w){re.escape(name)}(?!\w)", elsewhere):
        return ""
    if column == name:
        return f"One more unit of `{name}`"
    level = re.fullmatch(rf"{re.escape(name)}\[T\.(.*)\]", column, re.DOTALL)
    if level is None:
        return ""
    baseline = (
        f"`{levels[0]}`" if (levels := model.design_spec.learned.levels.get(name)) else "the first level"
    )
    return f"Going from {baseline} to `{level[1]}` in `{name}`"


def misfit(fit: Result) -> list[str]:
    """A doubt, if the residuals can be had and plainly contradict the model."""
    try:
        residuals = contradicting(fit)
    except LikelyError:
        return []
    if residuals is None:
        return []
    family = fit.require_model("residuals").family
    advice = "`gof()` tests this, and `lk.rank` compares other families."
    if family.support.discrete and residuals.sd > 1.1:
        advice = (
            f"The counts vary more than it allows, which makes model-based intervals too narrow. {advice}"
        )
    return [
        f"The data do not look like the fitted {family.name} model. Its quantile residuals should be "
        f"standard normal, but have a spread of {number(residuals.sd, 3)}, and their distribution is off by "
        f"up to {100 * residuals.gap:.1f} percentage points. {advice}"
    ]
