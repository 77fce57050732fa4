"""What must hold for every family, on seeded random samples."""

import numpy as np
import pytest
from scipy import stats
from support import quiet_fit, quietly, values
from zoo import NAMES, has_no_regular_maximum, independent_search, on_a_spike, random_truths

import likely as lk

CUT = stats.chi2.ppf(0.95, 1) / 2
UNITLESS = {"beta", "von_mises"}


def sample(name, size, seed=0):
    rng = np.random.default_rng([seed, size])
    truth = random_truths(rng)[name]
    return truth, truth.rvs(size, rng=rng).astype(float)


def test_the_zoo_has_every_scalar_family():
    others = {
        "categorical",
        "ordinal",
        "dirichlet",
        "multivariate_normal",
        "mixture",
        "arma",
        "garch",
        "hidden_markov",
        "shifted",
        "truncated",
        "quasi_poisson",
        "quasi_binomial",
    }
    assert set(lk.families.FAMILIES) - others <= set(NAMES)


@pytest.mark.parametrize("name", NAMES)
def test_no_independent_search_beats_a_fit(name):
    for size, seed in ((12, 1), (80, 2)):
        truth, x = sample(name, size, seed)
        fit = quiet_fit(x, family=truth.freed())
        assert fit.status != "failed"
        if fit.usable:
            best, where = independent_search(truth, x, [truth.params])
            assert best <= fit.loglik + 1e-5 or on_a_spike(truth, x, where)
            assert fit.predict().logpdf(x).sum() == pytest.approx(fit.loglik, abs=1e-6)
        else:
            assert has_no_regular_maximum(truth, x)


@pytest.mark.parametrize("name", ["gev", "gpd", "shifted_weibull", "shifted_gamma", "shifted_log_normal"])
def test_an_unbounded_fit_has_no_maximum_that_an_independent_search_finds(name):
    samples = [sample(name, 7, seed) for seed in range(25)]
    unbounded = [
        (truth, x) for truth, x in samples if quiet_fit(x, family=truth.freed()).status == "unbounded"
    ]
    assert unbounded
    assert all(has_no_regular_maximum(truth, x) for truth, x in unbounded[:3])


@pytest.mark.parametrize(
    "name", [n for n in NAMES if not sample(n, 1)[0].support.discrete and n not in UNITLESS]
)
@pytest.mark.parametrize("size", [15, 60])
def test_units_change_no_conclusion(name, size):
    truth, x = sample(name, size)
    plain = quiet_fit(x, family=truth.freed())
    for factor in (1e-12, 1e12):
        family = truth.freed()
        family = family.given(**{key: value * factor for key, value in family.params.items()})
        fit = quiet_fit(x * factor, family=family)
        assert (fit.status, fit.k) == (plain.status, plain.k)
        if fit.usable:
            assert fit.loglik + np.count_nonzero(x) * np.log(factor) == pytest.approx(plain.loglik, abs=1e-5)
        if fit.status == "converged" and name != "laplace":  # an even sample has a range of medians
            assert fit.quantile(0.9).value / factor == pytest.approx(plain.quantile(0.9).value, rel=1e-6)
            assert fit.quantile(0.9).se / factor == pytest.approx(plain.quantile(0.9).se, rel=1e-4)


@pytest.mark.parametrize("name", NAMES)
def test_order_and_weights_change_no_conclusion(name):
    truth, x = sample(name, 31, 3)
    rng = np.random.default_rng(0)
    counts = rng.choice([1, 3], len(x))
    weighted = quiet_fit(x, family=truth.freed(), weights=counts)
    repeated = quiet_fit(rng.permutation(np.repeat(x, counts)), family=truth.freed())
    assert (weighted.status, weighted.k, weighted.nobs) == (repeated.status, repeated.k, repeated.nobs)
    assert weighted.loglik == pytest.approx(repeated.loglik, abs=1e-6)
    if weighted.status == "converged":
        assert values(weighted.params) == pytest.approx(values(repeated.params), rel=1e-6)
        assert values(weighted.se) == pytest.approx(values(repeated.se), rel=1e-5)


