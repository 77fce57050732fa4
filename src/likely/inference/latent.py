"""What a fit learns of things unseen: groups' effects, a series' last variances, mixture membership."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..errors import LikelyError
from ..families import GARCH, Mixture
from ..kernels import evaluate
from ..model import Model, Rows
from ..model.components import membership_expressions
from ..model.marginal import Marginal
from ..model.row_sum import stored_coefficients


def latent_state(
    model: Model, rows: Rows, theta: np.ndarray, root: np.ndarray
) -> tuple[dict[str, np.ndarray], tuple[str, ...]]:
    """What predictions need beyond theta, and notes for the summary."""
    if model.random is None and not isinstance(model.family, GARCH):
        return {}, ()
    point = stored_coefficients(model.slots, rows.matrices, theta[None])[0]
    if isinstance(model.family, GARCH):
        from ..model.series import Series  # it alone needs scipy.linalg

        family, state = model.family, Series(model, rows).state(point)
        note = _persistence_note(family, state.params, model, root)
        past = {"squares": (state.errors**2, family.p), "variances": (state.variances, family.q)}
        padded = {
            name: np.r_[np.full(lags, state.start), values][len(values) :]
            for name, (values, lags) in past.items()
        }
        return padded, (note,)
    codes, _, mode, spread, pull = Marginal(model, rows).by_group(point)
    size, count = len(theta), len(model.record.random_levels)
    found = {
        "effects": np.full(count, np.nan),
        "spreads": np.full(count, np.nan),
        "pulls": np.zeros((count, size)),
    }
    found["effects"][codes], found["spreads"][codes] = mode, spread
    found["pulls"][codes] = pull @ stored_coefficients(model.slots, rows.matrices, np.eye(size)).T
    return found, ()


def _persistence_note(family: GARCH, params: Mapping[str, Any], model: Model, root: np.ndarray) -> str:
    lags = np.array(
        [p.index for p in model.parameters.reported if p.name in (*family.alphas, *family.betas)], int
    )
    persistence, error = family.persistence(params), np.linalg.norm(root[lags].sum(axis=0))
    opening = f"The persistence, the sum of alpha and beta, is {persistence:.4f}"
    if abs(persistence - 1) < 2 * error:
        return f"{opening}, within two errors of 1: the data do not say whether the variance is stationary."
    if persistence >= 1:
        return f"{opening}: the variance is not stationary, and long forecasts grow without limit."
    volatility = np.sqrt(params["omega"] / (1 - persistence))
    return f"{opening}: the variance is stationary, with a long-run volatility of {volatility:.4g}."


def membership(model: Model, rows: Rows, slots: dict[str, Any]) -> np.ndarray:
    """The chance that each row came from each component, given its response: (rows, components)."""
    if not isinstance(model.family, Mixture):
        raise LikelyError("Only a Mixture has components to belong to.")
    inputs = rows.inputs(model) | slots
    chances = membership_expressions(model, model.family, rows.columns)
    return np.column_stack([evaluate(chance, inputs)[0] for chance in chances])
