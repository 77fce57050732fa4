"""Samples and tables from every library, missing values, responses and new rows."""

import datetime
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from likely.errors import FitWarning, LikelyError
from likely.formula.design_spec import DesignSpec
from likely.formula.frames import dense, describe_row, grouping, take
from likely.formula.preparation import prepare
from likely.formula.sides import parse_formula
from likely.tables.sources import as_table

NAN = np.nan
COLUMNS = {
    "y": [1.5, 2.5, None, 4.5, 5.5, 6.5, 7.5, 8.5],
    "k": [3, None, 1, 2, 3, 2, 3, 2],
    "g": ["b", "a", "z", None, "a", "b", "a", "b"],
    "flag": [True, False, True, True, None, False, True, False],
}


def frame_of(data, formula=None, **options):
    return prepare(data, formula, main="mu", **options)[0]


def in_pieces():
    table = pa.table(COLUMNS)
    return pa.concat_tables([table.slice(0, 3), table.slice(3)])


@pytest.mark.parametrize(
    "make",
    [
        lambda: COLUMNS,
        lambda: [dict(zip(COLUMNS, row)) for row in zip(*COLUMNS.values())],
        lambda: pd.DataFrame(COLUMNS, dtype=object, index=[0] * 8),
        lambda: pd.DataFrame(COLUMNS).convert_dtypes(),
        lambda: pd.DataFrame(COLUMNS).convert_dtypes(dtype_backend="pyarrow"),
        lambda: pl.DataFrame(COLUMNS),
        lambda: pl.LazyFrame(COLUMNS).with_columns(pl.col("g").cast(pl.Categorical)),
        lambda: pa.table(COLUMNS),
        lambda: pa.table({name: values[:3] + values for name, values in COLUMNS.items()}).slice(3),
        in_pieces,
    ],
)
def test_every_library_gives_the_same_frame(make):
    with pytest.warns(FitWarning, match="Dropped 4 of 8 rows .* first in row 2"):
        frame = frame_of(make(), "y ~ C(k) + g + flag")
    assert frame.designs["mu"].names == ("Intercept", "C(k)[T.3]", "g[T.b]", "flag")
    assert_array_equal(
        dense(frame.designs["mu"], 4), [[1, 1, 1, 1], [1, 0, 1, 0], [1, 1, 0, 1], [1, 0, 1, 0]]
    )
    assert_array_equal(frame.response.values, [1.5, 6.5, 7.5, 8.5])
    assert (frame.n_missing, describe_row(frame, 1)) == (4, "row 6")
    assert describe_row(take(frame, [3, 0]), 0) == "row 8"


@pytest.mark.parametrize(
    "sample",
    [
        [1, 2, 3],
        (1.0, 2, 3),
        range(1, 4),
        np.float32([1, 2, 3]),
        np.array([[1], [2], [3]]),
        np.array([1, 2, 3], dtype=">f8"),
        pd.Series([1, 2, 3]),
        pd.Index([1, 2, 3]),
        pl.Series([1, 2, 3]),
        pa.array([1, 2, 3]),
        pa.chunked_array([[1.0], [2.0, 3.0]]),
    ],
)
def test_samples(sample):
    table = as_table(sample)
    assert table.is_sample and table.names == ("y",) and as_table(table) is table
    values = frame_of(table).response.values
    assert values.dtype == np.float64 and values.tolist() == [1, 2, 3]


def test_masked_values_are_missing_and_the_callers_array_is_left_alone():
    sample = np.ma.array([1.0, 99.0, 3.0], mask=[0, 1, 0])
    with pytest.warns(FitWarning):
        assert frame_of(sample).response.values.tolist() == [1, 3]
    assert sample.data.tolist() == [1, 99, 3] and sample.data.flags.writeable


def test_structured_arrays_and_named_series():
    assert as_table(np.zeros(2, dtype=[("a", float), ("b", "U1")])).names == ("a", "b")
    assert frame_of(pd.Series([1.0], name="rain (mm)")).response.name == "rain (mm)"
    assert parse_formula("log(y) ~ I(~(x > 1))") == ("log(y)", "I(~(x > 1))")


