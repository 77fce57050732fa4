"""What a fit remembers of its table, so that new rows get the same columns."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from likely.errors import LikelyError
from likely.formula.assemble import new_rows, observed_rows
from likely.formula.evaluate import Learned
from likely.formula.frame import Frame, Term
from likely.formula.plan import DesignRequest, Plan, make_plan
from likely.strict_json import json_values, read_number
from likely.tables.sources import as_table
from likely.tables.table import Table

Layout = tuple[tuple[str, ...], tuple[Term, ...]]


@dataclass(frozen=True, eq=False)
class DesignSpec:
    """What was asked for, what was learned from the rows, and each design's names and terms. No rows."""

    request: DesignRequest
    learned: Learned
    layouts: Mapping[str, Layout]

    @property
    def plan(self) -> Plan:
        return make_plan(self.request)

    @property
    def formula(self) -> str | None:
        return self.request.formula

    @property
    def needs(self) -> tuple[str, ...]:
        """The columns that new rows must have. The groupings of random terms are optional."""
        return self.plan.needs

    @property
    def uses(self) -> tuple[str, ...]:
        """The columns that `replay(..., response=True)` reads."""
        return self.plan.uses

    def has_offset(self, design: str) -> bool:
        return bool(self.plan.term_lists[design].offsets)

    def names(self, design: str) -> tuple[str, ...]:
        return self.layouts[design][0]

    def terms(self, design: str) -> tuple[Term, ...]:
        return self.layouts[design][1]

    def replay(self, newdata: object, *, response: bool = False) -> Frame:
        """New rows in the fitted columns.

        With `response`, also their response, groupings and column of weights, under the fit's policy for
        missing values; then no rows at all is a result and not an error. Weights that were given as an
        array belong to the fitted rows, and are not applied.
        """
        request, plan = self.request, self.plan
        table = _named(as_table(newdata), plan.uses if response else plan.needs)
        try:
            if response:
                weights = None if request.weights is None else table.column(request.weights)
                frame = observed_rows(table, request, plan, weights, self.learned)[0]
            else:
                frame = new_rows(table, request, plan, self.learned)
        except KeyError as error:
            raise _damaged(f"it lacks {error}") from None
        if any(design.names != self.layouts.get(key, ((),))[0] for key, design in frame.designs.items()):
            raise _damaged("its columns do not follow from its formula")
        return frame

    def to_json(self) -> dict[str, object]:
        """Plain values, for `json.dumps`."""
        return {
            "request": {name: _encode(value) for name, value in self.request._asdict().items()},
            "levels": {key: _encode(levels) for key, levels in self.learned.levels.items()},
            "states": {key: _encode(state) for key, state in self.learned.states.items()},
            "designs": {
                key: {
                    "names": list(names),
                    "terms": [[t.name, sorted(t.factors), t.columns.start, t.columns.stop] for t in terms],
                }
                for key, (names, terms) in self.layouts.items()
            },
        }

    @classmethod
    def from_json(cls, saved: Any) -> DesignSpec:
        """The formula is checked as a typed one is, and nothing in `saved` is run."""
        try:
            request = DesignRequest(**{name: _decode(value) for name, value in saved["request"].items()})
            learned = Learned(
                {key: tuple(_decode(levels)) for key, levels in saved["levels"].items()},
                {key: dict(_decode(state)) for key, state in saved["states"].items()},
            )
            hash(tuple(learned.levels.values()))  # levels are plain values, never maps or arrays
            layouts = {
                key: (
                    tuple(design["names"]),
                    tuple(Term(name, frozenset(parts), range(a, b)) for name, parts, a, b in design["terms"]),
                )
                for key, design in saved["designs"].items()
            }
            make_plan(request)
        except LikelyError:
            raise
        except (AttributeError, KeyError, RecursionError, TypeError, ValueError) as error:
            raise _damaged(f"{type(error).__name__}: {error}") from None
        return cls(request, learned, layouts)


def _named(table: Table, needed: tuple[str, ...]) -> Table:
    """A bare list of values stands for the one column that is needed."""
    if table.is_sample and table.names == ("y",) and len(needed) == 1:
        return Table(needed, table.n_rows, lambda _: table.column("y")._replace(name=needed[0]))
    return table


def _damaged(cause: str) -> LikelyError:
    return LikelyError(
        f"The saved description of the data is damaged ({cause}). Fit and save the model again."
    )


def _encode(value: object) -> object:
    """JSON has no arrays of numbers, no keys but text and no infinity, so those are tagged."""
    if isinstance(value, dict):
        return {"map": [[key, _encode(item)] for key, item in value.items()]}
    if isinstance(value, np.ndarray):
        return {"array": value.tolist()}
    if isinstance(value, list | tuple):
        return [_encode(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return {"float": json_values(value)} if isinstance(value, float) and not np.isfinite(value) else value


def _decode(value: object) -> Any:
    match value:
        case {"map": pairs}:
            return {key: _decode(item) for key, item in pairs}
        case {"array": items}:
            return np.array(items, dtype=np.float64)
        case {"float": text}:
            return read_number(text)
        case list():
            return tuple(map(_decode, value))
    return value
