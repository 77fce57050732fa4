"""Random members of every scalar family, in random units, for property tests and the accuracy sweep."""

import numpy as np
from scipy import optimize

import likely as lk
from likely.families.links import link_named


def _spread(rng, low, high):
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def random_truths(rng):
    """One distribution of each family, by name."""
    unit, shape, share = _spread(rng, 1e-6, 1e6), _spread(rng, 0.4, 20), rng.uniform(0.05, 0.95)
    centre, mean = unit * rng.normal() * _spread(rng, 0.1, 1000), _spread(rng, 0.2, 200)
    return {
        "normal": lk.Normal(mu=centre, sigma=unit),
        "student_t": lk.StudentT(mu=centre, sigma=unit, nu=_spread(rng, 1, 30)),
        "logistic": lk.Logistic(mu=centre, scale=unit),
        "laplace": lk.Laplace(mu=centre, scale=unit),
        "cauchy": lk.Cauchy(mu=centre, scale=unit),
        "skew_normal": lk.SkewNormal(loc=centre, scale=unit, alpha=rng.normal(0, 4)),
        "gumbel": lk.Gumbel(loc=centre, scale=unit),
        "gev": lk.GEV(loc=centre, scale=unit, xi=rng.uniform(-0.5, 0.8)),
        "exponential": lk.Exponential(mean=unit),
        "gamma": lk.Gamma(mean=unit, shape=shape),
        "weibull": lk.Weibull(scale=unit, shape=shape),
        "log_normal": lk.LogNormal(mu=np.log(unit), sigma=1 / shape),
        "log_logistic": lk.LogLogistic(scale=unit, shape=shape),
        "inverse_gaussian": lk.InverseGaussian(mean=unit, shape=unit * shape),
        "gpd": lk.GPD(scale=unit, xi=rng.uniform(-0.5, 0.8)),
        "pareto": lk.Pareto(alpha=shape, xmin=unit),
        "tweedie": lk.Tweedie(
            mean=unit, dispersion=unit ** (0.8 - 0.6 * share) * 3 / shape, power=1.2 + 0.6 * share
        ),
        "uniform": lk.Uniform(lower=centre, upper=centre + unit),
        "beta": lk.Beta(mean=share, precision=shape / min(share, 1 - share)),
        "von_mises": lk.VonMises(mu=rng.uniform(-3, 3), kappa=shape),
        "bernoulli": lk.Bernoulli(p=share),
        "binomial": lk.Binomial(p=share, n=int(mean) + 1),
        "beta_binomial": lk.BetaBinomial(p=share, precision=shape, n=int(mean) + 3),
        "poisson": lk.Poisson(mean=mean),
        "negative_binomial": lk.NegativeBinomial(mean=mean, size=shape),
        "geometric": lk.Geometric(p=share),
        "shifted_weibull": lk.Shifted(lk.Weibull(scale=unit, shape=1.2 + shape / 4), shift=centre),
        "shifted_gamma": lk.Shifted(lk.Gamma(mean=unit, shape=1.2 + shape), shift=centre),
        "shifted_log_normal": lk.Shifted(lk.LogNormal(mu=np.log(unit), sigma=share), shift=centre),
        "truncated_normal": lk.Truncated(
            lk.Normal(mu=centre, sigma=unit), lower=centre + unit * (2 * share - 1)
        ),
        "zero_inflated": lk.ZeroInflated(lk.NegativeBinomial(mean=1 + mean / 10, size=shape), zero=share / 2),
        "hurdle": lk.Hurdle(lk.Gamma(mean=unit, shape=shape), zero=share / 2),
        "skew_t": lk.SkewT(mu=centre, sigma=unit, nu=2 + shape, skew=1.6 * share - 0.8),
        "gompertz": lk.Gompertz(rate=np.exp(1 - 8 * share) / unit, shape=1 / unit),
        "generalized_gamma": lk.GeneralizedGamma(mu=np.log(unit), sigma=1 / shape, q=4 * share - 1.7),
        "burr": lk.Burr(scale=unit, shape=0.5 + shape, tail=np.exp(3 * share - 1.2)),
        "negative_binomial1": lk.NegativeBinomial1(mean=mean, dispersion=4 / shape),
        "com_poisson": lk.COMPoisson(mean=mean, nu=shape / 4),
    }


