"""Maxima and profiles on the edges of ranges, and numbers that the data do not determine."""

import numpy as np
import pytest
from designs import CUT, case, profile_errors
from scipy import optimize, special, stats

import likely as lk

pytestmark = pytest.mark.filterwarnings("ignore::likely.FitWarning")
DOSES = {"y": [3, 7, 10], "x": [0.0, 1, 2]}


def log_binomial_profile(x, y, trials, slope):
    top = -np.max(slope * np.asarray(x))

    def cost(intercept):
        return -stats.binom.logpmf(y, trials, np.exp(intercept + slope * np.asarray(x))).sum()

    return -optimize.minimize_scalar(cost, bounds=(top - 20, top), options={"xatol": 1e-12}).fun


@pytest.mark.parametrize(
    ("table", "trials", "status"),
    [
        (DOSES, 10, "boundary"),
        ({"x": np.arange(20.0), "y": list(map(int, "10001001011010001111"))}, 1, "converged"),
    ],
)
def test_a_profile_moves_along_an_edge(table, trials, status):
    fit = lk.fit(table, "y ~ x", lk.Binomial(n=trials), link="log")
    slopes = (fit.params["x"], *fit.confint(method="profile")["x"])
    heights = [log_binomial_profile(table["x"], table["y"], trials, slope) for slope in slopes]
    assert (fit.status, heights) == (status, pytest.approx(fit.loglik - np.array([0, CUT, CUT]), abs=1e-5))


def test_an_edge_spares_what_it_does_not_hold():
    fit = lk.fit({"y": [12, 20], "arm": ["control", "treated"]}, "y ~ arm", lk.Binomial(n=20), link="log")
    assert (fit.status, fit.k, fit.params["arm[T.treated]"]) == ("boundary", 2, pytest.approx(-np.log(0.6)))
    assert fit.se["Intercept"] == pytest.approx(np.sqrt(0.4 / 12)) and np.isnan(fit.se["arm[T.treated]"])
    low, high = fit.mean().confint(method="profile")
    assert (low[1], high[1]) == pytest.approx((20 * np.exp(-CUT / 20), 20))
    assert np.isfinite(fit.bootstrap(50, rng=0).se["arm[T.treated]"])


def test_an_interval_stops_at_the_last_value_that_the_rows_allow():
    fit = lk.fit({"x": [0.0, 0, 1, 2, 3], "y": [0, 0, 2, 3, 7]}, "y ~ x", "poisson", link="identity")
    assert fit.confint(method="profile")["Intercept"][0] == pytest.approx(0, abs=1e-6)


def test_an_edge_that_nothing_presses_on_is_a_boundary():
    fit = lk.fit({"g": list("aaab"), "y": [2, 1, 4, 0]}, "y ~ g", "poisson", link="sqrt")
    assert (fit.status, fit.mean().value[3]) == ("boundary", pytest.approx(0, abs=1e-6))


def test_an_edge_beside_separation():
    fit = lk.fit({"y": [12, 20, 0], "arm": list("abc")}, "y ~ arm", lk.Binomial(n=20), link="log")
    assert fit.status == "separated"
    assert list(fit.params.values()) == pytest.approx([np.log(0.6), -np.log(0.6), -np.inf])


def test_a_mean_outside_its_range_is_refused():
    fit = lk.fit(DOSES, "y ~ x", lk.Binomial(n=10), link="log")
    with pytest.raises(lk.LikelyError, match="`p` leaves its range"):
        fit.mean({"x": [5]})


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
@pytest.mark.parametrize("method", ["profile", "wald"])
def test_the_mean_of_an_empty_cell_is_not_determined(unit, method):
    table = {"y": unit * np.array([1.0, 2, 4, 5, 7, 9]), "a": list("ppppqq"), "b": list("uuvvuu")}
    mean = lk.fit(table, "y ~ a * b").mean({"a": ["q", "q"], "b": ["u", "v"]})
    low, high = mean.confint(method=method)
    assert mean.value == pytest.approx([8 * unit, np.nan], nan_ok=True)
    assert np.isfinite([low[0], high[0]]).all() and (low[1], high[1]) == (-np.inf, np.inf)


@pytest.mark.parametrize(
    ("kind", "seed", "name"), [("gpd", 2, "scale"), ("gev", 1, "scale"), ("gev", 6, "loc")]
)
def test_a_profile_of_ten_extremes_stays_clear_of_spikes(kind, seed, name):
    drawn = case(kind, 10, seed)
    fit = drawn.fit()
    assert np.isfinite(fit.confint(method="profile")[name]).all()
    assert np.abs(profile_errors(drawn, fit, name)).max() < 0.01


def test_the_profile_of_a_peaks_width_stays_on_its_branch():
    rng = np.random.default_rng(2)
    y = np.r_[rng.normal(125, 1.6, 80), 100 + rng.exponential(30, 1200)]
    y = y[y < 160]
    fit = lk.fit(y, family=lk.Truncated(lk.Mixture(lk.Normal(), lk.Exponential(mean=30)), 100, 160))
    peak, rest = stats.norm(0, fit.confint(method="profile")["sigma[1]"][0]), stats.expon(0, 30)

    def cost(t):
        share = special.expit(t[1])
        mass = share * np.diff(peak.cdf(np.array([100, 160]) - t[0])) + (1 - share) * np.diff(
            rest.cdf([100, 160])
        )
        return -np.log((share * peak.pdf(y - t[0]) + (1 - share) * rest.pdf(y)) / mass).sum()

    assert fit.loglik + optimize.minimize(cost, [125, -6], method="Nelder-Mead").fun == pytest.approx(
        CUT, abs=0.01
    )


