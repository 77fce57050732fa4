"""Columns from Arrow arrays, the form that files and most libraries of data frames can give."""

from __future__ import annotations

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike

from likely.errors import LikelyError
from likely.tables.column import Column, join, reaches_past_floats
from likely.tables.values import category_column, from_numpy, from_objects, text_column, unusable


def from_arrow(name: str, array: pa.Array | pa.ChunkedArray) -> Column:
    kind, types = array.type, pa.types
    is_text = types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind)
    if array.null_count == len(array):
        return from_numpy(name, np.full(len(array), np.nan))
    if is_text:
        array = (array.cast(pa.large_string()) if types.is_string_view(kind) else array).dictionary_encode()
    if types.is_dictionary(kind) and isinstance(array, pa.ChunkedArray) and array.num_chunks > 1:
        # Arrow would list the levels of its chunks as they first appear.
        return join([from_arrow(name, chunk) for chunk in array.chunks if len(chunk)])
    if isinstance(array, pa.ChunkedArray):
        array = array.chunk(0) if array.num_chunks == 1 else array.combine_chunks()
    missing = _buffer(array.is_null().cast(pa.uint8()), bool) if array.null_count else None
    if types.is_dictionary(array.type):
        levels = array.dictionary.to_pylist()
        if None in levels:
            return from_arrow(name, array.dictionary_decode())
        codes = _buffer(array.indices.cast(pa.int64()), np.int64)
        codes = codes if missing is None else np.where(missing, 0, codes)
        if is_text:
            return text_column(name, codes, levels, missing)
        return category_column(name, codes, levels, missing, kind.ordered)
    if types.is_floating(kind) or types.is_decimal(kind):
        floats = _buffer(array if kind == pa.float64() else array.cast(pa.float64()), np.float64)
        if types.is_decimal(kind) and reaches_past_floats(floats):
            return from_objects(name, array.to_pylist())
        return from_numpy(name, floats, missing)
    if types.is_integer(kind):
        values = _buffer(array, str(kind))
        return from_numpy(name, values if missing is None else np.where(missing, 0, values), missing)
    if types.is_boolean(kind):
        return from_numpy(name, _buffer(array.cast(pa.uint8()), bool), missing)
    if types.is_timestamp(kind) or types.is_date(kind):
        return _from_arrow_times(name, array, missing)
    if types.is_duration(kind):
        return from_numpy(name, _buffer(array, f"m8[{kind.unit}]"), missing)
    if types.is_time(kind):
        return from_arrow(name, array.cast(pa.string()))
    raise unusable(name, kind)


def _from_arrow_times(name: str, array: pa.Array | pa.ChunkedArray, missing: np.ndarray | None) -> Column:
    def microseconds(times: pa.Array) -> np.ndarray:
        values = _buffer(times.cast(pa.timestamp("us"), safe=False), "M8[us]")
        return values if missing is None else np.where(missing, np.datetime64(0, "us"), values)

    column = from_numpy(name, microseconds(array), missing)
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


def _buffer(array: pa.Array | pa.ChunkedArray, dtype: DTypeLike) -> np.ndarray:
    """A view of an Arrow array's values. Its own `to_numpy` would import pandas."""
    return np.frombuffer(array.buffers()[1], dtype, array.offset + len(array))[array.offset :]
