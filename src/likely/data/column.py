"""One column of a table, in a form that is the same whichever library held it."""

from __future__ import annotations

import datetime
import numbers
import sys
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, Literal, NamedTuple

import numpy as np

from likely.data.levels import common_order, recode
from likely.errors import LikelyError

Kind = Literal["float", "integer", "boolean", "date", "duration", "text", "category", "ordered"]
_KINDS: dict[str, Kind] = {"i": "integer", "u": "integer", "b": "boolean", "M": "date", "m": "duration"}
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
    kind: Kind
    values: np.ndarray
    missing: np.ndarray | None = None
    levels: tuple[Any, ...] | None = None
    infinite: bool = False
    exact: np.ndarray | None = None
    utc_offsets: np.ndarray | None = None

    def take(self, positions: np.ndarray) -> Column:
        missing = None if self.missing is None else _if_any(self.missing[positions])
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
        missing=_if_any(np.concatenate(gaps)), infinite=any(piece.infinite for piece in pieces)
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
    if whole.values.dtype.kind == "f" and _reaches_past_floats(whole.values):
        digits = [piece.values.astype(object) if piece.exact is None else piece.exact for piece in pieces]
        whole = whole._replace(exact=np.concatenate(digits))
    return whole._replace(kind=_KINDS.get(whole.values.dtype.kind, "float"))


def _content(column: Column) -> str:
    if column.kind == "date":
        return "times with no zone" if column.utc_offsets is None else "times with a zone"
    if column.levels is not None:
        return "text"
    return "durations" if column.kind == "duration" else "numbers"


def _reaches_past_floats(values: np.ndarray) -> bool:
    return bool((np.abs(values) >= EXACT_FLOATS).any())


def _if_any(mask: np.ndarray | None) -> np.ndarray | None:
    return mask if mask is not None and mask.any() else None


def library_of(value: object) -> str:
    """The top-level package that defines the value's class, or the table class that it extends."""
    for cls in type(value).__mro__:
        library = cls.__module__.partition(".")[0]
        if library in ("numpy", "pandas", "polars", "pyarrow"):
            return library
    return ""


def as_column(name: str, values: Any) -> Column:
    """Any one-dimensional collection of values as a `Column`. Float64 data is not copied."""
    if type(values) is np.ndarray:
        return _from_numpy(name, values)
    if isinstance(values, Column):
        return values
    library = library_of(values)
    if library == "pandas":
        return _from_pandas(name, values)
    if library == "polars":
        return _from_polars(name, values)
    if library == "pyarrow":
        return _from_arrow(name, values)
    if isinstance(values, np.ma.MaskedArray):
        if values.dtype.kind in "OUST":
            return _from_objects(name, values.tolist())
        return _from_numpy(name, np.asarray(values.data), np.ma.getmaskarray(values))
    if isinstance(values, list | tuple):
        return _from_objects(name, values)
    return _from_numpy(name, np.asarray(values))


def _from_numpy(name: str, values: np.ndarray, missing: np.ndarray | None = None) -> Column:
    if values.ndim != 1:
        raise LikelyError(f"`{name}` has shape {values.shape}; a column needs one value in each row.")
    letter = values.dtype.kind
    if letter == "f":
        values = values.astype(np.float64, copy=False)
        if missing is not None:
            values = np.where(missing, np.nan, values)
        if np.count_nonzero(np.isfinite(values)) == len(values):
            return Column(name, "float", values)
        return Column(name, "float", values, _if_any(np.isnan(values)), None, bool(np.isinf(values).any()))
    if letter in "OUT":
        return _from_objects(name, values.tolist())
    if letter == "S":
        try:
            return _from_objects(name, np.strings.decode(values, "utf-8").tolist())
        except UnicodeError:
            raise LikelyError(f"`{name}` holds bytes that are not UTF-8 text. Decode them first.") from None
    if letter not in _KINDS:
        raise _unusable(name, values.dtype)
    if letter == "m" and np.datetime_data(values.dtype)[0] in ("Y", "M"):
        raise LikelyError(f"`{name}` counts years or months, which have no one length. Give it as numbers.")
    if letter in "Mm":
        missing = np.isnat(values) if missing is None else missing | np.isnat(values)
    return Column(name, _KINDS[letter], values, _if_any(missing))


