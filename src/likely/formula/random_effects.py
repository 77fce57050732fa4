"""The groups and the slopes of random terms, on the rows of a table."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from likely.errors import LikelyError
from likely.formula.design import build_design, columns_of
from likely.formula.evaluate import Evaluator, Learned
from likely.formula.plan import Plan
from likely.syntax.tokens import brief
from likely.tables import limits
from likely.tables.selection import distinct

INTERCEPT = "Intercept"


class RandomColumns(NamedTuple):
    """`codes` are by grouping, and `slopes` by the name of their column. Each new group of new rows has a
    negative code of its own."""

    codes: dict[str, np.ndarray]
    slopes: dict[str, np.ndarray]


def random_columns(plan: Plan, rows: Evaluator) -> RandomColumns:
    codes = {name: _groups(plan, name, rows) for name in plan.random_groupings}
    slopes: dict[str, np.ndarray] = {}
    for position, (_, term) in enumerate(plan.random):
        if not term.effects.terms:
            continue
        design = build_design(term.effects, rows)
        if len(design.names) > limits.EFFECTS_IN_TERM:
            raise LikelyError(
                f"`{brief(term.written)}` gives each group {len(design.names):,} effects; the limit is "
                f"{limits.EFFECTS_IN_TERM}.",
                "For an effect of each level of a factor f within the groups g, write `(1 | g:f)`.",
            )
        if rows.learning:
            rows.learned.levels[f"~effects {position}"] = design.names
        columns = (column for block in design.blocks for column in columns_of(block))
        slopes |= zip(design.names[design.intercept :], columns)
    return RandomColumns(codes, slopes)


def effect_names(plan: Plan, learned: Learned, position: int) -> tuple[str, ...]:
    """The columns of the random term at this position."""
    if not plan.random[position][1].effects.terms:
        return (INTERCEPT,)
    return tuple(map(str, learned.levels[f"~effects {position}"]))


def group_labels(plan: Plan, learned: Learned, grouping: str) -> Sequence[Hashable]:
    """A grouping by several columns has tuples."""
    levels = [learned.levels[_key(plan, column)] for column in plan.random_groupings[grouping]]
    if len(levels) == 1:
        return levels[0]
    return list(
        zip(*([own[i] for i in codes] for own, codes in zip(levels, _cells(learned, grouping).tolist())))
    )


def group_count(plan: Plan, learned: Learned, grouping: str) -> int:
    first, *others = plan.random_groupings[grouping]
    return _cells(learned, grouping).shape[1] if others else len(learned.levels[_key(plan, first)])


def _key(plan: Plan, column: str) -> str:
    return "~random" if column == plan.random_columns[0] else f"~random {column}"


def _cells(learned: Learned, grouping: str) -> np.ndarray:
    """The combinations of levels that were fitted: (columns, groups)."""
    return np.asarray(learned.states[f"~random {grouping}"]["cells"], np.intp)


def _groups(plan: Plan, grouping: str, rows: Evaluator) -> np.ndarray:
    columns = plan.random_groupings[grouping]
    if not all(column in rows.table for column in columns):
        return -1 - np.arange(rows.n_rows)
    parts = np.array([_levels(plan, column, rows) for column in columns])
    if len(parts) == 1:
        return parts[0]
    if rows.learning:
        codes = _combined(parts)
        cells = np.empty((len(parts), codes.max() + 1), np.intp)
        cells[:, codes] = parts
        rows.learned.states[f"~random {grouping}"] = {"cells": cells}
        return codes
    cells = _cells(rows.learned, grouping)
    fitted, new = np.split(_combined(np.hstack([cells, parts])), [cells.shape[1]])
    codes = -1 - np.arange(len(fitted) + len(new))
    codes[fitted] = np.arange(len(fitted))
    return codes[new]


def _levels(plan: Plan, name: str, rows: Evaluator) -> np.ndarray:
    column = rows.column(name)
    codes = rows.code(_key(plan, name), column, unseen_allowed=True)
    return codes if rows.learning else np.where(codes < 0, -1 - distinct(column)[0], codes)


def _combined(parts: np.ndarray) -> np.ndarray:
    """Codes, from 0 and in order, for the distinct columns of (parts, rows)."""
    codes = parts[0] - parts[0].min()
    for part in parts[1:]:
        part = part - part.min()
        codes = np.unique(codes * (part.max() + 1) + part, return_inverse=True)[1]
    return codes
