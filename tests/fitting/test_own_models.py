"""Users' own densities and likelihood functions."""

import math

import numpy as np
import pytest
from scipy import integrate, special, stats
from support import quiet_fit, regression_table, values

import likely as lk

DF = regression_table(150)
RANGES = {"support": "positive", "scale": "positive", "shape": "positive"}


@lk.family(**RANGES)
def Traced(y, scale, shape):
    return np.log(shape / scale) + special.xlogy(shape - 1, y / scale) - (y / scale) ** shape


@lk.family(**RANGES)
def FromSciPy(y, scale, shape):
    return stats.weibull_min.logpdf(y, shape, scale=scale)


@lk.family(**RANGES)
def OneAtATime(y, scale, shape):
    if y <= 0:
        return -math.inf
    return math.log(shape / scale) + (shape - 1) * math.log(y / scale) - (y / scale) ** shape


@pytest.mark.parametrize(("own", "traced"), [(Traced, True), (FromSciPy, False), (OneAtATime, False)])
def test_a_density_fits_like_the_built_in_family(own, traced):
    fit, expected = (lk.fit(DF, "positive ~ x", family(shape="~ z")) for family in (own, lk.Weibull))
    assert values(fit.params) == pytest.approx(values(expected.params), rel=1e-6)
    assert values(fit.se) == pytest.approx(values(expected.se), rel=1e-5)
    assert any("could not be traced" in note for note in fit.notes) != traced


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_a_density_alone_gives_censoring_quantiles_and_draws(unit):
    df = DF.assign(time=DF.time * unit)
    fit, expected = (lk.fit(df, "surv(time, event)", family) for family in (Traced, "weibull"))
    assert values(fit.confint()) == pytest.approx(values(expected.confint()), rel=1e-6)
    assert fit.quantile(0.1).confint() == pytest.approx(expected.quantile(0.1).confint(), rel=1e-6)
    assert fit.mean().value == pytest.approx(expected.mean().value, rel=1e-6)
    assert stats.kstest(fit.simulate(rng=0), fit.predict().cdf).pvalue > 0.01


def test_a_density_in_batches_and_on_the_compiled_path():
    groups = [lk.fit_groups(DF, "positive", family, by="g").loglik for family in (Traced, "weibull")]
    assert groups[0] == pytest.approx(groups[1])
    x = np.random.default_rng(0).weibull(2, 120_000)
    fit = lk.fit(x, family=Traced)
    assert fit.source.solved[0].likelihood.centred.compiled
    assert values(fit.se) == pytest.approx(values(lk.fit(x, family="weibull").se), rel=1e-9)


def test_a_density_with_a_kink():
    @lk.family(width="positive")
    def peaked(y, centre, width):
        return -np.abs(y - centre) / width - np.log(2 * width)

    assert lk.fit(DF, "real ~ x", peaked).loglik == pytest.approx(lk.fit(DF, "real ~ x", "laplace").loglik)


def test_a_density_that_lacks_its_constant_is_pointed_out():
    @lk.family(sigma="positive")
    def unscaled(y, mu, sigma):
        return -0.5 * ((y - mu) / sigma) ** 2 - np.log(sigma)

    with pytest.warns(lk.FitWarning, match="integrates to 2.507"):
        lk.fit(DF.real, family=unscaled)


def test_maximize_gives_what_a_family_gives():
    x = DF.positive.to_numpy()
    fit = lk.maximize(
        lambda scale, shape: stats.weibull_min.logpdf(x, shape, scale=scale),
        {"scale": 50, "shape": 0.2},
        bounds={"scale": (0, None), "shape": (0, None)},
    )
    expected = lk.fit(x, family="weibull")
    assert (fit.nobs, fit.aicc) == (150, pytest.approx(expected.aicc))
    assert values(fit.se) == pytest.approx(values(expected.se), rel=1e-5)
    assert values(fit.confint()) == pytest.approx(values(expected.confint(method="profile")), rel=1e-6)
    assert fit.derive("scale / shape").confint() == pytest.approx(
        expected.derive("scale / shape").confint(method="profile"), rel=1e-6
    )


