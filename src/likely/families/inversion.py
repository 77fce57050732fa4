"""Quantiles of any family, by inverting its tails."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from likely.families.distribution import Distribution
from likely.families.parts import Known
from likely.types import Numbers

_LARGEST = np.finfo(np.float64).max
_SIGN = np.int64(-(2**63))
_AtLanes = Callable[[str, np.ndarray, np.ndarray], np.ndarray]


def invert(
    family: Distribution, q: Numbers, above: bool, params: Known, guess: Numbers | None = None
) -> np.ndarray:
    """The least y with P(Y <= y) >= q, or with P(Y > y) <= q if `above`. A good `guess` saves time."""
    lowest, highest = family.ends(**params)
    if guess is None:
        guess = np.clip(0.0, np.add(lowest, 1.0), np.subtract(highest, 1.0))
    shape = np.broadcast(q, guess, *params.values()).shape
    q, lowest, highest, guess = (_flat(x, shape) for x in (q, lowest, highest, guess))
    flat = {name: _flat(value, shape) if np.ndim(value) else value for name, value in params.items()}

    def at(method: str, y: np.ndarray, lanes: np.ndarray) -> np.ndarray:
        return family.at(
            method, y, {k: v[lanes] if isinstance(v, np.ndarray) and v.ndim else v for k, v in flat.items()}
        )

    result = np.where(q == float(above), lowest, np.where(q == float(not above), highest, np.nan))
    inside = (q > 0) & (q < 1)
    for value in flat.values():
        inside &= ~np.isnan(value)
    lanes = np.flatnonzero(inside)
    if family.support.discrete:
        if lanes.size > 500 and not any(map(np.ndim, flat.values())):
            extremes = lanes[[q[lanes].argmin(), q[lanes].argmax()]]
            first, last = sorted(_search(at, q, above, lowest, highest, guess, extremes))
            if last - first < lanes.size:  # one table serves every q
                table = at("log_sf" if above else "log_cdf", np.arange(first, last), lanes)
                result[lanes] = first + np.searchsorted(-table if above else table, _level(q[lanes], above))
                return result.reshape(shape)
        result[lanes] = _search(at, q, above, lowest, highest, guess, lanes)
        return result.reshape(shape)
    # Solve in the smaller tail, where the probability has all its digits.
    for side, chosen in ((above, lanes[q[lanes] <= 0.5]), (not above, lanes[q[lanes] > 0.5])):
        if chosen.size:
            target = np.log(np.minimum(q[chosen], 1 - q[chosen]))
            result[chosen] = _solve(at, target, side, lowest[chosen], highest[chosen], guess[chosen], chosen)
    if family.support.atom:
        tail = at("log_sf" if above else "log_cdf", lowest[lanes], lanes)
        on_atom = lanes[(-tail if above else tail) >= _level(q[lanes], above)]
        result[on_atom] = lowest[on_atom]
    return result.reshape(shape)


def _flat(value: Numbers, shape: tuple[int, ...]) -> np.ndarray:
    return np.full(shape, value, np.float64).ravel()


def _level(q: np.ndarray, above: bool) -> np.ndarray:
    """What log cdf, or -log sf, must reach. The slack makes the quantile of cdf(k) be k despite rounding."""
    level = -np.log(q) if above else np.log(q)
    return level - (1e-13 * np.abs(level) + 1e-16)


def _search(
    at: _AtLanes,
    q: np.ndarray,
    above: bool,
    lowest: np.ndarray,
    highest: np.ndarray,
    guess: np.ndarray,
    lanes: np.ndarray,
) -> np.ndarray:
    """For counts: stride away from the guess, doubling, until the answer is bracketed, then bisect."""
    level = _level(q[lanes], above)
    short, enough = lowest[lanes] - 1, highest[lanes].copy()
    y = np.clip(np.floor(np.nan_to_num(guess[lanes])), short + 1, enough)
    active, stride = np.arange(lanes.size), 1.0
    while active.size:
        tail = at("log_sf" if above else "log_cdf", y, lanes[active])
        reached = (-tail if above else tail) >= level[active]
        low, high = np.where(reached, short[active], y), np.where(reached, y, enough[active])
        short[active], enough[active] = low, np.where(np.isnan(tail), np.nan, high)
        middle = np.floor(0.5 * low + 0.5 * high)
        leap = np.maximum(stride, np.spacing(np.abs(y)))
        y = np.where(reached, np.maximum(y - leap, middle), np.minimum(y + leap, middle))
        open_ = (low < y) & (y < enough[active])
        active, y, stride = active[open_], y[open_], 2 * stride
    return enough


def _halfway(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The middle of the floats between two ends, so that bisection needs no scale and ends in 64 steps."""
    bits = (low.view(np.int64), high.view(np.int64))
    first, second = (np.where(b < 0, _SIGN - b, b) for b in bits)
    middle = (first >> 1) + (second >> 1) + (first & second & 1)
    return np.where(middle < 0, _SIGN - middle, middle).view(np.float64)


def _solve(
    at: _AtLanes,
    target: np.ndarray,
    above: bool,
    lowest: np.ndarray,
    highest: np.ndarray,
    guess: np.ndarray,
    lanes: np.ndarray,
) -> np.ndarray:
    """Newton's method on the log tail inside a bracket, bisecting whenever it stops gaining."""
    low, high = np.maximum(lowest, -_LARGEST), np.minimum(highest, _LARGEST)
    y = np.where((low < guess) & (guess < high), guess, 0.5 * low + 0.5 * high)
    # A tail falls like a power towards a finite end, so there the step multiplies the distance to it.
    end = highest if above else lowest
    result, active = np.empty(lanes.size), np.arange(lanes.size)
    previous = np.full(lanes.size, math.inf)
    while active.size:
        tail = at("log_sf" if above else "log_cdf", y, lanes[active])
        excess = target - tail if above else tail - target
        beyond = np.where(np.isnan(excess), y > guess[active], excess > 0)
        low, high = np.where(beyond, low, y), np.where(beyond, y, high)
        step = -excess * np.exp(tail - at("log_density", y, lanes[active]))
        reach = y - end[active]
        newton = y + np.where(np.isfinite(reach), reach * np.expm1(step / reach), step)
        error, middle = np.abs(excess), _halfway(low, high)
        close = (error < 1e-9) & (low <= newton) & (newton <= high)
        trusted = (low < newton) & (newton < high) & (error < 0.5 * previous)
        y = np.where(close | trusted, newton, middle)
        done = close | ~((low < middle) & (middle < high))
        result[active[done]] = np.where(close, y, np.where(np.isnan(tail), np.nan, high))[done]
        previous = np.where(trusted, error, math.inf)
        active, y, low, high, target, previous = (x[~done] for x in (active, y, low, high, target, previous))
    return np.where(np.abs(result) < np.nextafter(_LARGEST, 0), result, result * math.inf)
