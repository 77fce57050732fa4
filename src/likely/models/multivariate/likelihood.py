"""The multivariate normal likelihood. Its derivatives are matrix algebra, which scales where a graph of
one expression for each pair of entries of the covariance would not."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from likely.errors import LikelyError
from likely.families import MultivariateNormal
from likely.kernels import evaluate
from likely.optimize import FULL, Evaluation, Request, pick
from likely.regression.regression import Regression
from likely.regression.row_sum import Scores, predictor_inputs
from likely.regression.rows import Rows


class GaussianVectors:
    """Stands in for `RowSum`. All means share one design, or none."""

    kinked = differenced = False

    def __init__(self, model: Regression, rows: Rows, cells: int = 0, multiplier: float = 1.0) -> None:
        assert isinstance(model.family, MultivariateNormal)
        self.model, self.family, self.rows, self.multiplier = model, model.family, rows, multiplier
        self.cost = rows.length * len(self.family.main)
        entries = self.family.entries(self.family.components)["cov"]
        free = {predictor.name for predictor in model.predictors}
        self._means = [j for j, name in enumerate(self.family.main) if name in free]
        self._a, self._b = np.array([at for at, p in entries.items() if p.name in free], int).reshape(-1, 2).T

    def __call__(self, points: np.ndarray, members: np.ndarray, request: Request = FULL) -> Evaluation:
        count, rows, a, b, means = len(points), self.rows, self._a, self._b, self._means
        matrices = {key: matrix.block(members, slice(None)) for key, matrix in rows.matrices.items()}
        inputs = {name: pick(v, members) if v.ndim else v for name, v in rows.inputs(self.model).items()}
        inputs |= predictor_inputs(self.model.predictors, matrices, points)
        response_scale = {
            name: evaluate(e, {s: inputs[s] for s in e.symbols})
            for name, e in self.model.response_scale.items()
        }
        shape = (count, rows.length)
        r = np.stack(
            [
                np.broadcast_to(inputs[f"y[{j}]"] - response_scale[n], shape)
                for j, n in enumerate(self.family.main)
            ],
            1,
        )
        cov = self.family.whole(response_scale | dict.fromkeys(self.family.main, 0.0))["cov"].reshape(
            -1, *[r.shape[1]] * 2
        )
        precision, log_determinant = _inverse(np.broadcast_to(cov, (count, *cov.shape[1:])))
        w = np.broadcast_to(inputs.get("weight", 1.0), shape)
        n, z = w.sum(axis=1), precision @ r
        wz = z * w[:, None]
        value = -0.5 * (
            n * (r.shape[1] * math.log(2 * math.pi) + log_determinant) + (wz * r).sum(axis=(1, 2))
        )

        matrix = next(iter(matrices.values()), None)
        xx: Any = n[:, None, None] if matrix is None else matrix.gram(np.ascontiguousarray(w), matrix)
        xz = (
            wz.sum(axis=2)[..., None]
            if matrix is None
            else np.stack([matrix.project(v.copy()) for v in wz.swapaxes(0, 1)], 1)
        )
        zz, twice = wz @ z.mT, np.where(a == b, 0.5, 1.0)  # an entry off the diagonal stands in two places

        def paired(p: np.ndarray, q: np.ndarray) -> np.ndarray:
            return p[:, a][:, :, a] * q[:, b][:, :, b] + p[:, a][:, :, b] * q[:, b][:, :, a]

        width = len(means) * xx.shape[1]
        of_means = -np.einsum("sij,sab->siajb", precision[:, means][:, :, means], xx).reshape(
            count, width, width
        )
        of_cov = (
            n[:, None, None] * paired(precision, precision) - paired(precision, zz) - paired(zz, precision)
        )
        p, xz_t = precision[:, means, None, :], xz.mT[:, None]
        mixed = -((p[..., a] * xz_t[..., b] + p[..., b] * xz_t[..., a]) * twice).reshape(count, width, len(a))
        gradient = np.c_[
            xz[:, means].reshape(count, width), (zz - n[:, None, None] * precision)[:, a, b] * twice
        ]
        hessian = np.block([[of_means, mixed], [mixed.mT, of_cov * np.outer(twice, twice)]])
        return Evaluation(self.multiplier * value, self.multiplier * gradient, self.multiplier * hessian)

    def scores(self, point: np.ndarray, directions: np.ndarray, rows: Rows) -> Scores:
        if rows.length * len(point) ** 2 > 1e9:
            raise LikelyError("Robust errors for so large a multivariate normal model are not available.")
        # Each row is a set of its own.
        step = max(1, 2_000_000 // len(point) ** 2)
        parts = []
        for first in range(0, rows.length, step):
            positions = np.arange(first, min(first + step, rows.length))
            single = rows.gather(positions[:, None], centre=False).with_columns(
                len(positions), weight=np.ones((1, 1))
            )
            points = np.broadcast_to(point, (len(positions), len(point)))
            parts.append(GaussianVectors(self.model, single)(points, positions - first).gradient @ directions)
        return Scores(np.concatenate(parts), 1.0 if rows.weights is None else rows.weights[0])


def _inverse(cov: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The inverse and the log determinant, which is NaN unless `cov` is positive definite."""
    sd = np.sqrt(cov.diagonal(0, 1, 2))
    outer = sd[:, :, None] * sd[:, None, :]
    values, axes = np.linalg.eigh(np.nan_to_num(cov / outer, posinf=0.0, neginf=0.0))
    return (axes / values[:, None, :]) @ axes.mT / outer, (np.log(values) + 2 * np.log(sd)).sum(axis=1)
