import itertools
import math
import pickle
import warnings

import numpy as np
import pytest
import statsmodels.formula.api as smf
from scipy import optimize, stats

import likely as lk
from likely.selection import averaging

NEW = {"x": [0.0, 1.5], "u": [2.0, 4.0], "g": ["a", "c"]}


def akaike_weights(scores):
    relative = np.exp(-(np.array(scores) - min(scores)) / 2)
    return relative / relative.sum()


@pytest.mark.parametrize("criterion", ["aic", "bic"])
def test_criteria_match_statsmodels(table, fit, criterion):
    formulas = ["count ~ x", "count ~ x + u", "count ~ x + g", "count ~ u"]
    scores = [getattr(smf.poisson(f, table).fit(disp=False), criterion) for f in formulas]
    found = lk.compare({f: fit(f, "poisson") for f in formulas}, criterion)
    assert [found.scores[f] for f in formulas] == pytest.approx(scores)
    assert [found.weights[f] for f in formulas] == pytest.approx(akaike_weights(scores))
    assert found.evidence_ratio["count ~ u"] == pytest.approx(math.exp((scores[3] - min(scores)) / 2))
    assert found.importance["x"] == pytest.approx(akaike_weights(scores)[:3].sum())
    kept = [found.weights[name] for name in found.confidence_set(0.9)]
    assert sum(kept[:-1]) < 0.9 <= sum(kept)


def test_qaicc(table, fit):
    peer = smf.poisson("count ~ x + u", table).fit(disp=False)
    c_hat = (peer.resid_pearson**2).sum() / peer.df_resid
    fits = {"small": fit("count ~ x", "poisson"), "large": fit("count ~ x + u", "poisson")}
    found = lk.compare(fits, "qaicc")
    assert found.c_hat == pytest.approx(c_hat) and c_hat > 1
    assert found.scores["large"] == pytest.approx(-2 * peer.llf / c_hat + 8 + 40 / 195)
    assert lk.subsets(table, "count ~ x + u", "poisson", "qaicc").scores["x"] == pytest.approx(
        found.scores["small"]
    )
    assert lk.compare(fits, "qaicc", c_hat=0.5).scores["large"] == pytest.approx(fits["large"].aicc)
    with pytest.raises(lk.LikelyError, match="only counts"):
        lk.compare([fit("z"), fit("z ~ x")], "qaicc")


def test_invalid_comparisons_name_their_cause(table, fit):
    gaps = table.assign(x=table.x.where(table.index != 3), u=table.u.where(table.index != 4))
    with pytest.warns(lk.FitWarning):
        without_3, without_4 = lk.fit(gaps, "z ~ x"), lk.fit(gaps, "z ~ u")
    pairs = {
        "199": (fit("z"), without_3),
        "different rows": (without_3, without_4),
        "Jacobian": (fit("time"), fit("log(time)")),
        "different data": (fit("z"), lk.fit(table.assign(z=table.z + 1), "z")),
        "different weights": (fit("z"), fit("z", weights="u", weighting="frequency")),
        "density": (fit("count"), fit("count", "poisson")),
        "priors": (fit("z"), fit("z", priors={"mu": lk.Normal(mu=0, sigma=1)})),
        "not a fit": (fit("z"), 3.0),
    }
    for cause, (first, second) in pairs.items():
        for method in (lk.compare, lk.choose, lambda fits: lk.lrt(*fits.values())):
            with pytest.raises(lk.LikelyError, match=cause):
                method({"a": first, "b": second})


def test_fits_without_a_maximum_are_left_out():
    with pytest.warns(lk.FitWarning):
        fits = {name: lk.fit([2.0] * 6, family=name) for name in ("normal", "exponential")}
    found = lk.compare(fits)
    assert dict(found.weights) == {"exponential": 1.0} and "unbounded" in found.left_out["normal"]
    with pytest.raises(lk.LikelyError, match="unbounded"):
        lk.compare({"normal": fits["normal"]})


def test_too_few_observations_for_aicc():
    fits = {name: lk.fit([1.0, 2.0, 4.0], family=name) for name in ("gamma", "weibull", "exponential")}
    assert lk.compare(fits).weights["exponential"] == 1
    del fits["exponential"]
    with pytest.raises(lk.LikelyError, match="infinite for every model"):
        lk.compare(fits)


