"""A model's random terms: which effects each group has, and the names of their variances."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from likely.errors import LikelyError
from likely.formula.design_spec import DesignSpec
from likely.formula.random_effects import INTERCEPT, effect_names
from likely.syntax.tokens import brief


def effect_input(design: str) -> str:
    """The sum of a row's random effects in one linear predictor."""
    return f"effect:{design}"


class Entry(NamedTuple):
    """A place in the factor of the covariance of one grouping's effects."""

    grouping: int
    row: int
    column: int

    @property
    def mirrored(self) -> Entry:
        return Entry(self.grouping, self.column, self.row)


@dataclass(frozen=True)
class Term:
    """Effects with a free covariance. They are those from `first` on, among all that their grouping has."""

    written: str
    design: str
    prefix: str
    grouping: str
    columns: tuple[str, ...]
    first: int

    @property
    def size(self) -> int:
        return len(self.columns)

    @property
    def places(self) -> slice:
        return slice(self.first, self.first + self.size)

    def label(self, column: str) -> str:
        return self.grouping if column == INTERCEPT else f"{column}|{self.grouping}"

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """The place of each parameter in the covariance: the diagonal, then what is above it."""
        return [*((i, i) for i in range(self.size)), *itertools.combinations(range(self.size), 2)]

    @property
    def names(self) -> list[str]:
        columns = self.columns
        return [
            f"{self.prefix}sd({self.label(columns[i])})"
            if i == j
            else f"{self.prefix}cor({columns[i]},{columns[j]}|{self.grouping})"
            for i, j in self.pairs
        ]


class Effect(NamedTuple):
    """One number for each group. It multiplies `column`, in the predictor at this position of `designs`."""

    term: Term
    column: str
    predictor: int

    @property
    def name(self) -> str:
        return self.term.prefix + self.term.label(self.column)

    @property
    def sd_name(self) -> str:
        return self.term.names[self.term.columns.index(self.column)]


@dataclass(frozen=True)
class Structure:
    terms: tuple[Term, ...]

    @classmethod
    def of(cls, design_spec: DesignSpec, prefix_of: Callable[[str], str]) -> Structure:
        terms: list[Term] = []
        for position, (design, stated) in enumerate(design_spec.plan.random):
            columns = effect_names(design_spec.plan, design_spec.learned, position)
            grouping = ":".join(stated.grouping)
            for together in [columns] if stated.correlated else [(column,) for column in columns]:
                first = sum(term.size for term in terms if term.grouping == grouping)
                term = Term(stated.written, design, prefix_of(design), grouping, together, first)
                _refuse_repeats(term, terms)
                terms.append(term)
        return cls(tuple(terms))

    @cached_property
    def groupings(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(term.grouping for term in self.terms))

    @cached_property
    def designs(self) -> tuple[str, ...]:
        """Those of the linear predictors that have effects."""
        return tuple(dict.fromkeys(term.design for term in self.terms))

    @cached_property
    def effects(self) -> tuple[tuple[Effect, ...], ...]:
        """By grouping."""
        return tuple(
            tuple(
                Effect(term, column, self.designs.index(term.design))
                for term in self.terms
                if term.grouping == grouping
                for column in term.columns
            )
            for grouping in self.groupings
        )

    @cached_property
    def entries(self) -> tuple[Entry, ...]:
        """Of an upper triangular factor, in the order of the parameters."""
        return tuple(
            Entry(self.groupings.index(term.grouping), term.first + i, term.first + j)
            for term in self.terms
            for i, j in term.pairs
        )

    def spans(self) -> Iterator[tuple[Term, slice]]:
        """Each term, with the positions of its `entries`."""
        first = 0
        for term in self.terms:
            yield term, slice(first, first := first + len(term.pairs))


def _refuse_repeats(term: Term, earlier: list[Term]) -> None:
    for other in earlier:
        if (other.design, other.grouping) != (term.design, term.grouping):
            continue
        for column in (column for column in term.columns if column in other.columns):
            what = "an intercept" if column == INTERCEPT else f"a slope of `{column}`"
            raise LikelyError(
                f"`{brief(other.written)}` and `{brief(term.written)}` both give each `{term.grouping}` "
                f"{what}, and no data can tell the two apart.",
                "Leave one out. `(x | g)` has an intercept, and `(0 + x | g)` has none.",
            )
