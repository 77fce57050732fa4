"""The rows of one data set, or of a batch of equally long ones, as a model's kernels read them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ..data.frame import Frame, Response
from ..errors import LikelyError
from ..families.parts import Support
from ..kernels import evaluate
from ..optimize import pick
from .matrix import Matrix
from .model import Model
from .rare_levels import RareRows, rare_rows

# Each kind of censored row has its own columns, which are NaN in all other rows, as "y" is in these.
CENSORED = ("above", "below", "from", "to")
# The ends as the user gave them, whatever the family's support. Only the fingerprint reads them.
STATED = ("stated lower", "stated upper")


@dataclass(frozen=True)
class Rows:
    """`columns` holds kernel inputs by symbol, each of shape (sets or 1, length).

    "y" is the response ("y[j]" for vectors) and "weight" the weight, if there is one. A censored row says
    Y > "above", Y <= "below", or "from" < Y <= "to". `groups` codes the random intercept's levels.
    """

    sets: int
    length: int
    columns: Mapping[str, np.ndarray]
    matrices: Mapping[str, Matrix] = field(default_factory=dict)
    groups: np.ndarray | None = None
    rare: RareRows | None = None

    @classmethod
    def of(cls, model: Model, frame: Frame) -> Rows:
        """Copies: a fit must not change when its caller later edits the table."""
        columns = {f"column:{name}": values for name, values in frame.columns.items()}
        columns |= {f"offset:{key}": d.offset for key, d in frame.designs.items() if d.offset is not None}
        columns |= _arrays_given(model, frame)
        if frame.weights is not None:
            columns["weight"] = frame.weights
        if frame.response is not None:
            columns |= response_columns(frame.response, model.family.support)
        matrices = {}
        for slot in model.slots:
            if slot.by_row and slot.parameter and slot.design and slot.design not in matrices:
                design = frame.designs[slot.design]
                intercept = design.intercept and not slot.parameter.no_intercept
                matrices[slot.design] = Matrix.of(design, frame.n_rows, intercept)
        copies = {name: np.array(values, np.float64, ndmin=2) for name, values in columns.items()}
        groups = None if frame.random is None else frame.random.codes[None]
        rare = None if frame.response is None else rare_rows(frame.designs.values(), frame.n_rows)
        return cls(1, frame.n_rows, copies, matrices, groups, rare)

    @property
    def weights(self) -> np.ndarray | None:
        return self.columns.get("weight")

    @property
    def censored(self) -> bool:
        return any(name in self.columns for name in CENSORED)

    def total(self, values: Any = 1.0) -> np.ndarray:
        """The weighted sum over each set's rows."""
        if self.weights is None and np.ndim(values) == 0:
            return np.array([float(values) * self.length])
        weighted = values if self.weights is None else self.weights * values
        return weighted.sum(axis=1)

    def typical_values(self) -> np.ndarray:
        """The response with a stand-in for each censored value: its end, or its interval's middle."""
        columns = self.columns
        if "y" not in columns:
            return np.stack(
                np.broadcast_arrays(*(v for name, v in columns.items() if name.startswith("y["))), axis=2
            )
        y = columns["y"]
        if self.censored:
            middle = [0.5 * (columns["from"] + columns["to"])] if "to" in columns else []
            for stand_in in middle + [columns[end] for end in ("above", "below") if end in columns]:
                y = np.where(np.isnan(y), stand_in, y)
            y = np.where(np.isnan(y), np.nan_to_num(np.fmax.reduce(y, axis=1, keepdims=True), nan=0.5), y)
        return y

    def trials(self, model: Model) -> Any:
        """How many observations each row is, before its weight."""
        return 1.0 if model.family.trials is None else self.known(model)[model.family.trials]

    def at(self, positions: np.ndarray | slice) -> Rows:
        """The same rows of every set."""
        columns = {
            name: values[:, positions] if isinstance(positions, slice) else values.take(positions, axis=1)
            for name, values in self.columns.items()
        }
        matrices = {key: matrix.block(slice(None), positions) for key, matrix in self.matrices.items()}
        length = len(range(self.length)[positions] if isinstance(positions, slice) else positions)
        return Rows(
            self.sets, length, columns, matrices, None if self.groups is None else self.groups[:, positions]
        )

    def take(self, sets: np.ndarray) -> Rows:
        columns = {name: pick(values, sets) for name, values in self.columns.items()}
        matrices = {
            key: replace(matrix.block(sets, slice(None)), mixing=pick(matrix.mixing, sets))
            for key, matrix in self.matrices.items()
        }
        return Rows(
            len(sets),
            self.length,
            columns,
            matrices,
            None if self.groups is None else pick(self.groups, sets),
        )

    def gather(self, positions: np.ndarray, real: np.ndarray | None = None, centre: bool = True) -> Rows:
        """From a single set, one set for each row of `positions`. Those that are not `real` are padding."""
        columns = {name: values[0][positions] for name, values in self.columns.items()}
        if real is not None and not real.all():
            columns["weight"] = real * columns.get("weight", 1.0)
        matrices = {key: matrix.gather(positions, centre) for key, matrix in self.matrices.items()}
        groups = None if self.groups is None else self.groups[0][positions]
        return Rows(len(positions), positions.shape[1], columns, matrices, groups)

    def with_columns(self, sets: int, **columns: np.ndarray) -> Rows:
        return replace(self, sets=sets, columns={**self.columns, **columns})

    def tallied(self) -> Rows:
        """A long sample of counts as its distinct values with weights; any other rows as they are."""
        if self.sets > 1 or self.length < 500 or self.matrices or self.columns.keys() - {"y", "weight"}:
            return self
        y = self.columns["y"][0]
        if self.groups is not None or y.min() < 0 or y.max() > 4 * self.length:
            return self
        totals = np.bincount(y.astype(np.intp), None if self.weights is None else self.weights[0])
        values = np.flatnonzero(totals)
        return Rows(
            1, len(values), {"y": values[None].astype(float), "weight": totals[values][None].astype(float)}
        )

    def inputs(self, model: Model) -> dict[str, Any]:
        """All kernel inputs that do not depend on theta."""
        numbers = {name: np.float64(value) for name, value in model.constants.items() if np.ndim(value) == 0}
        return numbers | dict(self.columns)

    def known(self, model: Model, slots: dict[str, Any] | None = None) -> dict[str, Any]:
        """The family's parameters that do not depend on theta, or only on the given `slots`."""
        inputs = self.inputs(model) | (slots or {})
        return {
            name: inputs[natural.name]
            if natural.name
            else evaluate(natural, {s: inputs[s] for s in natural.symbols})
            for name, natural in model.natural.items()
            if natural.symbols <= inputs.keys()
        }