NAMES = list(random_truths(np.random.default_rng(0)))


def independent_search(truth, x, starts):
    """The best log-likelihood that Nelder-Mead finds from each start, and its parameters. It shares only
    the density with `fit`, and the density is tested against mpmath."""
    free = [p for p in truth.parameters if not p.required]
    links = [link_named(p.link) for p in free]
    plain = [
        link.unitless or p.name in ("xi", "q") or p.role == "log_location" for p, link in zip(free, links)
    ]
    units = np.where(plain, 1.0, np.std(x))
    best = (-np.inf, {})
    for start in starts:
        with np.errstate(all="ignore"):
            origin = np.nan_to_num(
                [link.forward(start[p.name]) for p, link in zip(free, links)], posinf=9, neginf=-9
            )

        def values(step, origin=origin):
            return {p.name: link.inverse(eta) for p, link, eta in zip(free, links, origin + units * step)}

        def loss(step):
            with np.errstate(all="ignore"):
                return np.nan_to_num(-truth.given(**values(step)).logpdf(x).sum(), nan=1e300)

        simplex = np.r_[np.zeros((1, len(free))), 0.2 * np.eye(len(free))]
        options = {"initial_simplex": simplex, "xatol": 1e-4, "fatol": 1e-6, "maxfev": 400}
        found = optimize.minimize(loss, simplex[0], method="Nelder-Mead", options=options)
        best = max(best, (-found.fun, values(found.x)), key=lambda pair: pair[0])
    return best


def on_a_spike(truth, x, values):
    """Whether parameters lie where the likelihood is unbounded, so that a higher value means nothing."""
    return (
        values.get("xi", 0) < -0.95
        or ("shift" in values and x.min() - values["shift"] < 1e-4 * np.std(x))
        or values.get("nu", 9) < 0.3
        or values.get("power", 2) < 1.05
    )


def has_no_regular_maximum(truth, x):
    """Whether a search from the truth, restarted until it rests, ends on a spike or never rests."""
    best, where = -np.inf, truth.params
    for _ in range(5):
        before, (best, where) = best, independent_search(truth, x, [where])
        if on_a_spike(truth, x, where):
            return True
    return best > before + 1e-4 or where.get("xi", 0) > len(x) - 2


def scipy_fit(truth, x):
    """SciPy's own fit of the same model at default settings, as a frozen distribution.

    It has no default fit for counts, so those get Nelder-Mead on its `logpmf`, from the true values.
    """
    frozen = truth.to_scipy()
    if truth.name == "Truncated(Normal)" or truth.support.discrete:
        free = [p for p in truth.parameters if not p.required]
        links = [link_named(p.link) for p in free]

        def at(etas):
            return truth.given(
                **{p.name: link.inverse(eta) for p, link, eta in zip(free, links, etas)}
            ).to_scipy()

        start = [link.forward(truth.params[p.name]) for p, link in zip(free, links)]
        return at(optimize.minimize(lambda etas: -scipy_loglik(at(etas), x), start, method="Nelder-Mead").x)
    is_fixed = {"floc": 0} if truth.support.lower == 0 else {}
    is_fixed |= {"fscale": 1} if truth.name in ("Beta", "VonMises") else {}
    return frozen.dist(*frozen.dist.fit(x, **is_fixed))


def scipy_loglik(frozen, x):
    return np.nan_to_num(
        (frozen.logpmf if hasattr(frozen, "logpmf") else frozen.logpdf)(x).sum(), nan=-np.inf, neginf=-np.inf
    )
