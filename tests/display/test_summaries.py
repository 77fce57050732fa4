import json
import math
import subprocess
import sys

import numpy as np
import pytest
import statsmodels.formula.api as smf

import likely as lk
from likely.api.presented import Presented
from likely.display.numbers import measured

pytestmark = pytest.mark.filterwarnings("error")


def row(result, name, **options):
    lines = str(result.summary(**options)).splitlines()
    return next(line.split()[1:] for line in lines if line.split()[:1] == [name])


def test_every_public_result_shows_itself(results):
    public = {kind.__name__ for kind in Presented.__subclasses__() if kind.__module__.startswith("likely.")}
    assert set(results) == public
    for result in results.values():
        assert repr(result) == str(result) == str(result.summary())
        assert repr(result).isascii() and "nan" not in repr(result).split()
        assert "<table" in result._repr_html_()
        assert len(result.to_frame()) > 0
        assert json.loads(json.dumps(result.to_dict(), allow_nan=False)) == result.to_dict()


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [
        (1e9 + 0.12345, 0.1, "1000000000.123"),
        (1.23456e-12, 2e-14, "1.2346e-12"),
        (-3.0841e15, 2.6e14, "-3.084e+15"),
        (-1e-17, 0.3, "0.000"),
        (12345.678, 999.7, "12346"),
        (math.inf, math.nan, "inf"),
        (math.nan, 1.0, ""),
        (0.0598442123, math.nan, "0.0598442"),
    ],
)
def test_digits_follow_the_error(value, error, text):
    assert measured(value, error) == text


def test_the_table_agrees_with_statsmodels(table):
    fit, peer = lk.fit(table, "y ~ x + g", "bernoulli"), smf.logit("y ~ x + g", table).fit(disp=0)
    frame = fit.to_frame(method="wald", level=0.9).loc[peer.params.index]
    expected = np.c_[peer.params, peer.bse, peer.conf_int(0.1), peer.tvalues, peer.pvalues]
    np.testing.assert_allclose(frame[["estimate", "se", "low", "high", "z", "pvalue"]], expected, rtol=1e-5)
    shown = row(fit, "g[T.b]", method="wald", level=0.9)
    shown.remove("to")
    np.testing.assert_allclose(np.array(shown, float), frame.loc["g[T.b]"].drop("df"), atol=0.006)
    assert "90% Wald interval" in str(fit.summary(method="wald", level=0.9))
    assert "95% corrected profile interval" in str(fit)
    assert "95% t interval" in str(fit.robust())


def test_a_fit_says_what_was_done(table):
    gappy = table.assign(x=table.x.mask(table.index < 4))
    with pytest.warns(lk.FitWarning):
        fit = lk.fit(gappy, "surv(t, seen) ~ x", lk.Weibull(shape=2))
    censored = (~table.seen[4:]).sum()
    for part in (f"146 used, {censored} of them right-censored, 4 dropped", "log for scale", "shape = 2"):
        assert part in str(fit)
    assert f"AIC {4 - 2 * fit.loglik:.2f}" in str(fit)


def test_only_coefficients_without_priors_are_tested(table):
    assert np.isnan(lk.fit(table, "z ~ x").to_frame().pvalue).tolist() == [False, False, True]
    shrunk = lk.fit(table, "z ~ x", priors={"slopes": lk.Normal(mu=0, sigma=0.1)})
    assert shrunk.to_frame().pvalue.isna().all() and "AIC" not in str(shrunk)
    assert float(row(shrunk, "x", ml=True)[-2]) == pytest.approx(np.polyfit(table.x, table.z, 1)[0], abs=1e-3)


def test_irregular_fits_show_without_a_warning_or_an_error():
    with pytest.warns(lk.FitWarning):
        fits = [
            lk.fit([1, 1, 1]),
            lk.maximize(lambda p: p * p, {"p": 0.5}),
            lk.fit({"x": [1, 2, 3, 4], "y": [0, 0, 1, 1]}, "y ~ x", "bernoulli"),
            lk.fit([0] * 9, family="poisson"),
        ]
    for fit in fits:
        assert f"status is {fit.status}" in str(fit) and fit.status in fit._repr_html_()
        json.dumps(fit.to_dict(), allow_nan=False)
    assert "last seen" in str(fits[0]) and "AIC" not in str(fits[0])
    values = fits[2].to_dict()
    assert values["params"] == {"Intercept": "-inf", "x": "inf"} and values["se"]["x"] is None


def test_a_function_that_fails_later_leaves_wald_intervals():
    data = {"centre": 2}
    fit = lk.maximize(lambda a: -((a - data["centre"]) ** 2) / 2, {"a": 0})
    assert "AICc" not in str(fit) and fit.to_dict()["nobs"] is None
    data.clear()
    assert "Wald" in str(fit) and "KeyError" in str(fit)
    assert [float(end) for end in row(fit, "a")[2:5:2]] == [0.04, 3.96]


def test_a_loaded_fit_reads_the_same(table, tmp_path):
    fit = lk.fit(table, "surv(t, seen) ~ x + g", "weibull")
    fit.save(tmp_path / "fit.json")
    loaded = lk.load(tmp_path / "fit.json")
    assert str(loaded) == str(fit) and loaded.to_dict() == fit.to_dict()


def test_long_tables_are_cut_but_frames_are_whole():
    rng = np.random.default_rng(1)
    data = {"y": rng.normal(size=3000), "g": (np.arange(3000) % 300).astype(str)}
    fit, groups = lk.fit(data, "y ~ g"), lk.fit_groups(data, "y", by="g")
    assert "... 261 more" in str(fit) and row(fit, "sigma") and len(fit.to_frame()) == 301
    assert "exact" in str(fit) and "more" not in str(fit.summary(rows=None))
    assert len(str(groups).splitlines()) < 35
    assert groups.to_frame().loc["7", "mu"] == pytest.approx(data["y"][7::300].mean())


def test_the_founding_example():
    fair, free = (lk.fit([63], family=lk.Binomial(n=100, p=p)) for p in (0.5, None))
    assert "statistic 6.84   df 1   p 0.0089" in str(lk.lrt(fair, free, "chi2"))
    assert round(lk.lrt(fair, free).pvalue, 3) == 0.009
    table = lk.compare({"fair": fair, "free": free})
    assert row(table, "fair") == ["0", "-5.92", "11.83", "4.80", "0.083"]
    assert "`free` is best, with 92% of the weight" in str(table)


def test_a_study_does_not_call_infinite_estimates_unbiased():
    with pytest.warns(lk.FitWarning):
        study = lk.study(lk.NegativeBinomial(mean=2, size=5), n=4, reps=100, rng=0)
    assert f"`size` is infinite in {study.infinite['size']}.0% of the replicates" in str(study)


def test_a_quantity_says_what_it_is_of(results):
    assert results["Quantity"].to_frame().q.tolist() == [0.5, 0.9, 0.99]
    assert results["AveragedQuantity"].to_frame().g.tolist() == ["a", "b"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"levle": 0.9}, "Did you mean `level`"),
        ({"level": 95}, "between 0 and 1"),
        ({"rows": 0}, "rows"),
        ({"ml": True}, "no priors"),
    ],
)
def test_bad_options_are_explained(results, options, message):
    with pytest.raises(lk.LikelyError, match=message):
        results["Fit"].summary(**options)


def test_printing_a_sample_fit_imports_no_heavy_library():
    code = (
        "import sys, likely as lk; fit = lk.fit([1.0, 2, 4, 7], family='gamma'); str(fit); fit.to_dict();"
        "print(sorted({'pandas', 'matplotlib', 'scipy.stats', 'pyarrow'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
