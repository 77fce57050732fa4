"""Hard data: the maximum, or the reason why there is none."""

import mpmath
import numpy as np
import pytest
from scipy import optimize, special, stats
from support import quiet_fit, values

import likely as lk

RNG = np.random.default_rng(1)
U, V, W = RNG.normal(size=(3, 60))
G = np.repeat(list("abc"), 20)
CUT = stats.chi2.ppf(0.95, 1) / 2


def flagged(status, *arguments, naming="", **options):
    with pytest.warns(lk.FitWarning, match=f"^{status}: .*{naming}"):
        fit = lk.fit(*arguments, **options)
    assert fit.status == status
    return fit


def test_all_successes_lie_on_the_boundary_with_an_exact_interval():
    fit = flagged("boundary", np.ones(25), family="bernoulli", naming="`p`")
    assert (fit.params["p"], fit.loglik) == (1, pytest.approx(0, abs=1e-9))
    assert np.isnan(fit.se["p"])
    assert fit.confint()["p"] == pytest.approx((np.exp(-CUT / 25), 1))


@pytest.mark.parametrize(
    ("x", "family", "name", "limit"),
    [
        (RNG.binomial(10, 0.6, 80), "negative_binomial", "size", "poisson"),
        (RNG.uniform(2, 8, 100), "student_t", "nu", "normal"),
        (np.tile([4, 5, 6], 9), lk.BetaBinomial(n=10), "precision", lk.Binomial(n=10)),
    ],
)
def test_a_limit_is_the_simpler_family(x, family, name, limit):
    fit, simpler = flagged("boundary", x, family=family, naming=f"`{name}`.*becomes"), lk.fit(x, family=limit)
    assert (fit.params[name], fit.confint()[name][1]) == (np.inf, np.inf)
    assert fit.loglik == pytest.approx(simpler.loglik, abs=1e-8)
    assert {key: fit.se[key] for key in simpler.se} == pytest.approx(dict(simpler.to_frame(method="wald").se))
    end = quiet_fit(x, family=family, fixed={name: fit.confint()[name][0]})
    assert fit.loglik - end.loglik == pytest.approx(CUT, abs=1e-5)


def test_the_skew_normal_becomes_half_normal():
    x = 3 + RNG.exponential(2, 50)
    fit = flagged("boundary", x, family="skew_normal", naming="half-normal")
    assert fit.loglik == pytest.approx(
        stats.halfnorm.logpdf(x, x.min(), np.sqrt(np.mean((x - x.min()) ** 2))).sum()
    )
    assert np.isnan(fit.se["loc"])


def test_a_truncated_normal_becomes_exponential():
    x = 1 + RNG.pareto(1, 100)
    fit = flagged("boundary", x, family=lk.Truncated("normal", lower=1), naming="exponential")
    assert fit.loglik == pytest.approx(lk.fit(x - 1, family="exponential").loglik, abs=0.02)


def test_an_end_of_the_support_is_cut_at_two_degrees_of_freedom():
    x = 5 * RNG.random(20)
    fit = flagged("boundary", x, family=lk.Uniform(lower=0), naming="end of the support")
    assert fit.confint()["upper"] == pytest.approx((x.max(), x.max() * 0.05 ** (-1 / 20)))


def test_a_maximum_on_the_edge_of_a_range():
    x, y = np.arange(10.0), np.array([0, 0, 0, 0, 1, 0, 3, 5, 6, 9])
    fit = flagged(
        "boundary", {"x": x, "y": y}, "y ~ x", "poisson", link="identity", naming="end of its range"
    )
    assert values(fit.params) == pytest.approx([0, y.sum() / x.sum()], abs=1e-6)


def test_intervals_with_a_common_point_shrink_the_scale_to_nothing():
    fit = flagged("boundary", {"a": [1, 2, 2.0], "b": [4, 5, 3.0]}, "interval(a, b)")
    assert fit.params["sigma"] == 0 and 2 < fit.params["mu"] < 3


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_separation_by_two_columns_together(link):
    fit = flagged(
        "separated", {"u": U, "v": V, "y": U + V > 0.2}, "y ~ u + v", "bernoulli", link=link, naming="prior"
    )
    assert (fit.params["u"], fit.params["v"], fit.loglik) == (np.inf, np.inf, pytest.approx(0, abs=1e-8))


