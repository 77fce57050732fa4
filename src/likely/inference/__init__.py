"""Intervals, reference distributions, derived quantities and sandwich errors."""
