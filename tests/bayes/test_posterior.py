import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import likely as lk
from likely.bayes.chains import diagnose
from likely.bayes.importance import pareto_k

pytestmark = pytest.mark.filterwarnings(
    "ignore:(boundary|separated|unidentified|unbounded):likely.FitWarning"
)

LIVES = np.array([3.0, 5, 7, 18, 43, 85, 91, 230])


class Grid:
    """A posterior by the midpoint rule, on axes that may be uneven."""

    def __init__(self, log_joint, **axes):
        self.axes = axes
        self.at = dict(zip(axes, np.meshgrid(*axes.values(), indexing="ij")))
        cells = np.prod(np.meshgrid(*map(np.gradient, axes.values()), indexing="ij"), axis=0)
        logs = log_joint(**self.at) + np.log(cells)
        self.log_evidence, self.mass = special.logsumexp(logs), special.softmax(logs)

    def average(self, values):
        return np.sum(self.mass * values)

    def cdf(self, name, value):
        position = list(self.axes).index(name)
        marginal = np.moveaxis(self.mass, position, 0).reshape(len(self.axes[name]), -1).sum(axis=1)
        return np.interp(value, self.axes[name], marginal.cumsum() - marginal / 2)

    def check(self, post, means=True, evidence=0.05):
        """Within four Monte Carlo standard errors."""
        for name, values in self.at.items():
            for share, value in zip((0.05, 0.95, 0.5), (*post.interval(0.9)[name], post.median[name])):
                assert self.cdf(name, value) == pytest.approx(
                    share, abs=4 * np.sqrt(share * (1 - share) / post.ess)
                )
            assert self.cdf(name, post.draws[name]).mean() == pytest.approx(0.5, abs=0.025)
            if means:
                mean = self.average(values)
                sd = np.sqrt(self.average((values - mean) ** 2))
                assert post.mean[name] == pytest.approx(mean, abs=4 * sd / np.sqrt(post.ess))
                assert post.sd[name] == pytest.approx(sd, rel=0.08)
        assert post.ess >= 4000
        assert post.log_evidence == (evidence and pytest.approx(self.log_evidence, abs=evidence))


def total(logpdf, data, *arguments, **named):
    return sum(logpdf(value, *arguments, **named) for value in data)


@pytest.mark.parametrize(("method", "used"), [("auto", "importance sampling"), ("mcmc", "MCMC")])
def test_a_weibull_on_eight_values(method, used):
    priors = {"scale": stats.gamma(2, scale=50), "shape": stats.lognorm(0.6)}
    post = lk.fit(LIVES, family="weibull", priors=priors).posterior(rng=0, method=method)
    grid = Grid(
        lambda scale, shape: (
            total(stats.weibull_min.logpdf, LIVES, shape, scale=scale)
            + priors["scale"].logpdf(scale)
            + priors["shape"].logpdf(shape)
        ),
        scale=np.geomspace(0.5, 1500, 250),
        shape=np.geomspace(0.05, 4, 250),
    )
    assert post.method == used and len(post.draws["shape"]) == 4000
    grid.check(post)
    predicted = post.predict()
    beyond = grid.average(np.exp(-((predicted.ppf(0.9) / grid.at["scale"]) ** grid.at["shape"])))
    assert beyond == pytest.approx(0.1, abs=0.006)
    assert post.to_arviz().posterior["shape"].size == 4000


