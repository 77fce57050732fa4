"""The one error and the one warning that users see."""

from __future__ import annotations

import os
import re
import sys
import warnings
from collections.abc import Iterable, Mapping, Sequence
from types import FrameType
from typing import Self

_PACKAGE = os.path.dirname(__file__) + os.sep
_SHORTEST_WORD = 4
# Functions and families in their own right, a last letter away from another.
_LOOKALIKES = re.compile("(a|arc)?(sin|cos|tan)[hc]?|erf[ci]?|gumbell|garch[mx]")


class LikelyError(ValueError):
    """Bad input. The message gives the `cause`, then the `remedy`.

    Where the fault lies in a table, `column` and `row` (counted from 1) say where it is first seen.
    """

    __module__ = "likely"

    def __init__(
        self, cause: str, remedy: str = "", *, column: str | None = None, row: int | None = None
    ) -> None:
        super().__init__(f"{cause} {remedy}" if remedy else cause)
        self.cause, self.remedy, self.column, self.row = cause, remedy, column, row

    def within(self, place: str) -> Self:
        """The same error, said to be in a `place` such as one partition or one model of several."""
        return type(self)(f"In {place}: {self.cause}", self.remedy, column=self.column, row=self.row)

    def advising(self, advice: str) -> Self:
        return type(self)(self.cause, f"{self.remedy} {advice}".strip(), column=self.column, row=self.row)


class NoMaximum(LikelyError):
    """The input was sound, but the fit that is needed is `unbounded` or `failed`."""


class BadCall(LikelyError, TypeError):
    """An argument is missing or unknown, for which Python itself raises a TypeError."""


class FitWarning(UserWarning):
    """A result that needs a second look: an irregular fit, or dropped rows."""

    __module__ = "likely"


def warn(message: str) -> None:
    """Raise a `FitWarning` that points at the caller's own line."""
    frame: FrameType | None = sys._getframe()
    depth = 1
    while frame is not None and frame.f_code.co_filename.startswith(_PACKAGE):
        frame, depth = frame.f_back, depth + 1
    warnings.warn(message, FitWarning, stacklevel=depth)


def listed(names: Iterable[object], most: int = 8) -> str:
    """Names for a message: "`a`, `b` and `c`", cut short after `most`."""
    quoted = [f"`{name}`" for name in names]
    if len(quoted) > most:
        quoted[most:] = [f"{len(quoted) - most} more"]
    return joined(quoted)


def joined(parts: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def unknown(
    kind: str, name: object, known: Iterable[object], also_called: Mapping[str, str] | None = None
) -> LikelyError:
    """The error for a name that is not among `known`. `also_called` has synonyms, in `plain` letters."""
    choices = list(dict.fromkeys(map(str, known)))
    meant = (also_called or {}).get(plain(str(name))) or _misspelt(str(name), choices)
    advice = [f"Did you mean `{meant}`?"] * bool(meant) + [f"The choices are {listed(choices, 30)}."] * bool(
        choices
    )
    return LikelyError(f"There is no {kind} `{name}`.", " ".join(advice))


def plain(name: str) -> str:
    """Its letters and digits, in lower case."""
    return re.sub(r"[\W_]", "", name.casefold())


def _misspelt(name: str, choices: list[str]) -> str | None:
    """The one choice that `name` is a slip for, or the start of.

    A name that is merely like another means something else: `quasipoisson` is not `poisson`, nor `scale`
    `shape`, and a user who follows such a hint fits the wrong model.
    """
    typed = plain(name)
    for suits in (str.__eq__, _is_slip, _is_start):
        found = [choice for choice in choices if suits(typed, plain(choice))]
        if len(found) == 1 and typed and (suits is str.__eq__ or not _LOOKALIKES.fullmatch(typed)):
            return found[0]
    return None


def _is_slip(typed: str, word: str) -> bool:
    """One letter wrong, missing, extra or swapped with the next, where that does not make another word.

    A first letter does (`egarch`), and a digit (`log2`), and one inside a short word (`ged`).
    """
    if re.findall(r"\d", typed) != re.findall(r"\d", word):
        return False
    same = next((i for i, (a, b) in enumerate(zip(typed, word)) if a != b), min(len(typed), len(word)))
    mine, theirs = typed[same:], word[same:]
    if len(mine) > 1 and mine == theirs[1::-1] + theirs[2:]:
        return True
    if not same or (mine and theirs and len(word) < _SHORTEST_WORD):
        return False
    return mine[1:] in (theirs, theirs[1:]) or mine == theirs[1:]


def _is_start(typed: str, word: str) -> bool:
    return len(typed) >= 3 and word.startswith(typed) and not word[len(typed) :][:1].isdigit()
