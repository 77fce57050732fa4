"""The Kalman filter of ARMA errors, in Harvey's (1989) form, for innovations of variance 1.

The state moves as x' = T x + R e, and its first entry is the error. The filter's own state is the mean of x
given the past, then the upper triangle of its covariance.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from likely.kernels.recursion import Recursion, Step, with_two_derivatives
from likely.symbolic import ONE, ZERO, Expr, Value, ops

# A power of T with entries below this adds only rounding to a covariance. After so many squarings, that holds
# for every T that floating point can tell from one with a unit root.
_VANISHED, _DOUBLINGS = 1e-10, 60


def state_size(p: int, q: int) -> int:
    return max(p, q + 1)


def filter_size(p: int, q: int) -> int:
    return state_size(p, q) * (state_size(p, q) + 3) // 2


@dataclass(frozen=True)
class StateSpace:
    """For a batch of models: `transition` T is (members, size, size), and `loading` R (members, size, 1)."""

    transition: np.ndarray
    loading: np.ndarray

    @classmethod
    def of(cls, ar: np.ndarray, ma: np.ndarray) -> StateSpace:
        (count, p), q = ar.shape, ma.shape[1]
        size = state_size(p, q)
        transition, loading = np.tile(np.eye(size, k=1), (count, 1, 1)), np.ones((count, size, 1))
        transition[:, :p, 0], loading[:, 1 : q + 1, 0], loading[:, q + 1 :] = ar, ma, 0.0
        return cls(transition, loading)

    @property
    def size(self) -> int:
        return self.loading.shape[1]

    def stationary_covariance(self) -> np.ndarray:
        return self._lyapunov((self.loading @ self.loading.mT)[:, None])[:, 0]

    @cached_property
    def _powers(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """T, its square, the square of that and so on, each for the members in which it has not vanished."""
        members, power = np.arange(len(self.transition)), self.transition[:, None]
        powers: list[tuple[np.ndarray, np.ndarray]] = []
        while len(members) and len(powers) < _DOUBLINGS:
            powers.append((members, power))
            power = power @ power
            if not (left := np.abs(power).max(axis=(1, 2, 3)) > _VANISHED).all():
                members, power = members[left], power[left]
        return [*powers, (members, power)]

    def _lyapunov(self, forcing: np.ndarray) -> np.ndarray:
        """P = T P T' + `forcing`, for (members, any, size, size), by doubling the terms of its series."""
        total = np.array(forcing)
        for members, power in self._powers[:-1]:
            some = members if len(members) < len(total) else slice(None)
            total[some] += power @ total[some] @ power.mT
        total[self._powers[-1][0]] = np.nan
        return total

    def fresh(self) -> np.ndarray:
        """The filter's state before any row: (members, filter size)."""
        return packed(self.stationary_covariance())

    def fresh_with_derivatives(self, moves: StateSpace, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """The same in the four parts of `with_two_derivatives`: (members, parts x filter size, lanes).

        `moves` has the change of T and R in each direction, of which lane i pairs `a[i]` and `b[i]`.
        """
        t, r, dt, dr = self.transition[:, None], self.loading[:, None], moves.transition, moves.loading
        value = self.stationary_covariance()[:, None]
        half = dt @ value @ t.mT + dr @ r.mT
        slopes = self._lyapunov(half + half.mT)
        half = (
            (dt[a] @ slopes[:, b] + dt[b] @ slopes[:, a]) @ t.mT + dt[a] @ value @ dt[b].mT + dr[a] @ dr[b].mT
        )
        parts = np.broadcast_arrays(value, slopes[:, a], slopes[:, b], self._lyapunov(half + half.mT))
        return np.concatenate([packed(part) for part in parts], axis=2).mT

    def covariance_in(self, state: np.ndarray) -> np.ndarray:
        """Of one state of the filter."""
        covariance, upper = np.zeros((self.size, self.size)), _upper(self.size)
        covariance[upper] = covariance.T[upper] = state[self.size :]
        return covariance

    def paths(self, rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
        """Stationary errors of the first model, (paths, steps)."""
        from scipy import signal

        variances, axes = np.linalg.eigh(self.stationary_covariance()[0])
        first = rng.standard_normal((shape[0], self.size)) @ (axes * np.sqrt(np.maximum(variances, 0.0))).T
        innovations = rng.standard_normal(shape)
        innovations[:, 0] = 0.0  # it is part of the first state
        numerator, denominator = np.r_[self.loading[0, :, 0], 0.0], np.r_[1.0, -self.transition[0, :, 0]]
        return signal.lfilter(numerator, denominator, innovations, zi=first)[0]

    def variance_of_sum(self, covariance: np.ndarray, steps: int) -> float:
        """Of the next errors of the first model, from a state with this covariance."""
        reach, variance = np.eye(self.size)[0], 0.0
        for _ in range(steps - 1):
            variance += (reach @ self.loading[0, :, 0]) ** 2
            reach = reach @ self.transition[0] + np.eye(self.size)[0]
        return float(variance + reach @ covariance @ reach)


@functools.cache
def _upper(size: int) -> tuple[np.ndarray, np.ndarray]:
    rows, columns = np.triu_indices(size)
    return rows, columns


def packed(covariance: np.ndarray) -> np.ndarray:
    """As a state of the filter, with a mean of zero."""
    rows, columns = _upper(covariance.shape[-1])
    return np.concatenate([np.zeros(covariance.shape[:-1]), covariance[..., rows, columns]], axis=-1)


def _advance(
    state: Sequence[Expr], ar: Sequence[Expr], ma: Sequence[Expr], error: Expr, seen: Expr
) -> list[Expr]:
    """Take in the error, if it is `seen`, and step on. The new state is followed by the step's two terms of
    the likelihood: the innovation's square over its variance, and the logarithm of that variance."""
    size = state_size(len(ar), len(ma))
    mean, pairs = [*state[:size], ZERO], list(zip(*(each.tolist() for each in _upper(size))))
    cov = dict(zip(pairs, state[size:]))
    innovation, precision = error - mean[0], 1 / cov[0, 0]

    def updated_mean(i: int) -> Expr:
        gained = error if i == 0 else mean[i] + cov.get((0, i), ZERO) * precision * innovation
        return ops.where(seen, gained, mean[i])

    def updated_cov(i: int, j: int) -> Expr:
        if j >= size:
            return ZERO
        return ops.where(seen, ZERO if i == 0 else cov[i, j] - cov[0, i] * precision * cov[0, j], cov[i, j])

    t, r = [*ar, *[ZERO] * size], [ONE, *ma, *[ZERO] * size]
    means = [t[i] * updated_mean(0) + updated_mean(i + 1) for i in range(size)]
    covs = [
        updated_cov(i + 1, j + 1)
        + t[i] * (t[j] * updated_cov(0, 0) + updated_cov(0, j + 1))
        + t[j] * updated_cov(0, i + 1)
        + r[i] * r[j]
        for i, j in pairs
    ]
    terms = innovation * precision * innovation, ops.log(cov[0, 0])
    return [*means, *covs, *(ops.where(seen, term, 0.0) for term in terms)]


def _seen(error: Expr, gaps: bool) -> Expr:
    return error == error if gaps else ONE


@functools.lru_cache(maxsize=64)
def deviance_filter(p: int, q: int, gaps: bool) -> Recursion:
    """It sums the two terms of the likelihood. Its constants are `ar` and `ma`, and a gap's error is NaN."""

    def step(state: list[Expr], constants: list[Expr], error: list[Expr]) -> Step:
        found = _advance(state, constants[:p], constants[p:], error[0], _seen(error[0], gaps))
        return Step(found[:-2], found[-2:])

    return Recursion(step, filter_size(p, q), p + q, [1])


@functools.lru_cache(maxsize=64)
def predicting_filter(p: int, q: int, gaps: bool, covariances: bool = False) -> Recursion:
    """It keeps each step's mean and variance given the past, and may go on to its `covariances` with the rest
    of the state. Each lane filters a column that it picks, with the gaps of the errors."""
    size = state_size(p, q)

    def step(state: list[Expr], constants: list[Expr], error: list[Expr], column: Expr) -> Step:
        found = _advance(state, constants[:p], constants[p:], column, _seen(error[0], gaps))
        return Step(found[:-2], kept=[state[0], *state[size : 2 * size if covariances else size + 1]])

    return Recursion(step, filter_size(p, q), p + q, [1], picked=1)


@functools.lru_cache(maxsize=64)
def differentiating_filter(p: int, q: int, gaps: bool, by_step: bool = False) -> Recursion:
    """As `deviance_filter`, in the four parts of `with_two_derivatives`. The second direction may also move
    the errors, by a column that is picked. With `by_step`, it keeps each step's terms and their slopes."""
    size, count = filter_size(p, q), p + q

    def step(state: list[Expr], constants: list[Expr], error: list[Expr], move: Expr) -> Step:
        def advance(state: list[Expr], lags: list[Expr], moved: list[Expr]) -> Sequence[Value]:
            return _advance(state, lags[:p], lags[p:], moved[0], _seen(error[0], gaps))

        parts = with_two_derivatives(
            advance,
            [state[i * size : (i + 1) * size] for i in range(4)],
            [*(constants[i * count : (i + 1) * count] for i in range(3)), [ZERO] * count],
            [error, [ZERO], [move], [ZERO]],
        )
        terms = [term for part in parts for term in part[-2:]]
        return Step(
            [entry for part in parts for entry in part[:-2]], terms, [terms[0], *terms[4:6]] * by_step
        )

    return Recursion(step, 4 * size, 3 * count, [1], picked=1)


@functools.lru_cache(maxsize=64)
def smoother(p: int, q: int) -> Recursion:
    """From the innovations over their variances, and the first row of each step's covariance, it keeps the
    inverse covariance of all errors times the errors (de Jong 1989). Both are 0 in a gap."""
    size = state_size(p, q)

    def step(later: list[Expr], ar: list[Expr], scaled: list[Expr], gain: list[Expr]) -> Step:
        back = [sum((a * b for a, b in zip(ar, later)), ZERO), *later[:-1]]
        solved = scaled[0] - sum((a * b for a, b in zip(gain, back)), ZERO)
        return Step([back[0] + solved, *back[1:]], kept=[solved])

    return Recursion(step, size, p, [1, size], backwards=True)
