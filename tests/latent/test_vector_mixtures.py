"""Mixtures of normal vectors, and the plain ones that they are made of."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import special, stats
from sklearn.mixture import GaussianMixture
from statsmodels.tools.numdiff import approx_hess
from support import public, quiet_fit, values

import likely as lk

IRIS = public("datasets", "iris").iloc[:, 1:5].to_numpy()
TRUTH = lk.Mixture(
    lk.MultivariateNormal(mu=[0, 0], cov=[[1, 0.5], [0.5, 1]]),
    lk.MultivariateNormal(mu=[3, 1], cov=[[1, -0.5], [-0.5, 2]]),
    weight=[0.4, 0.6],
)


def mixture(count, **options):
    return lk.Mixture(*[lk.MultivariateNormal()] * count, **options)


def test_the_iris_has_scikit_learns_maximum_and_memberships():
    fit = lk.fit(IRIS, family=mixture(3))
    peer = GaussianMixture(3, tol=1e-13, reg_covar=0, max_iter=5000, random_state=0).fit(IRIS)
    order = np.argsort(peer.means_[:, 0])
    assert (fit.status, fit.k, fit.loglik) == ("converged", 44, pytest.approx(150 * peer.score(IRIS)))
    assert fit.membership() == pytest.approx(peer.predict_proba(IRIS)[:, order], abs=1e-5)
    assert fit.membership(IRIS[60:80]) == pytest.approx(fit.membership()[60:80])
    assert fit.params["cov[2][1,3]"] == pytest.approx(peer.covariances_[order[1], 0, 2], rel=1e-5)
    assert fit.predict().logpdf(IRIS) == pytest.approx(peer.score_samples(IRIS), abs=1e-5)
    assert fit.predict().mean() == pytest.approx(IRIS.mean(axis=0))
    assert fit.predict().var() == pytest.approx(IRIS.var(axis=0))


def test_clusters_that_lie_side_by_side_are_found():
    """All of a crab's lengths grow with its size, so k-means splits the crabs by size and not by sex."""
    crabs = public("MASS", "crabs")
    fit = lk.fit(crabs, "RW + FL + CL", mixture(2))
    assert fit.loglik == pytest.approx(-1099.6942, abs=1e-4)
    assert np.mean((fit.membership()[:, 0] > 0.5) == (crabs.sex == "M")) > 0.9


@pytest.mark.parametrize(
    "change",
    [np.diag([1e-30, 1, 1e6, 1e30]), np.eye(4) + np.diag([0, 0, 30], 1)],
    ids=["units", "correlation"],
)
def test_a_linear_change_of_the_columns_changes_no_membership(change):
    plain, changed = (lk.fit(y, family=mixture(3)) for y in (IRIS, IRIS @ change))
    assert changed.status == "converged"
    assert changed.loglik == pytest.approx(plain.loglik - 150 * np.log(np.linalg.det(change)))
    assert changed.membership() == pytest.approx(plain.membership(), abs=1e-5)
    assert changed.se["weight[2]"] == pytest.approx(plain.se["weight[2]"], rel=1e-3)


def test_terms_in_the_means_and_the_weights_have_the_errors_of_differences():
    rng = np.random.default_rng(1)
    x = rng.normal(size=400)
    second = rng.random(400) < special.expit(x)
    y = rng.normal(size=(400, 2)) + np.where(second[:, None], np.c_[3 + x, -x], np.c_[0 * x, x])
    table = pd.DataFrame({"x": x, "a": y[:, 0], "b": y[:, 1], "w": rng.integers(1, 3, 400)})
    fit = lk.fit(table, "a + b ~ x", mixture(2, weight="~ x"), weights="w")

    def loglik(v):
        def density(own):
            means = np.c_[own[0] + own[1] * x, own[2] + own[3] * x]
            return stats.multivariate_normal(cov=own[[4, 5, 5, 6]].reshape(2, 2)).pdf(y - means)

        share = special.expit(v[14] + v[15] * x)
        return table.w @ np.log((1 - share) * density(v[:7]) + share * density(v[7:14]))

    assert fit.loglik == pytest.approx(loglik(values(fit.params)))
    assert fit.cov == pytest.approx(np.linalg.inv(-approx_hess(values(fit.params), loglik)), abs=1e-6)
    repeated = lk.fit(table.loc[table.index.repeat(table.w)], "a + b ~ x", mixture(2, weight="~ x"))
    assert values(repeated.robust().se) == pytest.approx(values(fit.robust().se), rel=1e-5)


def test_what_is_stated_keeps_its_component():
    y = TRUTH.rvs(300, rng=0)
    by_mean = lk.fit(y, family=lk.Mixture(lk.MultivariateNormal(mu=[3, 1]), lk.MultivariateNormal()))
    by_weight = lk.fit(y, family=mixture(2, weight=[0.7, 0.3]))
    assert (by_mean.params["mu[2][1]"], by_weight.params["mu[2][1]"]) == pytest.approx((0, 0), abs=0.6)
    assert lk.fit(y, family=TRUTH).loglik == pytest.approx(TRUTH.logpdf(y).sum())


