"""What is drawn is where the model and the data put it."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from matplotlib.figure import Figure
from scipy import stats
from support import public, quiet_fit

import likely as lk
from likely.diagnostics.likelihood import grid_to_draw
from likely.diagnostics.probability import probability_plot
from likely.diagnostics.regions import mesh_of
from likely.diagnostics.regression import regression_of
from likely.diagnostics.survival import survival_curves

MOTORS = public("MASS", "motors")
HOME = pd.read_csv(lk.example("channing"))


def drawn(result, kind=None, **options):
    ax = result.plot(kind, Figure().add_subplot(), **options)
    ax.figure.draw_without_rendering()
    return ax


@pytest.mark.parametrize(
    ("family", "scale", "axis"),
    [
        ("weibull", lambda p: np.log(-np.log1p(-p)), "log"),
        ("lognormal", stats.norm.ppf, "log"),
        ("gumbel", lambda p: -np.log(-np.log(p)), "linear"),
    ],
)
def test_the_paper_is_the_familys_own(family, scale, axis):
    fans = public("survival", "genfan")
    ax, shares = drawn(lk.fit(fans, "surv(hours, status)", family), "probability"), np.linspace(0.01, 0.99, 9)
    heights = ax.yaxis.get_transform().transform(shares)
    assert (
        np.corrcoef(heights, scale(shares))[0, 1] == pytest.approx(1, abs=1e-12) and ax.get_xscale() == axis
    )
    line, points, censored = ax.lines
    assert np.corrcoef(*ax.transData.transform(line.get_xydata()).T)[0, 1] == pytest.approx(1, abs=1e-12)
    peer = sm.SurvfuncRight(fans.hours, fans.status)
    middles = 1 - (np.r_[1, peer.surv_prob[:-1]] + peer.surv_prob) / 2
    np.testing.assert_allclose(points.get_data(), [peer.surv_times, middles])
    assert set(censored.get_xdata()) == set(fans.hours[fans.status == 0])


def test_each_stress_has_its_line_even_without_failures():
    fit = lk.fit(MOTORS, "surv(time, cens) ~ temp", "weibull")
    assert drawn(fit, "probability").get_legend().get_title().get_text() == "temp"
    line = probability_plot(fit, "temp", 0.9).lines["150"]
    quantile = fit.quantile(line.grid, {"temp": [150]})
    np.testing.assert_allclose(
        [line.quantiles, line.low, line.high], [quantile.value, *quantile.confint(0.9, "wald")]
    )
    curve = survival_curves(fit, "temp")[1]["150"]
    assert (curve.times[0], curve.times[-1], curve.grid[0], curve.grid[-1]) == (0, 8064, 0, 8064)
    np.testing.assert_allclose(curve.fitted, fit.predict({"temp": [150]}).sf(curve.grid))


def test_other_responses_go_on_paper_too(table):
    inspected = {"a": np.floor(4 * table.life), "b": np.floor(4 * table.life) + 1}
    line = probability_plot(lk.fit(inspected, "interval(a, b)", "weibull"), None, 0.95).lines[""]
    np.testing.assert_allclose(
        line.shares[:3], [np.mean(inspected["b"] <= end) for end in (1, 2, 3)], atol=1e-5
    )
    for fit in (
        lk.fit(table, "life ~ x + g", "gamma"),
        lk.fit(table, "z ~ x + (1 | site)"),
        quiet_fit(table, "z", "uniform"),
        quiet_fit(table, "z", lk.Mixture("normal", "normal")),
        quiet_fit(MOTORS, "surv(time, cens) ~ C(temp)", "weibull"),
        quiet_fit(
            HOME[HOME.exit > HOME.entry], "surv(exit, died) ~ sex", lk.Truncated("gompertz", lower="entry")
        ),
        lk.fit(table.assign(entry=table.t / 3), "surv(t, seen)", lk.Truncated("weibull", lower="entry")),
    ):
        assert np.isfinite(drawn(fit, "probability").get_xlim()).all()
    with pytest.raises(lk.LikelyError, match="continuous"):
        drawn(lk.fit(table, "k", "poisson"), "probability")


def test_return_levels_in_years_and_for_covariates(table):
    fit = lk.fit(table, "z ~ x", "gumbel")
    ax = drawn(fit, per_year=12, newdata={"x": [0, 2]})
    years, levels = ax.lines[1].get_data()
    a, b, scale = fit.params.values()
    np.testing.assert_allclose(levels, stats.gumbel_r.isf(1 / (12 * years), a + 2 * b, scale))
    assert ax.lines[1].get_label() == "x = 2" and ax.get_xlabel().endswith("in years")
    assert drawn(lk.fit(table, "z", "gumbel"), per_year=10).lines[1].get_xdata().max() == pytest.approx(15.1)
    with pytest.raises(lk.LikelyError, match="give `newdata` with `x`"):
        drawn(fit, "return_levels")


@pytest.mark.parametrize("rows", [70, 120_000])
def test_a_thin_region_is_one_piece_of_the_right_area(rows):
    year = np.linspace(1950, 2020, rows)
    data = {"year": year, "y": 0.03 * year + np.random.default_rng(0).normal(size=rows)}
    fit = lk.fit(data, "y ~ year", lk.Normal(sigma=1))
    (outline,) = drawn(fit, "contour", names=["Intercept", "year"], levels=0.95).collections[1].allsegs[0]
    x, y = (outline - outline.mean(axis=0)).T
    ellipse = np.pi * stats.chi2.ppf(0.95, 2) / (rows * year.std())
    assert abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2 == pytest.approx(ellipse, 0.02)


def test_a_curved_ridge_is_followed():
    cars = pd.read_csv(lk.example("cars"))
    fit = lk.fit(cars, "dist", lk.Normal(mu="a * speed**b", sigma=15), start={"a": 1, "b": 1})
    a, b, loglik = (values[..., None] for values in mesh_of(grid_to_draw(fit, ["a", "b"])))
    expected = stats.norm.logpdf(cars.dist, a * cars.speed.to_numpy() ** b, 15).sum(axis=-1, keepdims=True)
    np.testing.assert_allclose(loglik, expected)
    outlines = drawn(fit.profile("a", "b")).collections[1].allsegs
    assert list(map(len, outlines)) == [1, 1, 1, 1]


def test_the_ends_of_a_bin_move_together():
    bins = pd.DataFrame(
        {"lo": [0, 5, 10, 20, 30.0], "hi": [5, 10, 20, 30, 60.0], "k": [118, 80, 114, 52, 45]}
    )
    fit = lk.fit(bins, "k", lk.Poisson(mean="n * (exp(-lo / t) - exp(-hi / t))"), start={"n": 300, "t": 10})
    np.testing.assert_allclose(drawn(fit).lines[0].get_ydata(), fit.predict().mean())


def test_a_column_of_the_group_or_a_smooth_function_is_not_held(table):
    data = table.assign(square=table.x**2, dose=table.g.map({"a": 1, "b": 5, "c": 2}))
    fit = lk.fit(
        data.assign(x=np.linspace(-2, 2, 150), square=np.linspace(-2, 2, 150) ** 2), "z ~ x + square"
    )
    np.testing.assert_allclose(regression_of(fit, "x", None, 0.95).bands[""].centre, fit.predict().mean())
    fit = lk.fit(data, "z ~ x + dose")
    band = regression_of(fit, "x", "g", 0.95).bands["b"]
    np.testing.assert_allclose(band.centre, fit.predict({"x": band.grid, "dose": np.full(80, 5)}).mean())


def test_a_curve_runs_through_its_own_groups_points(table):
    coded = table.assign(code=table.g.map({"a": 1, "b": 2, "c": 3}))
    assert list(regression_of(lk.fit(coded, "z ~ x + C(code)"), None, None, 0.95).bands) == ["1", "2", "3"]
    assert list(regression_of(lk.fit(table, "z ~ y + x"), None, None, 0.95).bands) == ["0", "1"]
    found = regression_of(lk.fit(table, "z ~ x + C(site)"), None, None, 0.95)
    own = table[table.site == int(found.held["site"])]
    assert sorted(found.bands[""].y) == sorted(own.z) and len(found.bands[""].others[0]) == 140


def test_absorbed_levels_are_drawn_as_a_factors_are(table):
    absorbed, plain = (lk.fit(table, f"z ~ x + {term}") for term in ("absorb(site)", "C(site)"))
    ours, theirs = (regression_of(fit, None, None, 0.95) for fit in (absorbed, plain))
    assert ours.held == theirs.held
    np.testing.assert_allclose(ours.bands[""].centre, theirs.bands[""].centre)
    np.testing.assert_array_equal(ours.bands[""].y, theirs.bands[""].y)
    assert drawn(absorbed, "probability").get_title() == "Normal paper"


@pytest.mark.parametrize("formula", ["life", "life ~ x + z + g", "life ~ x", "surv(t, seen)"])
def test_the_default_plot_takes_by(table, formula):
    legend = drawn(lk.fit(table, formula, "weibull"), by="g").get_legend()
    assert [text.get_text() for text in legend.get_texts()] == ["a", "b", "c"]
