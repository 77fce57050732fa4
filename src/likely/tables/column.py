"""One column of a table, in a form that is the same whichever library held it."""

from __future__ import annotations

import datetime
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from likely.errors import LikelyError
from likely.tables.levels import common_order, recode

ColumnKind = Literal["float", "integer", "boolean", "date", "duration", "text", "category", "ordered"]
KINDS_BY_LETTER: dict[str, ColumnKind] = {
    "i": "integer",
    "u": "integer",
    "b": "boolean",
    "M": "date",
    "m": "duration",
}
# From here up, neighbouring whole numbers may be one float.
EXACT_FLOATS = 2**53


class Column(NamedTuple):
    """Values of their own NumPy type, or positions in `levels` for text and categories.

    Integers stay integers, because long identifiers would merge as floats. `missing` is None when
    nothing is; where it is true, `values` means nothing.

    Whole numbers that no NumPy type holds are floats, with each row's Python integer in `exact`. Times with
    a zone are in UTC, and adding `utc_offsets` gives the time on their own clocks.
    """

    name: str
    kind: ColumnKind
    values: np.ndarray
    missing: np.ndarray | None = None
    levels: tuple[Any, ...] | None = None
    infinite: bool = False
    exact: np.ndarray | None = None
    utc_offsets: np.ndarray | None = None

    def take(self, positions: np.ndarray) -> Column:
        missing = None if self.missing is None else if_any(self.missing[positions])
        return self._replace(
            values=self.values[positions],
            missing=missing,
            exact=None if self.exact is None else self.exact[positions],
            utc_offsets=None if self.utc_offsets is None else self.utc_offsets[positions],
        )

    def is_true_or_false(self) -> bool:
        """Whether every value that is there is a boolean, 0 or 1."""
        if self.levels is not None:
            return set(self.levels) <= {0, 1}
        values = self.values if self.missing is None else self.values[~self.missing]
        return self.kind in ("boolean", "integer", "float") and bool(((values == 0) | (values == 1)).all())

    def zoned_times(self) -> list[datetime.datetime]:
        """Times that have a zone, each on its own clock."""
        assert self.utc_offsets is not None
        clocks, offsets = (self.values + self.utc_offsets).tolist(), self.utc_offsets.tolist()
        return [clock.replace(tzinfo=datetime.timezone(offset)) for clock, offset in zip(clocks, offsets)]


def join(pieces: Sequence[Column]) -> Column:
    """The parts of one column, end to end."""
    first = pieces[0]
    present = [piece for piece in pieces if piece.missing is None or not piece.missing.all()] or [first]
    contents = sorted({_content(piece) for piece in present})
    if len(contents) > 1:
        raise LikelyError(
            f"`{first.name}` holds {contents[0]} in some partitions and {contents[1]} in others. Give it one "
            "type."
        )
    gaps = [np.zeros(len(p.values), bool) if p.missing is None else p.missing for p in pieces]
    # A part with no values has no type either, so it borrows that of another.
    pieces = [
        present[0].take(np.zeros(len(gap), np.intp)) if len(gap) and gap.all() else piece
        for piece, gap in zip(pieces, gaps)
    ]
    whole = present[0]._replace(
        missing=if_any(np.concatenate(gaps)), infinite=any(piece.infinite for piece in pieces)
    )
    if whole.levels is not None:
        orders = [piece.levels or () for piece in pieces]
        if whole.kind == "text":
            levels = tuple(sorted(set().union(*orders), key=str))
        else:
            levels, ordered = common_order(whole.name, orders, whole.kind == "ordered")
            whole = whole._replace(kind="ordered" if ordered else "category")
        codes = [recode(piece.values, order, levels) for piece, order in zip(pieces, orders)]
        return whole._replace(values=np.concatenate(codes), levels=levels)
    whole = whole._replace(values=np.concatenate([piece.values for piece in pieces]))
    if whole.utc_offsets is not None:
        offsets = [piece.utc_offsets for piece in pieces if piece.utc_offsets is not None]
        return whole._replace(utc_offsets=np.concatenate(offsets))
    if whole.values.dtype.kind == "f" and reaches_past_floats(whole.values):
        digits = [piece.values.astype(object) if piece.exact is None else piece.exact for piece in pieces]
        whole = whole._replace(exact=np.concatenate(digits))
    return whole._replace(kind=KINDS_BY_LETTER.get(whole.values.dtype.kind, "float"))


def _content(column: Column) -> str:
    if column.kind == "date":
        return "times with no zone" if column.utc_offsets is None else "times with a zone"
    if column.levels is not None:
        return "text"
    return "durations" if column.kind == "duration" else "numbers"


def reaches_past_floats(values: np.ndarray) -> bool:
    return bool((np.abs(values) >= EXACT_FLOATS).any())


def if_any(mask: np.ndarray | None) -> np.ndarray | None:
    return mask if mask is not None and mask.any() else None
