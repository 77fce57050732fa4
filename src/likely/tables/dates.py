"""Dates that are held as text."""

from __future__ import annotations

import contextlib
import re
from datetime import datetime

import numpy as np

from likely.errors import LikelyError
from likely.tables.column import Column
from likely.tables.series import as_column

DATE = re.compile(
    r"\s*(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ](\d\d?|[A-Za-z]{3,9})[-/. ]\d\d(\d\d)?"
    r"|[A-Za-z]{3,9}\.? \d\d?,? \d{4})([ T]\d\d?:.*)?\s*"
)
_ISO_DAYS = re.compile(r"(?:\d{4}-\d\d-\d\d(?: |$))++")
_DAYS = ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
_TIMES = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")


def parse_dates(column: Column) -> Column:
    """Text as dates, if all of it is in one spelling that can be read in only one way."""
    readings, levels = date_readings(column), column.levels or ()
    if len(readings) != 1:
        example = next((level for level in levels if not DATE.fullmatch(level)), levels[0])
        cause = (
            "may have the day or the month first"
            if readings
            else "is not a date with a full year, spelled as the others are"
        )
        raise LikelyError(f"`{column.name}` has {example!r}, which {cause}. Write dates as 2024-01-31.")
    return readings[0]


def date_readings(column: Column, more_patterns: tuple[str, ...] = ()) -> list[Column]:
    """Each way to read a column of text as dates. `more_patterns` are for `strptime`, spaced as ours are."""
    texts = [level.strip() for level in column.levels or ()]
    if _ISO_DAYS.fullmatch(" ".join(texts)):
        with contextlib.suppress(ValueError):  # many times faster, for the commonest spelling
            days = np.array(texts, dtype="M8[us]")
            return [Column(column.name, "date", days[column.values], column.missing)]
    try:
        readings = {tuple(map(datetime.fromisoformat, texts))}
    except ValueError:
        readings = set()
        texts = [re.sub(r"[-/., ]+|(?<=\d)T(?=\d)", " ", text) for text in texts]
        for pattern in (*(day + time for day in _DAYS for time in _TIMES), *more_patterns):
            with contextlib.suppress(ValueError):
                readings.add(tuple(datetime.strptime(text, pattern) for text in texts))
    return [
        as_column(column.name, reading).take(column.values)._replace(missing=column.missing)
        for reading in readings
    ]