@pytest.mark.parametrize("method", ["auto", "mcmc"])
def test_separated_logistic_regression_with_cauchy_priors(method):
    doses = np.array([-2.0, -1.2, -0.7, -0.2, 0.4, 0.9, 1.1, 2.5])
    priors = {"Intercept": lk.Cauchy(mu=0, scale=10), "x": lk.Cauchy(mu=0, scale=2.5)}
    post = lk.fit({"x": doses, "y": doses > 0}, "y ~ x", "bernoulli", priors=priors).posterior(
        rng=0, method=method
    )
    axis = np.sinh(np.linspace(-11, 11, 900))
    grid = Grid(
        lambda Intercept, x: (
            sum(special.log_expit(np.sign(v) * (Intercept + x * v)) for v in doses)
            + stats.cauchy.logpdf(Intercept, 0, 10)
            + stats.cauchy.logpdf(x, 0, 2.5)
        ),
        **dict.fromkeys(["Intercept", "x"], axis),
    )
    grid.check(post, means=False)
    chance = grid.average(special.expit(grid.at["Intercept"] + 0.2 * grid.at["x"]))
    assert post.predict({"x": [0.2]}).mean() == pytest.approx([chance], abs=0.025)
    assert any("heavy" in note for note in post.notes)


def test_flat_priors_give_students_t():
    x, y = np.arange(9.0) * 100 + 1e4, np.array([1.2, 0.7, 2.9, 2.2, 4.1, 3.0, 5.9, 5.2, 6.1])
    post = lk.fit({"x": x, "y": y}, "y ~ x").posterior(rng=0)
    line, df = stats.linregress(x, y), 9 - 2 - 1  # flat in sigma, not in its logarithm
    slope = stats.t(df, line.slope, line.stderr * np.sqrt(7 / df))
    assert_allclose(slope.cdf(post.interval(0.9)["x"]), [0.05, 0.95], atol=0.012)
    spread = slope.args[2] * np.sqrt(9 * x.var() * (1 + 1 / 9) + (11_500 - x.mean()) ** 2)
    new = stats.t(df, line.intercept + 11_500 * line.slope, spread)
    assert_allclose(new.cdf(np.ravel(post.predict({"x": [11_500]}).interval(0.9))), [0.05, 0.95], atol=0.01)
    assert post.log_evidence is None and post.predict().mean().shape == (9,)


def test_a_half_normal_prior_and_bounds_are_normalised():
    y = LIVES / 50
    priors = {"mu": lk.Laplace(mu=0, scale=0.3), "sigma": lk.Normal(mu=0, sigma=2)}
    post = lk.fit(y, priors=priors, bounds={"mu": (0, None)}).posterior(rng=0)
    Grid(
        lambda mu, sigma: (
            total(stats.norm.logpdf, y, mu, sigma)
            + stats.expon.logpdf(mu, scale=0.3)
            + stats.halfnorm.logpdf(sigma, scale=2)
        ),
        mu=np.arange(0.005, 4, 0.01),
        sigma=np.geomspace(0.3, 12, 200),
    ).check(post)


def test_an_end_of_the_support_has_a_pareto_posterior():
    post = lk.fit(LIVES, family=lk.Uniform(lower=0)).posterior(rng=0)
    assert_allclose(stats.pareto(7, scale=230).cdf(post.interval(0.9)["upper"]), [0.05, 0.95], atol=0.012)


def test_censored_rows_in_a_users_family_and_in_maximize():
    seen, prior = LIVES < 90, {"rate": lk.Gamma(mean=0.02, shape=2)}
    exact = stats.gamma(2 + seen.sum(), scale=1 / (100 + LIVES.sum()))

    @lk.family(support="positive", rate="positive", logsf=lambda y, rate: -rate * y)
    def waiting(y, rate):
        return np.log(rate) - rate * y

    fits = [
        lk.fit({"t": LIVES, "seen": seen}, "surv(t, seen)", waiting, priors=prior),
        lk.maximize(lambda rate: seen * np.log(rate) - rate * LIVES, {"rate": 0.1}, priors=prior),
    ]
    evidence = 6 * np.log(0.01) - 0.01 * LIVES.sum() + prior["rate"].logpdf(0.01) - exact.logpdf(0.01)
    for post in [fit.posterior(rng=0) for fit in fits] + [fits[1].posterior(1000, rng=0, method="mcmc")]:
        assert_allclose(exact.cdf(post.interval(0.9)["rate"]), [0.05, 0.95], atol=0.9 / np.sqrt(post.ess))
        assert post.log_evidence == pytest.approx(evidence, abs=0.03)


