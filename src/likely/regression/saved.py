"""A regression as JSON values, and back."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from likely.families.saved import family_from, family_to, priors_from, priors_to
from likely.formula.design_spec import DesignSpec
from likely.regression.regression import Regression
from likely.regression.specification import Specification
from likely.strict_json import JsonObject, spelled


def regression_to(model: Regression) -> JsonObject:
    stated, family = model.specification, model.family
    levels = family.columns or getattr(family, "levels", ())
    return {
        "family": family_to(family),
        "response_levels": [level.item() if isinstance(level, np.generic) else level for level in levels],
        "links": dict(stated.links),
        # Pairs, because the order of `start` is the order of an expression's parameters.
        "start": [[name, value] for name, value in stated.start.items()],
        "fixed": [[name, value] for name, value in stated.fixed.items()],
        "bounds": {name: spelled(ends) for name, ends in stated.bounds.items()},
        "priors": priors_to(stated.priors),
        "reml": stated.reml,
        **stated.timing,
        **({"terms": dict(stated.name_terms)} if stated.name_terms else {}),
        **({"quadrature": stated.quadrature} if stated.quadrature else {}),
        "data": _ungrouped(model.design_spec).to_json(),
    }


def regression_from(saved: JsonObject) -> tuple[Specification, DesignSpec]:
    family, design_spec = family_from(saved["family"]), DesignSpec.from_json(saved["data"])
    specification = Specification.checked(
        family.for_response(tuple(saved["response_levels"])),
        saved["links"],
        dict(saved["start"]),
        dict(saved["fixed"]),
        saved["bounds"],
        priors_from(saved["priors"]),
        design_spec.request.weighting,
        saved["reml"],
        time=saved.get("time"),
        series=saved.get("series"),
        terms=saved.get("terms"),
        quadrature=saved.get("quadrature"),
    )
    return specification, design_spec


def _ungrouped(design_spec: DesignSpec) -> DesignSpec:
    """The fit of one group has no use for the labels of the others, which may be people's names."""
    request, learned = design_spec.request, design_spec.learned
    available = tuple(name for name in request.available if name not in request.groupings)
    levels = {key: found for key, found in learned.levels.items() if not key.startswith("~by ")}
    return replace(
        design_spec,
        request=request._replace(groupings=(), available=available),
        learned=replace(learned, levels=levels),
    )
