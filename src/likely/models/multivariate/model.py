"""Independent normal vectors."""

from __future__ import annotations

import numpy as np

from likely.families import Family, MultivariateNormal
from likely.families.vectors import NUDGE
from likely.formula.plan import Plan
from likely.models.independent_rows import IndependentRows
from likely.models.multivariate.likelihood import GaussianVectors
from likely.models.normals import in_own_units, triangle
from likely.models.protocols import Data, Likelihood
from likely.models.regression_model import RowLikelihood
from likely.optimize import Objective
from likely.regression.coordinates import Restrictions
from likely.regression.row_sum import RowObjective
from likely.regression.rows import Rows
from likely.regression.standardised import Standardised
from likely.regression.starts import StartingPoint


class _SampleLikelihood(RowLikelihood):
    """Its maximum is the sample's moments, which it needs anyway."""

    def starts(self, objective: Objective, warm: bool = False) -> list[StartingPoint]:
        assert isinstance(self.centred, GaussianVectors)
        n, mean, squares = (part[:, 0] for part in self.centred.sample_moments)
        a, b, _ = triangle(mean.shape[1])
        cov, level = (squares / n)[:, a, b], np.abs(mean[:, a, 0])
        # A constant column has no spread to be nudged by.
        variance = np.where(cov > (1e-15 * level) ** 2, cov, 1e-6 * np.where(level > 0, level, 1.0) ** 2)
        return [StartingPoint(np.c_[mean[..., 0], cov + (a == b) * NUDGE * variance])]

    def subsamples(self) -> list[Likelihood]:
        return []


class MultivariateModel(IndependentRows):
    jointly_constrained = True  # a covariance is positive definite

    @classmethod
    def accepts(cls, family: Family, plan: Plan) -> bool:
        return isinstance(family, MultivariateNormal)

    def standardised(self, rows: Rows, restrictions: Restrictions) -> Standardised:
        return in_own_units(super().standardised(rows, restrictions))

    def bind(self, data: Data, restrictions: Restrictions, cells: int = 0) -> Likelihood:
        if isinstance(data, Rows) and self.has_closed_form(data):
            return _SampleLikelihood(self, self.standardised(data, restrictions), cells)
        return super().bind(data, restrictions, cells)

    def row_objective(self, rows: Rows, cells: int = 0, multiplier: float = 1.0) -> RowObjective:
        return GaussianVectors(self, rows, cells, multiplier)
