"""What a model asks of a table, parsed once and kept for the next call."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from likely.errors import LikelyError, unknown
from likely.formula.expression import plain
from likely.formula.response import KINDS, ResponseSpec, parse_outcome
from likely.formula.sides import parse_formula, phrase_of
from likely.formula.terms import TermList, parse_terms
from likely.formula.weights import WEIGHTINGS


class DesignRequest(NamedTuple):
    """The arguments of `prepare` as plain values: all that is needed to make the `Plan` again."""

    formula: str | None
    # The response's columns, where no formula has to be parsed to find them.
    sample: tuple[str, ...]
    main: str
    terms: tuple[tuple[str, str], ...]
    columns: tuple[str, ...]
    weights: str | None
    groupings: tuple[str, ...]
    missing: str
    response: str
    # The table's columns, if a `.` may stand for them.
    available: tuple[str, ...]
    weighting: str | None = "frequency"  # None if it was not stated


class Plan(NamedTuple):
    outcome: ResponseSpec
    term_lists: dict[str, TermList]
    random: str | None
    # The columns that new rows need; those that a fitted row cannot miss; all that are read.
    needs: tuple[str, ...]
    complete: tuple[str, ...]
    uses: tuple[str, ...]


@lru_cache(maxsize=256)
def make_plan(request: DesignRequest) -> Plan:
    if request.missing not in ("drop", "raise"):
        raise unknown("`missing` policy", request.missing, ("drop", "raise"))
    if request.response not in KINDS:
        raise unknown("kind of response", request.response, KINDS)
    if request.weighting not in (None, *WEIGHTINGS):
        raise unknown("`weighting`", request.weighting, WEIGHTINGS)
    sides = {}
    if request.sample:
        parts = tuple(map(plain, request.sample))
        outcome = ResponseSpec(
            " + ".join(request.sample), "vector" if request.response == "vector" else "value", parts
        )
    else:
        formula = parse_formula(request.formula or "")
        outcome = parse_outcome(formula.response, request.response)
        if formula.terms is not None:
            sides[request.main] = formula.terms
    for name, text in request.terms:
        if name in sides:
            raise LikelyError(f"`{name}` has terms both in the formula and in the family. Give them once.")
        sides[name] = _right_side(name, text)

    extras = [*request.groupings, *([] if request.weights is None else [request.weights])]
    taken = {*outcome.columns, *request.columns, *extras}
    others = tuple(name for name in request.available if name not in taken)
    term_lists = {name: parse_terms(text, others) for name, text in sides.items()}
    random = _only_random_intercept(term_lists, request.main)
    needs = _once(
        [*(name for term_list in term_lists.values() for name in term_list.columns), *request.columns]
    )
    response = [] if outcome.form == "interval" else outcome.columns
    complete = _once([*response, *needs, *([] if random is None else [random]), *extras])
    return Plan(outcome, term_lists, random, needs, complete, _once([*outcome.columns, *complete]))


def _once(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(names))


def _right_side(name: str, text: str) -> str:
    parts = [part.text for part in phrase_of(text).split("~")]
    if len(parts) != 2 or parts[0]:
        raise LikelyError(f'The terms of `{name}` must have one `~`, at the start, as in "~ x".')
    return parts[1]


def _only_random_intercept(term_lists: Mapping[str, TermList], main: str) -> str | None:
    found = [(name, term) for name, term_list in term_lists.items() for term in term_list.random]
    for name, term in found:
        if term.slopes or not term.intercept:
            raise LikelyError(
                f"Random slopes, as in `{term.written}`, are not supported: only a random intercept, `(1 "
                "| g)`."
            )
        if len(term.grouping) > 1 or any(
            other.written == term.written and other != term for _, other in found
        ):
            raise LikelyError(
                f"Nested or crossed groupings, as in `{term.written}`, are not supported: only `(1 | g)` "
                "with one column."
            )
        if name != main:
            raise LikelyError(
                f"The random intercept `{term.written}` is in the terms of `{name}`; it is supported only "
                "in the main formula."
            )
    groupings = [term.grouping[0] for _, term in found]
    if len(groupings) > 1:
        raise LikelyError(
            f"Only one random intercept is supported, but there is a second grouping: `{groupings[1]}` "
            f"beside `{groupings[0]}`. Make one of them a fixed factor, `C({groupings[1]})`."
        )
    return groupings[0] if groupings else None
