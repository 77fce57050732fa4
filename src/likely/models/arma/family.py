"""ARMA: normal errors that follow their own past values and past innovations (Box and Jenkins 1970)."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from likely.errors import LikelyError
from likely.families import register
from likely.families.base import Family
from likely.families.parts import Embedding, Known, Shape, Start, Values, location, positive, real
from likely.families.real_line import Normal
from likely.families.sample import Sample
from likely.models.arma.kalman import StateSpace
from likely.models.arma.starts import starts_for
from likely.models.series import lags
from likely.symbolic import Expr
from likely.types import Numbers

MAX_ORDER = 25


class ARMA(Family):
    """y = mu + u, where u[t] = sum ar[i] u[t - i] (`p` lags) + e[t] + sum ma[j] e[t - j] (`q` lags).

    The innovations e are normal, with standard deviation `sigma`. The errors u are stationary, and the
    moving average is invertible. A formula's terms drive `mu`. `ar` and `ma` fix their coefficients by lists,
    in which None leaves one free.

    Examples
    --------
    >>> fit = lk.fit(table, "level ~ year", lk.ARMA(2, 1), time="year")
    >>> fit.forecast(newdata={"year": [1973, 1974]}).interval(0.95)
    """

    has_row_density = False

    def __init__(self, p: int = 1, q: int = 0, **given: object) -> None:
        if not all(lags.is_order(order, 0, MAX_ORDER) for order in (p, q)):
            raise LikelyError(f"ARMA needs whole numbers of lags: `p` and `q` from 0, up to {MAX_ORDER}.")
        self.p, self.q = int(p), int(q)
        self.ar, self.ma = lags.numbered("ar", self.p), lags.numbered("ma", self.q)
        self.parameters = (location("mu"), *map(real, self.ar + self.ma), positive("sigma"))
        super().__init__(**lags.by_lag(given, {"ar": self.ar, "ma": self.ma}))
        for name, value in self._given.items():
            if name != "mu" and not isinstance(value, float):
                raise LikelyError(f"`{name}` of ARMA is free or one number. Only the mean takes terms.")
        self.require_stable(self._given)

    def radii(self, values: Known) -> tuple[float, float]:
        """Of the AR and the MA polynomial; 0 for one whose coefficients are not all among `values`."""
        ar, ma = (
            lags.radius(sign * np.array([[values[name] for name in names]])).item()
            if set(names) <= set(values)
            else 0.0
            for names, sign in ((self.ar, -1), (self.ma, 1))
        )
        return ar, ma

    def require_stable(self, values: Known) -> None:
        ar, ma = self.radii(values)
        if ar >= 1:
            raise LikelyError(
                "With these values of `ar`, ARMA is not stationary: a root is not outside the unit circle."
            )
        if ma > 1 + lags.ON_THE_CIRCLE:
            raise LikelyError(
                "With these values of `ma`, ARMA is not invertible: a root is inside the unit circle."
            )

    @property
    def name(self) -> str:
        return f"ARMA({self.p}, {self.q})"

    def __repr__(self) -> str:
        given = lags.as_lists(self._given, {"ar": self.ar, "ma": self.ma})
        return f"ARMA({', '.join([f'{self.p}, {self.q}', *(f'{name}={v!r}' for name, v in given.items())])})"

    def constructor_call(self) -> tuple[list[Family], dict[str, object]]:
        return [], {"p": self.p, "q": self.q, **self.params}

    def embeddings(self, small: Family, values: Values) -> Iterator[Embedding]:
        p, q = (small.p, small.q) if isinstance(small, ARMA) else (0, 0)
        if type(small) in (Normal, ARMA) and p <= self.p and q <= self.q:
            cause = "a factor that the AR and MA parts share cancels, whatever it is"
            yield Embedding(
                {name: values.get(name, 0.0) for name in self.names}, cause * (p < self.p and q < self.q)
            )

    def log_density(self, y: Expr, **params: Expr) -> Expr:
        raise LikelyError(
            "An ARMA value's distribution depends on the past. Use a fit's `predict` or `forecast`."
        )

    def state_space(self, params: Known) -> StateSpace:
        return StateSpace.of(
            *(np.array([[params[name] for name in names]], float) for names in (self.ar, self.ma))
        )

    def draw(self, rng: np.random.Generator, size: Shape, /, **params: Numbers) -> Numbers:
        """Stationary series, along the last axis."""
        system, shape = self.state_space(params), (math.prod(size[:-1]), size[-1] if size else 1)
        errors = system.paths(rng, shape)
        return params["mu"] + params["sigma"] * errors.reshape(size)

    def starts(self, sample: Sample, known: Known) -> list[Start]:
        return starts_for(self.ar, self.ma, sample.values, sample, known)


register(ARMA)
