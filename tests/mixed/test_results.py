"""What a fit with random effects can do."""

import pickle

import numpy as np
import pandas as pd
import pytest
from mixed import brute
from scipy import special, stats
from support import quiet_fit, quietly, values

import likely as lk

DF = brute.table()
ONE, LINE = ("Intercept",), ("Intercept", "x")
NESTED = {"g": LINE, "top": ONE}
FIT = lk.fit(DF, "y ~ x + (x | g) + (1 | top)")
COUNTS = lk.fit(DF, "count ~ x + arm + (x || g)", "poisson")


def test_effects_and_predictions_are_those_of_hendersons_equations():
    v = FIT.params
    X, Z = brute.design(DF, LINE), brute.loadings(DF, v, NESTED)
    both = np.c_[X, Z]
    precision = both.T @ both / v["sigma"] ** 2 + np.diag([0, 0] + [1] * Z.shape[1])
    solution = np.linalg.solve(precision, both.T @ DF.y / v["sigma"] ** 2)
    root, given = brute.factor(v, "g", LINE), np.linalg.inv(precision[2:, 2:])
    assert values(FIT.effects("x | g").value) == pytest.approx(solution[2:26].reshape(12, 2) @ root[1])
    assert FIT.effects("x|g").sd[0] ** 2 == pytest.approx(root[1] @ given[:2, :2] @ root[1])
    assert values(FIT.effects("top").value) == pytest.approx(solution[26:] * v["sd(top)"])
    mean = FIT.mean()
    assert mean.value == pytest.approx(both @ solution)
    # It adds a little for the error of the variances.
    ratio = mean.se / np.sqrt((both @ np.linalg.inv(precision) * both).sum(axis=1))
    assert ratio.min() > 1 - 1e-6 and np.median(ratio) < 1.03


def test_a_row_may_know_some_of_its_groups():
    v, new = FIT.params, {"x": [2.0] * 3, "g": [0, 99, 99], "top": [0, 0, 99]}
    own = np.sum(np.square([1, 2] @ brute.factor(v, "g", LINE)))
    variances = v["sigma"] ** 2 + np.array([0, own, own + v["sd(top)"] ** 2])
    assert FIT.predict(new).std() == pytest.approx(np.sqrt(variances))
    assert FIT.predict(new, effects="average").std() == pytest.approx(np.sqrt(variances[[2] * 3]))
    assert FIT.predict(new, effects="zero").std() == pytest.approx([v["sigma"]] * 3)
    line = v["Intercept"] + 2 * v["x"]
    assert FIT.mean(new).value[1:] == pytest.approx([line + FIT.effects("top").value[0], line])
    assert "typical group" in str(FIT.mean(new, effects="zero"))
    low, high = FIT.prediction_interval(new)
    assert ((high - low) > 2 * 1.96 * np.sqrt(variances)).all()


def test_a_grouping_by_two_columns_has_pairs_as_levels():
    fit = lk.fit(DF, "y ~ x + (1 | top:h)")
    effects, line = fit.effects(), fit.params["Intercept"]
    assert set(effects.value) == set(zip(DF.top, DF.h))
    assert fit.mean({"x": [0, 0], "top": ["1", "9"], "h": [2, 2]}).value == pytest.approx(
        [line + effects.value[1, 2], line]
    )
    assert "1:2" in effects.to_frame().index
    with pytest.raises(lk.LikelyError, match=r"Name one, as in effects\('g'\)"):
        FIT.effects()


def test_the_average_of_a_log_link_allows_for_the_variances():
    average = COUNTS.means("arm", {"x": 1}, effects="average")
    by_hand = COUNTS.derive("exp(Intercept + x + (`sd(g)`**2 + `sd(x|g)`**2) / 2)")
    assert (average.value[0], average.se[0]) == pytest.approx((by_hand.value, by_hand.se), rel=1e-4)
    assert COUNTS.mean({"x": [1], "arm": [0]}).se == pytest.approx([by_hand.se], rel=1e-4)
    typical = COUNTS.means("arm", {"x": 1}, effects="zero").pairs("ratio")
    assert typical.pvalue == pytest.approx([COUNTS.pvalues["arm"]], rel=1e-3)
    assert "averaged over the groups' effects" in str(average)


