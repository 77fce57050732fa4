"""Lining up the parameters of several models by what they mean, so that like is averaged with like."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..families import Family
from ..inference.result import Result
from ..model import Model, Parameters, Reported, Trouble
from .embeddings import INSIDE, kind

# Families in which a parameter of this name is the same feature of the distribution. `mean` is so in all.
_SHARED = {
    "mu": {"Normal", "StudentT", "Logistic", "Laplace", "Cauchy"},
    "sigma": {"Normal", "StudentT"},
    "p": {"Bernoulli", "Binomial", "BetaBinomial"},
    "loc": {"Gumbel", "GEV"},
    "scale": {"Gumbel", "GEV"},
}
# These change what the inner parameters describe. Extra zeros or a truncation leave the process underneath.
_APART = {"Shifted": " above a shift", "Hurdle": " beyond a hurdle"}


@dataclass(frozen=True)
class Block:
    """Models with the same parameters. The arrays are (models, reported parameters).

    `weights` is (models,). A parameter that is not `present` is held at its entry of `estimates`.
    """

    model: Model | None
    parameters: Parameters
    weights: np.ndarray
    estimates: np.ndarray
    se: np.ndarray
    present: np.ndarray

    @classmethod
    def of(cls, result: Result, weight: float) -> Block:
        present = (result.trouble != Trouble.FIXED) & (result.trouble != Trouble.ALIASED)
        arrays = (array[None] for array in (result.estimates, result.errors, present))
        return cls(result.model, result.parameters, np.array([weight]), *arrays)


class Column(NamedTuple):
    """One parameter in one block's models. Those whose `meaning` differs are not averaged."""

    meaning: str
    values: Any
    se: Any = 0.0
    present: Any = False


def _feature(family: Family, name: str) -> str:
    """What a family's parameter stands for, in words that are equal where the meaning is."""
    inner: Any = getattr(family, "inner", None)
    if inner is not None and any(parameter.name == name for parameter in inner.parameters):
        return _feature(inner, name) + _APART.get(kind(family), "")
    if kind(family) != "Custom" and (name == "mean" or kind(family) in _SHARED.get(name, ())):
        return f"`{name}`" if name == "mean" else f"`{name}` of {min(_SHARED[name])} and its kin"
    return f"`{name}` of {family.name if inner is None else kind(family)}"


def _meaning(model: Model | None, parameter: Reported) -> str:
    if model is None:
        return "a parameter of a function"
    for slot in model.slots:
        if parameter.index is not None and slot.entries.start <= parameter.index < slot.entries.stop:
            if slot.parameter is None:
                users = [name for name, natural in model.natural.items() if slot.symbol in natural.symbols]
                return f"a name in {model.family.params[users[0]]!r}"
            if slot.name.startswith("sd("):
                return next(
                    (_on_link(model, s.name, s.link.name) for s in model.slots if s.design == "~"), ""
                )
            if slot.design is not None:
                return _on_link(model, slot.name, slot.link.name)
            if slot.name.startswith("cut["):
                return "a cut point"
    return _feature(model.family, parameter.name)


def _on_link(model: Model, owner: str, link: str) -> str:
    return f"{_feature(model.family, owner)} through the {link} link"


def _key(parameter: Reported) -> str:
    """The long name, with an interaction's factors in one order."""
    if parameter.column is None:
        return parameter.name
    return f"{parameter.owner}.{':'.join(sorted(parameter.column.split(':')))}"


class Lineup:
    """Every parameter of any block."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        self.blocks = blocks
        self._names = [{_key(p): p.name for p in block.parameters.reported} for block in blocks]
        self.found: dict[str, tuple[Block, Reported]] = {}
        for block in blocks:
            for parameter in block.parameters.reported:
                self.found.setdefault(_key(parameter), (block, parameter))
        # Where one model has terms for a parameter, another's single value is an intercept.
        for owner in {
            parameter.owner for _, parameter in self.found.values() if parameter.column == "Intercept"
        }:
            self.found.pop(owner or "", None)

    def columns(self, key: str) -> Iterator[Column | None]:
        """The parameter in each block; None where it has no counterpart."""
        first, wanted = self.found[key]
        for block, names in zip(self.blocks, self._names):
            if key in names:
                yield _own(block, names[key])
            else:
                yield (
                    None
                    if block.model is None or first.model is None
                    else _implied(block, first.model, wanted)
                )


def _own(block: Block, name: str) -> Column:
    i = block.parameters.position(name)
    present, values = block.present[:, i], block.estimates[:, i]
    values = np.where(np.isnan(values) & ~present, 0.0, values)
    meaning = _meaning(block.model, block.parameters.reported[i])
    return Column(meaning, values, np.where(present, block.se[:, i], 0.0), present)


def _implied(block: Block, other: Model, wanted: Reported) -> Column | None:
    """The value that a model gives to a parameter of `other` that it does not report."""
    model, meaning = block.model, _meaning(other, wanted)
    assert model is not None
    if wanted.column is None:
        value = model.fixed.get(wanted.name, _special_value(model.family, other.family, wanted.name))
        if wanted.name in model.natural and _feature(model.family, wanted.name) != meaning:
            return Column(_feature(model.family, wanted.name), np.nan)
        return None if value is None else Column(meaning, value)
    slot = next(s for s in other.slots if s.entries.start <= (wanted.index or 0) < s.entries.stop)
    own = next((s for s in model.slots if s.name == slot.name and s.design), None)
    if slot.name not in model.natural or slot.name in model.specification.expressions(model.columns):
        return None
    meaning = _on_link(model, slot.name, (own or slot).link.name)
    if wanted.column != "Intercept" or own is not None:
        return Column(meaning, 0.0)
    if slot.name in block.parameters.positions:
        single = _own(block, slot.name)
        eta = slot.link.forward(single.values)
        return Column(meaning, eta, single.se / np.abs(slot.link.slope(eta)), single.present)
    return Column(
        meaning, slot.link.forward(np.float64(model.fixed[slot.name])) if slot.name in model.fixed else 0.0
    )


def _special_value(small: Family, large: Family, name: str) -> float | None:
    """The finite number at which `name` turns the larger model into the smaller, if there is one."""
    if name.startswith("sd(") or (name == "zero" and kind(large) == "ZeroInflated"):
        return 0.0
    rule = INSIDE.get((kind(small), kind(large)), {}).get(name)
    return rule if isinstance(rule, float) and np.isfinite(rule) else None
