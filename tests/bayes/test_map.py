import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats
from sklearn.linear_model import Lasso, LogisticRegression, Ridge

import likely as lk
from likely.bayes.contrast import curves, without_priors

pytestmark = pytest.mark.filterwarnings("error::likely.FitWarning")


def design(rows, count, seed=0):
    """Correlated, unscaled, off-centre columns, of which three matter."""
    rng = np.random.default_rng(seed)
    standard = 0.8 * rng.normal(size=(rows, 1)) + 0.6 * rng.normal(size=(rows, count))
    x = (standard + rng.uniform(-3, 3, count)) * 10 ** rng.uniform(-1, 2, count)
    y = standard[:, :3] @ [1.5, -2, 1] + rng.normal(size=rows)
    table = {f"x{j}": column for j, column in enumerate(x.T)}
    return x, y, table | {"y": y}, "y ~ " + " + ".join(table)


def estimates(fit):
    return np.array(list(fit.params.values()))


@pytest.mark.parametrize("shape", [(60, 8), (15, 40)])
@pytest.mark.parametrize("sigma", [0.01, 0.5, 30])
def test_normal_priors_are_ridge(shape, sigma):
    x, y, table, formula = design(*shape)
    fit = lk.fit(table, formula, lk.Normal(sigma=1), priors={"slopes": lk.Normal(mu=0, sigma=sigma)})
    peer = Ridge(alpha=sigma**-2, solver="svd").fit(x, y)
    assert_allclose(estimates(fit), [peer.intercept_, *peer.coef_], rtol=1e-6, atol=1e-9)
    assert fit.logpost == pytest.approx(fit.loglik + stats.norm(0, sigma).logpdf(peer.coef_).sum())


@pytest.mark.parametrize("shape", [(60, 8), (15, 40), (30, 100)])
@pytest.mark.parametrize("alpha", [0.02, 0.3, 5, 1e4])
def test_laplace_priors_are_the_lasso(shape, alpha):
    x, y, table, formula = design(*shape)
    priors = {"slopes": stats.laplace(scale=1 / (alpha * len(y)))}
    fit = lk.fit(table, formula, lk.Normal(sigma=1), priors=priors)
    peer = Lasso(alpha=alpha, tol=1e-13, max_iter=2_000_000).fit(x, y)
    assert_array_equal(estimates(fit)[1:] == 0, peer.coef_ == 0)
    assert_allclose(estimates(fit), [peer.intercept_, *peer.coef_], rtol=1e-5, atol=1e-8)


def test_penalised_logistic_regression():
    x, y, table, formula = design(40, 60)
    table["y"] = y = y > 0
    fit = lk.fit(table, formula, "bernoulli", priors={"slopes": lk.Normal(mu=0, sigma=0.5)})
    peer = LogisticRegression(C=0.25, solver="newton-cholesky", tol=1e-12).fit(x, y)
    assert_allclose(estimates(fit)[1:], peer.coef_[0], atol=1e-7)
    lasso = estimates(lk.fit(table, formula, "bernoulli", priors={"slopes": lk.Laplace(mu=0, scale=0.5)}))
    score = (y - special.expit(lasso[0] + x @ lasso[1:])) @ x
    active = lasso[1:] != 0
    assert_allclose(score[active], 2 * np.sign(lasso[1:][active]), atol=1e-6)
    assert 0 < active.sum() < 40 and np.abs(score[~active]).max() <= 2


SAMPLE = np.random.default_rng(1).gamma(3, 2, 12)


def test_flat_priors_give_the_ml_fit():
    flat = lk.fit(SAMPLE, family="gamma", priors=dict.fromkeys(["mean", "shape"], stats.uniform(0, 100)))
    plain = lk.fit(SAMPLE, family="gamma")
    assert_allclose([estimates(flat), *flat.cov], [estimates(plain), *plain.cov], rtol=1e-6, atol=1e-9)
    assert flat.logpost == pytest.approx(plain.loglik - 2 * np.log(100))


