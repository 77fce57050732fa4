"""Files, tables and formulas as checked arrays, and the record that replays them on new rows."""

from likely.data.examples import example_path
from likely.data.files import read_table
from likely.data.formula import Formula, parse_formula
from likely.data.frame import Design, Frame, Grouping, Indicators, Response, Term
from likely.data.preparation import prepare
from likely.data.record import Record
from likely.data.rows import dense, describe_row, grouping, take
from likely.data.table import Table, as_table

__all__ = [
    "Design",
    "Formula",
    "Frame",
    "Grouping",
    "Indicators",
    "Record",
    "Response",
    "Table",
    "Term",
    "as_table",
    "dense",
    "describe_row",
    "example_path",
    "grouping",
    "parse_formula",
    "prepare",
    "read_table",
    "take",
]