@pytest.mark.parametrize("name", NAMES)
def test_profile_ends_are_where_a_refit_has_fallen_by_the_cut(name):
    truth, x = sample(name, 75, 4)
    fit = quiet_fit(x, family=truth.freed())
    assert fit.usable
    for parameter in (p for p in truth.parameters if not p.required):
        low, high = fit.confint(method="profile")[parameter.name]
        assert low <= fit.params[parameter.name] <= high
        for end in (low, high):
            if parameter.lower < end < parameter.upper and end != fit.params[parameter.name]:
                refit = quiet_fit(x, family=truth.freed(), fixed={parameter.name: end})
                cut = stats.chi2.ppf(0.95, 2) / 2 if parameter.edge and fit.status == "boundary" else CUT
                at_extreme = parameter.edge and np.isclose(end, x.min(), 1e-9, 0)
                assert at_extreme or fit.loglik - refit.loglik == pytest.approx(cut, abs=2e-4)


@pytest.mark.parametrize("name", NAMES)
def test_censored_rows_contribute_their_probability(name):
    truth, x = sample(name, 80, 5)
    low, high = np.quantile(x, [0.15, 0.85], method="lower")
    middle = np.quantile(x, [0.4, 0.55], method="lower")
    binned = (x >= middle[0]) & (x <= middle[1]) & (middle[0] < middle[1])
    left, right = (x <= low) & ~binned & (low < x.max()) & (low > 0), (x >= high) & ~binned & (high > x.min())
    lo, hi = (
        np.select([binned, right, left], [middle[0], high, np.nan], x),
        np.select([binned, right, left], [middle[1], np.nan, low], x),
    )
    fit = quiet_fit({"lo": lo, "hi": hi}, "interval(lo, hi)", truth.freed())

    def by_hand(distribution):
        below = (
            np.where(lo == 0, -1, lo - distribution.support.discrete)
            if distribution.support.atom
            else lo - distribution.support.discrete
        )
        chance = np.nan_to_num(distribution.cdf(hi), nan=1) - np.nan_to_num(distribution.cdf(below))
        return np.log(np.where(lo == hi, distribution.pdf(lo), chance)).sum()

    assert fit.usable
    assert fit.loglik == pytest.approx(by_hand(fit.predict()), abs=1e-5)
    assert fit.loglik >= by_hand(truth)


@pytest.mark.parametrize("name", NAMES)
def test_a_batch_of_groups_equals_a_loop(name):
    rng = np.random.default_rng(6)
    truth, sizes = random_truths(rng)[name], [1, 2, 9, 11, 13, 41, 53]
    groups = np.repeat(np.arange(len(sizes)), sizes)
    x = truth.rvs(len(groups), rng=rng)
    with quietly():
        batch = lk.fit_groups({"x": x, "g": groups}, "x", truth.freed(), by="g")
    for group, fit in batch.items():
        alone = quiet_fit(x[groups == group], family=truth.freed())
        assert fit.status == alone.status, sizes[group]
        assert fit.loglik == pytest.approx(alone.loglik, abs=1e-6, nan_ok=True)
        if alone.status == "converged" and sizes[group] % 2:
            assert values(fit.params) == pytest.approx(values(alone.params), rel=1e-6)
            assert values(fit.se) == pytest.approx(values(alone.se), rel=1e-5)


@pytest.mark.parametrize("name", NAMES)
def test_long_samples_reach_the_maximum_of_their_tally(name):
    """Subsamples, compiled kernels and threads against the plain path on the same values with weights."""
    truth, x = sample(name, 101, 7)
    repeats = 120 if name == "tweedie" else 1001
    short = quiet_fit(x, family=truth.freed(), weights=np.full(len(x), repeats))
    long = quiet_fit(np.sort(np.repeat(x, repeats)), family=truth.freed())
    assert long.status == short.status
    assert long.loglik == pytest.approx(short.loglik, rel=1e-9, abs=1e-2 * (short.status == "boundary"))
    if short.status == "converged":
        assert values(long.se) == pytest.approx(values(short.se), rel=1e-5)
