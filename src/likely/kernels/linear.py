"""The chain rule's linear algebra on a block of rows.

A design is a float64 array of shape (sets, columns, rows) with contiguous rows. `sets` is 1 where all
members share the design, or else the number of members.
"""

from __future__ import annotations

import numpy as np


def predictor(X: np.ndarray, coefficients: np.ndarray, compiled: bool = False) -> np.ndarray:
    """Each member's linear predictor, (members, rows), from coefficients of shape (members, columns)."""
    return coefficients @ X[0] if len(X) == 1 else (coefficients[:, None, :] @ X)[:, 0, :]


def project(X: np.ndarray, v: np.ndarray, compiled: bool = False) -> np.ndarray:
    """Each column's product with `v` of shape (members, rows), as (members, columns)."""
    return v @ X[0].T if len(X) == 1 else (X @ v[:, :, None])[:, :, 0]


def gram(X: np.ndarray, w: np.ndarray | None, Z: np.ndarray, compiled: bool = False) -> np.ndarray:
    """X diag(w) Z' for each member, as (members, columns of X, columns of Z)."""
    return (X if w is None else X * w[:, None, :]) @ Z.transpose(0, 2, 1)
