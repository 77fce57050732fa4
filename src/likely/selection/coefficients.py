"""Lining up the parameters of several models by what they mean, so that like is averaged with like."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from likely.estimation.result import Result
from likely.estimation.solutions import ParameterStatus, Status
from likely.estimation.undetermined import left_open
from likely.families import Family
from likely.families.combinators import Combinator
from likely.models.abilities import labels_of
from likely.models.regression_model import RegressionModel
from likely.regression.parameters import Parameters, Reported
from likely.regression.regression import LinearPredictor
from likely.regression.rows import Rows
from likely.selection.codings import INTERCEPT, Design, line_up
from likely.selection.submodels import Outcomes

# A plain parameter's name, or the family's parameter that has terms and the identity of a column.
Key = str | tuple[str, int]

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

    `weights` is (models,). A parameter that is not `present` is held at its entry of `estimates`, and one
    that the data leave open is NaN. `order` words that of a mixture's components, if it is not by location.
    """

    model: RegressionModel | None  # None for a function
    parameters: Parameters
    rows: Rows | None
    weights: np.ndarray
    estimates: np.ndarray
    se: np.ndarray
    present: np.ndarray
    order: str = ""

    @classmethod
    def of_batch(cls, model: RegressionModel, rows: Rows, weights: np.ndarray, found: Outcomes) -> Block:
        blank = left_open(model, model.parameters.names, found.parameter_status, found.status)
        estimates = np.where(blank, np.nan, found.estimates)
        return cls(
            model,
            model.parameters,
            rows,
            weights,
            estimates,
            found.se,
            found.parameter_status != ParameterStatus.FIXED,
        )

    @classmethod
    def of(cls, result: Result, weight: float) -> Block:
        model, parameter_status = result.model, result.parameter_status[None]
        blank = left_open(model, result.parameters.names, parameter_status, np.array([Status[result.status]]))
        labels = labels_of(model)
        order = [] if labels is None else (labels.by_location(result.theta[None])[0] + 1).tolist()
        return cls(
            model if isinstance(model, RegressionModel) else None,
            result.parameters,
            result.rows,
            np.array([weight]),
            np.where(blank, np.nan, result.estimates),
            result.errors[None],
            parameter_status != ParameterStatus.FIXED,
            "" if order == sorted(order) else f", with components in the order {order}",
        )


class Column(NamedTuple):
    """One parameter in one block's models. Those whose `meaning` differs are not averaged."""

    meaning: str
    values: object
    se: object = 0.0
    present: object = False


def _feature(family: Family, name: str) -> str:
    """What a family's parameter stands for, in words that are equal where the meaning is."""
    inner, kind = family.inner if isinstance(family, Combinator) else None, type(family).__name__
    if inner is not None and any(parameter.name == name for parameter in inner.parameters):
        return _feature(inner, name) + _APART.get(kind, "")
    if kind != "Custom" and (name == "mean" or kind in _SHARED.get(name, ())):
        return f"`{name}`" if name == "mean" else f"`{name}` of {min(_SHARED[name])} and its kin"
    return f"`{name}` of {family.name if inner is None else kind}"


def _meaning(model: RegressionModel | None, parameter: Reported) -> str:
    if model is None:
        return "a parameter of a function"
    for predictor in model.predictors:
        if (
            parameter.index is not None
            and predictor.entries.start <= parameter.index < predictor.entries.stop
        ):
            if predictor.parameter is None:
                users = [
                    name
                    for name, response_scale in model.response_scale.items()
                    if predictor.symbol in response_scale.symbols
                ]
                return f"a name in {model.family.params[users[0]]!r}"
            if predictor.name in model.ties:
                return " and ".join(
                    _on_link(model, name, own.name) for name, own in model.tied_links(predictor.name)
                )
            if predictor.design is not None:
                return _on_link(model, predictor.name, predictor.link.name)
            if predictor.name.startswith("cut["):
                return f"a cut point of {model.family.name}"
    return _feature(model.family, parameter.name)


def _on_link(model: RegressionModel, owner: str, link: str) -> str:
    return f"{_feature(model.family, owner)} through the {link} link"


