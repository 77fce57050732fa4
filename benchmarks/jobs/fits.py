"""Single fits, standard errors included. Peers are imported inside each job, to keep processes light."""

import subprocess
import sys

import numpy as np
from harness import Entrant, Race, job, loglik, peak_megabytes, table
from scipy import special

import likely as lk


def minuit(cost, start, limits):
    from iminuit import Minuit

    search = Minuit(cost, *start)
    search.errordef, search.limits = Minuit.LIKELIHOOD, limits
    return search.migrad().hesse()


def weibull_race(rows):
    from scipy import stats

    x = np.sort(37 * np.random.default_rng(1).weibull(1.7, rows))

    def cost(scale, shape):
        z = shape * np.log(x / scale)
        return np.sum(np.exp(z) - z) - len(x) * np.log(shape)

    peers = {
        "SciPy": Entrant(
            lambda: stats.weibull_min.fit(x, floc=0), lambda p: stats.weibull_min.logpdf(x, *p).sum()
        ),
        "iminuit": Entrant(
            lambda: minuit(cost, (x.mean(), 1), (1e-9, None)), lambda m: -m.fval - np.log(x).sum()
        ),
    }
    return Race(Entrant(lambda: lk.fit(x, family="weibull"), loglik), peers)


@job("Weibull, 1,000,000 values", 10)
def weibull_large():
    return weibull_race(1_000_000)


@job("Weibull, 100 values", 2)
def weibull_small():
    race = weibull_race(100)
    return Race(race.ours, {"SciPy": race.peers["SciPy"]})


@job("Student t, 1,000,000 values", 10)
def student_t():
    from numba_stats import t

    x = np.sort(50 + 7 * np.random.default_rng(2).standard_t(4, 1_000_000))

    def peer():
        limits = [(1e-3, None), (None, None), (1e-9, None)]
        return minuit(lambda nu, mu, sigma: -t.logpdf(x, nu, mu, sigma).sum(), (5, x.mean(), x.std()), limits)

    ours = Entrant(lambda: lk.fit(x, family="student_t"), loglik)
    return Race(ours, {"iminuit with numba-stats": Entrant(peer, lambda m: -m.fval)})


def logistic_table(rows, count):
    rng = np.random.default_rng(3)
    df, names, predictor = table(rng, rows, count)
    df["y"] = (rng.random(rows) < special.expit(predictor - 0.5)).astype(int)
    return df, names, "y ~ " + " + ".join(names)


def logistic_race(rows, count):
    import glum
    from sklearn.linear_model import LogisticRegression

    df, names, formula = logistic_table(rows, count)
    x, y = df[names], df["y"]

    def reached(model):
        eta = x.to_numpy() @ np.ravel(model.coef_) + model.intercept_
        return np.sum(y * eta - np.logaddexp(0, eta))

    peers = {
        "scikit-learn": lambda: LogisticRegression(C=np.inf, solver="newton-cholesky", tol=1e-6).fit(x, y),
        "glum": lambda: glum.GeneralizedLinearRegressor(family="binomial", alpha=0).fit(x, y),
    }
    ours = Entrant(lambda: lk.fit(df, formula, "bernoulli"), loglik)
    return Race(ours, {name: Entrant(run, reached) for name, run in peers.items()})


@job("logistic, 1,000,000 x 20", 3)
def logistic_long():
    return logistic_race(1_000_000, 20)


@job("logistic, 100,000 x 200", 2)
def logistic_wide():
    return logistic_race(100_000, 200)


@job("negative binomial, 1,000,000 x 20", 10)
def negative_binomial():
    import statsmodels.api as sm

    rng = np.random.default_rng(4)
    df, names, predictor = table(rng, 1_000_000, 20)
    df["y"] = rng.poisson(np.exp(1 + 0.5 * predictor) * rng.gamma(2, 0.5, len(df)))

    def peer():
        return sm.NegativeBinomial(df["y"], sm.add_constant(df[names])).fit(method="newton", disp=0)

    ours = Entrant(lambda: lk.fit(df, "y ~ " + " + ".join(names), "negative_binomial"), loglik)
    return Race(ours, {"statsmodels": Entrant(peer, lambda fit: fit.llf)})


@job("a fresh process: import, and fit 100 values", 1.5)
def fresh_process():
    def process(code):
        script = "import numpy as np; x = 37 * np.random.default_rng(1).weibull(1.7, 100); " + code
        return Entrant(lambda: subprocess.check_output([sys.executable, "-c", script]), float)

    ours = process("import likely as lk; print(lk.fit(x, family='weibull').params['shape'])")
    peer = process("from scipy import stats; print(stats.weibull_min.fit(x, floc=0)[0])")
    return Race(ours, {"SciPy": peer}, 1e-3)


@job("censored Weibull regression, 100,000 x 8", 10)
def censored_weibull():
    from lifelines import WeibullAFTFitter

    rng = np.random.default_rng(5)
    df, names, predictor = table(rng, 100_000, 8)
    life, stop = np.exp(2 + 0.5 * predictor) * rng.weibull(1.5, len(df)), rng.uniform(2, 20, len(df))
    df["t"], df["e"] = np.minimum(life, stop), (life <= stop).astype(int)
    ours = Entrant(lambda: lk.fit(df, "surv(t, e) ~ " + " + ".join(names), "weibull"), loglik)
    peer = Entrant(lambda: WeibullAFTFitter().fit(df, "t", "e"), lambda fit: fit.log_likelihood_)
    return Race(ours, {"lifelines": peer})


@job("a user's own Weibull density, 1,000,000 values", 1 / 1.5)
def own_density():
    @lk.family(support="positive", scale="positive", shape="positive")
    def own(y, scale, shape):
        return np.log(shape / scale) + (shape - 1) * np.log(y / scale) - (y / scale) ** shape

    x = np.sort(37 * np.random.default_rng(1).weibull(1.7, 1_000_000))
    built_in = Entrant(lambda: lk.fit(x, family="weibull"), loglik)
    return Race(Entrant(lambda: lk.fit(x, family=own), loglik), {"built in": built_in})


def profile_race(rows):
    df, _, formula = logistic_table(rows, 9)
    fit = lk.fit(df, formula, "bernoulli")
    return Race(Entrant(fit.confint), {"one fit": Entrant(lambda: lk.fit(df, formula, "bernoulli"))})


@job("all 10 profile intervals, logistic, 1,000 rows", 1 / 30)
def profiles_small():
    return profile_race(1000)


@job("all 10 profile intervals, logistic, 200,000 rows", 1 / 30)
def profiles_large():
    return profile_race(200_000)


@job("memory added by a logistic fit, 5,000,000 x 20")
def memory():
    df, _, formula = logistic_table(5_000_000, 20)
    before = peak_megabytes()
    lk.fit(df, formula, "bernoulli")
    return f"{peak_megabytes() - before:,.0f} MB, for {df.memory_usage().sum() / 1e6:,.0f} MB of columns"


@job("Poisson, a factor of 2,000 levels on 1,000,000 rows")
def wide_factor():
    from harness import clock

    rng = np.random.default_rng(6)
    df, _, predictor = table(rng, 1_000_000, 3)
    codes = rng.integers(2000, size=len(df))
    df["g"] = np.array([f"site {i}" for i in range(2000)])[codes]
    df["y"] = rng.poisson(np.exp(0.3 * predictor + rng.normal(0.5, 0.4, 2000)[codes]))
    seconds, fit = clock(lambda: lk.fit(df, "y ~ x0 + x1 + x2 + g", "poisson"))
    return f"{seconds:.1f} s, {fit.status}, peak {peak_megabytes():,.0f} MB"
