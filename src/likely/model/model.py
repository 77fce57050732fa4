"""A family joined to its predictors: everything about a model but the rows."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..data import Record
from ..errors import LikelyError, unknown
from ..families import Family
from ..families.links import LINKS, Link, link_named
from ..families.parts import Parameter, positive
from ..symbolic import ZERO, Expr, Value, ops, substitute, symbol
from ..symbolic.tracing import Traced
from .labels import in_order
from .parameters import IDENTITY, Parameters, Reported, theta
from .specification import MAIN, Specification, is_terms

# The links whose whole range lies within that of a positive parameter, and of a probability.
_INSIDE = {(0.0, math.inf): {"log", "logit", "probit", "cloglog"}, (0.0, 1.0): {"logit", "probit", "cloglog"}}


@dataclass(frozen=True)
class Slot:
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
        return f"slot:{self.name}"


class Model:
    """`natural` gives each of the family's parameters as an expression in these symbols:

    "slot:NAME" for a slot, "offset:DESIGN" and "column:NAME" for data, "fixed:NAME" for `constants`.
    """

    def __init__(self, specification: Specification, record: Record, columns: Sequence[str] = ()) -> None:
        self.specification, self.record, self.columns = specification, record, tuple(columns)
        self.family = family = specification.family
        self.slots: list[Slot] = []
        self.natural: dict[str, Expr] = {}
        self.constants: dict[str, Any] = {}
        self.guarded: list[Parameter] = []  # those that can leave their range
        self.predictors: dict[str, tuple[Link, Expr]] = {}  # of the parameters that have terms
        self._reported: list[Reported] = []
        self._expressions = specification.expressions(self.columns)
        self._check_links()
        for parameter in family.parameters:
            self._add(parameter)
        self.random = None if record.random is None else self._add_random(f"sd({record.random})")
        self.parameters = Parameters(self._size, self._final_names())
        for option in ("start", "bounds", "fixed"):
            for name in getattr(specification, option):
                if name not in self.parameters.positions and f"fixed:{name}" not in self.constants:
                    raise unknown(f"parameter, for `{option}`,", name, self.parameters.names)

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (self.specification, self.record, self.columns)

    @property
    def _size(self) -> int:
        return self.slots[-1].entries.stop if self.slots else 0

    def _check_links(self) -> None:
        names = [parameter.name for parameter in self.family.parameters]
        for name, link in self.specification.links.items():
            if self.family.response in ("category", "ordered", "vector"):
                raise LikelyError(
                    f"{self.family.name} has its link built in, so it cannot take link={link!r}."
                )
            if name != MAIN and name not in names:
                raise unknown(f"{self.family.name} parameter, for `link`,", name, names)

    def _add(self, parameter: Parameter) -> None:
        name, family = parameter.name, self.family
        given = family.params.get(name)
        in_formula = name in family.main and MAIN in self.record.layouts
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
            self.natural[name] = ZERO
        elif name in self._expressions:
            self._add_computed(parameter)
        elif given is not None or name in self.specification.fixed:
            value = (
                family.checked_number(parameter, self.specification.fixed[name]) if given is None else given
            )
            if self.specification.fixed.get(name, value) is not value and given is not None:
                raise LikelyError(f"`{name}` is fixed twice: in {family.name}(...) and in `fixed`.")
            self.natural[name] = self._constant(name, value)
        else:
            self.natural[name] = self._scalar(name, parameter)

    def _constant(self, name: str, value: Any) -> Expr:
        self.constants[f"fixed:{name}"] = value
        return symbol(f"fixed:{name}")

    def _scalar(self, name: str, parameter: Parameter | None) -> Expr:
        link = IDENTITY if parameter is None else link_named(parameter.link)
        if not any(slot.name == name for slot in self.slots):
            ends = (-math.inf, math.inf) if parameter is None else (parameter.lower, parameter.upper)
            edge = parameter is not None and parameter.edge is not None
            self._reported.append(Reported(name, self._size, link, *ends, edge=edge))
            self.slots.append(Slot(name, link, slice(self._size, self._size + 1), parameter))
        return link.inverse(symbol(f"slot:{name}"))

    def _add_predictor(self, parameter: Parameter, design: str) -> None:
        name, links = parameter.name, self.specification.links
        if parameter.edge or parameter.required:
            kind = "an end of the support" if parameter.edge else "not estimated"
            raise LikelyError(f"`{name}` of {self.family.name} is {kind}, so it cannot have terms.")
        link = link_named(links.get(name) or (name in self.family.main and links.get(MAIN)) or parameter.link)
        owner = parameter.label or name
        columns = self.record.names(design)
        if parameter.no_intercept:
            columns = columns[1:]
        short = design == MAIN and len(self.family.main) == 1 and not self.family.shares
        eta = symbol(f"offset:{design}") if self.record.has_offset(design) else ZERO
        if columns:
            first = self._size
            self._reported += [
                Reported(column if short else f"{owner}.{column}", first + i, owner=owner, column=column)
                for i, column in enumerate(columns)
            ]
            slot = Slot(
                name, link, slice(first, first + len(columns)), parameter, design, columns != ("Intercept",)
            )
            self.slots.append(slot)
            eta = eta + symbol(slot.symbol)
        if design == MAIN and self.record.random is not None:
            eta = eta + symbol("effect")
        self.natural[name], self.predictors[name] = link.inverse(eta), (link, eta)
        ends = (parameter.lower, parameter.upper)
        if link.name not in _INSIDE.get(ends, {parameter.link}) and ends != (-math.inf, math.inf):
            self.guarded.append(parameter)

    def _add_computed(self, parameter: Parameter) -> None:
        specification, expression = self.specification, self._expressions[parameter.name]
        if parameter.name in specification.links:
            raise LikelyError(f"`{parameter.name}` is computed by an expression, so it takes no link.")
        shared = {p.name: p for p in self.family.parameters if p.name not in self.family.params}
        meaning: dict[str, Value] = {"pi": math.pi}
        meaning |= {name: symbol(f"column:{name}") for name in self.columns}
        for name in (*specification.start, *specification.fixed):
            if name in expression.symbols:
                held = name in specification.fixed
                meaning[name] = (
                    self._constant(name, specification.fixed[name])
                    if held
                    else self._scalar(name, shared.get(name))
                )
        self.natural[parameter.name] = natural = substitute(expression, meaning)
        if any(name.startswith("slot:") for name in natural.symbols):
            if parameter.required or parameter.edge:
                raise LikelyError(
                    f"`{parameter.name}` of {self.family.name} cannot depend on free parameters."
                )
            if (parameter.lower, parameter.upper) != (-math.inf, math.inf):
                self.guarded.append(parameter)

    def _add_random(self, name: str) -> Expr:
        if len(self.family.main) != 1 or self.family.shares or not self.family.independent:
            raise LikelyError(
                f"Random intercepts need a family with one linear predictor, not {self.family.name}."
            )
        if name in self.specification.fixed:
            return self._constant(name, self.specification.fixed[name])
        return self._scalar(name, positive(name))

    def _final_names(self) -> tuple[Reported, ...]:
        """Replace log odds by the shares that they stand for, and use the long form on a collision."""
        reported, shares = self._reported, self.family.shares
        scalars = {parameter.name: parameter for parameter in reported if parameter.column is None}
        if shares and shares.logits and all(name in scalars for name in shares.logits):
            logits = [ZERO, *(theta(scalars[name].index or 0) for name in shares.logits)]
            first = reported.index(scalars[shares.logits[0]])
            reported[first : first + len(shares.logits)] = [
                _share(name, i, logits) for i, name in enumerate(shares.names)
            ]
        uses = Counter(parameter.name for parameter in reported)
        return tuple(p if uses[p.name] == 1 else replace(p, name=p.long_name) for p in reported)

    @cached_property
    def fixed(self) -> dict[str, float]:
        """Every parameter that is held at one number, by reported name."""
        numbers = {name[6:]: value for name, value in self.constants.items() if np.ndim(value) == 0}
        if (shares := self.family.shares) and all(name in numbers for name in shares.logits):
            odds = np.exp([0.0, *(numbers.pop(name) for name in shares.logits)])
            numbers |= dict(zip(shares.names, (odds / odds.sum()).tolist()))
        return numbers | dict(self.specification.fixed)

    @cached_property
    def nonlinear(self) -> bool:
        return any(slot.parameter is None for slot in self.slots)

    @property
    def angles(self) -> list[str]:
        return [
            slot.name for slot in self.slots if slot.parameter and slot.parameter.angle and not slot.design
        ]

    @cached_property
    def varies_by_row(self) -> bool:
        symbols = {name for natural in self.natural.values() for name in natural.symbols}
        return (
            not self.family.independent
            or any(slot.by_row for slot in self.slots)
            or any(name == "effect" or name.startswith(("column:", "offset:")) for name in symbols)
            or any(map(np.ndim, self.constants.values()))
        )

    def canonical(self, theta: np.ndarray) -> np.ndarray:
        """Of the values of theta that are the same model, the one to report. Often `theta` itself."""
        if type(self.family).canonical is Family.canonical:
            return theta
        values = {
            slot.name: slot.link.inverse(theta[:, slot.entries.start])
            for slot in self.slots
            if slot.design is None
        }
        chosen, theta = self.family.canonical(values), theta.copy()
        for slot in self.slots:
            if slot.design is None:
                moved = ~np.isclose(chosen[slot.name], values[slot.name], 1e-12, 1e-12)
                theta[moved, slot.entries.start] = slot.link.forward(chosen[slot.name][moved])
        return in_order(self, theta)

    @property
    def obstacles(self) -> Mapping[str, str]:
        """The functions that could not be traced, each with the reason."""
        functions = {name: given for name, given in self.family.params.items() if isinstance(given, Traced)}
        return {name: f.obstacle for name, f in {**functions, **self.family.traced}.items() if f.obstacle}

    def guard(self, log_likelihood: Expr) -> Expr:
        for parameter in self.guarded:
            admitted = parameter.admits(self.natural[parameter.name])
            log_likelihood = ops.where(admitted, log_likelihood, -math.inf)
        return log_likelihood


def _share(name: str, position: int, logits: list[Expr]) -> Reported:
    others = logits[:position] + logits[position + 1 :]
    log_odds = logits[position] - (others[0] if len(others) == 1 else ops.log_sum_exp(*others))
    if len(logits) == 2:
        return Reported(
            name, int(str(logits[1].name)[6:]), LINKS["logit" if position else "logit_of_rest"], 0.0, 1.0
        )
    return Reported(name, None, LINKS["logit"], 0.0, 1.0, expression=log_odds)