def _designs(blocks: Sequence[Block], name: str) -> dict[int, Design]:
    """The terms of the family's parameter `name`, by the position of each block that has that parameter."""
    designs = {}
    for i, block in enumerate(blocks):
        if (model := block.model) is not None and name in model.response_scale:
            predictor = next(
                (predictor for predictor in model.predictors if predictor.name == name and predictor.design),
                None,
            )
            designs[i] = Design(model, block.rows, predictor)
    return designs


def _predictor_of(model: RegressionModel, parameter: Reported) -> LinearPredictor:
    return next(s for s in model.predictors if s.entries.start <= (parameter.index or 0) < s.entries.stop)


class Lineup:
    """Every parameter of any block, under a key that is the same where the parameter is.

    The keys in `recoded` are of coefficients whose meaning depends on how each model writes its terms.
    """

    def __init__(self, blocks: Sequence[Block]) -> None:
        self.blocks = blocks
        self.recoded: set[Key] = set()
        self.found: dict[Key, tuple[Block, Reported]] = {}
        self.aliases: dict[Key, list[Reported]] = {}
        self._names: list[dict[Key, str]] = [{} for _ in blocks]
        identities = self._identities()
        for i, block in enumerate(blocks):
            for parameter in block.parameters.reported:
                key: Key = parameter.name
                if block.model is not None and parameter.column is not None:
                    owner = _predictor_of(block.model, parameter).name
                    key = (owner, identities[owner][i].identities[parameter.column])
                self._names[i][key] = parameter.name
                self.found.setdefault(key, (block, parameter))
                self.aliases.setdefault(key, []).append(parameter)
        # Where one model has terms for a parameter, another's single value is an intercept.
        for owner in {
            parameter.owner or "" for _, parameter in self.found.values() if parameter.column == INTERCEPT
        }:
            self.found.pop(owner, None)

    def _identities(self) -> dict[str, dict[int, Design]]:
        predictors = {
            s.name: s for b in self.blocks if b.model for s in b.model.predictors if s.design is not None
        }
        designs = {name: _designs(self.blocks, name) for name in predictors}
        for name, each in designs.items():
            unlike = line_up(list(each.values()))
            self.recoded |= {(name, identity) for identity in unlike}
            parameter = predictors[name].parameter
            for design in each.values() if parameter and parameter.no_intercept else ():
                if design.identities[INTERCEPT] in unlike:  # the cut points play the intercept's part
                    self.recoded |= {
                        predictor.name for predictor in design.model.predictors if predictor.design is None
                    }
        return designs

    def columns(self, key: Key) -> Iterator[Column | None]:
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
    meaning = _meaning(block.model, block.parameters.reported[i]) + block.order
    return Column(meaning, values, np.where(present, block.se[:, i], 0.0), present)


def _implied(block: Block, other: RegressionModel, wanted: Reported) -> Column | None:
    """The value that a model gives to a parameter of `other` that it does not report."""
    model, meaning = block.model, _meaning(other, wanted)
    assert model is not None
    if wanted.column is None:
        value = model.fixed.get(
            wanted.name,
            0.0 if wanted.name in other.ties else other.family.special_value(model.family, wanted.name),
        )
        if wanted.name in model.response_scale and _feature(model.family, wanted.name) != meaning:
            return Column(_feature(model.family, wanted.name), np.nan)
        return None if value is None else Column(meaning, value)
    predictor = _predictor_of(other, wanted)
    own = next((s for s in model.predictors if s.name == predictor.name and s.design), None)
    if predictor.name not in model.response_scale or predictor.name in model.specification.expressions(
        model.columns
    ):
        return None
    meaning = _on_link(model, predictor.name, (own or predictor).link.name)
    if wanted.column != "Intercept" or own is not None:
        return Column(meaning, 0.0)
    if predictor.name in block.parameters.positions:
        single = _own(block, predictor.name)
        eta = predictor.link.forward(single.values)
        return Column(meaning, eta, single.se / np.abs(predictor.link.slope(eta)), single.present)
    return Column(
        meaning,
        predictor.link.forward(np.float64(model.fixed[predictor.name]))
        if predictor.name in model.fixed
        else 0.0,
    )
