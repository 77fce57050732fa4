"""The log-likelihood of some whole groups' rows, given their effects."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np
from scipy import special

from likely.models.mixed.cholesky import scaled
from likely.models.mixed.layout import Layout, Vectors
from likely.models.mixed.structure import Entry, Structure, effect_input
from likely.regression.centred_design import Matrix
from likely.regression.density import RowKernel, kinks, rounded, row_kernel, row_log_likelihood
from likely.regression.regression import Regression
from likely.regression.row_sum import of_members, predictor_inputs
from likely.regression.rows import Rows
from likely.symbolic import substitute, walk
from likely.symbolic.numeric import Differenced

# A kink defeats quadrature, so it is rounded off this little, and the density normalised again.
_KINK = 0.01

Terms = Mapping[tuple[int, ...], np.ndarray]


class Density:
    """One row's log-likelihood, in the `symbols` of the `predictors`, and then of any effects that have none.

    `positions` has the symbol that each of the structure's designs adds its effects to. A model's first
    `size` entries of theta are the family's.
    """

    def __init__(self, model: Regression, structure: Structure, rows: Rows, compiled: bool) -> None:
        self.model, self.structure, self.compiled = model, structure, compiled
        self.expression, self.weighted = row_log_likelihood(model, rows.columns), rows.weights is not None
        self.kinked = bool(count := len(kinks(self.expression)))
        if count:
            normaliser = count * (_KINK + math.log(_KINK * special.k1(_KINK)))
            self.expression = substitute(rounded(self.expression), {"smoothing": _KINK}) - normaliser
        self.predictors = [predictor for predictor in model.predictors if predictor.name not in model.own]
        self.size = self.predictors[-1].entries.stop if self.predictors else 0
        by_design = {predictor.design: predictor.symbol for predictor in self.predictors}
        self.effects = tuple(by_design.get(design, effect_input(design)) for design in structure.designs)
        self.symbols = tuple(dict.fromkeys([*(p.symbol for p in self.predictors), *self.effects]))
        self.positions = [self.symbols.index(name) for name in self.effects]

    @cached_property
    def is_differenced(self) -> bool:
        return any(node.op and isinstance(node.op.evaluate, Differenced) for node in walk([self.expression]))

    @cached_property
    def unitless(self) -> list[bool]:
        """For each symbol, whether a step of 1 is a large one whatever the data."""
        links = {predictor.symbol: predictor.link.unitless for predictor in self.predictors}
        return [links.get(name, True) for name in self.symbols]

    def kernel(self, symbols: tuple[str, ...], order: int, outer_product: bool = False) -> RowKernel:
        return row_kernel(self.expression, symbols, None, order, self.weighted, outer_product)


def row_inputs(
    density: Density, rows: Rows, points: np.ndarray, members: np.ndarray
) -> tuple[dict[str, np.ndarray], dict[str, Matrix]]:
    """All that the density reads but the effects, at a batch of centred coefficients, and the designs."""
    inputs, matrices = of_members(rows.inputs(density.model), rows.matrices, members)
    return inputs | predictor_inputs(density.predictors, matrices, points, density.compiled), matrices


class Integrand:
    """At a batch of points: the centred coefficients, followed by these `entries` of the factors.

    `others` are effects that the layout does not have, as they add to each predictor.
    """

    def __init__(
        self,
        density: Density,
        rows: Rows,
        layout: Layout,
        points: np.ndarray,
        members: np.ndarray,
        entries: Sequence[Entry],
        others: Sequence[np.ndarray] = (),
    ) -> None:
        self._others = others
        self.density, self.rows, self.layout, self.entries = density, rows, layout, entries
        self.points, self.members, self.shape = points, members, (len(points), rows.length)
        self.factors = layout.factors(points[:, density.size :], entries)
        self.inputs, self.matrices = row_inputs(density, rows, points, members)

    def at(self, points: np.ndarray, members: np.ndarray) -> Integrand:
        return Integrand(self.density, self.rows, self.layout, points, members, self.entries)

    def effects(self, standard: Vectors) -> dict[str, np.ndarray]:
        """What the rows see of standardised effects."""
        names = map(effect_input, self.density.structure.designs)
        found = self.layout.to_rows(scaled(self.factors, standard))
        return dict(zip(names, map(np.add, found, self._others) if self._others else found))

    def terms(self, kernel: RowKernel, effects: Mapping[str, np.ndarray]) -> Terms:
        """By label, each (members, rows)."""
        return dict(
            zip(kernel.kept, kernel.kernel({**self.inputs, **effects}, self.shape, self.density.compiled)[0])
        )

    @cached_property
    def _end_to_end(self) -> dict[str, np.ndarray]:
        """The members' rows as one long row, so that the kernel's other axis is free for nodes."""
        return {
            name: np.broadcast_to(values, self.shape).reshape(1, -1) if values.size > 1 else values
            for name, values in self.inputs.items()
            if name in self.density.expression.symbols or name == "weight"
        }

    def at_nodes(self, kernel: RowKernel, effects: Mapping[str, np.ndarray], nodes: tuple[int, ...]) -> Terms:
        """By label, each (*nodes, members, rows)."""
        shape, flat = (*nodes, *self.shape), (math.prod(nodes), math.prod(self.shape))
        moving = {name: np.broadcast_to(values, shape).reshape(flat) for name, values in effects.items()}
        outputs = kernel.kernel(self._end_to_end | moving, flat, self.density.compiled)[0]
        return dict(zip(kernel.kept, outputs.reshape(-1, *shape)))
