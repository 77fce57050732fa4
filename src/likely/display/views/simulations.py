"""Bootstraps and simulation studies."""

from __future__ import annotations

from collections import Counter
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
from likely.errors import LikelyError, listed
from likely.resampling.bootstrap import Resampled
from likely.resampling.study import MEASURES, Studied

_RESAMPLING = {
    "parametric": "drawn from the fit",
    "rows": "by resampling rows",
    "clusters": "by resampling clusters",
}
# A study calls a difference real beyond this many Monte Carlo errors, as it makes many comparisons.
CLEAR = 3
IN_BRACKETS = "Monte Carlo errors are in brackets."
_NOWHERE = "Undetermined estimates, and unbounded and failed fits, count nowhere."


def _array(by_name: Mapping[str, object]) -> np.ndarray:
    return np.array(list(by_name.values()), float)


class BootstrapView(View[Resampled]):
    index = ("parameter",)

    def _ends(self, level: float, method: str) -> tuple[np.ndarray, list[str]]:
        """Too few replicates for an interval are a doubt, not an error."""
        try:
            ends, doubts = quietly(lambda: _array(self.record.confint(level, method)))
        except LikelyError as error:
            if method not in ("bca", "percentile"):
                raise
            ends, doubts = np.full((len(self.record.result.params), 2), np.nan), [str(error)]
        return ends.reshape(-1, 2).T, doubts

    def document(self, *, rows: int | None = ROWS, level: float = 0.95, method: str = "bca") -> Document:
        boot, fit = self.record, self.record.result
        (low, high), doubts = self._ends(level, method)
        shown = Excerpt.of(len(fit.params), rows, tail=5)
        errors = shown(_array(boot.se))
        header = f"{percent(level)} {wording.INTERVALS[method]} interval"
        columns = [
            Column.of_text("", shown(list(fit.params))),
            Column.of_measured("estimate", shown(_array(fit.params)), errors),
            Column.of_measured("bias", shown(_array(boot.bias)), errors),
            Column.of_measured("std. error", errors, errors),
            Column.of_intervals(header, shown(low), shown(high), errors),
        ]
        left_out = f"Infinite estimates count only in the intervals. {_NOWHERE}"
        return Document(
            f"Bootstrap of the {wording.model_title(fit)}",
            facts=[
                ("Replicates", f"{boot.reps:,}, {_RESAMPLING[boot.method]}"),
                ("Statuses", wording.counts_text(boot.counts)),
            ],
            tables=[Grid(columns, shown)],
            doubts=[
                *wording.fit_doubts(fit),
                *wording.status_doubts(boot.counts, "replicates", left_out),
                *doubts,
            ],
        )

    def columns(self, *, level: float = 0.95, method: str = "bca") -> Mapping[str, object]:
        boot, (low, high) = self.record, self._ends(level, method)[0]
        measures = {name: _array(values) for name, values in self.named("bias corrected se").items()}
        estimates = {"parameter": list(boot.result.params), "estimate": _array(boot.result.params)}
        return estimates | measures | {"low": low, "high": high}

    def attributes(self, *, level: float = 0.95, method: str = "bca") -> Mapping[str, object]:
        params, ends = self.record.result.params, self._ends(level, method)[0]
        return self.named("method reps counts bias corrected se") | {
            "params": params,
            "confint": dict(zip(params, ends.T)),
            "level": level,
            "interval_method": method,
        }

    def plots(self) -> Mapping[str, Callable[..., None]]:
        from likely.display.plots import sampling

        return (
            {"sampling": partial(sampling.replicates, self.record, self._ends)}
            if self.record.result.k
            else {}
        )

    def panels(self) -> list[Panel]:
        names = list(self.record.result.params)[:6]
        return [
            Panel("sampling", f"The estimates of `{name}` in the replicates.", {"name": name})
            for name in names
        ]

    def call(self) -> str:
        boot = self.record
        how = "cluster=cluster" if boot.method == "clusters" else f"method={boot.method!r}"
        return f"{wording.fit_call(boot.result)}.bootstrap({boot.reps}, {how}, rng=seed)"


