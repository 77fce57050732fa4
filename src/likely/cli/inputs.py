"""What a command reads, and where it works."""

from __future__ import annotations

import functools
import io
import os
import sys
from pathlib import Path
from typing import Any

import click

import likely as lk
from likely.cli.running import KEPT, taken

_EXAMPLE = "example:"
_LAYOUT = ("sep", "decimal", "sheet", "header", "encoding")


def path_of(source: str) -> str:
    return str(lk.example(source.removeprefix(_EXAMPLE))) if source.startswith(_EXAMPLE) else source


def is_saved(source: str) -> bool:
    return source.lower().endswith(".json")


def read(source: str, options: dict[str, Any]) -> Any:
    if is_saved(source):
        raise lk.LikelyError(f"`{source}` is JSON, and data is wanted here: CSV, TSV, Excel or Parquet.")
    table = lk.read(_stream(source) or path_of(source), **taken(options, (*_LAYOUT, "na", "strip")))
    if not options["where"]:
        return table
    import numpy as np

    from likely.formula.conditions import rows_where
    from likely.tables.files.layout import without_stray_words

    meta, missing = click.get_current_context().meta, options.get("missing") or "drop"
    kept = [rows_where(table, condition, missing) for condition in options["where"]]
    if not len(positions := functools.reduce(np.intersect1d, kept)):
        raise lk.LikelyError(f"The conditions of --where hold together in none of the {len(table):,} rows.")
    meta[KEPT] = positions
    return table.take(positions, functools.partial(without_stray_words, decimal=options["decimal"]))


def refuse_without_a_file(options: dict[str, Any]) -> None:
    if stray := taken(options, ("where", "strip")):
        raise click.UsageError(f"--{next(iter(stray))} goes with a file of data.")


def as_written(source: str, options: dict[str, Any]) -> Any:
    """The same table with its text left as text, for columns that are only to be copied."""
    table = lk.read(_stream(source) or path_of(source), na=[], verbatim=True, **taken(options, _LAYOUT))
    return table.take(click.get_current_context().meta[KEPT]) if options["where"] else table


def _stream(source: str) -> io.BytesIO | None:
    """The bytes of standard input or of a named pipe, which come only once. None for a file."""
    if source != "-" and not Path(source).is_fifo():
        return None
    if source == "-" and (sys.stdin is None or sys.stdin.isatty()):
        raise lk.LikelyError("`-` reads standard input, and nothing is piped in. Give the path of a file.")
    kept = click.get_current_context().meta
    if "piped" not in kept:
        kept["piped"] = sys.stdin.buffer.read() if source == "-" else Path(source).read_bytes()
    return io.BytesIO(kept["piped"])


def data_for_fitting(source: str, options: dict[str, Any]) -> object:
    """Parquet goes on as its path, so that the library can fit a large file a part at a time."""
    is_parquet = source.lower().endswith(".parquet") or os.path.isdir(source)
    return (
        source
        if is_parquet and not taken(options, ("sheet", "na", "strip", "where"))
        else read(source, options)
    )


def cluster(address: str | None) -> Any:
    """A client that is Dask's default for as long as the command runs. None without an address."""
    if address is None:
        return None
    try:
        from distributed import Client
    except ImportError:
        raise lk.LikelyError('--scheduler needs Dask: pip install "likely[dask]".') from None
    try:
        client = Client(address, set_as_default=True)
    except (OSError, ValueError) as error:
        raise lk.LikelyError(
            f"Cannot reach a Dask scheduler at `{address}` ({error}). An address is written tcp://HOST:8786."
        ) from None
    return click.get_current_context().with_resource(client)
