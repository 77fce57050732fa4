"""A fit's numbers and its model, as plain JSON values and back."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from ...data import Record
from ...families.links import link_named
from ...families.vectors import Vectors
from ...model import Model, Parameters, Reported, Specification, Status, Trouble
from ..pictures.estimates import estimates_of, row_counts
from ..result import Result
from ..source import Fingerprint
from .families import family_from, family_to, priors_from, priors_to
from .numbers import array, number, spelled

Fitted = TypeVar("Fitted", bound=Result)


def result_to(result: Result) -> dict[str, Any]:
    # The model comes first, so that one that cannot be saved is refused before any profiling.
    model = None if result.model is None else _model_to(result.model)
    shown, fingerprint = estimates_of(result), result.fingerprint
    ends = spelled(np.c_[shown.low, shown.high])
    return {
        "status": result.status,
        "message": result.message,
        "notes": list(result.notes),
        "loglik": spelled(result.loglik),
        **({} if result.logpost is None else {"logpost": spelled(result.logpost)}),
        "k": result.k,
        "nobs": spelled(result.nobs),
        "rows": dict(row_counts(result)),
        "rows_dropped": int(result.n_missing),
        "robust_to": result.sandwich,
        "parameters": [_parameter_to(result, i) for i in range(len(result.estimates))],
        "intervals": {"method": shown.method, "ends": ends, "warnings": list(shown.warnings)},
        "model": model,
        "function": _function_to(result) if model is None else None,
        "theta": spelled(result.theta),
        "covariance_root": spelled(result.root),
        "undetermined": spelled(result.loose[:, result.loose.any(axis=0)].T),
        "latent": {name: spelled(values) for name, values in result.latent.items()},
        "fingerprint": None if fingerprint is None else fingerprint._asdict(),
    }


def result_from(kind: type[Fitted], saved: dict[str, Any]) -> Fitted:
    entries, theta = saved["parameters"], array(saved["theta"]).reshape(-1)
    size, nobs = len(theta), number(saved["nobs"])
    model = None if saved["model"] is None else _model_from(saved["model"])
    parameters = Parameters(size, tuple(map(_parameter_from, entries))) if model is None else model.parameters
    described = [(entry["name"], entry["theta"], entry["link"]) for entry in entries]
    if parameters.size != size or described != [(p.name, p.index, p.link.name) for p in parameters.reported]:
        raise ValueError("its parameters do not follow from its model")
    loose = np.zeros((size, size))
    for column, direction in enumerate(saved["undetermined"]):
        loose[:, column] = array(direction)
    return kind(
        parameters=parameters,
        model=model,
        theta=theta,
        root=array(saved["covariance_root"]).reshape(size, size),
        loose=loose,
        estimates=array([entry["estimate"] for entry in entries]),
        errors=array([entry["se"] for entry in entries]),
        trouble=np.array([Trouble[entry["trouble"].upper()] for entry in entries], int),
        loglik=number(saved["loglik"]),
        logpost=number(saved["logpost"]) if "logpost" in saved else None,
        k=int(saved["k"]),
        nobs=int(nobs) if nobs.is_integer() else nobs,
        status=Status[saved["status"]].name,
        message=saved["message"],
        notes=tuple(saved["notes"]),
        n_missing=int(saved["rows_dropped"]),
        sandwich=saved["robust_to"],
        remembered=_remembered(saved),
        latent={name: array(values) for name, values in saved["latent"].items()},
    )


def _remembered(saved: dict[str, Any]) -> dict[str, Any]:
    """What a live fit works out from its source."""
    intervals, function, fingerprint = saved["intervals"], saved["function"], saved["fingerprint"]
    return {
        "row_counts": saved["rows"],
        "fingerprint": fingerprint and Fingerprint(**fingerprint),
        "interval_method": intervals["method"],
        "intervals": array(intervals["ends"]).reshape(-1, 2),
        "interval_warnings": tuple(intervals["warnings"]),
        "function": function and function["name"],
        "priors": function and priors_from(function["priors"]),
    }


def _function_to(result: Result) -> dict[str, Any]:
    """Of a function given to `maximize`, only the name and the priors are kept."""
    if result.source is None:
        return {"name": result.remembered["function"], "priors": priors_to(result.remembered["priors"])}
    return {"name": result.source.response, "priors": priors_to(result.source.priors)}


def _parameter_to(result: Result, position: int) -> dict[str, Any]:
    parameter = result.parameters.reported[position]
    return {
        "name": parameter.name,
        "estimate": spelled(result.estimates[position]),
        "se": spelled(result.errors[position]),
        "trouble": Trouble(result.trouble[position]).name.lower(),
        "theta": parameter.index,
        "link": parameter.link.name,
        "range": spelled([parameter.lower, parameter.upper]),
    }


def _parameter_from(entry: dict[str, Any]) -> Reported:
    lower, upper = map(number, entry["range"])
    return Reported(entry["name"], entry["theta"], link_named(entry["link"]), lower, upper)


def _model_to(model: Model) -> dict[str, Any]:
    stated, family = model.specification, model.family
    levels = family.components if isinstance(family, Vectors) else getattr(family, "levels", ())
    return {
        "family": family_to(family),
        "response_levels": [level.item() if isinstance(level, np.generic) else level for level in levels],
        "links": dict(stated.links),
        # Pairs, because the order of `start` is the order of an expression's parameters.
        "start": [[name, value] for name, value in stated.start.items()],
        "fixed": [[name, value] for name, value in stated.fixed.items()],
        "bounds": {name: spelled(ends) for name, ends in stated.bounds.items()},
        "priors": priors_to(stated.priors),
        "data": _ungrouped(model.record).to_json(),
    }


def _model_from(saved: dict[str, Any]) -> Model:
    family, record = family_from(saved["family"]), Record.from_json(saved["data"])
    specification = Specification.checked(
        family.for_response(tuple(saved["response_levels"])),
        saved["links"],
        dict(saved["start"]),
        dict(saved["fixed"]),
        saved["bounds"],
        priors_from(saved["priors"]),
    )
    return Model(specification, record, record.request.columns)


def _ungrouped(record: Record) -> Record:
    """The fit of one group has no use for the labels of the others, which may be people's names."""
    request, learned = record.request, record.learned
    available = tuple(name for name in request.available if name not in request.groupings)
    levels = {key: found for key, found in learned.levels.items() if not key.startswith("~by ")}
    return replace(
        record,
        request=request._replace(groupings=(), available=available),
        learned=replace(learned, levels=levels),
    )