def test_functions_need_a_number_of_observations():
    fits = {"f": lk.maximize(lambda a: -((a - 1) ** 2), {"a": 0})}
    with pytest.raises(lk.LikelyError, match="nobs"):
        lk.compare(fits)
    assert lk.compare(fits, nobs=10).scores["f"] == pytest.approx(2.5)


def test_averaged_coefficients(fit):
    fits = {"none": fit("rate"), "gx": fit("rate ~ g:x"), "xg": fit("rate ~ x:g + h"), "u": fit("rate ~ u")}
    found = lk.compare(fits)
    w, average = np.array([found.weights[name] for name in fits]), found.average()
    intercepts = [fits["none"].params["mu"], *(f.params["Intercept"] for f in list(fits.values())[1:])]
    assert average.params["Intercept"] == pytest.approx(w @ intercepts)
    (name,) = (name for name in average.params if "g[b]" in name)
    b, se = (
        np.array([0, getattr(fits["gx"], a)["g[b]:x"], getattr(fits["xg"], a)["x:g[b]"], 0])
        for a in ("params", "se")
    )
    assert average.params[name] == pytest.approx(w @ b)
    assert average.se[name] == pytest.approx(math.sqrt(w @ (se**2 + (b - w @ b) ** 2)))
    assert average.conditional[name] == pytest.approx(w @ b / w[1:3].sum())
    assert average.confint()[name] == pytest.approx(stats.norm.interval(0.95, w @ b, average.se[name]))


def test_unlike_parameters_are_not_averaged(fit):
    links = lk.compare([fit("yes ~ x", "bernoulli", link=link) for link in ("logit", "probit")]).average()
    shapes = lk.compare([fit("time", "gamma"), fit("time", "weibull")]).average()
    for average, name in ((links, "x"), (shapes, "shape")):
        assert "different things" in average.refused[name]
        with pytest.raises(lk.LikelyError, match="Average predictions instead"):
            average.params[name]
    counts = lk.compare([fit("count ~ x", "poisson"), fit("count ~ x", "negative_binomial")]).average()
    assert counts.names == ("Intercept", "x") and list(counts.refused) == ["size"]


def test_averaged_predictions(fit):
    fits = {name: fit("time ~ x", name) for name in ("gamma", "weibull", "exponential")}
    found = lk.compare(fits)
    w, average = np.array([found.weights[name] for name in fits]), found.average()
    own = [one.quantile(0.9, NEW) for one in fits.values()]
    values, errors = np.array([q.value for q in own]), np.array([q.se for q in own])
    quantile = average.quantile(0.9, NEW)
    assert quantile.value == pytest.approx(w @ values)
    assert quantile.se == pytest.approx(np.sqrt(w @ (errors**2 + (values - w @ values) ** 2)))

    def below(end):
        return w @ stats.norm.cdf(np.log(end), np.log(values[:, 1]), errors[:, 1] / values[:, 1])

    ends = [optimize.brentq(lambda end, p=p: below(end) - p, 0.1, 100) for p in (0.025, 0.975)]
    assert [end[1] for end in quantile.confint()] == pytest.approx(ends)
    assert average.predict(NEW).cdf(1.0) == pytest.approx(
        w @ [f.predict(NEW).cdf(1.0) for f in fits.values()]
    )


@pytest.mark.parametrize(
    "formula, family, count",
    [
        ("count ~ x * g + u + offset(log(u))", "negative_binomial", 10),
        ("z ~ 0 + g * h + x", "normal", 10),
        ("z ~ g:h + x:g + x:h", "normal", 8),
        ("z ~ bs(x, df=4) + {u + x} + C(g, contr.sum)", lk.Normal(sigma="~ h"), 16),
        ("z ~ x + u + (1 | site)", "normal", 4),
        ("g ~ x + h", "categorical", 4),
    ],
)
def test_subsets_equal_separate_fits(table, formula, family, count):
    found = lk.subsets(table, formula, family)
    assert len(found.names) == count
    separate = lk.compare({name: found.fits[name] for name in found.names})
    assert dict(found.scores) == pytest.approx(dict(separate.scores), abs=1e-6)
    assert dict(found.average().params) == pytest.approx(dict(separate.average().params), abs=1e-5)


