"""Several fits side by side."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

import numpy as np

from likely.diagnostics.side_by_side import SideBySide
from likely.display import wording
from likely.display.document import Column, Document, Excerpt, Grid
from likely.display.numbers import aligned, decimals, exact, measured, percent, pvalue
from likely.display.typeset import Figure, Line, Sheet
from likely.display.views import Panel, View
from likely.estimation.result import Result
from likely.estimation.solutions import ParameterStatus
from likely.models.regression_model import RegressionModel

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_STARS = (0.05, 0.01, 0.001)
_FIELDS = {"": "values", "se": "errors", "low": "low", "high": "high", "pvalue": "p"}
_OTHER_DATA = "The fits are not all of the same data, so their likelihoods cannot be compared."


def _facts(fit: Result) -> dict[str, str]:
    model, robust = fit.model if isinstance(fit.model, RegressionModel) else None, fit.robustness
    links = [predictor.link.name for predictor in fit.model.predictors if predictor.design is not None]
    has_link = model is not None and model.family.response not in ("category", "ordered")
    priors = fit.model.specification.priors
    return {
        "response": wording.formula_text(model).partition("~")[0].strip() if model else "",
        "family": model.name if model else "",
        "link": ", ".join(dict.fromkeys(links)) * has_link,
        "priors": "yes" if priors else "",
        "errors": _errors(robust.kind, robust.robust_to) if robust else "",
        "status": fit.status,
    }


def _errors(kind: str, robust_to: str) -> str:
    clusters = re.findall("`([^`]*)`", robust_to)
    return f"{kind} by {', '.join(clusters)}" if clusters else kind


def _scores(fit: Result) -> dict[str, str]:
    has_criteria = fit.usable and fit.logpost is None
    return {
        "nobs": Figure(exact(fit.nobs)),
        "log-likelihood": Figure(decimals(fit.loglik) * fit.usable),
        "AIC": Figure(decimals(fit.aic) * has_criteria),
        "BIC": Figure(decimals(fit.bic) * has_criteria),
    }


class FitTableView(View[SideBySide]):
    index = ("parameter",)

    def sheet(self) -> Sheet:
        table, body = self.record, list[Line]()
        for name, label in table.labels.items():
            lines = list(zip(*(self._cells(model, name) for model in table.fits)))
            body += [["" if i else label, *line] for i, line in enumerate(lines) if not i or any(line)]
        return Sheet(["", *table.fits], [body, self._footer()], self._notes())

    def _cells(self, model: str, name: str) -> list[str]:
        """An estimate, and what stands under it."""
        table, fit = self.record, self.record.fits[model]
        blank = [""] * len(table.show)
        if name in fit.fixed and fit.usable:
            return [f"{exact(fit.fixed[name])} (fixed)", *blank]
        if name not in fit.params or not fit.usable:
            return ["", *blank]
        found = table.estimates[model]
        parts = found.values, found.errors, found.scales, found.low, found.high, found.p
        value, error, scale, low, high, p = (part[found.names.index(name)] for part in parts)
        is_loose = fit.parameter_status[fit.parameters.position(name)] == ParameterStatus.LOOSE
        if math.isnan(value) or (is_loose and fit.status == "unidentified"):
            return ["not determined", *blank]
        # A parameter that cannot be zero must not be rounded to it.
        least = 2 * (fit.parameters.named(name).lower == 0)

        def written(number: float) -> str:
            return measured(number, scale, least) if table.digits is None else decimals(number, table.digits)

        under = {
            "se": "" if math.isnan(error) else f"({written(error)})",
            "interval": "" if np.isnan([low, high]).any() else f"[{written(low)}, {written(high)}]",
            "p": "" if math.isnan(p) else f"p = {pvalue(p)}".replace("= <", "< "),
        }
        stars = "*" * sum(p < size for size in _STARS) * table.stars
        return [Figure(written(value) + stars), *(Figure(under[word]) for word in table.show)]

    def _footer(self) -> list[Line]:
        """What all fits have in common is said only if it tells how to read the numbers."""
        table, columns = self.record, []
        for model, fit in table.fits.items():
            inferred = table.infers and fit.usable
            method = wording.INTERVALS[table.estimates[model].method] if inferred else ""
            columns.append(_facts(fit) | {"intervals and tests": method} | _scores(fit))
        lines = {label: [column[label] for column in columns] for label in columns[0]}
        if len(set(lines["response"])) == 1:
            del lines["response"]
        for label, usual in (("status", "converged"), ("link", "identity")):
            if set(lines[label]) <= {usual, ""}:
                del lines[label]
        return [[label, *cells] for label, cells in lines.items() if any(cells)]

    def _notes(self) -> list[str]:
        table = self.record
        reading = {
            "se": "Standard errors in parentheses.",
            "interval": f"{percent(table.level)} intervals in brackets.",
        }
        words = [reading[word] for word in table.show if word in reading]
        if table.stars:
            words.append(
                "Stars: " + ", ".join(f"{'*' * i} p < {size}" for i, size in enumerate(_STARS, 1)) + "."
            )
        return [" ".join(words)] * bool(words) + [_OTHER_DATA] * (not table.same_data)

    def document(self, *, rows: int | None = None) -> Document:
        table, sheet = self.record, self.sheet()
        body, footer = sheet.blocks
        lines = [*body, *[[""] * len(sheet.header)] * bool(body), *footer]
        shown = Excerpt.of(len(lines), rows, tail=len(footer))
        names, *columns = zip(*shown(lines))
        doubts = [
            f"`{model}`: {doubt}"
            for model, fit in table.fits.items()
            for doubt in (*wording.fit_doubts(fit), *table.estimates[model].warnings)
        ]
        grid = Grid([Column.of_text("", names), *map(_column, sheet.header[1:], columns)], shown)
        return Document(self._title, tables=[grid], doubts=doubts, notes=sheet.notes)

    @property
    def _title(self) -> str:
        responses = {_facts(fit)["response"] for fit in self.record.fits.values()}
        return "Fits" + (f" of {responses.pop()}" if len(responses) == 1 and "" not in responses else "")

    def _numbers(self, model: str, field: str) -> list[float]:
        found, usable = self.record.estimates[model], self.record.fits[model].usable
        known = dict(zip(found.names, getattr(found, field).tolist())) if usable else {}
        return [known.get(name, math.nan) for name in self.record.labels]

    def columns(self) -> Mapping[str, object]:
        """A fit's estimates stand under its own name, and the rest under names such as "full se"."""
        table = self.record
        fields = [(model, *field) for model in table.fits for field in _FIELDS.items()]
        names = [
            wording.distinct_names([f"{model} {suffix}"], table.fits, "of a fit")[0] if suffix else model
            for model, suffix, _ in fields
        ]
        names = wording.distinct_names(names, ["parameter"], "model")
        values = (self._numbers(model, field) for model, _, field in fields)
        return {"parameter": list(table.labels.values()), **dict(zip(names, values))}

    def attributes(self) -> Mapping[str, object]:
        from likely.display.views.fit import FitView

        table = self.record
        fits = {
            name: FitView(fit).attributes(level=table.level, method=table.method)
            for name, fit in table.fits.items()
        }
        return {"parameters": list(table.labels), "fits": fits}

    def plots(self) -> Mapping[str, Callable[..., None]]:
        return {"coefficients": self._draw} if self.record.labels else {}

    def _draw(self, ax: Axes) -> None:
        from likely.display.plots.estimates import forests

        table = self.record
        slopes = {
            name for fit in table.fits.values() for name in fit.params if fit.parameters.named(name).is_slope
        }
        rows = np.array([name in slopes for name in table.labels])
        rows |= not rows.any()
        ends = {
            model: np.array([self._numbers(model, field) for field in ("values", "low", "high")])[:, rows]
            for model in table.fits
        }
        names = [label for label, shown in zip(table.labels.values(), rows) if shown]
        forests(ax, names, ends, f"{percent(table.level)} intervals")

    def panels(self) -> list[Panel]:
        return [Panel(kind, "Each fit's estimates, with their intervals.") for kind in self.plots()]

    def call(self) -> str:
        return "lk.table(fits)"


def _column(header: str, cells: tuple[str, ...]) -> Column:
    """Single numbers have their decimal points in line, and all else is centred on them."""
    single = [i for i, cell in enumerate(cells) if isinstance(cell, Figure) and cell and " " not in cell]
    lined = dict(zip(single, aligned(cells[i] for i in single)))
    width = max(map(len, [header, *cells, *lined.values()]))
    return Column(header.center(width), [lined.get(i, cell).center(width) for i, cell in enumerate(cells)])
