"""The chain rule's linear algebra on a block of rows.

A design is a float64 array of shape (sets, columns, rows) with contiguous rows. `sets` is 1 where all
members share the design, or else the number of members.
"""

from __future__ import annotations

import functools

import numpy as np

from likely.kernels.machine import has_wide_registers

# Below this many multiplications, the plainest way is the quickest.
SMALL = 50_000
# BLAS is slow on up to `NARROW` columns. With wide registers, tiles beat it up to `WIDE`.
NARROW, WIDE = 48, 256


def predictor(X: np.ndarray, coefficients: np.ndarray, compiled: bool = False) -> np.ndarray:
    """Each member's linear predictor, (members, rows), from coefficients of shape (members, columns)."""
    return coefficients @ X[0] if len(X) == 1 else (coefficients[:, None, :] @ X)[:, 0, :]


def project(X: np.ndarray, v: np.ndarray, compiled: bool = False) -> np.ndarray:
    """Each column's product with `v` of shape (members, rows), as (members, columns)."""
    return v @ X[0].T if len(X) == 1 else (X @ v[:, :, None])[:, :, 0]


def gram(X: np.ndarray, w: np.ndarray | None, Z: np.ndarray, compiled: bool = False) -> np.ndarray:
    """X diag(w) Z' as (members, columns of X, columns of Z). Pass X itself as Z where they are equal."""
    (_, down, rows), across = X.shape, Z.shape[1]
    members, widest = max(len(X), len(Z), 0 if w is None else len(w)), max(down, across)
    if members * down * across * rows >= SMALL:
        if w is not None and len(X) == len(Z) == 1 and widest <= NARROW and members >= 2 * widest + 4:
            return _gram_of_shared(X[0], w, Z[0], Z is X)
        if compiled and rows >= 8 and widest <= WIDE:
            from likely.kernels.tiled import has_tiles, tiled_gram

            if has_tiles() and (widest <= NARROW or has_wide_registers()):
                return tiled_gram(X, np.ones((1, rows)) if w is None else w, Z, members)
        if w is not None and Z is X and widest > NARROW:
            return np.array([_gram_of_wide(X[k % len(X)], w[k % len(w)]) for k in range(members)])
    return (X if w is None else X * w[:, None, :]) @ Z.transpose(0, 2, 1)


@functools.lru_cache(maxsize=64)
def _pairs(down: int, across: int, symmetric: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct pairs of columns, and the pair that gives each entry of the result."""
    i, j = np.indices((down, across))
    codes = np.maximum(i, j) * across + np.minimum(i, j) if symmetric else i * across + j
    distinct, places = np.unique(codes, return_inverse=True)
    return distinct // across, distinct % across, places


def _gram_of_shared(X: np.ndarray, w: np.ndarray, Z: np.ndarray, symmetric: bool) -> np.ndarray:
    """With the products of the columns in hand, all members together are one matrix product."""
    left, right, places = _pairs(len(X), len(Z), symmetric)
    products = X[left]
    products *= Z[right]
    return (w @ products.T).take(places, axis=1)


def _gram_of_wide(X: np.ndarray, w: np.ndarray) -> np.ndarray:
    """BLAS computes A A' in half the time, and weights of one sign can be put in that form."""
    for sign in (1.0, -1.0):
        if (sign * w >= 0).all():
            scaled = X * np.sqrt(sign * w)
            return sign * (scaled @ scaled.T)
    return (X * w) @ X.T
