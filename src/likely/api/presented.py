"""What every result class shares: ways of showing itself."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import TYPE_CHECKING, Any, Self

from likely.api.arguments import SOME_NAMES, checked
from likely.arguments import ANYTHING, TEXT, Kind, by_name, either, several

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

    from likely.display import Summary
    from likely.display.views import View


def _with_options(entry: object) -> tuple[Presented, dict[str, Any]]:
    result, options = entry if isinstance(entry, tuple) else (entry, {})
    if not isinstance(result, Presented):
        raise TypeError
    kinds, options = checked.vocabulary, by_name("", ANYTHING).convert(options)
    return result, {name: kinds.get(name, ANYTHING).checked(name, value) for name, value in options.items()}


_FURTHER = either(
    "a list of results, such as [fit.quantile(0.99), fit.gof()]",
    Kind("", lambda result: [_with_options((result, {}))]),
    several("", Kind("", _with_options)),
)


class Presented:
    """Mixed into a plain record from a lower layer to make its public class."""

    @classmethod
    def like(cls, record: Any) -> Self:
        """The same record as an instance of this class."""
        return cls(**{field.name: getattr(record, field.name) for field in fields(record)})

    def _view(self) -> View[Any]:
        from likely.display.views import view_of

        return view_of(self)

    @checked
    def summary(self, **options: object) -> Summary:
        """The result at a glance: text when printed, and tables in a notebook.

        `rows` is how many rows of a long table to show, or None for all. A fit also takes `level` and
        `method` for its intervals, and with priors `ml=True`, which shows the ML estimates beside its own.
        """
        from likely.display import Summary
        from likely.display.options import called

        return Summary(called(self._view().document, options, "summary"))

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    @checked
    def to_frame(self, **options: object) -> pd.DataFrame:
        """The summary's main table, whole and unrounded. Intervals take `level` and `method`."""
        import pandas as pd

        from likely.display.options import called

        view = self._view()
        frame = pd.DataFrame(called(view.columns, options, "to_frame"))
        return frame.set_index(list(view.index)) if view.index else frame

    @checked
    def to_dict(self, **options: object) -> dict[str, Any]:
        """The attributes as strict JSON values: NaN is None, and the infinities are "inf" and "-inf"."""
        from likely.display import json_values
        from likely.display.options import called

        return json_values(called(self._view().attributes, options, "to_dict"))

    @checked(by=TEXT.or_none, names=SOME_NAMES.or_none)
    def plot(self, kind: str | None = None, ax: Axes | None = None, **options: object) -> Axes:
        """Draw on `ax`, or on a new figure, and return the axes. Without a `kind`, the most telling plot.

        An unknown `kind` lists those that this result has.
        """
        return self._view().plot(kind, ax, options)

    @checked(also=_FURTHER)
    def report(
        self,
        path: str | os.PathLike[str],
        command: str | None = None,
        also: Sequence[Presented | tuple[Presented, Mapping[str, object]]] = (),
        **options: float | None,
    ) -> None:
        """Write one self-contained HTML page: conclusion, tables, plots, doubts, and how to repeat it.

        `command` is shown in place of the equivalent Python call, and `options` are those of `summary`.
        `also` lists further results, such as `fit.quantile(0.99)`, each alone or paired with its options.
        """
        from likely.display.report import write_report

        pairs = [(self, options), *map(_with_options, also)]
        write_report(path, [(result._view(), own) for result, own in pairs], command)
