"""Laplace's method, with the observed curvature: the joint density at the mode, less half a log determinant.

The gradient is exact, from third derivatives by row and one more solve for the mode's own movement
(Kristensen and others 2016). The Hessian is its differences, in which the mode follows by one Newton step.
"""

from __future__ import annotations

import functools
import itertools

import numpy as np

from likely.kernels import Kernel
from likely.models.mixed.cholesky import Cholesky, scaled, standardised
from likely.models.mixed.integrand import Integrand, Terms
from likely.models.mixed.modes import Mode, Point
from likely.models.mixed.small import outer_sums, times, transposed
from likely.optimize import Evaluation
from likely.regression.density import RowKernel
from likely.regression.row_sum import chain
from likely.symbolic import ZERO, Expr, derivatives, differentiate, ops, symbol

# Steps, in units. Differences that are made of other differences need long ones.
_CENTRAL, _FORWARD, _COARSE = 1e-4, 1e-6, 1e-3
_CELLS_AT_ONCE = 65_536


def values_by_unit(mode: Mode) -> np.ndarray:
    values = mode.point.value - 0.5 * mode.factor.log_determinant
    return np.where(mode.found & (values < np.inf), values, -np.inf)


def evaluate(mode: Mode, basis: np.ndarray, order: int, central: bool) -> Evaluation:
    """In coordinates along which the integrand's points move by the columns of `basis`."""
    value, (count, size) = values_by_unit(mode).sum(axis=1), mode.point.integrand.points.shape
    if not order:
        return Evaluation(value, np.zeros((count, size)), np.zeros((count, size, size)))
    gradient, terms = _gradient(mode.point, mode.factor)
    hessian = np.zeros((count, size, size))
    if order == 2:
        hessian = _differences(mode, gradient, basis, coordinate_units(mode, terms), central) @ basis
    return Evaluation(value, (gradient[:, None] @ basis)[:, 0], 0.5 * (hessian + hessian.mT))


def _covariance_input(pair: tuple[int, int]) -> str:
    return f"covariance:{pair}"


@functools.lru_cache(maxsize=128)
def _third_order_kernel(
    expression: Expr, symbols: tuple[str, ...], effects: tuple[str, ...], weighted: bool
) -> RowKernel:
    """(a,) is the slope of the determinant's term by symbol a, and (a, k) the curvature with effect k.

    (a, -1) is the slope of the row itself.
    """
    slopes, bends = derivatives(expression, effects)
    outputs: dict[tuple[int, ...], Expr] = {}
    for a, name in enumerate(symbols):
        thirds = zip(bends, differentiate(list(bends.values()), name))
        outputs[a,] = 0.5 * sum((symbol(_covariance_input(pair)) * third for pair, third in thirds), ZERO)
        for k, bend in enumerate(differentiate([expression, *slopes], name), -1):
            outputs[a, k] = bend
    if weighted:
        weight = symbol("weight")
        outputs = {label: ops.where(weight > 0, weight * output, 0.0) for label, output in outputs.items()}
    return RowKernel(Kernel(list(outputs.values()), []), tuple(outputs), ())


def _gradient(point: Point, factor: Cholesky) -> tuple[np.ndarray, Terms]:
    integrand, layout = point.integrand, point.layout
    density, factors, effects = integrand.density, integrand.factors, range(len(point.effects))
    covariances = layout.row_covariances(factor.covariance())
    inputs = {
        _covariance_input(pair): covariances.get(pair, np.float64(0.0))
        for pair in itertools.product(effects, effects)
    }
    kernel = _third_order_kernel(density.expression, density.symbols, density.effects, density.weighted)
    terms = integrand.terms(kernel, point.effects | inputs)
    # With the score that remains, the mode's own error cancels, and so does the rounding of large slopes.
    pressure = standardised(factors, layout.from_rows([terms[(a,)] for a in density.positions]))
    adjoint = factor.solve([a + b for a, b in zip(pressure, point.score)])
    moves = layout.to_rows(scaled(factors, adjoint))
    slopes = [
        terms[a, -1] + terms[(a,)] + sum(terms[a, k] * moves[k] for k in effects)
        for a in range(len(density.symbols))
    ]
    outputs = {(): point.value[:, 0]} | {(a,): slopes[a] for a in range(len(density.predictors))}
    gradient = chain(density.predictors, integrand.matrices, outputs, integrand.points.shape[1]).gradient
    by_group = layout.from_rows([slopes[a] for a in density.positions])
    by_factor = [
        outer_sums(total, own) + outer_sums(plain, moved) - determinant
        for total, own, plain, moved, determinant in zip(
            by_group, point.standard, point.slopes, adjoint, factor.determinant_slopes()
        )
    ]
    gradient[:, density.size :] = layout.at_entries(by_factor, integrand.entries)
    return gradient, terms


