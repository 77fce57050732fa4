"""What is worked out from one fit: quantities and profiles."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from likely.diagnostics.estimates import precision, quantity_ends, quietly
from likely.display import wording
from likely.display.document import Column, Document, Excerpt, Grid
from likely.display.numbers import decimals, measured, percent, pvalue
from likely.display.views import ROWS, Panel, View
from likely.errors import LikelyError
from likely.inference.derived import Derived
from likely.inference.methods import Method
from likely.inference.profile_grids import ProfileGrid
from likely.inference.quantities import OfRows
from likely.inference.references import Confidence
from likely.tables.wording import counted

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TITLES = {"mean": "Mean", "quantile": "Quantile", "survival": "Chance of exceeding t", "hazard": "Hazard"}

_ADJUSTED = {
    "simultaneous": ("which hold together", "for {}, by their joint distribution"),
    "holm": ("by Bonferroni", "for {}: p-values by Holm, and intervals by Bonferroni"),
}


class _ValuesView(View[Any]):
    """A number, or an array of them, with `name`, `labels`, `value` and `se`."""

    def _ends(self, confidence: Confidence, method: str | None) -> tuple[np.ndarray, str]:
        raise NotImplementedError

    def _described(self) -> Document:
        """The document without its table."""
        raise NotImplementedError

    def _pvalues(self, method: str) -> np.ndarray | None:
        """Of comparisons, by the method of their intervals."""
        return None

    @property
    def _labels(self) -> dict[str, np.ndarray]:
        shape = np.shape(self.record.value)
        return {name: np.broadcast_to(at, shape).ravel() for name, at in self.record.labels.items()}

    def document(
        self,
        *,
        rows: int | None = ROWS // 2,
        level: float = 0.95,
        method: str | None = None,
        side: str = "both",
    ) -> Document:
        values, errors = np.ravel(self.record.value), np.ravel(self.record.se)
        ((low, high), method), doubts = quietly(lambda: self._ends(Confidence(level, side), method))
        shown = Excerpt.of(len(values), rows, tail=5)
        scales, least = shown(precision(values, errors, low, high)), 2 * shown(low > 0)
        columns = []
        for name, at in self._labels.items():
            cells = map(wording.cell_text, shown(at))
            columns.append(
                Column.of_numbers(name, cells) if wording.are_numbers(at) else Column.of_text(name, cells)
            )
        header = wording.interval_header(Confidence(level, side), method)
        columns += [
            Column.of_measured("value", shown(values), scales, least),
            Column.of_measured("std. error", shown(errors), scales),
            Column.of_intervals(header, shown(low), shown(high), scales, least),
        ]
        if (pvalues := quietly(lambda: self._pvalues(method))[0]) is not None:
            columns.append(Column.of_numbers("p", map(pvalue, shown(pvalues))))
        document = self._described()
        return replace(document, tables=[Grid(columns, shown)], doubts=[*document.doubts, *doubts])

    def columns(
        self, *, level: float = 0.95, method: str | None = None, side: str = "both"
    ) -> Mapping[str, np.ndarray]:
        (low, high), method = self._ends(Confidence(level, side), method)
        found = {
            "value": np.ravel(self.record.value),
            "se": np.ravel(self.record.se),
            "low": low,
            "high": high,
        }
        if (pvalues := self._pvalues(method)) is not None:
            found["pvalue"] = pvalues
        labels = self._labels
        return dict(zip(wording.distinct_names(labels, found, "column"), labels.values())) | found

    def attributes(
        self, *, level: float = 0.95, method: str | None = None, side: str = "both"
    ) -> Mapping[str, object]:
        (low, high), method = self._ends(Confidence(level, side), method)
        ends = [np.reshape(end, np.shape(self.record.value)) for end in (low, high)]
        pvalues = self._pvalues(method)
        return self.named("name labels value se") | {
            "confint": ends,
            **({} if pvalues is None else {"pvalue": pvalues.reshape(np.shape(self.record.value))}),
            "level": level,
            "side": side,
            "interval_method": str(method),
        }

    def plots(self) -> Mapping[str, Callable[..., None]]:
        return {"values": self._draw} if np.size(self.record.value) else {}

    def _draw(self, ax: Axes, *, level: float = 0.95, method: str | None = None, side: str = "both") -> None:
        from likely.display.plots.estimates import values_along

        (low, high), method = self._ends(Confidence(level, side), method)
        title = wording.interval_header(Confidence(level, side), method, plural=True)
        values_along(
            ax, self.record.name, self._labels, np.array([np.ravel(self.record.value), low, high]), title
        )

    def panels(self) -> list[Panel]:
        return [Panel("values", f"`{self.record.name}`, with intervals.")] * (np.size(self.record.value) > 2)


class QuantityView(_ValuesView):
    record: Derived

    def _ends(self, confidence: Confidence, method: str | None) -> tuple[np.ndarray, str]:
        return quantity_ends(self.record, confidence, method)

    def _pvalues(self, method: str) -> np.ndarray | None:
        quantity = self.record
        return (
            None
            if quantity.null is None or not quantity.functional.smooth
            else quantity.pvalues(Method(method))
        )

    def _draw(self, ax: Axes, *, level: float = 0.95, method: str | None = None, side: str = "both") -> None:
        from likely.display.plots.comparisons import by_key

        quantity, confidence = self.record, Confidence(level, side)
        if not quantity.keys:
            return super()._draw(ax, level=level, method=method, side=side)
        ends, method = self._ends(confidence, method)
        title = wording.interval_header(confidence, method, plural=True)
        title += f", {_ADJUSTED[quantity.adjustment.kind][0]}" if quantity.adjustment else ""
        return by_key(ax, quantity, np.array([quantity.value, *ends]), title)

    def panels(self) -> list[Panel]:
        return (
            [Panel("values", f"{self.record.name}, with intervals.")]
            if self.record.keys
            else super().panels()
        )

    def _described(self) -> Document:
        quantity, adjustment = self.record, self.record.adjustment
        undetermined = ["The data do not determine the values that are blank, as with an empty cell."] * bool(
            quantity.count < np.size(quantity.value)
        )
        steps = 'A quantile of counts moves in steps: `confint(method="bootstrap")` gives its interval.'
        remark = quantity.functional.distributions.remark if isinstance(quantity.functional, OfRows) else ""
        return Document(
            f"{_TITLES.get(quantity.name, quantity.name)}, from the {wording.model_title(quantity.result)}",
            doubts=wording.fit_doubts(quantity.result),
            facts=[
                ("Adjusted", _ADJUSTED[adjustment.kind][1].format(counted(adjustment.count, "comparison")))
            ]
            if adjustment
            else [],
            notes=[
                *[f"Values are {remark}."] * bool(remark),
                *quantity.notes,
                *[steps] * (not quantity.functional.smooth),
                *undetermined,
            ],
        )


class AveragedQuantityView(_ValuesView):
    def _ends(self, confidence: Confidence, method: str | None) -> tuple[np.ndarray, str]:
        if method is not None or confidence.side != "both":
            raise LikelyError("An average has one kind of interval, so it takes no `method` or `side`.")
        return np.reshape(self.record.confint(confidence.level), (2, -1)), "averaged"

    def attributes(
        self, *, level: float = 0.95, method: str | None = None, side: str = "both"
    ) -> Mapping[str, object]:
        return {**super().attributes(level=level, method=method, side=side), "notes": self.record.notes}

    def _described(self) -> Document:
        name = _TITLES.get(self.record.name, self.record.name)
        return Document(
            f"{name}, averaged over {len(self.record.weights):,} models",
            notes=self.record.notes,
        )


class ProfileView(View[ProfileGrid]):
    def document(self, *, rows: int | None = ROWS, level: float = 0.95) -> Document:
        from likely.diagnostics.likelihood import interval_ends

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
            tables=[Grid(columns)],
            scores=[
                ("maximum", decimals(grid.top)),
                (f"{percent(level)} cutoff", decimals(grid.cutoff(level))),
            ],
            doubts=wording.fit_doubts(fit) + doubts,
        )

    def columns(self) -> Mapping[str, np.ndarray]:
        grid = self.record
        heights = {"loglik": grid.loglik.ravel(), "relative": grid.relative.ravel()}
        axes = (axis.ravel() for axis in np.meshgrid(*grid.values, indexing="ij"))
        return dict(zip(wording.distinct_names(grid.names, heights, "parameter"), axes)) | heights

    def attributes(self) -> Mapping[str, object]:
        return self.named("names values loglik relative top")

    def plots(self) -> Mapping[str, Callable[..., None]]:
        from likely.display.plots import likelihood

        if len(self.record.names) == 1:
            return {"profile": partial(likelihood.curve, self.record)}
        return {"contour": partial(likelihood.contours, self.record)}

    def panels(self) -> list[Panel]:
        return [Panel(kind, "Values inside the marked limits agree with the data.") for kind in self.plots()]

    def call(self) -> str:
        return f"{wording.fit_call(self.record.result)}.profile({', '.join(map(repr, self.record.names))})"
