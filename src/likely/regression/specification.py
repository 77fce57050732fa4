"""What the user asked for, checked, before any data is read."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from likely.errors import LikelyError, listed, unknown
from likely.families import Family, Ordinal
from likely.families.links import link_named
from likely.symbolic import Expr
from likely.symbolic.text import parse_expression
from likely.symbolic.tracing import Traced, trace

# The key of the design that the right side of the formula makes.
MAIN = "~"


def is_terms(given: object) -> bool:
    return isinstance(given, str) and given.lstrip().startswith("~")


@dataclass(frozen=True, kw_only=True)
class Options:
    """What any model takes, by reported name."""

    start: Mapping[str, float] = field(default_factory=dict)
    fixed: Mapping[str, float] = field(default_factory=dict)
    bounds: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    priors: Mapping[str, object] | str | None = None
    reml: bool | None = None


@dataclass(frozen=True)
class Specification(Options):
    """`links` is by parameter, or under MAIN for the first. `time` and `series` name columns."""

    family: Family
    links: Mapping[str, str] = field(default_factory=dict)
    weighting: str | None = None
    time: str | None = field(default=None, kw_only=True)
    series: str | None = field(default=None, kw_only=True)
    name_terms: Mapping[str, str] = field(default_factory=dict, kw_only=True)  # of names in expressions
    quadrature: int | None = field(default=None, kw_only=True)

    @classmethod
    def checked(
        cls,
        family: Family,
        link: str | Mapping[str, str] | None = None,
        start: Mapping[str, float] | None = None,
        fixed: Mapping[str, float] | None = None,
        bounds: Mapping[str, object] | None = None,
        priors: Mapping[str, object] | str | None = None,
        weighting: str | None = None,
        reml: bool | None = None,
        time: str | None = None,
        series: str | None = None,
        terms: Mapping[str, str] | None = None,
        quadrature: int | None = None,
    ) -> Specification:
        functions = {
            name: trace(given, relative=True)
            for name, given in family.params.items()
            if callable(given) and not isinstance(given, Traced)
        }
        links = {} if link is None else dict(link) if isinstance(link, Mapping) else {MAIN: link}
        if isinstance(family, Ordinal) and len(links) == 1 and links.keys() <= {MAIN, *family.main}:
            family = family.with_link(links.popitem()[1])
        return cls(
            family.given(**functions) if functions else family,
            {name: link_named(text).name for name, text in links.items()},
            weighting,
            reml=reml,
            start=numbers_by_name("start", start),
            fixed=numbers_by_name("fixed", fixed),
            bounds=bounds_by_name(bounds),
            priors=dict(priors) if isinstance(priors, Mapping) else priors,
            time=time,
            series=series,
            name_terms=dict(terms or {}),
            quadrature=quadrature,
        )

    @property
    def timing(self) -> dict[str, str]:
        """Those of `time` and `series` that were given."""
        given = {"time": self.time, "series": self.series}
        return {option: column for option, column in given.items() if column is not None}

    @property
    def response(self) -> str:
        """How to read the response. A prior on the shares gives a level that never occurred its due."""
        on_shares = isinstance(self.priors, Mapping) and "p" in self.priors
        return "declared" if self.family.response == "category" and on_shares else self.family.response

    @property
    def terms(self) -> dict[str, str]:
        own = {name: given for name, given in self.family.params.items() if is_terms(given)}
        return {**own, **self.name_terms}

    def expressions(self, columns: Collection[str] = ()) -> dict[str, Expr]:
        """The computed parameters. Text that is exactly a column's name needs no quoting."""
        return {
            name: given.expression
            if isinstance(given, Traced)
            else parse_expression(f"`{given}`" if given in columns else given)
            for name, given in self.family.params.items()
            if isinstance(given, Traced) or (isinstance(given, str) and not is_terms(given))
        }

    def columns_used(self, columns: Collection[str]) -> tuple[str, ...]:
        """The table's columns that expressions and functions read."""
        used: dict[str, None] = {}
        for parameter, expression in self.expressions(columns).items():
            for name in sorted(expression.symbols - self.start.keys() - self.fixed.keys()):
                if name in columns:
                    used[name] = None
                elif name != "pi":
                    raise unknown("column", name, columns).advising(
                        f"If `{name}` in `{parameter}` is a parameter to estimate, give it a starting value: "
                        f"start={{{name!r}: 1}}."
                    )
        return tuple(used)

    def for_family(self, family: Family) -> Specification:
        return self if family is self.family else replace(self, family=family)


def numbers_by_name(option: str, values: Mapping[str, Any] | None) -> dict[str, float]:
    if values is None:
        return {}
    try:
        numbers = {name: float(value) for name, value in values.items()}
    except (AttributeError, TypeError, ValueError):
        raise LikelyError(f"`{option}` maps names to numbers, as in {option}={{'a': 1.0}}.") from None
    if bad := [name for name, value in numbers.items() if not math.isfinite(value)]:
        raise LikelyError(f"`{option}` needs finite numbers, and {listed(bad)} is not.")
    return numbers


def bounds_by_name(bounds: Mapping[str, Any] | None) -> dict[str, tuple[float, float]]:
    if bounds is None:
        return {}
    try:
        ranges = {
            name: (-math.inf if low is None else float(low), math.inf if high is None else float(high))
            for name, (low, high) in bounds.items()
        }
    except (AttributeError, TypeError, ValueError):
        raise LikelyError("`bounds` maps names to (low, high), with None for an open end.") from None
    if bad := [name for name, (low, high) in ranges.items() if not low < high]:
        raise LikelyError(f"The bounds of {listed(bad)} need low < high. To hold a value, use `fixed`.")
    return ranges
