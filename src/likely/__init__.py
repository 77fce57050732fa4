"""Likelihood inference."""
