"""Absorbed factors, against the same factors as plain terms."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import special
from support import quiet_fit, values

import likely as lk
from likely.models.absorbed.factors import Factors

RNG = np.random.default_rng(9)
N = 420
PANEL = pd.DataFrame(
    {
        "firm": RNG.integers(20, size=N),
        "year": RNG.integers(2001, 2008, N),
        "area": RNG.choice(list("pqrs"), N),
        "g": RNG.choice(["a", "b", "c"], N),
        "z": RNG.normal(size=N),
        "w": RNG.integers(1, 4, N),
    }
)
PANEL["x"] = RNG.normal(PANEL.firm / 10)
ETA = (
    0.4 * PANEL.x
    + 0.3 * (PANEL.g == "b")
    + RNG.normal(0, 0.5, 20)[PANEL.firm]
    + (PANEL.year - 2004) / 8
    - 0.4
)
PANEL["y"], PANEL["life"] = RNG.normal(ETA), np.exp(ETA) * RNG.weibull(1.5, N)
PANEL["count"], PANEL["yes"] = RNG.poisson(3 * PANEL.life), 1 * (RNG.random(N) < special.expit(ETA))

MODELS = {
    "normal": ("y", "normal", {}),
    "weighted": ("y", "normal", {"weights": "w", "weighting": "precision"}),
    "spread": ("y", lk.Normal(sigma="~ z"), {}),
    "student": ("y", lk.StudentT(nu=4), {}),
    "poisson": ("count", "poisson", {"weights": "w"}),
    "quasi": ("life", "quasi_poisson", {}),
    "negative_binomial": ("count", "negative_binomial", {}),
    "zeros": ("count", lk.ZeroInflated("poisson"), {}),
    "probit": ("yes", "bernoulli", {"link": "probit"}),
    "censored": ("surv(minimum(life, 2), life < 2)", "weibull", {}),
}


def both(name, factors=("firm", "year"), table=PANEL, terms="x + g"):
    response, family, options = MODELS[name]
    return [
        quiet_fit(
            table,
            " + ".join([f"{response} ~ {terms}", *(f"{kind}({f})" for f in factors)]),
            family,
            **options,
        )
        for kind in ("absorb", "C")
    ]


def assert_alike(absorbed, plain, rel=1e-6):
    assert (absorbed.k, absorbed.nobs) == (plain.k, plain.nobs)
    assert absorbed.loglik == pytest.approx(plain.loglik, abs=1e-6, nan_ok=True)
    for name in absorbed.params:
        assert (absorbed.params[name], absorbed.se[name]) == pytest.approx(
            (plain.params[name], plain.se[name]), rel
        )


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("factors", [("firm",), ("firm", "year"), ("year", "firm", "area")])
def test_estimates_and_errors_are_those_of_dummies(name, factors):
    absorbed, plain = both(name, factors)
    assert absorbed.status == "converged"
    assert_alike(absorbed, plain, 1e-5)


@pytest.mark.parametrize("name", ["normal", "poisson", "censored", "quasi"])
def test_intervals_and_tests_are_those_of_dummies(name):
    absorbed, plain = both(name)
    method, test = (None, None) if name in ("normal", "quasi") else ("profile", "chi2")
    assert absorbed.confint()["x"] == pytest.approx(plain.confint(method=method)["x"], rel=1e-5)
    assert absorbed.anova().pvalue["g"] == pytest.approx(plain.anova(method=test).pvalue["g"], rel=1e-4)


@pytest.mark.parametrize("name", ["normal", "poisson", "probit"])
def test_predictions_have_the_errors_of_the_effects(name):
    absorbed, plain = both(name, ["firm"])
    new = PANEL[:9].assign(x=3.0)
    for ask in (lambda fit: fit.mean(), lambda fit: fit.mean(new)):
        np.testing.assert_allclose(ask(absorbed).value, ask(plain).value, rtol=1e-6)
        np.testing.assert_allclose(ask(absorbed).se, ask(plain).se, rtol=1e-4)
    for ask in (
        lambda fit: fit.means("g"),
        lambda fit: fit.slopes(["x", "g"]),
        lambda fit: fit.means("g").pairs(),
    ):
        np.testing.assert_allclose(ask(absorbed).value, ask(plain).value, rtol=1e-6)
        np.testing.assert_allclose(ask(absorbed).se, ask(plain).se, rtol=0.02)
    effects = absorbed.effects("firm").value
    assert effects[7] - effects[0] == pytest.approx(plain.params["C(firm)[T.7]"], rel=1e-6)


@pytest.mark.parametrize("name", ["normal", "poisson"])
def test_robust_errors_are_those_of_dummies(name):
    absorbed, plain = both(name, ["firm"])
    for cluster, kind in [(None, "HC0"), (None, "HC1"), ("firm", "CR1"), ("firm", "CR2")]:
        assert absorbed.robust(cluster, kind).se["x"] == pytest.approx(
            plain.robust(cluster, kind).se["x"], rel=1e-6
        )
    # These treat the leverages of the effects and of the slopes as if they multiplied.
    for cluster in (None, "year"):
        assert absorbed.robust(cluster).se["x"] == pytest.approx(plain.robust(cluster).se["x"], rel=0.05)


def test_robust_errors_of_two_periods_allow_for_the_effects():
    table = pd.DataFrame({"firm": np.arange(N) // 2, "x": PANEL.x, "y": PANEL.y})
    fit = lk.fit(table, "y ~ x + absorb(firm)")
    assert fit.robust().se["x"] == pytest.approx(fit.se["x"], rel=0.2)


@pytest.mark.parametrize("name", ["poisson", "probit", "negative_binomial", "censored"])
def test_a_level_that_is_fitted_exactly_spoils_nothing(name):
    lost = PANEL.firm == 3
    table = PANEL.assign(count=PANEL["count"] * ~lost, yes=PANEL.yes | lost, life=PANEL.life + 2 * lost)
    fit, without = both(name, table=table)[0], both(name, table=table[~lost])[0]
    assert fit.status == "converged" and "1 level of `firm`" in str(fit)
    assert (values(fit.params), values(fit.se)) == (
        pytest.approx(values(without.params)),
        pytest.approx(values(without.se), rel=1e-5),
    )
    assert abs(fit.effects("firm").value[3]) == np.inf and fit.k == without.k + 1
    assert fit.robust("firm", "CR0").se["x"] == pytest.approx(without.robust("firm", "CR0").se["x"], rel=1e-5)


def test_columns_that_the_effects_span_are_aliased():
    table = PANEL.assign(age=PANEL.year - PANEL.firm, stamp=1.7e9 + PANEL.x)
    fit = quiet_fit(table, "count ~ age + stamp + absorb(firm) + absorb(year)", "poisson")
    expected = lk.fit(table, "count ~ x + absorb(firm) + absorb(year)", "poisson")
    assert fit.status == "unidentified" and np.isnan(fit.se["age"]) and fit.k == expected.k
    assert (fit.params["stamp"], fit.se["stamp"]) == pytest.approx(
        (expected.params["x"], expected.se["x"]), rel=1e-5
    )
    np.testing.assert_allclose(fit.mean().value, expected.mean().value, rtol=1e-4)


@pytest.mark.parametrize("seed", range(6))
def test_the_rank_is_that_of_the_dummies(seed):
    rng = np.random.default_rng(seed)
    codes = [rng.integers(count, size=30) for count in (25, 12, 8, 4)[: 1 + seed % 4 + (seed < 3)]]
    codes[-1] = codes[0] // 7 if seed == 2 else codes[-1]
    present, dummies = rng.random(30) < 0.9, np.hstack([np.eye(25)[own] for own in codes])
    assert Factors(codes).rank(present) == np.linalg.matrix_rank(dummies[present])


def test_a_long_chain_of_movers_converges():
    firm = np.arange(600) // 2
    table = pd.DataFrame({"firm": firm, "worker": (np.arange(600) + 1) // 2, "x": RNG.normal(size=600)})
    table = pd.concat([table, table.assign(x=RNG.normal(size=600))]).assign(y=RNG.normal(size=1200))
    assert_alike(*both("normal", ["firm", "worker"], table, "x"))


def test_models_nest_by_what_they_absorb():
    pooled, firms, cells = (
        lk.fit(PANEL, f"y ~ x + {more}") for more in ("year", "year + absorb(firm)", "absorb(firm:year)")
    )
    plain = lk.fit(PANEL, "y ~ x + year + C(firm)")
    assert lk.lrt(pooled, firms).pvalue == pytest.approx(lk.lrt(pooled, plain).pvalue)
    assert lk.lrt(firms, cells).df == cells.k - firms.k
    with pytest.raises(lk.LikelyError, match="not nested"):
        lk.lrt(lk.fit(PANEL, "y ~ x + absorb(area)"), firms)


def test_the_rest_of_a_fit_works(tmp_path):
    fit = lk.fit(PANEL, "count ~ x + g + absorb(firm) + absorb(year)", "negative_binomial")
    assert values(fit.bootstrap(60, rng=0).se)[:3] == pytest.approx(values(fit.se)[:3], rel=0.35)
    assert fit.simulate(200, PANEL[:30], rng=0).mean() == pytest.approx(
        fit.mean(PANEL[:30]).value.mean(), rel=0.05
    )
    assert fit.residuals().std() == pytest.approx(1, abs=0.1)
    assert lk.subsets(PANEL, "y ~ x + z + absorb(firm)").fits["x"].loglik == pytest.approx(
        both("normal", ["firm"], terms="x")[0].loglik
    )
    groups = lk.fit_groups(PANEL, "y ~ x + absorb(firm)", by="area")
    alone = lk.fit(PANEL[PANEL.area == "q"], "y ~ x + absorb(firm)")
    assert_alike(groups["q"], alone)
    np.testing.assert_allclose(groups["q"].mean().value, alone.mean().value, atol=1e-7)
    fit.report(tmp_path / "page.html")
    assert "left out" not in (tmp_path / "page.html").read_text()
    assert fit.effects("year").plot(ax=Figure().add_subplot()).has_data()
    fit.save(tmp_path / "fit.json")
    np.testing.assert_allclose(lk.load(tmp_path / "fit.json").mean(PANEL).se, fit.mean().se)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: lk.fit(PANEL, "y ~ absorb(firm, year)"), "one factor"),
        (lambda: lk.fit(PANEL, "y ~ absorb(log(year))"), "name of a column"),
        (lambda: lk.fit(PANEL, "y ~ x:absorb(firm)"), "absorb"),
        (lambda: lk.fit(PANEL, "y ~ absorb(firm) + (1 | year)"), "not both"),
        (lambda: lk.fit(PANEL, "y ~ x", lk.Normal(sigma="~ absorb(firm)")), "no other parameter"),
        (lambda: lk.fit(PANEL, "g ~ absorb(firm)", "categorical"), "one number"),
        (lambda: lk.fit(PANEL, "y ~ absorb(firm)", "laplace"), "smooth"),
        (
            lambda: lk.fit(PANEL, "y ~ x + absorb(firm)").mean({"x": 0, "firm": 99}),
            "no fitted level of `firm`",
        ),
        (lambda: lk.fit(PANEL, "y ~ x + absorb(firm)").mean({"x": 0}), "no fitted level of `firm`"),
        (
            lambda: both("normal", table=PANEL[(PANEL.firm < 9) == (PANEL.year < 2004)])[0].mean(PANEL),
            "do not determine",
        ),
    ],
)
def test_what_cannot_be_absorbed_or_predicted_is_named(call, words):
    with pytest.raises(lk.LikelyError, match=words):
        call()
