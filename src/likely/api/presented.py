"""What every result class shares: ways of showing itself."""

from __future__ import annotations

from dataclasses import fields
from typing import Any, Self


class Presented:
    """Mixed into a plain record from a lower layer to make its public class."""

    @classmethod
    def like(cls, record: Any) -> Self:
        """The same record as an instance of this class."""
        return cls(**{field.name: getattr(record, field.name) for field in fields(record)})
