"""Unsound arguments get the library's own error, and its hints never lead to another model."""

import inspect
import pickle
import re

import matplotlib.pyplot as plt
import misuse
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from misuse import TABLE, UNSOUND

import likely as lk
from likely.cli import main

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


def raw(function, sound, names=None, use=type):
    names = names or misuse.names_of(function, sound)
    return [text for text, _ in misuse.raw_errors(function, sound, names, UNSOUND, use)]


def test_functions_give_no_raw_traceback():
    assert [text for function, sound in misuse.functions() for text in raw(function, sound)] == []


def test_methods_of_results_give_no_raw_traceback():
    seen, found = set(), []
    for result in misuse.results():
        for method, sound in misuse.methods(result):
            if method.__func__ not in seen and method.__name__ not in ("plot", "report"):
                seen.add(method.__func__)
                found += raw(method, sound)
    test = lk.lrt(misuse.fits().plain, misuse.fits().sloped)
    found += raw(test.plot, {"ax": plt.subplots()[1]}, ["kind", *misuse.OPTIONS["plot"]])
    found += raw(test.plot, {"kind": "none"}, ["ax"])
    found += raw(test.report, {"path": "page", "none": 1}, ["path", "command", "also", "rows"])
    assert found == []


def test_families_give_no_raw_traceback():
    found = [text for make, sound, names in misuse.constructors() for text in raw(make, sound, names, repr)]
    for distribution in misuse.distributions():
        found += [text for method, sound in misuse.methods(distribution) for text in raw(method, sound)]
    found += raw(lk.Normal, {}, ["mu"], lambda family: lk.fit(TABLE, "y", family))
    assert found == []


@pytest.mark.parametrize("name", main.commands)
def test_commands_give_no_raw_traceback(name):
    lk.fit(lk.example("cars"), "dist ~ speed").save("saved.json")
    for line in misuse.command_lines(name, main.commands[name], misuse.TYPED[:6]):
        CliRunner().invoke(main, line, input="", catch_exceptions=False)


def test_every_public_function_and_method_is_checked():
    functions = [getattr(lk, name) for name in lk.__all__]
    methods = [method for result in misuse.results() for method, _ in misuse.methods(result)]
    callables = [*filter(inspect.isfunction, functions), *methods]
    assert [each.__qualname__ for each in callables if not hasattr(each, "__wrapped__")] == []


def test_a_checked_function_is_still_itself():
    assert list(inspect.signature(lk.fit).parameters)[:3] == ["data", "formula", "family"]
    assert lk.fit.__doc__.startswith("Fit a model")
    assert pickle.loads(pickle.dumps(lk.fit)) is lk.fit
    with pytest.warns(lk.FitWarning) as caught:
        lk.fit([1.0, np.nan, 3, 4])
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda fit: fit.bootstrap(50, rng=-1),
            "`rng` must be a whole number from 0 up, or a NumPy .*not -1",
        ),
        (lambda fit: fit.confint(95), "`level` must be a share between 0 and 1, such as 0.95, not 95"),
        (lambda fit: fit.profile(["x", "sigma"]), "give two as two arguments"),
        (lambda fit: fit.robust(True), "`cluster` must be a column's name, or one value for each row"),
        (lambda fit: fit.summary(ml="no"), "`ml` must be True or False, not 'no'"),
        (lambda fit: fit.report("a", also=[(fit, {"level": 2})]), "`level` must be a share"),
        (lambda fit: fit.save("~nosuchuser/fit.json"), "there is no folder"),
        (
            lambda _: lk.fit(TABLE, "y", famly="gamma"),
            "no argument of `fit` named `famly`. Did you mean `family`",
        ),
        (lambda _: lk.fit_groups(TABLE, "y"), "`fit_groups` needs `by`"),
        (lambda _: lk.fit(TABLE, "y", "gamma", "log"), r"takes only fit\(data, formula, family\)"),
        (lambda _: lk.maximize(lambda x: None, {"x": 1}), "Does it lack a `return`"),
        (lambda _: lk.maximize(lambda x: -x * x, {"x": 1}, grad=lambda x: {}), "no derivative for `x`"),
    ],
)
def test_a_refusal_names_the_argument_and_what_it_needs(call, message):
    with pytest.raises(lk.LikelyError, match=message):
        call(misuse.fits().sloped)


def test_a_missing_or_unknown_argument_is_also_pythons_own_error():
    for call in (lk.fit, lambda: lk.fit(TABLE, "y", data=TABLE), lambda: lk.Shifted("gamma", by=1)):
        with pytest.raises(TypeError):
            call()


def test_other_spellings_of_a_sound_value_pass():
    fit = misuse.fits().sloped
    usual = fit.simulate(10, rng=3).tolist()
    for reps, rng in ((1e1, 3.0), (np.int8(10), np.uint8(3)), (np.array(10), np.random.SeedSequence(3))):
        assert fit.simulate(reps, rng=rng).tolist() == usual
    assert lk.fit(TABLE, "y ~ x", fixed=pd.Series({"x": 2})).fixed["x"] == 2
    assert len(lk.fit_groups(TABLE, "y", by=pd.Index(["g"]))) == 3


def hint(call):
    with pytest.raises(lk.LikelyError) as caught:
        call()
    found = re.search("Did you mean `(.*?)`", str(caught.value))
    return found and found[1]


@pytest.mark.parametrize(
    "name",
    """quasi_gamma halfnormal logit_normal truncnorm loggamma inverse_gamma
    generalized_beta beta_prime hypergeometric skew_cauchy logit probit egarch arch garchx ged gumbel_l
    weibull3 negative_binomial3 negative_multinomial double_poisson log_laplace""".split(),  # noqa: SIM905
)
def test_a_family_that_is_not_offered_is_not_taken_for_another(name):
    assert hint(lambda: lk.fit(TABLE, "y", name)) is None


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("poison", "poisson"),
        ("wiebull", "weibull"),
        ("weibul", "weibull"),
        ("lognromal", "log_normal"),
        ("bernouli", "bernoulli"),
        ("gaussian", "normal"),
        ("multinomial", "categorical"),
    ],
)
def test_a_slip_or_a_synonym_gets_a_hint(typed, meant):
    assert hint(lambda: lk.fit(TABLE, "y", typed)) == meant


def test_no_other_hint_leads_to_another_model():
    numbered = TABLE.rename(columns={"x": "dose1"})
    for call in (
        lambda: lk.Gamma(scale=2),
        lambda: lk.fit(TABLE, "y", "gamma", fixed={"scale": 2}),
        lambda: lk.fit(TABLE, "w ~ x", "bernoulli", link="loglog"),
        lambda: lk.fit(TABLE, "y ~ x", link="log10"),
        lambda: lk.fit(TABLE, "y ~ ns(x, df=3)"),
        lambda: lk.fit(TABLE, "y ~ x", link="asin"),
        lambda: lk.fit(numbered, "y ~ dose2"),
        lambda: lk.compare([misuse.fits().plain], "waic"),
    ):
        assert hint(call) is None
