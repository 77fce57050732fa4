"""A finite mixture, bare or inside combinators such as truncation."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from likely.errors import LikelyError, listed
from likely.families import Family, Mixture
from likely.formula.plan import Plan
from likely.kernels import evaluate
from likely.models.abilities import Exchangeable, Membership
from likely.models.independent_rows import IndependentRows
from likely.models.mixture.components import LEAST_ROWS, membership_expressions, split_and_merge
from likely.models.mixture.labels import MixtureLabels
from likely.models.protocols import Estimate
from likely.regression.distributions import RowDistributions
from likely.regression.standardised import Standardised
from likely.regression.starts import StartingPoint
from likely.tables.table import Table


class MixtureModel(IndependentRows, Membership, Exchangeable):
    @classmethod
    def accepts(cls, family: Family, plan: Plan) -> bool:
        return isinstance(family.innermost, Mixture)

    @cached_property
    def labels(self) -> MixtureLabels | None:
        return MixtureLabels.of(self)

    def canonical(self, theta: np.ndarray) -> np.ndarray:
        theta = super().canonical(theta)
        return theta if self.labels is None else self.labels.in_order(theta)

    def starts_beyond(self, standardised: Standardised, points: np.ndarray) -> Sequence[StartingPoint]:
        return split_and_merge(standardised, self.family, points) if isinstance(self.family, Mixture) else ()

    def is_resolved_by(self, length: int, theta: np.ndarray) -> np.ndarray | bool:
        """A component that is too small for a subsample to show may have a better place, which it hides
        too."""
        positions = self.parameters.positions
        shares = (
            [positions[name] for name in self.family.shares.names if name in positions]
            if self.family.shares
            else []
        )
        return self.parameters.values(theta)[:, shares].min(axis=1, initial=1.0) * length >= LEAST_ROWS

    def membership(self, estimate: Estimate, newdata: Table | None) -> np.ndarray:
        if not isinstance(self.family, Mixture):
            raise LikelyError(Membership.refusal)
        rows, theta = self.distributions(estimate, newdata, response=True).rows, estimate.theta
        inputs = rows.inputs(self) | RowDistributions(self, rows, (rows.length,)).predictors(theta[None])
        chances = membership_expressions(self, self.family, rows.columns)
        return np.column_stack([evaluate(chance, inputs)[0] for chance in chances])

    def why_flat(self, names: Sequence[str]) -> str:
        return (
            f"Some components coincide, so the likelihood is flat along {listed(names)}, and the errors "
            "of those components mean little. Fit fewer components."
        )
