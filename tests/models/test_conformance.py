"""What every kind of model must do. A new kind adds one row to `rows.py`."""

import pickle

import numpy as np
import pytest
from models.rows import ROWS
from support import quietly, values

import likely as lk
from likely.estimation.problem import pose
from likely.models.registry import KINDS
from likely.optimize import VALUE, Request
from likely.resampling.samplers import Parametric

ABILITIES = {
    "predict": lambda fit: fit.predict().mean(),
    "simulate": lambda fit: fit.simulate(rng=0),
    "residuals": lambda fit: fit.residuals(),
    "robust": lambda fit: values(fit.robust().se),
    "resample": lambda fit: values(fit.bootstrap(20, method="rows", rng=0).se),
    "gof": lambda fit: values(fit.gof(19, rng=0).pvalue),
    "membership": lambda fit: fit.membership(),
    "states": lambda fit: fit.states(),
    "effects": lambda fit: values(fit.effects().value),
    "forecast": lambda fit: fit.forecast(2, {"x": 0.5}).std(),
    "volatility": lambda fit: fit.volatility(),
    "filter": lambda fit: fit.filter({"x": [0.0, 1.0], "y": [0.5, 1.0]}).std(),
    "shortfall": lambda fit: fit.expected_shortfall(newdata={"x": [0.0, 1.0]}),
}
FIRST = np.zeros(1, int)
# A likelihood works out both branches of a choice, and its callers silence what the unused one raises.
pytestmark = pytest.mark.filterwarnings("ignore:invalid value:RuntimeWarning")


def rows_that(ability=""):
    chosen = [row for row in ROWS if not ability or ability in row.can.split()]
    return pytest.mark.parametrize("row", chosen, ids=lambda row: row.kind)


def near_the_maximum(row, count):
    """The likelihood, points about one standard error from its maximum, and its covariance factor."""
    problem, solutions = row.fitted.source.solved
    factor = solutions.point_factor[0]
    steps = np.random.default_rng(1).normal(0, 0.5, (count, len(factor)))
    return problem.likelihood, solutions.point + steps @ factor.T, factor


def test_every_kind_has_a_row_that_is_of_that_kind():
    assert {row.kind for row in ROWS} == {kind.__name__ for kind in KINDS} | {"FunctionModel"}
    assert [type(row.fitted.model).__name__ for row in ROWS] == [row.kind for row in ROWS]


@rows_that()
def test_the_value_is_that_of_brute_force(row):
    fit = row.fitted
    assert fit.status == "converged"
    at_the_top = np.nan if fit.model.why_no_likelihood else row.loglik(row.table, fit.large_sample.params)
    assert fit.loglik == pytest.approx(at_the_top, abs=1e-6, nan_ok=True)
    likelihood, point, _ = near_the_maximum(row, 1)
    named = dict(
        zip(fit.parameters.names, fit.parameters.values(likelihood.coordinates.theta(point, FIRST))[0])
    )
    assert likelihood(point, FIRST, VALUE).value[0] == pytest.approx(row.loglik(row.table, named), abs=1e-6)


@rows_that()
def test_derivatives_are_those_of_differences(row):
    likelihood, point, factor = near_the_maximum(row, 1)
    step, members = 1e-3, np.zeros(len(factor), int)
    ahead, behind = (likelihood(point + side * step * factor.T, members) for side in (1, -1))
    _, gradient, hessian = likelihood(point, FIRST).through(factor[None])
    np.testing.assert_allclose(gradient[0], (ahead.value - behind.value) / (2 * step), atol=1e-5)
    np.testing.assert_allclose(
        hessian[0], (ahead.gradient - behind.gradient) @ factor / (2 * step), atol=1e-4
    )
    np.testing.assert_allclose(
        likelihood(point, FIRST, Request(order=1)).gradient @ factor, gradient, atol=1e-7
    )


@rows_that()
def test_a_batch_of_points_is_a_loop_over_them(row):
    likelihood, points, factor = near_the_maximum(row, 3)
    together = likelihood(points, np.zeros(3, int)).through(factor[None])
    for i, point in enumerate(points):
        for alone, among in zip(likelihood(point[None], FIRST).through(factor[None]), together):
            np.testing.assert_allclose(among[i], alone[0], atol=1e-6)


@rows_that("simulate")
def test_a_batch_of_data_sets_is_a_loop_over_them(row):
    fit, sets = row.fitted, np.arange(3)
    drawn = Parametric.of(fit)(np.random.default_rng(2), 3)

    def at_the_estimate(rows, members):
        likelihood = pose(fit.model, rows).likelihood
        points = likelihood.coordinates.locate(np.tile(fit.theta, (len(members), 1)), members)
        return likelihood(points, members, VALUE).value

    alone = [at_the_estimate(drawn.take(np.array([i])), FIRST)[0] for i in sets]
    np.testing.assert_allclose(at_the_estimate(drawn, sets), alone, atol=1e-6)
    assert np.ptp(alone) > 0.01


@rows_that("simulate")
def test_refits_of_simulations_scatter_as_the_errors_say(row):
    fit = row.fitted
    with quietly():
        refits = fit.bootstrap(100, method="parametric", rng=3)
    assert refits.counts["converged"] >= 90
    assert (np.abs(values(refits.bias)) < 0.6 * values(fit.se)).all()
    np.testing.assert_allclose(values(refits.se), values(fit.se), rtol=0.4)


@rows_that("robust")
def test_the_scores_sum_to_the_gradient(row):
    likelihood, point, factor = near_the_maximum(row, 1)
    scores = likelihood.scores(point[0], factor)
    assert len(scores.values) > 1
    total = (scores.values.T * scores.weights).sum(axis=1)
    np.testing.assert_allclose(total, likelihood(point, FIRST).gradient[0] @ factor, atol=1e-7)


@rows_that()
def test_an_interval_ends_at_zero_where_its_level_is_that_of_the_p_value(row):
    fit = row.fitted
    for name, pvalue in fit.pvalues.items():
        if 1e-6 < pvalue < 0.9:
            nearest = min(map(abs, fit.confint(1 - pvalue)[name]))
            assert nearest == pytest.approx(0, abs=1e-3 * fit.se[name])
    assert np.isfinite(values(fit.confint())).all()


@rows_that()
def test_a_saved_fit_loads_whole(row, tmp_path):
    fit = row.fitted
    fit.save(tmp_path / "fit.json")
    loaded = lk.load(tmp_path / "fit.json")
    assert type(loaded.model) is type(fit.model)
    assert (str(loaded), loaded.to_dict()) == (str(fit), fit.to_dict())
    np.testing.assert_equal(loaded.state.saved(), fit.state.saved())
    assert pickle.loads(pickle.dumps(loaded)).params == fit.params


@rows_that()
@pytest.mark.parametrize("ability", ABILITIES)
def test_an_ability_works_or_is_refused_in_words(row, ability):
    if ability in row.can.split():
        with quietly():
            assert np.isfinite(ABILITIES[ability](row.fitted)).all()
    else:
        with pytest.raises(lk.LikelyError):
            ABILITIES[ability](row.fitted)
