"""The optimiser alone, on functions whose maxima are known. The first few are from Moré, Garbow and Hillstrom
(1981), negated."""

import numpy as np
import pytest

from likely.optimize import FULL, Evaluation, Outcome, Space, examine, maximise
from likely.regression.parameters import ThetaFunction, theta
from likely.symbolic import as_expr, ops


class Formula:
    """An objective from a function of symbols, with exact derivatives."""

    kinked = False

    def __init__(self, function, size):
        self._function = ThetaFunction(as_expr(function(*map(theta, range(size)))))

    def __call__(self, points, members, request=FULL):
        return Evaluation(*self._function(points))


def searched(function, *starts, **options):
    """The end of the search from each start, and the diagnosis there."""
    starts = np.array(starts, float)
    objective, members = Formula(function, starts.shape[1]), np.zeros(len(starts), int)
    arrays = {name: np.array([values], float) for name, values in options.items()}
    space = Space(np.ones(1), np.ones((1, starts.shape[1])), **arrays)
    with np.errstate(all="ignore"):
        ended = maximise(objective, starts, members, space)
        return ended, examine(objective, ended, members, space, starts)


def squares(*residuals):
    return -sum(residual * residual for residual in residuals)


def rosenbrock(x, y):
    return squares(10 * (y - x * x), 1 - x)


def wood(a, b, c, d):
    return rosenbrock(a, b) + squares(90**0.5 * (d - c * c), 1 - c, 10**0.5 * (b + d - 2), (b - d) / 10**0.5)


HARD = {
    "Rosenbrock": (rosenbrock, [-1.2, 1], [1, 1]),
    "Rosenbrock from afar": (rosenbrock, [-120, 100], [1, 1]),
    "Beale": (
        lambda x, y: squares(*(c - x * (1 - y**k) for k, c in enumerate((1.5, 2.25, 2.625), 1))),
        [1, 1],
        [3, 0.5],
    ),
    "Brown, badly scaled": (lambda x, y: squares(x - 1e6, y - 2e-6, x * y - 2), [1, 1], [1e6, 2e-6]),
    "Wood": (wood, [-3, -1, -3, -1], [1, 1, 1, 1]),
    "an exponential wall": (lambda x: x - ops.exp(x), [300], [0]),
    "a long slope": (lambda x: x - ops.exp(x), [-1e4], [0]),
    "the end of a domain": (lambda x: ops.log(x) - 1000 * x, [5], [1e-3]),
    "heavy tails": (lambda x, y: -ops.log1p(x * x + (y - 2) ** 2), [300, -4000], [0, 2]),
}


@pytest.mark.parametrize("name", HARD)
def test_the_known_maximum_is_found_and_proved(name):
    function, start, maximum = HARD[name]
    ended, shape = searched(function, start)
    assert ended.settled[0] and shape.concave[0]
    np.testing.assert_allclose(ended.point[0], maximum, rtol=1e-7, atol=1e-10)
    assert not (shape.null_directions.any() or shape.recession.any() or shape.higher.any())


def test_the_covariance_is_the_inverse_of_the_information():
    _, shape = searched(rosenbrock, [0, 0])
    np.testing.assert_allclose(
        shape.cov_factor[0] @ shape.cov_factor[0].T, np.linalg.inv([[802, -400], [-400, 200]]), rtol=1e-6
    )


def test_a_search_that_starts_on_a_saddle_leaves_it():
    ended, _ = searched(lambda x, y: x * x - x**4 - y * y, [0, 0])
    assert ended.value[0] == pytest.approx(0.25)


def test_a_singular_maximum_is_reached():
    def powell(a, b, c, d):
        return squares(a + 10 * b, 5**0.5 * (c - d), (b - 2 * c) ** 2, 10**0.5 * (a - d) ** 2)

    ended, shape = searched(powell, [3, -1, 0, 1])
    assert ended.settled[0] and ended.value[0] > -1e-10
    assert not shape.recession.any()


