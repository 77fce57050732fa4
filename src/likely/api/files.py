"""The public names for reading files."""

from likely.api.arguments import checked
from likely.arguments import ANYTHING, FINITE, FLAG, TEXT, either, several, such_that, whole
from likely.tables.examples import example_path
from likely.tables.files import read_table

__all__ = ["example", "read"]

_WORD = either("", TEXT, such_that("", lambda code: FINITE.convert(code) is not None))

example = checked(example_path)
read = checked(
    source=ANYTHING,
    sep=TEXT,
    decimal=TEXT,
    encoding=TEXT,
    sheet=either("a sheet's name, or its number from 1", TEXT, whole(1)),
    header=whole(0).worded("the line of the column names, from 1, or 0 for none"),
    na=either("a word or a code for a missing value, or a list of them", _WORD, several("", _WORD)),
    strip=either(
        'a currency sign or a unit, such as "$" or "kg", or a list of them', TEXT, several("", TEXT)
    ),
    verbatim=FLAG,
)(read_table)

# Pickle finds a function by these.
for _function, _name in ((example, "example"), (read, "read")):
    _function.__module__, _function.__qualname__ = __name__, _name
