"""A quasi-likelihood regression, whose dispersion comes from Pearson's statistic."""

from __future__ import annotations

import functools

import numpy as np

from likely.errors import LikelyError
from likely.families import Family
from likely.families.quasi import Quasi
from likely.formula.frame import Frame
from likely.formula.plan import Plan
from likely.models.independent_rows import IndependentRows
from likely.models.protocols import Dispersion
from likely.regression.row_sum import centred_coefficients, predictor_inputs
from likely.regression.rows import Rows


class QuasiModel(IndependentRows):
    splits = False
    has_t_statistics = True

    @classmethod
    def accepts(cls, family: Family, plan: Plan) -> bool:
        return isinstance(family, Quasi)

    @property
    def why_no_likelihood(self) -> str:
        return f"{self.name} states a mean and a variance, and no likelihood"

    def rows_of(self, frame: Frame) -> Rows:
        rows, stated = super().rows_of(frame), self.specification
        if self.design_spec.plan.random or self.dispersion(rows) is None or stated.reml:
            raise LikelyError(
                f"{self.name} has one free `dispersion`, and takes no censoring, priors, random effects or "
                "REML.",
                "Use a family with a distribution, such as NegativeBinomial or BetaBinomial.",
            )
        return rows

    def dispersion(self, rows: Rows) -> Dispersion | None:
        found = super().dispersion(rows)
        return found and found._replace(pearson=functools.partial(self._pearson, rows, found.entry))

    def _pearson(self, rows: Rows, entry: int, theta: np.ndarray) -> np.ndarray:
        """Of each set, with a dispersion of 1."""
        centred = centred_coefficients(self.predictors, rows.matrices, theta)
        centred[:, entry] = 0.0
        params = rows.known(self, predictor_inputs(self.predictors, rows.matrices, centred))
        squares = (rows.columns["y"] - self.family.expectation(**params)) ** 2
        variances = self.family.variance(**params)
        return rows.total(np.where(np.greater(variances, 0), squares / variances, 0.0))