def test_a_profile_that_climbs_a_spike_is_open_and_says_so():
    fit = case("normal, sigma ~ g", 3000, 5).fit()
    with pytest.warns(lk.FitWarning, match="breaks off"):
        assert fit.confint(method="profile")["sigma.Intercept"][0] == -np.inf


EFFECTS = np.array([-0.49, 2.03, -1.61, 0.38, -0.33, 0.68, -0.33])
VARIANCES = np.array([0.302, 0.895, 0.584, 0.399, 0.018, 0.143, 0.013])


def meta_analysis(mu, between):
    return stats.norm.logpdf(EFFECTS, mu, np.sqrt(VARIANCES + between))


def test_a_higher_maximum_on_a_bound_is_found():
    options = {"start": {"mu": 0, "between": 0.3}, "bounds": {"between": (0, None)}}
    as_a_model = lk.fit({"y": EFFECTS, "v": VARIANCES}, "y", lk.Normal(sigma="sqrt(v + between)"), **options)
    on_the_bound = meta_analysis(np.average(EFFECTS, weights=1 / VARIANCES), 0).sum()
    for fit in (lk.maximize(meta_analysis, **options), as_a_model):
        assert (fit.status, fit.params["between"], fit.loglik) == ("boundary", 0, pytest.approx(on_the_bound))


def test_a_value_may_be_fixed_on_its_bound():
    fit = lk.maximize(meta_analysis, {"mu": 0}, bounds={"between": (0, None)}, fixed={"between": 0})
    assert fit.params["mu"] == pytest.approx(np.average(EFFECTS, weights=1 / VARIANCES))


def test_a_wald_interval_near_a_bound_comes_with_a_caution():
    fit = lk.fit([1] * 9 + [0], family="bernoulli")
    assert "cannot reach" in str(fit.summary(method="wald")) and "cannot reach" not in str(fit)


def textbook_negative_binomial(y, mean, size):
    """Near the Poisson limit, this form is rounding noise."""
    ways = special.gammaln(y + size) - special.gammaln(size) - special.gammaln(y + 1)
    return ways + size * np.log(size / (size + mean)) + y * np.log(mean / (size + mean))


@pytest.mark.parametrize("seed", range(4))
def test_a_limit_shows_through_the_noise_of_a_users_formula(seed):
    y = np.random.default_rng(seed).binomial(10, 0.5, 50)
    family = lk.family(support="counts", mean="positive", size="positive")(textbook_negative_binomial)
    positive = dict.fromkeys(("mean", "size"), (0, None))
    as_a_function = lk.maximize(
        lambda mean, size: textbook_negative_binomial(y, mean, size), {"mean": 1, "size": 1}, bounds=positive
    )
    for fit in (lk.fit(y, family=family), as_a_function):
        assert (fit.status, fit.params["size"]) == ("boundary", np.inf)


@pytest.mark.parametrize("start", [{"a": 0, "b": 0}, {"a": -600, "b": 200}])
def test_separation_in_a_users_function(start):
    x = np.linspace(1, 5, 12)
    fit = lk.maximize(lambda a, b: special.log_expit(np.sign(x - 3) * (a + b * x)), start)
    assert (fit.status, list(fit.params.values())) == ("boundary", [-np.inf, np.inf])


def test_a_saturating_curve_through_a_straight_line_is_in_its_limit():
    x = np.linspace(1, 5, 12)
    table = {"x": x, "y": 2 * x + 0.1 * np.sin(9 * x) + 0.02 * x * x}
    fit = lk.fit(table, "y", lk.Normal(mu="a * x / (b + x)"), start={"a": 10, "b": 3})
    assert (fit.status, fit.params["b"]) == ("boundary", np.inf)
    assert fit.loglik == pytest.approx(lk.fit(table, "y ~ 0 + x").loglik, abs=1e-6)


def test_a_hurdle_keeps_its_far_tails_under_a_random_intercept():
    rng, g = np.random.default_rng(1), np.repeat(np.arange(12), 5)
    y = rng.geometric(-np.expm1(-np.exp(-0.5 + rng.normal(size=12)[g]))) * (rng.random(60) > 0.3)
    fit = lk.fit({"y": y, "g": g}, "y ~ (1 | g)", lk.Hurdle("geometric"), link="cloglog")
    z, zero = np.linspace(-7, 7, 281)[:, None], fit.params["zero"]
    rate = np.exp(fit.params["Intercept"] + fit.params["sd(g)"] * z)
    rows = np.where(y == 0, np.log(zero), np.log1p(-zero) + np.log(-np.expm1(-rate)) - (y - 1) * rate)
    groups = special.logsumexp(rows.reshape(-1, 12, 5).sum(axis=2) + np.log(0.05 * stats.norm.pdf(z)), axis=0)
    assert (fit.status, fit.loglik) == ("converged", pytest.approx(groups.sum(), abs=1e-4))
