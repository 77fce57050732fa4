"""Jobs at which a peer has a special method, and we have the general one."""

import warnings

import numpy as np
from harness import Entrant, Race, clock, job, loglik, peak_megabytes, table
from jobs.fits import logistic_race
from scipy import special, stats

import likely as lk


@job("Tweedie regression, 200,000 x 6, power fixed; the peer finds no dispersion or likelihood", 1)
def tweedie():
    import glum

    rng = np.random.default_rng(7)
    df, names, predictor = table(rng, 200_000, 6)
    df["y"] = lk.Tweedie(mean=np.exp(0.5 * predictor), dispersion=2, power=1.5).rvs(rng=rng)
    x, y, peer = (
        df[names],
        df["y"],
        glum.GeneralizedLinearRegressor(family=glum.TweedieDistribution(1.5), alpha=0),
    )
    ours = Entrant(
        lambda: lk.fit(df, "y ~ " + " + ".join(names), lk.Tweedie(power=1.5)),
        lambda fit: fit.predict(df[::1000]).mean(),
    )
    return Race(ours, {"glum": Entrant(lambda: peer.fit(x, y), lambda model: model.predict(x[::1000]))}, 0.01)


def sample_race(family, y, peer, **fixed):
    theirs = Entrant(lambda: peer.fit(y, **fixed), lambda found: peer.logpdf(y, *found).sum())
    return Race(Entrant(lambda: lk.fit(y, family=family), loglik), {"SciPy": theirs})


@job("normal, 1,000,000 values", 1)
def normal():
    return sample_race("normal", np.random.default_rng(8).normal(50, 7, 1_000_000), stats.norm)


@job("gamma, 1,000,000 values", 1)
def gamma():
    return sample_race("gamma", np.random.default_rng(8).gamma(2.5, 7, 1_000_000), stats.gamma, floc=0)


@job("von Mises, 200 values", 1)
def von_mises():
    return sample_race("von_mises", np.random.default_rng(8).vonmises(1, 3, 200), stats.vonmises, fscale=1)


@job("shifted Weibull, 200 values", 1)
def shifted_weibull():
    return sample_race(
        "shifted(weibull)", 10 + 3 * np.random.default_rng(8).weibull(2.5, 200), stats.weibull_min
    )


@job("shifted gamma, 200 values", 1)
def shifted_gamma():
    return sample_race("shifted(gamma)", 10 + np.random.default_rng(8).gamma(4, 2, 200), stats.gamma)


@job("shifted log-normal, 200 values", 1)
def shifted_log_normal():
    return sample_race(
        "shifted(log_normal)", 10 + np.random.default_rng(8).lognormal(1, 0.5, 200), stats.lognorm
    )


def regression_race(family, draw, peer):
    rng = np.random.default_rng(9)
    df, names, predictor = table(rng, 200, 4)
    df["y"], formula = draw(rng, predictor), "y ~ " + " + ".join(names)
    return df, formula, Entrant(lambda: lk.fit(df, formula, family), peer)


@job("beta regression, 200 x 4", 1)
def beta_regression():
    from statsmodels.othermod.betareg import BetaModel

    def draw(rng, predictor):
        return rng.beta(12 * special.expit(predictor / 2), 12 * special.expit(-predictor / 2))

    df, formula, ours = regression_race("beta", draw, loglik)
    peer = Entrant(lambda: BetaModel.from_formula(formula, df).fit(disp=0), lambda fit: fit.llf)
    return Race(ours, {"statsmodels": peer})


@job("Laplace regression, 200 x 4", 1)
def laplace_regression():
    from statsmodels.formula.api import quantreg

    df, formula, ours = regression_race(
        "laplace", lambda rng, predictor: rng.laplace(predictor), lambda fit: fit.params["scale"]
    )
    peer = Entrant(lambda: quantreg(formula, df).fit(), lambda fit: np.abs(fit.resid).mean())
    return Race(ours, {"statsmodels": peer}, 1e-4)


@job("logistic, 80,000 x 180", 2)
def logistic_wide():
    return logistic_race(80_000, 180)


@job("`confint` of a truncated, censored Student t on 30 rows, for each of 5 samples (under 0.5 s)")
def censored_student():
    times = []
    for seed in range(5):
        y = lk.Truncated(lk.StudentT(mu=2, sigma=1, nu=4), lower=0).rvs(30, rng=seed)
        with warnings.catch_warnings(action="ignore"):
            data = {"t": np.minimum(y, 3.5), "seen": y < 3.5}
            times.append(clock(lk.fit(data, "surv(t, seen)", lk.Truncated("student_t", lower=0)).confint)[0])
    return ", ".join(f"{seconds:.2f} s" for seconds in times)


@job("peak memory after 500, 1,000, 1,500 and 2,000 different compiled models", slow=True)
def many_models():
    rng = np.random.default_rng(10)
    x = rng.uniform(1, 2, 100_000)
    data, peaks = {"x": x, "y": rng.normal(2 * x)}, []
    for i in range(1, 2001):
        lk.fit(data, "y", lk.Normal(mu=f"a * x ** {1 + i / 1e4}"), start={"a": 2})
        peaks += [f"{peak_megabytes():,.0f} MB"] * (i % 500 == 0)
    return ", ".join(peaks)
