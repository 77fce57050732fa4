"""One row per family: its textbook density and cdf in mpmath, and parameters, ordinary ones first."""

import functools
from dataclasses import dataclass, field

from mpmath import mp

from likely import families as f

PI = mp.pi


@dataclass
class Row:
    family: object
    density: object
    cdf: object  # None where it is the sum or the integral of the density
    ordinary: tuple
    extreme: list = field(default_factory=list)  # (parameters, values) to check besides


def gamma(y, mean, shape):
    return mp.exp(shape * mp.log(shape * y / mean) - shape * y / mean - mp.loggamma(shape)) / y


def gamma_cdf(y, mean, shape):
    return mp.gammainc(shape, 0, shape * y / mean, regularized=True)


def beta(y, a, b):
    return y ** (a - 1) * (1 - y) ** (b - 1) / mp.beta(a, b)


def poisson(y, mean):
    return mp.exp(-mean) * mean**y / mp.factorial(y)


def student_cdf(y, mu, sigma, nu):
    z = (y - mu) / sigma
    return 0.5 + z * mp.hyp2f1(0.5, (nu + 1) / 2, 1.5, -z * z / nu) / (mp.sqrt(nu) * mp.beta(nu / 2, 0.5))


def student(y, mu, sigma, nu):
    return (1 + ((y - mu) / sigma) ** 2 / nu) ** (-(nu + 1) / 2) / (
        sigma * mp.sqrt(nu) * mp.beta(nu / 2, 0.5)
    )


def hansen(y, mu, sigma, nu, skew):
    """Hansen's (1994) b and c, the width of the half that holds y, and y in units of that half."""
    c = 1 / (mp.sqrt(nu - 2) * mp.beta(nu / 2, 0.5))
    a = 4 * skew * c * (nu - 2) / (nu - 1)
    b = mp.sqrt(1 + 3 * skew**2 - a**2)
    x = b * (y - mu) / sigma + a
    width = 1 - skew if x < 0 else 1 + skew
    return b, c, width, x / width


def skew_t(y, mu, sigma, nu, skew):
    b, c, _, x = hansen(y, mu, sigma, nu, skew)
    return b * c / sigma * (1 + x * x / (nu - 2)) ** (-(nu + 1) / 2)


def skew_t_cdf(y, mu, sigma, nu, skew):
    *_, width, x = hansen(y, mu, sigma, nu, skew)
    return (1 - skew) / 2 + width * (student_cdf(x, 0, mp.sqrt(1 - 2 / nu), nu) - 0.5)


def prentice(y, mu, sigma, q):
    w = (mp.log(y) - mu) / sigma
    return (abs(q) * mp.exp(q * w) * gamma(mp.exp(q * w), 1, q**-2) if q else mp.npdf(w)) / (sigma * y)


def prentice_cdf(y, mu, sigma, q):
    w = (mp.log(y) - mu) / sigma
    if abs(q) < 1e-15:  # Edgeworth's series: the gamma function's own would never end
        return mp.ncdf(w) + mp.npdf(w) * q * ((w * w + 2) / 6 - q * w * (w**4 + 2 * w * w + 6) / 72)
    below = gamma_cdf(mp.exp(q * w), 1, q**-2)
    return below if q > 0 else 1 - below


def negative_binomial(y, mean, size):
    return mp.rf(size, y) / mp.factorial(y) * (size / (size + mean)) ** size * (mean / (size + mean)) ** y


@functools.cache
def com_poisson_terms(mean, nu, digits):
    """The probabilities of 0, 1, 2 ..., at the rate that gives the mean."""
    counts = range(int(60 + 100 * mean / (1 + nu * mean**0.5)))
    weights = [mp.factorial(k) ** -nu for k in counts]

    def terms(log_rate):
        rate = mp.exp(log_rate)
        unscaled = [weight * rate**k for k, weight in enumerate(weights)]
        total = mp.fsum(unscaled)
        return [term / total for term in unscaled]

    log_rate = mp.log(mean / (1 + mean)) + nu * mp.log(1 + mean)
    for _ in range(100):
        p = terms(log_rate)
        first, second = (mp.fdot(p, (k**power for k in counts)) for power in (1, 2))
        if abs(first / mean - 1) < mp.mpf(10) ** (10 - digits):
            return p
        log_rate += max(min((mean - first) / (second - first**2), 1), -1)
    raise AssertionError("no rate was found")


