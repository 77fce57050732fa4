"""The fitted distribution of each row."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..data import Table, as_table
from ..errors import LikelyError, listed
from ..families import GARCH, Family
from ..families.blend import Blend, Part
from ..kernels import evaluate
from ..model import Model, Rows
from ..model.assembly import check_parameters
from ..model.row_sum import slot_inputs, stored_coefficients
from .result import Result

# An even grid over a standard normal effect. It converges as fast as Gauss-Hermite, and on steep tails too.
_EFFECTS = np.linspace(-7.5, 7.5, 101)


@dataclass(frozen=True)
class Predictor:
    """A model on some rows. `shape` is () when all rows are alike and none were asked for."""

    model: Model
    rows: Rows
    shape: tuple[int, ...]

    @staticmethod
    def of(result: Result, newdata: Any, purpose: str, response: bool = False) -> Predictor:
        model = result.require_model(purpose)
        if newdata is not None:
            table = as_table(newdata)
            _require_columns(model, table, response)
            frame = model.record.replay(table, response=response)
            if frame.kept is not None:
                raise LikelyError("Some new rows have missing values or no weight. Leave them out first.")
            rows = Rows.of(model, frame)
            check_parameters(model, rows.known(model), frame)
        elif not model.varies_by_row and not response:
            return Predictor(model, Rows(1, 1, {}), ())
        elif result.source is None or result.source.rows is None:
            needs = model.record.uses if response else model.record.needs
            raise LikelyError(
                f"This fit holds no rows: give `newdata`{f' with {listed(needs)}' * bool(needs)}."
            )
        else:
            rows = result.source.rows
        if isinstance(model.family, GARCH):
            from .forecasts import SeriesPredictor

            return SeriesPredictor(model, rows, (rows.length,), result, future=newdata is not None)
        if model.random is not None:
            return GroupPredictor.on(result, model, rows)
        return Predictor(model, rows, (rows.length,))

    def slots(self, theta: np.ndarray) -> dict[str, Any]:
        """Each slot on its link scale, linear in a batch of theta: scalars, or (batch, rows or 1)."""
        slots, matrices = self.model.slots, self.rows.matrices
        return slot_inputs(slots, matrices, stored_coefficients(slots, matrices, theta))

    def inputs(self) -> dict[str, Any]:
        """All else that the rows' distributions depend on: scalars, or (1, rows)."""
        return self.rows.inputs(self.model)

    def natural(self, known: Mapping[str, Any]) -> dict[str, np.ndarray]:
        """The family's parameters, from slots and inputs."""
        return {
            name: evaluate(expression, {symbol: known[symbol] for symbol in expression.symbols})
            for name, expression in self.model.natural.items()
        }

    def given(self, known: Mapping[str, Any]) -> Any:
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

    def _shaped(self, values: np.ndarray) -> Any:
        return np.broadcast_to(values.reshape(-1), self.shape) if self.shape else float(values.item())

    def draw(self, theta: np.ndarray, rng: np.random.Generator, count: int) -> np.ndarray:
        """`count` new responses for each row, as rows hold them. Groups get new effects."""
        known, groups = self.rows.inputs(self.model) | Predictor.slots(self, theta[None]), self.rows.groups
        if self.model.random is not None and groups is not None:
            # A row of no stated group is a group of its own.
            codes = np.where(groups[0] < 0, groups.max() + 1 + np.arange(self.rows.length), groups[0])
            known["effect"] = (
                evaluate(self.model.random, _needed(self.model, known))
                * rng.standard_normal((count, codes.max() + 1))[:, codes]
            )
        natural = {name: value[()] for name, value in self.natural(known).items()}
        return np.ascontiguousarray(self.model.family.draw(rng, (count, self.rows.length), **natural))


def _require_columns(model: Model, table: Table, response: bool) -> None:
    needs = model.record.uses if response else model.record.needs
    if (lacking := [name for name in needs if name not in table]) and not table.is_sample:
        raise LikelyError(
            f"The new rows lack {listed(lacking)}, which the model uses. They have {listed(table.names)}."
        )
    trials = model.family.trials
    if (
        trials in model.fixed
        and trials in table
        and trials not in needs
        and (table[trials] != model.fixed[trials]).any()
    ):
        raise LikelyError(
            f"The new rows have their own `{trials}`, but the model fixes it at {model.fixed[trials]:g}. To "
            f'predict for other numbers of trials, fit it as a column: {trials}="{trials}". Otherwise leave '
            "that column out."
        )


