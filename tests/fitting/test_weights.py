"""Precision and sampling weights, and the quasi families."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from scipy import stats
from support import values

import likely as lk

RNG = np.random.default_rng(6)
TABLE = pd.DataFrame({"x": RNG.normal(size=40), "g": list("abcd") * 10, "w": RNG.uniform(0.2, 9, 40)})
TABLE["y"] = RNG.gamma(4 * TABLE.w, np.exp(0.3 * TABLE.x) / (4 * TABLE.w))
TABLE["count"] = RNG.negative_binomial(3, 3 / (3 + np.exp(2 + 0.3 * TABLE.x)))
TABLE["n"] = TABLE["count"] + RNG.integers(1, 20, 40)


def test_precision_weights_are_weighted_least_squares():
    fit, peer = (
        lk.fit(TABLE, "y ~ x", weights="w", weighting="precision"),
        smf.wls("y ~ x", TABLE, weights=TABLE.w).fit(),
    )
    assert (fit.nobs, fit.loglik) == (40, pytest.approx(peer.llf))
    np.testing.assert_allclose(values(fit.confint())[:2], peer.conf_int())


def test_a_precision_weight_multiplies_a_gamma_shape():
    fit = lk.fit(TABLE, "y ~ x", "gamma", weights="w", weighting="precision")
    mean, shape = np.exp(fit.params["Intercept"] + fit.params["x"] * TABLE.x), fit.params["shape"] * TABLE.w
    assert fit.loglik == pytest.approx(stats.gamma.logpdf(TABLE.y, shape, scale=mean / shape).sum())


def test_the_scale_of_sampling_weights_does_not_matter():
    small, large = (lk.fit(TABLE, "y ~ x", weights=TABLE.w * k, weighting="sampling") for k in (1, 1000))
    np.testing.assert_allclose(small.to_frame(), large.to_frame())
    assert values(small.se)[:2] == pytest.approx(
        smf.wls("y ~ x", TABLE, weights=TABLE.w).fit(cov_type="HC2").bse
    )
    assert small.nobs == 40 and np.isnan(small.loglik)


def test_groups_with_sampling_weights_are_each_such_a_fit():
    options = {"weights": "w", "weighting": "sampling"}
    groups, alone = (
        lk.fit_groups(TABLE, "y ~ x", by="g", **options),
        lk.fit(TABLE[TABLE.g == "b"], "y ~ x", **options),
    )
    np.testing.assert_allclose(groups["b"].to_frame(), alone.to_frame(), rtol=1e-6)
    assert list(groups.to_frame().loc["b", ["se(x)", "nobs"]]) == pytest.approx([alone.se["x"], 10])


@pytest.mark.parametrize(
    ("family", "response", "peer_family"),
    [
        (lk.QuasiPoisson(), "count", sm.families.Poisson()),
        (lk.QuasiBinomial(n="n"), "count + I(n - count)", sm.families.Binomial()),
    ],
)
def test_quasi_families_scale_by_pearsons_statistic(family, response, peer_family):
    fit = lk.fit(TABLE, "count ~ g + x", family)
    peer, less = (smf.glm(f"{response} ~ {side}", TABLE, family=peer_family).fit() for side in ("g + x", "x"))
    dispersion = peer.pearson_chi2 / 35
    assert fit.params["dispersion"] == pytest.approx(dispersion)
    assert values(fit.se)[:-1] == pytest.approx(peer.bse * np.sqrt(dispersion), rel=1e-5)
    assert fit.drop1().pvalue["g"] == pytest.approx(
        stats.f.sf((less.deviance - peer.deviance) / 3 / dispersion, 3, 35)
    )


@pytest.mark.parametrize("options", [{"family": "quasi_poisson"}, {"weights": "w", "weighting": "sampling"}])
def test_what_needs_a_likelihood_is_refused_without_one(options):
    fit, family = lk.fit(TABLE, "count ~ x", **options), options.get("family", "normal")
    weights = {name: given for name, given in options.items() if name != "family"}
    calls = [
        lambda: lk.compare([fit, fit]),
        lambda: lk.lrt(lk.fit(TABLE, "count ~ 1", **options), fit),
        lambda: lk.subsets(TABLE, "count ~ x + g", **options),
        lambda: lk.rank(TABLE, "count ~ x", [family], **weights),
        lambda: fit.confint(method="profile"),
        lambda: fit.drop1(method="chi2"),
        fit.posterior,
        fit.simulate,
    ]
    for call in calls:
        with pytest.raises(lk.LikelyError, match=r"likelihood|robust"):
            call()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"weights": "w"}, "frequency.*precision.*sampling"),
        ({"weights": -TABLE.n}, "negative.*frequency, precision or sampling"),
        ({"weights": "w", "weighting": "precision", "family": "poisson"}, "frequency.*sampling"),
        ({"weights": "w", "weighting": "analytic"}, "frequency.*precision.*sampling"),
        ({"weighting": "precision"}, "there are none"),
    ],
)
def test_weights_of_no_clear_kind_are_refused(options, words):
    with pytest.raises(lk.LikelyError, match=words):
        lk.fit(TABLE, "count ~ x", **options)


def test_only_a_plain_binomial_counts_its_trials():
    assert lk.fit(TABLE, "count", lk.Binomial(n="n")).nobs == TABLE.n.sum()
    assert lk.fit(TABLE, "count", lk.BetaBinomial(n="n")).nobs == 40