def test_a_separated_slope_has_one_finite_end():
    x, y = np.arange(1.0, 11), np.arange(10) > 3
    low, high = quiet_fit({"x": x, "y": y}, "y ~ x", "bernoulli").confint()["x"]
    best = optimize.minimize_scalar(lambda a: -special.log_expit((2 * y - 1) * (a + low * x)).sum())
    assert (best.fun, high) == (pytest.approx(CUT, abs=1e-6), np.inf)


@pytest.mark.parametrize(("family", "response"), [("poisson", "count"), ("weibull", "surv(t, e)")])
def test_a_level_without_events_leaves_the_rest_regular(family, response):
    table = {"g": G, "u": U, "count": RNG.poisson(3, 60) * (G != "b"), "t": np.exp(V), "e": G != "b"}
    fit = flagged("separated", table, f"{response} ~ u + g", family, naming=r"g\[T.b\]")
    rest = lk.fit({name: column[G != "b"] for name, column in table.items()}, f"{response} ~ u + g", family)
    assert {name: (fit.params[name], fit.se[name]) for name in rest.params} == {
        name: pytest.approx((rest.params[name], rest.se[name])) for name in rest.params
    }


@pytest.mark.parametrize("overlap", [1e-3, 1e-6])
def test_a_huge_finite_coefficient_is_no_separation(overlap):
    x = np.r_[-30:-1:20j, np.array([-2, -1, 1, 2]) * overlap, 1:30:20j]
    fit = lk.fit({"x": x, "y": np.r_[np.zeros(21), 1, 0, np.ones(21)]}, "y ~ x", "bernoulli")
    inner = lk.fit({"x": [-2, -1, 1, 2], "y": [0, 1, 0, 1]}, "y ~ x", "bernoulli")
    assert fit.params["x"] * overlap == pytest.approx(inner.params["x"])


def test_one_far_row_hides_nothing():
    plain = lk.fit({"x": U, "y": U + V > 0}, "y ~ x", "bernoulli")
    far = lk.fit({"x": np.r_[U, 1e7], "y": np.r_[U + V > 0, 1]}, "y ~ x", "bernoulli")
    assert values(far.se) == pytest.approx(values(plain.se), rel=1e-5)


def test_aliased_columns_reduce_k_and_spare_what_is_estimable():
    table = {"u": U, "v": V, "total": U + V, "w": W, "y": U + RNG.normal(size=60)}
    fit, reduced = (
        flagged("unidentified", table, "y ~ u + v + total + w", naming="`total`"),
        lk.fit(table, "y ~ u + v + w"),
    )
    assert (fit.k, fit.loglik, fit.se["w"]) == (
        5,
        pytest.approx(reduced.loglik),
        pytest.approx(reduced.se["w"]),
    )
    assert np.isnan(fit.se["u"]) and fit.confint()["u"] == (-np.inf, np.inf)
    errors = fit.mean({"u": [1, 1], "v": [1, 1], "total": [2, 0], "w": [0, 0]}).se
    assert errors == pytest.approx([reduced.mean({"u": 1, "v": 1, "w": 0}).se[0], np.nan], nan_ok=True)


def test_a_product_of_parameters_is_unidentified():
    fit = flagged(
        "unidentified", {"x": U, "y": 2 * U + V}, "y", lk.Normal(mu="a * b * x"), start={"a": 3, "b": 1}
    )
    assert fit.k == 2 and fit.derive("a * b").se == pytest.approx(
        lk.fit({"x": U, "y": 2 * U + V}, "y ~ 0 + x").se["x"]
    )


