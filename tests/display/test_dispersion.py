"""A summary names gross overdispersion, and only that."""

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from support import public

import likely as lk


def words(result):
    return " ".join(str(result).split())


def test_overdispersed_counts_get_pearsons_ratio_also_when_loaded(tmp_path):
    quine, formula = public("MASS", "quine"), "Days ~ Eth + Sex + Age + Lrn"
    peer = smf.glm(formula, quine, family=sm.families.Poisson()).fit()
    fit = lk.fit(quine, formula, "poisson")
    assert f"overdispersed: they vary {peer.pearson_chi2 / peer.df_resid:.1f} times" in words(fit)
    fit.save(tmp_path / "fit.json")
    assert str(lk.load(tmp_path / "fit.json")) == str(fit)
    assert "overdispersed" not in words(fit.robust())
    assert "overdispersed" not in words(lk.fit(quine, formula, "negative_binomial"))


@pytest.mark.parametrize(
    ("family", "truth", "freer"),
    [
        (lk.Binomial(n=20), lk.BetaBinomial(n=20, p=0.3, precision=4), "beta_binomial"),
        (lk.ZeroInflated("poisson"), lk.NegativeBinomial(mean=8, size=1), "negative_binomial"),
        (lk.Poisson(), lk.NegativeBinomial(mean=0.3, size=0.1), "negative_binomial"),
    ],
)
@pytest.mark.parametrize("size", [200, 50_000])
def test_the_warning_names_a_family_that_allows_for_it(family, truth, freer, size):
    values, counts = np.unique(y := truth.rvs(size, rng=0), return_counts=True)
    assert freer in words(lk.fit(y, family=family))
    assert freer in words(lk.fit(values, family=family, weights=counts))


@pytest.mark.filterwarnings("ignore::likely.FitWarning")
@pytest.mark.parametrize(("size", "level"), [(8, 2), (30, -1), (300, -4)])
def test_a_right_model_is_seldom_doubted(size, level):
    rng = np.random.default_rng(0)
    x = rng.normal(size=size)
    fits = (lk.fit({"x": x, "y": rng.poisson(np.exp(level + x))}, "y ~ x", "poisson") for _ in range(150))
    assert sum("overdispersed" in words(fit.summary(method="wald")) for fit in fits) <= 1
