import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import special

import likely as lk


@pytest.fixture(scope="module")
def table():
    rng, n = np.random.default_rng(0), 200
    x, u = rng.normal(size=n), rng.uniform(1, 5, n)
    time = np.exp(0.3 * x) * rng.weibull(1.1, n)
    columns = {
        "x": x,
        "u": u,
        "g": rng.choice(list("abc"), n),
        "h": rng.choice(list("pq"), n),
        "site": np.arange(n) // 5,
        "z": 1 + x + rng.normal(size=n),
        "yes": (rng.random(n) < special.expit(x)) * 1,
        "count": rng.negative_binomial(8, 8 / (8 + np.exp(1 + 0.3 * x))),
        "wins": rng.binomial(10, 0.3, n),
        "time": time,
        "stop": time.clip(max=1.3),
        "seen": time < 1.3,
        "rate": 2 * u / (1 + 0.1 * u) + rng.normal(size=n),
        "share": rng.beta(2, 3, n),
    }
    return pd.DataFrame(columns)


@pytest.fixture(scope="module")
def fit(table):
    """Fits to the shared table; a maximum on an edge is expected here, and no cause for a warning."""

    def quietly(formula, family="normal", **options):
        with warnings.catch_warnings(action="ignore", category=lk.FitWarning):
            return lk.fit(table, formula, family, **options)

    return quietly
