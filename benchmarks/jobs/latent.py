"""Latent variables and series."""

import tracemalloc

import numpy as np
from harness import Entrant, Race, clock, job, loglik, table

import likely as lk


def mixture_sample(rows):
    rng = np.random.default_rng(1)
    which = rng.choice(3, rows, p=[0.5, 0.3, 0.2])
    return np.sort(rng.normal(np.array([20, 32, 50])[which], np.array([4, 3, 7])[which]))


def fit_mixture(x):
    return lk.fit(x, family=lk.Mixture("normal", "normal", "normal"))


@job("three normal components, 400,000 values", 5)
def mixture():
    from sklearn.mixture import GaussianMixture

    x = mixture_sample(400_000)[:, None]
    # The loosest tolerance at which EM gets within 0.05 of the maximum.
    peer = Entrant(
        lambda: GaussianMixture(3, tol=1e-8, max_iter=999, random_state=0).fit(x),
        lambda m: m.score(x) * len(x),
    )
    return Race(Entrant(lambda: fit_mixture(x), loglik), {"scikit-learn": peer})


@job("three normal components, one of them tiny, as frequencies of 200,000 values")
def tallied_mixture():
    rng = np.random.default_rng(5)
    y = np.r_[rng.normal(0, 1, 120_000), rng.normal(3.5, 1.2, 80_000), rng.normal(1, 0.1, 150)]
    y, counts = np.unique(y.round(4), return_counts=True)
    seconds, fit = clock(lambda: lk.fit(y, family=lk.Mixture(*["normal"] * 3), weights=counts))
    return f"{seconds:.2f} s for {len(y):,} values, {fit.status}"


def inflated_table(rows):
    rng = np.random.default_rng(3)
    df, names, predictor = table(rng, rows, 10)
    df["y"] = rng.poisson(np.exp(1 + 0.5 * predictor) * rng.gamma(2, 0.5, rows)) * (rng.random(rows) > 0.25)
    return df, names


def fit_inflated(df, names):
    return lk.fit(df, "y ~ " + " + ".join(names), lk.ZeroInflated("negative_binomial"))


@job("zero-inflated negative binomial, 100,000 x 10", 10)
def zero_inflated():
    import statsmodels.api as sm

    df, names = inflated_table(100_000)

    def peer():
        # It finds the maximum only on standardised columns.
        x = sm.add_constant((df[names] - df[names].mean()) / df[names].std())
        return sm.ZeroInflatedNegativeBinomialP(df["y"], x).fit(maxiter=500, disp=0)

    return Race(
        Entrant(lambda: fit_inflated(df, names), loglik), {"statsmodels": Entrant(peer, lambda fit: fit.llf)}
    )


def returns(rows):
    return lk.GARCH(mu=0.03, omega=0.02, alpha=0.09, beta=0.89).rvs(rows, rng=4)


@job("GARCH(1,1), 50,000 returns", 2)
def garch():
    from arch import arch_model

    x = returns(50_000)

    def peer():
        fit = arch_model(x).fit(disp="off", cov_type="classic", backcast=x.var())
        return fit.loglikelihood, fit.std_err

    return Race(
        Entrant(lambda: lk.fit(x, family="garch"), loglik), {"arch": Entrant(peer, lambda found: found[0])}
    )


def growth(make, fit):
    """Seconds and the peak of allocated memory at ten times the usual size, against the usual size."""
    found = []
    for factor in (1, 10):
        data = make(factor)
        seconds = min(clock(lambda data=data: fit(data))[0] for _ in range(3))
        tracemalloc.start()
        fit(data)
        found.append((seconds, tracemalloc.get_traced_memory()[1] / 1e6))
        tracemalloc.stop()
    (quick, least), (slow, most) = found
    return f"{slow:.2f} s, {slow / quick:.1f} times as long; {most:,.0f} MB, {most / least:.1f} times as much"


@job("ten times larger: mixture")
def mixture_growth():
    return growth(lambda factor: mixture_sample(400_000 * factor), fit_mixture)


@job("ten times larger: zero-inflated")
def inflated_growth():
    return growth(lambda factor: inflated_table(100_000 * factor), lambda data: fit_inflated(*data))


@job("ten times larger: GARCH")
def garch_growth():
    return growth(lambda factor: returns(50_000 * factor), lambda x: lk.fit(x, family="garch"))
