"""Families made of numbered components, of which each value comes from one that is not seen."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from likely.errors import LikelyError
from likely.families.base import Family
from likely.families.links import link_named
from likely.families.parts import REAL, Known, Start, Support, Values
from likely.families.sample import Sample
from likely.symbolic import Expr
from likely.types import Numbers

MAX_COMPONENTS = 12
_MOST_STARTS, _MOST_PLACINGS = 30, 120
# The share of every other value in a cell. It keeps each start wide enough to give all of them a density.
_TRACE = 1e-3


def numbered(name: str, j: int) -> str:
    """`mu` of component 2 is `mu[2]`, and `mu[x]` is `mu[2][x]`."""
    stem, bracket, entry = name.partition("[")
    return f"{stem}[{j}]{bracket}{entry}"


def is_chance_cluster(narrow: np.ndarray, counts: np.ndarray, columns: int = 1) -> np.ndarray:
    """From a component's width, as a share of the others', and the number of values that it takes."""
    least = columns + 1  # the fewest that have a spread in every direction
    few, some = counts < 2 * least + 0.5, counts < 5 * least
    return (counts > 0.5) & ((narrow < 0.05) & few | (narrow < 1e-3) & some)


class Components(Family):
    """A subclass adds the parameters that say how a component is chosen."""

    starts_as_written = True

    def _take_in(self, components: Sequence[Family]) -> None:
        self.components = tuple(components)
        self.support = self._common_support()
        self.parameters = tuple(
            replace(p, name=numbered(p.name, j)) for j, family in self._numbered for p in family.parameters
        )
        self.limits = tuple(
            replace(
                limit,
                parameter=numbered(limit.parameter, j),
                becomes=f"one with {limit.becomes} as component {j}",
            )
            for j, family in self._numbered
            for limit in family.limits
        )
        self.traced = {
            numbered(role, j): f for j, family in self._numbered for role, f in family.traced.items()
        }
        self._given = {
            numbered(name, j): v for j, family in self._numbered for name, v in family._given.items()
        }

    def _common_support(self) -> Support:
        components, kind = self.components, type(self).__name__
        for family in components:
            if family.response not in ("number", "binary") or family.shares or not family.has_row_density:
                raise LikelyError(
                    f"A component of a {kind} is a family of single numbers, not {family.name}.",
                    "Vectors mix only as a Mixture of MultivariateNormal." * (family.response == "vector"),
                )
            if edges := [p.name for p in family.parameters if p.edge and p.name not in family.params]:
                raise LikelyError(
                    f"In a {kind} the data do not bound `{edges[0]}` of {family.name}, and the likelihood "
                    f"jumps at every value. Fix it at a number, as in {family.name}({edges[0]}=...)."
                )
        supports = [family.support for family in components]
        if len({(support.discrete, support.atom) for support in supports}) > 1:
            raise LikelyError(
                f"A {kind} cannot add probabilities of counts to densities. For extra zeros, use Hurdle."
            )
        widest = min(supports, key=lambda support: (support.lower, -support.upper, not support.closed))
        return widest if widest.upper >= max(support.upper for support in supports) else REAL

    def long_run_shares(self, params: Known) -> np.ndarray:
        """The share of all values that each component gives, along the first axis."""
        raise NotImplementedError

    def choice_start(self, sample: Sample, known: Known, memberships: Sequence[np.ndarray]) -> Values:
        """Starts for the subclass's own parameters, from each component's share of each value."""
        raise NotImplementedError

    @property
    def name(self) -> str:
        return f"{type(self).__name__}({', '.join(family.name for family in self.components)})"

    @property
    def _numbered(self) -> Iterator[tuple[int, Family]]:
        return enumerate(self.components, 1)

    @property
    def main(self) -> tuple[str, ...]:
        return tuple(numbered(name, j) for j, family in self._numbered for name in family.main)

    def given(self, **values: Numbers | None) -> Self:
        family = super().given(**values)
        family.components = tuple(inner.given(**own) for inner, own in self.split(values))
        return family

    def split(self, params: Mapping[str, object]) -> list[tuple[Family, dict[str, Any]]]:
        """Each component with those of `params` that are its own, under its own names."""
        return [
            (
                family,
                {p.name: params[name] for p in family.parameters if (name := numbered(p.name, j)) in params},
            )
            for j, family in self._numbered
        ]

    def placings(self, small: Family, values: Values) -> Iterator[dict[str, Numbers]]:
        """The values at which some of the components are the family `small`, or its own components."""
        parts = small.split(values) if isinstance(small, Components) else [(small, dict(values))]
        fewer = len(parts) < len(self.components)
        placings = itertools.permutations(range(len(self.components)), len(parts))
        for places in itertools.islice(placings, _MOST_PLACINGS if fewer else 1):
            found = [next(self.components[j].embeddings(*part), None) for part, j in zip(parts, places)]
            if all(found):
                yield {
                    numbered(name, j + 1): value
                    for j, one in zip(places, filter(None, found))
                    for name, value in one.values.items()
                }

    def component_densities(self, y: Expr, params: Mapping[str, Expr]) -> list[Expr]:
        return [
            family.log_density(y, **own)
            if family.support == self.support
            else family.anywhere("log_density", y, own)
            for family, own in self.split(params)
        ]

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
        return {
            **values,
            **{numbered(name, j): v for j, own in enumerate(each, 1) for name, v in own.items()},
        }

    def spurious(
        self,
        values: Values,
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
        shares = self.long_run_shares(plain)
        if seen is not None:
            ends = np.array(seen)[:, None]
            shares = shares * [
                np.diff(np.exp(f.at("log_cdf", ends, own)), axis=0)[0] for f, own in self.split(plain)
            ]
        counts, narrow = shares / shares.sum(axis=0) * observations, widths / widths.max(axis=0)
        estimated = np.array(
            [[len(family.parameters) - len(family.params) > 1] for family in self.components]
        )
        return (estimated & is_chance_cluster(narrow, counts)).any(axis=0)

    def starts(self, sample: Sample, known: Known) -> list[Start]:
        return [self.start_from(sample, known, cells) for cells in self.partitions(sample, known)]

    def partitions(
        self, sample: Sample, known: Known, guides: Sequence[Sample] = ()
    ) -> list[list[np.ndarray]]:
        """Ways to hand the values to the components, by cutting the sample, or `guides` to it, into cells."""
        count, parts = len(self.components), self.split(known)
        orders = _distinct_orders([f"{family!r} {sorted(own)}" for family, own in parts])
        cuttings = _cuttings(sample, count, max(3, _MOST_STARTS // len(orders)))
        guided = [cells for guide in guides for cells in _cuttings(guide, count, 2)]
        found = [
            [np.where(cells == cell, 1.0, _TRACE) for cell in order]
            for some in (cuttings, guided)
            for cells, order in itertools.islice(itertools.product(some, orders), _MOST_STARTS)
        ]

        def distance(memberships: list[np.ndarray]) -> float:
            members = self._members(sample, known, memberships)
            return sum(_distance(family, mine, own) for (family, own), mine in zip(parts, members))

        # The start nearest to what the user wrote goes first, and so keeps its labels in a tie.
        return sorted(found, key=distance) if known else found

    def start_from(self, sample: Sample, known: Known, memberships: Sequence[np.ndarray]) -> Start:
        """The M step of the EM algorithm, from the share of each value that each component takes."""
        values = dict(self.choice_start(sample, known, memberships))
        members = self._members(sample, known, memberships)
        for j, ((family, own), mine) in enumerate(zip(self.split(known), members), 1):
            values |= {numbered(name, j): value for name, value in family.starts(mine, own)[0].values.items()}
        return Start(values)

    def _members(self, sample: Sample, known: Known, memberships: Sequence[np.ndarray]) -> list[Sample]:
        return [
            sample.only(~impossible, np.nan_to_num(family.support.lower + 0.5), share)
            for family, impossible, share in zip(
                self.components, self._impossible(sample.values, known), memberships
            )
        ]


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
