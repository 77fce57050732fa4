"""GARCH with asymmetry, skewed noise and an autoregressive mean, against its recursion written out."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, optimize, special
from statsmodels.tools.numdiff import approx_hess
from support import values

import likely as lk

RETURNS = pd.read_csv(lk.example("sp500"))["change"].to_numpy()[-900:]
FULL = lk.GARCH(noise="skew_t", asymmetric=True, ar=1)


def hansen(z, nu, skew):
    """The log density of Hansen (1994), equation 10."""
    c = np.exp(special.gammaln((nu + 1) / 2) - special.gammaln(nu / 2)) / np.sqrt(np.pi * (nu - 2))
    a = 4 * skew * c * (nu - 2) / (nu - 1)
    b = np.sqrt(1 + 3 * skew**2 - a**2)
    side = np.where(z < -a / b, 1 - skew, 1 + skew)
    return np.log(b * c) - (nu + 1) / 2 * np.log1p(((b * z + a) / side) ** 2 / (nu - 2))


def moments(v, y=RETURNS):
    """The means and variances of each row after the first, and of the next."""
    mu, ar, omega, alpha, gamma, beta = v[:6]
    means = mu + ar * (y - mu)
    errors = y[1:] - means[:-1]
    variances = [omega + (alpha + gamma / 2 + beta) * np.mean(errors**2)]
    for error in errors.tolist():
        variances.append(omega + (alpha + gamma * (error < 0)) * error**2 + beta * variances[-1])
    return means, np.array(variances)


def loglik(v):
    means, variances = (each[:-1] for each in moments(v))
    return (hansen((RETURNS[1:] - means) / np.sqrt(variances), *v[6:]) - np.log(variances) / 2).sum()


@pytest.fixture(scope="module")
def fit():
    return lk.fit(RETURNS, family=FULL, fixed={"alpha": 0.01})


@pytest.fixture(scope="module")
def estimates(fit):
    return np.array([{**fit.fixed, **fit.params}[name] for name in FULL.names])


def test_the_maximum_and_its_errors_are_those_of_the_recursion(fit, estimates):
    def held(free):
        return loglik(np.insert(free, 3, 0.01))

    free, errors = np.delete(estimates, 3), np.array([fit.se[name] for name in FULL.names if name != "alpha"])
    assert (fit.status, fit.nobs, fit.loglik) == ("converged", 899, pytest.approx(held(free)))
    hessian = approx_hess(np.zeros(7), lambda steps: held(free + steps * errors), 1e-4)
    assert np.sqrt(np.linalg.inv(-hessian).diagonal()) == pytest.approx(1, abs=0.005)
    assert optimize.approx_fprime(free, held, 1e-6 * errors) * errors == pytest.approx(0, abs=1e-3)


def test_tomorrows_risk_is_an_integral_of_the_noise(fit, estimates):
    mean, variance = (each[-1] for each in moments(estimates))

    def below(loss, power):
        end = (-loss - mean) / np.sqrt(variance)
        return integrate.quad(lambda z: z**power * np.exp(hansen(z, *estimates[6:])), -np.inf, end)[0]

    risk = fit.value_at_risk(0.975)
    assert below(risk, 0) == pytest.approx(0.025)
    assert fit.expected_shortfall(0.975) == pytest.approx(-mean - np.sqrt(variance) * below(risk, 1) / 0.025)


def test_a_later_variance_and_a_loss_over_several_days_agree_with_paths_drawn_by_hand():
    v = np.array([0.05, 0.3, 0.1, 0.03, 0.2, 0.8])
    fit = lk.fit(RETURNS, family=lk.GARCH(asymmetric=True, ar=1), fixed=dict(zip(FULL.names, v)))
    (mean, variance), days = (each[-1] for each in moments(v)), []
    for noise in np.random.default_rng(0).standard_normal((5, 400_000)):
        error = np.sqrt(variance) * noise
        days.append(mean + error)
        mean = v[0] + v[1] * (days[-1] - v[0])
        variance = v[2] + (v[3] + v[4] * (error < 0)) * error**2 + v[5] * variance
    losses = np.sort(-np.sum(days, axis=0))
    assert fit.forecast(5).var() == pytest.approx(np.var(days, axis=1), rel=0.01)
    assert fit.value_at_risk(0.95, 5) == pytest.approx(losses[380_000], rel=0.015)
    assert fit.expected_shortfall(0.95, 5) == pytest.approx(losses[380_000:].mean(), rel=0.015)


def test_falls_that_add_nothing_to_the_variance_are_a_boundary():
    """Upside down, these returns have a `gamma` that would take more than all of `alpha` away."""
    with pytest.warns(lk.FitWarning, match=r"`alpha` \+ `gamma` lies on its bound"):
        upside_down = lk.fit(-RETURNS, family=lk.GARCH(asymmetric=True))
    with pytest.warns(lk.FitWarning, match="`alpha` lies on its bound"):
        upright = lk.fit(RETURNS, family=lk.GARCH(asymmetric=True))
    assert upside_down.loglik == pytest.approx(upright.loglik)
    assert values(upside_down.params)[2:4] == pytest.approx(np.array([1, -1]) * upright.params["gamma"])
