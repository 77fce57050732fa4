"""Quadrature and Laplace's method, against grids and dense algebra."""

import numpy as np
import pandas as pd
import pytest
from mixed import brute
from mixed.brute import GRID, by_group, over_grid
from scipy import special, stats
from support import public, quiet_fit, values

import likely as lk
from likely.models.mixed import marginal

DF = brute.table(groups=9, rows=6)
X, G, COUNT = DF.x.to_numpy(), DF.g.to_numpy(), DF["count"].to_numpy()
ONE, LINE = ("Intercept",), ("Intercept", "x")
FIRST, SECOND = GRID[:, None, None], GRID[:, None]
_RNG = np.random.default_rng(4)
LIFE = np.exp(DF.eta.to_numpy()) * _RNG.weibull(2, len(DF))
GRADE = np.digitize(2 * DF.eta + _RNG.logistic(size=len(DF)), [-1, 1])
DF = DF.assign(life=LIFE, time=np.minimum(LIFE, 2), grade=GRADE, won=GRADE > 0)


@lk.family(support="positive", scale="positive")
def Rayleigh(y, scale):
    return np.log(y) - 2 * np.log(scale) - 0.5 * (y / scale) ** 2


def _censored(eta, v):
    life = stats.weibull_min(v["shape"], scale=np.exp(eta))
    return np.where(LIFE < 2, life.logpdf(LIFE), life.logsf(2))


def _ordinal(eta, v):
    cuts = np.array([-np.inf, v["cut[0]"], v["cut[1]"], np.inf])
    return np.log(special.expit(cuts[GRADE + 1] - eta) - special.expit(cuts[GRADE] - eta))


FAMILIES = {
    "poisson": ("count", "poisson", lambda eta, v: stats.poisson.logpmf(COUNT, np.exp(eta))),
    "bernoulli": ("won", "bernoulli", lambda eta, v: special.log_expit(np.where(GRADE > 0, eta, -eta))),
    "censored": ("surv(time, time < 2)", "weibull", _censored),
    "ordinal": ("grade", "ordinal", _ordinal),
    "own": ("life", Rayleigh, lambda eta, v: stats.rayleigh.logpdf(LIFE, scale=np.exp(eta))),
}


def line(v):
    return v.get("Intercept", 0.0) + v["x"] * X


def check_maximum(fit, loglik, tolerance):
    """The value, and that no parameter's slope is worth more than a thousandth of its error."""
    at = dict(fit.params)
    assert fit.usable and fit.loglik == pytest.approx(loglik(at), abs=tolerance)
    for name in (name for name, error in fit.se.items() if error > 0):
        step = 0.002 * fit.se[name]
        assert loglik(at | {name: at[name] + step}) == pytest.approx(
            loglik(at | {name: at[name] - step}), abs=1e-5
        )


@pytest.mark.parametrize("name", FAMILIES)
def test_slopes_are_integrated_accurately(name):
    response, family, density = FAMILIES[name]

    def loglik(v):
        first, second = (brute.design(DF, LINE) @ brute.factor(v, "g", LINE)).T
        with np.errstate(all="ignore"):
            rows = np.nan_to_num(density(line(v) + first * FIRST + second * SECOND, v), nan=-1e9, neginf=-1e9)
        return over_grid(over_grid(by_group(rows, G))).sum()

    check_maximum(quiet_fit(DF, f"{response} ~ x + (x | g)", family), loglik, 1e-4)


