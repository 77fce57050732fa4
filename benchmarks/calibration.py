"""How often 95% intervals miss, and 5% tests reject, in small samples: by default, and by the textbook.

usage: python benchmarks/calibration.py [--reps 1000] [--workers 2] [DESIGN ...]
A sample without a maximum is left out. Each figure has a Monte Carlo error of about 22 / sqrt(reps) points.
"""

import argparse
import os
import warnings
from concurrent.futures import ProcessPoolExecutor

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["LIKELY_THREADS"] = "1"

import numpy as np
from scipy import special, stats

import likely as lk
from likely.errors import NoMaximum

X = np.random.default_rng(1).normal(size=(80, 4))
METHODS = (None, "profile", "wald")
DESIGNS = {}


def design(name):
    def keep(function):
        DESIGNS[name] = function
        return function

    return keep


def table(y, columns, **more):
    return {"y": y, **{f"x{j}": X[: len(y), j] for j in range(columns)}, **more}


def sides(interval, truth):
    """Whether it lies wholly above the truth, and whether wholly below."""
    low, high = np.ravel(interval)
    return low > truth, high < truth


def of_parameter(fit, name, truth):
    return of_quantity(fit.derive(f"`{name}`"), truth)


def of_quantity(quantity, truth):
    robust = quantity.result.sandwich is not None or np.isnan(quantity.result.loglik)
    return [
        (np.nan, np.nan) if robust and method == "profile" else sides(quantity.confint(method=method), truth)
        for method in METHODS
    ]


def of_test(pvalue):
    return [(pvalue(method) <= 0.05, np.nan) for method in (None, "chi2", "wald")]


@design("normal, 12 rows, 4 coefficients: a slope")
def _(rng):
    return of_parameter(lk.fit(table(rng.normal(size=12), 3), "y ~ ."), "x0", 0)


@design("normal, 10 rows: the 95th percentile")
def _(rng):
    return of_quantity(lk.fit(rng.normal(size=10)).quantile(0.95), special.ndtri(0.95))


@design("log-normal, 12 rows: the mean")
def _(rng):
    return of_quantity(lk.fit(rng.lognormal(size=12), family="log_normal").mean(), np.exp(0.5))


@design("Michaelis-Menten, 10 rows: K")
def _(rng):
    dose = np.repeat([0.5, 1, 2, 4, 8], 2)
    rows = {"y": 5 * dose / (2 + dose) + rng.normal(0, 0.3, 10), "dose": dose}
    fit = lk.fit(rows, "y", lk.Normal(mu="top * dose / (K + dose)"), start={"top": 5, "K": 2})
    return of_parameter(fit, "K", 2)


@design("gamma, 8 rows: the shape")
def _(rng):
    return of_parameter(lk.fit(rng.gamma(2, size=8), family="gamma"), "shape", 2)


@design("inverse Gaussian, 15 rows, 3 coefficients: a slope")
def _(rng):
    return of_parameter(lk.fit(table(rng.wald(1, 4, 15), 2), "y ~ .", "inverse_gaussian"), "x0", 0)


@design("beta, 16 rows, 3 coefficients: a slope")
def _(rng):
    return of_parameter(lk.fit(table(rng.beta(3, 7, 16), 2), "y ~ .", "beta"), "x0", 0)


@design("Student t with 4 df, 15 rows, 3 coefficients: a slope")
def _(rng):
    return of_parameter(lk.fit(table(rng.standard_t(4, 15), 2), "y ~ .", lk.StudentT(nu=4)), "x0", 0)


@design("Gumbel, 15 rows: the 100-year level")
def _(rng):
    return of_quantity(lk.fit(rng.gumbel(size=15), family="gumbel").quantile(0.99), stats.gumbel_r.ppf(0.99))


@design("GEV, 40 rows: xi")
def _(rng):
    return of_parameter(lk.fit(stats.genextreme(-0.1).rvs(40, rng), family="gev"), "xi", 0.1)


