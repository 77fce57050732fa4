import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import likely as lk

pytestmark = pytest.mark.filterwarnings("error::likely.FitWarning")

RNG = np.random.default_rng(0)
X = RNG.normal(3, 1, 25)
AMOUNTS = RNG.gamma(3, np.exp(0.3 * X))
COUNTS = RNG.negative_binomial(2, 2 / (2 + np.exp(0.5 * X)))


def estimates(fit):
    return np.array(list(fit.params.values()))


def assert_mode(fit, loglik, information):
    """Against a direct search, with the information as textbooks give it."""

    def logpost(v):
        return np.sum(loglik(*v)) + 0.5 * np.linalg.slogdet(np.atleast_2d(information(*v))).logabsdet

    options = {"xatol": 1e-8, "fatol": 1e-13, "maxiter": 5000}
    best = optimize.minimize(
        lambda v: -logpost(v), estimates(fit) * 1.02, method="Nelder-Mead", options=options
    )
    assert_allclose(estimates(fit), best.x, rtol=2e-5, atol=1e-6)
    assert fit.logpost == pytest.approx(-best.fun, abs=1e-7)
    steps = np.diag(1e-3 * np.array(list(fit.se.values())))
    bends = [
        [
            sum(i * j * logpost(best.x + i * a + j * b) for i in (-1, 1) for j in (-1, 1))
            / (4 * a.sum() * b.sum())
            for a in steps
        ]
        for b in steps
    ]
    assert_allclose(list(fit.se.values()), np.sqrt(np.linalg.inv(np.negative(bends)).diagonal()), rtol=2e-3)


def gram(weights):
    columns = np.c_[np.ones(len(X)), X]
    return columns.T * weights @ columns


# The endometrial cancer study of Heinze and Schemper (2002), Statistics in Medicine 21, 2409-2419, with data
# from E. Asseryanis. For each neovasculation and grade: the patients' pulsatility and endometrium height.
ENDOMETRIAL = {
    (0, 0): """
        13:1.64 16:2.26 8:3.14 34:2.68 20:1.28 5:2.31 17:1.8 10:1.68 26:1.56 17:2.31 8:2.01 7:1.89
        20:3.15 10:1.23 18:1.27 16:1.76 18:2 28:1.5 11:1.33 19:2.37 10:1.82 10:3.13 18:1.31 14:1.92
        21:1.64 11:2.01 17:1.88 25:1.93 16:2.11 19:1.29 15:1.72 33:0.75 24:1.92 29:2.02 15:2.29 12:2.33
        3:2.9 20:1.7 23:1.41 12:2.25 22:1.54 42:1.97 15:1.75 13:2.16 14:2.57 19:1.37 12:3.61 13:2.04
        10:2.17
    """,
    (0, 1): """
        8:2.64 29:0.88 12:1.27 20:1.37 7:0.97 48:1.84 12:1.11 19:1.61 2:1.18 21:1.19 15:1.06 12:1.69
        6:1.84 5:1.3 17:0.96 5:0.35 33:0.85
    """,
    (1, 1): """
        38:0.97 22:1.14 7:0.88 25:0.91 15:0.58 22:1.44 40:1.18 5:0.93 0:1.17 49:0.27 11:1.01 21:0.98
        19:1.02
    """,
}


def test_firths_estimates_for_the_endometrial_study():
    rows = [
        (*key, *map(float, pair.split(":"))) for key, text in ENDOMETRIAL.items() for pair in text.split()
    ]
    df = pd.DataFrame(rows, columns=["NV", "HG", "PI", "EH"])
    fit = lk.fit(df, "HG ~ NV + PI + EH", "bernoulli", priors="jeffreys")
    assert_allclose(estimates(fit), [3.77456, 2.92927, -0.03475, -2.60416], atol=5e-6)


def test_a_two_by_two_table_gains_a_half_in_each_cell():
    table = {"x": [0, 1], "y": [3, 7], "n": [10, 7]}
    fit = lk.fit(table, "y ~ x", lk.Binomial(n="n"), priors="jeffreys")
    assert_allclose(estimates(fit), [np.log(3.5 / 7.5), np.log(7.5 / 0.5) - np.log(3.5 / 7.5)])


@pytest.mark.parametrize(("link", "noise"), [("logit", stats.logistic), ("probit", stats.norm)])
def test_separated_binary_regression(link, noise):
    y = X > 3

    def information(a, b):
        eta = a + b * X
        return gram(np.exp(2 * noise.logpdf(eta) - noise.logcdf(eta) - noise.logsf(eta)))

    fit = lk.fit({"x": X, "y": y}, "y ~ x", "bernoulli", link=link, priors="jeffreys")
    assert_mode(fit, lambda a, b: noise.logcdf((2 * y - 1) * (a + b * X)), information)


