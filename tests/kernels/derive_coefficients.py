"""Derives `likely.kernels.coefficients`. Run this file to write that module anew."""

from pathlib import Path

import mpmath as mp

HEADER = '''"""Polynomial coefficients, lowest power first, written by tests/kernels/derive_coefficients.py.

Each polynomial interpolates the function in its comment at the Chebyshev points of the interval given,
in 60-digit arithmetic. Here s = sqrt(z) and x = 1 / sqrt(u).
"""

# fmt: off
'''


def of_root(function):
    return lambda z: function(mp.sqrt(z))


def of_large(function):
    return lambda u: function(1 / mp.sqrt(u))


def stirling_remainder(x):
    return mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2


def flattened_erfcx(v):
    w = v + 0.5
    a = 4 * w / (1 - w)
    return ((a + 0.5) * mp.exp(a * a) * mp.erfc(a) - 0.5) / w


def digamma_over_root(t):
    return mp.digamma(2 + t) / (2 + t - mp.mpf("1.46163214496836234126265954232572132846819620400644635"))


NEAR, LARGE = (-0.75, 0.25), (0, 0.0947)
# name: (description, function, interval, number of terms)
FITS = {
    "EXP": ("(exp(r) - 1 - r) / r^2", lambda r: (mp.expm1(r) - r) / r**2, (-0.3466, 0.3467), 11),
    "LOG": ("2 (atanh(s) - s) / s^3", of_root(lambda s: 2 * (mp.atanh(s) - s) / s**3), (0, 0.02944), 7),
    "LONG_LOG": (
        "2 (atanh(s) - s - s^3 / 3) / s^5",
        of_root(lambda s: 2 * (mp.atanh(s) - s - s**3 / 3) / s**5),
        (0, 0.02944),
        8,
    ),
    "SIN": ("(sin(s) - s) / s^3", of_root(lambda s: (mp.sin(s) - s) / s**3), (0, 0.618), 7),
    "COS": ("(cos(s) - 1) / s^2", of_root(lambda s: (mp.cos(s) - 1) / s**2), (0, 0.618), 7),
    "ARCTAN": ("(arctan(s) - s) / s^3", of_root(lambda s: (mp.atan(s) - s) / s**3), (0, 0.1716), 11),
    "GAMMALN": ("gammaln(2 + t) / t", lambda t: mp.loggamma(2 + t) / t, NEAR, 19),
    "DIGAMMA": ("digamma(2 + t) / (2 + t - its root)", digamma_over_root, NEAR, 20),
    "TRIGAMMA": ("trigamma(2 + t)", lambda t: mp.psi(1, 2 + t), NEAR, 22),
    "GAMMALN_LARGE": (
        "x (gammaln(x) - (x - 1/2) log(x) + x - log(2 pi) / 2)",
        of_large(lambda x: x * stirling_remainder(x)),
        LARGE,
        9,
    ),
    "DIGAMMA_LARGE": (
        "x^2 (digamma(x) - log(x)) + x / 2",
        of_large(lambda x: x * x * (mp.digamma(x) - mp.log(x)) + x / 2),
        LARGE,
        10,
    ),
    "TRIGAMMA_LARGE": (
        "x^3 trigamma(x) - x^2 - x / 2",
        of_large(lambda x: x**3 * mp.psi(1, x) - x * x - x / 2),
        LARGE,
        11,
    ),
    "ERFCX": (
        "((a + 1/2) erfcx(a) - 1/2) / w, where a / (a + 4) = w = v + 1/2",
        flattened_erfcx,
        (-0.5, 0.5),
        24,
    ),
}


def derive(name):
    _, function, interval, terms = FITS[name]
    with mp.workdps(60):
        nodes = [mp.cospi(mp.mpf(2 * k + 1) / (2 * terms)) for k in range(terms)]
        points = [(interval[0] * (1 - node) + interval[1] * (1 + node)) / 2 for node in nodes]
        powers = mp.matrix([[point**k for k in range(terms)] for point in points])
        return tuple(map(float, mp.lu_solve(powers, [function(point) for point in points])))


def module_text():
    lines = []
    for name, (description, _, interval, _) in FITS.items():
        terms = [f"{term!r}," for term in derive(name)]
        rows = ["    " + " ".join(terms[at : at + 4]) for at in range(0, len(terms), 4)]
        lines += [f"# {description}, on {list(interval)}", f"{name} = (", *rows, ")"]
    return HEADER + "\n".join(lines) + "\n"


if __name__ == "__main__":
    (Path(__file__).parents[2] / "src/likely/kernels/coefficients.py").write_text(module_text())
