"""Parquet files. Only the columns that a model uses are read, and no file is left open."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from likely.errors import LikelyError
from likely.tables.files.cells import Spelling, interpret
from likely.tables.table import Table, from_schema, stored_index

# A file up to this size is copied at once, so that its table outlives it.
_COPIED_BYTES = 1 << 25
_KEYS = Spelling(".", frozenset(["__HIVE_DEFAULT_PARTITION__"]))


@dataclass(frozen=True)
class Stamps:
    """Each file's size and time of writing. Columns are read later, and must come from the same rows."""

    files: Mapping[str, tuple[int, int] | None]

    @classmethod
    def of(cls, paths: Iterable[str]) -> Stamps:
        return cls({path: _stamp(path) for path in paths})

    def require_unchanged(self) -> None:
        for path, stamp in self.files.items():
            if _stamp(path) != stamp:
                raise LikelyError(
                    f"`{path}` has changed or gone since it was first read. Read or fit it again."
                )


def _stamp(path: str) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


@dataclass(frozen=True)
class Dataset:
    """Files in the order of their rows. `conflicts` has the refusal of each column with no one type."""

    arrow: Any
    n_rows: int
    stamps: Stamps
    row_labels: frozenset[str]
    conflicts: Mapping[str, str]

    def require_readable(self, names: Iterable[str]) -> None:
        self.stamps.require_unchanged()
        for name in names:
            if name in self.conflicts:
                raise LikelyError(self.conflicts[name])


def read_bytes(content: bytes, label: str) -> Table:
    import pyarrow.parquet as pq

    file = _attempt(label, pq.ParquetFile, pa.BufferReader(content))
    schema = file.schema_arrow

    def fetch(i: int) -> object:
        return _attempt(label, file.read, [schema.names[i]])[schema.names[i]]

    return from_schema(schema, file.metadata.num_rows, fetch, stored_index(schema))


def read_path(path: str, label: str) -> Table:
    if not os.path.isdir(path) and os.path.getsize(path) <= _COPIED_BYTES:
        return read_bytes(Path(path).read_bytes(), label)
    dataset = open_dataset(path, label)
    schema = dataset.arrow.schema

    def fetch(i: int) -> object:
        dataset.require_readable([schema.names[i]])
        return _attempt(label, dataset.arrow.to_table, [schema.names[i]])[0]

    return from_schema(schema, dataset.n_rows, fetch, dataset.row_labels)


def open_dataset(path: str, label: str) -> Dataset:
    """A file or a folder. Folders named `key=value` add the column `key`."""
    import pyarrow.dataset as ds

    root = os.path.abspath(path)
    # With a schema, Arrow only lists the files. It would let the first file's columns stand for all.
    listing = _attempt(label, ds.dataset, root, pa.schema([]), format="parquet")
    if not listing.files:
        raise LikelyError(f"{label} is a folder with no Parquet files in it. Give the path of a file.")
    paths = _in_order(listing.files)
    by_path = {fragment.path: fragment for fragment in listing.get_fragments()}
    fragments = [by_path[file] for file in paths]
    runs = _attempt(label, _by_schema, fragments)
    fields, conflicts = _attempt(label, _common_fields, runs, label)
    for key, values in _folder_keys(root, paths).items():
        # Polars also keeps the key in the files, where it has its true type.
        if key not in fields:
            fields[key] = pa.field(key, values.type)
            fragments = list(map(_with_key, fragments, itertools.repeat(key), values))
    arrow = ds.FileSystemDataset(fragments, pa.schema(fields.values()), listing.format, listing.filesystem)
    row_labels = frozenset().union(*(stored_index(schema) for schema, _ in runs))
    return Dataset(arrow, _attempt(label, arrow.count_rows), Stamps.of(paths), row_labels, conflicts)


def _with_key(fragment: Any, key: str, value: Any) -> object:
    import pyarrow.dataset as ds

    if not value.is_valid:
        return fragment
    known = fragment.partition_expression & (ds.field(key) == value)
    return fragment.format.make_fragment(fragment.path, fragment.filesystem, known)


