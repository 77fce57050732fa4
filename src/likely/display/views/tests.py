"""Likelihood ratio tests, choices made by them, and tests of fit."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np

from likely.display import wording
from likely.display.document import Column, Document, Excerpt, Grid
from likely.display.numbers import decimals, degrees_of_freedom, exact, number, p_clause, percent, pvalue
from likely.display.views import ROWS, Panel, View
from likely.errors import listed
from likely.inference.joint_tests import JointlyTested
from likely.selection.choice import Chosen
from likely.selection.goodness import Goodness
from likely.selection.ratio import Tested
from likely.selection.terms import Dropped

_TEST = "names logliks ks statistic df pvalue method reference alpha critical rejected mc_error notes"
_FIT_TESTS = {
    "anderson_darling": "Anderson-Darling",
    "kolmogorov_smirnov": "Kolmogorov-Smirnov",
    "chi_square": "chi-square",
}


def status_column(statuses: Iterable[str]) -> Column:
    return Column.of_text("", ("" if status == "converged" else status for status in statuses))


def _test_columns(statistics: Any, dfs: Any, pvalues: Any, kind: str = "") -> list[Column]:
    return [
        Column.of_numbers("F" if kind == "F" else "statistic", map(decimals, statistics)),
        Column.of_numbers("df", map(exact, dfs)),
        Column.of_numbers("p", map(pvalue, pvalues)),
    ]


def _rows_of(tests: Any) -> dict[str, list[object]]:
    measures = ("statistic", "df", "pvalue", "critical", "rejected", "method")
    pairs = {role: [test.names[i] for test in tests] for i, role in enumerate(("simple", "complex"))}
    return pairs | {name: [getattr(test, name) for test in tests] for name in measures}


class TestView(View[Tested]):
    def document(self, *, rows: int | None = ROWS) -> Document:
        test, (simple, larger) = self.record, self.record.names
        level = f"at the {percent(test.alpha)} level ({p_clause(test.pvalue)})"
        scores = {
            "statistic": decimals(test.statistic),
            "df": exact(test.df),
            "p": pvalue(test.pvalue),
            "Monte Carlo error": "" if test.mc_error is None else number(test.mc_error, 2),
            f"critical value at {percent(test.alpha)}": decimals(test.critical),
        }
        columns = [
            Column.of_text("model", test.names),
            Column.of_numbers("k", map(exact, test.ks)),
            Column.of_numbers("log-likelihood", map(decimals, test.logliks)),
        ]
        return Document(
            "Likelihood ratio test",
            f"`{simple}` is rejected in favour of `{larger}` {level}."
            if test.rejected
            else f"`{simple}` is not rejected {level}: the data do not show that `{larger}` is needed.",
            facts=[("Reference", test.reference)],
            tables=[Grid(columns)],
            scores=[(label, text) for label, text in scores.items() if text],
            notes=test.notes,
        )

    def columns(self) -> Mapping[str, object]:
        return _rows_of([self.record])

    def attributes(self) -> Mapping[str, object]:
        return self.named(_TEST)

    def plots(self) -> Mapping[str, Callable[..., None]]:
        from likely.display.plots import selection

        return {"statistic": partial(selection.statistic, self.record)}

    def panels(self) -> list[Panel]:
        return [Panel("statistic", "The statistic, beside what the simple model would give by chance.")]

    def call(self) -> str:
        return f"lk.lrt(simple, complex, method={self.record.method!r}, alpha={self.record.alpha})"


class ChoiceView(View[Chosen]):
    def document(self, *, rows: int | None = ROWS) -> Document:
        choice = self.record
        shown = Excerpt.of(len(choice.steps), rows, tail=5)
        steps = _rows_of(shown(choice.steps))
        columns = [
            Column.of_text("simple", steps["simple"]),
            Column.of_text("complex", steps["complex"]),
            *_test_columns(steps["statistic"], steps["df"], steps["pvalue"]),
            Column.of_text(
                "simple is", ("rejected" if rejected else "kept" for rejected in steps["rejected"])
            ),
        ]
        notes = [
            f"`{step.names[0]}` against `{step.names[1]}`: {note}"
            for step in choice.steps
            for note in step.notes
        ]
        return Document(
            "Choice by likelihood ratio tests",
            f"Tests at the {percent(choice.alpha)} level choose `{choice.best}`.",
            tables=[Grid(columns, shown)],
            doubts=wording.left_out(choice.left_out),
            notes=[*choice.notes, *notes],
        )

    def columns(self) -> Mapping[str, object]:
        return _rows_of(self.record.steps)

    def attributes(self) -> Mapping[str, object]:
        steps = [TestView(step).attributes() for step in self.record.steps]
        return self.named("best alpha left_out notes") | {"steps": steps}

    def plots(self) -> Mapping[str, Callable[..., None]]:
        from likely.display.plots import selection

        names = [f"{step.names[0]} against {step.names[1]}" for step in self.record.steps]
        return {"pvalues": partial(selection.pvalues, names, self.columns()["pvalue"], self.record.alpha)}

    def call(self) -> str:
        return f"lk.choose(fits, alpha={self.record.alpha})"


class TermTestsView(View[Dropped]):
    index = ("term",)

    def document(self, *, rows: int | None = ROWS) -> Document:
        tests = self.record
        shown = Excerpt.of(len(tests.terms), rows)
        cut = {name: shown(values) for name, values in tests.columns.items()}
        columns = [Column.of_text("without" if tests.refitted else "term", shown(tests.terms))]
        if tests.refitted:
            columns.append(Column.of_numbers("log-likelihood", map(decimals, cut["loglik"])))
            columns.append(Column.of_numbers("change in AIC", map(decimals, cut["delta_aic"])))
        *measures, pvalues = _test_columns(cut["statistic"], cut["df"], cut["pvalue"], tests.kind)
        if "f" in cut and tests.kind != "F":
            measures.insert(1, Column.of_numbers("F", map(decimals, cut["f"])))
        if "f" in cut:
            measures.append(Column.of_numbers("residual df", map(degrees_of_freedom, cut["residual_df"])))
        needed = [term for term, p in tests.pvalue.items() if p <= 0.05]
        subject = f"Dropping {listed(needed).replace('` and `', '` or `')}" if needed else "No term's removal"
        return Document(
            f"Term by term tests of {tests.description}",
            f"{subject} makes the fit worse at the 5% level.",
            facts=[("Test", "F" if "f" in cut else f"{tests.kind}, against {tests.reference}")],
            tables=[Grid([*columns, *measures, pvalues, status_column(cut["status"])], shown)],
            notes=tests.notes,
        )

    def columns(self) -> Mapping[str, object]:
        return {"term": list(self.record.terms), **self.record.columns}

    def attributes(self) -> Mapping[str, object]:
        tests = self.record
        by_term = {name: dict(zip(tests.terms, values)) for name, values in tests.columns.items()}
        return self.named("description terms method kind reference notes") | by_term

    def plots(self) -> Mapping[str, Callable[..., None]]:
        from likely.display.plots import selection

        return {"pvalues": partial(selection.pvalues, self.record.terms, self.record.columns["pvalue"], 0.05)}

    def call(self) -> str:
        return "fit.anova()" if self.record.margins else "fit.drop1()"


class JointTestView(View[JointlyTested]):
    def document(self, *, rows: int | None = ROWS) -> Document:
        test = self.record
        verdict = "reject" if test.pvalue <= 0.05 else "do not reject"
        return Document(
            f"Test of {' and '.join(test.hypotheses)}, in the {wording.model_title(test.result)}",
            ""
            if math.isnan(test.pvalue)
            else f"The data {verdict} this at the 5% level ({p_clause(test.pvalue)}).",
            facts=[
                ("Test", test.reference if test.kind == "F" else f"{test.kind}, against {test.reference}")
            ],
            tables=[Grid(_test_columns([test.statistic], [test.df], [test.pvalue], test.kind))],
            doubts=wording.fit_doubts(test.result),
            notes=test.notes,
        )

    def columns(self) -> Mapping[str, object]:
        measures = {name: [value] for name, value in self.named("statistic df pvalue").items()}
        return {"hypothesis": ["; ".join(self.record.hypotheses)]} | measures

    def attributes(self) -> Mapping[str, object]:
        return self.named("hypotheses kind statistic df pvalue reference notes")

    def plots(self) -> Mapping[str, Callable[..., None]]:
        from likely.display.plots import selection

        return {
            "pvalues": partial(
                selection.pvalues, ["; ".join(self.record.hypotheses)], [self.record.pvalue], 0.05
            )
        }

    def call(self) -> str:
        return f"fit.test({', '.join(map(repr, self.record.hypotheses))})"


def fit_verdict(found: Goodness, subject: str) -> str:
    evidence = (
        f"Anderson-Darling {p_clause(found.pvalue['anderson_darling'])}, from {found.reps:,} simulations"
    )
    if found.adequate:
        return f"There is no clear sign that {subject} misfits ({evidence})."
    return f"The data differ from {subject} by more than chance allows ({evidence})."


class GoodnessOfFitView(View[Goodness]):
    index = ("test",)

    def document(self, *, rows: int | None = ROWS) -> Document:
        found = self.record
        columns = [
            Column.of_text("test", map(_FIT_TESTS.get, found.statistic)),
            Column.of_numbers("statistic", map(number, found.statistic.values())),
            Column.of_numbers(
                "p", (decimals(p, 4 if found.reps > 1000 else 3) for p in found.pvalue.values())
            ),
        ]
        return Document(
            f"Goodness of fit of {found.description}",
            fit_verdict(found, "the model"),
            facts=[("Tested", f"{found.rows:,} observations, in {found.bins} bins for the chi-square test")],
            tables=[Grid(columns)],
            notes=found.notes,
        )

    def columns(self) -> Mapping[str, object]:
        measures = {
            name: np.array(list(values.values())) for name, values in self.named("statistic pvalue").items()
        }
        return {"test": list(self.record.statistic)} | measures

    def attributes(self) -> Mapping[str, object]:
        return self.named("description statistic pvalue adequate reps rows bins notes")

    def plots(self) -> Mapping[str, Callable[..., None]]:
        from likely.display.plots import selection

        return {"pp": partial(selection.probabilities, self.record)}

    def panels(self) -> list[Panel]:
        return [Panel("pp", "If the model is right, the curve follows the diagonal.")]

    def call(self) -> str:
        return "fit.gof(rng=seed)"
