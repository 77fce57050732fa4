"""Coefficients as the factors by which they multiply odds, rates, times or hazards."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from likely.errors import LikelyError, listed
from likely.estimation.result import Result
from likely.families import Ordinal, Shifted, Truncated
from likely.families.links import LINKS
from likely.families.quasi import Quasi
from likely.inference.composites import Combined, Exponentials, Stacked
from likely.inference.derived import Derived
from likely.inference.labels import keyed
from likely.inference.quantities import OfParameters
from likely.regression.parameters import IDENTITY
from likely.regression.regression import LinearPredictor
from likely.regression.symbols import evaluated, fixed_input, theta_input
from likely.symbolic import Expr, Value, differentiate, ops, substitute, symbol

# Hazards are proportional if the power agrees to this share, at several times and predictors.
_PROPORTIONAL = 1e-6


def _slopes_by_predictor(result: Result) -> Iterator[tuple[LinearPredictor, int]]:
    for predictor in result.model.predictors:
        for position in result.free.tolist():
            parameter = result.parameters.reported[position]
            if parameter.is_slope and parameter.index in range(
                predictor.entries.start, predictor.entries.stop
            ):
                yield predictor, position


def _kind(result: Result, predictor: LinearPredictor) -> str:
    """What the exponential of one of its coefficients is, if anything."""
    family = result.require_model("ratios").family
    own, is_main = family.innermost, predictor.name in family.main
    if isinstance(family, Ordinal):
        return "odds ratio" * (family.link == "logit")
    if predictor.link.name == "logit" or predictor.name.startswith("log odds of "):
        return "odds ratio"
    of_logarithm = is_main and own.parameters[0].role == "log_location" and predictor.link is IDENTITY
    if predictor.link.name != "log" and not of_logarithm:
        return ""
    if not is_main:
        return f"ratio of {predictor.name}"
    if predictor.name in ("p", "rate") or own.support.discrete or isinstance(own, Quasi):
        return "risk ratio" if predictor.name == "p" else "rate ratio"
    timed = result.require_model("ratios").design_spec.plan.outcome.form in ("surv", "interval")
    return "time ratio" if timed else "ratio"


def ratios(result: Result, kind: str | None) -> Derived:
    if kind == "hazard":
        return _hazard_ratios(result)
    result.require_model("ratios")
    kinds = {position: _kind(result, predictor) for predictor, position in _slopes_by_predictor(result)}
    if not (named := {position: kind for position, kind in kinds.items() if kind}):
        raise LikelyError(
            "Ratios are of coefficients on a log or logit link, and this model has none but intercepts.",
            'Use `slopes`, or `means(...).pairs(scale="ratio")`.',
        )
    keys = tuple(result.parameters.names[position] for position in named)
    different = len(set(named.values())) > 1
    labels = keyed({"term": keys} | ({"kind": list(named.values())} if different else {}))[0]
    name = "Ratio" if different else next(iter(named.values())).capitalize()
    others = [result.parameters.names[position] for position in kinds if position not in named]
    notes = (f"On their links, {listed(others)} give no ratios.",) * bool(others)
    return Derived(result, Exponentials(result, np.array(list(named))), name, labels, keys, 1.0, notes)


def _hazard_ratios(result: Result) -> Derived:
    model = result.require_model("hazard ratios")
    slopes = [(p, position) for p, position in _slopes_by_predictor(result) if p.name in model.family.main]
    if not slopes or (power := _hazard_power(result, slopes[0][0])) is None:
        raise LikelyError(
            f"The terms of this {model.family.name} model do not multiply its hazard by a constant.",
            "That needs a family such as Weibull, Exponential or Gompertz with terms on its first parameter "
            "alone, or a cloglog link. Use `hazard` at chosen times.",
        )
    reported = [result.parameters.reported[position] for _, position in slopes]
    logs = Stacked([OfParameters(power * parameter.response_scale) for parameter in reported])
    labels, keys = keyed({"term": [parameter.name for parameter in reported]})
    return Derived(result, Combined(ops.exp, [logs], LINKS["log"]), "Hazard ratio", labels, keys, 1.0)


def _hazard_power(result: Result, main: LinearPredictor) -> Expr | None:
    """The slope of the log cumulative hazard in the main predictor, as a function of theta, if it is
    constant."""
    model = result.require_model("hazard ratios")
    family = model.family
    while isinstance(family, Truncated | Shifted):
        family = family.inner
    if (
        not family.has_row_density
        or family.response not in ("number", "binary", "ordered")
        or len(family.main) > 1
    ):
        return None
    known: dict[str, Value] = {fixed_input(name): value for name, value in model.fixed.items()}
    known |= {p.symbol: symbol(theta_input(p.entries.start)) for p in model.predictors if not p.by_row}
    params = {p.name: substitute(model.response_scale[p.name], known) for p in family.parameters}
    params[main.name] = main.link.inverse(symbol("eta"))
    if any(
        name != "eta" and not name.startswith(theta_input(0)[:-1])
        for p in params.values()
        for name in p.symbols
    ):
        return None
    # Of a trial, it is the outcome 0 that survives.
    surviving = family.anywhere("log_cdf" if family.response == "binary" else "log_sf", symbol("t"), params)
    (slope,) = differentiate([ops.log(-surviving)], "eta")
    theta = {theta_input(i): value for i, value in enumerate(result.theta)}
    eta = result.theta[main.entries.start] * ("Intercept" in result.params) + np.array([[-0.5], [0.0], [0.5]])
    eta = eta if np.abs(eta).max() < 20 else eta - eta.mean()
    with np.errstate(all="ignore"):
        values = {name: evaluated(expression, theta | {"eta": eta}) for name, expression in params.items()}
        times = family.tail_quantile(np.array([0.05, 0.3, 0.8]), False, **values) + 0 * eta
        times = np.minimum(times, family.support.upper - 1) if family.support.discrete else times
        powers = evaluated(slope, theta | {"eta": eta, "t": times}) + 0 * times
    if not np.ptp(powers) <= _PROPORTIONAL * np.abs(powers).max():
        return None
    return substitute(slope, {"eta": float(eta[1, 0]), "t": float(times[1, 1])})
