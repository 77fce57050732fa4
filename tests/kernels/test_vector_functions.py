"""Each compiled function against mpmath over its whole range, and against NumPy at special values."""

import itertools

import mpmath as mp
import numpy as np
import pytest
from kernels import derive_coefficients

from likely.kernels import Kernel, coefficients, steps
from likely.symbolic import symbol
from likely.symbolic.expr import OPERATIONS

TINY, HUGE = np.finfo(float).tiny, np.finfo(float).max
SIZES = [0, 5e-324, 1e-310, TINY, 1e-200, 1e-17, 0.25, 0.5, 1 - 2**-53, 1, 1.25, 2, 2.25, 3, 3.25, 7.5, 26.5]
SIZES += [30, 37, 709.7, 709.9, 745, 746, 1e5, 2.0**53 - 1, 2.0**53, 1e155, 1e300, HUGE, np.inf, np.nan]
SPECIAL = np.array([*SIZES, *(-float(size) for size in SIZES)])
POINTS = 250


def run(name, *arguments):
    inputs = {letter: np.array(argument, float)[None] for letter, argument in zip("abc", arguments)}
    kernel = Kernel([OPERATIONS[name](*map(symbol, inputs))], [])
    with np.errstate(all="ignore"):
        return kernel(inputs, inputs["a"].shape, compiled=True)[0][0, 0]


def worst_ulps(name, exact, *arguments):
    worst = 0.0
    with mp.workdps(50):
        for result, *point in zip(run(name, *arguments), *arguments):
            true = exact(*map(mp.mpf, point))
            worst = np.maximum(worst, float(abs(mp.mpf(result) - true) / np.spacing(abs(float(true)))))
    return worst


def even(low, high):
    return np.random.default_rng(1).uniform(low, high, POINTS)


def decades(low, high):
    return 10 ** np.random.default_rng(2).uniform(low, high, POINTS)


def both_signs(x):
    return np.concatenate([x, -x])


def erfcx(x):
    return mp.exp(x * x) * mp.erfc(x) if x < 1e10 else 1 / (x * mp.sqrt(mp.pi))


def log_ndtr(x):
    return mp.log1p(-mp.ncdf(-x)) if x > 0 else mp.log(erfcx(-x / mp.sqrt(2)) / 2) - x * x / 2


NEAR_ZERO = both_signs(decades(-320, 0))
TURNS = [even(-7, 7), both_signs(decades(-320, 12)), np.arange(1, 200) ** 4 * np.pi / 2]
GAMMA = [even(0, 4), even(2, 12), decades(-150, 300), decades(0, 4)]
GAMMA += [root + both_signs(decades(-15, -1)) for root in (1, 1.4616321449683622, 2)]
# name: (the exact function, arguments, the largest error in units of the last place)
ACCURACY = {
    "exp": (mp.exp, [even(-746, 709.78), even(-746, -707), even(-2, 2), NEAR_ZERO], 1.5),
    "expm1": (mp.expm1, [even(-50, 709.78), even(-2, 2), NEAR_ZERO], 2),
    "log": (mp.log, [decades(-323, 308), even(0, 3), 1 + both_signs(decades(-15, -1))], 1.5),
    "log1p": (mp.log1p, [decades(0, 308), even(-1, 3), NEAR_ZERO, decades(-15, 0) - 1], 2),
    "sqrt": (mp.sqrt, [decades(-323, 308)], 0.5),
    "sin": (mp.sin, TURNS, 2),
    "cos": (mp.cos, TURNS, 2),
    "arctan": (mp.atan, [even(-4, 4), both_signs(decades(-320, 308))], 2),
    "arcsin": (mp.asin, [even(-1, 1), NEAR_ZERO, 1 - decades(-16, 0)], 3),
    "arcsinh": (mp.asinh, [even(-4, 4), both_signs(decades(-320, 308))], 3),
    "gammaln": (mp.loggamma, GAMMA, 8),
    "digamma": (mp.digamma, GAMMA, 8),
    "trigamma": (lambda x: mp.psi(1, x), GAMMA[:4], 4),
    "erfcx": (erfcx, [even(-26.6, 30), even(-2, 5), decades(-20, 308)], 4),
    "ndtr": (mp.ncdf, [even(-39, 9), even(-3, 3), NEAR_ZERO], 6),
    "log_ndtr": (log_ndtr, [even(-40, 39), even(-3, 3), -decades(0, 153)], 6),
}


@pytest.mark.parametrize("name", ACCURACY)
def test_accuracy(name):
    exact, arguments, limit = ACCURACY[name]
    assert worst_ulps(name, exact, np.concatenate(arguments)) <= limit


def test_power_keeps_its_digits_up_to_overflow():
    base = np.concatenate([decades(-320, 308), even(0.5, 2), 1 + both_signs(decades(-15, -1))])
    exponent = np.random.default_rng(3).uniform(-740, 709, len(base)) / np.log(base)
    assert worst_ulps("power", mp.power, base, exponent) <= 2
    assert worst_ulps("power", mp.power, even(0, 50), even(-4, 4)[::-1]) <= 2


def assert_same(name, *arguments):
    with np.errstate(all="ignore"):
        expected = OPERATIONS[name].evaluate(*arguments)
    result = run(name, *arguments)
    # SciPy's normal tails lose digits to the rounding of x * x.
    np.testing.assert_allclose(result, expected, rtol=1e-12 if "ndtr" in name else 1e-14, atol=1e-323)
    return result, expected


@pytest.mark.parametrize("name", [*ACCURACY, "floor", "ceil", "sign", "absolute", "negative", "logical_not"])
def test_special_values(name):
    # One at a time, since an argument that needs NumPy takes its neighbours along.
    for x in SPECIAL:
        if name == "gammaln" and (0 < x < TINY or x == 1 - 2**-53):
            # SciPy overflows at subnormals, and loses all digits beside the root.
            assert worst_ulps(name, mp.loggamma, [x, x]) <= 2
            continue
        result, expected = assert_same(name, np.array([x, x]))
        if expected[0] == 0 and name != "log_ndtr":
            assert np.signbit(result[0]) == np.signbit(expected[0]), x


@pytest.mark.parametrize(
    "name",
    ["power", "divide", "less", "less_equal", "equal", "not_equal", "logical_and", "logical_or"],
)
def test_special_pairs(name):
    result, expected = assert_same(name, *np.array(list(itertools.product(SPECIAL, repeat=2))).T.copy())
    zeros = expected == 0
    assert (np.signbit(result[zeros]) == np.signbit(expected[zeros])).all()


def test_where_takes_any_non_zero_as_true():
    assert_same("where", SPECIAL, SPECIAL[::-1], np.roll(SPECIAL, 3))


def test_exact_values():
    assert run("gammaln", [1, 2]).tolist() == [0, 0]
    assert run("ndtr", [0, -0.0]).tolist() == [0.5, 0.5]
    assert run("exp", [0, -0.0]).tolist() == [1, 1]


def test_every_native_name_is_a_primitive():
    assert set(OPERATIONS) >= steps.NATIVE


@pytest.mark.parametrize("name", derive_coefficients.FITS)
def test_coefficients_follow_from_their_derivation(name):
    assert getattr(coefficients, name) == derive_coefficients.derive(name)
