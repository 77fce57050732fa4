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
        self.coordinates, held = coordinates, np.logical_and.reduce(coordinates.held)
        terms: dict[int | str, Expr] = {}
        for parameter in parameters.reported:
            index, natural = parameter.index, parameter.natural
            if index is None:
                terms[parameter.name] = ops.log(natural)
            elif parameter.link.name != "identity" and not held[index]:
                terms[index] = _log_slope(parameter.link.name, natural, index)
        self._links = sum(terms.values(), ZERO)

    @cached_property
    def _of_basis(self) -> np.ndarray:
        basis, held = self.coordinates.basis, self.coordinates.held
        return (
            np.zeros(1)
            if basis is None
            else np.linalg.slogdet(basis + np.eye(held.shape[1]) * held[:, None]).logabsdet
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


def _log_slope(link: str, natural: Expr, index: int) -> Expr:
    # The usual links are spelt out, as their slopes underflow long before the logarithms do.
    if link == "log":
        return ops.log(natural)
    if link in ("logit", "logit_of_rest"):
        return ops.log(natural) + ops.log1p(-natural)
    slope = differentiate([natural], theta_input(index))[0]
    return ops.log(ops.magnitude(slope))