@design("von Mises, 10 rows: the concentration")
def _(rng):
    return of_parameter(lk.fit(rng.vonmises(0, 3, 10), family="von_mises"), "kappa", 3)


@design("log-logistic, 20 rows, censored at random: the median")
def _(rng):
    life, end = np.exp(rng.logistic(0, 0.5, 20)), rng.uniform(0.5, 4, 20)
    fit = lk.fit({"t": np.minimum(life, end), "seen": life < end}, "surv(t, seen)", "log_logistic")
    return of_quantity(fit.quantile(0.5), 1)


@design("Weibull, 20 rows, stopped at the 10th failure: the B10 life")
def _(rng):
    life = np.sort(rng.weibull(2, 20))
    fit = lk.fit({"t": np.minimum(life, life[9]), "seen": life <= life[9]}, "surv(t, seen)", "weibull")
    return of_quantity(fit.quantile(0.1), np.sqrt(-np.log(0.9)))


@design("Weibull, 25 rows, inspected 6 times: the shape")
def _(rng):
    visits = np.r_[np.arange(7) * 0.3, np.inf]
    after = np.searchsorted(visits, rng.weibull(2, 25))
    return of_parameter(
        lk.fit({"a": visits[after - 1], "b": visits[after]}, "interval(a, b)", "weibull"), "shape", 2
    )


@design("truncated log-normal, 25 rows: sigma")
def _(rng):
    values = np.exp(special.ndtri(rng.uniform(0.15, 1, 25)))
    return of_parameter(
        lk.fit(values, family=lk.Truncated("log_normal", lower=np.exp(special.ndtri(0.15)))), "sigma", 1
    )


@design("Poisson, 12 rows, 3 coefficients: a slope")
def _(rng):
    return of_parameter(lk.fit(table(rng.poisson(3, 12), 2), "y ~ .", "poisson"), "x0", 0)


@design("beta-binomial, 20 rows, 3 coefficients: a slope")
def _(rng):
    rows = table(rng.binomial(30, rng.beta(2, 3, 20)), 2)
    return of_parameter(lk.fit(rows, "y ~ .", lk.BetaBinomial(n=30)), "x0", 0)


@design("zero-inflated Poisson, 30 rows: a slope")
def _(rng):
    rows = table(rng.poisson(4, 30) * (rng.random(30) > 0.3), 2)
    return of_parameter(lk.fit(rows, "y ~ .", lk.ZeroInflated("poisson")), "x0", 0)


@design("ordinal, 40 rows, 4 slopes: a slope")
def _(rng):
    rows = table(np.digitize(X[:40, 0] + rng.logistic(size=40), [-1, 0, 1]), 4)
    return of_parameter(lk.fit(rows, "y ~ .", "ordinal"), "x0", 1)


@design("quasi-Poisson, 15 rows, 3 coefficients: a slope")
def _(rng):
    return of_parameter(lk.fit(table(3.0 * rng.poisson(5, 15), 2), "y ~ .", "quasi_poisson"), "x0", 0)


@design("unequal spreads, 20 rows, robust: a slope")
def _(rng):
    rows = table(rng.normal(size=20) * np.exp(0.4 * X[:20, 0]), 2)
    return of_parameter(lk.fit(rows, "y ~ .").robust(), "x0", 0)


@design("Poisson, 10 clusters, robust: a cluster's treatment")
def _(rng):
    site = np.repeat(np.arange(10), [3, 4, 5, 6, 7] * 2)
    rows = {"y": rng.poisson(rng.gamma(6, size=10)[site]), "treated": site % 2, "site": site}
    return of_parameter(lk.fit(rows, "y ~ treated", "poisson").robust("site"), "treated", 0)


@design("test: Weibull, 20 rows, 5 groups")
def _(rng):
    fit = lk.fit({"y": rng.weibull(2, 20), "g": list("abcde") * 4}, "y ~ g", "weibull")
    return of_test(lambda method: fit.drop1(method=method).pvalue["g"])