@pytest.mark.parametrize(
    "column",
    [
        pd.Categorical(["hi", "lo", "hi"], categories=["lo", "unused", "hi"], ordered=True),
        pl.Series(["hi", "lo", "hi"], dtype=pl.Enum(["lo", "unused", "hi"])),
        pa.DictionaryArray.from_arrays([2, 0, 2], ["lo", "unused", "hi"], ordered=True),
    ],
)
def test_categories_keep_their_order_and_lose_unused_levels(column):
    frame = frame_of({"g": column}, "g ~ g", response="ordered")
    assert frame.response.levels == ("lo", "hi") and frame.response.values.tolist() == [1, 0, 1]
    assert frame.designs["mu"].names == ("Intercept", "g[T.hi]")


def test_long_identifiers_stay_distinct():
    frame = frame_of({"y": [1, 2], "id": [2**60, 2**60 + 1]}, "y ~ (1 | id)")
    assert frame.random["id"].tolist() == [0, 1]


def test_weights_of_zero_are_not_missing_and_empty_groups_are_kept():
    table = {"y": [1, NAN, 3, NAN, 5], "g": list("abcde"), "w": [1, 0, 0, 2, 0.5]}
    with pytest.warns(FitWarning, match="Dropped 1 of 5"):
        frame = frame_of(table, "y ~ g", weights="w", weighting="frequency", groupings=["g"])
    assert frame.weights.tolist() == [1, 0.5] and frame.designs["mu"].names == ("Intercept", "g[T.e]")
    assert frame.groupings["g"].levels == ("a", "d", "e") and frame.groupings["g"].codes.tolist() == [0, 2]
    assert grouping(table, [9, None, 1, None, 4], frame).codes.tolist() == [1, 0]
    with pytest.raises(LikelyError, match="missing value, first in row 5"):
        grouping(table, [9, 1, 1, 1, None], frame)


def test_transforms_learn_from_the_kept_rows():
    with pytest.warns(FitWarning):
        frame = frame_of({"y": [1, 2, 3, None], "x": [1, 2, 3, 100]}, "y ~ scale(x)")
    assert frame.designs["mu"].blocks[0].tolist() == [-1, 0, 1]


@pytest.mark.parametrize(
    ("values", "expected", "levels"),
    [
        (["Yes", "no", "YES "], [1, 0, 1], ("no", "YES ")),
        (["yes", "yes"], [1, 1], ("no", "yes")),
        (["FALSE", "FALSE"], [0, 0], ("FALSE", "true")),
        (["dead", "alive"], [1, 0], ("alive", "dead")),
        (pd.Categorical(["dead", "alive"], categories=["dead", "alive"]), [0, 1], ("dead", "alive")),
        (pd.Categorical(["yes", "no"], categories=["yes", "no"]), [1, 0], ("no", "yes")),
        ([True, False], [1, 0], None),
        ([0, 7], [0, 7], None),
    ],
)
def test_binary_responses(values, expected, levels):
    frame, record = prepare({"y": values}, "y", main="p", response="binary")
    assert (frame.response.values.tolist(), frame.response.levels) == (expected, levels)
    assert levels is None or f"`{levels[1]}` counts as success" in frame.notes[0]
    assert record.replay({"y": values[:1]}, response=True).response.values.tolist() == expected[:1]


def test_category_and_vector_responses():
    response = frame_of([3.0, 1.0, 3.0], response="category").response
    assert response.values.tolist() == [1, 0, 1] and repr(response.levels) == "(1, 3)"
    assert frame_of([[1, 2], [3, 4]], response="vector").response.values.tolist() == [[1, 2], [3, 4]]
    response = frame_of({"a": [1], "b": [2], "c": [3]}, "c + a", response="vector").response
    assert response.values.tolist() == [[3, 1]] and response.components == ("c", "a")


@pytest.mark.parametrize(
    ("event", "text"),
    [([1, 0], "e"), ([True, False], "e"), (["Yes", "no"], "e"), ([2, 1], "e == 2"), (["d", "a"], "e != 'a'")],
)
def test_survival_times(event, text):
    response = frame_of({"t": [5, 8], "e": event}, f"surv(t, {text})").response
    assert_array_equal([response.values, response.lower], [[5, NAN], [NAN, 8]])
    assert response.upper is None and not response.lower_included


