"""Families and priors as JSON values: the public call that makes each, never its insides or its code."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from likely.errors import LikelyError
from likely.families import FAMILIES, Family
from likely.families.custom import Custom, Definition
from likely.families.foreign import as_distribution
from likely.families.links import link_named
from likely.families.mixture import Mixture, VectorMixture
from likely.families.parts import Parameter, Support
from likely.strict_json import JsonObject, read_number, spelled
from likely.symbolic import graph_json
from likely.symbolic.tracing import Traced


def family_to(family: Family) -> JsonObject:
    inside, arguments = family.constructor_call()
    stated = {name: _argument_to(value) for name, value in arguments.items()}
    if type(family) is Custom:
        return {"definition": _definition_to(family.definition), "arguments": stated}
    made_by = Mixture if type(family) is VectorMixture else type(family)
    names = [name for name, kind in FAMILIES.items() if kind is made_by]
    if not names:
        raise LikelyError(
            f"A saved fit holds no code, and {family.name} is a class of your own. Write it with "
            "`@lk.family`, or pickle the fit."
        )
    return {"name": names[0], **({"of": list(map(family_to, inside))} if inside else {}), "arguments": stated}


def family_from(saved: JsonObject) -> Family:
    make = _definition_from(saved["definition"]) if "definition" in saved else FAMILIES[saved["name"]]
    arguments = {name: _argument_from(value) for name, value in saved["arguments"].items()}
    return make(*map(family_from, saved.get("of", ())), **arguments)


def _argument_to(value: Any) -> Any:
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, Traced):
        return {"function": _function_to(value)}
    if isinstance(value, Mapping):
        return {"by_level": [[np.array(level).item(), float(share)] for level, share in value.items()]}
    if isinstance(value, np.ndarray) and value.ndim:
        return {"by_row": None}  # a column of the data
    return {"number": spelled(value)} if np.ndim(value) == 0 and not np.isfinite(value) else spelled(value)


def _argument_from(saved: object) -> object:
    match saved:
        case {"function": function}:
            return _function_from(function)
        case {"by_level": pairs}:
            return dict(pairs)
        case {"by_row": _}:
            return np.empty(0)
        case {"number": word}:
            return read_number(word)
    return saved


def _function_to(function: Traced) -> JsonObject:
    return {"arguments": list(function.arguments), "steps": graph_json.to_json(function.expression)}


def _function_from(saved: JsonObject) -> Traced:
    return Traced(graph_json.from_json(saved["steps"]), tuple(saved["arguments"]))


def _definition_to(definition: Definition) -> JsonObject:
    support, start = definition.support, definition.start
    return {
        "name": definition.name,
        "parameters": [
            {"name": p.name, "link": p.link, "range": spelled([p.lower, p.upper]), "closed": p.closed}
            for p in definition.parameters
        ],
        "support": {
            "words": support.needs,
            "range": spelled([support.lower, support.upper]),
            "closed": support.closed,
            "discrete": support.discrete,
        },
        "functions": {role: _function_to(function) for role, function in definition.functions.items()},
        "start": {name: float(v) for name, v in start.items()} if isinstance(start, Mapping) else None,
    }


def _definition_from(saved: JsonObject) -> Definition:
    parameters = []
    for entry in saved["parameters"]:
        lower, upper = map(read_number, entry["range"])
        parameters.append(
            Parameter(entry["name"], link_named(entry["link"]).name, lower, upper, entry["closed"])
        )
    support = saved["support"]
    lower, upper = map(read_number, support["range"])
    return Definition(
        saved["name"],
        tuple(parameters),
        Support(support["words"], lower, upper, support["closed"], support["discrete"]),
        {role: _function_from(function) for role, function in saved["functions"].items()},
        saved["start"],
    )


class Described(Family):
    """A prior that was SciPy's code, or the user's. The estimates hold its effect; this, its words."""

    def __init__(self, words: str) -> None:
        super().__init__()
        self.words = words

    def __repr__(self) -> str:
        return self.words

    def _refuse(self, *_: object, **__: object) -> Any:
        raise LikelyError(
            f"A loaded fit holds only the name of the prior {self.words}. State `priors` again."
        )

    log_density = tail_quantile = _refuse


def priors_to(priors: Mapping[str, object] | str | None) -> object:
    if not isinstance(priors, Mapping):
        return priors
    return [[name, _prior_to(as_distribution(prior, "A prior"))] for name, prior in priors.items()]


def priors_from(saved: Any) -> Mapping[str, object] | str | None:
    if not isinstance(saved, list):
        return saved
    return {name: Described(p["described"]) if "described" in p else family_from(p) for name, p in saved}


def _prior_to(prior: Family) -> JsonObject:
    try:
        return family_to(prior)
    except LikelyError:
        return {"described": repr(prior)}
