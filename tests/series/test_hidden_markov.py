"""Hidden Markov models, against a sum over every path of states."""

import itertools

import numpy as np
import pytest
from scipy import stats
from support import public, quiet_fit, quietly, values

import likely as lk

MOVES = np.array([[0.7, 0.2, 0.1], [0.0, 0.6, 0.4], [0.3, 0.3, 0.4]])
FIRST = np.linalg.matrix_power(MOVES, 500)[0]
STATES = stats.norm(1, 0.7), stats.gamma(4, scale=0.5), stats.logistic(4, 1)
STATED = lk.HiddenMarkov(
    lk.Normal(mu=1, sigma=0.7), lk.Gamma(mean=2, shape=4), lk.Logistic(mu=4, scale=1), transition=MOVES
)


def every_path(densities):
    """The paths, and the chance of each together with the data."""
    paths = np.array(list(itertools.product(range(3), repeat=len(densities))))
    moves = MOVES[paths[:, :-1], paths[:, 1:]].prod(axis=1)
    return paths, FIRST[paths[:, 0]] * moves * densities[np.arange(len(densities)), paths].prod(axis=1)


def densities_of(y):
    return np.nan_to_num(np.transpose([state.pdf(y) for state in STATES]), nan=1.0)


def chances_of(densities):
    paths, joint = every_path(densities)
    return np.array([np.bincount(step, joint, 3) for step in paths.T]) / joint.sum()


def test_likelihood_states_and_forecasts_are_sums_over_all_paths():
    y = np.array([0.5, -0.3, np.nan, 2.2, 5.0, 1.9, 3.1])
    fit, seen = quiet_fit(y, family=STATED), ~np.isnan(y)
    paths, joint = every_path(densities_of(y))
    assert fit.loglik == pytest.approx(np.log(joint.sum()))
    assert fit.membership() == pytest.approx(chances_of(densities_of(y))[seen])
    assert fit.states().tolist() == (1 + paths[joint.argmax()])[seen].tolist()
    ahead = chances_of(densities_of(np.r_[y, np.nan, np.nan]))[-2:]
    assert fit.forecast(2).mean() == pytest.approx(ahead @ [1, 2, 4])
    assert fit.forecast(2).cdf(1.5) == pytest.approx(ahead @ [state.cdf(1.5) for state in STATES])


def test_a_censored_row_counts_by_its_chance_in_each_state():
    t, failed = np.array([0.5, 2.0, 2.0, 1.1, 2.0]), np.array([1, 0, 0, 1, 0]) == 1
    densities = np.where(failed[:, None], densities_of(t), np.transpose([state.sf(t) for state in STATES]))
    fit = lk.fit({"t": t, "failed": failed}, "surv(t, failed)", STATED)
    assert fit.loglik == pytest.approx(np.log(every_path(densities)[1].sum()))
    assert fit.membership() == pytest.approx(chances_of(densities))


def test_draws_move_as_the_transitions_say():
    apart = lk.HiddenMarkov(*(lk.Normal(mu=mu, sigma=0.01) for mu in range(3)), transition=MOVES)
    first, second = apart.rvs((60_000, 2), rng=0).round().astype(int).T
    pairs = np.bincount(3 * first + second).reshape(3, 3) / 60_000
    assert pairs == pytest.approx(FIRST[:, None] * MOVES, abs=0.006)


def test_a_move_that_never_happens_is_a_boundary():
    """Old Faithful never has two short waits in a row (Azzalini and Bowman 1990)."""
    with pytest.warns(lk.FitWarning, match="boundary"):
        fit = lk.fit(public("MASS", "geyser"), "waiting", lk.HiddenMarkov("normal", "normal"))
    assert (fit.params["transition[1,1]"], fit.params["transition[1,2]"]) == (0, 1)
    low, high = fit.confint()["transition[1,1]"]
    assert low == 0
    assert fit.loglik - fit.loglik_at({"transition[1,2]": 1 - high}) == pytest.approx(1.9207, abs=1e-3)


