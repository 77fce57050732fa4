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
Arguments = dict[str, Any]
TransformState = dict[str, Any]


class Basis(NamedTuple):
    """The columns of a polynomial or a spline. If they span the intercept, the first can be dropped."""

    columns: dict[int, np.ndarray]
    spans_intercept: bool


class Transform(NamedTuple):
    """One call in a formula. `key` is its text."""

    key: str
    name: str
    options: Arguments

    def apply(self, x: np.ndarray, state: TransformState) -> np.ndarray | Basis:
        return self._columns(x, self._computed(x, self.options, copy.deepcopy(state)), state)

    def learn(
        self, x: np.ndarray, frequencies: np.ndarray | None, n_rows: int | None = None
    ) -> tuple[TransformState, np.ndarray | Basis]:
        """The state, and the columns of `x`. If `x` is a summary of rows, `n_rows` is their number."""
        if frequencies is not None:
            # Fractional weights that sum to less than the rows would leave no degrees of freedom.
            frequencies = frequencies * max(1.0, (n_rows or len(x)) / frequencies.sum())
        self._require_variation(x)
        options = self._with_knots(x, frequencies) if self.name == "bs" else self.options
        state: TransformState = {}
        values = self._computed(x, options, state)
        if frequencies is not None and (weighted := self._weighted(x, frequencies, state)):
            state |= weighted
            values = self._computed(x, options, state)
        if self.name in BY_MOMENTS and state["scale"] is not None and not np.isfinite(state["scale"]).all():
            raise LikelyError(f"`{self.key}` has no finite scale. It needs more rows than its `ddof`.")
        if self.name in _CUBIC:
            # The free columns sum to 1. A saved state that does not say so was fitted with all of them.
            state["spans_intercept"] = state["constraints"] is None and options.get("extrapolation") != "zero"
        return state, self._columns(x, values, state)

    def _columns(self, x: np.ndarray, values: Any, state: TransformState) -> np.ndarray | Basis:
        if isinstance(values, dict):
            spans_intercept = self.options.get("include_intercept") or state.get("spans_intercept")
            columns = {label: np.zeros(len(x)) + column for label, column in values.items()}
            return Basis(columns, bool(spans_intercept))
        if values.ndim == 1:
            return values
        first = 0 if self.options.get("raw") else 1
        return Basis(dict(enumerate(np.ascontiguousarray(values.T), first)), False)

    def _computed(self, x: np.ndarray, options: Arguments, state: TransformState) -> Any:
        """Formulaic's values. It adds to `state` whatever is not yet there."""
        from formulaic.transforms import TRANSFORMS

        try:
            result = TRANSFORMS[self.name](x, **options, _state=state)
        except (ArithmeticError, LookupError, TypeError, ValueError) as error:
            raise LikelyError(f"Cannot compute `{self.key}`: {error}") from None
        return getattr(result, "__wrapped__", result)

    def _require_variation(self, x: np.ndarray) -> None:
        if self.name == "poly" and not self.options.get("raw"):
            needed = (self.options.get("degree") or 1) + 1
            if len(np.unique(x[:1000])) < needed and len(np.unique(x)) < needed:
                raise LikelyError(f"`{self.key}` needs at least {needed} different values. Lower its degree.")
        elif self.name not in ("center", "poly") and x.min() == x.max():
            raise LikelyError(
                f"`{self.key}` needs values that vary, but every one is {x[0]:g}. Leave the term out."
            )

    def _with_knots(self, x: np.ndarray, counts: np.ndarray | None) -> Arguments:
        """The options of a B-spline. Formulaic takes knots in the order given, and wherever they lie."""
        knots = self.options.get("knots")
        if knots is None and (counts is None or not self.options.get("df")):
            return self.options
        state: TransformState = {}
        # This checks the options, and settles the bounds and the number of knots.
        self._computed(np.array([x.min(), x.max()]), self.options | {"extrapolation": "extend"}, state)
        low, high, degree = state["lower_bound"], state["upper_bound"], self.options.get("degree", 3)
        inner = np.sort(state["knots"][degree + 1 : -degree - 1])
        if knots is None and counts is not None:
            used = ((x >= low) & (x <= high)) | (self.options.get("extrapolation") == "extend")
            if not used.any():
                return self.options
            inner = _quantiles(x[used], counts[used], np.linspace(0, 1, len(inner) + 2)[1:-1])
        elif ((inner < low) | (inner > high)).any():
            raise LikelyError(
                f"`{self.key}` covers {low:g} to {high:g}, and has a knot outside that. Leave the knot out, "
                "or give wider `lower_bound` and `upper_bound`."
            )
        return self.options | {"df": None, "knots": inner.tolist()}

    def _weighted(self, x: np.ndarray, counts: np.ndarray, state: TransformState) -> TransformState:
        """The entries of a state that frequencies change. A cubic spline's knots follow distinct values."""
        options = self.options
        if self.name in BY_MOMENTS:
            center = np.average(x, weights=counts) if options.get("center", True) is True else state["center"]
            if self.name == "center" or options.get("scale", options.get("rescale", True)) is not True:
                return {"center": center}
            squares = counts @ (x if center is None else x - center) ** 2
            return {"center": center, "scale": np.sqrt(squares / (counts.sum() - state["ddof"]))}
        if self.name == "poly" and not options.get("raw"):
            return _recurrence(x, counts, len(state["alpha"]))
        if self.name in _CUBIC and options.get("constraints") == "center":
            uncut = {"extrapolation": "extend"} if options.get("extrapolation") == "zero" else {}
            free = self._computed(x, options | uncut, state | {"constraints": None})
            return {
                "constraints": np.array([[np.average(column, weights=counts) for column in free.values()]])
            }
        return {}


def _recurrence(x: np.ndarray, counts: np.ndarray, degree: int) -> TransformState:
    """The three-term recurrence of the polynomials that are orthogonal over the rows."""
    alpha, squared_norms = {}, {0: counts.sum()}
    previous, current = np.zeros(len(x)), np.ones(len(x))
    for k in range(degree):
        alpha[k] = counts @ (x * current**2) / squared_norms[k]
        beta = squared_norms[k] / squared_norms[k - 1] if k else 0.0
        previous, current = current, (x - alpha[k]) * current - beta * previous
        squared_norms[k + 1] = counts @ current**2
    return {"alpha": alpha, "norms2": squared_norms}


def _quantiles(x: np.ndarray, counts: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """What `np.quantile` gives when each value is repeated `counts` times."""
    order = np.argsort(x)
    reached = np.cumsum(counts[order])
    rank, fraction = np.divmod(shares * max(reached[-1] - 1, 0), 1)
    places = np.minimum(np.searchsorted(reached, [rank, rank + 1], side="right"), len(x) - 1)
    below, above = x[order[places]]
    return below + fraction * (above - below)
