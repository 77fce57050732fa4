"""Finding a label among known levels, however it is spelled, and putting the levels of parts in one order."""

from __future__ import annotations

import contextlib
import graphlib
import itertools
import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from datetime import datetime
from typing import Any

import numpy as np

from likely.errors import LikelyError, listed

# More digits than this are past the range of a float.
MOST_DIGITS = 300
WHOLE = re.compile(rf"\s*[-+]?\d{{1,{MOST_DIGITS}}}\s*")
NUMBER = re.compile(r"\s*[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?\s*", re.ASCII)
_BOOLEANS = {"true": True, "false": False}


def recode(codes: np.ndarray, found: tuple[Hashable, ...], levels: tuple[Hashable, ...]) -> np.ndarray:
    """Positions in `found` as positions in `levels`, with -1 for a level that is not there."""
    return codes if found == levels else np.array(positions_of(found, levels), dtype=np.intp).take(codes)


def positions_of(labels: Sequence[Hashable], levels: Sequence[Hashable]) -> list[int]:
    """Where each label is among the levels, or -1.

    Readers differ on a column's type: one gives the text "003" where another gives the number 3. So a label
    that is not a level as it stands is looked for by what it means.
    """
    position = {level: i for i, level in enumerate(levels)}
    if all(label in position for label in labels) or not any(
        isinstance(label, str) for label in itertools.chain(labels, levels)
    ):
        return [position.get(label, -1) for label in labels]
    by_meaning = defaultdict(list)
    for level in levels:
        meaning = _meaning(level)
        by_meaning[meaning].append(level)
        if isinstance(meaning, datetime) and meaning.tzinfo is not None:
            by_meaning[meaning.replace(tzinfo=None)].append(level)

    def look_for(label: Hashable) -> int:
        meaning = _meaning(label)
        if isinstance(meaning, datetime) and meaning not in by_meaning:
            # Where only one side has a time zone, the time on the clock is all that they share.
            clock = meaning.replace(tzinfo=None)
            matches = [level for level in by_meaning.get(clock, []) if _meaning(level) == clock]
        else:
            matches = by_meaning.get(meaning, [])
        if isinstance(label, str) and isinstance(meaning, float):
            # As texts, section "1.10" is not section "1.1".
            matches = [level for level in matches if not isinstance(level, str)]
        if len(matches) > 1:
            raise LikelyError(
                f"`{label}` may mean any of the levels {listed(matches)}. Give it as that text."
            )
        return position[matches[0]] if matches else -1

    return [position[label] if label in position else look_for(label) for label in labels]


def _meaning(label: Hashable) -> Hashable:
    """The number, truth value or time that a text spells; otherwise the label itself."""
    if not isinstance(label, str):
        return label
    if WHOLE.fullmatch(label):
        return int(label)
    if NUMBER.fullmatch(label):
        return float(label)
    if label[4:5] == "-":
        with contextlib.suppress(ValueError):
            return datetime.fromisoformat(label)
    return _BOOLEANS.get(label.lower(), label)


def common_order(name: str, orders: Sequence[tuple[Any, ...]], ordered: bool) -> tuple[tuple[Any, ...], bool]:
    """The levels of a categorical whose parts each list some of them, and whether it is still `ordered`."""
    orders = list(dict.fromkeys(orders))
    if (implied := _implied_order(orders)) is not None:
        return implied, ordered
    levels = tuple(dict.fromkeys(itertools.chain.from_iterable(orders)))
    is_text = {isinstance(level, str) for level in levels}
    if len(is_text) == 1 and all(list(order) == sorted(order) for order in orders):
        # Each part sorted what it happened to hold. The alphabet is no order of grades.
        return tuple(sorted(levels)), ordered and is_text == {False}
    if ordered:
        raise LikelyError(
            f"`{name}` is ordered, but its parts do not agree on one order of {listed(levels)}. Give every "
            "part the same categories, as with `pd.CategoricalDtype([...], ordered=True)`."
        )
    return levels, False


def _implied_order(orders: Sequence[tuple[object, ...]]) -> tuple[object, ...] | None:
    """The order that agrees with all of these, if there is exactly one."""
    sorter: graphlib.TopologicalSorter[Hashable] = graphlib.TopologicalSorter()
    neighbours: set[tuple[Hashable, Hashable]] = set()
    for order in orders:
        for i, level in enumerate(order):
            sorter.add(level, *order[max(i - 1, 0) : i])
        neighbours.update(itertools.pairwise(order))
    try:
        levels = tuple(sorter.static_order())
    except graphlib.CycleError:
        return None
    return levels if neighbours.issuperset(itertools.pairwise(levels)) else None
