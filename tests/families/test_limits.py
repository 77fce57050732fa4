"""The flexible families reach the simpler ones that they contain, in fits, tests and rankings."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from statsmodels.discrete.discrete_model import NegativeBinomialP
from statsmodels.miscmodels.ordinal_model import OrderedModel
from support import public, values

import likely as lk

pytestmark = pytest.mark.filterwarnings("ignore::likely.FitWarning")

EVEN = (np.arange(60) + 0.5) / 60


@pytest.mark.parametrize(
    ("family", "sample", "limit", "word"),
    [
        ("gompertz", stats.weibull_min(0.7).ppf(EVEN), "exponential", "Exponential"),
        ("burr", stats.uniform(1, 1).ppf(EVEN), "weibull", "Weibull"),
        ("burr", stats.pareto(2).ppf(EVEN), "pareto", "Pareto"),
        ("generalized_gamma", stats.pareto(2).ppf(EVEN), "pareto", "Pareto"),
        ("negative_binomial1", stats.binom(8, 0.5).ppf(EVEN), "poisson", "Poisson"),
        ("com_poisson", stats.nbinom(0.4, 0.1).ppf(EVEN), "geometric", "Geometric"),
    ],
)
def test_a_maximum_in_a_limit_is_the_other_familys(family, sample, limit, word):
    fit, simple = lk.fit(sample, family=family), lk.fit(sample, family=limit)
    assert fit.status == "boundary" and word in fit.message
    assert fit.loglik == pytest.approx(simple.loglik, abs=1e-5)
    assert fit.predict().ppf(0.8) == pytest.approx(simple.predict().ppf(0.8), rel=1e-4)


def test_a_skewed_t_reaches_the_half_t():
    y = stats.t(4).ppf(0.5 + EVEN / 2)

    def loss(logs):
        return -np.sum(stats.t.logpdf(y, np.exp(logs[0]), y.min(), np.exp(logs[1])) + np.log(2))

    fit = lk.fit(y, family="skew_t")
    assert fit.status == "boundary" and fit.params["skew"] == 1
    assert fit.loglik == pytest.approx(-optimize.minimize(loss, [1.0, 0.0]).fun, abs=1e-5)


def test_the_interval_of_what_a_limit_makes_an_end_of_the_support():
    y = stats.pareto(2).ppf(EVEN)
    fit = lk.fit(y, family="generalized_gamma")
    for end in fit.confint()["mu"]:
        held = lk.fit(y, family="generalized_gamma", fixed={"mu": end})
        assert 2 * (fit.loglik - held.loglik) == pytest.approx(stats.chi2.ppf(0.95, 1), 1e-3)


def test_a_skewed_t_meets_a_far_mean_with_a_heavy_tail():
    y = stats.halfnorm.ppf((np.arange(12) + 0.5) / 12)
    fit = lk.fit(y, family="skew_t")
    held = lk.fit(y, family="skew_t", fixed={"mu": fit.confint()["mu"][1]})
    assert 2 * (fit.loglik - held.loglik) == pytest.approx(stats.chi2.ppf(0.95, 1), 1e-3)


def test_a_sharp_limit_is_found_beyond_a_peak():
    """The profile of `q` has a local maximum, and is higher still at its end."""
    for seed in range(12):
        y = lk.GeneralizedGamma(mu=0, sigma=1, q=0.5).rvs(15, rng=seed)
        logs = np.log(y)
        ends = [stats.expon.logpdf(side * logs, *stats.expon.fit(side * logs)).sum() for side in (-1, 1)]
        assert lk.fit(y, family="generalized_gamma").loglik > max(ends) - logs.sum() - 1e-5


@pytest.mark.parametrize(
    ("simple", "complex", "truth", "df", "on_edge"),
    [
        ("exponential", "gompertz", lk.Gompertz(rate=1, shape=0.4), 1, True),
        ("weibull", "generalized_gamma", lk.Gamma(mean=1, shape=3), 1, False),
        ("gamma", "generalized_gamma", lk.Weibull(scale=1, shape=3), 1, False),
        ("log_normal", "generalized_gamma", lk.Gamma(mean=1, shape=3), 1, False),
        ("exponential", "generalized_gamma", lk.Gamma(mean=1, shape=1.2), 2, False),
        ("log_logistic", "burr", lk.Burr(scale=1, shape=3, tail=2), 1, False),
        ("weibull", "burr", lk.Burr(scale=1, shape=3, tail=2), 1, True),
        ("student_t", "skew_t", lk.SkewT(mu=0, sigma=1, nu=5, skew=0.1), 1, False),
        ("poisson", "negative_binomial1", lk.NegativeBinomial1(mean=4, dispersion=0.3), 1, True),
        ("poisson", "com_poisson", lk.COMPoisson(mean=4, nu=1.2), 1, False),
    ],
)
def test_nested_families_are_tested_with_their_own_reference(simple, complex, truth, df, on_edge):
    data = {"y": truth.rvs(300, rng=1), "x": np.linspace(0, 1, 300)}
    test = lk.lrt(*(lk.fit(data, "y ~ x", family) for family in (simple, complex)), "chi2")
    assert test.statistic > 0
    assert test.pvalue == pytest.approx(stats.chi2(df).sf(test.statistic) / (1 + on_edge))


def test_the_two_negative_binomials_are_not_nested_with_terms():
    data = lk.example("articles")
    with pytest.raises(lk.LikelyError, match="nested"):
        lk.lrt(
            lk.fit(data, "articles ~ mentor", "negative_binomial"),
            lk.fit(data, "articles ~ mentor + gender", "negative_binomial1"),
        )


def test_a_t_without_a_variance_is_no_skewed_t():
    y = stats.t(1.2).ppf(EVEN)
    with pytest.raises(lk.LikelyError, match="not nested"):
        lk.lrt(lk.fit(y, family="student_t"), lk.fit(y, family="skew_t"))


def test_negative_binomial1_agrees_with_statsmodels():
    data = pd.read_csv(lk.example("articles"))
    peer = NegativeBinomialP.from_formula("articles ~ mentor + children", data, p=1).fit(
        method="newton", disp=0
    )
    fit = lk.fit(data, "articles ~ mentor + children", "negative_binomial1")
    assert values(fit.params) == pytest.approx(peer.params.to_numpy(), rel=1e-6)
    assert values(fit.se) == pytest.approx(peer.bse.to_numpy(), rel=1e-5)


@pytest.mark.parametrize(("link", "latent"), [("probit", stats.norm), ("cloglog", stats.gumbel_l)])
def test_ordinal_links_agree_with_statsmodels(link, latent):
    cars = public("datasets", "mtcars")
    peer = OrderedModel(cars.gear, cars[["wt", "qsec"]], distr=latent).fit(method="newton", disp=0)
    fit = lk.fit(cars, "gear ~ wt + qsec", "ordinal", link=link)
    assert fit.loglik == pytest.approx(peer.llf, abs=1e-7)
    assert fit.params["wt"] == pytest.approx(peer.params["wt"], rel=1e-4)


@pytest.mark.parametrize(
    ("name", "truth"),
    [
        ("gompertz", lk.Gompertz(rate=0.2, shape=1)),
        ("generalizedgamma", lk.GeneralizedGamma(mu=0, sigma=1, q=2.5)),
        ("burr", lk.Burr(scale=1, shape=5, tail=3)),
        ("skewt", lk.SkewT(mu=0, sigma=1, nu=4, skew=-0.4)),
        ("compoisson", lk.COMPoisson(mean=0.9, nu=2.5)),
    ],
)
def test_rank_finds_them(name, truth):
    assert lk.rank(truth.rvs(5000, rng=0)).best == name


def test_rank_counts_no_model_twice():
    assert "same model" in lk.rank(lk.example("articles"), "articles").left_out["negativebinomial1"]
    assert "negativebinomial1" in lk.rank(lk.example("articles"), "articles ~ mentor").names
    assert "same model" in lk.rank([0, 1, 1, 0, 1, 1, 1]).left_out["compoisson"]
