from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import statsmodels.formula.api as smf
from scipy import stats

import likely as lk

SATURATING = lk.Normal(mu="a * u / (1 + q * u)")
START = {"start": {"a": 1, "q": 0.1}}

# The two models as (formula, family, options), then the weights of chi-squares by their degrees of freedom.
NESTED = {
    "no terms": (("z",), ("z ~ x",), {1: 1}),
    "another basis": (("z ~ x",), ("z ~ poly(x, 2)",), {1: 1}),
    "equal slopes": (("z ~ I(x + u)",), ("z ~ x + u",), {1: 1}),
    "merged levels": (("z ~ I(g == 'a')",), ("z ~ 0 + g",), {1: 1}),
    "offset": (("z ~ offset(x)",), ("z ~ x",), {1: 1}),
    "fixed slope": (("z ~ x + u", "normal", {"fixed": {"x": 1}}), ("z ~ x + u",), {1: 1}),
    "bound": (("z ~ x",), ("z ~ x + u", "normal", {"bounds": {"u": (0, None)}}), {0: 0.5, 1: 0.5}),
    "terms for the scale": (("z ~ x",), ("z ~ x", lk.Normal(sigma="~ g")), {2: 1}),
    "link of a factor": (("yes ~ g", "bernoulli", {"link": "probit"}), ("yes ~ g + x", "bernoulli"), {1: 1}),
    "weibull": (("surv(stop, seen)", "exponential"), ("surv(stop, seen) ~ x", "weibull"), {2: 1}),
    "gamma": (("time ~ x", "exponential"), ("time ~ x", "gamma"), {1: 1}),
    "gpd": (("time", "exponential"), ("time", "gpd"), {1: 1}),
    "gev": (("z", "gumbel"), ("z", "gev"), {1: 1}),
    "cauchy": (("z", "cauchy"), ("z", "student_t"), {1: 1}),
    "skew": (("z ~ x",), ("z ~ x", "skew_normal"), {1: 1}),
    "student": (("time",), ("time", "student_t"), {0: 0.5, 1: 0.5}),
    "geometric": (("count ~ x", "geometric"), ("count ~ x", "negative_binomial"), {1: 1}),
    "poisson": (("count ~ x", "poisson"), ("count ~ x + g", "negative_binomial"), {2: 0.5, 3: 0.5}),
    "extra zeros": (("count", "poisson"), ("count", lk.ZeroInflated("poisson")), {0: 0.5, 1: 0.5}),
    "hurdle": (("count", "poisson"), ("count", lk.Hurdle("poisson")), {1: 1}),
    "binomial": (("wins", lk.Binomial(n=10)), ("wins", lk.BetaBinomial(n=10)), {0: 0.5, 1: 0.5}),
    "shift": (("time", "exponential"), ("time", lk.Shifted("exponential")), {2: 1}),
    "two ends": (("u", lk.Uniform(lower=1, upper=5)), ("u", "uniform"), {4: 1}),
    "truncated": (("u", lk.Truncated("exponential", 1)), ("u", lk.Truncated("weibull", 1)), {1: 1}),
    "beta's shapes": (("share", lk.Beta(a=2)), ("share", "beta"), {1: 1}),
    "levels": (("g", lk.Categorical(p=[0.3, 0.3, 0.4])), ("g ~ x", "categorical"), {4: 1}),
    "random intercept": (("z",), ("z ~ x + (1 | site)",), {1: 0.5, 2: 0.5}),
    "beside a random intercept": (("z ~ (1 | site)",), ("z ~ x + (1 | site)",), {1: 1}),
    "arch": (("z",), ("z ~ x", lk.GARCH(1, 0)), {1: 0.5, 2: 0.5}),
    "fixed in a curve": (
        ("rate", SATURATING, {"start": {"a": 1}, "fixed": {"q": 0}}),
        ("rate", SATURATING, START),
        {1: 1},
    ),
    "line in a curve": (("rate ~ 0 + u",), ("rate", SATURATING, START), {1: 1}),
    "curve in a line": (("rate", lk.Normal(mu="w * u"), {"start": {"w": 1}}), ("rate ~ u",), {1: 1}),
}
NOT_NESTED = {
    "other terms": (("z ~ u",), ("z ~ x + g",)),
    "other offset": (("z ~ offset(u)",), ("z ~ x + g",)),
    "fixed in the larger": (("z ~ x",), ("z ~ x + u + g", "normal", {"fixed": {"x": 1}})),
    "outside a bound": (("z ~ x",), ("z ~ x + u", "normal", {"bounds": {"u": (1, None)}})),
    "narrower bound": (("z ~ x",), ("z ~ x + u", "normal", {"bounds": {"x": (0, None)}})),
    "other link": (("yes ~ x", "bernoulli", {"link": "probit"}), ("yes ~ x + g", "bernoulli")),
    "other family": (("time", "gamma"), ("time ~ x", "weibull")),
    "other truncation": (("u", lk.Truncated("exponential", 0.5)), ("u", lk.Truncated("weibull", 1))),
    "hurdle with terms": (("count ~ x", "poisson"), ("count ~ x", lk.Hurdle("poisson"))),
    "random intercept lost": (("z ~ (1 | site)",), ("z ~ x + g",)),
    "intercept in a curve": (("rate ~ u",), ("rate", SATURATING, START)),
}


