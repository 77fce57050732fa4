"""Elementary functions of vectors: reduce the argument, apply a polynomial, mend the special cases."""

from __future__ import annotations

import math
from collections.abc import Sequence

from likely.kernels import coefficients
from likely.kernels.code import Bits, Mask, Vector, bit_pattern, fma, intrinsic, where

INF, NAN = math.inf, math.nan
# Each constant is the sum of its parts, to beyond double precision.
LN2 = (0.6931471805599453, 2.3190468138462996e-17)
HALF_PI = (1.5707963267948966, 6.123233995736766e-17, -1.4973849048591698e-33)
TWO_THIRDS = (0.6666666666666666, 3.700743415417188e-17)
# Adding this rounds to a whole number, which then stands in the low bits of the sum.
ROUNDER = 1.5 * 2**52


def polynomial(x: Vector, terms: Sequence[float]) -> Vector:
    """Lowest power first. Odd and even powers form two chains, which the processor runs side by side."""

    def horner(terms: Sequence[float]) -> Vector:
        total, square = x.like(terms[-1]), x * x
        for term in terms[-2::-1]:
            total = fma(total, square, term)
        return total

    return fma(horner(terms[1::2]), x, horner(terms[::2]))


def at_most(x: Vector, limit: float) -> Vector:
    return where(x > limit, limit, x)


def at_least(x: Vector, limit: float) -> Vector:
    return where(x < limit, limit, x)


def sign(x: Vector) -> Vector:
    return where(x > 0, 1, where(x < 0, -1, abs(x)))


def _power_of_two(biased_exponent: Bits) -> Vector:
    return (biased_exponent << 52).as_float()


def _exp_parts(x: Vector, tail: Vector | None = None) -> tuple[Vector, Vector, Vector]:
    """q, a and b in exp(x + tail) = (1 + q) a b. Two powers of two reach the subnormals; one would not."""
    x = at_most(at_least(x, -746), 710)
    rounder = ROUNDER + 2 * 1023
    shifted = fma(x, 1 / LN2[0], rounder)
    k = shifted - rounder
    r = fma(k, -LN2[1], fma(k, -LN2[0], x))
    if tail is not None:
        r = r + tail
    half = shifted.bits() >> 1
    q = fma(r * r, polynomial(r, coefficients.EXP), r)
    return q, _power_of_two(half), _power_of_two(shifted.bits() - half)


def exp(x: Vector, tail: Vector | None = None) -> Vector:
    """`tail` is the rounding error of x, where it is known."""
    q, a, b = _exp_parts(x, None if tail is None else where(abs(x) < 746, tail, 0))
    return fma(q, a, a) * b


def expm1(x: Vector) -> Vector:
    q, a, b = _exp_parts(x)
    return intrinsic("copysign", where(x > 700, exp(x), fma(q, a * b, a * b - 1)), x)


def _exponent(x: Vector) -> Bits:
    """1023 + k, where x / 2^k lies between sqrt(1/2) and sqrt(2), for positive, normal x."""
    return (x.bits() + (bit_pattern(1.0) - bit_pattern(math.sqrt(0.5)))) >> 52


def _unbiased(exponent: Bits) -> Vector:
    return (exponent | bit_pattern(ROUNDER)).as_float() - (ROUNDER + 1023)


def _log_parts(x: Vector) -> tuple[Vector, Vector]:
    """k and f in x = 2^k (1 + f), for positive x."""
    subnormal = x < 2.0**-1022
    x = where(subnormal, x * 2.0**54, x)
    k = _unbiased(_exponent(x))
    mantissa = (x.bits() - (_exponent(x) << 52) + bit_pattern(1.0)).as_float()
    return where(subnormal, k - 54, k), mantissa - 1


def _log_of_parts(k: Vector, f: Vector) -> Vector:
    # log(1 + f) = 2 atanh(s), and 2 s = f - s f leaves the leading term exact.
    s = f / (2 + f)
    return fma(k, LN2[0], fma(s, fma(s * s, polynomial(s * s, coefficients.LOG), -f), f))


def _with_log_limits(x: Vector, regular: Vector) -> Vector:
    return where(x > 0, where(x < INF, regular, x), where(x == 0, -INF, NAN))


def log(x: Vector) -> Vector:
    return _with_log_limits(x, _log_of_parts(*_log_parts(x)))


