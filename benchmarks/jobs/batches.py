"""Thousands of fits at once, beside a loop."""

import functools

import numpy as np
from harness import Entrant, Race, clock, job, peak_megabytes, table
from scipy import special

import likely as lk


@job("5,000 Weibull groups of 20 to 80 rows", 200)
def groups():
    import pandas as pd
    from scipy import stats

    rng = np.random.default_rng(1)
    codes = np.repeat(np.arange(5000), rng.integers(20, 81, 5000))
    scale, shape = 10 ** rng.uniform(0, 3, 5000), rng.uniform(0.7, 4, 5000)
    df = pd.DataFrame({"g": codes, "t": scale[codes] * rng.weibull(shape[codes])})

    def loop():
        return [(t, stats.weibull_min.fit(t, floc=0)) for _, t in df.groupby("g")["t"]]

    peer = Entrant(loop, lambda fits: sum(stats.weibull_min.logpdf(t, *p).sum() for t, p in fits), once=True)
    ours = Entrant(lambda: lk.fit_groups(df, "t", "weibull", by="g"), lambda fits: fits.loglik)
    return Race(ours, {"a SciPy loop": peer})


@job("2,000 bootstrap fits, logistic, 500 x 6", 10)
def bootstrap():
    import statsmodels.api as sm

    rng = np.random.default_rng(2)
    df, names, predictor = table(rng, 500, 6)
    df["y"] = (rng.random(500) < special.expit(predictor)).astype(int)
    fit = lk.fit(df, "y ~ " + " + ".join(names), "bernoulli")
    x, y, errors = sm.add_constant(df[names].to_numpy()), df["y"].to_numpy(), np.array(list(fit.se.values()))

    def loop():
        picks = np.random.default_rng(0).integers(500, size=(2000, 500))
        return np.array([sm.Logit(y[rows], x[rows]).fit(disp=0).params for rows in picks])

    # The two draw different rows, so their bootstrap errors agree only within Monte Carlo error.
    ours = Entrant(lambda: fit.bootstrap(2000, method="rows", rng=0), lambda b: list(b.se.values()) / errors)
    return Race(ours, {"a statsmodels loop": Entrant(loop, lambda draws: draws.std(axis=0) / errors)}, 0.08)


@job("a study of 1,000,000 replicates, Weibull, n = 50")
def study():
    study = functools.partial(lk.study, lk.Weibull(scale=2, shape=1.5), n=50, reps=1_000_000, rng=0)
    plain, default = (clock(functools.partial(study, method=method))[0] for method in ("profile", None))
    return f"{plain:.1f} s with plain profiles, {default:.1f} s by default, peak {peak_megabytes():,.0f} MB"
