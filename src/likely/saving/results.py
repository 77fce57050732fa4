"""A fit's numbers and its model, as plain JSON values and back."""

from __future__ import annotations

from typing import TypeVar

import numpy as np

from likely.diagnostics.estimates import estimates_of, quietly
from likely.estimation.degrees import ByEntry, Constant
from likely.estimation.result import Result, Sandwich
from likely.estimation.solutions import ParameterStatus, Status
from likely.estimation.source import Fingerprint, Maximum, Remembered
from likely.inference.intervals import SAVED_CONFIDENCE, ParameterInference, has_quick_profiles, may_be_zero
from likely.inference.methods import Method, default_method
from likely.inference.prediction import predictive_moments
from likely.models.registry import model_from
from likely.strict_json import JsonObject, read_array, read_number, spelled
from likely.types import Numbers

Fitted = TypeVar("Fitted", bound=Result)


def result_to(result: Result) -> JsonObject:
    # The model comes first, so that one that cannot be saved is refused before any profiling.
    model = result.model.saved()
    fingerprint, robustness, ml = result.fingerprint, result.robustness, result.ml
    return {
        "status": result.status,
        "message": result.message,
        "notes": list(result.notes),
        "loglik": spelled(result.loglik),
        **({} if result.logpost is None else {"logpost": spelled(result.logpost)}),
        **(
            {}
            if result.restricted_loglik is None
            else {"restricted_loglik": spelled(result.restricted_loglik)}
        ),
        "k": result.k,
        "nobs": spelled(result.nobs),
        "rows": dict(result.source.row_counts),
        "rows_dropped": int(result.n_missing),
        "robust_to": result.sandwich,
        "robust": robustness and {"kind": robustness.kind, "clusters": list(robustness.clusters)},
        "parameters": [_parameter_to(result, i) for i in range(len(result.estimates))],
        "intervals": _intervals_to(result),
        **model,
        "theta": spelled(result.theta),
        "covariance_root": spelled(result.cov_factor),
        "df": spelled(_df_to(result)),
        "ml": ml and _maximum_to(ml),
        "predictive": _predictive_to(result),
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
    cov_factor, df = _maximum_from(saved).cov_factor, read_array(saved["df"])
    robust = saved["robust"]
    return kind(
        model=model,
        theta=theta,
        cov_factor=cov_factor,
        null_directions=null_directions,
        estimates=read_array([entry["estimate"] for entry in entries]),
        errors=read_array([entry["se"] for entry in entries]),
        parameter_status=np.array([ParameterStatus[entry["trouble"].upper()] for entry in entries], int),
        loglik=read_number(saved["loglik"]),
        logpost=read_number(saved["logpost"]) if "logpost" in saved else None,
        restricted_loglik=read_number(saved["restricted_loglik"]) if "restricted_loglik" in saved else None,
        k=int(saved["k"]),
        nobs=int(nobs) if nobs.is_integer() else nobs,
        status=Status[saved["status"]].name,
        message=saved["message"],
        notes=tuple(saved["notes"]),
        n_missing=int(saved["rows_dropped"]),
        robustness=robust and Sandwich(robust["kind"], saved["robust_to"], tuple(robust["clusters"])),
        degrees=ByEntry(df.reshape(size), np.linalg.norm(cov_factor, axis=1))
        if df.ndim
        else Constant(float(df)),
        ml=saved["ml"] and _maximum_from(saved["ml"]),
        source=_remembered(saved),
        state=model.state_from({name: read_array(values) for name, values in saved["latent"].items()}),
    )


def _maximum_to(maximum: Maximum) -> JsonObject:
    return {"theta": spelled(maximum.theta), "covariance_root": spelled(maximum.cov_factor)}


def _predictive_to(result: Result) -> JsonObject | None:
    moments = predictive_moments(result) if result.usable else None
    return None if moments is None or moments.theta is result.theta else _maximum_to(moments)


def _maximum_from(saved: JsonObject) -> Maximum:
    theta = read_array(saved["theta"]).reshape(-1)
    return Maximum(theta, read_array(saved["covariance_root"]).reshape(len(theta), len(theta)))


def _df_to(result: Result) -> Numbers:
    """One for all, or one for each entry of theta."""
    with np.errstate(all="ignore"):
        return result.degrees.of(lambda directions: directions)


def _intervals_to(result: Result) -> JsonObject:
    """What only the rows can give."""
    shown, plain = estimates_of(result, tested=may_be_zero(result)), None
    if isinstance(result.source, Remembered):
        plain = result.source.intervals.get(Method.PROFILE) if shown.method != Method.PROFILE else None
    elif _has_plain_profile(result, shown.method):
        plain = quietly(lambda: ParameterInference(result, Method.PROFILE).intervals(SAVED_CONFIDENCE))[0]
    return {
        "default": default_method(result).value,
        "method": shown.method.value,
        "ends": spelled(np.c_[shown.low, shown.high]),
        "pvalues": spelled(shown.p),
        "plain_profile": None if plain is None else spelled(plain),
        "notes": list(shown.notes if shown.method == default_method(result) else ()),
        "warnings": list(shown.warnings),
    }


def _has_plain_profile(result: Result, shown: Method) -> bool:
    calibrated = shown in (
        Method.EXACT,
        Method.PROFILE_T,
        Method.CORRECTED,
        Method.SATTERTHWAITE,
        Method.FEW_GROUPS,
    )
    return calibrated and result.usable and has_quick_profiles(result)


def _remembered(saved: JsonObject) -> Remembered:
    intervals, fingerprint = saved["intervals"], saved["fingerprint"]
    shown, plain = Method(intervals["method"]), intervals["plain_profile"]
    ends = {shown: intervals["ends"]} | ({} if plain is None else {Method.PROFILE: plain})
    return Remembered(
        fingerprint=fingerprint and Fingerprint(**fingerprint),
        row_counts=saved["rows"],
        default_method=Method(intervals["default"]),
        shown=shown,
        intervals={method: read_array(values).reshape(-1, 2) for method, values in ends.items()},
        pvalues={shown: read_array(intervals["pvalues"])},
        interval_notes=tuple(intervals["notes"]),
        interval_warnings=tuple(intervals["warnings"]),
        predictive=saved["predictive"] and _maximum_from(saved["predictive"]),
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
