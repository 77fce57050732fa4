"""Putting the like components of a mixture in order of location."""

from __future__ import annotations

from collections import defaultdict
from typing import TYPE_CHECKING

import numpy as np

from ..families import Mixture
from ..families.foreign import as_distribution

if TYPE_CHECKING:
    from .model import Model


def in_order(model: Model, theta: np.ndarray) -> np.ndarray:
    """`theta` with interchangeable components sorted, unless the user has addressed one by name."""
    family, specification = model.family, model.specification
    if not isinstance(family, Mixture):
        return theta
    priors = specification.priors if isinstance(specification.priors, dict) else {}
    named = [*specification.start, *specification.fixed, *specification.bounds, *priors]
    uneven = (
        "weight" in priors and np.ptp(getattr(as_distribution(priors["weight"], ""), "concentration", 0)) > 0
    )
    slots = {slot.name: slot for slot in model.slots}
    if uneven or any("[" in name for name in named) or any(name not in slots for name in family.logits):
        return theta
    parts = family.split({name: slot.entries for name, slot in slots.items()})
    alike = defaultdict(list)
    for j, (component, own) in enumerate(parts):
        if own:
            alike[repr(component)].append(j)
    order = np.tile(np.arange(len(parts)), (len(theta), 1))
    for members in alike.values():
        # Geometric's `p` and Pareto's `alpha` fall as the values rise.
        sign = -1 if parts[members[0]][0].name in ("Geometric", "Pareto") else 1
        locations = np.column_stack(
            [sign * theta[:, next(iter(parts[j][1].values())).start] for j in members]
        )
        order[:, members] = np.array(members)[np.argsort(locations, axis=1, kind="stable")]

    ordered, sets = theta.copy(), np.arange(len(theta))
    entries = [np.r_[(*own.values(), slice(0))] for _, own in parts]
    for j, mine in enumerate(entries):
        for source in np.unique(order[:, j]):
            moved = np.flatnonzero(order[:, j] == source)[:, None]
            ordered[moved, mine] = theta[moved, entries[source]]
    logits = np.stack([theta[:, slots[name].entries] for name in family.logits], axis=1)
    logits = np.concatenate([0 * logits[:, :1], logits], axis=1)[sets[:, None], order]
    for j, name in enumerate(family.logits, 1):
        ordered[:, slots[name].entries] = logits[:, j] - logits[:, 0]
    return ordered
