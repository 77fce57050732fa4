"""Whole numbers may be rounded measurements, and tests of fit treat a cell as the stretch that it is."""

from itertools import pairwise

import numpy as np
import pytest
from scipy import integrate, optimize, stats

import likely as lk


def rounded(truth, size, seed=0):
    return np.round(truth.rvs(size, random_state=seed))


@pytest.mark.parametrize(
    ("name", "truth"),
    [
        ("lognormal", stats.lognorm(2.5, scale=3000)),
        ("lognormal", stats.lognorm(1, scale=5e8)),
        ("weibull", stats.weibull_min(3, scale=9)),
        ("pareto", stats.pareto(1.5, scale=1e7)),
        ("uniform", stats.uniform(9.5, 50)),
    ],
)
def test_rank_finds_the_family_of_rounded_measurements(name, truth):
    found = lk.rank(rounded(truth, 800), criterion="bic")
    assert found.best == name
    assert "negativebinomial" in found.names
    assert found.gof.adequate
    assert found.average().quantile(0.9).value == pytest.approx(truth.ppf(0.9), rel=0.2)


@pytest.mark.parametrize("scale", [3, 40, 1e6])
def test_a_continuous_family_competes_with_the_chance_of_each_cell(scale):
    y = rounded(stats.gamma(2, scale=scale), 300)

    def cost(logs):
        shape, scale = np.exp(logs)
        return -np.log(np.diff(stats.gamma.cdf([y - 0.5, y + 0.5], shape, scale=scale), axis=0)).sum()

    best = optimize.minimize(cost, np.log([2, scale]), method="Nelder-Mead")
    found = lk.rank(y, families=["poisson", "gamma"], criterion="aic")
    assert found.scores["gamma"] == pytest.approx(2 * best.fun + 4, abs=4e-3)
    assert found.scores["poisson"] == pytest.approx(2 - 2 * stats.poisson.logpmf(y, y.mean()).sum())
    assert lk.rank(y + 1, families=["normal", "gamma"]).scores["normal"] == pytest.approx(lk.fit(y).aicc)


def test_rounded_measurements_take_terms_weights_and_plots():
    rng = np.random.default_rng(0)
    x, w = rng.normal(size=200), rng.integers(1, 4, 200)
    data = {"x": x, "life (h)": np.round(np.exp(3 + 0.5 * x) * rng.weibull(4, 200)), "w": w}
    families = ["negative_binomial", "weibull", "laplace"]
    for formula in ("`life (h)` ~ x", "`life (h)`"):
        weighted = lk.rank(data, formula, families, weights="w")
        repeated = lk.rank({name: np.repeat(v, w) for name, v in data.items()}, formula, families)
        assert dict(weighted.scores) == pytest.approx(dict(repeated.scores))
        assert weighted.fits["laplace"].k == weighted.fits["weibull"].k
        assert weighted.plot("density").get_xlabel() == "life (h)"
    assert lk.rank(data, "`life (h)` ~ x", families).fits["weibull"].params["x"] == pytest.approx(
        0.5, abs=0.05
    )


def test_counts_and_measurements_are_averaged_where_they_mix():
    y = rounded(stats.gamma(3, scale=30), 200)
    found = lk.rank(y, families=["negative_binomial", "gamma", "weibull"])
    assert 0.05 < found.weights["negative_binomial"] < 0.5
    average = found.average()
    assert average.mean().value == pytest.approx(
        sum(w * found.fits[n].mean().value for n, w in found.weights.items())
    )
    assert not average.predict().support.discrete
    assert np.isfinite(average.quantile(0.1).confint()).all()


def test_the_call_that_repeats_a_ranking_is_of_the_users_own_table():
    data = {"hours": rounded(stats.weibull_min(4, scale=9), 300)}
    found = lk.rank(data, "hours", ["poisson", "weibull"])
    again = eval(found._view().call(), {"lk": lk, "data": data})
    assert (found.best, again.scores) == ("weibull", found.scores)


def test_many_zeros_are_counts():
    assert set(lk.rank(lk.example("articles"), "articles").names) == {
        "poisson", "negativebinomial", "compoisson", "geometric", "zeroinflated(poisson)",
        "zeroinflated(negativebinomial)",
    }  # fmt: skip


HOURS = [4, 10, 14, 18, 22, 26, 30, 34, 38, 42, 46]
# survival::turbine. A binomial fit with the cloglog link on log hours has deviance 9.83 on 9 df: p = 0.36.
SEEN, CRACKED = np.array([[39, 53, 33, 73, 30, 39, 42, 13, 34, 40, 36], [0, 4, 2, 7, 5, 9, 9, 6, 22, 21, 21]])


def inspected(cracked):
    data = {"lo": [0] * 11 + HOURS, "hi": HOURS + [np.inf] * 11, "n": np.r_[cracked, SEEN - cracked]}
    return lk.fit(data, "interval(lo, hi)", "weibull", weights="n")


@pytest.mark.parametrize("kind", ["inspections", "counts", "censored", "zeros", "cells"])
def test_the_statistics_of_fit_do_not_depend_on_the_seed(kind):
    rng = np.random.default_rng(0)
    t = rng.gamma(2, 2, 100)
    fit = {
        "inspections": lambda: inspected(CRACKED),
        "counts": lambda: lk.fit(rng.poisson(0.7, 100), family="poisson"),
        "censored": lambda: lk.fit({"t": np.minimum(t, 3), "e": t < 3}, "surv(t, e)", "weibull"),
        "zeros": lambda: lk.fit(t * (rng.random(100) < 0.4), family=lk.Hurdle("gamma")),
        "cells": lambda: lk.fit({"y": np.ceil(t)}, "interval(y - 1, y)", "weibull"),
    }[kind]()
    first, *others = (fit.gof(199, rng=seed) for seed in range(4))
    for other in others:
        assert other.statistic == first.statistic
        assert dict(other.pvalue) == pytest.approx(dict(first.pvalue), abs=0.2)


def test_inspections_are_simulated_at_their_own_times():
    assert inspected(CRACKED).gof(199, rng=0).pvalue["anderson_darling"] > 0.1
    assert not inspected(np.r_[12, 16, 10, 22, 9, 12, 13, 4, 11, 38, 36]).gof(199, rng=0).adequate
    fit = inspected(CRACKED)
    assert fit.bootstrap(300, method="parametric", rng=0).se["shape"] == pytest.approx(
        fit.se["shape"], rel=0.15
    )


def test_the_statistics_of_counts_are_those_of_the_mean_distribution():
    y = np.random.default_rng(0).negative_binomial(4, 0.5, 150)
    low, high = stats.poisson.cdf([y - 1, y], y.mean())

    def gap(u):
        return np.clip((u - low) / (high - low), 0, 1).mean() - u

    breaks = np.unique(np.r_[0, low, high, 1])
    pieces = (integrate.quad(lambda u: gap(u) ** 2 / (u - u * u), *ends)[0] for ends in pairwise(breaks))
    found = lk.fit(y, family="poisson").gof(9, rng=0)
    assert found.statistic["anderson_darling"] == pytest.approx(150 * sum(pieces), rel=2e-3)
    assert found.statistic["kolmogorov_smirnov"] == pytest.approx(max(abs(gap(u)) for u in breaks), rel=0.02)


def test_a_model_that_cannot_misfit_passes():
    assert set(lk.fit([1, 0, 0, 1, 0] * 9, family="bernoulli").gof(99, rng=0).pvalue.values()) == {1}
