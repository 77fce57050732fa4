"""From a formula and a table to a response and designs, and the same columns for new rows."""
