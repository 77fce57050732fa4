"""How volume changes from the optimiser's coordinates to the reported parameters."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from likely.optimize import Evaluation, pick
from likely.regression.coordinates import Coordinates
from likely.regression.parameters import Parameters, function_of_theta
from likely.regression.symbols import theta_input
from likely.symbolic import ZERO, Expr, differentiate, ops


class Jacobian:
    """The log determinant of the derivative of the free reported parameters by u.

    Of shares that sum to 1, all but one count; it does not matter which.
    """

    def __init__(self, parameters: Parameters, coordinates: Coordinates) -> None:
        self.coordinates, is_fixed = coordinates, np.logical_and.reduce(coordinates.is_fixed)
        terms: dict[int | str, Expr] = {}
        for parameter in parameters.reported:
            index, response_scale = parameter.index, parameter.response_scale
            if parameter.link.name == "identity":
                continue
            if index is None:
                terms[parameter.name] = (
                    ops.log(response_scale) if parameter.log_slope is None else parameter.log_slope
                )
            elif not is_fixed[index]:
                terms[index] = _log_slope(parameter.link.name, response_scale, index)
        self._links = sum(terms.values(), ZERO)

    @cached_property
    def _of_basis(self) -> np.ndarray:
        basis, is_fixed = self.coordinates.basis, self.coordinates.is_fixed
        return (
            np.zeros(1)
            if basis is None
            else np.linalg.slogdet(basis + np.eye(is_fixed.shape[1]) * is_fixed[:, None]).logabsdet
        )

    def __call__(self, points: np.ndarray, members: np.ndarray, order: int) -> Evaluation:
        count, size = points.shape
        level = pick(self._of_basis, members) + np.zeros(count)
        flat = Evaluation(level, np.zeros((count, size)), np.broadcast_to(0.0, (count, size, size)))
        if self._links is ZERO:
            return flat
        # Coefficients have no links, so the entries that do are their own coordinates.
        found = function_of_theta(self._links)(self.coordinates.theta(points, members), order)
        return Evaluation(level + found.value, found.gradient, found.hessian if order == 2 else flat.hessian)


def _log_slope(link: str, response_scale: Expr, index: int) -> Expr:
    # The usual links are spelt out, as their slopes underflow long before the logarithms do.
    if link == "log":
        return ops.log(response_scale)
    if link in ("logit", "logit_of_rest"):
        return ops.log(response_scale) + ops.log1p(-response_scale)
    slope = differentiate([response_scale], theta_input(index))[0]
    return ops.log(ops.magnitude(slope))
