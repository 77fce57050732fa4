"""Starting points: the family's guesses for a plain sample, carried over to predictors."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from likely.families.parts import Known, Limit, Start
from likely.families.sample import Sample
from likely.optimize import apply
from likely.regression.regression import LinearPredictor
from likely.regression.row_sum import predictor_inputs
from likely.regression.rows import Rows
from likely.regression.standardised import Standardised
from likely.regression.symbols import offset_input
from likely.types import Numbers

# Residuals that are this share of the response's spread say nothing of a scale that a prior will hold up,
# and a start there would give the search units far too small.
_EXACT_FIT = 1e-6

# As `Family.starts`. A value for a parameter with terms may differ by row.
StartRule = Callable[[Sample, Known], Sequence[Start]]


@dataclass(frozen=True)
class StartingPoint:
    """A point u for each set. With a `limit`, the coordinate `pinned` is held where it starts.

    A warm start, or the user's, has the family's own start as its `origin`.
    """

    points: np.ndarray
    limit: Limit | None = None
    pinned: int = 0
    origin: np.ndarray | None = None

    @property
    def cold(self) -> np.ndarray:
        return self.points if self.origin is None else self.origin


def _beyond_the_ends(y: np.ndarray, rows: Rows, least: float) -> np.ndarray:
    """An end of the support that starts on a censored row's own end would leave that row no probability."""
    room = 0.2 * Sample(y).sd
    y = np.where(np.isnan(rows.columns.get("below", np.nan)), y, np.maximum(y - room, (y + least) / 2))
    return np.where(np.isnan(rows.columns.get("above", np.nan)), y, y + room)


def candidates(
    problem: Standardised, rule: StartRule, expression_start: Mapping[str, np.ndarray] | None = None
) -> list[StartingPoint]:
    """The user's start first, if there is one, then the family's own."""
    model = problem.model
    stated = {**model.specification.start, **(expression_start or {})}
    named = {
        model.parameters.direct(name, "start"): value
        for name, value in stated.items()
        if name not in model.fixed and name not in model.specification.name_terms
    }
    chosen = {parameter.index or 0: parameter.to_link(value, "start") for parameter, value in named.items()}
    in_expressions = {
        entry: chosen[entry]
        for predictor in model.predictors
        for entry in range(predictor.entries.start, predictor.entries.stop)
        if predictor.parameter is None and entry in chosen
    }
    found = _Starter(problem, chosen).candidates(rule)
    if len(chosen) > len(in_expressions) and not model.family.starts_as_written:
        own = _Starter(problem, in_expressions).candidates(rule)
        found = [replace(candidate, origin=own[0].points) for candidate in found] + own
    return found


def candidates_at(
    problem: Standardised, rule: StartRule, entries: Sequence[int], values: np.ndarray
) -> list[StartingPoint]:
    """The family's starts for one set, given each row of `values` for these entries of theta."""
    shape = (len(values), problem.rows.length)
    copies = {name: np.broadcast_to(column, shape) for name, column in problem.rows.columns.items()}
    repeated = replace(problem, rows=problem.rows.with_columns(len(values), **copies))
    return _Starter(repeated, {entry: values[:, [i]] for i, entry in enumerate(entries)}).candidates(rule)


def candidates_by(problem: Standardised, starts: StartRule) -> list[StartingPoint]:
    """From another rule for starts than the family's own."""
    return _Starter(problem, {}).made_by(starts)


