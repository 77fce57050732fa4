"""The shortcuts for long samples give what the sums over rows give."""

import numpy as np
import pytest
from scipy import stats

import likely as lk
from support import values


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
    assert (2 * fit.loglik - above - below) / step[2] ** 2 == pytest.approx(np.linalg.inv(fit.cov)[2, 2], 1e-3)


def test_a_long_tweedie_sample_is_its_frequencies():
    y = lk.Tweedie(mean=3, dispersion=2, power=1.4).rvs(500, rng=0)
    short, long = lk.fit(y, family="tweedie", weights=np.full(500, 10)), lk.fit(y.repeat(10), family="tweedie")
    assert values(long.params) == pytest.approx(values(short.params), 1e-8)
    assert long.cov == pytest.approx(short.cov, rel=1e-6, abs=1e-12)
