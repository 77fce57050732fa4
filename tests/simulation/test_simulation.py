"""Groups, the bootstrap and studies against known results."""

import io

import numpy as np
import pytest
from scipy import special, stats
from support import quiet_fit, quietly, regression_table, values

import likely as lk
from likely.estimation import batches

DF = regression_table()


def test_bad_groups_spoil_nothing_and_warn_once():
    table = {"g": [*"aaaab", *"cccd"], "y": [1.0, 2, 4, 8, 3, 5, 5, 5, np.nan]}
    with pytest.warns(lk.FitWarning) as caught:
        fits = lk.fit_groups(table, "y", "gamma", by="g")
    assert [fit.status for fit in fits.values()] == ["converged", "unbounded", "unbounded", "failed"]
    assert sum("groups" in str(warning.message) for warning in caught) == 1
    assert fits["a"].confint()["shape"] == pytest.approx(
        lk.fit([1, 2, 4, 8], family="gamma").confint()["shape"]
    )


@pytest.mark.parametrize(
    ("formula", "family", "options"),
    [
        ("binary ~ x", "bernoulli", {}),
        ("surv(time, event) ~ z", "weibull", {}),
        ("count ~ x", "negative_binomial", {}),
        ("real", lk.Normal(mu="a * log(x / b)"), {"start": {"a": 2, "b": 50}}),
    ],
)
def test_grouped_regressions_equal_a_loop(formula, family, options):
    df = DF.assign(site=np.sqrt(np.arange(len(DF)) + 4).astype(int))
    with quietly():
        fits = lk.fit_groups(df, formula, family, by="site", **options)
    for site, rows in df.groupby("site"):
        alone = quiet_fit(rows, formula, family, **options)
        assert (fits[site].status, fits[site].loglik) == (alone.status, pytest.approx(alone.loglik, abs=1e-6))
        assert values(fits[site].se) == pytest.approx(values(alone.se), rel=1e-4, nan_ok=True)


def test_an_ordinal_group_that_lacks_a_level_keeps_its_cuts_in_order():
    table = {"g": [0] * 6 + [1] * 5, "y": [1, 2, 3, 1, 2, 3, 1, 1, 3, 3, 3]}
    with quietly():
        lacking = lk.fit_groups(table, "y", "ordinal", by="g")[1]
    assert lacking.status == "boundary"
    assert values(lacking.params) == pytest.approx([special.logit(0.4)] * 2)


def test_the_variance_estimate_is_low_by_one_part_in_n():
    study = lk.study(lk.Normal(mu=1, sigma=2), n=[5, 20], reps=40_000, method="profile", rng=1)
    assert [np.mean(sigma**2) - 4 for sigma in study.estimates["sigma"]] == pytest.approx(
        [-4 / 5, -4 / 20], abs=0.03
    )
    assert study.sd["mu"] == pytest.approx(2 / np.sqrt([5, 20]), abs=3 * study.mc_error["sd"]["mu"].max())
    # The profile interval of a normal mean is a t interval with a known, slightly short, multiplier.
    exact = [2 * stats.t.cdf(np.sqrt((n - 1) * np.expm1(3.841459 / n)), n - 1) - 1 for n in (5, 20)]
    assert study.coverage["mu"] == pytest.approx(exact, abs=3 * study.mc_error["coverage"]["mu"].max())


def test_bias_shrinks_and_intervals_cover():
    study = lk.study(lk.Weibull(scale=2, shape=1.5), n=[10, 40, 160], reps=3000, rng=0)
    assert np.all(np.diff(study.bias["shape"]) < 0)
    assert [study.coverage[name][-1] for name in ("scale", "shape")] == pytest.approx([0.95, 0.95], abs=0.012)


def test_a_study_of_a_fit_uses_its_design_and_censoring():
    fit = lk.fit(DF, "surv(time, event) ~ x + z", "weibull")
    study = lk.study(fit, reps=1000, rng=0)
    assert values(study.sd) == pytest.approx(values(fit.se), rel=0.1)
    assert values(study.coverage) == pytest.approx(0.95, abs=0.025)


def test_a_wrong_model_aims_at_its_limit():
    study = lk.study(lk.LogNormal(mu=0, sigma=1), n=100, reps=1000, family="normal", rng=0)
    assert study.limiting and study.targets["mu"] == pytest.approx(np.exp(0.5), rel=0.005)
    assert study.coverage["sigma"] < 0.6


