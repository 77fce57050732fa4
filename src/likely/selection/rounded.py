"""Continuous families fitted to whole numbers as rounded measurements, so that they can meet count families.

The likelihood of y is then P(y - 1/2 < Y <= y + 1/2): a probability, as a count's is.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from likely.estimation.result import Result
from likely.families import Pareto, Uniform
from likely.formula.frame import Frame
from likely.formula.sides import parse_formula
from likely.models.regression_model import RegressionModel
from likely.regression.distributions import RowDistributions
from likely.regression.rows import Rows
from likely.regression.specification import Specification
from likely.syntax.tokens import quote

# A density stands for those probabilities if it changes the log-likelihood by less than this, row by row.
_UNSEEN = 2e-3
# An end of the support stays this far inside the cell of the extreme value, where its likelihood is smooth.
_INSIDE = 1e-6


class Rounded(NamedTuple):
    """The arguments of a fit. `data` is None for the caller's own table, with its own weights."""

    formula: str
    specification: Specification
    data: dict[str, np.ndarray] | None = None
    weights: str | None = None


def are_counts(frame: Frame) -> bool:
    """Whether the responses are whole numbers from 0 up. Censored ones are times, however rounded."""
    response = frame.response
    if response is None or response.lower is not None or response.upper is not None:
        return False
    values = response.values
    return not (values[:100] % 1).any() and values.min() >= 0 and not (values % 1).any()


def rounding_is_unseen(fit: Result, frame: Frame) -> bool:
    """Whether a fit by the density is, within `_UNSEEN`, the fit to rounded values: by Simpson's rule."""
    if not fit.usable or not isinstance(fit.model, RegressionModel) or frame.response is None:
        return False
    if fit.rows is None:  # for a table in parts, the frame is a weighted sample
        distributions = RowDistributions(fit.model, Rows.of(fit.model, frame), (frame.n_rows,))
    else:
        distributions = fit.distributions(None, "ranking")
    fitted = distributions.distribution(fit.theta)
    with np.errstate(all="ignore"):
        below, middle, above = fitted.logpdf(frame.response.values + np.array([[-0.5], [0.0], [0.5]]))
        changes = np.abs(np.expm1(below - middle) + np.expm1(above - middle)) / 6
    return bool(np.sum(changes if frame.weights is None else changes * frame.weights) < _UNSEEN)


def as_rounded(model: RegressionModel, frame: Frame, in_memory: bool) -> Rounded:
    """A sample with many ties is tallied: the probability of a cell can cost a thousand densities."""
    assert frame.response is not None
    values, name = frame.response.values, frame.response.name
    specification = replace(model.specification, bounds=_edges(model, values))
    if in_memory and not model.varies_by_row and not frame.designs and "`" not in name:
        distinct, codes = np.unique(values, return_inverse=True)
        if len(distinct) <= len(values) / 2:
            weights = "frequency" if name != "frequency" else "rows"
            tally = {name: distinct, weights: np.bincount(codes, frame.weights)}
            return Rounded(_cells(quote(name)), specification, tally, weights)
    if model.design_spec.formula is None:
        return Rounded(_cells(quote(name)), specification)
    response, terms = parse_formula(model.design_spec.formula)
    return Rounded(_cells(response) + ("" if terms is None else f" ~ {terms}"), specification)


def _cells(response: str) -> str:
    return f"interval({response} - 0.5, {response} + 0.5)"


def _edges(model: RegressionModel, values: np.ndarray) -> dict[str, tuple[float, float]]:
    extremes = {"lower": float(values.min()), "upper": float(values.max())}
    free = [predictor.parameter for predictor in model.predictors if predictor.parameter]
    # Other families with such an end, as a threshold, have densities that can fade out before it.
    ends = {p.name: extremes[p.edge] for p in free if p.edge and isinstance(model.family, Pareto | Uniform)}
    return {name: (end - 0.5 + _INSIDE, end + 0.5 - _INSIDE) for name, end in ends.items()}
