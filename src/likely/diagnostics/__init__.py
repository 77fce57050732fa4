"""Residuals, and the numbers behind plots."""
