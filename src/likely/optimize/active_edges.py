"""The constraints that hold at a maximum where rows are on the edges of their ranges."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from likely.optimize import tolerances as tol
from likely.optimize.objective import apply, quadratic_forms
from likely.optimize.probes import Neighbourhood
from likely.optimize.solver import with_and_without_barrier
from likely.optimize.state import SearchEnd


@dataclass(frozen=True)
class ActiveEdges:
    """`along` has the derivatives of the objective along the edges, and those of a plain peak across them.

    The non-zero columns of `normals` point across, and `information` is the objective's own. `pressure` is
    the outer product of the slope with which each row presses on its edge, summed. All are in units.
    """

    along: SearchEnd
    normals: np.ndarray
    information: np.ndarray
    pressure: np.ndarray

    @classmethod
    def of(cls, around: Neighbourhood) -> ActiveEdges:
        """The barrier is stiff across the edges, and nowhere else."""
        ended, free = around.ended, ~around.ended.active
        barred, plain = with_and_without_barrier(around.objective, ended.point, around.members)
        squares = ended.scale[:, :, None] * ended.scale[:, None, :]
        information = -plain.hessian * squares
        of_barrier = (plain.hessian - barred.hessian) * squares * free[:, :, None] * free[:, None, :]
        stiffness, axes = np.linalg.eigh(np.nan_to_num(of_barrier))
        own = np.abs(quadratic_forms(information, axes))
        resolved = np.abs(stiffness) > tol.SINGULAR * stiffness[:, -1:]
        across = resolved & (stiffness > np.maximum(tol.EDGE_SHARE * own, tol.EDGE_CURVATURE))
        normals = axes * across[:, None, :]
        onto_normals = normals @ normals.mT
        onto_edges = np.eye(axes.shape[1]) - onto_normals
        # What is left of the barrier's curvature is that of the edges themselves.
        bent = resolved & ~across & (np.abs(stiffness) > tol.EDGE_CURVATURE)
        of_edges = (axes * (stiffness * bent)[:, None, :]) @ axes.mT
        reduced = onto_edges @ information @ onto_edges + of_edges
        reduced += onto_normals * around.space.observations[:, None, None]
        gradient = apply(onto_edges, barred.gradient * ended.scale) / ended.scale
        return cls(
            replace(ended, gradient=gradient, hessian=-reduced / squares),
            normals,
            information,
            tol.BARRIER_WEIGHTS[-1] * of_barrier,
        )

    def split(self, cov_factor: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A covariance factor along the edges alone, and how the maximum would move if a row left its
        edge."""
        scale = self.along.scale[:, :, None]
        along = cov_factor / scale - self.normals @ (self.normals.mT @ (cov_factor / scale))
        leaving = self.normals - along @ (along.mT @ self.information @ self.normals)
        # So far that the objective falls by about 1, whatever the units.
        falls, axes = np.linalg.eigh(np.nan_to_num(leaving.mT @ (self.information + self.pressure) @ leaving))
        counted = np.abs(falls) > tol.SINGULAR * np.abs(falls).max(axis=1, keepdims=True)
        leaving = leaving @ (axes * np.where(counted, np.abs(falls) ** -0.5, 0.0)[:, None, :])
        return along * scale, leaving * scale
