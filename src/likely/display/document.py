"""What a result has to say, apart from how it is shown. All text here is raw: renderers escape it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from likely.display.numbers import aligned, measured
from likely.types import Numbers

Facts = Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Column:
    header: str
    cells: Sequence[str]
    numeric: bool = True

    @classmethod
    def of_text(cls, header: str, cells: Iterable[object]) -> Column:
        return cls(header, [str(cell) for cell in cells], numeric=False)

    @classmethod
    def of_numbers(cls, header: str, cells: Iterable[str]) -> Column:
        return cls(header, aligned(cells))

    @classmethod
    def of_measured(cls, header: str, values: Any, errors: Any, least: Numbers = 0) -> Column:
        """Each value to the digits that its error warrants."""
        return cls.of_numbers(header, map(measured, *np.broadcast_arrays(values, errors, least)))

    @classmethod
    def of_intervals(
        cls, header: str, low: Numbers, high: Numbers, errors: np.ndarray, least: Numbers = 0
    ) -> Column:
        lows, highs = (cls.of_measured("", ends, errors, least).cells for ends in (low, high))
        return cls(header, [f"{a} to {b}" if (a + b).strip() else "" for a, b in zip(lows, highs)])


@dataclass(frozen=True)
class Excerpt:
    """The rows of a long table that are shown: the first `head`, then after `hidden` others the rest."""

    positions: np.ndarray
    head: int
    hidden: int

    @classmethod
    def of(cls, count: int, most: int | None, tail: int = 0) -> Excerpt:
        if most is None or count <= most:
            return cls(np.arange(count), count, 0)
        tail = min(tail, most // 2)
        return cls(np.r_[: most - tail, count - tail : count], most - tail, count - most)

    def __call__(self, values: Any) -> Any:
        if isinstance(values, np.ndarray):
            return values[self.positions]
        return [values[position] for position in self.positions]


@dataclass(frozen=True)
class Grid:
    """Columns with no text in any cell are not shown."""

    columns: Sequence[Column]
    excerpt: Excerpt | None = None
    caption: str = ""

    @property
    def filled(self) -> list[Column]:
        return [column for column in self.columns if any(cell.strip() for cell in column.cells)]

    @property
    def gap(self) -> tuple[int, str] | None:
        """Where rows are left out, and what to say there."""
        if self.excerpt is None or not self.excerpt.hidden:
            return None
        return self.excerpt.head, f"... {self.excerpt.hidden:,} more; to_frame() has them all"


@dataclass(frozen=True)
class Document:
    """`facts` say what was done and `scores` how it came out. In prose, `backticks` mark names."""

    title: str
    conclusion: str = ""
    facts: Facts = ()
    tables: Sequence[Grid] = ()
    scores: Facts = ()
    doubts: Sequence[str] = ()
    notes: Sequence[str] = ()
