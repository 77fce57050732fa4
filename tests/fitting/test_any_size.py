"""The verdict on a model depends on the data alone: not on the table's length, its form, or a shortcut."""

import numpy as np
import pandas as pd
import pytest
from designs import KINDS, case, difference, profile_errors, shortfall, tally, without_shortcuts
from scipy import stats
from support import values

import likely as lk

pytestmark = pytest.mark.filterwarnings("ignore::likely.FitWarning")


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "GARCH"])
@pytest.mark.parametrize(("size", "seed"), [(40, 0), (40, 1), (12_000, 2)])
def test_a_table_and_its_frequencies_agree(kind, size, seed):
    drawn = case(kind, size, seed)
    assert difference(drawn.fit(), drawn.fit(tally(drawn.data), weights="w")) == ""


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", [3, 4])
def test_shortcuts_change_nothing(kind, seed):
    drawn = case(kind, 12_000, seed)
    fit = drawn.fit()
    with without_shortcuts():
        assert difference(fit, drawn.fit()) == ""


@pytest.mark.parametrize("kind", KINDS)
def test_the_fit_and_its_profile_match_independent_searches(kind):
    drawn = case(kind, 1000 if kind in ("mixture", "GARCH") else 60, 1)
    fit = drawn.fit()
    assert fit.usable and shortfall(drawn, fit) == pytest.approx(0, abs=1e-3)
    for name in list(drawn.truth)[:2]:
        assert np.abs(profile_errors(drawn, fit, name)).max() < 0.01


def ordinary(rng, family, size):
    draws = {
        "bernoulli": lambda: rng.integers(2, size=size),
        "counts": lambda: rng.negative_binomial(3, 0.4, size) * (rng.random(size) < 0.8),
        "real": lambda: np.minimum(rng.normal(size=size), 2),
        "grades": lambda: rng.integers(3, size=size),
    }
    return draws[family]()


RARE = {
    "no events": ("bernoulli", [0], "y ~ g", "bernoulli", {}, "separated"),
    "probit": ("bernoulli", [1, 1], "y ~ g", "bernoulli", {"link": "probit"}, "separated"),
    "both outcomes": ("bernoulli", [0, 1], "y ~ g", "bernoulli", {}, "converged"),
    "all respond": ("bernoulli", [1, 1, 1], "y ~ g", "bernoulli", {"link": "log"}, "boundary"),
    "zero counts": ("counts", [0, 0], "y ~ g", "negative_binomial", {}, "separated"),
    "zero mean": ("counts", [0, 0], "y ~ g", "poisson", {"link": "identity"}, "boundary"),
    "no extra zeros": ("counts", [2, 5, 3], "y ~ g", lk.ZeroInflated("poisson", zero="~ g"), {}, "separated"),
    "extra zeros": ("counts", [0, 5, 6], "y ~ g", lk.ZeroInflated("poisson", zero="~ g"), {}, "converged"),
    "own sigma": ("real", [0.3, 1.1], "y ~ g", lk.Normal(sigma="~ g"), {}, "converged"),
    "one value": ("real", [0.3], "y ~ g", lk.Normal(sigma="~ g"), {}, "unbounded"),
    "all censored": ("real", [2, 2], "surv(y, y < 2) ~ g", "normal", {}, "separated"),
    "top grade": ("grades", [2, 2], "y ~ g", "ordinal", {}, "separated"),
    "groups": ("bernoulli", [0, 0], "y ~ g + (1 | id)", "bernoulli", {"fixed": {"sd(id)": 0.3}}, "separated"),
}


