"""Where a link or an expression lets a parameter leave its range, each row is an inequality."""

from __future__ import annotations

import math

import numpy as np

from likely.families.links import LINKS
from likely.families.parts import OBSERVATIONS
from likely.families.sample import Sample
from likely.optimize.tolerances import MARGIN_PENALTY
from likely.regression.regression import Regression
from likely.regression.rows import Rows
from likely.symbolic import ZERO, Expr, ops, symbol

# Keeps the barrier finite for a row that is on its edge whatever the parameters.
_ON_THE_EDGE = 1e-30


class Edges:
    """`slacks` say how far each row is inside each edge: 0 on it, and 1 for a typical row of the data.

    They are linear in the coefficients wherever the parameter has terms.
    """

    def __init__(self, model: Regression, rows: Rows) -> None:
        self.slacks: list[Expr] = []
        self.inputs: dict[str, np.ndarray] = {}
        if (
            "y" in rows.columns
            and (own := model.family.slack(symbol("y"), **model.response_scale)) is not None
        ):
            self.slacks.append(own)
            self.inputs[OBSERVATIONS] = rows.total()[:, None]
        typical = model.family.starts(Sample.of(rows.typical_values(), rows.weights), rows.known(model))[0]
        for parameter in model.guarded:
            link, eta = model.linked.get(
                parameter.name, (LINKS["identity"], model.response_scale[parameter.name])
            )
            for end, side in ((parameter.lower, 1.0), (parameter.upper, -1.0)):
                if math.isfinite(edge := float(link.forward(np.float64(end)))):
                    distance = np.abs(link.forward(typical.values[parameter.name]) - edge)
                    name = f"typical slack:{len(self.slacks)}"
                    self.inputs[name] = np.where((distance > 0) & (distance < np.inf), distance, 1.0)
                    self.slacks.append(side * np.sign(link.slope(1.0)) * (eta - edge) / symbol(name))

    def barrier(self) -> Expr:
        """Logarithmic at an edge, and levelling off smoothly at a typical row, so that it drives no row
        away."""
        terms = (
            ops.where(s < 1, ops.log(s + _ON_THE_EDGE) - 2 * s + 0.5 * s * s + 1.5, 0.0) for s in self.slacks
        )
        return symbol("barrier") * sum(terms, ZERO)

    def penalty(self) -> Expr:
        shortfalls = (1 - slack / symbol("margin") for slack in self.slacks)
        return -MARGIN_PENALTY * sum((ops.where(short > 0, short * short, 0.0) for short in shortfalls), ZERO)
