import json
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from saving.kinds import KINDS, NEED_THE_ROWS, NEW, answers, fit, lost_in_saving, made, table
from scipy import stats

import likely as lk
from likely.display import json_values

FORMAT_1 = Path(__file__).parent / "format_1"
EXAMPLES = sorted(Path(__file__).parent.glob("format_*/*.json"))
# pickle finds a function by its name, and these hold a lambda that must be called again.
HOLD_LAMBDAS = {"maximized_total", "no_maximum"}


def assert_same(found, expected):
    """To rounding, as the two come from different processes, or different versions."""
    for question, wanted in expected.items():
        if np.ravel(wanted)[:1].tolist() in (["a"], ["<b>"], ["é"]):
            assert found[question] == wanted
        elif wanted != "refused":  # an older version may have refused what this one answers
            assert found[question] != "refused", question
            numbers = np.array(found[question], float), np.array(wanted, float)
            np.testing.assert_allclose(*numbers, rtol=1e-7, atol=1e-10, err_msg=question)


def refusals(kind):
    """The questions that a fit must refuse. Two refusals alike would otherwise pass for agreement."""
    if not made(kind).usable:
        return {"confint", "wald", "pvalues", "mean", "quantile", "derived", "new"}
    if kind in ("maximized", "maximized_total", "by_row", "dirichlet", "multivariate", "vector_mixture"):
        return {"mean", "quantile", "new"}  # there is no distribution of one number for a new row
    if kind == "categorical_fixed":
        return {"derived", "new"}
    if kind in ("categorical", "multinomial"):
        return {"mean", "new"}
    if kind == "quasi":
        return {"quantile", "new"}
    return (
        {"new"}
        if made(kind).model.family.response != "number" or kind in ("garch", *NEED_THE_ROWS)
        else set()
    )


@pytest.fixture
def again(tmp_path):
    def saved_and_loaded(fitted):
        fitted.save(tmp_path / "fit.json")
        return lk.load(tmp_path / "fit.json")

    return saved_and_loaded


@pytest.mark.parametrize("kind", KINDS)
def test_a_loaded_fit_answers_and_reads_exactly_as_the_live_one(kind, again, tmp_path):
    live, loaded = made(kind), again(made(kind))
    assert isinstance(loaded, lk.Fit)
    assert loaded.is_loaded
    found = answers(loaded)
    lost = lost_in_saving(kind)
    assert json_values(found) == json_values(answers(live) | lost)
    assert {question for question in found if found[question] == "refused"} == refusals(kind) | set(lost)
    assert str(loaded) == str(live)
    assert loaded.to_dict() == live.to_dict()
    loaded.save(tmp_path / "second.json")
    assert (tmp_path / "second.json").read_text() == (tmp_path / "fit.json").read_text()


def test_the_kinds_cover_every_status():
    statuses = {"converged", "boundary", "separated", "unidentified", "unbounded", "failed"}
    assert {made(kind).status for kind in KINDS} == statuses


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_files_of_every_format_open_whole(path):
    loaded = lk.load(path)
    assert_same(answers(loaded), json.loads((path.parent / "answers" / path.name).read_text()))
    assert loaded.status in str(loaded)


@pytest.mark.parametrize("kind", ["hurdle", "offset"])
def test_files_of_format_1_compare_with_new_fits(kind):
    both = lk.compare({"old": lk.load(FORMAT_1 / f"{kind}.json"), "new": made(kind)})
    assert list(both.weights.values()) == pytest.approx([0.5, 0.5])


def test_a_file_predicts_what_its_numbers_mean():
    saved = json.loads((FORMAT_1 / "censored.json").read_text())["fit"]
    intercept, slope, shape = (parameter["estimate"] for parameter in saved["parameters"])
    expected = stats.weibull_min(shape, scale=np.exp(intercept + slope * np.array(NEW["x"]))).ppf(0.1)
    np.testing.assert_allclose(lk.load(FORMAT_1 / "censored.json").quantile(0.1, NEW).value, expected)


@pytest.mark.parametrize("name", sorted(set(lk.families.FAMILIES) - {"garch", "hidden_markov", "mixture"}))
def test_every_family_is_saved(name, again):
    formulas = {"categorical": "g", "ordinal": "grade", "dirichlet": "s1 + s2 + s3", "bernoulli": "answer"}
    formulas |= dict.fromkeys(
        ["poisson", "negative_binomial", "negative_binomial1", "com_poisson", "geometric"], "count"
    )
    formulas |= dict.fromkeys(["binomial", "beta_binomial", "zero_inflated", "hurdle"], "count")
    arguments = {
        "shifted": "gamma",
        "truncated": "gamma, upper=1",
        "binomial": "n=20",
        "beta_binomial": "n=20",
    }
    arguments |= dict.fromkeys(["zero_inflated", "hurdle"], "geometric")
    formula = "x + y" if name == "multivariate_normal" else formulas.get(name, "s1")
    with pytest.warns() if name in ("uniform", "pareto") else np.errstate():
        live = fit(formula, f"{name}({arguments.get(name, '')})")
    assert str(again(live)) == str(live)


