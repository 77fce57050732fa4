"""Jeffreys' prior: half the log determinant of the expected information of the reported parameters.

With s the slopes of a row's log-density by predictor, the row's information is E[s s']. The expectation is a
weighted sum over values of the response, and its derivatives follow from d E[g] = E[dg + g s].
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from likely.errors import LikelyError
from likely.estimation.jacobian import Jacobian
from likely.families import Bernoulli, Binomial, Family, Normal, Poisson
from likely.families.categories import Levels
from likely.kernels import Kernel, evaluate, map_blocks
from likely.models.independent_rows import IndependentRows
from likely.models.protocols import Likelihood, Model
from likely.models.regression_model import RegressionModel, RowLikelihood
from likely.optimize import FULL, Evaluation, Request, pick
from likely.regression.centred_design import Matrix
from likely.regression.regression import Regression
from likely.regression.row_sum import predictor_inputs
from likely.symbolic import Expr, as_expr, differentiate, ops, symbol

MAX_PARAMETERS, MAX_PREDICTORS = 150, 12
_BLOCK_CELLS = 1_000_000
_ALL_COUNTS = 1024  # summed one by one; further counts are taken in widening strides
_TAIL = 1e-15

# The tanh-sinh rule for probabilities from 0 to 1/2. Each half is integrated alone, for a kink at the median.
_T = np.arange(-3.0, 3.01, 0.2)
_SHARES = 0.5 * special.expit(math.pi * np.sinh(_T))
_MASSES = 0.2 * math.pi * np.cosh(_T) * _SHARES * special.expit(-math.pi * np.sinh(_T))
_HERMITE = np.polynomial.hermite_e.hermegauss(5)


def _supported(model: Model, likelihood: Likelihood) -> RowLikelihood:
    if not isinstance(model, RegressionModel):
        raise LikelyError(
            "Jeffreys' prior needs a distribution for the data, which `maximize` does not have."
        )
    family = model.family
    if not isinstance(likelihood, RowLikelihood):
        cause = (
            "random effects, whose rows are not independent"
            if model.ties
            else "a table that is not in memory"
        )
    elif likelihood.rows.censored:
        cause = "a censored response, whose expected information depends on how it came to be censored"
    elif not isinstance(model, IndependentRows):
        cause = "a series, whose rows are not independent"
    elif edges := [
        predictor.name for predictor in model.predictors if predictor.parameter and predictor.parameter.edge
    ]:
        cause = f"`{edges[0]}`, an end of the support, which has no expected information"
    elif family.response == "vector" or family.support.atom:
        cause = f"{family.name}, whose expected information is not available"
    elif family.shares and not isinstance(family, Levels):
        cause = "a mixture, where it makes the posterior improper"
    elif model.parameters.size > MAX_PARAMETERS or len(model.predictors) > MAX_PREDICTORS:
        cause = f"more than {MAX_PARAMETERS} parameters, or more than {MAX_PREDICTORS} that are not slopes"
    else:
        return likelihood
    raise LikelyError(f"Jeffreys' prior cannot be used with {cause}.", "Give priors by name instead.")


def _log_density(model: Regression) -> Expr:
    """A row's log-density, or a simpler one with the same slopes at the nodes of `_nodes`."""
    y, response_scale, kind = symbol("y"), model.response_scale, type(model.family)
    if kind is Binomial:
        return Bernoulli().log_density(y, response_scale["p"])
    if kind is Poisson:
        return y * ops.log(response_scale["mean"]) - response_scale["mean"]
    return as_expr(model.family.log_density(y, **response_scale))


def _nodes(family: Family, params: Mapping[str, np.ndarray]) -> tuple[Any, np.ndarray | None]:
    """Values of the response and their weights, (distributions or 1, nodes), for columns of parameters."""
    kind = type(family)
    if kind in (Bernoulli, Binomial):
        return np.array([[0.0, 1.0]]), None
    if isinstance(family, Levels):
        return np.arange(len(family.levels), dtype=float)[None], None
    if kind is Normal:
        return params["mu"] + params["sigma"] * _HERMITE[0], _HERMITE[1] / math.sqrt(2 * math.pi)
    if kind is Poisson:
        # Three nodes with its first four moments, which is all that slopes linear in y call for.
        mean = params["mean"]
        half = np.sqrt(3 * mean + 0.25)
        up, down = half + 0.5, 3 * mean / (half + 0.5)
        weights = np.hstack([up / (6 * half), 2 / 3 + 0 * mean, down / (6 * half)])
        return mean + np.hstack([-down, 0 * mean, up]), weights
    if not family.support.discrete:
        halves = [family.tail_quantile(_SHARES[None], above, **params) for above in (False, True)]
        return np.hstack(halves), np.tile(_MASSES, 2)
    low, high = (family.tail_quantile(np.full((1, 1), _TAIL), above, **params) for above in (False, True))
    span = np.nan_to_num(high - low, posinf=0.0).max()
    far = _ALL_COUNTS * np.sinh(np.arange(256 * np.arcsinh(max(span / _ALL_COUNTS - 1, 0)) + 1) / 256)
    steps = np.unique(np.r_[np.arange(min(span + 2, _ALL_COUNTS)), (_ALL_COUNTS + np.rint(far))[1:]])
    y = low + steps
    return y, np.exp(family.at("log_density", y, params)) * np.gradient(steps) * np.where(
        high < np.inf, 1, np.nan
    )


