"""lme4's grammar, the names that it gives, and what the rows cannot tell apart."""

import numpy as np
import pytest
from mixed.brute import table
from support import quiet_fit

import likely as lk
from likely.models.mixed import checks

DF = table().assign(
    f=lambda df: np.array(list("abc"))[np.arange(len(df)) % 3], row=lambda df: df.index, one=1
)


@pytest.mark.parametrize(
    ("terms", "names"),
    [
        ("(1 | g)", "sd(g)"),
        ("(x | g)", "sd(g) sd(x|g) cor(Intercept,x|g)"),
        ("(0 + x | g)", "sd(x|g)"),
        ("(x || g)", "sd(g) sd(x|g)"),
        ("(1 | top:h)", "sd(top:h)"),
        ("(1 | top/g)", "sd(top) sd(top:g)"),
        ("(1 | g) + (1 | g) + (1 | C(h))", "sd(g) sd(h)"),
        ("(1 | top:h) + (0 + x | h:top)", "sd(top:h) sd(x|top:h)"),
        ("(0 + f || g)", "sd(f[a]|g) sd(f[b]|g) sd(f[c]|g)"),
        ("(0 + arm | g)", "sd(arm|g)"),
        ("(x + z | g)", "sd(g) sd(x|g) sd(z|g) cor(Intercept,x|g) cor(Intercept,z|g) cor(x,z|g)"),
    ],
)
def test_each_variance_has_its_name(terms, names):
    fit = quiet_fit(DF, f"y ~ x + {terms}")
    assert list(fit.params) == ["Intercept", "x", "sigma", *names.split()]
    assert fit.usable and fit.k == len(fit.params)


def test_effects_in_another_parameter_have_its_name():
    fit = quiet_fit(DF, "y ~ x + (1 | g)", lk.Normal(sigma="~ (1 | h)"))
    assert list(fit.params)[-2:] == ["sd(g)", "sigma.sd(h)"]
    assert list(fit.effects("sigma.h").value) == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("(x || g)", "(1 | g) + (0 + x | g)"),
        ("(1 | top/g)", "(1 | g) + (1 | top)"),
        ("(x | g)", "(I(3 - x) | g)"),
    ],
)
def test_other_spellings_are_the_same_model(first, second):
    one, other = (quiet_fit(DF, f"y ~ x + {terms}") for terms in (first, second))
    assert (one.loglik, one.se["x"]) == pytest.approx((other.loglik, other.se["x"]), rel=1e-6)


@pytest.mark.parametrize(
    ("terms", "options", "words"),
    [
        ("(1 | one)", {}, r"`one` has one level, so `\(1 \| one\)`"),
        ("(arm | g)", {}, r"`arm` never varies within a level of `g`, so `\(arm \| g\)`"),
        ("(arm || g)", {}, "never varies"),
        ("(1 | row)", {}, r"`\(1 \| row\)` from the rows' own errors"),
        ("(1 | g) + (1 | g:top)", {}, r"`\(1 \| g\)`.*`\(1 \| g:top\)` apart"),
        ("(1 | g) + (0 + f | g)", {}, "apart"),
        ("(x + I(2 * x) | g)", {}, "apart"),
        ("(1 | g) + (x | g)", {}, "both give each `g` an intercept"),
        ("(C(row) | g)", {}, "the limit is 20"),
        ("(1 | g)", {"weights": "w", "weighting": "sampling"}, "Sampling weights"),
        ("(x | g)", {"fixed": {"cor(Intercept,x|g)": 1}}, "strictly between"),
        ("(x + z | g)", {"fixed": {"cor(x,z|g)": 0}}, "split the term"),
        ("(1 | g)", {"fixed": {"sd(g)": -1}}, "cannot be negative"),
        ("(x | g)", {"family": "laplace"}, "kink"),
        ("(1 | g)", {"family": "logistic", "reml": True}, "REML is for"),
        ("(1 | g) + (1 | h)", {"family": "logistic", "quadrature": 9}, "groupings cross"),
    ],
)
def test_what_cannot_be_fitted_is_refused_by_name(terms, options, words):
    with pytest.raises(lk.LikelyError, match=words):
        lk.fit(DF, f"y ~ x + {terms}", **options)


def test_a_binary_response_must_vary_within_some_group():
    df = DF.assign(y=DF.g % 2)
    with pytest.raises(lk.LikelyError, match=r"never varies within a level of `g`, so `sd\(g\)`"):
        lk.fit(df, "y ~ x + (1 | g)", "bernoulli")
    assert lk.fit(df, "y ~ x + (1 | g)", "bernoulli", fixed={"sd(g)": 1}).status == "converged"


def test_a_slope_needs_more_than_two_times():
    df = {"y": np.sin(np.arange(40) ** 2), "t": [0, 1] * 20, "id": np.arange(40) // 2}
    with pytest.raises(lk.LikelyError, match=r"`\(t \| id\)` from the rows' own errors"):
        lk.fit(df, "y ~ t + (t | id)")
    assert quiet_fit(df, "y ~ t + (t || id)").usable


def test_an_effect_for_each_row_is_for_counts_and_known_errors():
    assert lk.fit(DF, "count ~ x + (1 | row)", "poisson").status == "converged"
    assert lk.fit(DF, "y ~ x + (1 | row)", lk.Normal(sigma=0.5)).status == "converged"
    with pytest.raises(lk.LikelyError, match="chance in each row"):
        lk.fit(DF.assign(y=DF.y > 2), "y ~ (1 | row)", "bernoulli")


def test_a_large_table_is_judged_by_all_its_groups_if_the_first_cannot_tell():
    g = np.r_[np.arange(9000), 9000 + np.arange(600) // 6]
    rng = np.random.default_rng(0)
    assert lk.fit({"y": rng.normal(size=9100)[g] + rng.normal(size=len(g)), "g": g}, "y ~ (1 | g)").usable


def test_a_crossing_too_large_to_factor_is_refused():
    rng, count = np.random.default_rng(0), checks.MOST_CROSSED + 1
    df = {"a": np.arange(3 * count) // 3, "b": np.arange(3 * count) % count, "y": rng.normal(size=3 * count)}
    with pytest.raises(lk.LikelyError, match="8,001 effects of `b`; the limit is 8,000"):
        lk.fit(df, "y ~ (1 | a) + (1 | b)")