def test_intervals():
    table = {"lo": [1, None, 2, 3, None, -np.inf], "hi": [1, 4, np.inf, 5, None, 6]}
    with pytest.warns(FitWarning, match="Dropped 1 of 6"):
        response = frame_of(table, "interval(lo, hi)").response
    assert_array_equal(response.values, [1, NAN, NAN, NAN, NAN])
    assert_array_equal([response.lower, response.upper], [[NAN, NAN, 2, 3, NAN], [NAN, 4, NAN, 5, 6]])
    logs = frame_of({"lo": [0, 1], "hi": [1, None]}, "interval(log(lo), log(hi))").response
    assert_array_equal([logs.lower, logs.upper], [[NAN, 0], [0, NAN]])


DAYS = [datetime.date(1970, 1, 3), datetime.date(1970, 1, 31)]


@pytest.mark.parametrize(
    "dates",
    [
        DAYS,
        pd.to_datetime(DAYS),
        pd.Series(pd.to_datetime(DAYS)).dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
        pl.Series(DAYS),
        ["03/01/1970", "31/01/1970"],
        ["Jan 3, 1970", "Jan 31, 1970"],
    ],
)
def test_dates_need_a_unit(dates):
    table = {"y": [1, 2], "d": dates}
    assert frame_of(table, "y ~ days(d)").designs["mu"].blocks[0].tolist() == [2, 30]
    assert len(frame_of(table, "y ~ C(d)").designs["mu"].names) == 2
    with pytest.raises(LikelyError, match=r"days\(d\)"):
        frame_of(table, "y ~ d")


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([1.2, "<0.5", 3.4], "'<0.5' in row 2"),
        (["<0.5", "<0.5", "<0.1", "0.7"], "'<0.5' in row 1"),
        (["1", "2", "two"], "'two' in row 3"),
        (["1,5", "2,5", "3"], "'1,5' in row 1"),
        (["1.5", "2.5", "3"], "numbers as text"),
        (["12%", "13%"], "'12%'"),
        ([f"{i} kg" for i in range(20)], "'0 kg'"),
        (["North", "north ", "South"], "two ways"),
    ],
)
def test_doubtful_text_is_a_factor_only_on_request(values, message):
    table = {"y": np.zeros(len(values)), "x": values}
    with pytest.raises(LikelyError, match=message):
        frame_of(table, "y ~ x")
    assert len(frame_of(table, "y ~ C(x)").designs["mu"].names) == len(set(values))


@pytest.mark.parametrize(
    ("data", "formula", "options", "message"),
    [
        ([], None, {}, "empty"),
        ({"y": [], "g": []}, "y ~ g", {}, "empty"),
        ([None, NAN], None, {}, "every row has a missing value in `y`"),
        ([1, np.inf], None, {}, "1 infinite value, first in row 2"),
        ([1, NAN], None, {"missing": "raise"}, "missing value, first in row 2"),
        ([1.0], None, {"missing": "omit"}, "`drop` and `raise`"),
        ([1, "x"], None, {}, "'x' in row 2"),
        ([1, 2j], None, {}, "complex"),
        ([[1, 2], [3]], None, {}, "Row 2"),
        ([[1, 2], [3, 4]], None, {}, "2 values in each row"),
        ([1.0], "gamma", {}, "family="),
        ({1, 2}, None, {}, "type set"),
        ({"a": [1], "b": [1]}, None, {}, "which is the response"),
        ({"a": [1], "b": [1, 2]}, "a", {}, "one length"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "a", {}, "2 columns named"),
        ({"y": [1, None, 3], "x": ["1", "?", "3"]}, "y ~ x", {}, r"'\?' in row 2"),
        ([1, 2], None, {"weights": [1, -1]}, "negative value, first in row 2"),
        ([1, 2], None, {"weights": [1, np.inf]}, "infinite"),
        ([1, 2], None, {"weights": [0, 0]}, "every weight is 0"),
        ([1, 2], None, {"weights": [1]}, "2 rows"),
        ([1, 2], None, {"weights": 2}, "one value in each row"),
        (pd.Series([1, 2]), None, {"weights": pd.Series([1, 2], index=[1, 0])}, "another order"),
        (["yes", "no", "no", "yes", "maybe"], None, {"response": "binary"}, "`maybe` first in row 5"),
        (["yes", "unknown"], None, {"response": "binary"}, "two outcomes"),
        (["lo", "hi"], None, {"response": "ordered"}, "no order"),
        ({"t": [1, 2], "e": [1, 2]}, "surv(t, e)", {}, r"surv\(t, e == 2\)"),
        ({"t": [1, 2], "e": ["alive", "dead"]}, "surv(t, e)", {}, "e == 'dead'"),
        ({"a": [1, 5], "b": [2, 4]}, "interval(a, b)", {}, "row 2"),
        ({"a": [1, -5], "b": [2, 4]}, "interval(log(a), b)", {}, "undefined"),
        ({"y": [1], "d": ["01/02/2024"]}, "y ~ days(d)", {}, "day or the month"),
        ({"y": [1], "Intercept": [1]}, "y ~ Intercept", {}, "Two columns"),
    ],
)
def test_bad_data_is_refused_with_the_cause(data, formula, options, message):
    with pytest.raises(LikelyError, match=message):
        frame_of(data, formula, **options)