def _unusable(name: str, kind: object) -> LikelyError:
    return LikelyError(
        f"`{name}` holds values of type {kind}; a column must hold real numbers, booleans, text or dates."
    )


def _from_objects(name: str, items: Sequence[Any]) -> Column:
    types = set(map(type, items))
    if types <= {float, int, np.float64} and types != {int}:
        floats = _floats(name, items)
        if int not in types or not _reaches_past_floats(floats):
            return _from_numpy(name, floats)
    for cls in types:
        if issubclass(cls, list | tuple | dict | set | complex | np.ndarray) and cls is not type(
            np.ma.masked
        ):
            raise _unusable(name, cls.__name__)
    missing = None
    if not types <= {str, int, bool}:
        missing = _if_any(np.fromiter(map(_is_missing, items), bool, len(items)))
    if missing is not None:
        if missing.all():
            return Column(name, "float", np.full(len(items), np.nan), missing)
        filler = items[int(missing.argmin())]
        items = [filler if absent else item for item, absent in zip(items, missing.tolist())]
        types = set(map(type, items))

    def all_are(*classes: type) -> bool:
        return all(issubclass(cls, classes) for cls in types)

    if all_are(bool, np.bool_):
        return _from_numpy(name, np.array(items, dtype=bool), missing)
    if all_are(datetime.timedelta, np.timedelta64):
        return _from_numpy(name, np.array(items, dtype="m8[us]"), missing)
    if all_are(datetime.date, np.datetime64):
        return _times(name, items, missing)
    if all_are(numbers.Integral) and (whole := np.array(items)).dtype.kind in "iu":
        return _from_numpy(name, whole, missing)
    if all_are(numbers.Real, Decimal, np.bool_):
        floats = _floats(name, items)
        column = _from_numpy(name, floats, missing)
        if _reaches_past_floats(floats) and not column.infinite and all(item == int(item) for item in items):
            return column._replace(exact=np.array([int(item) for item in items], dtype=object))
        return column
    texts = items if types == {str} else list(map(str, items))
    position = {text: code for code, text in enumerate(dict.fromkeys(texts))}
    codes = np.fromiter(map(position.__getitem__, texts), np.intp, len(texts))
    return _text(name, codes, list(position), missing)


def _floats(name: str, items: Sequence[Any]) -> np.ndarray:
    try:
        return np.array(items, dtype=np.float64)
    except OverflowError:
        raise LikelyError(f"`{name}` has a number past 1e308. If it is a label, give it as text.") from None


def _times(name: str, items: Sequence[Any], missing: np.ndarray | None) -> Column:
    offsets = [item.utcoffset() if isinstance(item, datetime.datetime) else None for item in items]
    if offsets.count(None) == len(items):
        return _from_numpy(name, np.array(items, dtype="M8[us]"), missing)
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


def _text(name: str, codes: np.ndarray, levels: list[str], missing: np.ndarray | None) -> Column:
    """Text has no order of its own, so its levels are sorted."""
    order = sorted(range(len(levels)), key=levels.__getitem__)
    return Column(name, "text", np.argsort(order).take(codes), missing, tuple(levels[i] for i in order))


def _categories(
    name: str, codes: np.ndarray, levels: list[Any], missing: np.ndarray | None, ordered: bool
) -> Column:
    plain = tuple(level if isinstance(level, str | int | float) else str(level) for level in levels)
    return Column(name, "ordered" if ordered else "category", codes.astype(np.intp), missing, plain)


def _from_pandas(name: str, series: Any) -> Column:
    if getattr(series, "ndim", 1) != 1 or not hasattr(series, "dtype"):
        raise LikelyError(f"`{name}` is a {type(series).__name__}; a column needs one value in each row.")
    dtype = series.dtype
    if (
        dtype.kind == "O"
        and isinstance(dtype, np.dtype)
        and sys.modules["pandas"].api.types.infer_dtype(series) == "string"
    ):
        codes, levels = series.factorize()
        if len(levels):
            return _text(name, np.maximum(codes, 0), list(map(str, levels)), _if_any(codes < 0))
    if isinstance(dtype, np.dtype):
        return _from_numpy(name, np.asarray(getattr(series, "values", series)))
    array = getattr(series, "array", series)
    if dtype.name == "category":
        missing = array.codes < 0
        codes = np.maximum(array.codes, 0)
        return _categories(name, codes, dtype.categories.tolist(), _if_any(missing), bool(dtype.ordered))
    if not hasattr(array, "__arrow_array__") and dtype.kind != "M":
        return as_column(name, np.asarray(array))
    if dtype.name.startswith(("period", "interval")):
        return _from_objects(name, list(array))
    import pyarrow as pa

    return _from_arrow(name, pa.array(array))


