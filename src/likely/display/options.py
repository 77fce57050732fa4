"""Passing a user's options on to whichever function shows their result."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from typing import TypeVar

from likely.errors import unknown

Shown = TypeVar("Shown")


def options_of(function: Callable[..., object]) -> list[str]:
    """A function's options are its keyword-only parameters."""
    return [p.name for p in inspect.signature(function).parameters.values() if p.kind == p.KEYWORD_ONLY]


def check_options(function: Callable[..., object], options: Mapping[str, object], owner: str) -> None:
    known = options_of(function)
    for name in options:
        if name not in known:
            raise unknown(f"option, for this {owner},", name, known)


def called(function: Callable[..., Shown], options: Mapping[str, object], owner: str) -> Shown:
    check_options(function, options, owner)
    return function(**options)