def test_both_modes_of_a_cauchy_location_are_drawn():
    y = np.array([-30.0, -29.0, 30.0, 31.0])
    post = lk.fit(y, family=lk.Cauchy(scale=0.5), priors={"mu": lk.Normal(mu=10, sigma=30)}).posterior(rng=0)
    Grid(
        lambda mu: total(stats.cauchy.logpdf, y, mu, 0.5) + stats.norm.logpdf(mu, 10, 30),
        mu=np.linspace(-150, 150, 30_001),
    ).check(post)


def test_interchangeable_components_are_drawn_in_order():
    y = np.array([-1.2, -0.9, -0.3, 0.4, 0.8, 1.5, 1.9])
    family = lk.Mixture(lk.Normal(sigma=1), lk.Normal(sigma=1))
    priors = {"mu": lk.Normal(mu=0, sigma=2), "weight": lk.Dirichlet(alpha=[2, 2])}
    post = lk.fit(y, family=family, priors=priors).posterior(rng=0)

    def log_joint(a, b, w):
        rows = sum(np.log(w * stats.norm.pdf(v - a) + (1 - w) * stats.norm.pdf(v - b)) for v in y)
        return rows + stats.norm.logpdf(a, 0, 2) + stats.norm.logpdf(b, 0, 2) + np.log(6 * w * (1 - w))

    grid = Grid(log_joint, **dict.fromkeys("ab", np.linspace(-8, 8, 81)), w=np.arange(0.02, 1, 0.04))
    assert (post.draws["mu[1]"] <= post.draws["mu[2]"]).all()
    assert post.mean["mu[1]"] == pytest.approx(grid.average(np.minimum(grid.at["a"], grid.at["b"])), abs=0.06)
    assert post.log_evidence == pytest.approx(grid.log_evidence, abs=0.04)


def test_a_random_intercept():
    y = np.array([[0.1, 1.2, 0.7], [2.5, 3.1, 1.6], [-1.0, 0.3, -0.2], [1.1, 0.2, 2.0]])
    priors = {"Intercept": lk.Normal(mu=0, sigma=3), "sd(g)": lk.Exponential(mean=1)}
    table = {"y": y.ravel(), "g": np.repeat(list("abcd"), 3)}
    post = lk.fit(table, "y ~ (1 | g)", lk.Normal(sigma=1), priors=priors).posterior(rng=0)
    within = stats.norm.logpdf(y - y.mean(axis=1, keepdims=True)).sum() + 2 * np.log(2 * np.pi / 3)

    def log_joint(**at):
        means = total(stats.norm.logpdf, y.mean(axis=1), at["Intercept"], np.sqrt(at["sd(g)"] ** 2 + 1 / 3))
        return within + means + sum(prior.to_scipy().logpdf(at[name]) for name, prior in priors.items())

    grid = Grid(log_joint, Intercept=np.linspace(-9, 11, 401), **{"sd(g)": np.arange(0.01, 12, 0.02)})
    grid.check(post)
    centre = grid.average(grid.at["Intercept"])
    spread = 1 + grid.average(grid.at["sd(g)"] ** 2 + (grid.at["Intercept"] - centre) ** 2)
    assert post.predict({"g": ["new"]}).var() == pytest.approx([spread], rel=0.05)


def test_a_garch_series():
    rng, returns, variance = np.random.default_rng(0), [0.0], 1.0
    for _ in range(150):
        variance = 0.3 + 0.3 * returns[-1] ** 2 + 0.4 * variance
        returns.append(np.sqrt(variance) * rng.normal())
    returns, priors = np.array(returns), {"omega": lk.Exponential(mean=1), "alpha": lk.Beta(a=2, b=4)}
    post = lk.fit(returns, family=lk.GARCH(), fixed={"mu": 0, "beta": 0.4}, priors=priors).posterior(rng=0)

    def log_joint(omega, alpha):
        variance = square = np.mean(returns**2)
        logs = stats.expon.logpdf(omega) + stats.beta.logpdf(alpha, 2, 4)
        for value in returns:
            variance, square = omega + alpha * square + 0.4 * variance, value**2
            logs = logs - 0.5 * (np.log(2 * np.pi * variance) + square / variance)
        return logs

    Grid(log_joint, omega=np.arange(0.005, 1.2, 0.01), alpha=np.arange(0.005, 1, 0.01)).check(post)


