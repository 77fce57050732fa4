"""A finite mixture of normal vectors."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from likely.errors import LikelyError
from likely.families import Family
from likely.families.mixture import VectorMixture
from likely.formula.design_spec import DesignSpec
from likely.formula.plan import Plan
from likely.models.mixture.em import is_spurious
from likely.models.mixture.model import MixtureModel
from likely.models.mixture.vector_likelihood import NormalMixture
from likely.models.mixture.vector_starts import VectorStarts
from likely.models.normals import in_own_units, inverted
from likely.models.protocols import Estimate
from likely.regression.coordinates import Restrictions
from likely.regression.rare_levels import RareRows
from likely.regression.row_sum import RowObjective
from likely.regression.rows import Rows
from likely.regression.specification import MAIN, Specification
from likely.regression.standardised import Standardised
from likely.regression.starts import StartingPoint, StartRule
from likely.tables.spacing import evenly_spaced
from likely.tables.table import Table

MAX_PARAMETERS, MAX_TERMS = 1000, 40
# The EM trials run on no more rows than this.
_TRIAL_ROWS = 16_000
# A subsample is sure to have so many of the furthest rows for each column. Then the chance falls by rank.
_FURTHEST = 8


class VectorMixtureModel(MixtureModel):
    family: VectorMixture
    jointly_constrained = True  # a covariance is positive definite
    why_unbounded = (
        "From every start a component collapses onto a few rows, or onto rows that lie in one plane, as they "
        "do where a column is constant, has few values, or follows from the others. Fit fewer components, or "
        "leave that column out."
    )

    def __init__(
        self, specification: Specification, design_spec: DesignSpec, columns: Sequence[str] = ()
    ) -> None:
        family, remedy = specification.family, "Use fewer columns, components or terms."
        terms = len(design_spec.names(MAIN)) if MAIN in design_spec.layouts else 1
        if terms > MAX_TERMS:
            raise LikelyError(
                f"A mean in a Mixture of vectors has at most {MAX_TERMS} coefficients, not {terms:,}."
            )
        if (count := len(family.parameters) + len(family.main) * (terms - 1)) > MAX_PARAMETERS:
            raise LikelyError(
                f"A Mixture of vectors has at most {MAX_PARAMETERS:,} parameters, not {count:,}.", remedy
            )
        super().__init__(specification, design_spec, columns)

    @classmethod
    def accepts(cls, family: Family, plan: Plan) -> bool:
        return isinstance(family, VectorMixture)

    def standardised(self, rows: Rows, restrictions: Restrictions) -> Standardised:
        return in_own_units(super().standardised(rows, restrictions))

    def row_objective(self, rows: Rows, cells: int = 0, multiplier: float = 1.0) -> RowObjective:
        return NormalMixture(self, rows, cells, multiplier)

    def subsample(self, rows: Rows, size: int) -> Rows:
        """The furthest rows may be a small component, so they are not left to chance."""
        if rows.sets > 1:
            return super().subsample(rows, size)
        y = np.concatenate([rows.columns[f"y[{j}]"] for j in range(len(self.family.columns))])
        some, sure = y[:, evenly_spaced(rows.length, size)], _FURTHEST * len(y)
        y -= some.mean(axis=1, keepdims=True)
        distance = np.nan_to_num(np.einsum("dn,dn->n", inverted(np.cov(some))[0] @ y, y))
        count = min(sure * rows.length // size, rows.length - 1)
        furthest = np.argpartition(-distance, count)[:count]
        far = RareRows(
            furthest[np.argsort(-distance[furthest])], np.minimum(sure / (1 + np.arange(count)), 1.0)
        )
        return super().subsample(replace(rows, rare=RareRows.joined(filter(None, [rows.rare, far]))), size)

    def start_rule(self, rows: Rows, warm: bool = False) -> StartRule:
        some = rows if rows.length <= _TRIAL_ROWS else self.subsample(rows, _TRIAL_ROWS)
        return lambda _, known: VectorStarts(self.family, rows, some)(known, warm)

    def starts_beyond(self, standardised: Standardised, points: np.ndarray) -> Sequence[StartingPoint]:
        return ()

    def on_spike(self, theta: np.ndarray, observations: np.ndarray) -> np.ndarray:
        """Where the weights have terms, they are taken at the intercept."""
        free = {predictor.name: theta[:, predictor.entries.start] for predictor in self.predictors}
        values = {name: np.full(len(theta), np.mean(v)) for name, v in self.constants.items()} | free
        parts = self.family.split(dict.fromkeys(self.family.names, np.zeros(len(theta))) | values)
        cov = np.stack([self.family.components[0].whole(own)["cov"] for _, own in parts], axis=1)
        estimated = [bool(own.keys() - family.main) for family, own in self.family.split(free)]
        counts = (
            self.family.long_run_shares(dict.fromkeys(self.family.logits, 0.0) | values).T
            * observations[:, None]
        )
        return (is_spurious(cov, counts) & estimated).any(axis=1)

    def membership(self, estimate: Estimate, newdata: Table | None) -> np.ndarray:
        found = self.distributions(estimate, newdata, response=True)
        fitted = found.distribution(estimate.theta)
        assert isinstance(fitted, VectorMixture)
        return special.softmax(fitted.log_joint(found.rows.typical_values()[0]), axis=0).T