class StudyView(View[Studied]):
    index = ("parameter", "n")

    def document(self, *, rows: int | None = ROWS) -> Document:
        study, table = self.record, self.columns()
        shown = Excerpt.of(len(table["n"]), rows)
        cut = {key: shown(values) for key, values in table.items()}
        # Monte Carlo errors are good to a digit or two, so the measures stop one digit sooner than usual.
        scales = 10 * cut["bias_se"]
        columns = [
            Column.of_text("", cut["parameter"]),
            Column.of_numbers("n", map(exact, cut["n"])),
            Column.of_numbers("limit" if study.limiting else "truth", (f"{v:.6g}" for v in cut["target"])),
        ]
        for measure in MEASURES[:-1]:
            values, errors = (Column.of_measured("", cut[key], scales) for key in (measure, f"{measure}_se"))
            columns.append(_with_errors(measure, values, errors))
        columns.append(shares_with_errors("coverage", cut["coverage"], cut["coverage_se"]))
        counts = sum(map(Counter, study.counts_by_size), Counter[str]())
        left_out = f"Infinite estimates count only in the coverage. {_NOWHERE}"
        limiting = (
            "The fitted model is not the true one, so each target is the limit to which the estimates tend."
        )
        return Document(
            f"Simulation study of {study.description}",
            self._conclusion(),
            facts=[
                ("Fitted", wording.family_name(study.model)),
                *([("Priors", wording.priors_text(p))] if (p := study.model.specification.priors) else []),
                ("Replicates", f"{study.reps:,}{' at each sample size' * study.several}"),
                ("Intervals", f"{percent(study.level)} {wording.INTERVALS[study.method]}"),
            ],
            tables=[Grid(columns, shown, IN_BRACKETS)],
            doubts=wording.status_doubts(counts, "replicates", left_out),
            notes=[limiting] * study.limiting,
        )

    def _conclusion(self) -> str:
        """Of the smallest and the largest sample."""
        sizes = self.record.sizes
        ends = dict.fromkeys([int(np.argmin(sizes)), int(np.argmax(sizes))])
        return " ".join(f"At n = {sizes[i]:,}, {self._verdict(i)}." for i in ends)

    def _verdict(self, size: int) -> str:
        study = self.record
        at = {key: values[size] for key, values in study.table.items()}
        if np.isnan(at["coverage"]).all():
            return (
                "no replicate determines a parameter"
                if len(study.draws[size])
                else "no replicate has a maximum"
            )
        # The mean of the finite estimates says little when others are infinite.
        infinite = np.isinf(study.draws[size]).mean(axis=0)
        biased = [
            f"`{name}` is infinite in {share:.1%} of the replicates"
            if share
            else f"`{name}` is too {'high' if bias > 0 else 'low'} by {number(abs(bias), 2)} on average"
            for name, bias, error, share in zip(study.names, at["bias"], at["bias_se"], infinite)
            if share or abs(bias) > CLEAR * error
        ]
        short = [
            name
            for name, share, error in zip(study.names, at["coverage"], at["coverage_se"])
            if share < study.level - CLEAR * error
        ]
        intervals, least = f"the {percent(study.level)} intervals", np.nanmin(at["coverage"])
        coverage = (
            f"{intervals} of {listed(short, 4)} cover too seldom, as little as {least:.1%}"
            if short
            else f"{intervals} cover at least {least:.1%}, not clearly short of that level"
        )
        return f"{wording.some(biased, most=3) or 'no bias stands out from the simulation noise'}; {coverage}"

    def columns(self) -> Mapping[str, Any]:
        study, sizes = self.record, len(self.record.sizes)
        return {
            "parameter": [name for name in study.names for _ in study.sizes],
            "n": np.tile(study.sizes, len(study.names)),
            "target": np.repeat(study.target_values, sizes),
        } | {key: values.T.ravel() for key, values in study.table.items()}

    def attributes(self) -> Mapping[str, Any]:
        return self.named(
            "description n reps level method limiting targets bias sd rmse coverage mc_error infinite "
            "undetermined counts"
        )

    def plots(self) -> Mapping[str, Callable[..., None]]:
        from likely.display.plots import sampling

        against_n = {measure: partial(sampling.against_n, self.record, measure) for measure in MEASURES}
        spread = {"sampling": partial(sampling.distributions, self.record)}
        return {**against_n, **spread} if self.record.several else {**spread, **against_n}

    def panels(self) -> list[Panel]:
        captions = {"sampling": "The estimates of `{}` in the replicates, against their target."}
        if self.record.several:
            captions["bias"] = "The bias of `{}` at each sample size, with two Monte Carlo errors each way."
        return [
            Panel(kind, caption.format(name), {"name": name})
            for name in self.record.names[:4]
            for kind, caption in captions.items()
        ] + [Panel("coverage", "How often the intervals hold the target.")]

    def call(self) -> str:
        study, model = self.record, self.record.model
        arguments = ["truth", f"n={list(study.sizes) if study.several else study.n}", f"reps={study.reps}"]
        arguments.append(f"family={wording.family_code(model.family)}")
        if "~" in (model.design_spec.formula or ""):
            arguments.append(f"formula={model.design_spec.formula!r}")
        arguments += [option for option in wording.fit_options(model) if not option.startswith("weights=")]
        arguments += [f"level={study.level}", f"method={study.method!r}", "rng=seed"]
        return wording.call_text("lk.study", arguments)


def shares_with_errors(header: str, shares: np.ndarray, errors: np.ndarray) -> Column:
    values, spreads = (Column.of_numbers("", (decimals(v, 3) for v in each)) for each in (shares, errors))
    return _with_errors(header, values, spreads)


def _with_errors(header: str, values: Column, errors: Column) -> Column:
    brackets = Column.of_numbers("", (f"({cell.strip()})" if cell.strip() else "" for cell in errors.cells))
    return replace(values, header=header, cells=[f"{a} {b}" for a, b in zip(values.cells, brackets.cells)])