@design("test: equal spreads, 18 rows, 3 groups")
def _(rng):
    fit = lk.fit({"y": rng.normal(size=18), "g": list("abc") * 6}, "y ~ g", lk.Normal(sigma="~ g"))
    return of_test(lambda method: fit.test("sigma.g[T.b] = 0", "sigma.g[T.c] = 0", method=method).pvalue)


@design("test: negative binomial, 24 rows, 4 groups")
def _(rng):
    rows = {"y": rng.negative_binomial(3, 0.2, 24), "g": list("abcd") * 6}
    return of_test(lambda method: lk.fit(rows, "y ~ g", "negative_binomial").anova(method=method).pvalue["g"])


@design("test: logistic, 50 rows, 3 of 4 slopes")
def _(rng):
    fit = lk.fit(table(rng.random(50) < special.expit(X[:50, 0]), 4), "y ~ .", "bernoulli")
    return of_test(lambda method: fit.test("x1 = x2 = x3 = 0", method=method).pvalue)


@design("test: censored log-normal, 24 rows, 3 groups")
def _(rng):
    life = rng.lognormal(size=24)
    rows = {"t": np.minimum(life, 1.6), "seen": life < 1.6, "g": list("abc") * 8}
    return of_test(
        lambda method: lk.fit(rows, "surv(t, seen) ~ g", "log_normal").drop1(method=method).pvalue["g"]
    )


@design("test: normal within skew normal, 60 rows")
def _(rng):
    y = rng.normal(size=60)
    simple, full = lk.fit(y), lk.fit(y, family="skew_normal")
    return [(lk.lrt(simple, full, method).pvalue <= 0.05, np.nan) for method in (None, "chi2")] + [
        (np.nan,) * 2
    ]


@design("a new response: Weibull, 10 rows")
def _(rng):
    fit, truth = lk.fit(rng.weibull(2, 10), family="weibull"), stats.weibull_min(2)
    intervals = fit.prediction_interval(), fit.predict().interval(0.95)
    return [(truth.cdf(low), truth.sf(high)) for low, high in intervals] + [(np.nan,) * 2]


@design("a new response: gamma, 15 rows, 3 coefficients")
def _(rng):
    fit, new = lk.fit(table(rng.gamma(3, size=15), 2), "y ~ .", "gamma"), {"x0": 1, "x1": -1}
    intervals = map(np.ravel, (fit.prediction_interval(new), fit.predict(new).interval(0.95)))
    return [(stats.gamma.cdf(low, 3), stats.gamma.sf(high, 3)) for low, high in intervals] + [(np.nan,) * 2]


def misses(name, seeds):
    found = []
    with warnings.catch_warnings(action="ignore", category=lk.FitWarning):
        for seed in seeds:
            try:
                found.append(DESIGNS[name](np.random.default_rng([seed, len(name)])))
            except NoMaximum:
                continue
    return np.array(found, float).reshape(-1, 3, 2)


def cell(above, below):
    if np.isnan(above):
        return ""
    return f"{above:.1f}" if np.isnan(below) else f"{above + below:.1f} ({above:.1f}, {below:.1f})"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("only", nargs="*", help="words of the designs' names")
    parser.add_argument("--reps", type=int, default=1000)
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    print("| design | default | profile | Wald |\n|---|---|---|---|")
    with ProcessPoolExecutor(options.workers) as pool:
        for name in DESIGNS:
            if not options.only or any(word in name for word in options.only):
                seeds = np.array_split(np.arange(options.reps), 20)
                shares = 100 * np.concatenate(list(pool.map(misses, [name] * 20, seeds))).mean(axis=0)
                print(f"| {name} | {' | '.join(cell(*pair) for pair in shares)} |", flush=True)


if __name__ == "__main__":
    main()
