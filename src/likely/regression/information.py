"""What each row tells of each of its family's parameters."""

from __future__ import annotations

import functools

import numpy as np

from likely.kernels import Kernel, worth_compiling
from likely.regression.density import row_log_likelihood
from likely.regression.regression import Regression
from likely.regression.row_sum import predictor_inputs, rows_along
from likely.regression.rows import Rows
from likely.symbolic import ONE, Expr, differentiate, symbol, transform

_MOVE = "move"


def _moved(expression: Expr, parameter: Expr) -> Expr:
    return transform([expression], lambda node, _: node + symbol(_MOVE) if node is parameter else None)[0]


@functools.lru_cache(maxsize=128)
def _kernel(outputs: tuple[Expr, ...]) -> Kernel:
    return Kernel(outputs, [])


def information_roots(model: Regression, rows: Rows, point: np.ndarray, directions: np.ndarray) -> np.ndarray:
    """(rows, parameters, m), for a single set at a (1, size) point along (size, m) directions, both centred.

    Each is a parameter's slope times the root of the row's observed information about it, on its link scale.
    Where that information is negative, the row counts as having none.
    """
    inputs = rows.inputs(model) | predictor_inputs(model.predictors, rows.matrices, point)
    expression = row_log_likelihood(model, rows.columns)
    roots = []
    outputs: tuple[Expr, ...]
    for name, scale in model.response_scale.items():
        own = [predictor for predictor in model.predictors if predictor.symbol in scale.symbols]
        if not own:
            continue
        if len(own) == 1 and own[0].name == name:
            (slope,) = differentiate([expression], own[0].symbol)
            outputs = (differentiate([slope], own[0].symbol)[0], ONE)
        else:
            (slope,) = differentiate([_moved(expression, scale)], _MOVE)
            outputs = (differentiate([slope], _MOVE)[0], *(differentiate([scale], p.symbol)[0] for p in own))
        compiled = worth_compiling(rows.length)
        curvature, *slopes = _kernel(outputs)(inputs | {_MOVE: np.float64(0)}, (1, rows.length), compiled)[0][
            :, 0
        ]
        root = np.sqrt(np.fmax(-curvature, 0.0))
        roots.append(
            sum((root * by)[:, None] * rows_along(p, rows, directions) for p, by in zip(own, slopes))
        )
    return np.nan_to_num(np.stack(roots, axis=1))
