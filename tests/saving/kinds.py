"""One fit of every kind, on seeded data, with new rows to predict."""

import functools
import warnings

import numpy as np
import pandas as pd
from scipy import special, stats

import likely as lk
from likely.models.abilities import Forecasts


@functools.cache
def table():
    rng, n = np.random.default_rng(8), 120
    x, dose = rng.normal(size=n), rng.uniform(0.5, 6, n)
    site = np.repeat([f"site {i}" for i in range(12)], 10)
    life = np.exp(0.3 * x) * rng.weibull(2, n)
    shares = rng.dirichlet([2, 3, 4], n)
    returns, variance = np.zeros(n), 1.0
    for t in range(1, n):
        variance = 0.2 + 0.5 * returns[t - 1] ** 2 + 0.3 * variance
        returns[t] = np.sqrt(variance) * rng.normal()
    return pd.DataFrame(
        {
            "x": x,
            "dose": dose,
            "g": rng.choice(["a", "<b>", "é"], n),
            "site": site,
            "day": pd.to_datetime("2020-01-01") + pd.to_timedelta(rng.integers(0, 3, n), "D"),
            "y": 1 + x + rng.normal(size=n) + np.repeat(rng.normal(size=12), 10),
            "rate": 4 * dose / (1.5 + dose) + rng.normal(0, 0.2, n),
            "count": rng.poisson(np.exp(1 + 0.4 * x)) * (rng.random(n) > 0.25),
            "trials": (trials := rng.integers(5, 20, n)),
            "wins": rng.binomial(trials, special.expit(x)),
            "answer": np.where(rng.random(n) < special.expit(x), "yes", "no"),
            "grade": np.digitize(x + rng.logistic(size=n), [-1, 0.5]),
            "life": life,
            "time": np.minimum(life, 1.3),
            "failed": life < 1.3,
            "entry": life * rng.uniform(0, 0.5, n),
            "two": rng.normal(np.where(rng.random(n) < 0.4, -3, 2)),
            "returns": returns,
            "gappy": np.where(np.arange(n) % 17, x + rng.normal(size=n), np.nan),
            "w": rng.integers(1, 4, n),
            **dict(zip(["s1", "s2", "s3"], shares.T)),
        }
    )


NEW = {
    "x": [-0.5, 1.0],
    "dose": [1.0, 4.0],
    "g": ["é", "a"],
    "site": ["site 3", "elsewhere"],
    "day": pd.to_datetime(["2020-01-02", "2020-01-03"]),
    "trials": [7, 12],
    "entry": [0.1, 0.0],
}


@lk.family(support="positive", rate="positive", shape=(0, 20), start=lambda y: {"rate": 1 / y.mean()})
def Gompertz(y, rate, shape):
    return np.log(rate) + shape * y - rate / shape * np.expm1(shape * y)


def fit(formula, family="normal", **options):
    return lk.fit(table(), formula, family, **options)


def regression(mu, log_sd):
    return stats.norm.logpdf(table().y, mu[0] + mu[1] * table().x, np.exp(log_sd))


