"""Means, pairs, slopes, ratios and arithmetic, against direct calculations and peers."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import special, stats
from support import quiet_fit

import likely as lk

RNG = np.random.default_rng(21)
N = 90
TABLE = pd.DataFrame(
    {
        "g": RNG.choice(["a", "b", "c"], N, p=[0.5, 0.3, 0.2]),
        "h": RNG.choice(["lo", "hi"], N),
        "dose": RNG.choice([1, 2, 5], N),
        "x": RNG.normal(size=N),
        "z": RNG.lognormal(size=N),
        "n": RNG.integers(3, 12, N),
        "w": RNG.integers(1, 4, N),
    }
)
ETA = 0.5 * TABLE.x + 0.3 * np.log(TABLE.z) + 0.6 * (TABLE.g == "b")
TABLE["y"], TABLE["life"] = RNG.normal(ETA), np.exp(ETA) * RNG.weibull(1.5, N)
TABLE["count"] = RNG.poisson(np.exp(1 + ETA)) * (RNG.random(N) > special.expit(TABLE.x - 1))
TABLE["wins"], TABLE["yes"] = (
    RNG.binomial(TABLE.n, special.expit(ETA)),
    1 * (RNG.random(N) < special.expit(ETA)),
)

MODELS = {
    "normal": ("y ~ g * x + log(z)", "normal"),
    "spline": ("y ~ g + bs(x, df=4) + z", lk.StudentT(nu=5, sigma="~ h")),
    "zeros": ("count ~ g + x + offset(0.3 * log(z))", lk.ZeroInflated("poisson", zero="~ x + z")),
    "trials": ("wins ~ g + x + x:z", lk.BetaBinomial(n="n")),
    "censored": ("surv(life, life < 3) ~ g + x + z", lk.LogNormal(sigma="~ x")),
    "curve": ("life", lk.Gamma(mean="a * z**b * exp(c * x)")),
}


def made(name, table=TABLE, **options):
    start = {"a": 1, "b": 0.3, "c": 0.5} if name == "curve" else None
    return quiet_fit(table, *MODELS[name], start=start, **options)


def by_brute_force(fit, function):
    """The value and the delta method's error of a function of the mean of each row of a table."""

    def at(theta):
        return function(lambda table: fit.distributions(table, "").distribution(theta).mean())

    slopes = [(at(fit.theta + 1e-2 * step) - at(fit.theta - 1e-2 * step)) / 2e-2 for step in fit.cov_factor.T]
    return at(fit.theta), np.linalg.norm(slopes)


@pytest.mark.parametrize("name", [name for name in MODELS if name != "curve"])
def test_a_mean_is_the_average_of_the_rows_at_that_level(name):
    fit = made(name)
    found = fit.means("g", at={"z": 2.0})["b"]
    expected = by_brute_force(fit, lambda mean: mean(TABLE.assign(g="b", z=2.0)).mean())
    assert (found.value, found.se) == pytest.approx(expected, rel=1e-4)
    found = fit.slopes("g", by="h")["g[T.c]", "lo"]
    low = TABLE[TABLE.h == "lo"]
    expected = by_brute_force(fit, lambda mean: (mean(low.assign(g="c")) - mean(low.assign(g="a"))).mean())
    assert (found.value, found.se) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("column", ["x", "z"])
def test_a_slope_goes_through_every_parameter_and_transform(name, column):
    fit, own = made(name), TABLE[column]
    above, below = np.minimum(own + 1e-5, own.max()), np.maximum(own - 1e-5, own.min())

    def slope(mean):
        return np.mean(
            (mean(TABLE.assign(**{column: above})) - mean(TABLE.assign(**{column: below}))) / (above - below)
        )

    found = fit.slopes()[column]
    assert (found.value, found.se) == pytest.approx(by_brute_force(fit, slope), rel=2e-4)


