"""What the kinds of model share in which one sum of squares may give every row's variance."""

from __future__ import annotations

import functools
from functools import cached_property

import numpy as np

from likely.errors import LikelyError
from likely.families.quasi import Quasi
from likely.formula.frame import Frame
from likely.models.protocols import Dispersion
from likely.models.regression_model import RegressionModel
from likely.regression.row_sum import centred_coefficients, predictor_inputs
from likely.regression.rows import Rows


class WithDispersion(RegressionModel):
    """A quasi family's dispersion is Pearson's, and it has no likelihood."""

    @cached_property
    def variance_parameter(self) -> Dispersion | None:
        family, stated = self.family, self.specification
        if not family.least_squares or family.precision is None or stated.priors:
            return None
        name, exponent = family.precision
        scale = next((p for p in self.predictors if p.name == name and p.design is None), None)
        mean = self.response_scale[family.main[0]]
        if scale is None or name in stated.bounds or scale.symbol in mean.symbols:
            return None
        return Dispersion(scale.entries.start, -1 / exponent)

    def dispersion(self, rows: Rows) -> Dispersion | None:
        found = None if rows.censored else self.variance_parameter
        if found is None or not isinstance(self.family, Quasi):
            return found
        return found._replace(pearson=functools.partial(self._pearson, rows, found.entry))

    @property
    def has_t_statistics(self) -> bool:
        linear = all(link.name == "identity" for link, _ in self.linked.values()) and not self.nonlinear
        return isinstance(self.family, Quasi) or (linear and not self.specification.bounds)

    @property
    def why_no_likelihood(self) -> str:
        if isinstance(self.family, Quasi):
            return f"{self.name} states a mean and a variance, and no likelihood"
        return super().why_no_likelihood

    def rows_of(self, frame: Frame) -> Rows:
        rows, is_quasi = super().rows_of(frame), isinstance(self.family, Quasi)
        if is_quasi and (
            self.design_spec.plan.random or self.dispersion(rows) is None or self.specification.reml
        ):
            raise LikelyError(
                f"{self.name} has one free `dispersion`, and takes no censoring, priors, "
                "random effects or REML.",
                "Use a family with a distribution, such as NegativeBinomial or BetaBinomial.",
            )
        return rows

    def _pearson(self, rows: Rows, entry: int, theta: np.ndarray) -> np.ndarray:
        """Of each set, with a dispersion of 1."""
        centred = centred_coefficients(self.predictors, rows.matrices, theta)
        centred[:, entry] = 0.0
        predictors = predictor_inputs(self.predictors, rows.matrices, centred)
        params = rows.known(self, predictors | self.unseen_given(rows, theta))
        squares = (rows.columns["y"] - self.family.expectation(**params)) ** 2
        variances = self.family.variance(**params)
        return rows.total(np.where(np.greater(variances, 0), squares / variances, 0.0))
