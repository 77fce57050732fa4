"""What a family declares about itself: parameters, support, limits and starting points."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from likely.errors import LikelyError
from likely.symbolic.expr import Operand
from likely.types import Numbers

Known = Mapping[str, Numbers]
Shape = tuple[int, ...]
# The name of the symbol by which a family's `slack` knows how many observations there are.
OBSERVATIONS = "@observations"
# On a link's scale, as good as infinitely far.
FAR_ON_A_LINK = 25.0
# Two values that stand in for a sample keep 12 digits of its spread if that is this share of their size.
RESOLVED = 1e-4


@dataclass(frozen=True)
class Parameter:
    """A parameter with its default link and its range.

    `role` says how it moves the response, which lets a regression start from least squares: a
    "location" adds to it, a "scale" multiplies it, and a "log_location" adds to its logarithm.
    An `edge` is an end of the support, so the data bound it. A `required` one is never estimated.
    """

    name: str
    link: str = "identity"
    lower: float = -math.inf
    upper: float = math.inf
    closed: bool = False  # whether the finite ends of the range are themselves allowed
    role: Literal["location", "scale", "log_location"] | None = None
    edge: Literal["lower", "upper"] | None = None
    required: bool = False
    whole: bool = False
    angle: bool = False
    link_of_terms: str | None = None  # if `link` only serves the search for a single number
    label: str | None = None  # for its coefficients, if not its name
    no_intercept: bool = False  # other parameters play that part

    def admits(self, value: Operand) -> Any:
        """Whether numbers, or an expression, lie in the range."""
        above = value >= self.lower if self.closed and self.lower > -math.inf else value > self.lower
        below = value <= self.upper if self.closed and self.upper < math.inf else value < self.upper
        return above & below


def real(name: str, **options: Any) -> Parameter:
    return Parameter(name, **options)


def location(name: str) -> Parameter:
    return Parameter(name, role="location")


def positive(name: str, **options: Any) -> Parameter:
    return Parameter(name, **{"link": "log", "lower": 0.0, **options})


def probability(name: str, **options: Any) -> Parameter:
    return Parameter(name, **{"link": "logit", "lower": 0.0, "upper": 1.0, "closed": True, **options})


@dataclass(frozen=True)
class Support:
    """The values that a response can take for some choice of parameters. `needs` words it for messages."""

    needs: str
    lower: float = -math.inf
    upper: float = math.inf
    closed: bool = False
    discrete: bool = False
    atom: bool = False  # a continuous response with a point mass at `lower`


REAL = Support("finite numbers")
POSITIVE = Support("positive numbers", lower=0.0)
NONNEGATIVE = Support("numbers from zero up, none negative", lower=0.0, closed=True)
UNIT_INTERVAL = Support("numbers strictly between 0 and 1", lower=0.0, upper=1.0)
COUNTS = Support("whole numbers from zero up", lower=0.0, closed=True, discrete=True)
BINARY = Support("0 or 1", lower=0.0, upper=1.0, closed=True, discrete=True)


@dataclass(frozen=True)
class Limit:
    """As `parameter` tends to `value`, the family becomes the one that `becomes` names.

    `along` has the other parameters that must go to an end of their range with it. A `sharp` limit has an
    end of its support that the family lacks, which the data locate far better than a standard error can say.
    """

    parameter: str
    value: float
    becomes: str
    along: tuple[tuple[str, float], ...] = ()
    sharp: bool = False


Values = Mapping[str, Numbers]
# A larger family's parameter is a number, one of the smaller family's by name, or a function of those.
Rule = float | str | Callable[[Values], Numbers]


class Embedding(NamedTuple):
    """The `values` at which a family is a smaller one. With an `irregular` cause, some can be anything."""

    values: Values
    irregular: str = ""


@dataclass(frozen=True)
class Start:
    """Starting values on the response scale, each a number or an array of shape (data sets, 1).

    A start with a `limit` holds that parameter at its given, far-out value and searches in the others:
    that is how a limit is checked when an ordinary search could miss it or would only crawl towards it.
    """

    values: Mapping[str, Any]
    limit: Limit | None = None


@dataclass(frozen=True)
class Shares:
    """Reported parameters that sum to 1. `logits` names the family's own parameters behind them: the log
    odds of each share but the first, against the first."""

    names: tuple[str, ...]
    logits: tuple[str, ...]


def checked_shares(given: Any, subject: str, hint: str) -> list[float]:
    try:
        shares = [float(share) for share in given]
    except (TypeError, ValueError):
        shares = []
    if not all(share > 0 for share in shares) or not abs(sum(shares) - 1) < 1e-6:
        raise LikelyError(f"{subject} is a list of positive numbers that sum to 1, not {given!r}. {hint}")
    return shares
