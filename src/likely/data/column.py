"""One column of a table, in a form that is the same whichever library held it."""

from __future__ import annotations

import datetime
import numbers
import sys
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, Literal, NamedTuple

import numpy as np

from likely.errors import LikelyError

Kind = Literal["float", "integer", "boolean", "date", "duration", "text", "category", "ordered"]
_KINDS: dict[str, Kind] = {"i": "integer", "u": "integer", "b": "boolean", "M": "date", "m": "duration"}


class Column(NamedTuple):
    """Values of their own NumPy type, or positions in `levels` for text and categories.

    Integers stay integers, because long identifiers would merge as floats. `missing` is None when
    nothing is; where it is true, `values` means nothing.
    """

    name: str
    kind: Kind
    values: np.ndarray
    missing: np.ndarray | None = None
    levels: tuple[Any, ...] | None = None
    infinite: bool = False

    def take(self, positions: np.ndarray) -> Column:
        missing = None if self.missing is None else _if_any(self.missing[positions])
        return self._replace(values=self.values[positions], missing=missing)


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
        return _from_objects(name, np.strings.decode(values, "utf-8").tolist())
    if letter not in _KINDS:
        raise _unusable(name, values.dtype)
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
        return _from_numpy(name, np.array(items, dtype=np.float64))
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
        local = [item.replace(tzinfo=None) if isinstance(item, datetime.datetime) else item for item in items]
        return _from_numpy(name, np.array(local, dtype="M8[us]"), missing)
    if all_are(numbers.Integral) and (whole := np.array(items)).dtype.kind in "iu":
        return _from_numpy(name, whole, missing)
    if all_are(numbers.Real, Decimal, np.bool_):
        return _from_numpy(name, np.array(items, dtype=np.float64), missing)
    texts = items if types == {str} else list(map(str, items))
    position = {text: code for code, text in enumerate(dict.fromkeys(texts))}
    codes = np.fromiter(map(position.__getitem__, texts), np.intp, len(texts))
    return _text(name, codes, list(position), missing)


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

    if series.dtype.is_float():
        return _from_numpy(name, series.to_numpy())
    if series.dtype == pl.Object:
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
        array = array if kind == pa.float64() else array.cast(pa.float64())
        return _from_numpy(name, _buffer(array, np.float64), missing)
    if types.is_integer(kind):
        values = _buffer(array, str(kind))
        return _from_numpy(name, values if missing is None else np.where(missing, 0, values), missing)
    if types.is_boolean(kind):
        return _from_numpy(name, _buffer(array.cast(pa.uint8()), bool), missing)
    if types.is_timestamp(kind) or types.is_date(kind):
        if getattr(kind, "tz", None):
            import pyarrow.compute as pc

            array = pc.local_timestamp(array)
        return _from_numpy(name, _buffer(array.cast(pa.timestamp("us"), safe=False), "M8[us]"), missing)
    if types.is_duration(kind):
        return _from_numpy(name, _buffer(array, f"m8[{kind.unit}]"), missing)
    if types.is_time(kind):
        return _from_arrow(name, array.cast(pa.string()))
    raise _unusable(name, kind)


def _buffer(array: Any, dtype: Any) -> np.ndarray:
    """A view of an Arrow array's values. Its own `to_numpy` would import pandas."""
    return np.frombuffer(array.buffers()[1], dtype, array.offset + len(array))[array.offset :]
