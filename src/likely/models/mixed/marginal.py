"""The likelihood of any family with its effects integrated out, part by part."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from likely.kernels import map_blocks, worth_compiling
from likely.models.mixed import laplace
from likely.models.mixed.engine import Call, Engine
from likely.models.mixed.integrand import Density, Integrand
from likely.models.mixed.layout import is_shared
from likely.models.mixed.modes import EXACTLY, ROUGHLY, Anchor, Mode, find_mode
from likely.models.mixed.parts import Part, parts_of
from likely.models.mixed.quadrature import Quadrature
from likely.models.mixed.rules import FOR_A_KINK, LADDER, MOST_NODES
from likely.models.mixed.structure import Structure
from likely.optimize import Evaluation, apply, pick
from likely.regression.regression import Regression
from likely.regression.rows import Rows

# The rows of a part: for Laplace's method, and for quadrature over one, two or more effects.
_PART_ROWS = (32_768, 12_288, 2048, 512)
# Rows times nodes of one part. Each of several arrays then takes 0.3 GB.
_MOST_CELLS = 40_000_000
# Nodes are added until an average group's `errors` are below this. Its log-likelihood is closer still. Up to
# `_CHEAP` rows times nodes, more digits cost next to nothing.
_TOLERANCE, _TOLERANCE_IF_CHEAP, _CHEAP = 1e-5, 1e-7, 30_000
# Past so many nodes in several dimensions, each digit costs too much: the tolerance grows with their square.
_MANY_NODES = 200
# An error below this share of the tolerance suggests that the next coarser rule would do.
_AMPLE = 3e-3
# Rows times parameters up to which a Hessian is worth central differences.
_CENTRAL_UP_TO = 50_000


class Integrated(NamedTuple):
    """`values` are by member and unit. `error` is that of an average group, if more nodes were needed."""

    total: Evaluation
    values: np.ndarray
    error: float = 0.0
    nodes: tuple[int, ...] = ()
    anchor: Anchor | None = None


class Marginal(Engine):
    """`quadrature` is the least number of nodes for each effect: 1 is Laplace's method, and None chooses.

    The centred coefficients are `origin + basis @ u`.
    """

    def __init__(
        self,
        model: Regression,
        structure: Structure,
        rows: Rows,
        to_centred: tuple[np.ndarray, np.ndarray],
        quadrature: int | None,
        cells: int = 0,
    ) -> None:
        self.rows, self._fewest = rows, next(count for count in LADDER if count >= (quadrature or 1))
        dimensions = sum(map(len, structure.effects))
        wanted = quadrature != 1 and LADDER[0] ** dimensions <= MOST_NODES
        self._part_rows = _PART_ROWS[min(dimensions, 3) * wanted]
        self._shared = is_shared(structure, rows)
        sets = [rows] if self._shared else [rows.take(np.array([s])) for s in range(rows.sets)]
        self.parts = [parts_of(structure, own, self._part_rows) for own in sets]
        every = [part for own in self.parts for part in own]
        self.groups = np.array(
            [np.sum([part.layout.group_counts for part in own], axis=0) for own in self.parts]
        )
        self.accurate = wanted and all(
            part.layout.nested and _is_affordable(part, [LADDER[0]] * len(part.layout.tiers))
            for part in every
        )
        self._cells = max(cells, rows.sets * rows.length)
        passes = 10 * LADDER[1] ** (dimensions - 1) if self.accurate else 10
        self.density = Density(model, structure, rows, worth_compiling(passes * self._cells))
        self.first = self.density.size
        size = self.first + len(structure.entries)
        self._origin = np.pad(to_centred[0], ((0, 0), (0, size - self.first)))
        self.basis = np.tile(np.eye(size), (len(to_centred[1]), 1, 1))
        self.basis[:, : self.first, : self.first] = to_centred[1]
        self._central = rows.length * size <= _CENTRAL_UP_TO
        self._best = np.full(rows.sets, -np.inf)
        self.differenced = self.density.is_differenced or not self.accurate
        self.cost = 5.0 * passes * rows.length + 20_000
        self.noise = _TOLERANCE * (10 if dimensions == 1 else 100) * self.accurate
        for part in every:
            part.nodes = (FOR_A_KINK if self.density.kinked else self._fewest,) * len(part.layout.tiers)

    def __call__(self, points: np.ndarray, members: np.ndarray, call: Call) -> Evaluation:
        tasks, found = self.integrated(points, members, call)
        count, size = points.shape
        total = Evaluation(np.zeros(count), np.zeros((count, size)), np.zeros((count, size, size)))
        for (some, _), own in zip(tasks, found):
            for whole, part in zip(total, own.total):
                whole[some] += part
        if call.searching:
            self._learn(tasks, found, members, total.value)
        return total

    def integrated(
        self, points: np.ndarray, members: np.ndarray, call: Call
    ) -> tuple[list[tuple[slice, Part]], list[Integrated]]:
        step = max(1, self._part_rows // self.rows.length) if self._shared else 1
        tasks = [
            (slice(first, first + step), part)
            for first in range(0, len(points), step)
            for part in self.parts[0 if self._shared else members[first]]
        ]
        return tasks, map_blocks(
            lambda task: self._part(task[1], points[task[0]], members[task[0]], call), tasks
        )

    def by_unit(self, points: np.ndarray, call: Call) -> np.ndarray:
        """The log-likelihood of each unit of a single set: (points, units)."""
        found = self.integrated(points, np.zeros(len(points), int), call._replace(order=0))[1]
        count = len(self.parts[0])
        return np.vstack(
            [np.hstack([own.values for own in found[i : i + count]]) for i in range(0, len(found), count)]
        )

    def error(self, point: np.ndarray, call: Call) -> float:
        """About how far a single set's log-likelihood may be off, for want of nodes."""
        found = self.integrated(point, np.zeros(1, int), call._replace(order=0))[1]
        return sum(own.error * own.values.size for own in found)

    def _learn(
        self,
        tasks: list[tuple[slice, Part]],
        found: list[Integrated],
        members: np.ndarray,
        values: np.ndarray,
    ) -> None:
        """Later calls start from the modes and the nodes of each set's best point."""
        np.fmax.at(self._best, members, values)
        best = np.isfinite(values) & (values > self._best[members] - 1.0)
        for (some, part), own in zip(tasks, found):
            if len(chosen := np.flatnonzero(best[some])) and own.anchor is not None:
                part.remember(own.anchor, chosen, members[some][chosen])
                part.nodes, part.lacks_nodes = own.nodes or part.nodes, own.error > 0

    def forget_best(self) -> None:
        """The values of Laplace's method say nothing of those of a quadrature."""
        self._best[:] = -np.inf

    def integrand(self, part: Part, points: np.ndarray, members: np.ndarray, call: Call) -> Integrand:
        centred = pick(self._origin, members) + apply(pick(self.basis, members), points)
        return Integrand(self.density, part.rows, part.layout, centred, members, call.entries)

    def _part(self, part: Part, points: np.ndarray, members: np.ndarray, call: Call) -> Integrated:
        accurate, basis = self.accurate and not call.roughly, pick(self.basis, members)
        integrand = self.integrand(part, points, members, call)
        mode = find_mode(integrand, part.anchor_of(members), ROUGHLY if accurate else EXACTLY)
        anchor = mode.anchor() if call.searching else None
        if not accurate:
            total = laplace.evaluate(mode, basis, call.order, self._central)
            return Integrated(total, laplace.values_by_unit(mode), anchor=anchor)
        quadrature, nodes, error = self._refined(part, mode, call.order)
        return Integrated(quadrature.evaluation().through(basis), quadrature.values, error, nodes, anchor)

    def _refined(self, part: Part, mode: Mode, order: int) -> tuple[Quadrature, tuple[int, ...], float]:
        """Refine the finest tier that needs it, as its errors pass on to those above. Also gives the nodes
        to begin with next time."""
        nodes = list(part.nodes)
        while True:
            quadrature = Quadrature(mode, nodes, order)
            if self.density.kinked:
                return quadrature, tuple(nodes), 0.0
            errors = quadrature.errors().max(axis=1)
            cheap = self.rows.length * _count(part, nodes) < _CHEAP
            tolerance = _TOLERANCE_IF_CHEAP if cheap else _TOLERANCE
            if len(nodes) > 1 or part.layout.tiers[0].size > 1:
                tolerance *= max(1.0, _count(part, nodes) / _MANY_NODES) ** 2
            failing = np.flatnonzero(~(errors < tolerance))
            finer = (
                [*nodes[:s], LADDER[LADDER.index(nodes[s]) + 1], *nodes[s + 1 :]]
                for s in failing
                if nodes[s] < LADDER[-1]
            )
            affordable = next((own for own in finer if _is_affordable(part, own, len(mode.found))), None)
            if affordable is None:
                ample = errors < _AMPLE * tolerance
                fewer = (
                    LADDER[max(LADDER.index(n) - 1, 0)] if spare else n for n, spare in zip(nodes, ample)
                )
                return quadrature, tuple(max(n, self._fewest) for n in fewer), float(errors[failing].sum())
            nodes = affordable


def _count(part: Part, nodes: Sequence[int]) -> int:
    return math.prod(count**tier.size for count, tier in zip(nodes, part.layout.tiers))


def _is_affordable(part: Part, nodes: Sequence[int], members: int = 1) -> bool:
    count = _count(part, nodes)
    return count <= MOST_NODES and count * members * part.rows.length <= _MOST_CELLS