@pytest.mark.parametrize("name", RARE)
@pytest.mark.parametrize("level", ["a", "z"], ids=["baseline", "other"])
def test_more_rows_of_other_levels_leave_a_rare_levels_verdict_alone(name, level):
    kind, own, formula, family, options, status = RARE[name]
    verdicts = []
    for size in (200, 100_200):
        rng = np.random.default_rng(0)
        table = {
            "g": [*rng.choice(list("bc"), size), *[level] * len(own)],
            "y": np.r_[ordinary(rng, kind, size), own],
        }
        fit = lk.fit(table | {"id": np.arange(len(table["y"])) // 20}, formula, family, **options)
        limits = {name: value for name, value in fit.params.items() if np.isinf(value) and fit.usable}
        verdicts.append((fit.status, fit.k, limits, np.isnan(values(fit.se)).tolist()))
    assert verdicts[0] == verdicts[1] and verdicts[0][0] == status


@pytest.mark.parametrize("weight", [1, 1e4, 1e8, 1e12])
def test_one_row_beside_any_number_is_separated(weight):
    table = {"g": list("aaz"), "y": [0, 1, 0], "w": [weight, weight, 1]}
    fit = lk.fit(table, "y ~ g", "bernoulli", weights="w")
    assert (fit.status, fit.k, fit.params["g[T.z]"]) == ("separated", 2, -np.inf)


def test_a_separated_term_of_a_long_table_is_tested_on_one_degree_of_freedom():
    z = np.arange(20_000) < 30
    y = np.random.default_rng(0).poisson(2, 20_000) * ~z
    tests = lk.fit({"y": y, "z": 1.0 * z}, "y ~ z", "poisson").drop1(method="chi2")
    assert (tests.df["z"], tests.statistic["z"]) == (1, pytest.approx(2 * y.sum() * np.log(20_000 / 19_970)))


def test_a_coefficient_between_two_separated_levels_has_no_sign():
    table = {"g": list("aabbcccc"), "y": [0, 0, 0, 0, 0, 1, 1, 0]}
    fit = lk.fit(table, "y ~ g", "bernoulli")
    assert values(fit.params) == pytest.approx([-np.inf, np.nan, np.inf], nan_ok=True)
    assert fit.confint()["g[T.b]"] == (-np.inf, np.inf) and "`g[T.b]`, not even in sign" in fit.message


def test_a_way_to_infinity_ends_on_a_bound():
    table = {"g": list("aabbbb"), "y": [0, 0, 0, 1, 1, 0]}
    fit = lk.fit(table, "y ~ 0 + g", "bernoulli", bounds={"g[a]": (-100, None)})
    assert (fit.status, fit.params["g[a]"]) == ("boundary", pytest.approx(-100))


@pytest.mark.parametrize("seed", range(4))
def test_a_long_skew_normal_sample_gets_past_the_saddle(seed):
    y = stats.skewnorm.rvs(0.6, size=30_000, random_state=np.random.default_rng(6 + seed))
    best = stats.skewnorm.logpdf(y, *stats.skewnorm.fit(y, 0.6, loc=0, scale=1)).sum()
    assert lk.fit(y, family="skew_normal").loglik > best - 0.01


@pytest.mark.parametrize(("kind", "size", "seed"), [("mixture", 1000, 14), ("mixture", 30_000, 11)])
def test_a_small_component_inside_a_large_one_is_found(kind, size, seed):
    drawn = case(kind, size, seed)
    assert shortfall(drawn, drawn.fit()) < 1e-3


@pytest.mark.parametrize("far", [1e8, 1e12, 1e15])
@pytest.mark.parametrize("formula", ["y ~ x + z", "y ~ x * g + z"])
def test_a_far_row_that_the_model_explains_drops_out(far, formula):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=60), "z": rng.normal(size=60), "g": list("ab") * 30})
    table["y"] = table.x + rng.logistic(size=60) > 0
    with_it = pd.concat([table, pd.DataFrame({"x": [far], "z": [0.0], "g": ["b"], "y": [True]})])
    fit, rest = (lk.fit(rows, formula, "bernoulli") for rows in (with_it, table))
    assert fit.status == "converged"
    assert (values(fit.params), values(fit.se)) == (
        pytest.approx(values(rest.params)),
        pytest.approx(values(rest.se)),
    )


@pytest.mark.parametrize("size", [60, 30_000])
def test_a_far_row_that_holds_a_slope_alone_leaves_the_rest_regular(size):
    x, z, noise = np.random.default_rng(0).normal(size=(3, size))
    x[7], y = 1e13, z + noise
    fit = lk.fit({"x": x, "z": z, "y": y}, "y ~ x + z")
    rest = np.polyfit(np.delete(z, 7), np.delete(y, 7), 1)
    assert (fit.status, [fit.params["z"], fit.params["Intercept"]]) == ("converged", pytest.approx(rest))


def test_a_value_beyond_all_precision_is_refused():
    with pytest.raises(lk.LikelyError, match=r"`x` has a value .* times the spread.*missing value"):
        lk.fit({"x": [0.1, 0.5, 0.2, 0.9, 0.4, 1e30], "y": [0, 1, 1, 0, 1, 1]}, "y ~ x", "bernoulli")


@pytest.mark.parametrize(
    "drawn",
    [
        ("binomial, identity link", 30_000, 0),  # two edges, one of which hardly bears on the intercept
        ("negative binomial, size ~ g", 200_000, 4),  # a rare level's size runs up to overflow
    ],
)
def test_hard_tables_and_their_frequencies_agree(drawn):
    drawn = case(*drawn)
    assert difference(drawn.fit(), drawn.fit(tally(drawn.data), weights="w")) == ""


def test_a_component_too_small_for_a_subsample_is_sought_on_all_rows():
    drawn = case("mixture", 200_000, 5)
    assert drawn.fit().loglik > drawn.at(drawn.truth)