def test_an_angle_near_the_cut():
    y = np.array([3.0, -3.1, 2.6, -2.5, 3.1])
    post = lk.fit(y, family=lk.VonMises(kappa=1)).posterior(rng=0)
    resultant = np.exp(1j * y).sum()
    exact = stats.vonmises(abs(resultant), np.angle(resultant))
    assert_allclose(exact.cdf(post.interval(0.9)["mu"]), [0.05, 0.95], atol=0.015)
    assert post.predict().cdf(post.predict().ppf(0.3)) == pytest.approx(0.3)


def test_it_moves_to_mcmc_when_importance_sampling_fails():
    # Each of 45 means is seen once, under a Laplace prior: skewed and kinked in every direction.
    y = np.tile([0.0, 1.5, -3.0], 15)
    table = {"g": [f"{i:02}" for i in range(45)], "y": y}
    fit = lk.fit(table, "y ~ 0 + g", lk.Normal(sigma=1), priors={"slopes": lk.Laplace(mu=0, scale=0.4)})
    post = fit.posterior(1000, rng=0)
    assert post.method == "MCMC" and post.r_hat <= 1.01 and post.ess >= 1000 and "failed" in post.notes[0]
    grids = [
        Grid(
            lambda mu, v=v: stats.norm.logpdf(v - mu) + stats.laplace.logpdf(mu, 0, 0.4),
            mu=np.linspace(-9, 9, 3601),
        )
        for v in y
    ]
    errors = np.subtract(list(post.mean.values()), [grid.average(grid.at["mu"]) for grid in grids])
    assert np.sqrt(np.mean((errors / list(post.sd.values())) ** 2) * post.ess) < 1.3
    assert post.log_evidence == pytest.approx(sum(grid.log_evidence for grid in grids), abs=0.2)
    with pytest.raises(lk.LikelyError, match="cannot be trusted"):
        fit.posterior(rng=0, method="importance")


CONJUGATE = {
    "beta": (
        ({"y": [3, 0, 9], "n": [10, 4, 12]}, "y", lk.Binomial(n="n")),
        {"p": stats.beta(2, 0.5)},
        stats.beta(2 + 21, 0.5 + 21),
    ),
    "uniform": (([1, 1, 1], None, "bernoulli"), {"p": stats.uniform()}, stats.beta(6, 1)),
    "edge": (([0, 0, 0], None, "bernoulli"), {"p": stats.beta(0.5, 0.5)}, stats.beta(0.5, 5.5)),
    "jeffreys": (([1, 0, 1], None, "bernoulli"), "jeffreys", stats.beta(3.5, 2.5)),
    "gamma": (
        ([3, 0, 9], None, "poisson"),
        {"mean": stats.gamma(2, scale=4)},
        stats.gamma(23, scale=1 / 5.25),
    ),
    "flat": (([0, 0, 0], None, "poisson"), None, stats.gamma(1, scale=1 / 5)),
    "normal": (
        ([3, 0, 9], None, lk.Normal(sigma=2)),
        {"mu": stats.norm(1, 2)},
        stats.norm(22 / 6, 2 / 6**0.5),
    ),
    "dirichlet": ((list("abc"), None, "categorical"), {"p": stats.dirichlet([1, 2, 3])}, stats.beta(2, 9)),
    "two levels": ((list("abb"), None, "categorical"), {"p": stats.dirichlet([1, 2])}, stats.beta(2, 6)),
}


