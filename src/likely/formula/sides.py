"""The two sides of a formula."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple

from likely.errors import LikelyError
from likely.syntax.tokens import Language, Phrase, brief, tokenize
from likely.tables import limits

_LANGUAGE = Language("formula", limits.FORMULA_LENGTH, limits.NESTING)


class Formula(NamedTuple):
    """The two sides of `response ~ terms`; `terms` is None where there is no `~`."""

    response: str
    terms: str | None


@lru_cache(maxsize=256)
def phrase_of(text: str) -> Phrase:
    """A formula, or any part of one."""
    return tokenize(text, _LANGUAGE)


def parse_formula(text: str) -> Formula:
    if not isinstance(text, str):
        raise LikelyError(
            f'A formula is text, such as "y ~ x", not {type(text).__name__}. A family is given as `family=`.'
        )
    return _parse_formula(text)


@lru_cache(maxsize=256)
def _parse_formula(text: str) -> Formula:
    response, *rest = (part.text for part in phrase_of(text).split("~"))
    if len(rest) > 1:
        raise LikelyError(f"The formula `{brief(text)}` has more than one `~`.")
    if not response:
        raise LikelyError(f'The formula `{brief(text)}` has no response. Write it as "y ~ x".')
    if rest and not rest[0]:
        raise LikelyError(f"The formula `{brief(text)}` has nothing after `~`. For no terms, write `~ 1`.")
    return Formula(response, rest[0] if rest else None)