def test_slopes_agree_with_statsmodels():
    peer = smf.probit("yes ~ x + z", TABLE).fit(disp=0).get_margeff()
    found = lk.fit(TABLE, "yes ~ x + z", "bernoulli", link="probit").slopes()
    np.testing.assert_allclose([found.value, found.se], [peer.margeff, peer.margeff_se], rtol=1e-5)


def test_a_grid_is_averaged_on_the_link_scale():
    fit = lk.fit(TABLE, "yes ~ g + C(dose) + log(z)", "bernoulli")
    v = fit.params
    eta = (
        v["Intercept"]
        + v["g[T.b]"]
        + (v["C(dose)[T.2]"] + v["C(dose)[T.5]"]) / 3
        + v["log(z)"] * np.log(TABLE.z.mean())
    )
    assert fit.means("g", over="grid")["b"].value == pytest.approx(special.expit(eta))
    odds = fit.means("dose", over="grid").pairs("odds_ratio", None)["5 / 1"]
    assert odds.confint() == pytest.approx(np.exp(fit.confint()["C(dose)[T.5]"]), rel=2e-3)
    assert odds.pvalue == pytest.approx(fit.pvalues["C(dose)[T.5]"], rel=2e-3)


def test_pairs_of_one_factor_are_tukeys_and_dunnetts():
    groups, means = [TABLE.y[TABLE.g == level] for level in "abc"], lk.fit(TABLE, "y ~ g").means("g")
    tukey, pairs, later = stats.tukey_hsd(*groups), means.pairs(), ([1, 2, 2], [0, 0, 1])
    assert pairs.keys == ("b - a", "c - a", "c - b")
    # Tukey and Kramer's are a little conservative for groups of unequal size.
    assert pairs.pvalue == pytest.approx(tukey.pvalue[later], rel=0.03)
    assert pairs["c - b"].confint()[1] == pytest.approx(tukey.confidence_interval().high[2, 1], abs=3e-3)
    dunnett = stats.dunnett(groups[0], groups[2], control=groups[1], rng=0)
    assert means.pairs(against="b").pvalue == pytest.approx(dunnett.pvalue, abs=1e-3)
    upper = stats.dunnett(
        groups[0], groups[2], control=groups[1], alternative="less", rng=0
    ).confidence_interval()
    assert means.pairs(against="b").confint(side="upper")[1] == pytest.approx(upper.high, abs=3e-3)


def test_holms_p_values_stay_adjusted_when_picked_or_scaled():
    from statsmodels.stats.multitest import multipletests

    means = lk.fit(TABLE, "y ~ g * h").means(["g", "h"])
    holm = means.pairs(adjust="holm", by="h")
    expected = multipletests(means.pairs(adjust=None, by="h").pvalue, method="holm")[1]
    assert holm.pvalue == pytest.approx(expected)
    assert (100 * holm[1:4][1]).pvalue == pytest.approx(expected[2])
    assert (holm["b - a", "hi"] - 1).confint() == pytest.approx(np.array(holm.confint())[:, 0] - 1)


def test_simultaneous_intervals_cover_together():
    g, rng = np.repeat(list("abcd"), [2, 3, 9, 6]), np.random.default_rng(0)
    x = rng.normal(size=20) + (g == "a")
    first = lk.fit({"y": rng.normal(size=20), "g": g, "x": x}, "y ~ g + x").means("g").pairs()
    multiple = np.ptp(first.confint(), axis=0)[0] / 2 / first.se[0]
    design = np.c_[g[:, None] == np.array(list("abcd")), x]
    contrasts = np.array([np.eye(5)[j] - np.eye(5)[i] for i in range(4) for j in range(i + 1, 4)])
    noise = rng.normal(size=(20, 100_000))
    estimates, squares = np.linalg.lstsq(design, noise)[:2]
    errors = np.sqrt(
        np.diag(contrasts @ np.linalg.inv(design.T @ design) @ contrasts.T)[:, None] * squares / 15
    )
    covered = (np.abs(contrasts @ estimates) < multiple * errors).all(axis=0)
    assert covered.mean() == pytest.approx(0.95, abs=0.003)