def test_no_component_collapses_onto_ties_or_a_handful_of_rows():
    """The iris is measured to a tenth, and 29 flowers of one species have the same petal width."""
    for count in (4, 6):
        fit = lk.fit(IRIS, family=mixture(count))
        assert fit.status == "converged"
        assert min(np.linalg.eigvalsh(own.params["cov"])[0] for own in fit.predict().components) > 1e-6
        assert fit.membership().sum(axis=0).min() > 5


@pytest.mark.parametrize("y", [IRIS[:6], np.c_[IRIS[:, :2], np.ones(150)]], ids=["few rows", "constant"])
def test_where_every_start_collapses_there_is_no_fit(y):
    fit = quiet_fit(y, family=mixture(2))
    assert (fit.status, "Fit fewer components" in fit.message) == ("unbounded", True)


def test_a_small_far_cluster_of_a_long_table_is_found():
    y = np.r_[TRUTH.rvs(40_000, rng=0), np.random.default_rng(0).normal(-9, 0.5, (12, 2))]
    assert lk.fit(y, family=mixture(3)).membership().sum(axis=0)[0] == pytest.approx(12)


def test_the_number_of_components_is_chosen_by_criteria_and_by_the_bootstrap():
    y = TRUTH.rvs(200, rng=3)
    fits = {str(k): lk.fit(y, family=mixture(k) if k > 1 else "multivariate_normal") for k in (1, 2, 3)}
    assert next(iter(lk.compare(fits, criterion="bic").weights)) == "2"
    test = lk.lrt(fits["1"], fits["2"], reps=19)
    assert (test.method, test.pvalue) == ("bootstrap", pytest.approx(0.05))


def test_residuals_are_each_columns_place_given_those_before():
    y = TRUTH.rvs(50, rng=0)
    first = np.array([0.4 * stats.norm(0, 1).pdf(y[:, 0]), 0.6 * stats.norm(3, 1).pdf(y[:, 0])])
    given = stats.norm([0.5 * y[:, 0], 1 - 0.5 * (y[:, 0] - 3)], np.sqrt([[0.75], [1.75]]))
    below = 0.4 * stats.norm.cdf(y[:, 0]) + 0.6 * stats.norm.cdf(y[:, 0] - 3)
    expected = np.c_[below, (first * given.cdf(y[:, 1])).sum(axis=0) / first.sum(axis=0)]
    assert lk.fit(y, family=TRUTH).residuals() == pytest.approx(special.ndtri(expected))


def test_a_study_of_a_stated_truth_centres_on_it():
    study = lk.study(TRUTH, n=400, reps=30, rng=0, method="wald").to_frame()
    assert (study["bias"].abs() < study["sd"]).all()


def test_ellipses_hold_their_share_of_each_component():
    ax = lk.fit(TRUTH.rvs(20, rng=0), family=TRUTH).plot(ax=Figure().add_subplot(), x="2", level=0.9)
    off = next(line for line in ax.lines if line.get_label() == "component 2").get_xydata() - [1, 3]
    distances = np.vecdot(off @ np.linalg.inv([[2, -0.5], [-0.5, 1]]), off)
    assert distances == pytest.approx(stats.chi2.ppf(0.9, 2))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: lk.Mixture("multivariate_normal", "normal"), "Vectors mix only"),
        (lambda: lk.fit(np.eye(40), family=mixture(2)), "at most 1,000 parameters"),
        (lambda: lk.fit(IRIS, family=TRUTH), "does not suit 4 components"),
        (lambda: TRUTH.cdf([0, 0]), "no order"),
    ],
)
def test_what_is_no_model_is_refused(make, message):
    with pytest.raises(lk.LikelyError, match=message):
        make()


@pytest.mark.parametrize("apart", [1, 1e-3, 1e-5])
def test_a_plain_sample_has_wisharts_errors_however_close_its_columns(apart):
    y = 1000 + np.random.default_rng(0).normal(size=(50_000, 2)) @ [[1, 1], [0, apart]]
    fit, cov = lk.fit(y, family="multivariate_normal"), np.cov(y.T, bias=True)
    assert fit.status == "converged"
    assert values(fit.params) == pytest.approx(np.r_[y.mean(axis=0), cov[0], cov[1, 1]], rel=1e-10)
    assert fit.se["cov[1,2]"] == pytest.approx(np.sqrt((cov[0, 0] * cov[1, 1] + cov[0, 1] ** 2) / 50_000))
    assert fit.robust().se["mu[2]"] == pytest.approx(np.sqrt(cov[1, 1] / 50_000), rel=1e-4)
    low, high = fit.confint()["cov[1,1]"]
    for ratio in cov[0, 0] / np.array([low, high]):
        assert 50_000 * (ratio - 1 - np.log(ratio)) == pytest.approx(stats.chi2.ppf(0.95, 1), rel=1e-3)
