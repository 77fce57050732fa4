"""Estimates against closed forms, statsmodels and published fits."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import special, stats
from support import public, quiet_fit, regression_table, values

import likely as lk

DF = regression_table()


def test_sixty_three_heads():
    fair, free = lk.fit([63], family=lk.Binomial(n=100, p=0.5)), lk.fit([63], family=lk.Binomial(n=100))
    assert (fair.loglik, free.loglik) == pytest.approx(stats.binom.logpmf(63, 100, [0.5, 0.63]))
    assert (fair.k, free.k, free.nobs) == (0, 1, 100)
    assert free.se["p"] == pytest.approx(np.sqrt(0.63 * 0.37 / 100))
    assert free.relative_likelihood(p=0.5) == pytest.approx(np.exp(fair.loglik - free.loglik))
    assert (free.loglik_at(p=0), free.relative_likelihood(p=1)) == (-np.inf, 0)
    assert lk.lrt(fair, free).statistic == pytest.approx(6.84, abs=0.005)
    table = lk.compare({"fair": fair, "free": free})
    assert (table.delta["fair"], table.weights["fair"]) == pytest.approx((4.8, 0.08), abs=0.005)


def test_criteria_count_the_scale_and_aicc_needs_room():
    fit = lk.fit([2.1, 3.4, 5.9])
    assert (fit.k, fit.aicc) == (2, np.inf)
    assert (fit.aic, fit.bic) == pytest.approx(-2 * fit.loglik + 2 * np.array([2, np.log(3)]))


@pytest.mark.parametrize(
    ("response", "family", "link", "theirs"),
    [
        ("binary", "bernoulli", None, sm.families.Binomial()),
        ("binary", "bernoulli", "probit", sm.families.Binomial(sm.families.links.Probit())),
        ("binary", "bernoulli", "cloglog", sm.families.Binomial(sm.families.links.CLogLog())),
        ("count", "poisson", None, sm.families.Poisson()),
        ("count", "poisson", "sqrt", sm.families.Poisson(sm.families.links.Sqrt())),
        ("count", lk.NegativeBinomial(size=2), None, sm.families.NegativeBinomial(alpha=0.5)),
    ],
)
def test_generalised_linear_models(response, family, link, theirs):
    weights = np.arange(len(DF)) % 3 + 1
    fit = lk.fit(DF, f"{response} ~ x + z * g + offset(z / 5)", family, link=link, weights=weights)
    model = smf.glm(f"{response} ~ x + z * g", DF, family=theirs, offset=DF.z / 5, freq_weights=weights)
    peer = model.fit(start_params=model.fit().params, method="newton", tol=1e-12)
    assert fit.loglik == pytest.approx(peer.llf)
    assert dict(fit.params) == pytest.approx(dict(peer.params), rel=1e-6)
    assert dict(fit.se) == pytest.approx(dict(peer.bse), rel=1e-6)
    assert fit.cov[0, 0] == pytest.approx(peer.bse["Intercept"] ** 2)


def test_multinomial_and_ordinal_logits():
    from statsmodels.miscmodels.ordinal_model import OrderedModel

    df = DF.assign(level=np.digitize(DF.real, [-0.5, 0, 0.6]))
    fit, peer = lk.fit(df, "level ~ x + z", "categorical"), smf.mnlogit("level ~ x + z", df).fit(disp=0)
    assert values(fit.params) == pytest.approx(peer.params.to_numpy().T.ravel(), rel=1e-6)
    assert values(fit.se) == pytest.approx(peer.bse.to_numpy().T.ravel(), rel=1e-6)
    assert fit.predict(df[:4]).probabilities == pytest.approx(peer.predict(df[:4]).to_numpy())
    fit = lk.fit(df, "level ~ x + z", "ordinal")
    peer = OrderedModel(df.level, df[["x", "z"]], distr="logit").fit(method="newton", disp=0)
    assert fit.loglik == pytest.approx(peer.llf)
    assert (fit.params["x"], fit.params["cut[0]"]) == pytest.approx(peer.params.iloc[[0, 2]], rel=1e-5)


def test_shares_of_a_die():
    fit = lk.fit([1, 2, 2, 3, 5, 6, 6, 6, 4, 6], family="categorical")
    assert (fit.k, fit.params["p[6]"], fit.se["p[6]"]) == pytest.approx((5, 0.4, np.sqrt(0.024)))
    assert fit.confint()["p[6]"] == pytest.approx(
        lk.fit([4], family=lk.Binomial(n=10)).confint()["p"], rel=1e-6
    )


def test_vectors():
    rng = np.random.default_rng(0)
    y = rng.normal(size=(200, 3)) @ rng.normal(size=(3, 3)) + 1e6
    fit, cov = lk.fit(y, family="multivariate_normal"), np.cov(y.T, bias=True)
    assert fit.loglik == pytest.approx(stats.multivariate_normal(y.mean(axis=0), cov).logpdf(y).sum())
    assert fit.se["cov[1,2]"] == pytest.approx(np.sqrt((cov[0, 0] * cov[1, 1] + cov[0, 1] ** 2) / 200))
    joint, single = lk.fit(DF, "real + positive ~ x", "multivariate_normal"), lk.fit(DF, "positive ~ x")
    assert (joint.params["mu[positive].x"], joint.se["mu[positive].x"]) == pytest.approx(
        (single.params["x"], single.se["x"] * np.sqrt(1 - 2 / single.nobs))
    )
    shares = rng.beta(2, 5, 100)
    assert lk.fit(np.c_[shares, 1 - shares], family="dirichlet").loglik == pytest.approx(
        lk.fit(shares, family="beta").loglik
    )


@pytest.mark.parametrize(
    ("source", "formula", "family", "loglik", "estimates"),
    [
        # From R 4.5: MASS::glm.nb, survival::survreg, gamlss, and bbmle::mle2.
        (
            ("MASS", "quine"),
            "Days ~ Eth + Sex + Age + Lrn",
            "negative_binomial",
            -546.57550914,
            {"size": 1.2748926451},
        ),
        (
            ("survival", "cancer"),
            "surv(time, status == 2) ~ age + C(sex)",
            "weibull",
            -1147.0544314,
            {"age": -0.01225702559},
        ),
        (
            ("datasets", "cars"),
            "dist ~ speed",
            lk.Normal(sigma="~ speed"),
            -203.07415779,
            {"sigma.speed": 0.061500434693},
        ),
        (("MASS", "hills"), "time ~ dist + climb", "student_t", -121.60078232, {"nu": 1.3793697449}),
        (("texmex", "portpirie"), "SeaLevel", "gev", 4.3390584737, {"xi": -0.05010953152}),
    ],
)
def test_published_fits(source, formula, family, loglik, estimates):
    fit = lk.fit(public(*source), formula, family)
    assert fit.loglik == pytest.approx(loglik, rel=1e-8)
    assert {name: fit.params[name] for name in estimates} == pytest.approx(estimates, rel=1e-5)


def test_laplace_regression_is_the_median_regression():
    fit, peer = (
        lk.fit(DF, "real ~ x + g", "laplace"),
        smf.quantreg("real ~ x + g", DF).fit(p_tol=1e-10, max_iter=9999),
    )
    assert fit.params["scale"] == pytest.approx(np.abs(peer.resid).mean(), rel=1e-7)
    sample = lk.fit(DF.real[:101], family="laplace")
    assert sample.se["mu"] == pytest.approx(sample.params["scale"] / np.sqrt(101))


def test_expressions_and_functions_agree_with_least_squares():
    from scipy.optimize import curve_fit

    df = public("datasets", "Puromycin").query("state == 'treated'")
    expected = curve_fit(
        lambda x, top, half: top * x / (half + x), df.conc, df.rate, (200, 0.1), xtol=1e-14, ftol=1e-14
    )[0]
    for mean in ("top * conc / (half + conc)", lambda conc, top, half: top * conc / (half + conc)):
        fit = lk.fit(df, "rate", lk.Normal(mu=mean), start={"top": 1, "half": 10})
        assert values(fit.params)[:2] == pytest.approx(expected, rel=1e-6)


def test_fixed_and_bounded_coefficients():
    fixed = lk.fit(DF, "count ~ x + z", "poisson", fixed={"z": -0.1})
    offset = lk.fit(DF, "count ~ x + offset(-0.1 * z)", "poisson")
    bounded = quiet_fit(DF, "count ~ x + z", "poisson", bounds={"z": (-0.1, None)})
    assert (fixed.k, list(fixed.params), fixed.params["z"]) == (2, ["Intercept", "x"], -0.1)
    assert values(fixed.se) == pytest.approx(values(offset.se))
    assert (bounded.status, bounded.loglik, bounded.se["x"]) == (
        "boundary",
        pytest.approx(offset.loglik),
        pytest.approx(offset.se["x"]),
    )
    assert bounded.confint()["z"][0] == pytest.approx(-0.1)


def test_delayed_entry_with_censoring():
    df = DF.assign(entry=DF.time * np.random.default_rng(0).random(len(DF)))
    fit = lk.fit(df, "surv(time, event)", lk.Truncated(lk.Exponential(), lower="entry"))
    assert fit.params["mean"] == pytest.approx((df.time - df.entry).sum() / df.event.sum())


def test_every_table_library_gives_the_same_fit_and_is_left_unchanged():
    columns = {name: DF[name].to_numpy(copy=True) for name in ("count", "x")} | {"g": DF.g.tolist()}
    fits = [
        lk.fit(make(columns), "count ~ x * g", "poisson")
        for make in (dict, pd.DataFrame, pl.DataFrame, pa.table)
    ]
    assert all(dict(fit.params) == dict(fits[0].params) for fit in fits)
    np.testing.assert_array_equal(columns["x"], DF.x)
    before = fits[0].confint()["x"]
    columns["x"][:] = 0
    assert fits[0].confint()["x"] == before


def test_a_wide_factor_kept_as_codes_equals_its_dummies(monkeypatch):
    from likely.regression import centred_design as matrix

    df = DF.assign(site=DF.cluster % 15, other=DF.cluster % 14)
    formula, family = "count ~ x + C(site) + C(other):z", lk.NegativeBinomial(size="~ z")
    dense = lk.fit(df, formula, family)
    monkeypatch.setattr(matrix, "_SPARSE_CELLS", 1)
    coded = lk.fit(df, formula, family)
    assert coded.source.rows.matrices["~"].factors
    assert values(coded.params) == pytest.approx(values(dense.params))
    assert values(coded.robust().se) == pytest.approx(values(dense.robust().se))
    assert coded.mean(df[:9]).se == pytest.approx(dense.mean(df[:9]).se)


def test_a_long_regression_on_the_compiled_path():
    rng = np.random.default_rng(0)
    x = np.sort(rng.normal(1e4, 30, 150_000))
    y = (rng.random(len(x)) < special.expit((x - 1e4) / 40)) * 1.0
    fit, peer = (
        lk.fit({"x": x, "y": y}, "y ~ x", "bernoulli"),
        sm.Logit(y, sm.add_constant(x - 1e4)).fit(disp=0),
    )
    assert fit.source.solved[0].likelihood.centred.compiled
    assert (fit.loglik, fit.params["x"], fit.se["x"]) == pytest.approx(
        (peer.llf, peer.params[1], peer.bse[1]), rel=1e-9
    )


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: lk.fit(DF, "reel ~ x"), "Did you mean `real`"),
        (lambda: lk.fit(DF, "real", "gama"), "Did you mean `gamma`"),
        (lambda: lk.Normal(sigm=1), "Did you mean `sigma`"),
        (lambda: lk.fit(DF, "real ~ x", fixed={"X": 1}), "Did you mean `x`"),
        (lambda: lk.fit(DF, "real ~ x", link="logg"), "Did you mean `log`"),
        (lambda: lk.fit([2.3, -0.4], family="gamma"), r"first in row 2 \(-0.4\); Gamma needs positive"),
        (lambda: lk.fit([1, 2.5], family="poisson"), "whole numbers"),
        (lambda: lk.fit([1, 12], family=lk.Binomial(n=10)), "row 2"),
        (lambda: lk.fit([1, np.inf]), "infinite"),
        (lambda: lk.fit([1, np.nan], missing="raise"), "missing"),
        (lambda: lk.fit([]), "no rows"),
        (lambda: lk.fit(DF, "real ~ x^2"), r"I\(x\*\*2\)"),
        (lambda: lk.fit(DF, "real ~ g").predict({"g": ["d"]}), "unknown level `d`"),
        (lambda: lk.fit(DF, "real ~ x", lk.Normal(mu=0)), "given twice"),
        (lambda: lk.fit(DF, "real", lk.Normal(mu="a * x")), "starting value"),
        (lambda: lk.fit(DF, "real", lk.Normal(mu="a * x^2"), start={"a": 1}), r"write `\*\*`"),
        (lambda: lk.fit(DF, "real", lk.Normal(mu="__import__('os')")), "no function"),
        (lambda: lk.fit(DF, "real", lk.Normal(mu="x" + " + x" * 500)), "nest"),
        (lambda: lk.fit(DF, "count", lk.Poisson(mean="a * real"), start={"a": 1}), "zero or undefined"),
        (
            lambda: lk.fit(DF, "real", lk.Normal(mu=lambda x, a: a * (x - x.mean())), start={"a": 1}),
            "other rows",
        ),
        (lambda: lk.fit(DF, "real", start={"sigma": -1}), "between 0"),
        (lambda: lk.fit(DF, "real", bounds={"mu": (2, 1)}), "low < high"),
        (lambda: lk.fit(DF, "positive ~ x", "uniform"), "end of the support"),
        (lambda: lk.fit(DF, "g", "ordinal"), "no order"),
        (lambda: lk.fit(DF, "real").confint(95), "between 0 and 1"),
    ],
)
def test_bad_input_names_its_cause(call, words):
    with pytest.raises(lk.LikelyError, match=words):
        call()


def test_a_wide_fit_agrees_with_statsmodels():
    """It comes near its maximum by gradients alone."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(40_000, 110)) + rng.normal(size=(40_000, 1))
    y = rng.poisson(np.exp(x @ rng.normal(0, 0.05, 110)))
    fit = lk.fit(pd.DataFrame(x).add_prefix("x").assign(y=y), "y ~ .", "poisson")
    peer = sm.Poisson(y, sm.add_constant(x)).fit(disp=0, tol=1e-12)
    assert values(fit.params) == pytest.approx(peer.params, abs=1e-8)
    assert values(fit.se) == pytest.approx(peer.bse, rel=1e-4)
