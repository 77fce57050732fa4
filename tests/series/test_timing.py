"""What all kinds of series share: `time`, `series`, `filter`, their refusals, and their plots."""

import functools

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from statsmodels.tsa.stattools import acf
from support import quiet_fit, quietly, values

import likely as lk

TRUTHS = {
    "arma": lk.ARMA(1, 1, mu=1, ar=[0.6], ma=[0.3], sigma=1),
    "garch": lk.GARCH(mu=0, omega=0.2, alpha=0.4, beta=0.4),
    "states": lk.HiddenMarkov(
        lk.Normal(mu=0, sigma=1), lk.Normal(mu=3, sigma=1), transition=[[0.9, 0.1], [0.2, 0.8]]
    ),
}
each_kind = pytest.mark.parametrize("kind", TRUTHS)


@functools.cache
def panel(kind):
    days = pd.date_range("2024-01-01", periods=150)
    y = TRUTHS[kind].rvs((3, 150), rng=1).ravel()
    return pd.DataFrame({"y": y, "day": np.tile(days, 3), "site": np.repeat(["b", "a", "c"], 150)})


def fitted(kind, table, **options):
    return quiet_fit(table, "y", TRUTHS[kind].freed(), **options)


@each_kind
def test_shuffled_rows_give_the_same_fit_and_keep_their_own_order(kind):
    table, order = panel(kind), np.random.default_rng(0).permutation(450)
    tidy, shuffled = (
        fitted(kind, table, series="site"),
        fitted(kind, table.iloc[order], time="day", series="site"),
    )
    assert values(shuffled.params) == pytest.approx(values(tidy.params), rel=1e-6)
    assert values(shuffled.se) == pytest.approx(values(tidy.se), rel=1e-5)
    assert shuffled.residuals() == pytest.approx(tidy.residuals()[order], abs=1e-5)


@each_kind
def test_the_likelihood_of_several_series_is_the_sum_of_theirs(kind):
    table, truth = panel(kind), TRUTHS[kind]
    apart = [lk.fit(own, "y", truth) for _, own in table.groupby("site")]
    together = lk.fit(table, "y", truth, series="site")
    assert together.loglik == pytest.approx(sum(fit.loglik for fit in apart))
    assert together.forecast(newdata={"site": ["c", "a"]}).var() == pytest.approx(
        [apart[i].forecast().var()[0] for i in (2, 0)]
    )


@each_kind
def test_each_group_is_a_series_of_its_own(kind):
    table = panel(kind).sample(frac=1, random_state=0)
    with quietly():
        groups = lk.fit_groups(table, "y", TRUTHS[kind].freed(), by="site", time="day")
    assert groups["a"].loglik == pytest.approx(fitted(kind, panel(kind)[150:300]).loglik)


@each_kind
def test_filtering_goes_on_as_a_fit_of_the_longer_series_would(kind, tmp_path):
    table = panel(kind)[:150]
    whole, early = (lk.fit(rows, "y", TRUTHS[kind], time="day") for rows in (table, table[:120]))
    early.save(tmp_path / "fit.json")
    later = table[120:].iloc[::-1]
    expected = whole.predict().logpdf(table.y.to_numpy())[120:][::-1]
    for fit in (early, lk.load(tmp_path / "fit.json")):
        assert fit.filter(later).logpdf(later.y.to_numpy()) == pytest.approx(expected)
    with pytest.raises(lk.LikelyError, match="does not come after"):
        early.filter(table[110:])


@each_kind
@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: t, {"time": "day"}, "repeated time: rows 1 and 151"),
        (lambda t: t[:150].iloc[::-1], {}, "newest"),
        (lambda t: t[:4], {}, "too short"),
        (lambda t: t.assign(site=range(450)), {"series": "site"}, "Each series is too short"),
        (lambda t: t[:150].assign(y=2.5), {}, "`y` is constant"),
        (lambda t: t[:150].assign(day=t.day.shift()), {"time": "day"}, "no place in its series"),
        (lambda t: t[:150].assign(w=2), {"weights": "w"}, "no weights"),
    ],
)
def test_a_table_that_is_no_series_is_refused_with_the_cause(kind, change, options, message):
    with pytest.raises(lk.LikelyError, match=message):
        fitted(kind, change(panel(kind)), **options)


def test_independent_rows_take_no_time():
    with pytest.raises(lk.LikelyError, match="order of the rows does not matter"):
        lk.fit(panel("arma"), "y", time="day")


def drawn(fit, *kind, **options):
    return fit.plot(*kind, ax=Figure().add_subplot(), **options)


@each_kind
def test_plots_are_in_order_of_time(kind):
    table = panel(kind)[:150]
    fit = fitted(kind, table.sample(frac=1, random_state=0), time="day")
    data, _, forecast = drawn(fit, "series", steps=3).lines
    assert data.get_ydata() == pytest.approx(table.y.to_numpy())
    assert (data.get_xdata() == table.day.to_numpy()).all()
    assert forecast.get_xdata()[-1] == np.datetime64("2024-06-01")
    assert forecast.get_ydata() == pytest.approx(fit.forecast(3).mean())
    bars = [bar.get_height() for bar in drawn(fit, "autocorrelation", lags=5).containers[0]]
    assert bars == pytest.approx(acf(fitted(kind, table).residuals(), nlags=5)[1:], abs=1e-5)


def test_the_states_are_drawn_in_their_own_colours():
    fit = fitted("states", panel("states"), series="site")
    second = next(line for line in drawn(fit).lines if line.get_label() == "state 2")
    assert sorted(second.get_ydata()) == pytest.approx(sorted(panel("states").y[fit.states() == 2]))
