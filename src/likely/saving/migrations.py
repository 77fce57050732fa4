"""Files of earlier formats, brought to the present one."""

from __future__ import annotations

import numpy as np

from likely.inference.intervals import wald_pvalues
from likely.strict_json import JsonObject, read_array, spelled


def upgraded(fit: JsonObject, version: int) -> JsonObject:
    for migration in (_from_format_1,)[version - 1 :]:
        fit = migration(fit)
    return fit


def _from_format_1(fit: JsonObject) -> JsonObject:
    """Its errors have no degrees of freedom, its profiles no correction, and its p-values are Wald's."""
    robust_to, intervals = fit["robust_to"], fit["intervals"]
    free = [entry for entry in fit["parameters"] if entry["trouble"] != "fixed"]
    estimates, errors = (read_array([entry[key] for entry in free]) for key in ("estimate", "se"))
    with np.errstate(all="ignore"):
        pvalues = wald_pvalues(estimates, errors, np.inf)
    clustered = robust_to is not None and "clusters" in robust_to
    model = fit.get("model")
    return fit | {
        **({"model": model | {"reml": False}} if model else {}),
        "robust": robust_to and {"kind": "CR1" if clustered else "HC0", "clusters": _clusters(robust_to)},
        "df": spelled(np.inf),
        "ml": None,
        "predictive": None,
        "intervals": intervals
        | {
            "default": "wald" if robust_to else "profile",
            "pvalues": spelled(pvalues),
            "plain_profile": None,
            "notes": ["The p-values are Wald's, as this file holds no others."]
            * (intervals["method"] != "wald"),
        },
    }


def _clusters(robust_to: str) -> list[str]:
    if "clusters" not in robust_to:
        return []
    return [robust_to.partition("clusters of `")[2].removesuffix("`")]