class _Starter:
    """`chosen` holds the entries of theta that start at given values."""

    def __init__(self, problem: Standardised, chosen: dict[int, Numbers]) -> None:
        self.problem, self.model, self.rows, self.chosen = problem, problem.model, problem.rows, chosen
        self._regressions: dict[str, _LeastSquares] = {}
        self.known = self._known()

    def _known(self) -> dict[str, Numbers]:
        """The family's parameters that the data, the constants and the user's start determine."""
        predictors = {
            predictor.symbol: self.chosen[predictor.entries.start]
            for predictor in self.model.predictors
            if predictor.design is None and predictor.entries.start in self.chosen
        }
        with_terms = (p for p in self.model.predictors if p.parameter is None and p.design is not None)
        predictors |= {predictor.symbol: self._of_name(predictor) for predictor in with_terms}
        return self.rows.known(self.model, predictors | self.model.nothing_unseen)

    def _of_name(self, predictor: LinearPredictor) -> Numbers:
        """The linear predictor with which a name in an expression starts."""
        points = np.zeros((self.rows.sets, self.model.parameters.size))
        points[:, predictor.entries] = self._written(predictor)
        centred = self.problem.centred_point(self._with_chosen(points), np.arange(self.rows.sets))
        return predictor_inputs([predictor], self.rows.matrices, centred)[predictor.symbol]

    def _written(self, predictor: LinearPredictor) -> np.ndarray:
        """The coordinates that give every row the name's own start, besides any offset."""
        return self.model.specification.start[predictor.name] * self.regression(predictor).constant()

    def _with_chosen(self, points: np.ndarray) -> np.ndarray:
        if not self.chosen:
            return points
        sets, coordinates = np.arange(self.rows.sets), self.problem.coordinates
        theta = coordinates.theta(points, sets)
        for index, value in self.chosen.items():
            theta[:, index] = np.ravel(value)
        return coordinates.locate(theta, sets)

    def regression(self, predictor: LinearPredictor) -> _LeastSquares:
        if predictor.name not in self._regressions:
            self._regressions[predictor.name] = _LeastSquares(self.problem, self.rows, predictor)
        return self._regressions[predictor.name]

    def candidates(self, rule: StartRule) -> list[StartingPoint]:
        plain = self._sample()
        sample, trend, known = self._detrended(plain)
        starts = rule(sample, known)
        found = [self._place(start, trend) for start in starts]
        if trend is not None and len(starts) > 1:
            # Outliers can drag least squares into the basin of a lower maximum.
            found.append(self._place(rule(plain, self.known)[0], None))
        return found

    def made_by(self, starts: StartRule) -> list[StartingPoint]:
        sample, trend, known = self._detrended(self._sample())
        return [self._place(start, trend) for start in starts(sample, known)]

    def _sample(self) -> Sample:
        family, y = self.model.family, self.rows.typical_values()
        if family.support.discrete and self.rows.censored:
            y = np.maximum(np.ceil(y), family.support.lower)
        elif self.rows.censored and any(parameter.edge for parameter in family.parameters):
            y = _beyond_the_ends(y, self.rows, family.support.lower)
        return Sample.of(y, self.rows.weights)

    def _detrended(
        self, sample: Sample
    ) -> tuple[Sample, tuple[np.ndarray, np.ndarray] | None, dict[str, Any]]:
        """The sample less the first parameter's variation; that variation and its level, as linked."""
        model, y = self.model, sample.values
        first = next((p for p in model.family.parameters if p.name in model.family.main), None)
        if first is None or first.role is None or model.family.support.discrete:
            return sample, None, self.known
        predictor = next(
            (
                predictor
                for predictor in model.predictors
                if predictor.name == first.name and predictor.design
            ),
            None,
        )
        if predictor is None:
            given = self.known.get(first.name)
            if np.ndim(given) < 2 or first.role != "location" or not np.isfinite(given).all():  # type: ignore[arg-type]
                return sample, None, self.known
            return Sample(y - given, sample.weights), None, self.known | {first.name: np.float64(0.0)}
        additive = first.role == "location"
        # Where the support has stated ends, moving the values could take them outside it.
        confined = any(parameter.edge or parameter.required for parameter in model.family.parameters)
        if confined or predictor.link.name != ("log" if first.role == "scale" else "identity"):
            return sample, None, self.known
        response = y if additive else np.log(np.where(y > 0, y, 0.01 * np.abs(sample.mean) + 1e-300))
        regression = self.regression(predictor)
        coefficients = regression.solve(response - regression.offset)
        fitted = regression.predict(coefficients)
        level = Sample(fitted, sample.weights).mean
        flat = y - (fitted - level) if additive else y * np.exp(level - fitted)
        if model.specification.priors:
            flat = np.where(Sample(flat, sample.weights).sd < _EXACT_FIT * sample.sd, y, flat)
        return Sample(flat, sample.weights), (coefficients, level), self.known

    def _place(self, start: Start, trend: tuple[np.ndarray, np.ndarray] | None) -> StartingPoint:
        problem, model = self.problem, self.model
        points = np.zeros((self.rows.sets, model.parameters.size))
        pinned = None
        for predictor in model.predictors:
            if predictor.parameter is None:
                points[:, predictor.entries] = 0.0 if predictor.design is None else self._written(predictor)
                continue
            value = (
                start.values[predictor.name]
                if predictor.name in start.values
                else model.own_start(predictor, Sample(self.rows.typical_values(), self.rows.weights))
            )
            eta = predictor.link.forward(value)
            if predictor.design is None:
                points[:, predictor.entries] = eta
                pinned = (
                    predictor.entries.start
                    if start.limit and start.limit.parameter == predictor.name
                    else pinned
                )
            else:
                eta = np.where(np.isfinite(eta), eta, 0.0 if predictor.link.unitless else 1.0)
                follows = trend is not None and predictor.name in model.family.main
                points[:, predictor.entries] = self.regression(predictor).start(
                    eta, trend if follows else None
                )
        for entry in reversed(problem.coordinates.rising):
            points[:, entry] -= points[:, entry - 1]
        points = self._with_chosen(points)
        return StartingPoint(points) if pinned is None else StartingPoint(points, start.limit, pinned)


