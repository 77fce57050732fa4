"""Tables that are read a part at a time: Dask's, and Parquet files too large for memory."""

from __future__ import annotations

import functools
import math
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeVar

from likely.arguments import PATH
from likely.errors import LikelyError
from likely.tables.sources import as_table
from likely.tables.table import Table

if TYPE_CHECKING:
    from likely.tables.files.parquet import Dataset

Done = TypeVar("Done")
# Called as `each(function, items)`: how this machine spreads work over its cores.
Mapper = Callable[[Callable[[Any], Any], Sequence[Any]], list[Any]]

# A Parquet table with more cells than this is streamed. One part holds about `_PART_CELLS` at a time.
STREAM_FROM_CELLS = 50_000_000
_PART_CELLS = 6_000_000
_KEPT_BYTES = 600e6  # without a cluster


@dataclass(frozen=True)
class _RowGroups:
    """Some row groups of a Parquet file, read in batches."""

    fragment: Any
    schema: Any
    names: tuple[str, ...]

    def __iter__(self) -> Iterator[Table]:
        import pyarrow as pa

        size = max(10_000, _PART_CELLS // len(self.names))
        options = {"batch_size": size, "batch_readahead": 0, "use_threads": False}
        try:
            for batch in self.fragment.to_batches(self.schema, list(self.names), **options):
                yield as_table(batch)
        except (OSError, pa.ArrowException) as error:
            raise LikelyError(f"`{self.fragment.path}` cannot be read as Parquet: {error}") from None


class _OnEach:
    """A function on each batch of a part. As a plain object, Dask leaves it whole."""

    def __init__(self, function: Callable[[object], object], position: int) -> None:
        self.function, self.position = function, position

    def __call__(self, part: object) -> list[object]:
        batches = part if isinstance(part, _RowGroups | list) else [as_table(part)]
        try:
            return [self.function(batch) for batch in batches]
        except LikelyError as error:
            raise error.within(f"partition {self.position + 1}") from None


def _client() -> Any:
    """The Dask client in use, if the caller has made one and it is still open."""
    if "distributed" not in sys.modules:
        return None
    try:
        client = sys.modules["distributed"].Client.current()
    except ValueError:
        return None
    return client if client.status == "running" else None


def _scheduler() -> str | None:
    """None leaves it to Dask's settings, but those can go on naming a client that has closed."""
    import dask

    is_stale = _client() is None and dask.config.get("scheduler", None) in ("dask.distributed", "distributed")
    return "threads" if is_stale else None


def _is_lost(collection: Any) -> bool:
    """Whether it was persisted by a client that has since been closed, restarted or set aside."""
    futures = sys.modules["distributed"].futures_of(collection) if "distributed" in sys.modules else []
    client = _client()
    return any(client is None or future.client is not client or future.cancelled() for future in futures)


def _require_reachable(frame: object) -> None:
    if _is_lost(frame):
        raise LikelyError(
            "The Dask table was persisted by a client that has since been closed, restarted or replaced, so "
            "its rows are gone. Make the table and the fit again, and ask for intervals while it is open."
        )


@dataclass(frozen=True)
class Parts:
    """`pieces` are Dask's delayed objects if `lazy`. `n_rows` is known in advance only for Parquet."""

    names: tuple[str, ...]
    pieces: Sequence[Any]
    lazy: bool
    n_rows: int | None = None
    frame: Any = None  # the Dask DataFrame, if it came as one
    dataset: Dataset | None = None  # the Parquet files, if it came as a path
    origin: Parts | None = None  # for results that are kept, the parts that they were made from

    @property
    def row_labels(self) -> frozenset[str]:
        return frozenset() if self.dataset is None else self.dataset.row_labels

    @property
    def header(self) -> Table:
        """The columns' names, with no rows."""
        return Table(self.names, 0, lambda _: [], row_labels=self.row_labels)

    def select(self, names: Sequence[str]) -> Parts:
        """Read only these columns."""
        if self.frame is not None:
            labels = dict(zip(self.names, self.frame.columns))
            return replace(self, pieces=self.frame[[labels[name] for name in names]].to_delayed())
        assert self.dataset is not None
        self.dataset.require_readable(names)
        pieces = [replace(piece, names=tuple(names)) for piece in self.pieces]
        if _client() is None:
            return replace(self, pieces=pieces)
        from dask import delayed

        return replace(
            self, pieces=[delayed(functools.partial(list, piece))() for piece in pieces], lazy=True
        )

    def _delayed(self, function: Callable[[object], object]) -> list[object]:
        from dask import delayed

        return [delayed(_OnEach(function, i), traverse=False)(piece) for i, piece in enumerate(self.pieces)]

    def _each(self, function: Callable[[object], Done], here: Mapper) -> Sequence[list[Done]]:
        if self.dataset is not None and self.origin is None:
            self.dataset.stamps.require_unchanged()
        if not self.lazy:
            return here(lambda i: _OnEach(function, i)(self.pieces[i]), range(len(self.pieces)))
        import dask

        if self.origin is not None and _is_lost(self.pieces[0]):
            return self.origin._each(function, here)
        if self.origin is None:
            _require_reachable(self.frame)
        return dask.compute(*self._delayed(function), scheduler=_scheduler())

    def map(self, function: Callable[[Any], Done], here: Mapper) -> list[Done]:
        """One pass: `function` of each batch where it lies, in the table's order."""
        return [done for part in self._each(function, here) for done in part]

    def has_room(self, size: float) -> bool:
        """Whether this many bytes can stay in memory between passes."""
        if not self.lazy or (client := _client()) is None:
            return size <= _KEPT_BYTES
        workers = client.scheduler_info(n_workers=-1)["workers"].values()
        return size <= 0.4 * sum(worker["memory_limit"] or math.inf for worker in workers)

    def keep(self, function: Callable[[Any], object], here: Mapper) -> Parts:
        """The results of `function` as new parts. If a worker dies, Dask makes its share again.

        If the cluster goes, passes get the old parts, so their functions must take those as well.
        """
        if not self.lazy:
            return replace(self, pieces=self._each(function, here), origin=self)
        import dask

        return replace(
            self, pieces=dask.persist(*self._delayed(function), scheduler=_scheduler()), origin=self
        )


def as_parts(data: Any) -> Parts | None:
    """The parts of a Dask table, or of a Parquet path that is large; otherwise None."""
    if type(data).__module__.startswith(("dask.dataframe", "dask_expr")):
        _require_reachable(data)
        frame = data.to_frame(name=data.name or "y") if data.ndim == 1 else data
        return Parts(tuple(map(str, frame.columns)), (), True, frame=frame)
    if not isinstance(data, str | os.PathLike):
        return None
    path = PATH.checked("path", data)
    if not (os.path.isdir(path) or (path.lower().endswith(".parquet") and os.path.isfile(path))):
        return None
    from likely.tables.files.parquet import open_dataset

    dataset = open_dataset(path, f"`{path}`")
    schema, n_rows = dataset.arrow.schema, dataset.n_rows
    names = tuple(schema.names)
    if n_rows * len(names) <= STREAM_FROM_CELLS:
        return None
    pieces = [
        _RowGroups(fragment.subset(row_group_ids=ids), schema, names)
        for fragment in dataset.arrow.get_fragments()
        for ids in _runs([group.num_rows for group in fragment.row_groups], _PART_CELLS // len(names))
    ]
    return Parts(names, pieces, False, n_rows, dataset=dataset)


def _runs(sizes: list[int], least: int) -> Iterator[list[int]]:
    """Neighbouring row groups, joined until they have `least` rows."""
    run, total = [], 0
    for position, size in enumerate(sizes):
        run.append(position)
        total += size
        if total >= least or position == len(sizes) - 1:
            yield run
            run, total = [], 0
