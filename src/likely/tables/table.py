"""A sample or a table from any library, behind one small interface."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from likely.errors import LikelyError, unknown
from likely.tables.column import EXACT_FLOATS, Column
from likely.tables.series import as_column

# What pandas calls an index with no name when it stores one as a column.
_STORED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")


class Table:
    """Named columns of equal length. A column is converted when it is first asked for.

    `table[name]` gives a column as a NumPy array, so `dict(table)` suits any data frame library.

    `row_labels` are the columns that only label the rows: those with an empty header, and a stored index.
    `numeric_names()` gives columns that are known to hold numbers without being converted.
    """

    __slots__ = (
        "_columns",
        "_fetch",
        "_folded",
        "_positions",
        "is_sample",
        "labels",
        "n_rows",
        "names",
        "numeric_names",
        "row_labels",
    )

    def __init__(
        self,
        names: Iterable[object],
        n_rows: int,
        fetch: Callable[[int], object],
        *,
        is_sample: bool = False,
        labels: Any = None,
        any_case: bool = False,
        row_labels: frozenset[str] = frozenset(),
        numeric_names: Callable[[], Collection[str]] = tuple,
    ) -> None:
        self.names = tuple(map(str, names))
        self.n_rows = n_rows
        self.is_sample = is_sample
        self.labels = labels  # the pandas index, if there is one
        self.row_labels, self.numeric_names = row_labels, numeric_names
        self._fetch = fetch
        self._columns: dict[str, Column] = {}
        self._positions = dict(zip(self.names, range(len(self.names))))
        # A file's column answers to any letter case, unless that would confuse it with another.
        self._folded: dict[str, str] = {}
        if any_case:
            counts = Counter(name.casefold() for name in self.names)
            self._folded = {name.casefold(): name for name in self.names if counts[name.casefold()] == 1}

    @property
    def variables(self) -> tuple[str, ...]:
        """The columns that a model takes unasked, as by `.`."""
        return tuple(
            name for name in self.names if name not in self.row_labels and not _STORED_INDEX.fullmatch(name)
        )

    def column(self, name: str) -> Column:
        if name not in self._columns:
            if name not in self._positions:
                self.require(name)
                return self.column(self._folded[name.casefold()])
            if len(self._positions) < len(self.names) and self.names.count(name) > 1:
                raise LikelyError(
                    f"The table has {self.names.count(name)} columns named `{name}`. Rename one."
                )
            self._columns[name] = as_column(name, self._fetch(self._positions[name]))
        return self._columns[name]

    def require(self, name: str, *, exact: bool = False) -> None:
        if name in (self._positions if exact else self):
            return
        error = unknown("column", name, self.names)
        if self.is_sample:
            raise error.advising("A sample needs no formula; a family is given as `family=`.")
        raise error

    def beside(self, name: str, values: Any) -> Column:
        """Values that the caller gave apart from the table, one for each of its rows."""
        column = as_column(name, list(values) if isinstance(values, Iterator) else values)
        if len(column.values) != self.n_rows:
            raise LikelyError(
                f"`{name}` has {len(column.values):,} values, but the data has {self.n_rows:,} rows."
            )
        refuse_other_order(name, index_of(values), self.labels)
        return column

    def take(self, positions: np.ndarray, convert: Callable[[Column], Column] = lambda same: same) -> Table:
        """These rows, as a table that answers to the same names."""
        return Table(
            self.names,
            len(positions),
            lambda i: convert(self.column(self.names[i]).take(positions)),
            is_sample=self.is_sample,
            any_case=bool(self._folded),
            row_labels=self.row_labels,
            numeric_names=self.numeric_names,
        )

    def with_values(self, values: Mapping[str, object]) -> Table:
        """With these columns added or replaced, each by an array or by one value for all rows."""
        names = tuple(dict.fromkeys((*self.names, *values)))

        def fetch(position: int) -> object:
            if (name := names[position]) not in values:
                return self.column(name)
            if isinstance(given := values[name], np.ndarray) and given.ndim:
                return given
            one = np.array([given]) if isinstance(given, np.generic) else [given]
            return as_column(name, one).take(np.zeros(self.n_rows, np.intp))

        return Table(names, self.n_rows, fetch, any_case=bool(self._folded))

    def keys(self) -> tuple[str, ...]:
        return self.names

    def __contains__(self, name: object) -> bool:
        return name in self._positions or str(name).casefold() in self._folded

    def __len__(self) -> int:
        return self.n_rows

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __getitem__(self, name: str) -> np.ndarray:
        column = self.column(name)
        if column.levels is not None:
            values = np.array([*column.levels, None], dtype=object)[column.values]
        elif column.utc_offsets is not None:
            values = np.array(column.zoned_times(), dtype=object)
        else:
            values = (column.values if column.exact is None else column.exact).copy()
        if column.missing is None:
            return values
        if column.levels is None and column.kind in ("integer", "boolean"):
            floats = values.astype(np.float64)
            values = values.astype(object) if (np.abs(floats) >= EXACT_FLOATS).any() else floats
        values[column.missing] = None
        return values

    def __repr__(self) -> str:
        return f"<Table of {self.n_rows:,} rows: {', '.join(map(repr, self.names))}>"


def from_schema(schema: Any, n_rows: int, fetch: Callable[[int], Any], row_labels: frozenset[str]) -> Table:
    """A table whose columns an Arrow schema describes."""
    import pyarrow as pa

    def numeric_names() -> set[str]:
        return {f.name for f in schema if pa.types.is_floating(f.type) or pa.types.is_integer(f.type)}

    return Table(schema.names, n_rows, fetch, row_labels=row_labels, numeric_names=numeric_names)


def stored_index(schema: Any) -> frozenset[str]:
    """The columns of an Arrow schema that were a pandas index. A plain range is stored with no column."""
    stored = (schema.pandas_metadata or {}).get("index_columns", ())
    return frozenset(name for name in stored if isinstance(name, str))


def index_of(values: Any) -> Any:
    return values.index if hasattr(values, "iloc") else None


def refuse_other_order(name: str, labels: Any, others: Any) -> None:
    """pandas pairs rows by label and we by position: refuse where the two would differ."""
    if labels is None or others is None or labels.equals(others):
        return
    if labels.isin(others).all():
        raise LikelyError(
            f"`{name}` has the index labels of the other columns in another order. Put it in the table, "
            "which pairs rows by label, or give `.to_numpy()` to pair them by position."
        )
