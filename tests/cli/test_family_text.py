import inspect

import numpy as np
import pytest

import likely as lk
from likely.families import FAMILIES
from likely.families.text import as_family

WRITTEN = {
    "Student-T": lk.StudentT(),
    " negative binomial ( size = 2 , ) ": lk.NegativeBinomial(size=2),
    "binomial(n=trials, p=1/4)": lk.Binomial(n="trials", p=0.25),
    "binomial(n=number of trials)": lk.Binomial(n="number of trials"),
    "binomial(n=`men's (all), 2020`)": lk.Binomial(n="`men's (all), 2020`"),
    "binomial(n=[3, 4])": lk.Binomial(n=[3, 4]),
    "normal(sigma=~ x + C(g, Treatment('a,b')) + a:b)": lk.Normal(sigma="~ x + C(g, Treatment('a,b')) + a:b"),
    "Normal(mu='a*x/(b+x)', sigma=2)": lk.Normal(mu="a*x/(b+x)", sigma=2),
    "normal(mu=a*exp(-b*x))": lk.Normal(mu="a*exp(-b*x)"),
    "normal(mu=(a + b) * (x == 1))": lk.Normal(mu="(a + b) * (x == 1)"),
    "lk.Normal(mu=-1e-3, sigma=None)": lk.Normal(mu=-0.001),
    "beta(a=None, b=None)": lk.Beta(a=None, b=None),
    "truncated(weibull, lower=entry)": lk.Truncated(lk.Weibull(), lower="entry"),
    "truncated(normal(sigma=1), -inf, 3)": lk.Truncated(lk.Normal(sigma=1), upper=3),
    "shifted(truncated('gamma', upper=9), shift=1)": lk.Shifted(lk.Truncated("gamma", upper=9), shift=1),
    "dirichlet(alpha=[3,3,3])": lk.Dirichlet(alpha=[3, 3, 3]),
    "multivariate_normal(mu=(0, 1), cov=[[2, 1], [1, 2]])": lk.MultivariateNormal(
        mu=[0, 1], cov=[[2, 1], [1, 2]]
    ),
    "categorical(p={a: 0.25, 'b:c': 0.75})": lk.Categorical(p={"a": 0.25, "b:c": 0.75}),
    "mixture(normal, normal)": lk.Mixture(lk.Normal(), lk.Normal()),
    "mixture(gamma(shape=2), weibull, weight=~ x)": lk.Mixture(lk.Gamma(shape=2), "weibull", weight="~ x"),
    "zero_inflated(poisson, zero=~x)": lk.ZeroInflated("poisson", zero="~x"),
    "hurdle(inner=poisson(mean=2))": lk.Hurdle(lk.Poisson(mean=2)),
    "garch(p=1, q=1, noise=student_t)": lk.GARCH(noise="student_t"),
    "garch(2, 1, alpha=[0.1, 0.2])": lk.GARCH(2, 1, alpha=[0.1, 0.2]),
    "garch(p=2, alpha[2]=0.1)": lk.GARCH(p=2, **{"alpha[2]": 0.1}),
}


@pytest.mark.parametrize("text", WRITTEN)
def test_text_means_what_the_python_does_and_the_repr_reads_back(text):
    expected = WRITTEN[text]
    for parsed in (as_family(text), as_family(repr(expected))):
        assert type(parsed) is type(expected)
        assert repr(parsed) == repr(expected)
        np.testing.assert_equal(dict(parsed.params), dict(expected.params))


@pytest.mark.parametrize("name", sorted({*FAMILIES, "arma", "hidden_markov"}))
def test_every_familys_repr_reads_back(name):
    make = {**FAMILIES, "arma": lk.ARMA, "hidden_markov": lk.HiddenMarkov}[name]
    if name == "mixture":
        family = make("gamma", "weibull", weight=[0.25, 0.75])
    elif name == "hidden_markov":
        family = make("gamma", "weibull", transition=[[0.75, 0.25], [None, None]])
    elif "inner" in inspect.signature(make).parameters:
        family = make(
            "gamma" if name == "shifted" else "poisson", **{"lower": 1} if name == "truncated" else {}
        )
    else:
        family = make(**{p.name: 7 for p in make.parameters if p.required})
    assert repr(as_family(repr(family))) == repr(family)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "Cannot read"),
        ("gama", "Did you mean `gamma`"),
        ("gamma, weibull", "one name"),
        ("gamma(shape=2", "without its partner"),
        ("gamma(shape=2))", "without its partner"),
        ("gamma(shape='2)", "without its partner"),
        ("gamma(shap=2)", "Did you mean `shape`"),
        ("gamma(shape=)", "no value"),
        ("gamma(shape=1, shape=2)", "twice"),
        ("gamma(shape=-1)", "between 0 and inf"),
        ("gamma(self=1)", "gamma"),
        ("normal(0, 1)", r"Normal\(mu=\.\.\., sigma=\.\.\.\)"),
        ("normal(mu={a: 1})", "cannot be"),
        ("truncated", "another family"),
        ("truncated(gamma, low=1)", "Did you mean `lower`"),
        ("categorical(p=0.5)", "[Cc]ategorical"),
        ("categorical(p=[a, b])", "[Cc]ategorical|`p`"),
        ("categorical(p={a})", "mapping"),
        ("mixture(normal, normal, weight=[a, b])", "[Mm]ixture|`weight`"),
        ("__import__('os')", "no family"),
        ("shifted(" * 60 + "gamma" + ")" * 60, "more than 50 deep"),
        ("normal(mu=" + "x+" * 60_000 + "1)", "limit is 100,000"),
    ],
    ids=lambda text: text[:30],
)
def test_mistakes_are_explained(text, message):
    with pytest.raises(lk.LikelyError, match=message):
        as_family(text)
