"""A fit's numbers and its model, as plain JSON values and back."""

from __future__ import annotations

from typing import TypeVar

import numpy as np

from likely.diagnostics.estimates import estimates_of
from likely.estimation.result import Result
from likely.estimation.solutions import ParameterStatus, Status
from likely.estimation.source import Fingerprint, Remembered
from likely.models.registry import model_from
from likely.strict_json import JsonObject, read_array, read_number, spelled

Fitted = TypeVar("Fitted", bound=Result)


def result_to(result: Result) -> JsonObject:
    # The model comes first, so that one that cannot be saved is refused before any profiling.
    model = result.model.saved()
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
        "rows": dict(result.source.row_counts),
        "rows_dropped": int(result.n_missing),
        "robust_to": result.sandwich,
        "parameters": [_parameter_to(result, i) for i in range(len(result.estimates))],
        "intervals": {"method": shown.method, "ends": ends, "warnings": list(shown.warnings)},
        **model,
        "theta": spelled(result.theta),
        "covariance_root": spelled(result.cov_factor),
        "undetermined": spelled(result.null_directions[:, result.null_directions.any(axis=0)].T),
        "latent": {name: spelled(values) for name, values in result.state.saved().items()},
        "fingerprint": None if fingerprint is None else fingerprint._asdict(),
    }


def result_from(kind: type[Fitted], saved: JsonObject) -> Fitted:
    entries, theta = saved["parameters"], read_array(saved["theta"]).reshape(-1)
    size, nobs = len(theta), read_number(saved["nobs"])
    model = model_from(saved)
    parameters = model.parameters
    described = [(entry["name"], entry["theta"], entry["link"]) for entry in entries]
    if parameters.size != size or described != [(p.name, p.index, p.link.name) for p in parameters.reported]:
        raise ValueError("its parameters do not follow from its model")
    null_directions = np.zeros((size, size))
    for column, direction in enumerate(saved["undetermined"]):
        null_directions[:, column] = read_array(direction)
    return kind(
        model=model,
        theta=theta,
        cov_factor=read_array(saved["covariance_root"]).reshape(size, size),
        null_directions=null_directions,
        estimates=read_array([entry["estimate"] for entry in entries]),
        errors=read_array([entry["se"] for entry in entries]),
        parameter_status=np.array([ParameterStatus[entry["trouble"].upper()] for entry in entries], int),
        loglik=read_number(saved["loglik"]),
        logpost=read_number(saved["logpost"]) if "logpost" in saved else None,
        k=int(saved["k"]),
        nobs=int(nobs) if nobs.is_integer() else nobs,
        status=Status[saved["status"]].name,
        message=saved["message"],
        notes=tuple(saved["notes"]),
        n_missing=int(saved["rows_dropped"]),
        sandwich=saved["robust_to"],
        source=_remembered(saved),
        state=model.state_from({name: read_array(values) for name, values in saved["latent"].items()}),
    )


def _remembered(saved: JsonObject) -> Remembered:
    intervals, fingerprint = saved["intervals"], saved["fingerprint"]
    return Remembered(
        fingerprint=fingerprint and Fingerprint(**fingerprint),
        row_counts=saved["rows"],
        interval_method=intervals["method"],
        intervals=read_array(intervals["ends"]).reshape(-1, 2),
        interval_warnings=tuple(intervals["warnings"]),
    )


def _parameter_to(result: Result, position: int) -> JsonObject:
    parameter = result.parameters.reported[position]
    return {
        "name": parameter.name,
        "estimate": spelled(result.estimates[position]),
        "se": spelled(result.errors[position]),
        "trouble": ParameterStatus(result.parameter_status[position]).name.lower(),
        "theta": parameter.index,
        "link": parameter.link.name,
        "range": spelled([parameter.lower, parameter.upper]),
    }
