"""Models ranked by cross-validation."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

import numpy as np

from likely.display import wording
from likely.display.document import Column, Document, Excerpt, Grid
from likely.display.numbers import decimals
from likely.display.views import ROWS, Panel, View
from likely.errors import listed
from likely.selection.validation import Validated

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class CrossValidationView(View[Validated]):
    index = ("model",)

    def document(self, *, rows: int | None = ROWS // 2) -> Document:
        found = self.record
        shown, count = Excerpt.of(len(found.names), rows), len(found.names)
        cut = {name: shown(values) for name, values in found.columns.items()}
        columns = [
            Column.of_text("model", shown(found.names)),
            Column.of_numbers("fitted log-likelihood", map(decimals, cut["fitted"])),
            Column.of_numbers("held out", map(decimals, cut["loglik"])),
        ]
        columns += [
            Column.of_numbers(header, ["", *map(decimals, cut[name][1:])])
            for header, name in (("below the best", "delta"), ("std. error", "se"))
        ]
        units = f"{found.units:,} " + (
            f"groups of {', '.join(found.grouped_by)}" if found.grouped_by else "rows"
        )
        folds = (
            f"each of {units} alone"
            if found.folds == found.units
            else f"{found.folds:,}, of {units} at random"
        )
        return Document(
            f"Cross-validation of {count:,} {'model' if count == 1 else 'models'}",
            self._conclusion(),
            facts=[("Folds", folds)],
            tables=[Grid(columns, shown)],
            doubts=[*found.doubts, *wording.left_out(found.left_out)],
        )

    def _conclusion(self) -> str:
        found, columns = self.record, self.record.columns
        if len(found.names) == 1 or not np.isfinite(columns["loglik"][0]):
            return ""
        close = [name for name in found.names[1:] if found.delta[name] <= 2 * found.se[name]]
        if close:
            others = f"{listed(close, 3)} {'is' if len(close) == 1 else 'are'}"
            return f"`{found.best}` predicts best, but {others} within 2 errors of it."
        return f"`{found.best}` predicts best, by more than 2 errors."

    def columns(self) -> Mapping[str, object]:
        return {"model": list(self.record.names), **self.record.columns}

    def attributes(self) -> Mapping[str, object]:
        return self.named("best names loglik delta se folds units grouped_by left_out doubts")

    def plots(self) -> Mapping[str, Callable[..., None]]:
        return {"differences": self._draw}

    def _draw(self, ax: Axes) -> None:
        from likely.display.plots.canvas import finish
        from likely.display.plots.estimates import NAMED, forest

        gap, se = -self.record.columns["delta"][:NAMED], self.record.columns["se"][:NAMED]
        forest(ax, self.record.names[:NAMED], gap, gap - 2 * se, gap + 2 * se, zero=True)
        finish(ax, "held-out log-likelihood, less the best model's", "", "with 2 standard errors either way")

    def panels(self) -> list[Panel]:
        caption = "A model whose line crosses 0 may predict as well as the best."
        return [Panel("differences", caption)] * (len(self.record.names) > 1)

    def call(self) -> str:
        found = self.record
        folds = "loo" if found.folds == found.units else found.folds
        return f"lk.cross_validate(fits, folds={folds!r}{', by=by' * bool(found.grouped_by)}, rng=rng)"
