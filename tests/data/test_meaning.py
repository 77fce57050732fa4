"""A formula, a label or a date means what it says, or is refused."""

import datetime
import json
import re
from decimal import Decimal
from pathlib import Path

import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import likely as lk
from likely.formula.frames import dense
from likely.formula.preparation import prepare
from likely.formula.random_effects import group_labels

rng = np.random.default_rng(0)
N = 60
TABLE = pd.DataFrame(
    {
        "y": rng.normal(size=N),
        "x": rng.uniform(1, 5, N),
        "z": rng.uniform(1, 2, N),
        "a": rng.choice(list("abc"), N),
        "b": rng.choice(list("uv"), N),
        "flag": rng.integers(0, 2, N),
        "k": rng.integers(1, 5, N),
        "w": rng.choice([0, 1, 2, 9], N),
    }
)


def design(table, side, **options):
    frame, _ = prepare(table, f"y ~ {side}", main="mu", **options)
    return frame.designs["mu"].names, dense(frame.designs["mu"], frame.n_rows)


@pytest.mark.parametrize(
    ("side", "spelling", "column"),
    [
        ("x + x*x", "I(x**2)", TABLE.x**2),
        ("x:x", "I(x**2)", TABLE.x**2),
        ("a:x:x", "I(x**2)", TABLE.x**2),
        ("(x + z)*(x + k)", "I(x**2)", TABLE.x**2),
        ("log(x) %in% log(x)", "I(log(x)**2)", np.log(TABLE.x) ** 2),
        ("1/x", "I(1/x)", 1 / TABLE.x),
        ("a:(1/sqrt(x))", "I(1/sqrt(x))", TABLE.x**-0.5),
        ("1/x:z", "I(1/(x*z))", 1 / (TABLE.x * TABLE.z)),
        ("x/(1 + x)", "I(x/(1 + x))", TABLE.x / (1 + TABLE.x)),
        ("x/z", "I(x/z)", TABLE.x / TABLE.z),
        ("(1 + x)^2", "I((1 + x)**2)", (1 + TABLE.x) ** 2),
        ("a:log(x)^2", "I(log(x)**2)", np.log(TABLE.x) ** 2),
        ("a*(x - z)", "I(x - z)", TABLE.x - TABLE.z),
        ("x*(1 - z)", "I(1 - z)", 1 - TABLE.z),
        ("(-x)", "I(-x)", -TABLE.x),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_arithmetic_among_terms_is_refused_with_the_spelling_that_computes_it(side, spelling, column):
    with pytest.raises(lk.LikelyError, match=re.escape(f"`{spelling}`")):
        lk.fit(TABLE, f"y ~ {side}")
    with pytest.raises(lk.LikelyError, match=re.escape(f"`{spelling}`")):
        lk.fit(TABLE, "y", lk.Normal(sigma=f"~ {side}"))
    assert_allclose(design(TABLE, spelling)[1][:, 1], column)


@pytest.mark.parametrize(
    ("side", "message"),
    [
        ("x - z", "removes the term `z`"),
        ("-x", "removes the term `x`"),
        (". - log(x)", r"removes the term `log\(x\)`"),
        ("x + (1 | a | b)", "second bar"),
        ("I(x + (1 | k))", "term of its own"),
        ("offset(x | k)", "`x` is not true or false"),
        ("poly(x, 2, degree=3)", "`degree` twice"),
        ("C(a, Treatment('a', base='b'))", "`base` twice"),
        ("bs(x, knots=[2, 30])", "knot outside"),
        ("scale(x, ddof=60)", "more rows"),
        ("scale(x, center=[1, 2])", "Cannot compute"),
    ],
)
def test_what_would_have_no_effect_is_refused(side, message):
    with pytest.raises(lk.LikelyError, match=message):
        lk.fit(TABLE, f"y ~ {side}")


@pytest.mark.parametrize(
    ("side", "same"),
    [
        ("a*(a + b)", "a*b"),
        ("flag*flag", "flag"),
        ("flag/x", "flag + flag:x"),
        ("(x + z)**2", "x*z"),
        ("x*.", "x + z + a + x:z + x:a"),
        (". - y - a", "x + z"),
        ("x*z - z:x", "x + z"),
    ],
)
def test_the_algebra_of_terms_holds_where_it_drops_nothing(side, same):
    table = TABLE[["y", "x", "z", "a"]] if "." in side else TABLE
    assert design(table, side)[0] == design(table, same)[0]


@pytest.mark.parametrize("term", ["(1 | k)", "(1 | a)", "(x | k)", "(1 + x | flag)", "(c | k)", "(1 | flag)"])
def test_a_random_term_in_an_expression_is_refused(term):
    with pytest.raises(lk.LikelyError, match="random effect cannot be part of an expression"):
        lk.fit(TABLE, "y", lk.Normal(mu=f"c + {term}"), start={"c": 1})


def test_or_in_an_expression_joins_flags_and_comparisons():
    fit = lk.fit(TABLE, "y", lk.Normal(mu="c * (flag | (x > 3))"), start={"c": 1})
    assert fit.params["c"] == pytest.approx(TABLE.y[(TABLE.flag == 1) | (TABLE.x > 3)].mean())


@pytest.mark.parametrize("side", ["cr(x, df=4)", "cc(x, df=4)", "b*cr(x, df=3)", "cr(x, df=4) + cr(z, df=3)"])
def test_a_cubic_spline_gives_up_one_column_to_the_intercept(side):
    fit = lk.fit(TABLE, f"y ~ {side}")
    redundant = formulaic.model_matrix(side, TABLE).to_numpy()
    assert (fit.status, fit.k) == ("converged", np.linalg.matrix_rank(redundant) + 1)
    assert_allclose(fit.mean(TABLE).value, redundant @ np.linalg.lstsq(redundant, TABLE.y)[0], atol=1e-9)


def test_knots_may_come_in_any_order():
    assert_allclose(design(TABLE, "bs(x, knots=[3, 2])")[1], design(TABLE, "bs(x, knots=[2, 3])")[1])


@pytest.mark.parametrize(
    "side",
    [
        "scale(x)",
        "scale(x, center=False)",
        "scale(x, center=2, ddof=0)",
        "center(x):standardize(z)",
        "I(center(log(x))**2)",
        "poly(x, 4)",
        "poly(scale(x), 2)",
        "bs(x, df=7)",
        "bs(k, df=3, degree=1)",
        "bs(x, df=5, lower_bound=2, extrapolation='clip')",
        "bs(x, df=5, upper_bound=4, extrapolation='extend')",
        "cr(x, df=4, constraints='center')",
        "cr(x, df=3, constraints='center', lower_bound=2, extrapolation='zero')",
        "cc(x, df=4, constraints='center')",
    ],
)
def test_a_transform_counts_a_row_as_often_as_its_frequency(side):
    repeated = formulaic.model_matrix(side, TABLE.loc[TABLE.index.repeat(TABLE.w)].reset_index()).to_numpy()
    for weights in ("w", TABLE.w.to_numpy()):
        found = design(TABLE, side, weights=weights)[1]
        assert_allclose(found.repeat(TABLE.w[TABLE.w > 0], axis=0), repeated, atol=1e-12)


def test_weights_that_sum_to_one_scale_as_no_weights_do():
    side = "scale(x) + bs(z, df=5)"
    assert_allclose(
        design(TABLE, side, weights=np.full(N, 1 / N), weighting="frequency")[1],
        design(TABLE, side)[1],
        atol=1e-12,
    )


DAYS = [datetime.date(2024, 1, day) for day in (1, 2, 3)]
NOONS = pd.date_range("2024-01-01 12:00", periods=3, tz="Asia/Tokyo")


@pytest.mark.parametrize(
    ("fitted", "asked"),
    [
        (["001", "003", "007"], 3),
        (["001", "003", "007"], 3.0),
        (["001", "003", "007"], "3"),
        (["001", "003", "other"], 3),
        ([1, 3, 7], "003"),
        ([1, 3, 7], "3.0"),
        ([1.0, 3.0, 7.5], "3"),
        (["0.5", "1.50", "2"], 1.5),
        (["FALSE", "TRUE", "unknown"], True),
        ([10**20, 10**20 + 1, 10**20 + 2], str(10**20 + 1)),
        (DAYS, "2024-01-02 00:00:00"),
        (NOONS, NOONS[1].tz_convert("UTC")),
        (NOONS, "2024-01-02 12:00"),
    ],
    ids=str,
)
def test_a_level_is_found_by_what_it_means(fitted, asked):
    table = {"y": [1.0, 1.2, 5, 5.2, 9, 9.2], "g": [label for label in fitted for _ in range(2)]}
    assert lk.fit(table, "y ~ C(g)").mean({"g": [asked]}).value == pytest.approx(5.1)
    record = prepare(table, "y ~ (1 | g)", main="mu")[1]
    assert record.replay({"g": [asked]}).random["g"].tolist() == [1]


def test_a_level_in_a_formula_is_found_by_what_it_means():
    table = {"y": [1.0, 2, 4], "text": ["001", "003", "007"], "number": [1, 3, 7]}
    for side in ("I(text == 3)", "I(number == '003')", "I(text != 1):I(text != '7')"):
        assert design(table, side)[1][:, 1].tolist() == [0, 1, 0]
    assert design(table, "C(text, Treatment(3))")[1][1].tolist() == [1, 0, 0]


def test_a_doubtful_label_is_refused_and_a_new_one_is_new():
    def code(fitted, asked):
        record = prepare({"y": [1.0, 2], "g": fitted}, "y ~ (1 | g)", main="mu")[1]
        return record.replay({"g": [asked]}).random["g"][0]

    with pytest.raises(lk.LikelyError, match="`003` and `3`"):
        code(["003", "3"], 3)
    with pytest.raises(lk.LikelyError, match="looks like the fitted group 'North'"):
        code(["North", "South"], "north ")
    assert [code(["003", "3"], "3"), code(["1.1", "1.2"], "1.10"), code(["003", "004"], 5)] == [1, -1, -1]


LONG = [10**20 + 1, 10**20 + 2, None, 10**20 + 1]


@pytest.mark.parametrize(
    "column",
    [
        LONG,
        pd.Series(LONG, dtype=object),
        pl.Series(LONG, dtype=pl.Int128),
        pa.array(LONG, pa.decimal128(25, 0)),
        [Decimal(value or "NaN") for value in LONG],
        [value or np.nan for value in LONG],
    ],
    ids=lambda column: type(column).__name__,
)
def test_whole_numbers_past_64_bits_are_exact_labels_and_still_numbers(column):
    table = {"y": [1.0, 2, 3, 4], "id": column}
    with pytest.warns(lk.FitWarning, match="Dropped 1"):
        frame, record = prepare(table, f"y ~ id + I(id == {LONG[1]}) + (1 | id)", main="mu")
    assert (group_labels(record.plan, record.learned, "id"), frame.random["id"].tolist()) == (
        tuple(LONG[:2]),
        [0, 1, 0],
    )
    assert dense(frame.designs["mu"], 3).tolist() == [[1, 1e20, 0], [1, 1e20, 1], [1, 1e20, 0]]


def test_small_integers_of_128_bits_are_counts():
    data = pl.DataFrame({"y": pl.Series([1, 2, 6], dtype=pl.Int128)})
    assert lk.fit(data, "y", "poisson").params["mean"] == pytest.approx(3)


# The clocks go back in the night to the 27th, so two of these rows show 02:00.
HOURS = pd.DataFrame(
    {
        "t": pd.date_range("2024-10-26", periods=48, freq="h", tz="Europe/Berlin"),
        "y": np.arange(48) + np.tile([0.01, -0.01, -0.01, 0.01], 12),
    }
)


@pytest.mark.parametrize("form", ["pandas", "polars", "objects", "text", "csv", "parquet", "columns"])
def test_zoned_times_are_instants(form, tmp_path):
    HOURS.to_csv(tmp_path / "csv", index=False)
    HOURS.to_parquet(tmp_path / "parquet")
    data = {
        "pandas": HOURS,
        "polars": pl.from_pandas(HOURS),
        "objects": {"t": list(HOURS.t), "y": HOURS.y},
        "text": HOURS.assign(t=HOURS.t.astype(str)),
        "columns": dict(lk.read(tmp_path / "parquet")),
    }.get(form, tmp_path / form)
    fit = lk.fit(data, "y ~ days(t)")
    assert fit.params["days(t)"] == pytest.approx(24, rel=1e-9)
    fit.save(tmp_path / "fit.json")
    for zone in ("UTC", "Asia/Kolkata"):
        new = {"t": HOURS.t[[0, 47]].dt.tz_convert(zone)}
        assert lk.load(tmp_path / "fit.json").mean(new).value == pytest.approx([0, 47], abs=1e-6)
    assert len(design(data, "C(t)")[0]) == 48


def test_times_with_a_zone_and_without_are_not_mixed():
    clocks = HOURS.assign(t=HOURS.t.dt.tz_localize(None))
    for fitted, new in ((HOURS, clocks), (clocks, HOURS)):
        with pytest.raises(lk.LikelyError, match="one clock"):
            lk.fit(fitted, "y ~ days(t)").mean(new)
    with pytest.raises(lk.LikelyError, match="one clock"):
        lk.fit({"y": [1, 2], "t": [HOURS.t[0], clocks.t[1]]}, "y ~ days(t)")


@pytest.mark.parametrize(
    ("states", "choices"),
    [("SFFS", {"'F'", "'S'"}), ([2, 1, 1, 2], {"1", "2"}), ([0, 1, 2, 1], {"0", "1", "2"})],
)
def test_the_hint_for_an_event_offers_every_value(states, choices):
    with pytest.raises(lk.LikelyError) as caught:
        lk.fit({"t": [5.0, 3, 4, 8], "state": list(states)}, "surv(t, state)", "weibull")
    assert set(re.findall(r"state == (.*?)\)", str(caught.value))) == choices


def test_success_is_not_taken_for_the_event_of_a_life_test():
    with pytest.raises(lk.LikelyError, match=r"== 'failure'.*== 'success'"):
        lk.fit({"t": [5.0, 3, 4], "e": ["failure", "success", "failure"]}, "surv(t, e)", "weibull")


@pytest.mark.parametrize("name", ["crossed", "spline", "clock", "weighted", "logical"])
def test_a_saved_fit_predicts_by_the_terms_that_it_was_fitted_with(name):
    """The files are of format 1, from version 0.1.0, which also gave the answers."""
    folder = Path(__file__).parent / "saved"
    times = pd.DatetimeIndex(["2024-01-10 06:00", "2024-07-10 06:00"], tz="Europe/Berlin")
    new = {"x": [1.5, 4.0], "z": [1.1, 1.9], "k": [1, 2], "t": times}
    fit, expected = lk.load(folder / f"{name}.json"), json.loads((folder / "answers.json").read_text())[name]
    assert_allclose(fit.predict(new).mean(), expected, rtol=1e-10)
