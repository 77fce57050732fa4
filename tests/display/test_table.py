"""Fits side by side."""

import re

import numpy as np
import pytest
import statsmodels.formula.api as smf
from support import quiet_fit

import likely as lk


def cells(markdown):
    rows = [re.split(r"(?<!\\)\|", line)[1:-1] for line in markdown.splitlines() if line.startswith("|")]
    return [[re.sub(r"\\(.)", r"\1", cell.strip()) for cell in row] for row in rows]


def test_the_numbers_are_those_of_least_squares(table):
    formulas = {"one": "z ~ x", "two": "z ~ g + x"}
    found = lk.table(
        {name: lk.fit(table, f) for name, f in formulas.items()},
        ["se", "interval", "p"],
        digits=3,
        stars=True,
    )
    frame, shown = found.to_frame(), cells(found.to_markdown())
    assert list(frame.index) == ["Intercept", "x", "g[T.b]", "g[T.c]", "sigma"]
    for column, (name, formula) in enumerate(formulas.items(), 1):
        peer = smf.ols(formula, table).fit()
        expected = np.c_[peer.params, peer.bse, peer.conf_int(), peer.pvalues]
        own = frame.loc[
            peer.params.index, [name, *(f"{name} {part}" for part in ("se", "low", "high", "pvalue"))]
        ]
        np.testing.assert_allclose(own, expected, rtol=1e-6)
        value, se, low, high, _ = own.loc["x"]
        assert [row[column] for row in shown[6:10]] == [
            f"{value:.3f}***", f"({se:.3f})", f"[{low:.3f}, {high:.3f}]", "p < 0.0001",
        ]  # fmt: skip
        assert {row[0]: row[column] for row in shown}["log-likelihood"] == f"{peer.llf:.2f}"
    assert np.isnan(frame.loc["g[T.b]", "one"]) and "same data" not in str(found)


def test_it_says_what_tells_the_fits_apart(table, tmp_path):
    lk.fit(table, "k ~ x", "poisson").save(tmp_path / "fit.json")
    fits = [
        lk.load(tmp_path / "fit.json"),
        lk.fit(table, "k ~ x", "quasi_poisson"),
        lk.fit(table, "k ~ x", "poisson").robust("site"),
    ]
    lines = {row[0]: row[1:] for row in cells(lk.table(fits).to_markdown())}
    assert lines["errors"] == ["", "", "CR2 by site"] and lines["AIC"][1] == "" and "response" not in lines
    assert "same data" not in str(lk.table(fits)) and "same data" in str(
        lk.table([*fits, lk.fit(table, "z")])
    )
    assert cells(lk.table(lk.fit_groups(table, "z ~ x", by="g")).to_markdown())[0] == ["", "a", "b", "c"]


def test_what_is_not_estimated_shows_no_number():
    data = {"x": [1, 2, 3, 4], "twice": [2, 4, 6, 8], "y": [0, 0, 1, 1], "same": [1, 1, 1, 1]}
    fits = [
        quiet_fit(data, "y ~ x", "bernoulli"),
        quiet_fit(data, "y ~ x + twice"),
        quiet_fit(data, "same"),
        lk.fit(data, "y ~ x", fixed={"x": 1}),
    ]
    lines = {row[0]: row[1:] for row in cells(lk.table(fits).to_markdown())}
    assert lines["x"] == ["inf", "not determined", "", "1 (fixed)"]
    assert lines["status"] == ["separated", "unidentified", "unbounded", "converged"]
    assert r"x & $\infty$ & not determined &  & 1 (fixed) \\" in lk.table(fits).to_latex()


def test_parameters_are_chosen_and_labelled(table):
    fit = lk.fit(table.assign(x=table.x * 1e9), "z ~ x + g")
    found = lk.table(fit, [], parameters={"g[T.c]": "Group C", "x": "Dose"})
    assert [row[0] for row in cells(found.to_markdown())[2:5]] == ["Group C", "Dose", "family"]
    assert re.search(r"Dose & \$\d\.\d+\\times10\^\{-(9|10)\}\$", found.to_latex())
    for wrong, words in [
        (lambda: lk.table(fit, parameters=["dose"]), "`dose`"),
        (lambda: lk.table(fit, "ci"), "`ci`"),
        (lambda: lk.table({1: fit, "1": fit}), "Two fits"),
        (lambda: lk.table([]), "no fit"),
        (lambda: lk.table([fit.drop1()]), "not a fit"),
        (lambda: found.to_latex(label="a}b"), "`label`"),
    ]:
        with pytest.raises(lk.LikelyError, match=words):
            wrong()


def test_users_text_stays_text(table):
    name = r"[a]_b|\input{x}$5%&#~^<b>*c*--`d` www.e.org"
    found = lk.table({name: lk.fit(table, "z ~ x")}, parameters={"x": name + "\n"})
    assert cells(found.to_markdown())[0] == ["", name] and cells(found.to_markdown())[2][0] == name + r"\n"
    assert r"\[a\]\_b\|\\input\{x\}\$5%\&\#\~\^\<b\>\*c\*--\`d\` www\.e.org" in found.to_markdown()
    in_latex = (
        r"{[}a{]}\_b\textbar{}\textbackslash{}input\{x\}\$5\%\&\#\textasciitilde{}\textasciicircum{}"
        r"\textless{}b\textgreater{}{*}c{*}-{}-\textasciigrave{}d\textasciigrave{} www.e.org"
    )
    assert found.to_latex(caption=name).count(in_latex) == 3
    assert "&lt;b&gt;*c*" in found.to_html()
