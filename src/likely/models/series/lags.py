"""Polynomials in the lag: their names, and the region in which they are stable.

The coefficients c stand for 1 + c[1] z + c[2] z^2 + ..., so those of an autoregression are minus its `ar`.
"""

from __future__ import annotations

import numbers
from collections.abc import Mapping, Sequence
from typing import TypeGuard

import numpy as np

from likely.errors import LikelyError
from likely.optimize.inequalities import Inequality
from likely.regression.regression import Regression

# Halvings of the way from a start's free coefficients to zero, in search of a stable polynomial.
_RETREATS = 8
# Keeps least squares solvable on a series that is short, or that a smaller model fits exactly.
_RIDGE = 1e-10
# A double root on the unit circle is computed this far from it.
ON_THE_CIRCLE = 1e-7


def is_order(value: object, least: int, most: int) -> bool:
    return isinstance(value, numbers.Real) and value in range(least, most + 1)


def is_list(value: object) -> TypeGuard[Sequence[object]]:
    return isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim > 0)


def numbered(name: str, count: int) -> tuple[str, ...]:
    return tuple(f"{name}[{lag}]" for lag in range(1, count + 1))


def by_lag(given: Mapping[str, object], lists: Mapping[str, Sequence[str]]) -> dict[str, object]:
    """With each of these lists, such as `ar=[0.5, 0.2]`, as its entries by name. None leaves one free."""
    entries = dict(given)
    for whole, names in lists.items():
        if (values := entries.pop(whole, None)) is not None:
            listing = list(values) if is_list(values) else [values]
            if len(listing) != len(names):
                raise LikelyError(f"`{whole}` needs one number for each of its {len(names)} lags, in a list.")
            entries |= dict(zip(names, listing))
    return entries


def as_lists(given: Mapping[str, object], lists: Mapping[str, Sequence[str]]) -> dict[str, object]:
    """The reverse of `by_lag`."""
    entries = dict(given)
    for whole, names in lists.items():
        if whole not in names and any(name in entries for name in names):
            entries[whole] = [entries.pop(name, None) for name in names]
    return entries


def lagged(values: np.ndarray, order: int) -> np.ndarray:
    """From (sets, steps) to (sets, lags, steps), with 0 before the first step."""
    padded = np.pad(values, ((0, 0), (order, 0)))
    return np.lib.stride_tricks.sliding_window_view(padded, values.shape[1], axis=1)[:, :order][
        :, ::-1
    ].copy()


def regressed(values: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients and residuals of least squares, for values of about size 1."""
    products = columns @ columns.mT + _RIDGE * values.shape[1] * np.eye(columns.shape[1])
    coefficients = np.linalg.solve(products, columns @ values[..., None])
    return coefficients[..., 0], values - (coefficients.mT @ columns)[:, 0]


def radius(coefficients: np.ndarray) -> np.ndarray:
    """The size of the largest inverse root of each of a batch of polynomials. Below 1 it is stable."""
    count, order = coefficients.shape
    companion = np.tile(np.eye(order, k=-1), (count, 1, 1))
    companion[:, :1] = -np.nan_to_num(coefficients)[:, None]
    return np.abs(np.linalg.eigvals(companion)).max(axis=1, initial=0.0)


def within(coefficients: np.ndarray, most: float) -> np.ndarray:
    """With all roots moved alike, where that is needed to bring the `radius` down to `most`."""
    shrink = most / np.maximum(radius(coefficients), most)
    return np.nan_to_num(coefficients) * shrink[:, None] ** np.arange(1, coefficients.shape[1] + 1)


def stable_beside(coefficients: np.ndarray, known: np.ndarray) -> np.ndarray:
    """With those that are `known` (NaN where free) put in, and the others drawn in while that is unstable."""
    if np.isnan(known).all():
        return coefficients
    found = np.where(np.isnan(known), coefficients, known)
    for _ in range(_RETREATS):
        found = np.where(np.isnan(known) & (radius(found) >= 1)[:, None], found / 2, found)
    return found


def stability(model: Regression, names: Sequence[str], sign: float) -> list[Inequality]:
    """The condition of Schur and Cohn on the coefficients `sign` times these parameters, if any is free."""
    order, free = len(names), {p.name: p.entries.start for p in model.predictors if p.name in names}
    if not free:
        return []
    rising = np.array([np.eye(order, k=-lag) for lag in range(order + 1)])
    products = rising[:, None] @ rising.mT - rising[::-1, None] @ rising[::-1].mT
    products = (products + products.swapaxes(0, 1)) / 2
    held = np.array([1.0, *(0.0 if name in free else sign * model.fixed[name] for name in names)])
    lags = [1 + names.index(name) for name in free]
    with_held = np.tensordot(held, products, 1)
    constant, linear = np.tensordot(held, with_held, 1), 2 * sign * with_held[lags]
    return [Inequality(np.array(list(free.values())), constant, linear, products[np.ix_(lags, lags)])]
