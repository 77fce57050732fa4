"""Hansen's (1994) skewed t: two halves of a t density with unequal widths, standardised."""

from __future__ import annotations

import math

import numpy as np
from numpy.random import Generator

from likely.families.base import Family
from likely.families.incomplete import log_student, log_student_peak, student_odds
from likely.families.links import excess_over, room_within_one
from likely.families.parts import OBSERVATIONS, Known, Limit, Shape, Start, Values, location, positive, real
from likely.families.real_line import StudentT, signed
from likely.families.sample import Sample
from likely.kernels import evaluate
from likely.symbolic import Expr, symbol
from likely.symbolic.ops import arcsinh, exp, log, log1p, minimum, sqrt, where
from likely.types import Numbers

# A half whose width is less than this over the number of observations holds none of them at any maximum.
_VANISHING = 0.05
# In widths of such a half. Where `skew` is held, the other rows push one less than `_LEEWAY` into it, and a
# row beyond `_OUTLYING` is an outlier that they have left behind.
_LEEWAY, _OUTLYING = 0.25, 2.0
# A half this narrow holds not even an outlier.
_GONE = 1e-9
# One this narrow is lost in the rounding of `skew`, and the limits are tried there.
_ROUNDING = 2e-15


def _mode_and_scale(nu: Expr, skew: Expr) -> tuple[Expr, Expr]:
    """Where the halves meet, and the mean of their scales, for a mean of 0 and a variance of 1."""
    excess = excess_over(nu, 2.0)
    student_sd = sqrt(1 + 2 / excess)
    a = 4 * skew * exp(log_student_peak(nu)) * student_sd / (1 + 1 / excess)
    b = sqrt(1 + 3 * skew * skew - a * a)
    return -a / b, 1 / (b * student_sd)


_STANDARD = _mode_and_scale(symbol("nu"), symbol("skew"))


def _standard(nu: Numbers, skew: Numbers) -> list[np.ndarray]:
    """`_mode_and_scale` at numbers."""
    return [evaluate(part, {"nu": nu, "skew": skew}) for part in _STANDARD]


def _nu_above_two(student: Values) -> Numbers:
    """A t is a skewed t only where it has a variance. If its estimate has, so may the probe of a nesting."""
    nu = student["nu"]
    return np.where(np.any(nu > 2) & (nu <= 2), nu + 2, nu)


