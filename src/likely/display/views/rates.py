"""How tests and criteria behave in simulation."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from likely.display.document import Column, Document, Excerpt, Grid
from likely.display.numbers import exact, percent
from likely.display.views import ROWS, Panel, View
from likely.display.views.simulations import CLEAR, IN_BRACKETS, shares_with_errors
from likely.selection.comparison import CRITERIA
from likely.selection.rates import Picks, Rejections
from likely.tables.wording import counted


class PowerView(View[Rejections]):
    index = ("n",)

    def document(self, *, rows: int | None = ROWS) -> Document:
        found, (simple, larger) = self.record, self.record.names
        shown, all_ = Excerpt.of(len(found.sizes), rows), found.columns
        columns = [Column.of_numbers("n", map(exact, shown(found.sizes)))]
        columns += [
            shares_with_errors(key, shown(all_[key]), shown(all_[f"{key}_se"])) for key in ("size", "power")
        ]
        ends = dict.fromkeys([int(np.argmin(found.sizes)), int(np.argmax(found.sizes))])
        powers = " and ".join(
            f"{all_['power'][i]:.0%} of samples of {counted(found.sizes[i], 'row')}" for i in ends
        )
        liberal = np.array(found.sizes)[all_["size"] > found.alpha + CLEAR * all_["size_se"]]
        doubt = (
            f"At n = {', '.join(map(exact, liberal))} the test rejects a true `{simple}` more often than "
            f'{percent(found.alpha)}, which flatters its power. Test with method="bootstrap".'
        )
        return Document(
            f"Size and power of the test of {simple} against {larger}",
            f"Under this truth, the test rejects `{simple}` in {powers}.",
            facts=[
                ("Truth", found.truth),
                ("Test", f"at the {percent(found.alpha)} level, against {found.reference}"),
                ("Replicates", f"{found.reps:,}"),
            ],
            tables=[Grid(columns, shown, IN_BRACKETS)],
            doubts=[doubt] * bool(len(liberal)),
            notes=found.notes,
        )

    def columns(self) -> Mapping[str, object]:
        return {"n": list(self.record.sizes), **self.record.columns}

    def attributes(self) -> Mapping[str, object]:
        return self.named("names truth alpha reference reps sizes size power mc_error notes")

    def plots(self) -> Mapping[str, Callable[..., None]]:
        from likely.display.plots import selection

        return {"power": partial(selection.power, self.record)}

    def panels(self) -> list[Panel]:
        return [
            Panel(
                "power",
                "How often the test rejects: under the truth (power), and under the simple model (size).",
            )
        ]

    def call(self) -> str:
        found = self.record
        settings = f"n={list(found.sizes)}, reps={found.reps}, alpha={found.alpha}"
        return f"lk.power(simple, complex, truth, {settings}, rng=seed)"


class SelectionRatesView(View[Picks]):
    index = ("criterion", "n", "model")

    def document(self, *, rows: int | None = ROWS) -> Document:
        found = self.record
        shown = Excerpt.of(len(found.sizes) * len(found.names), rows)
        columns = [
            Column.of_numbers("n", map(exact, shown(np.repeat(found.sizes, len(found.names))))),
            Column.of_text("model", shown(found.names * len(found.sizes))),
        ]
        columns += [
            shares_with_errors(CRITERIA[criterion], shown(shares.ravel()), shown(errors.ravel()))
            for criterion, shares, errors in zip(found.criteria, found.table, found.errors)
        ]
        largest = int(np.argmax(found.sizes))
        favourites = [
            f"{CRITERIA[criterion]} most often picks `{found.names[shares.argmax()]}` ({shares.max():.0%})"
            for criterion, shares in zip(found.criteria, found.table[:, largest])
        ]
        return Document(
            "How often each model is picked",
            f"With {counted(found.sizes[largest], 'row')}, {'; '.join(favourites)}.",
            facts=[("Truth", found.truth), ("Replicates", f"{found.reps:,}")],
            tables=[Grid(columns, shown, IN_BRACKETS)],
            notes=found.notes,
        )

    def columns(self) -> Mapping[str, object]:
        found = self.record
        axes = zip(self.index, (found.criteria, found.sizes, found.names), np.indices(found.table.shape))
        keys = {key: [labels[i] for i in positions.flat] for key, labels, positions in axes}
        return keys | {"rate": found.table.ravel(), "rate_se": found.errors.ravel()}

    def attributes(self) -> Mapping[str, object]:
        return self.named("names truth criteria reps sizes rates mc_error notes")

    def plots(self) -> Mapping[str, Callable[..., None]]:
        from likely.display.plots import selection

        return {"rates": partial(selection.rates, self.record)}

    def panels(self) -> list[Panel]:
        caption = "How often {} picks each model."
        return [Panel("rates", caption.format(CRITERIA[c]), {"criterion": c}) for c in self.record.criteria]

    def call(self) -> str:
        found = self.record
        return f"lk.selection_rates(truth, models, n={list(found.sizes)}, reps={found.reps}, rng=seed)"
