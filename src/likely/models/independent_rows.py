"""What the kinds of model share whose likelihood is a sum over independent rows."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import ClassVar

from likely.models.partitioned import PartitionedLikelihood, Partitions
from likely.models.protocols import Data, Dispersion, Likelihood
from likely.models.regression_model import RegressionModel
from likely.optimize import Space
from likely.regression.coordinates import Restrictions
from likely.regression.row_sum import RowObjective, RowSum
from likely.regression.rows import Rows
from likely.regression.subsample import subsample_of
from likely.regression.sufficient import condensed
from likely.symbolic import symbol


class IndependentRows(RegressionModel):
    """Its rows can be subsampled, resampled and split over partitions."""

    refusal = "The rows of this model depend on each other, so it gives no {purpose}."

    splits: ClassVar[bool] = True  # over the parts of a table

    def row_objective(self, rows: Rows, cells: int = 0, multiplier: float = 1.0) -> RowObjective:
        return RowSum(self, condensed(self.family, rows), cells, multiplier)

    def subsample(self, rows: Rows, size: int) -> Rows:
        return subsample_of(self, rows, size)

    def bind(self, data: Data, restrictions: Restrictions, cells: int = 0) -> Likelihood:
        if isinstance(data, Partitions):
            return PartitionedLikelihood(self, data, restrictions)
        return super().bind(data, restrictions, cells)

    def has_closed_form(self, rows: Rows) -> bool:
        stated = self.specification
        given = self.family.params or stated.start or stated.fixed or stated.bounds or stated.priors
        return self.family.closed_form and not (rows.censored or self.varies_by_row or given)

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
        return None if rows.censored else self.variance_parameter

    @property
    def has_t_statistics(self) -> bool:
        linear = all(link.name == "identity" for link, _ in self.linked.values()) and not self.nonlinear
        return linear and not self.specification.bounds

    def clear_of_spikes(self, space: Space) -> Space | None:
        if not self.family.spikes_below:
            return None
        lower, upper = space.box()
        lower = lower.copy()
        for name, least in self.family.spikes_below.items():
            if name in self.parameters.positions and name not in self.specification.bounds:
                parameter = self.parameters.named(name)
                lower[:, parameter.index] = parameter.link.forward(least)
        moving_end = self.family.slack(symbol("y"), **self.response_scale) is not None
        return replace(space, lower=lower, upper=upper, inequalities=space.inequalities or moving_end)
