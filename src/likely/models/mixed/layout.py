"""Where the effects sit among the rows: the groups, their slopes, and the cells in which groupings meet."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from likely.formula.random_effects import INTERCEPT
from likely.models.mixed.small import times, transposed
from likely.models.mixed.structure import Entry, Structure
from likely.regression.centred_design import Matrix
from likely.regression.rows import Rows
from likely.regression.symbols import slope_input
from likely.tables.within_groups import one_for_each_group

# Of a column's size: no more than this is left of one that the columns before it determine.
_ROUNDING = 1e-12

# A symmetric matrix over all effects. For the tiers s <= t: (effects of s, effects of t, members, cells).
Blocks = dict[tuple[int, int], np.ndarray]
# A vector over all effects. For each tier: (its effects, ..., members, groups).
Vectors = list[np.ndarray]


class Codes:
    """Each item's group. Every group up to `count` has items. Items and groups lie along the last axis."""

    def __init__(self, codes: np.ndarray, count: int) -> None:
        self.codes, self.count = codes, count
        in_order = bool((codes[1:] >= codes[:-1]).all())
        self._one_each = in_order and count == len(codes)
        self._firsts = np.searchsorted(codes, np.arange(count)) if in_order else None

    @classmethod
    def one_each(cls, count: int) -> Codes:
        return cls(np.arange(count), count)

    def totals(self, values: np.ndarray) -> np.ndarray:
        if self._one_each:
            return values
        if self._firsts is not None:
            return np.add.reduceat(values, self._firsts, axis=-1)
        rows = values.reshape(-1, len(self.codes))
        codes = self.codes if len(rows) == 1 else self.codes + self.count * np.arange(len(rows))[:, None]
        found = np.bincount(codes.ravel(), rows.ravel(), self.count * len(rows))
        return found.reshape(*values.shape[:-1], self.count)

    def spread(self, values: np.ndarray) -> np.ndarray:
        return values if self._one_each else values.take(self.codes, axis=-1, mode="wrap")

    def products(self, matrix: Matrix, values: np.ndarray) -> list[np.ndarray]:
        """For each column of the matrix, the totals of its product with values of (..., members, rows)."""
        found = {
            int(position): self.totals(values if matrix.intercept and not position else values * column)
            for position, column in zip(matrix.dense_at, matrix.dense.swapaxes(0, 1))
        }
        for factor in matrix.factors:
            cells, size = factor.codes * self.count + self.codes, (factor.count + 1) * self.count
            cells, weighed = np.broadcast_arrays(cells, factor.weigh(values))
            rows = zip(cells.reshape(-1, len(self.codes)), weighed.reshape(-1, len(self.codes)))
            totals = np.array([np.bincount(*row, size) for row in rows])
            totals = totals.reshape(*cells.shape[:-1], -1, self.count)
            found |= {factor.at.start + level: totals[..., level + 1, :] for level in range(factor.count)}
        return [found[position] for position in range(matrix.size)]


class Compact(NamedTuple):
    """Codes from 0 with no gaps, and the code that each of them had."""

    codes: np.ndarray
    originals: np.ndarray

    @classmethod
    def of(cls, codes: np.ndarray) -> Compact:
        least = codes.min()
        codes = codes - least if least else codes
        occurs = np.bincount(codes) > 0
        return cls(codes if occurs.all() else (occurs.cumsum() - 1)[codes], least + np.flatnonzero(occurs))

    @property
    def groups(self) -> int:
        return len(self.originals)

    def parents_in(self, other: Compact) -> np.ndarray | None:
        """The other's group that holds each of these, if there always is one."""
        return one_for_each_group(self.codes, other.codes)


class Order(NamedTuple):
    """The groupings as they are eliminated: the finest first if they are `nested`, else the largest."""

    groupings: Sequence[int]
    nested: bool

    @classmethod
    def of(cls, structure: Structure, codes: Sequence[Compact]) -> Order:
        finest_first = sorted(range(len(codes)), key=lambda g: -codes[g].groups)
        if all(codes[a].parents_in(codes[b]) is not None for a, b in itertools.pairwise(finest_first)):
            return cls(finest_first, True)
        return cls(sorted(finest_first, key=lambda g: -codes[g].groups * len(structure.effects[g])), False)


def codes_of(structure: Structure, rows: Rows) -> list[Compact]:
    return [Compact.of(rows.groupings[name][0]) for name in structure.groupings]


