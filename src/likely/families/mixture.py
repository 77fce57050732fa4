"""Finite mixtures of scalar families."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from scipy import special

from likely.errors import LikelyError
from likely.families.base import Family
from likely.families.inversion import invert
from likely.families.links import link_named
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
from likely.symbolic import ZERO, Expr, ops
from likely.types import Numbers

MAX_COMPONENTS = 12
_MOST_STARTS, _MOST_PLACINGS = 30, 120


class Mixture(Family):
    """Each value comes from one of `components`. Their parameters are numbered, `mu[1]`, `mu[2]`, ...

    `weight` is a list of fixed shares, or "~ terms" for the log odds of each component against the first.
    A formula's right side drives the first parameter of each component that leaves it out.
    """

    starts_as_written = True

    def __init__(self, *components: Family | str, weight: Sequence[float] | str | None = None) -> None:
        if not 2 <= len(components) <= MAX_COMPONENTS:
            raise LikelyError(
                f"A Mixture has 2 to {MAX_COMPONENTS} components, as in Mixture(Normal(), Normal())."
            )
        self.components, self._weight = tuple(map(as_family, components)), weight
        if weight is not None and not (isinstance(weight, str) and weight.lstrip().startswith("~")):
            self._weight = checked_shares(weight, "`weight` of Mixture", 'Terms are written "~ x".')
        self.support = _common_support(self.components)
        names = tuple(f"weight[{j}]" for j in range(1, len(components) + 1))
        self.shares = Shares(names, tuple(f"log odds of {name}" for name in names[1:]))
        self.parameters = (
            *(replace(p, name=f"{p.name}[{j}]") for j, family in self._numbered for p in family.parameters),
            *(real(logit, label=name) for logit, name in zip(self.shares.logits, names[1:])),
        )
        self.limits = tuple(
            replace(
                limit,
                parameter=f"{limit.parameter}[{j}]",
                becomes=f"one with {limit.becomes} as component {j}",
            )
            for j, family in self._numbered
            for limit in family.limits
        )
        self.trials = next((f"{family.trials}[{j}]" for j, family in self._numbered if family.trials), None)
        self.traced = {f"{role}[{j}]": f for j, family in self._numbered for role, f in family.traced.items()}
        self._given = {
            f"{name}[{j}]": value for j, family in self._numbered for name, value in family.params.items()
        }
        self._given |= dict(zip(self.shares.logits, self._stated_logits(self._weight)))

    def _stated_logits(self, weight: Any) -> list[object]:
        if weight is None or isinstance(weight, str):
            return [] if weight is None else [weight] * len(self.components)
        if len(weight) != len(self.components):
            raise LikelyError(f"`weight` needs one share for each of the {len(self.components)} components.")
        return np.log(np.divide(weight[1:], weight[0])).tolist()

    @property
    def _numbered(self) -> Iterator[tuple[int, Family]]:
        return enumerate(self.components, 1)

    @property
    def logits(self) -> tuple[str, ...]:
        assert self.shares is not None
        return self.shares.logits

    @property
    def name(self) -> str:
        return f"Mixture({', '.join(family.name for family in self.components)})"

    def __repr__(self) -> str:
        known = all(isinstance(self._given.get(name), float) for name in self.logits)
        stated = self._weights(self._given).tolist() if known and self._weight is None else self._weight
        weight = [] if stated is None else [f"weight={stated!r}"]
        return f"Mixture({', '.join([*map(repr, self.components), *weight])})"

    @property
    def main(self) -> tuple[str, ...]:
        return tuple(f"{name}[{j}]" for j, family in self._numbered for name in family.main)

    @property
    def params(self) -> Mapping[str, Any]:
        assert self.shares is not None
        if not all(isinstance(self._given.get(name), float | np.ndarray) for name in self.logits):
            return super().params
        return self._given | dict(zip(self.shares.names, self._weights(self._given)))

    def given(self, **values: Numbers | None) -> Self:
        family = super().given(**values)
        family.components = tuple(inner.given(**own) for inner, own in self.split(values))
        return family

    def constructor_call(self) -> tuple[list[Family], dict[str, object]]:
        weight = self._weight
        if weight is None and "weight[1]" in self.params:  # those of a fit's prediction
            weight = [float(self.params[f"weight[{j}]"]) for j, _ in self._numbered]
        return list(self.components), {"weight": weight}

    def freed(self) -> Mixture:
        return Mixture(*(family.freed() for family in self.components))

    def split(self, params: Mapping[str, object]) -> list[tuple[Family, dict[str, Any]]]:
        """Each component with those of `params` that are its own, under its own names."""
        return [
            (
                family,
                {p.name: params[f"{p.name}[{j}]"] for p in family.parameters if f"{p.name}[{j}]" in params},
            )
            for j, family in self._numbered
        ]

    def embeddings(self, small: Family, values: Values) -> Iterator[Embedding]:
        parts = small.split(values) if isinstance(small, Mixture) else [(small, dict(values))]
        fewer = len(parts) < len(self.components)
        placings = itertools.permutations(range(len(self.components)), len(parts))
        for places in itertools.islice(placings, _MOST_PLACINGS if fewer else 1):
            if (placed := self._placed(parts, places)) is None:
                continue
            if fewer:
                yield Embedding(placed, "a component that is absent has no identified parameters")
            else:
                yield Embedding({name: values[name] for name in self.logits} | placed)

    def _placed(
        self, parts: Sequence[tuple[Family, Values]], places: Sequence[int]
    ) -> dict[str, Numbers] | None:
        """The values at which the components at `places` are these `parts`, if they can be."""
        placed: dict[str, Numbers] = {}
        for (part, own), j in zip(parts, places):
            if (found := next(self.components[j].embeddings(part, own), None)) is None:
                return None
            placed |= {f"{name}[{j + 1}]": value for name, value in found.values.items()}
        return placed

    def log_weights(self, params: Mapping[str, Expr]) -> list[Expr]:
        logits = [ZERO, *(params[name] for name in self.logits)]
        total = ops.log_sum_exp(*logits)
        return [logit - total for logit in logits]

    def _weights(self, params: Mapping[str, Numbers]) -> np.ndarray:
        return special.softmax(np.broadcast_arrays(0.0, *(params[name] for name in self.logits)), axis=0)

    def _mixed(self, terms: Sequence[Expr], params: Mapping[str, Expr]) -> Expr:
        return ops.log_sum_exp(*map(operator.add, self.log_weights(params), terms))

    def component_densities(self, y: Expr, params: Mapping[str, Expr]) -> list[Expr]:
        return [
            family.log_density(y, **own)
            if family.support == self.support
            else family.anywhere("log_density", y, own)
            for family, own in self.split(params)
        ]

    def log_density(self, y: Expr, **params: Expr) -> Expr:
        return self._mixed(self.component_densities(y, params), params)

    def log_cdf(self, y: Expr, **params: Expr) -> Expr:
        return self._mixed([family.anywhere("log_cdf", y, own) for family, own in self.split(params)], params)

    def log_sf(self, y: Expr, **params: Expr) -> Expr:
        return self._mixed([family.anywhere("log_sf", y, own) for family, own in self.split(params)], params)

    def tail_quantile(self, q: Numbers, above: bool, /, **params: Numbers) -> Numbers:
        each = [family.tail_quantile(q, above, **own) for family, own in self.split(params)]
        return invert(self, q, above, params, sum(map(operator.mul, self._weights(params), each)))

    def ends(self, **params: Numbers) -> tuple[Numbers, Numbers]:
        lowest, highest = zip(*(family.ends(**own) for family, own in self.split(params)))
        return functools.reduce(np.minimum, lowest), functools.reduce(np.maximum, highest)

    def expectation(self, **params: Numbers) -> Numbers:
        return sum(
            w * family.expectation(**own)
            for w, (family, own) in zip(self._weights(params), self.split(params))
        )

    def variance(self, **params: Numbers) -> Numbers:
        mean = self.expectation(**params)
        return sum(
            weight * (family.variance(**own) + (family.expectation(**own) - mean) ** 2)
            for weight, (family, own) in zip(self._weights(params), self.split(params))
        )

    def draw(self, rng: np.random.Generator, size: Shape, /, **params: Numbers) -> Numbers:
        chance = rng.random(size)
        chosen = sum(chance > edge for edge in self._weights(params).cumsum(axis=0)[:-1])
        return np.choose(chosen, [family.draw(rng, size, **own) for family, own in self.split(params)])

    def _impossible(self, y: np.ndarray, known: Known) -> list[np.ndarray]:
        none = np.zeros(y.shape, bool)
        return [
            functools.reduce(operator.or_, (mask for mask, _ in family.violations(y, own)), none)
            for family, own in self.split(known)
        ]

    def violations(self, y: np.ndarray, known: Known) -> Iterator[tuple[np.ndarray, str]]:
        yield (
            functools.reduce(operator.and_, self._impossible(y, known)),
            f"{self.support.needs} that a component allows",
        )

    def canonical(self, values: Mapping[str, np.ndarray]) -> Mapping[str, np.ndarray]:
        each = (
            family.canonical(own) if len(own) == len(family.parameters) else own
            for family, own in self.split(values)
        )
        return {**values, **{f"{name}[{j}]": v for j, own in enumerate(each, 1) for name, v in own.items()}}

    def spurious(
        self,
        values: Mapping[str, np.ndarray],
        observations: np.ndarray,
        seen: tuple[float, float] | None = None,
    ) -> np.ndarray:
        """A component far narrower than the rest, with a handful of values, is a chance cluster.

        Under truncation, values are only `seen` between two bounds.
        """
        if self.support.discrete:
            return np.zeros(len(observations), bool)
        values = {**self._given, **values}
        # A parameter that varies by row is taken as 1: it is usually a location, which has no bearing on
        # width.
        plain = {
            p.name: v if isinstance(v := values.get(p.name), float | np.ndarray) else 1.0
            for p in self.parameters
        }
        plain = {
            name: np.broadcast_to(
                v if np.size(v) in (1, len(observations)) else np.mean(v), observations.shape
            )
            for name, v in plain.items()
        }
        widths = np.array(
            [family.quantile(0.75, **own) - family.quantile(0.25, **own) for family, own in self.split(plain)]
        )
        shares = self._weights(plain)
        if seen is not None:
            ends = np.array(seen)[:, None]
            shares = shares * [
                np.diff(np.exp(f.at("log_cdf", ends, own)), axis=0)[0] for f, own in self.split(plain)
            ]
        counts, narrow = shares / shares.sum(axis=0) * observations, widths / widths.max(axis=0)
        estimated = np.array(
            [[len(family.parameters) - len(family.params) > 1] for family in self.components]
        )
        return (
            estimated & (counts > 0.5) & ((narrow < 0.05) & (counts < 4.5) | (narrow < 1e-3) & (counts < 10))
        ).any(axis=0)

    def starts(self, sample: Sample, known: Known) -> list[Start]:
        """Cut the sample into cells in several ways, and start each component on one cell."""
        count, parts = len(self.components), self.split(known)
        orders = _distinct_orders([f"{family!r} {sorted(own)}" for family, own in parts])
        cuttings = _cuttings(sample, count, max(3, _MOST_STARTS // len(orders)))
        starts, distances = [], []
        for cells, order in itertools.islice(itertools.product(cuttings, orders), _MOST_STARTS):
            # A trace of every other value keeps each start wide enough to give all of them a density.
            members = self._members(sample, known, [np.where(cells == cell, 1.0, 1e-3) for cell in order])
            starts.append(
                self._start(members, known, [sample.average(cells == cell) + 0.01 for cell in order])
            )
            distances.append(sum(_distance(family, mine, own) for (family, own), mine in zip(parts, members)))
        # The start nearest to what the user wrote goes first, and so keeps its labels in a tie.
        return [starts[i] for i in np.argsort(distances, kind="stable")]

    def start_from(self, sample: Sample, known: Known, memberships: Sequence[np.ndarray]) -> Start:
        """The M step of the EM algorithm, from the share of each value that each component takes."""
        members = self._members(sample, known, memberships)
        return self._start(members, known, [sample.average(share) for share in memberships])

    def _members(self, sample: Sample, known: Known, memberships: Sequence[np.ndarray]) -> list[Sample]:
        return [
            sample.only(~impossible, np.nan_to_num(family.support.lower + 0.5), share)
            for family, impossible, share in zip(
                self.components, self._impossible(sample.values, known), memberships
            )
        ]

    def _start(self, members: Sequence[Sample], known: Known, shares: Sequence[np.ndarray]) -> Start:
        values = {name: np.log(share / shares[0]) for name, share in zip(self.logits, shares[1:])}
        for j, ((family, own), mine) in enumerate(zip(self.split(known), members), 1):
            values |= {f"{name}[{j}]": value for name, value in family.starts(mine, own)[0].values.items()}
        return Start(values)


def _distance(family: Family, cell: Sample, known: Known) -> float:
    """How far the values that the user wrote for a component lie from those that suit this cell."""
    stated = [p for p in family.parameters if p.name in known and not (p.required or p.edge)]
    if not stated:
        return 0.0
    suited = family.starts(
        cell, {name: v for name, v in known.items() if name not in {p.name for p in stated}}
    )[0]
    pairs = ((link_named(p.link).forward, suited.values[p.name], cell.typical(known[p.name])) for p in stated)
    return float(
        np.nansum([np.abs(forward(own) - forward(written)).mean() for forward, own, written in pairs])
    )


def _common_support(components: Sequence[Family]) -> Support:
    for family in components:
        if family.response not in ("number", "binary") or family.shares or not family.has_row_density:
            raise LikelyError(f"A component of a Mixture is a family of single numbers, not {family.name}.")
        if edges := [p.name for p in family.parameters if p.edge and p.name not in family.params]:
            raise LikelyError(
                f"In a Mixture the data do not bound `{edges[0]}` of {family.name}, and the likelihood "
                f"jumps at every value. Fix it at a number, as in {family.name}({edges[0]}=...)."
            )
    supports = [family.support for family in components]
    if len({(support.discrete, support.atom) for support in supports}) > 1:
        raise LikelyError(
            "A Mixture cannot add probabilities of counts to densities. For extra zeros, use Hurdle."
        )
    widest = min(supports, key=lambda support: (support.lower, -support.upper, not support.closed))
    return widest if widest.upper >= max(support.upper for support in supports) else REAL


def _distinct_orders(kinds: list[str]) -> list[tuple[int, ...]]:
    """Ways to hand cells to components, where swapping two of one kind is no new way."""
    orders: dict[tuple[object, ...], tuple[int, ...]] = {}
    for order in itertools.islice(itertools.permutations(range(len(kinds))), 720):
        orders.setdefault(tuple(kind for _, kind in sorted(zip(order, kinds))), order)
    return list(orders.values())[: _MOST_STARTS // 3]


def _cuttings(sample: Sample, count: int, most: int) -> list[np.ndarray]:
    """Each row's cell: by equal counts, equal widths, distance from the middle, and then at uneven cuts."""
    y, even = sample.values, np.arange(1, count) / count
    away = sample.map(lambda values: np.abs(values - sample.quantile(0.5)))

    def by_count(of: Sample, shares: np.ndarray) -> Any:
        return sum(of.values > of.quantile(share) for share in shares)

    def by_width(shares: np.ndarray) -> Any:
        return sum(y > sample.min + share * (sample.max - sample.min) for share in shares)

    cuttings = [by_count(sample, even), by_width(even), by_count(away, even**0.5)]
    cuttings += [by_count(sample, even**3), by_count(sample, 1 - (1 - even) ** 3), by_count(away, even**2)]
    uneven = np.sort(np.random.default_rng(0).uniform(0.02, 0.98, (most, count - 1)))
    for turn, shares in enumerate(
        uneven[: min(most, 4 * count + 2) - len(cuttings) if most > len(cuttings) else 0]
    ):
        cuttings.append(by_width(shares) if turn % 2 else by_count(sample, shares))
    return cuttings[:most]
