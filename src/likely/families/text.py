"""Families written as text, such as "truncated(weibull, lower=entry)". It is parsed, never run."""

from __future__ import annotations

import ast
import contextlib
import functools
import inspect
from collections.abc import Sequence

from likely.arguments import shown
from likely.errors import LikelyError, unknown
from likely.families.base import Family
from likely.families.custom import Definition
from likely.families.names import family_class
from likely.symbolic.text import parse_expression
from likely.syntax.tokens import Language, Phrase, brief, tokenize

_LANGUAGE = Language("family", longest=100_000, deepest=50)
_CONSTANTS = {"None": None, "True": True, "False": False}
_INFINITIES = ("inf", "+inf", "-inf")
# What NumPy's `repr` puts round a value.
_NUMPY = ("array", "np.float64", "np.int64", "np.str_")
# Beyond this many digits, a whole number is read as a float.
_WHOLE_DIGITS = 15


def as_family(family: str | Family | Definition | type[Family]) -> Family:
    """A family from any way of naming one: text, a class, a user's definition, or itself."""
    if isinstance(family, str):
        return _family(_tokenized(family))
    if isinstance(family, Definition) or (isinstance(family, type) and issubclass(family, Family)):
        return family()
    if not isinstance(family, Family):
        raise LikelyError(
            'A family is a name such as "gamma", an object such as lk.Gamma(), or a function decorated with '
            f"`@lk.family`; {shown(family)} is none of these."
        )
    return family


_tokenized = functools.lru_cache(maxsize=256)(functools.partial(tokenize, language=_LANGUAGE))


def _family(phrase: Phrase) -> Family:
    """A name, or a name with arguments as in Python. Terms, expressions and columns need no quotes."""
    arguments = phrase.part(-1).inside("(")
    words = phrase if arguments is None else phrase.part(0, -1)
    if not words or not all(
        token.kind in ("name", "word", "number") or token.is_sign("-") for token in words.tokens
    ):
        raise LikelyError(
            f"Cannot read the family `{brief(phrase.text)}`.",
            "Write one name, such as gamma, or a name with arguments, such as binomial(n=trials).",
        )
    name = words.text.removeprefix("lk.")
    make = family_class(name)
    if not arguments and not make.wraps:
        return make()
    positional: list[Phrase] = []
    named: dict[str, object] = {}
    for argument in _items(arguments) if arguments else ():
        keyword, *rest = argument.split("=")
        if not rest or not keyword or keyword.tokens[0].kind != "name" or keyword.has("~"):
            positional.append(argument)
        elif keyword.text in named:
            raise LikelyError(f"`{keyword.text}` is given twice in `{brief(phrase.text)}`.")
        else:
            named[keyword.text] = (_inner if keyword.text == "inner" else _value)(
                argument.part(len(keyword) + 1)
            )
    return _called(name, make, positional, named)


def _called(name: str, make: type[Family], unnamed: Sequence[Phrase], named: dict[str, object]) -> Family:
    signature = inspect.signature(make)
    slots = list(signature.parameters.values())
    many, wraps = "components" in signature.parameters, make.wraps
    keywords = [slot.name for slot in slots if slot.kind in (slot.POSITIONAL_OR_KEYWORD, slot.KEYWORD_ONLY)]
    if not any(slot.kind is slot.VAR_KEYWORD for slot in slots):
        for keyword in named.keys() - keywords:
            raise unknown(f"argument of {name} named", keyword, keywords)
    if wraps and not unnamed and "inner" not in named:
        raise LikelyError(f"{name} is made from another family, which comes first: {name}(FAMILY, ...).")
    try:
        signature.bind(*unnamed, **named)
    except TypeError:
        names = keywords or [parameter.name for parameter in make.parameters]
        form = ", ".join("FAMILY" if keyword == "inner" else f"{keyword}=..." for keyword in names)
        raise LikelyError(f"Name each argument of {name}, and give it once: {name}({form}).") from None
    values = [(_inner if many or (wraps and i == 0) else _value)(phrase) for i, phrase in enumerate(unnamed)]
    try:
        return make(*values, **named)
    except LikelyError:
        raise
    except (TypeError, ValueError) as error:
        raise LikelyError(f"{name} cannot take these arguments: {error}.") from None


def _inner(phrase: Phrase) -> Family:
    return as_family(str(_value(phrase))) if _is_string(phrase) else _family(phrase)


def _is_string(phrase: Phrase) -> bool:
    return len(phrase) == 1 and phrase.tokens[0].kind == "string"


def _items(phrase: Phrase) -> list[Phrase]:
    """As in Python, a comma may follow the last."""
    *items, last = phrase.split(",")
    return [*items, last] if last else items


def _value(phrase: Phrase) -> object:
    """A number, a list, a mapping, or text: terms, an expression or a column's name."""
    if not (text := phrase.text):
        raise LikelyError(
            "An argument of the family has no value.", "Write it as name=value, or leave it out."
        )
    if text in _CONSTANTS:
        return _CONSTANTS[text]
    if text.isdecimal() and len(text) <= _WHOLE_DIGITS:
        return int(text)
    if text in _INFINITIES:
        return float(text)
    if (wrapped := phrase.arguments_of(*_NUMPY)) is not None:
        return _value(wrapped)
    if (listing := phrase.inside("[")) is not None or (
        (listing := phrase.inside("(")) and len(_items(listing)) > 1
    ):
        return [_value(item) for item in _items(listing)]
    if (mapping := phrase.inside("{")) is not None:
        return dict(_pair(item, text) for item in _items(mapping))
    if _is_string(phrase):
        try:
            return ast.literal_eval(text)
        except (SyntaxError, ValueError):
            raise LikelyError(f"Cannot read the quoted text {brief(text)}.") from None
    # Arithmetic such as 1/6 is a number. What is no expression at all may still be the name of a column.
    with contextlib.suppress(LikelyError):
        if phrase.tokens[0].kind == "number" and len(phrase) == 1:
            return float(text)
        if (number := parse_expression(text).number) is not None:
            return number
    return text


def _pair(item: Phrase, mapping: str) -> tuple[object, object]:
    parts = [_value(part) for part in item.split(":")]
    if len(parts) != 2 or isinstance(parts[0], list | dict):
        raise LikelyError(f"Cannot read `{brief(mapping)}`: a mapping is written {{level: number, ...}}.")
    return parts[0], parts[1]
