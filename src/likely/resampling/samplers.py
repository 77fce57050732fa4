"""Ways of making new data sets: from a fitted model, or from the rows themselves."""

from __future__ import annotations

from dataclasses import replace
from typing import Protocol

import numpy as np

from likely.errors import LikelyError
from likely.estimation.result import Result
from likely.inference.censoring import Censoring
from likely.models.regression_model import RegressionModel
from likely.regression.rows import CENSORED, STATED, Rows
from likely.tables.spacing import evenly_spaced
from likely.types import Seed

MAX_ROWS = 50_000_000


class Sampler(Protocol):
    @property
    def length(self) -> int: ...

    def __call__(self, rng: np.random.Generator, count: int) -> Rows: ...


class Parametric:
    """New responses for a design, from the model at `theta`, censored as the real ones were.

    A row of weight w becomes w rows. With `n`, the design is repeated or thinned to that many.
    """

    def __init__(
        self, model: RegressionModel, rows: Rows, theta: np.ndarray, n: int | None = None, censor: bool = True
    ) -> None:
        self.model, self.theta, self.original_length = model, theta, rows.length
        if cause := model.why_no_likelihood:
            raise LikelyError(f"This fit gives no simulations: {cause}.", 'Use method="rows" in a bootstrap.')
        self.positions = _positions(rows, n)
        self.rows = self.design(rows)
        self.length = self.rows.length
        self.censoring = (
            Censoring(self.rows.columns, model.family.support) if censor and rows.censored else None
        )

    @classmethod
    def of(cls, result: Result, n: int | None = None, censor: bool = True) -> Parametric:
        model = result.require_model("simulations")
        if result.is_loaded and not model.varies_by_row and n is not None:
            return cls(model, Rows(1, 1, {}), result.theta, n)
        return cls(model, result.require_rows("simulations"), result.theta, n, censor)

    def design(self, rows: Rows) -> Rows:
        """Any model's rows of the same table, repeated and thinned as this one's are."""
        if self.positions is None:
            return rows
        repeated = rows.at(self.positions)
        repeated = replace(
            repeated, columns={name: v for name, v in repeated.columns.items() if name != "weight"}
        )
        # Each repeat of the design has groups of its own.
        turn = np.arange(repeated.length) // (
            self.original_length if rows.weights is None else int(rows.total()[0])
        )
        groupings = {
            name: np.unique(codes + turn * (codes.max() + 1), return_inverse=True)[1].reshape(1, -1)
            for name, codes in repeated.groupings.items()
        }
        return replace(repeated, groupings=groupings)

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Uncensored responses as rows hold them, (count, length)."""
        with np.errstate(all="ignore"):
            return self.model.generator_of(self.rows).draw(self.theta, rng, count)

    def responses(self, rng: np.random.Generator, count: int) -> dict[str, np.ndarray]:
        y = self.draw(rng, count)
        if y.ndim == 3:
            return {f"y[{j}]": np.ascontiguousarray(y[..., j]) for j in range(y.shape[2])}
        return {"y": y} if self.censoring is None else self.censoring.apply(y, rng)

    def __call__(self, rng: np.random.Generator, count: int) -> Rows:
        return with_responses(self.rows, self.responses(rng, count))


def with_responses(design: Rows, responses: dict[str, np.ndarray]) -> Rows:
    columns = {name: values for name, values in design.columns.items() if name not in CENSORED + STATED}
    return replace(design, sets=len(next(iter(responses.values()))), columns=columns | responses)


def _counts(weights: np.ndarray) -> np.ndarray:
    if (weights % 1).any():
        raise LikelyError(
            "Weights that are not whole numbers are no count of rows to simulate.", 'Use method="rows".'
        )
    if weights.sum() > MAX_ROWS:
        raise LikelyError(
            f"The weights stand for more than {MAX_ROWS:,} rows to simulate.", 'Use method="rows".'
        )
    return weights.astype(np.intp)


def _positions(rows: Rows, n: int | None) -> np.ndarray | None:
    if rows.weights is None and n in (None, rows.length):
        return None
    positions = np.arange(rows.length)
    positions = positions if rows.weights is None else np.repeat(positions, _counts(rows.weights[0]))
    if n is None:
        return positions
    whole, rest = divmod(n, len(positions))
    return np.r_[np.tile(positions, whole), positions[evenly_spaced(len(positions), rest) if rest else []]]


class Resampler:
    """Rows, or whole clusters, drawn with replacement. A data set is the same rows with new weights."""

    def __init__(self, rows: Rows, clusters: np.ndarray | None = None) -> None:
        self.rows, self.clusters, self.length = rows, clusters, rows.length
        self.units = rows.length if clusters is None else int(clusters.max()) + 1
        if (rows.total()[0] if clusters is None else self.units) < 2:
            raise LikelyError('One row, or one cluster, cannot be resampled. Use method="parametric".')

    def __call__(self, rng: np.random.Generator, count: int) -> Rows:
        weights = self.rows.weights
        if weights is not None and self.clusters is None:
            # A row of weight w is w rows, each of which may be drawn.
            total = weights.sum()
            drawn = rng.multinomial(round(total), weights[0] / total, count) * (total / round(total))
            return self.rows.with_columns(count, weight=drawn)
        picks = rng.integers(self.units, size=(count, self.units)) + self.units * np.arange(count)[:, None]
        drawn = np.bincount(picks.ravel(), minlength=picks.size).reshape(picks.shape).astype(float)
        drawn = drawn if self.clusters is None else drawn.take(self.clusters, axis=1)
        return self.rows.with_columns(count, weight=drawn if weights is None else drawn * weights)


def simulate(result: Result, reps: int | None, newdata: object, rng: Seed) -> np.ndarray:
    """New responses for the fitted rows or for `newdata`, before any censoring."""
    model, generator = result.require_model("simulations"), np.random.default_rng(rng)
    if newdata is not None:
        sampler = Parametric(model, result.distributions(newdata, "simulations").rows, result.theta)
    else:
        sampler = Parametric.of(
            result, result.fingerprint.rows if result.is_loaded and result.fingerprint else None, censor=False
        )
    if (reps or 1) * sampler.length > 10 * MAX_ROWS:
        raise LikelyError(
            f"That is more than {10 * MAX_ROWS:,} values. Use `lk.study`, which keeps none of them."
        )
    values = model.family.labelled(sampler.draw(generator, reps or 1))
    return values[0] if reps is None else values