class _LeastSquares:
    """Least squares for one predictor, in its own coordinates."""

    def __init__(self, problem: Standardised, rows: Rows, predictor: LinearPredictor) -> None:
        self.rows, self.matrix = rows, rows.matrices.get(predictor.design or "") if predictor.by_row else None
        self.offset: Numbers = rows.columns.get(offset_input(predictor.design), 0.0)
        self._normal: np.ndarray | None = None
        if self.matrix is not None and problem.to_centred is not None:
            origin, basis = problem.to_centred
            self.basis = np.ascontiguousarray(basis[:, predictor.entries, predictor.entries])
            if origin[:, predictor.entries].any():
                self.offset = self.offset + self.matrix.times(origin[:, predictor.entries])

    def _mean(self, values: Numbers) -> np.ndarray:
        return (
            Sample(values, self.rows.weights).mean
            if isinstance(values, np.ndarray) and values.ndim
            else np.full((1, 1), values)
        )

    def solve(self, target: np.ndarray) -> np.ndarray:
        if self.matrix is None:
            return self._mean(target)
        weights, basis = self.rows.weights, self.basis
        if self._normal is None:
            normal = basis.mT @ self.matrix.gram(weights, self.matrix) @ basis
            # The ridge only keeps held and aliased coordinates at zero.
            ridge = 1e-15 * (self.rows.total()[:, None, None] + normal) * np.eye(basis.shape[1])
            self._normal = np.linalg.inv(normal + ridge)
        weighted = target if weights is None else target * weights
        sets = max(len(weighted), len(self.matrix.dense))
        products = self.matrix.project(
            np.ascontiguousarray(np.broadcast_to(weighted, (sets, self.rows.length)))
        )
        return apply(self._normal, apply(basis.mT, products))

    def predict(self, coefficients: np.ndarray) -> np.ndarray:
        if self.matrix is None:
            return coefficients + self.offset + np.zeros((1, self.rows.length))
        return self.matrix.times(apply(self.basis, coefficients)) + self.offset

    def constant(self) -> np.ndarray:
        """The coordinates that come closest to a predictor of 1."""
        if self.matrix is None:
            return np.ones((1, 1))
        if self.matrix.intercept and self.basis[:, 0, 0].all() and not self.basis[:, 1:, 0].any():
            return np.eye(1, self.basis.shape[1]) / self.basis[:, 0, :1]
        return self.solve(np.ones((1, self.rows.length)))

    def start(self, eta: np.ndarray, trend: tuple[np.ndarray, np.ndarray] | None) -> np.ndarray:
        eta = np.atleast_2d(eta)
        if eta.shape[1] > 1:
            return self.solve(eta - self.offset) + (
                0.0 if trend is None else trend[0] - trend[1] * self.constant()
            )
        if trend is not None:
            return trend[0] + (eta - trend[1]) * self.constant()
        if np.ndim(self.offset) == 0:
            return eta * self.constant()
        return (eta - self._mean(self.offset)) * self.constant()