def test_three_states_reach_the_highest_of_many_maxima_in_any_units():
    depth = public("datasets", "quakes")["depth"].to_numpy()[:400]
    for unit in (1, 1e-12):
        fit = lk.fit(unit * depth, family=lk.HiddenMarkov("normal", "normal", "normal"))
        assert fit.loglik + 400 * np.log(unit) == pytest.approx(-2541.6998, abs=1e-4)
        assert fit.params["mu[1]"] < fit.params["mu[2]"] < fit.params["mu[3]"]


def test_a_long_series_recovers_its_truth():
    truth = lk.HiddenMarkov(*(lk.Poisson(mean=mean) for mean in (1, 5, 14)), transition=0.9 * MOVES + 0.1 / 3)
    fit = lk.fit(truth.rvs(60_000, rng=1), family=truth.freed())
    expected = np.r_[1, 5, 14, (0.9 * MOVES + 0.1 / 3).ravel()]
    assert fit.status == "converged"
    assert (np.abs(values(fit.params) - expected) < 3.5 * values(fit.se)).all()


def test_the_number_of_states_is_chosen_by_criteria_and_by_the_bootstrap():
    truth = lk.HiddenMarkov(lk.Poisson(mean=2), lk.Poisson(mean=8), transition=[[0.9, 0.1], [0.2, 0.8]])
    y = truth.rvs(150, rng=2)
    families = {"1": "poisson", **{str(k): lk.HiddenMarkov(*["poisson"] * k) for k in (2, 3)}}
    fits = {name: quiet_fit(y, family=family) for name, family in families.items()}
    with quietly():
        assert next(iter(lk.compare(fits, criterion="bic").weights)) == "2"
        more, most = (lk.lrt(fits[a], fits[b], reps=19) for a, b in ("12", "23"))
    assert (more.method, more.pvalue) == ("bootstrap", pytest.approx(0.05))
    assert most.pvalue > 0.1


def test_a_mixture_is_a_chain_whose_rows_are_alike():
    y = public("datasets", "faithful")["waiting"].to_numpy()
    mixture = lk.fit(y, family=lk.Mixture("normal", "normal"))
    shares = [mixture.params["weight[1]"], mixture.params["weight[2]"]]
    chain = lk.fit(y, family=lk.HiddenMarkov("normal", "normal", transition=[shares, shares]))
    assert chain.loglik == pytest.approx(mixture.loglik)
    test = lk.lrt(mixture, quiet_fit(y, family=lk.HiddenMarkov("normal", "normal")), method="chi2")
    assert test.df == 1


def test_a_dirichlet_prior_is_for_each_row_of_the_transitions():
    """The states are so far apart that they are as good as seen, so counts add to the prior's."""
    states = np.cumsum(np.random.default_rng(0).random(400) < 0.2) % 2
    counts = np.bincount(2 * states[:-1] + states[1:]).reshape(2, 2)
    family = lk.HiddenMarkov(lk.Normal(mu=0, sigma=0.01), lk.Normal(mu=1, sigma=0.01))
    fit = lk.fit(states, family=family, priors={"transition": lk.Dirichlet(alpha=[40, 20])})
    table = counts + np.array([40, 20])
    assert values(fit.posterior(2000, rng=0).mean) == pytest.approx(
        (table.T / table.sum(axis=1)).T.ravel(), abs=0.004
    )
    second = lk.fit(states, family=family, priors={"transition[2]": lk.Dirichlet(alpha=[40, 20])})
    assert second.params["transition[2,1]"] == pytest.approx(fit.params["transition[2,1]"], abs=1e-4)
    with pytest.raises(lk.LikelyError, match="sum to 1"):
        lk.fit(states, family=family, priors={"transition": lk.Beta(a=2, b=8)})


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: lk.HiddenMarkov("normal"), "2 to 12 states"),
        (lambda: lk.HiddenMarkov("normal", "poisson"), "counts to densities"),
        (lambda: lk.HiddenMarkov("normal", "normal", transition=[[0.5, 0.6], [0.5, 0.5]]), "sum to 1"),
        (
            lambda: lk.fit(np.arange(20.0), family=lk.HiddenMarkov("normal", "normal", transition=np.eye(2))),
            "never lead",
        ),
    ],
)
def test_what_is_no_model_is_refused(make, message):
    with pytest.raises(lk.LikelyError, match=message):
        make()
