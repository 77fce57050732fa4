"""Checking arguments at the door: a decorator, and the kinds of value that need no other layer.

An argument's name says what kind of value it takes, wherever it appears. `api/arguments.py` lists the names.
Behind the door, code trusts the kind of what it gets, and checks only how it suits the model and the data.
"""

from __future__ import annotations

import functools
import inspect
import math
import numbers
import os
import reprlib
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar, cast, overload

import numpy as np

from likely.errors import BadCall, LikelyError, unknown

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Kind:
    """`needs` ends the sentence "`name` must be ...".

    `convert` gives the value in its usual form, such as 1000 for 1e3. For a value of another kind it raises
    TypeError or ValueError, or a LikelyError that has more to say.
    """

    needs: str
    convert: Callable[[Any], Any]
    takes_none: bool = False

    @property
    def or_none(self) -> Kind:
        return replace(self, takes_none=True)

    def worded(self, needs: str) -> Kind:
        return replace(self, needs=needs)

    def checked(self, name: str, value: object) -> Any:
        if value is None and self.takes_none:
            return None
        try:
            return self.convert(value)
        except LikelyError:
            raise
        except (TypeError, ValueError, OverflowError):
            raise LikelyError(f"`{name}` must be {self.needs}, not {shown(value)}.") from None


def shown(value: object) -> str:
    """A value for a message: itself if it is plain and short, and else its type."""
    plain = (str, bytes, numbers.Number, np.generic, list, tuple, set, dict, range)
    if value is None or isinstance(value, plain):
        return " ".join(reprlib.repr(value.item() if isinstance(value, np.generic) else value).split())
    if isinstance(value, np.ndarray):
        return shown(value.tolist()) if value.size <= 6 else f"an array of shape {value.shape}"
    return f"the class {value.__name__}" if isinstance(value, type) else f"this {type(value).__name__}"


class Door:
    """A decorator that checks each argument of a function as the kind that its name has in `vocabulary`.

    `@door(q=OTHER)` gives a name another kind in one function, and a name with no kind fails on import. None
    passes where it is the default. `**options` go by their own names, of which `options=` lists all.
    """

    def __init__(self, **vocabulary: Kind) -> None:
        self.vocabulary = vocabulary

    @overload
    def __call__(self, function: Function, /) -> Function: ...

    @overload
    def __call__(
        self, /, *, options: Collection[str] | None = None, **kinds: Kind
    ) -> Callable[[Function], Function]: ...

    def __call__(
        self, function: Function | None = None, /, *, options: Collection[str] | None = None, **kinds: Kind
    ) -> Function | Callable[[Function], Function]:
        def guard(function: Function) -> Function:
            return _guarded(function, _Signature(function, self.vocabulary | kinds, options))

        return guard if function is None else guard(function)


class _Signature:
    """A function's parameters with their kinds, laid out so that a call needs no `inspect`."""

    def __init__(
        self, function: Callable[..., object], kinds: Mapping[str, Kind], options: Collection[str] | None
    ) -> None:
        self.title = function.__qualname__.removesuffix(".__init__").rpartition(".")[2]
        self.positional: list[tuple[str, Kind]] = []
        self.keywords: dict[str, Kind] = {}
        self.required: list[tuple[float, str]] = []  # each with its position
        self.more: tuple[str, Kind] | None = None  # for *names
        self.others: Kind | None = None  # for **keywords that are the user's own names
        for parameter in inspect.signature(function).parameters.values():
            name = parameter.name
            if name == "options":
                self.keywords = {name: kinds[name] for name in options or kinds} | self.keywords
                self.others = None if options else ANYTHING
                continue
            kind = ANYTHING if name == "self" else kinds[name]
            kind = kind.or_none if parameter.default is None else kind
            if parameter.kind is parameter.VAR_KEYWORD:
                self.others = kind
            elif parameter.kind is parameter.VAR_POSITIONAL:
                self.more = name, kind
            else:
                self._add(parameter, kind)
        self._positions = {name: i for i, (name, _) in enumerate(self.positional) if name in self.keywords}

    def _add(self, parameter: inspect.Parameter, kind: Kind) -> None:
        by_position = parameter.kind is not parameter.KEYWORD_ONLY
        if parameter.default is parameter.empty:
            self.required.append((len(self.positional) if by_position else math.inf, parameter.name))
        if by_position:
            self.positional.append((parameter.name, kind))
        if parameter.kind is not parameter.POSITIONAL_ONLY and parameter.name != "self":
            self.keywords[parameter.name] = kind

    def checked(
        self, values: tuple[object, ...], named: dict[str, object]
    ) -> tuple[list[object], dict[str, object]]:
        count, slots = len(values), self.positional
        if count > len(slots):
            if self.more is None:
                names = ", ".join(name for name, _ in slots if name != "self")
                raise BadCall(f"By position, this takes only {self.title}({names}). Give any others by name.")
            slots = slots + [self.more] * (count - len(slots))
        for name, value in named.items():
            if (kind := self.keywords.get(name, self.others)) is None:
                raise BadCall(str(unknown(f"argument of `{self.title}` named", name, self.keywords)))
            if self._positions.get(name, count) < count:
                raise BadCall(f"`{name}` of `{self.title}` is given twice: by position and by name.")
            named[name] = kind.checked(name, value)
        for position, name in self.required:
            if position >= count and name not in named:
                raise BadCall(f"`{self.title}` needs `{name}`.")
        return [kind.checked(name, value) for (name, kind), value in zip(slots, values)], named


