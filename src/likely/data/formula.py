"""Cutting the text of a formula at its top level, outside quotes and brackets."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

from likely.data import limits
from likely.errors import LikelyError

QUOTED = r"""`[^`]*`|"[^"]*"|'[^']*'"""
NAME = r"(?:[^\W\d]|\.[^\W\d])[\w.]*"
_CLOSERS = {"(": ")", "[": "]", "{": "}"}


class Formula(NamedTuple):
    """The two sides of `response ~ terms`; `terms` is None where there is no `~`."""

    response: str
    terms: str | None


def parse_formula(text: str) -> Formula:
    if not isinstance(text, str):
        raise LikelyError(
            f'A formula is text, such as "y ~ x", not {type(text).__name__}. A family is given as `family=`.'
        )
    return _parse_formula(text)


@lru_cache(maxsize=256)
def _parse_formula(text: str) -> Formula:
    response, *rest = (part for _, part in split(text, "~"))
    if len(rest) > 1:
        raise LikelyError(f"The formula `{brief(text)}` has more than one `~`.")
    if not response:
        raise LikelyError(f'The formula `{brief(text)}` has no response. Write it as "y ~ x".')
    if rest and not rest[0]:
        raise LikelyError(f"The formula `{brief(text)}` has nothing after `~`. For no terms, write `~ 1`.")
    return Formula(response, rest[0] if rest else None)


def brief(text: str) -> str:
    return text if len(text) <= 80 else text[:77] + "..."


def quote(name: str) -> str:
    """A column's name as it is written in a formula."""
    return name if re.fullmatch(NAME, name) else f"`{name}`"


def outline(text: str) -> str:
    """The text with everything inside quotes or outermost brackets replaced by as many underscores."""
    if len(text) > limits.FORMULA_LENGTH:
        raise LikelyError(
            f"The formula has {len(text):,} characters; the limit is {limits.FORMULA_LENGTH:,}."
        )
    letters = list(text)
    opened: list[int] = []
    for match in re.finditer(QUOTED + r"""|[][(){}`"']""", text):
        start, end = match.span()
        token = match.group()
        if token in _CLOSERS:
            opened.append(start)
            if len(opened) > limits.NESTING:
                raise LikelyError(f"The formula nests brackets more than {limits.NESTING} deep, the limit.")
            continue
        if len(token) == 1:
            if not opened or _CLOSERS[text[opened[-1]]] != token:
                raise _unmatched(token, text)
            start = opened.pop()
        if not opened:
            letters[start + 1 : end - 1] = "_" * (end - start - 2)
    if opened:
        raise _unmatched(text[opened[-1]], text)
    return "".join(letters)


def _unmatched(mark: str, text: str) -> LikelyError:
    return LikelyError(f"The formula `{brief(text)}` has a {mark} without its partner.")


def split(text: str, separators: str) -> list[tuple[str, str]]:
    """The parts between top-level separators, each with the separator before it."""
    parts, start, before = [], 0, ""
    for match in re.finditer(f"[{re.escape(separators)}]", outline(text)):
        parts.append((before, text[start : match.start()].strip()))
        start, before = match.end(), match.group()
    return [*parts, (before, text[start:].strip())]
