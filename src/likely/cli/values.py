"""Options that hold lists and name=value pairs. Each may be repeated, or hold several with commas between."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from likely.families.base import Family

Parser = Callable[[click.Context, click.Parameter, Sequence[str]], Any]


def split(text: str, separator: str) -> list[str]:
    """At separators outside brackets and backticks, as names such as `cov[a,b]` hold commas."""
    parts, start, depth, quoted = [], 0, 0, False
    for position, char in enumerate(text):
        quoted ^= char == "`"
        depth += 0 if quoted else (char in "([{") - (char in ")]}")
        if char == separator and depth <= 0 and not quoted:
            parts.append(text[start:position].strip())
            start = position + 1
    return [*parts, text[start:].strip()]


def items(texts: Sequence[str]) -> list[str]:
    return [item for text in texts for item in split(text, ",") if item]


def pairs(texts: Sequence[str], example: str) -> dict[str, str]:
    found: dict[str, str] = {}
    for item in items(texts):
        name, *value = split(item, "=")
        if not name or not "".join(value):
            raise click.BadParameter(f"{item!r} is not NAME=VALUE, as in {example}.")
        if (name := name.strip("`")) in found:
            raise click.BadParameter(f"{name!r} is given twice.")
        found[name] = "=".join(value)
    return found


def number(text: str) -> float:
    with contextlib.suppress(ValueError):
        if not math.isnan(value := float(text)):
            return value
    raise click.BadParameter(f"{text!r} is not a number.")


def callback(parse: Callable[[Sequence[str]], object]) -> Parser:
    return lambda _context, _parameter, texts: parse(texts)


def numbers(texts: Sequence[str]) -> list[float]:
    return list(map(number, items(texts)))


def named_numbers(texts: Sequence[str]) -> dict[str, float]:
    return {name: number(text) for name, text in pairs(texts, "a=1,b=0.5").items()}


def ranges(texts: Sequence[str]) -> dict[str, tuple[float | None, ...]]:
    stated = {name: text.split(":") for name, text in pairs(texts, "a=0:1").items()}
    if any(len(ends) != 2 for ends in stated.values()):
        raise click.BadParameter("write NAME=LOW:HIGH, as in a=0:1. Leave out an open end, as in a=0:")
    return {
        name: tuple(number(end) if end.strip() else None for end in ends) for name, ends in stated.items()
    }


def links(texts: Sequence[str]) -> str | dict[str, str]:
    if len(stated := items(texts)) == 1 and "=" not in stated[0]:
        return stated[0]
    return pairs(texts, "mu=log,sigma=identity")


def terms(texts: Sequence[str]) -> dict[str, str]:
    return pairs(texts, "'a=~ group'")


def priors(texts: Sequence[str]) -> str | dict[str, object]:
    if [text.strip().lower() for text in texts] == ["jeffreys"]:
        return "jeffreys"
    stated = pairs(texts, "'shape=gamma(mean=2, shape=4)'")
    return {name: family(text) for name, text in stated.items()}


def family(text: str) -> Family:
    import likely.models.registry  # noqa: F401 - the kinds of model register their own families
    from likely.families import as_family

    return as_family(text)


def rows(texts: Sequence[str]) -> object:
    """New rows, one for each text. They are read as a file is, so that a value means what it would there."""
    if not texts:
        return None
    import csv
    import io

    import likely as lk

    stated = [pairs([text], "dose=2,sex=F") for text in texts]
    if any(row.keys() != stated[0].keys() for row in stated):
        raise click.BadParameter("each row must name the same columns. Write one row as dose=2,sex=F")
    stream = io.StringIO()
    writer = csv.DictWriter(stream, list(stated[0]), delimiter="\t")
    writer.writeheader()
    writer.writerows(stated)
    return lk.read(io.BytesIO(stream.getvalue().encode(errors="replace")), sep="tab", decimal=".", header=1)