def _guarded(function: Function, signature: _Signature) -> Function:
    @functools.wraps(function)
    def guarded(*values: object, **named: object) -> object:
        checked, named = signature.checked(values, named)
        return function(*checked, **named)

    return cast(Function, guarded)


# Ways to make kinds.


def such_that(needs: str, holds: Callable[[Any], object]) -> Kind:
    def convert(value: object) -> object:
        if not holds(value):
            raise ValueError
        return value

    return Kind(needs, convert)


def instance(needs: str, *types: type) -> Kind:
    return such_that(needs, lambda value: isinstance(value, types))


def number(needs: str, holds: Callable[[float], bool]) -> Kind:
    def convert(value: object) -> float:
        value = value[()] if isinstance(value, np.ndarray) else value
        if isinstance(value, bool) or not isinstance(value, float | numbers.Real) or not holds(float(value)):
            raise ValueError
        return float(value)

    return Kind(needs, convert)


def whole(least: int, most: float = math.inf) -> Kind:
    needs = f"a whole number from {least} " + ("up" if most == math.inf else f"to {most:,}")
    in_range = number(needs, lambda value: least <= value <= most and value.is_integer()).convert
    return Kind(needs, lambda value: int(in_range(value)))


def array(needs: str, holds: Callable[[np.ndarray], Any] | None = None) -> Kind:
    """A number, or numbers in any shape, of each of which something `holds`."""

    def convert(value: Any) -> np.ndarray:
        if value is None or np.iscomplexobj(value):
            raise TypeError
        values = np.asarray(value, np.float64)
        if holds is not None and not holds(values).all():
            raise ValueError
        return values

    return Kind(needs, convert)


def either(needs: str, *kinds: Kind) -> Kind:
    def convert(value: object) -> object:
        for kind in kinds[:-1]:
            try:
                return kind.convert(value)
            except (TypeError, ValueError, OverflowError):
                continue
        return kinds[-1].convert(value)

    return Kind(needs, convert)


def several(needs: str, kind: Kind, least: int = 0, most: float = math.inf) -> Kind:
    """A list, from any collection but text or a mapping."""

    def convert(values: object) -> list[object]:
        if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
            raise TypeError
        converted = [kind.convert(value) for value in values]
        if not least <= len(converted) <= most:
            raise ValueError
        return converted

    return Kind(needs, convert)


def by_name(needs: str, kind: Kind, names: type = str) -> Kind:
    """A dictionary, from any mapping or a pandas Series."""

    def convert(values: object) -> dict[Hashable, object]:
        if not hasattr(values, "items") or not all(isinstance(name, names) for name, _ in values.items()):
            raise TypeError
        return {name: kind.convert(value) for name, value in values.items()}

    return Kind(needs, convert)


def _seed(value: Any) -> object:
    if (type(value) is int and value >= 0) or isinstance(value, np.random.Generator):
        return value
    if isinstance(value, float | bool):
        return whole(0).convert(value)
    np.random.default_rng(value)
    return value


def _path(value: Any) -> str:
    """`~` is expanded where it names someone's home, and else is part of the name."""
    if not isinstance(path := os.fspath(value), str) or not path or "\0" in path:
        raise ValueError
    os.fsencode(path)
    path = os.path.expanduser(path)
    return os.path.abspath(path) if path.startswith("~") else path


ANYTHING = Kind("anything", lambda value: value)
# Bytes of a command line that are not valid text arrive as lone surrogates, which cannot be encoded.
TEXT = such_that("text", lambda value: isinstance(value, str) and value.encode() is not None)
FLAG = such_that("True or False", lambda value: isinstance(value, int | np.bool_) and value in (0, 1))
FUNCTION = such_that("a function", callable)
SHARE = number("a share between 0 and 1, such as 0.95", lambda value: 0 < value < 1)
POSITIVE = number("a positive number", lambda value: 0 < value < math.inf)
FINITE = number("a finite number", math.isfinite)
NUMBERS = array("a number or an array of numbers")
SEED = Kind("a whole number from 0 up, or a NumPy generator", _seed).or_none
PATH = Kind("the path of a file", _path)
