"""Standard errors that hold when the model's distribution, or the independence of rows, does not."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from ..errors import LikelyError, warn
from .result import Result

Fitted = TypeVar("Fitted", bound=Result)


def robust(result: Fitted, cluster: Any = None) -> Fitted:
    """The sandwich of Huber and White. With G clusters, its middle is multiplied by G / (G - 1)."""
    result.require_model("robust errors")
    source = result.require_source("robust errors")
    rows = source.require_rows("robust errors")
    problem, solutions = source.solved
    if problem.prior is not None:
        raise LikelyError("Robust errors are for maximum likelihood: fit without priors.")
    only, directions = np.zeros(1, int), problem.stored_directions(solutions.spread[0])
    with np.errstate(all="ignore"):
        scores, weights, units = problem.stored.scores(
            problem.stored_point(solutions.point, only)[0], directions, rows
        )
    if cluster is None:
        middle, kind = (scores.T * weights) @ scores, "the distribution's form"
    else:
        codes = _clusters_of_units(source.clusters(cluster), units)
        totals = np.column_stack([np.bincount(codes, weights * column) for column in scores.T])
        if (count := len(totals)) < 2:
            raise LikelyError("Clustered errors need at least two clusters.")
        if count < 20:
            warn(f"With only {count} clusters, clustered errors tend to be too small.")
        middle = totals.T @ totals * (count / (count - 1))
        kind = f"dependence within {count:,} clusters" + (
            f" of `{cluster}`" if isinstance(cluster, str) else ""
        )
    values, axes = np.linalg.eigh(middle)
    widened = replace(
        result, root=solutions.root[0] @ (axes * np.sqrt(np.maximum(values, 0.0))), sandwich=kind
    )
    errors = np.array(result.errors)
    errors[result.free] = np.sqrt(widened.cov.diagonal())
    return replace(widened, errors=errors)


def _clusters_of_units(codes: np.ndarray, units: np.ndarray | None) -> np.ndarray:
    """Where scores belong to groups of rows, as with random intercepts, each must lie within one cluster."""
    if units is None:
        return codes
    of_unit = np.zeros(units.max() + 1, codes.dtype)
    of_unit[units] = codes
    if (of_unit[units] != codes).any():
        raise LikelyError("Each group of the random intercept must lie within one cluster.")
    return of_unit
