"""Mixtures, extra zeros, random intercepts and GARCH against direct likelihoods and published fits."""

import numpy as np
import pytest
from scipy import integrate, special, stats
from sklearn.mixture import GaussianMixture
from support import public, quiet_fit, regression_table, values

import likely as lk

DF = regression_table()
TWO = lk.Mixture("normal", "normal")


def assert_derivatives_match_differences(fit):
    """The gradient and Hessian of a fit's objective, away from its maximum."""
    problem, solutions = fit.source.solved
    point, axes = solutions.point + 0.3 * solutions.point_factor[0].sum(axis=1), solutions.point_factor[0].T
    _, gradient, hessian = problem.objective(point, np.zeros(1, int))
    ahead, behind = (
        problem.objective(point + side * 1e-3 * axes, np.zeros(len(axes), int)) for side in (1, -1)
    )
    assert (ahead.value - behind.value) / 2e-3 == pytest.approx(axes @ gradient[0], abs=1e-4)
    assert (ahead.gradient - behind.gradient) @ axes.T / 2e-3 == pytest.approx(
        axes @ hessian[0] @ axes.T, abs=1e-4
    )


@pytest.mark.parametrize("seed", range(6))
def test_no_em_start_beats_a_normal_mixture(seed):
    rng = np.random.default_rng(seed)
    count = 2 + seed % 2
    which = rng.choice(count, 400, p=rng.dirichlet([4] * count))
    x = rng.normal(rng.normal(0, 3, count)[which], rng.uniform(0.4, 2, count)[which])[:, None]
    fit = lk.fit(x, family=lk.Mixture(*["normal"] * count))
    peer = GaussianMixture(count, tol=1e-6, max_iter=300, n_init=2, reg_covar=1e-9, random_state=0).fit(x)
    assert fit.loglik >= peer.score(x) * 400 - 1e-6
    assert np.all(np.diff([fit.params[f"mu[{j + 1}]"] for j in range(count)]) > 0)


def test_old_faithful_labels_and_membership():
    x = public("datasets", "faithful").waiting.to_numpy()
    fit = lk.fit(x, family=TWO)
    assert (fit.loglik, fit.k) == (pytest.approx(-1034.0017498), 5)  # R: flexmix, finished by bbmle
    joint = np.array(
        [
            fit.params[f"weight[{j}]"] * stats.norm.pdf(x, fit.params[f"mu[{j}]"], fit.params[f"sigma[{j}]"])
            for j in (1, 2)
        ]
    )
    assert fit.membership() == pytest.approx((joint / joint.sum(axis=0)).T)
    assert lk.fit(x, family=TWO, start={"mu[1]": 80}).params["mu[1]"] == pytest.approx(fit.params["mu[2]"])


def test_a_collapse_on_ties_is_reported():
    x = np.r_[np.zeros(25), np.random.default_rng(47).normal(8, 1, 50)]
    with pytest.warns(lk.FitWarning, match="unbounded"):
        assert not lk.fit(x, family=TWO).usable


def test_unlike_components_with_terms():
    rng = np.random.default_rng(0)
    z = rng.normal(size=3000)
    y = np.where(
        rng.random(3000) < special.expit(z), rng.gamma(9, np.exp(2 + 0.3 * z) / 9), rng.normal(-z, 1)
    )
    fit = lk.fit({"y": y, "z": z}, "y ~ z", lk.Mixture("normal", "gamma", weight="~ z"))
    for name, true in {"mu[1].z": -1, "mean[2].z": 0.3, "shape[2]": 9, "weight[2].z": 1}.items():
        assert fit.params[name] == pytest.approx(true, abs=3 * fit.se[name])


@pytest.mark.parametrize(
    "distribution",
    [
        lk.ZeroInflated(lk.Poisson(mean=2.5), zero=0.3),
        lk.Hurdle(lk.NegativeBinomial(mean=1.5, size=2), zero=0.1),
        lk.Hurdle(lk.Gamma(mean=2, shape=3), zero=0.3),
        lk.Mixture(lk.Poisson(mean=1), lk.Binomial(n=20, p=0.4), weight=[0.3, 0.7]),
        lk.Mixture(lk.Normal(mu=0, sigma=1), lk.Weibull(scale=3, shape=2), weight=[0.3, 0.7]),
    ],
    ids=repr,
)
def test_draws_tails_quantiles_and_moments_agree(distribution):
    draws = distribution.rvs(100_000, rng=0)
    points = np.quantile(draws, [0.05, 0.4, 0.7, 0.99], method="lower")
    assert distribution.cdf(points) == pytest.approx((draws[:, None] <= points).mean(axis=0), abs=0.005)
    assert distribution.cdf(points) + distribution.sf(points) == pytest.approx(1)
    assert distribution.ppf(distribution.cdf(points) - 1e-12) == pytest.approx(points)
    assert (distribution.mean(), distribution.std()) == pytest.approx((draws.mean(), draws.std()), rel=0.015)


