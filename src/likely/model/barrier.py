"""Maxima where a parameter reaches the end of its range in some row, as an identity or a log link allows.

Newton's method stops dead at such a cliff. A logarithmic barrier that shrinks to nothing slides along it.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from ..symbolic import Expr, ops, symbol
from .problem import Problem
from .row_sum import RowSum
from .search import Search
from .solutions import Solutions, Status, Trouble, conclude
from .starts import Candidate


class _Barred(RowSum):
    def smoothed(self) -> Expr:
        # It shrinks more slowly than a kink's rounding, as the room to a cliff is a difference that cancels.
        total, weight = super().smoothed(), symbol("smoothing") ** 0.75
        for parameter in self.model.guarded:
            value = self.model.natural[parameter.name]
            for end, room in (
                (parameter.lower, value - parameter.lower),
                (parameter.upper, parameter.upper - value),
            ):
                if math.isfinite(end):
                    # Bounded above, or it would reward running off to infinity.
                    total = total - weight * ops.log1p(1 / room)
        return total


def slide_along_cliffs(problem: Problem, starts: Sequence[Candidate], solutions: Solutions) -> None:
    """Replace the failures among `solutions` where this finds their maximum."""
    model, rows, failed = problem.model, problem.rows, solutions.status == Status.failed
    if (
        model is None
        or rows is None
        or not model.guarded
        or type(problem.stored) is not RowSum
        or not failed.any()
    ):
        return
    barred = _Barred(model, rows)
    barred.kinked = True
    sliding = problem.with_likelihood(barred, rows)
    edge = conclude(sliding, Search(sliding, starts).run())
    found = failed & edge.usable
    edge.trouble = np.where(edge.trouble == Trouble.NONE, Trouble.LOOSE, edge.trouble).astype(np.int8)
    edge.se[:], edge.loose = np.nan, np.where(edge.loose.any(axis=1, keepdims=True), edge.loose, edge.root)
    edge.status[edge.status == Status.converged] = Status.boundary
    solutions.put(found, edge.take(found))
    # The barrier may merely have led the way to an ordinary maximum.
    inner = conclude(problem, Search(problem, [Candidate(edge.point)]).run())
    regular = found & (inner.status == Status.converged)
    solutions.put(regular, inner.take(regular))
