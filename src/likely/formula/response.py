"""The left side of a formula, and its values."""

from __future__ import annotations

import ast
from collections.abc import Hashable
from typing import Any, Literal, NamedTuple

import numpy as np

from likely.errors import LikelyError, listed
from likely.formula.evaluate import Evaluator
from likely.formula.expression import Expression, parse_expression
from likely.formula.frame import Response
from likely.formula.sides import phrase_of
from likely.syntax.tokens import brief, quote
from likely.tables import limits
from likely.tables.column import Column
from likely.tables.selection import distinct
from likely.tables.wording import counted, row_name

_BLOCK_ROWS = 8192
KINDS = ("number", "binary", "category", "declared", "ordered", "vector")
# Not a column's name, so it cannot collide with the levels of a factor.
_KEY = "~response"
_PAIRS = (("no", "yes"), ("false", "true"), ("n", "y"), ("f", "t"), ("0", "1"), ("failure", "success"))
_FLAGS = ("no", "yes", "false", "true", "0", "1")
_MOST_CHOICES = 4


class ResponseSpec(NamedTuple):
    """A parsed left side. `parts` are the value; time and event; the two ends; or the components."""

    name: str
    form: Literal["value", "surv", "interval", "vector"]
    parts: tuple[Expression, ...]

    @property
    def columns(self) -> list[str]:
        return [name for part in self.parts for name in part.columns]


def parse_outcome(text: str, kind: str) -> ResponseSpec:
    phrase = phrase_of(text)
    if (inside := phrase.arguments_of("surv", "interval")) is not None:
        form: Literal["surv", "interval"] = "surv" if phrase.tokens[0].text == "surv" else "interval"
        arguments = [argument.text for argument in inside.split(",")]
        if len(arguments) != 2:
            usage = "surv(time, event)" if form == "surv" else "interval(lo, hi)"
            raise LikelyError(f"`{brief(text)}` needs two arguments, as in `{usage}`.")
        if kind not in ("number", "binary"):
            raise LikelyError(f"`{brief(text)}` is a censored number, which this family cannot describe.")
        parts = tuple(map(parse_expression, arguments))
        outcome = ResponseSpec(f"{form}({parts[0].name}, {parts[1].name})", form, parts)
    elif kind == "vector":
        parts = tuple(parse_expression(part.text) for part in phrase.split("+"))
        outcome = ResponseSpec(" + ".join(part.name for part in parts), "vector", parts)
    else:
        value = parse_expression(text)
        if isinstance(value.tree, ast.BinOp) and isinstance(value.tree.op, ast.Add) and phrase.has("+"):
            raise LikelyError(
                f"`{brief(text)}` lists several responses, but this family describes one. For their sum, "
                f"write `I({brief(text)})`."
            )
        outcome = ResponseSpec(value.name, "value", (value,))
    if not outcome.columns:
        raise LikelyError(
            f"The response `{brief(text)}` uses no column. Put an unusual column name between backticks."
        )
    return outcome


def read_response(outcome: ResponseSpec, kind: str, rows: Evaluator) -> Response:
    name, form, parts = outcome
    if form == "surv":
        return _survival(outcome, rows)
    if form == "interval":
        return _interval(outcome, rows)
    if form == "vector":
        values = _side_by_side([rows.floats(part) for part in parts])
        return Response(name, values, components=tuple(part.name for part in parts))
    column = rows.single(parts[0])
    if kind in ("category", "declared", "ordered"):
        return _categories(name, column, kind, rows)
    if kind == "binary" and (column.levels is not None or _KEY in rows.learned.levels):
        return _binary(name, column, rows)
    return Response(name, rows.numbers(column))


def _side_by_side(columns: list[np.ndarray]) -> np.ndarray:
    """A copy, with each column in one piece. In blocks of rows, an array that holds them all is read once."""
    values = np.empty((len(columns), len(columns[0])))
    for first in range(0, values.shape[1], _BLOCK_ROWS):
        for target, column in zip(values, columns):
            target[first : first + _BLOCK_ROWS] = column[first : first + _BLOCK_ROWS]
    return values.T


def _categories(name: str, column: Column, kind: str, rows: Evaluator) -> Response:
    if rows.learning:
        has_text = any(isinstance(level, str) for level in column.levels or ())
        if kind == "ordered" and column.kind != "ordered" and has_text:
            raise LikelyError(
                f"`{name}` holds text, which has no order ({listed(column.levels or ())}). Give numbers, or "
                "an ordered categorical: `pd.Categorical(values, categories=[...], ordered=True)` or a "
                "Polars Enum."
            )
        if kind == "ordered" and column.kind == "category":
            column = Column(name, "float", rows.numbers(column))
        declared = column.levels if column.kind in ("category", "ordered") else None
        levels = tuple(
            int(level) if isinstance(level, float) and level.is_integer() else level
            for level in (declared if kind == "declared" and declared else distinct(column)[1])
        )
        if len(levels) > limits.DESIGN_COLUMNS:
            raise LikelyError(
                f"`{name}` has {len(levels):,} different values, past the limit for categories. Is it a "
                "measurement or an ID column?"
            )
        rows.learned.levels[_KEY] = levels
    return Response(name, rows.code(_KEY, column).astype(np.float64), levels=rows.learned.levels[_KEY])


def _word(level: object) -> str:
    return str(level).strip().casefold()


