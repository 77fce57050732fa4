"""The right side of a formula as terms, offsets and random terms. No data is seen here."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from likely.errors import LikelyError
from likely.formula.algebra import Expansion, Product, Sum, sum_of, too_many
from likely.formula.expression import Expression, parse_expression
from likely.formula.misreadings import Misreading, misreadings_in, nothing_to_remove
from likely.formula.sides import phrase_of
from likely.syntax.tokens import Phrase, brief, quote
from likely.tables import limits


class RandomTerm(NamedTuple):
    """Effects for each combination of the levels of the columns in `grouping`. `(x | a/b)` is two of
    these."""

    effects: TermList
    grouping: tuple[str, ...]
    correlated: bool
    written: str


class TermList(NamedTuple):
    """`terms` run from the lowest order up, without the intercept. `removed` columns follow a minus."""

    intercept: bool
    terms: tuple[Product, ...]
    offsets: tuple[Expression, ...]
    random: tuple[RandomTerm, ...]
    removed: tuple[str, ...]
    misreadings: tuple[Misreading, ...]
    absorbed: tuple[tuple[str, ...], ...] = ()  # the columns of each `absorb(...)`

    @property
    def columns(self) -> list[str]:
        operands = [*(factor for term in self.terms for factor in term), *self.offsets]
        slopes = [name for term in self.random for name in term.effects.columns]
        return [name for operand in operands for name in operand.columns] + slopes


def has_dot(text: str) -> bool:
    return "." in text and any(token.is_sign(".") for token in phrase_of(text).walk())


def parse_terms(text: str, others: tuple[str, ...] = ()) -> TermList:
    """`others` are the columns for `.`, less those that this side uses as an offset or a grouping."""
    offsets: list[Expression] = []
    random: list[RandomTerm] = []
    absorbed: dict[frozenset[str], tuple[str, ...]] = {}
    ordinary: list[tuple[bool, Phrase]] = []
    misreadings: list[Misreading] = []
    for added, summand in _summands(phrase_of(text)):
        if (offset := summand.arguments_of("offset")) is not None:
            offsets.append(parse_expression(offset.text))
        elif (factors := summand.arguments_of("absorb")) is not None:
            for columns in _absorbed(factors, summand.text):
                absorbed.setdefault(frozenset(columns), columns)
        elif (inside := summand.inside("(")) and inside.has("|", "||"):
            random += _random_terms(inside, summand.text, misreadings)
        else:
            ordinary.append((added, summand))
            continue
        if not added:
            raise LikelyError(
                f"`{brief(summand.text)}` cannot be subtracted.", "For an offset, write `+ offset(-x)`."
            )
    taken = {name for term in random for name in term.grouping} | {
        name for o in offsets for name in o.columns
    }
    taken |= {name for columns in absorbed for name in columns}
    terms, removed = _added_up(ordinary, [name for name in others if name not in taken], text, misreadings)
    # Absorbed effects span an intercept, so factors are coded as they are beside one.
    intercept = terms.pop(frozenset(), None) is not None or bool(absorbed)
    ordered = tuple(sorted(terms.values(), key=len))
    if ordered and len(ordered[-1]) > limits.FACTORS_IN_TERM:
        raise LikelyError(
            f"A term multiplies {len(ordered[-1])} factors; the limit is {limits.FACTORS_IN_TERM}."
        )
    return TermList(
        intercept,
        ordered,
        tuple(offsets),
        tuple(random),
        tuple(removed),
        tuple(misreadings),
        tuple(absorbed.values()),
    )


def _summands(side: Phrase) -> Iterator[tuple[bool, Phrase]]:
    """Each with whether it is added."""
    parts = side.signed_parts("+", "-")
    if not parts[-1][1]:
        raise LikelyError(
            f"The terms `{brief(side.text)}` end too early: a term must follow.", "For none, write `1`."
        )
    added = True
    for sign, summand in parts:
        added ^= sign == "-"
        if summand:
            yield added, summand
            added = True


def _added_up(
    summands: Sequence[tuple[bool, Phrase]], others: Sequence[str], text: str, misreadings: list[Misreading]
) -> tuple[Sum, list[str]]:
    """The terms, starting from the intercept, and the columns that follow a minus."""
    expand, terms, removed, dotted = Expansion(others), sum_of([()]), list[str](), has_dot(text)
    for added, summand in summands:
        if summand.text == "0":
            added, products = not added, sum_of([()])
        else:
            expand.require_terms(tree := expand(summand))
            products = tree.terms
            misreadings += () if dotted and has_dot(summand.text) else misreadings_in(tree)
        if added:
            terms |= {key: term for key, term in products.items() if key not in terms}
        else:
            # Beside a dot, a column may be named that the dot has left out already.
            spared = dotted and all(len(term) == 1 and term[0].tree is None for term in products.values())
            if not (spared or frozenset() in products or products.keys() & terms.keys()):
                misreadings.append(nothing_to_remove(summand.text, text))
            for key, term in products.items():
                terms.pop(key, None)
                removed += [name for factor in term for name in factor.columns]
        if len(terms) > limits.DESIGN_COLUMNS:
            raise too_many(text)
    return terms, removed


def _random_terms(inside: Phrase, written: str, misreadings: list[Misreading]) -> list[RandomTerm]:
    (_, left), *middle, (bar, right) = inside.signed_parts("|", "||")
    if any(part for _, part in middle):
        misreadings.append(Misreading(f"`{brief(written)}` has a second bar. Write it as `(1 | g)`."))
    effects = parse_terms(left.text)
    if effects.offsets or effects.random or not (effects.intercept or effects.terms):
        raise LikelyError(
            f"Before the bar of `{brief(written)}` stand the terms that vary: `1`, or `x`, or `0 + x`."
        )
    misreadings += effects.misreadings
    groupings = Expansion(())(right).terms.values()
    return [RandomTerm(effects, _columns(grouping, written), bar == "|", written) for grouping in groupings]


def _absorbed(factors: Phrase, written: str) -> list[tuple[str, ...]]:
    if not factors or factors.has(","):
        raise LikelyError(
            f"Write `{brief(written)}` with one factor, as in `absorb(firm) + absorb(region:year)`."
        )
    return [_columns(grouping, written) for grouping in Expansion(())(factors).terms.values()]


def _columns(grouping: Product, written: str) -> tuple[str, ...]:
    """Any column may be a grouping, so `C(g)` is `g`."""
    names = tuple(factor.columns[0] for factor in grouping)
    if not names or any(
        f.tree is not None and f.name != f"C({quote(name)})" for f, name in zip(grouping, names)
    ):
        raise LikelyError(f"The grouping in `{brief(written)}` must be the name of a column.")
    return names
