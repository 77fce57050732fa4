"""Text, HTML, plots and reports of results. Nothing here computes a statistic."""

from .export import json_values, write_table
from .summary import Summary
from .text import visible

__all__ = ["Summary", "json_values", "visible", "write_table"]
