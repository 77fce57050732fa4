"""Responses that are one of several levels. Rows hold a level's position among them."""

from __future__ import annotations

import copy
import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Self

import numpy as np
from scipy import special

from likely.arguments import Kind
from likely.errors import LikelyError, listed, unknown
from likely.families.base import Family
from likely.families.distribution import checked, common_shape, shape_of_draws
from likely.families.extremes import log_cdf_of_hazard
from likely.families.links import LINKS
from likely.families.parts import Parameter, Shares, Start, Support, checked_shares, real
from likely.families.sample import Sample
from likely.kernels import evaluate
from likely.symbolic import ZERO, Expr, constant, ops, symbol
from likely.symbolic.special import log_ndtr
from likely.types import Numbers, Seed

MAX_LEVELS = 100
_LEVELS = Kind("a level or an array of levels", np.asarray)


class Levels(Family):
    """What Categorical and Ordinal share. The distribution's methods speak of levels, in their order."""

    levels: tuple[Hashable, ...] = ()

    def _with_levels(self, levels: Sequence[Hashable]) -> Self:
        if not 2 <= len(levels) <= MAX_LEVELS:
            raise LikelyError(
                f"{self.name} needs a response with 2 to {MAX_LEVELS} levels, and this one has "
                f"{len(levels):,}." + " Is it a measurement, or an ID?" * (len(levels) > 2)
            )
        family = copy.copy(self)
        family.levels, family._given = tuple(levels), {}
        family.support = Support("one of its levels", 0.0, len(levels) - 1.0, closed=True, discrete=True)
        return family

    def coded(self) -> Self:
        family = copy.copy(self)
        family.levels = tuple(range(len(self.levels)))
        return family

    def labelled(self, values: np.ndarray) -> np.ndarray:
        return np.array(self.levels)[np.asarray(values, int)]

    def shares_of(self, sample: Sample) -> list[np.ndarray]:
        """Each level's share of the sample, kept off zero."""
        shares = [sample.average((sample.values == j) * 1.0) for j in range(len(self.levels))]
        return [np.where(share > 0, share, 0.1 / sample.values.shape[1]) for share in shares]

    def chances(self, **params: Numbers) -> np.ndarray:
        """The probability of each level, along a new last axis."""
        raise NotImplementedError

    @property
    def probabilities(self) -> np.ndarray:
        """The probability of each of `levels`, along the last axis."""
        if not self.levels or any(parameter.name not in self._given for parameter in self.parameters):
            raise LikelyError(f"This {self.name} has no probabilities yet: fit it, and use `fit.predict()`.")
        return self.chances(**{parameter.name: self._given[parameter.name] for parameter in self.parameters})

    def draw(self, rng: np.random.Generator, shape: tuple[int, ...], /, **params: Numbers) -> np.ndarray:
        return (rng.random(shape)[..., None] > self.chances(**params).cumsum(axis=-1)[..., :-1]).sum(
            axis=-1
        ) * 1.0

    def _total(self, y: np.ndarray, include: np.ufunc) -> np.ndarray:
        """The probability of the levels for whose position `include(position, position of y)` holds."""
        levels, y = np.array(self.levels), np.asarray(y)
        common_shape(self.name, y.shape, self.probabilities.shape[:-1])
        if levels.dtype.kind in "iuf" and y.dtype.kind in "biuf" and (np.diff(levels) > 0).all():
            chosen = include(levels, y[..., None])
        elif (matches := y[..., None].astype(object) == levels.astype(object)).any(axis=-1).all():
            chosen = include(np.arange(len(levels)), matches.argmax(axis=-1)[..., None])
        else:
            raise LikelyError(
                f"The levels are {listed(self.levels)}; `{y[~matches.any(axis=-1)].flat[0]}` is not one."
            )
        return (self.probabilities * chosen).sum(axis=-1)[()]

    @checked(y=_LEVELS)
    def pdf(self, y: np.ndarray) -> np.ndarray:
        return self._total(y, np.equal)

    @checked(y=_LEVELS)
    def cdf(self, y: np.ndarray) -> np.ndarray:
        return self._total(y, np.less_equal)

    @checked(y=_LEVELS)
    def sf(self, y: np.ndarray) -> np.ndarray:
        return self._total(y, np.greater)

    @checked(y=_LEVELS)
    def logpdf(self, y: np.ndarray) -> np.ndarray:
        return special.xlogy(1, self.pdf(y))

    @checked(y=_LEVELS)
    def logcdf(self, y: np.ndarray) -> np.ndarray:
        return special.xlogy(1, self.cdf(y))

    @checked(y=_LEVELS)
    def logsf(self, y: np.ndarray) -> np.ndarray:
        return special.xlogy(1, self.sf(y))

    @checked
    def ppf(self, q: np.ndarray) -> np.ndarray:
        common_shape(self.name, q.shape, self.probabilities.shape[:-1])
        below = self.probabilities.cumsum(axis=-1)[..., :-1]
        return self.labelled((np.asarray(q)[..., None] > below * (1 + 1e-14)).sum(axis=-1))

    @checked
    def isf(self, q: np.ndarray) -> np.ndarray:
        return self.ppf(1 - np.asarray(q))

    @checked
    def rvs(self, size: int | tuple[int, ...] | None = None, *, rng: Seed = None) -> np.ndarray:
        shape = shape_of_draws(size, self.probabilities.shape[:-1])
        return self.ppf(np.random.default_rng(rng).random(shape))

    @property
    def is_numbered(self) -> bool:
        return np.array(self.levels).dtype.kind in "biuf"

    def _numbers(self) -> np.ndarray:
        if not self.is_numbered:
            raise LikelyError(
                "These levels are not numbers, so they have no mean. See `predict().probabilities`."
            )
        return np.array(self.levels, float)

    @checked
    def mean(self) -> np.ndarray:
        return self.probabilities @ self._numbers()

    @checked
    def var(self) -> np.ndarray:
        return np.vecdot(self.probabilities, (self._numbers() - np.asarray(self.mean())[..., None]) ** 2)