def coordinate_units(mode: Mode, terms: Terms | None = None) -> np.ndarray:
    """The steps, (members, size), over which a typical row's log-likelihood changes by about 1."""
    integrand, layout = mode.point.integrand, mode.point.layout
    density, units = integrand.density, np.empty(integrand.points.shape)
    terms, by_symbol = terms or _gradient(mode.point, mode.factor)[1], []
    for a, unitless in enumerate(density.unitless):
        slopes = terms[a, -1]
        unit = np.ones(len(slopes)) if unitless else (np.vecdot(slopes, slopes) / slopes.shape[1]) ** -0.5
        by_symbol.append(np.where(np.isfinite(unit), unit, 1.0))
    for predictor, unit in zip(density.predictors, by_symbol):
        units[:, predictor.entries] = unit[:, None]
    for position, (grouping, row, _) in enumerate(integrand.entries, density.size):
        s = layout.tier_of[grouping]
        error = np.abs(mode.factor.products[s, s][row, row]).mean(axis=1) ** -0.5
        least = np.fmin(error, by_symbol[density.positions[layout.tiers[s].predictors[row]]])
        units[:, position] = np.hypot(np.linalg.norm(integrand.factors[s][row, :, :, 0], axis=0), least)
    return units


def _differences(
    mode: Mode, gradient: np.ndarray, basis: np.ndarray, units: np.ndarray, central: bool
) -> np.ndarray:
    """The changes of the integrand's gradient along each column of `basis`: (members, columns, size)."""
    integrand = mode.point.integrand
    rough = integrand.density.is_differenced
    steps = units.T[:, :, None] * (_COARSE if rough else _CENTRAL if central else _FORWARD)
    moves = steps * basis.transpose(2, 0, 1)
    if central or rough:
        moves = np.concatenate([moves, -moves])
    found = np.empty(moves.shape)
    found[:] = gradient
    needed, at_once = (
        np.flatnonzero(moves.any(axis=(1, 2))),
        max(1, _CELLS_AT_ONCE // np.prod(integrand.shape)),
    )
    for first in range(0, len(needed), at_once):
        some = needed[first : first + at_once]
        found[some] = _gradients_nearby(mode, moves[some])
    if central or rough:
        return ((found[: len(steps)] - found[len(steps) :]) / (2 * steps)).swapaxes(0, 1)
    return ((found - gradient) / steps).swapaxes(0, 1)


def nearby(mode: Mode, moves: np.ndarray) -> tuple[Integrand, list[np.ndarray]]:
    """The integrand and its mode after each of several short moves, (moves, members, size), as one batch."""
    point, own = mode.point, mode.point.integrand
    integrand = own.at((own.points + moves).reshape(-1, moves.shape[2]), np.tile(own.members, len(moves)))
    standard = [np.tile(values, (1, len(moves), 1)) for values in point.standard]
    # To first order alone. The product of two changes is large where the rows are very informative.
    moved, count = Point(integrand, standard).slopes, len(moves)
    changes = []
    for base, factor, slopes, slope in zip(own.factors, integrand.factors, moved, point.slopes):
        factor = factor.reshape(*base.shape[:2], count, -1, 1) - base[:, :, None]
        slopes = slopes.reshape(len(slope), count, *slope.shape[1:]) - slope[:, None]
        changes.append(times(transposed(base), slopes) + times(transposed(factor), slope[:, None]))
    return integrand, [u + step.reshape(u.shape) for u, step in zip(standard, mode.factor.solve(changes))]


def _gradients_nearby(mode: Mode, moves: np.ndarray) -> np.ndarray:
    point = Point(*nearby(mode, moves))
    return _gradient(point, point.factor())[0].reshape(moves.shape)
