"""The likelihood of a linear normal model, whole or restricted, from cross-products."""

from __future__ import annotations

import math

import numpy as np

from likely.models.mixed.cross_products import CrossProducts, Forms
from likely.models.mixed.engine import Call, Engine
from likely.models.mixed.layout import Layout, is_shared
from likely.models.mixed.structure import Structure
from likely.optimize import Evaluation, apply, pick
from likely.regression.centred_design import Matrix
from likely.regression.regression import Regression
from likely.regression.row_sum import of_members, predictor_inputs
from likely.regression.rows import Rows
from likely.regression.symbols import evaluated, offset_input
from likely.symbolic.numeric import along_lines, from_stencil, stencil

_LOG_2PI = math.log(2 * math.pi)
# The step, in log sigma, of the differences by the coefficients of sigma.
_STEP = 5e-3
_CELLS_AT_ONCE = 500_000
# Each stage of a fit begins where the last one ended, but for the rounding of a change of coordinates. So the
# search's last factor is kept, up to a cost at which it takes some 100 MB.
_SAME, _TOO_LARGE_TO_KEEP = 1e-13, 1e8


class Linear:
    """One layout's rows, as least squares in the coordinates of the mean.

    The response is less its pooled fit, so that its products keep their digits. The columns of `turn` make
    those of the coordinates, and the response that they are to explain.
    """

    def __init__(
        self, model: Regression, structure: Structure, rows: Rows, origin: np.ndarray, basis: np.ndarray
    ) -> None:
        (design,), size = structure.designs, basis.shape[1]
        self.model, self.rows, self.layout = model, rows, Layout(structure, rows)
        self.matrix = rows.matrices.get(design) or Matrix(
            np.ones((1, size, rows.length)), np.arange(size), (), np.eye(size)[None], bool(size)
        )
        response = rows.columns["y"]
        if model.family.parameters[0].role == "log_location":
            response = np.log(response)
        self.constant = 0.0 if response is rows.columns["y"] else -rows.total(response)
        if offset_input(design) in rows.columns:
            response = response - rows.columns[offset_input(design)]
        self.is_free = np.asarray(basis.any(axis=1))
        self._padding = np.eye(size) * ~self.is_free[:, None]
        gram = self.matrix.gram(None, self.matrix)
        sides = apply(basis.mT, self.matrix.project(response) - apply(gram, origin))
        pooled = apply(
            basis, np.linalg.solve(basis.mT @ gram @ basis + self._padding, sides[:, :, None])[:, :, 0]
        )
        self.response = response - self.matrix.times(origin + pooled)
        self.turn = np.zeros((len(pooled), size + 1, size + 1))
        self.turn[:, :-1, :-1], self.turn[:, :-1, -1], self.turn[:, -1, -1] = basis, pooled, 1.0
        self.observations = rows.total()

    def products(self, sigma: np.ndarray, members: np.ndarray | slice) -> tuple[CrossProducts, np.ndarray]:
        """With errors of this standard deviation in each row. Also gives the log-likelihood's constant."""
        frequencies = None if self.rows.weights is None else pick(self.rows.weights, members)
        constant = pick(np.atleast_1d(self.constant - 0.5 * _LOG_2PI * self.observations), members)
        weights = frequencies
        if np.ndim(sigma) or sigma != 1:
            sigma = sigma + np.zeros((1, self.rows.length))
            each = 1.0 if frequencies is None else frequencies
            weights, constant = each / sigma**2, constant - (each * np.log(sigma)).sum(axis=1)
        matrix = self.matrix.block(members, slice(None))
        return CrossProducts.of(self.layout, matrix, pick(self.response, members), weights), constant

    def inverse_root(self, form: np.ndarray, members: np.ndarray) -> np.ndarray:
        """Of the form of the free coordinates. The rows of the others are the identity's."""
        padded = form[:, :-1, :-1] + pick(self._padding, members)
        try:
            return np.linalg.inv(np.linalg.cholesky(padded))
        except np.linalg.LinAlgError:
            if len(form) == 1:
                return np.full(padded.shape, np.nan)
            return np.concatenate(
                [self.inverse_root(own[None], member[None]) for own, member in zip(form, members)]
            )


