"""Derived quantities, profiles, robust errors and residuals."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from support import public, regression_table, values

import likely as lk

DF = regression_table()
CUT = stats.chi2.ppf(0.95, 1) / 2


def test_a_quantile_of_an_exponential_is_a_multiple_of_its_mean():
    fit = lk.fit([3.1, 0.4, 7.7, 2.2, 1.3, 5.0], family="exponential")
    quantile, factor = fit.quantile(0.99), np.log(100)
    assert (quantile.value, quantile.se) == pytest.approx(
        (factor * fit.params["mean"], factor * fit.se["mean"])
    )
    for method in ("profile", "wald"):
        assert quantile.confint(method=method) == pytest.approx(
            factor * np.array(fit.confint(method=method)["mean"])
        )
    low, high = fit.survival([0, 2]).confint(method="profile")
    least, most = fit.confint(method="profile")["mean"]
    assert [*low, *high] == pytest.approx([1, np.exp(-2 / least), 1, np.exp(-2 / most)])


def test_the_hundred_year_level_against_a_model_that_has_it_as_a_parameter():
    df = public("texmex", "portpirie")
    level = lk.fit(df, "SeaLevel", "gev").quantile(0.99)
    location = "level - scale / xi * ((-log(0.99)) ** -xi - 1)"
    direct = lk.fit(df, "SeaLevel", lk.GEV(loc=location), start={"level": 4.7, "scale": 0.2, "xi": -0.05})
    assert (level.value, level.se) == pytest.approx((direct.params["level"], direct.se["level"]), rel=1e-6)
    assert level.confint() == pytest.approx(direct.confint()["level"], abs=0.01)  # 1% of the width
    assert level.confint(method="profile") == pytest.approx(
        direct.confint(method="profile")["level"], rel=1e-6
    )
    assert level.confint(method="profile") == pytest.approx(
        (4.50, 5.27), abs=0.015
    )  # Coles (2001), section 3.4.1


def test_a_median_dose_and_an_open_one():
    fit = lk.fit(DF, "binary ~ x", "bernoulli")
    for end in fit.derive("-Intercept / x").confint(method="profile"):
        through = lk.fit(DF.assign(x=DF.x - end), "binary ~ 0 + x", "bernoulli")
        assert fit.loglik - through.loglik == pytest.approx(CUT, abs=1e-6)
    weak = lk.fit(DF[:30], "binary ~ z", "bernoulli")
    assert np.isinf(weak.derive(lambda Intercept, z: -Intercept / z).confint()).any()


def test_means_of_new_rows_against_statsmodels():
    new = DF[:5]
    mean = lk.fit(DF, "count ~ x + g", "poisson").mean(new)
    peer = smf.poisson("count ~ x + g", DF).fit(disp=0).get_prediction(new)
    assert np.c_[mean.value, mean.se] == pytest.approx(np.c_[peer.predicted, peer.se])
    assert np.transpose(mean.confint(method="wald")) == pytest.approx(peer.conf_int())


def test_curves_contours_and_support_intervals():
    x = DF.real[:20].to_numpy()
    fit = lk.fit(x)
    curve = fit.profile("mu")
    assert curve.relative == pytest.approx((1 + (curve.values[0] - x.mean()) ** 2 / x.var()) ** -10)
    assert curve.support(8)[1] == pytest.approx(x.mean() + x.std() * np.sqrt(8**0.1 - 1))
    surface = fit.profile("mu", "sigma", points=5)
    mu, sigma = np.meshgrid(*surface.values, indexing="ij")
    assert surface.loglik == pytest.approx(stats.norm.logpdf(x[:, None, None], mu, sigma).sum(axis=0))
    regression = lk.fit(DF, "count ~ x + z", "poisson")
    is_fixed = {"Intercept": -2.0, "z": 0.1}
    assert regression.loglik_at(**is_fixed) == pytest.approx(
        lk.fit(DF, "count ~ x + z", "poisson", fixed=is_fixed).loglik
    )


def test_robust_errors_against_statsmodels():
    fit, model = lk.fit(DF, "count ~ x + z", "poisson"), smf.poisson("count ~ x + z", DF)
    assert values(fit.robust(kind="HC0").se) == pytest.approx(model.fit(disp=0, cov_type="HC0").bse)
    peer = model.fit(disp=0, cov_type="cluster", cov_kwds={"groups": DF.cluster, "use_correction": False})
    assert values(fit.robust("cluster", "CR1").se) == pytest.approx(peer.bse * np.sqrt(50 / 49))
    low, high = fit.robust().confint(method="wald")["x"]
    assert high - low == pytest.approx(2 * 1.959964 * fit.robust().se["x"])
    assert fit.sandwich is None


def test_clusters_from_a_table_that_was_reordered_are_refused():
    df = DF.copy()
    fit = lk.fit(df, "real ~ x")
    df.sort_values("z", inplace=True)
    df["later"] = df.cluster
    with pytest.raises(lk.LikelyError):
        fit.robust("later")


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("count ~ x + g", "negative_binomial"),
        ("surv(time, event) ~ x + g", "weibull"),
        ("binary ~ x + g", "bernoulli"),
    ],
)
def test_residuals_are_normal_under_the_right_model(formula, family):
    residuals = lk.fit(regression_table(4000), formula, family).residuals()
    assert stats.kstest(residuals, "norm").pvalue > 0.05


def test_a_residual_far_out_stays_finite():
    assert lk.fit([60.0, -50.0], family=lk.Normal(mu=0, sigma=1)).residuals() == pytest.approx([60, -50])


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda _: lk.Normal(0, 1), r"Normal\(mu=\.\.\., sigma=\.\.\.\)"),
        (lambda _: lk.Beta(2, 3), "by name"),
        (lambda coin: coin.loglik_at(0.5), "by name"),
        (lambda coin: coin.relative_likelihood(p=[0.4, 0.5]), "one number"),
        (lambda coin: coin.loglik_at(p=1.5), r"has 1\.5\."),
        (lambda coin: coin.predict({"n": 10}), "fixes it at 100"),
        (lambda _: lk.fit([1.0, 2.0, 4.0]).gof(), "at least 4"),
    ],
)
def test_slips_are_explained(mistake, message):
    with pytest.raises(lk.LikelyError, match=message):
        mistake(lk.fit([63], family=lk.Binomial(n=100)))