def _from_polars(name: str, series: Any) -> Column:
    import polars as pl

    if series.dtype.is_nested():
        raise _unusable(name, series.dtype)
    if series.dtype.is_float():
        return _from_numpy(name, series.to_numpy())
    # Arrow has no integers of 128 bits.
    if series.dtype == pl.Object or str(series.dtype) in ("Int128", "UInt128"):
        return _from_objects(name, series.to_list())
    if series.dtype == pl.Categorical:
        # Polars sorts these as text; the order of their codes is an accident of the process.
        return _from_arrow(name, series.cast(pl.String).to_arrow())._replace(kind="category")
    if series.dtype == pl.Enum:
        codes = _from_arrow(name, series.to_physical().to_arrow())
        return _categories(name, codes.values, series.dtype.categories.to_list(), codes.missing, True)
    return _from_arrow(name, series.to_arrow())


def _from_arrow(name: str, array: Any) -> Column:
    import pyarrow as pa

    kind, types = array.type, pa.types
    is_text = types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind)
    if array.null_count == len(array):
        return _from_numpy(name, np.full(len(array), np.nan))
    if is_text:
        array = (array.cast(pa.large_string()) if types.is_string_view(kind) else array).dictionary_encode()
    if types.is_dictionary(kind) and isinstance(array, pa.ChunkedArray) and array.num_chunks > 1:
        # Arrow would list the levels of its chunks as they first appear.
        return join([_from_arrow(name, chunk) for chunk in array.chunks if len(chunk)])
    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    missing = _buffer(array.is_null().cast(pa.uint8()), bool) if array.null_count else None
    if types.is_dictionary(array.type):
        levels = array.dictionary.to_pylist()
        if None in levels:
            return _from_arrow(name, array.dictionary_decode())
        codes = _buffer(array.indices.cast(pa.int64()), np.int64)
        codes = codes if missing is None else np.where(missing, 0, codes)
        if is_text:
            return _text(name, codes, levels, missing)
        return _categories(name, codes, levels, missing, kind.ordered)
    if types.is_floating(kind) or types.is_decimal(kind):
        floats = _buffer(array if kind == pa.float64() else array.cast(pa.float64()), np.float64)
        if types.is_decimal(kind) and _reaches_past_floats(floats):
            return _from_objects(name, array.to_pylist())
        return _from_numpy(name, floats, missing)
    if types.is_integer(kind):
        values = _buffer(array, str(kind))
        return _from_numpy(name, values if missing is None else np.where(missing, 0, values), missing)
    if types.is_boolean(kind):
        return _from_numpy(name, _buffer(array.cast(pa.uint8()), bool), missing)
    if types.is_timestamp(kind) or types.is_date(kind):
        return _from_arrow_times(name, array, missing)
    if types.is_duration(kind):
        return _from_numpy(name, _buffer(array, f"m8[{kind.unit}]"), missing)
    if types.is_time(kind):
        return _from_arrow(name, array.cast(pa.string()))
    raise _unusable(name, kind)


def _from_arrow_times(name: str, array: Any, missing: np.ndarray | None) -> Column:
    import pyarrow as pa

    def microseconds(times: Any) -> np.ndarray:
        values = _buffer(times.cast(pa.timestamp("us"), safe=False), "M8[us]")
        return values if missing is None else np.where(missing, np.datetime64(0, "us"), values)

    column = _from_numpy(name, microseconds(array), missing)
    if not getattr(array.type, "tz", None):
        return column
    import pyarrow.compute as pc

    try:
        clocks = pc.local_timestamp(array)
    except pa.ArrowInvalid as error:
        raise LikelyError(
            f"The time zone of `{name}` is not known here ({error}). Convert it to UTC."
        ) from None
    return column._replace(utc_offsets=microseconds(clocks) - column.values)


def _buffer(array: Any, dtype: Any) -> np.ndarray:
    """A view of an Arrow array's values. Its own `to_numpy` would import pandas."""
    return np.frombuffer(array.buffers()[1], dtype, array.offset + len(array))[array.offset :]
