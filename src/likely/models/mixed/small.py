"""Small matrices for very many groups. The matrix axes come first, so that each step is one long loop."""

from __future__ import annotations

import numpy as np


def times(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """(a, b, ...) times (b, ...). The vectors may have more axes after their first, such as columns."""
    if matrices.shape[:2] == (1, 1):
        return matrices[0, 0] * vectors
    return np.einsum("ij...,j...->i...", matrices, vectors)


def transposed(matrices: np.ndarray) -> np.ndarray:
    return matrices.swapaxes(0, 1)


def outer_sums(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """From (a, members, groups) and (b, members, groups), the products summed over groups: (members, a,
    b)."""
    return left.swapaxes(0, 1) @ right.transpose(1, 2, 0)


def plus_identity(matrices: np.ndarray) -> np.ndarray:
    """In place."""
    for i in range(len(matrices)):
        matrices[i, i] += 1.0
    return matrices


def inverse_root(matrices: np.ndarray) -> np.ndarray:
    """The inverse of the lower Cholesky factor. It has NaN where a matrix is not positive definite."""
    root = np.zeros(matrices.shape)
    root[0, 0] = 1 / np.sqrt(matrices[0, 0])
    for i in range(1, len(matrices)):
        row = times(root[:i, :i], matrices[:i, i])
        root[i, i] = pivot = 1 / np.sqrt(matrices[i, i] - (row * row).sum(axis=0))
        root[i, :i] = times(transposed(root[:i, :i]), row) * -pivot
    return root


def log_determinant(triangular: np.ndarray) -> np.ndarray:
    return np.log(triangular.diagonal()).sum(axis=-1)
