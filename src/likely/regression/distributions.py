"""The fitted distribution of each row."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from likely.errors import LikelyError
from likely.families import Family
from likely.families.blend import Blend, Part
from likely.families.parts import Known
from likely.regression.regression import Regression
from likely.regression.row_sum import centred_coefficients, predictor_inputs
from likely.regression.rows import Rows
from likely.regression.symbols import evaluated
from likely.types import Numbers


@dataclass(frozen=True)
class RowDistributions:
    """A model on some rows. `shape` is () when all rows are alike and none were asked for."""

    model: Regression
    rows: Rows
    shape: tuple[int, ...]

    @property
    def by_row(self) -> bool:
        """Whether a row's distribution depends on theta through its own predictors alone."""
        return True

    @property
    def conditional(self) -> bool:
        """Whether it depends on the fitted responses too, and not only on theta."""
        return False

    @property
    def input_errors(self) -> Mapping[str, np.ndarray]:
        """What is uncertain of some `inputs` even if theta is known: a factor, (any, rows), of their
        covariance."""
        return {}

    def shared_errors(self, weights: np.ndarray) -> Mapping[str, float]:
        """Likewise of a weighted sum of those inputs, where theta has no part in their common level."""
        return {}

    @property
    def remark(self) -> str:
        """What stands for anything unseen, in words."""
        return ""

    def require_slopes(self, feature: str) -> None:
        """Refuse if the derivatives of a method of the distributions, by theta, cannot be had."""

    def predictors(self, theta: np.ndarray) -> dict[str, np.ndarray]:
        """Each predictor on its link scale, linear in a batch of theta: scalars, or (batch, rows or 1)."""
        predictors, matrices = self.model.predictors, self.rows.matrices
        return predictor_inputs(predictors, matrices, centred_coefficients(predictors, matrices, theta))

    def inputs(self) -> dict[str, np.ndarray]:
        """All else that the rows' distributions depend on: scalars, or (1, rows)."""
        return self.rows.inputs(self.model)

    def response_scale(self, known: Mapping[str, Any]) -> dict[str, np.ndarray]:
        """The family's parameters, from predictors and inputs."""
        return {name: evaluated(expression, known) for name, expression in self.model.response_scale.items()}

    def given(self, known: Mapping[str, Numbers]) -> Family:
        """The distributions, (batch, rows), from predictors and inputs."""
        return self.model.family.given(**self.response_scale(known))

    def nodes(self, theta: np.ndarray) -> tuple[Family, dict[str, np.ndarray], np.ndarray]:
        """For a batch of theta: a family, its parameters as (batch, rows, nodes), and the nodes' weights.

        There is one node, unless something unseen is averaged over.
        """
        response_scale = self.response_scale(self.inputs() | self.predictors(theta))
        return (
            self.model.family,
            {name: np.atleast_2d(values)[..., None] for name, values in response_scale.items()},
            np.ones(1),
        )

    def at(self, rows: np.ndarray) -> RowDistributions:
        return replace(self, rows=self.rows.at(rows), shape=rows.shape) if self.shape else self

    def checked_nodes(self, theta: np.ndarray) -> tuple[Family, dict[str, np.ndarray], np.ndarray]:
        family, response_scale, weights = self.nodes(theta)
        for parameter in self.model.guarded:
            if (outside := ~parameter.admits(response_scale[parameter.name])).any():
                raise LikelyError(
                    f"The fitted `{parameter.name}` leaves its range: in some rows it is "
                    f"{response_scale[parameter.name][outside][0]:.6g}. The model cannot be extrapolated "
                    "so far."
                )
        return family, response_scale, weights

    def _components(self, theta: np.ndarray, rows: np.ndarray) -> dict[str, np.ndarray]:
        _, response_scale, inner = self.at(rows).checked_nodes(theta)
        return side_by_side(response_scale, len(theta), len(inner))

    def blended(self, theta: np.ndarray, weights: np.ndarray) -> Family:
        """The rows' distributions averaged over a batch of theta, worked out a few rows at a time."""
        family, _, inner = self.at(np.zeros(1, int)).nodes(theta[:2])
        values = functools.partial(self._components, theta)
        return Blend([Part(family, self.shape, np.outer(weights, inner).reshape(1, -1), values)])

    @property
    def averages(self) -> bool:
        """Whether even one theta has several nodes."""
        return False

    def distribution(self, theta: np.ndarray) -> Family:
        """For one theta."""
        if self.averages:
            return self.blended(theta[None], np.ones(1))
        family, response_scale, _ = self.checked_nodes(theta[None])
        return family.given(**{name: self._shaped(values) for name, values in response_scale.items()})

    def _shaped(self, values: np.ndarray) -> Numbers:
        return np.broadcast_to(values.reshape(-1), self.shape) if self.shape else float(values.item())

    def draw(self, theta: np.ndarray, rng: np.random.Generator, count: int) -> np.ndarray:
        """`count` new responses for each row, as rows hold them. All that is unseen is drawn anew."""
        known = self.rows.inputs(self.model) | RowDistributions.predictors(self, theta[None])
        known |= self.model.draw_unseen(self.rows.groupings, known, rng, count)
        response_scale = {name: value[()] for name, value in self.response_scale(known).items()}
        return np.ascontiguousarray(self.draw_given(response_scale, rng, count))

    def draw_given(self, params: Known, rng: np.random.Generator, count: int) -> Numbers:
        return self.model.family.draw(rng, (count, self.rows.length), **params)


def side_by_side(response_scale: Mapping[str, np.ndarray], batch: int, nodes: int) -> dict[str, np.ndarray]:
    """From (batch, rows, nodes) to (rows, components)."""
    whole = {
        name: np.broadcast_to(values, (batch, values.shape[1], nodes))
        for name, values in response_scale.items()
    }
    return {name: values.swapaxes(0, 1).reshape(-1, batch * nodes) for name, values in whole.items()}
