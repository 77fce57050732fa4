"""One view for each kind of result. A view's module is imported when such a result is first shown."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from likely.display.document import Document

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Viewed = TypeVar("Viewed")

# How many rows of a table a summary shows, and a report.
ROWS = 40
REPORT_ROWS = 200

# The module here that holds `<name>View`, for each public result class.
_HOMES = {
    "Fit": "fit",
    "Quantity": "derived",
    "Profile": "derived",
    "GroupFits": "groups",
    "Bootstrap": "simulations",
    "Study": "simulations",
    "Posterior": "posterior",
    "Effects": "effects",
    "Test": "tests",
    "Choice": "tests",
    "TermTests": "tests",
    "JointTest": "tests",
    "GoodnessOfFit": "tests",
    "Comparison": "comparisons",
    "FitTable": "side_by_side",
    "CrossValidation": "validation",
    "Average": "comparisons",
    "AveragedQuantity": "derived",
    "Power": "rates",
    "SelectionRates": "rates",
}


@dataclass(frozen=True)
class Panel:
    """A plot in a report: its `kind` and `options` as for `plot`, and how to read it.

    `view` draws it, where that is not the view that the report is of.
    """

    kind: str
    caption: str
    options: Mapping[str, object] = field(default_factory=dict)
    view: View[Any] | None = None


class View(Generic[Viewed]):
    """Everything that can be shown of one result."""

    # The columns that name the rows of the frame.
    index: tuple[str, ...] = ()

    def __init__(self, record: Viewed) -> None:
        self.record = record

    def document(self, *, rows: int | None = ROWS) -> Document:
        raise NotImplementedError

    def columns(self) -> Mapping[str, object]:
        """The main table, whole and unrounded."""
        raise NotImplementedError

    def attributes(self) -> Mapping[str, object]:
        raise NotImplementedError

    def plots(self) -> Mapping[str, Callable[..., None]]:
        """By kind, the default first. Each takes the axes and its own options."""
        return {}

    def panels(self) -> list[Panel]:
        return []

    def full_document(self, *_: Any, **options: Any) -> Document:
        """For a report, which has room and time to say more than a summary."""
        return self.document(**{"rows": REPORT_ROWS} | options)

    def call(self) -> str:
        """Python that repeats the result, where the result knows enough to say."""
        return ""

    def named(self, names: str) -> dict[str, Any]:
        return {name: getattr(self.record, name) for name in names.split()}

    def plot(self, kind: str | None, ax: Axes | None, options: Mapping[str, Any]) -> Axes:
        from likely.display.plots.canvas import draw

        return draw(self.plots(), kind, ax, options)


def view_of(result: object) -> View[object]:
    name = next(kind.__name__ for kind in type(result).__mro__ if kind.__name__ in _HOMES)
    return getattr(importlib.import_module(f".{_HOMES[name]}", __name__), f"{name}View")(result)
