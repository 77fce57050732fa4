"""A family joined to its linear predictors and expressions. It holds no rows."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from likely.errors import LikelyError, unknown
from likely.families import Binomial, Family
from likely.families.links import Link, link_named
from likely.families.parts import Parameter
from likely.families.sample import Sample
from likely.formula.design_spec import DesignSpec
from likely.regression.blocks import Block, Coefficients, Ordered, Scalar, Simplex, parameter_space
from likely.regression.parameters import IDENTITY
from likely.regression.specification import MAIN, Specification, is_terms
from likely.regression.symbols import (
    PRECISION,
    Inputs,
    column_input,
    fixed_input,
    is_estimated,
    offset_input,
    predictor_input,
    reads_the_table,
)
from likely.symbolic import ZERO, Expr, Value, ops, substitute, symbol
from likely.symbolic.tracing import Traced

# The links whose whole range lies within that of a positive parameter, and of a probability.
_INSIDE = {(0.0, math.inf): {"log", "logit", "probit", "cloglog"}, (0.0, 1.0): {"logit", "probit", "cloglog"}}


@dataclass(frozen=True)
class LinearPredictor:
    """One number that each row sees: an entry of theta, or a linear predictor in several.

    `design` is the key of its terms, if it has any. `parameter` is None for a name in an expression.
    """

    name: str
    link: Link
    entries: slice
    parameter: Parameter | None = None
    design: str | None = None
    by_row: bool = False  # false for "~ 1", which needs no matrix

    @property
    def symbol(self) -> str:
        return predictor_input(self.name)


class Regression:
    """`response_scale` gives each of the family's parameters as an expression in the inputs that `symbols`
    names.

    `constants` are the parameters that are fixed, at a number or at one for each row.
    """

    def __init__(
        self, specification: Specification, design_spec: DesignSpec, columns: Sequence[str] = ()
    ) -> None:
        self.specification, self.design_spec, self.columns = specification, design_spec, tuple(columns)
        self.family = family = specification.family
        self.predictors: Sequence[LinearPredictor] = ()
        self.response_scale: dict[str, Expr] = {}
        self.constants: dict[str, float | np.ndarray] = {}
        self.guarded: Sequence[Parameter] = ()  # those that can leave their range
        self.linked: dict[str, tuple[Link, Expr]] = {}  # of the parameters that have terms
        self.own: dict[str, Expr] = {}  # as `response_scale`, for the `own_parameters`
        self._blocks: list[Block] = []
        self._expressions = specification.expressions(self.columns)
        self._check_name_terms()
        self._check_links()
        for parameter in family.parameters:
            self._add(parameter)
        for parameter in self.own_parameters():
            self._add_own(parameter)
        if specification.weighting == "precision" and family.precision is not None:
            name, power = family.precision
            self.response_scale[name] = self.response_scale[name] * symbol(PRECISION) ** power
        self.blocks = self.joined_blocks()
        self.parameters = parameter_space(self.blocks)
        for option in ("start", "bounds", "fixed"):
            for name in getattr(specification, option):
                has_terms = option == "start" and name in specification.name_terms
                if name not in self.parameters.positions and name not in self.constants and not has_terms:
                    raise unknown(f"parameter, for `{option}`,", name, self.parameters.names)

    def __reduce__(self) -> tuple[type[Self], tuple[Specification, DesignSpec, tuple[str, ...]]]:
        return type(self), (self.specification, self.design_spec, self.columns)

    # What a kind of model may add to the family's own parameters and predictors.

    def own_parameters(self) -> Sequence[Parameter]:
        """Plain parameters that are not the family's, such as the standard deviation of random effects."""
        return ()

    def own_start(self, predictor: LinearPredictor, sample: Sample) -> float | np.ndarray:
        raise NotImplementedError

    def drops_intercept(self, design: str, parameter: Parameter | None) -> bool:
        """Whether something else, as an Ordinal's cuts, takes the place of a design's first column."""
        return parameter is not None and parameter.no_intercept

    def within(self, rows: Any, values: np.ndarray) -> np.ndarray:
        """What is left of values of the main predictor, (any, rows), once all that is absorbed is taken
        out."""
        return values

    def arbitrary_unseen(self, rows: Any, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Values that the inputs of every `unseen_term` could have."""
        return {name: rng.random((1, rows.length)) for name in sorted(self.nothing_unseen)}

    def unseen_term(self, design: str) -> Expr:
        """What is added to a linear predictor, but is no data and no parameter."""
        return ZERO

    @property
    def nothing_unseen(self) -> dict[str, np.float64]:
        """The inputs of every `unseen_term`, at 0."""
        terms = map(self.unseen_term, self.design_spec.layouts)
        return {name: np.float64(0.0) for term in terms for name in term.symbols}

    def tied_links(self, name: str) -> list[tuple[str, Link]]:
        """The parameter on whose link scale one of the `own_parameters` is measured, if any."""
        return []

    def unseen_given(
        self, rows: Any, theta: np.ndarray, rng: np.random.Generator | None = None
    ) -> dict[str, np.ndarray]:
        """The inputs of every `unseen_term` given the responses, for a theta of each set: their most likely
        values, or with `rng` a draw."""
        return {}

    def draw_unseen(
        self, groupings: Mapping[str, np.ndarray], known: Inputs, rng: np.random.Generator, count: int
    ) -> dict[str, np.ndarray]:
        """New values, (count, rows), of the inputs of every `unseen_term`."""
        return {}

    @property
    def _size(self) -> int:
        return self.predictors[-1].entries.stop if self.predictors else 0

    def _check_name_terms(self) -> None:
        stated = self.specification
        used = {name for expression in self._expressions.values() for name in expression.symbols}
        for name in stated.name_terms:
            if any(parameter.name == name for parameter in self.family.parameters):
                raise LikelyError(
                    f"`terms` is for the free names of an expression, and `{name}` is the family's own.",
                    f"Write {self.family.name}({name}={stated.name_terms[name]!r}).",
                )
            if name in stated.fixed:
                raise LikelyError(
                    f"`{name}` has terms, so `fixed` takes its coefficients, as in `{name}.Intercept`."
                )
            if name not in used or name not in stated.start:
                raise unknown(
                    "free name of an expression, for `terms`,", name, sorted(used & stated.start.keys())
                )
        if plain := [
            name for name in stated.links if name in used & stated.start.keys() - stated.terms.keys()
        ]:
            raise LikelyError(
                f"`{plain[0]}` has no terms, so it takes no link.", f'Give it terms={{"{plain[0]}": "~ 1"}}.'
            )

    def _check_links(self) -> None:
        names = [parameter.name for parameter in self.family.parameters]
        for name, link in self.specification.links.items():
            if name in self.specification.name_terms:
                continue
            if self.family.response in ("category", "vector"):
                raise LikelyError(
                    f"{self.family.name} has its link built in, so it cannot take link={link!r}."
                )
            if self.family.response == "ordered":
                raise LikelyError(
                    f"{self.family.name} has one link for all its parameters: give link={link!r}."
                )
            if name != MAIN and name not in names:
                raise unknown(f"{self.family.name} parameter, for `link`,", name, names)

    def _add(self, parameter: Parameter) -> None:
        name, family = parameter.name, self.family
        given = family.params.get(name)
        in_formula = name in family.main and MAIN in self.design_spec.layouts
        if in_formula and given is not None:
            if len(family.main) == 1:
                raise LikelyError(
                    f"`{name}` is given twice: by the formula's right side and in {family.name}(...). "
                    "Give the response alone as the formula, or leave the parameter out."
                )
            in_formula = False
        if in_formula or is_terms(given):
            self._add_predictor(parameter, MAIN if in_formula else name)
        elif parameter.no_intercept:
            self.response_scale[name] = ZERO
        elif name in self._expressions:
            self._add_computed(parameter)
        elif given is not None or name in self.specification.fixed:
            value = (
                family.checked_number(parameter, self.specification.fixed[name]) if given is None else given
            )
            if self.specification.fixed.get(name, value) is not value and given is not None:
                raise LikelyError(f"`{name}` is fixed twice: in {family.name}(...) and in `fixed`.")
            self.response_scale[name] = self._constant(name, value)
        else:
            self.response_scale[name] = self._scalar(name, parameter)

    def _add_own(self, parameter: Parameter) -> None:
        name, fixed = parameter.name, self.specification.fixed
        self.own[name] = self._constant(name, fixed[name]) if name in fixed else self._scalar(name, parameter)

    def _constant(self, name: str, value: float | np.ndarray) -> Expr:
        self.constants[name] = value
        return symbol(fixed_input(name))

    def _scalar(self, name: str, parameter: Parameter | None) -> Expr:
        link = IDENTITY if parameter is None else link_named(parameter.link)
        if not any(predictor.name == name for predictor in self.predictors):
            ends = (-math.inf, math.inf) if parameter is None else (parameter.lower, parameter.upper)
            self._blocks.append(
                Scalar(name, link, *ends, edge=parameter is not None and parameter.edge is not None)
            )
            self.predictors = (
                *self.predictors,
                LinearPredictor(name, link, slice(self._size, self._size + 1), parameter),
            )
        return link.inverse(symbol(predictor_input(name)))

    def _add_predictor(self, parameter: Parameter, design: str) -> None:
        name, links = parameter.name, self.specification.links
        if parameter.edge or parameter.required:
            kind = "an end of the support" if parameter.edge else "not estimated"
            raise LikelyError(f"`{name}` of {self.family.name} is {kind}, so it cannot have terms.")
        stated = links.get(name) or (name in self.family.main and links.get(MAIN))
        link = link_named(stated or parameter.link_of_terms or parameter.link)
        self.response_scale[name] = self._add_terms(name, link, design, parameter)
        ends = (parameter.lower, parameter.upper)
        if link.name not in _INSIDE.get(ends, {parameter.link}) and ends != (-math.inf, math.inf):
            self.guarded = (*self.guarded, parameter)

    def _add_terms(self, name: str, link: Link, design: str, parameter: Parameter | None) -> Expr:
        columns = self.design_spec.names(design)
        if self.drops_intercept(design, parameter):
            columns = columns[1:]
        short = design == MAIN and len(self.family.main) == 1 and not self.family.shares
        eta = symbol(offset_input(design)) if self.design_spec.has_offset(design) else ZERO
        if columns:
            first = self._size
            self._blocks.append(Coefficients((parameter and parameter.label) or name, columns, short))
            predictor = LinearPredictor(
                name, link, slice(first, first + len(columns)), parameter, design, columns != ("Intercept",)
            )
            self.predictors = (*self.predictors, predictor)
            eta = eta + symbol(predictor.symbol)
        self.linked[name] = link, eta + self.unseen_term(design)
        return link.inverse(self.linked[name][1])

    def _name_with_terms(self, name: str) -> Expr:
        if name in self.linked:
            link, eta = self.linked[name]
            return link.inverse(eta)
        return self._add_terms(name, link_named(self.specification.links.get(name, "identity")), name, None)

    def _add_computed(self, parameter: Parameter) -> None:
        specification, expression = self.specification, self._expressions[parameter.name]
        if parameter.name in specification.links:
            raise LikelyError(f"`{parameter.name}` is computed by an expression, so it takes no link.")
        shared = {p.name: p for p in self.family.parameters if p.name not in self.family.params}
        meaning: dict[str, Value] = {"pi": math.pi}
        meaning |= {name: symbol(column_input(name)) for name in self.columns}
        for name in (*specification.start, *specification.fixed):
            if name in expression.symbols and name in specification.name_terms:
                meaning[name] = self._name_with_terms(name)
            elif name in expression.symbols:
                is_fixed = name in specification.fixed
                meaning[name] = (
                    self._constant(name, specification.fixed[name])
                    if is_fixed
                    else self._scalar(name, shared.get(name))
                )
        self.response_scale[parameter.name] = response_scale = substitute(expression, meaning)
        if is_estimated(response_scale):
            if parameter.required or parameter.edge:
                raise LikelyError(
                    f"`{parameter.name}` of {self.family.name} cannot depend on free parameters."
                )
            if (parameter.lower, parameter.upper) != (-math.inf, math.inf):
                self.guarded = (*self.guarded, parameter)

    def joined_blocks(self) -> list[Block]:
        """Log odds that are all free become the shares that they stand for, and cuts an ordered block."""
        blocks, shares = list(self._blocks), self.family.shares
        names = [block.name if isinstance(block, Scalar) else None for block in blocks]
        cuts = tuple(name for name in self.family.rising if name in names)
        joint: Block
        if shares and shares.logits and all(name in names for name in shares.logits):
            members, joint = shares.logits, Simplex(shares.names)
        elif cuts and cuts == self.family.rising:
            members, joint = cuts, Ordered(cuts)
        else:
            return blocks
        first = names.index(members[0])
        return [*blocks[:first], joint, *blocks[first + len(members) :]]

    @cached_property
    def fixed(self) -> dict[str, float]:
        """Every parameter that is held at one number, by reported name."""
        numbers = {name: float(value) for name, value in self.constants.items() if np.ndim(value) == 0}
        if (shares := self.family.shares) and all(name in numbers for name in shares.logits):
            odds = np.exp([0.0, *(numbers.pop(name) for name in shares.logits)])
            numbers |= dict(zip(shares.names, (odds / odds.sum()).tolist()))
        return numbers | dict(self.specification.fixed)

    @property
    def counts_trials(self) -> bool:
        """Whether each trial is an observation. Not so where a row's trials have something in common."""
        return type(self.family) is Binomial and not self.own

    @cached_property
    def nonlinear(self) -> bool:
        return any(predictor.parameter is None for predictor in self.predictors)

    @property
    def angles(self) -> list[str]:
        return [
            predictor.name
            for predictor in self.predictors
            if predictor.parameter and predictor.parameter.angle and not predictor.design
        ]

    @cached_property
    def varies_by_row(self) -> bool:
        return (
            any(predictor.by_row for predictor in self.predictors)
            or any(map(reads_the_table, self.response_scale.values()))
            or any(map(np.ndim, self.constants.values()))
        )

    def canonical(self, theta: np.ndarray) -> np.ndarray:
        """Of the values of theta that are the same model, the one to report. Often `theta` itself."""
        if type(self.family).canonical is Family.canonical:
            return theta
        values = {
            predictor.name: predictor.link.inverse(theta[:, predictor.entries.start])
            for predictor in self.predictors
            if predictor.design is None
        }
        chosen, theta = self.family.canonical(values), theta.copy()
        for predictor in self.predictors:
            if predictor.design is None:
                moved = ~np.isclose(chosen[predictor.name], values[predictor.name], 1e-12, 1e-12)
                theta[moved, predictor.entries.start] = predictor.link.forward(chosen[predictor.name][moved])
        return theta

    @property
    def obstacles(self) -> Mapping[str, str]:
        """The functions that could not be traced, each with the reason."""
        functions = {name: given for name, given in self.family.params.items() if isinstance(given, Traced)}
        return {name: f.obstacle for name, f in {**functions, **self.family.traced}.items() if f.obstacle}

    def guard(self, log_likelihood: Expr) -> Expr:
        for parameter in self.guarded:
            admitted = parameter.admits(self.response_scale[parameter.name])
            log_likelihood = ops.where(admitted, log_likelihood, -math.inf)
        return log_likelihood
