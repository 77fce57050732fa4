"""Fit random hidden Markov models, mixtures of vectors, ARMA and GJR models, beside many starts of a peer.

usage: python benchmarks/sweep_series.py [--samples 20] [--starts 20] [PART_OF_A_NAME ...]
Sizes, true parameters and units are random. A fit is "low" if it ends more than 0.001 below the likelihood of
the truth, or of the best regular end of the peer's starts. A peer's likelihood differs from ours in how a
series begins, so its estimates are judged by ours.
"""

import argparse
import logging
import os
import sys
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = os.environ["LIKELY_THREADS"] = "1"

import numpy as np

import likely as lk
from likely.models.mixture.em import is_spurious

COLUMNS = ("converged", "boundary", "other", "low, with a warning", "silently low", "one start is lower")


def at(y, family):
    """The log-likelihood of a family that is fixed whole; -inf if it is no model."""
    try:
        return np.nan_to_num(lk.fit(y, family=family()).loglik, nan=-np.inf)
    except lk.LikelyError:
        return -np.inf


def chain(rng, count):
    stay = rng.uniform(0, 0.95)
    return stay * np.eye(count) + (1 - stay) * rng.dirichlet(np.ones(count), count)


def normal_states(rng, rows, unit):
    from hmmlearn.hmm import GaussianHMM

    def family(mu, sigma, moves):
        return lk.HiddenMarkov(*(lk.Normal(mu=m, sigma=s) for m, s in zip(mu, sigma)), transition=moves)

    count = rng.integers(2, 5)
    truth = family(unit * rng.normal(0, 3, count), unit * rng.uniform(0.4, 2, count), chain(rng, count))
    y = truth.rvs(rows, rng=rng)

    def peer(seed):
        model = GaussianHMM(count, n_iter=300, tol=1e-4, implementation="scaling", random_state=seed)
        model.fit(y[:, None] / unit)
        if is_spurious(model.covars_, model.predict_proba(y[:, None] / unit).sum(axis=0)).any():
            return -np.inf
        mu, sigma = unit * model.means_.ravel(), unit * np.sqrt(model.covars_.ravel())
        return at(y, lambda: family(mu, sigma, model.transmat_))

    return y, truth, peer


def count_states(rng, rows, _):
    from hmmlearn.hmm import PoissonHMM

    def family(means, moves):
        return lk.HiddenMarkov(*(lk.Poisson(mean=mean) for mean in means), transition=moves)

    count = rng.integers(2, 4)
    truth = family(np.exp(rng.uniform(-1, 3.5, count)), chain(rng, count))
    y = truth.rvs(rows, rng=rng)

    def peer(seed):
        model = PoissonHMM(count, n_iter=300, tol=1e-4, implementation="scaling", random_state=seed)
        model.fit(y[:, None])
        return at(y, lambda: family(model.lambdas_.ravel(), model.transmat_))

    return y, truth, peer


def vector_mixture(rng, rows, unit):
    from sklearn.mixture import GaussianMixture

    count, size = rng.integers(2, 6), rng.integers(2, 7)
    units, shapes = unit * 10 ** rng.uniform(-2, 2, size), rng.normal(0, 0.5, (count, size, size))
    shapes += rng.normal(0, rng.choice([0, 1.5]), (size, size))
    covariances = (shapes @ shapes.mT + 0.1 * np.eye(size)) * np.outer(units, units)
    means = units * rng.normal(10, rng.uniform(0.5, 3), (count, size))
    components = (lk.MultivariateNormal(mu=mu, cov=cov) for mu, cov in zip(means, covariances))
    truth = lk.Mixture(*components, weight=rng.dirichlet(np.full(count, 4.0)))
    y = truth.rvs(rows, rng=rng)

    def peer(seed):
        start = ("kmeans", "k-means++", "random_from_data")[seed % 3]
        model = GaussianMixture(
            count, tol=1e-7, reg_covar=1e-12, max_iter=500, init_params=start, random_state=seed
        )
        model.fit(y / units)
        if is_spurious(model.covariances_, model.weights_ * rows).any():
            return -np.inf
        return rows * (model.score(y / units) - np.log(units).sum())

    return y, truth, peer


def stable(rng, order):
    """The coefficients of a stationary autoregression, from random partial correlations."""
    found = np.zeros(0)
    for partial in rng.uniform(-0.95, 0.95, order):
        found = np.r_[found - partial * found[::-1], partial]
    return found


