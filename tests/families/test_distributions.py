"""Limits, far tails, combinators and refusals."""

import pickle

import numpy as np
import pytest
from families.table import gamma, poisson
from mpmath import mp
from scipy import stats

from likely import families as f
from likely.errors import LikelyError
from likely.families.incomplete import student_odds


@pytest.mark.parametrize(
    ("far", "limit"),
    [
        (f.NegativeBinomial(mean=6, size=1e30), stats.poisson(6)),
        (f.StudentT(mu=1, sigma=2, nu=1e30), stats.norm(1, 2)),
        (f.BetaBinomial(p=0.3, precision=1e30, n=20), stats.binom(20, 0.3)),
        (f.SkewNormal(loc=1, scale=2, alpha=1e30), stats.halfnorm(1, 2)),
        (f.GEV(loc=1, scale=2, xi=1e-30), stats.gumbel_r(1, 2)),
        (f.Truncated(f.Normal(mu=0, sigma=1), lower=45), stats.truncnorm(45, np.inf)),
    ],
    ids=lambda d: getattr(d, "name", ""),
)
def test_far_values_behave_as_their_limit(far, limit):
    q = np.array([0.001, 0.4, 0.999])
    y = limit.ppf(q)
    np.testing.assert_allclose(far.ppf(q), y, rtol=1e-9)
    np.testing.assert_allclose([far.cdf(y), far.sf(y)], [limit.cdf(y), limit.sf(y)], rtol=1e-8)
    assert far.mean() == pytest.approx(limit.mean(), rel=1e-9)
    assert far.rvs(4000, rng=0).mean() == pytest.approx(limit.mean(), abs=0.06 * limit.std())


def test_huge_shapes_and_counts():
    with mp.workdps(60):
        density = mp.log(gamma(mp.mpf(1e7 + 1), mp.mpf(1e7), mp.mpf(1e14)))
        mass = mp.log(poisson(mp.mpf(1e15 + 3e7), mp.mpf(1e15)))
    narrow, busy = f.Gamma(mean=1e7, shape=1e14), f.Poisson(mean=1e15)
    assert narrow.logpdf(1e7 + 1) == pytest.approx(float(density), rel=1e-13)
    assert busy.logpdf(1e15 + 3e7) == pytest.approx(float(mass), rel=1e-13)
    z = np.array([-60, -6, 0.5, 6, 60])  # both are normal to about one part in 1e5 here
    np.testing.assert_allclose(narrow.logsf(1e7 + z), stats.norm.logsf(z), rtol=1e-4)
    np.testing.assert_allclose(busy.logcdf(1e15 + z * 1e15**0.5), stats.norm.logcdf(z), rtol=1e-4)


@pytest.mark.parametrize("p", [0, 1])
def test_certain_outcomes(p):
    for d, n in (
        (f.Bernoulli(p=p), 1),
        (f.Binomial(p=p, n=3), 3),
        (f.BetaBinomial(p=p, precision=2, n=3), 3),
    ):
        y = np.arange(-1, 5)
        np.testing.assert_allclose([d.pdf(y), d.cdf(y)], [y == n * p, y >= n * p], atol=1e-14)
        assert d.median() == d.rvs(rng=0) == n * p


@pytest.mark.parametrize(
    "d",
    [
        f.Gamma(mean=3, shape=0.7),
        f.Cauchy(mu=1e3, scale=0.01),
        f.Beta(a=2, b=3),
        f.NegativeBinomial(mean=40, size=2),
    ],
    ids=repr,
)
def test_a_density_alone_gives_the_tails(d):
    class DensityOnly(f.Family):
        parameters, support, log_density = d.parameters, d.support, staticmethod(d.log_density)

    own, q = DensityOnly(**d.params), np.array([1e-9, 0.2, 0.7, 1 - 1e-9])
    y = d.ppf(q)
    np.testing.assert_allclose([own.cdf(y), own.sf(y)], [d.cdf(y), d.sf(y)], rtol=1e-6)
    np.testing.assert_allclose(own.ppf(q), y, rtol=1e-6)


def test_combinators_nest_and_rebuild():
    d = f.Truncated(f.Shifted(f.Truncated(f.Binomial(n=9, p=0.4), 0.5), shift=2), 4, 7.5)
    y = np.arange(15)
    mass = stats.binom(9, 0.4, loc=2).pmf(y) * ((y >= 4) & (y <= 7))
    for twin in (d, eval(repr(d), vars(f)), pickle.loads(pickle.dumps(d))):
        np.testing.assert_allclose(twin.pdf(y), mass / mass.sum(), rtol=1e-12)
        assert twin.mean() == pytest.approx(y @ mass / mass.sum())


def test_an_arc_may_pass_the_cut():
    assert f.VonMises().canonical({"mu": np.array([-np.pi, 7.0])})["mu"] == pytest.approx(
        [np.pi, 7 - 2 * np.pi]
    )
    d = f.VonMises(mu=0, kappa=1.5)
    assert d.sf(3) + d.cdf(4) == pytest.approx(np.diff(stats.vonmises(1.5).cdf([3, 4]))[0])


@pytest.mark.parametrize(
    ("action", "words"),
    [
        (lambda: f.Gamma(mean=1).cdf(1), "`shape`"),
        (lambda: f.Normal(mu=0, sigma=1).ppf(95), "between 0 and 1"),
        (lambda: f.Normal(mu=[0, 1], sigma=1).rvs(3), "`size`"),
        (lambda: f.Beta(a=1, mean=0.5), "not some of each"),
        (lambda: f.Truncated(f.Normal(), 2, 1), "must be below"),
        (lambda: f.Shifted(f.Poisson()), "cannot be estimated"),
        (lambda: f.as_family("gama"), "`gamma`"),
    ],
)
def test_refusals(action, words):
    with pytest.raises(LikelyError, match=words):
        action()


def test_the_slopes_of_students_tails_by_nu():
    def odds(log_nu, z):
        nu = mp.exp(log_nu)
        tail = mp.betainc(nu / 2, 0.5, 0, nu / (nu + z * z), regularized=True) / 2
        return mp.log((1 - tail) / tail)

    rng = np.random.default_rng(0)
    for nu, z in zip(10 ** rng.uniform(-1.5, 4, 40), 10 ** rng.uniform(-2, 1.3, 40)):
        value, slope, bend = (student_odds.entry(by, nu, np.arcsinh(z)) for by in student_odds.entries)
        with mp.workdps(60):
            exact = [float(mp.diff(odds, (mp.log(nu), mp.mpf(z)), (k, 0), h=1e-12)) for k in range(3)]
        assert [value, nu * slope, nu * slope + nu * nu * bend] == pytest.approx(
            exact, abs=1e-8 * abs(exact[1])
        )