@pytest.mark.parametrize(
    "prior",
    [
        stats.invgamma(3, scale=4),
        stats.halfnorm(scale=1),
        stats.truncnorm(-1, 3, loc=2),
        stats.lognorm(0.3, scale=8),
        stats.gamma(4, loc=5),
        stats.beta(2, 3, 0.1, 1),
        stats.t(3, 1, 0.5),
        stats.Normal(mu=2, sigma=0.5),
    ],
)
def test_scipy_priors_give_the_mode_with_no_jacobian(prior):
    fit = lk.fit(SAMPLE, family=lk.Gamma(mean=6), priors={"shape": prior})
    low, high = np.clip(prior.support(), 0.01, 30)
    best = optimize.minimize_scalar(
        lambda a: -stats.gamma.logpdf(SAMPLE, a, scale=6 / a).sum() - prior.logpdf(a),
        bounds=(low, high),
        options={"xatol": 1e-10},
    )
    assert_allclose([fit.params["shape"], fit.logpost], [best.x, -best.fun], rtol=1e-5)


@pytest.mark.parametrize("prior", [lk.LogNormal(mu=0, sigma=1), lk.Gamma(mean=1, shape=3), lk.Beta(a=2, b=2)])
def test_a_positive_prior_on_a_slope_that_the_data_make_negative(prior):
    x = np.linspace(-1, 1, 9)
    fit = lk.fit({"x": x, "y": -x}, "y ~ x", lk.Normal(sigma=1), priors={"x": prior})
    best = optimize.minimize_scalar(
        lambda b: (x @ x) * (b + 1) ** 2 / 2 - prior.to_scipy().logpdf(b),
        bounds=(0, 1),
        options={"xatol": 1e-10},
    )
    assert fit.params["x"] == pytest.approx(best.x, rel=1e-5)


@pytest.mark.parametrize(
    "prior", [lk.Uniform(lower=20, upper=30), stats.truncnorm(0, 2, loc=20), stats.expon(20)]
)
def test_the_end_of_a_priors_support_is_a_boundary(prior):
    with pytest.warns(lk.FitWarning, match="boundary"):
        fit = lk.fit(SAMPLE, family="gamma", priors={"shape": prior})
    assert fit.params["shape"] == pytest.approx(20) and np.isfinite(fit.logpost)


@pytest.mark.parametrize(
    ("data", "family", "priors", "expected"),
    [
        ([0] * 5, "bernoulli", {"p": lk.Beta(a=0.5, b=0.5)}, {"p": 0}),
        ([1] * 5, "bernoulli", {"p": lk.Beta(a=0.5, b=0.5)}, {"p": 1}),
        ([1] * 5, "bernoulli", "jeffreys", {"p": 1}),
        ([0] * 5, "poisson", {"mean": lk.Gamma(mean=1, shape=0.01)}, {"mean": 0}),
        ([-1.0, -3.0], "normal", {"mu": lk.Gamma(mean=1, shape=0.5)}, {"mu": 0, "sigma": 5**0.5}),
    ],
)
def test_a_prior_that_is_infinite_at_an_edge_puts_the_mode_there(data, family, priors, expected):
    with pytest.warns(lk.FitWarning, match="boundary"):
        fit = lk.fit(data, family=family, priors=priors)
    assert dict(fit.params) == pytest.approx(expected, abs=1e-7)
    assert np.isfinite(fit.loglik) and fit.logpost == np.inf


@pytest.mark.parametrize("empty", [["a"], ["c"], ["a", "d"]])
def test_a_sparse_dirichlet_prior_empties_unseen_levels(empty):
    counts = {level: 0 if level in empty else i + 2 for i, level in enumerate("abcd")}
    rolls = pd.Series(pd.Categorical(np.repeat(list(counts), list(counts.values())), categories=list(counts)))
    with pytest.warns(lk.FitWarning, match="boundary"):
        fit = lk.fit(rolls, family="categorical", priors={"p": stats.dirichlet([0.5] * 4)})
    mode = np.maximum(np.array(list(counts.values())) - 0.5, 0)
    assert_allclose(estimates(fit), mode / mode.sum(), atol=1e-7)


def test_intervals_do_not_shrink_to_an_edge_where_the_prior_is_infinite():
    with pytest.warns(lk.FitWarning, match="boundary"):
        fit = lk.fit([0] * 5, family="bernoulli", priors="jeffreys")
    # Without the rise of half a log odds, (1 - p)^4 is left.
    assert fit.confint()["p"] == pytest.approx((0, 1 - np.exp(-stats.chi2(1).ppf(0.95) / 8)), abs=1e-5)


def test_more_columns_than_rows_with_a_free_sigma():
    _, _, table, formula = design(12, 20)
    priors = {"slopes": lk.Normal(mu=0, sigma=0.3), "sigma": lk.LogNormal(mu=0, sigma=0.5)}
    assert lk.fit(table, formula, priors=priors).status == "converged"