def _whitened_input(grouping: str, position: int) -> str:
    return f"whitened:{position}:{grouping}"


def with_whitened_slopes(structure: Structure, rows: Rows) -> tuple[Rows, list[np.ndarray]]:
    """The rows, with orthonormal columns for each term, and the triangles that give its own from those.

    Calendar years would otherwise be all but the same column as the intercept.
    """
    columns, triangles = {}, []
    for term in structure.terms:
        triangle, done = np.eye(term.size), list[np.ndarray | None]()
        for j, name in enumerate(term.columns):
            if name == INTERCEPT:
                done.append(None)
                continue
            column = rows.columns[slope_input(name)]
            whole = np.sqrt(np.vdot(column, column) / column.size)
            for i, earlier in enumerate(done):
                triangle[i, j] = np.mean(column if earlier is None else column * earlier)
                column = column - (triangle[i, j] if earlier is None else triangle[i, j] * earlier)
            left = np.sqrt(np.vdot(column, column) / column.size)
            if left <= _ROUNDING * whole:
                column, left = np.zeros_like(column), 1.0
            triangle[j, j] = left
            columns[_whitened_input(term.grouping, term.first + j)] = column = column / triangle[j, j]
            done.append(column)
        triangles.append(triangle)
    return rows.with_columns(rows.sets, **columns), triangles


def is_shared(structure: Structure, rows: Rows) -> bool:
    """Whether all sets have the same groups and slopes."""
    slopes = (slope_input(e.column) for own in structure.effects for e in own if e.column != INTERCEPT)
    return all(
        len(values) == 1 for values in (*rows.groupings.values(), *map(rows.columns.__getitem__, slopes))
    )


@dataclass(frozen=True)
class Tier:
    """One grouping. Each of its effects has a whitened slope, or None for an intercept, and a predictor."""

    grouping: int
    groups: Codes
    originals: np.ndarray
    slopes: Sequence[np.ndarray | None]
    predictors: Sequence[int]

    @property
    def size(self) -> int:
        return len(self.slopes)


class Cells(NamedTuple):
    """The pairs of groups that share rows: each row's cell, and each cell's two groups."""

    of_rows: Codes
    first: Codes
    second: Codes


def sloped(values: np.ndarray, slope: np.ndarray | None) -> np.ndarray:
    return values if slope is None else values * slope


