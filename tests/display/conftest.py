import numpy as np
import pandas as pd
import pytest
from scipy import special

import likely as lk


@pytest.fixture(scope="session")
def table():
    rng = np.random.default_rng(0)
    x, g = rng.normal(size=150), rng.choice(list("abc"), 150)
    life = np.exp(0.3 * x) * rng.weibull(2, 150)
    return pd.DataFrame(
        {
            "x": x,
            "g": g,
            "site": np.arange(150) // 10,
            "z": 1 + x + rng.normal(size=150) + rng.normal(size=15).repeat(10),
            "y": (rng.random(150) < special.expit(x)).astype(int),
            "k": rng.poisson(np.exp(1 + 0.3 * x)),
            "life": life,
            "t": np.minimum(life, 1.3),
            "seen": life < 1.3,
        }
    )


@pytest.fixture(scope="session")
def results(table):
    """One of each public result class."""
    fit, flat = lk.fit(table, "k ~ x", "poisson"), lk.fit(table, "k ~ 1", "poisson")
    sample, truth = lk.fit(table, "life", "weibull"), lk.Weibull(scale=2, shape=1.5)
    subsets = lk.subsets(table, "k ~ x + g", "poisson")
    coin = lk.fit([3], family=lk.Binomial(n=5), priors={"p": lk.Beta(a=2, b=2)})
    made = [
        fit,
        sample.quantile([0.5, 0.9, 0.99]),
        sample.profile("shape"),
        lk.fit_groups(table, "life", "weibull", by="g"),
        sample.bootstrap(200, rng=0),
        lk.study(truth, n=[10, 40], reps=200, rng=0),
        coin.posterior(rng=0),
        lk.lrt(flat, fit),
        lk.choose({"flat": flat, "slope": fit}),
        lk.cross_validate({"flat": flat, "slope": fit}),
        lk.table([flat, fit]),
        fit.drop1(),
        lk.fit(table, "z ~ x + (1 | site)").effects(),
        fit.test("x = 0"),
        sample.gof(99, rng=0),
        subsets,
        subsets.average(),
        subsets.average().mean({"x": [0, 1], "g": ["a", "b"]}),
        lk.power("exponential", "weibull", truth, n=[10, 30], reps=100, rng=0),
        lk.selection_rates(truth, ["exponential", "weibull"], n=[10, 30], reps=100, rng=0),
    ]
    return {type(result).__name__: result for result in made}
