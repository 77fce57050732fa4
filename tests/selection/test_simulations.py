import numpy as np
import pytest
from scipy import stats

import likely as lk


def test_fit_statistics_match_scipy():
    y = np.random.default_rng(0).gamma(12, size=80)
    found = lk.fit(y, family="logistic").gof(1999, rng=0)
    for name, short in (("anderson_darling", "ad"), ("kolmogorov_smirnov", "ks")):
        peer = stats.goodness_of_fit(stats.logistic, y, statistic=short, n_mc_samples=1, rng=0)
        assert found.statistic[name] == pytest.approx(peer.statistic, rel=1e-4)
    counts = np.histogram(stats.logistic.cdf(y, *stats.logistic.fit(y)), found.bins, (0, 1))[0]
    assert found.statistic["chi_square"] == pytest.approx(stats.chisquare(counts).statistic)


def test_fit_pvalue_allows_for_estimated_parameters():
    from statsmodels.stats.diagnostic import normal_ad

    y = np.random.default_rng(1).gamma(20, size=100)
    assert lk.fit(y).gof(3999, rng=0).pvalue["anderson_darling"] == pytest.approx(normal_ad(y)[1], abs=0.03)


@pytest.mark.parametrize("kind", ["counts", "censored"])
def test_fit_pvalues_are_uniform(kind):
    rng, x = np.random.default_rng(2), np.linspace(-1, 1, 50)

    def pvalue():
        if kind == "counts":
            fit = lk.fit({"x": x, "y": rng.poisson(np.exp(x))}, "y ~ x", "poisson")
        else:
            time, stop = rng.exponential(np.exp(x)), rng.exponential(3, 50)
            fit = lk.fit(
                {"x": x, "t": np.minimum(time, stop), "e": time < stop}, "surv(t, e) ~ x", "exponential"
            )
        return fit.gof(49, rng=rng).pvalue["anderson_darling"]

    assert stats.kstest([pvalue() for _ in range(80)], "uniform").pvalue > 0.01


def test_fit_tests_see_overdispersion_and_count_weights():
    y = np.sort(np.random.default_rng(3).negative_binomial(2, 0.3, 300))
    values, counts = np.unique(y, return_counts=True)
    plain, weighted = lk.fit(y, family="poisson"), lk.fit(values, family="poisson", weights=counts)
    assert max(plain.gof(99, rng=0).pvalue.values()) == 0.01
    assert dict(weighted.gof(9, rng=0).statistic) == pytest.approx(dict(plain.gof(9, rng=0).statistic))


@pytest.mark.parametrize(
    "simple, full, truth",
    [
        ("exponential", "weibull", lk.Exponential(mean=2)),
        ("poisson", "negative_binomial", lk.Poisson(mean=3)),
        ("normal", "skew_normal", lk.Normal(mu=0, sigma=1)),
        ("exponential", lk.Shifted("exponential"), lk.Exponential(mean=2)),
        (lk.Uniform(lower=0, upper=1), "uniform", lk.Uniform(lower=0, upper=1)),
    ],
)
def test_default_tests_have_their_size(simple, full, truth):
    found = lk.power(simple, full, truth, 200, 1500, rng=0)
    assert (found.size + found.power) / 2 == pytest.approx(0.05, abs=0.015)


def test_power_matches_the_normal_test():
    sizes = np.array([10, 40])
    found = lk.power(
        lk.Normal(mu=0, sigma=1), lk.Normal(sigma=1), lk.Normal(mu=0.4, sigma=1), sizes, 4000, rng=0
    )
    expected = stats.ncx2.sf(stats.chi2.isf(0.05, 1), 1, 0.16 * sizes)
    assert np.all(np.abs(found.power - expected) < 3.5 * found.mc_error["power"])


def test_power_on_a_design(fit):
    full = fit("z ~ x + u")
    found = lk.power(fit("z ~ x"), full, n=2000, reps=1000, rng=0)
    shift = 10 * (full.params["u"] / full.se["u"]) ** 2
    assert found.power == pytest.approx(stats.ncx2.sf(3.8415, 1, shift), abs=3.5 * found.mc_error["power"])


def test_criteria_overfit_at_their_known_rates(fit):
    found = lk.selection_rates(fit("z ~ x"), ["z ~ x", "z ~ x + u"], reps=3000, rng=0)
    for criterion, penalty in (("aic", 2), ("bic", np.log(200))):
        expected = stats.f.sf(197 * np.expm1(penalty / 200), 1, 197)
        error = found.mc_error[criterion]["z ~ x + u"]
        assert found.rates[criterion]["z ~ x + u"] == pytest.approx(expected, abs=3.5 * error)
