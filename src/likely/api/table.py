"""Fits side by side, for a screen or a manuscript."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from likely.api.arguments import SOME_NAMES, checked
from likely.api.fit import Fit
from likely.api.presented import Presented
from likely.arguments import FLAG, TEXT, by_name, either, several, whole
from likely.diagnostics.side_by_side import SideBySide, side_by_side
from likely.errors import LikelyError

__all__ = ["FitTable", "table"]


class FitTable(Presented, SideBySide):
    """Prints as text, shows as HTML in a notebook, and has `to_latex`, `to_markdown` and `to_html`."""

    @checked(caption=TEXT.or_none, label=TEXT.or_none)
    def to_latex(self, caption: str | None = None, label: str | None = None) -> str:
        """A `tabular` for the package booktabs; with a `caption` or a `label`, inside a `table`."""
        from likely.display import typeset
        from likely.display.views.side_by_side import FitTableView

        return typeset.latex(FitTableView(self).sheet(), caption, label)

    @checked
    def to_markdown(self) -> str:
        """A pipe table, as GitHub and Pandoc read it."""
        from likely.display import typeset
        from likely.display.views.side_by_side import FitTableView

        return typeset.markdown(FitTableView(self).sheet())

    @checked
    def to_html(self) -> str:
        """A fragment of a page, which a word processor can paste."""
        return self._repr_html_()


@checked(
    show=either('"se", "interval" or "p", or a list of them', TEXT, several("", TEXT)),
    parameters=either(
        "a list of parameters' names, or a mapping of them to labels", by_name("", TEXT), SOME_NAMES
    ).or_none,
    stars=FLAG,
    digits=whole(0, 15).or_none,
)
def table(
    fits: Mapping[object, Fit] | Sequence[Fit] | Fit,
    show: str | Sequence[str] = "se",
    *,
    parameters: Sequence[str] | Mapping[str, str] | None = None,
    stars: bool = False,
    digits: int | None = None,
    level: float = 0.95,
    method: str | None = None,
) -> FitTable:
    """Set fits side by side, a column each. They need not be of the same data.

    Parameters
    ----------
    fits
        By name, or in a list, which names them (1), (2), ... The result of `fit_groups` gives each group one.
    show
        What stands under each estimate: "se", "interval", "p", or a list of them.
    parameters
        Those to show, in order, or a mapping of them to the labels to show them by.
    stars
        Mark p-values below 0.05, 0.01 and 0.001.
    digits
        The number of decimals. By default each estimate goes to the third digit of its error.
    level, method
        Of the intervals and p-values, as for a fit's `summary`.
    """
    fits = [fits] if isinstance(fits, Fit) else fits
    if isinstance(fits, Sequence) and not isinstance(fits, str):
        fits = {f"({i})": fit for i, fit in enumerate(fits, 1)}
    if not isinstance(fits, Mapping):
        raise LikelyError('Give the fits by name, as in {"simple": fit0, "full": fit1}, or as a list.')
    return FitTable.like(side_by_side(fits, show, parameters, stars, level, method, digits))
