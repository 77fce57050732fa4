"""Rows from one of several components, unseen."""
