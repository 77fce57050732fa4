"""What a fit has learned of each group's effects."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from likely.formula.random_effects import group_count
from likely.kernels import numerics
from likely.models.mixed.base import WithEffects
from likely.models.mixed.cholesky import between, scaled
from likely.models.mixed.factors import WhitenedFactors
from likely.models.mixed.integrand import Density, Integrand
from likely.models.mixed.laplace import coordinate_units, nearby
from likely.models.mixed.layout import Layout, with_whitened_slopes
from likely.models.mixed.modes import EXACTLY, find_mode
from likely.models.mixed.small import times, transposed
from likely.models.protocols import State
from likely.regression.row_sum import centred_coefficients
from likely.regression.rows import Rows

_STEP = 1e-4  # in units


class GroupingState(NamedTuple):
    """The most likely effects (effects, groups), their covariances given theta (effects, effects, groups),
    and their slopes in theta (effects, groups, size). NaN for a group that had no rows."""

    modes: np.ndarray
    covariances: np.ndarray
    slopes: np.ndarray


class Known(NamedTuple):
    """By grouping. `shared` has the covariances of two groupings' effects in a row that both know: for each
    group of the first if it is nested in the second, and else on average."""

    groupings: Sequence[GroupingState]
    shared: Mapping[tuple[int, int], np.ndarray]


class GroupState(State):
    """It is worked out when it is first asked for, which most refits never do."""

    def __init__(self, find: Callable[[], Known]) -> None:
        object.__setattr__(self, "_find", find)

    @cached_property
    def known(self) -> Known:
        return self._find()  # type: ignore[attr-defined]

    def __reduce__(self) -> tuple[object, ...]:
        return GroupState, (functools.partial(Known, *self.known),)

    def saved(self) -> dict[str, np.ndarray]:
        groupings, shared = self.known
        saved = {
            "effects": np.concatenate([own.modes for own in groupings], axis=None),
            "spreads": np.concatenate(
                [np.sqrt(own.covariances.diagonal().T) for own in groupings], axis=None
            ),
            "pulls": np.concatenate([own.slopes.reshape(own.modes.size, -1) for own in groupings]),
        }
        saved |= {
            f"covariances {g}": own.covariances for g, own in enumerate(groupings) if len(own.modes) > 1
        }
        return saved | {f"covariances {g} {h}": values for (g, h), values in shared.items()}


def _counts(model: WithEffects) -> list[int]:
    spec = model.design_spec
    return [group_count(spec.plan, spec.learned, name) for name in model.structure.groupings]


def known_from(model: WithEffects, saved: Mapping[str, np.ndarray]) -> Known:
    shapes = [(len(effects), count) for effects, count in zip(model.structure.effects, _counts(model))]
    ends, groupings = np.cumsum([size * count for size, count in shapes]), []
    parts = (np.split(saved[name], ends[:-1]) for name in ("effects", "spreads", "pulls"))
    for g, (shape, modes, spreads, slopes) in enumerate(zip(shapes, *parts)):
        covariances = spreads**2 if shape[0] == 1 else saved[f"covariances {g}"]
        slopes = slopes.reshape(*shape, model.parameters.size)
        groupings.append(GroupingState(modes.reshape(shape), covariances.reshape(shape[0], *shape), slopes))
    shared = {
        (g, h): saved[name].reshape(shapes[g][0], shapes[h][0], -1)
        for g, h in itertools.permutations(range(len(shapes)), 2)
        if (name := f"covariances {g} {h}") in saved
    }
    return Known(groupings, shared)


def effects_given(
    model: WithEffects, rows: Rows, theta: np.ndarray, rng: np.random.Generator | None
) -> dict[str, np.ndarray]:
    """What the rows see of each set's most likely effects, or of a draw given the rows."""
    mode = _Conditioned(model, rows, theta).mode
    standard = mode.centre if rng is None else list(map(np.add, mode.centre, mode.factor.draw(rng)))
    return mode.point.integrand.effects(standard)


