"""A family's parameters as functions of terms, the rows that they describe, and derivatives by row."""
