"""A posterior distribution."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from likely.bayes.record import EXACT, PosteriorRecord
from likely.display import wording
from likely.display.document import Column, Document, Excerpt, Grid
from likely.display.numbers import decimals, measured, percent
from likely.display.views import ROWS, Panel, View
from likely.display.views.fit import least_digits


class PosteriorView(View[PosteriorRecord]):
    index = ("parameter",)

    def document(self, *, rows: int | None = ROWS, level: float = 0.95) -> Document:
        post, fit, table = self.record, self.record.result, self.columns(level=level)
        shown = Excerpt.of(len(fit.params), rows, tail=5)
        cut, least = {key: shown(values) for key, values in table.items()}, shown(least_digits(fit))
        # A heavy tail can make `sd` vast, while the interval stays near the bulk.
        scales = np.fmin(cut["sd"], (cut["high"] - cut["low"]) / 2)
        columns = [
            Column.of_text("", cut["parameter"]),
            *(Column.of_measured(key, cut[key], scales, least) for key in ("mean", "sd", "median")),
            Column.of_intervals(
                f"{percent(level)} credible interval", cut["low"], cut["high"], scales, least
            ),
        ]
        checks = {
            "effective sample size": "" if post.method == EXACT else f"{post.ess:,.0f}",
            "Pareto k": "" if post.pareto_k is None else decimals(post.pareto_k),
            "R-hat": "" if post.r_hat is None else decimals(post.r_hat, 3),
            "log evidence": "" if post.log_evidence is None else decimals(post.log_evidence),
        }
        priors = fit.model.specification.priors
        return Document(
            f"Posterior of the {wording.model_title(fit)}",
            facts=[("Method", post.method), ("Priors", wording.priors_text(priors) if priors else "flat")],
            tables=[Grid(columns, shown)],
            scores=[(label, text) for label, text in checks.items() if text],
            notes=post.notes,
        )

    def full_document(self, **options: Any) -> Document:
        level = options.get("level", 0.95)
        sentences = [
            f"With probability {percent(level)}, `{name}` lies between {measured(low, 2 * (high - low), 2)} "
            f"and {measured(high, 2 * (high - low), 2)}."
            for name, (low, high) in list(self.record.interval(level).items())[:5]
        ]
        conclusion = " ".join([*sentences, "That rests on the model and the priors."])
        return replace(super().full_document(**options), conclusion=conclusion)

    def columns(self, *, level: float = 0.95) -> Mapping[str, object]:
        low, high = np.array(list(self.record.interval(level).values())).reshape(-1, 2).T
        measures = {
            key: np.array(list(values.values())) for key, values in self.named("mean sd median").items()
        }
        return {"parameter": list(self.record.mean), **measures, "low": low, "high": high}

    def attributes(self, *, level: float = 0.95) -> Mapping[str, object]:
        intervals = {"interval": self.record.interval(level), "level": level}
        return (
            self.named("method mean sd median")
            | intervals
            | self.named("ess pareto_k r_hat log_evidence notes")
        )

    def plots(self) -> Mapping[str, Callable[..., None]]:
        from likely.display.plots import likelihood

        return {
            "prior": partial(likelihood.prior, self.record),
            "coefficients": partial(likelihood.credible, self.record),
        }

    def panels(self) -> list[Panel]:
        caption = "What the prior and the data each say of `{}`, and the posterior that joins them."
        return [Panel("prior", caption.format(name), {"name": name}) for name in list(self.record.mean)[:4]]

    def call(self) -> str:
        return f"{wording.fit_call(self.record.result)}.posterior(draws={self.record.chosen.size}, rng=seed)"
