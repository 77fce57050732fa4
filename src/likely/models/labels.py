"""The labels of like components: in order of location, or matched to those of a reference."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from likely.families import Family
from likely.families.components import Components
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
    family: Components
    predictors: Sequence[Mapping[str, LinearPredictor]]
    alike: Sequence[Sequence[int]]

    @classmethod
    def of(cls, model: Regression) -> Self | None:
        """None where there is nothing to swap."""
        family, stated = model.family.innermost, model.specification
        if not isinstance(family, Components):
            return None
        priors = stated.priors if isinstance(stated.priors, dict) else {}
        uneven = any(np.ptp(getattr(as_distribution(p, ""), "concentration", 0)) > 0 for p in priors.values())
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
        component, predictors = self.family.components[j], self.predictors[j]
        with np.errstate(all="ignore"):
            free = {
                name: predictor.link.inverse(theta[:, predictor.entries.start])
                for name, predictor in predictors.items()
            }
            first = next(iter(predictors.values()))
            if component.response == "vector" or (first.parameter is not None and first.parameter.role):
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

    def in_order(self, theta: np.ndarray) -> np.ndarray:
        """Sorted by location, unless the user has addressed a component by name."""
        return self.relabelled(theta, self.by_location(theta)) if self.sorted else theta

    def relabelled(self, theta: np.ndarray, order: np.ndarray) -> np.ndarray:
        return np.take_along_axis(
            theta, self._sources(order, np.arange(theta.shape[1]), theta.shape[1]), axis=1
        )

    def positions(self, order: np.ndarray) -> np.ndarray:
        """The reported parameter that each one takes the place of."""
        return self._sources(order, self._reported_at, len(self.model.parameters.reported))

    def reported(self, values: np.ndarray, order: np.ndarray) -> np.ndarray:
        """As `relabelled`, for values of the reported parameters."""
        return np.take_along_axis(values, self.positions(order), axis=1)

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


def _numbered(names: Sequence[str]) -> bool:
    return any("[" in name for name in names)


def _centre(component: Family, params: Mapping[str, Numbers]) -> np.ndarray:
    """The median; for counts, whose medians are often equal, the mean."""
    if component.support.discrete:
        return np.asarray(component.expectation(**params))
    low, median, high = component.quantile(np.array([[0.25], [0.5], [0.75]]), **params)
    return median + _TIED * (high - low)