def made(fit, formula, family="normal", options=None):
    return fit(formula, family, **(options or {}))


@pytest.mark.parametrize("case", NESTED)
def test_nested_models_get_their_reference(fit, case):
    *models, mixture = NESTED[case]
    simple, full = (made(fit, *model) for model in models)
    test = lk.lrt(simple, full, "chi2")

    def tail(value):
        return sum(weight * stats.chi2.sf(value, df) for df, weight in mixture.items() if df)

    assert test.statistic == pytest.approx(2 * (full.loglik - simple.loglik), abs=1e-6)
    assert test.pvalue == pytest.approx(tail(test.statistic) if test.statistic > 1e-6 else 1, rel=1e-9)
    assert tail(test.critical) == pytest.approx(0.05)
    # With 200 rows the default differs little, unless the information is singular at the null.
    assert case == "skew" or lk.lrt(simple, full).critical == pytest.approx(test.critical, rel=0.25)


@pytest.mark.parametrize("case", NOT_NESTED)
def test_other_models_are_refused(fit, case):
    with pytest.raises(lk.LikelyError, match="not nested"):
        lk.lrt(*(made(fit, *model) for model in NOT_NESTED[case]))


def test_statistic_matches_statsmodels(table, fit):
    expected = smf.ols("z ~ x * g", table).fit().compare_lr_test(smf.ols("z ~ x", table).fit())
    test = lk.lrt(fit("z ~ x"), fit("z ~ x * g"), "chi2")
    assert (test.statistic, test.pvalue, test.df) == pytest.approx(tuple(expected))


def test_order_and_sameness_are_explained(fit):
    with pytest.raises(lk.LikelyError, match="Swap them"):
        lk.lrt(fit("z ~ x"), fit("z"))
    with pytest.raises(lk.LikelyError, match="nothing to test"):
        lk.lrt(fit("z ~ x"), fit("z ~ scale(x)"))


def test_one_row_of_many_decides_nesting():
    rng, n = np.random.default_rng(1), 30_000
    data = {"y": rng.normal(size=n), "a": 1e9 + rng.normal(size=n), "b": rng.normal(size=n)}
    data |= {"rare": (np.arange(n) == 7777) * 1.0, "c": rng.normal(size=n)}
    simple = lk.fit(data, "y ~ I(a - 1e9) + rare")
    assert lk.lrt(simple, lk.fit(data, "y ~ a + b + rare")).df == 1
    with pytest.raises(lk.LikelyError, match="not nested"):
        lk.lrt(simple, lk.fit(data, "y ~ a + b + c"))


@pytest.mark.parametrize(
    "simple, full",
    [
        (("z",), ("z", lk.Mixture("normal", "normal"))),
        (("count", "poisson"), ("count", lk.NegativeBinomial(size="~ h"))),
        (("count", "poisson"), ("count", lk.ZeroInflated("negative_binomial"))),
        (("z",), ("z", lk.GARCH())),
    ],
)
def test_irregular_nulls_use_the_bootstrap(fit, simple, full):
    test = lk.lrt(made(fit, *simple), made(fit, *full), reps=19)
    assert test.method == "bootstrap"
    assert test.pvalue == (1 + np.sum(test.draws >= test.statistic - 1e-6)) / (1 + len(test.draws))


def test_bootstrap_matches_the_t_test(table):
    few = table[:8]
    simple, full = lk.fit(few, "z"), lk.fit(few, "z ~ u")
    test = lk.lrt(simple, full, "bootstrap", reps=9999, rng=1)
    assert test.pvalue == pytest.approx(stats.linregress(few.u, few.z).pvalue, abs=4 * test.mc_error)
    with ThreadPoolExecutor(2) as pool:
        assert lk.lrt(simple, full, "bootstrap", reps=9999, rng=1, executor=pool).pvalue == test.pvalue


def test_exact_binomial(fit):
    null, free = (lk.fit([1, 2], family=lk.Binomial(n=10, p=p)) for p in (0.4, None))
    chances = stats.binom.pmf(range(21), 20, 0.4)
    assert lk.lrt(null, free, "exact").pvalue == pytest.approx(chances[chances <= chances[3]].sum())
    below = lk.fit([1, 2], family=lk.Binomial(n=10), bounds={"p": (0, 0.4)})
    assert lk.lrt(null, below, "exact").pvalue == pytest.approx(chances[:4].sum())
    with pytest.raises(lk.LikelyError, match="one binomial probability"):
        lk.lrt(fit("z"), fit("z ~ x"), "exact")


