"""Finite mixtures: of scalar families, or of normal vectors."""

from __future__ import annotations

import functools
import operator
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import special

from likely.errors import LikelyError
from likely.families.base import Family
from likely.families.components import MAX_COMPONENTS, Components, numbered
from likely.families.distribution import checked
from likely.families.inversion import invert
from likely.families.parts import (
    REAL,
    Embedding,
    Known,
    Shape,
    Shares,
    Start,
    Support,
    Values,
    checked_shares,
    real,
)
from likely.families.sample import Sample
from likely.families.text import as_family
from likely.families.vectors import MultivariateNormal, Vectors
from likely.symbolic import ZERO, Expr, ops
from likely.types import Numbers

# Added to each component's share in a start, so that none begins on next to nothing.
_LEAST_SHARE = 0.01


class Mixture(Components):
    """Each value comes from one of `components`. Their parameters are numbered, `mu[1]`, `mu[2]`, ...

    `weight` is a list of fixed shares, or "~ terms" for the log odds of each component against the first.
    A formula's right side drives the first parameter of each component that leaves it out.

    The components are families of single numbers, or are all `MultivariateNormal`, with full covariances.

    Examples
    --------
    >>> lk.fit(table, "waiting", lk.Mixture(lk.Normal(), lk.Normal())).membership()
    >>> lk.fit(table, "length + width", lk.Mixture(*[lk.MultivariateNormal()] * 3)).params["mu[2][width]"]
    """

    def __init__(self, *components: Family | str, weight: Sequence[float] | str | None = None) -> None:
        if not 2 <= len(components) <= MAX_COMPONENTS:
            raise LikelyError(
                f"A Mixture has 2 to {MAX_COMPONENTS} components, as in Mixture(Normal(), Normal())."
            )
        families = list(map(as_family, components))
        if all(isinstance(family, MultivariateNormal) for family in families):
            self.__class__ = VectorMixture  # users have the one name for both
        self._take_in(families)
        self._weight = weight
        if weight is not None and not (isinstance(weight, str) and weight.lstrip().startswith("~")):
            self._weight = checked_shares(weight, "`weight` of Mixture", 'Terms are written "~ x".')
        names = tuple(f"weight[{j}]" for j in range(1, len(components) + 1))
        self.shares = Shares(names, tuple(f"log odds of {name}" for name in names[1:]))
        self.parameters += tuple(
            real(logit, label=name) for logit, name in zip(self.shares.logits, names[1:])
        )
        self.trials = next(
            (numbered(family.trials, j) for j, family in self._numbered if family.trials), None
        )
        self._given |= dict(zip(self.shares.logits, self._stated_logits(self._weight)))

    def _stated_logits(self, weight: Any) -> list[object]:
        if weight is None or isinstance(weight, str):
            return [] if weight is None else [weight] * len(self.components)
        if len(weight) != len(self.components):
            raise LikelyError(f"`weight` needs one share for each of the {len(self.components)} components.")
        return np.log(np.divide(weight[1:], weight[0])).tolist()

    @property
    def logits(self) -> tuple[str, ...]:
        assert self.shares is not None
        return self.shares.logits

    def __repr__(self) -> str:
        known = all(isinstance(self._given.get(name), float) for name in self.logits)
        stated = (
            self.long_run_shares(self._given).tolist() if known and self._weight is None else self._weight
        )
        weight = [] if stated is None else [f"weight={stated!r}"]
        return f"Mixture({', '.join([*map(repr, self.components), *weight])})"

    @property
    def params(self) -> Mapping[str, Any]:
        assert self.shares is not None
        if not all(isinstance(self._given.get(name), float | np.ndarray) for name in self.logits):
            return super().params
        return self._given | dict(zip(self.shares.names, self.long_run_shares(self._given)))

    def constructor_call(self) -> tuple[list[Family], dict[str, object]]:
        weight = self._weight
        if weight is None and "weight[1]" in self.params:  # those of a fit's prediction
            weight = [float(self.params[f"weight[{j}]"]) for j, _ in self._numbered]
        return list(self.components), {"weight": weight}

    def freed(self) -> Mixture:
        return Mixture(*(family.freed() for family in self.components))

    def embeddings(self, small: Family, values: Values) -> Iterator[Embedding]:
        if not small.has_row_density:
            return
        for placed in self.placings(small, values):
            if isinstance(small, Mixture) and len(small.components) == len(self.components):
                yield Embedding({name: values[name] for name in self.logits} | placed)
            else:
                yield Embedding(placed, "a component that is absent has no identified parameters")

    def log_weights(self, params: Mapping[str, Expr]) -> list[Expr]:
        logits = [ZERO, *(params[name] for name in self.logits)]
        total = ops.log_sum_exp(*logits)
        return [logit - total for logit in logits]

    def long_run_shares(self, params: Mapping[str, Numbers]) -> np.ndarray:
        return special.softmax(np.broadcast_arrays(0.0, *(params[name] for name in self.logits)), axis=0)

    def _mixed(self, terms: Sequence[Expr], params: Mapping[str, Expr]) -> Expr:
        return ops.log_sum_exp(*map(operator.add, self.log_weights(params), terms))

    def log_density(self, y: Expr, **params: Expr) -> Expr:
        return self._mixed(self.component_densities(y, params), params)

    def log_cdf(self, y: Expr, **params: Expr) -> Expr:
        return self._mixed([family.anywhere("log_cdf", y, own) for family, own in self.split(params)], params)

    def log_sf(self, y: Expr, **params: Expr) -> Expr:
        return self._mixed([family.anywhere("log_sf", y, own) for family, own in self.split(params)], params)

    def tail_quantile(self, q: Numbers, above: bool, /, **params: Numbers) -> Numbers:
        each = [family.tail_quantile(q, above, **own) for family, own in self.split(params)]
        return invert(self, q, above, params, sum(map(operator.mul, self.long_run_shares(params), each)))

    def ends(self, **params: Numbers) -> tuple[Numbers, Numbers]:
        lowest, highest = zip(*(family.ends(**own) for family, own in self.split(params)))
        return functools.reduce(np.minimum, lowest), functools.reduce(np.maximum, highest)

    def expectation(self, **params: Numbers) -> Numbers:
        return sum(
            w * family.expectation(**own)
            for w, (family, own) in zip(self.long_run_shares(params), self.split(params))
        )

    def variance(self, **params: Numbers) -> Numbers:
        mean = self.expectation(**params)
        return sum(
            weight * (family.variance(**own) + (family.expectation(**own) - mean) ** 2)
            for weight, (family, own) in zip(self.long_run_shares(params), self.split(params))
        )

    def draw(self, rng: np.random.Generator, size: Shape, /, **params: Numbers) -> Numbers:
        chance = rng.random(size)
        chosen = sum(chance > edge for edge in self.long_run_shares(params).cumsum(axis=0)[:-1])
        chosen = np.expand_dims(chosen, -1) if self.columns else chosen
        return np.choose(chosen, [family.draw(rng, size, **own) for family, own in self.split(params)])

    def choice_start(self, sample: Sample, known: Known, memberships: Sequence[np.ndarray]) -> Values:
        first, *others = (sample.average(share) for share in memberships)
        return {name: np.log(share / first) for name, share in zip(self.logits, others)}

    def starts(self, sample: Sample, known: Known) -> list[Start]:
        """Cut the sample into cells in several ways, and start each component on one cell."""
        starts = []
        for cells in self.partitions(sample, known):
            weights = self.choice_start(sample, known, [(cell == 1) + _LEAST_SHARE for cell in cells])
            starts.append(Start({**self.start_from(sample, known, cells).values, **weights}))
        return starts


