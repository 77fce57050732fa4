"""The cost of priors, and of a posterior beside NUTS."""

import numpy as np
from harness import Entrant, Race, job, table, timed
from scipy import special

import likely as lk


def logistic(rows, count):
    rng = np.random.default_rng(6)
    df, names, predictor = table(rng, rows, count)
    df["y"] = (rng.random(rows) < special.expit(predictor)).astype(int)
    return df, names, "y ~ " + " + ".join(names)


@job("MAP with smooth priors, as a multiple of the ML fit's time (at most 1.3)")
def map_cost():
    sample = 2 * np.random.default_rng(6).weibull(1.5, 100)
    shapes = {"scale": lk.Gamma(mean=2, shape=2), "shape": lk.LogNormal(mu=0.5, sigma=0.5)}
    cases = {"Weibull, 100 values": ((sample, None, "weibull"), shapes)}
    for rows, count in ((1000, 10), (1_000_000, 20)):
        df, _, formula = logistic(rows, count)
        for prior in (lk.Normal(mu=0, sigma=2.5), lk.Cauchy(mu=0, scale=2.5)):
            cases[f"logistic, {rows:,} x {count}, {prior.name}"] = (
                (df, formula, "bernoulli"),
                {"slopes": prior},
            )

    def seconds(arguments, priors):
        return timed(Entrant(lambda: lk.fit(*arguments, priors=priors)))[1]

    return "; ".join(f"{name}: {seconds(*case) / seconds(case[0], None):.2f}" for name, case in cases.items())


@job("4,000 effective posterior draws, logistic, 1,000 x 10, compilation included", 10)
def posterior():
    import jax
    import numpyro
    from numpyro import distributions
    from numpyro.infer import MCMC, NUTS

    df, names, formula = logistic(1000, 10)
    # NUTS has a diagonal metric, so both are given standardised columns.
    df[names] = (df[names] - df[names].mean()) / df[names].std()
    x, y = np.c_[np.ones(len(df)), df[names]], df["y"].to_numpy()
    prior = lk.Normal(mu=0, sigma=2.5)

    def model():
        beta = numpyro.sample("beta", distributions.Normal(0, 2.5).expand([x.shape[1]]))
        numpyro.sample("y", distributions.Bernoulli(logits=x @ beta), obs=y)

    def nuts():
        # It is credited with 4,000 effective draws for 4,000 taken.
        sampler = MCMC(NUTS(model), num_warmup=500, num_samples=4000, progress_bar=False)
        sampler.run(jax.random.key(0))
        return np.asarray(sampler.get_samples()["beta"])

    def ours():
        return lk.fit(df, formula, "bernoulli", priors={"Intercept": prior, "slopes": prior}).posterior(rng=0)

    return Race(
        Entrant(ours, lambda post: list(post.mean.values()), once=True),
        {"NumPyro NUTS": Entrant(nuts, lambda draws: draws.mean(axis=0), once=True)},
        tolerance=0.015,
    )


@job("`posterior` of a logistic fit, 100,000 x 6 (at most 0.3 s)")
def long_posterior():
    df, _, formula = logistic(100_000, 6)
    fit = lk.fit(df, formula, "bernoulli")
    return f"{timed(Entrant(lambda: fit.posterior(rng=0)))[1]:.2f} s"
