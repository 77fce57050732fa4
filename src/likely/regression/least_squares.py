"""Better starts for the parameters of a nonlinear mean, from least squares.

Far from the data the true Hessian misleads, while the Gauss-Newton one still points the right way.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from likely.kernels import Kernel
from likely.optimize import pick
from likely.regression.standardised import Standardised
from likely.symbolic import differentiate


def refined_starts(problem: Standardised) -> list[dict[str, Any]]:
    model, rows = problem.model, problem.rows
    first = model.family.parameters[0]
    curve = model.response_scale[first.name]
    predictors = [predictor for predictor in model.predictors if predictor.symbol in curve.symbols]
    if (
        (first.role is None and first.name != "mean")
        or not predictors
        or any(predictor.parameter is not None for predictor in predictors)
    ):
        return []
    from scipy.optimize import least_squares

    kernel = Kernel([curve, *(differentiate([curve], predictor.symbol)[0] for predictor in predictors)], [])
    y = rows.typical_values()
    y = np.log(y) if first.role == "log_location" else y
    roots = np.ones((1, 1)) if rows.weights is None else np.sqrt(rows.weights)
    inputs, entries = rows.inputs(model), [predictor.entries.start for predictor in predictors]
    written = np.array([model.specification.start[predictor.name] for predictor in predictors])

    def refine(member: int, scaled: bool) -> np.ndarray:
        one = slice(member, member + 1)
        own = {name: pick(values, one) if values.ndim else values for name, values in inputs.items()}
        low, high = (pick(end, one)[0, entries] for end in problem.space.box())

        def evaluate(values: np.ndarray) -> np.ndarray:
            outputs = kernel(
                own | {predictor.symbol: value for predictor, value in zip(predictors, values)},
                (1, rows.length),
            )[0]
            outputs[0] -= pick(y, one)
            return (outputs * pick(roots, one))[:, 0]

        start = np.clip(written, low, high)
        try:
            return least_squares(
                lambda values: evaluate(values)[0],
                start,
                lambda values: evaluate(values)[1:].T,
                (low, high),
                x_scale="jac" if scaled else np.where(start != 0, np.abs(start), 1.0),
                gtol=None,
                max_nfev=2000,
            ).x
        except (ValueError, np.linalg.LinAlgError):  # not finite at the start: Newton's method will say so
            return start

    refined = [np.array([refine(member, scaled) for member in range(rows.sets)]) for scaled in (False, True)]
    return [{predictor.name: values[:, [i]] for i, predictor in enumerate(predictors)} for values in refined]
