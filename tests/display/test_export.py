import csv
import io

import numpy as np
import pandas as pd
import pytest

import likely as lk
from likely.display import json_values, write_table


def written(table):
    stream = io.StringIO()
    write_table(table, stream)
    return list(csv.reader(io.StringIO(stream.getvalue())))


@pytest.mark.parametrize("kind", [dict, pd.DataFrame])
def test_text_cannot_become_a_formula(kind):
    texts = ["=A1", "+x", "-x", "@x", " =A1", "a;=A1", "\t=A1", "-1.5", 'a,"b"', None]
    safe = ["'=A1", "'+x", "'-x", "'@x", "' =A1", "a;'=A1", "\\t=A1", "-1.5", 'a,"b"', ""]
    numbers = np.r_[-0.1, 1e-300, np.nan, np.inf, np.arange(6) / 3]
    header, *rows = written(kind({"=name": texts, "n": numbers}))
    assert header == ["'=name", "n"] and [row[0] for row in rows] == safe
    np.testing.assert_array_equal([float(row[1] or "nan") for row in rows], numbers)


def test_a_frame_keeps_its_named_index_and_its_types(results, tmp_path):
    frame = results["Study"].to_frame()
    write_table(frame, tmp_path / "study.csv")
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "study.csv", index_col=[0, 1]), frame)
    mixed = {
        "id": pd.array([2**60 + 1, None]),
        "on": np.array(["2020-01-02", "NaT"], "M8[s]"),
        "ok": [True, False],
    }
    assert written(mixed)[1:] == [[str(2**60 + 1), "2020-01-02", "True"], ["", "", "False"]]


def test_a_refused_table_leaves_the_old_file(tmp_path):
    (path := tmp_path / "old.csv").write_text("old")
    with pytest.raises(lk.LikelyError, match="same length"):
        write_table({"a": [1], "b": [1, 2]}, path)
    assert path.read_text() == "old"


def test_json_values_are_strict():
    values = {1: np.array([[np.nan, np.inf], [-np.inf, 2]]), "n": (np.int64(3), np.True_, np.float32(0.5))}
    assert json_values(values) == {"1": [[None, "inf"], ["-inf", 2.0]], "n": [3, True, 0.5]}
