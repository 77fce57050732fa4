"""--where and --strip give what the library gives on the table made by hand."""

import io

import pandas as pd
import pytest

import likely as lk

BREAKS = pd.read_csv(lk.example("warpbreaks"))


@pytest.mark.parametrize(
    ("typed", "query"),
    [
        ("""--where 'wool == "A"'""", "wool == 'A'"),
        ("""--where 'TENSION != "L"' --where 'breaks < 30'""", "tension != 'L' and breaks < 30"),
        ("""--where '~(wool == "A") | (log(breaks) > 3)'""", "wool != 'A' or breaks > 20.1"),
        ("--where '15 < breaks <= 40'", "15 < breaks <= 40"),
    ],
)
def test_a_condition_keeps_its_rows(values, typed, query):
    found = values(f"fit example:warpbreaks 'breaks ~ tension' -f poisson {typed}")
    assert found["params"] == pytest.approx(
        dict(lk.fit(BREAKS.query(query), "breaks ~ tension", "poisson").params)
    )


def test_every_command_takes_it(run, values):
    BREAKS.assign(id=[f"{i:03}" for i in range(54)]).to_parquet("breaks.parquet")
    where, kept = "--where 'breaks > 40'", BREAKS[BREAKS.breaks > 40]
    for line in (
        "rank {} breaks -f gamma,normal",
        "subsets {} 'breaks ~ wool'",
        "compare {} breaks 'breaks ~ wool'",
    ):
        assert values(f"{line.format('breaks.parquet')} {where}")["nobs"] == len(kept)
    run("fit example:warpbreaks 'breaks ~ wool' --save fit.json")
    predicted = pd.read_csv(
        io.StringIO(run(f"predict fit.json breaks.parquet {where}").stdout), dtype={"id": str}
    )
    assert predicted.id.tolist() == [f"{i:03}" for i in kept.index]
    assert values("fit breaks.parquet breaks --na 26")["nobs"] == (BREAKS.breaks != 26).sum()
    assert "goes with a file" in run(f"predict fit.json --at wool=A {where}", 2).stderr


def test_missing_values_signs_and_row_numbers(run, values):
    text = "cost,age\n$5,30\n$7,\n$9.5,41\n$2,10\n-$1,50\n"
    line = "fit - cost --strip '$' --where 'age >= 18'"
    assert values(line, input=text)["params"]["mu"] == pytest.approx(4.5)
    assert "1 row with a missing value in `age`, first in row 2" in run(line, input=text).stderr
    assert "first in row 2" in run(f"{line} --missing raise", 2, text).stderr
    assert "among those that --where keeps" in run(f"{line} -f gamma", 2, text).stderr
    assert "--strip '$'" in run("fit - cost", 2, text).stderr


def test_a_word_in_a_row_that_is_left_out_makes_no_column_text(values):
    text = "x,y\n1,2.5\n2,n.d.\n3,4\n?,5\n4,\n5,7.25\n"
    found = values("""fit - 'y ~ x' --where '(y != "n.d.") & (x != "?")'""", input=text)
    assert found["params"] == pytest.approx(
        dict(lk.fit({"x": [1, 3, 5], "y": [2.5, 4, 7.25]}, "y ~ x").params)
    )


@pytest.mark.parametrize(
    ("condition", "words"),
    [
        ("breaks", "not true or false"),
        ("wool", "not true or false"),
        ("breaks > 100", "none of the 54 rows"),
        ('wool == "C"', "`wool` level `C`"),
        ("wol == 1", "no column `wol`"),
        ('wool = "A"', "Write a condition such as"),
        ("breaks > 1 and breaks < 9", "Write a condition such as"),
        ("breaks > 1 & breaks < 9", "in brackets"),
        ("", "Write a condition such as"),
        ('open("x")', "formula function"),
    ],
)
def test_a_bad_condition_is_refused_in_words(run, condition, words):
    assert words in run(f"fit example:warpbreaks breaks --where '{condition}'", 2).stderr
