"""The fitted distribution of each row."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import LikelyError, listed
from ..families import Family
from ..kernels import evaluate
from ..model import Model, Rows
from ..model.assembly import check_parameters
from ..model.row_sum import slot_inputs
from ..optimize import apply
from .result import Result


@dataclass(frozen=True)
class Predictor:
    """A model on some rows. `shape` is () when all rows are alike and none were asked for."""

    model: Model
    rows: Rows
    shape: tuple[int, ...]

    @classmethod
    def of(cls, result: Result, newdata: Any, purpose: str) -> Predictor:
        model = result.require_model(purpose)
        if newdata is not None:
            frame = model.record.replay(newdata)
            rows = Rows.of(model, frame)
            check_parameters(model, rows.known(model), frame)
            return cls(model, rows, (rows.length,))
        if not model.varies_by_row:
            return cls(model, Rows(1, 1, {}), ())
        if result.source is None or result.source.rows is None:
            raise LikelyError(f"This fit holds no rows: give `newdata` with {listed(model.record.needs)}.")
        return cls(model, result.source.rows, (result.source.rows.length,))

    def slots(self, theta: np.ndarray) -> dict[str, Any]:
        """Each slot on its link scale, for a batch of theta: scalars, or (batch, rows or 1)."""
        stored = np.array(theta)
        for slot in self.model.slots:
            if slot.by_row:
                stored[:, slot.entries] = apply(
                    self.rows.matrices[slot.design or ""].mixing, theta[:, slot.entries]
                )
        return slot_inputs(self.model.slots, self.rows.matrices, stored)

    def natural(
        self, slots: Mapping[str, Any], inputs: Mapping[str, Any] | None = None
    ) -> dict[str, np.ndarray]:
        """The family's parameters. A random intercept is the input "effect", and 0 unless that is given."""
        known = {"effect": 0.0, **(self.rows.inputs(self.model) if inputs is None else inputs), **slots}
        return {
            name: evaluate(expression, {symbol: known[symbol] for symbol in expression.symbols})
            for name, expression in self.model.natural.items()
        }

    def given(self, slots: Mapping[str, Any], inputs: Mapping[str, Any]) -> Family:
        return self.model.family.given(**self.natural(slots, inputs))

    def distribution(self, theta: np.ndarray) -> Family:
        """For one theta, with parameters of `shape`."""
        natural = self.natural(self.slots(theta[None]))
        for parameter in self.model.guarded:
            if (outside := ~parameter.admits(natural[parameter.name])).any():
                raise LikelyError(
                    f"The fitted `{parameter.name}` leaves its range in row {np.argmax(outside) + 1}, where it is "
                    f"{natural[parameter.name][outside].flat[0]:.6g}. The model cannot be extrapolated so far."
                )
        return self.model.family.given(**{name: self.shaped(values) for name, values in natural.items()})

    def draw(self, theta: np.ndarray, rng: np.random.Generator, count: int) -> np.ndarray:
        """`count` new responses for each row, as rows hold them."""
        natural = {name: value[()] for name, value in self.natural(self.slots(theta[None])).items()}
        return np.ascontiguousarray(self.model.family.draw(rng, (count, self.rows.length), **natural))

    def shaped(self, values: np.ndarray) -> Any:
        return np.broadcast_to(values.reshape(-1), self.shape) if self.shape else float(values.item())
