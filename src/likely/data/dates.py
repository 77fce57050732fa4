"""Dates that are held as text."""

from __future__ import annotations

import re
from datetime import datetime

import numpy as np

from likely.data.column import Column
from likely.errors import LikelyError

DATE = re.compile(
    r"\s*(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ](\d\d?|[A-Za-z]{3,9})[-/. ]\d\d(\d\d)?"
    r"|[A-Za-z]{3,9}\.? \d\d?,? \d{4})([ T]\d\d?:.*)?\s*"
)
_DAYS = ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
_TIMES = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")


def parse_dates(column: Column) -> Column:
    """Text as dates, if all of it is in one spelling that can be read in only one way."""
    levels = column.levels or ()
    texts = [re.sub(r"[-/., ]+|(?<=\d)T(?=\d)", " ", level.strip()) for level in levels]
    readings = set()
    for pattern in (day + time for day in _DAYS for time in _TIMES):
        try:
            readings.add(tuple(datetime.strptime(text, pattern) for text in texts))
        except ValueError:
            continue
    if len(readings) != 1:
        example = next((level for level in levels if not DATE.fullmatch(level)), levels[0])
        cause = (
            "may have the day or the month first"
            if readings
            else "is not a date with a full year, spelled as the others are"
        )
        raise LikelyError(f"`{column.name}` has {example!r}, which {cause}. Write dates as 2024-01-31.")
    return Column(
        column.name, "date", np.array(readings.pop(), dtype="M8[us]")[column.values], column.missing
    )