def test_members_of_a_batch_do_not_disturb_each_other():
    starts = [-1.2, 1], [1, 1], [np.nan, 0], [50, -70]
    together, _ = searched(rosenbrock, *starts)
    assert together.outcome.tolist() == [Outcome.PEAK, Outcome.PEAK, Outcome.INFEASIBLE, Outcome.PEAK]
    for point, start in zip(together.point, starts):
        np.testing.assert_allclose(point, searched(rosenbrock, start)[0].point[0], rtol=1e-9)


def test_a_bound_that_cuts_the_valley_holds_the_maximum():
    ended, shape = searched(rosenbrock, [-1.2, 1], lower=[-2, -2], upper=[0.5, 2])
    np.testing.assert_allclose(ended.point[0], [0.5, 0.25])
    assert ended.active[0].tolist() == [True, False]
    assert not shape.cov_factor[0, 0].any()


def test_a_kink_shrinks_one_coordinate_and_zeroes_another():
    ended, _ = searched(
        lambda x, y: squares(x - 2, y + 0.3) / 2, [-5, 5], kink_at=[0, 0], kink_rate=[0.5, 0.5]
    )
    assert ended.point[0].tolist() == [pytest.approx(1.5), 0.0]


def test_a_maximum_at_infinity_has_its_direction_of_recession():
    ended, shape = searched(lambda x, y: -ops.softplus(-x - y) - (x - 2 * y) ** 2, [0, 0])
    assert ended.value[0] > -1e-9
    np.testing.assert_allclose(shape.recession[0] / shape.recession[0, 1], [2, 1], rtol=1e-6)
    assert shape.recession[0, 1] > 0 and shape.flat[0] == 0


@pytest.mark.parametrize(
    "ridge", [lambda x, y: x + y - 1, lambda x, y: x * y - 1], ids=["straight", "curved"]
)
def test_a_ridge_of_maxima_is_flat_and_leads_nowhere(ridge):
    ended, shape = searched(lambda x, y: squares(ridge(x, y)), [2, 3])
    assert ended.value[0] > -1e-10
    assert (shape.flat[0], shape.recession.any()) == (1, False)


def test_a_maximum_that_is_merely_weak_is_not_called_flat():
    ended, shape = searched(lambda x, y: squares(x - 1, 1e-5 * (y - 2)), [0, 0])
    np.testing.assert_allclose(ended.point[0], [1, 2], rtol=1e-6)
    assert shape.flat[0] == 0
    assert np.linalg.norm(shape.cov_factor[0, 1]) == pytest.approx(1e5 / 2**0.5)


def test_a_spike_is_no_maximum():
    ended, shape = searched(lambda x, s: -s - 0.5 * ((x - 1.3) * ops.exp(-s)) ** 2, [0, 0])
    assert ended.outcome[0] == Outcome.SPIKE or not (ended.settled[0] and shape.concave[0])


@pytest.mark.parametrize("start", [8, 10, 20])
def test_gains_that_are_tiny_but_growing_lead_off_a_plateau(start):
    ended, _ = searched(lambda x: ops.exp(-x * x / 2), [start])
    assert ended.point[0, 0] == pytest.approx(0, abs=1e-7)


def test_a_search_settles_where_noise_hides_what_is_left_to_gain():
    exact, rng = Formula(rosenbrock, 2), np.random.default_rng(0)

    def noisy(points, members, request=FULL):
        value, gradient, hessian = exact(points, members)
        return Evaluation(rng.normal(value, 1e-8), rng.normal(gradient, 1e-4), hessian)

    noisy.kinked = False
    ended = maximise(noisy, rng.normal(size=(400, 2)), np.zeros(400, int), Space(np.ones(1), np.ones((1, 2))))
    assert ended.settled.mean() > 0.9  # the rest are called stuck, though as close
    np.testing.assert_allclose(ended.point, 1, atol=5e-3)