@pytest.mark.parametrize(
    ("data", "formula", "family"),
    [
        *[
            ([0.3] * size, None, name)
            for size in (1, 30)
            for name in ["normal", "gamma", "weibull", "uniform", "pareto", "beta", "laplace", "von_mises"]
        ],
        (np.zeros(9), None, "exponential"),
        (np.r_[np.full(7, 2.0), 0.4, 1.1, 3.5, 6], None, "cauchy"),
        ({"x": np.arange(1.0, 9), "y": 0.3 + 0.7 * np.arange(1.0, 9)}, "y ~ x", "normal"),
        ({"g": G, "y": np.where(G == "a", 2, U)}, "y ~ g", lk.Normal(sigma="~ g")),
        (5 + RNG.gamma(0.5, 2, 60), None, lk.Shifted("gamma")),
        (1 - np.linspace(0.05, 0.95, 30) ** 2, None, "gpd"),
        (np.c_[U, V, U + V], None, "multivariate_normal"),
    ],
)
def test_a_collapse_is_never_returned_as_a_fit(data, formula, family):
    fit = flagged("unbounded", data, formula, family)
    assert fit.loglik == np.inf and np.isnan(values(fit.se)).all()
    with pytest.raises(lk.LikelyError, match="unbounded"):
        fit.confint()


def test_the_best_of_several_maxima():
    x = np.array([-31, -22, -14, -6, 1, 19.6, 20, 20.3, 20.9])
    grid = np.linspace(-40, 40, 80_001)
    best = grid[stats.cauchy.logpdf(x[:, None], grid).sum(axis=0).argmax()]
    assert lk.fit(x, family=lk.Cauchy(scale=1)).params["mu"] == pytest.approx(best, abs=1e-3)


def test_a_profile_changes_to_a_rival_maximum():
    x = np.array([-2.1, -0.9, -0.6, -0.3, 0.1, 0.2, 0.5, 0.6, 0.7])
    fit = quiet_fit(x, family="skew_normal")
    refit = quiet_fit(x, family="skew_normal", fixed={"scale": fit.confint()["scale"][0]})
    assert fit.loglik - refit.loglik == pytest.approx(CUT, abs=1e-4)


def test_gamma_with_a_huge_shape_against_mpmath():
    x = 1e7 + U
    with mpmath.workdps(50):
        exact = [mpmath.mpf(value) for value in x]
        gap = mpmath.log(mpmath.fsum(exact) / 60) - mpmath.fsum(map(mpmath.log, exact)) / 60
        shape = mpmath.findroot(lambda a: a * (mpmath.log(a) - mpmath.digamma(a) - gap), 0.5 / gap)
    assert lk.fit(x, family="gamma").params["shape"] == pytest.approx(float(shape), rel=1e-6)


@pytest.mark.parametrize(("origin", "unit"), [(1.7e18, 8.64e13), (1e9, 1), (0, 1e-10)])
def test_a_column_in_any_units(origin, unit):
    steps, y = np.arange(60.0), RNG.poisson(np.exp(np.arange(60) / 30))
    fit, plain = (lk.fit({"x": x, "y": y}, "y ~ x", "poisson") for x in (origin + unit * steps, steps))
    assert fit.se["x"] * unit == pytest.approx(plain.se["x"])
    assert np.multiply(fit.confint()["x"], unit) == pytest.approx(plain.confint()["x"])
    assert fit.mean({"x": [origin]}).se == pytest.approx(plain.mean({"x": [0]}).se, rel=1e-5)


def test_raw_powers_of_years():
    table = {"year": np.arange(1950.0, 2010), "y": U}
    raw = lk.fit(table, "y ~ year + I(year**2) + I(year**3) + I(year**4)")
    assert raw.loglik == pytest.approx(lk.fit(table, "y ~ poly(year, 4)").loglik, abs=1e-6)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("inner", [lk.Weibull(scale=600, shape=1.4), lk.Gamma(mean=175, shape=1.6)])
def test_a_threshold_that_lands_on_the_smallest_value_climbs_off_it(inner, seed):
    truth = lk.Shifted(inner, shift=1610)
    x = truth.rvs(10_000, rng=seed)
    fit = lk.fit(x, family=truth.freed())
    assert fit.status == "converged" and not fit.notes
    assert fit.loglik >= truth.to_scipy().logpdf(x).sum()
