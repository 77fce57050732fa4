"""Families by name."""

from __future__ import annotations

import re

from likely.arguments import ANYTHING, FLAG, FUNCTION, NUMBERS, TEXT, Door, either, such_that
from likely.errors import plain, unknown
from likely.families.base import Family

FAMILIES: dict[str, type[Family]] = {}
_WORD_BREAK = re.compile("(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")
# What R, SciPy and textbooks call the very same distributions.
_ALSO_CALLED = {
    **dict.fromkeys(("gaussian", "norm"), "normal"),
    **dict.fromkeys(("t", "student"), "student_t"),
    **dict.fromkeys(("lognorm", "lnorm"), "log_normal"),
    **dict.fromkeys(("exp", "expon"), "exponential"),
    **dict.fromkeys(("negbin", "nbinom", "nbinom2"), "negative_binomial"),
    "nbinom1": "negative_binomial1",
    **dict.fromkeys(("compois", "cmp", "conwaymaxwellpoisson"), "com_poisson"),
    **dict.fromkeys(("gengamma", "generalisedgamma"), "generalized_gamma"),
    **dict.fromkeys(("burr12", "burrxii", "singhmaddala"), "burr"),
    "skewstudent": "skew_t",
    "binom": "binomial",
    "multinomial": "categorical",
    "zip": "zero_inflated(poisson)",
    "zinb": "zero_inflated(negative_binomial)",
}
# A parameter's range and shape are for its family to check.
_PARAMETER = either(
    "a number, an array, text or a function",
    TEXT,
    FUNCTION,
    such_that("", lambda value: value is None or NUMBERS.convert(value) is not None),
)
_checked = Door(
    **dict.fromkeys(("inner", "components", "unnamed", "p", "q", "ar", "weight", "transition"), ANYTHING),
    **dict.fromkeys(("given", "n", "shift", "lower", "upper", "zero", "mu", "cov", "alpha"), _PARAMETER),
    asymmetric=FLAG,
    noise=TEXT,
    link=TEXT,
)


def register(*families: type[Family]) -> None:
    """List each class under its name in snake case, and check the arguments of its own constructor."""
    for family in families:
        if (constructor := vars(family).get("__init__")) is not None:
            setattr(family, "__init__", _checked(constructor))  # noqa: B010 - mypy forbids the assignment
        FAMILIES[_WORD_BREAK.sub("_", family.__name__).lower()] = family


def family_class(text: str) -> type[Family]:
    """The family of this name, whatever its case and underscores."""
    if text in FAMILIES:
        return FAMILIES[text]
    for name, family in FAMILIES.items():
        if plain(name) == plain(str(text)):
            return family
    raise unknown("family", text, FAMILIES, _ALSO_CALLED)
