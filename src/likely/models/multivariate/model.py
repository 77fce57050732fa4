"""Independent normal vectors."""

from __future__ import annotations

from likely.families import Family, MultivariateNormal
from likely.formula.plan import Plan
from likely.models.independent_rows import IndependentRows
from likely.models.multivariate.likelihood import GaussianVectors
from likely.regression.row_sum import RowObjective
from likely.regression.rows import Rows


class MultivariateModel(IndependentRows):
    jointly_constrained = True  # a covariance is positive definite

    @classmethod
    def accepts(cls, family: Family, plan: Plan) -> bool:
        return isinstance(family, MultivariateNormal)

    def row_objective(self, rows: Rows, cells: int = 0, multiplier: float = 1.0) -> RowObjective:
        return GaussianVectors(self, rows, cells, multiplier)
