"""A quasi-likelihood regression, whose dispersion comes from Pearson's statistic."""

from __future__ import annotations

from likely.families import Family
from likely.families.quasi import Quasi
from likely.formula.plan import Plan
from likely.models.independent_rows import IndependentRows


class QuasiModel(IndependentRows):
    splits = False  # Pearson's statistic needs another pass over the rows

    @classmethod
    def accepts(cls, family: Family, plan: Plan) -> bool:
        return isinstance(family, Quasi)
