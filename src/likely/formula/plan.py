"""What a model asks of a table, parsed once and kept for the next call."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from likely.errors import LikelyError, unknown
from likely.formula.algebra import key_of
from likely.formula.expression import plain
from likely.formula.response import KINDS, ResponseSpec, parse_outcome
from likely.formula.sides import parse_formula, phrase_of
from likely.formula.terms import RandomTerm, TermList, parse_terms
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
    random: tuple[tuple[str, RandomTerm], ...]  # each with the key of its design
    # The columns that new rows need; those that a fitted row cannot miss; all that are read.
    needs: tuple[str, ...]
    complete: tuple[str, ...]
    uses: tuple[str, ...]

    @property
    def random_groupings(self) -> dict[str, tuple[str, ...]]:
        """The columns of each grouping of a random or an absorbed term, by its name."""
        return {":".join(columns): columns for columns in _groupings(self.random, self.term_lists)}

    @property
    def random_columns(self) -> tuple[str, ...]:
        return _once(name for columns in self.random_groupings.values() for name in columns)

    @property
    def absorbs(self) -> bool:
        return any(term_list.absorbed for term_list in self.term_lists.values())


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
    random = _random_terms(term_lists)
    needs = _once(
        [*(name for term_list in term_lists.values() for name in term_list.columns), *request.columns]
    )
    response = [] if outcome.form == "interval" else outcome.columns
    complete = _once(
        [
            *response,
            *needs,
            *(name for columns in _groupings(random, term_lists) for name in columns),
            *extras,
        ]
    )
    return Plan(outcome, term_lists, random, needs, complete, _once([*outcome.columns, *complete]))


def _groupings(
    random: Iterable[tuple[str, RandomTerm]], term_lists: Mapping[str, TermList]
) -> list[tuple[str, ...]]:
    absorbed = [columns for term_list in term_lists.values() for columns in term_list.absorbed]
    return [term.grouping for _, term in random] + absorbed


def _once(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(names))


def _right_side(name: str, text: str) -> str:
    parts = [part.text for part in phrase_of(text).split("~")]
    if len(parts) != 2 or parts[0]:
        raise LikelyError(f'The terms of `{name}` must have one `~`, at the start, as in "~ x".')
    return parts[1]


def _random_terms(term_lists: Mapping[str, TermList]) -> tuple[tuple[str, RandomTerm], ...]:
    """`b:a` is spelled `a:b` if that came first, and a term that is written twice counts once."""
    spellings: dict[frozenset[str], tuple[str, ...]] = {}
    found: dict[object, tuple[str, RandomTerm]] = {}
    for design, term_list in term_lists.items():
        for term in term_list.random:
            grouping = spellings.setdefault(frozenset(term.grouping), term.grouping)
            effects = (term.effects.intercept, *map(key_of, term.effects.terms))
            found.setdefault(
                (design, grouping, effects, term.correlated), (design, term._replace(grouping=grouping))
            )
    return tuple(found.values())
