"""What `summary()` returns."""

from __future__ import annotations

from dataclasses import dataclass

from likely.display import text
from likely.display.document import Document


@dataclass(frozen=True, repr=False)
class Summary:
    """Prints as text in a terminal, and shows as tables in a notebook."""

    document: Document

    def __repr__(self) -> str:
        return text.render(self.document)

    def _repr_html_(self) -> str:
        from likely.display import markup

        return markup.render(self.document)
