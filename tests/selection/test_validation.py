"""Cross-validation against plain loops over the folds."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import signal, special, stats
from support import regression_table

import likely as lk

pytestmark = pytest.mark.filterwarnings("ignore::likely.FitWarning")

DATA = regression_table(60)


def looped(data, formula, family, labels, **options):
    """Each fold's rows at the estimates of a fit to the others."""
    totals = []
    for label in np.unique(labels):
        fit, test = lk.fit(data[labels != label], formula, family, **options), data[labels == label]
        fitted = fit.predict(test)
        if formula.startswith("surv"):
            totals.append(np.where(test.event, fitted.logpdf(test.time), fitted.logsf(test.time)).sum())
        else:
            response = formula.partition("~")[0].replace(" ", "").split("+")
            totals.append(
                fitted.logpdf(test[response if len(response) > 1 else response[0]].to_numpy()).sum()
            )
    return np.array(totals)


def test_leaving_one_out_of_a_linear_model_has_its_closed_form():
    by_row = {}
    for formula in ("real ~ x + g", "real ~ z"):
        peer = smf.ols(formula, DATA).fit()
        errors = peer.resid / (1 - peer.get_influence().hat_matrix_diag)
        by_row[formula] = stats.norm.logpdf(errors, 0, np.sqrt((peer.ssr - peer.resid * errors) / 59))
    found = lk.cross_validate({formula: lk.fit(DATA, formula) for formula in by_row}, "loo")
    assert found.names == tuple(by_row) and found.folds == 60
    assert dict(found.loglik) == pytest.approx({name: values.sum() for name, values in by_row.items()})
    gaps = np.subtract(*by_row.values())
    assert dict(found.se) == pytest.approx({"real ~ x + g": 0, "real ~ z": np.sqrt(60) * gaps.std(ddof=1)})
    assert found.delta["real ~ z"] == pytest.approx(gaps.sum())


