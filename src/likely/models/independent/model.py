"""Independent rows of one family: a sample, or an ordinary regression."""

from __future__ import annotations

from likely.families import Family
from likely.formula.plan import Plan
from likely.models.membership import RowMembership


class IndependentModel(RowMembership):
    @classmethod
    def accepts(cls, family: Family, plan: Plan) -> bool:
        return True
