"""GARCH: returns whose variance follows their own recent past (Bollerslev 1986)."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from likely.errors import LikelyError, unknown
from likely.families import register
from likely.families.base import Family
from likely.families.parts import Embedding, Known, Limit, Shape, Start, Values, location, real
from likely.families.real_line import Normal, StudentT
from likely.families.sample import Sample
from likely.symbolic import Expr, ops
from likely.symbolic.expr import Operand
from likely.types import Numbers

MAX_LAGS = 30
_BURN_IN = 300


class GARCH(Family):
    """y = mu + e, where e has variance h = omega + sum alpha e^2 (`p` lags) + sum beta h (`q` lags).

    `noise` is "normal", or "student_t" scaled to unit variance. Before the first row, e^2 and h are the mean
    of e^2. Stationarity is reported, not imposed. With several lags, `alpha` and `beta` are fixed by lists.
    """

    has_row_density = False

    def __init__(self, p: int = 1, q: int = 1, noise: str = "normal", **given: Any) -> None:
        if not all(
            isinstance(n, numbers.Real) and n % 1 == 0 and least <= n <= MAX_LAGS
            for n, least in ((p, 1), (q, 0))
        ):
            raise LikelyError(
                f"GARCH needs whole numbers of lags: `p` from 1 and `q` from 0, up to {MAX_LAGS}."
            )
        if noise not in ("normal", "student_t"):
            raise unknown("GARCH noise", noise, ("normal", "student_t"))
        self.p, self.q, self.noise = int(p), int(q), noise
        self.alphas, self.betas = _lag_names("alpha", self.p), _lag_names("beta", self.q)
        lags = (real(name, lower=0.0, closed=True) for name in (*self.alphas, *self.betas))
        tails = [real("nu", link="log_above_2", lower=2.0)] * (noise == "student_t")
        self.parameters = (location("mu"), real("omega", lower=0.0, closed=True), *lags, *tails)
        self.limits = (Limit("nu", math.inf, "GARCH with normal noise"),) * len(tails)
        for whole, names in (("alpha", self.alphas), ("beta", self.betas)):
            if np.ndim(given.get(whole, 0)) == 1 and len(given[whole]) == len(names):
                given |= dict(zip(names, given.pop(whole)))
        super().__init__(**given)
        for name, value in self._given.items():
            if not isinstance(value, float) and not (name == "mu" and str(value).lstrip().startswith("~")):
                raise LikelyError(f"`{name}` of GARCH is free or one number. Only the mean takes terms.")

    def __repr__(self) -> str:
        given = dict(self._given)
        for whole, names in (("alpha", self.alphas), ("beta", self.betas)):
            if len(names) > 1 and all(name in given for name in names):
                given[whole] = [given.pop(name) for name in names]
        options = {"p": self.p, "q": self.q, "noise": self.noise, **given}
        return f"GARCH({', '.join(f'{name}={value!r}' for name, value in options.items())})"

    def constructor_call(self) -> tuple[list[Family], dict[str, object]]:
        return [], {"p": self.p, "q": self.q, "noise": self.noise, **self.params}

    def embeddings(self, small: Family, values: Values) -> Iterator[Embedding]:
        if type(small) is Normal:
            values = {"mu": values["mu"], "omega": values["sigma"] ** 2}
        elif type(small) is not GARCH:
            return
        # A single lag has no number.
        known = {name.removesuffix("[1]"): value for name, value in values.items()}
        wanted = {name.removesuffix("[1]"): name for name in self.names}
        if known.keys() <= wanted.keys():
            found = {name: known.get(key, math.inf if key == "nu" else 0.0) for key, name in wanted.items()}
            constant = not any(np.any(found[name]) for name in self.alphas)
            yield Embedding(found, "`beta` is not identified without `alpha`" if constant and self.q else "")

    def conditional(self, mean: Operand, variance: Operand, nu: Any = None) -> tuple[Family, dict[str, Any]]:
        """The family and parameters of one row, given the past."""
        if self.noise == "normal":
            return Normal(), {"mu": mean, "sigma": ops.exp(0.5 * ops.log(variance))}
        return StudentT(), {
            "mu": mean,
            "sigma": ops.exp(0.5 * (ops.log(variance) + ops.log1p(-2 / nu))),
            "nu": nu,
        }

    def log_density(self, y: Expr, **params: Expr) -> Expr:
        raise LikelyError(
            "A GARCH value's distribution depends on the past. Use a fit's `predict` or `forecast`."
        )

    def paths(
        self,
        rng: np.random.Generator,
        size: Shape,
        squares: np.ndarray,
        variances: np.ndarray,
        params: Mapping[str, Numbers],
    ) -> tuple[np.ndarray, np.ndarray]:
        """Errors and variances, (paths, steps), that follow the last `p` squared errors and `q` variances."""
        count, steps = size
        noise, nu = rng.standard_normal((steps, count)), params.get("nu")
        if nu is not None:
            noise *= np.sqrt((1 - 2 / nu) * nu / rng.chisquare(nu, noise.shape))
        alpha, beta = (
            np.array([params[name] for name in names[::-1]], float) for names in (self.alphas, self.betas)
        )
        e2, h = np.empty((self.p + steps, count)), np.empty((self.q + steps, count))
        e2[: self.p], h[: self.q] = squares[:, None], variances[:, None]
        for t, square in enumerate(noise**2):
            h[self.q + t] = params["omega"] + alpha @ e2[t : t + self.p] + beta @ h[t : t + self.q]
            e2[self.p + t] = h[self.q + t] * square
        return (noise * np.sqrt(h[self.q :])).T, h[self.q :].T

    def persistence(self, params: Mapping[str, Any]) -> float:
        return float(sum(params[name] for name in (*self.alphas, *self.betas)))

    def draw(self, rng: np.random.Generator, size: Shape, /, **params: Numbers) -> Numbers:
        """Series along the last axis, after a burn-in if the process is stationary."""
        persistence, shape = self.persistence(params), (math.prod(size[:-1]), size[-1] if size else 1)
        level, burn = params["omega"] / max(1 - persistence, 0.02), _BURN_IN * (persistence < 1)
        errors, _ = self.paths(
            rng, (shape[0], shape[1] + burn), np.full(self.p, level), np.full(self.q, level), params
        )
        return params["mu"] + errors[:, burn:].reshape(size)

    def starts(self, sample: Sample, known: Known) -> list[Start]:
        variance = (
            sample.nonzero(np.sqrt(sample.average((sample.values - known.get("mu", sample.mean)) ** 2))) ** 2
        )
        starts = []
        for alpha, beta in ((0.08, 0.88), (0.2, 0.4), (0.02, 0.975)) if self.q else ((0.3, 0.0),):
            lags = dict.fromkeys(self.alphas, alpha / self.p) | dict.fromkeys(
                self.betas, beta / max(self.q, 1)
            )
            starts.append(
                Start({"mu": sample.mean, "omega": variance * (1 - alpha - beta), "nu": 7.0, **lags})
            )
        return starts


def _lag_names(name: str, count: int) -> tuple[str, ...]:
    return (name,) if count == 1 else tuple(f"{name}[{lag}]" for lag in range(1, count + 1))


register(GARCH)
