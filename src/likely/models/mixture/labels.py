"""How a mixture's weights follow when its components swap labels."""

from __future__ import annotations

import numpy as np

from likely.families import Mixture
from likely.models.labels import ComponentLabels
from likely.regression.regression import LinearPredictor


class MixtureLabels(ComponentLabels):
    family: Mixture

    def relabelled(self, theta: np.ndarray, order: np.ndarray) -> np.ndarray:
        return self._against_the_first(super().relabelled(theta, order), order, np.arange(theta.shape[1]))

    def positions(self, order: np.ndarray) -> np.ndarray:
        """Coefficients of the weights stay put."""
        parameters, positions = self.model.parameters, super().positions(order)
        assert self.family.shares is not None
        if self.family.shares.names[0] in parameters.positions:
            shares = np.array([parameters.positions[name] for name in self.family.shares.names])
            positions[:, shares] = shares[order]
        return positions

    def reported(self, values: np.ndarray, order: np.ndarray) -> np.ndarray:
        values, with_terms = super().reported(values, order), any(p.design for p in self._logits)
        return self._against_the_first(values, order, self._reported_at) if with_terms else values

    @property
    def _logits(self) -> list[LinearPredictor]:
        return [predictor for predictor in self.model.predictors if predictor.name in self.family.logits]

    def _against_the_first(self, values: np.ndarray, order: np.ndarray, places: np.ndarray) -> np.ndarray:
        """The log odds of the weights, against the component that now comes first."""
        if self._logits:
            own = places[np.array([np.r_[predictor.entries] for predictor in self._logits])]
            logits = np.pad(values[:, own], ((0, 0), (1, 0), (0, 0)))[np.arange(len(values))[:, None], order]
            with np.errstate(invalid="ignore"):
                values[:, own] = logits[:, 1:] - logits[:, :1]
        return values