class Solved:
    """At some `forms`, for these members. Coordinates are the mean's, log sigma, and the entries."""

    def __init__(self, linear: Linear, forms: Forms, members: np.ndarray, restricted: bool) -> None:
        self.forms, self.restricted, self.turn = forms, restricted, pick(linear.turn, members)
        self.form = self.turn.mT @ forms.form @ self.turn
        self._linear, self._members = linear, members
        self.left = pick(linear.observations, members) - restricted * pick(linear.is_free, members).sum(
            axis=1
        )
        self._root: np.ndarray | None = None

    @property
    def root(self) -> np.ndarray:
        if self._root is None:
            self._root = self._linear.inverse_root(self.form, self._members)
        return self._root

    def form_slopes(self) -> np.ndarray:
        return self.turn.mT[:, None] @ self.forms.form_slopes() @ self.turn[:, None]

    def best_mean(self) -> np.ndarray:
        return apply(self.root.mT, apply(self.root, self.form[:, :-1, -1]))

    def squares(self, mean: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The weights of the data's columns in the residual, its products with them, and its own square."""
        weights = np.concatenate([-mean, np.ones((len(mean), 1))], axis=1)
        # In the centred columns, where the pooled fit has cancelled already.
        turned = apply(self.turn, weights)
        products = apply(self.forms.form, turned)
        return weights, apply(self.turn.mT, products), np.vecdot(turned, products)

    def evaluation(self, mean: np.ndarray, log_sigma: np.ndarray, call: Call) -> Evaluation:
        order = call.order
        forms, (count, p), precision = self.forms, mean.shape, np.exp(-2 * log_sigma)
        weights, products, squares = self.squares(mean)
        value = -self.left * log_sigma - 0.5 * (forms.log_determinant + precision * squares)
        if self.restricted:
            value = value + np.log(self.root.diagonal(0, 1, 2)).sum(axis=1)
        size = p + 1 + len(forms.entries)
        gradient, hessian = np.zeros((count, size)), np.zeros((count, size, size))
        if not order:
            return Evaluation(value, gradient, hessian)
        determinant = forms.determinant()
        slopes = self.form_slopes()
        moved = apply(slopes, weights[:, None]) * precision[:, None, None]
        of_squares = apply(moved, weights)
        gradient[:, :p] = precision[:, None] * products[:, :p]
        gradient[:, p] = precision * squares - self.left
        gradient[:, p + 1 :] = -0.5 * (determinant.slopes + of_squares)
        columns = (weights * np.sqrt(precision)[:, None])[:, :, None]
        if self.restricted:
            whitened = self.root[:, None] @ slopes[:, :, :p, :p] @ self.root.mT[:, None]
            gradient[:, p + 1 :] -= 0.5 * whitened.trace(0, 2, 3)
            flat = whitened.reshape(count, len(forms.entries), -1)
            hessian[:, p + 1 :, p + 1 :] = 0.5 * flat @ flat.mT
            columns = np.concatenate(
                [columns, np.concatenate([self.root.mT, np.zeros((count, 1, p))], axis=1)], axis=2
            )
        if order == 2:
            hessian[:, :p, :p] = -precision[:, None, None] * self.form[:, :p, :p]
            hessian[:, p, :p], hessian[:, p, p] = -2 * gradient[:, :p], -2 * precision * squares
            hessian[:, p + 1 :, :p], hessian[:, p + 1 :, p] = moved[:, :, :p], of_squares
            hessian[:, :p, p:], hessian[:, p, p + 1 :] = hessian[:, p:, :p].mT, of_squares
            hessian[:, p + 1 :, p + 1 :] -= 0.5 * (
                determinant.bends(call.searching) + forms.form_bends(self.turn @ columns)
            )
        return Evaluation(value, gradient, hessian)


def _only(found: Evaluation, kept: np.ndarray) -> Evaluation:
    return Evaluation(found.value, found.gradient[:, kept], found.hessian[:, kept[:, None], kept])


class NormalEngine(Engine):
    """Where one number scales every row's sigma, it is `relative`: the factors are in units of that number.

    Where sigma has terms, the cross-products are made anew for each value, and derivatives by its
    coefficients are differences. The restricted likelihood lacks the constant that the coordinates give it.
    """

    def __init__(
        self, model: Regression, structure: Structure, rows: Rows, to_centred: tuple[np.ndarray, np.ndarray]
    ) -> None:
        self.model, self.rows, (self._origin, self._basis) = model, rows, to_centred
        self.first, self._sigma = self._origin.shape[1], model.response_scale["sigma"]
        self._of_sigma = [p for p in model.predictors if p.symbol in self._sigma.symbols]
        self.mean_size = size = self._of_sigma[0].entries.start if self._of_sigma else self.first
        self.relative = bool(self._of_sigma) and self._of_sigma[0].design is None
        self.has_terms = bool(self._of_sigma) and not self.relative
        origin, basis = self._origin[:, :size], self._basis[:, :size, :size]
        self._shared = is_shared(structure, rows)
        sets = [np.arange(rows.sets)] if self._shared else list(np.arange(rows.sets)[:, None])
        self._linear = [
            Linear(model, structure, rows if self._shared else rows.take(s), pick(origin, s), pick(basis, s))
            for s in sets
        ]
        if not self.has_terms:
            unit = {predictor.symbol: np.float64(0.0) for predictor in self._of_sigma}
            self._products = [
                own.products(evaluated(self._sigma, own.rows.inputs(model) | unit), slice(None))
                for own in self._linear
            ]
        self._last: tuple[object, Forms | None] = None, None
        layout = self._linear[0].layout
        self.groups = np.array([own.layout.group_counts for own in self._linear])
        self.differenced = self.has_terms or len(layout.tiers) > 1
        effects = [tier.size * tier.groups.count for tier in layout.tiers]
        fixed_part = 20_000 * max(1.0, len(structure.entries) / 6) ** 2
        self.cost = fixed_part + 20.0 * sum(effects) + (0 if layout.nested else sum(effects[1:]) ** 3 / 100)
        if self.has_terms:
            self.cost = (self.cost + 3 * rows.length) * len(stencil(self.first - size))

    def _by_layout(self, members: np.ndarray) -> list[tuple[int, slice, np.ndarray]]:
        """Each layout, some points that have it, and their members within it."""
        step = max(1, _CELLS_AT_ONCE // (self.rows.length * (self.first + 1))) if self._shared else 1
        return [
            (0, some, members[some]) if self._shared else (members[first], some, 0 * members[some])
            for first in range(0, len(members), step)
            for some in [slice(first, first + step)]
        ]

    def __call__(self, points: np.ndarray, members: np.ndarray, call: Call) -> Evaluation:
        work = self._differenced if self.has_terms else self._plain
        found = [work(index, points[some], own, call) for index, some, own in self._by_layout(members)]
        return found[0] if len(found) == 1 else Evaluation(*map(np.concatenate, zip(*found)))

    def _solved(self, index: int, values: np.ndarray, members: np.ndarray, call: Call) -> Solved:
        key, (last_key, forms) = (index, members.tolist(), list(call.entries)), self._last
        if (
            forms is None
            or key != last_key
            or not (np.abs(values - forms.values) <= _SAME * np.abs(values)).all()
        ):
            forms = Forms(self._products[index][0], values.copy(), members, call.entries)
            if call.searching and len(members) == 1 and self.cost < _TOO_LARGE_TO_KEEP:
                self._last = key, forms
        return Solved(self._linear[index], forms, members, call.restricted)

    def _plain(self, index: int, points: np.ndarray, members: np.ndarray, call: Call) -> Evaluation:
        p, solved = self.mean_size, self._solved(index, points[:, self.first :], members, call)
        found = solved.evaluation(
            points[:, :p], points[:, p] if self.relative else np.zeros(len(points)), call
        )
        found = found._replace(value=found.value + pick(self._products[index][1], members))
        return found if self.relative else _only(found, np.delete(np.arange(points.shape[1] + 1), p))

    def _best(self, solved: Solved) -> tuple[np.ndarray, np.ndarray]:
        mean = solved.best_mean()
        return mean, 0.5 * np.log(solved.squares(mean)[2] / solved.left) if self.relative else np.zeros(
            len(mean)
        )

    def completed(self, values: np.ndarray, members: np.ndarray, call: Call) -> np.ndarray:
        """The best points with these values of the entries, unless sigma has terms."""
        best = [
            np.column_stack(self._best(self._solved(index, values[some], own, call)))[:, : self.first]
            for index, some, own in self._by_layout(members)
        ]
        return np.column_stack([np.concatenate(best), values])

    def profiled(self, values: np.ndarray, members: np.ndarray, call: Call) -> Evaluation:
        """At those points, as a function of the entries alone."""
        found, p = [], self.mean_size
        for index, some, own in self._by_layout(members):
            solved = self._solved(index, values[some], own, call)
            mean, log_sigma = self._best(solved)
            value, gradient, hessian = solved.evaluation(mean, log_sigma, call)
            bends = hessian[:, p + 1 :, p + 1 :]
            if call.order == 2:
                mixed = np.exp(log_sigma)[:, None, None] * solved.root @ hessian[:, :p, p + 1 :]
                bends = bends + mixed.mT @ mixed
                if self.relative:
                    bends -= (
                        hessian[:, p + 1 :, p, None]
                        * hessian[:, None, p, p + 1 :]
                        / hessian[:, p, p, None, None]
                    )
            found.append(Evaluation(value + pick(self._products[index][1], own), gradient[:, p + 1 :], bends))
        return found[0] if len(found) == 1 else Evaluation(*map(np.concatenate, zip(*found)))

    def information(self, points: np.ndarray, members: np.ndarray, call: Call, of: np.ndarray) -> np.ndarray:
        if self.has_terms:
            every, layouts = np.concatenate(points), self._by_layout(np.tile(members, len(points)))
            forms = [self._with_sigma(index, every[some], own, call)[0].form for index, some, own in layouts]
            return np.stack(np.split(np.concatenate(forms), len(points)))[:, :, :-1, :-1]
        # The moves are short, so one factor and its slopes serve them all.
        found, changes = [], points[:, :, self.first :] - points[0, :, self.first :]
        for index, some, own in self._by_layout(members):
            solved = self._solved(index, points[0, some, self.first :], own, call)
            found.append(solved.form + np.einsum("bme,meij->bmij", changes[:, some], solved.form_slopes()))
        precision = np.exp(-2 * points[:, :, self.mean_size, None, None]) if self.relative else 1.0
        return np.concatenate(found, axis=1)[:, :, :-1, :-1] * precision

    def _given_sigma(self, index: int, points: np.ndarray, members: np.ndarray, call: Call) -> Evaluation:
        """With no derivatives by the coefficients of sigma."""
        (solved, constant), p = self._with_sigma(index, points, members, call), self.mean_size
        found = solved.evaluation(points[:, :p], np.zeros(len(points)), call)
        return _only(
            found._replace(value=found.value + constant), np.delete(np.arange(found.gradient.shape[1]), p)
        )

    def _with_sigma(
        self, index: int, points: np.ndarray, members: np.ndarray, call: Call
    ) -> tuple[Solved, np.ndarray]:
        linear, count = self._linear[index], len(points)
        sets = members if self._shared else np.full(count, index)
        centred = pick(self._origin, sets) + apply(pick(self._basis, sets), points[:, : self.first])
        inputs, matrices = of_members(linear.rows.inputs(self.model), linear.rows.matrices, members)
        sigma = evaluated(self._sigma, inputs | predictor_inputs(self._of_sigma, matrices, centred))
        products, constant = linear.products(
            np.where(sigma > 0, sigma, np.nan) + np.zeros((count, 1)), members
        )
        forms = Forms(products, points[:, self.first :], np.arange(count), call.entries)
        return Solved(linear, forms, members, call.restricted), constant

    def _differenced(self, index: int, points: np.ndarray, members: np.ndarray, call: Call) -> Evaluation:
        (count, size), varied = points.shape, np.arange(self.mean_size, self.first)
        others, centre = np.delete(np.arange(size), varied), self._given_sigma(index, points, members, call)
        gradient, hessian = np.zeros((count, size)), np.zeros((count, size, size))
        if not call.order:
            return Evaluation(centre.value, gradient, hessian)
        offsets, on_axes = stencil(len(varied))[1:], 4 * len(varied)

        def at(offsets: np.ndarray, order: int) -> Evaluation:
            moved = np.tile(points, (len(offsets), 1, 1))
            moved[:, :, varied] += _STEP * offsets[:, None]
            step = max(1, _CELLS_AT_ONCE // (count * self.rows.length * (self.first + 1)))
            parts = [
                self._given_sigma(
                    index, some.reshape(-1, size), np.tile(members, len(some)), call._replace(order=order)
                )
                for some in np.split(moved, range(step, len(moved), step))
            ]
            return Evaluation(
                *(np.concatenate(own).reshape(-1, count, *own[0].shape[1:]) for own in zip(*parts))
            )

        along = at(offsets[:on_axes], call.order - 1)
        across = np.zeros((len(offsets) - on_axes, count))
        if call.order == 2 and len(across):
            across = at(offsets[on_axes:], 0).value
        slopes, bends = from_stencil(np.concatenate([centre.value[None], along.value, across]), len(varied))
        gradient[:, others], gradient[:, varied] = centre.gradient, slopes.T / _STEP
        mixed = along_lines(along.gradient.reshape(len(varied), 4, count, -1)).swapaxes(0, 1) / _STEP
        hessian[:, others[:, None], others], hessian[:, varied[:, None], varied] = (
            centre.hessian,
            bends.T / _STEP**2,
        )
        hessian[:, varied[:, None], others], hessian[:, others[:, None], varied] = mixed, mixed.mT
        return Evaluation(centre.value, gradient, hessian)
