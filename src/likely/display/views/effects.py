"""The effects of groups."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

from likely.diagnostics.effects import GroupValues
from likely.display import wording
from likely.display.document import Column, Document, Excerpt, Grid
from likely.display.views import ROWS, Panel, View


class EffectsView(View[GroupValues]):
    index = ("group",)

    def columns(self) -> Mapping[str, np.ndarray]:
        levels = np.empty(len(self.record.value), object)
        levels[:] = [wording.group_text(own) if isinstance(own, tuple) else own for own in self.record.value]
        value, sd = (np.array(list(values.values())) for values in self.record)
        return {"group": levels, "effect": value, "sd": sd}

    def document(self, *, rows: int | None = ROWS // 2) -> Document:
        effects, shown = self.record, Excerpt.of(len(self.record.value), rows, tail=5)
        levels, values, sd = map(shown, self.columns().values())
        columns = [
            Column.of_text(effects.grouping, levels),
            Column.of_measured("effect", values, sd),
            Column.of_measured("sd", sd, sd),
        ]
        return Document(
            f"Effects of {effects.name}, from the {wording.model_title(effects.result)}",
            tables=[Grid(columns, shown)],
            doubts=wording.fit_doubts(effects.result),
            notes=[
                "Each is the most likely effect on the link scale, and `sd` its uncertainty given the "
                "estimates."
            ],
        )

    def attributes(self) -> Mapping[str, object]:
        return self.named("name grouping") | dict(self.columns())

    def plots(self) -> Mapping[str, Callable[..., None]]:
        from likely.display.plots.estimates import effects

        return {"effects": partial(effects, self.record.result, term=self.record.name)}

    def panels(self) -> list[Panel]:
        return [Panel("effects", "Each group's effect on the link scale.")]
