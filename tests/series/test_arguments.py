"""A series' forecasts use all that they are given, or say that they cannot."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import likely as lk

RETURNS = pd.read_csv(lk.example("sp500"))["change"].to_numpy()[:800]
TABLE = {"y": RETURNS, "monday": 1.0 * (np.arange(800) % 5 == 0)}


@pytest.fixture(scope="module")
def weekly():
    return lk.fit(TABLE, "y ~ monday", lk.GARCH())


@pytest.mark.parametrize("stated_in", ["family", "fixed"])
def test_garch_with_every_parameter_fixed_has_the_recursions_likelihood(stated_in):
    values = {"mu": 0.05, "omega": 0.005, "alpha": 0.05, "beta": 0.94}
    errors = RETURNS - 0.05
    variances = [0.005 + 0.99 * np.mean(errors**2)]
    for error in errors:
        variances.append(0.005 + 0.05 * error**2 + 0.94 * variances[-1])
    if stated_in == "family":
        fit = lk.fit(RETURNS, family=lk.GARCH(**values))
    else:
        fit = lk.fit(RETURNS, family=lk.GARCH(), fixed=values)
    assert fit.loglik == pytest.approx(stats.norm.logpdf(errors, 0, np.sqrt(variances[:-1])).sum())
    assert fit.forecast().var() == pytest.approx(variances[-1:])
    assert fit.robust().k == 0


def test_a_mean_with_no_columns_is_zero_or_its_offset():
    expected = lk.fit(TABLE, "y", lk.GARCH(mu=0)).loglik
    assert lk.fit(TABLE, "y ~ 0", lk.GARCH()).loglik == pytest.approx(expected)
    moved = TABLE | {"y": RETURNS + TABLE["monday"]}
    assert lk.fit(moved, "y ~ 0 + offset(monday)", lk.GARCH()).loglik == pytest.approx(expected)


def test_one_new_row_holds_for_every_step(weekly):
    week = {"monday": [1.0] * 5}
    assert weekly.forecast(5, {"monday": 1}).var().tolist() == weekly.forecast(newdata=week).var().tolist()
    assert weekly.value_at_risk(0.99, 5, {"monday": 1}) == weekly.value_at_risk(0.99, 5, week)


@pytest.mark.parametrize("steps", [1, 2, 4])
def test_steps_must_agree_with_several_new_rows(weekly, steps):
    for ask in (weekly.forecast, weekly.value_at_risk):
        with pytest.raises(lk.LikelyError, match=f"`steps` is {steps}, but `newdata` has 3 rows"):
            ask(steps=steps, newdata={"monday": [1, 0, 0]})


def test_new_responses_are_refused_where_they_would_be_ignored(weekly):
    seen = {"monday": [1, 0, 0], "y": [0.1, -20, 0.1]}
    average = lk.compare([weekly, lk.fit(TABLE, "y", lk.GARCH())]).average()
    for ask in (average.predict, lambda rows: weekly.quantile(0.01, rows)):
        with pytest.raises(lk.LikelyError, match=r"values of `y`.*`forecast`"):
            ask(seen)
    with pytest.raises(lk.LikelyError, match=r"`forecast`.*`filter`"):
        lk.fit(RETURNS, family=lk.GARCH()).predict([0.1, -20, 0.1])
    with pytest.warns(lk.FitWarning, match="`y` of the new rows is not used"):
        ahead = weekly.forecast(newdata=seen)
    assert weekly.forecast(newdata=seen | {"y": [np.nan] * 3}).var().tolist() == ahead.var().tolist()