@pytest.fixture
def record():
    table = {"y": range(5), "x": range(1, 6), "g": list("ababa"), "site": [7, 7, 8, 8, 9], "w": [1] * 5}
    return prepare(table, "y ~ g + center(x) + (1 | site)", main="mu", weights="w")[1]


def test_new_rows(record):
    frame = record.replay({"x": [3, 5], "g": "b", "site": [9, 1]})
    assert dense(frame.designs["mu"], 2).tolist() == [[1, 1, 0], [1, 1, 2]]
    assert frame.random["site"].tolist() == [2, -1] and frame.response is None
    assert record.replay({"x": 3, "g": "a"}).random["site"].tolist() == [-1]
    with pytest.raises(LikelyError, match="`c` in row 2"):
        record.replay({"x": 3, "g": ["a", "c"]})
    with pytest.raises(LikelyError, match="`x` has 1 missing value, first in row 2"):
        record.replay({"x": [1, None], "g": "a"})
    with pytest.raises(LikelyError, match="'three'"):
        record.replay({"x": "three", "g": "a"})


def test_a_partition_replays_with_its_response_and_may_be_empty(record):
    part = pd.DataFrame({"y": [1, NAN], "x": 4, "g": "b", "site": 8, "w": 2})
    frame = record.replay(part, response=True)
    assert (frame.response.values.tolist(), frame.weights.tolist(), frame.n_missing) == ([1], [2], 1)
    assert dense(record.replay(part[:0], response=True).designs["mu"], 0).shape == (0, 3)


def test_a_spline_is_not_extended_silently():
    record = prepare({"y": range(9), "x": range(9)}, "y ~ bs(x, df=4)", main="mu")[1]
    with pytest.raises(LikelyError, match="covers 0 to 8, but row 2 has 9"):
        record.replay([1, 9])


def test_a_changed_saved_record_is_refused(record):
    def changed(old, new):
        return json.loads(json.dumps(record.to_json()).replace(old, new))

    with pytest.raises(LikelyError, match="no formula function"):
        DesignSpec.from_json(changed("center(x)", "open(x)"))
    with pytest.raises(LikelyError, match="damaged"):
        DesignSpec.from_json(changed('"states"', '"other"'))
    with pytest.raises(LikelyError, match="damaged"):
        DesignSpec.from_json(changed('["a", "b"]', '["b", "a"]')).replay({"x": 1, "g": "a"})


def test_plain_work_imports_no_heavy_library(tmp_path):
    (tmp_path / "t.csv").write_text("y,x,g\n1,2.5,a\n2,NA,b\n3,1,b\n")
    script = """
import sys
from likely.formula.preparation import prepare
prepare([1.0, 2.0], None, main="m")
prepare({"y": [1, 2], "x": [1, 3], "g": ["a", "b"]}, "y ~ log(x) + g", main="m")
assert not {"pandas", "formulaic", "pyarrow"} & set(sys.modules)
prepare("t.csv", "y ~ x + g", main="m")
assert not {"pandas", "formulaic"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-W", "ignore", "-c", script], check=True, cwd=tmp_path)
