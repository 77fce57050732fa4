"""The distributions of a GARCH error over its standard deviation. Each has mean 0 and variance 1."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from likely.families import Family, Normal, SkewT, StudentT
from likely.families.parts import Known, Parameter, Shape
from likely.symbolic import Operand, ops

Given = Mapping[str, Operand]


class NormalNoise:
    parameters: tuple[Parameter, ...] = ()
    limit = ""  # what the model becomes as `nu` grows

    def conditional(
        self, mean: Operand, variance: Operand, params: Given
    ) -> tuple[Family, dict[str, Operand]]:
        """The family and parameters of one row, given the past."""
        return Normal(), {"mu": mean, "sigma": ops.exp(0.5 * ops.log(variance))}

    def draw(self, rng: np.random.Generator, shape: Shape, params: Known) -> np.ndarray:
        return rng.standard_normal(shape)

    def negative_share(self, params: Known) -> float:
        """The mean of z^2 where z is negative, and of 0 elsewhere."""
        return 0.5


class StudentNoise(NormalNoise):
    parameters = SkewT.parameters[2:3]
    limit = "GARCH with normal noise"

    def conditional(
        self, mean: Operand, variance: Operand, params: Given
    ) -> tuple[Family, dict[str, Operand]]:
        sigma = ops.exp(0.5 * (ops.log(variance) + ops.log1p(-2 / params["nu"])))
        return StudentT(), {"mu": mean, "sigma": sigma, "nu": params["nu"]}

    def draw(self, rng: np.random.Generator, shape: Shape, params: Known) -> np.ndarray:
        nu = params["nu"]
        return rng.standard_normal(shape) * np.sqrt((1 - 2 / nu) * nu / rng.chisquare(nu, shape))


class SkewedNoise(NormalNoise):
    parameters = SkewT.parameters[2:]
    limit = "GARCH with two-piece normal noise"

    def conditional(
        self, mean: Operand, variance: Operand, params: Given
    ) -> tuple[Family, dict[str, Operand]]:
        own = super().conditional(mean, variance, params)[1]
        return SkewT(), own | {"nu": params["nu"], "skew": params["skew"]}

    def draw(self, rng: np.random.Generator, shape: Shape, params: Known) -> np.ndarray:
        return np.asarray(SkewT().draw(rng, shape, 0.0, 1.0, params["nu"], params["skew"]))

    def negative_share(self, params: Known) -> float:
        """The side of 0 that has the longer tail lies within one half, where z is mode + width * t."""
        nu, lean = float(params["nu"]), abs(float(params["skew"]))
        student, below = StudentT().given(mu=0.0, sigma=1.0, nu=nu), np.array([0.5, 0.75])
        mode, beyond = SkewT().quantile(1 - (1 + lean) * (1 - below), mu=0.0, sigma=1.0, nu=nu, skew=lean)
        width = (beyond - mode) / student.ppf(below[1])
        cut = -mode / width
        # The tail's moments of order 0, 1 and 2.
        mass, edge = student.sf(cut), (nu + cut**2) * student.pdf(cut)
        first, second = edge / (nu - 1), (nu * mass + cut * edge) / (nu - 2)
        longer = (1 + lean) * (mode**2 * mass + 2 * mode * width * first + width**2 * second)
        return 0.5 - math.copysign(longer - 0.5, params["skew"])


NOISES = {"normal": NormalNoise(), "student_t": StudentNoise(), "skew_t": SkewedNoise()}
