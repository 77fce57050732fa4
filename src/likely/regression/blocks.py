"""The blocks of which a model's parameters are made. Each takes some entries of theta, and reports on
them."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from likely.families.links import LINKS, Link
from likely.regression.parameters import IDENTITY, Parameters, Reported, theta
from likely.symbolic import ZERO, ops


class Block(Protocol):
    @property
    def size(self) -> int:
        """How many entries of theta it takes."""
        ...

    def reported(self, first: int) -> list[Reported]:
        """Its parameters as users see them, if its entries start at `first`."""
        ...


@dataclass(frozen=True)
class Scalar:
    """One number, which `link` keeps in its range. An `edge` is an end of the support."""

    name: str
    link: Link = IDENTITY
    lower: float = -math.inf
    upper: float = math.inf
    edge: bool = False
    size = 1

    def reported(self, first: int) -> list[Reported]:
        return [Reported(self.name, first, self.link, self.lower, self.upper, edge=self.edge)]


@dataclass(frozen=True)
class Coefficients:
    """Those of the linear predictor of the parameter `owner`. If `short`, their names leave it out."""

    owner: str
    columns: tuple[str, ...]
    short: bool

    @property
    def size(self) -> int:
        return len(self.columns)

    def reported(self, first: int) -> list[Reported]:
        return [
            Reported(
                column if self.short else f"{self.owner}.{column}", index, owner=self.owner, column=column
            )
            for index, column in enumerate(self.columns, first)
        ]


@dataclass(frozen=True)
class Simplex:
    """Shares that sum to 1. Theta holds the log odds of each but the first, against the first."""

    names: tuple[str, ...]

    @property
    def size(self) -> int:
        return len(self.names) - 1

    def reported(self, first: int) -> list[Reported]:
        if self.size == 1:
            links = LINKS["logit_of_rest"], LINKS["logit"]
            return [Reported(name, first, link, 0.0, 1.0) for name, link in zip(self.names, links)]
        logits = [ZERO, *map(theta, range(first, first + self.size))]
        against_the_rest = (
            own - ops.log_sum_exp(*logits[:i], *logits[i + 1 :]) for i, own in enumerate(logits)
        )
        return [
            Reported(name, None, LINKS["logit"], 0.0, 1.0, expression=log_odds)
            for name, log_odds in zip(self.names, against_the_rest)
        ]


@dataclass(frozen=True)
class Remainder:
    """The share that is left of `total` by others, which are the `entries` of theta. It takes none itself."""

    name: str
    total: float
    entries: tuple[int, ...]
    size = 0

    def reported(self, first: int) -> list[Reported]:
        left = self.total - sum(map(theta, self.entries), ZERO)
        return [Reported(self.name, None, IDENTITY, 0.0, 1.0, expression=left)]


@dataclass(frozen=True)
class Ordered:
    """Numbers that rise, such as the cuts of an ordinal model."""

    names: tuple[str, ...]

    @property
    def size(self) -> int:
        return len(self.names)

    def reported(self, first: int) -> list[Reported]:
        return [Reported(name, index) for index, name in enumerate(self.names, first)]


def parameter_space(blocks: Sequence[Block]) -> Parameters:
    """The blocks one after another. Two parameters that would share a name get their long ones."""
    reported: list[Reported] = []
    size = 0
    for block in blocks:
        reported += block.reported(size)
        size += block.size
    uses = Counter(parameter.name for parameter in reported)
    return Parameters(size, tuple(p if uses[p.name] == 1 else replace(p, name=p.long_name) for p in reported))
