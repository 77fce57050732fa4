"""Finite mixtures of scalar families."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from scipy import special

from likely.errors import LikelyError
from likely.families.base import Family
from likely.families.components import MAX_COMPONENTS, Components, numbered
from likely.families.inversion import invert
from likely.families.parts import (
    Embedding,
    Known,
    Shape,
    Shares,
    Start,
    Values,
    checked_shares,
    real,
)
from likely.families.sample import Sample
from likely.families.text import as_family
from likely.symbolic import ZERO, Expr, ops
from likely.types import Numbers

# Added to each component's share in a start, so that none begins on next to nothing.
_LEAST_SHARE = 0.01


class Mixture(Components):
    """Each value comes from one of `components`. Their parameters are numbered, `mu[1]`, `mu[2]`, ...

    `weight` is a list of fixed shares, or "~ terms" for the log odds of each component against the first.
    A formula's right side drives the first parameter of each component that leaves it out.
    """

    def __init__(self, *components: Family | str, weight: Sequence[float] | str | None = None) -> None:
        if not 2 <= len(components) <= MAX_COMPONENTS:
            raise LikelyError(
                f"A Mixture has 2 to {MAX_COMPONENTS} components, as in Mixture(Normal(), Normal())."
            )
        self._take_in(list(map(as_family, components)))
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
