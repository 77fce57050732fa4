"""The labels of a mixture's like components: in order of location, or matched to those of a reference."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from likely.families import Family, Mixture
from likely.families.foreign import as_distribution
from likely.types import Numbers

if TYPE_CHECKING:
    from likely.regression.regression import LinearPredictor, Regression

# Medians that differ by less than this share of the spread are tied, and the narrower component goes first.
_TIED = 1e-6


@dataclass(frozen=True)
class ComponentLabels:
    """`alike` lists the sets of components that can swap labels and leave the model as it is.

    `predictors` has each component's estimated parameters, under its own names. An `order` is (sets,
    components): the old label of each component that takes a new one.
    """

    model: Regression
    mixture: Mixture
    predictors: Sequence[Mapping[str, LinearPredictor]]
    alike: Sequence[Sequence[int]]

    @classmethod
    def of(cls, model: Regression) -> ComponentLabels | None:
        """None where there is nothing to swap."""
        family, stated = model.family.innermost, model.specification
        if not isinstance(family, Mixture):
            return None
        priors = stated.priors if isinstance(stated.priors, dict) else {}
        on_weights = as_distribution(priors["weight"], "") if "weight" in priors else None
        uneven = np.ptp(getattr(on_weights, "concentration", 0)) > 0
        if uneven or _numbered([*stated.fixed, *stated.bounds, *stated.links, *priors]):
            return None
        parts, kinds = (
            family.split({predictor.name: predictor for predictor in model.predictors}),
            defaultdict(list),
        )
        for j, (component, own) in enumerate(parts):
            if own:
                kinds[repr(component), model.fixed.get(f"weight[{j + 1}]")].append(j)
        alike = [members for members in kinds.values() if len(members) > 1]
        return cls(model, family, [own for _, own in parts], alike) if alike else None

    @property
    def sorted(self) -> bool:
        """Whether fits are put in order of location. A start for one component keeps them as written."""
        return not _numbered(list(self.model.specification.start))

    @property
    def count(self) -> int:
        return math.prod(math.factorial(len(members)) for members in self.alike)

    def by_location(self, theta: np.ndarray) -> np.ndarray:
        order = self._as_they_are(len(theta))
        for members in self.alike:
            locations = np.column_stack([self._location(j, theta) for j in members])
            order[:, members] = np.array(members)[np.argsort(locations, axis=1, kind="stable")]
        return order

    def _location(self, j: int, theta: np.ndarray) -> np.ndarray:
        """The parameter that moves the values up, if there is one. With terms, it is at their intercept."""
        component, predictors = self.mixture.components[j], self.predictors[j]
        with np.errstate(all="ignore"):
            free = {
                name: predictor.link.inverse(theta[:, predictor.entries.start])
                for name, predictor in predictors.items()
            }
            first = next(iter(predictors.values()))
            if first.parameter is not None and first.parameter.role:
                return next(iter(free.values()))
            # What varies by row is the same in like components, so any one value of it tells their order.
            given = {name: v if isinstance(v, float) else 1.0 for name, v in component.params.items()}
            return _centre(component, given | free)

    def nearest(self, theta: np.ndarray, cov_factor: np.ndarray, reference: np.ndarray) -> np.ndarray:
        """The order that brings each theta nearest to `reference`, in units of its standard errors.

        Sorting cannot do this: components that differ only in their spread fall in either order by chance.
        """
        from scipy.optimize import linear_sum_assignment

        order, variances = self._as_they_are(len(theta)), np.vecdot(cov_factor, cov_factor)
        for members in self.alike:
            entries = np.array([self._entries(j) for j in members])
            pooled = variances[:, entries].mean(axis=1)[:, None, None]
            with np.errstate(all="ignore"):
                squares = (theta[:, None, entries] - reference[entries][:, None]) ** 2 / pooled
            distances = np.where(np.isfinite(squares), squares, 0.0).sum(axis=3)
            order[:, members] = np.array(members)[[linear_sum_assignment(one)[1] for one in distances]]
        return order

    def relabelled(self, theta: np.ndarray, order: np.ndarray) -> np.ndarray:
        places = np.arange(theta.shape[1])
        theta = np.take_along_axis(theta, self._sources(order, places, len(places)), axis=1)
        return self._against_the_first(theta, order, places)

    def positions(self, order: np.ndarray) -> np.ndarray:
        """The reported parameter that each one takes the place of. Coefficients of the weights stay put."""
        parameters = self.model.parameters
        positions = self._sources(order, self._reported_at, len(parameters.reported))
        assert self.mixture.shares is not None
        if self.mixture.shares.names[0] in parameters.positions:
            shares = np.array([parameters.positions[name] for name in self.mixture.shares.names])
            positions[:, shares] = shares[order]
        return positions

    def reported(self, values: np.ndarray, order: np.ndarray) -> np.ndarray:
        """As `relabelled`, for values of the reported parameters."""
        values = np.take_along_axis(values, self.positions(order), axis=1)
        with_terms = any(predictor.design for predictor in self._logits)
        return self._against_the_first(values, order, self._reported_at) if with_terms else values

    def theta_of(self, values: np.ndarray) -> np.ndarray:
        """A theta whose components have these reported values. Its weights mean nothing."""
        reported = self.model.parameters.reported
        with np.errstate(all="ignore"):
            return np.array([reported[i].link.forward(values[i]) for i in self._reported_at])

    @property
    def _reported_at(self) -> np.ndarray:
        """The position among the reported parameters of each entry of theta that has one."""
        positions = np.zeros(self.model.parameters.size, int)
        for position, parameter in enumerate(self.model.parameters.reported):
            if parameter.index is not None:
                positions[parameter.index] = position
        return positions

    @property
    def _logits(self) -> list[LinearPredictor]:
        return [predictor for predictor in self.model.predictors if predictor.name in self.mixture.logits]

    def _as_they_are(self, sets: int) -> np.ndarray:
        return np.tile(np.arange(len(self.predictors)), (sets, 1))

    def _entries(self, j: int) -> np.ndarray:
        return np.r_[tuple(predictor.entries for predictor in self.predictors[j].values())]

    def _sources(self, order: np.ndarray, places: np.ndarray, width: int) -> np.ndarray:
        """Where each of `width` values comes from, if entry i of theta is held at `places[i]`."""
        sources = np.tile(np.arange(width), (len(order), 1))
        for members in self.alike:
            own = places[np.array([self._entries(j) for j in members])]
            sources[:, own] = own[np.searchsorted(members, order[:, members])]
        return sources

    def _against_the_first(self, values: np.ndarray, order: np.ndarray, places: np.ndarray) -> np.ndarray:
        """The log odds of the weights, against the component that now comes first."""
        if self._logits:
            own = places[np.array([np.r_[predictor.entries] for predictor in self._logits])]
            logits = np.pad(values[:, own], ((0, 0), (1, 0), (0, 0)))[np.arange(len(values))[:, None], order]
            with np.errstate(invalid="ignore"):
                values[:, own] = logits[:, 1:] - logits[:, :1]
        return values


def _numbered(names: Sequence[str]) -> bool:
    return any("[" in name for name in names)


def _centre(component: Family, params: Mapping[str, Numbers]) -> np.ndarray:
    """The median; for counts, whose medians are often equal, the mean."""
    if component.support.discrete:
        return np.asarray(component.expectation(**params))
    low, median, high = component.quantile(np.array([[0.25], [0.5], [0.75]]), **params)
    return median + _TIED * (high - low)
