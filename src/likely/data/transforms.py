"""What `scale`, `poly` and the splines learn from the rows. A row counts as often as its frequency.

Formulaic computes the columns from these states, but would itself count each row once.
"""

from __future__ import annotations

import copy
from typing import Any, NamedTuple

import numpy as np

from likely.errors import LikelyError

BY_MOMENTS = ("center", "scale", "standardize")
_CUBIC = ("cr", "cs", "cc")
# Both hold what users wrote, or what formulaic keeps.
Options = dict[str, Any]
State = dict[str, Any]


class Basis(NamedTuple):
    """The columns of a polynomial or a spline. If they span the intercept, the first can be dropped."""

    columns: dict[int, np.ndarray]
    spans_intercept: bool


class Transform(NamedTuple):
    """One call in a formula. `key` is its text."""

    key: str
    name: str
    options: Options

    def apply(self, x: np.ndarray, state: State) -> np.ndarray | Basis:
        values = self._computed(x, self.options, copy.deepcopy(state))
        if isinstance(values, dict):
            columns = {label: np.zeros(len(x)) + column for label, column in values.items()}
            return Basis(columns, bool(self.options.get("include_intercept") or state.get("spans_intercept")))
        if values.ndim == 1:
            return values
        first = 0 if self.options.get("raw") else 1
        return Basis(dict(enumerate(np.ascontiguousarray(values.T), first)), False)

    def learn(self, x: np.ndarray, frequencies: np.ndarray | None, n_rows: int | None = None) -> State:
        """`n_rows` is the number of rows that `x` stands for, if it is a summary of them."""
        counts = np.ones(len(x)) if frequencies is None else frequencies
        # Fractional weights that sum to less than the rows would leave no degrees of freedom.
        counts = counts * max(1.0, (n_rows or len(x)) / counts.sum())
        if self.name == "poly":
            return self._polynomial(x, counts)
        if self.name != "center" and x.min() == x.max():
            raise LikelyError(
                f"`{self.key}` needs values that vary, but every one is {x[0]:g}. Leave the term out."
            )
        if self.name in _CUBIC:
            return self._cubic_spline(x, counts)
        return self._b_spline(x, counts) if self.name == "bs" else self._moments(x, counts)

    def _computed(self, x: np.ndarray, options: Options, state: State) -> Any:
        """Formulaic's values. It adds to `state` whatever is not yet there."""
        from formulaic.transforms import TRANSFORMS

        try:
            result = TRANSFORMS[self.name](x, **options, _state=state)
        except (ArithmeticError, LookupError, TypeError, ValueError) as error:
            raise LikelyError(f"Cannot compute `{self.key}`: {error}") from None
        return getattr(result, "__wrapped__", result)

    def _moments(self, x: np.ndarray, counts: np.ndarray) -> State:
        state: State = {}
        if self.options.get("center", True) is True:
            state["center"] = np.average(x, weights=counts)
        # Formulaic settles the defaults, and the centre and scale that were given as numbers.
        self._computed(x, self.options, state)
        if self.name != "center" and self.options.get("scale", self.options.get("rescale", True)) is True:
            if not counts.sum() > state["ddof"]:
                raise LikelyError(f"`{self.key}` needs more rows than its `ddof`, {state['ddof']}.")
            deviations = x if state["center"] is None else x - state["center"]
            state["scale"] = np.sqrt(np.sum(counts * deviations**2) / (counts.sum() - state["ddof"]))
        return state

    def _polynomial(self, x: np.ndarray, counts: np.ndarray) -> State:
        """The three-term recurrence of the polynomials that are orthogonal over the rows."""
        if self.options.get("raw"):
            return {}
        degree = self.options.get("degree") or 1
        if len(np.unique(x[:1000])) <= degree and len(np.unique(x)) <= degree:
            raise LikelyError(f"`{self.key}` needs at least {degree + 1} different values. Lower its degree.")
        alpha, squared_norms = {}, {0: counts.sum()}
        previous, current = np.zeros(len(x)), np.ones(len(x))
        for k in range(degree):
            alpha[k] = np.sum(counts * x * current**2) / squared_norms[k]
            beta = squared_norms[k] / squared_norms[k - 1] if k else 0.0
            previous, current = current, (x - alpha[k]) * current - beta * previous
            squared_norms[k + 1] = np.sum(counts * current**2)
        return {"alpha": alpha, "norms2": squared_norms}

    def _b_spline(self, x: np.ndarray, counts: np.ndarray) -> State:
        ends, state = np.array([x.min(), x.max()]), State()
        # This checks the options and settles the bounds; the knots that it finds from two values go.
        placed = self.options | {"extrapolation": "extend"}
        self._computed(ends, placed, state)
        low, high, degree = state["lower_bound"], state["upper_bound"], self.options.get("degree", 3)
        inner = np.sort(state["knots"][degree + 1 : -degree - 1])
        if self.options.get("df"):
            used = ((x >= low) & (x <= high)) | (self.options.get("extrapolation") == "extend")
            if not used.any():
                raise LikelyError(f"`{self.key}` has no values between its bounds to place its knots by.")
            inner = _quantiles(x[used], counts[used], np.linspace(0, 1, len(inner) + 2)[1:-1])
        elif ((inner < low) | (inner > high)).any():
            raise LikelyError(
                f"`{self.key}` covers {low:g} to {high:g}, and has a knot outside that. Leave the knot out, "
                "or give wider `lower_bound` and `upper_bound`."
            )
        return state | {"knots": np.pad([low, *inner, high], degree, mode="edge").tolist()}

    def _cubic_spline(self, x: np.ndarray, counts: np.ndarray) -> State:
        """The knots are quantiles of the distinct values, so only the centring depends on frequencies."""
        state: State = {}
        self._computed(np.unique(x), self.options, state)
        constraints, is_cut_off = self.options.get("constraints"), self.options.get("extrapolation") == "zero"
        if constraints == "center":
            extended = self.options | {"extrapolation": "extend"} if is_cut_off else self.options
            free = self._computed(x, extended, state | {"constraints": None})
            state["constraints"] = np.array(
                [[np.average(column, weights=counts) for column in free.values()]]
            )
        # The free columns sum to 1. A saved state that does not say so was fitted with all of them.
        return state | {"spans_intercept": constraints is None and not is_cut_off}


def _quantiles(x: np.ndarray, counts: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """What `np.quantile` gives when each value is repeated `counts` times."""
    if (counts == 1).all():
        return np.quantile(x, shares)
    order = np.argsort(x)
    reached = np.cumsum(counts[order])
    rank, fraction = np.divmod(shares * max(reached[-1] - 1, 0), 1)
    places = np.minimum(np.searchsorted(reached, [rank, rank + 1], side="right"), len(x) - 1)
    below, above = x[order[places]]
    return below + fraction * (above - below)
