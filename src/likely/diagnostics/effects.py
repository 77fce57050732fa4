"""The effects of a fit's groups."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from likely.estimation.result import Result
from likely.models.abilities import LevelEffects


@dataclass(frozen=True, eq=False, repr=False)
class GroupValues:
    """Of the effect `name`, for the levels of `grouping` that have rows. It unpacks as (`value`, `sd`)."""

    result: Result
    name: str
    grouping: str
    value: Mapping[Hashable, float]
    sd: Mapping[Hashable, float]

    def __iter__(self) -> Iterator[Mapping[Hashable, float]]:
        return iter((self.value, self.sd))


def effects_of(result: Result, term: str | None) -> GroupValues:
    found = result.require(LevelEffects, "effects").effects(result.state, term)
    present = np.flatnonzero(~np.isnan(found.values))
    levels = [found.levels[i] for i in present.tolist()]
    # The fit holds a variance of 0 as one too small to tell from it.
    varies = not found.sd_name or {**result.fixed, **result.params}[found.sd_name] > 0
    value, sd = (
        dict(zip(levels, (own[present] * varies + 0.0).tolist())) for own in (found.values, found.sd)
    )
    return GroupValues(result, found.name, found.grouping, value, sd)
