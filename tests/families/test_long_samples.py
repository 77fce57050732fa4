"""The shortcuts for long samples give what the sums over rows give."""

import numpy as np
import pytest
from scipy import stats
from support import values

import likely as lk


@pytest.mark.parametrize("power", [1.02, 1.15, 1.5, 1.9, 1.9999])
def test_a_long_tweedie_fit_is_the_sum_of_its_short_parts(power):
    """Parts of 1,000 rows sum the series in every row."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=6000)
    data = {"x": x, "y": lk.Tweedie(mean=np.exp(2 * x), dispersion=0.7, power=power).rvs(rng=rng)}
    fit = lk.fit(data, "y ~ x", lk.Tweedie(power=power))

    def summed(a, b, dispersion):
        return sum(
            lk.Tweedie(mean=np.exp(a + b * x), dispersion=dispersion, power=power).logpdf(y).sum()
            for x, y in zip(*(np.split(column, 6) for column in data.values()))
        )

    best = values(fit.params)
    assert fit.loglik == pytest.approx(summed(*best), abs=1e-8)
    step = np.array([0, 0, fit.se["dispersion"] / 100])
    below, above = summed(*(best - step)), summed(*(best + step))
    assert abs(above - below) < 1e-6
    assert (2 * fit.loglik - above - below) / step[2] ** 2 == pytest.approx(
        np.linalg.inv(fit.cov)[2, 2], 1e-3
    )


def test_a_long_tweedie_sample_is_its_frequencies():
    y = lk.Tweedie(mean=3, dispersion=2, power=1.4).rvs(500, rng=0)
    short, long = (
        lk.fit(y, family="tweedie", weights=np.full(500, 10)),
        lk.fit(y.repeat(10), family="tweedie"),
    )
    assert values(long.params) == pytest.approx(values(short.params), 1e-8)
    assert long.cov == pytest.approx(short.cov, rel=1e-6, abs=1e-12)


LONG = {
    "normal": [stats.norm(50, 7), stats.norm(1e9, 1e-3), stats.norm(0, 1e-200), stats.cauchy()],
    "log_normal": [stats.lognorm(0.5, scale=30), stats.lognorm(1e-9), stats.lognorm(40)],
    "gamma": [stats.gamma(2.5, scale=7), stats.gamma(0.02), stats.gamma(1e12), stats.gamma(3, scale=1e-100)],
    "exponential": [stats.expon(scale=3)],
}


@pytest.mark.filterwarnings("ignore::likely.FitWarning")
@pytest.mark.parametrize(("family", "source"), [(name, each) for name in LONG for each in LONG[name]])
def test_a_long_sample_is_its_frequencies(family, source):
    y, weights = source.rvs(2000, random_state=0), np.arange(2000) % 5 + 1
    short = lk.fit(y, family=family, weights=weights)
    for long in (
        lk.fit(y.repeat(weights), family=family),
        lk.fit(y.repeat(3), family=family, weights=weights.repeat(3)),
    ):
        assert long.status == short.status
        assert values(long.params) == pytest.approx(values(short.params), rel=1e-7, abs=0, nan_ok=True)
        assert long.loglik / long.nobs == pytest.approx(short.loglik / short.nobs, rel=1e-9, nan_ok=True)


def test_all_that_follows_from_a_long_sample_sees_its_rows():
    y = stats.gamma(3).rvs(6000, random_state=1)
    fit, held = lk.fit(y, family="gamma"), lk.fit(y, family=lk.Gamma(mean=2))
    assert fit.loglik == pytest.approx(stats.gamma.logpdf(y, *stats.gamma.fit(y, floc=0)).sum(), abs=1e-7)
    assert held.loglik == pytest.approx(held.predict().logpdf(y).sum(), abs=1e-7)
    assert fit.robust(kind="HC0").se["mean"] == pytest.approx(y.std() / 6000**0.5)
    assert len(fit.residuals()) == fit.nobs == 6000
    normal, exact = lk.fit(y), stats.ttest_1samp(y, 0).confidence_interval()
    assert normal.confint()["mu"] == pytest.approx(tuple(exact), 1e-10)


def test_a_subclass_does_not_inherit_sufficient_statistics():
    class Sharper(lk.Normal):
        closed_form = False

        def log_density(self, y, mu, sigma):
            return lk.Logistic().log_density(y, mu, sigma)

    y = stats.logistic.rvs(size=6000, random_state=0)
    assert lk.fit(y, family=Sharper()).loglik == pytest.approx(lk.fit(y, family="logistic").loglik)