@pytest.mark.parametrize("pair", CONJUGATE)
def test_conjugate_pairs_are_exact_and_agree_with_the_general_way(pair):
    arguments, priors, exact = CONJUGATE[pair]
    fit = lk.fit(*arguments, weights=[1, 2, 2], priors=priors)
    post, drawn, name = (
        fit.posterior(rng=0),
        fit.posterior(rng=0, method="importance"),
        next(iter(fit.params)),
    )
    assert post.method == "exact"
    assert_allclose([post.mean[name], post.sd[name]], [exact.mean(), exact.std()])
    assert_allclose(post.interval(0.9)[name], exact.interval(0.9))
    assert stats.kstest(post.draws[name], exact.cdf).pvalue > 0.001
    assert_allclose(exact.cdf(drawn.interval(0.9)[name]), [0.05, 0.95], atol=0.014)
    assert (post.log_evidence is None) == (not isinstance(priors, dict))
    assert drawn.log_evidence == (post.log_evidence and pytest.approx(post.log_evidence, abs=0.03))
    closed, blend = post.predict().coded(), drawn.predict().coded()
    assert_allclose(blend.cdf(closed.median()), closed.cdf(closed.median()), atol=0.015)
    assert_allclose(blend.std(), closed.std(), rtol=0.04)


def test_regression_with_a_known_sigma_is_exact():
    x, y, sd = np.array([1.0, 2, 4, 7]), np.array([0.5, 2.2, 3.1, 8]), np.array([1.0, 2, 1, 3])
    priors = {"Intercept": lk.Normal(mu=1, sigma=3), "x": lk.Normal(mu=0, sigma=0.5)}
    post = lk.fit({"x": x, "y": y, "sd": sd}, "y ~ x", lk.Normal(sigma="sd"), priors=priors).posterior()
    cov = 9 + 0.25 * np.outer(x, x) + np.diag(sd**2)
    assert post.log_evidence == pytest.approx(stats.multivariate_normal(np.ones(4), cov).logpdf(y))
    shared, new = 9 + 0.25 * 10 * x, post.predict({"x": [10], "sd": [2]})
    assert_allclose(new.mean(), 1 + shared @ np.linalg.solve(cov, y - 1))
    assert_allclose(new.var(), 9 + 25 + 4 - shared @ np.linalg.solve(cov, shared))


def test_predictive_intervals_cover_at_five_values_where_plug_in_ones_fall_short():
    rng, priors = (
        np.random.default_rng(0),
        {"scale": lk.LogNormal(mu=0, sigma=1), "shape": lk.Gamma(mean=2, shape=4)},
    )
    covered = []
    for _ in range(120):
        truth = lk.Weibull(**{name: prior.rvs(rng=rng) for name, prior in priors.items()})
        fit = lk.fit(truth.rvs(5, rng=rng), family="weibull", priors=priors)
        predictions = (fit.posterior(500, rng=rng).predict(), fit.predict())
        covered.append([np.ptp(truth.cdf(prediction.interval(0.9))) for prediction in predictions])
    (predictive, plug_in), error = np.mean(covered, axis=0), np.std(covered, axis=0)[0] / np.sqrt(120)
    assert predictive == pytest.approx(0.9, abs=3 * error) and plug_in < 0.9 - 3 * error


X = np.linspace(-1, 1, 12)
COUNTS = np.array([0, 9, 1, 0, 14, 2, 0, 3, 30, 1, 0, 5])
TABLE = {"x": X, "twice": 2 * X, "y": np.sin(9 * X), "up": X > 0, "count": COUNTS, "g": X > 0}


