"""Checked arrays: what a table and a formula become. Numerical code trusts these."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class Response:
    """The observed values.

    `values` is float64 and finite, but NaN where a row is censored; it has shape (rows, columns) for a
    vector response. For a categorical response it holds positions in `levels`.
    """

    name: str
    values: np.ndarray
    # The ends of censored rows: NaN in exact rows and at an open end; None when no row has such an end.
    lower: np.ndarray | None = None
    upper: np.ndarray | None = None
    # `surv` means Y > lower, while `interval` includes both ends. The two differ for counts.
    lower_included: bool = True
    levels: tuple[Hashable, ...] | None = None
    components: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Indicators:
    """`count` design columns of which at most one is non-zero in a row: a factor, never spread out.

    Column j is `(codes == j) * values`; code -1 marks a row that is zero in all of them.
    """

    codes: np.ndarray
    count: int
    values: np.ndarray | None = None


@dataclass(frozen=True)
class Term:
    """One term of a formula: the factors that it multiplies and the design columns that it fills."""

    name: str
    factors: frozenset[str]
    columns: range


@dataclass(frozen=True)
class Design:
    """The columns of one linear predictor, in order; the intercept, if any, is the first of `names`.

    `blocks` holds every column but the intercept. A plain array is one float64 column, and may be a view
    of the caller's data: never write to it.
    """

    names: tuple[str, ...]
    intercept: bool
    blocks: tuple[np.ndarray | Indicators, ...]
    terms: tuple[Term, ...]
    offset: np.ndarray | None = None


@dataclass(frozen=True)
class Grouping:
    """A column as positions in its sorted distinct `levels`. On new rows, -1 marks an unseen level."""

    name: str
    codes: np.ndarray
    levels: tuple[Hashable, ...]


@dataclass(frozen=True)
class Timing:
    """Where the rows stand in time. With none of these, they are one unbroken series in their own order.

    `series` codes each row's series, and `order` sorts the rows of one. `gaps` counts the steps without
    a usable row that follow each row. `times` are the user's, as numbers: of the row, or of its gap's end.
    """

    series: np.ndarray | None = None
    order: np.ndarray | None = None
    times: np.ndarray | None = None
    gaps: np.ndarray | None = None


UNTIMED = Timing()


@dataclass(frozen=True)
class Frame:
    """The usable rows of a table. New rows, prepared for prediction, have no response."""

    n_rows: int
    response: Response | None
    designs: Mapping[str, Design] = field(default_factory=dict)
    columns: Mapping[str, np.ndarray] = field(default_factory=dict)
    weights: np.ndarray | None = None
    # Of random terms: each row's group, by grouping. A new row's is negative if it was not fitted.
    random: Mapping[str, np.ndarray] = field(default_factory=dict)
    groupings: Mapping[str, Grouping] = field(default_factory=dict)
    # Positions in the table of the rows that were kept; None when all were.
    kept: np.ndarray | None = None
    n_missing: int = 0
    notes: tuple[str, ...] = ()
    is_sample: bool = False  # of a larger table, so that its rows' numbers mean nothing to the user
    timing: Timing = UNTIMED
    slopes: Mapping[str, np.ndarray] = field(default_factory=dict)  # the columns of random terms
    # Precision weights divide a row's variance, where `weights` multiply its log-likelihood.
    precision: np.ndarray | None = None

    @property
    def given_weights(self) -> np.ndarray | None:
        return self.precision if self.weights is None else self.weights
