"""Models ranked by a criterion, and averages over them."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from likely.diagnostics.estimates import quietly
from likely.display import wording
from likely.display.document import Column, Document, Excerpt, Grid
from likely.display.numbers import decimals, exact, number, percent
from likely.display.views import ROWS, Panel, View
from likely.display.views.fit import FitView
from likely.display.views.tests import GoodnessOfFitView, fit_verdict, status_column
from likely.errors import listed
from likely.estimation.result import Result
from likely.models.regression_model import RegressionModel
from likely.selection.averaging import Averaged
from likely.selection.comparison import Compared

_TITLES = {
    "compare": "Comparison of {} by {}",
    "rank": "Ranking of {} by {}",
    "subsets": "Subsets of terms: {} by {}",
}


def _shares(header: str, shares: Any) -> Column:
    return Column.of_numbers(header, (decimals(share, 3) for share in shares))


class ComparisonView(View[Compared]):
    index = ("model",)

    def document(self, *, rows: int | None = ROWS // 2) -> Document:
        table = self.record
        shown = Excerpt.of(len(table.names), rows)
        cut = {name: shown(values) for name, values in table.columns.items()}
        columns = [
            Column.of_text("model", shown(table.names)),
            Column.of_numbers("k", map(exact, cut["k"])),
            Column.of_numbers("log-likelihood", map(decimals, cut["loglik"])),
            Column.of_numbers(table.label, map(decimals, cut["score"])),
            Column.of_numbers("delta", map(decimals, cut["delta"])),
            _shares("weight", cut["weight"]),
            status_column(cut["status"]),
        ]
        tables = [Grid(columns, shown)]
        if table.kind == "subsets":
            terms = [
                Column.of_text("term", table.importance),
                _shares("importance", table.importance.values()),
            ]
            tables.append(
                Grid(terms, caption="A term's importance is the total weight of the models that have it.")
            )
        conclusion, doubts = self._conclusion(), []
        if (found := quietly(lambda: table.gof)[0]) is not None and found.adequate:
            conclusion += f" {fit_verdict(found, f'`{table.best}`')}"
        elif found is not None:
            doubts.append(f"Even the best does not fit. {fit_verdict(found, f'`{table.best}`')}")
        count = len(table.names)
        noun = ("family", "families") if table.kind == "rank" else ("model", "models")
        return Document(
            _TITLES[table.kind].format(f"{count:,} {noun[count != 1]}", table.label),
            conclusion,
            tables=tables,
            scores=[("nobs", exact(table.nobs))] * bool(np.isfinite(table.nobs))
            + ([("c-hat", number(table.c_hat))] if table.c_hat else []),
            doubts=doubts + wording.left_out(table.left_out) * (table.kind != "rank"),
            notes=[*wording.left_out(table.left_out) * (table.kind == "rank"), *table.notes],
        )

    def _conclusion(self) -> str:
        table, columns = self.record, self.record.columns
        if len(table.names) == 1:
            return f"`{table.best}` is the only model left to compare."
        ratio, rival = columns["evidence_ratio"][1], table.names[1]
        share = "over 99%" if columns["weight"][0] > 0.99 else f"{columns['weight'][0]:.0%}"
        lead = f"`{table.best}` is best, with {share} of the weight"
        if columns["delta"][1] < 2:
            close = int(np.count_nonzero(columns["delta"] < 2))
            competing = listed(table.names[1:close]) if close <= 4 else f"{close - 1:,} others"
            return f"{lead}, but the data hardly tell it from {competing} (within 2 of its {table.label})."
        times = "over 1,000" if ratio > 1000 else number(ratio, 2)
        return f"{lead}: {times} times that of the next, `{rival}`."

    def _best_view(self) -> FitView | None:
        best = quietly(lambda: self.record.fits[self.record.best])[0]
        return FitView(best) if isinstance(best, Result) else None

    def full_document(self, **options: Any) -> Document:
        document, table = self.document(**{"rows": ROWS} | options), self.record
        if (best := self._best_view()) is None:
            return document
        own = best.document() if table.kind == "rank" and table.gof else best.full_document()
        return replace(
            document,
            tables=[*document.tables, replace(own.tables[0], caption=f"The best model: {own.title}")],
            doubts=[*document.doubts, *(f"Of `{table.best}`: {doubt}" for doubt in own.doubts)],
            notes=[
                *document.notes,
                "The weights rank these models against each other, and say nothing of any others. The "
                "best model's intervals do not allow for its having been chosen; `average()` does.",
            ],
        )

    def columns(self) -> Mapping[str, object]:
        table = self.record
        names = {
            table.criterion if name == "score" else name: values for name, values in table.columns.items()
        }
        return {"model": list(table.names)} | names

    def attributes(self) -> Mapping[str, object]:
        table = self.record
        by_model = {
            name: dict(zip(table.names, table.columns[name].tolist())) for name in ("loglik", "k", "status")
        }
        found = quietly(lambda: table.gof)[0]
        return {
            **self.named("kind criterion nobs c_hat best names scores delta weights evidence_ratio"),
            **by_model,
            **self.named("importance left_out notes"),
            "confidence_set": table.confidence_set(),
            "gof": found and GoodnessOfFitView(found).attributes(),
        }

    def plots(self) -> Mapping[str, Callable[..., None]]:
        from likely.display.plots import selection

        kinds = {
            "weights": selection.weights,
            "importance": selection.importance,
            "density": selection.densities,
        }
        return {kind: partial(plot, self.record) for kind, plot in kinds.items()}

    def panels(self) -> list[Panel]:
        table, best = self.record, self._best_view()
        panels = [Panel("weights", "Each model's share of the evidence, among those compared.")]
        if table.kind == "subsets":
            panels.append(Panel("importance", "The total weight of the models that have each term."))
        own = [] if best is None else best.panels()
        if own and own[0].kind == "density" and len(table.names) > 1:
            panels.append(Panel("density", "The leading models over the data."))
            own = own[1:]
        wanted = [*own[:1], *(panel for panel in own[1:] if panel.kind == "qq")]
        return panels + [
            replace(p, caption=f"The best model, `{table.best}`. {p.caption}", view=best) for p in wanted
        ]

    def call(self) -> str:
        table, best = self.record, self._best_view()
        model = best.record.model if best and isinstance(best.record.model, RegressionModel) else None
        settings = [f"criterion={table.criterion!r}", *[f"c_hat={table.c_hat!r}"] * bool(table.c_hat)]
        if model and table.submodels is not None:
            arguments = [
                "data",
                "formula",
                f"family={wording.family_code(model.family)}",
                *settings,
                "**options",
            ]
            return (
                f"{wording.call_text('lk.subsets', arguments)}\n# Terms: {' + '.join(table.submodels.terms)}"
            )
        fits = dict(itertools.islice(table.fits.items(), ROWS))
        others = len(table.fits) > ROWS
        if model and table.kind == "rank":
            # Beside a count family, a continuous one may have a formula and weights of the ranking's making.
            model = next((fit.model for fit in fits.values() if fit.model.family.support.discrete), model)
            families = {name: wording.family_code(fit.model.family) for name, fit in fits.items()}
            weighing = [option for option in wording.fit_options(model) if option.startswith("weights=")]
            arguments = [
                "data",
                repr(model.design_spec.formula),
                _mapping(families, others),
                *settings,
                *weighing,
            ]
            return wording.call_text("lk.rank", arguments)
        calls = {
            name: wording.fit_call(fit) if isinstance(fit, Result) else "groups" for name, fit in fits.items()
        }
        nobs = [f"nobs={table.nobs!r}"] * bool(np.isfinite(table.nobs))
        return wording.call_text("lk.compare", [_mapping(calls, others), *settings, *nobs])


def _mapping(code: Mapping[str, str], others: bool) -> str:
    entries = [*(f"{name!r}: {value}" for name, value in code.items()), *["**others"] * others]
    return "{" + "".join(f"\n{entry}," for entry in entries).replace("\n", "\n    ") + "\n}"


class AverageView(View[Averaged]):
    index = ("parameter",)

    def _ends(self, level: float) -> np.ndarray:
        return (
            np.array(list(self.record.confint(level).values()) if self.record.names else []).reshape(-1, 2).T
        )

    def document(self, *, rows: int | None = ROWS, level: float = 0.95) -> Document:
        average, table = self.record, self.record.comparison
        shown = Excerpt.of(len(average.names), rows, tail=5)
        cut, (low, high) = (
            {name: shown(values) for name, values in average.columns.items()},
            self._ends(level),
        )
        columns = [
            Column.of_text("", shown(average.names)),
            Column.of_measured("estimate", cut["estimate"], cut["se"]),
            Column.of_measured("std. error", cut["se"], cut["se"]),
            Column.of_intervals(f"{percent(level)} interval", shown(low), shown(high), cut["se"]),
            Column.of_measured("conditional", cut["conditional"], cut["conditional_se"]),
            Column.of_measured("its error", cut["conditional_se"], cut["conditional_se"]),
            _shares("weight", cut["weight"]),
        ]
        reading = (
            "An estimate counts an absent term as 0, and its error includes the spread between models. A "
            "conditional one is over only the models that estimate the parameter, with the weight shown."
        )
        sharing: dict[str, list[str]] = {}
        for name, reason in average.refused.items():
            sharing.setdefault(reason, []).append(name)
        refused = [
            f"{listed(names)} is not averaged: {reason}"
            if len(names) == 1
            else f"None of {listed(names)} is averaged. For each, {reason}"
            for reason, names in sharing.items()
        ]
        offer = "`predict`, `mean`, `quantile` and `survival` average the models' predictions."
        return Document(
            f"Average of {len(table.names):,} models, by {table.label} weight",
            "" if average.names else "These models share no parameter that can be averaged.",
            tables=[Grid(columns, shown)],
            notes=[*[reading] * bool(average.names), *refused[:8], *[offer] * bool(refused), *average.notes],
        )

    def columns(self, *, level: float = 0.95) -> Mapping[str, object]:
        low, high = self._ends(level)
        return {"parameter": list(self.record.names), **self.record.columns, "low": low, "high": high}

    def attributes(self, *, level: float = 0.95) -> Mapping[str, object]:
        average = self.record
        columns = {"params" if key == "estimate" else key: values for key, values in average.columns.items()}
        by_name = {key: dict(zip(average.names, values)) for key, values in columns.items()}
        confint = dict(zip(average.names, self._ends(level).T))
        return by_name | {"confint": confint, "level": level} | self.named("refused notes")

    def plots(self) -> Mapping[str, Callable[..., None]]:
        from likely.display.plots import selection

        return {"coefficients": partial(selection.averaged, self.record)} if self.record.names else {}

    def panels(self) -> list[Panel]:
        return [
            Panel(kind, "Averaged estimates, with intervals that allow for the choice of model.")
            for kind in self.plots()
        ]

    def call(self) -> str:
        return "comparison.average()"
