"""All subsets of a regression, and ranking families."""

import itertools
import warnings

import numpy as np
from harness import Entrant, Race, clock, job, logistic_table, peak_megabytes, timed

import likely as lk


@job("all 4,096 subsets of a 400-row logistic regression", target=10)
def subsets():
    from statsmodels.api import Logit

    frame, names = logistic_table(400, 12)
    design, y = np.c_[np.ones(len(frame)), frame[names]], frame["y"].to_numpy()

    def loop():
        masks = itertools.product([False, True], repeat=len(names))
        return [Logit(y, design[:, [True, *mask]]).fit(disp=False).llf for mask in masks]

    ours = Entrant(
        lambda: lk.subsets(frame, "y ~ " + " + ".join(names), "bernoulli"),
        lambda found: np.sort(found.columns["loglik"]),
    )
    return Race(ours, {"statsmodels": Entrant(loop, np.sort)}, tolerance=1e-6)


@job("`rank` of 21 families on 100,000 values", target=10)
def rank():
    from scipy import stats

    y = 3 * np.random.default_rng(0).weibull(1.7, 100_000)
    positive = ("expon", "gamma", "weibull_min", "lognorm", "fisk", "invgauss", "genpareto", "pareto")
    positive += ("gompertz", "gengamma", "burr12")
    real = ("norm", "t", "logistic", "laplace", "cauchy", "skewnorm", "gumbel_r", "genextreme", "uniform")
    real += ("jf_skew_t",)  # SciPy's own skewed t, with as many parameters as Hansen's

    def loglik(name):
        family = getattr(stats, name)
        return family.logpdf(y, *family.fit(y, **({"floc": 0} if name in positive else {}))).sum()

    def loop():
        with warnings.catch_warnings(action="ignore"):
            return max(map(loglik, positive + real))

    ours = Entrant(lambda: lk.rank(y), lambda found: found.columns["loglik"].max())
    return Race(ours, {"SciPy": Entrant(loop, float)})


@job("all 262,144 subsets of a 400-row logistic regression, and their average", slow=True)
def many_subsets():
    frame, names = logistic_table(400, 18)
    seconds, _ = clock(lambda: lk.subsets(frame, "y ~ " + " + ".join(names), "bernoulli").average())
    return f"{seconds:.1f} s, at most {peak_megabytes():,.0f} MB"


@job("Size of the default 5% tests, 4,000 samples of 200", slow=True)
def sizes():
    normal, exponential, poisson = lk.Normal(mu=0, sigma=1), lk.Exponential(mean=2), lk.Poisson(mean=3)
    data = {"y": normal.rvs(200, rng=0), "g": np.arange(200) // 5}
    with warnings.catch_warnings(action="ignore"):
        pooled, grouped, arch = (
            lk.fit(data, *model) for model in (["y ~ 1"], ["y ~ 1 + (1 | g)"], ["y", lk.GARCH(1, 0)])
        )
    pairs = {
        "Weibull": (exponential, "weibull"),
        "GPD": (exponential, "gpd"),
        "GEV": (lk.Gumbel(loc=0, scale=1), "gev"),
        "skew normal": (normal, "skew_normal"),
        "shift": (exponential, lk.Shifted("exponential")),
        "beta-binomial": (lk.Binomial(n=10, p=0.3), lk.BetaBinomial(n=10)),
        "negative binomial": (poisson, "negative_binomial"),
        "extra zeros": (poisson, lk.ZeroInflated("poisson")),
        "Student t": (normal, "student_t"),
    }
    found = {
        name: lk.power(true.freed(), full, true, 200, 4000, rng=0) for name, (true, full) in pairs.items()
    }
    found["random intercept"] = lk.power(pooled, grouped, reps=4000, rng=0)
    found["ARCH"] = lk.power(pooled, arch, reps=4000, rng=0)
    return ", ".join(f"{name} {100 * one.size:.1f}%" for name, one in found.items())


def cross_validation(rows, folds):
    frame, names = logistic_table(rows, 8)
    formula = "y ~ " + " + ".join(names)
    _, one, fit = timed(Entrant(lambda: lk.fit(frame, formula, "bernoulli")))
    _, all_folds, _ = timed(Entrant(lambda: lk.cross_validate(fit, folds)))
    return f"{all_folds / one:.1f} fits at {rows:,} rows"


@job("ten folds of a logistic regression on 8 columns, in single fits (at most 8)")
def ten_folds():
    return ", ".join(cross_validation(rows, 10) for rows in (300, 10_000, 300_000))


@job("leave-one-out of the same, in single fits (at most 100)")
def leave_one_out():
    return cross_validation(1000, "loo")
