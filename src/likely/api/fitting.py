"""`fit`, `fit_groups` and `maximize`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from likely.api.arguments import FORMULA, STARTS, WEIGHTED_OPTIONS, checked
from likely.api.fit import Fit
from likely.api.many import GroupFits
from likely.errors import warn
from likely.estimation.fitting import fit_data, fit_source
from likely.estimation.source import Source
from likely.families import Family, as_family
from likely.families.custom import Definition
from likely.inference.robust import with_default_errors, with_errors_by_group
from likely.models.assembly import assemble
from likely.models.function.model import function_model
from likely.regression.specification import Options, Specification, bounds_by_name, numbers_by_name
from likely.tables.sources import as_table
from likely.types import Executor

FamilyLike = str | Family | Definition | type[Family]


def announced(fit: Fit) -> Fit:
    if fit.status != "converged":
        warn(f"{fit.status}: {fit.message}")
    return fit


@checked
def fit(
    data: object,
    formula: str | None = None,
    family: FamilyLike = "normal",
    *,
    link: str | Mapping[str, str] | None = None,
    weights: object = None,
    weighting: str | None = None,
    reml: bool | None = None,
    priors: Mapping[str, object] | str | None = None,
    start: Mapping[str, float] | None = None,
    fixed: Mapping[str, float] | None = None,
    bounds: Mapping[str, tuple[float | None, float | None]] | None = None,
    missing: str = "drop",
    time: str | None = None,
    series: str | None = None,
    terms: Mapping[str, str] | None = None,
    quadrature: int | None = None,
) -> Fit:
    """Fit a model by maximum likelihood or, with `priors`, at the posterior's mode.

    Parameters
    ----------
    data
        A sample, or a table: pandas, Polars, PyArrow, Dask, a dict of columns, or a file's path.
    formula
        "y", or "y ~ terms" to drive the family's first parameter. The response may be
        `surv(time, event)` or `interval(lo, hi)`.
    family
        A name, or a family whose parameters are each left out (free), a number (fixed), "~ terms", an
        expression or a function.
    link
        A link's name for the first parameter, or names by parameter.
    weights
        A column's name or an array.
    weighting
        What the weights are: "frequency" (weight 2 equals a repeated row), "precision" (the row's variance is
        divided by it) or "sampling" (the row stands for that many of a population). Whole numbers are
        frequencies unless stated.
    reml
        Whether a normal model's variances allow for the coefficients that were estimated. By default only
        with random effects.
    priors, start, fixed, bounds
        By reported name. A name in an expression is a free parameter if it is in `start`.
    missing
        "drop" rows with missing values, with a warning, or "raise".
    time, series
        For `ARMA`, `GARCH` and `HiddenMarkov`: the column that puts the rows in order, and the one that
        marks separate series, which share the parameters.
    terms
        "~ terms" by free name of an expression. Its `start` is then the intercept's, on the link scale.
    quadrature
        The least number of nodes for each random effect; 1 is Laplace's method. By default the integral is
        accurate where the groupings allow it.
    """
    specification = Specification.checked(
        as_family(family),
        link,
        start,
        fixed,
        bounds,
        priors,
        weighting,
        reml,
        time,
        series,
        terms,
        quadrature,
    )
    return announced(with_default_errors(fit_data(Fit, data, formula, specification, weights, missing)))


@checked(options=WEIGHTED_OPTIONS, formula=FORMULA.or_none)
def fit_groups(
    data: object,
    formula: str,
    family: FamilyLike = "normal",
    *,
    by: str | Sequence[str],
    weights: object = None,
    missing: str = "drop",
    executor: Executor | None = None,
    **options: Any,
) -> GroupFits:
    """Fit the model to each group of the column or columns `by`, as one batch.

    The other arguments and `options` are those of `fit`, such as `link`, `weighting`, `priors`, `fixed` and
    `time`. Levels, and transforms such as `scale`, are those of the whole table. `executor` is a Dask client
    or a `concurrent.futures` executor.

        lk.fit_groups(lives, "hours", "weibull", by="batch").to_frame()
    """
    from likely.estimation.groups import fit_each

    table, names = as_table(data), [by] if isinstance(by, str) else list(by)
    model, frame = assemble(
        table, formula, Specification.checked(as_family(family), **options), weights, missing, names
    )
    return GroupFits.like(
        with_errors_by_group(fit_each(model, model.rows_of(frame), frame, table, names, executor))
    )


@checked(start=STARTS)
def maximize(
    loglik: Callable[..., Any],
    start: Mapping[str, np.ndarray],
    *,
    bounds: Mapping[str, tuple[float | None, float | None]] | None = None,
    grad: Callable[..., object] | None = None,
    nobs: float | None = None,
    priors: Mapping[str, object] | None = None,
    fixed: Mapping[str, float] | None = None,
) -> Fit:
    """Maximise any Python function of named parameters, which are numbers or arrays.

    Parameters
    ----------
    loglik
        `loglik(**params)` returns the log-likelihood, or one term for each observation.
    start
        A value for each parameter, by name.
    bounds
        (low, high) by name. The function is never called outside them.
    grad
        `grad(**params)` may give its derivatives, by name or in order.
    nobs
        AICc and BIC need it, unless the terms show it.
    priors, fixed
        As in `fit`.

    Examples
    --------
        lk.maximize(lambda p: 63 * np.log(p) + 37 * np.log(1 - p), {"p": 0.5}, bounds={"p": (0, 1)})
    """
    options = Options(fixed=numbers_by_name("fixed", fixed), bounds=bounds_by_name(bounds), priors=priors)
    model, function = function_model(loglik, grad, start, options, nobs)
    note = (
        "The derivatives come from differences." if grad is None else "The curvature comes from differences."
    )
    return announced(fit_source(Fit, Source(model, function), (note,)))
