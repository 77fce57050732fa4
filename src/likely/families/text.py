"""Families written as text, such as "truncated(weibull, lower=entry)". It is parsed, never run."""

from __future__ import annotations

import ast
import contextlib
import inspect
import re
from collections.abc import Callable, Sequence
from typing import Any

from ..errors import LikelyError, unknown
from ..symbolic.text import parse_expression
from .base import Family
from .registry import family_class

MAX_LENGTH = 100_000
MAX_DEPTH = 50

_QUOTED = r"""`[^`]*`|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_TOKEN = re.compile(rf"""{_QUOTED}|[][(){{}},:`'"]""", re.DOTALL)
_CLOSING = {"(": ")", "[": "]", "{": "}"}
_CALL = re.compile(r"(?:lk\.)?([\w -]+)(?:\((.*)\))?", re.DOTALL)
_KEYWORD = re.compile(r"([\w\[\]]+)\s*=(?!=)(.*)", re.DOTALL)
_NUMPY = re.compile(r"(?:array|np\.float64|np\.int64|np\.str_)\((.*)\)", re.DOTALL)
_NUMBER = re.compile(r"[-+]?(?:inf|(?:\d+(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?)")
_CONSTANTS = {"None": None, "True": True, "False": False}


def parse_family(text: str) -> Family:
    """A name, or a name with arguments as in Python. Terms, expressions and columns need no quotes."""
    if len(text) > MAX_LENGTH:
        raise LikelyError(f"A family may have {MAX_LENGTH:,} characters; this one has {len(text):,}.")
    call = _CALL.fullmatch(text.strip())
    if len(_split(text, ",")) > 1 or call is None:
        raise LikelyError(
            f"Cannot read the family `{text[:200]}`. Write one name, such as gamma, or a name with "
            "arguments, such as binomial(n=trials)."
        )
    name, make = call[1].strip(), family_class(call[1])
    positional: list[str] = []
    named: dict[str, Any] = {}
    for argument in _split(call[2] or "", ","):
        if (keyword := _KEYWORD.fullmatch(argument)) is None:
            positional.append(argument)
        elif keyword[1] in named:
            raise LikelyError(f"`{keyword[1]}` is given twice in `{text[:200]}`.")
        else:
            named[keyword[1]] = (_inner if keyword[1] == "inner" else _value)(keyword[2].strip())
    return _called(name, make, positional, named)


def _called(name: str, make: Callable[..., Family], texts: Sequence[str], named: dict[str, Any]) -> Family:
    signature = inspect.signature(make)
    slots = list(signature.parameters.values())
    many = "components" in signature.parameters
    keywords = [slot.name for slot in slots if slot.kind in (slot.POSITIONAL_OR_KEYWORD, slot.KEYWORD_ONLY)]
    wraps = keywords[:1] == ["inner"]
    if not any(slot.kind is slot.VAR_KEYWORD for slot in slots):
        for keyword in named.keys() - keywords:
            raise unknown(f"argument of {name} named", keyword, keywords)
    if wraps and not texts and "inner" not in named:
        raise LikelyError(f"{name} is made from another family, which comes first: {name}(FAMILY, ...).")
    try:
        signature.bind(*texts, **named)
    except TypeError:
        names = keywords or [parameter.name for parameter in getattr(make, "parameters", ())]
        form = ", ".join("FAMILY" if keyword == "inner" else f"{keyword}=..." for keyword in names)
        raise LikelyError(f"Name each argument of {name}, and give it once: {name}({form}).") from None
    values = [(_inner if many or (wraps and i == 0) else _value)(text) for i, text in enumerate(texts)]
    try:
        return make(*values, **named)
    except LikelyError:
        raise
    except (TypeError, ValueError) as error:
        raise LikelyError(f"{name} cannot take these arguments: {error}.") from None


def _inner(text: str) -> Family:
    return parse_family(str(_value(text)) if text.startswith(("'", '"')) else text)


def _value(text: str) -> Any:
    """A number, a list, a mapping, or text: terms, an expression or a column's name."""
    if not text:
        raise LikelyError("An argument of the family has no value. Write it as name=value, or leave it out.")
    if text in _CONSTANTS:
        return _CONSTANTS[text]
    if _NUMBER.fullmatch(text):
        return int(text) if text.isdigit() and len(text) < 16 else float(text)
    if wrapped := _NUMPY.fullmatch(text):
        return _value(wrapped[1].strip())
    if text[0] + text[-1] == "[]" or (text[0] + text[-1] == "()" and len(_split(text, ",", inside=True)) > 1):
        return [_value(item) for item in _split(text, ",", inside=True)]
    if text[0] + text[-1] == "{}":
        pairs = [[_value(part) for part in _split(item, ":")] for item in _split(text, ",", inside=True)]
        if any(len(pair) != 2 or isinstance(pair[0], list | dict) for pair in pairs):
            raise LikelyError(f"Cannot read `{text[:200]}`: a mapping is written {{level: number, ...}}.")
        return dict(map(tuple, pairs))
    if text[0] != "`" and re.fullmatch(_QUOTED, text, re.DOTALL):
        try:
            return ast.literal_eval(text)
        except (SyntaxError, ValueError):
            raise LikelyError(f"Cannot read the quoted text {text[:200]}.") from None
    # Arithmetic such as 1/6 is a number. What is no expression at all may still be the name of a column.
    with contextlib.suppress(LikelyError):
        if (number := parse_expression(text).number) is not None:
            return number
    return text


def _split(text: str, separator: str, *, inside: bool = False) -> list[str]:
    """The parts between separators outside brackets and quotes or, if `inside`, within the outer brackets."""
    parts, start, awaited = [], int(inside), []
    for token in _TOKEN.finditer(text):
        sign = token[0]
        if sign in _CLOSING:
            awaited.append(_CLOSING[sign])
            if len(awaited) > MAX_DEPTH:
                raise LikelyError(f"A family may nest {MAX_DEPTH} brackets deep; simplify this one.")
        elif sign in ("`", "'", '"') or (sign in ")]}" and (not awaited or awaited.pop() != sign)):
            raise LikelyError(f"Cannot read the family `{text[:200]}`: a {sign} has no partner.")
        elif sign == separator and len(awaited) == inside:
            parts.append(text[start : token.start()].strip())
            start = token.end()
    if awaited:
        raise LikelyError(f"Cannot read the family `{text[:200]}`: a closing {awaited[-1]} is missing.")
    last = text[start : len(text) - inside].strip()
    return [*parts, last] if last else parts