def test_arithmetic_is_the_same_function_of_the_parameters():
    fit = lk.fit(TABLE, "life ~ g", "gamma")
    means = fit.means("g")
    found, expected = (
        2 - (means["a"] + means[1]) / means["c"],
        fit.derive("2 - (1 + exp(g[T.b])) / exp(g[T.c])"),
    )
    assert (found.value, found.se) == pytest.approx((expected.value, expected.se))
    assert found.confint() == pytest.approx(expected.confint(), rel=1e-4)
    rows = fit.quantile(0.5, {"g": ["b", "c"]}) / fit.quantile(0.5, {"g": "a"})
    assert rows.pvalue == pytest.approx([fit.pvalues["g[T.b]"], fit.pvalues["g[T.c]"]], rel=1e-3)
    assert (np.float64(2) * -means).value == pytest.approx(-2 * means.value)


def test_ratios_are_named_and_keep_their_coefficients_intervals():
    fit = lk.fit(TABLE, "surv(life, life < 3) ~ x + h", "weibull")
    times, hazards = fit.ratios(), fit.ratios("hazard")
    assert (times.name, times.keys) == ("Time ratio", ("x", "h[T.lo]"))
    assert times["x"].confint() == pytest.approx(np.exp(fit.confint()["x"]))
    assert times["x"].pvalue == pytest.approx(fit.pvalues["x"])
    both = fit.hazard(1.3, {"x": [0, 1], "h": "hi"})
    assert (hazards["x"].value, hazards["x"].se) == pytest.approx(
        ((both[1] / both[0]).value, (both[1] / both[0]).se)
    )
    life = stats.weibull_min(fit.params["shape"], scale=np.exp(fit.params["Intercept"]))
    assert both[0].value == pytest.approx(life.pdf(1.3) / life.sf(1.3))


@pytest.mark.parametrize(
    ("formula", "family", "link", "power"),
    [
        ("life ~ x", "exponential", None, -1),
        ("life ~ x", lk.Truncated("gompertz", lower=1e-3), None, 1),
        ("yes ~ x", "bernoulli", "cloglog", 1),
    ],
)
def test_proportional_hazards_are_found_in_any_family(formula, family, link, power):
    fit = quiet_fit(TABLE, formula, family, link=link)
    assert fit.ratios("hazard")["x"].value == pytest.approx(np.exp(power * fit.params["x"]))


def test_frequencies_count_as_rows():
    short, long = made("zeros", weights="w"), made("zeros", TABLE.loc[TABLE.index.repeat(TABLE.w)])
    for ask in (lambda fit: fit.slopes(), lambda fit: fit.means("g", over="grid")):
        np.testing.assert_allclose(ask(short).value, ask(long).value, rtol=1e-5)


def test_a_category_has_the_chance_of_each_level():
    found = lk.fit(TABLE, "g ~ h", "categorical").means("h")
    assert found["lo", "b"].value == pytest.approx((TABLE.g[TABLE.h == "lo"] == "b").mean())
    assert found.pairs().keys == (("lo - hi", "a"), ("lo - hi", "b"), ("lo - hi", "c"))


def test_what_an_empty_cell_leaves_open_is_blank():
    fit = quiet_fit(TABLE[(TABLE.g != "c") | (TABLE.h != "lo")], "y ~ g * h")
    pairs = fit.means("g").pairs()
    assert np.isnan(pairs.value).tolist() == np.isnan(pairs.pvalue).tolist() == [False, True, True]
    assert pairs["c - a"].confint() == (-np.inf, np.inf) and "do not determine" in str(pairs)


def test_a_mean_needs_only_its_own_columns():
    fit = lk.fit(TABLE, "y ~ x", lk.Normal(sigma="~ h + bs(dose, df=2, degree=1) + log(z)"))
    assert fit.mean({"x": 1}).value == pytest.approx(fit.params["Intercept"] + fit.params["x"])
    assert fit.slopes().keys == ("x",)
    chance = lk.fit(TABLE, "wins ~ x", lk.Binomial(n="n"))
    assert chance.mean({"x": 0}).value == pytest.approx(special.expit(chance.params["Intercept"]))
    with pytest.raises(lk.LikelyError, match="lack `h`"):
        fit.quantile(0.9, {"x": 1})