def _known_pair(found: tuple[Hashable, ...]) -> tuple[Any, Any] | None:
    """(failure, success) as the data spells them, if they are a pair such as no and yes."""
    spelling = {_word(level): level for level in reversed(found)}
    for no, yes in _PAIRS:
        if spelling.keys() <= {no, yes}:
            return spelling.get(no, no), spelling.get(yes, yes)
    return None


def _binary(name: str, column: Column, rows: Evaluator) -> Response:
    codes, found = distinct(column)
    if rows.learning:
        if not any(isinstance(level, str) for level in found) and set(found) <= {0, 1}:
            return Response(name, rows.numbers(column))
        pair = _known_pair(found) or _two_levels(name, column, found, rows)
        rows.learned.levels[_KEY] = pair
        rows.notes.append(f"In `{name}`, `{pair[1]}` counts as success and `{pair[0]}` as failure.")
    if _KEY not in rows.learned.levels:
        return Response(name, rows.numbers(column))
    levels = rows.learned.levels[_KEY]
    spelling = {_word(level): level for level in levels}
    respelled = Column(name, "text", codes, None, tuple(spelling.get(_word(level), level) for level in found))
    return Response(name, rows.code(_KEY, respelled).astype(np.float64), levels=levels)


def _two_levels(name: str, column: Column, found: tuple[Hashable, ...], rows: Evaluator) -> tuple[Any, ...]:
    spelling = {_word(level): level for level in reversed(found)}
    known = [word for word in spelling if word[:1].isdigit() or word in ("yes", "no", "true", "false")]
    # "yes" beside "unknown", or "1" beside "n.d.", is a stray word and not a second outcome.
    if len(spelling) == 2 and (len(known) != 1 or column.kind != "text"):
        words = sorted(spelling) if column.kind == "text" else dict.fromkeys(map(_word, found))
        return tuple(spelling[word] for word in words)
    codes = distinct(column)[0]
    rarest = int(np.bincount(codes).argmin())
    raise LikelyError(
        f"`{name}` must hold two outcomes, such as yes and no, but it has {listed(found)} (`{found[rarest]}` "
        f"first in {rows.first(codes == rarest)}). Correct it, or say which is success: "
        f"{_each_choice(f'I({quote(name)}', found)}."
    )


def _each_choice(start: str, found: tuple[Hashable, ...]) -> str:
    """A comparison with each value, since only the user knows which one is meant."""
    values = [repr(level) for level in found] if len(found) <= _MOST_CHOICES else ["..."]
    return " or ".join(f"`{start} == {value})`" for value in values)


def _survival(outcome: ResponseSpec, rows: Evaluator) -> Response:
    time, observed = rows.floats(outcome.parts[0]), _events(outcome, rows)
    if observed.all():
        return Response(outcome.name, time, lower_included=False)
    values, lower = np.where(observed, time, np.nan), np.where(observed, np.nan, time)
    return Response(outcome.name, values, lower, lower_included=False)


def _events(outcome: ResponseSpec, rows: Evaluator) -> np.ndarray:
    column = rows.single(outcome.parts[1])
    if column.kind == "boolean":
        return column.values
    if column.levels is None:
        flags = rows.numbers(column)
        observed = flags == 1
        if (observed | (flags == 0)).all():
            return observed
    codes, found = distinct(column)
    pair = _known_pair(found)
    # In a life test the event is the failure, so that pair does not say which is which.
    if pair and not (rows.learning and _word(pair[0]) == "failure"):
        return np.array([_word(level) == _word(pair[1]) for level in found], dtype=bool)[codes]
    time, event = (part.written for part in outcome.parts)
    other = np.array([_word(level) not in _FLAGS and level not in (0, 1) for level in found])[codes]
    if set(found) <= {1, 2}:
        fix = (
            f"If 2 is the event and 1 is censored, as in R, write `surv({time}, {event} == 2)`; if 1 is the "
            f"event, `surv({time}, {event} == 1)`."
        )
    else:
        fix = f"Say which value is the event: {_each_choice(f'surv({time}, {event}', found)}."
    raise LikelyError(
        f"The event `{column.name}` must be true/false, 1/0 or yes/no (true = observed), but "
        f"{rows.first(other)} has `{found[codes[other.argmax()]]}`. {fix}"
    )


def _interval(outcome: ResponseSpec, rows: Evaluator) -> Response:
    low, high = (rows.floats(part, open_ended=True) for part in outcome.parts)
    if (backwards := (low > high) | (low == np.inf) | (high == -np.inf)).any():
        i = int(backwards.argmax())
        raise LikelyError(
            f"`{outcome.name}` has its lower end above its upper end in "
            f"{counted(int(backwards.sum()), 'row')}, first in {row_name(rows.kept, i)} ({low[i]:g} to "
            f"{high[i]:g}). Give the lower end first, and leave an open end missing."
        )
    exact = low == high

    def end(values: np.ndarray) -> np.ndarray | None:
        closed = np.isfinite(values) & ~exact
        return np.where(closed, values, np.nan) if closed.any() else None

    return Response(outcome.name, np.where(exact, low, np.nan), end(low), end(high))


def open_at_both_ends(outcome: ResponseSpec, rows: Evaluator) -> np.ndarray:
    """The rows of an `interval` that say nothing, and so count as missing."""
    low, high = (rows.floats(part, open_ended=True) for part in outcome.parts)
    return ~(low > -np.inf) & ~(high < np.inf)
