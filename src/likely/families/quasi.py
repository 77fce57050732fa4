"""Quasi-likelihoods: a mean and a variance, and no distribution (Wedderburn 1974).

What is maximised is the extended quasi-likelihood, in which the dispersion is a scale of the deviance as
`sigma` is of a sum of squares. The dispersion that is reported is Pearson's.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NoReturn

import numpy as np

from likely.errors import LikelyError
from likely.families.base import Family
from likely.families.parts import NONNEGATIVE, Known, Start, positive, probability
from likely.families.sample import Sample
from likely.symbolic import Expr
from likely.symbolic.ops import log, log1p
from likely.symbolic.stable import negative_deviance
from likely.types import Numbers


class Quasi(Family):
    support = NONNEGATIVE
    precision = ("dispersion", -1.0)
    least_squares = True
    has_row_density = False

    def half_deviance(self, y: Expr, **params: Expr) -> Expr:
        raise NotImplementedError

    def log_density(self, y: Expr, dispersion: Expr, **params: Expr) -> Expr:
        return -self.half_deviance(y, **params) / dispersion - 0.5 * log(dispersion)

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise LikelyError(
            f"{self.name} states a mean and a variance, and no distribution.",
            "Use the fit's `mean`, or for probabilities and simulations a family such as NegativeBinomial or "
            "BetaBinomial.",
        )

    anywhere = log_between = tail_quantile = draw = _refuse


class QuasiPoisson(Quasi):
    """A response from zero up, with variance `dispersion` times its `mean`."""

    parameters = (positive("mean", role="scale", closed=True), positive("dispersion"))

    def half_deviance(self, y: Expr, mean: Expr) -> Expr:
        return -negative_deviance(y, mean - y, log(mean) - log(y))

    def expectation(self, mean: Numbers, dispersion: Numbers) -> Numbers:
        return mean

    def variance(self, mean: Numbers, dispersion: Numbers) -> Numbers:
        return dispersion * mean

    def starts(self, sample: Sample, known: Known) -> list[Start]:
        mean = np.where(sample.mean > 0, sample.mean, 1e-3)
        return [Start({"mean": mean, "dispersion": sample.sd**2 / mean})]


class QuasiBinomial(Quasi):
    """Successes in `n` trials, with `dispersion` times the binomial variance. Without `n`, a share."""

    parameters = (probability("p"), positive("dispersion"), positive("n", required=True))
    trials = "n"

    def __init__(self, *, n: object = 1.0, **given: object) -> None:
        super().__init__(n=1.0 if n is None else n, **given)

    def half_deviance(self, y: Expr, p: Expr, n: Expr) -> Expr:
        failures, excess = n - y, n * p - y
        of_successes = negative_deviance(y, excess, log(p) + log(n) - log(y))
        return -(of_successes + negative_deviance(failures, -excess, log1p(-p) + log(n) - log(failures)))

    def expectation(self, p: Numbers, dispersion: Numbers, n: Numbers) -> Numbers:
        return n * p

    def variance(self, p: Numbers, dispersion: Numbers, n: Numbers) -> Numbers:
        return dispersion * n * p * (1 - p)

    def violations(self, y: np.ndarray, known: Known) -> Iterator[tuple[np.ndarray, str]]:
        yield from super().violations(y, known)
        yield y > known["n"], "shares up to 1, or with `n`, no more successes than trials"

    def starts(self, sample: Sample, known: Known) -> list[Start]:
        share = np.clip(sample.mean / sample.typical(known["n"]), 1e-3, 1 - 1e-3)
        return [Start({"p": share, "dispersion": 1.0})]
