"""How the transitions follow when like states swap labels."""

from __future__ import annotations

import numpy as np

from likely.models.hidden_markov.family import HiddenMarkov, transition_name
from likely.models.labels import ComponentLabels


class StateLabels(ComponentLabels):
    family: HiddenMarkov

    def _sources(self, order: np.ndarray, places: np.ndarray, width: int) -> np.ndarray:
        sources, moving = super()._sources(order, places, width), ~np.eye(len(self.predictors), dtype=bool)
        at = np.zeros(moving.shape, int)
        at[moving] = places[np.array([self.model.parameters.named(name).index for name in self.family.moves])]
        sources[:, at[moving]] = at[order[:, :, None], order[:, None, :]][:, moving]
        return sources

    def positions(self, order: np.ndarray) -> np.ndarray:
        positions, states = super().positions(order), range(len(self.predictors))
        staying = np.array([self.model.parameters.position(transition_name(j, j)) for j in states])
        positions[:, staying] = staying[order]
        return positions