def test_extra_zeros_against_pscl():
    df = public("pscl", "bioChemists")
    inflated = lk.fit(
        df, "art ~ fem + mar + kid5 + ment", lk.ZeroInflated("negative_binomial", zero="~ ment")
    )
    assert (inflated.loglik, inflated.se["zero.ment"]) == pytest.approx(
        (-1553.2727184, 0.24566922256), rel=1e-6
    )
    hurdle = lk.fit(df, "art ~ fem + kid5 + ment", lk.Hurdle("poisson", zero="~ kid5 + ment"))
    assert (hurdle.loglik, hurdle.params["zero.ment"]) == pytest.approx(
        (-1609.7067755, -0.080862381198), rel=1e-6
    )


def test_random_intercepts_against_lme4():
    sleep = lk.fit(public("lme4", "sleepstudy"), "Reaction ~ Days + (1 | Subject)", reml=False)
    assert (sleep.loglik, sleep.params["sd(Subject)"], sleep.se["Days"]) == pytest.approx(
        (-897.0393215, 36.012081865, 0.80173542104)
    )
    herds = lk.fit(public("lme4", "cbpp"), "incidence ~ C(period) + (1 | herd)", lk.Binomial(n="size"))
    assert (herds.loglik, herds.params["sd(herd)"]) == pytest.approx((-91.983369037, 0.647518478))
    flat = quiet_fit(public("lme4", "Dyestuff2"), "Yield ~ 1 + (1 | Batch)")
    assert (flat.status, flat.params["sd(Batch)"], flat.confint()["sd(Batch)"][0]) == ("boundary", 0, 0)


def test_known_and_new_groups():
    df = public("lme4", "sleepstudy")
    fit = lk.fit(df, "Reaction ~ Days + (1 | Subject)")
    sigma, sd, own = fit.params["sigma"], fit.params["sd(Subject)"], df[df.Subject == 308]
    effect = (own.Reaction - fit.params["Intercept"] - fit.params["Days"] * own.Days).sum() / (
        10 + (sigma / sd) ** 2
    )
    assert fit.effects().value[308] == pytest.approx(effect)
    prediction = fit.predict({"Days": [0, 0], "Subject": [308, 1]})
    assert prediction.mean() == pytest.approx(fit.params["Intercept"] + np.array([effect, 0]))
    assert prediction.std() == pytest.approx([sigma, np.hypot(sigma, sd)])
    assert fit.mean({"Days": [0], "Subject": [308]}).se > fit.effects().sd[308]


@pytest.mark.parametrize(
    ("family", "tolerance"), [("bernoulli", 1e-6), ("student_t", 1e-5), ("laplace", 5e-3)]
)
def test_quadrature_against_direct_integration(family, tolerance):
    rng = np.random.default_rng(2)
    g, x = np.repeat(np.arange(25), 4), rng.normal(size=100)
    latent = x + 4 * rng.normal(size=25)[g] + rng.standard_t(3, 100)
    y = (latent > 0) * 1.0 if family == "bernoulli" else latent
    fit = lk.fit({"g": g, "x": x, "y": y}, "y ~ x + (1 | g)", family)
    intercept, slope, *others, sd = values(fit.params)
    z = np.linspace(-8, 8, 20_001)[:, None]
    eta = intercept + slope * x + sd * z
    if family == "bernoulli":
        rows = special.log_expit((2 * y - 1) * eta)
    else:
        rows = (
            stats.laplace.logpdf(y, eta, *others)
            if family == "laplace"
            else stats.t.logpdf(y, others[1], eta, others[0])
        )
    by_group = np.exp(rows.reshape(-1, 25, 4).sum(axis=2)) * stats.norm.pdf(z)
    assert fit.loglik == pytest.approx(np.log(integrate.trapezoid(by_group, z, axis=0)).sum(), abs=tolerance)
    if family != "laplace":
        assert_derivatives_match_differences(fit)


