"""Independent normal vectors."""

from __future__ import annotations

from likely.families import Family, MultivariateNormal
from likely.formula.plan import Plan
from likely.models.independent_rows import IndependentRows
from likely.models.multivariate.likelihood import GaussianVectors
from likely.models.multivariate.sample import SampleLikelihood
from likely.models.normals import in_own_units
from likely.models.protocols import Data, Likelihood
from likely.regression.coordinates import Restrictions
from likely.regression.row_sum import RowObjective
from likely.regression.rows import Rows
from likely.regression.standardised import Standardised


class MultivariateModel(IndependentRows):
    jointly_constrained = True  # a covariance is positive definite

    @classmethod
    def accepts(cls, family: Family, plan: Plan) -> bool:
        return isinstance(family, MultivariateNormal)

    def standardised(self, rows: Rows, restrictions: Restrictions) -> Standardised:
        return in_own_units(super().standardised(rows, restrictions))

    def bind(self, data: Data, restrictions: Restrictions, cells: int = 0) -> Likelihood:
        if isinstance(data, Rows) and self.has_closed_form(data):
            return SampleLikelihood(self, self.standardised(data, restrictions), cells)
        return super().bind(data, restrictions, cells)

    def row_objective(self, rows: Rows, cells: int = 0, multiplier: float = 1.0) -> RowObjective:
        return GaussianVectors(self, rows, cells, multiplier)