def test_a_loaded_fit_takes_its_rows_as_newdata(tmp_path):
    made("normal").save(tmp_path / "fit.json")
    loaded = lk.load(tmp_path / "fit.json")
    np.testing.assert_allclose(
        loaded.means("g", newdata=TABLE).pairs().confint(), made("normal").means("g").pairs().confint()
    )
    with pytest.raises(lk.LikelyError, match="`newdata`"):
        loaded.means("g")


def test_a_table_that_has_changed_is_noticed():
    table = {name: TABLE[name].to_numpy(copy=True) for name in ("y", "x", "g")}
    fit = lk.fit(table, "y ~ x + g")
    table["x"][3] += 1
    with pytest.raises(lk.LikelyError, match="has changed"):
        fit.means("g")


@pytest.mark.parametrize(
    ("ask", "words"),
    [
        (lambda fit: fit.means("gg"), "`gg`"),
        (lambda fit: fit.means("g", at={"g": "d"}), "level `d`"),
        (lambda fit: fit.means("x"), "90 values"),
        (lambda fit: fit.means("g")["d"], "key `d`"),
        (lambda fit: fit.means("dose")[0], "key `0`"),
        (lambda fit: fit.means("g")[3], "no position"),
        (lambda fit: fit.means("g").pairs(against="d"), "key `d`"),
        (lambda fit: fit.means("g").pairs("odds_ratio"), "of chances"),
        (lambda fit: fit.means("g") - lk.fit(TABLE, "y ~ g").means("g"), "different fits"),
        (lambda fit: fit.means("g") + fit.means(["g", "dose"]), "shape"),
        (lambda fit: fit.slopes("z"), "in steps"),
        (lambda fit: fit.slopes(by="nothing"), "`nothing`"),
        (lambda fit: fit.ratios(), "log or logit"),
        (lambda fit: fit.ratios("hazard"), "by a constant"),
    ],
)
def test_what_has_no_answer_is_named(ask, words):
    with pytest.raises(lk.LikelyError, match=words):
        ask(lk.fit(TABLE, "y ~ g + C(dose) + x + I(z > 1)"))


def test_several_derived_quantities_have_keys():
    fit = lk.fit(TABLE, "y ~ x")
    both = fit.derive({"twice": "2 * x", "spread": lambda sigma: sigma})
    assert both.value == pytest.approx([2 * fit.params["x"], fit.params["sigma"]])
    assert both["spread"].confint() == fit.confint()["sigma"]
    assert list(fit.derive(["x", "x**2"]).to_frame().value) == pytest.approx(
        [fit.params["x"], fit.params["x"] ** 2]
    )


@pytest.mark.parametrize("effects", ["", " + (1 | site)"])
def test_named_ordered_levels_have_a_chance_each(effects):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"g": rng.choice(["a", "b"], 200), "site": np.arange(200) % 10})
    score = rng.logistic(size=200) + (table.g == "b") + rng.normal(size=10)[table.site]
    table["y"] = pd.cut(score, [-99, 0, 1, 99], labels=["low", "middle", "high"])
    fit = lk.fit(table, "y ~ g" + effects, "ordinal")
    chances = [fit.predict(table.assign(g=g)).probabilities.mean(axis=0) for g in "ab"]
    assert fit.means("g")["b", "high"].value == pytest.approx(chances[1][2])
    assert np.ravel(fit.slopes().value) == pytest.approx(chances[1] - chances[0])


def test_a_generalized_gamma_has_time_ratios():
    fit = lk.fit(lk.example("leukemia"), "surv(weeks, relapsed) ~ treatment", "generalized_gamma")
    control, treated = fit.quantile(0.5, {"treatment": ["control", "6-MP"]}).value
    assert fit.ratios()["treatment[T.control]"].value == pytest.approx(control / treated)
