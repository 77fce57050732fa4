"""What each value of a quantity is for."""

from __future__ import annotations

import numpy as np

from likely.regression.distributions import RowDistributions
from likely.tables.sources import as_table

# With more columns than this, a row's number tells it from the others better than its values do.
_MOST_COLUMNS = 6


def labels_for(
    distributions: RowDistributions, newdata: object, name: str | None, argument: np.ndarray | None
) -> dict[str, np.ndarray]:
    """The new rows' own columns, or else their numbers, and the `argument`. All broadcast to the values."""
    labels: dict[str, np.ndarray] = {}
    if newdata is not None:
        design_spec, table = distributions.model.design_spec, as_table(newdata)
        used = [
            column for column in (*design_spec.needs, *design_spec.plan.random_columns) if column in table
        ]
        labels = {column: table[column] for column in used} if len(used) <= _MOST_COLUMNS else {}
    if distributions.shape and not labels:
        labels["row"] = np.arange(1, distributions.rows.length + 1)
    if name is not None:
        labels[f"at {name}" if name in labels else name] = np.array(argument)
    return labels
