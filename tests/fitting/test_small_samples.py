"""Default intervals and tests against exact theory, and against formulas written out for one model."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import optimize, stats
from support import quiet_fit, values

import likely as lk

RNG = np.random.default_rng(11)
PLOTS = pd.DataFrame({"a": list("pqr") * 6, "b": RNG.choice(["u", "v"], 18), "x": RNG.normal(size=18)})
PLOTS["y"] = 5 + PLOTS.x + (PLOTS.a == "q") + RNG.normal(size=18)
PLOTS["count"] = RNG.poisson(np.exp(1.5 + 0.4 * PLOTS.x))
NEW = pd.DataFrame({"a": ["p", "r"], "b": ["u", "v"], "x": [0.0, 4.0]})
LIVES = RNG.weibull(1.5, 7)


@pytest.mark.parametrize(("family", "response"), [("normal", "y"), ("log_normal", "np.log(y)")])
def test_a_linear_normal_model_is_least_squares(family, response):
    fit, peer = lk.fit(PLOTS, "y ~ a + x", family), smf.ols(f"{response} ~ a + x", PLOTS).fit()
    frame = fit.to_frame(level=0.9).loc[peer.params.index]
    expected = np.c_[peer.bse, peer.conf_int(0.1), peer.pvalues]
    np.testing.assert_allclose(frame[["se", "low", "high", "pvalue"]], expected, rtol=1e-7)
    assert set(fit.df.values()) == {14}
    assert fit.confint()["sigma"] == pytest.approx(np.sqrt(peer.ssr / stats.chi2.ppf([0.975, 0.025], 14)))
    ends = peer.get_prediction(NEW).conf_int(obs=True).T
    np.testing.assert_allclose(fit.prediction_interval(NEW), ends if family == "normal" else np.exp(ends))
    assert lk.fit(PLOTS, "y ~ a + x", family, reml=True).params["sigma"] == pytest.approx(np.sqrt(peer.scale))


def test_terms_of_a_linear_model_have_f_tests():
    fit, peer = lk.fit(PLOTS, "y ~ a * b + x"), smf.ols("y ~ a * b + x", PLOTS).fit()
    table, expected = fit.anova(), sm.stats.anova_lm(peer, typ=2).drop("Residual")
    assert dict(table.statistic) == pytest.approx(dict(expected.F))
    assert dict(table.pvalue) == pytest.approx(dict(expected["PR(>F)"]))
    assert fit.drop1().pvalue["a:b"] == pytest.approx(table.pvalue["a:b"])
    assert lk.lrt(lk.fit(PLOTS, "y ~ a + b + x"), fit).pvalue == pytest.approx(table.pvalue["a:b"])
    joint, wanted = fit.test("a[T.q] = a[T.r]", "x = 1"), peer.f_test("a[T.q] = a[T.r], x = 1")
    assert (joint.statistic, joint.pvalue) == pytest.approx((wanted.fvalue, wanted.pvalue))


@pytest.mark.parametrize("formula", ["y ~ 0 + a + b + x", "y ~ x + I(2 * x) + a + b"])
def test_a_coding_or_an_aliased_column_changes_no_test(formula):
    for family in ("normal", "gamma"):
        expected = lk.fit(PLOTS, "y ~ a + b + x", family).anova().pvalue["a"]
        assert quiet_fit(PLOTS, formula, family).anova().pvalue["a"] == pytest.approx(expected, rel=1e-4)


def test_a_ratio_of_coefficients_has_fiellers_interval():
    fit, peer = lk.fit(PLOTS, "y ~ x"), smf.ols("y ~ x", PLOTS).fit()
    for end in fit.derive("Intercept / x").confint():
        assert peer.t_test([1, -end]).pvalue == pytest.approx(0.05, rel=1e-4)
        assert fit.test(f"Intercept / x = {end}").pvalue == pytest.approx(0.05, rel=1e-4)


def test_a_curve_has_profile_t_intervals():
    fit = lk.fit(PLOTS, "y", lk.Normal(mu="a0 * exp(k * x)"), start={"a0": 5, "k": 0.1})

    def squares(k):
        shape = np.exp(k * PLOTS.x)
        return PLOTS.y @ PLOTS.y - (shape @ PLOTS.y) ** 2 / (shape @ shape)

    for end in fit.confint()["k"]:
        assert 16 * (squares(end) / squares(fit.params["k"]) - 1) == pytest.approx(
            stats.f.ppf(0.95, 1, 16), rel=1e-5
        )


def test_an_exponential_mean_is_corrected_to_its_exact_interval():
    fit = lk.fit(LIVES, family="exponential")
    exact = 2 * LIVES.sum() / stats.chi2.ppf([0.975, 0.025], 14)
    assert fit.confint()["mean"] == pytest.approx(exact, rel=0.002)
    assert fit.confint(method="profile")["mean"] != pytest.approx(exact, rel=0.02)
    bound = 2 * LIVES.sum() / stats.chi2.ppf(0.9, 14)
    assert fit.confint(0.9, side="lower")["mean"] == pytest.approx((bound, np.inf), rel=0.002)
    assert fit.quantile(0.5).confint(0.1, side="upper") == pytest.approx((0, np.log(2) * bound), rel=0.002)
    # A new value over the mean of the old is F.
    assert fit.prediction_interval() == pytest.approx(
        LIVES.mean() * stats.f.ppf([0.025, 0.975], 2, 14), rel=0.02
    )


def test_a_normal_quantile_is_corrected_to_the_noncentral_t():
    y = PLOTS.y[:10]
    factors = stats.nct.ppf([0.025, 0.975], 9, stats.norm.ppf(0.9) * np.sqrt(10)) / np.sqrt(10)
    exact = y.mean() + factors * y.std()
    assert lk.fit(y).quantile(0.9).confint() == pytest.approx(exact, abs=0.02 * np.ptp(exact))


def test_a_poisson_mean_is_corrected_to_the_mid_p_interval():
    def mid_p(mean, tail):
        return stats.poisson.cdf(8, mean) + stats.poisson.pmf(9, mean) / 2 - tail

    exact = [optimize.brentq(mid_p, 1, 30, (tail,)) / 3 for tail in (0.975, 0.025)]
    assert lk.fit([2, 3, 4], family="poisson").confint()["mean"] == pytest.approx(exact, rel=0.01)


def test_a_test_of_several_is_corrected_to_about_the_exact_one():
    """A StudentT with a huge `nu` is a linear normal model that is not known as one."""
    nearly, exact = lk.fit(PLOTS, "y ~ a + b + x", lk.StudentT(nu=1e7)), lk.fit(PLOTS, "y ~ a + b + x")
    wanted, simple = exact.drop1().pvalue["a"], lk.fit(PLOTS, "y ~ b + x", lk.StudentT(nu=1e7))
    found = nearly.drop1().pvalue["a"]
    assert abs(np.log(found / wanted)) < abs(np.log(nearly.drop1(method="chi2").pvalue["a"] / wanted)) / 4
    assert lk.lrt(simple, nearly).pvalue == pytest.approx(found, rel=1e-3)
    assert nearly.test("a[T.q] = a[T.r] = 0").pvalue == pytest.approx(found, rel=1e-2)


@pytest.mark.parametrize(
    ("response", "family"), [("y", "weibull"), ("count", "poisson"), ("surv(y, y < 6)", "gamma")]
)
def test_a_coefficient_has_one_p_value(response, family):
    fit = lk.fit(PLOTS, f"{response} ~ b + x", family)
    pvalue = fit.pvalues["b[T.v]"]
    assert min(map(abs, fit.confint(1 - pvalue)["b[T.v]"])) < 1e-5
    others = fit.drop1().pvalue["b"], lk.lrt(lk.fit(PLOTS, f"{response} ~ x", family), fit).pvalue
    assert [*others, fit.test("b[T.v] = 0").pvalue] == pytest.approx([pvalue] * 3, rel=1e-3)


def test_the_summary_says_when_there_is_no_correction():
    assert "corrected profile" in str(lk.fit(LIVES, family="weibull"))
    assert "not corrected" in str(lk.fit(LIVES, family="laplace"))
    assert "corrected" not in str(lk.fit(RNG.weibull(2, 5000), family="weibull"))


@pytest.mark.parametrize(
    "truth", [lk.Weibull(scale=1, shape=2), lk.Gamma(mean=1, shape=2), lk.Normal(mu=0, sigma=1)]
)
def test_a_study_measures_the_default_intervals(truth):
    default, plain = (lk.study(truth, n=6, reps=3000, method=method, rng=0) for method in (None, "profile"))
    assert values(default.coverage) == pytest.approx(0.95, abs=0.013)
    assert values(plain.coverage).max() < 0.93


@pytest.mark.parametrize("family", ["normal", "gamma"])
def test_the_size_of_the_default_test_is_its_level(family):
    pair = [lk.fit(PLOTS, formula, family) for formula in ("y ~ x", "y ~ x + a + b")]
    assert lk.power(*pair, reps=2000, rng=0).size == pytest.approx(0.05, abs=0.015)
    assert lk.power(*pair, reps=2000, method="chi2", rng=0).size > 0.08


def test_intervals_of_many_rows_are_those_of_each_alone():
    rng = np.random.default_rng(3)
    table = pd.DataFrame(rng.normal(size=(3000, 3)), columns=list("abc"))
    table["y"] = rng.random(3000) < 1 / (1 + np.exp(3.5 - table.a))
    fit = lk.fit(table, "y ~ a + b + c", "bernoulli")
    some = [table.a.argmin(), table.a.argmax(), table.b.argmax(), 5, 6]
    together, alone = np.array(fit.mean().confint())[:, some], np.array(fit.mean(table.iloc[some]).confint())
    assert (np.abs(together - alone) < 0.01 * np.ptp(alone, axis=0)).all()


@pytest.mark.parametrize(
    ("hypotheses", "words"),
    [
        (["z = 0"], "no parameter `z`"),
        (["x"], "each side of `=`"),
        (["x > 0"], "each side of `=`"),
        (["x = 0", "2 * x = 1"], "contradicts itself"),
        (["x = x"], "nothing to test"),
        (["sigma = -1"], "outside its range"),
        ([], "one or more"),
    ],
)
def test_a_hypothesis_that_is_none_is_refused(hypotheses, words):
    with pytest.raises(lk.LikelyError, match=words):
        lk.fit(PLOTS, "y ~ x").test(*hypotheses)


def test_an_equation_that_repeats_others_adds_nothing():
    fit = lk.fit(PLOTS, "y ~ a + x")
    twice = fit.test("x = 0", "a[T.q] = 0", "x = a[T.q]")
    assert (twice.df, twice.pvalue) == (2, pytest.approx(fit.test("x = 0", "a[T.q] = 0").pvalue))