class Categorical(Levels):
    """Unordered levels with probabilities `p`: a list in the levels' sorted order, or a mapping by level.

    With terms it is the multinomial logit against the first level.
    """

    response = "category"

    def __init__(self, *, p: Sequence[float] | Mapping[Hashable, float] | None = None) -> None:
        super().__init__()
        self._stated: object = p
        if p is not None:
            shares = checked_shares(
                list(p.values()) if isinstance(p, Mapping) else p,
                "`p` of Categorical",
                "Terms go in the formula.",
            )
            self._stated = dict(zip(p, shares)) if isinstance(p, Mapping) else shares
            vars(self).update(vars(self.for_response(list(p) if isinstance(p, Mapping) else range(len(p)))))

    def __repr__(self) -> str:
        return "Categorical()" if self._stated is None else f"Categorical(p={self._stated!r})"

    @property
    def main(self) -> tuple[str, ...]:
        return tuple(parameter.name for parameter in self.parameters)

    @property
    def params(self) -> Mapping[str, Numbers]:
        known = self.parameters and all(parameter.name in self._given for parameter in self.parameters)
        return {**self._given, "p": self.probabilities} if known else super().params

    def constructor_call(self) -> tuple[list[Family], dict[str, object]]:
        return [], {"p": self._stated}

    def freed(self) -> Categorical:
        return Categorical()

    def for_response(self, levels: Sequence[Hashable]) -> Categorical:
        stated: object = self._stated
        if isinstance(stated, Mapping):
            if missing := [level for level in levels if level not in stated]:
                raise LikelyError(f"`p` has no probability for the level {listed(missing)}.")
            levels = [*levels, *(level for level in stated if level not in levels)]
            stated = [stated[level] for level in levels]
        family = self._with_levels(levels)
        names = tuple(f"p[{level}]" for level in levels)
        family.parameters = tuple(real(f"log odds of {name}", label=name) for name in names[1:])
        family.shares = Shares(names, family.main)
        if stated is not None:
            p = np.asarray(stated, float)
            if len(p) != len(levels):
                raise LikelyError(
                    f"`p` needs {len(levels)} numbers, for the levels {listed(levels)}. "
                    "If some levels do not occur in the data, give `p` as a mapping by level."
                )
            family._given = dict(zip(family.main, np.log(p[1:] / p[0]).tolist()))
        return family

    def log_density(self, y: Expr, **logits: Expr) -> Expr:
        own: Expr = ZERO
        for position, logit in enumerate(logits.values(), 1):
            own = ops.where(y == position, logit, own)
        return own - ops.log_sum_exp(ZERO, *logits.values())

    def chances(self, **logits: Numbers) -> np.ndarray:
        return special.softmax(np.stack(np.broadcast_arrays(0.0, *logits.values()), axis=-1), axis=-1)

    def starts(self, sample: Sample, known: Mapping[str, float]) -> list[Start]:
        first, *others = self.shares_of(sample)
        return [Start({name: np.log(share / first) for name, share in zip(self.main, others)})]


