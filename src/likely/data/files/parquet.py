"""Parquet files. Only the columns that a model uses are read."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

import pyarrow as pa

from likely.data.table import Table
from likely.errors import LikelyError


def read_file(source: Any, label: str) -> Table:
    import pyarrow.parquet as pq

    file = _attempt(label, pq.ParquetFile, source)
    names = file.schema_arrow.names
    return Table(names, file.metadata.num_rows, lambda i: _attempt(label, file.read, [names[i]])[names[i]])


def read_folder(path: str, label: str) -> Table:
    dataset = open_dataset(path, label)
    names = dataset.schema.names
    return Table(names, dataset.count_rows(), lambda i: _attempt(label, dataset.to_table, [names[i]])[0])


def open_dataset(path: str, label: str) -> Any:
    """A file or a folder. Folders named `key=value` add the column `key`."""
    import pyarrow.dataset as ds

    found = _attempt(label, ds.dataset, os.path.abspath(path), format="parquet", partitioning="hive")
    if not found.files:
        raise LikelyError(f"{label} is a folder with no Parquet files in it. Give the path of a file.")
    # By default the first file's columns and types would stand for all.
    schemas = [
        found.schema,
        *_attempt(label, lambda: [part.physical_schema for part in found.get_fragments()]),
    ]
    return found.replace_schema(_attempt(label, pa.unify_schemas, schemas, promote_options="permissive"))


def _attempt(label: str, read: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    try:
        return read(*arguments, **options)
    except (OSError, pa.ArrowException) as error:
        raise LikelyError(f"{label} cannot be read as Parquet: {error}") from None