class VectorMixture(Mixture):
    """What a `Mixture` of normal vectors is. Samples and draws have the columns along the last axis."""

    response = "vector"
    components: tuple[MultivariateNormal, ...]

    def _common_support(self) -> Support:
        if len({len(family.columns) for family in self.components if family.columns}) > 1:
            raise LikelyError("The components of a Mixture must all have the same number of columns.")
        self.columns = max((family.columns for family in self.components), key=len)
        return REAL

    @property
    def name(self) -> str:
        return super().name.removeprefix("Vector")

    @property
    def names_by_component(self) -> list[list[str]]:
        return [[numbered(name, j) for name in family.names] for j, family in self._numbered]

    def for_response(self, levels: Sequence[Hashable]) -> Mixture:
        family = Mixture(*(own.for_response(levels) for own in self.components), weight=self._weight)
        return family.given(**{name: self._given.get(name) for name in self.logits})

    def violations(self, y: np.ndarray, known: Known) -> Iterator[tuple[np.ndarray, str]]:
        return iter(())

    def weighted(self) -> list[tuple[np.ndarray, MultivariateNormal]]:
        """The weight and the distribution of each component."""
        if not all(isinstance(self._given.get(name), float | np.ndarray) for name in self.logits):
            raise LikelyError("This Mixture is not a distribution until `weight` is given.")
        return list(zip(self.long_run_shares(self._given), self.components))

    def log_joint(self, y: np.ndarray) -> np.ndarray:
        """The logarithm of each component's weight times its density, along the first axis."""
        with np.errstate(divide="ignore"):
            return np.array([np.log(weight) + family.logpdf(y) for weight, family in self.weighted()])

    @checked
    def logpdf(self, y: np.ndarray) -> np.ndarray:
        return special.logsumexp(self.log_joint(y), axis=0)

    @checked
    def mean(self) -> np.ndarray:
        return np.sum([weight[..., None] * family.mean() for weight, family in self.weighted()], axis=0)

    @checked
    def var(self) -> np.ndarray:
        mean = self.mean()
        return np.sum([w[..., None] * (f.var() + (f.mean() - mean) ** 2) for w, f in self.weighted()], axis=0)

    rvs = Vectors.rvs
    cdf = sf = logcdf = logsf = ppf = isf = Vectors._no_order
