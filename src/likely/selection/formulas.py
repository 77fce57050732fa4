"""A model with some of its terms dropped: as a mask on its coefficients, or as a formula of its own."""

from __future__ import annotations

import ast
import itertools
import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from likely.errors import FitWarning, unknown
from likely.formula.expression import Expression
from likely.formula.frame import Frame, Term
from likely.formula.plan import make_plan
from likely.formula.sides import parse_formula
from likely.formula.terms import parse_terms
from likely.models.assembly import assemble
from likely.models.regression_model import RegressionModel
from likely.regression.specification import MAIN
from likely.syntax.tokens import quote
from likely.tables.table import Table


def _written(expression: Expression) -> str:
    if expression.tree is None:
        return quote(expression.name)
    return expression.name if isinstance(expression.tree, ast.Call) else f"{{{expression.name}}}"


class Terms:
    """The terms of one of a model's designs, from the lowest order up."""

    def __init__(self, model: RegressionModel, design: str = MAIN) -> None:
        self.model, self.design = model, design
        self.terms: Sequence[Term] = model.design_spec.terms(design)
        self.names = tuple(term.name for term in self.terms)
        self.term_list = make_plan(model.design_spec.request).term_lists[design]

    def margins(self, position: int) -> list[int]:
        """The terms without which this one may not appear."""
        factors = self.terms[position].factors
        return [i for i, term in enumerate(self.terms[:position]) if term.factors < factors] * (
            len(factors) > 1
        )

    def containing(self, position: int) -> frozenset[int]:
        """The terms of which this one is a margin."""
        return frozenset(i for i in range(len(self.terms)) if position in self.margins(i))

    def entries(self) -> np.ndarray:
        """For each entry of theta, the position of its term, or -1."""
        owners, width = (
            np.full(self.model.parameters.size, -1),
            len(self.model.design_spec.names(self.design)),
        )
        for predictor in self.model.predictors:
            if predictor.design == self.design:
                for position, term in enumerate(self.terms):
                    first = predictor.entries.stop - width + term.columns.start
                    owners[first : first + len(term.columns)] = position
        return owners

    def lenders(self) -> list[int]:
        """The terms whose absence recodes a later one, as that of `a` does `b` in `0 + a + b`.

        Two terms with the same numeric factors both span the product of those and of the categorical factors
        that they share. Unless that is a margin of both, only the first has columns for it.
        """
        columns = self.model.design_spec.names(self.design)
        present = {term.factors for term in self.terms}
        if self.term_list.intercept:
            present.add(frozenset())
        earlier: dict[frozenset[str], list[int]] = {}
        found = set()
        for position, term in enumerate(self.terms):
            numeric = frozenset(
                f for f in term.factors if not any(f"{f}[" in columns[j] for j in term.columns)
            )
            alike = earlier.setdefault(numeric, [])
            found |= {i for i in alike if self.terms[i].factors & term.factors not in present}
            alike.append(position)
        return sorted(found)

    def side(self, chosen: Collection[int]) -> str:
        """The right side of a formula with these terms alone."""
        term_list = self.term_list
        parts = ["0"] * (not term_list.intercept)
        parts += [":".join(map(_written, term_list.terms[i])) for i in sorted(chosen)]
        parts = parts or ["1"]
        parts += [f"offset({_written(offset).strip('{}')})" for offset in term_list.offsets]
        parts += [f"absorb({':'.join(map(quote, columns))})" for columns in term_list.absorbed]
        return " + ".join(parts + list(dict.fromkeys(term.written for term in term_list.random)))

    def sides(self, chosen: Collection[int]) -> dict[str, str]:
        return {self.design: self.side(chosen)}