@functools.lru_cache(maxsize=128)
def _derivative_kernel(
    expression: Expr, predictors: tuple[str, ...], order: int
) -> tuple[Kernel, list[np.ndarray]]:
    """The value and all derivatives up to `order`, and for each order the array of their output positions."""
    found: dict[tuple[int, ...], Expr] = {(): expression}
    for degree in range(1, order + 1):
        for label in itertools.combinations_with_replacement(range(len(predictors)), degree):
            found[label] = differentiate([found[label[:-1]]], predictors[label[-1]])[0]
    position = {label: i for i, label in enumerate(found)}
    tables = [
        np.reshape([position[tuple(sorted(at))] for at in np.ndindex(*shape)], shape)
        for shape in ((len(predictors),) * degree for degree in range(1, order + 1))
    ]
    return Kernel(list(found.values()), []), tables


class _Block(NamedTuple):
    """`design` is (members, rows, size): how each coordinate moves its own predictor. `weights` is (members,
    rows, nodes), and `derivatives` by predictor have one, two and three such axes before those."""

    design: np.ndarray
    weights: np.ndarray
    derivatives: list[np.ndarray]


class Jeffreys:
    """An `Objective` in the problem's coordinates."""

    kinked = False

    def __init__(self, model: Model, likelihood: Likelihood) -> None:
        self.problem = _supported(model, likelihood).standardised
        self.model, rows = self.problem.model, self.problem.rows
        self.rows = rows
        if not self.model.varies_by_row:
            self.rows = rows.at(slice(1)).with_columns(rows.sets, weight=rows.total()[:, None])
        self.inputs, self.jacobian = (
            self.rows.inputs(self.model),
            Jacobian(model.parameters, likelihood.coordinates),
        )
        self.expression = self.model.guard(_log_density(self.model))
        self.owner = np.concatenate(
            [
                np.full(predictor.entries.stop - predictor.entries.start, a)
                for a, predictor in enumerate(self.model.predictors)
            ]
            or [np.zeros(0, int)]
        )

    def __call__(self, points: np.ndarray, members: np.ndarray, request: Request = FULL) -> Evaluation:
        size, predictors = points.shape[1], len(self.model.predictors)
        order = request.order + 1  # of the log-density's derivatives
        few = type(self.model.family) in (Bernoulli, Binomial, Normal, Poisson)
        per_row = 3 * size + (5 if few else 200) * (4 + predictors**order)
        step = max(1, min(self.rows.length, _BLOCK_CELLS // per_row))
        batch = max(1, _BLOCK_CELLS // (step * per_row + size ** max(order, 2)))
        parts = [slice(first, first + step) for first in range(0, self.rows.length, step)]
        done = map_blocks(
            lambda first: self._of_members(
                points[first : first + batch], members[first : first + batch], parts, order
            ),
            range(0, len(points), batch),
        )
        found = Evaluation(*map(np.concatenate, zip(*done)))
        # So far it is the information of u, which differs from that wanted by the squared Jacobian.
        return Evaluation(*map(np.subtract, found, self.jacobian(points, members, request.order)))

    def _of_members(
        self, points: np.ndarray, members: np.ndarray, parts: list[slice], order: int
    ) -> Evaluation:
        count, size = points.shape
        stored = self.problem.centred_point(points, members)
        whole = self._block(stored, members, parts[0], order) if len(parts) == 1 else None

        def information_of(rows: slice) -> np.ndarray:
            design, weights, (s, *_) = whole or self._block(stored, members, rows, 1)
            return self._gram(design, np.einsum("amrn,bmrn->abmr", s * weights, s))

        is_fixed = pick(self.problem.coordinates.is_fixed, members)
        free = ~(is_fixed[:, :, None] | is_fixed[:, None, :])
        information = np.where(free, sum(map_blocks(information_of, parts)), np.eye(size))
        diagonal = information.diagonal(0, 1, 2)
        scaled = information / np.sqrt(diagonal[:, :, None]) / np.sqrt(diagonal[:, None, :])
        spectrum = np.linalg.eigvalsh(np.nan_to_num(scaled, posinf=0.0, neginf=0.0))
        # Far out, a few rows hold all the information, and the determinant is only rounding error.
        sound = spectrum.min(axis=1, initial=1.0) > 1e-13
        value = np.where(sound, 0.5 * (np.log(spectrum) + np.log(diagonal)).sum(axis=1), -np.inf)
        if order == 1:
            return Evaluation(value, np.zeros((count, size)), np.zeros((count, size, size)))
        inverse = np.linalg.inv(np.where(sound[:, None, None], information, np.eye(size))) * free

        def changes_of(rows: slice) -> list[np.ndarray]:
            return self._changes(whole or self._block(stored, members, rows, order), inverse)

        gradient, *more = (np.sum(part, axis=0) for part in zip(*map_blocks(changes_of, parts)))
        if not more:
            return Evaluation(value, 0.5 * gradient, np.zeros((count, size, size)))
        turned = inverse[:, None] @ more[0]
        products = turned.reshape(count, size, -1) @ turned.mT.reshape(count, size, -1).mT
        return Evaluation(value, 0.5 * gradient, 0.5 * (more[1] - products))

    def _changes(self, block: _Block, inverse: np.ndarray) -> list[np.ndarray]:
        """The information's derivatives, traced with `inverse`. Given third derivatives, also those
        whole, and the second ones traced."""
        design, weights, (s, second, *third) = block
        entries = [predictor.entries for predictor in self.model.predictors]
        leverage = np.array(
            [[np.vecdot(design[..., a] @ inverse[:, a, b], design[..., b]) for b in entries] for a in entries]
        )
        one_sided = np.einsum("acmrn,bmrn->abcmr", second, s * weights)
        change = one_sided + one_sided.swapaxes(0, 1) + np.einsum("amrn,bmrn,cmrn->abcmr", s * weights, s, s)
        traced = np.einsum("jmr,mrj->mj", np.einsum("abmr,abcmr->cmr", leverage, change)[self.owner], design)
        if not third:
            return [traced]

        slopes = [self._gram(design, change[:, :, c] * design[:, :, j]) for j, c in enumerate(self.owner)]
        pull = np.einsum("abmr,bmrn->amrn", leverage, s) * weights
        length = (pull * s).sum(axis=0)
        along = 2 * np.einsum("amrn,acmrn->cmrn", pull, second) + length * s / 2
        mixed = np.einsum("cmrn,dmrn->cdmr", along, s)
        levered = np.einsum("abmr,bdmrn->admrn", leverage, second)
        bend = (
            2 * np.einsum("amrn,acdmrn->cdmr", pull, third[0])
            + 2 * np.einsum("acmrn,admrn->cdmr", second * weights, levered)
            + np.einsum("mrn,cdmrn->cdmr", length, second)
            + (mixed + mixed.swapaxes(0, 1))
        )
        return [traced, np.stack(slopes, axis=1), self._gram(design, bend)]

    def _gram(self, design: np.ndarray, by_slots: np.ndarray) -> np.ndarray:
        """Sums over rows of (predictors, predictors, members, rows), carried to coordinates."""
        blocks = [
            design[..., predictor.entries].mT @ (design * np.moveaxis(by_slots[a], 0, -1)[..., self.owner])
            for a, predictor in enumerate(self.model.predictors)
        ]
        return np.concatenate(blocks, axis=1)

    def _block(self, stored: np.ndarray, members: np.ndarray, rows: slice, order: int) -> _Block:
        model, family = self.model, self.model.family
        shape = (len(stored), len(range(self.rows.length)[rows]))
        matrices = {key: matrix.block(members, rows) for key, matrix in self.rows.matrices.items()}
        inputs = {
            name: pick(values if values.shape[1] == 1 else values[:, rows], members)
            if values.ndim
            else values
            for name, values in self.inputs.items()
        } | predictor_inputs(model.predictors, matrices, stored)
        inputs = {name: np.broadcast_to(values, shape).reshape(-1, 1) for name, values in inputs.items()}
        params = {
            name: evaluate(response_scale, {s: inputs[s] for s in response_scale.symbols})
            + np.zeros((math.prod(shape), 1))
            for name, response_scale in model.response_scale.items()
        }
        y, weights = _nodes(family, params)
        kernel, tables = _derivative_kernel(
            self.expression, tuple(predictor.symbol for predictor in model.predictors), order
        )
        outputs = kernel(inputs | {"y": y}, (math.prod(shape), y.shape[1]))[0]
        if weights is None:
            weights = np.exp(outputs[0]) * (params["n"] if type(family) is Binomial else 1.0)
        # The outermost nodes can round onto an end of the support, where they count for nothing.
        lost = ~np.isfinite(outputs.sum(axis=0)) & ((weights < 1e-7) | (inputs.get("weight", 1.0) == 0))
        outputs[:, lost] = 0.0
        weights = np.where(lost, 0.0, weights * inputs.get("weight", 1.0)).reshape(*shape, -1)
        outputs = outputs.reshape(-1, *weights.shape)

        design = np.ones((*shape, stored.shape[1]))
        for predictor in model.predictors:
            if predictor.by_row and self.problem.to_centred is not None:
                basis = pick(self.problem.to_centred[1], members)[:, predictor.entries, predictor.entries]
                design[..., predictor.entries] = _columns(matrices[predictor.design or ""]).mT @ basis
        return _Block(design, weights, [outputs[table] for table in tables])


def _columns(matrix: Matrix) -> np.ndarray:
    if not matrix.factors:
        return matrix.dense
    columns = np.empty((len(matrix.dense), matrix.size, matrix.dense.shape[2]))
    columns[:, matrix.dense_at] = matrix.dense
    for factor in matrix.factors:
        dummies = factor.codes == np.arange(1, factor.count + 1)[:, None, None]
        columns[:, factor.at] = factor.weigh(dummies).swapaxes(0, 1)
    return columns
