"""The sums behind the Conway-Maxwell-Poisson distribution with a given mean, as primitives.

About the count c = floor(mean), the log-probability is tilt (y - c) - nu D(y) - log_total, where the
`shortfall` D is log y! less its chord through c and c + 1. Nothing then cancels, however large the mean or
nu. That is an exponential family in (y, -D), so every derivative of the tilt and of the total is a cumulant.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator

import numpy as np

from likely.families.sums import remembered
from likely.kernels import evaluate
from likely.symbolic import Expr, Operation, symbol
from likely.symbolic.ops import log, where
from likely.symbolic.stable import factorial_remainder, negative_deviance
from likely.types import Numbers

# Terms are summed until they have fallen by this much on the log scale, which leaves room for third moments.
_FALL = 45.0
# A smooth bell is summed exactly, to exp(-2 pi^2 1.5^2), by this many of its terms per standard deviation.
_TERMS_PER_SD = 1.5
# A long sum from 0 has nodes that spread out at this rate. It resolves any bell that reaches down to 0.
_SPREAD = 0.07
_MOST_UNSPREAD = 96  # terms, beyond which spreading out saves time
_BLOCK = 1 << 15  # terms held in memory at once
# Newton's method has converged once the mean is this many standard deviations off: the step squares that.
_SETTLED, _MOST_STEPS = 1e-7, 40
_USUAL_ORDER = 3  # of the cumulants in a Hessian


def shortfall(y: Expr, c: Expr) -> Expr:
    """log y! - log c! - (y - c) log(c + 1), from Poisson probabilities at the mean c + 1."""
    log_poisson = negative_deviance(y, c + 1 - y, log(c + 1) - log(y)) - factorial_remainder(y)
    return where((y == c) | (y == c + 1), 0.0, -factorial_remainder(c + 1) - log_poisson)


_SHORTFALL = shortfall(symbol("y"), symbol("c"))


def _reach(mean: np.ndarray, nu: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The least and the greatest count that matter, by Chernoff's bound."""
    deviance = _FALL / nu
    radius = np.sqrt(2 * deviance * mean)
    above = radius + deviance * (2 / 3)
    above -= ((mean + above) * np.log1p(above / mean) - above - deviance) / np.log1p(above / mean)
    geometric = mean + (_FALL + 5) / np.log1p(1 / mean)
    return np.maximum(np.floor(mean - radius) - 2, 0), np.ceil(mean + np.fmin(above, geometric)) + 2


def _even(count: int) -> tuple[np.ndarray, np.ndarray]:
    return np.arange(float(count)), np.ones(count)


@functools.cache
def _spreading(count: int) -> tuple[np.ndarray, np.ndarray]:
    """Nodes that start as 0, 1, 2 and end in geometric progression, and their weights.

    As the map is smooth, and the identity to rounding near 0, the Euler-Maclaurin formula gives the weighted
    sum over them the same value as the sum over all whole numbers.
    """
    k = np.arange(float(count))
    onset = 40 * np.exp(-k / 8)
    extra = np.exp(_SPREAD * k - onset)
    return k + extra, 1 + extra * (_SPREAD + onset / 8)


def _blocks(mean: np.ndarray, nu: np.ndarray) -> Iterator[tuple[np.ndarray, ...]]:
    """Lanes that need about as many terms, with y - c, the shortfall and the log weight: (terms, lanes)."""
    c, (first, last) = np.floor(mean), _reach(mean, nu)
    stride = np.where(first > 0, np.maximum(np.floor(np.sqrt(first / nu) / _TERMS_PER_SD), 1), 1)
    count = (last - first) / stride + 2
    spread = (first == 0) & (count > _MOST_UNSPREAD)
    count = np.where(spread, np.log(last) / _SPREAD + 2, count)
    kind = 8 * np.ceil(count / 8) * np.where(spread, -1, 1)
    for signed_count in np.unique(kind[np.isfinite(kind)]):
        terms, alike = int(abs(signed_count)), np.flatnonzero(kind == signed_count)
        offsets, weights = (_spreading if signed_count < 0 else _even)(terms)
        for lanes in np.array_split(alike, math.ceil(alike.size * terms / _BLOCK)):
            y = first[lanes] + stride[lanes] * offsets[:, None]
            # Neighbouring means mostly share their nodes, and so their shortfalls.
            new = np.diff([c[lanes], first[lanes], stride[lanes]], prepend=-1).any(axis=0)
            shortfalls = evaluate(_SHORTFALL, {"y": y[:, new], "c": c[lanes[new]]})[:, new.cumsum() - 1]
            yield lanes, y - c[lanes], shortfalls, np.log(weights)[:, None] + np.log(stride[lanes])


def _first_tilt(mean: np.ndarray, nu: np.ndarray) -> np.ndarray:
    """Exact for the geometric and Poisson cases, and where only the three nearest counts matter."""
    c = np.floor(mean)
    share = mean - c
    wide = (nu - 1) * np.log1p(1 / (mean + np.minimum(nu, 1) * mean)) + nu * np.log(mean / (c + 1))
    # (1 - share) exp(tilt) = share + (1 + share) exp(-tilt) drop, where drop = p(c - 1) p(c + 1) / p(c)^2.
    log_drop, log_half = -nu * np.log1p(1 / c), np.log(share / 2)
    root = 0.5 * np.logaddexp(2 * log_half, np.log1p(-share * share) + log_drop)
    return np.where(nu > 2 * (c + 1), np.logaddexp(log_half, root) - np.log1p(-share), wide)


