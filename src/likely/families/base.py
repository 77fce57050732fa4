"""What every family is: mathematics, plus a statement of how each parameter is given."""

from __future__ import annotations

import copy
import functools
import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from types import MappingProxyType, ModuleType
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from likely.arguments import shown
from likely.errors import LikelyError, unknown
from likely.families import inversion, moments, tails
from likely.families.distribution import Distribution
from likely.families.parts import Embedding, Limit, Parameter, Rule, Shares, Start, Values
from likely.families.sample import Sample
from likely.symbolic import Expr, ops
from likely.symbolic.tracing import Traced
from likely.types import Numbers

if TYPE_CHECKING:
    from scipy.stats.distributions import rv_frozen


class Family(Distribution):
    """A log-density and what goes with it.

    `log_density`, `log_cdf` and `log_sf` take and return expressions, and may assume a `y` inside
    `support`; where the support moves with the parameters they handle the outside themselves. The other
    mathematics takes NumPy arrays. All take parameters by keyword, on their response scale.
    """

    limits: tuple[Limit, ...] = ()
    # The families that are special cases, by name. A parameter with no rule is the one of the same name.
    contains: Mapping[str, Mapping[str, Rule]] = MappingProxyType({})
    wraps: ClassVar[bool] = False  # whether its first argument is another family
    response = "number"  # how the data layer reads the response
    columns: tuple[Hashable, ...] = ()  # of a response that is a vector
    trials: str | None = None  # the parameter that counts a row's observations

    shares: Shares | None = None
    # The parameter that a precision weight w multiplies by a power of w, and that power.
    precision: tuple[str, float] | None = None
    # Whether that parameter is profiled out as a sum of squares, so that t and F distributions apply.
    least_squares = False
    # Whether the log-density is linear in y, but for a term that is free of the parameters.
    linear_in_y = False
    rising: tuple[str, ...] = ()  # parameters that must be in this order
    closed_form = False  # whether, on a plain sample with nothing fixed, its start is the maximum
    has_row_density = True  # false where a row has no distribution by itself
    starts_as_written = False  # whether a user's start replaces the family's own, or only joins them
    # Given the free scalar parameters and the numbers of observations, marks points on the flank of a spike.
    spurious: Callable[[Mapping[str, Any], np.ndarray], np.ndarray] | None = None
    # The least value of a parameter at which the likelihood has no spike.
    spikes_below: Mapping[str, float] = MappingProxyType({})
    end_holds_maxima = False  # whether a regular maximum can press a row against the end of its `slack`
    traced: Mapping[str, Traced] = MappingProxyType({})  # the user's functions that define it

    def __init__(self, *unnamed: object, **given: object) -> None:
        if unnamed:
            names = ", ".join(f"{parameter.name}=..." for parameter in self.parameters)
            raise LikelyError(f"Parameters are given by name, as in {self.name}({names}).")
        self._given = self._checked(given)

    @property
    def name(self) -> str:
        return type(self).__name__

    @property
    def params(self) -> Mapping[str, Any]:
        """The parameters that were given: numbers, arrays, "~ terms", expressions or functions."""
        return MappingProxyType(self._given)

    @property
    def main(self) -> tuple[str, ...]:
        """The parameters that the right side of a formula drives."""
        return tuple(parameter.name for parameter in self.parameters[:1])

    @property
    def innermost(self) -> Family:
        """The family inside all combinators."""
        return self

    @property
    def shared(self) -> Family | None:
        """If its class alone settles its mathematics: one instance for all, on which to cache expressions."""
        kind: Any = type(self)
        return _blank(kind) if vars(self).keys() <= {"_given", "_expressions"} else None

    def for_response(self, levels: Sequence[Hashable]) -> Family:
        """The family once the response's levels or components are known, where its parameters need them."""
        return self

    def coded(self) -> Family:
        """A family of levels as one of their positions, which is how rows hold them."""
        return self

    def labelled(self, values: np.ndarray) -> np.ndarray:
        """Responses as rows hold them, in the user's terms."""
        return values

    def given(self, **values: object) -> Self:
        """A copy with these parameters set, unchecked as they come from a fit. None frees one."""
        family = copy.copy(self)
        family._given = {name: value for name, value in (self._given | values).items() if value is not None}
        return family

    def freed(self) -> Family:
        """A copy with every parameter that can be estimated left out."""
        return self.given(**{p.name: None for p in self.parameters if not p.required})

    def constructor_call(self) -> tuple[list[Family], dict[str, object]]:
        """The families and the keywords from which its class makes it again."""
        # Free parameters are named too: that tells Beta(a, b) from Beta(mean, precision).
        return [], {**self.params, **{p.name: None for p in self.parameters if p.name not in self.params}}

    def _checked(self, given: Mapping[str, object]) -> dict[str, Any]:
        declared = {parameter.name: parameter for parameter in self.parameters}
        checked = {}
        for name, value in given.items():
            if name not in declared:
                raise unknown(f"{self.name} parameter", name, declared)
            if value is not None:
                computed = isinstance(value, str) or callable(value)
                checked[name] = value if computed else self.checked_number(declared[name], value)
        for name, parameter in declared.items():
            if parameter.required and name not in checked:
                raise LikelyError(f"{self.name} needs `{name}`: give a number or the name of a column.")
        return checked

    def checked_number(self, parameter: Parameter, value: object) -> Numbers:
        try:
            numbers = np.array(value, dtype=np.float64)
        except (TypeError, ValueError, OverflowError):
            raise LikelyError(f"`{parameter.name}` of {self.name} cannot be {shown(value)}.") from None
        if not np.all(parameter.admits(numbers)) or (parameter.whole and np.any(numbers % 1)):
            kind = "a whole number " if parameter.whole else ""
            raise LikelyError(
                f"`{parameter.name}` of {self.name} must be {kind}between {parameter.lower:g} and "
                f"{parameter.upper:g}{'' if parameter.closed else ', ends excluded'}; it is {shown(value)}."
            )
        return float(numbers) if numbers.ndim == 0 else numbers

    def __repr__(self) -> str:
        whole = {p.name for p in self.parameters if p.whole and isinstance(self._given.get(p.name), float)}
        given = (f"{name}={int(value) if name in whole else value!r}" for name, value in self._given.items())
        return f"{self.name}({', '.join(given)})"

    # Mathematics that a family supplies.

    def log_density(self, y: Expr, **params: Expr) -> Expr:
        raise NotImplementedError

    def curvature_density(self, y: Expr, **params: Expr) -> Expr | None:
        """For a density with a kink: one with the same value whose Hessian is the expected information."""
        return None

    def slack(self, y: Expr, **params: Expr) -> Expr | None:
        """How far `y` is inside an end of the support that moves: 0 on it, and about 1 for a typical
        value."""
        return None

    def starts(self, sample: Sample, known: Mapping[str, object]) -> Sequence[Start]:
        """Where to start searching, best guess first. Each gives every row a positive density.

        `known` holds the parameters that are fixed, or whose start the user chose: numbers, or arrays that
        broadcast against the sample. They override whatever is returned for them.
        """
        raise NotImplementedError

    def statistics(self, y: np.ndarray, centre: float) -> tuple[np.ndarray, ...]:
        """Each value's share in the sufficient statistics, if there are any. `centre` is a typical value."""
        raise NotImplementedError

    def stand_ins(self, centre: float, *means: float) -> np.ndarray | None:
        """A few values whose `statistics` have these means; None if rounding would spoil that."""
        raise NotImplementedError

    def violations(self, y: np.ndarray, known: Mapping[str, Numbers]) -> Iterator[tuple[np.ndarray, str]]:
        """Masks of impossible values, each with what the family needs. NaN (a censored row) passes."""
        support = self.support
        if support.lower > -math.inf:
            yield (y < support.lower if support.closed else y <= support.lower), support.needs
        if support.upper < math.inf:
            yield (y > support.upper if support.closed else y >= support.upper), support.needs
        if support.discrete:
            yield np.floor(y) < y, support.needs

    def canonical(self, values: Mapping[str, np.ndarray]) -> Mapping[str, np.ndarray]:
        """Of all the parameter values that give the same distribution, the ones to report."""
        return values

    # Mathematics with a general default, which a family replaces where it has a closed form.

    def log_odds(self, y: Expr, **params: Expr) -> Expr:
        """log(cdf / sf): one number from which both tails follow to full precision."""
        return tails.odds_from_density(self, y, params)

    def log_cdf(self, y: Expr, **params: Expr) -> Expr:
        return -ops.softplus(-self.log_odds(y, **params))

    def log_sf(self, y: Expr, **params: Expr) -> Expr:
        return -ops.softplus(self.log_odds(y, **params))

    def tail_quantile(self, q: Numbers, above: bool, /, **params: Numbers) -> Numbers:
        """The value with probability `q` below it, or above it. At 0 and 1 these are the support's ends."""
        return inversion.invert(self, q, above, params)

    def quantile(self, q: Numbers, /, **params: Numbers) -> np.ndarray:
        """Without `params`, at the distribution's own: the same as `ppf`."""
        if not params:
            return self.ppf(q)
        with np.errstate(all="ignore"):
            return np.asarray(self.tail_quantile(np.asarray(q, np.float64), False, **params))[()]

    def ends(self, **params: Numbers) -> tuple[Numbers, Numbers]:
        """The least and greatest possible values for these parameters."""
        return self.support.lower, self.support.upper

    def expectation(self, **params: Numbers) -> Numbers:
        return moments.mean_and_variance(self, params)[0]

    def variance(self, **params: Numbers) -> Numbers:
        return moments.mean_and_variance(self, params)[1]

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...], /, **params: Numbers) -> Numbers:
        """Random values, as floats, in an array of `shape`, against which the parameters broadcast."""
        return self.quantile(np.maximum(rng.random(shape), 2.0**-54), **params)

    def as_scipy(self, stats: ModuleType, /, **params: Numbers) -> rv_frozen:
        """The same distribution, frozen, from the module `scipy.stats`."""
        raise LikelyError(f"SciPy has no {self.name} distribution; use this one's own methods.")

    # What follows from it.

    @property
    def names(self) -> list[str]:
        return [parameter.name for parameter in self.parameters]

    def has_the_form_of(self, other: Family) -> bool:
        """Whether they are one family, whatever parameters each was given."""
        return type(self) is type(other) and self.names == other.names

    def embeddings(self, small: Family, values: Values) -> Iterator[Embedding]:
        """Each way of being the family `small` at `values`. A value that passes unchanged is the same
        object."""
        rules = {} if self.has_the_form_of(small) else self.contains.get(type(small).__name__)
        if rules is not None:
            yield Embedding({name: _applied(rules.get(name, name), values) for name in self.names})

    def special_value(self, small: Family, name: str) -> float | None:
        """The finite number at which the parameter `name` turns this family into `small`, if there is one."""
        rule = self.contains.get(type(small).__name__, {}).get(name)
        return rule if isinstance(rule, float) and math.isfinite(rule) else None

    def log_between(self, lower: Expr | None, upper: Expr | None, params: Mapping[str, Expr]) -> Expr:
        """log P(lower < Y <= upper) for ends anywhere on the line; None is an open end."""
        if upper is None:
            return self.anywhere("log_sf", lower, params)
        if lower is None:
            return self.anywhere("log_cdf", upper, params)
        below, up_to = (self.anywhere("log_cdf", end, params) for end in (lower, upper))
        above, beyond = (self.anywhere("log_sf", end, params) for end in (lower, upper))
        # Subtract within the nearer tail: the difference of two probabilities near 1 cancels.
        return ops.where(
            below < -math.log(2),
            ops.where(below == -math.inf, up_to, up_to + ops.log1mexp(below - up_to)),
            ops.where(beyond == -math.inf, above, above + ops.log1mexp(beyond - above)),
        )

    def anywhere(self, method: str, y: Any, params: Mapping[str, Any]) -> Expr:
        """`log_density`, `log_cdf` or `log_sf` at a `y` that may be infinite or outside the support."""
        support = self.support
        if method == "log_density":
            ends = (y < support.lower) | (y > support.upper) | (ops.magnitude(y) == math.inf)
            if not support.closed:
                ends = ends | (y == support.lower) | (y == support.upper)
            outside = ends | (ops.floor(y) < y) if support.discrete else ends
            return ops.where(outside, -math.inf, self.log_density(y, **params))
        at_bottom, at_top = (-math.inf, 0.0) if method == "log_cdf" else (0.0, -math.inf)
        inside = getattr(self, method)(ops.floor(y) if support.discrete else y, **params)
        below = y < support.lower if support.discrete or support.atom else y <= support.lower
        return ops.where(below | (y == -math.inf), at_bottom, ops.where(y >= support.upper, at_top, inside))


@functools.lru_cache(maxsize=256)
def _blank(kind: Any) -> Family:
    family: Family = object.__new__(kind)
    family._given = {}
    return family


def _applied(rule: Rule, values: Values) -> Numbers:
    return values[rule] if isinstance(rule, str) else rule(values) if callable(rule) else rule
