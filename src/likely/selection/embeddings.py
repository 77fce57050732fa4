"""Families inside families: which values of a larger family's parameters give a smaller one."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from ..families import Family

Values = Mapping[str, Any]
# The larger family's parameter is a number, one of the smaller family's, or a function of those.
Rule = float | str | Callable[[Values], Any]

# By (smaller, larger). A parameter that is not listed is the one of the same name.
INSIDE: dict[tuple[str, str], dict[str, Rule]] = {
    ("Exponential", "Weibull"): {"scale": "mean", "shape": 1.0},
    ("Exponential", "Gamma"): {"shape": 1.0},
    ("Exponential", "GPD"): {"scale": "mean", "xi": 0.0},
    ("Exponential", "Tweedie"): {"dispersion": 1.0, "power": 2.0},
    ("Gamma", "Tweedie"): {"dispersion": lambda v: 1 / v["shape"], "power": 2.0},
    ("Gumbel", "GEV"): {"xi": 0.0},
    ("Normal", "StudentT"): {"nu": math.inf},
    ("Normal", "SkewNormal"): {"loc": "mu", "scale": "sigma", "alpha": 0.0},
    ("Cauchy", "StudentT"): {"sigma": "scale", "nu": 1.0},
    ("Poisson", "NegativeBinomial"): {"size": math.inf},
    ("Geometric", "NegativeBinomial"): {"mean": lambda v: (1 - v["p"]) / v["p"], "size": 1.0},
    ("Bernoulli", "Binomial"): {"n": 1.0},
    ("Binomial", "BetaBinomial"): {"precision": math.inf},
    ("Beta", "Beta"): {
        "a": lambda v: v["mean"] * v["precision"],
        "b": lambda v: (1 - v["mean"]) * v["precision"],
        "mean": lambda v: v["a"] / (v["a"] + v["b"]),
        "precision": lambda v: v["a"] + v["b"],
    },
}
# Every family is inside these around it, at this value of the parameter that they add.
AROUND: dict[str, Callable[[Family, Values], Any]] = {
    "Shifted": lambda *_: 0.0,
    "ZeroInflated": lambda *_: 0.0,
    "Hurdle": lambda family, v: np.exp(family.at("log_density", 0.0, v)) if family.support.discrete else 0.0,
}


class Embedding(NamedTuple):
    """The larger family's `values`. With an `irregular` cause, those that are missing can be anything."""

    values: Values
    irregular: str = ""


def kind(family: Family) -> str:
    return type(family).__name__


def names_of(family: Family) -> list[str]:
    return [parameter.name for parameter in family.parameters]


def embeddings(small: Family, large: Family, values: Values) -> Iterator[Embedding]:
    """Each way in which `large` is `small` at `values`. A value that passes unchanged is the same object."""
    inner: Any = getattr(large, "inner", None)
    if kind(large) == "Mixture":
        yield from _in_mixture(small, large, values)
    elif kind(large) == "GARCH":
        yield from _in_garch(small, large, values)
    elif inner is not None:
        yield from _in_wrapper(small, large, inner, values)
    elif (rules := _rules(small, large)) is not None:
        yield Embedding({name: _applied(rules.get(name, name), values) for name in names_of(large)})


def _rules(small: Family, large: Family) -> Mapping[str, Rule] | None:
    same = type(small) is type(large) and names_of(small) == names_of(large)
    if same and getattr(small, "definition", None) is getattr(large, "definition", None):
        return {}
    return INSIDE.get((kind(small), kind(large)))


def _applied(rule: Rule, values: Values) -> Any:
    return values[rule] if isinstance(rule, str) else rule(values) if callable(rule) else rule


def _in_wrapper(small: Any, large: Family, inner: Family, values: Values) -> Iterator[Embedding]:
    own = [name for name in names_of(large) if name not in names_of(inner)]
    if kind(small) == kind(large) and own == [n for n in names_of(small) if n not in names_of(small.inner)]:
        inside = {name: values[name] for name in names_of(small.inner)}
        for found in embeddings(small.inner, inner, inside):
            yield found._replace(values={**found.values, **{name: values[name] for name in own}})
    if kind(large) in AROUND:
        for found in embeddings(small, inner, values):
            yield found._replace(values={**found.values, own[0]: AROUND[kind(large)](small, values)})


def _in_mixture(small: Any, large: Any, values: Values) -> Iterator[Embedding]:
    if kind(small) == "Mixture":
        parts = [
            (part, {name: values[f"{name}[{i}]"] for name in names_of(part)})
            for i, part in enumerate(small.components, 1)
        ]
    else:
        parts = [(small, dict(values))]
    fewer = len(parts) < len(large.components)
    placings = itertools.permutations(range(len(large.components)), len(parts))
    for places in itertools.islice(placings, 120 if fewer else 1):
        found = [next(embeddings(f, large.components[j], v), None) for (f, v), j in zip(parts, places)]
        if inside := [one for one in found if one is not None] if all(found) else None:
            placed = {
                f"{name}[{j + 1}]": v for one, j in zip(inside, places) for name, v in one.values.items()
            }
            if fewer:
                yield Embedding(placed, "a component that is absent has no identified parameters")
            else:
                yield Embedding({name: values[name] for name in large.logits} | placed)


def _in_garch(small: Family, large: Family, values: Values) -> Iterator[Embedding]:
    if kind(small) == "Normal":
        values = {"mu": values["mu"], "omega": values["sigma"] ** 2}
    elif kind(small) != "GARCH":
        return
    # A single lag has no number.
    known = {name.removesuffix("[1]"): value for name, value in values.items()}
    wanted = {name.removesuffix("[1]"): name for name in names_of(large)}
    if known.keys() <= wanted.keys():
        found = {name: known.get(key, math.inf if key == "nu" else 0.0) for key, name in wanted.items()}
        still = not any(np.any(value) for name, value in found.items() if name.startswith("alpha"))
        yield Embedding(
            found, "`beta` is not identified without `alpha`" if still and "beta" in wanted else ""
        )
