"""How far Laplace's method is from the integral, where nothing better is possible.

Each grouping in turn is integrated by quadrature, with the others' effects held at their modes. The
difference from Laplace's method has a gradient, which says how far the estimates would move.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from likely.models.mixed import laplace
from likely.models.mixed.cholesky import scaled
from likely.models.mixed.engine import Call
from likely.models.mixed.integrand import Integrand
from likely.models.mixed.layout import Layout, Order
from likely.models.mixed.marginal import Marginal
from likely.models.mixed.modes import EXACTLY, ROUGHLY, Anchor, find_mode
from likely.models.mixed.parts import Part
from likely.models.mixed.quadrature import Quadrature
from likely.models.mixed.rules import rule
from likely.models.protocols import Caution
from likely.tables.spacing import evenly_spaced

# Some groups can stand for all: so many rows times nodes of them, for each grouping.
_CELLS = 150_000
_LEAST_GROUPS = 40
# Along each axis, for one effect, for two, and for more.
_NODES = (15, 9, 5)
# A bias of this many standard errors takes a point off the coverage of a 95% interval.
_SHIFT_THAT_MATTERS = 0.3
# In the log-likelihood. It is a twentieth of the fall that ends an interval.
_ERROR_THAT_MATTERS = 0.1


def missing_gradient(engine: Marginal, point: np.ndarray, call: Call) -> np.ndarray:
    """What the integral's gradient has that Laplace's lacks, at a single set's point, (1, size)."""
    parts, members = engine.parts[0], np.zeros(1, int)
    parts = [parts[i] for i in evenly_spaced(len(parts), 2)]
    total = np.zeros(point.shape)
    for part in parts:
        whole = engine.integrand(part, point, members, call)
        anchor = part.anchor_of(members)
        standard = find_mode(whole, None, ROUGHLY).centre if anchor is None else anchor.start(whole.factors)
        total += sum(_of_tier(part, whole, standard, s) for s in range(len(standard)))
    return total @ engine.basis[0] * (engine.rows.length / sum(part.rows.length for part in parts))


def _of_tier(part: Part, whole: Integrand, standard: list[np.ndarray], s: int) -> np.ndarray:
    tier, first = part.layout.tiers[s], whole.density.size
    count = _NODES[min(tier.size, len(_NODES)) - 1]
    share = _CELLS / (part.rows.length * len(rule(count, tier.size).log_weights))
    # Large groups cost more, and Laplace's method errs less in them.
    least = min(_LEAST_GROUPS, math.ceil(10 * share * tier.groups.count))
    chosen = np.zeros(tier.groups.count, bool)
    chosen[evenly_spaced(len(chosen), max(least, math.ceil(share * len(chosen))))] = True
    positions = np.flatnonzero(tier.groups.spread(chosen))
    positions = positions[np.argsort(tier.groups.codes[positions], kind="stable")]
    others = scaled(whole.factors, [own * (t != s) for t, own in enumerate(standard)])
    rows, is_own = part.rows.at(positions), [entry.grouping == tier.grouping for entry in whole.entries]
    kept = np.r_[np.ones(first, bool), is_own]
    alone = Integrand(
        whole.density,
        rows,
        Layout(part.layout.structure, rows, Order([tier.grouping], True)),
        whole.points[:, kept],
        whole.members,
        [entry for entry, own in zip(whole.entries, is_own) if own],
        [values[:, positions] for values in part.layout.to_rows(others)],
    )
    anchor = part.anchor and Anchor(*([own[s][..., chosen]] for own in part.anchor))
    mode = find_mode(alone, anchor, EXACTLY)
    rough = laplace.evaluate(mode, np.eye(kept.sum())[None], 1, False).gradient
    found = np.zeros(whole.points.shape)
    found[:, kept] = (Quadrature(mode, [count], 1).evaluation().gradient - rough) / chosen.mean()
    return np.where(np.isfinite(found), found, 0.0)


def of_laplace(names: Sequence[str], shifts: np.ndarray) -> list[Caution]:
    """`shifts` take each estimate to that of the exact likelihood, in its standard errors."""
    worst = int(np.abs(shifts).argmax())
    size, method = abs(shifts[worst]), "The effects are integrated out by Laplace's method"
    if size < _SHIFT_THAT_MATTERS:
        most = math.ceil(100 * size + 0.01) / 100
        return [
            Caution(f"{method}, which moves no estimate by more than about {most:g} standard errors.", False)
        ]
    text = (
        f"{method}, which is not accurate here: `{names[worst]}` is too "
        f"{'low' if shifts[worst] > 0 else 'high'} by about {size:.1f} standard errors or more. That "
        "happens where groups have few rows, or tell little. `bootstrap()` measures the bias, and one "
        "grouping or nested ones with few effects are integrated accurately."
    )
    return [Caution(text, True)]


def of_quadrature(error: float) -> list[Caution]:
    text = (
        "The integral over the effects could not be made accurate: the log-likelihood may be off by "
        f"{error:.1g}. That happens where variances are very large, or a row's support moves with the "
        "effects."
    )
    return [Caution(text, True)] * (error > _ERROR_THAT_MATTERS)
