"""Hidden states, mixtures of vectors and series. Ours has several starts and errors; a peer has one start."""

import numpy as np
from harness import Entrant, Race, job, loglik
from jobs.latent import growth
from scipy import stats

import likely as lk

MOVES = [[0.95, 0.03, 0.02], [0.04, 0.90, 0.06], [0.03, 0.07, 0.90]]


def switching(rows):
    states = (lk.Normal(mu=mu, sigma=sigma) for mu, sigma in ((20, 4), (30, 3), (45, 7)))
    return lk.HiddenMarkov(*states, transition=MOVES).rvs(rows, rng=1)


def fit_switching(y):
    return lk.fit(y, family=lk.HiddenMarkov("normal", "normal", "normal"))


def from_stationary(model, y):
    """hmmlearn estimates the chances of the first state, and we take the chain's own."""
    model.startprob_ = model.get_stationary_distribution()
    return model.score(y)


@job("three normal states, 200,000 rows", 5)
def hidden_markov():
    from hmmlearn.hmm import GaussianHMM

    y = switching(200_000)[:, None]
    # Of the seeds 0 to 3, the quickest to reach the maximum; 0 and 1 never do.
    peer = Entrant(
        lambda: GaussianHMM(3, n_iter=999, tol=0.3, implementation="scaling", random_state=3).fit(y),
        lambda model: from_stationary(model, y),
    )
    return Race(Entrant(lambda: fit_switching(y), loglik), {"hmmlearn": peer})


def clusters(rows, columns=6):
    """They overlap, and their columns are correlated and off-centre."""
    rng = np.random.default_rng(2)
    centres, shapes = rng.normal(50, 3, (4, columns)), rng.normal(0, 0.4, (4, columns, columns))
    which = rng.choice(4, rows, p=[0.4, 0.3, 0.2, 0.1])
    noise = rng.standard_normal((rows, columns, 1))
    return (
        centres[which]
        + (np.linalg.cholesky(shapes @ shapes.mT + 0.5 * np.eye(columns))[which] @ noise)[..., 0]
    )


def fit_clusters(y):
    return lk.fit(y, family=lk.Mixture(*["multivariate_normal"] * 4))


@job("four normal components, 200,000 x 6", 3)
def vector_mixture():
    from sklearn.mixture import GaussianMixture

    y = clusters(200_000)
    # Of the seeds 0 to 2 the quickest, at about the loosest tolerance that gets within 0.05 of the maximum.
    peer = Entrant(
        lambda: GaussianMixture(4, tol=3e-7, max_iter=999, random_state=2).fit(y),
        lambda model: model.score(y) * len(y),
    )
    return Race(Entrant(lambda: fit_clusters(y), loglik), {"scikit-learn": peer})


@job("a multivariate normal, 1,000,000 x 6", 1)
def vectors():
    y = clusters(1_000_000)
    peer = Entrant(
        lambda: stats.multivariate_normal.fit(y),
        lambda found: stats.multivariate_normal(*found).logpdf(y).sum(),
    )
    return Race(Entrant(lambda: lk.fit(y, family="multivariate_normal"), loglik), {"SciPy": peer})


def drifting(rows):
    return lk.ARMA(2, 1, mu=30, ar=[0.5, 0.3], ma=[0.4], sigma=2).rvs(rows, rng=3)


def fit_drifting(y):
    return lk.fit(y, family=lk.ARMA(2, 1))


@job("ARMA(2, 1), 50,000 rows", 10)
def arma():
    from statsforecast.models import ARIMA

    y = drifting(50_000)
    peer = Entrant(lambda: ARIMA(order=(2, 0, 1)).fit(y), lambda fit: fit.model_["loglik"])
    return Race(Entrant(lambda: fit_drifting(y), loglik), {"statsforecast": peer})


def leveraged(rows):
    values = {"mu": 0.03, "omega": 0.02, "alpha": 0.04, "gamma": 0.1, "beta": 0.89, "nu": 7}
    return lk.GARCH(noise="student_t", asymmetric=True, **values).rvs(rows, rng=4)


def fit_leveraged(y):
    return lk.fit(y, family=lk.GARCH(noise="student_t", asymmetric=True))


@job("GJR with Student t noise, 50,000 returns", 2)
def gjr():
    from arch import arch_model

    y = leveraged(50_000)

    def peer():
        fit = arch_model(y, o=1, dist="t").fit(disp="off", cov_type="classic", backcast=y.var())
        return fit.loglikelihood, fit.std_err

    return Race(Entrant(lambda: fit_leveraged(y), loglik), {"arch": Entrant(peer, lambda found: found[0])})


@job("ten times larger: hidden Markov")
def markov_growth():
    return growth(lambda factor: switching(200_000 * factor), fit_switching)


@job("ten times larger: mixture of vectors")
def clusters_growth():
    return growth(lambda factor: clusters(200_000 * factor), fit_clusters)


@job("ten times larger: ARMA")
def arma_growth():
    return growth(lambda factor: drifting(50_000 * factor), fit_drifting)


@job("ten times larger: GJR")
def gjr_growth():
    return growth(lambda factor: leveraged(50_000 * factor), fit_leveraged)
