"""Parquet files and folders give the fit of their rows in memory, whether they are read whole or streamed."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import quiet_fit, values

import likely as lk
from likely.tables import parts
from likely.tables.files import parquet

rng = np.random.default_rng(0)
TABLE = pd.DataFrame(rng.normal(size=(60, 2)), columns=["y", "x"])


@pytest.fixture(params=["whole", "streamed"])
def _either_way(request, monkeypatch):
    if request.param == "streamed":
        monkeypatch.setattr(parts, "STREAM_FROM_CELLS", 0)


either_way = pytest.mark.usefixtures("_either_way")


def write(folder, *columns):
    for i, column in enumerate(columns):
        y = np.sin(np.arange(len(column)) + 10.0 * i)
        pq.write_table(pa.table({"y": y, "c": column}), folder / f"part.{i}.parquet")
    return np.concatenate([np.sin(np.arange(len(column)) + 10.0 * i) for i, column in enumerate(columns)])


def assert_same(found, expected):
    assert list(found.params) == list(expected.params)
    assert values(found.params) == pytest.approx(values(expected.params), rel=1e-7)


@pytest.mark.parametrize(
    "name", ["part.{}.parquet", "{}.parquet", "day={}/a.parquet", "p-{}-c000.snappy.parquet"]
)
def test_parts_are_read_in_the_order_of_their_numbers(name, tmp_path):
    for i in range(12):
        (tmp_path / name.format(i)).parent.mkdir(exist_ok=True)
        pd.DataFrame({"y": [2 * i, 2 * i + 1]}).to_parquet(tmp_path / name.format(i))
    (tmp_path / "_SUCCESS").touch()
    assert lk.read(tmp_path)["y"].tolist() == list(range(24))


def test_parts_that_polars_numbers_in_hexadecimal_keep_their_order(tmp_path):
    for i in range(30):
        pd.DataFrame({"y": [i]}).to_parquet(tmp_path / f"{i:08x}.parquet")
    assert lk.read(tmp_path)["y"].tolist() == list(range(30))


@either_way
@pytest.mark.parametrize(
    "index",
    [
        np.arange(60) ** 2,
        pd.Index(np.arange(60) ** 2, name="id"),
        pd.MultiIndex.from_product([["a", "b"], range(30)]),
    ],
    ids=["plain", "named", "levels"],
)
def test_a_stored_index_is_no_predictor(index, tmp_path):
    table = TABLE.set_axis(index)
    table.to_parquet(tmp_path / "a.parquet")
    expected = lk.fit(table, "y ~ .")
    for data in (tmp_path / "a.parquet", tmp_path, pa.Table.from_pandas(table)):
        assert_same(lk.fit(data, "y ~ ."), expected)
        assert_same(lk.fit(data, family="multivariate_normal"), lk.fit(table, family="multivariate_normal"))


@either_way
def test_a_stored_index_can_be_named_and_leaves_a_sample_a_sample(tmp_path):
    TABLE.set_index("x").to_parquet(tmp_path / "a.parquet")
    assert_same(lk.fit(tmp_path, "y ~ x"), lk.fit(TABLE, "y ~ x"))
    assert_same(lk.fit(tmp_path), lk.fit(TABLE.y))


NOON = datetime.datetime(2024, 1, 5, 12)


@either_way
@pytest.mark.parametrize(
    ("term", "columns"),
    [
        ("c", ([1, 2, 3], [1.5, 4.5])),
        ("c", (np.int8([1, 2, 3]), [1000, 5], np.float32([0.5]))),
        ("c", ([True, False, True], [0, 1])),
        ("c", ([None, None], [1, 2, 4], [7, 3])),
        ("c", (["b", "a"], pa.array(["c", "a", "b"], pa.large_string()))),
        ("c", (pa.array(["b", "a"]).dictionary_encode(), ["c", "a", "b"])),
        ("c", (pa.array([None, None], pa.float64()), ["c", "a", "c"], ["a", "b"])),
        ("days(c)", ([NOON.date(), datetime.date(2024, 1, 9)], [NOON, NOON.replace(day=2)])),
        ("days(c)", [pd.date_range(NOON, periods=2, tz=zone) for zone in ("Asia/Tokyo", "Europe/Berlin")]),
    ],
    ids=lambda value: "",
)
def test_parts_may_differ_in_type(term, columns, tmp_path):
    y = write(tmp_path, *columns)
    whole = [value for column in columns for value in pa.array(column).to_pylist()]
    assert_same(quiet_fit(tmp_path, f"y ~ {term}"), quiet_fit({"y": y, "c": whole}, f"y ~ {term}"))


@either_way
def test_types_that_clash_are_named_and_stop_only_the_models_that_use_them(tmp_path):
    y = write(tmp_path, [1, 2, 3], ["a", "b"])
    assert lk.fit(tmp_path, "y").params["mu"] == pytest.approx(y.mean())
    with pytest.raises(lk.LikelyError, match=r"`c` is int64 in `part.0.parquet`, but string in `part.1"):
        lk.fit(tmp_path, "y ~ c")


@either_way
@pytest.mark.parametrize("writer", ["polars", "pandas"])
@pytest.mark.parametrize(
    ("term", "key"),
    [
        ("key", [9, 10, 2**40]),
        ("key", [0.5, 1.5, -2.0]),
        ("key", [True, False, True]),
        ("key", ["NA", "a/b c", "é=1"]),
        ("key", ["b", "a", None]),
        ("C(key)", ["01", "1", "2"]),
        ("days(key)", [datetime.date(2024, 1, day) for day in (1, 5, 20)]),
    ],
    ids=str,
)
def test_the_keys_of_a_partitioned_folder_are_columns(writer, term, key, tmp_path):
    table = TABLE.assign(key=key * 20)
    if writer == "polars":
        pl.from_pandas(table).write_parquet(tmp_path / "t", partition_by="key")
    else:
        table.to_parquet(tmp_path / "t", partition_cols=["key"])
    assert_same(quiet_fit(tmp_path / "t", f"y ~ x + {term}"), quiet_fit(table, f"y ~ x + {term}"))


def grades(*levels):
    return pa.DictionaryArray.from_arrays(np.arange(12) % len(levels), list(levels), ordered=True)


@either_way
def test_ordered_levels_keep_their_order_when_parts_lack_some(tmp_path):
    columns = grades("mid", "top"), grades("low", "mid")
    y = write(tmp_path, *columns)
    whole = pd.Categorical([*columns[0].to_pylist(), *columns[1].to_pylist()], ["low", "mid", "top"], True)
    expected = lk.fit({"y": y, "c": whole}, "c ~ y", "ordinal")
    assert_same(lk.fit(tmp_path, "c ~ y", "ordinal"), expected)
    assert_same(lk.fit({"y": y, "c": pa.chunked_array(columns)}, "c ~ y", "ordinal"), expected)


@either_way
@pytest.mark.parametrize(
    ("orders", "message"),
    [([("lo", "hi"), ("hi", "lo")], "do not agree"), ([("lo", "mid"), ("hi",)], "no order")],
)
def test_an_order_that_the_parts_do_not_settle_is_not_guessed(orders, message, tmp_path):
    write(tmp_path, *(grades(*order) for order in orders))
    with pytest.raises(lk.LikelyError, match=message):
        lk.fit(tmp_path, "c ~ y", "ordinal")


@either_way
@pytest.mark.parametrize("name", ["a.parquet", ""])
def test_no_file_stays_open(name, tmp_path):
    TABLE.to_parquet(tmp_path / "a.parquet")
    held = lk.fit(tmp_path / name, "y"), lk.read(tmp_path / name)
    assert held[0].params["mu"] == pytest.approx(held[1]["y"].mean())
    assert not [file for file in psutil.Process().open_files() if file.path.startswith(str(tmp_path))]


def test_columns_never_come_from_a_file_that_was_replaced(tmp_path, monkeypatch):
    TABLE.to_parquet(path := tmp_path / "a.parquet")
    small = lk.read(path)
    monkeypatch.setattr(parquet, "_COPIED_BYTES", 0)
    monkeypatch.setattr(parts, "STREAM_FROM_CELLS", 0)
    monkeypatch.setattr(parts, "_KEPT_BYTES", 0)
    large, streamed = lk.read(path), lk.fit(path, "y", "logistic")
    TABLE[:50].to_parquet(path)
    assert small["x"].tolist() == TABLE.x.tolist()
    for later in (lambda: large["x"], lambda: streamed.confint(method="profile")):
        with pytest.raises(lk.LikelyError, match="has changed"):
            later()


def test_codes_for_missing_values_apply_to_parquet(tmp_path):
    pd.DataFrame({"y": [1.0, -999], "g": ["?", "a"]}).to_parquet(tmp_path / "a.parquet")
    table = lk.read(tmp_path / "a.parquet", na=[-999, "?"])
    assert (np.isnan(table["y"]).tolist(), table["g"].tolist()) == ([False, True], [None, "a"])
