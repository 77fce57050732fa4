"""The arguments of the public functions and methods, by name. `@checked` holds each call to them.

A new function needs only that decorator, and a new name one line here. Which words `method`, `link` or
`criterion` may be is for the code that knows them, and so is all that depends on the data.
"""

from __future__ import annotations

import math
import os
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from likely.arguments import (
    ANYTHING,
    FLAG,
    FUNCTION,
    NUMBERS,
    PATH,
    POSITIVE,
    SEED,
    SHARE,
    TEXT,
    Door,
    Kind,
    array,
    by_name,
    either,
    instance,
    number,
    several,
    such_that,
    whole,
)
from likely.estimation.result import Result
from likely.families import Family, as_family
from likely.families.custom import Definition
from likely.formula.weights import WEIGHTINGS
from likely.inference.derived import Derived
from likely.inference.references import SIDES
from likely.tables.sources import as_table

MAX_REPLICATES, MAX_SAMPLE, MAX_DRAWS = 10_000_000, 50_000_000, 1_000_000
REPLICATES = 2000  # of a bootstrap, by default

# The keywords of `fit` that say what the model is, and those of the bootstrap.
MODEL_OPTIONS = (
    "link",
    "priors",
    "start",
    "fixed",
    "bounds",
    "reml",
    "terms",
    "quadrature",
    "time",
    "series",
)
WEIGHTED_OPTIONS = (*MODEL_OPTIONS, "weighting")
BOOTSTRAP_OPTIONS = ("reps", "cluster", "rng", "executor")


def _data(value: object) -> Any:
    """What else a table can be, `data` knows."""
    return PATH.convert(value) if isinstance(value, str | os.PathLike) else value


def _column(value: object) -> Any:
    """Its length and its entries are checked against the table."""
    value = list(value) if isinstance(value, Iterator) else value
    if not hasattr(value, "__len__") or isinstance(value, bytes | Mapping | set | type):
        raise TypeError
    if getattr(value, "ndim", 1) == 0 or hasattr(value, "columns"):
        raise TypeError
    return value


def _is_axes(value: object) -> bool:
    return hasattr(value, "set_xlabel") and not isinstance(value, type)


def _pair(value: object) -> tuple[float | None, float | None]:
    low, high = several("", either("", such_that("", lambda end: end is None), _NUMBER)).convert(value)
    return low, high


def names_in(given: str | Sequence[str] | None) -> list[str]:
    return [given] if isinstance(given, str) else list(given or ())


def one_of(words: Sequence[str]) -> Kind:
    *others, last = (f'"{word}"' for word in words)
    return such_that(f"{', '.join(others)} or {last}", lambda word: isinstance(word, str) and word in words)


def _one_or_many(needs: str, kind: Kind) -> Kind:
    return either(
        needs, Kind("", lambda value: [kind.convert(value)]), by_name("", kind, object), several("", kind)
    )


_NUMBER = number("a number", lambda value: not math.isnan(value))
_NAMES = either("a name, or a list of names", TEXT, several("", TEXT))
_COLUMN = Kind("a column's name, or one value for each row", _column)
LABELS = _COLUMN.or_none
_SIZE = whole(1, MAX_SAMPLE)
_COUNT = whole(1, MAX_REPLICATES)
_TABLE = Kind("a table, a dict of columns or the path of a file", lambda value: as_table(_data(value)))
SOME_ROWS = Kind(
    "a table with at least one row", lambda value: such_that("", len).convert(_TABLE.convert(value))
)
FORMULA = TEXT.worded('text, such as "y ~ x" (a family is given as `family=`)')
FAMILY = Kind("a family", as_family)
STARTS = by_name("a number or an array for each name, as in {'a': 1.0}", NUMBERS)
_ONE_FORMULA = either("", TEXT, FUNCTION)
DERIVABLE = either(
    'text such as "a / b", a function of the parameters, or a list or mapping of them',
    _ONE_FORMULA,
    Kind("", lambda given: such_that("", len).convert(by_name("", _ONE_FORMULA, object).convert(given))),
    several("", _ONE_FORMULA, least=1),
)
SOME_NAMES = either("a name, or a list of names", TEXT, several("", TEXT, least=1))
_FAMILY_AS_GIVEN = instance("", str, Family, Definition, type)
MODEL = either("a fit, a family or a formula", instance("", Result), _FAMILY_AS_GIVEN)

