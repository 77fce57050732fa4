"""Choosing among models: tests, comparisons and averages."""