def _solve(tilt: np.ndarray, x: np.ndarray, base: np.ndarray, share: np.ndarray) -> np.ndarray:
    """The tilt at which exp(tilt x + base) has the mean `share`.

    The log ratio of the first moments above and below the mean is nearly straight in the tilt, also where
    the mean itself rises in steps, so Newton's method is applied to that.
    """
    gap = x - share
    sides = np.array([np.maximum(gap, 0), np.maximum(-gap, 0)])
    powers = np.concatenate([sides, sides * sides])
    for _ in range(_MOST_STEPS):
        above, below, above_square, below_square = np.einsum("ktl,tl->kl", powers, np.exp(tilt * x + base))
        excess = np.nan_to_num(np.log(above / below), posinf=0.0, neginf=0.0)  # all on one count
        tilt = tilt - np.where(excess == 0, 0.0, excess / (above_square / above + below_square / below))
        if not (np.abs(excess) > _SETTLED).any():
            break
    return tilt


@functools.cache
def _orders(highest: int) -> list[tuple[int, int]]:
    return [(i, total - i) for total in range(2, highest + 1) for i in range(total + 1)]


def _cumulants(p: np.ndarray, x: np.ndarray, z: np.ndarray, highest: int) -> list[np.ndarray]:
    """The joint cumulants of `_orders` of two centred variables with the probabilities `p`."""
    weighted, z_powers = [p], [np.ones(1), z]
    for _ in range(highest):
        weighted.append(weighted[-1] * x)
    for _ in range(highest - 1):
        z_powers.append(z_powers[-1] * z)
    moments = {
        (i, j): np.einsum("tl,tl->l", weighted[i], z_powers[j]) if j else weighted[i].sum(axis=0)
        for i, j in _orders(highest)
    }
    cumulants: dict[tuple[int, int], np.ndarray] = {}
    for (i, j), moment in moments.items():
        # A moment is the sum, over the parts that hold its first factor, of their cumulant times the rest.
        for (a, b), cumulant in cumulants.items():
            if (rest := moments.get((i - a, j - b))) is not None and (a or not i):
                ways = math.comb(i - 1, a - 1) * math.comb(j, b) if i else math.comb(j - 1, b - 1)
                moment = moment - ways * cumulant * rest
        cumulants[i, j] = moment
    return list(cumulants.values())


def _table(mean: np.ndarray, nu: np.ndarray, highest: int) -> np.ndarray:
    """The tilt, the log total, the mean of -D, and the cumulants, each in the shape of the arguments."""
    pairs, lane = np.unique(mean + 1j * nu, return_inverse=True)
    mean, nu = pairs.real, pairs.imag
    table = np.full((3 + len(_orders(highest)), len(pairs)), np.nan)
    share, tilt = mean - np.floor(mean), _first_tilt(mean, nu)
    for lanes, x, shortfalls, log_weights in _blocks(mean, nu):
        base = log_weights - nu[lanes] * shortfalls
        solved = _solve(tilt[lanes], x, base, share[lanes])
        p = np.exp(solved * x + base)
        # The term at c is 1, and the others may be lost beside it.
        at_c = np.where(x == 0, p, 0.0)
        log_total = np.log1p((p - at_c).sum(axis=0) + (at_c.sum(axis=0) - 1))
        p *= np.exp(-log_total)
        expected = np.einsum("tl,tl->l", p, shortfalls)
        cumulants = _cumulants(p, x - share[lanes], expected - shortfalls, highest)
        table[:, lanes] = [solved, log_total, -expected, *cumulants]
    return table[:, lane]


def _entry(row: int, highest: int, mean: Numbers, nu: Numbers) -> np.ndarray:
    arrays = [np.asarray(argument, np.float64) for argument in (mean, nu)]
    with np.errstate(all="ignore"):
        return remembered((_table, highest), arrays, lambda: _table(arrays[0], arrays[1], highest))[row]


# Of (mean, nu). They have no derivatives of their own: those of the log-probability are simpler.
tilt = Operation("com_poisson_tilt", functools.partial(_entry, 0, _USUAL_ORDER))
log_total = Operation("com_poisson_log_total", functools.partial(_entry, 1, _USUAL_ORDER))


@functools.cache
def cumulant(i: int, j: int) -> Operation:
    """Of (mean, nu): the joint cumulant of the order i in y and j in -D. Not the mean, (1, 0), itself."""
    highest = max(i + j, _USUAL_ORDER)
    row = 2 if (i, j) == (0, 1) else 3 + _orders(highest).index((i, j))
    return Operation(
        f"com_poisson_cumulant_{i}_{j}",
        functools.partial(_entry, row, highest),
        functools.partial(_cumulant_partials, i, j),
    )


def _cumulant_partials(i: int, j: int, _: Expr, mean: Expr, nu: Expr) -> tuple[Expr, Expr]:
    """The tilt moves with the mean at the rate 1 / variance, and with nu so as to keep the mean."""
    by_mean = cumulant(i + 1, j)(mean, nu) / cumulant(2, 0)(mean, nu)
    return by_mean, cumulant(i, j + 1)(mean, nu) - by_mean * cumulant(1, 1)(mean, nu)
