"""From theta to the factors of the covariances of whitened effects."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from likely.models.mixed.base import WithEffects
from likely.models.mixed.covariance import transformation
from likely.regression.symbols import fixed_input
from likely.symbolic import symbol


class WhitenedFactors:
    """Their entries depend on the last `size` of theta. If `relative`, they are in units of the family's last
    parameter."""

    def __init__(self, model: WithEffects, triangles: Sequence[np.ndarray], relative: bool) -> None:
        expressions, self._whitening = [], np.zeros((len(model.structure.entries),) * 2)
        for (term, span), triangle in zip(model.structure.spans(), triangles):
            expressions += model.factors[term]
            rows, columns = np.array(term.pairs).T
            self._whitening[span, span] = triangle[rows[:, None], rows] * (columns[:, None] == columns)
        moving = [p for p in model.predictors if p.entries.start >= model.family_size - relative]
        if relative:
            expressions = [own / moving[0].link.inverse(symbol(moving[0].symbol)) for own in expressions]
        self._names, self.size = tuple(predictor.symbol for predictor in moving), len(moving)
        self._entries = transformation(tuple(expressions), self._names)
        self._numbers = {fixed_input(name): np.float64(value) for name, value in model.fixed.items()}

    def __call__(self, theta: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The entries, their slopes (batch, entries, size), and what `bent` takes."""
        inputs = dict(zip(self._names, theta.T[theta.shape[1] - self.size :]))
        values, slopes, bends = self._entries(self._numbers | inputs, len(theta))
        return values @ self._whitening.T, self._whitening @ slopes, bends

    def bent(self, bends: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The sum of the entries' Hessians, each times its weight."""
        return self._entries.bent(bends, weights @ self._whitening)
