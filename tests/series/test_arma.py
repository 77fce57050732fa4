"""ARMA errors, against the normal distribution of the whole series and against R's `arima`."""

import numpy as np
import pandas as pd
import pytest
from scipy import linalg, signal, stats
from statsmodels.tsa.arima.model import ARIMA
from statsmodels.tsa.arima_process import arma_acovf
from support import public, quiet_fit, values

import likely as lk

ORDERS = [([0.7], []), ([], [-0.6, 0.2]), ([1.2, -0.5], [0.4]), ([0.3], [0.5, 0.2, -0.3]), ([0.999], [1.0])]


def covariance(ar, ma, sigma, steps):
    return linalg.toeplitz(arma_acovf(np.r_[1, -np.array(ar)], np.r_[1, ma], steps, sigma**2))


def stated(ar, ma, **given):
    return lk.ARMA(len(ar), len(ma), ar=ar, ma=ma, **given)


def drawn(steps, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=steps)
    return pd.DataFrame({"x": x, "y": 2 + x + signal.lfilter([1, 0.4], [1, -0.6], rng.normal(size=steps))})


@pytest.mark.parametrize(("ar", "ma"), ORDERS)
def test_likelihood_forecasts_and_risk_are_those_of_the_joint_normal(ar, ma):
    y = np.random.default_rng(1).normal(3, 2, 30)
    y[[4, 5, 17, 29]] = np.nan
    fit, seen = quiet_fit(y, family=stated(ar, ma, mu=3, sigma=2)), np.flatnonzero(~np.isnan(y))
    whole, ahead = covariance(ar, ma, 2, 34), np.arange(30, 34)
    past, across = whole[np.ix_(seen, seen)], whole[np.ix_(ahead, seen)]
    assert fit.loglik == pytest.approx(stats.multivariate_normal(cov=past).logpdf(y[seen] - 3), rel=1e-7)
    mean = 3 + across @ np.linalg.solve(past, y[seen] - 3)
    cov = whole[np.ix_(ahead, ahead)] - across @ np.linalg.solve(past, across.T)
    assert fit.forecast(4).mean() == pytest.approx(mean, rel=1e-6)
    assert fit.forecast(4).var() == pytest.approx(cov.diagonal(), rel=1e-6)
    total, z = stats.norm(mean.sum(), np.sqrt(cov.sum())), stats.norm.ppf(0.05)
    assert fit.value_at_risk(0.95, 4) == pytest.approx(-total.ppf(0.05), rel=1e-6)
    shortfall = total.std() * stats.norm.pdf(z) / 0.05 - total.mean()
    assert fit.expected_shortfall(0.95, 4) == pytest.approx(shortfall, rel=1e-6)
    assert fit.residuals() == pytest.approx(np.linalg.solve(np.linalg.cholesky(past), y[seen] - 3), abs=1e-6)


def test_the_level_of_lake_huron_is_as_r_prints_it():
    fit = lk.fit(public("datasets", "LakeHuron"), "value ~ I(time - 1920)", lk.ARMA(2, 0), time="time")
    assert values(fit.params)[:4] == pytest.approx([579.0993, -0.0216, 1.0048, -0.2913], abs=2e-4)
    assert values(fit.se)[:4] == pytest.approx([0.2370, 0.0081, 0.0976, 0.1004], abs=1e-4)
    assert (fit.params["sigma"] ** 2, fit.loglik) == pytest.approx((0.4566, -101.2), rel=1e-4)


def test_the_higher_of_two_maxima_is_found():
    changes = np.diff(np.log(public("datasets", "AirPassengers")["value"]))
    fit = lk.fit(changes, family=lk.ARMA(2, 2))
    *rest, sigma = fit.params.values()
    assert fit.loglik == pytest.approx(ARIMA(changes, order=(2, 0, 2)).loglike(np.r_[rest, sigma**2]))
    assert fit.loglik > 149.64


def test_a_series_that_was_differenced_too_often_is_on_the_boundary():
    with pytest.warns(lk.FitWarning, match="root on the unit circle"):
        fit = lk.fit(np.diff(public("datasets", "nhtemp")["value"]), family=lk.ARMA(0, 1))
    assert (fit.status, fit.params["ma[1]"]) == ("boundary", pytest.approx(-1, abs=1e-4))
    assert fit.confint()["ma[1]"][0] == pytest.approx(-1, abs=1e-4)


def test_a_profile_interval_ends_where_the_peers_constrained_fit_has_fallen():
    table = drawn(120)
    fit, peer = lk.fit(table, "y ~ x", lk.ARMA(1, 1)), ARIMA(table.y, table.x, order=(1, 0, 1))
    for end in fit.confint()["ar[1]"]:
        with peer.fix_params({"ar.L1": end}):
            assert fit.loglik - peer.fit().llf == pytest.approx(stats.chi2.ppf(0.95, 1) / 2, abs=2e-3)
    assert "not corrected for small samples" in str(fit)


def test_a_curved_mean_has_the_errors_of_the_linear_one_that_it_restates():
    table = drawn(150)
    linear = lk.fit(table, "y ~ x", lk.ARMA(1, 1))
    curved = lk.fit(table, "y", lk.ARMA(1, 1, mu="exp(a) + x / b"), start={"a": 0, "b": 2})
    assert curved.loglik == pytest.approx(linear.loglik)
    assert curved.se["a"] == pytest.approx(linear.se["Intercept"] / linear.params["Intercept"], rel=1e-5)


@pytest.mark.parametrize("steps", [200, 6000])
def test_units_change_nothing(steps):
    y = drawn(steps).y.to_numpy()
    plain, tiny = (lk.fit(unit * y, family=lk.ARMA(1, 1)) for unit in (1, 1e-20))
    assert tiny.loglik == pytest.approx(plain.loglik + steps * np.log(1e20))
    assert values(tiny.se) == pytest.approx(values(plain.se) * [1e-20, 1, 1, 1e-20], rel=1e-5, abs=0)


def test_draws_are_stationary_from_their_first_step():
    draws = stated([1.2, -0.5], [0.4], mu=0, sigma=2).rvs((40_000, 4), rng=0)
    assert np.cov(draws.T) == pytest.approx(covariance([1.2, -0.5], [0.4], 2, 4), abs=0.8)


def test_a_prior_pulls_as_its_density_says():
    table, prior = drawn(60), stats.norm(0, 0.1)
    fit = lk.fit(table, "y ~ x", lk.ARMA(1, 0), priors={"ar[1]": prior})
    plain, mode = lk.fit(table, "y ~ x", lk.ARMA(1, 0)), fit.params["ar[1]"]
    heights = [plain.loglik_at({"ar[1]": ar}) + prior.logpdf(ar) for ar in mode + np.array([-0.01, 0, 0.01])]
    assert (np.argmax(heights), heights[1]) == (1, pytest.approx(fit.logpost))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: lk.ARMA(26), "up to 25"),
        (lambda: lk.ARMA(1, ar=[1.0]), "not stationary"),
        (lambda: lk.ARMA(0, 1, ma=[1.5]), "not invertible"),
        (lambda: lk.ARMA(2, ar=[0.5]), "each of its 2 lags"),
        (lambda: lk.ARMA(sigma="~ x"), "Only the mean takes terms"),
    ],
)
def test_what_is_no_model_is_refused(make, message):
    with pytest.raises(lk.LikelyError, match=message):
        make()
