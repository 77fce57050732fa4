"""What the kinds of model share whose likelihood is a sum over independent rows."""

from __future__ import annotations

from dataclasses import replace
from typing import ClassVar

from likely.models.dispersion import WithDispersion
from likely.models.partitioned import PartitionedLikelihood, Partitions
from likely.models.protocols import Data, Likelihood
from likely.optimize import Space
from likely.regression.coordinates import Restrictions
from likely.regression.row_sum import RowObjective, RowSum
from likely.regression.rows import Rows
from likely.regression.subsample import subsample_of
from likely.regression.sufficient import condensed
from likely.symbolic import symbol


class IndependentRows(WithDispersion):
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