def arma(rng, rows, unit):
    from statsmodels.tsa.arima.model import ARIMA

    def family(values):
        mu, sigma = unit * values[0], unit * np.sqrt(values[-1])
        return lk.ARMA(p, q, mu=mu, ar=values[1 : p + 1], ma=values[p + 1 : -1], sigma=sigma)

    p, q = rng.integers(0, 4), rng.integers(1, 3)
    truth = family(np.r_[rng.normal(0, 5), stable(rng, p), -stable(rng, q), 1.0])
    y = truth.rvs(rows, rng=rng)

    def peer(seed):
        start = np.r_[y.mean() / unit, stable(rng, p), -stable(rng, q), 1.0] if seed else None
        found = ARIMA(y / unit, order=(p, 0, q)).fit(start, cov_type="none", low_memory=True).params
        return at(y, lambda: family(found))

    return y, truth, peer


def gjr(rng, rows, unit):
    from arch import arch_model

    def drawn():
        alpha, gamma = rng.uniform(0.01, 0.15), rng.uniform(0, 0.2)
        left = (1 - alpha - gamma / 2) * 10 ** rng.uniform(-1.7, -0.2)
        shape = rng.uniform(4, 15), rng.uniform(-0.4, 0.4)
        return np.r_[0.05, rng.uniform(-0.3, 0.3), left, alpha, gamma, 1 - alpha - gamma / 2 - left, shape]

    def family(values):
        level, ar, omega, *rest = values
        named = dict(zip(("alpha", "gamma", "beta", "nu", "skew"), rest))
        return lk.GARCH(
            1, 1, "skew_t", True, [ar], mu=unit * level / (1 - ar), omega=unit**2 * omega, **named
        )

    truth = family(drawn())
    y = truth.rvs(rows, rng=rng)

    def peer(seed):
        model = arch_model(y / unit, mean="AR", lags=1, o=1, dist="skewt")
        found = model.fit(disp="off", starting_values=drawn() if seed else None, show_warning=False).params
        return at(y, lambda: family(found))

    return y, truth, peer


KINDS = {
    "hidden Markov, normal": normal_states,
    "hidden Markov, Poisson": count_states,
    "mixture of vectors": vector_mixture,
    "ARMA": arma,
    "GJR, skewed t": gjr,
}


def drawn_case(kind, seed):
    rng = np.random.default_rng([seed, len(kind)])
    return KINDS[kind](rng, int(10 ** rng.uniform(2, 3.3)), 10 ** rng.uniform(-5, 5))


def attempted(peer, seed):
    try:
        return peer(seed)
    except (ValueError, np.linalg.LinAlgError):
        return -np.inf


def trial(task):
    warnings.simplefilter("ignore")
    logging.disable()
    kind, seed, starts = task
    y, truth, peer = drawn_case(kind, seed)
    fit, theirs = lk.fit(y, family=truth.freed()), [attempted(peer, start) for start in range(starts)]
    bar = max(at(y, lambda: truth), *theirs)
    verdicts = [fit.status if fit.status in COLUMNS else "other"]
    if not fit.usable or fit.loglik < bar - 1e-3:
        verdicts.append("silently low" if fit.status == "converged" else "low, with a warning")
        print(f"{task}: {fit.status}, {bar - fit.loglik:.3g} low", file=sys.stderr)
    return Counter(verdicts + ["one start is lower"] * bool(theirs[0] < fit.loglik - 0.5))


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("only", nargs="*")
    parser.add_argument("--samples", type=int, default=20)
    parser.add_argument("--starts", type=int, default=20)
    options = parser.parse_args()
    print(f"| model | {' | '.join(COLUMNS)} |\n{'|---' * (len(COLUMNS) + 1)}|")
    silent = 0
    with ProcessPoolExecutor() as pool:
        for kind in (kind for kind in KINDS if any(part in kind for part in options.only or [""])):
            tasks = [(kind, seed, options.starts) for seed in range(options.samples)]
            counts = sum(pool.map(trial, tasks), Counter())
            print(f"| {kind} | {' | '.join(str(counts[column]) for column in COLUMNS)} |", flush=True)
            silent += counts["silently low"]
    return int(silent > 0)


if __name__ == "__main__":
    sys.exit(main())
