"""Whatever a user gives as data, as a `Table`."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Hashable, Iterator, Mapping, Sequence, ValuesView
from typing import Any

import numpy as np

from likely.errors import LikelyError
from likely.tables.column import Column
from likely.tables.table import Table, from_schema, index_of, refuse_other_order, stored_index


def as_table(data: Any) -> Table:
    """A sample, a table from any supported library, or the path of a file, as a `Table`."""
    if isinstance(data, Table):
        return data
    if isinstance(data, np.ndarray):
        return _from_array(data)
    if isinstance(data, str | os.PathLike | io.IOBase) or hasattr(data, "readinto"):
        from likely.tables.files import read_table

        return read_table(data)
    if isinstance(data, Mapping):
        return _from_mapping(data)
    if type(data).__module__.startswith("dask"):
        raise LikelyError(
            "Only `fit` and `rank` work on a Dask table where it lies. Bring it here with `.compute()`."
        )
    if not isinstance(data, list | tuple) and (table := _from_library(data)) is not None:
        return table
    if isinstance(data, Sequence | Iterator | ValuesView) and not isinstance(data, bytes):
        return _from_list(data if isinstance(data, list | tuple) else list(data))
    if hasattr(data, "__array__") and not hasattr(data, "columns"):
        return _from_array(np.asarray(data))
    raise LikelyError(
        f"The data is of type {type(data).__name__}. Give a sample (a list, an array or a Series), a table "
        "(pandas, Polars, PyArrow or a dict of columns) or the path of a file."
    )


def _from_library(data: Any) -> Table | None:
    if (arrow := sys.modules.get("pyarrow")) and isinstance(data, arrow.Table | arrow.RecordBatch):
        return from_schema(data.schema, data.num_rows, data.column, stored_index(data.schema))
    if (pandas := sys.modules.get("pandas")) and isinstance(data, pandas.DataFrame):
        return _from_pandas(data)
    import narwhals as nw

    frame = nw.from_native(data, allow_series=True, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        # Once, for all columns: a lazy query need not give its rows in the same order twice.
        frame = frame.collect()
    if isinstance(frame, nw.DataFrame):
        names = frame.columns
        return Table(
            names,
            len(frame),
            lambda i: frame.get_column(names[i]).to_native(),
            labels=nw.maybe_get_index(frame),
            numeric_names=lambda: {str(name) for name, dtype in frame.schema.items() if dtype.is_numeric()},
        )
    is_series = isinstance(frame, nw.Series) or type(data).__module__.partition(".")[0] in (
        "pandas",
        "pyarrow",
    )
    return _sample(data, getattr(data, "name", None)) if is_series and hasattr(data, "__len__") else None


def _from_pandas(frame: Any) -> Table:
    """Its names may repeat, which narwhals refuses, although it matters only if such a column is used."""
    names = frame.columns.tolist()
    return Table(
        names,
        len(frame),
        lambda i: frame[names[i]] if frame.columns.is_unique else frame.iloc[:, i],
        labels=frame.index,
        numeric_names=lambda: {str(name) for name, dtype in zip(names, frame.dtypes) if dtype.kind in "iuf"},
    )


def _sample(values: Any, name: object = None) -> Table:
    name = "y" if name is None or name == "" else name
    return Table((name,), len(values), lambda _: values, is_sample=True, labels=index_of(values))


def _from_array(array: np.ndarray) -> Table:
    if array.ndim == 1:
        fields = array.dtype.names
        return Table(fields, len(array), lambda i: array[fields[i]]) if fields else _sample(array)
    if array.ndim != 2:
        raise LikelyError(
            f"The data has shape {array.shape}. A sample is a list of values, or one row for each vector."
        )
    if isinstance(array, np.matrix):
        array = np.asarray(array)
    if array.shape[1] == 1:
        return _sample(array[:, 0])
    # One look at all values is quicker than one down each column, as those are strided.
    is_clean = type(array) is np.ndarray and array.dtype == np.float64 and np.isfinite(array).all()

    def column(i: int) -> object:
        return Column(str(i + 1), "float", array[:, i]) if is_clean else array[:, i]

    return Table(range(1, array.shape[1] + 1), len(array), column, is_sample=True)


def _from_list(items: Sequence[Any]) -> Table:
    if items and isinstance(items[0], Mapping) and all(isinstance(row, Mapping) for row in items):
        names = list(dict.fromkeys(name for row in items for name in row))
        return Table(names, len(items), lambda i: [row.get(names[i]) for row in items])
    if not items or _is_scalar(items[0]):
        return _sample(items)
    width = len(items[0])
    for i, row in enumerate(items):
        if _is_scalar(row) or len(row) != width:
            raise LikelyError(f"Row {i + 1} of the sample does not have {width} values, as the first has.")
    return _from_array(np.array(items, dtype=object))


def _is_scalar(value: object) -> bool:
    return isinstance(value, str | bytes) or not hasattr(value, "__len__") or getattr(value, "ndim", 1) == 0


def _from_mapping(data: Mapping[Hashable, Any]) -> Table:
    """A single value stands for a column that repeats it."""
    names = list(data)
    values = [list(value) if isinstance(value, Iterator | ValuesView) else value for value in data.values()]
    lengths = {name: len(value) for name, value in zip(names, values) if not _is_scalar(value)}
    first, n_rows = next(iter(lengths.items()), (None, int(bool(names))))
    for name, length in lengths.items():
        if length != n_rows:
            raise LikelyError(
                f"Columns must be of one length, but `{first}` has {n_rows:,} values and `{name}` {length:,}."
            )
    labels = next((index for index in map(index_of, values) if index is not None), None)

    def fetch(i: int) -> Any:
        refuse_other_order(str(names[i]), index_of(values[i]), labels)
        return values[i] if names[i] in lengths else np.full(n_rows, values[i])

    return Table(names, n_rows, fetch, labels=labels)
