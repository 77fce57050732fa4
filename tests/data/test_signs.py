"""`strip` gives the numbers of the same file without its currency signs and units."""

import io

import numpy as np
import pandas as pd
import pytest

import likely as lk


def read(text, **options):
    return lk.read(io.BytesIO(text.encode()), **options)


@pytest.mark.parametrize(
    ("cells", "strip", "numbers"),
    [
        (
            ['"$1,200.50"', "-$3", "$-4", "$ 5", "($6.25)", "7", "NA"],
            "$",
            [1200.5, -3, -4, 5, -6.25, 7, np.nan],
        ),
        (["1.5 kg", "2kg", "-1e2 kg"], ["g", "kg"], [1.5, 2, -100]),
        (["12%", "0.5 %"], "%", [12, 0.5]),
        (["3 m2", "40 m2"], "m2", [3, 40]),
        (["US$5", "US$6"], ["$", "US$"], [5, 6]),
    ],
)
def test_a_sign_is_taken_off(cells, strip, numbers):
    table = read("name,amount\n" + "".join(f"$ kg,{cell}\n" for cell in cells), strip=strip)
    np.testing.assert_array_equal(table["amount"], numbers)
    assert set(table["name"]) == {"$ kg"}


def test_the_layout_is_that_of_the_bare_file():
    text = "Prices of 2024;\n\nitem;price\na;1.200,50 €\nb;3,25 €\nc;10 €\nTotal;1.213,75 €\n"
    with pytest.warns(lk.FitWarning, match="Total"):
        assert read(text, strip="€")["price"].tolist() == [1200.5, 3.25, 10]
    assert read("price\n$1,200.50\n$3,400.00\n", strip="$")["price"].tolist() == [1200.5, 3400]
    assert read("$1.5\n$2\n$4\n", strip="$")["y"].tolist() == [1.5, 2, 4]


@pytest.mark.parametrize("suffix", ["xlsx", "parquet"])
def test_other_kinds_of_file(tmp_path, suffix):
    frame, path = (
        pd.DataFrame({"id": ["a", "b", "c"], "w": ["1.5 kg", None, "3 kg"]}),
        tmp_path / f"a.{suffix}",
    )
    (frame.to_excel if suffix == "xlsx" else frame.to_parquet)(path, index=False)
    np.testing.assert_array_equal(lk.read(path, strip="kg")["w"], [1.5, np.nan, 3])


def test_what_would_be_misread_is_refused():
    with pytest.raises(lk.LikelyError, match="different units"):
        read("a,w\n1,2 kg\n2,500 g\n", strip=["kg", "g"])["w"]
    with pytest.raises(lk.LikelyError, match="'500 g' in row 3"):
        lk.fit(read("a,w\n1,2 kg\n2,3 kg\n3,500 g\n", strip="kg"), "w")
    for sign in ("", "0", ".", ",", "-", "5x"):
        with pytest.raises(lk.LikelyError, match="`strip`"):
            read("w\n1\n", strip=sign)


@pytest.mark.parametrize(("cell", "sign"), [("${}.50", "\\$"), ("{} kg", "kg"), ("{}%", "%")])
def test_a_refusal_names_the_option(cell, sign):
    with pytest.raises(lk.LikelyError, match=f'strip="{sign}"'):
        lk.fit(read("a,w\n" + "".join(f"{i},{cell.format(i)}\n" for i in range(5))), "w")