def test_group_effects_and_forecasts_survive(again):
    groups, series = made("random_intercept"), made("garch")
    assert again(groups).effects() == groups.effects()
    assert again(series).forecast(5).std().tolist() == series.forecast(5).std().tolist()
    assert again(series).value_at_risk(0.99, 3) == series.value_at_risk(0.99, 3)
    mixture, rows = made("mixture"), {"two": [-3.0, 0.0]}
    assert again(mixture).membership(rows).tolist() == mixture.membership(rows).tolist()


def test_a_fitted_distribution_can_be_the_family(again):
    live = fit("two", made("mixture").predict())
    assert again(live).predict().cdf(0) == pytest.approx(live.predict().cdf(0))


def test_a_large_fit_keeps_its_wald_summary(again):
    rng = np.random.default_rng(0)
    live = lk.fit({"y": rng.poisson(5, 700), "g": np.arange(700) % 70}, "y ~ C(g)", "poisson")
    assert live.to_dict()["interval_method"] == "wald"
    assert str(again(live)) == str(live)


def test_loaded_fits_compare_and_test_as_live_ones(again):
    live = {"small": fit("count ~ 1", "poisson"), "large": fit("count ~ x", "poisson")}
    loaded = {name: again(fitted) for name, fitted in live.items()}
    assert lk.compare(loaded).delta == lk.compare(live).delta
    assert lk.compare({"small": loaded["small"], "large": live["large"]}).best == "large"
    assert lk.lrt(*loaded.values()).pvalue == lk.lrt(*live.values(), "chi2").pvalue
    assert "not corrected" in str(lk.lrt(*loaded.values()))
    lines = fit("y ~ 1"), fit("y ~ x")
    assert lk.lrt(*map(again, lines)).pvalue == lk.lrt(*lines).pvalue
    with pytest.raises(lk.LikelyError):
        lk.compare({"counts": loaded["small"], "wins": again(fit("wins ~ 1", "poisson"))})


@pytest.mark.parametrize(
    "ask",
    [
        lambda f: f.confint(0.9),
        lambda f: f.profile("x"),
        lambda f: f.loglik_at(x=0),
        lambda f: f.residuals(),
        lambda f: f.robust(),
        lambda f: f.bootstrap(10),
        lambda f: f.gof(),
        lambda f: f.drop1(),
        lambda f: f.posterior(),
        lambda f: f.predict(),
        lambda f: f.mean(NEW).confint(method="profile"),
    ],
)
def test_what_needs_the_rows_says_so(ask, again):
    with pytest.raises(lk.LikelyError, match="no rows"):
        ask(again(made("links")))


def test_the_file_holds_no_rows(tmp_path):
    def saved(rows):
        rng = np.random.default_rng(1)
        trials, weights, x = rng.integers(1000, 9000, rows), rng.uniform(1, 2, rows), rng.normal(size=rows)
        data = {"wins": rng.binomial(trials, 0.3), "x": x}
        family = lk.Truncated(lk.Binomial(n=trials), upper=trials - 1)
        lk.fit(data, "wins ~ x", family, weights=weights, weighting="frequency").save(tmp_path / "fit.json")
        return (tmp_path / "fit.json").read_text(), [*trials[:3].astype(float), *weights[:3], *x[:3]]

    (small, values), (large, _) = saved(20), saved(400)
    assert len(large) < len(small) + 100
    assert not any(str(value) in small for value in values)


def test_one_group_does_not_name_the_others(again, tmp_path):
    loaded = again(made("one_group"))
    assert "site" not in (tmp_path / "fit.json").read_text()
    alone = lk.fit(table().query("site == 'site 4'"), "y ~ x")
    np.testing.assert_allclose(loaded.mean(NEW).value, alone.mean(NEW).value)


def test_fits_go_to_a_process_pool_and_back(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1])
    fits = [made(kind) for kind in KINDS if kind not in HOLD_LAMBDAS]
    fits += [lk.load(FORMAT_1 / f"{kind}.json") for kind in ("priors", "own_family", "maximized", "garch")]
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        there = list(pool.map(answers, fits))
        back = pool.submit(lk.fit, table(), "count ~ x", "poisson").result()
    for found, fitted in zip(there, fits):
        assert_same(found, answers(fitted))
    assert_same(answers(back), answers(fit("count ~ x", "poisson")))
