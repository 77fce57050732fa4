"""What `summary()` returns."""

from __future__ import annotations

from dataclasses import dataclass

from . import text
from .document import Document


@dataclass(frozen=True, repr=False)
class Summary:
    """Prints as text in a terminal, and shows as tables in a notebook."""

    document: Document

    def __repr__(self) -> str:
        return text.render(self.document)

    def _repr_html_(self) -> str:
        from . import markup

        return markup.render(self.document)