def _logistic_between(lower: Expr, upper: Expr, centre: Expr) -> Expr:
    # expit(b) - expit(a) = expit(b) expit(-a) (1 - exp(a - b)), which does not cancel in either tail.
    return ops.log1mexp(lower - upper) - ops.softplus(centre - upper) - ops.softplus(lower - centre)


def _normal_between(lower: Expr, upper: Expr, centre: Expr) -> Expr:
    # Mirror a stretch in the upper half, where the difference of two probabilities near 1 would cancel.
    mirrored = lower + upper > 2 * centre
    far = ops.where(mirrored, centre - upper, lower - centre)
    near = log_ndtr(ops.where(mirrored, centre - lower, upper - centre))
    return near + ops.where(far == -math.inf, 0.0, ops.log1mexp(log_ndtr(far) - near))


def _smallest_extreme_between(lower: Expr, upper: Expr, centre: Expr) -> Expr:
    # The chance of getting to `lower`, times that of the hazard between the two.
    return log_cdf_of_hazard(upper - centre + ops.log1mexp(lower - upper)) - ops.exp(lower - centre)


# By link, log P(lower < Z <= upper) for the latent variable Z around a centre. Either end may be infinite.
_LOG_BETWEEN = {"logit": _logistic_between, "probit": _normal_between, "cloglog": _smallest_extreme_between}


class Ordinal(Levels):
    """Ordered levels, with link P(Y <= j) = `cut[j]` - terms. The logit gives proportional odds."""

    response = "ordered"
    parameters: tuple[Parameter, ...] = (real("terms", no_intercept=True),)

    def __init__(self, *, link: str = "logit") -> None:
        super().__init__()
        self.link = link.lower()
        if self.link not in _LOG_BETWEEN:
            raise unknown("Ordinal link", link, _LOG_BETWEEN)

    @property
    def name(self) -> str:
        return "Ordinal" if self.link == "logit" else f"Ordinal({self.link})"

    def __repr__(self) -> str:
        return "Ordinal()" if self.link == "logit" else f"Ordinal(link={self.link!r})"

    def constructor_call(self) -> tuple[list[Family], dict[str, object]]:
        return [], {} if self.link == "logit" else {"link": self.link}

    def with_link(self, link: str) -> Ordinal:
        """The link that a fit was given is the family's own, as it applies to the cuts too."""
        linked = Ordinal(link=link)
        if self.link not in ("logit", linked.link):
            raise LikelyError(f"The link is given twice: in {self!r} and as link={link!r}.")
        return linked

    def has_the_form_of(self, other: Family) -> bool:
        return super().has_the_form_of(other) and self.name == other.name

    def for_response(self, levels: Sequence[Hashable]) -> Ordinal:
        family = self._with_levels(levels)
        family.parameters = (self.parameters[0], *(real(f"cut[{level}]") for level in levels[:-1]))
        family.rising = tuple(parameter.name for parameter in family.parameters[1:])
        return family

    def log_density(self, y: Expr, terms: Expr, **cuts: Expr) -> Expr:
        lower, upper = constant(-math.inf), constant(math.inf)
        for position, cut in enumerate(cuts.values()):
            lower, upper = ops.where(y == position + 1, cut, lower), ops.where(y == position, cut, upper)
        return _LOG_BETWEEN[self.link](lower, upper, terms)

    def chances(self, terms: np.ndarray, **cuts: Numbers) -> np.ndarray:
        edges = np.stack(np.broadcast_arrays(-np.inf, *cuts.values(), np.inf), axis=-1)
        inputs = {"lower": edges[..., :-1], "upper": edges[..., 1:], "centre": np.expand_dims(terms, -1)}
        return np.exp(evaluate(_LOG_BETWEEN[self.link](*map(symbol, inputs)), inputs))

    def starts(self, sample: Sample, known: Mapping[str, np.ndarray]) -> list[Start]:
        below = np.cumsum(self.shares_of(sample), axis=0)
        cuts = LINKS[self.link].forward(below[:-1] / below[-1])
        return [Start({"terms": 0.0, **dict(zip(self.rising, cuts))})]