def test_a_sparse_prior_on_a_mixtures_weights_does_not_overflow():
    y = np.random.default_rng(0).normal([0, 0, 4], size=(30, 3)).ravel()
    with warnings.catch_warnings(action="ignore", category=lk.FitWarning):
        fit = lk.fit(
            y, family=lk.Mixture(*[lk.Normal()] * 3), priors={"weight": lk.Dirichlet(alpha=[0.3] * 3)}
        )
    assert fit.status in ("converged", "boundary", "unbounded")


def test_a_spike_of_the_likelihood_stays_unbounded():
    with pytest.warns(lk.FitWarning, match="unbounded"):
        lk.fit([2.0, 2.0, 2.0], priors={"sigma": lk.Exponential(mean=1)})


@pytest.mark.parametrize("centre", [6, 9, 12, 20])
def test_the_higher_of_two_modes_is_found_when_prior_and_data_conflict(centre):
    y = np.array([-0.3, 0.1, 0.2, 0.4])
    fit = lk.fit(y, priors={"mu": lk.Normal(mu=centre, sigma=2)})
    mu = np.linspace(-1, 21, 220_001)
    profile = -2 * np.log(y.var() + (mu - y.mean()) ** 2) - (mu - centre) ** 2 / 8
    assert fit.params["mu"] == pytest.approx(mu[profile.argmax()], abs=2e-4)


@pytest.mark.parametrize("y", [3.0, 4.0, 5.0, 7.0])
@pytest.mark.parametrize("formula", ["y", "y ~ 0 + x"])
def test_a_sharp_heavy_tailed_prior_has_a_mode_of_its_own(y, formula):
    name = "mu" if formula == "y" else "x"
    fit = lk.fit(
        {"y": [y], "x": [1.0]}, formula, lk.Normal(sigma=1), priors={name: lk.Cauchy(mu=0, scale=0.02)}
    )
    mu = np.linspace(-1, 8, 90_001)
    best = mu[np.argmax(stats.norm.logpdf(y - mu) + stats.cauchy.logpdf(mu, 0, 0.02))]
    assert fit.params[name] == pytest.approx(best, abs=2e-4)


def test_nonlinear_parameters_and_maximize_agree_with_a_direct_search():
    x = np.array([0.5, 1, 2, 4, 8, 16])
    y = np.array([1.1, 1.5, 2.9, 3.2, 4.4, 4.3])
    priors = {"a": stats.norm(4, 0.5), "b": stats.lognorm(0.4), "sigma": stats.gamma(3, scale=0.2)}

    def loglik(a, b, sigma):
        return stats.norm.logpdf(y, a * x / (b + x), sigma)

    best = optimize.minimize(
        lambda v: -loglik(*v).sum() - sum(prior.logpdf(value) for prior, value in zip(priors.values(), v)),
        [4, 1, 0.3],
        method="Nelder-Mead",
        options={"xatol": 1e-8, "fatol": 1e-12},
    )
    start = {"a": 1, "b": -0.1}
    fit = lk.fit({"x": x, "y": y}, "y", lk.Normal(mu="a * x / (b + x)"), start=start, priors=priors)
    general = lk.maximize(loglik, start | {"sigma": 1}, bounds={"sigma": (0, None)}, priors=priors)
    assert_allclose([estimates(fit), estimates(general)], [best.x] * 2, rtol=1e-5)
    ml = lk.fit({"x": x, "y": y}, "y", lk.Normal(mu="a * x / (b + x)"), start=start)
    assert_allclose(
        [estimates(without_priors(fit)), estimates(without_priors(general))], [estimates(ml)] * 2, 1e-5
    )


def test_a_fixed_coefficient_takes_no_prior():
    _, _, table, formula = design(30, 3)
    priors = {"slopes": lk.Normal(mu=0, sigma=1)}
    is_fixed, dropped = (
        lk.fit(table, formula, priors=priors, fixed={"x2": 0}),
        lk.fit(table, "y ~ x0 + x1", priors=priors),
    )
    assert is_fixed.logpost == pytest.approx(dropped.logpost)


