"""The one error and the one warning that users see."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Iterable
from types import FrameType

_PACKAGE = os.path.dirname(__file__) + os.sep


class LikelyError(ValueError):
    """Bad input. The message names the cause and the fix."""

    __module__ = "likely"


class NoMaximum(LikelyError):
    """The input was sound, but the fit that is needed is `unbounded` or `failed`."""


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
    return " and ".join(filter(None, [", ".join(quoted[:-1]), *quoted[-1:]]))


def unknown(kind: str, name: object, known: Iterable[object]) -> LikelyError:
    """The error for a name that is not among `known`, suggesting the nearest."""
    import difflib

    choices = {str(choice).lower(): choice for choice in known}
    nearest = difflib.get_close_matches(str(name).lower(), choices, n=1)
    hint = f" Did you mean `{choices[nearest[0]]}`?" if nearest else ""
    offer = f" The choices are {listed(choices.values(), 30)}." if choices else ""
    return LikelyError(f"There is no {kind} `{name}`.{hint}{offer}")
