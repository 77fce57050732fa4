"""Columns from NumPy arrays and from lists of Python values."""

from __future__ import annotations

import datetime
import numbers
import sys
from collections.abc import Hashable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np

from likely.errors import LikelyError
from likely.tables.column import KINDS_BY_LETTER, Column, if_any, reaches_past_floats


def from_numpy(name: str, values: np.ndarray, missing: np.ndarray | None = None) -> Column:
    if values.ndim != 1:
        raise LikelyError(f"`{name}` has shape {values.shape}; a column needs one value in each row.")
    letter = values.dtype.kind
    if letter == "f":
        values = values.astype(np.float64, copy=False)
        if missing is not None:
            values = np.where(missing, np.nan, values)
        if np.count_nonzero(np.isfinite(values)) == len(values):
            return Column(name, "float", values)
        return Column(name, "float", values, if_any(np.isnan(values)), None, bool(np.isinf(values).any()))
    if letter in "OUT":
        return from_objects(name, values.tolist())
    if letter == "S":
        try:
            return from_objects(name, np.strings.decode(values, "utf-8").tolist())
        except UnicodeError:
            raise LikelyError(f"`{name}` holds bytes that are not UTF-8 text. Decode them first.") from None
    if letter not in KINDS_BY_LETTER:
        raise unusable(name, values.dtype)
    if letter == "m" and np.datetime_data(values.dtype)[0] in ("Y", "M"):
        raise LikelyError(f"`{name}` counts years or months, which have no one length. Give it as numbers.")
    if letter in "Mm":
        missing = np.isnat(values) if missing is None else missing | np.isnat(values)
    return Column(name, KINDS_BY_LETTER[letter], values, if_any(missing))


def unusable(name: str, kind: object) -> LikelyError:
    return LikelyError(
        f"`{name}` holds values of type {kind}; a column must hold real numbers, booleans, text or dates."
    )


def from_objects(name: str, items: Sequence[Any]) -> Column:
    types = set(map(type, items))
    if types <= {float, int, np.float64} and types != {int}:
        floats = _floats(name, items)
        if int not in types or not reaches_past_floats(floats):
            return from_numpy(name, floats)
    for cls in types:
        if issubclass(cls, list | tuple | dict | set | complex | np.ndarray) and cls is not type(
            np.ma.masked
        ):
            raise unusable(name, cls.__name__)
    missing = None
    if not types <= {str, int, bool}:
        missing = if_any(np.fromiter(map(_is_missing, items), bool, len(items)))
    if missing is not None:
        if missing.all():
            return Column(name, "float", np.full(len(items), np.nan), missing)
        filler = items[int(missing.argmin())]
        items = [filler if absent else item for item, absent in zip(items, missing.tolist())]
        types = set(map(type, items))

    def all_are(*classes: type) -> bool:
        return all(issubclass(cls, classes) for cls in types)

    if all_are(bool, np.bool_):
        return from_numpy(name, np.array(items, dtype=bool), missing)
    if all_are(datetime.timedelta, np.timedelta64):
        return from_numpy(name, np.array(items, dtype="m8[us]"), missing)
    if all_are(datetime.date, np.datetime64):
        return _times(name, items, missing)
    if all_are(numbers.Integral) and (whole := np.array(items)).dtype.kind in "iu":
        return from_numpy(name, whole, missing)
    if all_are(numbers.Real, Decimal, np.bool_):
        floats = _floats(name, items)
        column = from_numpy(name, floats, missing)
        if reaches_past_floats(floats) and not column.infinite and all(item == int(item) for item in items):
            return column._replace(exact=np.array([int(item) for item in items], dtype=object))
        return column
    texts = items if types == {str} else list(map(str, items))
    position = {text: code for code, text in enumerate(dict.fromkeys(texts))}
    codes = np.fromiter(map(position.__getitem__, texts), np.intp, len(texts))
    return text_column(name, codes, list(position), missing)


def _floats(name: str, items: Sequence[Any]) -> np.ndarray:
    try:
        return np.array(items, dtype=np.float64)
    except OverflowError:
        raise LikelyError(f"`{name}` has a number past 1e308. If it is a label, give it as text.") from None


def _times(name: str, items: Sequence[Any], missing: np.ndarray | None) -> Column:
    offsets = [item.utcoffset() if isinstance(item, datetime.datetime) else None for item in items]
    if offsets.count(None) == len(items):
        return from_numpy(name, np.array(items, dtype="M8[us]"), missing)
    if None in offsets:
        raise LikelyError(
            f"`{name}` has times with a zone and times without, so they cannot be put on one clock. Give all "
            "of them a zone, or none."
        )
    clocks = np.array([item.replace(tzinfo=None) for item in items], dtype="M8[us]")
    utc_offsets = np.array(offsets, dtype="m8[us]")
    return Column(name, "date", clocks - utc_offsets, missing, utc_offsets=utc_offsets)


def _is_missing(item: Any) -> bool:
    if item is None or item is np.ma.masked:
        return True
    pandas = sys.modules.get("pandas")
    return (pandas is not None and item is pandas.NA) or bool(item != item)


def text_column(name: str, codes: np.ndarray, levels: list[str], missing: np.ndarray | None) -> Column:
    """Text has no order of its own, so its levels are sorted."""
    order = sorted(range(len(levels)), key=levels.__getitem__)
    return Column(name, "text", np.argsort(order).take(codes), missing, tuple(levels[i] for i in order))


def category_column(
    name: str, codes: np.ndarray, levels: list[Hashable], missing: np.ndarray | None, ordered: bool
) -> Column:
    plain = tuple(level if isinstance(level, str | int | float) else str(level) for level in levels)
    return Column(name, "ordered" if ordered else "category", codes.astype(np.intp), missing, plain)
