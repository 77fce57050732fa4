"""A fit."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from likely.diagnostics.estimates import Estimates, estimates_of
from likely.display import wording
from likely.display.document import Column, Document, Excerpt, Grid
from likely.display.numbers import decimals, exact, percent, pvalue
from likely.display.views import REPORT_ROWS, ROWS, Panel, View
from likely.errors import LikelyError, listed
from likely.estimation.result import Result
from likely.estimation.solutions import ParameterStatus
from likely.inference.intervals import near_a_bound
from likely.models.regression_model import RegressionModel

_REMARKS = {
    ParameterStatus.BOUND: "on its bound",
    ParameterStatus.ZEROED: "held by its prior",
    ParameterStatus.RUNS_UP: "in the limit",
    ParameterStatus.RUNS_DOWN: "in the limit",
    ParameterStatus.LOOSE: "not determined",
    ParameterStatus.ALIASED: "aliased",
    ParameterStatus.ON_EDGE: "a row is on its edge",
}


def least_digits(result: Result) -> np.ndarray:
    """A parameter that cannot be zero must not be rounded to it."""
    return np.array([2 * (result.parameters.reported[i].lower == 0) for i in result.free], int)


class FitView(View[Result]):
    index = ("parameter",)

    def document(
        self, *, rows: int | None = ROWS, level: float = 0.95, method: str | None = None, ml: bool = False
    ) -> Document:
        return self._document(self._estimates(level, method), rows, ml)

    def full_document(
        self,
        *,
        rows: int | None = REPORT_ROWS,
        level: float = 0.95,
        method: str | None = None,
        ml: bool = False,
    ) -> Document:
        from likely.display.views import findings

        found = self._estimates(level, method)
        document, paragraphs = self._document(found, rows, ml), findings.conclusion(self.record, found)
        doubts = [*document.doubts, *findings.misfit(self.record)]
        return replace(document, conclusion="\n".join(paragraphs), doubts=doubts)

    def _estimates(self, level: float, method: str | None) -> Estimates:
        if method == "bootstrap":
            raise LikelyError("For a table of bootstrap intervals, use `fit.bootstrap()`.")
        return estimates_of(self.record, level, method)

    def _document(self, estimates: Estimates, rows: int | None, ml: bool) -> Document:
        fit = self.record
        excerpt = Excerpt.of(len(estimates.names), rows, tail=5)
        columns = self._estimate_columns(estimates, excerpt)
        doubts, notes = wording.fit_doubts(fit) + list(estimates.warnings), list(fit.notes)
        if fit.status == "converged" and (fit.parameter_status[fit.free] != ParameterStatus.NONE).any():
            notes.append(fit.message)
        if estimates.method == "wald" and (near := near_a_bound(fit)):
            doubts.append(
                f"A Wald interval cannot reach the end of a range, although for {listed(near)} the data "
                "may allow it. Use the profile interval."
            )
        if estimates.hurried:
            notes.append("These are Wald intervals. `confint()` gives profile intervals, which take longer.")
        if ml:
            plain = self._without_priors()
            columns[-1:-1] = self._ml_columns(plain, estimates, excerpt)
            if plain.status != "converged":
                doubts.append(f"Without the priors the status is {plain.status}. {plain.message}")
        how = "maximum likelihood" if fit.logpost is None else "posterior mode (MAP)"
        return Document(
            wording.model_title(fit),
            facts=[("Method", how), *self._facts()],
            tables=[Grid(columns, excerpt)],
            scores=self._scores(),
            doubts=doubts,
            notes=notes,
        )

    def _estimate_columns(self, estimates: Estimates, shown: Excerpt) -> list[Column]:
        fit = self.record
        scales, least = shown(estimates.scales), shown(least_digits(fit))
        label = "last seen" if not fit.usable else "estimate" if fit.logpost is None else "MAP"
        interval = f"{percent(estimates.level)} {wording.INTERVALS[estimates.method]} interval"
        return [
            Column.of_text("", shown(estimates.names)),
            Column.of_measured(label, shown(estimates.values), scales, least),
            Column.of_measured(
                "robust SE" if fit.sandwich else "std. error", shown(estimates.errors), scales
            ),
            Column.of_intervals(interval, shown(estimates.low), shown(estimates.high), scales, least),
            Column.of_numbers("z", map(decimals, shown(estimates.z))),
            Column.of_numbers("p", map(pvalue, shown(estimates.p))),
            Column.of_text(
                "",
                (
                    _REMARKS.get(parameter_status, "")
                    for parameter_status in shown(fit.parameter_status[fit.free])
                ),
            ),
        ]

    def _without_priors(self) -> Result:
        from likely.bayes.contrast import without_priors

        if self.record.logpost is None:
            raise LikelyError("`ml=True` sets ML estimates beside MAP ones, and this fit has no priors.")
        return without_priors(self.record)

    def _ml_columns(self, plain: Result, estimates: Estimates, shown: Excerpt) -> list[Column]:
        names = shown(estimates.names)
        values = [plain.params[name] if plain.usable else math.nan for name in names]
        errors = [plain.se[name] for name in names]
        return [Column.of_measured("ML", values, errors), Column.of_measured("ML std. error", errors, errors)]

    def _facts(self) -> list[tuple[str, str]]:
        fit, counts = self.record, self.record.source.row_counts
        tally = [f"{counts['used']:,} used"] if counts else []
        tally += [
            f"{counts[kind]:,} of them {kind}-censored" for kind in counts if kind != "used" and counts[kind]
        ]
        tally += [f"{fit.n_missing:,} dropped for missing values"] * bool(fit.n_missing)
        priors = fit.model.specification.priors
        facts = [
            ("Rows", ", ".join(tally)),
            *(wording.model_facts(fit.model) if isinstance(fit.model, RegressionModel) else ()),
            ("Fixed", wording.some([f"{name} = {exact(value)}" for name, value in fit.fixed.items()])),
            ("Priors", wording.priors_text(priors) if priors else ""),
            ("Errors", f"robust to {fit.sandwich}".replace("`", "") if fit.sandwich else ""),
            ("Status", fit.status),
        ]
        return [(label, text) for label, text in facts if text]

    def _scores(self) -> list[tuple[str, str]]:
        fit = self.record
        scores = [
            ("log-likelihood", decimals(fit.loglik)),
            ("log-posterior", "" if fit.logpost is None else decimals(fit.logpost)),
            ("k", exact(fit.k)),
            ("nobs", exact(fit.nobs)),
        ]
        if fit.logpost is None:  # the criteria assume a maximum of the likelihood
            aicc = "" if math.isnan(fit.nobs) else decimals(fit.aicc)
            scores += [("AIC", decimals(fit.aic)), ("AICc", aicc), ("BIC", decimals(fit.bic))]
        return [(label, text) for label, text in scores if text and (fit.usable or label == "nobs")]

    def columns(self, *, level: float = 0.95, method: str | None = None) -> Mapping[str, object]:
        found = self._estimates(level, method)
        return {
            "parameter": found.names,
            "estimate": found.values,
            "se": found.errors,
            "low": found.low,
            "high": found.high,
            "z": found.z,
            "pvalue": found.p,
        }

    def attributes(self, *, level: float = 0.95, method: str | None = None) -> Mapping[str, object]:
        fit, found = self.record, self._estimates(level, method)
        model = fit.model if isinstance(fit.model, RegressionModel) else None
        return {
            "family": model and wording.family_text(model.family),
            "formula": model and model.design_spec.formula,
            **self.named("status message params se fixed"),
            "confint": dict(zip(found.names, zip(found.low, found.high))),
            "level": found.level,
            "interval_method": found.method,
            **self.named("loglik logpost k nobs aic aicc bic n_missing sandwich"),
            "notes": [*fit.notes, *found.warnings],
            "cov": fit.cov,
        }

    def plots(self) -> Mapping[str, Callable[..., None]]:
        from likely.display.views import fit_plots

        return fit_plots.plots(self.record)

    def panels(self) -> list[Panel]:
        from likely.display.views import fit_plots

        return fit_plots.panels(self.record)

    def call(self) -> str:
        return wording.fit_call(self.record)
