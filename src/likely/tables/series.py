"""Any collection of values as a column. narwhals speaks to the libraries of data frames."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import numpy as np

from likely.errors import LikelyError
from likely.tables.column import Column, if_any
from likely.tables.levels import recode
from likely.tables.values import category_column, from_numpy, from_objects, text_column, unusable

if TYPE_CHECKING:
    import narwhals as nw
    import pandas as pd


def as_column(name: str, values: object) -> Column:
    """Float64 data is not copied."""
    if isinstance(values, Column):
        return values
    if isinstance(values, np.ma.MaskedArray):
        if values.dtype.kind in "OUST":
            return from_objects(name, values.tolist())
        return from_numpy(name, np.asarray(values.data), np.ma.getmaskarray(values))
    if isinstance(values, np.ndarray):
        return from_numpy(name, np.asarray(values))
    if isinstance(values, list | tuple):
        return from_objects(name, values)
    return _from_library(name, values)


def _from_library(name: str, values: object) -> Column:
    if (arrow := sys.modules.get("pyarrow")) and isinstance(values, arrow.Array | arrow.ChunkedArray):
        from likely.tables.arrow import from_arrow

        return from_arrow(name, values)
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(values, pandas.Index | pandas.api.extensions.ExtensionArray):
        values = pandas.Series(values)
    if pandas and isinstance(values, pandas.Series) and (column := _held_by_numpy(name, values)):
        return column
    import narwhals as nw

    wrapped = nw.from_native(values, allow_series=True, pass_through=True)
    if isinstance(wrapped, nw.DataFrame | nw.LazyFrame):
        raise LikelyError(f"`{name}` is a {type(values).__name__}; a column needs one value in each row.")
    return (
        _from_series(name, wrapped)
        if isinstance(wrapped, nw.Series)
        else from_numpy(name, np.asarray(values))
    )


def _held_by_numpy(name: str, series: pd.Series) -> Column | None:
    """pandas can hold any objects, as values or as categories, and Arrow cannot."""
    dtype = series.dtype
    if isinstance(dtype, sys.modules["pandas"].CategoricalDtype):
        codes = series.array.codes
        return category_column(
            name, np.maximum(codes, 0), dtype.categories.tolist(), if_any(codes < 0), bool(dtype.ordered)
        )
    if not isinstance(dtype, np.dtype):
        return None
    if dtype.kind == "O" and sys.modules["pandas"].api.types.infer_dtype(series) == "string":
        codes, levels = series.factorize()
        if len(levels):
            return text_column(name, np.maximum(codes, 0), list(map(str, levels)), if_any(codes < 0))
    return from_numpy(name, np.asarray(series.values))


def _from_series(name: str, series: nw.Series[Any]) -> Column:
    import narwhals as nw

    from likely.tables.arrow import from_arrow

    dtype = series.dtype
    if dtype.is_nested():
        raise unusable(name, dtype)
    # Arrow has no integers of 128 bits.
    if dtype in (nw.Object, nw.Unknown, nw.Int128, nw.UInt128):
        return from_objects(name, series.to_list())
    if dtype == nw.Categorical and series.implementation.is_polars():
        # Polars sorts these as text; the order of their codes is an accident of the process.
        return from_arrow(name, series.cast(nw.String).to_arrow())._replace(kind="category")
    column = from_arrow(name, series.to_arrow())
    if isinstance(dtype, nw.Enum) and column.levels is not None:
        levels = tuple(dtype.categories)
        return column._replace(
            kind="ordered", values=recode(column.values, column.levels, levels), levels=levels
        )
    return column