def test_garch_benchmark_in_any_units():
    returns = public("AER", "MarkPound").value
    fit = lk.fit(returns, family="garch")
    # Fiorentini, Calzolari and Panattoni (1996), as fGarch reproduces them.
    assert values(fit.params) == pytest.approx([-0.00619041, 0.0107614, 0.153134, 0.805974], rel=1e-5)
    assert values(fit.se) == pytest.approx([0.00846212, 0.00285271, 0.0265228, 0.0335527], rel=1e-5)
    assert values(lk.fit(returns * 1e-9, family="garch").params) == pytest.approx(
        values(fit.params) * [1e-9, 1e-18, 1, 1]
    )


def test_garch_with_lags_terms_and_heavy_tails():
    rng = np.random.default_rng(0)
    truth = lk.GARCH(2, 2, "student_t", mu=0, omega=0.1, alpha=[0.1, 0.15], beta=[0.3, 0.35], nu=6)
    x = rng.normal(5, 1, 3000)
    y = 0.3 * x + truth.rvs(3000, rng=rng)
    fit = lk.fit({"x": x, "y": y}, "y ~ x", lk.GARCH(2, 2, "student_t"))
    a, b, omega, a1, a2, b1, b2, nu = values(fit.params)
    e = y - a - b * x
    squares, h = [np.mean(e**2)] * 2 + list(e**2), [np.mean(e**2)] * 2
    for t in range(3001):
        h.append(omega + a1 * squares[t + 1] + a2 * squares[t] + b1 * h[-1] + b2 * h[-2])
    assert fit.volatility() == pytest.approx(np.sqrt(h[2:-1]))
    assert fit.loglik == pytest.approx(
        stats.t.logpdf(e, nu, scale=np.sqrt(np.multiply(h[2:-1], 1 - 2 / nu))).sum()
    )
    assert_derivatives_match_differences(fit)
    risk = -(a + 5 * b + np.sqrt(h[-1] * (1 - 2 / nu)) * stats.t.ppf(0.01, nu))
    assert fit.value_at_risk(0.99, newdata={"x": [5]}) == pytest.approx(risk)


def test_garch_forecasts_decay_to_the_long_run_variance():
    fit = lk.fit(public("AER", "MarkPound").value, family="garch")
    _, omega, alpha, beta = values(fit.params)
    variance, level = fit.forecast(30).var(), omega / (1 - alpha - beta)
    assert variance - level == pytest.approx((variance[0] - level) * (alpha + beta) ** np.arange(30))
    assert 1 < fit.value_at_risk(steps=10) / (2.326 * np.sqrt(variance[:10].sum())) < 1.15


def test_a_gap_is_refused_but_a_missing_start_is_not():
    returns = public("AER", "MarkPound").value.to_numpy()[:500]
    assert quiet_fit(np.r_[np.nan, returns], family="garch").nobs == 500
    with pytest.raises(lk.LikelyError, match="gap: row 101"):
        quiet_fit(np.insert(returns, 100, np.nan), family="garch")


def test_a_persistence_near_one_is_not_called_stationary():
    fit = lk.fit(lk.example("sp500"), "change", lk.GARCH(noise="student_t"))
    low, high = fit.derive("alpha + beta").confint()
    assert low < 1 < high and "do not say" in fit.notes[0]
    assert fit.confint(method="wald")["omega"][0] == 0
    with pytest.raises(lk.LikelyError, match=r"0\.99"):
        fit.value_at_risk(0.01)
    calm = lk.GARCH(mu=0, omega=0.3, alpha=0.3, beta=0.4).rvs(3000, rng=0)
    assert "is stationary" in lk.fit(calm, family=lk.GARCH()).notes[0]


@pytest.mark.filterwarnings("error::likely.FitWarning")
def test_profiles_of_a_mixture_do_not_take_a_spike_for_a_higher_maximum():
    fit = lk.fit(lk.example("faithful"), "waiting", lk.Mixture("normal", "normal", "normal"))
    with pytest.warns(lk.FitWarning, match="breaks off") as caught:
        intervals = fit.confint()
    assert all(low < fit.params[name] < high for name, (low, high) in intervals.items())
    assert not any("higher maximum" in str(warning.message) for warning in caught)