def test_a_matrix_likelihood_with_a_vector_parameter():
    shared = 0.9 ** np.abs(np.subtract.outer(np.arange(30), np.arange(30)))
    design, y = np.c_[np.ones(30), DF.z[:30]], 1e4 * DF.real[:30].to_numpy()
    fit = lk.maximize(
        lambda beta, rate: stats.multivariate_normal.logpdf(y, design @ beta, rate * shared),
        {"beta": [0, 0], "rate": 1},
        bounds={"rate": (0, None)},
    )
    whiten = np.linalg.inv(np.linalg.cholesky(shared))
    beta, (squares,), *_ = np.linalg.lstsq(whiten @ design, whiten @ y)
    assert values(fit.params) == pytest.approx([*beta, squares / 30], rel=1e-5)


def test_a_differential_equation_with_solver_noise():
    times = np.linspace(0.5, 8, 25)
    y = 10 / (1 + 9 * np.exp(-0.9 * times)) + 0.3 * np.random.default_rng(0).normal(size=25)

    def loglik(r, K):
        path = integrate.odeint(lambda n, _: r * n * (1 - n / K), 1, np.r_[0, times])
        return stats.norm.logpdf(y, path[1:, 0], 0.3)

    fit = lk.maximize(loglik, {"r": 0.3, "K": 5}, bounds={"r": (0, None), "K": (0, None)})
    solved = lk.Normal(mu="K / (1 + (K - 1) * exp(-r * t))", sigma=0.3)
    expected = lk.fit({"t": times, "y": y}, "y", solved, start={"r": 1, "K": 9})
    assert fit.status == "converged"
    assert values(fit.se) == pytest.approx(values(expected.se), rel=1e-3)


def test_maximize_checks_a_gradient_and_diagnoses():
    def bowl(a, b):
        return -((a - 1) ** 2) - 2 * (b + a) ** 2

    fit = lk.maximize(bowl, {"a": 0, "b": 1}, grad=lambda a, b: [-2 * (a - 1) - 4 * (b + a), -4 * (b + a)])
    assert (*values(fit.params), fit.se["a"]) == pytest.approx((1, -1, np.sqrt(0.5)))
    with pytest.raises(lk.LikelyError, match="`grad` gives"):
        lk.maximize(bowl, {"a": 0, "b": 1}, grad=lambda a, b: {"a": 1, "b": -4 * (b + a)})
    with pytest.warns(lk.FitWarning):
        assert lk.maximize(lambda a, b: -((a * b - 2) ** 2), {"a": 1, "b": 1}).status == "unidentified"
        assert lk.maximize(lambda p: 20 * np.log(p), {"p": 0.5}, bounds={"p": (0, 1)}).params["p"] == 1
        assert not lk.maximize(lambda a: a * a, {"a": 1}).usable


def test_tracing_does_not_trust_code_that_behaves_differently_on_symbols():
    def sly(x, a):
        return a * x if isinstance(x, np.ndarray | float) else a + x

    fit = quiet_fit(DF, "real", lk.Normal(mu=sly), start={"a": 1})
    assert fit.params["a"] == pytest.approx(lk.fit(DF, "real ~ 0 + x").params["x"])


@pytest.mark.parametrize("slope", [0.3, 1.0, 2.7, 10.0, -4.0])
def test_a_function_that_rises_to_one_of_two_bounds_ends_on_it(slope):
    with pytest.warns(lk.FitWarning, match="boundary"):
        fit = lk.maximize(
            lambda share, m: slope * share - (m - 1) ** 2 - 40,
            {"share": 0.5, "m": 0},
            bounds={"share": (0, 1)},
        )
    assert fit.params == pytest.approx({"share": float(slope > 0), "m": 1}, abs=1e-6)


def test_a_fixed_parameter_of_a_function_needs_no_start():
    def bowl(a, b):
        return -((a - b) ** 2)

    assert lk.maximize(bowl, {"a": 0}, fixed={"b": 3}).params["a"] == pytest.approx(3)
    with pytest.raises(lk.LikelyError, match="'b'"):
        lk.maximize(bowl, {"a": 0})
    with pytest.raises(lk.LikelyError, match="'c'"):
        lk.maximize(bowl, {"a": 0, "b": 0}, fixed={"c": 1})
