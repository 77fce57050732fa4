"""Which plots suit a fit."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from likely.diagnostics.likelihood import can_draw_profiles
from likely.diagnostics.observed import Observed
from likely.diagnostics.regression import explanatory, shows_all
from likely.diagnostics.vectors import has_normal_vectors
from likely.display.plots import data, estimates, likelihood, probability, series, vectors
from likely.display.views import Panel
from likely.errors import LikelyError
from likely.estimation.result import Result
from likely.families import GEV, Gumbel
from likely.models.abilities import Forecasts, LevelEffects
from likely.models.regression_model import RegressionModel

# Each kind of plot, and its caption in a report.
_KINDS: dict[str, tuple[Callable[..., None], str]] = {
    "density": (
        data.density,
        "The data and the fitted distribution. A good fit follows the tops of the bars.",
    ),
    "survival": (
        data.survival,
        "The share above each value: fitted, and from the data with no family assumed.",
    ),
    "regression": (
        data.regression,
        "The fitted response. Dots are rows or their means; triangles are censored.",
    ),
    "probability": (probability.probability, "If the family is right, the points follow the line."),
    "volatility": (
        series.volatility,
        "The series within its fitted volatility. About 95% should lie inside.",
    ),
    "series": (series.series, "Each step as predicted from those before. About 95% should lie in the band."),
    "states": (series.states, "The series, coloured by its likeliest states."),
    "autocorrelation": (series.autocorrelation, "If the model is right, few bars reach beyond the band."),
    "ellipses": (vectors.ellipses, "The first two columns, coloured by each row's likeliest component."),
    "return_levels": (data.returns, "The level that is exceeded once in each period, on average."),
    "coefficients": (estimates.coefficients, "Estimates with their intervals. An arrowhead is an open end."),
    "effects": (estimates.effects, "Each group's effect on the link scale."),
    "qq": (data.qq, "If the model is right, the points follow the line and mostly stay in the band."),
    "residuals": (
        data.residuals,
        "If the model is right there is no trend, and 95% lie between the dotted lines.",
    ),
    "profile": (
        likelihood.profile,
        "How well each value agrees with the data, with any other parameters at their best.",
    ),
    "contour": (likelihood.joint, "The pairs of values that agree with the data."),
    "prior": (likelihood.prior, "The posterior is the likelihood times the prior."),
}
_OF_MEMORY = {"mean": "series", "variance": "volatility", "state": "states"}
# A histogram or a Q-Q plot of fewer rows shows nothing.
_FEWEST_ROWS = 5


def plots(fit: Result) -> dict[str, Callable[..., None]]:
    """Every kind: one that does not suit the fit says why when it is asked for."""
    fit.require_maximum("plot")
    return {kind: partial(_KINDS[kind][0], fit) for kind in (*_suited(fit, False), *_KINDS)}


def panels(fit: Result) -> list[Panel]:
    return (
        [Panel(kind, _KINDS[kind][1]) for kind in _suited(fit, can_draw_profiles(fit))] if fit.usable else []
    )


def _suited(fit: Result, quick: bool) -> list[str]:
    """The most telling first. With `quick`, the fit is small enough to draw its likelihood unasked."""
    model, count = fit.model, len(fit.params)
    slopes = any(fit.parameters.named(name).is_slope for name in fit.params)
    try:
        observed = Observed.of(fit, "plot")
    except LikelyError:
        observed = None
    kinds = _over_data(observed) if observed and (observed.count >= _FEWEST_ROWS or not count) else []
    if has_normal_vectors(fit) and fit.estimate.rows is not None:
        kinds = ["ellipses", "qq"]
    if count and not fit.is_loaded and (quick or (not kinds and count <= 2)):
        kinds += [
            "prior" if fit.logpost is not None else "contour" if count == 2 and not slopes else "profile"
        ]
    if (
        isinstance(model, RegressionModel)
        and isinstance(model.family, GEV | Gumbel)
        and not model.varies_by_row
    ):
        kinds.insert(1, "return_levels")
    if isinstance(model, LevelEffects):
        kinds.insert(1, "effects")
    if count and (slopes or not kinds):
        kinds.insert(1 if observed and _is_simple(observed) else 0, "coefficients")
    return kinds


def _is_simple(observed: Observed) -> bool:
    """Whether one plot of the data shows the whole model."""
    try:
        return observed.series or shows_all(observed)
    except LikelyError:  # the table has changed
        return False


def _over_data(observed: Observed) -> list[str]:
    family = observed.model.family
    if isinstance(observed.model, Forecasts):
        return [_OF_MEMORY[observed.model.remembers], "autocorrelation", "qq", "residuals"]
    shape = ["survival" if observed.censored else "density"]
    try:
        along = explanatory(observed)
    except LikelyError:
        along = []
    continuous = not (family.support.discrete or family.support.atom)
    paper = ["probability"] * (
        observed.censored and continuous and along in ([], [along and observed.grouping()])
    )
    if along and observed.censored and along[0] in observed.factors():
        shape = [*shape, "regression"]
    elif along:
        shape = ["regression", *shape * (family.response == "number" and not family.trials)]
    # Residuals of yes or no, or of unordered levels, are mostly the noise that was added to them.
    return shape + paper + ["qq", "residuals"] * (family.response not in ("binary", "category"))
