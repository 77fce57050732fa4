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
from likely.regression.regression import Regression
from likely.regression.row_sum import slot_inputs, stored_coefficients
from likely.regression.rows import Rows
from likely.regression.symbols import evaluated
from likely.types import Numbers


@dataclass(frozen=True)
class Predictor:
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
    def predictor_errors(self) -> np.ndarray | None:
        """What is uncertain of each row's main linear predictor even if theta is known."""
        return None

    def require_slopes(self, feature: str) -> None:
        """Refuse if the derivatives of a method of the distributions, by theta, cannot be had."""

    def slots(self, theta: np.ndarray) -> dict[str, np.ndarray]:
        """Each slot on its link scale, linear in a batch of theta: scalars, or (batch, rows or 1)."""
        slots, matrices = self.model.slots, self.rows.matrices
        return slot_inputs(slots, matrices, stored_coefficients(slots, matrices, theta))

    def inputs(self) -> dict[str, np.ndarray]:
        """All else that the rows' distributions depend on: scalars, or (1, rows)."""
        return self.rows.inputs(self.model)

    def natural(self, known: Mapping[str, Any]) -> dict[str, np.ndarray]:
        """The family's parameters, from slots and inputs."""
        return {name: evaluated(expression, known) for name, expression in self.model.natural.items()}

    def given(self, known: Mapping[str, Numbers]) -> Family:
        """The distributions, (batch, rows), from slots and inputs."""
        return self.model.family.given(**self.natural(known))

    def nodes(self, theta: np.ndarray) -> tuple[Family, dict[str, np.ndarray], np.ndarray]:
        """For a batch of theta: a family, its parameters as (batch, rows, nodes), and the nodes' weights.

        There is one node, unless something unseen is averaged over.
        """
        natural = self.natural(self.inputs() | self.slots(theta))
        return (
            self.model.family,
            {name: np.atleast_2d(values)[..., None] for name, values in natural.items()},
            np.ones(1),
        )

    def at(self, rows: np.ndarray) -> Predictor:
        return replace(self, rows=self.rows.at(rows), shape=rows.shape) if self.shape else self

    def checked_nodes(self, theta: np.ndarray) -> tuple[Family, dict[str, np.ndarray], np.ndarray]:
        family, natural, weights = self.nodes(theta)
        for parameter in self.model.guarded:
            if (outside := ~parameter.admits(natural[parameter.name])).any():
                raise LikelyError(
                    f"The fitted `{parameter.name}` leaves its range: in some rows it is "
                    f"{natural[parameter.name][outside][0]:.6g}. The model cannot be extrapolated so far."
                )
        return family, natural, weights

    def _components(self, theta: np.ndarray, rows: np.ndarray) -> dict[str, np.ndarray]:
        _, natural, inner = self.at(rows).checked_nodes(theta)
        return side_by_side(natural, len(theta), len(inner))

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
        family, natural, _ = self.checked_nodes(theta[None])
        return family.given(**{name: self._shaped(values) for name, values in natural.items()})

    def _shaped(self, values: np.ndarray) -> Numbers:
        return np.broadcast_to(values.reshape(-1), self.shape) if self.shape else float(values.item())

    def draw(self, theta: np.ndarray, rng: np.random.Generator, count: int) -> np.ndarray:
        """`count` new responses for each row, as rows hold them. All that is unseen is drawn anew."""
        known = self.rows.inputs(self.model) | Predictor.slots(self, theta[None])
        known |= self.model.draw_unseen(self.rows.groupings, known, rng, count)
        natural = {name: value[()] for name, value in self.natural(known).items()}
        return np.ascontiguousarray(self.model.family.draw(rng, (count, self.rows.length), **natural))


def side_by_side(natural: Mapping[str, np.ndarray], batch: int, nodes: int) -> dict[str, np.ndarray]:
    """From (batch, rows, nodes) to (rows, components)."""
    whole = {
        name: np.broadcast_to(values, (batch, values.shape[1], nodes)) for name, values in natural.items()
    }
    return {name: values.swapaxes(0, 1).reshape(-1, batch * nodes) for name, values in whole.items()}
