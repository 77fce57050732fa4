import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import likely as lk
from likely.families.blend import Blend, Part


def test_parts_of_different_families_match_scipy_row_by_row():
    mu = np.array([[0.0, 30.0], [1.0, 2.0], [-5.0, 5.0]])
    blend = Blend([(lk.Normal(mu=mu, sigma=[1, 2]), [0.2, 0.5]), (lk.Gamma(mean=3, shape=2), 0.3)])

    def mixed(method, y):
        normal = getattr(stats.norm(mu, [1, 2]), method)(np.asarray(y)[..., None]) @ [0.2, 0.5]
        return normal + 0.3 * getattr(stats.gamma(2, scale=1.5), method)(y)

    y = np.array([[-1.0], [2.5], [60.0]])
    for method in ("pdf", "cdf", "sf"):
        assert_allclose(getattr(blend, method)(y), mixed(method, y), rtol=1e-10)
    q = np.array([[1e-12], [0.1], [0.45], [0.9]])
    assert_allclose(mixed("cdf", blend.ppf(q)), q + 0 * mu[:, 0], rtol=1e-8)
    assert_allclose(mixed("sf", blend.isf(q)), q + 0 * mu[:, 0], rtol=1e-8)
    mean = mu @ [0.2, 0.5] + 0.9
    assert_allclose(blend.mean(), mean)
    assert_allclose(blend.var(), (mu**2 + [1, 4]) @ [0.2, 0.5] + 0.3 * 13.5 - mean**2)
    draws = pickle.loads(pickle.dumps(blend)).rvs((4000, 3), rng=0)
    assert all(stats.kstest(column, "uniform").pvalue > 0.001 for column in blend.cdf(draws).T)


def test_counts_have_whole_quantiles():
    blend = Blend([(lk.Poisson(mean=[2.0, 40.0]), [0.5, 0.5])])
    cdf = stats.poisson([2, 40]).cdf(np.arange(200)[:, None]).mean(axis=1)
    q = np.array([0.01, 0.3, 0.499, 0.51, 0.999])
    assert_array_equal(blend.ppf(q), np.searchsorted(cdf, q))
    assert_array_equal(blend.ppf(blend.cdf([0, 3, 41])), [0, 3, 41])
    assert blend.interval(1.0) == (0, np.inf)
    assert blend.rvs(5, rng=0).dtype == np.int64 and np.shape(blend.mean()) == ()


def test_ends_follow_the_components_and_empty_ones_do_not_count():
    blend = Blend([(lk.Uniform(lower=[0, 2, -9], upper=[1, 3, 9]), [0.5, 0.5, 0])])
    assert_allclose(blend.ppf([0, 0.25, 0.75, 1]), [0, 0.5, 2.5, 3])
    assert Blend([(blend, 0.5), (lk.Normal(mu=2.5, sigma=1), 0.5), (lk.Cauchy(mu=0, scale=1), 0)]).mean() == 2


def test_levels_average_their_probabilities():
    one, other = lk.Categorical(p={"a": 0.2, "b": 0.8}), lk.Categorical(p={"a": 0.6, "b": 0.4})
    blend = Blend([(one, 0.25), (other, 0.75)])
    assert blend.levels == ("a", "b") and blend.coded().levels == (0, 1)
    assert_allclose([*blend.probabilities, blend.pdf("a"), blend.coded().mean()], 0.5)
    assert set(blend.rvs(50, rng=0)) == {"a", "b"}


def test_vectors():
    parts = [lk.MultivariateNormal(mu=mu, cov=np.eye(2)) for mu in ([0, 0], [2, 4])]
    blend = Blend([(part, 0.5) for part in parts])
    y = np.array([[1.0, 1.0], [0.0, 3.0], [2.0, 2.0]])
    assert_allclose(blend.pdf(y), sum(part.to_scipy().pdf(y) for part in parts) / 2)
    assert_allclose([blend.mean(), blend.var()], [[1, 2], [2, 5]])
    assert_allclose(blend.rvs(20000, rng=0).var(axis=0), [2, 5], rtol=0.05)
    with pytest.raises(lk.LikelyError, match="no order"):
        blend.ppf(0.5)


def test_a_density_and_a_mass_do_not_mix():
    with pytest.raises(lk.LikelyError, match="different kinds"):
        Blend([(lk.Poisson(mean=1), 0.5), (lk.Normal(mu=0, sigma=1), 0.5)])


def test_memory_does_not_grow_with_rows_times_components():
    shifts = np.linspace(-1, 1, 2000)[None]
    part = Part(
        lk.Normal(),
        (10_000,),
        np.full((1, 2000), 1 / 2000),
        lambda rows: {"mu": rows[:, None] + shifts, "sigma": np.ones((1, 1))},
    )
    tracemalloc.start()
    mean = Blend([part]).mean()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_allclose(mean, np.arange(10_000), atol=1e-9)
    assert peak < 40e6  # all parameters at once would take 160 MB
