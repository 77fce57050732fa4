"""A fit."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from likely.diagnostics.estimates import Estimates, estimates_of
from likely.display import wording
from likely.display.document import Column, Document, Excerpt, Grid
from likely.display.numbers import decimals, degrees_of_freedom, exact, pvalue
from likely.display.views import REPORT_ROWS, ROWS, Panel, View
from likely.errors import LikelyError, listed
from likely.estimation.result import Result
from likely.estimation.solutions import ParameterStatus
from likely.inference.intervals import near_a_bound
from likely.inference.methods import Method
from likely.inference.references import Confidence
from likely.models.abilities import LevelEffects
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
        self,
        *,
        rows: int | None = ROWS,
        level: float = 0.95,
        method: str | None = None,
        side: str = "both",
        ml: bool = False,
    ) -> Document:
        return self._document(self._estimates(Confidence(level, side), method), rows, ml)

    def full_document(
        self,
        *,
        rows: int | None = REPORT_ROWS,
        level: float = 0.95,
        method: str | None = None,
        side: str = "both",
        ml: bool = False,
    ) -> Document:
        from likely.display.views import findings

        found = self._estimates(Confidence(level, side), method)
        document, paragraphs = self._document(found, rows, ml), findings.conclusion(self.record, found)
        doubts = [*document.doubts, *findings.misfit(self.record)]
        return replace(document, conclusion="\n".join(paragraphs), doubts=doubts)

    def _estimates(self, confidence: Confidence, method: str | None) -> Estimates:
        if method == "bootstrap":
            raise LikelyError("For a table of bootstrap intervals, use `fit.bootstrap()`.")
        return estimates_of(self.record, confidence, method)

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
        notes += estimates.notes
        if estimates.confidence.side != "both" and np.isfinite(estimates.p).any():
            notes.append("The p-values are two-sided.")
        if ml:
            plain = self._without_priors()
            columns[-1:-1] = self._ml_columns(plain, estimates, excerpt)
            if plain.status != "converged":
                doubts.append(f"Without the priors the status is {plain.status}. {plain.message}")
        return Document(
            wording.model_title(fit),
            facts=[("Method", self._how), *self._facts()],
            tables=[Grid(columns, excerpt)],
            scores=self._scores(),
            doubts=doubts,
            notes=notes,
        )

    def _estimate_columns(self, estimates: Estimates, shown: Excerpt) -> list[Column]:
        fit = self.record
        scales, least = shown(estimates.scales), shown(least_digits(fit))
        label = "last seen" if not fit.usable else "estimate" if fit.logpost is None else "MAP"
        interval = wording.interval_header(estimates.confidence, estimates.method)
        return [
            Column.of_text("", shown(estimates.names)),
            Column.of_measured(label, shown(estimates.values), scales, least),
            Column.of_measured(
                "robust SE" if fit.sandwich else "std. error", shown(estimates.errors), scales
            ),
            Column.of_intervals(interval, shown(estimates.low), shown(estimates.high), scales, least),
            *self._statistic_columns(estimates, shown),
            Column.of_numbers("p", map(pvalue, shown(estimates.p))),
            Column.of_text(
                "",
                (
                    _REMARKS.get(parameter_status, "")
                    for parameter_status in shown(fit.parameter_status[fit.free])
                ),
            ),
        ]

    def _statistic_columns(self, estimates: Estimates, shown: Excerpt) -> list[Column]:
        """A p-value from a profile does not come from the estimate over its error."""
        if estimates.method.profiles and estimates.method != Method.SATTERTHWAITE:
            return []
        df = np.where(np.isnan(estimates.z) | np.isinf(estimates.df), np.nan, estimates.df)
        if np.isnan(df).all():
            return [Column.of_numbers("z", map(decimals, shown(estimates.z)))]
        return [
            Column.of_numbers("t", map(decimals, shown(estimates.z))),
            Column.of_numbers("df", map(degrees_of_freedom, shown(df))),
        ]

    @property
    def _how(self) -> str:
        model = self.record.model
        if self.record.logpost is not None:
            return "posterior mode (MAP)"
        if model.why_no_likelihood:
            sampled = getattr(model.specification, "weighting", None) == "sampling"
            return "weighted likelihood" if sampled else "quasi-likelihood"
        restricted = model.specification.reml or self.record.restricted_loglik is not None
        return "restricted maximum likelihood (REML)" if restricted else "maximum likelihood"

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
        priors, robust = fit.model.specification.priors, fit.robustness
        weighted = fit.rows is not None and fit.rows.given_weights is not None
        facts = [
            ("Rows", ", ".join(tally)),
            *(wording.model_facts(fit.model, weighted) if isinstance(fit.model, RegressionModel) else ()),
            ("Fixed", wording.some([f"{name} = {exact(value)}" for name, value in fit.fixed.items()])),
            ("Priors", wording.priors_text(priors) if priors else ""),
            ("Errors", f"{robust.kind}, robust to {robust.robust_to}".replace("`", "") if robust else ""),
            ("Status", fit.status),
        ]
        return [(label, text) for label, text in facts if text]

    def _scores(self) -> list[tuple[str, str]]:
        fit = self.record
        scores = [
            ("log-likelihood", decimals(fit.loglik)),
            ("log-posterior", "" if fit.logpost is None else decimals(fit.logpost)),
            ("restricted", "" if fit.restricted_loglik is None else decimals(fit.restricted_loglik)),
            ("k", exact(fit.k)),
            ("nobs", exact(fit.nobs)),
        ]
        if fit.logpost is None:  # the criteria assume a maximum of the likelihood
            aicc = "" if math.isnan(fit.nobs) else decimals(fit.aicc)
            scores += [("AIC", decimals(fit.aic)), ("AICc", aicc), ("BIC", decimals(fit.bic))]
        return [(label, text) for label, text in scores if text and (fit.usable or label == "nobs")]

    def columns(
        self, *, level: float = 0.95, method: str | None = None, side: str = "both"
    ) -> Mapping[str, object]:
        found = self._estimates(Confidence(level, side), method)
        return {
            "parameter": found.names,
            "estimate": found.values,
            "se": found.errors,
            "low": found.low,
            "high": found.high,
            "z": found.z,
            "df": found.df,
            "pvalue": found.p,
        }

    def attributes(
        self, *, level: float = 0.95, method: str | None = None, side: str = "both"
    ) -> Mapping[str, object]:
        fit, found = self.record, self._estimates(Confidence(level, side), method)
        model = fit.model if isinstance(fit.model, RegressionModel) else None
        return {
            "family": model and wording.family_text(model.family),
            "formula": model and model.design_spec.formula,
            **self.named("status message params se fixed"),
            "confint": dict(zip(found.names, zip(found.low, found.high))),
            "pvalues": dict(zip(found.names, found.p)),
            "df": dict(zip(found.names, found.df)),
            "level": found.confidence.level,
            "side": found.confidence.side,
            "interval_method": found.method.value,
            "robust_kind": fit.robustness and fit.robustness.kind,
            **({} if fit.restricted_loglik is None else self.named("restricted_loglik")),
            **({"groups": dict(model.group_counts)} if isinstance(model, LevelEffects) else {}),
            **self.named("loglik logpost k nobs aic aicc bic n_missing sandwich"),
            "notes": [*fit.notes, *found.notes, *found.warnings],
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
