"""A finite mixture, bare or inside combinators such as truncation."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from likely.errors import listed
from likely.families import Family, Mixture
from likely.formula.plan import Plan
from likely.models.abilities import Exchangeable
from likely.models.membership import RowMembership
from likely.models.mixture.components import LEAST_ROWS, split_and_merge
from likely.models.mixture.labels import MixtureLabels
from likely.regression.row_sum import RowObjective
from likely.regression.rows import Rows
from likely.regression.standardised import Standardised
from likely.regression.starts import StartingPoint
from likely.regression.subsample import by_rank

# About how many starts are searched from, which makes compiling pay so much sooner.
_STARTS = 10


class MixtureModel(RowMembership, Exchangeable):
    @classmethod
    def accepts(cls, family: Family, plan: Plan) -> bool:
        return isinstance(family.innermost, Mixture)

    @cached_property
    def labels(self) -> MixtureLabels | None:
        return MixtureLabels.of(self)

    def canonical(self, theta: np.ndarray) -> np.ndarray:
        theta = super().canonical(theta)
        return theta if self.labels is None else self.labels.in_order(theta)

    def row_objective(self, rows: Rows, cells: int = 0, multiplier: float = 1.0) -> RowObjective:
        return super().row_objective(rows, _STARTS * max(cells, rows.sets * rows.length), multiplier)

    def subsample(self, rows: Rows, size: int) -> Rows:
        is_plain = rows.sets == 1 and not rows.matrices and rows.columns.keys() <= {"y", "weight"}
        if not is_plain or self.family.support.discrete or self.family.support.atom:
            return super().subsample(rows, size)
        return by_rank(rows, size)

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

    def why_flat(self, names: Sequence[str]) -> str:
        return (
            f"Some components coincide, so the likelihood is flat along {listed(names)}, and the errors "
            "of those components mean little. Fit fewer components."
        )