def test_replicates_on_an_edge_are_counted():
    with pytest.warns(lk.FitWarning, match="boundary"):
        study = lk.study(lk.Bernoulli(p=0.9), n=10, reps=4000, rng=0)
    assert study.counts["boundary"] / 4000 == pytest.approx(0.9**10, abs=0.025)
    assert study.bias["p"] == pytest.approx(0, abs=0.005)


def test_the_parametric_bootstrap_of_an_exponential_mean_is_exact():
    x = DF.positive[:12].to_numpy()
    fit = lk.fit(x, family="exponential")
    boot = fit.bootstrap(40_000, rng=0)
    pivot = stats.gamma(12, scale=1 / 12).ppf([0.025, 0.975])
    assert boot.confint(method="percentile")["mean"] == pytest.approx(x.mean() * pivot, rel=0.015)
    assert boot.confint()["mean"] == pytest.approx(x.mean() / pivot[::-1], rel=0.025)
    assert boot.interval(fit.quantile(0.5)) == pytest.approx(np.log(2) * np.array(boot.confint()["mean"]))


def test_rows_against_scipy_and_bias_correction():
    x = DF.positive[:40].to_numpy()
    fit = lk.fit(x)
    boot = fit.bootstrap(30_000, method="rows", rng=0)
    peer = stats.bootstrap((x,), np.mean, n_resamples=30_000, rng=1)
    assert boot.confint()["mu"] == pytest.approx(tuple(peer.confidence_interval), rel=0.015)
    assert boot.correct("sigma**2") == pytest.approx(x.var() * (1 + 1 / 40), rel=0.01)


def test_clusters_widen_errors_as_the_sandwich_does():
    df = DF.loc[DF.index.repeat(4)].assign(unit=lambda d: d.index)
    fit = lk.fit(df, "count ~ x", "poisson")
    assert fit.bootstrap(1000, cluster="unit", rng=0).se["x"] == pytest.approx(
        fit.robust("unit").se["x"], rel=0.1
    )


def test_censored_fits_resample_rows_or_recensor():
    fit = lk.fit(DF, "surv(time, event)", "weibull")
    by_rows, parametric = fit.bootstrap(1500, rng=0), fit.bootstrap(1500, method="parametric", rng=0)
    assert by_rows.method == "rows"
    assert values(parametric.se) == pytest.approx(values(fit.se), rel=0.08)
    binned = lk.fit({"lo": np.floor(DF.real), "hi": np.floor(DF.real) + 1}, "interval(lo, hi)")
    assert values(binned.bootstrap(1500, method="parametric", rng=0).se) == pytest.approx(
        values(binned.se), rel=0.08
    )
    with pytest.raises(lk.LikelyError, match="overlap"):
        lk.fit({"lo": DF.real, "hi": DF.real + DF.z}, "interval(lo, hi)").bootstrap(method="parametric")


def test_weights_resample_as_the_rows_they_stand_for():
    fit = lk.fit([0, 1, 2, 5], family="poisson", weights=[40, 30, 20, 10])
    for method, expected in (
        ("parametric", np.sqrt(1.2)),
        ("rows", np.std(np.repeat([0, 1, 2, 5], [40, 30, 20, 10]))),
    ):
        assert fit.bootstrap(4000, method=method, rng=0).se["mean"] == pytest.approx(expected / 10, rel=0.05)


def test_an_end_of_the_support_gets_no_bootstrap_interval():
    with quietly():
        boot = quiet_fit(1 + DF.positive, family="pareto").bootstrap(200, rng=0)
    with pytest.warns(lk.FitWarning, match="end of the support"):
        ends = boot.confint()
    assert np.isnan(ends["xmin"]).all() and np.isfinite(ends["alpha"]).all()


def test_progress_shows_in_a_terminal_only(monkeypatch):
    for terminal in (True, False):
        stream = io.StringIO()
        stream.isatty = lambda terminal=terminal: terminal
        monkeypatch.setattr("sys.stderr", stream)
        with batches.progress("work", 10, 5) as advance:
            if terminal:
                advance.__self__.refresh()
        assert ("work" in stream.getvalue()) == terminal


def test_absurd_sizes_are_refused():
    with pytest.raises(lk.LikelyError, match="reps"):
        lk.study(lk.Poisson(mean=1), n=5, reps=10**9)
    with pytest.raises(lk.LikelyError, match="one number for `shape`"):
        lk.study(lk.Weibull(scale=1), n=5)
