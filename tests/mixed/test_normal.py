"""Linear normal models against dense algebra, closed forms and published fits."""

import numpy as np
import pandas as pd
import pytest
from mixed import brute
from scipy import stats
from support import public, quiet_fit, quietly, values

import likely as lk
from likely.kernels import sparse

DF = brute.table()
ONE, LINE = ("Intercept",), ("Intercept", "x")
STRUCTURES = {
    "(1 | g)": {"g": ONE},
    "(x | g)": {"g": LINE},
    "(x || g)": {"g": LINE},
    "(x | g) + (1 | top)": {"g": LINE, "top": ONE},
    "(x | g) + (1 | h)": {"g": LINE, "h": ONE},
    "(1 | g) + (1 | h) + (1 | top)": {"g": ONE, "h": ONE, "top": ONE},
}


def check_against_dense_algebra(fit, solve, reml):
    """`solve` takes the variances by name."""
    names = [name for name in fit.params if name not in LINE]
    point = np.array([fit.params[name] for name in names])

    def at(point):
        return solve(dict(zip(names, point)))

    whole, restricted, beta, cov = at(point)
    assert fit.status == "converged"
    assert (fit.restricted_loglik if reml else fit.loglik) == pytest.approx(restricted if reml else whole)
    assert values(fit.params)[:2] == pytest.approx(beta)
    assert fit.cov[:2, :2] == pytest.approx(cov, rel=1e-6)
    gradient, hessian = brute.derivatives(lambda point: at(point)[reml], point, 3e-4)
    assert gradient == pytest.approx(0, abs=2e-4)
    assert fit.cov[2:, 2:] == pytest.approx(np.linalg.inv(-hessian), rel=1e-3, abs=1e-6)
    slopes = np.array([at(point + move)[3].diagonal() - cov.diagonal() for move in 1e-6 * np.eye(len(point))])
    df = 2 * cov.diagonal() ** 2 / (slopes.T @ fit.cov[2:, 2:] @ slopes / 1e-12).diagonal()
    assert values(fit.df)[:2] == pytest.approx(df, rel=1e-4)


@pytest.mark.parametrize("reml", [False, True])
@pytest.mark.parametrize("terms", STRUCTURES)
def test_estimates_errors_and_df_are_those_of_dense_algebra(terms, reml):
    fit = lk.fit(DF, f"y ~ x + {terms}", reml=reml)
    check_against_dense_algebra(fit, lambda v: brute.normal(DF, v, STRUCTURES[terms]), reml)


@pytest.mark.parametrize("reml", [False, True])
def test_sigma_may_have_terms(reml):
    fit = lk.fit(DF, "y ~ x + (x | g) + (1 | h)", lk.Normal(sigma="~ z + arm"), reml=reml)

    def solve(v):
        sigma = np.exp(v["sigma.Intercept"] + v["sigma.z"] * DF.z + v["sigma.arm"] * DF.arm)
        return brute.normal(DF, v, {"g": LINE, "h": ONE}, sigma=sigma)

    check_against_dense_algebra(fit, solve, reml)


def test_sigma_may_be_known_or_weighted():
    known = lk.fit(DF.assign(error=DF.w / 2), "y ~ x + (1 | g)", lk.Normal(sigma="error"))
    check_against_dense_algebra(known, lambda v: brute.normal(DF, v, {"g": ONE}, sigma=DF.w / 2), True)
    weighted = lk.fit(DF, "y ~ x + (1 | g)", weights="w", weighting="precision")
    check_against_dense_algebra(
        weighted, lambda v: brute.normal(DF, v, {"g": ONE}, sigma=v["sigma"] / np.sqrt(DF.w)), True
    )


