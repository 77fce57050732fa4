"""Priors from other libraries, and draws for them."""

import numpy as np
import pytest
from scipy import stats

import likely as lk
from likely.families.foreign import as_distribution

Y = np.array([1.2, 0.4, 2.2, 1.9, 0.8])


def with_only_the_density_of(known, **options):
    class Own(stats.rv_continuous):
        def _pdf(self, x):
            return known.pdf(x)

    return Own(a=known.support()[0], b=known.support()[1], **options)()


@pytest.mark.parametrize("name", [None, "norm", "expon", "laplace"])
def test_a_prior_is_known_by_its_density_whatever_its_name(name):
    prior = with_only_the_density_of(stats.norm(3, 0.2), name=name)
    fit = lk.fit(Y, family=lk.Normal(sigma=1), priors={"mu": prior})
    assert fit.params["mu"] == pytest.approx((Y.sum() + 75) / 30)
    assert "scipy.stats" not in str(fit)
    posterior = fit.posterior(rng=0)
    assert posterior.sd["mu"] == pytest.approx(30**-0.5, rel=0.05)
    evidence = stats.multivariate_normal.logpdf(Y, np.full(5, 3), np.eye(5) + 0.04)
    assert posterior.log_evidence == pytest.approx(evidence, abs=0.02)


@pytest.mark.parametrize(
    "known", [stats.norm(300, 0.2), stats.gamma(0.6, scale=1e-4), stats.beta(2, 5), stats.cauchy(-4, 9)]
)
def test_the_tails_of_a_prior_follow_from_its_density(known):
    prior, shares = as_distribution(with_only_the_density_of(known), ""), np.array([0.01, 0.25, 0.5, 0.9])
    assert known.cdf(prior.ppf(shares)) == pytest.approx(shares, abs=1e-5)
    assert prior.sf(known.isf(shares)) == pytest.approx(shares, abs=1e-5)
    assert prior.interval(1.0) == known.support()


@pytest.mark.parametrize("name", ["draw", "chain"])
def test_a_parameter_named_like_a_dimension_of_arviz_is_exported(name):
    y, x, z = np.random.default_rng(0).normal(size=(3, 40))
    fit = lk.fit({"y": y, name: x, f"{name}_": z}, "y ~ .", lk.Normal(sigma=1))
    posterior = fit.posterior(rng=0)
    with pytest.warns(lk.FitWarning, match=f"exported as `{name}__`"):
        exported = posterior.to_arviz().posterior
    assert exported[f"{name}__"].values.ravel().tolist() == posterior.draws[name].tolist()
    assert exported[f"{name}_"].values.ravel().tolist() == posterior.draws[f"{name}_"].tolist()
