"""Arithmetic, selection and elementary functions, each with its derivative and its rewrites.

The rewrites undo a link where a density takes its logarithm, so that `log(p)` and `log1p(-p)` stay
exact when `p` is within rounding of 0 or 1.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import special

from likely.symbolic.expr import ONE, OPERATIONS, TRACED, ZERO, Expr, Operand, Operation, constant


def define(
    name: str,
    evaluate: Callable[..., object],
    partials: Callable[..., Sequence[Operand]] | None = None,
    **options: Any,
) -> Operation:
    """Add a primitive. One without `partials` is a step function or a test: its derivative is zero."""
    operation = OPERATIONS[name] = Operation(name, evaluate, partials, **options)
    ufunc = getattr(np, name, None) or getattr(special, name, None)
    if callable(ufunc):
        TRACED[ufunc] = operation
    return operation


def _complement(p: Expr) -> Expr | None:
    """1 - p without cancellation, where p is an inverse link."""
    if p.is_a("expit") or p.is_a("ndtr"):
        return p.op(-p.args[0])  # type: ignore[misc]
    if p.is_a("negative") and p.args[0].is_a("expm1"):
        return exp(p.args[0].args[0])
    return None


def _add(a: Expr, b: Expr) -> Expr | None:
    for first, second in ((a, b), (b, a)):
        if second is ZERO:
            return first
        if second.is_a("negative"):
            return first - second.args[0]
    return None


def _subtract(a: Expr, b: Expr) -> Expr | None:
    if b is ZERO:
        return a
    if a is ZERO:
        return -b
    if a is ONE and (rest := _complement(b)) is not None:
        return rest
    return a + b.args[0] if b.is_a("negative") else None


def _multiply(a: Expr, b: Expr) -> Expr | None:
    for first, second in ((a, b), (b, a)):
        if first is ZERO:
            return ZERO
        if first is ONE:
            return second
        if first.number == -1:
            return -second
        if first.is_a("negative"):
            return -(first.args[0] * second)
    if a.is_a("exp") and b.is_a("exp") and (-a.args[0]) is b.args[0]:
        return ONE
    return None


def _divide(a: Expr, b: Expr) -> Expr | None:
    if a is ZERO or b is ONE:
        return a
    if a.is_a("negative"):
        return -(a.args[0] / b)
    if b.is_a("exp"):
        return a * exp(-b.args[0])
    return None


def _power(base: Expr, exponent: Expr) -> Expr | None:
    n = exponent.number
    if n == 0.5:
        return sqrt(base)
    if n is not None and n.is_integer() and abs(n) <= 8:
        product = functools.reduce(operator.mul, [base] * int(abs(n)), ONE)
        return product if n >= 0 else 1 / product
    if base.is_a("exp"):
        return exp(exponent * base.args[0])
    if (scaled := _scaled(base)) is None or scaled[0].op is not None:
        return None
    # (y / scale) ** shape, as users write it, then shares its logarithm and needs no general power.
    y, log_factor = scaled
    return where(y > 0, exp(exponent * log(base)), y**exponent * exp(exponent * log_factor))


def _scaled(x: Expr) -> tuple[Expr, Expr] | None:
    """(a, b) if x is a * exp(b)."""
    for a, b in (x.args, x.args[::-1]) if x.is_a("multiply") else ():
        if b.is_a("exp"):
            return a, b.args[0]
    return None


def _log(x: Expr) -> Expr | None:
    if x.is_a("exp"):
        return x.args[0]
    if (scaled := _scaled(x)) is not None:
        return log(scaled[0]) + scaled[1]
    if x.is_a("expit"):
        return -softplus(-x.args[0])
    if x.is_a("ndtr"):
        return OPERATIONS["log_ndtr"](x.args[0])
    if x.is_a("negative") and x.args[0].is_a("expm1"):
        return log1mexp(x.args[0].args[0])
    if x.is_a("add") and (x.args[0] is ONE or x.args[1] is ONE):
        return log1p(x.args[x.args[0] is ONE])
    return None


def _log1p(x: Expr) -> Expr | None:
    if x.is_a("exp"):
        return softplus(x.args[0])
    rest = _complement(-x)
    return None if rest is None else log(rest)


def _where(condition: Expr, yes: Expr, no: Expr) -> Expr | None:
    if condition.number is not None:
        return yes if condition.number else no
    return yes if yes is no else None


def _inner_of(name: str) -> Callable[[Expr], Expr | None]:
    return lambda x: x.args[0] if x.is_a(name) else None


def _test(ufunc: np.ufunc) -> Operation:
    """A comparison. Its result is 0.0 or 1.0, so that it also serves in arithmetic."""
    return define(ufunc.__name__, lambda *values: ufunc(*values).astype(np.float64))


add = define("add", np.add, lambda *_: (1, 1), rewrite=_add, commutative=True)
subtract = define("subtract", np.subtract, lambda *_: (1, -1), rewrite=_subtract)
multiply = define("multiply", np.multiply, lambda _, a, b: (b, a), rewrite=_multiply, commutative=True)
divide = define("divide", np.divide, lambda q, _, b: (1 / b, -q * (1 / b)), rewrite=_divide)
negative = define("negative", np.negative, lambda *_: (-1,), rewrite=_inner_of("negative"))
power = define(
    "power",
    np.power,
    lambda r, a, b: (where(a == 0, 0, b * a ** (b - 1)), where(a == 0, 0, r * log(a))),
    rewrite=_power,
)

less, less_equal, equal, not_equal = map(_test, (np.less, np.less_equal, np.equal, np.not_equal))
logical_and, logical_or, logical_not = map(_test, (np.logical_and, np.logical_or, np.logical_not))
where: Operation = define("where", np.where, rewrite=_where)
floor, ceil, sign = (define(f.__name__, f) for f in (np.floor, np.ceil, np.sign))
# The value of its argument, which differentiation treats as a constant.
stop_gradient = define("stop_gradient", np.positive, expansion=lambda x: x)
# A kink: the model smooths it while searching. Use `magnitude` where the sign does not matter to the result.
absolute = define("absolute", np.absolute, lambda _, x: (sign(x),))

exp = define("exp", np.exp, lambda r, _: (r,), rewrite=_inner_of("log"))
expm1 = define("expm1", np.expm1, lambda _, x: (exp(x),))
log: Operation = define("log", np.log, lambda _, x: (1 / x,), rewrite=_log)
log1p = define("log1p", np.log1p, lambda _, x: (1 / (1 + x),), rewrite=_log1p)
sqrt = define("sqrt", np.sqrt, lambda r, _: (0.5 / r,))
sin = define("sin", np.sin, lambda _, x: (cos(x),))
cos: Operation = define("cos", np.cos, lambda _, x: (-sin(x),))
arctan = define("arctan", np.arctan, lambda _, x: (1 / (1 + x * x),))
arcsin = define("arcsin", np.arcsin, lambda _, x: (1 / sqrt(1 - x * x),))
arcsinh = define("arcsinh", np.arcsinh, lambda _, x: (1 / sqrt(1 + x * x),))
sinh = define("sinh", np.sinh, lambda _, x: (cosh(x),), expansion=lambda x: 0.5 * (expm1(x) - expm1(-x)))
cosh: Operation = define(
    "cosh", np.cosh, lambda _, x: (sinh(x),), expansion=lambda x: 0.5 * (exp(x) + exp(-x))
)


def magnitude(x: Expr) -> Expr:
    """|x| inside an even, smooth function, where it is no kink."""
    return where(x < 0, -x, x)


def maximum(a: Operand, b: Operand) -> Any:
    return where(a < b, b, a)


def minimum(a: Operand, b: Operand) -> Expr:
    return where(b < a, b, a)


def _small_exp(x: Expr) -> Expr:
    """exp(-|x|): softplus, and expit at x and at -x, all share this one exponential."""
    return exp(-absolute(x.args[0] if type(x) is Expr and x.is_a("negative") else x))


def _softplus(x: Expr) -> Expr:
    return maximum(x, 0.0) + log1p_plain(_small_exp(x))


def _log1mexp(x: Operand) -> Operand:
    return where(x > -math.log(2), log_plain(-expm1(x)), log1p_plain(-exp(x)))


def _log_sum_exp(*terms: Operand) -> Operand:
    top = functools.reduce(maximum, terms)
    top = where(absolute(top) < math.inf, top, 0.0)
    return top + log(functools.reduce(operator.add, (exp(term - top) for term in terms)))


# Expansions use these twins, which no rewrite turns back into the primitive being expanded.
log_plain = Operation("log", np.log, log.partials)
log1p_plain = Operation("log1p", np.log1p, log1p.partials)

softplus = define(
    "softplus",
    lambda x: np.maximum(x, 0.0) + np.log1p(np.exp(-np.abs(x))),
    lambda _, x: (expit(x),),
    expansion=_softplus,
)
expit: Operation = define(
    "expit",
    special.expit,
    lambda p, x: (p * expit(-x),),
    expansion=lambda x: where(x < 0, _small_exp(x), 1) * (1 / (1 + _small_exp(x))),
)


def _log_of_complement(x: Expr) -> Expr | None:
    """From the logarithm of a probability to that of its complement, where a link gives both."""
    if x.is_a("log1mexp"):
        return x.args[0]
    if x.is_a("negative") and x.args[0].is_a("softplus"):
        return -softplus(-x.args[0].args[0])
    return OPERATIONS["log_ndtr"](-x.args[0]) if x.is_a("log_ndtr") else None


# log(1 - exp(x)) for x <= 0 (Maechler 2012).
log1mexp = define(
    "log1mexp", _log1mexp, lambda r, x: (-exp(x - r),), rewrite=_log_of_complement, expansion=_log1mexp
)
log_sum_exp = define(
    "log_sum_exp", _log_sum_exp, lambda r, *terms: [exp(term - r) for term in terms], expansion=_log_sum_exp
)


def logit(p: Expr) -> Expr:
    return log(p) - log1p(-p)


def xlogy(x: Expr, y: Expr) -> Expr:
    return where(x == 0, 0.0, x * log(y))


def xlog1py(x: Expr, y: Expr) -> Expr:
    return where(x == 0, 0.0, x * log1p(y))


def _clip(x: Operand, a_min: Operand | None = None, a_max: Operand | None = None) -> Operand:
    x = x if a_min is None else maximum(x, a_min)
    return x if a_max is None else minimum(x, a_max)


TRACED |= {
    np.positive: lambda x: x,
    np.fabs: absolute,
    np.square: lambda x: x * x,
    np.reciprocal: lambda x: 1 / x,
    np.float_power: power,
    np.cbrt: lambda x: sign(x) * magnitude(x) ** (1 / 3),
    np.hypot: lambda a, b: sqrt(a * a + b * b),
    np.exp2: lambda x: exp(x * math.log(2)),
    np.log2: lambda x: log(x) / math.log(2),
    np.log10: lambda x: log(x) / math.log(10),
    np.logaddexp: log_sum_exp,
    np.tan: lambda x: sin(x) / cos(x),
    np.tanh: lambda x: where(magnitude(x) > 20, sign(x), sinh(x) / cosh(x)),
    np.arccos: lambda x: math.pi / 2 - arcsin(x),
    np.arctanh: lambda x: 0.5 * (log1p(x) - log1p(-x)),
    np.greater: lambda a, b: less(b, a),
    np.greater_equal: lambda a, b: less_equal(b, a),
    np.bitwise_and: logical_and,
    np.bitwise_or: logical_or,
    np.maximum: maximum,
    np.minimum: minimum,
    np.clip: _clip,
    np.ones_like: lambda _: ONE,
    np.zeros_like: lambda _: ZERO,
    np.full_like: lambda _, value: constant(value),
    special.logit: logit,
    special.log_expit: lambda x: -softplus(-x),
    special.log1p: log1p,
    special.expm1: expm1,
    special.xlogy: xlogy,
    special.xlog1py: xlog1py,
}
