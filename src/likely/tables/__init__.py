"""Files and data frames as checked columns."""