def survival(z, xi):
    return mp.exp(-mp.log1p(xi * z) / xi) if xi else mp.exp(-z)


def tweedie(part):
    def total(y, mean, dispersion, power):
        rate, shape = mean ** (2 - power) / (dispersion * (2 - power)), (2 - power) / (power - 1)
        terms = (poisson(j, rate) * part(y, j * mean / rate, j * shape) for j in range(1, 45))
        return (mp.exp(-rate) if y == 0 or part is gamma_cdf else 0) + (mp.fsum(terms) if y else 0)

    return total


ROWS = [
    Row(
        f.Normal(),
        mp.npdf,
        mp.ncdf,
        (1.0, 2.0),
        [((0.0, 1e-12), [-3e-11, 2e-11])],
    ),
    Row(
        f.StudentT(),
        student,
        student_cdf,
        (1.0, 2.0, 5.5),
        [((0.0, 1.0, 1e18), [-3.0, 0.4, 12.0]), ((0.0, 1.0, 0.3), [-1e9, 0.1])],
    ),
    Row(
        f.Logistic(),
        lambda y, m, s: mp.sech((y - m) / s / 2) ** 2 / (4 * s),
        lambda y, m, s: 1 / (1 + mp.exp((m - y) / s)),
        (1.0, 2.0),
        [((0.0, 1.0), [-200.0, 200.0])],
    ),
    Row(
        f.Laplace(),
        lambda y, m, s: mp.exp(-abs(y - m) / s) / (2 * s),
        lambda y, m, s: mp.exp((y - m) / s) / 2 if y < m else 1 - mp.exp((m - y) / s) / 2,
        (1.0, 2.0),
    ),
    Row(
        f.Cauchy(),
        lambda y, m, s: s / (PI * (s * s + (y - m) ** 2)),
        lambda y, m, s: 0.5 + mp.atan((y - m) / s) / PI,
        (1.0, 2.0),
        [((0.0, 1.0), [-1e20, 1e20])],
    ),
    Row(
        f.SkewNormal(),
        lambda y, m, s, a: 2 * mp.npdf(y, m, s) * mp.ncdf(a * (y - m) / s),
        None,
        (1.0, 2.0, -2.5),
        [((0.0, 1.0, 1e8), [-1e-7, 0.5])],
    ),
    Row(
        f.SkewT(),
        skew_t,
        skew_t_cdf,
        (1.0, 2.0, 5.5, -0.3),
        [
            ((0.0, 1.0, 1e18, 0.4), [-3.0, 0.4, 12.0]),
            ((0.0, 1e5, 2 + 1e-10, 0.4), [-1e6, 0.1]),
            ((0.0, 1.0, 4.0, 1 - 1e-9), [-3.0, 0.4]),
        ],
    ),
    Row(
        f.Gumbel(),
        lambda y, m, s: mp.exp((m - y) / s - mp.exp((m - y) / s)) / s,
        lambda y, m, s: mp.exp(-mp.exp((m - y) / s)),
        (1.0, 2.0),
        [((0.0, 1.0), [-5.0, 200.0])],
    ),
    Row(
        f.GEV(),
        lambda y, m, s, xi: (t := survival((y - m) / s, xi)) ** (xi + 1) * mp.exp(-t) / s,
        lambda y, m, s, xi: mp.exp(-survival((y - m) / s, xi)),
        (1.0, 2.0, 0.2),
        [((0.0, 1.0, xi), [-2.0, 0.1, 1.3]) for xi in (0.0, 1e-9, 0.03, -0.7)],
    ),
    Row(f.Exponential(), lambda y, m: mp.exp(-y / m) / m, lambda y, m: -mp.expm1(-y / m), (2.0,)),
    Row(
        f.Gamma(),
        gamma,
        gamma_cdf,
        (3.0, 2.5),
        [((1e12, 0.01), [1e-100, 1e11, 1e15]), ((1.0, 400.0), [0.01, 1.02, 1.9])],
    ),
    Row(
        f.Weibull(),
        lambda y, s, k: k / y * (y / s) ** k * mp.exp(-((y / s) ** k)),
        lambda y, s, k: -mp.expm1(-((y / s) ** k)),
        (3.0, 1.7),
        [((1e-12, 40.0), [1e-22, 1.1e-12])],
    ),
    Row(
        f.LogNormal(),
        lambda y, m, s: mp.npdf(mp.log(y), m, s) / y,
        lambda y, m, s: mp.ncdf(mp.log(y), m, s),
        (1.0, 0.6),
    ),
    Row(
        f.LogLogistic(),
        lambda y, s, k: k / y * (y / s) ** k / (1 + (y / s) ** k) ** 2,
        lambda y, s, k: 1 / (1 + (s / y) ** k),
        (3.0, 4.5),
    ),
    Row(
        f.InverseGaussian(),
        lambda y, m, k: mp.sqrt(k / (2 * PI * y**3)) * mp.exp(-k * (y - m) ** 2 / (2 * m * m * y)),
        lambda y, m, k: (
            mp.ncdf(mp.sqrt(k / y) * (y / m - 1)) + mp.exp(2 * k / m) * mp.ncdf(-mp.sqrt(k / y) * (y / m + 1))
        ),
        (3.0, 4.0),
        [((1.0, 2000.0), [0.2, 1.01, 1.4])],
    ),
    Row(
        f.Gompertz(),
        lambda y, a, b: a * mp.exp(b * y - a / b * mp.expm1(b * y)),
        lambda y, a, b: -mp.expm1(-a / b * mp.expm1(b * y)),
        (0.1, 0.7),
        [((2.0, 1e-18), [1e-9, 3.0]), ((1e-200, 5.0), [0.1, 92.0])],
    ),
    Row(
        f.GeneralizedGamma(),
        prentice,
        prentice_cdf,
        (1.0, 0.4, -0.6),
        [((0.0, 1.0, q), [0.01, 1.3, 20.0]) for q in (0.0, 0.03, -0.3, 1.0)]
        + [((0.0, 0.1, 8.0), [1e-9, 1.05, 1.07]), ((0.0, 1e-3, -1e3), [1 - 1.4e-5, 1.01, 9.0])],
    ),
    Row(
        f.Burr(),
        lambda y, s, c, k: k * c / y * (y / s) ** c * (1 + (y / s) ** c) ** (-k - 1),
        lambda y, s, c, k: 1 - (1 + (y / s) ** c) ** -k,
        (3.0, 2.5, 1.8),
        [((1e9, 2.0, 1e18), [1e-9, 0.4, 3.0]), ((1.0, 1e4, 2e-4), [0.999, 1.0001, 50.0])],
    ),
    Row(
        f.GPD(),
        lambda y, s, xi: survival(y / s, xi) ** (xi + 1) / s,
        lambda y, s, xi: 1 - survival(y / s, xi),
        (2.0, -0.2),
        [((1.0, xi), [1e-9, 30.0]) for xi in (0.0, 1e-9, 2.0)],
    ),
    Row(f.Pareto(), lambda y, a, m: a / y * (m / y) ** a, lambda y, a, m: 1 - (m / y) ** a, (4.5, 2.0)),
    Row(f.Tweedie(), tweedie(gamma), tweedie(gamma_cdf), (2.0, 1.5, 1.4)),
    Row(f.Uniform(), lambda y, a, b: 1 / (b - a), lambda y, a, b: (y - a) / (b - a), (-1.0, 3.0)),
    Row(
        f.Beta(),
        lambda y, m, s: beta(y, m * s, (1 - m) * s),
        lambda y, m, s: mp.betainc(m * s, (1 - m) * s, 0, y, regularized=True),
        (0.3, 7.0),
        [((1e-12, 3e12), [1e-14, 2e-12]), ((0.4, 0.05), [1e-30, 0.9])],
    ),
    Row(f.Beta(a=None), beta, lambda y, a, b: mp.betainc(a, b, 0, y, regularized=True), (2.0, 0.8)),
    Row(
        f.VonMises(),
        lambda y, m, k: mp.exp(k * mp.cos(y - m)) / (2 * PI * mp.besseli(0, k)),
        None,
        (1.0, 2.0),
        [((0.0, kappa), [0.3]) for kappa in (1e-12, 19.9, 20.1, 1e4)],
    ),
    Row(f.Bernoulli(), lambda y, p: p if y else 1 - p, None, (0.3,), [((1e-18,), [0, 1])]),
    Row(
        f.Binomial(n=12),
        lambda y, p, n: mp.binomial(n, y) * p**y * (1 - p) ** (n - y),
        None,
        (0.3, 12),
        [((1e-18, 5), [0, 2, 5])],
    ),
    Row(
        f.BetaBinomial(n=12),
        lambda y, p, s, n: mp.binomial(n, y) * mp.rf(p * s, y) * mp.rf((1 - p) * s, n - y) / mp.rf(s, n),
        None,
        (0.3, 4.0, 12),
        [((0.3, 1e18, 9), [0, 4, 9]), ((0.6, 0.01, 30), [0, 11, 30])],
    ),
    Row(f.Poisson(), poisson, None, (3.5,), [((1e-18,), [0, 2]), ((900.0,), [3])]),
    Row(
        f.NegativeBinomial(),
        negative_binomial,
        None,
        (3.5, 1.8),
        [((3.5, 1e18), [0, 1, 9]), ((1e6, 0.01), [0, 7]), ((1e-18, 2.0), [0, 1])],
    ),
    Row(
        f.NegativeBinomial1(),
        lambda y, m, d: negative_binomial(y, m, m / d),
        None,
        (3.5, 1.8),
        [((3.5, 1e-18), [0, 1, 9]), ((1e3, 1e6), [0, 7]), ((1e-18, 2.0), [0, 1])],
    ),
    Row(
        f.COMPoisson(),
        lambda y, m, nu: com_poisson_terms(mp.mpf(m), mp.mpf(nu), mp.dps)[int(y)],
        None,
        (3.5, 0.6),
        [((2.5, 1e-18), [0, 9]), ((4.0, 30.0), [3, 4, 7]), ((1e-18, 2.0), [0, 2]), ((300.5, 3.0), [280])],
    ),
    Row(f.Geometric(), lambda y, p: p * (1 - p) ** y, None, (0.3,), [((1e-18,), [0, 5])]),
    Row(
        f.Shifted(f.Gamma()),
        lambda y, m, k, s: gamma(y - s, m, k),
        lambda y, m, k, s: gamma_cdf(y - s, m, k),
        (3.0, 2.5, -4.0),
    ),
    Row(
        f.Truncated(f.Normal(), 0.5, 4),
        lambda y, m, s, a, b: mp.npdf(y, m, s) / (mp.ncdf(-a, -m, s) - mp.ncdf(-b, -m, s)),
        lambda y, m, s, a, b: (
            (mp.ncdf(-a, -m, s) - mp.ncdf(-y, -m, s)) / (mp.ncdf(-a, -m, s) - mp.ncdf(-b, -m, s))
        ),
        (1.0, 2.0, 0.5, 4.0),
        [((-60.0, 1.0, 0.5, 4.0), [0.51, 0.6])],
    ),
    Row(
        f.Truncated(f.Poisson(), 0.5),
        lambda y, m, _: poisson(y, m) / -mp.expm1(-m) if y else 0,
        None,
        (2.5, 0.5),
    ),
]
