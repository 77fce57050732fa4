"""Tests, comparisons and averages of fitted models."""
