"""A mixture's components keep their labels from the truth to the fit, and from a fit to its replicates."""

import numpy as np
import pytest
from scipy import special

import likely as lk

pytestmark = pytest.mark.filterwarnings("ignore::likely.FitWarning")


@lk.family(support="positive", rate="positive")
def Decay(y, rate):
    return np.log(rate) - rate * y


def mixed(*components, weight=(0.5, 0.5)):
    return lk.Mixture(*components, weight=list(weight))


PAIRS = {
    "a probability": (lk.Geometric(p=0.6), lk.Geometric(p=0.03)),
    "a tail": (lk.Pareto(xmin=1, alpha=12), lk.Pareto(xmin=1, alpha=0.7)),
    "a rate": (Decay(rate=10), Decay(rate=0.2)),
    "two shapes": (lk.Beta(a=20, b=80), lk.Beta(a=6, b=2)),
}


@pytest.mark.parametrize("pair", PAIRS)
def test_like_components_come_in_order_of_location(pair):
    low, high = PAIRS[pair]
    free = lk.Pareto(xmin=1) if pair == "a tail" else low.freed()
    y = mixed(high, low).rvs(1500, rng=0)
    for weight in (None, [0.5, 0.5]):
        first, second = lk.fit(y, family=lk.Mixture(free, free, weight=weight)).predict().components
        assert first.median() < second.median()


def test_components_inside_another_family_come_in_order():
    family = lk.Truncated(lk.Mixture("normal", "normal"), lower=-4)
    for seed in range(4):
        y = mixed(lk.Normal(mu=0, sigma=3), lk.Normal(mu=-1, sigma=0.3)).rvs(600, rng=seed)
        fit = lk.fit(y[y > -4], family=family)
        assert fit.params["mu[1]"] < fit.params["mu[2]"]


TRUTHS = {
    "scales and medians in other orders": mixed(
        lk.Weibull(scale=1, shape=0.8), lk.Weibull(scale=0.8, shape=8)
    ),
    "one location": mixed(lk.Normal(mu=0, sigma=5), lk.Normal(mu=0, sigma=1), weight=(0.3, 0.7)),
    "three": mixed(*(lk.Poisson(mean=mean) for mean in (40, 2, 15)), weight=(0.2, 0.5, 0.3)),
    "inside another": lk.Truncated(mixed(lk.Normal(mu=5, sigma=1), lk.Normal(mu=0, sigma=0.5)), lower=-1),
}


@pytest.mark.parametrize("method", ["wald", "profile"])
@pytest.mark.parametrize("truth", TRUTHS)
def test_a_study_matches_components_to_the_truths(truth, method):
    study = lk.study(TRUTHS[truth], 600, 30, method=method, rng=0)
    assert not study.limiting
    assert min(study.coverage.values()) >= 0.8  # at 95%, under 24 of 30 has chance 0.0006
    assert all(abs(study.bias[name]) < 4 * study.mc_error["bias"][name] for name in study.names)


def test_the_truth_is_in_the_order_that_fits_have():
    truth = mixed(lk.Normal(mu=5, sigma=2), lk.Normal(mu=0, sigma=1), weight=(0.3, 0.7))
    targets = lk.study(truth, 200, 2, rng=0).targets
    assert list(targets.values()) == pytest.approx([0, 1, 5, 2, 0.7, 0.3])
    for named in ({"start": {"mu[1]": 5}}, {"fixed": {"mu[1]": 5}}):
        study = lk.study(truth, 400, 20, rng=0, **named)
        assert (study.limiting, study.targets["sigma[1]"]) == (False, 2)
        assert abs(study.bias["sigma[1]"]) < 0.2


def test_replicates_of_a_bootstrap_keep_the_fits_labels():
    rng = np.random.default_rng(0)
    x = rng.normal(size=800)
    wide = rng.random(800) < special.expit(2 * x)
    data = {"x": x, "y": rng.normal(0, np.where(wide, 6, 1))}
    for weight in (None, "~ x"):
        fit = lk.fit(data, "y", lk.Mixture("normal", "normal", weight=weight))
        boot = fit.bootstrap(60, rng=0)
        assert dict(boot.se) == pytest.approx(dict(fit.se), rel=0.4)
        assert boot.values_of(fit.derive("sigma[1]"))[:, 0] == pytest.approx(boot.draws["sigma[1]"])
