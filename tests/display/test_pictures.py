"""The statistics behind the plots."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats
from scipy.optimize import isotonic_regression

import likely as lk
from likely.diagnostics.checks import contradicting, residuals_for
from likely.diagnostics.distributions import bars_of
from likely.diagnostics.extremes import return_levels
from likely.diagnostics.likelihood import curves_to_draw, grid_to_draw
from likely.diagnostics.regression import regression_of
from likely.diagnostics.survival import kaplan_meier, survival_curves, turnbull


@pytest.mark.parametrize("delayed", [False, True])
def test_survival_estimates_agree_with_statsmodels(table, delayed):
    time, seen = np.ceil(table.t.to_numpy() * 20), table.seen.to_numpy() & (table.index % 7 > 0)
    entry = np.floor(time * (table.index.to_numpy() % 3) / 4) + 0.5 if delayed else None
    weights = table.index.to_numpy() % 2 + 1
    peer = sm.SurvfuncRight(
        *(np.repeat(v, weights) for v in (time, seen)), entry=np.repeat(entry, weights) if delayed else None
    )
    times, shares = kaplan_meier(time, seen, weights, entry)
    np.testing.assert_allclose([times, shares], [peer.surv_times, peer.surv_prob], atol=1e-12)
    _, ends, shares = turnbull(time, np.where(seen, time, np.inf), weights, entry)
    np.testing.assert_allclose(shares[np.searchsorted(ends, times, "right") - 1], peer.surv_prob, atol=2e-4)


def test_turnbull_on_single_inspections_is_isotonic_regression():
    rng = np.random.default_rng(2)
    seen = rng.integers(1, 12, 400).astype(float)
    failed = rng.weibull(2, 400) * 7 <= seen
    _, ends, shares = turnbull(np.where(failed, -np.inf, seen), np.where(failed, seen, np.inf), np.ones(400))
    times, codes, counts = np.unique(seen, return_inverse=True, return_counts=True)
    expected = 1 - isotonic_regression(np.bincount(codes, failed) / counts, weights=counts).x
    np.testing.assert_allclose(np.r_[1, shares][np.searchsorted(ends, times, "right")], expected, atol=2e-3)


def test_many_distinct_intervals_still_give_the_true_curve():
    rng = np.random.default_rng(3)
    life, phase = rng.weibull(2, 20_000) * 5, rng.random(20_000)
    low = np.floor(life + phase) - phase
    fit = lk.fit({"a": np.maximum(low, 0), "b": low + 1}, "interval(a, b)", "weibull")
    method, curves = survival_curves(fit, None)
    assert method == "Turnbull"
    np.testing.assert_allclose(curves[""].shares, np.exp(-((curves[""].times / 5) ** 2)), atol=0.04)


def test_weights_draw_as_repeated_rows():
    counts, weights = [0, 1, 2, 3, 4], [109, 65, 22, 3, 1]
    grouped = lk.fit({"k": counts, "w": weights}, "k", "poisson", weights="w")
    bars = bars_of(grouped)
    np.testing.assert_allclose(bars.heights, np.divide(weights, 200))
    np.testing.assert_allclose(bars.curve, stats.poisson.pmf(counts, 0.61))
    repeated = lk.fit(np.repeat(counts, weights), family="poisson")
    np.testing.assert_allclose(residuals_for(grouped).values, residuals_for(repeated).values, atol=1e-6)


def test_the_density_of_a_regression_is_the_average_of_its_rows(table):
    fit = lk.fit(table, "z ~ x")
    bars, (a, b, sigma) = bars_of(fit, 12), fit.params.values()
    np.testing.assert_allclose(bars.heights, np.histogram(table.z, 12, density=True)[0])
    expected = stats.norm.pdf(bars.grid[:, None], a + b * table.x.to_numpy(), sigma).mean(axis=1)
    np.testing.assert_allclose(bars.curve, expected)


def test_an_outlier_is_counted_but_does_not_squeeze_the_bars():
    values = np.r_[np.random.default_rng(0).normal(size=199), 1e6]
    bars = bars_of(lk.fit(values, family="cauchy"))
    assert bars.edges[-1] < 5 and bars.beyond == pytest.approx(1 / 200)


def test_the_band_agrees_with_statsmodels(table):
    found = regression_of(lk.fit(table, "k ~ x + g", "poisson"), None, None, 0.9)
    peer = smf.glm("k ~ x + g", table, family=sm.families.Poisson()).fit()
    expected = peer.get_prediction(pd.DataFrame({"x": found.bands["b"].grid, "g": "b"})).summary_frame(0.1)
    band = found.bands["b"]
    ours = np.c_[band.centre, band.low, band.high]
    np.testing.assert_allclose(ours, expected[["mean", "mean_ci_lower", "mean_ci_upper"]], rtol=1e-5)
    assert sorted(zip(band.x, band.y)) == sorted(zip(*table[table.g == "b"][["x", "k"]].to_numpy().T))


def test_a_table_edited_after_the_fit_is_never_drawn(table):
    data = {"x": table.x.to_numpy().copy(), "z": table.z.to_numpy()}
    fit = lk.fit(data, "z ~ x")
    data["x"][:] = data["x"][::-1].copy()
    with pytest.raises(lk.LikelyError, match="has changed"):
        regression_of(fit, None, None, 0.95)


def test_return_levels_are_quantiles_with_their_default_intervals():
    fit = lk.fit(lk.example("portpirie"), "sea_level", "gev")
    found, (loc, scale, xi) = return_levels(fit, 0.95), fit.params.values()
    np.testing.assert_allclose(found.levels[0], stats.genextreme.isf(1 / found.periods, -xi, loc, scale))
    alone = fit.quantile(1 - 1 / found.periods[28]).confint()
    assert (found.low[0, 28], found.high[0, 28]) == pytest.approx(alone, rel=1e-6)
    assert (found.points[0][0], found.points[1][0]) == (66, 4.69)


def test_misfit_is_flagged_where_there_is_one_and_seldom_otherwise(table):
    assert contradicting(lk.fit(lk.example("warpbreaks"), "breaks ~ wool + tension", "poisson")).sd > 1.5
    assert contradicting(lk.fit(table, "z ~ x + (1 | site)")) is None
    rng = np.random.default_rng(4)
    assert sum(bool(contradicting(lk.fit(rng.poisson(3, 100), family="poisson"))) for _ in range(100)) <= 3


def test_the_likelihood_of_many_rows_is_interpolated_closely():
    values = np.random.default_rng(5).weibull(2, 100_000)
    grid = grid_to_draw(lk.fit(values, family="weibull"), ["scale", "shape"])
    for i, j in ((17, 100), (60, 55), (141, 20)):
        exact = stats.weibull_min.logpdf(values, grid.values[1][j], scale=grid.values[0][i]).sum()
        assert grid.loglik[i, j] == pytest.approx(exact, abs=1e-3)
    found = curves_to_draw(
        lk.fit(values, family="normal", priors={"mu": lk.Normal(mu=0.9, sigma=0.01)}), "mu"
    )
    expected = stats.norm.pdf(found.grid, values.mean(), values.std() / 100_000**0.5)
    np.testing.assert_allclose(found.likelihood, expected, atol=expected.max() / 100)
