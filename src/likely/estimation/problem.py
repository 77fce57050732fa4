"""A model on its data as something to maximise: its likelihood, and any prior."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from likely.estimation.priors import Prior
from likely.models.protocols import Data, Likelihood, Model
from likely.optimize import Objective, Space, Sum
from likely.regression.coordinates import Coordinates, Restrictions
from likely.regression.parameters import Parameters


@dataclass(frozen=True)
class Problem:
    """Everything is in the likelihood's coordinates u, and its members are sets of data.

    `log_likelihood` is the `likelihood` itself, unless a simpler objective stands in for it.
    """

    model: Model
    likelihood: Likelihood
    log_likelihood: Objective
    space: Space
    prior: Prior | None = None

    @property
    def parameters(self) -> Parameters:
        return self.model.parameters

    @property
    def sets(self) -> int:
        return self.likelihood.sets

    @property
    def coordinates(self) -> Coordinates:
        return self.likelihood.coordinates

    @cached_property
    def objective(self) -> Objective:
        if self.prior is None:
            return self.log_likelihood
        return Sum(self.log_likelihood, self.prior.objective(self.model, self.likelihood))

    def on(self, likelihood: Likelihood) -> Problem:
        """With another likelihood in the same coordinates, such as that of a subsample."""
        return replace(self, likelihood=likelihood, log_likelihood=likelihood)


def pose(model: Model, data: Data, left_out: np.ndarray | None = None, cells: int = 0) -> Problem:
    """`left_out`, of shape (sets, size), marks coefficients that are zero in each set's own model.

    `cells` is the size of the whole job that this is a part of.
    """
    options = model.specification
    prior = Prior.of(options.priors, model)
    restrictions = Restrictions.of(
        model.parameters, options.fixed, options.bounds, prior.ranges if prior else ()
    )
    if prior is not None:
        restrictions = prior.added_to(restrictions)
    if left_out is not None:
        restrictions = replace(restrictions, is_fixed=restrictions.is_fixed | left_out)
    likelihood = model.bind(data, restrictions, cells)
    return Problem(model, likelihood, likelihood, likelihood.space, prior)