def known_at(model: WithEffects, rows: Rows, theta: np.ndarray) -> Known:
    with numerics(rows.length, len(theta)):
        return _Conditioned(model, rows, theta[None]).known()


class _Conditioned:
    """At a theta for each set. All sets have one design."""

    def __init__(self, model: WithEffects, rows: Rows, theta: np.ndarray) -> None:
        self.model, self.theta, structure = model, theta[0], model.structure
        self.rows, self.triangles = with_whitened_slopes(structure, rows)
        self.layout = Layout(structure, self.rows)
        self.factors = WhitenedFactors(model, self.triangles, relative=False)
        self.to_centred = centred_coefficients(model.predictors, rows.matrices, np.eye(theta.shape[1]))
        entries, self.entry_slopes, _ = self.factors(theta)
        point = np.hstack([(theta @ self.to_centred)[:, : model.family_size], entries])
        density = Density(model, structure, self.rows, False)
        integrand = Integrand(
            density, self.rows, self.layout, point, np.arange(len(theta)), structure.entries
        )
        self.mode = find_mode(integrand, None, EXACTLY)

    def _unwhitening(self, grouping: int) -> np.ndarray:
        """(effects, effects, 1, 1)"""
        structure = self.model.structure
        matrix = np.eye(len(structure.effects[grouping]))
        for term, triangle in zip(structure.terms, self.triangles):
            if term.grouping == structure.groupings[grouping]:
                matrix[term.places, term.places] = np.linalg.inv(triangle)
        return matrix[:, :, None, None]

    def _slopes(self) -> list[np.ndarray]:
        """Of the whitened effects, in theta: for each tier (effects, size, groups)."""
        units, first = coordinate_units(self.mode)[0], self.model.family_size
        found: list[list[np.ndarray]] = [[] for _ in self.layout.tiers]
        for move in np.diag(_STEP * units):
            integrand, standard = nearby(self.mode, np.array([[move], [-move]]))
            for own, effects in zip(found, scaled(integrand.factors, standard)):
                own.append((effects[:, 0] - effects[:, 1]) / (2 * move.sum()))
        by_theta = np.zeros((len(self.theta), len(units)))
        by_theta[:, :first], by_theta[first:, first:] = self.to_centred[:, :first], self.entry_slopes[0].T
        return [by_theta @ np.stack(own, axis=1) for own in found]

    def known(self) -> Known:
        layout, factor = self.layout, self.mode.factor
        back = [self._unwhitening(tier.grouping) for tier in layout.tiers]
        covariances = {
            (s, t): between(transposed(back[s]), block, transposed(back[t]))[:, :, 0]
            for (s, t), block in factor.covariance().items()
        }
        modes, slopes, counts = (
            scaled(back, scaled(factor.factors, self.mode.centre)),
            self._slopes(),
            _counts(self.model),
        )

        def for_all_groups(s: int, values: np.ndarray, blank: float = np.nan) -> np.ndarray:
            found = np.full((*values.shape[:-1], counts[layout.tiers[s].grouping]), blank)
            found[..., layout.tiers[s].originals] = values
            return found

        groupings = [
            GroupingState(
                for_all_groups(s, modes[s][:, 0]),
                for_all_groups(s, covariances[s, s]),
                for_all_groups(s, times(back[s], slopes[s]), 0.0).swapaxes(1, 2),
            )
            for _, s in sorted(layout.tier_of.items())
        ]
        shared = {}
        for (s, t), cells in layout.cells.items():
            pair, block = (layout.tiers[s].grouping, layout.tiers[t].grouping), covariances[s, t]
            if cells.of_rows.count == cells.first.count:
                shared[pair] = for_all_groups(s, block)
            else:
                shared[pair] = block.mean(axis=2, keepdims=True)
        return Known(groupings, shared)
