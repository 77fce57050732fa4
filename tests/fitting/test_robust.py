"""Sandwich errors and their degrees of freedom, against the formulas with every matrix written out."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import linalg, stats
from support import values

import likely as lk

RNG = np.random.default_rng(4)
TABLE = pd.DataFrame(
    {"x": RNG.normal(size=60), "z": RNG.exponential(size=60), "firm": RNG.integers(9, size=60)}
)
TABLE["year"], TABLE["y"] = np.arange(60) % 6, RNG.normal(TABLE.x, 1 + TABLE.z)
X = np.c_[np.ones(60), TABLE.x, TABLE.z]


def bell_mccaffrey(clusters, contrasts):
    """The CR2 covariance of some contrasts, and the df of Hotelling's test (Pustejovsky and Tipton 2018)."""
    bread = np.linalg.inv(X.T @ X)
    residual = np.eye(60) - X @ bread @ X.T
    contrasts = np.linalg.solve(np.linalg.cholesky(contrasts @ bread @ contrasts.T), contrasts)
    members = [clusters == label for label in np.unique(clusters)]
    p = np.array(
        [
            residual[:, i] @ np.linalg.inv(linalg.sqrtm(residual[i][:, i])) @ X[i] @ bread @ contrasts.T
            for i in members
        ]
    )
    scores, products = TABLE.y.to_numpy() @ p, np.einsum("ins,jnt->ijst", p, p)
    variance = np.einsum("ijst,ijts->", products, products) + np.einsum("ijss,ijtt->", products, products)
    estimates, q = contrasts @ bread @ X.T @ TABLE.y, len(contrasts)
    return estimates @ np.linalg.solve(scores.T @ scores, estimates), q * (q + 1) / variance


@pytest.mark.parametrize("cluster", [None, "firm"])
def test_the_default_is_bell_and_mccaffreys(cluster):
    fit, labels = lk.fit(TABLE, "y ~ x + z").robust(cluster), TABLE[cluster] if cluster else np.arange(60)
    square, df = bell_mccaffrey(np.asarray(labels), np.eye(3)[[2]])
    assert ((fit.params["z"] / fit.se["z"]) ** 2, fit.df["z"]) == pytest.approx((square, df))
    assert [fit.pvalues["z"], fit.drop1().pvalue["z"]] == pytest.approx([stats.f.sf(square, 1, df)] * 2)
    wald, df = bell_mccaffrey(np.asarray(labels), np.eye(3)[1:])
    assert fit.test("x = 0", "z = 0").pvalue == pytest.approx(
        stats.f.sf(wald * (df - 1) / (2 * df), 2, df - 1)
    )
    assert fit.test("x = 0", "z = 0", method="wald").statistic == pytest.approx(wald)


@pytest.mark.parametrize("kind", ["HC0", "HC1", "HC2", "HC3"])
def test_every_kind_agrees_with_statsmodels(kind):
    fit = lk.fit(TABLE, "y ~ x + z").robust(kind=kind)
    assert values(fit.se)[:3] == pytest.approx(smf.ols("y ~ x + z", TABLE).fit(cov_type=kind).bse)
    assert kind in str(fit)


@pytest.mark.filterwarnings("ignore:With only")
def test_two_ways_are_each_less_both():
    fit, both = lk.fit(TABLE, "y ~ x + z", lk.Normal(sigma=1)), TABLE.firm * 10 + TABLE.year
    firm, year, cell = (fit.robust(way, "CR0").cov for way in ("firm", "year", both))
    assert np.linalg.eigvalsh(firm + year - cell).min() > 0
    np.testing.assert_allclose(fit.robust(["firm", "year"], "CR0").cov, firm + year - cell)


def test_a_function_that_returns_its_terms_has_robust_errors():
    own = lk.maximize(lambda a, b: stats.norm.logpdf(TABLE.y, a + b * TABLE.x), {"a": 0, "b": 0})
    expected = smf.ols("y ~ x", TABLE).fit(cov_type="HC0").bse
    assert values(own.robust().se) == pytest.approx(expected, rel=1e-5)


def test_frequencies_are_repeated_rows():
    counts = RNG.integers(1, 4, 60)
    short, long = (
        lk.fit(TABLE, "y ~ x", weights=counts),
        lk.fit(TABLE.loc[TABLE.index.repeat(counts)], "y ~ x"),
    )
    for cluster in (None, "firm"):
        np.testing.assert_allclose(
            short.robust(cluster).to_frame(), long.robust(cluster).to_frame(), rtol=1e-6
        )
