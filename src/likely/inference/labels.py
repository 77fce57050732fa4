"""The names and keys of means, slopes and ratios."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping
from typing import Any

import numpy as np

from likely.models.regression_model import RegressionModel


def keyed(columns: Mapping[str, Collection[Any]]) -> tuple[dict[str, np.ndarray], tuple[Hashable, ...]]:
    """A quantity's labels and keys. The key is the label itself, if there is only one."""
    labels = {name: np.fromiter(values, object, len(values)) for name, values in columns.items()}
    rows = tuple(zip(*columns.values()))
    return labels, tuple(row[0] for row in rows) if len(columns) == 1 else rows


def response_of(model: RegressionModel) -> str:
    outcome = model.design_spec.plan.outcome
    return outcome.parts[0].name if outcome.form == "surv" else outcome.name


def subject_of(model: RegressionModel) -> str:
    """What is averaged, in words."""
    words = {"binary": "chance of", "category": "chance of each"}.get(model.family.response, "mean")
    return f"{words} {response_of(model)}"