KINDS = {
    "sample": lambda: lk.fit(table().life.to_numpy(), family="weibull"),
    "all_fixed": lambda: lk.fit([63], family=lk.Binomial(n=100, p=0.5)),
    "terms": lambda: fit("y ~ x * g + C(day)", lk.StudentT(sigma="~ dose", nu=6)),
    "transforms": lambda: fit("y ~ scale(x) + bs(dose, df=4, lower_bound=0, upper_bound=7) + C(g, Sum)"),
    "bases": lambda: fit("rate ~ poly(x, 2) + cr(dose, df=3, constraints='center')"),
    "dot": lambda: lk.fit(table()[["y", "x", "g"]], "y ~ ."),
    "links": lambda: fit("answer ~ x", "bernoulli", link="probit"),
    "offset": lambda: fit("count ~ x + offset(log(dose))", "negative_binomial", weights="w"),
    "missing": lambda: fit("gappy ~ x"),
    "trials": lambda: fit("wins ~ x", lk.Binomial(n="trials")),
    "by_row": lambda: fit(
        "wins ~ x", lk.Binomial(n=table().trials.to_numpy()), weights=table().dose, weighting="frequency"
    ),
    "censored": lambda: fit("surv(time, failed) ~ x", "weibull"),
    "truncated": lambda: fit("life", lk.Truncated(lk.Weibull(), lower="entry")),
    "shifted": lambda: fit("rate", lk.Shifted(lk.Truncated("normal", 0, np.inf), shift=0.1)),
    "beta_by_shapes": lambda: fit("s1", lk.Beta(a=None, b=None)),
    "edge": lambda: fit("dose", "uniform"),
    "constrained": lambda: fit(
        "y ~ x + dose", fixed={"dose": 0.1}, bounds={"x": (0, None), "sigma": (0.5, 9)}
    ),
    "priors": lambda: fit(
        "y ~ x + g",
        priors={
            "slopes": lk.Laplace(mu=0, scale=0.1),
            "Intercept": stats.t(3),
            "sigma": stats.halfnorm(0, 2),
        },
    ),
    "jeffreys": lambda: fit("answer ~ x", "bernoulli", priors="jeffreys"),
    "expression": lambda: fit(
        "rate", lk.Normal(mu="top * dose / (half + dose)"), start={"top": 3, "half": 1}
    ),
    "traced": lambda: fit(
        "rate", lk.Normal(mu=lambda dose, b, a: a * -np.expm1(-b * dose)), start={"b": 1, "a": 3}
    ),
    "own_family": lambda: fit("surv(time, failed) ~ x", Gompertz),
    "categorical": lambda: fit("g", "categorical", priors={"p": stats.dirichlet([2, 2, 2])}),
    "categorical_fixed": lambda: fit("grade", lk.Categorical(p={2: 0.3, 0: 0.3, 1: 0.4})),
    "multinomial": lambda: fit("g ~ x", "categorical"),
    "ordinal": lambda: fit("grade ~ x", "ordinal"),
    "dirichlet": lambda: fit("s1 + s2 + s3 ~ x", "dirichlet"),
    "multivariate": lambda: lk.fit(table()[["x", "y"]].to_numpy(), family=lk.MultivariateNormal(mu=[0, 1])),
    "robust": lambda: fit("count ~ x", "poisson").robust("site"),
    "absorbed": lambda: fit("count ~ x + absorb(g) + absorb(day)", "poisson"),
    "two_way": lambda: fit("y ~ x").robust(["site", "g"], "CR0"),
    "reml": lambda: fit("life ~ x", "log_normal", reml=True),
    "precision": lambda: fit("life ~ x", "gamma", weights="dose", weighting="precision"),
    "sampling": lambda: fit("answer ~ x", "bernoulli", weights="dose", weighting="sampling"),
    "quasi": lambda: fit("count ~ x", "quasi_poisson"),
    "maximized": lambda: lk.maximize(
        regression, {"mu": [0, 0], "log_sd": 0}, bounds={"log_sd": (-3, 3)}, priors={"mu": stats.logistic()}
    ),
    "maximized_total": lambda: lk.maximize(
        lambda a, b: -((a - 1) ** 2) - (a - b) ** 2, {"a": 0, "b": 0}, fixed={"b": 2}
    ),
    "one_group": lambda: lk.fit_groups(table()[["y", "x", "site"]], "y ~ .", by="site")["site 4"],
    "boundary": lambda: lk.fit([20], family=lk.Binomial(n=20)),
    "separated": lambda: fit("I(x > 0) ~ x", "bernoulli"),
    "unidentified": lambda: fit("y ~ x + I(2 * x)"),
    "unbounded": lambda: lk.fit([2.0, 2.0, 2.0]),
    "no_maximum": lambda: lk.maximize(lambda p: p * p, {"p": 0.5}),
    "failed": lambda: lk.fit_groups(table().assign(y=table().y.where(table().g != "a")), "y", by="g")["a"],
    "mixture": lambda: fit("two", lk.Mixture(lk.Normal(), lk.Normal())),
    "mixture_terms": lambda: fit("two", lk.Mixture(lk.Normal(sigma=1), lk.Logistic(), weight="~ x")),
    "mixture_fixed": lambda: fit("two", lk.Mixture("normal", "normal", weight=np.array([0.4, 0.6]))),
    "vector_mixture": lambda: fit("two + y ~ x", lk.Mixture("multivariate_normal", "multivariate_normal")),
    "zero_inflated": lambda: fit("count ~ x", lk.ZeroInflated("poisson", zero="~ dose")),
    "hurdle": lambda: fit("count ~ x", lk.Hurdle("poisson")),
    "random_intercept": lambda: fit("y ~ x + (1 | site)"),
    "random_slopes": lambda: fit("y ~ x + (x | site) + (1 | g)"),
    "random_counts": lambda: fit("wins ~ x + (1 | site)", lk.Binomial(n="trials"), quadrature=1),
    "random_names": lambda: fit(
        "rate",
        lk.Normal(mu="top * dose / (half + dose)"),
        terms={"top": "~ g + (1 | site)", "half": "~ x"},
        start={"top": 3, "half": 1},
    ),
    "arma": lambda: fit("gappy ~ x", lk.ARMA(1, 1)),
    "hidden_markov": lambda: fit("two", lk.HiddenMarkov("normal", "normal")),
    "gjr": lambda: fit("returns", lk.GARCH(noise="skew_t", asymmetric=True, ar=1, nu=8)),
    "garch": lambda: fit("returns", lk.GARCH(p=2, q=1, noise="student_t", nu=8)),
}


@functools.cache
def made(kind):
    with warnings.catch_warnings(action="ignore", category=lk.FitWarning):
        return KINDS[kind]()


def answers(fitted):
    """All that a loaded fit must give as the live one does. A refusal counts as an answer."""

    def described(quantity):
        return [quantity.value, quantity.se, *quantity.confint(method="wald")]

    def distributions():
        return fitted.forecast(newdata=NEW) if isinstance(fitted.model, Forecasts) else fitted.predict(NEW)

    questions = {
        "params": lambda: list(fitted.params.values()),
        "se": lambda: list(fitted.se.values()),
        "cov": lambda: fitted.cov,
        "scores": lambda: [fitted.loglik, fitted.k, fitted.nobs, fitted.aicc, fitted.bic],
        "confint": lambda: list(fitted.confint().values()),
        "wald": lambda: list(fitted.confint(0.8, "wald").values()),
        "pvalues": lambda: [list(fitted.pvalues.values()), list(fitted.df.values())],
        "new": lambda: fitted.prediction_interval(NEW),
        "mean": lambda: described(fitted.mean(NEW)),
        "quantile": lambda: distributions().ppf(0.9),
        "derived": lambda: described(fitted.derive(f"2 * `{next(iter(fitted.params), 'p')}`")),
    }
    found = {}
    for name, ask in questions.items():
        try:
            found[name] = np.asarray(ask()).tolist()
        except lk.LikelyError:
            found[name] = "refused"
    return found


# The error of a forecast needs the series, and so do profile intervals that a summary has not shown.
NEED_THE_ROWS = {"arma": ["mean"], "hidden_markov": ["mean"], "gjr": ["mean", "confint", "pvalues"]}


def lost_in_saving(kind):
    return dict.fromkeys(NEED_THE_ROWS.get(kind, ()), "refused")
