"""Independent rows of one family: a sample, or an ordinary regression."""

from __future__ import annotations

from likely.families import Family
from likely.formula.plan import Plan
from likely.models.independent_rows import IndependentRows


class IndependentModel(IndependentRows):
    @classmethod
    def accepts(cls, family: Family, plan: Plan) -> bool:
        return True
