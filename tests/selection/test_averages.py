"""An average blends only numbers that mean the same, and takes one column for one whatever its names."""

import numpy as np
import pandas as pd
import pytest
from support import public

import likely as lk

pytestmark = pytest.mark.filterwarnings("ignore::likely.FitWarning")

rng = np.random.default_rng(0)
DATA = pd.DataFrame({"g": np.tile(list("abc"), 30), "x": rng.uniform(1, 2, 90), "z": rng.normal(size=90)})
DATA["y"] = 5 + DATA.g.map({"a": 0, "b": 1, "c": 0.4}) + DATA.x + 0.2 * DATA.z + rng.normal(size=90)
DATA["grade"], DATA["stamp"] = np.digitize(DATA.y, [6.5, 7.5]), 1.7e9 + 100 * DATA.x
REORDERED = DATA.assign(g=pd.Categorical(DATA.g, ["b", "a", "c"]))


@pytest.fixture(params=["live", "loaded"])
def averaged(request, tmp_path):
    def average(*fits):
        if request.param == "loaded":
            for i, fit in enumerate(fits):
                fit.save(tmp_path / f"{i}.json")
            fits = [lk.load(tmp_path / f"{i}.json") for i in range(len(fits))]
        return lk.compare(dict(enumerate(fits))).average()

    return average


def mean_of(average, values):
    return sum(average.comparison.weights[i] * value for i, value in enumerate(values))


@pytest.mark.parametrize(
    ("first", "second", "table", "refused"),
    [
        ("g", "g", REORDERED, ["Intercept", "g[T.c]", "g[T.a]", "g[T.b]"]),
        ("g", "0 + g", DATA, ["Intercept", "g[T.c]", "g[a]"]),
        ("g", "C(g, contr.sum)", DATA, ["Intercept", "g[T.c]"]),
        ("x * g", "x * g", REORDERED, ["Intercept", "x", "x:g[T.c]"]),
        ("x", "x:g", DATA, ["x", "x:g[b]"]),
        ("x", "scale(x)", DATA, ["Intercept", "x", "scale(x)"]),
        ("stamp", "scale(stamp)", DATA, ["Intercept", "stamp", "scale(stamp)"]),
        ("x", "poly(x, 2)", DATA, ["Intercept", "x", "poly(x, 2)[1]"]),
        ("x", "offset(x)", DATA, ["x"]),
        ("bs(x, df=4)", "bs(x, df=5)", DATA, ["bs(x, df=4)[2]", "bs(x, df=5)[2]"]),
    ],
)
def test_terms_written_in_two_ways_are_not_averaged(averaged, first, second, table, refused):
    fits = lk.fit(DATA, f"y ~ z + {first}"), lk.fit(table, f"y ~ z + {second}")
    average = averaged(*fits)
    for name in refused:
        with pytest.raises(lk.LikelyError, match="different things"):
            average.params[name]
    assert average.params["z"] == pytest.approx(mean_of(average, [fit.params["z"] for fit in fits]))


def test_parts_of_one_model_are_averaged(averaged):
    fits = [lk.fit(DATA, f"y ~ {terms}") for terms in ("x * g", "x * z", "x + I(x**2)", "0 + x", "1")]
    average = averaged(*fits)
    assert not average.refused
    assert average.params["x"] == pytest.approx(mean_of(average, [fit.params.get("x", 0) for fit in fits]))


def test_cut_points_follow_the_baseline(averaged):
    average = averaged(*(lk.fit(table, "grade ~ g + z", "ordinal") for table in (DATA, REORDERED)))
    assert average.names == ("z",)


def test_saturated_models_with_two_baselines_are_not_averaged():
    tables = DATA[:3].assign(y=[3, 9, 5]), REORDERED[:3].assign(y=[3, 9, 5])
    assert lk.compare([lk.fit(t, "y ~ g", "poisson") for t in tables], "aic").average().names == ()


@pytest.mark.parametrize(
    ("first", "second", "names"),
    [
        ("poly(x, 2)", "poly(x, 3)", ["poly(x, 2)[1]", "poly(x, 3)[1]"]),
        ("g", "C(g) + z", ["g[T.b]", "C(g)[T.b]"]),
        ("x", "I(x) + z", ["x", "I(x)"]),
    ],
)
def test_one_column_under_two_names_is_one_parameter(first, second, names):
    fits = lk.fit(DATA, f"y ~ {first}"), lk.fit(DATA, f"y ~ {second}")
    average = lk.compare(dict(enumerate(fits))).average()
    expected = mean_of(average, [fit.params[name] for fit, name in zip(fits, names)])
    assert [average.params[name] for name in names] == pytest.approx([expected] * 2)
    assert len(set(names) & set(average.names)) == 1


def test_two_columns_under_one_name_are_not_averaged():
    fits = [lk.fit(DATA, "y ~ x + z"), lk.fit(DATA.assign(x=DATA.x**2), "y ~ x + z")]
    assert list(lk.compare(fits).average().refused) == ["x"]


def test_what_a_model_leaves_open_is_not_averaged():
    twice = DATA.assign(double=2 * DATA.x, h=np.where((DATA.g != "c") & (DATA.z > 0), "v", "u"))
    assert set(lk.subsets(twice, "y ~ x + double + z").average().refused) == {"x", "double"}
    average = lk.compare([lk.fit(twice, "y ~ g + h"), lk.fit(twice, "y ~ g * h")]).average()
    mean = average.mean({"g": "c", "h": ["u", "v"]})
    assert np.isnan(mean.value).tolist() == [False, True]
    assert "no finite value" in str(mean)


def test_components_in_two_orders_are_not_averaged():
    waits, family = lk.example("faithful"), lk.Mixture("normal", "normal")
    fits = [lk.fit(waits, "waiting", family, start=start) for start in (None, {"mu[1]": 80, "mu[2]": 55})]
    assert "in the order [2, 1]" in lk.compare(fits).average().refused["mu[1]"]


def test_an_average_that_does_not_exist_says_which_model_has_none():
    y = np.random.default_rng(1).standard_cauchy(40)
    mean = lk.rank(y, families=["cauchy", "logistic"]).average().mean()
    assert np.isnan(mean.value)
    assert "give no finite value: `Cauchy`" in " ".join(str(mean).split())


def test_an_average_of_one_model_on_a_boundary_has_its_profile_interval():
    fit = lk.fit(lk.Pareto(alpha=2, xmin=1).rvs(40, rng=0), family="pareto")
    averaged = lk.compare([fit]).average().quantile([0.1, 0.9]).confint(0.9)
    assert averaged == pytest.approx(np.array(fit.quantile([0.1, 0.9]).confint(0.9, "profile")))


def test_an_averaged_quantile_keeps_its_interval_beside_a_boundary():
    table = lk.rank(public("datasets", "mtcars"), "mpg", ["uniform", "pareto", "gamma", "lognormal"])
    assert table.weights["uniform"] > 0.1
    quantile = table.average().quantile(0.95)
    low, high = quantile.confint()
    own = np.array(
        [fit.quantile(0.95).confint(method="wald") for fit in map(table.fits.get, ("gamma", "lognormal"))]
    )
    assert own[:, 0].min() < low < quantile.value < high < own[:, 1].max()
    assert "profile intervals" in quantile.notes[0]
