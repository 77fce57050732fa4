"""The rows of one data set, or of a batch of equally long ones, as a model's kernels read them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from likely.errors import LikelyError
from likely.families.parts import Support
from likely.formula.frame import UNTIMED, Frame, Response, Timing
from likely.kernels import evaluate
from likely.optimize import pick
from likely.regression.centred_design import Matrix
from likely.regression.rare_levels import RareRows, rare_rows
from likely.regression.regression import Regression
from likely.regression.symbols import PRECISION, column_input, fixed_input, offset_input, slope_input
from likely.types import Numbers

# Each kind of censored row has its own columns, which are NaN in all other rows, as "y" is in these.
CENSORED = ("above", "below", "from", "to")
# The ends as the user gave them, whatever the family's support. Only the fingerprint reads them.
STATED = ("stated lower", "stated upper")
# Where a row stands in time: three columns and a grouping, as in `Timing`.
ORDER, TIME, GAPS, SERIES = "order", "time", "gaps", "~series"
# 0 in a row that the likelihood only conditions on.
COUNTED = "counted"


@dataclass(frozen=True)
class Rows:
    """`columns` holds kernel inputs by symbol, each of shape (sets or 1, length).

    "y" is the response ("y[j]" for vectors) and "weight" the weight, if there is one. A censored row says
    Y > "above", Y <= "below", or "from" < Y <= "to". `groupings` code the levels of the columns that tie rows
    together.
    """

    sets: int
    length: int
    columns: Mapping[str, np.ndarray]
    matrices: Mapping[str, Matrix] = field(default_factory=dict)
    groupings: Mapping[str, np.ndarray] = field(default_factory=dict)
    rare: RareRows | None = None

    @classmethod
    def of(cls, model: Regression, frame: Frame) -> Rows:
        """Copies: a fit must not change when its caller later edits the table."""
        columns = {column_input(name): values for name, values in frame.columns.items()}
        columns |= {offset_input(key): d.offset for key, d in frame.designs.items() if d.offset is not None}
        columns |= {slope_input(name): values for name, values in frame.slopes.items()}
        columns |= _arrays_given(model, frame)
        if frame.weights is not None:
            columns["weight"] = frame.weights
        if model.specification.weighting == "precision":
            columns[PRECISION] = np.ones(frame.n_rows) if frame.precision is None else frame.precision
        if frame.response is not None:
            columns |= response_columns(frame.response, model.family.support)
        matrices = {}
        for predictor in model.predictors:
            if predictor.by_row and predictor.design and predictor.design not in matrices:
                design = frame.designs[predictor.design]
                intercept = design.intercept and not model.drops_intercept(
                    predictor.design, predictor.parameter
                )
                matrices[predictor.design] = Matrix.of(design, frame.n_rows, intercept)
        copies = {
            # The columns of a vector were copied as they were put together.
            name: np.array(values, np.float64, ndmin=2, copy=None if name.startswith("y[") else True)
            for name, values in columns.items()
        }
        groupings = {name: np.array(codes, ndmin=2) for name, codes in frame.random.items()}
        rare = None if frame.response is None else rare_rows(frame.designs.values(), frame.n_rows)
        return cls(1, frame.n_rows, copies, matrices, groupings, rare).timed(frame.timing)

    def timed(self, timing: Timing) -> Rows:
        if timing is UNTIMED:
            return self
        given = {ORDER: timing.order, TIME: timing.times, GAPS: timing.gaps}
        columns = {
            name: np.array(values, float, ndmin=2) for name, values in given.items() if values is not None
        }
        series = {} if timing.series is None else {SERIES: np.array(timing.series, ndmin=2)}
        return replace(self, columns={**self.columns, **columns}, groupings={**self.groupings, **series})

    @property
    def weights(self) -> np.ndarray | None:
        return self.columns.get("weight")

    @property
    def given_weights(self) -> np.ndarray | None:
        """Those of any kind."""
        return self.columns.get("weight", self.columns.get(PRECISION))

    @property
    def censored(self) -> bool:
        return any(name in self.columns for name in CENSORED)

    def total(self, values: Numbers = 1.0) -> np.ndarray:
        """The weighted sum over each set's rows."""
        if self.weights is None and np.ndim(values) == 0:
            return np.array([float(values) * self.length])
        weighted = values if self.weights is None else self.weights * values
        return np.add.reduce(weighted, axis=1)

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

    def trials(self, model: Regression) -> Numbers:
        return 1.0 if model.family.trials is None else self.known(model)[model.family.trials]

    def observations(self, model: Regression) -> Numbers:
        """How many observations each row is, before its weight."""
        if COUNTED in self.columns:
            return self.columns[COUNTED]
        return self.trials(model) if model.counts_trials else 1.0

    def at(self, positions: np.ndarray | slice) -> Rows:
        """The same rows of every set."""
        columns = {
            name: values[:, positions] if isinstance(positions, slice) else values.take(positions, axis=1)
            for name, values in self.columns.items()
        }
        matrices = {key: matrix.block(slice(None), positions) for key, matrix in self.matrices.items()}
        length = len(range(self.length)[positions] if isinstance(positions, slice) else positions)
        groupings = {name: codes[:, positions] for name, codes in self.groupings.items()}
        return Rows(self.sets, length, columns, matrices, groupings)

    def take(self, sets: np.ndarray) -> Rows:
        columns = {name: pick(values, sets) for name, values in self.columns.items()}
        matrices = {
            key: replace(matrix.block(sets, slice(None)), mixing=pick(matrix.mixing, sets))
            for key, matrix in self.matrices.items()
        }
        groupings = {name: pick(codes, sets) for name, codes in self.groupings.items()}
        return Rows(len(sets), self.length, columns, matrices, groupings)

    def gather(self, positions: np.ndarray, real: np.ndarray | None = None, centre: bool = True) -> Rows:
        """From a single set, one set for each row of `positions`. Those that are not `real` are padding."""
        columns = {name: values[0][positions] for name, values in self.columns.items()}
        if real is not None and not real.all():
            columns["weight"] = real * columns.get("weight", 1.0)
        matrices = {key: matrix.gather(positions, centre) for key, matrix in self.matrices.items()}
        groupings = {name: codes[0][positions] for name, codes in self.groupings.items()}
        return Rows(len(positions), positions.shape[1], columns, matrices, groupings)

    def with_columns(self, sets: int, **columns: np.ndarray) -> Rows:
        return replace(self, sets=sets, columns={**self.columns, **columns})

    def without(self, column: str) -> Rows:
        return replace(
            self, columns={name: values for name, values in self.columns.items() if name != column}
        )

    def tallied(self) -> Rows:
        """A long sample of counts as its distinct values with weights; any other rows as they are."""
        if self.sets > 1 or self.length < 500 or self.matrices or self.columns.keys() - {"y", "weight"}:
            return self
        y = self.columns["y"][0]
        if self.groupings or y.min() < 0 or y.max() > 4 * self.length:
            return self
        totals = np.bincount(y.astype(np.intp), None if self.weights is None else self.weights[0])
        values = np.flatnonzero(totals)
        return Rows(
            1, len(values), {"y": values[None].astype(float), "weight": totals[values][None].astype(float)}
        )

    def inputs(self, model: Regression) -> dict[str, Any]:
        """All kernel inputs that do not depend on theta."""
        numbers = {
            fixed_input(name): np.float64(value)
            for name, value in model.constants.items()
            if np.ndim(value) == 0
        }
        return numbers | dict(self.columns)

    def known(self, model: Regression, predictors: Mapping[str, Numbers] | None = None) -> dict[str, Numbers]:
        """The family's parameters that do not depend on theta, or only on the given `predictors`."""
        inputs = {**self.inputs(model), **(predictors or {})}
        return {
            name: inputs[response_scale.name]
            if response_scale.name
            else evaluate(response_scale, {s: inputs[s] for s in response_scale.symbols})
            for name, response_scale in model.response_scale.items()
            if response_scale.symbols <= inputs.keys()
        }


def _arrays_given(model: Regression, frame: Frame) -> dict[str, np.ndarray]:
    """Parameters fixed at one value for each row of the table, such as Binomial(n=[10, 12, 9])."""
    arrays = {}
    for name, values in model.constants.items():
        if isinstance(values, np.ndarray) and values.ndim:
            if frame.response is None:
                raise LikelyError(f"`{name}` was given row by row, so new rows have none. Make it a column.")
            arrays[fixed_input(name)] = values if frame.kept is None else values[frame.kept]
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