@pytest.mark.parametrize(
    ("formula", "family", "priors", "cause"),
    [
        ("up ~ x", "bernoulli", None, "separated"),
        ("up ~ x", "bernoulli", {"Intercept": lk.Normal(mu=0, sigma=1)}, "separated"),
        ("y ~ x + twice", "normal", None, "determined by others"),
        ("y ~ x + twice", lk.Normal(sigma=1), {"Intercept": lk.Normal(mu=0, sigma=1)}, "determined"),
        ("y", "student_t", None, "`nu` goes to inf"),
        ("count", "negative_binomial", {"mean": lk.Exponential(mean=5)}, "`size` goes to inf"),
        ("count", lk.NegativeBinomial(size="~ 1"), {"mean": lk.Exponential(mean=5)}, "size.Intercept"),
        ("y", lk.Mixture(lk.Normal(sigma=0.3), lk.Normal(sigma=0.3)), None, r"mu\[1\]"),
        ("y ~ (1 | g)", "normal", None, r"too few.*sd\(g\)"),
    ],
)
def test_improper_posteriors_are_refused(formula, family, priors, cause):
    with pytest.raises(lk.LikelyError, match=f"improper.*{cause}"):
        lk.fit(TABLE, formula, family, priors=priors).posterior(rng=0)


@pytest.mark.parametrize(
    ("data", "family"), [([1.0, 2.0], "normal"), ([3.0], "exponential"), ([3.0], lk.Uniform(lower=0))]
)
def test_too_few_rows_for_flat_priors_are_refused(data, family):
    with pytest.raises(lk.LikelyError, match="improper"):
        lk.fit(data, family=family).posterior(rng=0)
    assert lk.fit([*data, 1.5, 1.1, 2.4], family=family).posterior(rng=0).ess >= 4000


def test_a_bound_or_a_prior_makes_a_limit_harmless():
    for options in ({"bounds": {"nu": (1, 50)}}, {"priors": {"nu": lk.Gamma(mean=20, shape=2)}}):
        assert 2 < lk.fit(TABLE, "y", "student_t", **options).posterior(rng=0).median["nu"] < 50


def test_the_same_seed_gives_the_same_draws_and_a_posterior_pickles():
    fit = lk.fit(pd.Series(LIVES), family="log_normal")
    for method in ("auto", "mcmc"):
        first, second = (fit.posterior(300, rng=7, method=method) for _ in range(2))
        assert_array_equal(pickle.loads(pickle.dumps(first)).draws["sigma"], second.draws["sigma"])
        assert len(first.draws["mu"]) == 300


@pytest.mark.parametrize("options", [{"draws": 0}, {"draws": 10**9}, {"draws": 2.5}, {"method": "nuts"}])
def test_bad_options_are_refused(options):
    with pytest.raises(lk.LikelyError, match=next(iter(options))):
        lk.fit(LIVES).posterior(**options)


@pytest.mark.parametrize("shape", [0.2, 0.9])
def test_pareto_k_finds_a_known_tail(shape):
    assert pareto_k(stats.genpareto(shape).rvs(200_000, random_state=0)) == pytest.approx(shape, abs=0.12)


def test_the_effective_size_is_honest():
    rng = np.random.default_rng(0)
    chain = rng.normal(size=(2000, 40, 1))
    for step in range(1, 2000):
        chain[step] = 0.8 * chain[step - 1] + 0.6 * chain[step]
    ess, r_hat = diagnose(chain)
    assert ess == pytest.approx(chain.size / 9, rel=0.15) and r_hat < 1.01
    ess, r_hat = diagnose(chain + 3 * (np.arange(40) < 10)[:, None])
    assert ess < 300 and r_hat > 1.2


@pytest.mark.parametrize(("rare", "expands"), [(20_000, True), (12, False)])
def test_a_long_table_is_expanded_only_where_that_changes_nothing(rare, expands, monkeypatch):
    rng = np.random.default_rng(0)
    x, level = rng.normal(size=40_000), np.arange(40_000) < rare
    fit = lk.fit({"x": x, "g": level, "y": rng.poisson(np.exp(0.3 * x))}, "y ~ x + g", "poisson")
    quick = fit.posterior(1000, rng=0)
    monkeypatch.setattr("likely.bayes.expansion._LEAST_ROWS", np.inf)
    exact = fit.posterior(1000, rng=0)
    assert np.array_equal(quick.weights, exact.weights) != expands
    assert_allclose(quick.weights, exact.weights, rtol=0.01, atol=1e-12)