def test_subsets_match_statsmodels_on_one_set_of_rows(table):
    gaps = table.assign(u=table.u.where(table.index % 9 > 0))
    complete = gaps.dropna()
    with pytest.warns(lk.FitWarning, match="missing"):
        found = lk.subsets(gaps, "yes ~ x + u + g", "bernoulli", "aic")
    gaps["x"] = 0.0
    for name in found.names:
        peer = smf.logit(f"yes ~ {name}", complete).fit(disp=False)
        assert found.scores[name] == pytest.approx(peer.aic) == found.fits[name].aic
    assert pickle.loads(pickle.dumps(found)).fits["x"].nobs == len(complete)


def test_predictions_of_subsets(table, monkeypatch):
    found = lk.subsets(table, "count ~ x + u + g + h + z + rate + share", "poisson")
    few = lk.subsets(table, "count ~ x + u + g", "poisson")
    mean, same = few.average().mean(NEW), lk.compare(dict(few.fits)).average().mean(NEW)
    assert np.r_[mean.value, mean.se, *mean.confint()] == pytest.approx(
        np.r_[same.value, same.se, *same.confint()]
    )
    assert few.average().predict(NEW).mean() == pytest.approx(mean.value)
    exact = found.average().mean(table[:3])
    monkeypatch.setattr(averaging, "MAX_MEMBERS", 40)
    assert np.all(np.abs(found.average().mean(table[:3]).value - exact.value) < 0.1 * exact.se)


def test_keep_and_max_terms(table):
    found = lk.subsets(table, "z ~ x * g + u + h", keep="g:x", max_terms=4)
    assert set(found.names) == {"x + g + x:g", "x + g + u + x:g", "x + g + h + x:g"}
    with pytest.raises(lk.LikelyError, match="no term"):
        lk.subsets(table, "z ~ x + u", keep=["w"])


def test_wide_formulas():
    rng = np.random.default_rng(2)
    data = {name: rng.normal(size=30) for name in ["y", *(f"v{j}" for j in range(40))]}
    with pytest.raises(lk.LikelyError, match=r"`max_terms`.*`keep`"):
        lk.subsets(data, "y ~ .")
    found = lk.subsets(data, "y ~ .", max_terms=2)
    assert len(found.names) == 1 + 40 + 780
    for pair in itertools.islice(itertools.combinations(list(data)[1:], 2), 0, None, 37):
        squares = np.linalg.lstsq(np.c_[np.ones(30), data[pair[0]], data[pair[1]]], data["y"])[1][0]
        aic = 30 * np.log(2 * np.pi * np.e * squares / 30) + 8
        assert found.scores[" + ".join(pair)] == pytest.approx(aic + 40 / 25)


@pytest.mark.parametrize(
    "name, truth, absent",
    [
        ("lognormal", stats.lognorm(0.8), "beta"),
        ("beta", stats.beta(0.7, 2), "poisson"),
        ("gumbel", stats.gumbel_r(), "gamma"),
        ("negativebinomial", stats.nbinom(0.8, 0.2), "normal"),
    ],
)
def test_rank_finds_the_family(name, truth, absent):
    with warnings.catch_warnings(action="error"):
        found = lk.rank(truth.rvs(1500, random_state=3), criterion="bic")
    assert found.best == name and absent in found.left_out
    assert found.gof.adequate


def test_rank_shows_that_the_best_of_a_bad_lot_is_bad():
    rng = np.random.default_rng(4)
    two_humps = np.sort(np.r_[rng.normal(-3, 1, 4000), rng.normal(3, 1, 4000)])
    found = lk.rank(two_humps, families=["normal", lk.Logistic()])
    assert set(found.names) == {"normal", "logistic"}
    assert not found.gof.adequate and found.gof.rows == 5000


def test_rank_takes_censoring_terms_and_weights(table, fit):
    found = lk.rank(table, "surv(stop, seen) ~ x", ["weibull", "log_normal", "poisson"], weights="wins")
    assert found.scores["weibull"] == pytest.approx(
        fit("surv(stop, seen) ~ x", "weibull", weights="wins").aicc
    )
    assert "whole numbers" in found.left_out["poisson"]
    with pytest.raises(lk.LikelyError, match="no column"):
        lk.rank(table, "height")


@pytest.mark.parametrize("t", [float("nan"), "high"])
def test_an_average_checks_its_threshold_as_a_fit_does(t):
    average = lk.rank(lk.example("portpirie"), "sea_level", ["gev", "gumbel"]).average()
    with pytest.raises(lk.LikelyError, match="must be a number"):
        average.survival(t)
