"""Better starts for the parameters of a nonlinear mean, from least squares.

Far from the data the true Hessian misleads, while the Gauss-Newton one still points the right way.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from likely.kernels import Kernel
from likely.optimize import pick
from likely.regression.row_sum import predictor_inputs
from likely.regression.standardised import Standardised
from likely.regression.starts import candidates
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
    inputs, coordinates = rows.inputs(model) | model.nothing_unseen, problem.coordinates
    entries = np.r_[*(predictor.entries for predictor in predictors)]
    owners = np.repeat(range(len(predictors)), [p.entries.stop - p.entries.start for p in predictors])
    written = candidates(problem, model.family.starts)[0].points

    def refine(member: int, scaled: bool) -> np.ndarray:
        one, point = np.array([member]), written[member].copy()
        own = {
            name: pick(np.asarray(values), one) if values.ndim else values for name, values in inputs.items()
        }
        matrices = {key: matrix.block(one, slice(None)) for key, matrix in rows.matrices.items()}
        is_free = ~pick(coordinates.is_fixed, one)[0, entries]
        free, (low, high) = (
            entries[is_free],
            (pick(end, one)[0, entries[is_free]] for end in problem.space.box()),
        )

        def seen(points: np.ndarray) -> dict[str, np.ndarray]:
            return predictor_inputs(predictors, matrices, problem.centred_point(points, one))

        # The slope of each coordinate's predictor, in each row.
        ends = list(seen(np.eye(len(point) + 1, len(point))).values())
        columns = [ends[owner][entry] - ends[owner][-1] for owner, entry in zip(owners[is_free], free)]

        def evaluate(values: np.ndarray) -> np.ndarray:
            point[free] = values
            outputs = kernel(own | seen(point[None]), (1, rows.length))[0]
            outputs[0] -= pick(y, one)
            return (outputs * pick(roots, one))[:, 0]

        def slopes(values: np.ndarray) -> np.ndarray:
            by_predictor = evaluate(values)[1:]
            return np.column_stack(
                [by_predictor[owner] * own for owner, own in zip(owners[is_free], columns)]
            )

        start = np.clip(point[free], low, high)
        sizes = np.array([np.abs(point[predictor.entries]).max() or 1.0 for predictor in predictors])
        try:
            point[free] = least_squares(
                lambda values: evaluate(values)[0],
                start,
                slopes,
                (low, high),
                x_scale="jac" if scaled else sizes[owners[is_free]],
                gtol=None,
                max_nfev=2000,
            ).x
        except (ValueError, np.linalg.LinAlgError):  # not finite at the start: Newton's method will say so
            point[free] = start
        return point

    sets, names = np.arange(rows.sets), {p.index: p.name for p in model.parameters.reported}
    refined = (np.array([refine(member, scaled) for member in sets.tolist()]) for scaled in (False, True))
    return [{names[i]: coordinates.theta(points, sets)[:, [i]] for i in entries} for points in refined]