def side_by_side(natural: Mapping[str, np.ndarray], batch: int, nodes: int) -> dict[str, np.ndarray]:
    """From (batch, rows, nodes) to (rows, components)."""
    whole = {
        name: np.broadcast_to(values, (batch, values.shape[1], nodes)) for name, values in natural.items()
    }
    return {name: values.swapaxes(0, 1).reshape(-1, batch * nodes) for name, values in whole.items()}


def _needed(model: Model, known: Mapping[str, Any]) -> dict[str, Any]:
    assert model.random is not None
    return {symbol: known[symbol] for symbol in model.random.symbols}


@dataclass(frozen=True)
class GroupPredictor(Predictor):
    """A known group's rows take its estimated effect; a new group's average over all effects.

    That estimate moves with theta, by `pulls` (size, rows), and is itself uncertain, by `spreads`.
    """

    any_unseen: bool = field(kw_only=True)
    unseen: np.ndarray = field(kw_only=True)
    base: np.ndarray = field(kw_only=True)
    pulls: np.ndarray = field(kw_only=True)
    spreads: np.ndarray = field(kw_only=True)

    @classmethod
    def on(cls, result: Result, model: Model, rows: Rows) -> GroupPredictor:
        assert rows.groups is not None
        codes, latent = rows.groups[0], result.latent
        unseen = (codes < 0) | np.isnan(latent["effects"][codes])
        pulls = (latent["pulls"][codes] * ~unseen[:, None]).T * any(
            s.name in model.family.main for s in model.slots
        )
        base = np.where(unseen, 0.0, latent["effects"][codes]) - result.theta @ pulls
        spreads = np.where(unseen, 0.0, latent["spreads"][codes])
        return cls(
            model,
            rows,
            (rows.length,),
            any_unseen=bool(unseen.any()),
            unseen=unseen,
            base=base,
            pulls=pulls,
            spreads=spreads,
        )

    @property
    def averages(self) -> bool:
        return self.any_unseen

    def at(self, rows: np.ndarray) -> GroupPredictor:
        own = {name: getattr(self, name)[..., rows] for name in ("unseen", "base", "pulls", "spreads")}
        return replace(self, rows=self.rows.at(rows), shape=rows.shape, **own)

    def slots(self, theta: np.ndarray) -> dict[str, Any]:
        slots = super().slots(theta)
        for slot in self.model.slots:
            if slot.name in self.model.family.main:
                slots[slot.symbol] = slots[slot.symbol] + theta @ self.pulls
        return slots

    def inputs(self) -> dict[str, Any]:
        return super().inputs() | {
            "effect": self.base[None],
            "unseen": self.unseen[None] * 1.0,
            "spread": self.spreads[None],
        }

    def _over_effects(
        self, known: Mapping[str, Any], uncertain: bool
    ) -> tuple[dict[str, np.ndarray], np.ndarray]:
        assert self.model.random is not None
        # Thousands of draws of theta already smooth the average, so each needs few nodes.
        z = _EFFECTS[10:-10:8] if uncertain else _EFFECTS if self.any_unseen else np.zeros(1)
        width = (
            known["unseen"] * evaluate(self.model.random, _needed(self.model, known))
            + uncertain * known["spread"]
        )
        known = {name: np.atleast_2d(values)[..., None] for name, values in known.items()}
        known["effect"] = known["effect"] + width[..., None] * z
        weights = np.exp(-z * z / 2)
        return self.natural(known), weights / math.fsum(weights)

    def nodes(self, theta: np.ndarray) -> tuple[Family, dict[str, np.ndarray], np.ndarray]:
        # Where theta is averaged over, as in a posterior, so is what remains unknown of each effect.
        natural, weights = self._over_effects(self.inputs() | self.slots(theta), uncertain=len(theta) > 1)
        return (
            self.model.family,
            {name: np.reshape(v, v.shape or (1, 1, 1)) for name, v in natural.items()},
            weights,
        )

    def given(self, known: Mapping[str, Any]) -> Any:
        if not self.any_unseen:
            return super().given(known)
        natural, weights = self._over_effects(known, uncertain=False)
        return Blend([(self.model.family.given(**natural), weights)])
