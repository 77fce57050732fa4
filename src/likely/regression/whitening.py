"""Orthonormal coordinates for a design's coefficients, and the rank that shows in them."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from likely.kernels import map_blocks, worth_compiling
from likely.regression.centred_design import Matrix
from likely.tables.spacing import evenly_spaced

# The share of a column's squared length that must be its own for products of columns to be trusted.
_OWN_SHARE = 1e-7
# A column is aliased when its own part is below these shares of its spread and of its size.
_ALIASED_SPREAD, _ALIASED_SIZE = 1e-10, 1e-14


@dataclass(frozen=True)
class Whitening:
    """Coefficients are `basis @ u`, where a unit step in u moves the predictor by 1 on average.

    The columns of `basis` for held and `aliased` coefficients are zero. Where one is aliased, that column
    of `null` is the change of coefficients that leaves the predictor as it is. Those of the centred columns
    are `centred @ u`.
    """

    basis: np.ndarray
    centred: np.ndarray
    aliased: np.ndarray
    null: np.ndarray | None = None


def conditioned_root(
    matrix: Matrix, weights: np.ndarray | None, exact: bool = False
) -> tuple[Matrix, np.ndarray]:
    """The matrix, orthogonalised if it must be, and a triangular root of its average row product."""
    n_rows = matrix.dense.shape[2]
    some = max(2048, 12 * matrix.size)
    if n_rows > 4 * some and not matrix.factors and not exact:
        # Columns that are independent on some rows are so on all, and any rough root serves.
        positions = evenly_spaced(n_rows, some)
        root = _cholesky(
            matrix.block(slice(None), positions), None if weights is None else weights[:, positions]
        )
        if root is not None:
            return matrix, root
    if (root := _cholesky(matrix, weights)) is not None:
        return matrix, root
    if _cholesky(Matrix(matrix.dense, matrix.dense_at, (), matrix.mixing, matrix.intercept), None) is None:
        matrix = matrix.orthogonalised()
    products = _average_product(matrix, weights)
    lengths = np.sqrt(products.diagonal(0, 1, 2))
    divisor = np.where(lengths > 0, lengths, 1.0)
    values, axes = np.linalg.eigh(products / divisor[:, :, None] / divisor[:, None, :])
    root = np.sqrt(np.where(values > 1e-13 * values[:, -1:], values, 0.0))[:, :, None] * axes.mT
    return matrix, triangular(root * lengths[:, None, :])


def triangular(columns: np.ndarray) -> np.ndarray:
    """Upper triangular columns with the same products as these."""
    return np.asarray(np.linalg.qr(columns, mode="r"))


def _average_product(matrix: Matrix, weights: np.ndarray | None) -> np.ndarray:
    n_rows = matrix.dense.shape[2]
    step = n_rows if matrix.factors else 16384
    compiled = worth_compiling(n_rows * (1 if weights is None else len(weights)))

    def product(first: int) -> np.ndarray:
        rows = slice(first, first + step)
        block = matrix.block(slice(None), rows)
        return block.gram(None if weights is None else weights[:, rows], block, compiled)

    total = n_rows if weights is None else np.maximum(weights.sum(axis=1), 1e-300)[:, None, None]
    return sum(map_blocks(product, range(0, n_rows, step))) / total


def _cholesky(matrix: Matrix, weights: np.ndarray | None) -> np.ndarray | None:
    products = _average_product(matrix, weights)
    try:
        root = np.linalg.cholesky(products).mT
    except np.linalg.LinAlgError:
        return None
    return root if (root.diagonal(0, 1, 2) ** 2 > _OWN_SHARE * products.diagonal(0, 1, 2)).all() else None


def whiten(
    matrix: Matrix, columns: np.ndarray, is_fixed: np.ndarray, apart: np.ndarray, covered: np.ndarray
) -> Whitening:
    """A prior identifies the coefficients that it has `covered`, so only the others can be aliased."""
    bare = _gram_schmidt(matrix, columns, is_fixed | covered, apart, keep=False)
    if not covered.any():
        return bare
    kept = _gram_schmidt(matrix, columns, is_fixed | bare.aliased, apart, keep=True)
    return replace(bare, basis=kept.basis, centred=kept.centred)


def _gram_schmidt(
    matrix: Matrix, columns: np.ndarray, is_fixed: np.ndarray, apart: np.ndarray, keep: bool
) -> Whitening:
    """Gram-Schmidt in the order written, so that the later of two aliased columns is the one dropped.

    `columns` is triangular, and its columns have the same average products as the design's own. A
    coefficient that is `apart` (bounded, or under a lasso) stays a multiple of one coordinate. With
    `keep`, aliased columns stay in, as a prior identifies them.
    """
    size = np.linalg.norm(columns, axis=1)
    variation = np.linalg.norm(columns[:, 1:], axis=1) if matrix.intercept else size
    tolerance = _ALIASED_SPREAD * variation + _ALIASED_SIZE * size
    if matrix.orthogonal and matrix.tame:
        # A column that is constant on the rows with weight still has the rounding of all rows.
        of_all_rows = np.linalg.norm(matrix.mixing[:, matrix.dense_at[int(matrix.intercept) :]], axis=1)
        tolerance = tolerance + _ALIASED_SPREAD * of_all_rows
    if not is_fixed.any() and not apart.any() and (np.abs(columns.diagonal(0, 1, 2)) > tolerance).all():
        inverse = np.linalg.inv(columns)
        return Whitening(inverse, matrix.mixing @ inverse, np.zeros_like(is_fixed))

    count, width = max(len(columns), len(is_fixed)), matrix.size
    typical = np.where(variation > _ALIASED_SIZE * size, variation, np.where(size > 0, size, 1.0))
    done, basis = np.zeros((2, count, width, width))  # by row: orthonormal columns, and their coefficients
    null, aliased = np.zeros((count, width, width)), np.zeros((count, width), bool)
    for j in np.argsort(apart, kind="stable"):
        if is_fixed[:, j].all():
            continue
        reach = width if apart[j] else j
        own, coefficients = np.broadcast_to(columns[:, :, j], (count, width)), np.eye(1, width, j)
        for _ in range(2):  # once more removes what rounding left
            overlap = np.vecdot(done[:, :reach], own[:, None, :])[:, None, :]
            own = own - (overlap @ done[:, :reach])[:, 0]
            coefficients = coefficients - (overlap @ basis[:, :reach])[:, 0]
        length = np.linalg.norm(own, axis=1)
        dependent = (length <= tolerance[:, j]) & ~is_fixed[:, j]
        scale = np.where(dependent, keep / typical[:, j], ~is_fixed[:, j] / np.maximum(length, 1e-300))
        basis[:, j] = coefficients * scale[:, None]
        if not apart[j]:
            done[:, j] = own * (scale * ~dependent)[:, None]
        if not keep:
            aliased[:, j], null[:, j] = dependent, coefficients * (dependent / typical[:, j])[:, None]
    return Whitening(basis.mT, matrix.mixing @ basis.mT, aliased, null.mT if aliased.any() else None)