@pytest.mark.parametrize("family", ["normal", "logistic"])
def test_a_weight_of_two_is_a_repeated_row(family):
    formula = "y ~ x + offset(z) + (x | g) + (1 | h)"
    weighted, repeated = (
        lk.fit(DF, formula, family, weights="w"),
        lk.fit(DF.loc[DF.index.repeat(DF.w)], formula, family),
    )
    for attribute in ("params", "se", "df"):
        assert values(getattr(weighted, attribute)) == pytest.approx(
            values(getattr(repeated, attribute)), rel=1e-4
        )
    assert weighted.loglik == pytest.approx(repeated.loglik)


def test_a_log_normal_is_the_normal_of_the_logs():
    logs, plain = lk.fit(DF, "y ~ x + (x | g)"), lk.fit(DF, "exp(y) ~ x + (x | g)", "log_normal", reml=True)
    assert values(plain.params) == pytest.approx(values(logs.params))
    assert plain.loglik == pytest.approx(logs.loglik - DF.y.sum())


def test_sleepstudy_is_lme4s():
    fit = lk.fit(public("lme4", "sleepstudy"), "Reaction ~ Days + (Days | Subject)")
    assert values(fit.params) == pytest.approx(
        [251.4051, 10.46729, 25.5918, 24.7404, 5.92214, 0.06555], rel=1e-4
    )
    assert (-2 * fit.restricted_loglik, -2 * fit.loglik) == pytest.approx((1743.6283, 1751.9393))
    assert (fit.se["Days"], fit.df["Days"]) == pytest.approx((1.54579, 17), rel=1e-4)
    assert fit.confint(method="profile")["sd(Days|Subject)"] == pytest.approx((3.80116, 8.75338), rel=1e-4)


def test_a_balanced_split_plot_is_the_analysis_of_variance():
    oats = public("MASS", "oats")
    tests = lk.fit(oats, "Y ~ V * N + (1 | B/V)").anova()
    # Venables and Ripley (2002), section 10.2.
    assert values(tests.statistic) == pytest.approx([1.4853, 37.686, 0.3028], rel=2e-4)
    assert tests.columns["residual_df"] == pytest.approx([10, 45, 45], rel=1e-4)


def test_the_likelihood_ratio_of_a_balanced_design_has_the_exact_p_value():
    rng, tank = np.random.default_rng(3), np.arange(30) // 5
    df = pd.DataFrame(
        {"y": 1.5 * rng.normal(size=6)[tank] + rng.normal(size=30), "arm": tank % 2, "tank": tank}
    )
    means = df.groupby("tank").y.mean()
    exact = stats.ttest_ind(means[::2], means[1::2]).pvalue
    fit = lk.fit(df, "y ~ arm + (1 | tank)")
    ratio = lk.lrt(lk.fit(df, "y ~ (1 | tank)"), fit)
    by_profile = lk.fit(df, "exp(y) ~ arm + (1 | tank)", "log_normal")
    found = (fit.pvalues["arm"], fit.drop1().pvalue["arm"], ratio.pvalue, by_profile.pvalues["arm"])
    assert found == pytest.approx([exact] * 4, rel=1e-3)
    assert ratio.statistic == pytest.approx(6 * np.log1p(stats.t.isf(exact / 2, 4) ** 2 / 4))


@pytest.mark.parametrize("origin", [2000, 1e6])
@pytest.mark.parametrize("formula", ["y ~ x + (x | g)", "count ~ x + (x | g)", "y ~ x + (x + z | g)"])
def test_slopes_need_no_centring(formula, origin):
    family = "poisson" if formula.startswith("count") else "normal"
    near, far = (quiet_fit(DF.assign(x=DF.x + shift), formula, family) for shift in (0, origin))
    assert (far.status, far.k) == (near.status, near.k)
    assert far.loglik == pytest.approx(near.loglik, abs=1e-5)
    for name in ("x", "sd(x|g)"):
        assert (far.params[name], far.se[name]) == pytest.approx((near.params[name], near.se[name]), rel=1e-3)
        assert far.confint()[name] == pytest.approx(near.confint()[name], rel=1e-3)


