"""Text, HTML, plots and reports of results. Nothing here computes a statistic."""

from likely.display.export import write_table
from likely.display.summary import Summary
from likely.display.text import visible
from likely.strict_json import json_values

__all__ = ["Summary", "json_values", "visible", "write_table"]