@pytest.mark.parametrize(
    "priors", [{"slopes": lk.Laplace(mu=0, scale=0.5)}, {"x": lk.Cauchy(mu=0, scale=1)}, "jeffreys"]
)
def test_groups_equal_separate_fits(priors):
    rng = np.random.default_rng(2)
    df = pd.DataFrame({"g": np.repeat(np.arange(6), np.arange(8, 14)), "x": rng.normal(5, 2, 63)})
    df["y"] = rng.random(63) < special.expit(df.x - 5)
    fits = lk.fit_groups(df, "y ~ x", "bernoulli", by="g", priors=priors)
    for label, rows in df.groupby("g"):
        alone = lk.fit(rows, "y ~ x", "bernoulli", priors=priors)
        assert_allclose(
            [*estimates(fits[label]), fits[label].logpost], [*estimates(alone), alone.logpost], 1e-5
        )


@pytest.mark.parametrize(("priors", "added"), [({"p": lk.Beta(a=5, b=5)}, 4), ("jeffreys", -0.5)])
def test_a_study_measures_the_bias_that_a_prior_brings(priors, added):
    with warnings.catch_warnings(action="ignore", category=lk.FitWarning):  # five heads are a boundary
        study = lk.study(lk.Bernoulli(p=0.8), n=5, reps=3000, priors=priors, rng=0)
    heads = np.arange(6)
    bias = stats.binom(5, 0.8).pmf(heads) @ np.clip((heads + added) / (5 + 2 * added), 0, 1) - 0.8
    assert study.bias["p"] == pytest.approx(bias, abs=4 * study.sd["p"] / 3000**0.5)


@pytest.mark.parametrize(
    ("family", "priors", "cause"),
    [
        ("gamma", {"shpe": lk.Exponential(mean=1)}, "Did you mean `shape`"),
        ("gamma", {"slopes": lk.Normal(mu=0, sigma=1)}, "no terms"),
        (lk.Gamma(shape=2), {"shape": lk.Exponential(mean=1)}, "fixed"),
        (lk.Gamma(shape="~ 1"), {"shape": lk.Exponential(mean=1)}, "has terms"),
        ("gamma", {"shape": lk.Uniform(lower=-2, upper=-1)}, "No value of `shape`"),
        ("uniform", {"upper": lk.Uniform(lower=0, upper=1)}, "no support"),
        ("gamma", {"shape": lk.Normal(mu=1)}, "one number for `sigma`"),
        ("gamma", {"shape": lk.Poisson(mean=1)}, "continuous"),
        ("gamma", {"shape": stats.poisson(1)}, "continuous"),
        ("gamma", {"shape": stats.norm}, "parameters given"),
        ("gamma", {"shape": stats.halfnorm(scale=-1)}, "valid number"),
        ("gamma", {"shape": stats.norm([0, 1])}, "valid number"),
        ("gamma", {"shape": 2.0}, "distribution"),
        ("gamma", {"shape": lk.Dirichlet(alpha=[1, 1])}, "shares"),
        ("gamma", "flat", "mapping"),
        ("gamma", lk.Exponential(mean=1), "mapping"),
        (lk.GPD(scale=1), {"xi": lk.Uniform(lower=-1, upper=-0.5)}, "outside the support"),
    ],
)
def test_bad_priors_are_refused_with_their_cause(family, priors, cause):
    with pytest.raises(lk.LikelyError, match=cause):
        lk.fit(SAMPLE, family=family, priors=priors)


@pytest.mark.parametrize(
    ("prior", "cause"), [(lk.Beta(a=2, b=2), "Dirichlet"), (lk.Dirichlet(alpha=[2] * 4), "declare")]
)
def test_shares_need_a_dirichlet_prior_of_their_size(prior, cause):
    with pytest.raises(lk.LikelyError, match=cause):
        lk.fit(list("aabc"), family="categorical", priors={"p": prior})


def test_curves_of_prior_likelihood_and_posterior():
    fit = lk.fit([1, 1, 1, 0, 1], family="bernoulli", priors={"p": lk.Beta(a=5, b=5)})
    assert without_priors(fit).params["p"] == pytest.approx(0.8) and without_priors(fit).logpost is None
    for source, tolerance in (
        (fit, 0.01),
        (fit.posterior(), 0.01),
        (fit.posterior(rng=0, method="importance"), 0.2),
    ):
        found = curves(source, "p")
        assert_allclose(found.prior, stats.beta(5, 5).pdf(found.grid), atol=0.02)
        assert_allclose(found.likelihood, stats.beta(5, 2).pdf(found.grid), atol=0.02)
        assert_allclose(found.posterior, stats.beta(9, 6).pdf(found.grid), atol=tolerance)
