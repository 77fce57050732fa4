"""A number that a data set does not determine has no place beside those that other data sets do."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from support import quiet_fit

import likely as lk

pytestmark = pytest.mark.filterwarnings("ignore::likely.FitWarning")

LEVELS = np.repeat(["a", "b", "c"], [2, 19, 19])
RARE = pd.DataFrame({"g": LEVELS, "y": np.repeat([0.0, 50, 60], [2, 19, 19])})
RARE["y"] += np.random.default_rng(4).normal(size=40)
RARE["count"] = np.r_[1, 3, np.random.default_rng(4).poisson(300, 38)]
# The chance that a resample of 40 rows has neither of two.
LOST = (38 / 40) ** 40


@pytest.mark.parametrize("method", ["percentile", "bca"])
def test_a_resample_without_the_baseline_says_nothing_of_it(method):
    fit = lk.fit(RARE, "y ~ g")
    boot = fit.bootstrap(1000, method="rows", rng=0)
    for name in ("Intercept", "g[T.b]", "g[T.c]"):
        assert np.isnan(boot.draws[name]).mean() == pytest.approx(LOST, abs=0.03)
    assert not np.isnan(boot.draws["sigma"]).any()
    assert boot.confint(method=method)["Intercept"] == pytest.approx(sorted(RARE.y[:2]))
    low, high = boot.interval(fit.mean({"g": ["a", "b"]}), method=method)
    assert (low[0], high[0]) == pytest.approx(sorted(RARE.y[:2]))


def test_what_such_a_resample_does_determine_still_counts():
    fit = lk.fit(RARE, "y ~ g")
    boot = fit.bootstrap(500, method="rows", rng=0)
    for quantity in (fit.mean({"g": ["b", "c"]}), fit.derive("g[T.c] - g[T.b]")):
        assert not np.isnan(boot.values_of(quantity)).any()


def test_a_quantile_of_counts_is_not_taken_from_another_level():
    fit = lk.fit(RARE, "count ~ g", "poisson")
    _, high = fit.bootstrap(500, method="rows", rng=0).interval(
        fit.quantile(0.5, {"g": "a"}), 0.95, "percentile"
    )
    assert high == [3]


def test_an_infinite_estimate_is_not_taken_from_another_level():
    data = {"g": LEVELS, "y": np.r_[1, 3, np.zeros(38)]}
    draws = lk.fit(data, "y ~ g", "poisson").bootstrap(300, method="rows", rng=0).draws["Intercept"]
    assert np.nanmin(draws) == pytest.approx(0, abs=1e-6)


def test_a_group_without_the_baseline_has_no_intercept():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"site": np.repeat(["n", "s"], 12), "g": list("abc" * 4 + "bc" * 6)})
    data = data.assign(x=rng.normal(size=24), y=rng.normal(size=24))
    groups = lk.fit_groups(data, "y ~ g + x", by="site")
    frame, south = groups.to_frame(), smf.ols("y ~ g + x", data[12:]).fit()
    assert frame.loc["s", ["Intercept", "g[T.b]", "g[T.c]"]].isna().all()
    assert frame.loc["s", "x"] == pytest.approx(south.params["x"])
    assert frame.loc["n"].notna().all()
    assert np.isnan(groups["s"].params["Intercept"])
    assert groups["s"].mean({"g": "b", "x": 0}).value == pytest.approx(south.params["Intercept"])


@pytest.mark.parametrize("method", ["profile", "wald"])
def test_a_study_of_a_design_without_the_baseline_does_not_measure_it(method):
    truth = lk.fit(RARE.iloc[np.r_[2:21, 0, 21:40]], "y ~ g")
    study = lk.study(truth, 8, 100, method=method, rng=0)
    assert study.undetermined["Intercept"] == 100
    assert study.infinite["Intercept"] == 0
    assert np.isnan([study.bias["Intercept"], study.coverage["Intercept"]]).all()
    assert study.coverage["sigma"] > 0.5


def test_estimates_in_a_limit_of_the_family_still_count():
    study = lk.study(lk.SkewNormal(loc=0, scale=1, alpha=8), 15, 100, method="wald", rng=0)
    assert study.infinite["alpha"] > 30
    assert study.undetermined["loc"] == 0


@pytest.fixture(scope="module")
def panel():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"g": np.repeat(np.arange(30), 10), "x": rng.normal(size=300)})
    data = data.assign(y=rng.normal(size=300), count=rng.poisson(5, 300))
    return data.assign(treated=1.0 * (data.g == 7), odd=1.0 * (data.index == 3))


def without_errors(fit):
    return [name for name, se in fit.se.items() if np.isnan(se)]


@pytest.mark.parametrize(("response", "family"), [("y", "normal"), ("count", "poisson")])
def test_an_estimate_that_rests_on_one_cluster_or_row_has_no_robust_error(panel, response, family):
    treated = lk.fit(panel, f"{response} ~ x + treated", family).robust("g")
    assert without_errors(treated) == ["treated"]
    assert "one cluster" in str(treated)
    assert np.isnan(treated.mean({"x": 0, "treated": [0, 1]}).se).tolist() == [False, True]
    assert np.isnan(treated.confint()["treated"]).all()
    assert without_errors(treated.robust()) == []
    assert treated.robust().notes == ()
    for cluster in (None, "g"):
        assert without_errors(lk.fit(panel, f"{response} ~ x + odd", family).robust(cluster)) == ["odd"]


def test_nor_has_it_an_error_from_resampling(panel):
    fit = lk.fit(panel, "y ~ x + treated")
    with pytest.warns(lk.FitWarning, match="one cluster: here, `treated`"):
        boot = fit.bootstrap(200, cluster="g", rng=0)
    assert without_errors(boot) == ["treated"]
    assert np.isnan(boot.interval(fit.mean({"x": 0, "treated": [0, 1]}))[0]).tolist() == [False, True]
    assert without_errors(lk.fit(panel, "y ~ x + odd").bootstrap(200, method="rows", rng=0)) == ["odd"]


def test_a_slope_beside_the_clusters_own_effects_keeps_its_robust_error(panel):
    fit = lk.fit(panel, "y ~ x + C(g)").robust("g", "CR1")
    assert set(fit.params) - set(without_errors(fit)) == {"x", "sigma"}
    peer = smf.ols("y ~ x + C(g)", panel).fit(
        cov_type="cluster", cov_kwds={"groups": panel.g, "use_correction": False}
    )
    assert fit.se["x"] == pytest.approx(peer.bse["x"] * np.sqrt(30 / 29))


def test_few_clusters_or_two_values_alone_cost_no_robust_error(panel):
    assert without_errors(lk.fit(panel, "y ~ poly(x, 6)").robust(panel.g // 10)) == []
    assert without_errors(quiet_fit(panel, "treated ~ 1").robust()) == []