def test_means_of_a_normal_model_have_satterthwaites_df():
    fit = lk.fit(DF, "y ~ x + C(arm) + (1 | g)")
    pair = fit.means("arm").pairs()
    assert np.ravel(pair.confint()) == pytest.approx(fit.confint()["C(arm)[T.1]"], rel=1e-5)
    assert fit.test("`C(arm)[T.1]` = 0").pvalue == pytest.approx(fit.pvalues["C(arm)[T.1]"])


def test_new_groups_share_their_effects_in_a_simulation():
    new = pd.DataFrame({"x": [0.0, 1, 1, 2], "g": [50, 50, 51, 52], "top": [7, 7, 7, 8]})
    Z = brute.loadings(new, FIT.params, NESTED)
    wanted = Z @ Z.T + FIT.params["sigma"] ** 2 * np.eye(4)
    assert np.cov(FIT.simulate(100_000, new, rng=0).T) == pytest.approx(wanted, abs=0.06)


def test_the_interval_of_a_variance_is_the_profile_of_reml():
    fit = lk.fit(DF, "y ~ x + (1 | g)")
    for end in fit.confint()["sd(g)"]:
        held = lk.fit(DF, "y ~ x + (1 | g)", fixed={"sd(g)": end})
        assert 2 * (fit.restricted_loglik - held.restricted_loglik) == pytest.approx(
            stats.chi2.ppf(0.95, 1), rel=1e-3
        )
    share = fit.derive("`sd(g)`**2 / (`sd(g)`**2 + sigma**2)")
    assert 0 < share.confint()[0] < share.value < share.confint()[1] < 1


def test_a_profile_leaves_the_boundary_where_that_is_higher():
    rng, g = np.random.default_rng(5), np.arange(24) // 4
    df = {"y": rng.normal(size=24), "arm": g % 2, "g": g}
    fit = quiet_fit(df, "y ~ arm + (1 | g)", reml=False)
    assert fit.status == "boundary"
    for value in (2.0, 4.0):
        held = quiet_fit(df, "y ~ arm + (1 | g)", fixed={"arm": value})
        assert held.status == "converged"
        assert fit.loglik_at(arm=value) == pytest.approx(held.loglik, abs=1e-5)


def test_comparisons_use_ml_and_allow_for_the_edge():
    fits = [quiet_fit(DF, f"y ~ x + {terms}") for terms in ("(1 | g)", "(x || g)", "(x | g)", "(x + z | g)")]
    by_ml = lk.fit(DF, "y ~ x + (x | g)", reml=False)
    assert (fits[2].loglik, fits[2].aic) == pytest.approx((by_ml.loglik, by_ml.aic))
    for simple, complex, dfs in ((0, 2, [1, 2]), (1, 2, [1]), (2, 3, [2, 3])):
        test = lk.lrt(fits[simple], fits[complex])
        assert test.pvalue == pytest.approx(stats.chi2.sf(test.statistic, dfs).mean())
    assert lk.lrt(lk.fit(DF, "y ~ x"), fits[2], reps=19).method == "bootstrap"
    ranked = lk.subsets(DF, "y ~ x + z + (x | g)")
    assert ranked.fits[ranked.best].loglik in map(
        pytest.approx, [by_ml.loglik, lk.fit(DF, "y ~ (x | g)").loglik]
    )


def test_residuals_are_standard_normal_even_in_pairs():
    rng, g = np.random.default_rng(0), np.arange(4000) // 2
    df = {
        "y": 2 * rng.normal(size=2000)[g] + np.arange(4000) % 3 + rng.normal(size=4000),
        "g": g,
        "h": np.arange(4000) % 3,
    }
    for terms in ("C(h) + (1 | g)", "(1 | g) + (1 | h)"):
        assert stats.kstest(lk.fit(df, f"y ~ {terms}").residuals(), "norm").pvalue > 0.05


def test_gof_finds_the_wrong_family():
    rng, g = np.random.default_rng(0), np.arange(200) // 10
    right, wrong = (
        lk.fit(
            {"y": rng.poisson(np.exp(2 + np.sin(g) + noise * rng.normal(size=200))), "g": g},
            "y ~ (1 | g)",
            "poisson",
        )
        for noise in (0, 0.5)
    )
    assert right.gof(99, rng=0).adequate and not wrong.gof(99, rng=0).adequate


