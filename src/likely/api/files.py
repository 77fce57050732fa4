"""The public names for reading files."""

from ..data import example_path as example
from ..data import read_table as read

__all__ = ["example", "read"]