def test_poisson_regression_with_weights():
    w = 1 + np.arange(25) % 3
    fit = lk.fit({"x": X, "y": COUNTS}, "y ~ x", "poisson", weights=w, priors="jeffreys")
    assert_mode(
        fit,
        lambda a, b: w * stats.poisson.logpmf(COUNTS, np.exp(a + b * X)),
        lambda a, b: gram(w * np.exp(a + b * X)),
    )


def test_gamma_regression_by_quadrature():
    def information(a, b, shape):
        whole = np.zeros((3, 3))
        whole[:2, :2], whole[2, 2] = gram(shape), 25 * (special.polygamma(1, shape) - 1 / shape)
        return whole

    fit = lk.fit({"x": X, "y": AMOUNTS}, "y ~ x", "gamma", priors="jeffreys")
    assert_mode(fit, lambda a, b, k: stats.gamma.logpdf(AMOUNTS, k, scale=np.exp(a + b * X) / k), information)


def test_negative_binomial_by_summation():
    def information(mean, size):
        y = np.arange(3000)
        slope = (
            special.digamma(y + size)
            - special.digamma(size)
            - np.log1p(mean / size)
            + (mean - y) / (mean + size)
        )
        return 25 * np.diag(
            [size / (mean * (mean + size)), stats.nbinom.pmf(y, size, size / (size + mean)) @ slope**2]
        )

    fit = lk.fit(COUNTS, family="negative_binomial", priors="jeffreys")
    assert_mode(fit, lambda mean, size: stats.nbinom.logpmf(COUNTS, size, size / (size + mean)), information)


def test_a_nonlinear_mean():
    def information(a, b, sigma):
        slopes = np.c_[np.exp(b * X), a * X * np.exp(b * X)]
        return np.block([[slopes.T @ slopes, np.zeros((2, 1))], [0, 0, 50]]) / sigma**2

    family = lk.Normal(mu="a * exp(b * x)")
    fit = lk.fit({"x": X, "y": AMOUNTS}, "y", family, start={"a": 1, "b": 0.1}, priors="jeffreys")
    assert_mode(fit, lambda a, b, sigma: stats.norm.logpdf(AMOUNTS, a * np.exp(b * X), sigma), information)


def test_a_users_own_family():
    @lk.family(support="positive", s="positive")
    def rayleigh(y, s):
        return np.log(y) - 2 * np.log(s) - y**2 / (2 * s**2)

    fit = lk.fit(AMOUNTS, family=rayleigh, priors="jeffreys")
    assert_mode(fit, lambda s: stats.rayleigh.logpdf(AMOUNTS, scale=s), lambda s: 100 / s**2)


def test_plain_samples_have_the_textbook_priors():
    assert lk.fit([1, 1, 1, 0, 1], family="bernoulli", priors="jeffreys").params["p"] == pytest.approx(
        3.5 / 4
    )
    assert_allclose(
        estimates(lk.fit(list("aaabbc"), family="categorical", priors="jeffreys")), np.r_[5, 3, 1] / 9
    )
    assert lk.fit(X, priors="jeffreys").params["sigma"] == pytest.approx(np.sqrt(25 * X.var() / 27))
    scale = np.abs(X - np.median(X)).sum() / 27
    assert_allclose(
        estimates(lk.fit(X, family="laplace", priors="jeffreys")), [np.median(X), scale], rtol=1e-6
    )


def test_a_saturated_multinomial_logit_gains_a_half_in_each_cell():
    df = pd.DataFrame({"x": [0] * 6 + [1] * 4, "y": list("aaabbc" + "bccc")})
    fit = lk.fit(df, "y ~ x", "categorical", priors="jeffreys")
    assert_allclose(
        fit.predict({"x": [0, 1]}).probabilities, [np.r_[7, 5, 3] / 15, np.r_[1, 3, 7] / 11], rtol=1e-6
    )


def test_fixed_coefficients_are_outside_the_information():
    table = {"x": X, "z": X**2, "y": X > 3}
    is_fixed = lk.fit(table, "y ~ x + z", "bernoulli", fixed={"z": 0}, priors="jeffreys")
    dropped = lk.fit(table, "y ~ x", "bernoulli", priors="jeffreys")
    assert_allclose(
        [*estimates(is_fixed), is_fixed.logpost], [*estimates(dropped), dropped.logpost], rtol=1e-6
    )


@pytest.mark.parametrize(
    ("formula", "family", "cause"),
    [
        ("surv(y, x > 3)", "weibull", "censored"),
        ("y", "uniform", "`lower`, an end"),
        ("y", "tweedie", "Tweedie"),
        ("y ~ (1 | g)", "normal", "random effects"),
        ("y", lk.Mixture(lk.Normal(), lk.Normal()), "mixture"),
    ],
)
def test_what_has_no_expected_information_is_refused_by_name(formula, family, cause):
    with pytest.raises(lk.LikelyError, match=cause):
        lk.fit({"x": X, "y": AMOUNTS, "g": np.arange(25) % 5}, formula, family, priors="jeffreys")
