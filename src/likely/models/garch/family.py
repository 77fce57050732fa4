"""GARCH: returns whose variance follows their own recent past (Bollerslev 1986)."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from likely.errors import LikelyError, unknown
from likely.families import register
from likely.families.base import Family
from likely.families.parts import Embedding, Known, Limit, Shape, Start, Values, location, real
from likely.families.real_line import Normal
from likely.families.sample import Sample
from likely.kernels.runs import Runs
from likely.models.garch.noise import NOISES
from likely.models.garch.recursion import Orders, stepped
from likely.models.series import lags
from likely.symbolic import Expr
from likely.types import Numbers

MAX_LAGS = 30
_BURN_IN = 300
# A process whose persistence is nearer to 1 than this is started as if it were not.
_LEAST_DECAY = 0.02
# Pairs of the sums of `alpha` and of `beta`: typical of daily returns, quick to forget, slow to, and at once.
_STARTS, _ARCH_START = ((0.08, 0.88), (0.2, 0.4), (0.02, 0.975), (0.1, 0.02)), (0.3, 0.0)


class GARCH(Family):
    """y = mu + e, where e has variance h = omega + sum alpha e^2 (`p` lags) + sum beta h (`q` lags).

    Before the first row, e^2 and h are the mean of e^2. Stationarity is reported, not imposed. With several
    lags, `alpha`, `gamma` and `beta` are fixed by lists.

    Parameters
    ----------
    noise
        The distribution of e over its standard deviation: "normal", "student_t" or Hansen's "skew_t".
    asymmetric
        Whether a negative e adds `gamma` e^2 more (Glosten, Jagannathan and Runkle 1993).
    ar
        How many lags of y - mu enter the mean; or a list that fixes their coefficients. The likelihood is
        given the first so many rows.
    """

    has_row_density = False

    def __init__(
        self,
        p: int = 1,
        q: int = 1,
        noise: str = "normal",
        asymmetric: bool = False,
        ar: Any = 0,
        **given: object,
    ) -> None:
        if lags.is_list(ar):
            given["ar"], ar = ar, len(ar)
        if not all(lags.is_order(order, least, MAX_LAGS) for order, least in ((p, 1), (q, 0), (ar, 0))):
            raise LikelyError(
                f"GARCH needs whole numbers of lags: `p` from 1, and `q` and `ar` from 0, up to {MAX_LAGS}."
            )
        if noise not in NOISES:
            raise unknown("GARCH noise", noise, NOISES)
        self.orders = orders = Orders(int(ar), int(p), int(q), bool(asymmetric))
        self.p, self.q, self.noise, self.shocks = orders.p, orders.q, noise, NOISES[noise]
        self.ar, self.gammas = (
            lags.numbered("ar", orders.ar),
            _lag_names("gamma", orders.p * orders.asymmetric),
        )
        self.alphas, self.betas = _lag_names("alpha", orders.p), _lag_names("beta", orders.q)
        self.parameters = (
            location("mu"),
            *map(real, self.ar),
            *(real(name, lower=0.0, closed=True) for name in ("omega", *self.alphas)),
            *map(real, self.gammas),
            *(real(name, lower=0.0, closed=True) for name in self.betas),
            *self.shocks.parameters,
        )
        self.limits = (Limit("nu", math.inf, self.shocks.limit),) * bool(self.shocks.limit)
        super().__init__(**lags.by_lag(given, self._lists))
        for name, value in self._given.items():
            if not isinstance(value, float) and not (name == "mu" and str(value).lstrip().startswith("~")):
                raise LikelyError(f"`{name}` of GARCH is free or one number. Only the mean takes terms.")
        self.require_positive(self._given)

    @property
    def _lists(self) -> dict[str, tuple[str, ...]]:
        lists = {"ar": self.ar, "alpha": self.alphas, "gamma": self.gammas, "beta": self.betas}
        return {whole: names for whole, names in lists.items() if names}

    def require_positive(self, values: Known) -> None:
        for alpha, gamma in zip(self.alphas, self.gammas):
            if values.get(alpha, math.inf) + values.get(gamma, math.inf) < 0:
                raise LikelyError(
                    f"`{alpha}` + `{gamma}` of GARCH cannot be negative, or the variance could be."
                )

    @property
    def _options(self) -> dict[str, object]:
        more = {"asymmetric": self.orders.asymmetric, "ar": self.orders.ar}
        return {"p": self.p, "q": self.q, "noise": self.noise, **{name: v for name, v in more.items() if v}}

    def __repr__(self) -> str:
        options = self._options | lags.as_lists(self._given, self._lists)
        return f"GARCH({', '.join(f'{name}={value!r}' for name, value in options.items())})"

    def constructor_call(self) -> tuple[list[Family], dict[str, object]]:
        return [], {**self._options, **self.params}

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
            constant = not any(np.any(found[name]) for name in self.alphas + self.gammas)
            yield Embedding(found, "`beta` is not identified without `alpha`" if constant and self.q else "")

    def log_density(self, y: Expr, **params: Expr) -> Expr:
        raise LikelyError(
            "A GARCH value's distribution depends on the past. Use a fit's `predict` or `forecast`."
        )

    def constants(self, params: Known) -> np.ndarray:
        """As `stepped` takes them."""
        names = (*self.ar, "omega", *self.alphas, *self.gammas, *self.betas)
        return np.array([*(params[name] for name in names), self.negative_share(params)], float)

    def negative_share(self, params: Known) -> float:
        """The share of the variance that negative errors have, where that matters."""
        return self.shocks.negative_share(params) if self.gammas else 0.5

    def persistence_factors(self, params: Known) -> dict[str, float]:
        """The persistence is the sum of these parameters, each times its factor."""
        return dict.fromkeys(self.alphas + self.betas, 1.0) | dict.fromkeys(
            self.gammas, self.negative_share(params)
        )

    def draw(self, rng: np.random.Generator, size: Shape, /, **params: Numbers) -> Numbers:
        """Series along the last axis, after a burn-in if the process is stationary."""
        if not math.prod(size):
            return np.empty(size)
        persistence = float(
            sum(factor * params[name] for name, factor in self.persistence_factors(params).items())
        )
        level, burn = params["omega"] / max(1 - persistence, _LEAST_DECAY), _BURN_IN * (persistence < 1)
        noise = self.shocks.draw(rng, (burn + (size[-1] if size else 1), math.prod(size[:-1])), params).T
        whole = Runs(*np.array([[0], [0], [noise.shape[1]]]))
        start = self.orders.fresh(np.zeros((1, self.orders.ar)), np.array([level], float))
        mean, variance, _ = stepped(self.orders, self.constants(params), whole, start, noise, drawn=True)
        return params["mu"] + (mean + np.sqrt(variance) * noise)[:, burn:].reshape(size)

    def starts(self, sample: Sample, known: Mapping[str, Numbers]) -> list[Start]:
        """As if there were no autoregression."""
        squares = sample.average((sample.values - known.get("mu", sample.mean)) ** 2)
        shared = {"mu": sample.mean, "nu": 7.0, "skew": 0.0, **dict.fromkeys(self.ar + self.gammas, 0.0)}
        starts = []
        for alpha, beta in _STARTS if self.q else (_ARCH_START,):
            values: dict[str, Numbers] = {"omega": sample.nonzero(np.sqrt(squares)) ** 2 * (1 - alpha - beta)}
            values |= dict.fromkeys(self.alphas, alpha / self.p) | dict.fromkeys(
                self.betas, beta / max(self.q, 1)
            )
            starts.append(Start(shared | values))
        return starts


def _lag_names(name: str, count: int) -> tuple[str, ...]:
    return (name,) if count == 1 else lags.numbered(name, count)


register(GARCH)