def test_functions_need_their_nesting_stated(table):
    def loglik(a, b):
        return stats.norm.logpdf(table.z, a + b * table.x)

    simple, full = lk.maximize(lambda a: loglik(a, 1), {"a": 0}), lk.maximize(loglik, {"a": 0, "b": 0})
    with pytest.raises(lk.LikelyError, match="nested=True"):
        lk.lrt(simple, full)
    test = lk.lrt(simple, full, nested=True)
    slope = stats.linregress(table.x, table.z).slope
    assert test.statistic == pytest.approx((slope - 1) ** 2 * table.x.var(ddof=0) * len(table), rel=1e-5)
    assert lk.lrt(simple, full, nested="edge").pvalue == pytest.approx(test.pvalue / 2)
    with pytest.raises(lk.LikelyError, match="higher log-likelihood"):
        lk.lrt(lk.maximize(lambda a: loglik(a, 1) + 1, {"a": 0}), full, nested=True)


def test_a_complex_fit_that_stopped_short_is_refitted(fit):
    simple, full = fit("z ~ x"), fit("z ~ x + u")
    with pytest.warns(lk.FitWarning, match="had stopped"):
        test = lk.lrt(simple, replace(full, loglik=simple.loglik - 3))
    assert test.statistic == pytest.approx(2 * (full.loglik - simple.loglik))


def test_loaded_fits(fit, tmp_path):
    def loaded(*model):
        fit(*model).save(tmp_path / "fit.json")
        return lk.load(tmp_path / "fit.json")

    models = ("count ~ x", "poisson"), ("count ~ x * g", "negative_binomial")
    assert lk.lrt(*(loaded(*m) for m in models)).pvalue == lk.lrt(*(fit(*m) for m in models)).pvalue
    with pytest.raises(lk.LikelyError, match="not nested"):
        lk.lrt(loaded("z ~ u"), fit("z ~ x + g"))
    with pytest.raises(lk.LikelyError, match="hold their rows"):
        lk.lrt(loaded("z"), fit("z ~ x"), "bootstrap")


def test_groups_against_the_pooled_fit(table, fit):
    test = lk.lrt(fit("z ~ x"), lk.fit_groups(table, "z ~ x", by="g"))
    same = lk.lrt(fit("z ~ x"), fit("z ~ x * g", lk.Normal(sigma="~ g")))
    assert (test.statistic, test.df) == pytest.approx((same.statistic, 6))


def test_choose_stops_at_the_first_model_that_stands(fit):
    fits = {"flat": fit("z"), "line": fit("z ~ x"), "more": fit("z ~ x + u"), "most": fit("z ~ x * u")}
    choice = lk.choose(fits)
    assert choice.best == "line"
    assert [(step.names, step.rejected) for step in choice.steps] == [
        (("flat", "line"), True),
        (("line", "more"), False),
    ]


def test_choose_follows_a_tree(fit):
    fits = {"flat": fit("z"), "u": fit("z ~ u"), "x": fit("z ~ x"), "both": fit("z ~ x + u")}
    tree = lk.Fork("flat", "u", kept=lk.Fork("flat", "x"), rejected=lk.Fork("u", "both"))
    assert lk.choose(fits, tree=tree).best == "x"
    assert lk.choose(fits, 0.999, tree=tree).best == "both"
    with pytest.raises(lk.LikelyError, match="`y`"):
        lk.choose(fits, tree=lk.Fork("flat", "x", kept="y"))


@pytest.mark.parametrize(
    "whole, family, reduced",
    [
        ("count ~ x * g + u", "negative_binomial", {"u": "count ~ x * g", "x:g": "count ~ x + g + u"}),
        ("z ~ 0 + g + h", "normal", {"g": "z ~ 0 + h", "h": "z ~ 0 + g"}),
        ("g ~ x + h", "categorical", {"x": "g ~ h", "h": "g ~ x"}),
        ("wins ~ x + g", "ordinal", {"x": "wins ~ g", "g": "wins ~ x"}),
    ],
)
def test_drop1_equals_separate_fits(fit, whole, family, reduced):
    full = fit(whole, family)
    tests = full.drop1()
    assert tests.terms == tuple(reduced)
    for term, formula in reduced.items():
        one = lk.lrt(fit(formula, family), full)
        assert (tests.statistic[term], tests.df[term], tests.pvalue[term]) == pytest.approx(
            (one.statistic, one.df, one.pvalue), abs=1e-6
        )


def test_drop1_covers_other_parameters_and_aliased_terms(fit):
    tests = fit("z ~ x + I(2 * x) + u", lk.Normal(sigma="~ h"), fixed={"u": 0.1}).drop1()
    assert dict(tests.df) == {"x": 0, "I(2 * x)": 0, "sigma.h": 1}
    assert np.isnan(tests.pvalue["x"]) and "`u`" in tests.notes[-1]
