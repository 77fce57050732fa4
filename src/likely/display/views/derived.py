"""What is worked out from one fit: quantities and profiles."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from ...inference.pictures.estimates import precision, quantity_ends, quietly
from ...inference.profiles import ProfileGrid
from ...inference.quantities import Derived
from ..document import Column, Document, Excerpt, Table
from ..numbers import decimals, exact, measured, percent
from . import ROWS, Panel, View, wording

_ARGUMENTS = {"quantile": "q", "survival": "t"}


class QuantityView(View[Derived]):
    def _labels(self) -> dict[str, np.ndarray]:
        """Which row of the data, and which share or time, each value is for."""
        functional: Any = self.record.functional
        labels = {}
        if hasattr(functional, "predictor") and functional.predictor.shape:
            labels["row"] = functional._row + 1
        if getattr(functional, "_argument", None) is not None:
            labels[_ARGUMENTS.get(self.record.name, "at")] = functional._argument
        return labels

    def document(
        self, *, rows: int | None = ROWS, level: float = 0.95, method: str | None = None
    ) -> Document:
        quantity = self.record
        values, errors = np.ravel(quantity.value), np.ravel(quantity.se)
        (low, high, method), doubts = quietly(lambda: quantity_ends(quantity, level, method))
        shown = Excerpt.of(len(values), rows, tail=5)
        scales = shown(precision(values, errors, low, high))
        least = 2 * (quantity.functional.link.name != "identity")
        header = f"{percent(level)} {wording.INTERVALS[method]} interval"
        columns = [
            *(Column.of_numbers(name, map(exact, shown(at))) for name, at in self._labels().items()),
            Column.of_measured("value", shown(values), scales, least),
            Column.of_measured("std. error", shown(errors), scales),
            Column.of_intervals(header, shown(low), shown(high), scales, least),
        ]
        steps = 'A quantile of counts moves in steps: `confint(method="bootstrap")` gives its interval.'
        return Document(
            f"{quantity.name}, from the {wording.model_title(quantity.result)}",
            tables=[Table(columns, shown)],
            doubts=wording.fit_doubts(quantity.result) + doubts,
            notes=[] if quantity.functional.smooth else [steps],
        )

    def columns(self, *, level: float = 0.95, method: str | None = None) -> Mapping[str, Any]:
        quantity = self.record
        low, high, _ = quantity_ends(quantity, level, method)
        found = {"value": np.ravel(quantity.value), "se": np.ravel(quantity.se), "low": low, "high": high}
        return self._labels() | found

    def attributes(self, *, level: float = 0.95, method: str | None = None) -> Mapping[str, Any]:
        quantity = self.record
        low, high, method = quantity_ends(quantity, level, method)
        ends = quantity.shaped(low), quantity.shaped(high)
        return self.named("name value se") | {"confint": ends, "level": level, "interval_method": method}

    def plots(self) -> Mapping[str, Callable[..., None]]:
        from ..plots import estimates

        return {"values": partial(estimates.quantity, self.record, self._labels())}

    def panels(self) -> list[Panel]:
        return [Panel("values", "Each value with its 95% interval.")]


class ProfileView(View[ProfileGrid]):
    def document(self, *, rows: int | None = ROWS, level: float = 0.95) -> Document:
        from ...inference.pictures.likelihood import interval_ends

        grid, fit = self.record, self.record.result
        (low, high), doubts = quietly(lambda: interval_ends(grid, level))
        values = np.array([fit.params[name] for name in grid.names])
        scales = precision(values, np.array([fit.se[name] for name in grid.names]), low, high)
        columns = [
            Column.of_text("", grid.names),
            Column.of_measured("estimate", values, scales),
            Column.of_intervals(f"{percent(level)} profile interval", low, high, scales),
        ]
        if len(grid.names) == 1:
            support, _ = quietly(grid.support)
            columns.append(Column.of_intervals("within 1/8 of the maximum", *support, scales))
        spans = [
            f"{name} from {measured(axis[0], scale)} to {measured(axis[-1], scale)}"
            for name, axis, scale in zip(grid.names, grid.values, scales)
        ]
        height = "likelihood" if fit.logpost is None else "posterior"
        return Document(
            f"Profile {height} of {' and '.join(grid.names)}, from the {wording.model_title(fit)}",
            facts=[("Grid", f"{grid.loglik.size:,} points; {', '.join(spans)}")],
            tables=[Table(columns)],
            scores=[
                ("maximum", decimals(grid.top)),
                (f"{percent(level)} cutoff", decimals(grid.cutoff(level))),
            ],
            doubts=wording.fit_doubts(fit) + doubts,
        )

    def columns(self) -> Mapping[str, Any]:
        grid = self.record
        axes = zip(grid.names, np.meshgrid(*grid.values, indexing="ij"))
        heights = {"loglik": grid.loglik.ravel(), "relative": grid.relative.ravel()}
        return {f"{name} (parameter)" if name in heights else name: at.ravel() for name, at in axes} | heights

    def attributes(self) -> Mapping[str, Any]:
        return self.named("names values loglik relative top")

    def plots(self) -> Mapping[str, Callable[..., None]]:
        from ..plots import likelihood

        if len(self.record.names) == 1:
            return {"profile": partial(likelihood.curve, self.record)}
        return {"contour": partial(likelihood.contours, self.record)}

    def panels(self) -> list[Panel]:
        return [Panel(kind, "Values inside the marked limits agree with the data.") for kind in self.plots()]
