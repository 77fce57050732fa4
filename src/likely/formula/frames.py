"""Working with the rows of a finished `Frame`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from likely.errors import LikelyError
from likely.formula.design import columns_of
from likely.formula.frame import Design, Frame, Grouping, Indicators
from likely.tables.selection import distinct
from likely.tables.sources import as_table
from likely.tables.wording import counted, row_name


def take(frame: Frame, positions: object) -> Frame:
    """The rows at `positions`, which may repeat. Levels and design columns stay as they are."""
    index = np.asarray(positions, dtype=np.intp)

    def pick(values: np.ndarray | None) -> Any:
        return None if values is None else values[index]

    def pick_end(values: np.ndarray | None) -> np.ndarray | None:
        picked = pick(values)
        return None if picked is None or np.isnan(picked).all() else picked

    def pick_design(design: Design) -> Design:
        blocks = tuple(
            Indicators(pick(b.codes), b.count, pick(b.values)) if isinstance(b, Indicators) else pick(b)
            for b in design.blocks
        )
        return replace(design, blocks=blocks, offset=pick(design.offset))

    def pick_groups(groups: Grouping) -> Grouping:
        return replace(groups, codes=pick(groups.codes))

    y = frame.response
    return replace(
        frame,
        n_rows=len(index),
        response=y and replace(y, values=pick(y.values), lower=pick_end(y.lower), upper=pick_end(y.upper)),
        designs={key: pick_design(design) for key, design in frame.designs.items()},
        columns={name: pick(values) for name, values in frame.columns.items()},
        weights=pick(frame.weights),
        precision=pick(frame.precision),
        random={name: pick(codes) for name, codes in frame.random.items()},
        slopes={name: pick(values) for name, values in frame.slopes.items()},
        groupings={name: pick_groups(groups) for name, groups in frame.groupings.items()},
        kept=index if frame.kept is None else frame.kept[index],
    )


def dense(design: Design, n_rows: int) -> np.ndarray:
    """The design as a new matrix of rows x columns, the intercept included, stored column by column."""
    matrix = np.ones((n_rows, len(design.names)), order="F")
    columns = (column for block in design.blocks for column in columns_of(block))
    for j, column in enumerate(columns, design.intercept):
        matrix[:, j] = column
    return matrix


def describe_row(frame: Frame, i: int) -> str:
    """The frame's i-th row as "row 17": its place in the user's table, counting from 1."""
    return row_name(frame.kept, i)


def grouping(data: object, name_or_array: object, frame: Frame) -> Grouping:
    """A further column of the table that gave `frame`, or one value for each of its rows, as groups."""
    table = as_table(data)
    if isinstance(name_or_array, str):
        column = table.column(name_or_array)
    else:
        column = table.beside("cluster", name_or_array)
    if frame.kept is not None:
        column = column.take(frame.kept)
    if column.missing is not None:
        raise LikelyError(
            f"`{column.name}` has {counted(int(column.missing.sum()), 'missing value')}, first in "
            f"{describe_row(frame, int(column.missing.argmax()))}. Every fitted row needs a group."
        )
    return Grouping(column.name, *distinct(column))