def _in_order(paths: Sequence[str]) -> list[str]:
    """As their writers numbered them: part.2 before part.10. Polars counts in eight hexadecimal digits."""
    is_hexadecimal = all(re.fullmatch(r"[0-9a-f]{8}", Path(path).stem) for path in paths)

    def by_numbers(text: str) -> list[tuple[str, int]]:
        return [(word, int(digits or -1)) for word, digits in re.findall(r"(\D*)(\d*)", text)]

    def place(path: str) -> list[list[tuple[str, int]]]:
        *folders, name = Path(path).parts
        return [*map(by_numbers, folders), [(name, 0)] if is_hexadecimal else by_numbers(Path(name).stem)]

    return sorted(sorted(paths), key=place)


def _folder_keys(root: str, paths: Sequence[str]) -> dict[str, Any]:
    """For each key in the folders' names, an Arrow array of its value for each file."""
    found = []
    for path in paths:
        folders = [name.partition("=") for name in Path(path).relative_to(root).parts[:-1]]
        found.append({unquote(key): unquote(value) for key, equals, value in folders if equals})
    keys = {}
    for key in dict.fromkeys(key for pairs in found for key in pairs):
        texts = [None if pairs.get(key, "") in _KEYS.missing else pairs[key] for pairs in found]
        values = interpret(key, list(texts), _KEYS)
        too_long = any(isinstance(value, int) and abs(value) >= 2**63 for value in values)
        keys[key] = pa.array(texts if too_long or len(set(values)) < len(set(texts)) else values)
    return keys


def _by_schema(fragments: Sequence[Any]) -> list[tuple[object, list[object]]]:
    """Neighbouring files with the same columns and types. There is mostly one such run."""
    runs = itertools.groupby(fragments, lambda fragment: fragment.physical_schema)
    return [(schema, list(run)) for schema, run in runs]


def _common_fields(
    runs: Sequence[tuple[Any, list[object]]], label: str
) -> tuple[dict[str, object], dict[str, str]]:
    """For each column, a type that holds its values in all files, or else the reason that there is none."""
    # By column and type, the files that have it so.
    holders: dict[str, dict[Hashable, list[Any]]] = {}
    for schema, run in runs:
        for name, kind in zip(schema.names, schema.types):
            holders.setdefault(name, {}).setdefault(kind, []).extend(run)
    fields, conflicts = {}, {}
    for name, files in holders.items():
        common = _common_type(list(files))
        if common is None:
            # A part with no values in a column often has an arbitrary type for it.
            filled = [kind for kind in files if any(_has_values(file, name) for file in files[kind])]
            common = _common_type([*map(_plain, filled), pa.null()])
            if common is None:
                kinds = ", but ".join(f"{kind} in `{Path(files[kind][0].path).name}`" for kind in filled)
                conflicts[name] = f"In {label}, `{name}` is {kinds}. Give it one type in all files."
        fields[name] = pa.field(name, common or pa.null())
    return fields, conflicts


def _has_values(fragment: Any, name: str) -> bool:
    column = fragment.to_table(columns=[name])[0]
    return bool(column.null_count < len(column))


def _common_type(kinds: Sequence[object]) -> object:
    if len(kinds) == 1:
        return kinds[0]
    try:
        return pa.unify_schemas([pa.schema([("", kind)]) for kind in kinds], promote_options="permissive")[
            0
        ].type
    except pa.ArrowException:
        return None


def _plain(kind: Any) -> object:
    """The type that Arrow can cast this one to, and can join with more others."""
    if pa.types.is_dictionary(kind):
        return kind.value_type
    if pa.types.is_date(kind):
        return pa.timestamp("us")
    if pa.types.is_timestamp(kind) and kind.tz:
        return pa.timestamp(kind.unit, "UTC")
    return pa.int8() if pa.types.is_boolean(kind) else kind


def _attempt(label: str, read: Callable[..., object], *arguments: object, **options: str) -> Any:
    try:
        return read(*arguments, **options)
    except (OSError, pa.ArrowException) as error:
        raise LikelyError(f"{label} cannot be read as Parquet: {error}") from None