checked = Door(
    # Tables, formulas and models.
    data=Kind("a sample, a table or the path of a file", _data),
    newdata=_TABLE,
    formula=FORMULA,
    family=FAMILY,
    link=either("a link's name, or such names by parameter", TEXT, by_name("", TEXT)).or_none,
    weights=_COLUMN,
    weighting=one_of(WEIGHTINGS).or_none,
    reml=FLAG.or_none,
    priors=either(
        'a mapping such as {"shape": lk.Gamma(mean=2, shape=4)}, or "jeffreys"', TEXT, by_name("", ANYTHING)
    ).or_none,
    start=by_name("a mapping of names to numbers, as in {'a': 1.0}", _NUMBER).or_none,
    fixed=by_name("a mapping of names to numbers, as in {'a': 1.0}", _NUMBER).or_none,
    bounds=by_name("a mapping of names to (low, high), with None for an open end", Kind("", _pair)).or_none,
    missing=TEXT.worded('"drop" or "raise"'),
    time=TEXT.worded("a column's name").or_none,
    series=TEXT.worded("a column's name").or_none,
    terms=by_name('a mapping of names to terms, as in {"a": "~ x"}', TEXT).or_none,
    quadrature=whole(1, 801).or_none,
    by=SOME_NAMES,
    cluster=_COLUMN.or_none,
    loglik=FUNCTION,
    grad=FUNCTION,
    nobs=POSITIVE,
    # Intervals and quantities.
    level=SHARE,
    side=one_of(SIDES),
    method=TEXT.worded("the name of a method").or_none,
    q=array("a share between 0 and 1, such as 0.99, or an array of them", lambda q: (q > 0) & (q < 1)),
    t=array("a number or an array of numbers, with none missing", lambda t: ~np.isnan(t)),
    quantity=either(
        'a quantity of the fit, such as fit.quantile(0.99), or text such as "a / b"',
        instance("", Derived),
        TEXT,
    ),
    values=by_name("one number for each parameter, by name, as in {'p': 0.5}", _NUMBER),
    named=_NUMBER.worded("one number"),
    names=TEXT.worded("the name of a parameter; give two as two arguments"),
    points=whole(3),
    ratio=number("a number above 1, such as 8", lambda ratio: 1 < ratio < math.inf),
    steps=whole(1),
    effects=one_of(("known", "average", "zero")),
    term=TEXT.worded('the name of an effect, such as "g" or "x|g"').or_none,
    conditional=FLAG,
    at=by_name("a value or a list of values for each column, as in {'x': 2}", ANYTHING).or_none,
    over=one_of(("rows", "grid")),
    columns=SOME_NAMES.or_none,
    against=instance("one of the keys", Hashable),
    # Tests, comparisons and simulations.
    hypotheses=TEXT.worded('text such as "a = b"; give several as several arguments'),
    simple=ANYTHING,
    complex=ANYTHING,
    fits=ANYTHING,
    truth=instance("a distribution, such as lk.Weibull(scale=2, shape=1.5), or a fit", Family, Result),
    families=_one_or_many("a list of families, or a mapping of names to them", _FAMILY_AS_GIVEN),
    models=_one_or_many("a list of fits, families or formulas, or a mapping of names to them", MODEL),
    alpha=SHARE.worded("a share between 0 and 1, such as 0.05"),
    nested=either(
        'True, False or "edge"', FLAG, such_that("", lambda text: isinstance(text, str) and text == "edge")
    ),
    criterion=TEXT.worded("the name of a criterion"),
    c_hat=POSITIVE.worded("a positive number, the factor of overdispersion"),
    keep=_NAMES,
    max_terms=whole(0),
    folds=either(
        'a whole number from 2 up, or "loo"',
        whole(2),
        such_that("", lambda text: isinstance(text, str) and text == "loo"),
    ),
    max_rows=_COUNT.or_none,
    n=either(
        f"a whole number from 1 to {MAX_SAMPLE:,}, or a list of up to 100", _SIZE, several("", _SIZE, 1, 100)
    ),
    reps=_COUNT,
    draws=whole(1, MAX_DRAWS),
    rng=SEED,
    executor=such_that(
        "a Dask client or a `concurrent.futures` executor",
        lambda e: hasattr(e, "submit") and not isinstance(e, type),
    ).or_none,
    # Summaries, plots and files.
    rows=whole(1).or_none,
    ml=FLAG,
    kind=TEXT.worded("the name of a plot (axes are given as `ax=`)"),
    ax=such_that("one pair of matplotlib axes", _is_axes),
    name=TEXT.or_none,
    x=TEXT.worded("a column's name").or_none,
    y=TEXT.worded("a column's name").or_none,
    bins=whole(1, 2000).or_none,
    lags=whole(1, 2000).or_none,
    last=whole(2),
    log=FLAG,
    per_year=POSITIVE.worded("a positive number of observations in a year").or_none,
    levels=either("a share between 0 and 1, or a list of them", SHARE, several("", SHARE, least=1)),
    path=PATH,
    command=TEXT,
    also=ANYTHING,
)