@pytest.mark.parametrize("name", ["poisson", "bernoulli"])
def test_nested_groupings_are_integrated_accurately(name):
    response, family, density = FAMILIES[name]

    def loglik(v):
        rows = density(line(v) + v["sd(top:g)"] * FIRST + v["sd(top)"] * SECOND, v)
        return over_grid(by_group(over_grid(by_group(rows, G)), np.arange(9) // 3)).sum()

    check_maximum(quiet_fit(DF, f"{response} ~ x + (1 | top/g)", family), loglik, 1e-4)


def test_effects_in_two_parameters_are_independent():
    rng, g = np.random.default_rng(0), np.arange(200) // 10
    kept = rng.random(200) > special.expit(rng.normal(-0.5, 1.3, 20)[g])
    y = kept * rng.poisson(np.exp(rng.normal(1.2, 0.5, 20)[g]))

    def loglik(v):
        zero = special.expit(v["zero.Intercept"] + v["zero.sd(g)"] * FIRST)
        counts = stats.poisson.pmf(y, np.exp(v["Intercept"] + v["sd(g)"] * SECOND))
        return over_grid(over_grid(by_group(np.log(zero * (y == 0) + (1 - zero) * counts), g))).sum()

    check_maximum(
        lk.fit({"y": y, "g": g}, "y ~ (1 | g)", lk.ZeroInflated("poisson", zero="~ (1 | g)")), loglik, 1e-4
    )


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("terms", [{"g": LINE, "top": ONE}, {"g": ONE, "h": LINE}], ids=["nested", "crossed"])
def test_laplaces_method_has_the_observed_curvature(name, terms):
    response, family, density = FAMILIES[name]
    random = " + ".join(f"({'x' if own == LINE else 1} | {grouping})" for grouping, own in terms.items())
    fit = quiet_fit(DF, f"{response} ~ x + {random}", family, quadrature=1)
    at = dict(fit.params)
    wanted = brute.laplace(lambda eta: density(eta, at), brute.loadings(DF, at, terms), line(at))
    assert fit.usable and fit.loglik == pytest.approx(wanted, abs=1e-5)


@pytest.mark.parametrize(
    ("terms", "quadrature"),
    [("(x | g)", None), ("(1 | top/g/h)", None), ("(x | top/g)", 1), ("(x | g) + (x | h)", None)],
)
@pytest.mark.parametrize(
    "family", [lk.Gamma(), lk.LogNormal(sigma="~ z + (1 | g)")], ids=["gamma", "in sigma"]
)
def test_derivatives_are_those_of_differences(family, terms, quadrature):
    if "sigma" in family.params and "g/h" in terms:
        terms = "(1 | top)"
    problem, solutions = quiet_fit(DF, f"life ~ x + {terms}", family, quadrature=quadrature).source.solved
    axes = solutions.point_factor[0].T
    axes = 0.5 * axes / np.abs(axes).max(axis=1, keepdims=True).clip(1)
    point, members = solutions.point + 0.1 * axes.sum(axis=0), np.zeros(len(axes), int)
    with np.errstate(all="ignore"):
        _, gradient, hessian = problem.objective(point, members[:1])
        ahead, behind = (problem.objective(point + side * 1e-2 * axes, members) for side in (1, -1))
    assert (ahead.value - behind.value) / 2e-2 == pytest.approx(axes @ gradient[0], abs=1e-3)
    assert (ahead.gradient - behind.gradient) @ axes.T / 2e-2 == pytest.approx(
        axes @ hessian[0] @ axes.T, abs=2e-3
    )


def test_cbpp_is_glmmtmbs():
    fit = lk.fit(
        public("lme4", "cbpp"), "incidence ~ C(period) + (1 | herd)", lk.Binomial(n="size"), quadrature=1
    )
    assert (fit.loglik, fit.params["sd(herd)"], fit.se["Intercept"]) == pytest.approx(
        (-92.02628, 0.64226, 0.23247), rel=1e-4
    )
    assert not fit.notes


def binary_pairs():
    rng, g = np.random.default_rng(1), np.arange(900) // 3
    y = rng.random(900) < special.expit(0.3 + 2.5 * rng.normal(size=300)[g])
    return pd.DataFrame({"y": y, "g": g, "h": np.arange(900) % 2})


def test_the_error_of_laplaces_method_is_measured():
    df, held = binary_pairs(), {"sd(h)": 1e-3}
    with pytest.warns(lk.FitWarning, match=r"Laplace's method.*`sd\(g\)` is too low by about") as caught:
        rough = lk.fit(df, "y ~ (1 | g) + (1 | h)", "bernoulli", fixed=held)
    stated = float(str(caught[0].message).split("about ")[1].split()[0])
    gap = lk.fit(df, "y ~ (1 | g)", "bernoulli").params["sd(g)"] - rough.params["sd(g)"]
    assert stated == pytest.approx(gap / rough.se["sd(g)"], rel=0.4)


def test_where_it_is_small_that_is_only_a_note(recwarn):
    fit = lk.fit(DF.assign(count=10 * COUNT + 20), "count ~ x + (1 | g) + (1 | h)", "poisson")
    assert not recwarn and "moves no estimate by more than about 0.01" in fit.notes[0]


def test_too_many_effects_for_quadrature_fall_back_on_laplace():
    rng, g = np.random.default_rng(0), np.arange(700) // 35
    df = {"f": np.arange(700) % 7, "g": g}
    df["y"] = rng.poisson(np.exp(2 + rng.normal(0, 0.5, (20, 7))[g, df["f"]]))
    fit = lk.fit(df, "y ~ (0 + C(f) || g)", "poisson")
    assert fit.loglik == pytest.approx(lk.fit(df, "y ~ (0 + C(f) || g)", "poisson", quadrature=1).loglik)
    assert "moves no estimate" in fit.notes[0]


@pytest.mark.parametrize("quadrature", [None, 1])
def test_parts_add_up_to_the_whole(quadrature, monkeypatch):
    whole = quiet_fit(DF, "count ~ x + (1 | top/g)", "poisson", quadrature=quadrature)
    monkeypatch.setattr(marginal, "_PART_ROWS", (15,) * 4)
    parts = quiet_fit(DF, "count ~ x + (1 | top/g)", "poisson", quadrature=quadrature)
    assert len(parts.source.solved[0].likelihood.engine.parts[0]) == 3
    assert values(parts.params) == pytest.approx(values(whole.params), rel=1e-4)
    with pytest.warns(lk.FitWarning, match="only 3 clusters"):
        assert values(parts.robust("top").se) == pytest.approx(
            values(whole.robust("top").se), rel=1e-3, nan_ok=True
        )


@pytest.mark.parametrize("terms", ["(1 | g)", "(1 | g) + (1 | h)"])
def test_huge_counts_are_a_normal_model_of_their_logs(terms):
    df = DF.assign(eta=np.sin(DF.g) + np.cos(DF.h) * ("h" in terms) + 0.3 * X)
    df["y"] = np.random.default_rng(0).poisson(1e6 * np.exp(df.eta))
    fit = lk.fit(df, f"y ~ x + {terms}", "poisson")
    logs = lk.fit(df.assign(error=df.y**-0.5), f"log(y) ~ x + {terms}", lk.Normal(sigma="error"), reml=False)
    assert fit.status == "converged"
    assert values(fit.params) == pytest.approx(values(logs.params), rel=1e-4)
    assert values(fit.se) == pytest.approx(values(logs.se), rel=5e-3)


def test_a_limit_of_the_family_is_reached_beside_the_effects():
    df = DF.assign(y=np.random.default_rng(0).binomial(12, special.expit(np.sin(G))))
    fit = quiet_fit(df, "y ~ (1 | g)", "negative_binomial")
    assert (fit.status, fit.params["size"]) == ("boundary", np.inf)
    assert fit.loglik == pytest.approx(quiet_fit(df, "y ~ (1 | g)", "poisson").loglik, abs=1e-6)


def test_tests_of_a_group_level_effect_hold_their_level_with_eight_groups():
    rng, site = np.random.default_rng(0), np.arange(48) // 6
    df = {"y": rng.poisson(np.exp(2 + 0.6 * stats.zscore(np.sin(site)))), "burnt": site % 2, "site": site}
    truth = lk.fit(df, "y ~ burnt + (1 | site)", "poisson")
    with pytest.warns(lk.FitWarning):
        calibrated, plain = (
            lk.study(truth, reps=600, rng=1, method=way) for way in ("calibrated", "profile")
        )
    assert 0.93 < calibrated.table["coverage"][0, 1] < 0.975
    assert plain.table["coverage"][0, 1] < 0.92