class Layout:
    """The sparse design Z of rows that have whitened slopes. A `unit` shares no effect with any other."""

    def __init__(self, structure: Structure, rows: Rows, order: Order | None = None) -> None:
        codes = codes_of(structure, rows)
        groupings, self.nested = order or Order.of(structure, codes)
        self.structure, self.length = structure, rows.length
        self.tiers = [self._tier(g, codes[g], rows) for g in groupings]
        self.tier_of = {g: s for s, g in enumerate(groupings)}
        self.cells = {
            (s, t): self._cells(self.tiers[s].groups, self.tiers[t].groups)
            for s, t in itertools.combinations(range(len(groupings)), 2)
        }

    def _tier(self, grouping: int, codes: Compact, rows: Rows) -> Tier:
        effects, name = self.structure.effects[grouping], self.structure.groupings[grouping]
        slopes = [rows.columns.get(_whitened_input(name, i)) for i in range(len(effects))]
        groups = Codes(codes.codes, codes.groups)
        return Tier(grouping, groups, codes.originals, slopes, [effect.predictor for effect in effects])

    def _cells(self, first: Codes, second: Codes) -> Cells:
        if self.nested:
            parents = np.empty(first.count, np.intp)
            parents[first.codes] = second.codes
            return Cells(first, Codes.one_each(first.count), Codes(parents, second.count))
        pairs, codes = np.unique(first.codes * second.count + second.codes, return_inverse=True)
        own, other = np.divmod(pairs, second.count)
        return Cells(Codes(codes, len(pairs)), Codes(own, first.count), Codes(other, second.count))

    @cached_property
    def units(self) -> list[Codes]:
        """For each tier, the unit of each of its groups."""
        if not self.nested:
            return [Codes(np.zeros(tier.groups.count, np.intp), 1) for tier in self.tiers]
        top = len(self.tiers) - 1
        return [
            *(self.cells[s, top].second for s in range(top)),
            Codes.one_each(self.tiers[top].groups.count),
        ]

    @property
    def group_counts(self) -> list[int]:
        """By grouping."""
        return [self.tiers[s].groups.count for _, s in sorted(self.tier_of.items())]

    def dot(self, left: Vectors, right: Vectors) -> np.ndarray:
        """Within each unit."""
        parts = [units.totals((a * b).sum(axis=0)) for units, a, b in zip(self.units, left, right)]
        return sum(parts[1:], parts[0])

    def zeros(self, members: int) -> Vectors:
        return [np.zeros((tier.size, members, tier.groups.count)) for tier in self.tiers]

    def factors(self, values: np.ndarray, entries: Sequence[Entry]) -> list[np.ndarray]:
        """The factor of each tier's covariance, (size, size, members, 1), from (members, entries)."""
        found = [np.zeros((tier.size, tier.size, len(values), 1)) for tier in self.tiers]
        for (grouping, row, column), own in zip(entries, values.T):
            found[self.tier_of[grouping]][row, column, :, 0] = own
        return found

    def at_entries(self, matrices: Sequence[np.ndarray], entries: Sequence[Entry]) -> np.ndarray:
        """(members, entries), from (members, size, size) for each tier."""
        return np.array([matrices[self.tier_of[g]][:, row, column] for g, row, column in entries]).T

    def to_rows(self, effects: Vectors) -> list[np.ndarray]:
        """Z b, for each predictor: (..., members, rows)."""
        found, nothing = dict[int, np.ndarray](), np.broadcast_to(0.0, (effects[0].shape[-2], self.length))
        for tier, own in zip(self.tiers, effects):
            for values, slope, predictor in zip(own, tier.slopes, tier.predictors):
                part = sloped(tier.groups.spread(values), slope)
                found[predictor] = found[predictor] + part if predictor in found else part
        return [found.get(predictor, nothing) for predictor in range(len(self.structure.designs))]

    def from_rows(self, values: Sequence[np.ndarray]) -> Vectors:
        """Z' v, where each predictor has its own values."""
        return [
            np.array([tier.groups.totals(sloped(values[k], z)) for z, k in zip(tier.slopes, tier.predictors)])
            for tier in self.tiers
        ]

    def _pairs(self) -> list[tuple[int, int, Codes]]:
        own = [(s, s, tier.groups) for s, tier in enumerate(self.tiers)]
        return own + [(s, t, cells.of_rows) for (s, t), cells in self.cells.items()]

    def cross_products(self, weights: Mapping[tuple[int, int], np.ndarray], members: int) -> Blocks:
        """Z' W Z. `weights` are (members, rows), for pairs of predictors in order. Those left out are 0."""
        found = {}
        for s, t, cells in self._pairs():
            first, second = self.tiers[s], self.tiers[t]
            found[s, t] = block = np.zeros((first.size, second.size, members, cells.count))
            for i, j in itertools.product(range(first.size), range(second.size)):
                a, b = first.predictors[i], second.predictors[j]
                pair = (min(a, b), max(a, b))
                if s == t and j < i:
                    block[i, j] = block[j, i]
                elif pair in weights:
                    block[i, j] = cells.totals(
                        sloped(sloped(weights[pair], first.slopes[i]), second.slopes[j])
                    )
        return found

    def row_covariances(self, covariance: Blocks) -> dict[tuple[int, int], np.ndarray]:
        """The diagonal of Z C Z', for pairs of predictors in order. Unlike ones have it twice."""
        found: dict[tuple[int, int], np.ndarray] = {}
        for s, t, cells in self._pairs():
            first, second = self.tiers[s], self.tiers[t]
            for i in range(first.size):
                for j in range(i if s == t else 0, second.size):
                    values = covariance[s, t][i, j] * (1.0 if (s, i) == (t, j) else 2.0)
                    part = sloped(sloped(cells.spread(values), first.slopes[i]), second.slopes[j])
                    a, b = sorted((first.predictors[i], second.predictors[j]))
                    found[a, b] = found[a, b] + part if (a, b) in found else part
        return found

    def multiplied(self, matrix: Blocks, vectors: Vectors) -> Vectors:
        found = [times(matrix[s, s], own) for s, own in enumerate(vectors)]
        for (s, t), (_, first, second) in self.cells.items():
            found[s] = found[s] + first.totals(times(matrix[s, t], second.spread(vectors[t])))
            found[t] = found[t] + second.totals(times(transposed(matrix[s, t]), first.spread(vectors[s])))
        return found
