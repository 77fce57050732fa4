"""One fit for each group."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np

from likely.display import wording
from likely.display.document import Column, Document, Excerpt, Grid
from likely.display.numbers import decimals, exact
from likely.display.views import ROWS, Panel, View
from likely.estimation.groups import Grouped
from likely.estimation.solutions import ParameterStatus

# A summary has room for this many parameters side by side.
_ACROSS = 5


class GroupFitsView(View[Grouped]):
    @property
    def index(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(wording.distinct_names(self.record.by, self._measures, "group"))

    @cached_property
    def _free(self) -> dict[str, int]:
        fixed = (self.record.solutions.parameter_status == ParameterStatus.FIXED).all(axis=0)
        return {name: i for i, name in enumerate(self.record.model.parameters.names) if not fixed[i]}

    @cached_property
    def _estimates(self) -> np.ndarray:
        """Where a search that found no maximum stopped is no estimate."""
        solutions = self.record.solutions
        return np.where(solutions.usable[:, None], solutions.estimates, np.nan)

    @cached_property
    def _measures(self) -> dict[str, np.ndarray]:
        groups, solutions = self.record, self.record.solutions
        totals = {
            "loglik": solutions.loglik,
            "k": solutions.k,
            "nobs": groups.nobs,
            "status": groups.statuses,
        }
        columns: dict[str, Any] = {}
        for name, i in zip(wording.distinct_names(self._free, totals, "parameter"), self._free.values()):
            columns |= {name: self._estimates[:, i], f"se({name})": solutions.se[:, i]}
        return columns | totals

    def _keys(self, labels: Any) -> list[Any]:
        return [labels] if len(self.record.by) == 1 else list(zip(*labels))

    def document(self, *, rows: int | None = ROWS // 2) -> Document:
        groups, solutions = self.record, self.record.solutions
        shown = Excerpt.of(len(groups.labels), rows, tail=5)
        columns = [Column.of_text(by, keys) for by, keys in zip(groups.by, self._keys(shown(groups.labels)))]
        columns.append(Column.of_numbers("nobs", map(exact, shown(groups.nobs))))
        for name, i in list(self._free.items())[:_ACROSS]:
            errors = shown(solutions.se[:, i])
            regular = errors[np.isfinite(errors)]
            scale = np.median(regular) if len(regular) else np.nan
            columns.append(Column.of_measured(name, shown(self._estimates[:, i]), scale))
            columns.append(Column.of_measured("se", errors, scale))
        columns.append(Column.of_numbers("loglik", map(decimals, shown(solutions.loglik))))
        columns.append(Column.of_text("", ("" if s == "converged" else s for s in shown(groups.statuses))))
        tally = f"{groups.layout.sizes.sum():,} used" + (
            f", {groups.n_missing:,} dropped for missing values" * bool(groups.n_missing)
        )
        more = len(self._free) - _ACROSS
        model, priors = self.record.model, self.record.model.specification.priors
        return Document(
            f"{wording.family_name(model)} fits of {wording.formula_text(model)}, by {', '.join(groups.by)}",
            facts=[
                ("Groups", wording.counts_text(groups.counts)),
                ("Rows", tally),
                *wording.model_facts(model),
                *([("Priors", wording.priors_text(priors))] if priors else []),
            ],
            tables=[Grid(columns, shown)],
            scores=[("total log-likelihood", decimals(groups.loglik) or "undefined"), ("k", exact(groups.k))],
            doubts=wording.status_doubts(groups.counts, "groups", "Each group's `message` says why."),
            notes=[*groups.notes, *[f"`to_frame()` has {more:,} more parameters."] * (more > 0)],
        )

    def columns(self) -> Mapping[str, object]:
        return dict(zip(self.index, map(list, self._keys(self.record.labels)))) | self._measures

    def attributes(self) -> Mapping[str, object]:
        groups, solutions, free = self.record, self.record.solutions, list(self._free.values())
        each = zip(
            groups.labels,
            groups.statuses.tolist(),
            self._estimates[:, free].tolist(),
            solutions.se[:, free].tolist(),
            solutions.loglik.tolist(),
            solutions.k.tolist(),
            groups.nobs.tolist(),
        )
        return self.named("by loglik k counts n_missing notes") | {
            "groups": [
                {
                    "group": label,
                    "status": status,
                    "params": dict(zip(self._free, values)),
                    "se": dict(zip(self._free, errors)),
                    "loglik": loglik,
                    "k": k,
                    "nobs": nobs,
                }
                for label, status, values, errors, loglik, k, nobs in each
            ]
        }

    def plots(self) -> Mapping[str, Callable[..., None]]:
        from likely.display.plots import estimates

        return {"estimates": partial(estimates.by_group, self.record, list(self._free))} if self._free else {}

    def panels(self) -> list[Panel]:
        caption = "`{}` in each group, in rising order, with 95% intervals."
        return [Panel("estimates", caption.format(name), {"name": name}) for name in list(self._free)[:4]]

    def call(self) -> str:
        model, by = self.record.model, self.record.by
        arguments = ["data", repr(model.design_spec.formula), f"family={wording.family_code(model.family)}"]
        arguments += [f"by={by[0] if len(by) == 1 else list(by)!r}", *wording.fit_options(model)]
        return wording.call_text("lk.fit_groups", arguments)