def test_robust_errors_are_the_sandwich_of_generalised_least_squares():
    fit = lk.fit(DF, "y ~ x + (1 | g)")
    X, Z = brute.design(DF, LINE), brute.loadings(DF, fit.params, {"g": ONE})
    weighed = np.linalg.solve(
        Z @ Z.T + fit.params["sigma"] ** 2 * np.eye(len(DF)), DF.y - X @ values(fit.params)[:2]
    )
    scores = brute.by_group(X.T * weighed, DF.g).T @ fit.cov[:2, :2]
    assert values(fit.robust().se)[:2] == pytest.approx(np.linalg.norm(scores, axis=0), rel=1e-5)
    with pytest.raises(lk.LikelyError, match="Crossed groupings"):
        lk.fit(DF, "y ~ x + (1 | g) + (1 | h)").robust()


def test_a_study_and_a_power_analysis_of_a_normal_model():
    truth = lk.fit(DF, "y ~ x + arm + (1 | g)")
    with quietly():
        study = lk.study(truth, reps=500, rng=0)
        null = lk.fit(DF, "y ~ x + (1 | g)")
        power = lk.power(null, truth, null, reps=500, rng=0)
    assert study.table["coverage"][0] == pytest.approx([0.95] * 5, abs=0.03)
    assert power.to_frame()["power"].item() == pytest.approx(0.05, abs=0.03)


def test_priors_keep_a_fit_off_the_boundary_and_give_a_posterior():
    priors = {"sd(g)": lk.Gamma(mean=1, shape=3), "sd(x|g)": lk.Gamma(mean=1, shape=3)}
    priors["cor(Intercept,x|g)"] = lk.Normal(mu=0, sigma=0.5)
    fit = lk.fit(DF, "z ~ x + (x | g)", priors=priors)
    assert fit.status == "converged" and fit.restricted_loglik is None
    at = {"sd(g)": fit.params["sd(g)"]}
    assert fit.loglik == pytest.approx(brute.normal(DF.assign(y=DF.z), fit.params, {"g": LINE})[0])
    low, high = fit.posterior(1000, rng=0).interval()["sd(g)"]
    assert 0 < low < at["sd(g)"] < high < 1


def test_a_flat_prior_on_correlations_has_their_jacobian():
    from likely.estimation.jacobian import Jacobian

    problem = quiet_fit(DF, "y ~ (x + z + w | g)").source.solved[0]
    point, first = np.random.default_rng(0).normal(0, 0.6, (1, 12)), np.zeros(1, int)
    reported = problem.parameters.values(problem.coordinates.theta(point + 1e-6 * np.eye(13, 12), first))
    wanted = np.linalg.slogdet((reported[:-1] - reported[-1]) / 1e-6)[1]
    assert Jacobian(problem.parameters, problem.coordinates)(point, first, 0).value == pytest.approx(
        [wanted], abs=1e-4
    )


@pytest.mark.parametrize(
    "make",
    [
        lambda: FIT,
        lambda: COUNTS,
        lambda: quiet_fit(DF, "y ~ x + (x + z | g) + (1 | top:h)"),
        lambda: quiet_fit(
            DF, "count ~ x + (1 | g) + (1 | h)", lk.Hurdle("poisson", zero="~ (1 | g)"), quadrature=1
        ),
    ],
)
def test_a_saved_fit_predicts_as_it_did(make, tmp_path):
    fit, new = make(), DF.iloc[:4].assign(g=[0, 1, 99, 99])
    fit.save(tmp_path / "fit.json")
    for loaded in (lk.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit))):
        assert str(loaded) == str(fit) and loaded.restricted_loglik == fit.restricted_loglik
        assert loaded.mean(new).value == pytest.approx(fit.mean(new).value)
        assert loaded.mean(new).se == pytest.approx(fit.mean(new).se)
        assert loaded.effects("g").sd == pytest.approx(fit.effects("g").sd)


def test_the_summary_counts_the_groups_and_a_report_draws_them(tmp_path):
    assert "Groups  12 of g, 4 of top" in str(FIT) and "(REML)" in str(FIT)
    assert FIT.plot("effects", term="x|g").get_xlabel() == "effect x|g"
    for fit in (FIT, COUNTS):
        fit.report(tmp_path / "page.html")
        assert "left out" not in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_an_ordinal_model_averages_its_chances():
    df = DF.assign(grade=np.digitize(DF.y, [1, 3]))
    fit = lk.fit(df, "grade ~ (1 | g)", "ordinal")
    wanted = special.expit(fit.params["cut[0]"] - fit.params["sd(g)"] * brute.GRID) @ np.exp(
        brute.LOG_WEIGHTS
    )
    assert fit.predict({"g": [99]}).probabilities[0, 0] == pytest.approx(wanted)