@pytest.mark.parametrize("unit", [1e-9, 1e9])
@pytest.mark.parametrize("family", ["normal", "logistic"])
def test_units_do_not_matter(family, unit):
    formula = "y ~ x + (x | g) + (1 | h)"
    plain, scaled = (
        lk.fit(DF, formula, family),
        lk.fit(DF.assign(y=(DF.y + 1e5) * unit, x=DF.x / 1e4), formula, family),
    )
    assert scaled.loglik + len(DF) * np.log(unit) == pytest.approx(plain.loglik, abs=1e-6)
    assert scaled.se["sd(x|g)"] == pytest.approx(plain.se["sd(x|g)"] * unit * 1e4, rel=1e-4)


@pytest.mark.parametrize("ratio", [1e3, 1e6])
def test_groups_may_differ_far_more_than_their_rows(ratio):
    rng, g = np.random.default_rng(1), np.arange(60) // 6
    df = pd.DataFrame({"y": ratio * rng.normal(size=10)[g] + rng.normal(size=60), "g": g})
    fit, within = lk.fit(df, "y ~ (1 | g)"), df.groupby("g").y.var().mean()
    assert fit.status == "converged"
    assert fit.params["sigma"] ** 2 == pytest.approx(within, rel=1e-6)
    assert fit.params["sd(g)"] ** 2 == pytest.approx(df.groupby("g").y.mean().var() - within / 6, rel=1e-6)
    assert fit.df["Intercept"] == pytest.approx(9, rel=1e-3)


def test_a_singular_fit_is_a_named_boundary_with_the_right_likelihood():
    with pytest.warns(
        lk.FitWarning, match=r"singular: the effects of `\(age \| id\)` are perfectly correlated"
    ):
        fit = lk.fit(public("mlmRev", "Early"), "cog ~ age * trt + (age | id)")
    assert (fit.status, fit.k, fit.params["cor(Intercept,age|id)"]) == ("boundary", 8, -1)
    assert (fit.loglik, fit.restricted_loglik) == pytest.approx((-1184.9703, -1179.3713))
    with pytest.warns(lk.FitWarning, match=r"singular: `sd\(Batch\)` is 0"):
        fit = lk.fit(public("lme4", "Dyestuff2"), "Yield ~ (1 | Batch)")
    assert fit.loglik == pytest.approx(lk.fit(public("lme4", "Dyestuff2"), "Yield").loglik)
    assert set(fit.effects().value.values()) == {0}


@pytest.mark.parametrize("seed", range(25))
def test_tables_with_no_effects_are_never_unidentified(seed):
    rng = np.random.default_rng(seed)
    df = {"y": rng.normal(size=40), "x": rng.normal(size=40), "g": rng.integers(0, 8, 40)}
    fit, smaller = (quiet_fit(df, f"y ~ x + {terms}") for terms in ("(x | g)", "(x || g)"))
    assert fit.status in ("converged", "boundary") and fit.k == 6
    assert fit.loglik > smaller.loglik - 1e-7 and fit.restricted_loglik > smaller.restricted_loglik - 1e-7


def test_a_correlation_that_hardly_matters_is_still_on_its_boundary():
    rng = np.random.default_rng(46)
    count = rng.integers(4, 16)
    g = np.repeat(np.arange(count), rng.geometric(0.2, count))
    df = pd.DataFrame({"g": g, "x": rng.normal(size=len(g)), "y": rng.normal(size=len(g))})
    # The slope's variance is real, and the intercept's next to nothing.
    df = pd.concat(
        [
            df.assign(y=df.y + df.x * np.sin(g)),
            df.assign(x=-df.x, y=-df.y - df.x * np.sin(g) + 1e-3 * np.sin(g)),
        ]
    )
    fit = quiet_fit(df, "y ~ x + (x | g)")
    assert (fit.status, fit.k) == ("boundary", 6)


