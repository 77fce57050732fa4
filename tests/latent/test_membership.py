"""Membership inside combinators, by Bayes' rule on SciPy's distributions."""

import numpy as np
import pytest
from scipy import stats

import likely as lk

COUNTS = lk.Mixture(lk.Poisson(mean=1), lk.Poisson(mean=5), weight=[0.3, 0.7])
LIVES = lk.Mixture(lk.Exponential(mean=1), lk.Exponential(mean=5), weight=[0.3, 0.7])
WEIGHTS, MEANS, Y = np.array([0.3, 0.7]), np.array([1, 5]), np.array([[0], [1], [4], [2]])
JOINT = WEIGHTS * stats.poisson.pmf(Y, MEANS)
KEPT = 1 - JOINT[0].sum()


def shares(joint):
    return joint / joint.sum(axis=1, keepdims=True)


@pytest.mark.parametrize(
    ("family", "joint"),
    [
        (lk.ZeroInflated(lk.Poisson(mean=1), zero=0.2), np.c_[0.8 * stats.poisson.pmf(Y, 1), 0.2 * (Y == 0)]),
        (lk.ZeroInflated(COUNTS, zero=0.2), np.c_[0.8 * JOINT, 0.2 * (Y == 0)]),
        (lk.Hurdle(COUNTS, zero=0.2), np.c_[JOINT * (Y > 0), Y == 0]),
        (lk.Truncated(COUNTS, upper=4), JOINT),
        (
            lk.ZeroInflated(lk.Truncated(COUNTS, upper=4), zero=0.2),
            np.c_[0.8 * JOINT / (WEIGHTS @ stats.poisson.cdf(4, MEANS)), 0.2 * (Y == 0)],
        ),
        (lk.Shifted(LIVES, shift=-2), WEIGHTS * stats.expon.pdf(Y + 2, scale=MEANS)),
    ],
    ids=repr,
)
def test_each_part_has_its_share_of_a_rows_likelihood(family, joint):
    assert lk.fit(Y.ravel(), family=family).membership() == pytest.approx(shares(joint))


def test_a_censored_row_counts_only_what_truncation_lets_be_seen():
    fit = lk.fit({"t": [1.0, 2.0], "seen": [1, 0]}, "surv(t, seen)", lk.Truncated(LIVES, upper=3))
    lives = stats.expon(scale=MEANS)
    assert fit.membership() == pytest.approx(shares(WEIGHTS * [lives.pdf(1), lives.cdf(3) - lives.cdf(2)]))


def test_a_count_that_is_only_known_to_be_small_may_be_a_hurdles_zero():
    fit = lk.fit({"lo": [0, 1], "hi": [2, 2]}, "interval(lo, hi)", lk.Hurdle(COUNTS, zero=0.2))
    small = 0.8 * (JOINT[1] + JOINT[3]) / KEPT
    assert fit.membership() == pytest.approx(shares(np.array([[*small, 0.2], [*small, 0]])))


def test_a_family_of_one_part_has_no_membership():
    with pytest.raises(lk.LikelyError, match="components to belong to"):
        lk.fit(Y.ravel(), family=lk.Truncated("poisson", upper=9)).membership()