def log1p(x: Vector) -> Vector:
    exponent = _exponent(1 + x)
    # f comes from x itself, since 1 + x has lost digits. 2^-k can be subnormal, hence the two steps.
    scale = _power_of_two(2 * 1023 + 2 - exponent) * 0.25
    regular = _log_of_parts(_unbiased(exponent), fma(x, scale, scale - 1))
    return intrinsic("copysign", _with_log_limits(1 + x, regular), x)


def _sum_and_error(large: Vector, small: Vector) -> tuple[Vector, Vector]:
    total = large + small
    return total, (large - total) + small


def product_and_error(a: Vector, b: Vector | float) -> tuple[Vector, Vector]:
    return a * b, fma(a, b, -(a * b))


def _long_log(x: Vector) -> tuple[Vector, Vector]:
    """log(x) as a sum of two numbers, good to about 64 bits: k log 2 + 2 s + 2/3 s^3 + the rest."""
    k, f = _log_parts(x)
    divisor, divisor_error = _sum_and_error(f.like(2), f)
    s = f / divisor
    s_error = fma(-s, divisor_error, fma(-s, divisor, f)) * fma(s, -0.5, 0.5)
    square, square_error = product_and_error(s, s)
    cube, cube_error = product_and_error(square, s)
    cubic, cubic_error = product_and_error(cube, TWO_THIRDS[0])
    cubic_error = fma(fma(square_error, s, cube_error), TWO_THIRDS[0], fma(cube, TWO_THIRDS[1], cubic_error))
    rest = fma(cube * square, polynomial(square, coefficients.LONG_LOG), cubic_error)
    rest = fma(s_error, fma(square, 2, 2), rest)
    total, error = product_and_error(k, LN2[0])
    error = fma(k, LN2[1], error)
    for term in (s + s, cubic, rest):
        total, lost = _sum_and_error(total, term)
        error = error + lost
    return _with_log_limits(x, total), error


def power(base: Vector, exponent: Vector) -> Vector:
    logarithm, log_error = _long_log(abs(base))
    product, error = product_and_error(exponent, logarithm)
    one = (exponent == 0) | (base == 1) | ((base == -1) & (abs(exponent) == INF))
    size = where(one, 1, exp(product, fma(exponent, log_error, error)))
    whole, even = (intrinsic("floor", n) == n for n in (exponent, 0.5 * exponent))
    signed = where(whole & ~even, intrinsic("copysign", size, base), size)
    return where((base < 0) & (base > -INF) & ~whole, NAN, signed)


def _sine(x: Vector, quarter_turns: int) -> Vector:
    shifted = fma(x, 1 / HALF_PI[0], ROUNDER)
    r = x
    for part in HALF_PI:
        r = fma(shifted - ROUNDER, -part, r)
    sine = fma(r * r * r, polynomial(r * r, coefficients.SIN), r)
    cosine = fma(r * r, polynomial(r * r, coefficients.COS), 1)
    quadrant = shifted.bits() + quarter_turns
    value = where((quadrant << 63) < 0, cosine, sine)
    return (value.bits() ^ ((quadrant >> 1) << 63)).as_float()


def sin(x: Vector) -> Vector:
    return where(x == 0, x, _sine(x, 0))


def cos(x: Vector) -> Vector:
    return _sine(x, 1)


def too_many_turns(x: Vector) -> Mask:
    """Where three parts of pi/2 are too few for `sin` and `cos`."""
    return (abs(x) > 2.0**40) & (abs(x) < INF)


def arctan(x: Vector) -> Vector:
    a = abs(x)
    far, middle = a > math.tan(3 * math.pi / 8), a > math.tan(math.pi / 8)
    r = where(far, -1, where(middle, a - 1, a)) / where(far, a, where(middle, a + 1, 1))
    turned = where(far, 1, where(middle, 0.5, 0))
    angle = fma(r * r * r, polynomial(r * r, coefficients.ARCTAN), turned * HALF_PI[1]) + r
    return intrinsic("copysign", fma(turned, HALF_PI[0], angle), x)


def arcsin(x: Vector) -> Vector:
    return arctan(x / intrinsic("sqrt", fma(x, -x, 1)))


def arcsinh(x: Vector) -> Vector:
    a = abs(x)
    huge = a > 2.0**60
    size = log1p(where(huge, a, a + a * a / (1 + intrinsic("sqrt", fma(a, a, 1)))))
    return intrinsic("copysign", where(huge, size + LN2[0], size), x)
