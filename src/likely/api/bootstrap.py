"""The replicates of a bootstrap."""

from __future__ import annotations

from typing import Any

import numpy as np

from likely.api.arguments import checked
from likely.api.presented import Presented
from likely.errors import LikelyError
from likely.inference.derived import Derived, derived
from likely.inference.references import Confidence
from likely.resampling.bootstrap import Resampled, finite_mean
from likely.types import Numbers


class Bootstrap(Presented, Resampled):
    """Replicates: `draws`, `se`, `bias`, `corrected` and `confint` by name, and `counts` of statuses."""

    confint = checked(Resampled.confint)

    def _own(self, quantity: Derived | str) -> Derived:
        quantity = derived(self.result, quantity) if isinstance(quantity, str) else quantity
        if quantity.result.parameters is not self.result.parameters:
            raise LikelyError("The quantity comes from another fit than the one that was bootstrapped.")
        return quantity

    @checked
    def interval(
        self, quantity: Derived | str, level: float = 0.95, method: str = "bca"
    ) -> tuple[Numbers, Numbers]:
        """(low, high) for a quantity of the fit, such as `fit.quantile(0.99)`, or for text as in `derive`."""
        return self.interval_of(self._own(quantity), Confidence(level), method)

    @checked
    def correct(self, quantity: Derived | str) -> Any:
        """A quantity of the fit, less its estimated bias."""
        quantity = self._own(quantity)
        return quantity.shaped(2 * np.ravel(quantity.value) - finite_mean(self.values_of(quantity)))