class AllTerms:
    """The terms of all of a model's designs, in one list. Other parameters' are named as in `sigma.x`."""

    def __init__(self, model: RegressionModel) -> None:
        self.model = model
        designs = sorted(model.design_spec.layouts, key=lambda design: design != MAIN)
        parts = [Terms(model, design) for design in designs]
        # Each design's terms, by the position of its first.
        self._parts = list(zip(itertools.accumulate((len(part.names) for part in parts), initial=0), parts))
        self.names = tuple(_prefix(part.design) + name for part in parts for name in part.names)
        self.main = next((part for part in parts if part.design == MAIN), None)

    def margins(self, position: int) -> list[int]:
        first, part = next(entry for entry in reversed(self._parts) if entry[0] <= position)
        return [first + margin for margin in part.margins(position - first)]

    def entries(self) -> np.ndarray:
        owners = np.full(self.model.parameters.size, -1)
        for first, part in self._parts:
            owners = np.where((own := part.entries()) < 0, owners, first + own)
        return owners

    def lenders(self) -> list[int]:
        return [first + lender for first, part in self._parts for lender in part.lenders()]

    def sides(self, chosen: Collection[int]) -> dict[str, str]:
        """By design, the right side of a formula with these terms alone."""
        return {
            part.design: part.side([i - first for i in chosen if 0 <= i - first < len(part.names)])
            for first, part in self._parts
        }

    def positions(self, text: str, argument: str) -> list[int]:
        """Of the terms that a text such as "b:a", "a * b" or "sigma.x" stands for."""
        if text in self.names:
            return [self.names.index(text)]
        own = (entry for entry in reversed(self._parts) if text.startswith(_prefix(entry[1].design)))
        first, part = next(own, self._parts[0])
        known = {term.factors: first + i for i, term in enumerate(part.terms)}
        found, prefix = [], _prefix(part.design)
        for product in parse_terms(text.removeprefix(prefix)).terms:
            names = [factor.name for factor in product]
            if frozenset(names) not in known or not text.startswith(prefix):
                raise unknown(
                    f"term, for `{argument}`,", prefix * text.startswith(prefix) + ":".join(names), self.names
                )
            found.append(known[frozenset(names)])
        return found


def _prefix(design: str) -> str:
    return "" if design == MAIN else f"{design}."


@dataclass(frozen=True)
class FittedRows:
    """A copy of the rows that a model used, so that a smaller model gets the same ones.

    `kept` are their positions in the user's table.
    """

    table: Table
    weights: np.ndarray | str | None
    kept: np.ndarray | None

    @classmethod
    def of(
        cls, model: RegressionModel, table: Table, kept: np.ndarray | None, weights: np.ndarray | None
    ) -> FittedRows:
        positions, names = np.arange(table.n_rows) if kept is None else kept, model.design_spec.uses
        columns = [table.column(name).take(positions) for name in names]
        copy = Table(names, len(positions), columns.__getitem__)
        return cls(
            copy, model.design_spec.request.weights or (None if weights is None else weights.copy()), kept
        )

    def with_terms(self, terms: Terms | AllTerms, chosen: Collection[int]) -> tuple[RegressionModel, Frame]:
        model = terms.model
        specification, formula = model.specification, model.design_spec.formula
        given = {
            name: values[self.kept]
            for name, values in specification.family.params.items()
            if isinstance(values, np.ndarray) and values.ndim and self.kept is not None
        }
        name_terms = dict(specification.name_terms)
        for design, side in terms.sides(chosen).items():
            if design == MAIN:
                formula = f"{parse_formula(formula or '').response} ~ {side}"
            else:
                (name_terms if design in name_terms else given)[design] = f"~ {side}"
        owners = terms.entries()
        dropped = {
            name
            for parameter in model.parameters.reported
            if parameter.index is not None and owners[parameter.index] not in (-1, *chosen)
            for name in (parameter.name, parameter.long_name)
        }
        specification = replace(
            specification,
            family=specification.family.given(**given),
            name_terms=name_terms,
            start={name: value for name, value in specification.start.items() if name not in dropped},
            bounds={name: ends for name, ends in specification.bounds.items() if name not in dropped},
        )
        with warnings.catch_warnings(action="ignore", category=FitWarning):
            return assemble(
                self.table, formula, specification, self.weights, model.design_spec.request.missing
            )