def _arrays_given(model: Model, frame: Frame) -> dict[str, np.ndarray]:
    """Parameters fixed at one value for each row of the table, such as Binomial(n=[10, 12, 9])."""
    arrays = {}
    for name, values in model.constants.items():
        if np.ndim(values):
            if frame.response is None:
                raise LikelyError(
                    f"`{name[6:]}` was given row by row, so new rows have none. Make it a column."
                )
            arrays[name] = values if frame.kept is None else values[frame.kept]
    return arrays


def response_columns(response: Response, support: Support) -> dict[str, np.ndarray]:
    if response.components is not None:
        return {f"y[{j}]": values for j, values in enumerate(response.values.T)}
    if response.lower is None and response.upper is None:
        return {"y": response.values}
    nowhere = np.full(response.values.shape, np.nan)
    lower, upper = (nowhere if end is None else end for end in (response.lower, response.upper))
    if support.discrete:
        lower = np.ceil(lower) - 1 if response.lower_included else np.floor(lower)
    elif support.atom and response.lower_included:
        lower = np.where(lower <= support.lower, np.nan, lower)
    # An end at or beyond the edge of the support says nothing.
    has_lower = lower >= support.lower if support.discrete or support.atom else lower > support.lower
    has_upper = upper < support.upper
    both = has_lower & has_upper
    kinds = zip(CENSORED, (has_lower & ~both, has_upper & ~both, both, both), (lower, upper, lower, upper))
    columns = {name: np.where(rows, end, np.nan) for name, rows, end in kinds if rows.any()}
    stated = {name: end for name, end in zip(STATED, (response.lower, response.upper)) if end is not None}
    return {"y": response.values} | (columns or {"above": nowhere}) | stated