class SkewT(Family):
    """Hansen's skewed t, with mean `mu` and standard deviation `sigma`: `skew` > 0 leans to the right."""

    parameters = (
        location("mu"),
        positive("sigma"),
        real("nu", link="log_above_2", lower=2.0),
        real("skew", link="atanh", lower=-1.0, upper=1.0),
    )
    limits = (
        Limit("skew", 1.0, "half-t", sharp=True),
        Limit("skew", -1.0, "half-t", sharp=True),
        Limit("nu", math.inf, "two-piece normal"),
        Limit("nu", 2.0, "a skewed t with no variance"),
    )
    end_holds_maxima = True
    contains = {
        "Normal": {"nu": math.inf, "skew": 0.0},
        "StudentT": {
            "sigma": lambda v: v["sigma"] / np.sqrt(1 - 2 / _nu_above_two(v)),
            "nu": _nu_above_two,
            "skew": 0.0,
        },
    }

    @staticmethod
    def _on_its_half(y: Expr, mu: Expr, sigma: Expr, nu: Expr, skew: Expr) -> tuple[Expr, Expr, Expr]:
        """`y` as a standard t value, the relative width of its half, and the halves' mean scale."""
        mode, scale = _mode_and_scale(nu, skew)
        from_mode = ((y - mu) / sigma - mode) / scale
        right, left = room_within_one(skew)
        width = where(from_mode < 0, left, right)
        return from_mode / width, width, scale

    def log_density(self, y: Expr, mu: Expr, sigma: Expr, nu: Expr, skew: Expr) -> Expr:
        t, width, scale = self._on_its_half(y, mu, sigma, nu, skew)
        return where(width < _ROUNDING, -math.inf, log_student(t, nu) - (log(sigma) + log(scale)))

    def slack(self, y: Expr, mu: Expr, sigma: Expr, nu: Expr, skew: Expr) -> Expr:
        """As one half vanishes, the mode becomes an end of the support. The mean is no natural coordinate
        for that, so a search has to be led along it."""
        mode, scale = _mode_and_scale(nu, skew)
        narrow = minimum(*room_within_one(skew))
        inside = where(skew < 0, -1.0, 1.0) * (((y - mu) / sigma - mode) / scale)
        outlying = (inside < -_OUTLYING * narrow) & (narrow > _GONE)
        return where((narrow * symbol(OBSERVATIONS) < _VANISHING) & ~outlying, inside + _LEEWAY * narrow, 1.0)

    def log_odds(self, y: Expr, mu: Expr, sigma: Expr, nu: Expr, skew: Expr) -> Expr:
        t, width, _ = self._on_its_half(y, mu, sigma, nu, skew)
        side = where(t < 0, -1.0, 1.0)
        # The tail beyond y is `width` times that of Student's t.
        odds = side * student_odds(nu, arcsinh(t))
        return side * (odds + log1p(-side * skew * exp(-odds)) - log(width))

    def tail_quantile(
        self, q: Numbers, above: bool, mu: Numbers, sigma: Numbers, nu: Numbers, skew: Numbers
    ) -> Numbers:
        near = 1 - signed(skew, above)  # the width of the half in which the tail starts
        width, tail = np.where(q < near / 2, near, near - 2), np.where(q < near / 2, q, q - 1)
        t = StudentT().tail_quantile(tail / width, above, 0.0, 1.0, nu)
        mode, scale = _standard(nu, skew)
        return mu + sigma * (mode + scale * width * t)

    def expectation(self, mu: Numbers, **_: Numbers) -> Numbers:
        return mu

    def variance(self, sigma: Numbers, **_: Numbers) -> Numbers:
        return sigma**2

    def draw(
        self, rng: Generator, shape: Shape, mu: Numbers, sigma: Numbers, nu: Numbers, skew: Numbers
    ) -> Numbers:
        width = np.where(2 * rng.random(shape) < 1 + skew, skew + 1, skew - 1)
        mode, scale = _standard(nu, skew)
        return mu + sigma * (mode + scale * width * np.abs(rng.standard_t(nu, shape)))

    def starts(self, sample: Sample, known: Known) -> list[Start]:
        def matching(nu: Numbers, skew: Numbers) -> Start:
            low, middle, high = (
                self.quantile(q, mu=0.0, sigma=1.0, nu=nu, skew=skew) for q in (0.25, 0.5, 0.75)
            )
            sigma = sample.interquartile_range / (high - low)
            return Start(
                {"mu": sample.quantile(0.5) - sigma * middle, "sigma": sigma, "nu": nu, "skew": skew}
            )

        def half_t(limit: Limit, end: np.ndarray) -> Start:
            skew = limit.value * (1 - _ROUNDING / 2)
            mode = _standard(nu, skew)[0]
            sigma = known.get("sigma", sample.nonzero(np.abs((known.get("mu", sample.mean) - end) / mode)))
            sigma = sample.typical(sigma) * (1.0 if "sigma" in known else 1.01)
            return Start({"mu": end - sigma * mode * 0.995, "sigma": sigma, "nu": nu, "skew": skew}, limit)

        nu = sample.typical(known.get("nu", 6.0))
        if "skew" in known:
            return [matching(nu, sample.typical(known["skew"]))]
        starts = [matching(nu, 0.0)]
        if "mu" in known and "nu" not in known:
            # A mean that is held away from the data is met by a heavy tail on that side.
            starts += [matching(2.2, skew) for skew in (-0.8, 0.8)]
        for limit, end in zip(self.limits, (sample.min, sample.max)):
            if sample.may_end_sharply(-limit.value):
                starts.append(half_t(limit, end))
        return starts