def test_fixed_and_aliased_coefficients_are_no_part_of_reml():
    plain = lk.fit(DF.assign(y=DF.y - 0.3 * DF.z), "y ~ x + (1 | g)")
    held = lk.fit(DF, "y ~ x + z + (1 | g)", fixed={"z": 0.3})
    aliased = quiet_fit(DF.assign(y=DF.y - 0.3 * DF.z), "y ~ x + I(2 * x) + (1 | g)")
    assert aliased.status == "unidentified"
    for fit in (held, aliased):
        found, wanted = ((f.restricted_loglik, f.params["sd(g)"], f.df["Intercept"]) for f in (fit, plain))
        assert found == pytest.approx(wanted, rel=1e-5)


def test_variances_can_be_fixed_bounded_and_started():
    free, name = lk.fit(DF, "y ~ x + (x | g)", reml=False), "cor(Intercept,x|g)"
    options = {"data": DF, "formula": "y ~ x + (x | g)", "reml": False}
    assert lk.fit(**options, fixed={name: 0}).loglik == pytest.approx(lk.fit(DF, "y ~ x + (x || g)").loglik)
    held = lk.fit(**options, fixed={"sd(x|g)": 0.2})
    assert held.loglik == pytest.approx(free.loglik_at({"sd(x|g)": 0.2}))
    assert quiet_fit(**options, bounds={"sd(x|g)": (0, 0.2)}).loglik == pytest.approx(held.loglik)
    assert lk.fit(**options, start={"sd(g)": 9, name: -0.9}).loglik == pytest.approx(free.loglik)
    assert lk.fit(DF, "y ~ x + (1 | g)", fixed={"sd(g)": 0}).loglik == pytest.approx(
        lk.fit(DF, "y ~ x").loglik
    )


@pytest.mark.parametrize("compiled", [True, False])
def test_a_large_sparse_crossing_is_the_dense_one(compiled, monkeypatch):
    rng, n = np.random.default_rng(2), 2500
    a, b, c, x = *(rng.integers(0, count, n) for count in (400, 60, 6)), rng.normal(size=n)
    y = (
        rng.normal(size=400)[a] * (1 + x)
        + rng.normal(size=400)[a]
        + rng.normal(size=60)[b]
        + c
        + rng.normal(size=n)
    )
    df, formula = {"y": y, "x": x, "a": a, "b": b, "c": c}, "y ~ x + (x | a) + (1 | b) + (1 | c)"
    with monkeypatch.context() as patch:
        patch.setattr("likely.models.mixed.determinant._FEW_ROWS", n)
        dense = lk.fit(df, formula)
    monkeypatch.setattr(sparse, "_SMALL", 0)
    monkeypatch.setattr(sparse, "_DENSE_ADVANTAGE", 0)
    if not compiled:
        monkeypatch.setattr(sparse, "_compiled", lambda _: None)
    fit = lk.fit(df, formula)
    for attribute in ("params", "se", "df"):
        assert values(getattr(fit, attribute)) == pytest.approx(values(getattr(dense, attribute)), rel=1e-4)


def test_a_wide_factor_beside_the_effects(monkeypatch):
    df = DF.assign(f=np.arange(len(DF)) % 14)
    dense = lk.fit(df, "y ~ x + C(f) + (x | g)")
    monkeypatch.setattr("likely.regression.centred_design._SPARSE_CELLS", 0)
    assert values(lk.fit(df, "y ~ x + C(f) + (x | g)").se) == pytest.approx(values(dense.se), rel=1e-6)


def test_groups_are_fitted_as_they_would_be_alone():
    df = pd.concat([brute.table(seed).assign(part=seed) for seed in range(3)])
    with quietly():
        together = lk.fit_groups(df, "y ~ x + (x | g)", by="part")
    for seed in range(3):
        alone = quiet_fit(brute.table(seed), "y ~ x + (x | g)")
        for attribute in ("params", "df"):
            assert values(getattr(together[seed], attribute)) == pytest.approx(
                values(getattr(alone, attribute)), rel=1e-5
            )
        assert together[seed].effects("g").value == pytest.approx(alone.effects("g").value, abs=1e-6)