@pytest.mark.parametrize(
    ("formula", "family", "options"),
    [
        ("binary ~ x + z", "bernoulli", {}),
        ("binary ~ x + g", "bernoulli", {"priors": {"slopes": lk.Normal(mu=0, sigma=0.3)}}),
        ("count ~ x + offset(z)", lk.ZeroInflated("poisson"), {}),
        ("surv(time, event) ~ x + g", "weibull", {}),
        ("real ~ x", lk.Normal(sigma="~ z"), {}),
        ("real ~ x", "laplace", {"fixed": {"x": 0.06}}),
        ("positive", lk.Gamma(mean="exp(a + b * x / 50)"), {"start": {"a": 0, "b": 0}}),
        ("real + positive ~ x", "multivariate_normal", {}),
        ("real", lk.Mixture(lk.Normal(sigma=0.5), lk.Normal(sigma=0.5)), {}),
        ("real ~ x", "gumbel", {"bounds": {"x": (0, 0.05)}}),
    ],
)
def test_groups_are_held_out_as_in_a_loop(formula, family, options):
    data = DATA.assign(cluster=np.minimum(np.arange(60) // 7, 7))
    found = lk.cross_validate({"m": lk.fit(data, formula, family, **options)}, by="cluster")
    assert (found.folds, found.units) == (8, 8)
    assert found.loglik["m"] == pytest.approx(
        looped(data, formula, family, data.cluster, **options).sum(), 1e-6
    )


def test_a_long_table_is_held_out_as_in_a_loop():
    data = regression_table(30_000).assign(cluster=np.arange(30_000) % 3)
    for formula, family in (("binary ~ x + g", "bernoulli"), ("count", "poisson"), ("real", "student_t")):
        found = lk.cross_validate({"m": lk.fit(data, formula, family)}, by="cluster")
        assert found.loglik["m"] == pytest.approx(looped(data, formula, family, data.cluster).sum(), 1e-9)


def test_a_random_intercept_is_scored_on_new_groups_and_so_is_its_rival():
    data = DATA.assign(real=DATA.real + np.sin(DATA.cluster)).drop(index=[1, 2, 20])
    fits = {"mixed": lk.fit(data, "real ~ x + (1 | cluster)"), "plain": lk.fit(data, "real ~ x")}
    expected = 0.0
    for label, test in data.groupby("cluster"):
        peer = smf.mixedlm("real ~ x", data[data.cluster != label], groups="cluster").fit(reml=False)
        cov = peer.scale * np.eye(len(test)) + peer.cov_re.iloc[0, 0]
        expected += stats.multivariate_normal(peer.predict(test), cov).logpdf(test.real)
    found = lk.cross_validate(fits)
    assert found.grouped_by == ("cluster",)
    assert found.loglik["mixed"] == pytest.approx(expected, abs=2e-3)
    assert found.loglik["plain"] == pytest.approx(looped(data, "real ~ x", "normal", data.cluster).sum())
    with pytest.raises(lk.LikelyError, match="`cluster` and `g` cross"):
        lk.cross_validate(fits, by="g")


@pytest.mark.parametrize("spread", [0.0, 1.0])
@pytest.mark.parametrize("term", ["(x | a)", "(1 | a/b)"])
def test_slopes_and_nested_groups_have_their_marginal_likelihood(term, spread):
    rng = np.random.default_rng(0)
    a = np.repeat(np.arange(9), [1, 1, 2, 8, 8, 8, 12, 12, 20])
    data = pd.DataFrame({"a": a, "b": rng.integers(2, size=72), "x": rng.normal(5, 1, 72)})
    data["y"] = rng.normal(size=72) + spread * (
        rng.normal(size=9)[a] * data.x + rng.normal(size=18)[2 * a + data.b]
    )
    formula, expected = f"y ~ x + {term}", 0.0
    for _, test in data.groupby("a"):
        p = lk.fit(data.drop(test.index), formula, reml=False).params
        x, b = test.x.to_numpy()[:, None], test.b.to_numpy()[:, None]
        if "/" in term:
            cov = p["sd(a:b)"] ** 2 * (b == b.T)
        else:
            both = np.nan_to_num(p["cor(Intercept,x|a)"]) * p["sd(a)"] * p["sd(x|a)"]
            cov = both * (x + x.T) + p["sd(x|a)"] ** 2 * x * x.T
        cov = cov + p["sd(a)"] ** 2 + p["sigma"] ** 2 * np.eye(len(test))
        expected += stats.multivariate_normal(p["Intercept"] + p["x"] * test.x, cov).logpdf(test.y)
    assert lk.cross_validate({"m": lk.fit(data, formula)}).loglik["m"] == pytest.approx(expected, 1e-5)


def test_counts_in_new_groups_are_integrated_over_their_effect():
    data = DATA.assign(count=DATA["count"] * (1 + DATA.cluster % 3), w=1 + DATA.index % 2)
    formula, (nodes, weights), expected = "count ~ z + (1 | cluster)", special.roots_hermitenorm(300), 0.0
    for _, test in data.groupby("cluster"):
        a, b, sd = lk.fit(data.drop(test.index), formula, "poisson", weights="w").params.values()
        logs = stats.poisson.logpmf(test["count"], np.exp(a + b * test.z.to_numpy() + sd * nodes[:, None]))
        expected += special.logsumexp(logs @ test.w.to_numpy(), b=weights / weights.sum())
    found = lk.cross_validate({"m": lk.fit(data, formula, "poisson", weights="w")})
    assert found.loglik["m"] == pytest.approx(expected, 1e-4)


@pytest.mark.parametrize(
    "family", [lk.ARMA(1, 1), lk.GARCH(1, 0, ar=1), lk.HiddenMarkov("normal", "normal")], ids=lambda f: f.name
)
def test_separate_series_are_held_out_whole(family):
    rng = np.random.default_rng(0)
    unit = np.repeat(list("abcd"), [90, 120, 100, 110])
    y = 3 * (np.arange(420) // 15 % 2) + signal.lfilter([1], [1, -0.4], rng.standard_t(5, 420))
    data = pd.DataFrame({"y": y, "unit": unit, "t": np.arange(420)}).sample(frac=1, random_state=0)
    how = {"family": family, "time": "t", "series": "unit"}
    expected = sum(
        lk.fit(test, "y", fixed=dict(lk.fit(data[data.unit != label], "y", **how).params), **how).loglik
        for label, test in data.groupby("unit")
    )
    found = lk.cross_validate({"m": lk.fit(data, "y", **how)})
    assert found.grouped_by == ("unit",) and found.loglik["m"] == pytest.approx(expected, 1e-6)


@pytest.mark.parametrize("how", [{"folds": 5}, {"folds": "loo"}, {"by": "cluster", "folds": 4}])
def test_a_frequency_is_a_repeated_row(how):
    data = DATA.assign(w=np.arange(60) % 4)
    repeated = data.loc[data.index.repeat(data.w)]
    short, long = (
        lk.cross_validate([lk.fit(table, f, "poisson", **more) for f in ("count ~ x", "count ~ z")], **how)
        for table, more in ((data, {"weights": "w"}), (repeated, {}))
    )
    pd.testing.assert_frame_equal(short.to_frame(), long.to_frame())


def test_folds_follow_the_seed_alone():
    fit = lk.fit(DATA, "real ~ x")
    with ThreadPoolExecutor(1) as executor:
        again = lk.cross_validate(fit, executor=executor)
    assert lk.cross_validate(fit).loglik == again.loglik != lk.cross_validate(fit, rng=1).loglik


@pytest.mark.parametrize("rare", ["_first", "last"])
def test_a_level_in_one_fold_counts_in_no_score(rare):
    data = DATA.assign(g=np.where(DATA.index == 5, rare, DATA.g), twice=2 * DATA.x)
    fits = {"g": lk.fit(data, "real ~ g + x + twice"), "x": lk.fit(data, "real ~ x")}
    with pytest.warns(lk.FitWarning, match="1 of the 60 rows count in no score: `g`"):
        found = lk.cross_validate(fits, "loo")
    assert found.loglik["x"] == pytest.approx(
        np.delete(looped(data, "real ~ x", "normal", data.index), 5).sum()
    )
    with pytest.raises(lk.LikelyError, match="No groups can be scored"):
        lk.cross_validate(fits, by="g")


def test_a_row_that_gets_no_chance_makes_the_score_infinite():
    trial = {"dose": [1, 2, 3, 4, 5, 6, 7, 8], "died": [0, 0, 0, 1, 0, 1, 1, 1]}
    prior = {"dose": lk.Normal(mu=0, sigma=1)}
    fits = {
        name: lk.fit(trial, "died ~ dose", "bernoulli", priors=p)
        for name, p in [("ml", None), ("map", prior)]
    }
    with pytest.warns(lk.FitWarning, match="no chance at all under `ml`"):
        found = lk.cross_validate(fits, "loo")
    assert found.best == "map" and found.loglik["ml"] == -np.inf
    assert "-inf" in str(found) and found.to_dict()["se"]["ml"] is None
    assert lk.cross_validate({"m": lk.fit(DATA, "real", "uniform")}).loglik["m"] == -np.inf


def test_an_outlier_beside_a_limit_keeps_its_finite_score():
    y = np.r_[stats.uniform.ppf((np.arange(30) + 0.5) / 30), 4.0]
    found = lk.cross_validate({"t": lk.fit(y, family="student_t")}, "loo")
    assert found.loglik["t"] == pytest.approx(
        looped(pd.DataFrame({"y": y}), "y", "student_t", np.arange(31)).sum()
    )


def test_a_model_without_a_maximum_in_some_fold_is_left_out():
    y = [1.0, 1.0, 1.0, 2.0]
    found = lk.cross_validate({name: lk.fit(y, family=name) for name in ("normal", "exponential")})
    assert found.names == ("exponential",) and "1 of the 4 folds" in found.left_out["normal"]


def test_what_cannot_be_split_is_refused_in_words(tmp_path):
    fit = lk.fit(DATA, "real ~ x")
    fit.save(tmp_path / "fit.json")
    for fits, how, words in [
        ([lk.fit(DATA, "real", lk.GARCH(1, 0))], {}, "do not split into independent parts"),
        ([lk.fit(DATA, "real ~ x + absorb(g)")], {}, "do not split into independent parts"),
        ([lk.maximize(lambda a: -a * a, {"a": 1.0})], {}, "`maximize`"),
        ([lk.load(tmp_path / "fit.json")], {}, "holds no rows"),
        ([lk.fit(DATA, "count ~ x", "quasi_poisson")], {}, "no likelihood"),
        ([lk.fit_groups(DATA, "real", by="g")], {}, "fit by group"),
        ([fit, lk.fit(DATA[1:], "real ~ x")], {}, "same rows"),
        ([fit], {"by": np.zeros(60)}, "one group"),
        ([fit], {"by": "nothing"}, "no column `nothing`"),
        ([fit], {"folds": 1}, "`folds` must be"),
        ([lk.fit(np.arange(200_000.0))], {"folds": "loo"}, "fewer folds"),
        ([], {}, "no fit"),
    ]:
        with pytest.raises(lk.LikelyError, match=words):
            lk.cross_validate(fits, **how)


def test_a_rare_level_beside_aliased_columns_is_resampled_as_without_them():
    data = DATA.assign(g=np.where(DATA.index < 2, "rare", DATA.g), twice=2 * DATA.x)
    plain, aliased = (
        lk.fit(data, formula).bootstrap(100, method="rows", rng=0).draws["g[T.rare]"]
        for formula in ("real ~ g + x", "real ~ g + x + twice")
    )
    assert np.isnan(plain).any() and aliased == pytest.approx(plain, nan_ok=True)
